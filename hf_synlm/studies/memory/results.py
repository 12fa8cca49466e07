"""A memory run's table, grids and report."""

import math
from functools import partial

import pandas as pd

from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.memory.settings import TEXT_ONLY

_COLUMNS = [
    "grammar",
    "k",
    "m",
    "kl",
    "kl_corpus",
    "structure_accuracy",
    "model",
    "exact",
    "standard_error",
    "cross_entropy",
]


def kl_frame(folder: RunFolder) -> pd.DataFrame:
    """The rows of kl.csv."""
    cells = sorted(
        folder.results, key=lambda key: (*key[:3], math.inf if key[3] == TEXT_ONLY else key[3])
    )
    rows = [
        {"model": key[0], "grammar": key[1], "k": key[2], "m": str(key[3])} | folder.results[key]
        for key in cells
    ]
    return pd.DataFrame(rows).assign(exact=folder.description["settings"]["exact"])[_COLUMNS]


def memory_page(folder: RunFolder, kl: pd.DataFrame) -> Page:
    from hf_synlm.studies.memory import figures

    tables, chains = kl_tables(kl), folder.description["chains"]
    text = (
        f"The first words of one sentence of {chains['language']}. A box is one memory token: the roots of the "
        "finished subtrees that cover the words so far. With k ≥ m a model sees the last box and the words since."
    )
    sections = [
        Section(
            "Memory tokens", text, figures={"chains": partial(figures.chains, chains["sequences"])}
        )
    ]
    grids = kl.groupby(["model", "grammar"], sort=False)
    for (title, table), ((model, grammar), rows) in zip(tables.items(), grids, strict=True):
        sections.append(
            Section(title, "", [table], {f"kl_{model}_{grammar}": partial(figures.kl_panels, rows)})
        )
    return Page("Memory study", [], tables, sections, folder.description)


def kl_tables(kl: pd.DataFrame) -> dict[str, TextTable]:
    """The grid of each model and grammar, by title."""
    column, caption = kl_measure(kl)
    tables = {}
    for (model, grammar), rows in kl.groupby(["model", "grammar"], sort=False):
        cells = rows[column].map("{:.4f}".format)
        if not rows["exact"].all():
            cells = rows[column].map("{:.2f}".format) + rows["standard_error"].map(
                " ± {:.2f}".format
            )
        grid = (
            rows.assign(cell=cells)
            .pivot(index="k", columns="m", values="cell")[intervals(rows)]
            .fillna("–")
        )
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
