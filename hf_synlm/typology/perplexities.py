"""Read and check a table of perplexities or other costs, whichever program wrote it."""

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

# A corpus is one fold of one language, and a run is one model trained on one corpus.
# `comp` is the variant of an order: the value of a switch, such as Comp, that its name leaves out.
CORPUS_COLUMNS = ["fold", "order", "comp"]
RUN_COLUMNS = ["model", *CORPUS_COLUMNS]
# What the model is called in a table that has no column `model`.
UNNAMED_MODEL = "model"
BITS_PER_SENTENCE = "bits_per_sentence"
_COST_NAMES = {BITS_PER_SENTENCE: "bits per sentence", "bits_per_word": "bits per word"}


def cost_column(runs: pd.DataFrame) -> str:
    """Return the column of `runs` to score by default: bits per sentence, or else perplexity."""
    return BITS_PER_SENTENCE if BITS_PER_SENTENCE in runs else "perplexity"


def cost_name(column: str) -> str:
    """Return the name of a `column` of costs as it stands in a sentence."""
    return _COST_NAMES.get(column, column.replace("_", " "))


def perplexity_table(source: str | Path | pd.DataFrame) -> Table:
    """Read a table of costs from `source`, which is a file or a data frame.

    The rows of the order `attested`, which is a treebank's own word order, are dropped, since no
    switches describe it.
    """
    if isinstance(source, pd.DataFrame):
        table = frame_table(source, "order")
    else:
        table = read_table(source, _is_header, "the columns order and perplexity")
    orders = table.columns["order"]
    rows = [row for row, order in enumerate(orders) if folded(order) != ATTESTED_ORDER]
    if not rows:
        cause = f"it has only the order {ATTESTED_ORDER}, which is not scored"
        raise error_at(table.path, None, cause)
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
        A row for each run, with the `RUN_COLUMNS` and the cost. The column `failed` marks the runs
        whose cost is empty. The columns `perplexity`, `parameters` (the model's size) and `learnt`
        (whether a neural model does as well as a trigram) are kept if the table has them.
        A fold in which most of a model's orders failed is left out.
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
    if _has_replicates(table, runs):
        runs = by_replicate(runs.assign(run=_labels(table, "run", "")))
    for column in ("comp", "fold", "model"):
        _merge_spellings(table, runs, column)
    repeated = runs.index[runs.duplicated(RUN_COLUMNS)]
    if len(repeated):
        row = repeated[0]
        cause = f"the order {runs['order'][row]} is repeated for one model, fold and comp"
        raise table.error(row, cause)
    _check_values(table, runs, cost)
    _require_every_order(table.path, runs, orders)

    if cost != "perplexity" and "perplexity" in table.columns:  # it tells which runs diverged
        runs["perplexity"] = np.array(table.optional_numbers("perplexity"), float)
    if "parameters" in table.columns:
        counts = pd.to_numeric(pd.Series(table.columns["parameters"]), errors="coerce")
        runs["parameters"] = counts.where(np.isfinite)
    if "learnt" in table.columns:
        cells = pd.Series(table.columns["learnt"], dtype=str).str.strip().str.lower()
        runs["learnt"] = cells.map({"true": True, "false": False}).astype("boolean")
    return _without_failed_folds(table, runs)


def _has_replicates(table: Table, runs: pd.DataFrame) -> bool:
    """Return whether the table's column `run` tells apart several studies that were pooled.

    Pooled tables name each row's study there, but another program may name each single run. So the
    column counts only if rows repeat without it, and its values average more than two rows each.
    """
    if "run" not in table.columns or not runs.duplicated(RUN_COLUMNS).any():
        return False
    return len(set(table.columns["run"])) * 2 < len(runs)


def order_names(table: Table, orders: Orders) -> list[str]:
    """Return the column `order` of a `table` as `orders` spells them, and refuse unknown ones."""
    names: dict[str, str] = {}
    for row, typed in enumerate(table.columns["order"]):
        if typed in names:
            continue
        alike = []  # the orders that differ from it only in case, spacing or the like
        if typed not in orders.names:
            alike = [name for name in orders.names if folded(name) == folded(typed)]
        try:
            names[typed] = orders.order(alike[0] if len(alike) == 1 else typed)
        except InputError as error:
            raise table.error(row, str(error)) from error
    return [names[typed] for typed in table.columns["order"]]


def by_replicate(runs: pd.DataFrame) -> pd.DataFrame:
    """Merge the column `run` of `runs` into `fold`, so that pooled studies' folds stay apart.

    That column names the study that a row is from. A replicate is one fold of one study, and gets a
    name such as `0 of results`.
    """
    if "run" not in runs:
        return runs
    return runs.assign(fold=runs["fold"].astype(str) + " of " + runs["run"]).drop(columns="run")


def _labels(table: Table, column: str, default: str) -> list[str]:
    """Return a column's cells, which must all be filled, or all be empty and take the default."""
    cells = table.texts(column)
    if "" in cells and any(cells):
        raise table.error(cells.index(""), f"the {column} is empty")
    return [cell or default for cell in cells]


def _merge_spellings(table: Table, runs: pd.DataFrame, column: str) -> None:
    """Give the names in a `column` of `runs` their commonest spelling, in place.

    Two spellings are kept apart if merging them would give one run two rows.
    """
    counts = runs[column].value_counts(sort=False)
    alike = defaultdict(list)
    for name in counts.sort_values(ascending=False, kind="stable").index:
        key = folded(name)
        if column == "fold":
            key = re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", key)  # 01 and 1.0 are both fold 1
        alike[key].append(name)
    for usual, *others in alike.values():
        if not others:
            continue
        merged = runs[column].replace(others, usual)
        repeats_if_merged = runs.assign(**{column: merged}).duplicated(RUN_COLUMNS).sum()
        rows = list(runs.index[runs[column].isin(others)])
        subject = f"the {column} {runs[column][rows[0]]!r}"
        if repeats_if_merged == runs.duplicated(RUN_COLUMNS).sum():
            table.note(rows, f"{subject} was read as {usual!r}")
            runs[column] = merged
        else:
            table.note(rows, f"{subject} was kept apart from {usual!r}, as both have the same runs")


def _check_values(table: Table, runs: pd.DataFrame, cost: str) -> None:
    """Refuse a cost that is not positive, and warn of one that is doubtful or missing."""
    values = runs[cost]
    not_positive = runs.index[values <= 0]
    if len(not_positive):
        row = not_positive[0]
        cause = f"the {cost} of {runs['order'][row]} is {values[row]:g}, and must be positive"
        raise table.error(row, cause)
    below_one = list(runs.index[values < 1])
    if cost == "perplexity" and below_one:
        cause = (
            f"{values[below_one[0]]:g} is no perplexity: a perplexity is at least 1, so is this a "
            "loss, a probability or an accuracy? A lower value was taken to mean an easier order"
        )
        table.note(below_one, cause)
    failed = list(runs.index[runs["failed"]])
    if failed:
        cell = table.columns[cost][failed[0]]
        cause = (
            f"the {cost} of {runs['order'][failed[0]]} is {repr(cell) if cell else 'empty'}, "
            "so this run is missing, and its order is left out of its fold"
        )
        table.note(failed, cause)


def _require_every_order(source: object, runs: pd.DataFrame, orders: Orders) -> None:
    """Refuse a model's fold that lacks an order, or has fewer comps of one than of another."""
    counts = runs.groupby(["model", "fold", "order"], sort=False).size().unstack(fill_value=0)
    counts = counts.reindex(columns=orders.names, fill_value=0)
    for (model, fold), by_order in zip(counts.index, counts.to_numpy(), strict=True):
        place = f" for {model}, fold {fold}" if len(counts) > 1 else ""
        if not by_order.all():
            missing = some(counts.columns[by_order == 0])
            raise error_at(source, None, f"orders are missing{place}: {missing}")
        if by_order.min() < by_order.max():
            short = some(counts.columns[by_order < by_order.max()])
            raise error_at(source, None, f"a comp is missing{place}: {short} have fewer rows")


def _without_failed_folds(table: Table, runs: pd.DataFrame) -> pd.DataFrame:
    """Drop each fold in which over half of a model's orders have a failed run."""
    if not runs["failed"].any():
        return runs
    left_out = runs.groupby(["model", "fold", "order"])["failed"].transform("any")
    is_lost = left_out.groupby([runs["model"], runs["fold"]]).transform("mean") > 0.5
    if is_lost.all():
        raise error_at(table.path, None, "no fold has perplexities for even half of the orders")
    if is_lost.any():
        lost = runs[is_lost][["model", "fold"]].drop_duplicates()
        folds = some(f"fold {fold} of {model}" for model, fold in lost.values)
        cause = f"these folds were left out, because most of their orders are missing: {folds}"
        note_at(*table.place(is_lost.idxmax()), cause)
    return runs[~is_lost]


def corpus_name(order: str, comp: str) -> str:
    """Return a language's name for a message: its `order`, and its `comp` if it has one."""
    # A grammar without variants has the comp "-".
    return f"{order} {comp.strip('-')}".strip()
