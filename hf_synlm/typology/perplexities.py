"""Tables of perplexities: their columns, and reading anyone's."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from hf_synlm.grammar.switches import Orders
from hf_synlm.io.cells import folded
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.tables import Table, frame_table, read_table
from hf_synlm.trees.relations import ATTESTED_ORDER

RUN_COLUMNS = ["model", "fold", "order", "comp"]
UNNAMED_MODEL = "model"
BITS_PER_SENTENCE = "bits_per_sentence"
_COST_NAMES = {BITS_PER_SENTENCE: "bits a sentence", "bits_per_word": "bits a word"}


def cost_column(runs: pd.DataFrame) -> str:
    """Return the column that is scored by default: bits a sentence, or else the perplexity."""
    return BITS_PER_SENTENCE if BITS_PER_SENTENCE in runs else "perplexity"


def cost_name(column: str) -> str:
    """Return a column of costs in words."""
    return _COST_NAMES.get(column, column.replace("_", " "))


def perplexity_table(source: str | Path | pd.DataFrame) -> Table:
    """Read a file or data frame of costs, without the rows of a treebank's attested order."""
    if isinstance(source, pd.DataFrame):
        table = frame_table(source, "order")
    else:
        table = read_table(source, _is_header, "the columns order and perplexity")
    rows = [
        row for row, order in enumerate(table.columns["order"]) if folded(order) != ATTESTED_ORDER
    ]
    if not rows:
        raise error_at(
            table.path, None, f"it has only the order {ATTESTED_ORDER}, which is not scored"
        )
    return table.take(rows)


def _is_header(names: Sequence[str]) -> bool:
    return "order" in names and ("perplexity" in names or BITS_PER_SENTENCE in names)


def read_perplexities(table: Table, orders: Orders, cost: str = "perplexity") -> pd.DataFrame:
    """Return the table's runs, and check that each fold has every order equally often.

    Args:
        table: What `perplexity_table` gives.
        orders: The orders that it must have.
        cost: The column to score.

    Returns:
        The columns `model`, `fold`, `order`, `comp` and `cost`. `failed` marks an empty value.
    """
    values = table.optional_numbers(table.find(cost))
    runs = pd.DataFrame(
        {
            "model": _labels(table, "model", UNNAMED_MODEL),
            "fold": _labels(table, "fold", "0"),
            "order": order_names(table, orders),
            "comp": [comp.upper() for comp in _labels(table, "comp", "")],
            cost: np.array(values, float),
            "failed": [value is None for value in values],
        }
    )
    # A column `run` is as likely to name each row, so it counts only where rows need it to differ.
    if (
        "run" in table.columns
        and runs.duplicated(RUN_COLUMNS).any()
        and len(set(table.columns["run"])) * 2 < len(runs)
    ):
        runs = by_replicate(runs.assign(run=_labels(table, "run", "")))
    for column in ("comp", "fold", "model"):
        _merge_spellings(table, runs, column)
    for row in runs.index[runs.duplicated(RUN_COLUMNS)][:1]:
        raise table.error(
            row, f"the order {runs['order'][row]} is repeated for one model, fold and comp"
        )
    _check_values(table, runs)
    _require_every_order(table.path, runs, orders)
    if cost != "perplexity" and "perplexity" in table.columns:  # it tells which runs diverged
        runs["perplexity"] = np.array(table.optional_numbers("perplexity"), float)
    if "parameters" in table.columns:
        runs["parameters"] = pd.to_numeric(
            pd.Series(table.columns["parameters"]), errors="coerce"
        ).where(np.isfinite)
    if "learnt" in table.columns:
        cells = pd.Series(table.columns["learnt"], dtype=str).str.strip().str.lower()
        runs["learnt"] = cells.map({"true": True, "false": False}).astype("boolean")
    return _without_failed_folds(table, runs)


def order_names(table: Table, orders: Orders) -> list[str]:
    names: dict[str, str] = {}
    for row, typed in enumerate(table.columns["order"]):
        if typed not in names:
            known = (
                [name for name in orders.names if folded(name) == folded(typed)]
                if typed not in orders.values
                else []
            )
            try:
                names[typed] = orders.order(known[0] if len(known) == 1 else typed)
            except InputError as error:
                raise table.error(row, str(error)) from error
    return [names[typed] for typed in table.columns["order"]]


def by_replicate(runs: pd.DataFrame) -> pd.DataFrame:
    """The runs with the column `run` merged into `fold`, so that each fold of each pooled study counts apart."""
    if "run" not in runs:
        return runs
    return runs.assign(fold=runs["fold"].astype(str) + " of " + runs["run"]).drop(columns="run")


def _labels(table: Table, column: str, default: str) -> list[str]:
    cells = table.texts(column)
    if "" in cells and any(cells):
        raise table.error(cells.index(""), f"the {column} is empty")
    return [cell or default for cell in cells]


def _merge_spellings(table: Table, runs: pd.DataFrame, column: str) -> None:
    """Merge the names that differ only in spelling, unless both have a row for the same run."""
    alike = defaultdict(list)
    for name in (
        runs[column].value_counts(sort=False).sort_values(ascending=False, kind="stable").index
    ):
        alike[
            re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", folded(name)) if column == "fold" else folded(name)
        ].append(name)
    for usual, *others in (names for names in alike.values() if names[1:]):
        merged = runs[column].replace(others, usual)
        repeats = runs.assign(**{column: merged}).duplicated(RUN_COLUMNS).sum()
        is_one = repeats == runs.duplicated(RUN_COLUMNS).sum()
        fate = (
            f"was read as {usual!r}"
            if is_one
            else f"was kept apart from {usual!r}, as both have the same runs"
        )
        rows = list(runs.index[runs[column].isin(others)])
        table.note(rows, f"the {column} {runs[column][rows[0]]!r} {fate}")
        if is_one:
            runs[column] = merged


def _check_values(table: Table, runs: pd.DataFrame) -> None:
    cost = cost_column(runs)
    values = runs[cost]
    for row in runs.index[values <= 0][:1]:
        raise table.error(
            row, f"the {cost} of {runs['order'][row]} is {values[row]:g}, and must be positive"
        )
    if cost == "perplexity" and (rows := list(runs.index[values < 1])):
        cause = "a perplexity is at least 1, so is this a loss, a probability or an accuracy? Lower was taken as easier"
        table.note(rows, f"{values[rows[0]]:g} is no perplexity: {cause}")
    if rows := list(runs.index[runs["failed"]]):
        cell = table.columns[cost][rows[0]]
        cause = f"the {cost} of {runs['order'][rows[0]]} is {repr(cell) if cell else 'empty'}"
        table.note(rows, f"{cause}, so this run is missing, and its order is left out of its fold")


def _require_every_order(source: object, runs: pd.DataFrame, orders: Orders) -> None:
    counts = runs.groupby(["model", "fold", "order"], sort=False).size().unstack(fill_value=0)
    counts = counts.reindex(columns=orders.names, fill_value=0)
    for (model, fold), by_order in zip(counts.index, counts.to_numpy(), strict=True):
        place = f" for {model}, fold {fold}" if len(counts) > 1 else ""
        if not by_order.all():
            raise error_at(
                source, None, f"orders are missing{place}: {some(counts.columns[by_order == 0])}"
            )
        if np.ptp(by_order):
            cause = f"a comp is missing{place}: {some(counts.columns[by_order < by_order.max()])} have fewer rows"
            raise error_at(source, None, cause)


def _without_failed_folds(table: Table, runs: pd.DataFrame) -> pd.DataFrame:
    if not runs["failed"].any():
        return runs
    left_out = runs.groupby(["model", "fold", "order"])["failed"].transform("any")
    is_lost = left_out.groupby([runs["model"], runs["fold"]]).transform("mean") > 0.5
    if is_lost.all():
        raise error_at(table.path, None, "no fold has perplexities for even half of the orders")
    if is_lost.any():
        folds = (
            f"fold {fold} of {model}"
            for model, fold in runs[is_lost][["model", "fold"]].drop_duplicates().values
        )
        note_at(
            *table.place(is_lost.idxmax()),
            f"left out, as most orders are missing there: {some(folds)}",
        )
    return runs[~is_lost]


def corpus_name(order: str, comp: str) -> str:
    """Return a language's name in a message: its order, and its comp if it has one."""
    return f"{order} {comp.strip('-')}".strip()
