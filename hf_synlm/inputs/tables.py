"""Delimited tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from hf_synlm.inputs.errors import InputError, error_at
from hf_synlm.inputs.files import read_text

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_COULD_BE_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")


@dataclass(frozen=True)
class Table:
    """Cells as text under lower-case headers, with the line of each row."""

    path: str | Path
    separator: str
    lines: list[int]
    columns: dict[str, list[str]]

    def error(self, row: int, cause: str) -> InputError:
        return error_at(self.path, self.lines[row], cause)

    def texts(self, column: str, default: str = "") -> list[str]:
        return self.columns.get(column, [default] * len(self.lines))

    def numbers(self, column: str) -> list[float]:
        cells = self.columns[column]
        with_comma = [row for row, cell in enumerate(cells) if "," in cell]
        if with_comma:
            doubtful = self.separator != ";" and all(_COULD_BE_THOUSANDS.fullmatch(cells[row]) for row in with_comma)
            if doubtful or any("." in cell for cell in cells):
                cause = f"the comma in the {column} {cells[with_comma[0]]!r} could mark decimals or thousands"
                raise self.error(with_comma[0], f"{cause}; write numbers like 1234.5")
        numbers = []
        for row, cell in enumerate(cells):
            try:
                numbers.append(float(cell.replace(",", ".")))
            except ValueError:
                cause = f"the {column} {cell!r} is not a number" if cell else f"the {column} is empty"
                raise self.error(row, cause) from None
        return numbers


def read_table(path: str | Path, is_header: Callable[[Sequence[str]], bool], expected: str) -> Table:
    """The table under the first line that `is_header` accepts; `expected` describes that line to the user."""
    lines = io.StringIO(read_text(path)).readlines()
    try:
        for start, line in enumerate(lines[:_LINES_ABOVE_HEADER]):
            for separator in _SEPARATORS:
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                header = ["_".join(cell.lower().split()) for cell in cells]
                if is_header(header):
                    return _read_rows(path, lines, start + 1, separator, header)
    except csv.Error as error:
        raise error_at(path, None, f"not a readable table ({error})") from error
    raise error_at(path, None, f"found no header line with {expected}, separated by commas, semicolons or tabs")


def read_columns(path: str | Path, *required: str) -> Table:
    return read_table(path, set(required).issubset, "the columns " + " and ".join(required))


def _read_rows(path: str | Path, lines: list[str], header_line: int, separator: str, header: list[str]) -> Table:
    named = [name for name in header if name]
    if len(set(named)) < len(named):
        raise error_at(path, header_line, f"the column {max(named, key=named.count)!r} appears twice")
    table = Table(path, separator, [], {name: [] for name in named})
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    for raw_cells in reader:
        cells = [cell.strip() for cell in raw_cells]
        if not any(cells):
            continue
        line = header_line + reader.line_num
        if any(cells[len(header) :]):
            cause = f"{len(cells)} cells under {len(header)} headers; is there an unquoted {separator!r} in a cell?"
            raise error_at(path, line, cause)
        table.lines.append(line)
        for position, name in enumerate(header):
            if name:
                table.columns[name].append(cells[position] if position < len(cells) else "")
    if not table.lines:
        raise error_at(path, header_line, "there are no rows under the header")
    return table
