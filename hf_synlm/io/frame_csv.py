"""Writing a data frame as CSV, a part at a time, so that a million rows take a few seconds."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
from pyarrow import compute

from hf_synlm.io.cells import as_spreadsheet_text
from hf_synlm.io.table_formats import csv_for_spreadsheets

_ROWS_AT_ONCE = 10_000
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')


def csv_parts(frame: pd.DataFrame) -> Iterator[bytes]:
    """Give the content of a frame's `.csv` file. A spreadsheet will run no cell as a formula.

    A number is written with the fewest digits that read back as the same number.
    """
    yield csv_for_spreadsheets(header=list(frame.columns), rows=[]).encode()
    is_float = [_kind(column) == "f" for _, column in frame.items()]
    for start in range(0, len(frame), _ROWS_AT_ONCE):
        part = frame.iloc[start : start + _ROWS_AT_ONCE]
        float_columns = _float_cells(part.loc[:, is_float].to_numpy(float))
        columns = []
        for _, column in part.items():
            columns.append(next(float_columns) if _kind(column) == "f" else _other_cells(column))
        # A null, which was NaN, is replaced by an empty cell.
        lines = compute.binary_join_element_wise(*columns, ",", null_handling="replace")
        yield "\n".join([*lines.to_pylist(), ""]).encode()


def _kind(column: pd.Series) -> str:
    """Return NumPy's letter for a column's type: `f` float, `i` or `u` integer, `O` object."""
    return column.dtype.kind if isinstance(column.dtype, np.dtype) else "O"


def _float_cells(values: np.ndarray) -> Iterator[pyarrow.Array]:
    """Give each column of [rows, columns] numbers as text, with null for NaN.

    Printing a number is the slow part, so each distinct one is printed once. In a table of reading
    times, a word's surprisal recurs for each reader, and again as a predictor of the next words.
    """
    codes, numbers = pd.factorize(values.T.ravel())
    texts = pyarrow.array(numbers).cast(pyarrow.string())
    # Arrow prints 5.0 as 5, which would read back as an integer. From 1e10 it prints an exponent.
    is_whole = (numbers == numbers.round()) & (abs(numbers) < 1e10)
    endings = pyarrow.array(["", ".0"]).take(is_whole.astype(np.int8))  # ".0" where it is whole
    texts = compute.binary_join_element_wise(texts, endings, "")
    for of_column in codes.reshape(values.T.shape):  # the code of NaN is -1
        yield texts.take(pyarrow.array(of_column, mask=of_column < 0))


def _other_cells(column: pd.Series) -> pyarrow.Array:
    """Return the cells of a column that is not of NumPy floats. A missing value's is empty."""
    if _kind(column) in "iu":
        return pyarrow.array(column).cast(pyarrow.string())
    values = column.astype(object).to_numpy()
    values = np.where(pd.isna(values), "", values)
    return pyarrow.array([_cell(value) for value in values.tolist()], pyarrow.string())


def _cell(value: Any) -> str:
    return _text_cell(value) if isinstance(value, str) else _quoted(str(value))


@lru_cache(maxsize=_ROWS_AT_ONCE)
def _text_cell(text: str) -> str:
    return _quoted(as_spreadsheet_text(text))


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
