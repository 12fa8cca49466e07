"""The sentences at the top of a word-order report: its findings, and the warnings to read before trusting them."""

from collections.abc import Iterator

import pandas as pd

from hf_synlm.intervals import SIGNIFICANT, p_text
from hf_synlm.io.errors import listed, some
from hf_synlm.models.recipe import Recipe
from hf_synlm.studies.comparison.stages import is_neural
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.studies.wordorder.stored_runs import ORACLE, replicate_designs
from hf_synlm.typology.perplexities import cost_name
from hf_synlm.typology.tables import untestable

_FEW_SENTENCES, _FEW_TEST_SENTENCES = 5_000, 200
_NOTABLE_SEARCH_ERROR = 1
_MOST_OF_THE_PARSES = 99
_FAR_UNDER_THE_ORACLE = 0.5
_MEANINGS = {
    "global": "the common orders",
    "local": "the common orders among those with the same first two switches",
    "mrr": "the orders that languages have",
    "harmony": "the harmonic orders",
    "left": "the left-branching orders",
}


def findings(run: WordOrderRun) -> list[str]:
    if "scores" not in run.frames:
        return []
    scores = run.frames["scores"]
    metric = scores["metric"].iloc[0]
    return [
        *_significant(scores),
        *_highest(run, scores),
        *_strongest_switch(run),
        *_measure(run, metric),
        *_spread(run, metric),
    ]


def _significant(scores: pd.DataFrame) -> Iterator[str]:
    passed = scores[scores["p_corrected"] < SIGNIFICANT].groupby("metric", sort=False)["model"]
    failed = [
        name
        for name in scores.loc[scores["testable"], "metric"].unique()
        if name not in passed.groups
    ]
    level = f"p < {SIGNIFICANT}" + ", corrected over the models" * (scores["model"].nunique() > 1)
    for metric in filter(passed.groups.__contains__, _MEANINGS):
        models = list(passed.get_group(metric))
        yield f"{listed(models)} lean{'s' * (len(models) == 1)} towards {_MEANINGS[metric]} ({metric} score, {level})."
    if failed:
        yield f"No {listed(failed, 'or')} score is beyond chance{f' ({level})' * (not passed.ngroups)}."
    if sentence := untestable(scores).strip():
        yield sentence


def _highest(run: WordOrderRun, scores: pd.DataFrame) -> Iterator[str]:
    learners = scores[scores["model"] != ORACLE] if (scores["model"] != ORACLE).any() else scores
    chance, metric = run.assessment.references()["chance"][0], scores["metric"].iloc[0]
    for _, best in learners[learners["metric"] == metric].nlargest(1, "mean").iterrows():
        which = "highest " * (learners["model"].nunique() > 1)
        scale = f"chance is {chance[metric]:.3g}" + " and full agreement 100" * (metric != "mrr")
        yield f"The {which}{metric} score is {best['model']}'s {best['mean']:z.1f}{_p_of(best)}, where {scale}."
    if len(learners) < len(scores):
        floor = scores[scores["model"] == ORACLE].iloc[0]
        yield f"The true grammar itself has a {floor['metric']} score of {floor['mean']:z.1f}."


def _p_of(score: pd.Series) -> str:
    return (
        f" (p = {p_text(score['p_corrected'])})".replace("= <", "< ") if score["testable"] else ""
    )


def _strongest_switch(run: WordOrderRun) -> Iterator[str]:
    effects = run.frames["effects"].dropna(subset="percent")
    mains = effects[(effects["kind"] == "main") & (effects["model"] != ORACLE)]
    if len(mains) and len(run.orders.named) > 1:
        term = mains["percent"].abs().groupby(mains["term"], sort=False).median().idxmax()
        changes = mains.loc[mains["term"] == term, "percent"]
        median = changes.median()
        verb = "raises" if median > 0 else "lowers"
        agreeing = ""
        if len(changes) > 1:
            agreeing = f" in the median model ({(changes * median > 0).sum()} of {len(changes)} go that way)"
        cost = cost_name(run.assessment.column)
        yield f"Of the switches, {term} matters most: it {verb} {cost} by {abs(median):.2f}%{agreeing}."


def _measure(run: WordOrderRun, metric: str) -> Iterator[str]:
    scores = run.frames.get("measure_scores")
    if scores is not None and len(scores := scores[scores["metric"] == metric]):
        best = scores.nlargest(1, "mean").iloc[0]
        figure = f"{best['mean']:z.1f}{_p_of(best)}"
        yield f"Of the measures of the corpora, {best['measure']} has the highest {metric} score, {figure}."


def _spread(run: WordOrderRun, metric: str) -> Iterator[str]:
    if (spread := run.frames.get("spread")) is None:
        return
    spread = spread[(spread["metric"] == metric) & (spread["std"] > 0)]
    if spread["source"].nunique() > 1:
        deviations = (spread["std"] ** 2).groupby(spread["source"]).mean().sort_values(
            ascending=False
        ) ** 0.5
        parts = [f"{deviation:.1f} with the {source}" for source, deviation in deviations.items()]
        yield f"Over the pooled runs, a {metric} score varies by about {listed(parts)}."


def warnings(run: WordOrderRun) -> list[str]:
    return [
        *_under_the_oracle(run),
        *_too_small(run),
        *_one_seed(run),
        *run.notes,
        *_search_errors(run),
        *_lost_parses(run),
    ]


def _too_small(run: WordOrderRun) -> Iterator[str]:
    runs = run.perplexities
    descriptions = [stored.description for stored in run.stored.values()]
    sentences = min(description["settings"]["sentences"] for description in descriptions)
    models = [
        settings
        for description in descriptions
        for settings in description["model_settings"].values()
    ]
    epochs = min((settings["epochs"] for settings in models if is_neural(settings)), default=None)
    causes = []
    if sentences < _FEW_SENTENCES:
        causes.append(f"{sentences:,} sentences a fold (the paper has 20,000)")
    if epochs and epochs < Recipe().epochs:
        causes.append(f"{epochs} of the paper's {Recipe().epochs} epochs")
    if "test_sentences" in runs and runs["test_sentences"].min() < _FEW_TEST_SENTENCES:
        causes.append(
            f"as few as {runs['test_sentences'].min():.0f} test sentences for some models"
        )
    if causes:
        yield f"This run is too small to conclude from: it has {', '.join(causes)}."


def _one_seed(run: WordOrderRun) -> Iterator[str]:
    neural = {
        model
        for stored in run.stored.values()
        for model, settings in stored.model_settings().items()
        if is_neural(settings)
    }
    models = []
    for model, designs in replicate_designs(run.stored).items() if neural else ():
        folds = run.assessment.folds.get(model, designs)
        seeds = {(designs[fold]["fold"], designs[fold]["training seed"]) for fold in folds}
        if model in neural and len(seeds) == 1 and seeds.pop()[1] != "corpus":
            models.append(model)
    if models:
        yield (
            f"The results of {some(models)} rest on one seed, which all orders share, so another seed may rank the "
            "orders otherwise. Add folds, or run a new folder without --training-seed."
        )


def _search_errors(run: WordOrderRun) -> Iterator[str]:
    runs = run.perplexities
    if "search_error" not in runs:
        return
    for model, searched in runs.dropna(subset="search_error").groupby("model", sort=False):
        by_order = searched.groupby("order")["search_error"].mean()
        if by_order.max() >= _NOTABLE_SEARCH_ERROR:
            yield (
                f"{model} was searched without guides, as in the paper. Its beam holds less than the gold tree in "
                f"{by_order.min():.1f}% ({by_order.idxmin()}) to {by_order.max():.1f}% ({by_order.idxmax()}) of "
                f"sentences, which can reverse the orders' ranks. {model}-joint is free of that."
            )


def _under_the_oracle(run: WordOrderRun) -> Iterator[str]:
    """A study stops at such a result, but a folder may hold one from a release that did not."""
    if "oracle_distance" in run.perplexities:
        runs = run.perplexities
        words = runs[run.bits_column] / runs["bits_per_word"]  # 1, or a sentence's
        distances = (runs["oracle_distance"] / words).groupby(runs["model"], sort=False).mean()
        for model, distance in distances[distances < -_FAR_UNDER_THE_ORACLE].items():
            yield f"{model} is {-distance:.2f} bits a word under the true grammar, so its results are wrong."


def _lost_parses(run: WordOrderRun) -> Iterator[str]:
    if "kept_share" in run.perplexities:
        for model, share in (
            run.perplexities.groupby("model", sort=False)["kept_share"].min().items()
        ):
            if share < _MOST_OF_THE_PARSES:
                yield (
                    f"{model} sums parses that hold as little as {share:.1f}% of the grammar's probability, "
                    "so its perplexities may be loose upper bounds."
                )
