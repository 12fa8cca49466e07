"""The grids of the memory study."""

import math

import pandas as pd

from hf_synlm.reporting.tables import TextTable


def kl_tables(kl: pd.DataFrame) -> dict[str, TextTable]:
    """The grid of each model and grammar, by title."""
    column, caption = kl_measure(kl)
    tables = {}
    for (model, grammar), own in kl.groupby(["model", "grammar"], sort=False):
        cells = own[column].map("{:.4f}".format)
        if not own["exact"].all():
            cells = own[column].map("{:.2f}".format) + own["standard_error"].map(" ± {:.2f}".format)
        grid = own.assign(cell=cells).pivot(index="k", columns="m", values="cell")[intervals(own)].fillna("–")
        header = ["k", *(f"m = {m}" if m.isdecimal() else m for m in grid.columns)]
        tables[f"{grammar}, {model} model"] = TextTable(
            header, [list(map(str, row)) for row in grid.itertuples()], caption
        )
    return tables


def intervals(kl: pd.DataFrame) -> list[str]:
    return sorted(kl["m"].unique(), key=lambda m: int(m) if m.isdecimal() else math.inf)


def kl_measure(kl: pd.DataFrame) -> tuple[str, str]:
    """The column that says how good a model is, and what it means."""
    if kl["kl"].isna().all():
        return (
            "cross_entropy",
            "Held-out cross-entropy in nats a sentence, ± standard error. "
            "A treebank has no true distribution, so no KL.",
        )
    if kl["exact"].all():
        return "kl", "Exact KL(grammar ‖ model) in nats a string. T is text only."
    return (
        "kl",
        "KL(grammar ‖ model) in nats a string, ± standard error: an estimate "
        "on held-out samples, as there are too many strings to sum.",
    )
