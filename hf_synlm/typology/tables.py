"""The scores and the switches' effects as tables of text."""

import math

import pandas as pd

from hf_synlm.report.tables import TextTable, model_grid, number
from hf_synlm.typology.assessment import Assessment

SIGNIFICANT = 0.05


def score_table(assessment: Assessment, scores: pd.DataFrame) -> TextTable:
    metrics = list(assessment.targets.values)
    cells = {
        (model, metric): number(mean, ".1f")
        + ("" if math.isnan(std) else f" ± {std:.1f}")
        + ("*" if p < SIGNIFICANT else " ")
        for model, metric, mean, std, p in scores[["model", "metric", "mean", "std", "p_corrected"]].itertuples(
            index=False
        )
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
    caption = (
        f"Mean ± deviation over folds. * p < {SIGNIFICANT} by permutation, after Holm's correction over the models."
    )
    return TextTable(["model", *metrics, "easiest orders"], rows, caption + " † has diverged runs." * bool(diverged))


def effect_table(effects: pd.DataFrame) -> TextTable:
    return TextTable.of(
        model_grid(effects, "term", "effect").T.rename_axis("term"),
        ".4f",
        "The change in perplexity from each switch's first value, averaged over the others.",
    )
