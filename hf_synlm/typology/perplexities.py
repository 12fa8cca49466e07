"""Tables of perplexities: reading anyone's, and finding the runs that diverged."""

import re
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd

from hf_synlm.grammar.switches import Orders
from hf_synlm.io.cells import folded
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.tables import Table, frame_table, read_columns
from hf_synlm.trees.relations import ATTESTED_ORDER

RUN_COLUMNS = ["model", "fold", "order", "comp"]
UNNAMED_MODEL = "model"
BITS_PER_SENTENCE = "bits_per_sentence"
NEEDS_BITS_PER_SENTENCE = (
    "the grammar's languages differ in length, so they are compared by bits a sentence"
)


def cost_column(runs: pd.DataFrame) -> str:
    """The column by which languages are compared. Runs have bits a sentence only where languages differ in length."""
    return BITS_PER_SENTENCE if BITS_PER_SENTENCE in runs else "perplexity"


def cost_name(column: str) -> str:
    """A column of costs in words."""
    return "bits a sentence" if column == BITS_PER_SENTENCE else column.replace("_", " ")


def perplexity_table(source: str | Path | pd.DataFrame, orders: Orders | None = None) -> Table:
    """A file or data frame of perplexities, without the rows of a treebank's attested order, which is not scored."""
    required = ("order",) if orders and orders.differ_in_length else ("order", "perplexity")
    table = (
        frame_table(source, *required)
        if isinstance(source, pd.DataFrame)
        else read_columns(source, *required)
    )
    rows = [
        row for row, order in enumerate(table.columns["order"]) if folded(order) != ATTESTED_ORDER
    ]
    if not rows:
        raise error_at(
            table.path, None, f"it has only the order {ATTESTED_ORDER}, which is not scored"
        )
    return table.take(rows)


def read_perplexities(table: Table, orders: Orders) -> pd.DataFrame:
    """The table's runs, checked: each fold must have every order equally often. `failed` marks an empty value."""
    cost = BITS_PER_SENTENCE if orders.differ_in_length else "perplexity"
    if cost not in table.columns:
        raise error_at(
            table.path,
            None,
            f"{NEEDS_BITS_PER_SENTENCE}, and not by perplexity; add a column {cost}",
        )
    values = table.optional_numbers(cost)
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
    if "parameters" in table.columns:
        runs["parameters"] = pd.to_numeric(
            pd.Series(table.columns["parameters"]), errors="coerce"
        ).where(np.isfinite)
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


def _finite_costs(runs: pd.DataFrame) -> pd.Series:
    return runs[cost_column(runs)].where(np.isfinite)


def _far_above(costs: pd.Series) -> pd.Series:
    """The costs beyond which a run is far above these.

    A third more bits is twice a perplexity of 8. The 3 bits allow for a free order in a very short sentence.
    """
    return costs + (costs / 3).clip(lower=3) if costs.name == BITS_PER_SENTENCE else 2 * costs


def far_above_name(runs: pd.DataFrame) -> str:
    """That bound in words, to stand before the name of a cost."""
    return "4/3 of" if BITS_PER_SENTENCE in runs else "twice"


def has_diverged(runs: pd.DataFrame) -> pd.Series:
    """Whether each run is not finite, or far above the median of its model's fold: twice that, for a perplexity.

    An order that is that high in most other folds too is hard, and has not diverged.
    """
    finite = _finite_costs(runs)
    is_high = finite > _far_above(finite.groupby([runs["model"], runs["fold"]]).transform("median"))
    folds = runs["fold"].groupby([runs["model"], runs["order"]]).transform("nunique")
    high_folds = (
        runs["fold"].where(is_high).groupby([runs["model"], runs["order"]]).transform("nunique")
    )
    is_hard = 2 * (high_folds - 1) > folds - 1
    return (finite.isna() | (is_high & ~is_hard)) & ~runs.get(
        "failed", pd.Series(False, runs.index)
    )


def divergence_warnings(runs: pd.DataFrame) -> list[str]:
    """Warnings of what `has_diverged` cannot see: a fold in which most runs diverged, or a few are far too low."""
    finite = _finite_costs(runs)
    folds = finite.groupby([runs["model"], runs["fold"]], sort=False)
    median, lowest = folds.transform("median"), folds.transform("quantile", 0.1)
    is_split, twice = median > _far_above(lowest), far_above_name(runs)
    found = []
    split = runs.assign(median=median, lowest=lowest)[is_split].drop_duplicates(["model", "fold"])
    for model, rows in split.groupby("model", sort=False):
        places = some(
            f"fold {row.fold} ({row.median:.4g} against {row.lowest:.4g})"
            for row in rows.itertuples()
        )
        found.append(
            f"{model} has a median over {twice} its lowest tenth in {places}. Most of these runs may have diverged; "
            "they are scored, since the median no longer tells which."
        )
    for model, hard in runs[(finite > _far_above(median)) & ~has_diverged(runs)].groupby(
        "model", sort=False
    ):
        found.append(
            f"{model} is above {twice} the median on {some(hard['order'].unique())} in most folds, so those runs are "
            "taken for hard and not for diverged, and are scored."
        )
    for model, low in runs[~is_split & (_far_above(finite) < median)].groupby("model", sort=False):
        half = "3/4 of" if BITS_PER_SENTENCE in runs else "half"
        found.append(
            f"{model} has runs below {half} their fold's median: {described(low)}. They are kept."
        )
    return found


def corpus_name(order: str, comp: str) -> str:
    return f"{order} {comp.strip('-')}".strip()


def described(runs: pd.DataFrame) -> str:
    """The first few runs, for a message."""
    return some(
        f"{corpus_name(order, comp)} in fold {fold} ({cost:.4g})"
        for fold, order, comp, cost in runs[
            ["fold", "order", "comp", cost_column(runs)]
        ].itertuples(index=False)
    )
