"""The report of the word-order study. Figures are drawn only when they are asked for.

`run` is the whole study, which may pool several run folders. Its `frames` are its CSV files by
name, and its `assessment` holds the scores. A table called `runs` has a row for each model, fold
and corpus, as `run.perplexities` has. A replicate is one fold of one folder, and `by_replicate`
puts it in the column `fold`.

A comp is the value of a switch, such as Comp, that an order's name leaves out. A corpus is one
order with one comp, and a cost is a model's perplexity or bits on it. A score says how well the
orders' costs match, say, how common the orders are. A reference order is trained but not scored.
One is `attested`, a treebank's own order.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from urllib.parse import quote

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.models.registry import MARGINAL
from hf_synlm.reporting.page import Page, Section, licence_sentence
from hf_synlm.reporting.tables import TextTable, model_grid, number
from hf_synlm.studies.comparison.learning import with_learning
from hf_synlm.studies.comparison.stages import what_a_stage_is
from hf_synlm.studies.wordorder.by_order import (
    against_ambiguity,
    lazy_figure,
    order_curves,
    order_measures,
    order_table,
    stage_grid,
)
from hf_synlm.studies.wordorder.pairs import pairs_section
from hf_synlm.studies.wordorder.published import published_section
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.studies.wordorder.summary import findings, warnings
from hf_synlm.typology.assessment import mean_over_folds
from hf_synlm.typology.perplexities import (
    CORPUS_COLUMNS,
    RUN_COLUMNS,
    by_replicate,
    corpus_name,
    cost_name,
)
from hf_synlm.typology.tables import family_table, score_table, spread_table

# A model whose escaped name is longer than this gets no figure file of its own.
_LONGEST_IN_A_FILE_NAME = 200
# Folds differ in difficulty, so a corpus that lacks a hard fold would otherwise seem easy.
_LEVELLED = " Where a fold lacks a run, the folds are first shifted to one level."


def wordorder_page(run: WordOrderRun) -> Page:
    """Return the report of a `run`. Each section is there only if the run has its results."""
    frames = run.frames
    # These are the tables that the command prints, by their titles. The main one has no title.
    tables: dict[str, TextTable] = {}
    sections = []
    # `replicates` leaves out the reference orders. They are shown here if there is nothing else.
    runs = run.replicates if len(run.replicates) else by_replicate(run.perplexities)
    means = mean_table(run.without_diverged(runs))
    if "scores" in frames:
        tables[""] = score_table(run.assessment, frames["scores"])
        sections.append(_scores(run, tables[""]))
        if "paper_scores" in frames:
            sections.append(published_section(frames["paper_scores"]))
        sections += [*_figure_sections(run), *_robustness(run), *_other_scales(run)]
    elif means.rows:
        tables[""] = means
    if "spread" in frames:
        tables["Spread"] = spread_table(frames["spread"])
    if "measure_scores" in frames:
        scores = frames["measure_scores"].rename(columns={"measure": "model"})
        tables["Measures"] = score_table(run.measure_assessment, scores, "measure")
    by_order = order_table(run)
    if by_order:
        tables["By order"] = by_order
        text = "The numbers are means over folds and comps."
        sections.append(Section("Each order", text, [by_order, *order_measures(run)]))
    if means.rows:
        text = (
            "Bits include the end of the sentence, and can be compared between all models. "
            "Perplexity is in the paper's unit, which differs between models."
        )
        sections.append(Section("Costs", text, [means]))
    sections += [
        *_sums_over_trees(run),
        *_references(run),
        *against_ambiguity(run),
        *_measures(run, tables),
        *_generalisation(run),
        *_curves(run),
        *_minimal_pairs(run),
        *_source(run),
    ]
    page = Page("Word-order study", warnings(run), tables, sections, run.description, findings(run))
    learnings = [stored.learning for stored in run.stored.values()]
    return with_learning(page, run.perplexities, learnings)


def _mean(values: pd.Series) -> float:
    """Return the mean, or NaN if any value is NaN, so that a diverged run that is kept shows."""
    # Before pandas 3, a group's own `mean` always skips NaN.
    return float(values.mean(skipna=False))


def _mean_of_corpora(values: pd.Series) -> float:
    """Return the mean of one model's `values`, which are indexed by fold, order and comp.

    A missing run does not shift it towards the other folds or the other orders.
    """
    if not (_has_gaps(values) and np.isfinite(values.astype(float)).all()):
        return _mean(values)
    by_fold = values.astype(float).unstack("fold").T
    return float(mean_over_folds(by_fold).mean())


def _has_gaps(values: pd.Series | pd.DataFrame) -> bool:
    """Return whether some fold of a model's `values` lacks a corpus that another fold has."""
    folds = values.index.unique("fold")
    corpora = values.index.droplevel("fold").unique()
    return len(values) < len(folds) * len(corpora)


def mean_table(runs: pd.DataFrame) -> TextTable:
    """Return each model's number of `runs`, and the means of their numeric columns."""
    # `learnt` is no number: it says whether a neural model did as well as a trigram.
    numbers = runs.drop(columns="learnt", errors="ignore").set_index(CORPUS_COLUMNS)
    by_model = numbers.groupby("model", sort=False)
    means = by_model.agg(_mean_of_corpora)
    means.insert(0, "runs", runs.groupby("model").size())
    shown = means.rename(columns=lambda name: name.replace("_", " "))
    caption = (
        "Means over runs. Compare bits, since each model's perplexity is per token of its own, and "
        "an n-gram's leaves out the ends of sentences."
    )
    table = TextTable.of(shown, ".5g", caption + _about_gaps(by_model))
    if "parameters" in means:
        for row, count in zip(table.rows, means["parameters"], strict=True):
            row[table.header.index("parameters")] = number(count, ",.0f")
    return table


def _about_gaps(groups: Iterable[tuple[object, pd.DataFrame]]) -> str:
    """Return what a caption must add if some of these groups of runs have gaps."""
    return _LEVELLED if any(_has_gaps(runs) for _, runs in groups) else ""


def _scores(run: WordOrderRun, table: TextTable) -> Section:
    text = (
        "A higher score means that the orders which a model finds easy are the common ones "
        "(global, local, mrr), the harmonic ones, or the left-branching ones. Even random "
        "preferences often score far from 0. So p says how often a score is as high when the "
        "switches are relabelled, which keeps the shape of a model's preferences and points them "
        "at other orders. A large p does not show that a model has no preferences."
    )
    if run.is_pooled:
        text += f" Each fold of each of the {len(run.stored)} runs is one replicate."
    figure = lazy_figure("scores", run.assessment, run.frames["scores"])
    return Section("Scores", text, [table], {"scores": figure})


def _robustness(run: WordOrderRun) -> Iterator[Section]:
    if run.frames["scores"]["ci_low"].notna().any():
        text = (
            "Would a score be the same with another sample of the world's language families? "
            "These ranges answer only that question. They do not test a score against chance: an "
            "arbitrary model's range often leaves out 0 too."
        )
        yield Section("With other language families", text, [family_table(run.frames["scores"])])
    if "spread" in run.frames:
        text = (
            "Each source of variation is estimated from the pairs of replicates that differ only "
            "in it. Sources that never change alone are listed together."
        )
        yield Section("Where the spread comes from", text, [spread_table(run.frames["spread"])])


def _figure_sections(run: WordOrderRun) -> Iterator[Section]:
    tally = run.assessment.tally  # how many languages have each order, if that is known
    if tally is not None:
        switches = ", ".join(switch.name for switch in run.orders.named)
        text = f"An order's name gives the switches {switches}. The source is {run.votes.credit}."
        figure = lazy_figure("frequencies", run.assessment, tally.frequency)
        yield Section("How common each order is", text, figures={"frequencies": figure})
    text = "The colours show means over folds and comps."
    figure = lazy_figure("orders_by_models", run.assessment)
    yield Section("Models by orders", text, figures={"heat_map": figure})
    if tally is not None:
        yield _against_frequency(run, tally.frequency)
    yield _effects(run)


def _against_frequency(run: WordOrderRun, frequency: Floats) -> Section:
    """Plot cost against frequency: all models in one figure, and each in a file of its own."""
    text = (
        "Each point is an order. A line that falls means that common orders are easier. An order "
        "is attested if a language matches it in every switch, and the best attested are labelled. "
        "Other orders can have a frequency too, since a language with an unknown switch shares its "
        "vote among the orders that it fits."
    )
    models = list(run.assessment.profiles)  # those that have scores
    draw = partial(lazy_figure, "against_frequency", run.assessment, frequency)
    single = {
        f"against_frequency_{model}": draw([model])
        for model in models
        if len(quote(model, safe="")) <= _LONGEST_IN_A_FILE_NAME
    }
    title = f"{cost_name(run.assessment.column).capitalize()} against frequency"
    figures = {"against_frequency": draw(models), **single}
    return Section(title, text, [], figures, files_only=single)


def _effects(run: WordOrderRun) -> Section:
    cost = cost_name(run.assessment.column)
    text = (
        f"Each number is the change in {cost}, in percent, when a switch leaves its first value, "
        "averaged over the other switches. An interaction is how much the second change adds to "
        "the effect of the first. For two switches of L and R, a negative one means that agreeing "
        "is easier. The command synlm contrast gives any effect with its confidence interval."
    )
    figure = lazy_figure("effects", run.frames["effects"], cost)
    return Section("Switch effects", text, figures={"effects": figure})


def _other_scales(run: WordOrderRun) -> Iterator[Section]:
    """Show the scores of the costs after a link (a log or a power), and less the oracle's cost."""
    frames, cost = run.frames, cost_name(run.assessment.column)
    metric = frames["links"]["metric"].iloc[0]  # the first kind of score, usually global
    links = model_grid(frames["links"][frames["links"]["metric"] == metric], "link", "mean")
    text = (
        f"The table gives the {metric} score of the log of {cost}, and of its powers. links.csv "
        "has the other scores."
    )
    yield Section("Linking functions", text, [TextTable.of(links, ".1f")])
    if "distance_scores" in frames:
        raw = frames["scores"].set_index(["model", "metric"])["mean"].to_dict()
        grid = model_grid(frames["distance_scores"], "metric", "mean")
        table = TextTable.of(grid, ".1f", f"Under each is the score of the raw {cost}.")
        for row, model in enumerate(grid.index):
            for column, name in enumerate(grid.columns, 1):  # column 0 names the model
                small_print = number(raw.get((model, name), float("nan")), ".1f")
                table.asides[row, column] = small_print
        text = (
            f"These are the scores of each model's {cost_name(run.bits_column)} minus the true "
            "grammar's. The subtraction takes out what ambiguity alone explains."
        )
        yield Section("Distance from the oracle", text, [table])


def _sums_over_trees(run: WordOrderRun) -> Iterator[Section]:
    """Compare each model's beam search with its sum over the true grammar's parses."""
    runs = run.without_diverged(run.replicates)
    if "search_error" not in runs:  # the run has no beam search to compare
        return
    rows = {}
    for model in runs.dropna(subset="search_error")["model"].unique():
        marginal = model + MARGINAL
        pair = runs[runs["model"].isin([model, marginal])]
        bits = pair.pivot(index=CORPUS_COLUMNS, columns="model", values=run.bits_column).dropna()
        if marginal in bits and len(bits):
            gaps = (bits[model] - bits[marginal]).groupby("order").mean()
            name = f"{model} †" if _differ_in_test_sentences(pair) else model
            rows[name] = [bits[model].mean(), bits[marginal].mean(), gaps.min(), gaps.max()]
    if not rows:
        return
    text = (
        f"A model's result sums over the trees that its search holds, and its {MARGINAL} result "
        "sums over the true grammar's parses. Both are upper bounds on its cost. A gap above 0 is "
        "what a search without guides has lost, and a gap below 0 is what it found outside the "
        "grammar."
    )
    columns = ["beam", "marginal", "least gap", "greatest gap"]
    frame = pd.DataFrame(rows.values(), pd.Index(rows, name="model"), columns)
    unit = cost_name(run.bits_column).capitalize()
    caption = f"{unit}, on the corpora that both have. A gap is beam minus marginal, in one order."
    if any(name.endswith("†") for name in rows):
        caption += " † The two are of different numbers of test sentences, which shifts the gaps."
    table = TextTable.of(frame, ".3f", caption)
    yield Section("Beam search against the sum over parses", text, [table])


def _differ_in_test_sentences(runs: pd.DataFrame) -> bool:
    """Return whether the models scored different numbers of test sentences. NaN means all."""
    if "test_sentences" not in runs:
        return False
    return bool(runs.groupby("model")["test_sentences"].min().nunique(dropna=False) > 1)


def _references(run: WordOrderRun) -> Iterator[Section]:
    """Set each reference order, such as `attested`, beside the easiest and the hardest corpus.

    A real order has one comp, so it is compared with single corpora, and not with means over comps.
    """
    runs = run.without_diverged(by_replicate(run.perplexities))
    is_order = runs["order"].isin(run.orders.names)
    for name, reference in runs[~is_order].groupby("order"):
        rows = []
        for model, own_runs in reference.groupby("model", sort=False):
            own_bits = number(_mean(own_runs[run.bits_column]), ".3f")
            others = runs[is_order & (runs["model"] == model)]
            extremes = _extremes(others, own_runs["fold"], run.bits_column)
            rows.append([str(model), own_bits, *extremes])
        text = (
            f"The order {name} is only a reference, and is not scored, since no fixed order is "
            "quite the real one."
        )
        header = ["model", str(name), "easiest corpus", "hardest corpus"]
        unit = cost_name(run.bits_column).capitalize()
        caption = f"{unit}, on the same folds. A corpus is one order with one comp."
        yield Section(f"The {name} order", text, [TextTable(header, rows, caption)])


def _extremes(runs: pd.DataFrame, folds: pd.Series, column: str) -> list[str]:
    """Return cells for one model's easiest and hardest corpus, of those that have all `folds`."""
    runs = runs[runs["fold"].isin(folds)]
    by_corpus = runs.pivot(index=["order", "comp"], columns="fold", values=column)
    bits = by_corpus.reindex(columns=folds).dropna().mean(axis=1).sort_values()
    cells = [f"{value:.3f} ({corpus_name(*corpus)})" for corpus, value in bits.items()]
    return [cells[0], cells[-1]] if cells else ["–", "–"]


def _measures(run: WordOrderRun, main: dict[str, TextTable]) -> Iterator[Section]:
    """Show the measures of the corpora, with their scores if the `main` tables have them."""
    if "measures" not in run.frames:
        return
    why_unscored = run.measure_assessment.faults
    sentences = [f"{name} has no scores: {reason}." for name, reason in why_unscored.items()]
    if "Measures" in main:
        table = main["Measures"]
        meaning = (
            "Each measure is scored as if it were a model's cost. A higher score means that the "
            "measure is low in the common orders."
        )
        sentences.insert(0, meaning)
    else:
        means = run.measures.groupby("measure", sort=False)["value"].agg(["mean", "min", "max"])
        table = TextTable.of(means, ".4g", "Over all corpora.")
    yield Section("Measures of the corpora", " ".join(sentences), [table])
    if "partial_scores" in run.frames:
        yield _partial_scores(run)


def _partial_scores(run: WordOrderRun) -> Section:
    plain = run.frames["scores"].assign(measure="nothing")
    both = pd.concat([plain, run.frames["partial_scores"]])
    tables = []
    for metric in both["metric"].unique()[:2]:  # usually global and local
        grid = model_grid(both[both["metric"] == metric], "measure", "mean")
        tables.append(TextTable.of(grid, ".1f", f"The {metric} score."))
    text = (
        "These are partial correlations. Each is a model's score after a measure has been "
        "regressed out of both its costs and the frequencies. Where a score falls to 0, the "
        "measure is enough to account for it. These scores are not tested. partial_scores.csv "
        "has all of them."
    )
    return Section("Scores with a measure partialled out", text, tables)


def _generalisation(run: WordOrderRun) -> Iterator[Section]:
    longest = run.description["settings"].get("max_train_length")
    if longest:
        text = (
            f"Models were trained on sentences of at most {longest} words. Every number in this "
            "report is measured on longer ones."
        )
        yield Section("Length generalisation", text)


def _curves(run: WordOrderRun) -> Iterator[Section]:
    if "curves" in run.frames:
        yield _during_training(run)
        yield from order_curves(run)


def _minimal_pairs(run: WordOrderRun) -> Iterator[Section]:
    if "pairs" in run.frames:
        # The merge keeps only the pairs of the runs that are not left out as diverged.
        scored = run.without_diverged(by_replicate(run.perplexities))[RUN_COLUMNS]
        yield pairs_section(run, by_replicate(run.frames["pairs"]).merge(scored))


def _during_training(run: WordOrderRun) -> Section:
    curves, cost = run.frames["curves"], run.assessment.column
    stages = [run.without_diverged(stage) for _, stage in by_replicate(curves).groupby("stage")]
    by_stage = pd.concat(stages).set_index(CORPUS_COLUMNS).groupby(["model", "stage"], sort=False)
    means = by_stage[cost].agg(_mean_of_corpora)
    caption = f"Mean {cost_name(cost)}." + _about_gaps(by_stage)
    table = TextTable.of(stage_grid(means.reset_index(), cost), ".4g", caption)
    text = what_a_stage_is(run.model_settings, curves["model"].unique())
    section = Section("Scores during training", text, [table])
    if "curve_scores" in run.frames:
        section.figures["curves"] = lazy_figure("curves", run.frames["curve_scores"])
    return section


def _source(run: WordOrderRun) -> Iterator[Section]:
    """Describe the trees, unless they come from a grammar. A user's source may say little."""
    source = run.description.get("source") or {}
    if source.get("kind") == "grammar":
        return
    facts = []
    if source.get("name"):
        facts.append(f"The text is from {source['name']}.")
    sizes = [f"{source[unit]:,} {unit}" for unit in ("sentences", "words") if source.get(unit)]
    if sizes:
        facts.append(f"It has {' and '.join(sizes)}.")
    if source.get("licence"):
        facts.append(licence_sentence(source))
    if source.get("dropped"):
        facts.append(f"Another {source['dropped']:,} sentences were dropped.")
    tables = []
    if source.get("moved"):
        rows = [[switch, f"{count:,}"] for switch, count in source["moved"].items()]
        caption = "How many dependents each switch moves. A switch that moves few matters little."
        tables.append(TextTable(["switch", "dependents"], rows, caption))
    if facts or tables:
        yield Section("The corpus", " ".join(facts), tables)
