"""The scores, their tests and spread, and the switches' effects as tables of text."""

import math
from collections.abc import Sequence
from itertools import zip_longest

import pandas as pd

from hf_synlm.report.tables import TextTable, model_grid, number
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.significance import SIGNIFICANT

UNTESTABLE = "cannot be tested"


def score_table(assessment: Assessment, scores: pd.DataFrame, kind: str = "model") -> TextTable:
    metrics = list(assessment.targets.values)
    cells = {
        (row.model, row.metric): number(row.mean, ".1f")
        + ("" if math.isnan(row.std) else f" ± {row.std:.1f}")
        + ("*" if row.p_corrected < SIGNIFICANT else " ")
        for row in scores.itertuples()
    }
    diverged = set(assessment.diverged["model"])
    rows = [
        [
            model + " †" * (model in diverged),
            *(cells.get((model, metric), "– ") for metric in metrics),
            " ".join(assessment.easiest(model)) if model in assessment.profiles else "",
        ]
        for model in assessment.models
    ]
    for name, (values, orders) in assessment.references().items():
        rows.append([name, *(number(values[metric], ".1f") + " " for metric in metrics), " ".join(orders)])
    header = [kind, *metrics, "easiest orders" if kind == "model" else "lowest orders"]
    if "parameters" in scores:
        counts = scores.groupby("model")["parameters"].first().reindex(assessment.models)
        header.append("parameters")
        for row, count in zip_longest(rows, counts):
            row.append("" if count is None else number(count, ",.0f"))
    caption = (
        f"Mean ± deviation over folds. * p < {SIGNIFICANT} by relabelling the switches, "
        f"after Holm's correction over the {kind}s."
    )
    return TextTable(header, rows, caption + " † has diverged runs." * bool(diverged) + untestable(scores))


def untestable(scores: pd.DataFrame) -> str:
    """A sentence to add to a caption, if some scores can never be significant."""
    metrics = list(scores.loc[~scores["testable"].astype(bool), "metric"].unique())
    if not metrics:
        return ""
    names = listed(metrics)
    return (
        f" The {names} score{'s' * bool(metrics[1:])} {UNTESTABLE}: too few relabellings differ to reach {SIGNIFICANT}."
    )


def listed(names: Sequence[str], joint: str = "and") -> str:
    return f" {joint} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def p_text(p_value: float) -> str:
    return "<0.0001" if p_value < 1e-4 else f"{p_value:.4f}"


def significance_table(scores: pd.DataFrame) -> TextTable:
    corrected = scores["p_corrected"].map(p_text).where(scores["testable"], UNTESTABLE)
    grid = model_grid(scores.assign(cell=scores["p_value"].map(p_text) + " → " + corrected), "metric", "cell")
    caption = (
        "Uncorrected → after Holm's correction over the models. Brackets hold "
        "the score's 95% bootstrap interval over language families."
    )
    rows = [list(row) for row in grid.fillna("–").itertuples()]
    table = TextTable(["model", *grid.columns], rows, caption + untestable(scores))
    for model, metric, low, high in scores[["model", "metric", "ci_low", "ci_high"]].dropna().itertuples(index=False):
        table.asides[list(grid.index).index(model), table.header.index(metric)] = f"[{low:z.1f}, {high:z.1f}]"
    return table


def comparison_table(comparison: pd.DataFrame, first: str, second: str) -> TextTable:
    caption = (
        f"{first} less {second}. p is two-sided, from relabelling the switches of both alike; "
        "the interval is 95% over families."
    )
    frame = comparison.drop(columns="testable").set_index("metric")
    return TextTable.of(frame, ".3f", caption + untestable(comparison))


def spread_table(spread: pd.DataFrame) -> TextTable:
    shares = spread["share"].map(lambda share: "" if math.isnan(share) else f" ({share:.0f}%)")
    cells = spread.assign(cell=spread["std"].map("{:.1f}".format) + shares)
    metrics = list(spread["metric"].unique())
    rows = [
        [f"{model}: {source}", *own.set_index("metric")["cell"].reindex(metrics, fill_value="–")]
        for (model, source), own in cells.groupby(["model", "source"], sort=False)
    ]
    caption = "A score's deviation when just this source changes, and the source's share of the summed variances."
    return TextTable(["spread", *metrics], rows, caption)


def effect_table(effects: pd.DataFrame) -> TextTable:
    return TextTable.of(
        model_grid(effects, "term", "effect").T.rename_axis("term"),
        ".4f",
        "The change in perplexity from each switch's first value, averaged over the others.",
    )
