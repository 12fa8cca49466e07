"""Delimited tables as spreadsheets save them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hf_synlm.io import cells
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.io.records import Record, records, without_swallowed_rows

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_HALFWAY_TO_A_THOUSAND = math.sqrt(1000)


@dataclass(frozen=True)
class Table:
    """`header` and `rows` are as typed and equally wide. `names` are the headers as `column_name` spells them."""

    path: str | Path
    separator: str
    header: list[str]
    names: list[str]
    rows: list[list[str]]
    lines: list[int]

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        """The stripped cells of each column that has a name."""
        return {
            name: [cells.from_spreadsheet_text(row[place].strip()) for row in self.rows]
            for place, name in enumerate(self.names)
            if name
        }

    def place(self, row: int) -> tuple[object, int | None]:
        return self.path, self.lines[row]

    def error(self, row: int, cause: str) -> InputError:
        return error_at(*self.place(row), cause)

    def note(self, rows: Sequence[int], text: str) -> None:
        """One note for all the rows, if there are any. `text` is about the first."""
        if rows:
            note_at(*self.place(rows[0]), text + (f" ({len(rows):,} such rows)" if rows[1:] else ""))

    def texts(self, column: str, default: str = "") -> list[str]:
        return self.columns.get(column, [default] * len(self.lines))

    def numbers(self, column: str) -> list[float]:
        numbers = []
        for row, number in enumerate(self.optional_numbers(column)):
            if number is None:
                raise self._not_a_number(column, row)
            numbers.append(number)
        return numbers

    def optional_numbers(self, column: str) -> list[float | None]:
        """None where a cell says that there is no value. `nan` and `inf` are numbers."""
        numbers: list[float | None] = []
        for row, cell in enumerate(self._with_decimal_points(column)):
            try:
                numbers.append(float(cell))
            except ValueError:
                if not (cells.is_missing(cell) or cells.is_spreadsheet_error(cell)):
                    raise self._not_a_number(column, row) from None
                numbers.append(None)
        return numbers

    def _not_a_number(self, column: str, row: int) -> InputError:
        cell = self.columns[column][row]
        return self.error(row, f"the {column} {cell!r} is not a number" if cell else f"the {column} is empty")

    def _with_decimal_points(self, column: str) -> list[str]:
        typed = [cells.plain_digits(cell) for cell in self.columns[column]]
        numerals = [cell if cell[-1:].isdigit() else "" for cell in typed]
        for mark in ",.":
            if cells.must_mark_thousands(mark, numerals):
                return [cell.replace(mark, "").replace(",", ".") for cell in typed]
        marked = {mark: [row for row, cell in enumerate(numerals) if mark in cell] for mark in ",."}
        mark, name = (",", "comma") if marked[","] else (".", "point")
        if rows := marked[mark]:
            is_doubtful = cells.could_mark_thousands(mark, numerals)
            wholes = [float(cell) for cell in numerals if cell.isdecimal() and float(cell)] if is_doubtful else []
            cause = f"the {name} in the {column} {typed[rows[0]]!r} could mark decimals or thousands"
            if mark == "," and (marked["."] or (is_doubtful and self.separator != ";")):
                raise self.error(rows[0], f"{cause}; write numbers like 1234.5")
            if wholes:
                cause += f", as another row has {max(wholes):.0f}"
                units = min(float(numerals[row].partition(mark)[0].lstrip("+-")) for row in rows)
                if self.separator != "," and _HALFWAY_TO_A_THOUSAND * units < max(wholes) < 1000:
                    raise self.error(rows[0], f"{cause}; write numbers like 1234.5")
                self.note(rows, f"{cause}; it was read as decimals")
        return [cell.replace(",", ".") for cell in typed]


class _FrameTable(Table):
    def place(self, row: int) -> tuple[object, int | None]:
        return f"{self.path}, row {self.lines[row]} (from 0)", None


def frame_table(frame: "pd.DataFrame", *required: str) -> Table:
    """A data frame as a table, so that it is checked as a file is. Named index levels count as columns."""
    source = "the data frame"
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    header = [str(name) for name in frame.columns]
    names = _names(source, None, header)
    if lacking := [name for name in required if name not in names]:
        raise error_at(source, None, f"there is no column {lacking[0]}; there are {some(header, 12)}")
    if frame.empty:
        raise error_at(source, None, "there are no rows")
    rows = [[str(cell) for cell in row] for row in frame.astype(object).where(frame.notna(), "").to_numpy()]
    return _FrameTable(source, ",", header, names, rows, list(range(len(rows))))


def column_name(header: str) -> str:
    """How `Table.columns` spells a header: in lower case, with `_` between words."""
    return cells.folded(cells.from_spreadsheet_text(header)).replace(" ", "_")


def read_table(
    path: str | Path, is_header: Callable[[Sequence[str]], bool], expected: str, *, composed: bool = True
) -> Table:
    """The table under the first line that `is_header` accepts; `expected` describes that line to the user."""
    text, start = read_text(path, composed=composed), 0
    separators = "\t" + _SEPARATORS if str(path).lower().endswith((".tsv", ".tab", ".tsv.gz")) else _SEPARATORS
    for line, typed in enumerate(text.split("\n", _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER], 1):
        # The line alone comes first, lest a stray quote in it reach into the rows; a header may also wrap.
        for source, offset in ((typed, 0), (text, start)):
            headers = [
                (separator, header)
                for separator in separators
                if (header := next(records(source, separator, line, offset), None))
                and is_header([column_name(cell) for cell in header.cells])
            ]
            if headers:
                separator, header = max(headers, key=lambda found: len(found[1].cells))
                wrapped = next(records(text, separator, line, start))
                if len(wrapped.cells) >= len(header.cells) and wrapped.text.count(separator) < len(wrapped.cells):
                    header = wrapped
                below = records(text, separator, line + header.text.count("\n") + 1, start + len(header.text) + 1)
                return _table(path, separator, header, list(below))
        start += len(typed) + 1
    raise error_at(path, None, f"found no header line with {expected}, separated by commas, semicolons or tabs")


def read_columns(path: str | Path, *required: str) -> Table:
    return read_table(path, set(required).issubset, "the columns " + " and ".join(required))


def _names(source: object, line: int | None, header: list[str]) -> list[str]:
    for names in ([column_name(cell) for cell in header], ["_".join(cell.lower().split()) for cell in header]):
        named = [name for name in names if name]
        if len(set(named)) == len(named):
            return names
    raise error_at(source, line, f"the column {Counter(named).most_common(1)[0][0]!r} appears twice")


def _table(path: str | Path, separator: str, header: Record, below: list[Record]) -> Table:
    names, width = _names(path, header.line, header.cells), len(header.cells)
    rows, lines, repeats = [], [], []
    for line, _, row, _ in without_swallowed_rows(path, below, separator, width):
        if not "".join(row).strip():
            continue
        if "".join(row[width:]).strip():
            cause = f"{len(row)} cells under {width} headers; is there an unquoted {separator!r} in a cell"
            raise error_at(path, line, cause + (', or a stray "?' if '"' in "".join(row) else "?"))
        if width > 1 and row == header.cells:
            repeats.append(line)
            continue
        rows.append(row[:width] + [""] * (width - len(row)))
        lines.append(line)
    if repeats:
        note_at(path, repeats[0], "the header stands here again, and was skipped")
    if not rows:
        raise error_at(path, header.line, "there are no rows under the header")
    return Table(path, separator, header.cells, names, rows, lines)
