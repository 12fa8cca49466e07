"""The one class for a user's table, whether it came from a file, from JSON or from a data frame."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_synlm.io.cells import column_name
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.numbers import NumberError, read_numbers, why_no_number

if TYPE_CHECKING:
    from hf_synlm.io.workbooks import Flaw

# A column's place, or its name as `column_name` spells it.
Column = int | str
# One name, a comma list of names, or a list of them.
Names = str | Sequence[str] | None
# The `path` of a table that came from a data frame.
DATA_FRAME = "the data frame"

# A comma, a line break or the like as a URL spells it. Before a digit it may be part of a number,
# as in the Turkish `%250`, so only the codes of a comma and a line feed count there.
_PERCENT_CODE = re.compile(r"%(2C|0A|0D|3B|22|27|25|20)(?!\d)|%2C|%0A")
_HTML_CODE = re.compile(r"&(amp|quot|apos|lt|gt|nbsp|#\d+);")


class PackedCells:
    """The `cells` of one column of a file's text, kept in a few long strings.

    A string for each cell would take five times the memory.
    """

    _BETWEEN_CELLS = "\0"  # no file that we read has this character

    def __init__(self, cells: Sequence[str] = ()) -> None:
        self._parts: list[str] = []
        self.extend(cells)

    def extend(self, cells: Sequence[str]) -> None:
        """Add cells at the column's end."""
        if cells:
            self._parts.append(self._BETWEEN_CELLS.join(cells))

    def tolist(self) -> list[str]:
        """Return the cells, as an array's method of this name does."""
        cells = []
        for part in self._parts:
            cells += part.split(self._BETWEEN_CELLS)
        return cells

    def take(self, rows: np.ndarray) -> "PackedCells":
        """Return the cells of these rows."""
        cells = self.tolist()
        return PackedCells([cells[row] for row in rows.tolist()])


@dataclass(frozen=True)
class Table:
    """A table whose messages name the row at fault.

    It keeps its cells by column, and makes Python strings only of the columns that are used,
    so that a million rows fit in memory.

    Attributes:
        path: The file, or what else to call the table in a message.
        header: The columns' names as they were typed.
        cells: Each column, as `PackedCells` of a file's text or as an array of other values.
        lines: Each row's line in its file, or its place in a data frame. 0 is no known line.
        separator: What stood between the cells.
        flaws: By the place of their column, the cells of a workbook that may not hold what was
            typed, each with its file. Such a column is refused only if it is used.
        files: Each row's file, if the table joins several.
    """

    path: str | Path
    header: list[str]
    cells: Sequence[PackedCells | np.ndarray]
    lines: np.ndarray
    separator: str = ","
    flaws: "Mapping[int, Sequence[tuple[object, Flaw]]]" = field(default_factory=dict)
    files: np.ndarray | None = None

    @classmethod
    def of_values(
        cls, path: str | Path, columns: Mapping[str, Sequence[Any]], lines: Sequence[int] = ()
    ) -> "Table":
        """Make a table of Python values, such as JSON's.

        Args:
            path: What to call the table in a message.
            columns: The values of each column, by its name. None is an empty cell.
            lines: Each row's line in its file, if the rows have lines.
        """
        cells = [np.fromiter(values, object, len(values)) for values in columns.values()]
        count = len(cells[0]) if cells else len(lines)
        return cls(path, list(columns), cells, np.array(lines or [0] * count, int))

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def names(self) -> list[str]:
        """The headers as `column_name` spells them. Any that would be alike keep punctuation."""
        names = [column_name(header) for header in self.header]
        uses = Counter(filter(None, names))
        return [
            _punctuated_name(header) if uses[name] > 1 else name
            for name, header in zip(names, self.header, strict=True)
        ]

    @cached_property
    def columns(self) -> Mapping[str, list[str]]:
        """The `texts` of each column that has a name."""
        return _Columns(self)

    def find(self, name: str) -> int:
        """Return the place of the column with the name that the user typed, in any letter case.

        Raises:
            InputError: If the table has no such column, or has two.
        """
        typed = [header.strip() for header in self.header]
        if typed.count(name) == 1:
            return typed.index(name)
        if not self.has(name):
            known = some(filter(None, typed), 30)
            raise error_at(self.path, None, f"there is no column {name!r}; there are {known}")
        if typed.count(name.strip()) > 1:
            raise error_at(self.path, None, f"the column {name!r} appears twice")
        if _punctuated_name(name) in self.names:  # `no.` is the column `No.`, even beside a `No`
            return self._place_of(_punctuated_name(name))
        return self._place_of(column_name(name))

    def find_all(self, names: Names) -> list[int]:
        """Return the places of the columns with these names.

        A string is a comma list, unless the table has a column of exactly that name.
        """
        if isinstance(names, str) and self.has(names):
            return [self.find(names)]
        return [self.find(name) for name in name_list(names)]

    def has(self, name: str) -> bool:
        """Say whether there is a column of this name, in any letter case."""
        return bool(name) and (column_name(name) in self.names or name in self.header)

    def title(self, column: Column) -> str:
        """Return a column's name as the table spells it."""
        return self.header[self._place_of(column)].strip()

    def values(self, column: Column) -> list[Any]:
        """Return a column's cells as they were given, to be passed on. None is a missing value."""
        cells = self.cells[self._place_of(column)]
        if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
            cells = np.where(np.isnan(cells), None, cells)  # type: ignore[call-overload]
        return cells.tolist()

    def stored_numbers(self, column: Column) -> np.ndarray | None:
        """Return a data frame's column of numbers as it is, or None for any other column."""
        cells = self.cells[self._place_of(column)]
        return cells if isinstance(cells, np.ndarray) and cells.dtype.kind in "iuf" else None

    def typed(self, column: Column) -> list[str]:
        """Return a column's cells as text, with any white space that they have."""
        values = self.values(column)
        is_text = isinstance(self.cells[self._place_of(column)], PackedCells)
        return values if is_text else [_as_text(value) for value in values]

    def texts(self, column: Column, default: str = "") -> list[str]:
        """Return a column's stripped cells. If there is no such column, each row has `default`."""
        if isinstance(column, str) and (not column or column not in self.names):
            return [default] * len(self)
        self._refuse_flaws(column, for_model=False)
        return list(map(str.strip, self.typed(column)))

    def filled(self, column: Column) -> list[str]:
        """Return a column's stripped cells, and refuse an empty one."""
        cells = self.texts(column)
        if "" in cells:
            cause = f"the {self.title(column)} is empty; fill it in on every row"
            raise self.error(cells.index(""), cause)
        return cells

    def stimuli(self, column: Column) -> list[str]:
        """Return the cells of a column that a model will read, as they were typed.

        Raises:
            InputError: If a program has changed a cell, as Excel does with `1-Mar`, and the
                experiment platform Ibex with a comma. The model would read other text than people
                did.
        """
        self._refuse_flaws(column, for_model=True)
        cells = self.typed(column)
        whole = "\n".join(cells)
        if "%" in whole:
            for row, cell in enumerate(cells):
                self._refuse_percent_codes(row, cell)
        code = _HTML_CODE.search(whole)
        if code:
            rows = [row for row, cell in enumerate(cells) if _HTML_CODE.search(cell)]
            self.note(rows, f"{code[0]} is HTML's code for a character, but was read as it stands")
        return cells

    def floats(self, column: Column, no_value: Sequence[str] = ()) -> np.ndarray:
        """Return a column's numbers, with NaN where a cell is empty or says `NA` or the like.

        Args:
            column: The column.
            no_value: Other texts that mean that there is no value.

        Raises:
            InputError: If a cell is no number.
        """
        stored = self.stored_numbers(column)
        if stored is not None:
            return stored.astype(float)
        texts = self.texts(column)
        if no_value:
            texts = ["" if text in no_value else text for text in texts]
        try:
            numbers = read_numbers(texts, self.title(column), self.separator)
        except NumberError as error:
            raise self.error(error.row, str(error)) from None
        self.note(rows=numbers.doubtful, text=numbers.doubt)
        return numbers.values

    def optional_numbers(self, column: Column) -> list[float | None]:
        """Return a column's numbers, with None for no value. A cell that says `nan` is a number."""
        numbers = self.floats(column)
        found: list[float | None] = numbers.tolist()
        missing = np.flatnonzero(np.isnan(numbers))
        cells = self.texts(column) if len(missing) else []
        for row in missing:
            if cells[row].lower().lstrip("+-") != "nan":
                found[row] = None
        return found

    def numbers(self, column: Column) -> list[float]:
        """Return a column's numbers, and refuse a cell that has none."""
        numbers = self.optional_numbers(column)
        if None in numbers:
            row = numbers.index(None)
            raise self.error(row, why_no_number(self.texts(column)[row], self.title(column)))
        return numbers  # type: ignore[return-value]

    def take(self, rows: Sequence[int] | np.ndarray) -> "Table":
        """Return a table of these rows. They keep their lines."""
        chosen = np.asarray(rows, int)
        return replace(
            self,
            cells=[cells.take(chosen) for cells in self.cells],
            lines=self.lines[chosen],
            files=None if self.files is None else self.files[chosen],
        )

    def place(self, row: int) -> tuple[object, int | None]:
        """Return a row's file and line, as `error_at` and `note_at` take them."""
        line = int(self.lines[row])
        if self.path == DATA_FRAME:
            return f"{DATA_FRAME}, row {line} (from 0)", None
        path = self.path if self.files is None else self.files[row]
        return (path, line) if line else (f"{path}, row {row + 1}", None)

    def error(self, row: int, cause: str) -> InputError:
        """Return an error that names a row's file and line, and then the cause."""
        return error_at(*self.place(row), cause)

    def note(self, rows: Sequence[int] | np.ndarray, text: str) -> None:
        """Give one note for all these rows, if there are any. `text` is about the first."""
        if len(rows):
            others = f" ({len(rows):,} such rows)" if len(rows) > 1 else ""
            note_at(*self.place(rows[0]), text + others)

    def _place_of(self, column: Column) -> int:
        if not isinstance(column, str):
            return column
        if self.names.count(column) > 1:
            raise error_at(self.path, None, f"the column {column!r} appears twice")
        return self.names.index(column)

    def _refuse_flaws(self, column: Column, *, for_model: bool) -> None:
        """Refuse a column that has one of the `flaws`.

        A flaw that is `only_as_text` leaves a cell right as a number or a label. It counts only if
        the column is `for_model`, which means that a model will read its words.
        """
        for path, flaw in self.flaws.get(self._place_of(column), ()):
            if for_model or not flaw.only_as_text:
                raise error_at(path, None, f"the cell {flaw.address} {flaw.cause}")

    def _refuse_percent_codes(self, row: int, cell: str) -> None:
        for word in cell.split():
            code = _PERCENT_CODE.search(word)
            is_address = "://" in word or "www." in word
            if code and not is_address:
                meant = chr(int(code[0][1:], 16))
                cause = f"{word!r} has {code[0]}, which is how Ibex and web forms write {meant!r}"
                raise self.error(row, f"{cause}; replace each such code with its character")


class _Columns(Mapping[str, list[str]]):
    """A table's columns by name. Each becomes a list when it is first asked for."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._names = dict.fromkeys(filter(None, table.names))
        self._texts: dict[str, list[str]] = {}

    def __getitem__(self, name: str) -> list[str]:
        if name not in self._names:
            raise KeyError(name)
        if name not in self._texts:
            self._texts[name] = self._table.texts(name)
        return self._texts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)


def name_list(names: Names) -> list[str]:
    """Return the names in a comma list, or in a list of names or numbers."""
    if isinstance(names, str):
        return [name.strip() for name in names.split(",")]
    if isinstance(names, int):
        return [str(names)]
    return [str(name) for name in names or ()]


def _punctuated_name(header: str) -> str:
    return "_".join(header.lower().split())


def _as_text(value: Any) -> str:
    """Return a value of JSON or of a data frame as text. A list is a sentence's words."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    return " ".join(map(str, value)) if isinstance(value, list) else str(value)
