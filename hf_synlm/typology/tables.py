"""The scores, their tests and spread, and the switches' effects as tables of text."""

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
    """Each score, and beside it its corrected p if it can be tested."""
    names, references = assessment.models, assessment.references()
    diverged = set(assessment.diverged["model"])
    columns = [[kind, *(f"{name} †" if name in diverged else name for name in names), *references]]
    for metric in assessment.targets.values:
        rows = scores[scores["metric"] == metric].set_index("model").reindex(names)
        deviations = rows["std"].map(lambda std: "" if math.isnan(std) else f" ± {std:.1f}")
        means = rows["mean"].map(lambda mean: number(mean, ".1f")) + deviations
        columns.append(
            [metric, *means, *(number(values[metric], ".1f") for values, _ in references.values())]
        )
        if rows["testable"].any():
            columns.append(
                ["p", *(p_text(p) + ("*" if p < SIGNIFICANT else " ") for p in rows["p_corrected"])]
            )
    easiest = [assessment.easiest(name) if name in assessment.profiles else [] for name in names]
    easiest += [orders for _, orders in references.values()]
    columns.append(
        ["easiest orders" if kind == "model" else "lowest orders", *map(" ".join, easiest)]
    )
    if "parameters" in scores:
        counts = scores.groupby("model")["parameters"].first().reindex(names)
        columns.append(["parameters", *(number(count, ",.0f") for count in counts)])
    header, *lines = map(list, zip_longest(*columns, fillvalue=""))
    scored = f"Scores of {cost_name(assessment.column)}: mean" if kind == "model" else "Mean"
    caption = f"{scored} ± deviation over folds."
    if "p" in header:
        corrected = f", corrected over the {kind}s" if len(names) > 1 else ""
        caption += (
            " p is how often random preferences score as high, by relabelling the switches"
            f"{corrected}. * p < {SIGNIFICANT}."
        )
    if diverged:
        caption += " † has diverged runs."
    return TextTable(header, lines, caption + untestable(scores))


def untestable(scores: pd.DataFrame) -> str:
    """Return sentences to add to a caption, if some scores can never be significant."""
    untested = scores[~scores["testable"].astype(bool)]
    metrics = list(untested["metric"].unique())
    if not metrics:
        return ""
    subject = f"The {listed(metrics)} {'scores' if metrics[1:] else 'score'}"
    text = f" {subject} cannot be tested: too few relabellings differ to reach {SIGNIFICANT}"
    if (untested["p_value"] < SIGNIFICANT).any():
        return f"{text} after the correction. The column p_value has each row's uncorrected p."
    return f"{text}."


def family_table(scores: pd.DataFrame) -> TextTable:
    """The range of each score that depends on the languages, as their families are resampled."""
    scores = scores.dropna(subset=["ci_low", "ci_high"])
    ranges = [
        f"{low:z.1f} to {high:z.1f}"
        for low, high in zip(scores["ci_low"], scores["ci_high"], strict=True)
    ]
    grid = model_grid(scores.assign(cell=ranges), "metric", "cell").fillna("–")
    caption = f"The middle 95% of {RESAMPLES:,} resamples of the families."
    return TextTable(["model", *grid.columns], [list(row) for row in grid.itertuples()], caption)


def comparison_table(comparison: pd.DataFrame, first: str, second: str) -> TextTable:
    rows = [
        [
            row.metric,
            *(number(score, ".1f") for score in (row.first, row.second, row.difference)),
            p_text(row.p_value),
        ]
        for row in comparison.assign(
            p_value=comparison["p_value"].where(comparison["testable"])
        ).itertuples()
    ]
    caption = (
        f"{first} minus {second}. p is two-sided, from relabelling the switches of both alike."
    )
    return TextTable(
        ["metric", first, second, "difference", "p"], rows, caption + untestable(comparison)
    )


def spread_table(spread: pd.DataFrame) -> TextTable:
    shares = spread["share"].map(lambda share: "" if math.isnan(share) else f" ({share:.0f}%)")
    cells = spread.assign(cell=spread["std"].map("{:.1f}".format) + shares)
    metrics = list(spread["metric"].unique())
    rows = [
        [
            f"{model}: {source}",
            *by_metric.set_index("metric")["cell"].reindex(metrics, fill_value="–"),
        ]
        for (model, source), by_metric in cells.groupby(["model", "source"], sort=False)
    ]
    caption = "A score's deviation when just this source changes, and the source's share of the summed variances."
    return TextTable(["spread", *metrics], rows, caption)


def effect_table(effects: pd.DataFrame, column: str = "perplexity") -> TextTable:
    return TextTable.of(
        model_grid(effects, "term", "effect").T.rename_axis("term"),
        ".4f",
        f"The change in {cost_name(column)} from each switch's first value, averaged over the others.",
    )
