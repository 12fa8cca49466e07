"""Tables of text that show the typology scores, their tests, and the effects of the switches.

A score says how well a model's costs of the word orders match a target, such as their frequencies.
Its test relabels the switches: it renames the orders by swapping switches and their values, and
scores them again. A run has diverged if its training ended in a far higher cost than is usual.
"""

import math
from itertools import zip_longest

import pandas as pd

from hf_synlm.intervals import SIGNIFICANT, p_text
from hf_synlm.io.errors import listed
from hf_synlm.reporting.tables import TextTable, model_grid, number
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.perplexities import cost_name
from hf_synlm.typology.significance import RESAMPLES


def score_table(assessment: Assessment, scores: pd.DataFrame, kind: str = "model") -> TextTable:
    """Lay out each model's scores, with the corrected p-value beside each that can be tested.

    Args:
        assessment: The models and the typology.
        scores: What `assessment.scores` returned. A score is `testable` if there are enough ways
            to relabel the switches for it to reach significance.
        kind: What a row stands for: a `model`, or something else, such as a measure of the corpora.
    """
    names = assessment.models
    # These are the last rows, such as `chance`. Each has its scores and its easiest orders.
    references = assessment.references()
    diverged = set(assessment.diverged["model"])
    labels = [f"{name} †" if name in diverged else name for name in names]
    columns = [[kind, *labels, *references]]
    for metric in assessment.targets.values:  # a dictionary by metric
        rows = scores[scores["metric"] == metric].set_index("model").reindex(names)
        deviations = rows["std"].map(lambda std: "" if math.isnan(std) else f" ± {std:.1f}")
        means = rows["mean"].map(lambda mean: number(mean, ".1f")) + deviations
        of_references = [number(values[metric], ".1f") for values, _ in references.values()]
        columns.append([metric, *means, *of_references])
        if rows["testable"].any():
            columns.append(["p", *map(_starred, rows["p_corrected"])])
    # Only the models that could be scored are in `profiles`.
    easiest = [assessment.easiest(name) if name in assessment.profiles else [] for name in names]
    easiest += [orders for _, orders in references.values()]
    heading = "easiest orders" if kind == "model" else "lowest orders"
    columns.append([heading, *map(" ".join, easiest)])
    if "parameters" in scores:
        counts = scores.groupby("model")["parameters"].first().reindex(names)
        columns.append(["parameters", *(number(count, ",.0f") for count in counts)])
    header, *lines = map(list, zip_longest(*columns, fillvalue=""))

    scored = f"Scores of {cost_name(assessment.column)}: mean" if kind == "model" else "Mean"
    caption = f"{scored} ± standard deviation over folds."
    if assessment.votes.weighting != "language":
        caption += f" In the frequencies, each {assessment.votes.weighting} counts once."
    if "p" in header:
        corrected = f", corrected for the number of {kind}s" if len(names) > 1 else ""
        caption += (
            " The p-value is the share of relabellings of the switches that score at least as high"
            f"{corrected}. * marks p < {SIGNIFICANT}."
        )
    if diverged:
        caption += " † marks a row that has diverged runs."
    return TextTable(header, lines, caption + untestable(scores))


def _starred(p_value: float) -> str:
    # The space keeps the digits of a column in line.
    return p_text(p_value) + ("*" if p_value < SIGNIFICANT else " ")


def untestable(scores: pd.DataFrame) -> str:
    """Return sentences to add to a caption, if some of the `scores` can never be significant."""
    untested = scores[~scores["testable"].astype(bool)]
    metrics = list(untested["metric"].unique())
    if not metrics:
        return ""
    subject = f"The {listed(metrics)} {'scores' if len(metrics) > 1 else 'score'}"
    cause = "however many sentences are used, the orders allow too few relabellings"
    text = f" {subject} cannot be tested: {cause} to reach {SIGNIFICANT}"
    if (untested["p_value"] < SIGNIFICANT).any():
        return f"{text} after the correction. --format csv also gives the uncorrected p."
    return f"{text}."


def family_table(scores: pd.DataFrame) -> TextTable:
    """Lay out the confidence intervals of the `scores`, from resampling the language families."""
    scores = scores.dropna(subset=["ci_low", "ci_high"])
    ranges = [
        f"{low:z.1f} to {high:z.1f}"
        for low, high in zip(scores["ci_low"], scores["ci_high"], strict=True)
    ]
    grid = model_grid(scores.assign(cell=ranges), "metric", "cell").fillna("–")
    caption = f"95% confidence intervals, from {RESAMPLES:,} resamples of the language families."
    return TextTable(["model", *grid.columns], [list(row) for row in grid.itertuples()], caption)


def comparison_table(comparison: pd.DataFrame, first: str, second: str) -> TextTable:
    """Lay out the `comparison` that `Assessment.compare` made of models `first` and `second`."""
    rows = []
    for row in comparison.itertuples():
        scores = [number(score, ".1f") for score in (row.first, row.second, row.difference)]
        rows.append([row.metric, *scores, p_text(row.p_value if row.testable else math.nan)])
    caption = (
        f"The difference is {first} minus {second}. Its p-value is two-sided, and comes from "
        "relabelling the switches of both models in the same way."
    )
    header = ["metric", first, second, "difference", "p"]
    return TextTable(header, rows, caption + untestable(comparison))


def spread_table(spread: pd.DataFrame) -> TextTable:
    """Lay out the `spread` of the scores, with a row for each model and source of randomness."""
    shares = spread["share"].map(lambda share: "" if math.isnan(share) else f" ({share:.0f}%)")
    cells = spread.assign(cell=spread["std"].map("{:.1f}".format) + shares)
    metrics = list(spread["metric"].unique())
    rows = []
    for (model, source), by_metric in cells.groupby(["model", "source"], sort=False):
        row = by_metric.set_index("metric")["cell"].reindex(metrics, fill_value="–")
        rows.append([f"{model}: {source}", *row])
    caption = (
        "Each score's standard deviation when only this source of randomness changes. "
        "In brackets is the source's share of the total variance."
    )
    return TextTable(["spread", *metrics], rows, caption)


def effect_table(effects: pd.DataFrame, column: str = "perplexity") -> TextTable:
    """Lay out the switches' `effects` on the cost that `column` names, with a column per model.

    A row is a term of a linear model: a value of a switch, or the interaction of two, as `A × B`.
    """
    grid = model_grid(effects, "term", "effect").T.rename_axis("term")
    caption = (
        f"The change in {cost_name(column)} when a switch moves from its first value to this one, "
        "averaged over the other switches."
    )
    if any(" × " in term for term in grid.index):
        caption += " A row with × shows how much one switch's effect changes with the other switch."
    return TextTable.of(grid, ".4f", caption)
