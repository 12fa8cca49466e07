"""The sentences at the top of a word-order report, which are its findings and its warnings.

A score says how well the orders that a model finds easy agree with a target, such as the orders'
frequencies. A metric is a kind of score. `run.frames` has the run's tables that are not empty, and
`run.stored` has one entry for each run folder, since several may be pooled.
"""

from collections.abc import Iterator

import pandas as pd

from hf_synlm.intervals import SIGNIFICANT, p_phrase
from hf_synlm.io.errors import listed, some
from hf_synlm.models.recipe import PAPER, Recipe
from hf_synlm.studies.comparison.stages import is_neural
from hf_synlm.studies.wordorder.pairs import too_few_pairs
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.studies.wordorder.stored_runs import ORACLE, replicate_designs
from hf_synlm.typology.perplexities import cost_name
from hf_synlm.typology.tables import untestable

_FEW_SENTENCES = 5_000
_FEW_TEST_SENTENCES = 200
_NOTABLE_SEARCH_ERROR = 1  # in percent of the sentences
_MOST_OF_THE_PARSES = 99  # in percent of the grammar's probability
_FAR_UNDER_THE_ORACLE = 0.5  # in bits per word
# What a high score says of the orders that a model finds easy.
_MEANINGS = {
    "global": "are the common ones",
    "local": "are the common ones among those with the same first two switches",
    "mrr": "are those that languages have",
    "harmony": "are the harmonic ones",
    "left": "are the left-branching ones",
}


def findings(run: WordOrderRun) -> list[str]:
    """Return the sentences that open a `run`'s report. Each says what was tested or measured."""
    if "scores" not in run.frames:
        return []
    scores = run.frames["scores"]
    metric = scores["metric"].iloc[0]  # global, if the run has that score
    return [
        *_relabelling_tests(scores),
        *_highest(run, scores, metric),
        *_range_of_orders(run),
        *_strongest_switch(run),
        *_best_corpus_measure(run, metric),
        *_spread(run, metric),
    ]


def _relabelling_tests(scores: pd.DataFrame) -> Iterator[str]:
    """Say which scores are higher than they are with the switches' values relabelled at random.

    A score is not `testable` if too few relabellings differ for it ever to be significant.
    """
    level = f"p < {SIGNIFICANT}"
    if scores["model"].nunique() > 1:
        level += ", corrected over the models"
    failed = []
    for metric, meaning in _MEANINGS.items():
        tested = scores[(scores["metric"] == metric) & scores["testable"]]
        passed = list(tested.loc[tested["p_corrected"] < SIGNIFICANT, "model"])
        if passed:
            yield (
                f"For {listed(passed)}, the easy orders {meaning}, more so than for random "
                f"preferences ({metric} score, relabelling test, {level})."
            )
        elif len(tested):
            failed.append(metric)
    if failed:
        yield (
            f"No {listed(failed, 'or')} score is higher than random preferences could give "
            f"(relabelling test, {level}). That test has little power, so this does not show "
            "that the models lack such preferences."
        )
    cannot_be_tested = untestable(scores).strip()
    if cannot_be_tested:
        yield cannot_be_tested


def _learners(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows of the oracle, which is the true grammar and learns nothing."""
    return frame[frame["model"] != ORACLE]


def _highest(run: WordOrderRun, scores: pd.DataFrame, metric: str) -> Iterator[str]:
    """Give the highest of the models' scores, each a mean over folds, and the true grammar's."""
    scores = scores[scores["metric"] == metric]
    learners = _learners(scores)
    if len(learners):
        best = learners.loc[learners["mean"].idxmax()]
        which = f"highest {metric}" if len(learners) > 1 else metric
        chance, _easiest_orders = run.assessment.references()["chance"]
        scale = f"chance is {chance[metric]:.3g}"
        if metric != "mrr":  # 100 times a mean reciprocal rank; the others, 100 times a correlation
            scale += " and full agreement 100"
        figure = f"{best['mean']:z.1f}{_p_of(best)}"
        yield f"The {which} score is {best['model']}'s {figure}, where {scale}."
    for score in scores.loc[scores["model"] == ORACLE, "mean"]:
        yield f"The true grammar itself has a {metric} score of {score:z.1f}."


def _p_of(score: pd.Series) -> str:
    return f" ({p_phrase(score['p_corrected'])})" if score["testable"] else ""


def _range_of_orders(run: WordOrderRun) -> Iterator[str]:
    """Give the size of the preferences, which no score shows."""
    assessment = run.assessment
    models = [model for model in assessment.profiles if model != ORACLE]
    if not models:
        return
    # A profile is a model's cost of each order, so this is [models, orders].
    profiles = pd.DataFrame([assessment.mean_profile(model) for model in models])
    percents = 100 * (profiles.max(axis=1) / profiles.min(axis=1) - 1)
    cost = cost_name(assessment.column)
    if len(models) == 1:
        yield f"In {cost}, {models[0]}'s hardest order is {percents[0]:.1f}% above its easiest."
    else:
        sizes = f"{percents.min():.1f}% to {percents.max():.1f}%"
        yield f"In {cost}, each model's hardest order is {sizes} above its easiest."


def _strongest_switch(run: WordOrderRun) -> Iterator[str]:
    """Name the switch value, such as `VP=R`, whose median effect over the models is largest.

    A main effect is the change in cost when a switch goes from its first value to the one in
    `term`. Its `percent` of the mean cost is NaN if too few orders were left to estimate it.
    """
    effects = _learners(run.frames["effects"]).dropna(subset="percent")
    mains = effects[effects["kind"] == "main"]
    switches = run.orders.named  # those that make up an order's name
    if mains.empty or len(switches) < 2:  # a lone switch has none to be compared with
        return
    sizes = mains["percent"].abs().groupby(mains["term"], sort=False).median()
    term = str(sizes.idxmax())
    changes = mains.loc[mains["term"] == term, "percent"]
    switch = next(each for each in switches if term.startswith(f"{each.name}="))
    subject = f"The largest main effect is that of {term} against {switch.values[0]}"
    size = f"{cost_name(run.assessment.column)} by {sizes[term]:.2f}%"
    if len(changes) == 1:
        yield f"{subject}: it {'raises' if changes.iloc[0] > 0 else 'lowers'} {size}."
    else:
        yield (
            f"{subject}: it changes {size} in the median model, and is harder for "
            f"{(changes > 0).sum()} of the {len(changes)} models."
        )


def _best_corpus_measure(run: WordOrderRun, metric: str) -> Iterator[str]:
    """Name the measure of the corpora that scores highest when it is taken as a model's cost."""
    scores = run.frames.get("measure_scores")
    if scores is None:
        return
    scores = scores[scores["metric"] == metric]
    if len(scores):
        best = scores.nlargest(1, "mean").iloc[0]
        yield (
            f"Of the measures of the corpora, {best['measure']} has the highest {metric} score, "
            f"{best['mean']:z.1f}{_p_of(best)}."
        )


def _spread(run: WordOrderRun, metric: str) -> Iterator[str]:
    """Give a score's standard deviation for each source of variation, such as fold or seed."""
    spread = run.frames.get("spread")
    if spread is None:
        return
    spread = spread[(spread["metric"] == metric) & (spread["std"] > 0)]
    if spread["source"].nunique() > 1:
        variances = (spread["std"] ** 2).groupby(spread["source"]).mean()
        deviations = variances.sort_values(ascending=False) ** 0.5
        parts = [f"{deviation:.1f} with the {source}" for source, deviation in deviations.items()]
        yield f"Over the pooled runs, a {metric} score varies by about {listed(parts)}."


def warnings(run: WordOrderRun) -> list[str]:
    """Return what a reader must know before trusting a `run`, with the gravest first."""
    return [*doubts(run), *run.notes, *too_few_pairs(run)]


def doubts(run: WordOrderRun) -> list[str]:
    """Return the reasons to doubt a `run`'s costs. `score` and `compare` repeat them."""
    return [
        *_under_the_oracle(run),
        *_too_small(run),
        *_one_seed(run),
        *_search_errors(run),
        *_lost_parses(run),
    ]


def _too_small(run: WordOrderRun) -> Iterator[str]:
    runs = run.perplexities
    descriptions = [stored.description for stored in run.stored.values()]
    sentences = min(description["settings"]["sentences"] for description in descriptions)
    by_the_paper = []  # the settings of the models that were trained by the paper's recipe
    for description in descriptions:
        models = description["model_settings"].values()
        by_the_paper += [settings for settings in models if settings.get("training") == PAPER]
    epochs = min((settings["epochs"] for settings in by_the_paper), default=None)
    paper_epochs = Recipe().epochs
    causes = []
    if sentences < _FEW_SENTENCES:
        causes.append(f"{sentences:,} sentences a fold (the paper has 20,000)")
    if epochs and epochs < paper_epochs:
        causes.append(f"{epochs} of the paper's {paper_epochs} epochs")
    if "test_sentences" in runs and runs["test_sentences"].min() < _FEW_TEST_SENTENCES:
        fewest = runs["test_sentences"].min()
        causes.append(f"as few as {fewest:.0f} test sentences for some models")
    if causes:
        yield f"This run is too small to conclude from: it has {', '.join(causes)}."


def _one_seed(run: WordOrderRun) -> Iterator[str]:
    """Warn of neural models that have one fold, in which all orders start from the same weights."""
    neural = set()
    for stored in run.stored.values():
        settings = stored.model_settings()
        neural |= {model for model in settings if is_neural(settings[model])}
    if not neural:
        return
    models = []
    # A replicate is one fold of one run folder. Its design gives that fold and its seeds.
    for model, designs in replicate_designs(run.stored).items():
        # Only the scored replicates count, or all of them if the model has no scores.
        replicates = run.assessment.folds.get(model, designs)
        scored = [designs[replicate] for replicate in replicates]
        folds = {design["fold"] for design in scored}
        seeds = {design["training seed"] for design in scored}
        # The training seed "corpus" gives each order a seed of its own.
        if model in neural and len(folds) == len(seeds) == 1 and "corpus" not in seeds:
            models.append(model)
    if models:
        yield (
            f"The results of {some(models)} rest on one seed, which all orders share, so another "
            "seed may rank the orders differently. Add folds, or run a new folder without "
            "--training-seed."
        )


def _search_errors(run: WordOrderRun) -> Iterator[str]:
    """Warn of a model whose beam often ends with less probability than the gold tree has."""
    runs = run.perplexities
    if "search_error" not in runs:
        return
    for model, searched in runs.dropna(subset="search_error").groupby("model", sort=False):
        by_order = searched.groupby("order")["search_error"].mean()
        if by_order.max() >= _NOTABLE_SEARCH_ERROR:
            least = f"{by_order.min():.1f}% ({by_order.idxmin()})"
            most = f"{by_order.max():.1f}% ({by_order.idxmax()})"
            yield (
                f"{model} was searched without guides, as in the paper. Its beam holds less "
                f"probability than the gold tree in {least} to {most} of sentences, which can "
                f"reverse the orders' ranks. {model}-joint does not have this problem."
            )


def _under_the_oracle(run: WordOrderRun) -> Iterator[str]:
    """Warn of a model that beats the true grammar by far, which means that it saw the answers.

    A study stops at such a result, but a folder may hold one from a release that did not.
    """
    runs = run.perplexities
    if "oracle_distance" not in runs:
        return
    # `oracle_distance` is a model's bits minus the true grammar's, per sentence or per word. So it
    # is divided by the words in a sentence, or by 1.
    words = runs[run.bits_column] / runs["bits_per_word"]
    distances = (runs["oracle_distance"] / words).groupby(runs["model"], sort=False).mean()
    for model, distance in distances[distances < -_FAR_UNDER_THE_ORACLE].items():
        yield (
            f"{model} is {-distance:.2f} bits per word under the true grammar, so its results are "
            "wrong."
        )


def _lost_parses(run: WordOrderRun) -> Iterator[str]:
    """Warn of a model that sums over too few of the true grammar's parses.

    `kept_share` is the mean percentage of a sentence's probability that the summed parses hold.
    """
    if "kept_share" not in run.perplexities:
        return
    shares = run.perplexities.groupby("model", sort=False)["kept_share"].min()
    for model, share in shares[shares < _MOST_OF_THE_PARSES].items():
        yield (
            f"{model} sums parses that hold as little as {share:.1f}% of the grammar's "
            "probability, so its perplexities may be loose upper bounds."
        )
