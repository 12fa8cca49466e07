"""Opening a user's table: a text file, an Excel file, several files, or a data frame."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hf_synlm.io.cells import column_name as column_name
from hf_synlm.io.cells import from_spreadsheet_text
from hf_synlm.io.delimited import (
    LINES_ABOVE_HEADER,
    HeaderTest,
    Record,
    Records,
    records_under_header,
    records_without_header,
)
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.files import read_text
from hf_synlm.io.notes import note_at
from hf_synlm.io.numbers import is_number
from hf_synlm.io.table import DATA_FRAME, Names, PackedCells, name_list
from hf_synlm.io.table import Table as Table
from hf_synlm.io.table_formats import table_suffix

if TYPE_CHECKING:
    import pandas as pd

    from hf_synlm.io.workbooks import Flaw, Sheet

# Few enough that a batch is gone before the garbage collector looks at it, which halves the time.
_ROWS_AT_ONCE = 250
_BYTE_ORDER_MARK = "\ufeff"
# How a real workbook starts: in Excel's old format, or as a ZIP file.
_WORKBOOK_STARTS = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")


class NoHeaderError(InputError):
    """The file has no line with the columns that were wanted."""


def read_table(
    path: str | Path, is_header: HeaderTest | None, expected: str = "", *, composed: bool = True
) -> Table:
    """Read a table from a text file or an Excel file. A title may stand above its header.

    Args:
        path: The file, or `-` for standard input.
        is_header: Says whether some names, as `column_name` spells them, are the header. With
            None the table has no header, and its columns are named 1, 2, 3 and so on.
        expected: The header in words, for a message.
        composed: Whether a letter and its accent become one character (NFC).

    Raises:
        NoHeaderError: If no line is the header.
        InputError: If the rows do not fit under the header.
    """
    if is_workbook(path):
        return _workbook_table(path, is_header, expected, composed)
    return text_table(path, read_text(path, composed=composed), is_header, expected)


def text_table(
    path: str | Path, text: str, is_header: HeaderTest | None, expected: str = ""
) -> Table:
    """Read a table from the `text` of a file that has been read already.

    `path`, `is_header` and `expected` are as `read_table` takes them, and so are the errors.
    """
    if is_header is None:
        return _table(path, records_without_header(path, text))
    records = records_under_header(path, text, lambda cells: is_header(_names(cells)))
    if records is None:
        first_line = text.lstrip()[:120].partition("\n")[0]
        cause = f"found no header line with {expected}, separated by commas, semicolons or tabs"
        raise NoHeaderError(f"{path}: {cause}; the file starts with {first_line!r}")
    return _table(path, records)


def read_columns(path: str | Path, *required: str) -> Table:
    """Read the table at `path`, whose header is the first line with the `required` columns."""
    return read_table(path, set(required).issubset, "the columns " + " and ".join(required))


def read_stimulus_table(path: str | Path, text_columns: Names) -> Table:
    """Read a table whose text is in these columns. Its accents stay as they were typed.

    Args:
        path: The file.
        text_columns: The columns' names. For a table without a header, their numbers from 1.
    """
    names = name_list(text_columns)
    if all(name.isdecimal() for name in names):
        return _numbered_table(read_table(path, None, composed=False), names)

    def is_header(header: Sequence[str]) -> bool:
        # A string with a comma may be one column's name, and not a list of names.
        is_one_name = isinstance(text_columns, str) and column_name(text_columns) in header
        return is_one_name or set(_names(names)) <= set(header)

    return read_table(path, is_header, f"the column {' and '.join(names)}", composed=False)


def frame_table(frame: "pd.DataFrame", *required: str) -> Table:
    """Return a data frame as a table, so that it is checked as a file is.

    Args:
        frame: The data frame. The named levels of its index count as columns.
        required: The columns that it must have.
    """
    frame = with_index_as_columns(frame)
    cells = []
    for _, column in frame.items():
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf":
            cells.append(column.to_numpy())
        else:
            cells.append(column.astype(object).where(column.notna(), None).to_numpy())
    header = [str(name) for name in frame.columns]
    table = Table(DATA_FRAME, header, cells, np.arange(len(frame)))
    for name in required:
        table.find(name)
    if frame.empty:
        raise error_at(DATA_FRAME, None, "there are no rows")
    return table


def with_index_as_columns(frame: "pd.DataFrame") -> "pd.DataFrame":
    """Return a data frame whose first columns are the named levels of its index."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def joined_tables(tables: Sequence[Table]) -> Table:
    """Join the tables of several files into one, with a last column `file`.

    Raises:
        InputError: If the files have different columns. Their order may differ.
    """
    first = tables[0]
    columns = [PackedCells() for _ in first.header]
    # By column, these are the workbook cells that may not hold what was typed, with their files.
    flaws: dict[int, list[tuple[object, Flaw]]] = defaultdict(list)
    for table in tables:
        for place, own_place in enumerate(_matching_columns(first, table)):
            cells_as_text = table.typed(own_place)
            columns[place].extend(cells_as_text)
            flaws[place] += table.flaws.get(own_place, ())

    name = "file"
    while name in first.names:
        name = f"synlm_{name}"
    if name != "file":
        note_at(first.path, None, f"it has a column file already, so the files' names are {name}")
    paths = np.array([str(table.path) for table in tables], object)
    files = np.repeat(paths, [len(table) for table in tables])
    return Table(
        f"{first.path} and {len(tables) - 1:,} more",
        [*first.header, name],
        [*columns, files],
        np.concatenate([table.lines for table in tables]),
        first.separator,
        flaws,
        files,
    )


def is_workbook(path: str | Path) -> bool:
    """Say whether `path` is an Excel file that we read. Some programs name a text file `.xls`.

    Raises:
        InputError: If it is a workbook of another kind.
    """
    suffix = table_suffix(path)
    if suffix in (".xls", ".ods", ".numbers") and Path(path).is_file():
        with Path(path).open("rb") as file:
            is_binary = file.read(4) in _WORKBOOK_STARTS
        if is_binary:
            raise error_at(path, None, f"a {suffix} file cannot be read; save it as .xlsx or .csv")
    return suffix == ".xlsx"


def _names(cells: Sequence[str]) -> list[str]:
    return [column_name(cell) for cell in cells]


def _matching_columns(first: Table, other: Table) -> list[int]:
    """Return the place in `other` of each column of `first`.

    They are matched by their `names`, which are the headers as `column_name` spells them.
    """
    if other.names == first.names:
        return list(range(len(first.names)))
    # In another order, columns can be matched only if no name occurs twice.
    if sorted(other.names) != sorted(set(first.names)):
        differing = some(sorted(set(first.names) ^ set(other.names))) or "those without a name"
        cause = f"its columns differ from those of {first.path} ({differing})"
        raise error_at(other.path, None, f"{cause}; give every file the same columns")
    return [other.names.index(name) for name in first.names]


def _numbered_table(table: Table, numbers: list[str]) -> Table:
    """Check a table whose columns the user gave by number. It may have a header after all."""
    top = table.take(range(min(len(table), LINES_ABOVE_HEADER)))
    columns = [top.typed(place) for place in range(len(table.header))]
    rows = [[cell.strip() for cell in cells] for cells in zip(*columns, strict=True)]
    # `first` is the first row below any title. A title fills only one cell of its row.
    first = next((row for row, cells in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    has_only_numbers = [all(map(is_number, filter(None, cells[first + 1 :]))) for cells in columns]

    # The columns of a stimulus's regions are often headed 1, 2, 3. If the first row has the user's
    # numbers above cells of text, it is such a header, and they are names and not places.
    header = rows[first]
    if all(name in header and not has_only_numbers[header.index(name)] for name in numbers):
        return replace(table.take(range(first + 1, len(table))), header=header)
    # A word above a column of numbers shows a header, which must not be read as data.
    for cells, are_numbers in zip(columns, has_only_numbers, strict=True):
        is_name = any(map(str.isalpha, cells[first])) and cells[first] not in ("NA", "NULL")
        if are_numbers and is_name and any(cells[first + 1 :]):
            cause = f"this line looks like a header, with {cells[first]!r} above numbers"
            raise table.error(first, f"{cause}; give the columns by their names")
    table.note([0], "the columns were given by number, so this line was read as a row of data")
    return table


def _workbook_table(
    path: str | Path, is_header: HeaderTest | None, expected: str, composed: bool
) -> Table:
    """Read the first sheet that has the header."""
    from hf_synlm.io.workbooks import read_sheets

    sheets = read_sheets(path, composed=composed)
    header_lines = [(sheet, _header_line(sheet, is_header)) for sheet in sheets]
    found = [(sheet, line) for sheet, line in header_lines if line is not None]
    if not found:
        raise NoHeaderError(f"{path}: found no sheet with {expected or 'any rows'}")
    sheet, header_line = found[0]
    if len(found) > 1:
        others = some(repr(other.name) for other, _ in found[1:])
        note_at(path, None, f"only the sheet {sheet.name!r} was read, and not {others}")

    rows = {line: cells for line, cells in sheet.rows.items() if line >= header_line}
    # The sheet's columns that are not empty, by their numbers from 1.
    columns = sorted({column for cells in rows.values() for column in cells})
    # Without a header, `header_line` is 0, which no row has. The columns are then named by number.
    names = rows.pop(header_line, None) or {column: str(column) for column in columns}
    header = [names.get(column, "") for column in columns]
    records = ((line, [rows[line].get(column, "") for column in columns]) for line in sorted(rows))
    table = _table(path, Records(header_line, header, records))
    # A flaw is a cell that may not hold what was typed. It matters only if its column is used.
    flaws = defaultdict(list)
    for flaw in sheet.flaws:
        if flaw.line > header_line and flaw.column in columns:
            flaws[columns.index(flaw.column)].append((path, flaw))
    return replace(table, flaws=flaws)


def _header_line(sheet: "Sheet", is_header: HeaderTest | None) -> int | None:
    """Return the line of a sheet's header, 0 if none is wanted, or None if the sheet won't do."""
    if is_header is None:
        return 0 if sheet.rows else None
    for line, cells in islice(sheet.rows.items(), LINES_ABOVE_HEADER):
        if is_header(_names(list(cells.values()))):
            return line
    return None


def _table(path: str | Path, records: Records) -> Table:
    """Gather the rows into columns, a few hundred at a time, so that few are Python objects."""
    is_csv = table_suffix(path) == ".csv"
    rows = _fitting_rows(path, records)
    lines = []
    columns = [PackedCells() for _ in records.header]
    for batch in iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), []):
        batch_lines, batch_rows = zip(*batch, strict=True)
        lines.append(np.array(batch_lines))
        for column, cells in zip(columns, zip(*batch_rows, strict=True), strict=True):
            if is_csv and "'" in "".join(cells):
                # Take off the apostrophes that keep a spreadsheet from reading cells as formulas.
                cells = tuple(map(from_spreadsheet_text, cells))
            column.extend(cells)
    if not lines:
        raise error_at(path, records.line, "there are no rows under the header")
    return Table(path, records.header, columns, np.concatenate(lines), records.separator)


def _fitting_rows(path: str | Path, records: Records) -> Iterator[Record]:
    """Give each row that holds data, as wide as the header."""
    header = records.header
    width = len(header)
    lengths = set()
    first_long_row: Record | None = None
    for line, cells in records.rows:
        if not "".join(cells).strip():
            continue
        # Files that were joined bring their headers and byte-order marks along.
        starts_a_file = cells[0].startswith(_BYTE_ORDER_MARK)
        if starts_a_file:
            # The mark stood before any opening quote, so the cell has kept its quotes.
            cells[0] = cells[0][1:].strip('"')
        has_header = bool(records.line)  # a table without one has the line 0
        if cells == header and has_header and (width > 1 or starts_a_file):
            note_at(path, line, "the header stands here again, and was skipped")
            continue
        lengths.add(len(cells))
        if len(cells) > width:
            first_long_row = first_long_row or (line, cells)
            # Some programs end every row with a separator. But in `1,He read, and it fell.,`
            # a sentence was cut in two, as the space shows.
            has_prose_comma = any(cell.startswith(" ") for cell in cells[1:])
            if has_prose_comma or "".join(cells[width:]).strip():
                raise _too_many_cells(path, records, (line, cells))
        if len(cells) != width:
            cells = cells[:width] + [""] * (width - len(cells))
        yield line, cells
    # Empty cells past the header are harmless only if every row has them.
    if first_long_row and len(lengths) > 1:
        raise _too_many_cells(path, records, first_long_row)


def _too_many_cells(path: str | Path, records: Records, row: Record) -> InputError:
    line, cells = row
    counts = f"{len(cells)} cells under {len(records.header)} headers"
    stray = ', or a stray "' if '"' in "".join(cells) else ""
    question = f"is there an unquoted {records.separator!r} in a cell{stray}?"
    return error_at(path, line, f"{counts}; {question}")
