"""A memory run's results as a data frame.

A model sees the last k tokens, and gets a memory token about every m words, or none if m is "T",
for text only. A memory token names the finished subtrees so far. `kl` is the KL divergence of a
model from the grammar. docs/reference/methods-memory.md explains the other columns.
"""

import math
from typing import Any

import pandas as pd

from hf_synlm.studies.folder import Key, RunFolder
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
    """Return the rows of a run `folder`'s kl.csv, one for each model, grammar, k and m."""
    rows = []
    for key in sorted(folder.results, key=_table_order):
        model, grammar, k, m = key
        rows.append({"model": model, "grammar": grammar, "k": k, "m": str(m)} | folder.results[key])
    return pd.DataFrame(rows).assign(exact=folder.description["settings"]["exact"])[_COLUMNS]


def _table_order(key: Key) -> tuple[Any, ...]:
    model, grammar, k, m = key
    return model, grammar, k, math.inf if m == TEXT_ONLY else m


def intervals(kl: pd.DataFrame) -> list[str]:
    """Return the intervals m between memory tokens in the results `kl`, ascending, with T last."""
    return sorted(kl["m"].unique(), key=lambda m: int(m) if m.isdecimal() else math.inf)


def main_column(kl: pd.DataFrame) -> str:
    """Return the column of `kl` that says how good a model is. A treebank has no KL divergence."""
    return "cross_entropy" if kl["kl"].isna().all() else "kl"
