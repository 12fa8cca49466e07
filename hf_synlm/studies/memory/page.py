"""The report of the memory study.

A model sees the last k tokens, and gets a memory token about every m words. In place of a number,
m may be T, for text only. The model then gets no memory tokens.
"""

from functools import partial

import pandas as pd

from hf_synlm.reporting.page import Page, Section
from hf_synlm.reporting.tables import TextTable
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.memory import figures
from hf_synlm.studies.memory.results import intervals, main_column


def memory_page(folder: RunFolder, kl: pd.DataFrame) -> Page:
    """Return the report of a run, with a grid and a figure for each model and grammar.

    Args:
        folder: The run folder.
        kl: Its results, with a row for each model, grammar, k and m. The column `exact` says
            whether the KL divergence was summed over all sentences, or estimated on a sample.
    """
    # For a few values of m, its `sequences` have the words and memory tokens of one sentence.
    chains = folder.description["chains"]
    text = (
        f"The figure shows the first words of one sentence of {chains['language']}. Each box is "
        "one memory token, which lists the roots of the finished subtrees that cover the words so "
        "far. With k ≥ m, a model sees the last box and the words since."
    )
    figure = partial(figures.chains, chains["sequences"])
    sections = [Section("Memory tokens", text, figures={"chains": figure})]
    column = main_column(kl)  # the KL divergence, or the cross-entropy for a treebank
    tables = {}
    for (model, grammar), rows in kl.groupby(["model", "grammar"], sort=False):
        title = f"{grammar}, {model} model"
        tables[title] = _grid(rows, column, _caption(kl))
        section = Section(title, tables=[tables[title]])
        section.figures[f"kl_{model}_{grammar}"] = partial(figures.kl_panels, rows)
        sections.append(section)
    return Page("Memory study", [], tables, sections, folder.description)


def _grid(rows: pd.DataFrame, column: str, caption: str) -> TextTable:
    """Return one model's results on one grammar, with a row for each k and a column for each m."""
    if rows["exact"].all():
        cells = rows[column].map("{:.4f}".format)
    else:
        errors = rows["standard_error"].map(" ± {:.2f}".format)
        cells = rows[column].map("{:.2f}".format) + errors
    grid = rows.assign(cell=cells).pivot(index="k", columns="m", values="cell")
    grid = grid[intervals(rows)].fillna("–")  # the columns in ascending order of m, with T last
    header = ["k", *(f"m = {m}" if m.isdecimal() else m for m in grid.columns)]
    return TextTable(header, [list(map(str, row)) for row in grid.itertuples()], caption)


def _caption(kl: pd.DataFrame) -> str:
    if main_column(kl) == "cross_entropy":
        return (
            "Held-out cross-entropy in nats per sentence, ± standard error. "
            "A treebank has no true distribution, so there is no KL divergence. T is text only."
        )
    if kl["exact"].all():
        return "Exact KL(grammar ‖ model) in nats per sentence. T is text only."
    return (
        "KL(grammar ‖ model) in nats per sentence, ± standard error. This is an estimate "
        "on held-out samples, as there are too many sentences to sum over. T is text only."
    )
