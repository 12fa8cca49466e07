"""Tables of stimuli: which cells make each sentence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.tables import column_name, read_table

Names = str | Sequence[str] | None
_NO_VALUE = re.compile(r"NA|NaN|NULL|N/A|#N/A|#[A-Z/0]+[!?]|Err:\d+")
_PARTS_SENTENCES = re.compile(r"(cond(ition)?|subj(ect)?|participant|list|item|sent(ence)?)(_?(id|no|nr|name|number))?")


class Region(NamedTuple):
    row: int
    column: int
    text: str


@dataclass(frozen=True)
class Stimuli:
    """A file's cells as typed, or a data frame's, with None for a missing one. `lines` are a file's."""

    source: str
    header: list[Any]
    rows: list[list[Any]]
    lines: Sequence[int] | None = None

    @classmethod
    def read(cls, path: str, column: Names) -> "Stimuli":
        choices = _choices(column)

        def is_header(names: Sequence[str]) -> bool:
            return any(set(map(column_name, choice)) <= set(names) for choice in choices)

        table = read_table(path, is_header, f"the column {' and '.join(choices[-1])}", composed=False)
        return cls(path, table.header, table.rows, table.lines)

    def columns(self, names: Names) -> list[int]:
        typed, folded = [str(name) for name in self.header], [column_name(str(name)) for name in self.header]
        for choice in _choices(names):
            if all(column_name(name) in folded for name in choice):
                return [typed.index(name) if name in typed else folded.index(column_name(name)) for name in choice]
        missing = next(name for name in choice if column_name(name) not in folded)
        raise error_at(self.source, None, f"there is no column {missing!r}; there are {some(map(repr, typed), 20)}")

    def text(self, row: int, column: int) -> str:
        return "" if self.rows[row][column] is None else str(self.rows[row][column]).strip()

    def error(self, row: int, cause: str) -> InputError:
        return error_at(*self._place(row), cause)

    def note(self, rows: Sequence[int], text: str) -> None:
        if rows:
            note_at(*self._place(rows[0]), text + (f" ({len(rows):,} such rows)" if rows[1:] else ""))

    def _place(self, row: int) -> tuple[str, int | None]:
        return (self.source, self.lines[row]) if self.lines else (f"{self.source}, row {row + 1}", None)

    def grouped(self, rows: Sequence[int], columns: Sequence[int]) -> list[list[int]]:
        """The places among `rows` that agree in the columns, in order of first appearance."""
        groups: dict[tuple[str, ...], list[int]] = {}
        for place, row in enumerate(rows):
            key = tuple(self.text(row, column) for column in columns)
            if "" in key:
                name = self.header[columns[key.index("")]]
                raise self.error(row, f"the {name} is empty, so the row belongs nowhere; fill it in on every row")
            groups.setdefault(key, []).append(place)
        if len({tuple(cell.casefold() for cell in key) for key in groups}) < len(groups):
            names = some(self.header[column] for column in columns)
            note_at(self.source, None, f"some values of {names} differ only in letter case, and were kept apart")
        return list(groups.values())

    def sentences(self, texts: Sequence[int], group: Sequence[int], order: Sequence[int]) -> list[list[Region]]:
        """Each sentence's cells. Without `group`, a row is a sentence."""
        rows = range(len(self.rows))
        groups = self.grouped(rows, group) if group else [[row] for row in rows]
        if order:
            groups = [self._in_order(own, order[0]) for own in groups]
        else:
            apart = [own[-1] for own in groups if own[-1] - own[0] >= len(own)]
            self.note(apart, "this row is not next to the rest of its sentence; rows were joined in the file's order")
        for column in self.varying(groups) - set(texts):
            if _PARTS_SENTENCES.fullmatch(column_name(str(self.header[column]))):
                note_at(self.source, None, f"{self.header[column]} changes within a sentence; should --group name it?")
        cells = [[Region(row, column, self.text(row, column)) for row in own for column in texts] for own in groups]
        doubtful = [cell for own in cells for cell in own if _NO_VALUE.fullmatch(cell.text)]
        self.note([cell.row for cell in doubtful], f"{doubtful and doubtful[0].text!r} was read as a word")
        missing = [row for row in rows if any(self.rows[row][column] is None for column in texts)]
        self.note(missing, "a missing cell was read as empty; pandas takes words like null for missing ones too")
        if not group and len(rows) > 1 and all(len(own) == 1 >= len(own[0].text.split()) for own in cells):
            note_at(self.source, None, "each row has one word, and was read as a sentence; --group joins rows")
        return cells

    def varying(self, groups: Sequence[Sequence[int]]) -> set[int]:
        """The columns that change within some group of rows."""
        return {
            column
            for column in range(len(self.header))
            if any(self.text(row, column) != self.text(own[0], column) for own in groups for row in own[1:])
        }

    def _in_order(self, rows: list[int], column: int) -> list[int]:
        by_position: dict[float, int] = {}
        for row in rows:
            cell, name = self.text(row, column), self.header[column]
            if not re.fullmatch(r"[+-]?\d+([.,]\d+)?", cell):
                raise self.error(row, f"the {name} {cell!r} is not a number")
            if by_position.setdefault(float(cell.replace(",", ".")), row) != row:
                raise self.error(row, f"the sentence has {name} {cell} twice; does --group lack a column?")
        return [by_position[position] for position in sorted(by_position)]


def _choices(names: Names) -> list[list[str]]:
    """A string is one name if the table has it, or else a comma list."""
    if isinstance(names, str):
        return [[names], [name.strip() for name in names.split(",")]]
    return [[str(name) for name in names or ()]]
