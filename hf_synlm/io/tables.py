"""A user's table, from a file or a data frame: its header, its columns and its numbers."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from hf_synlm.io import cells
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.io.table_formats import (
    Record,
    delimited_records,
    excel_sheets,
    frame_rows,
    table_suffix,
)

if TYPE_CHECKING:
    import pandas as pd

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_COULD_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_HAS_THOUSANDS = re.compile(r"[+-]?\d{1,3}([., '’]\d{3})+([.,]\d*)?")
_HALFWAY_TO_A_THOUSAND = 1000**0.5


@dataclass(frozen=True)
class Table:
    """A table of text. `header` and `rows` are as typed and equally wide.

    `names` are the headers as `column_name` spells them, and `lines` the rows' line numbers.
    """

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
            name: [row[place].strip() for row in self.rows]
            for place, name in enumerate(self.names)
            if name
        }

    def place(self, row: int) -> tuple[object, int | None]:
        return self.path, self.lines[row]

    def error(self, row: int, cause: str) -> InputError:
        return error_at(*self.place(row), cause)

    def note(self, rows: Sequence[int], text: str) -> None:
        """Give one note for all the rows, if there are any. `text` is about the first."""
        if rows:
            note_at(
                *self.place(rows[0]), text + (f" ({len(rows):,} such rows)" if rows[1:] else "")
            )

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
        """The column's numbers, with None where a cell says that there is no value. `nan` and `inf` are numbers."""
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
        if _HAS_THOUSANDS.fullmatch(cells.plain_digits(cell)):
            return self.error(
                row, f"the {column} {cell!r} has marks for thousands; write numbers like 1234.5"
            )
        return self.error(
            row, f"the {column} {cell!r} is not a number" if cell else f"the {column} is empty"
        )

    def _with_decimal_points(self, column: str) -> list[str]:
        """The cells with a point for a decimal comma. A mark that may stand for thousands is never guessed at."""
        typed = [cells.plain_digits(cell) for cell in self.columns[column]]
        marked = {
            mark: [row for row, cell in enumerate(typed) if mark in cell and cell[-1].isdigit()]
            for mark in ",."
        }
        mark, name = (",", "comma") if marked[","] else (".", "point")
        if rows := marked[mark]:
            first = typed[rows[0]]
            cause = f"the {name} in the {column} {first!r} could mark decimals or thousands"
            is_doubtful = all(_COULD_BE_THOUSANDS.fullmatch(typed[row]) for row in rows)
            if mark == "," and (marked["."] or (is_doubtful and self.separator != ";")):
                raise self.error(rows[0], f"{cause}; write numbers like 1234.5")
            if is_doubtful and (
                largest := max((float(cell) for cell in typed if cell.isdecimal()), default=0)
            ):
                cause += f", as another row has {largest:.0f}"
                smallest = min(abs(float(typed[row].partition(mark)[0])) for row in rows)
                if self.separator != "," and _HALFWAY_TO_A_THOUSAND * smallest < largest < 1000:
                    raise self.error(rows[0], f"{cause}; write numbers like 1234.5")
                self.note(rows, f"{cause}; it was read as decimals")
        return [cell.replace(",", ".") for cell in typed]


class _FrameTable(Table):
    def place(self, row: int) -> tuple[object, int | None]:
        return f"{self.path}, row {self.lines[row]} (from 0)", None


def frame_table(frame: "pd.DataFrame", *required: str) -> Table:
    """A data frame as a table, so that it is checked as a file is. Named index levels count as columns."""
    source = "the data frame"
    if levels := [
        name for name in frame.index.names if name is not None and name not in frame.columns
    ]:
        frame = frame.reset_index(levels)
    header = [str(name) for name in frame.columns]
    names = _names(source, None, header)
    if lacking := [name for name in required if name not in names]:
        raise error_at(
            source, None, f"there is no column {lacking[0]}; there are {some(header, 12)}"
        )
    if frame.empty:
        raise error_at(source, None, "there are no rows")
    rows = [["" if cell is None else str(cell) for cell in row] for row in frame_rows(frame)[1]]
    return _FrameTable(source, ",", header, names, rows, list(range(len(rows))))


def column_name(header: str) -> str:
    """A header as `Table.columns` spells it: in lower case, with `_` between words."""
    return cells.folded(cells.from_spreadsheet_text(header)).replace(" ", "_")


def read_table(
    path: str | Path,
    is_header: Callable[[Sequence[str]], bool],
    expected: str,
    *,
    composed: bool = True,
) -> Table:
    """The table under the first line of a CSV, TSV or Excel file whose column names `is_header` accepts.

    `expected` describes that line to the user. `composed` is as for `read_text`.
    """

    def accepts(record: Record) -> bool:
        return is_header([column_name(cell) for cell in record.cells])

    if (suffix := table_suffix(path)) in (".xls", ".ods", ".numbers"):
        raise error_at(path, None, f"a {suffix} file cannot be read; save it as .xlsx or .csv")
    if suffix == ".xlsx":
        return _excel_table(path, accepts, expected, composed)
    lines = read_text(path, composed=composed).split("\n")
    separators = "\t" + _SEPARATORS if suffix in (".tsv", ".tab") else _SEPARATORS
    for start in range(min(len(lines), _LINES_ABOVE_HEADER)):
        headers = {
            separator: next(delimited_records(lines, separator, start)) for separator in separators
        }
        if widths := {
            separator: len(header.cells) for separator, header in headers.items() if accepts(header)
        }:
            separator = max(widths, key=widths.__getitem__)
            return _table(path, separator, delimited_records(lines, separator, start))
    raise error_at(
        path, None, f"found no header line with {expected}, separated by commas, semicolons or tabs"
    )


def _excel_table(
    path: str | Path, accepts: Callable[[Record], bool], expected: str, composed: bool
) -> Table:
    found = {}
    for name, records in excel_sheets(path, composed=composed).items():
        if header := next(filter(accepts, records[:_LINES_ABOVE_HEADER]), None):
            found[name] = records[header.line - 1 :]
    if not found:
        raise error_at(path, None, f"found no sheet with {expected}")
    first, *others = found
    if others:
        note_at(path, None, f"only the sheet {first!r} was read, and not {some(map(repr, others))}")
    # A sheet has no short or long rows: a remark to the right of the table is a column without a name.
    width = max(len(record.cells) for record in found[first])
    return _table(
        path, ",", (Record(line, row + [""] * (width - len(row))) for line, row, _ in found[first])
    )


def read_columns(path: str | Path, *required: str) -> Table:
    """The table in a file whose header has the `required` columns."""
    return read_table(path, set(required).issubset, "the columns " + " and ".join(required))


def _names(source: object, line: int | None, header: list[str]) -> list[str]:
    for names in (
        [column_name(cell) for cell in header],
        ["_".join(cell.lower().split()) for cell in header],
    ):
        named = [name for name in names if name]
        if len(set(named)) == len(named):
            return names
    raise error_at(
        source, line, f"the column {Counter(named).most_common(1)[0][0]!r} appears twice"
    )


def _table(path: str | Path, separator: str, records: Iterable[Record]) -> Table:
    header, *below = records
    names, width = _names(path, header.line, header.cells), len(header.cells)
    # Some programs end every row with a separator. In `1,While he read, the book fell.,` a sentence was cut in two.
    filled = [record.cells for record in below if "".join(record.cells).strip()]
    may_overhang = all(len(row) == len(filled[0]) and not _has_prose_comma(row) for row in filled)
    rows, lines, repeats = [], [], []
    for line, row, _ in below:
        if not "".join(row).strip():
            continue
        if "".join(row[width:]).strip() or (len(row) > width and not may_overhang):
            cause = f"{len(row)} cells under {width} headers; is there an unquoted {separator!r} in a cell"
            raise error_at(path, line, cause + (', or a stray "?' if '"' in "".join(row) else "?"))
        # Files that were joined bring their headers and byte-order marks along.
        if row[0].startswith("\ufeff"):
            row[0] = row[0][1:].strip('"')
            is_repeat = row == header.cells
        else:
            is_repeat = width > 1 and row == header.cells
        if is_repeat:
            repeats.append(line)
            continue
        rows.append(row[:width] + [""] * (width - len(row)))
        lines.append(line)
    if doubtful := [record for record in below if record.warning]:
        others = f" ({len(doubtful):,} such rows)" if doubtful[1:] else ""
        note_at(path, doubtful[0].line, doubtful[0].warning + others)
    if repeats:
        note_at(path, repeats[0], "the header stands here again, and was skipped")
    if not rows:
        raise error_at(path, header.line, "there are no rows under the header")
    if table_suffix(path) == ".csv":
        rows = [[cells.from_spreadsheet_text(cell) for cell in row] for row in rows]
    return Table(path, separator, header.cells, names, rows, lines)


def _has_prose_comma(row: list[str]) -> bool:
    """Whether a space follows one of the row's separators, as in prose."""
    return any(cell.startswith(" ") for cell in row[1:])
