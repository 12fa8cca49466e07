"""Which rows of a table make one text, and in which order: the work of --group and --position."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_synlm.io.cells import composed, note_look_alikes
from hf_synlm.io.numbers import why_no_number
from hf_synlm.io.table import Column, Table


class Groups(NamedTuple):
    """A table's rows in groups, which are numbered from 0 in the order in which they first occur.

    Attributes:
        codes: [rows] Each row's group.
        names: The cells that the rows of each group share.
    """

    codes: np.ndarray
    names: list[tuple[str, ...]]

    def members(self) -> list[list[int]]:
        """Return the rows of each group, in the table's order."""
        rows: list[list[int]] = [[] for _ in self.names]
        for row, code in enumerate(self.codes.tolist()):
            rows[code].append(row)
        return rows


def group_rows(table: Table, columns: Sequence[Column]) -> Groups:
    """Group the rows of a table that agree in these columns. With none, all are one group.

    Two groups whose names differ only in letter case or the like get a note.

    Raises:
        InputError: If a cell of these columns is empty.
    """
    if not columns:
        return Groups(np.zeros(len(table), int), [()])
    as_typed: dict[tuple[str, ...], int] = {}  # a number for each different set of cells
    keys = zip(*map(table.filled, columns), strict=True)
    codes = np.fromiter((as_typed.setdefault(key, len(as_typed)) for key in keys), int, len(table))
    # An accent may be typed as part of its letter or after it. Both spellings make one group.
    names: dict[tuple[str, ...], int] = {}
    group_of_code = [names.setdefault(tuple(map(composed, key)), len(names)) for key in as_typed]
    note_look_alikes(table.path, names)
    return Groups(np.array(group_of_code, int)[codes], list(names))


class Positions:
    """The order of the words in a table's texts, as a column of positions gives it.

    A slot is one position of one text. The slots are sorted by text and then by position. Several
    rows may share one, as when each reader has a row for the same word.

    Args:
        table: The table.
        texts: [rows] The number of each row's text.
        column: The column of positions.

    Attributes:
        name: What messages call the column.
        slot_of_row: [rows] Each row's slot.
        first_rows: [slots] The first row that has each slot.
        texts: [slots] The number of each slot's text.
        numbers: [slots] Each slot's position.

    Raises:
        InputError: If a position is no number.
    """

    def __init__(self, table: Table, texts: np.ndarray, column: Column) -> None:
        self._table = table
        self.name = table.title(column)
        numbers = table.floats(column)
        if not np.isfinite(numbers).all():
            row = int(np.isfinite(numbers).argmin())
            raise table.error(row, why_no_number(table.texts(column)[row], self.name))

        order = np.lexsort((numbers, texts))
        differs_from_last = (np.diff(texts[order]) != 0) | (np.diff(numbers[order]) != 0)
        is_new = np.append(True, differs_from_last)
        self.slot_of_row = np.empty(len(table), int)
        self.slot_of_row[order] = np.cumsum(is_new) - 1
        self.first_rows = order[is_new]
        self.texts = texts[self.first_rows]
        self.numbers = numbers[self.first_rows]

    def repetition(self, row: int) -> str:
        """Return the start of a message about a row whose slot an earlier row has."""
        number = self.numbers[self.slot_of_row[row]]
        return f"the {self.name} {number:.10g} is repeated in this text"

    def gaps(self) -> tuple[np.ndarray, str]:
        """Return the rows that follow a gap in the positions, and a phrase about the first gap."""
        after = np.flatnonzero((np.diff(self.texts) == 0) & (np.diff(self.numbers) > 1)) + 1
        if len(after) == 0:
            return after, ""
        before, number = self.numbers[after[0] - 1 : after[0] + 1]
        return self.first_rows[after], f"the {self.name} jumps from {before:.10g} to {number:.10g}"

    def note_late_starts(self) -> None:
        """Point out texts whose first words may be missing.

        Those start after position 1, or after 0 if most texts start at 0.
        """
        firsts = np.flatnonzero(np.append(True, np.diff(self.texts) != 0))
        starts = self.numbers[firsts]
        lasts = np.append(firsts[1:], len(self.numbers)) - 1
        counts_from_zero = (starts == 0).mean() > 0.5
        is_late = starts > (0 if counts_from_zero else 1)
        # If no two texts start alike, the positions may run through the whole table. A text is
        # then not late if it starts just after another ends.
        if len(np.unique(starts)) == len(starts):
            is_late &= ~np.isin(starts - 1, self.numbers[lasts])
        if is_late.any():
            cause = f"this text starts at the {self.name} {starts[is_late][0]:.10g}"
            doubt = "if its first words have no rows, the model read it without them"
            self._table.note(self.first_rows[firsts[is_late]], f"{cause}; {doubt}")
