"""Tables of perplexities: reading anyone's, and finding the runs that diverged."""

from pathlib import Path

import numpy as np
import pandas as pd

from hf_synlm.grammar.switches import Orders
from hf_synlm.inputs.errors import InputError, error_at, some
from hf_synlm.inputs.tables import Table, read_columns

RUN_COLUMNS = ["model", "fold", "order", "comp"]
UNNAMED_MODEL = "model"


def read_perplexities(path: str | Path, orders: Orders) -> pd.DataFrame:
    """Every fold of every model must have each order equally often."""
    table = read_columns(path, "order", "perplexity")
    runs: dict[tuple[str, str, str, str], float] = {}
    for row, perplexity in enumerate(table.numbers("perplexity")):
        try:
            order = orders.order(table.columns["order"][row])
        except InputError as error:
            raise table.error(row, str(error)) from error
        run = (
            _cell(table, row, "model", UNNAMED_MODEL),
            _cell(table, row, "fold", "0"),
            order,
            _cell(table, row, "comp", "").upper(),
        )
        if run in runs:
            raise table.error(row, f"the order {order} is repeated for one model, fold and comp")
        if perplexity <= 0:
            raise table.error(row, f"the perplexity of {order} is {perplexity:g}, and must be positive")
        runs[run] = perplexity
    frame = pd.DataFrame(list(runs), columns=RUN_COLUMNS).assign(perplexity=list(runs.values()))
    for (model, fold), own in frame.groupby(["model", "fold"], sort=False):
        counts = own["order"].value_counts().reindex(orders.names, fill_value=0)
        place = f" for {model}, fold {fold}" if len(own) < len(frame) else ""
        if (counts == 0).any():
            raise error_at(path, None, f"orders are missing{place}: {some(counts.index[counts == 0])}")
        if counts.nunique() > 1:
            raise error_at(
                path, None, f"a comp is missing{place}: {some(counts.index[counts < counts.max()])} have fewer rows"
            )
    return frame


def _cell(table: Table, row: int, column: str, default: str) -> str:
    if column not in table.columns:
        return default
    if not table.columns[column][row] and any(table.columns[column]):
        raise table.error(row, f"the {column} is empty")
    return table.columns[column][row] or default


def has_diverged(runs: pd.DataFrame) -> pd.Series:
    """Whether each run is not finite, or above twice the median of its model's fold."""
    finite = runs["perplexity"].where(np.isfinite(runs["perplexity"]))
    return ~(finite <= 2 * finite.groupby([runs["model"], runs["fold"]]).transform("median"))


def described(runs: pd.DataFrame) -> str:
    return some(
        f"{' '.join(filter(None, [order, comp.strip('-')]))} in fold {fold} ({perplexity:.4g})"
        for fold, order, comp, perplexity in runs[["fold", "order", "comp", "perplexity"]].itertuples(index=False)
    )
