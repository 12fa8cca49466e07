"""The file formats of tables, read and written: CSV, TSV and Excel. No pandas, which takes long to import."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hf_synlm.io import limits
from hf_synlm.io.cells import as_spreadsheet_text
from hf_synlm.io.errors import error_at, loading
from hf_synlm.io.files import write_atomically
from hf_synlm.io.overwriting import require_not_output

if TYPE_CHECKING:
    import pandas as pd

TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx")
_QUOTED = re.compile(r' *"((?:[^"]|"")*+)" *')
# Only what reads back as it was typed: not 007, 1.50, or more digits than Excel keeps.
_PLAIN_NUMBER = re.compile(
    r"(?=.{1,15}$)(0|-?[1-9][0-9]*|-?(0(?!\.0000)|[1-9][0-9]*)\.[0-9]*[1-9])"
)
_EXCEL_ROWS, _EXCEL_CHARACTERS = 1_048_576, 32_767


class Record(NamedTuple):
    """One row of a file, which starts on `line`. `warning` says what was doubtful about its quotes."""

    line: int
    cells: list[str]
    warning: str = ""


def table_suffix(path: str | Path) -> str:
    """A file name's suffix in lower case, before any `.gz`."""
    return Path(str(path).lower().removesuffix(".gz")).suffix


def delimited_records(lines: Sequence[str], separator: str, start: int = 0) -> Iterator[Record]:
    """The records of `lines[start:]`, of which the first is the header.

    A line whose quotes are not valid CSV, or would swallow the rows below it, is split at each separator instead.
    """
    csv.field_size_limit(limits.FILE_BYTES)
    width = 0
    while start < len(lines):
        end, warning = start + 1, ""
        cells = lines[start].split(separator)
        if '"' in lines[start]:
            rest = (lines[number] + "\n" for number in range(start, len(lines)))
            is_padded = f'{separator} "' in lines[start]
            reader = csv.reader(rest, delimiter=separator, strict=True, skipinitialspace=is_padded)
            try:
                parsed = next(reader)
            except csv.Error:
                parsed = None
            if parsed is None or _are_rows(
                lines[start : start + reader.line_num], separator, width or len(cells)
            ):
                if any(cell.lstrip().startswith('"') and cell.count('"') % 2 for cell in cells):
                    warning = 'a cell opens with a " that does not close in it; it was read as text'
                cells = [_unquoted(cell) for cell in cells]
            else:
                end = start + reader.line_num
                if any("\n" in cell and (separator in cell or width == 1) for cell in parsed):
                    warning = f"a quoted cell runs on to line {end}"
                elif len(parsed) < width == len(cells):
                    warning = f"a quoted cell holds {separator!r}, which leaves the row short"
                warning += (
                    '; it was read as one cell, so take out the " if it is a stray'
                    if warning
                    else ""
                )
                cells = parsed
        yield Record(start + 1, cells, warning)
        start, width = end, width or len(cells)


def _are_rows(lines: Sequence[str], separator: str, width: int) -> bool:
    """Whether the lines of one record are rows, joined by two stray quotes. One comma in two lines is no evidence."""
    counts = [line.count(separator) for line in lines]
    return len(lines) > 1 and sum(counts) > width and 2 * counts.count(width - 1) > len(lines)


def _unquoted(cell: str) -> str:
    return match[1].replace('""', '"') if (match := _QUOTED.fullmatch(cell)) else cell


def excel_sheets(path: str | Path, *, composed: bool) -> dict[str, list[Record]]:
    """The rows of each visible sheet, by its name. A formula gives its saved value, or its own text if it has none."""
    require_not_output(path)
    with loading(f"the workbook {path}", Exception):
        content = Path(path).read_bytes()
        sheets = {
            name: [list(row) for row in sheet.values]
            for name, sheet in _sheets(content, values=False).items()
        }
        if any(_is_formula(value) for rows in sheets.values() for row in rows for value in row):
            for name, sheet in _sheets(content, values=True).items():
                for row, saved in zip(sheets[name], sheet.rows, strict=True):
                    # pandas saves the word `=2+3` as a formula without a value. An empty result has another type.
                    pairs = zip(row, saved, strict=True)
                    row[:] = [
                        old if (new.value, new.data_type) == (None, "n") else new.value
                        for old, new in pairs
                    ]

    def text(value: Any) -> str:
        return (
            ""
            if value is None
            else unicodedata.normalize("NFC", str(value))
            if composed
            else str(value)
        )

    return {
        name: [Record(line, list(map(text, row))) for line, row in enumerate(rows, 1)]
        for name, rows in sheets.items()
    }


def _sheets(content: bytes, *, values: bool) -> dict[str, Any]:
    import openpyxl

    sheets = openpyxl.load_workbook(
        io.BytesIO(content), read_only=True, data_only=values
    ).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs save wrong ones
    return {sheet.title: sheet for sheet in sheets if sheet.sheet_state == "visible"}


def _is_formula(value: Any) -> bool:
    return (
        value.startswith("=") if isinstance(value, str) else hasattr(value, "ref")
    )  # an array formula has a range


def frame_rows(frame: "pd.DataFrame") -> tuple[list[Any], list[list[Any]]]:
    """A data frame's header and rows, with None for a missing cell."""
    return list(frame.columns), frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def delimited_text(
    header: Sequence[Any], rows: Iterable[Sequence[Any]], separator: str = "\t"
) -> str:
    """The table as CSV or TSV, with every cell as it is. None is an empty cell."""
    written = io.StringIO()
    csv.writer(written, delimiter=separator, lineterminator="\n").writerows(chain([header], rows))
    return written.getvalue()


def csv_for_spreadsheets(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    """The table as CSV, with an apostrophe before each cell that a spreadsheet would run as a formula."""
    return delimited_text(_guarded(header), map(_guarded, rows), ",")


def write_table(path: str | Path, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table as its name says: `.xlsx`, `.tsv`, or else CSV. None is an empty cell.

    No cell of a `.csv` or `.xlsx` file runs as a formula, and `read_table` gives each back as it was.
    """
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        write_atomically(Path(path), _workbook(path, chain([header], rows)))
    elif suffix == ".tsv":
        write_atomically(Path(path), delimited_text(header, rows))
    else:
        write_atomically(Path(path), csv_for_spreadsheets(header, rows))


def _guarded(row: Sequence[Any]) -> list[Any]:
    return [as_spreadsheet_text(cell) if isinstance(cell, str) else cell for cell in row]


def _workbook(path: str | Path, rows: Iterable[Sequence[Any]]) -> bytes:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()

    def excel_cell(value: Any, line: int) -> Any:
        if isinstance(value, float) and not math.isfinite(value):  # Excel has no such numbers
            value = None if math.isnan(value) else str(value)
        if not isinstance(value, str) or not value:
            return value
        if _PLAIN_NUMBER.fullmatch(value):
            return float(value)
        if len(value) > _EXCEL_CHARACTERS or ILLEGAL_CHARACTERS_RE.search(value):
            cause = f"an Excel cell holds at most {_EXCEL_CHARACTERS:,} characters, and no control characters"
            raise error_at(path, line, f"{cause}; write a .csv or .tsv file")
        cell = WriteOnlyCell(sheet, value)
        cell.data_type = "s"  # or `=2+3` would be a formula
        return cell

    try:
        for line, row in enumerate(rows, 1):
            if line > _EXCEL_ROWS:
                raise error_at(
                    path,
                    None,
                    f"a sheet holds at most {_EXCEL_ROWS:,} rows; write a .csv or .tsv file",
                )
            sheet.append([excel_cell(value, line) for value in row])
    finally:
        book.save(written := io.BytesIO())  # also removes the sheet's temporary file
    return written.getvalue()
