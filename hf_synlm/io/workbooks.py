"""Excel workbooks (`.xlsx`), read and written."""

import datetime
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter, range_boundaries
from openpyxl.utils.escape import unescape

from hf_synlm.io.errors import error_at, loading
from hf_synlm.io.overwriting import require_not_output

_MOST_ROWS = 1_048_576
_LONGEST_CELL = 32_767
# A text is written as a number only if it then reads back as it was typed. That rules out 007,
# 1.50, 0.00001 (which Python prints as 1e-05), and more digits than Excel keeps.
_PLAIN_NUMBER = re.compile(
    r"(?=.{1,15}$)(0|-?[1-9][0-9]*|-?(0(?!\.0000)|[1-9][0-9]*)\.[0-9]*[1-9])"
)
# XML cannot hold these, so Excel writes them like `_x000D_`. A text of that form escapes its `_`.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
# These two are searched for in a sheet's XML.
_FORMULA_TAG = re.compile(rb"<(\w+:)?f[ >]")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMATS_THAT_SHOW_THE_NUMBER = ("General", "0", "@")  # "0" is a whole number, and "@" is Text


class Flaw(NamedTuple):
    """A cell that may not hold what the user sees in Excel. Its column is refused if it is used.

    Attributes:
        line: The cell's row in the sheet.
        column: Its column, from 1.
        cause: What is wrong and what to do, to follow the cell's address in a message.
        only_as_text: Whether the flaw matters only if a model reads the cell as text. A date, for
            example, can still label a row.
    """

    line: int
    column: int
    cause: str
    only_as_text: bool = False

    @property
    def address(self) -> str:
        """The cell's name in Excel, such as `B7`."""
        return f"{get_column_letter(self.column)}{self.line}"


@dataclass
class Sheet:
    """One sheet. `rows` has the text of each cell that is not empty, by row and then by column."""

    name: str
    rows: dict[int, dict[int, str]] = field(default_factory=dict)
    flaws: list[Flaw] = field(default_factory=list)


def read_sheets(path: str | Path, *, composed: bool) -> list[Sheet]:
    """Read the visible sheets of a workbook. A formula gives the value that was saved with it.

    Args:
        path: An `.xlsx` file.
        composed: Whether a letter and its accent become one character (NFC).

    Raises:
        InputError: If the file is no workbook.
    """
    require_not_output(path)
    sheets = []
    with loading(f"the workbook {path}", Exception):
        content = Path(path).read_bytes()
        with_values = _worksheets(content, saved_values=True)
        with_formulas = _worksheets(content, saved_values=False)
        for values, formulas in zip(with_values, with_formulas, strict=True):
            sheets.append(_sheet(values, formulas, composed))
    return sheets


def _worksheets(content: bytes, *, saved_values: bool) -> list[Any]:
    book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=saved_values)
    for worksheet in book.worksheets:
        worksheet.reset_dimensions()  # some programs save wrong ones
    return [worksheet for worksheet in book.worksheets if worksheet.sheet_state == "visible"]


def _sheet(values: Any, formulas: Any, composed: bool) -> Sheet:
    """Read one sheet, which openpyxl has opened twice: for its saved values, and its formulas."""
    sheet = Sheet(values.title)
    for cell in _cells(values):
        if cell.value is None:
            continue
        text = unescape(str(cell.value)).replace("\r\n", "\n").replace("\r", "\n")
        text = text.replace("\0", "")  # a `Table` puts this character between its cells
        if text.strip():
            row = sheet.rows.setdefault(cell.row, {})
            row[cell.column] = unicodedata.normalize("NFC", text) if composed else text
        kind = _converted_kind(cell)
        if kind:
            cure = "format the column as Text, and type the cell again"
            cause = f"holds {kind}, so it may not be what was typed; {cure}"
            sheet.flaws.append(Flaw(cell.row, cell.column, cause, only_as_text=True))

    # A workbook that is read row by row has no other way to its merged cells.
    with values._get_source() as file:
        xml = file.read()
    if _FORMULA_TAG.search(xml):
        _add_unsaved_formulas(sheet, values, formulas)
    for area in _MERGED.findall(xml):
        first_column, line, last_column, _ = range_boundaries(area.decode())
        cause = f"is in the merged cells {area.decode()}; unmerge them, and fill in every cell"
        # One flaw is enough to refuse a column, so only the area's first row is marked.
        columns = range(first_column, last_column + 1)
        sheet.flaws += [Flaw(line, column, cause) for column in columns]
    return sheet


def _cells(worksheet: Any) -> Iterator[Any]:
    return (cell for row in worksheet.rows for cell in row)


def _converted_kind(cell: Any) -> str:
    """Say what Excel made of a cell as it was typed, or return an empty string for plain text."""
    if isinstance(cell.value, bool):
        return "a logical value"
    if isinstance(cell.value, datetime.date | datetime.time | datetime.timedelta):
        return "a date or a time"
    if cell.data_type == "e":
        return f"the error {cell.value}"
    is_number = cell.data_type == "n"
    if is_number and cell.number_format not in _FORMATS_THAT_SHOW_THE_NUMBER:
        return f"the number {cell.value} in the format {cell.number_format}"
    return ""


def _add_unsaved_formulas(sheet: Sheet, values: Any, formulas: Any) -> None:
    """Mark each formula that has no saved result, since it would otherwise seem an empty cell."""
    for saved, formula in zip(_cells(values), _cells(formulas), strict=True):
        # "f" is a formula and "n" a number. A saved result that is an empty text has another type.
        if formula.data_type == "f" and saved.value is None and saved.data_type == "n":
            cure = "save the file in Excel, or format the cell as Text if it is no formula"
            cause = f"is a formula with no saved value; {cure}"
            sheet.rows.setdefault(formula.row, {})[formula.column] = str(formula.value)
            sheet.flaws.append(Flaw(formula.row, formula.column, cause))


def workbook_bytes(path: str | Path, rows: Iterable[Sequence[Any]]) -> bytes:
    """Return the content of a workbook in which no cell is a formula.

    Args:
        path: The file that it is for, which messages name.
        rows: The cells of each row, the header first.

    Raises:
        InputError: If there are more rows, or a longer cell, than Excel can hold.
    """
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    written = io.BytesIO()
    advice = "write a .csv or .tsv file"
    try:
        for line, row in enumerate(rows, 1):
            if line > _MOST_ROWS:
                raise error_at(path, None, f"a sheet holds at most {_MOST_ROWS:,} rows; {advice}")
            if any(isinstance(value, str) and len(value) > _LONGEST_CELL for value in row):
                cause = f"an Excel cell holds at most {_LONGEST_CELL:,} characters"
                raise error_at(path, line, f"{cause}; {advice}")
            sheet.append([_written_cell(sheet, value) for value in row])
    finally:
        book.save(written)  # also removes the sheet's temporary file
    return written.getvalue()


def _written_cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):  # Excel has no such numbers
        value = None if math.isnan(value) else str(value)
    if not isinstance(value, str) or not value:
        return value
    if _PLAIN_NUMBER.fullmatch(value):
        return float(value)
    cell = WriteOnlyCell(sheet, _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value))
    cell.data_type = "s"  # a string, or `=2+3` would be a formula
    return cell
