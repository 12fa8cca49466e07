"""Finding a contrast's columns and levels in a table, and taking the rows that it compares.

A level is one value of a column, such as a condition. A unit is what the test generalises over,
such as an item or a reader.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from hf_synlm.arrays import Bools, Floats
from hf_synlm.evaluation.contrasts.design import Comparison, Design
from hf_synlm.io.cells import folded, is_missing, note_look_alikes
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.tables import Table

_MOST_LISTED = 70  # levels in a message, which is enough for all 64 word orders
_TRUTH_VALUES = {"true": 1.0, "false": 0.0}
# What programs write for a missing cell. `is_missing` would also take words such as `none`, and a
# unit may be a word.
_NO_UNIT = {"", "NA", "<NA>", "N/A", "n/a", "#N/A", "nan", "NaN"}


class Observations:
    """The rows of a table that a contrast compares.

    Args:
        table: Any table.
        typed: The contrast, with its columns and levels in any letter case.

    Attributes:
        design: The contrast, with its columns and levels as the table spells them.
        rows: The compared rows, with the design's columns. The value is NaN where it is missing.

    Raises:
        InputError: If the table lacks a column or a level, or a compared row lacks its unit.
    """

    def __init__(self, table: Table, typed: Design) -> None:
        self.source = table.path
        self._table = table
        self._labels: dict[str, pd.Categorical] = {}
        self.design = self._as_spelt(typed)
        self.rows = self._compared_rows()

    def _as_spelt(self, typed: Design) -> Design:
        comparisons = [
            Comparison(
                self._header(comparison.factor),
                self._levels(comparison.factor, comparison.first),
                self._levels(comparison.factor, comparison.second),
            )
            for comparison in typed.comparisons
        ]
        where = {
            self._header(column): self._levels(column, levels)
            for column, levels in typed.where.items()
        }
        return replace(
            typed,
            comparisons=tuple(comparisons),
            value=self._header(typed.value),
            units=tuple(map(self._header, typed.units)),
            by=tuple(map(self._header, typed.by)),
            where=where,
        )

    def _header(self, typed: str) -> str:
        """Return the table's own spelling of a column's name."""
        return self._table.title(self._table.find(typed))

    def _labels_of(self, column: str) -> pd.Categorical:
        """Return a column's cells, with their levels in the order in which they first occur."""
        header = self._header(column)
        if header not in self._labels:
            cells = np.array(self._table.texts(self._table.find(header)), object)
            codes, levels = pd.factorize(cells)
            self._labels[header] = pd.Categorical.from_codes(codes, levels)
        return self._labels[header]

    def _levels(self, column: str, typed: Sequence[str]) -> tuple[str, ...]:
        """Return the table's own spelling of some levels of a column."""
        known = list(self._labels_of(column).categories)
        # What the user typed was split at commas, but it may be one level that has commas.
        for separator in (",", ", "):
            if len(typed) > 1 and separator.join(typed) in known:
                return (separator.join(typed),)
        levels = []
        for level in typed:
            alike = [other for other in known if _plain(other) == _plain(level)]
            if not alike:
                cause = f"{self._header(column)} has no level {level!r}"
                there = some(filter(None, known), _MOST_LISTED) or "only empty cells"
                raise error_at(self.source, None, f"{cause}; it has {there}")
            if level not in alike and len(alike) > 1:
                cause = f"the level {level!r} could be {some(map(repr, alike))}"
                raise error_at(self.source, None, f"{cause}; spell it as the table does")
            levels.append(level if level in alike else alike[0])
            if len(alike) > 1:
                cause = f"{alike[0]!r} and {alike[1]!r} were kept apart"
                note_at(self.source, None, f"{cause}; if they are one group, spell them alike")
        return tuple(levels)

    def _compared_rows(self) -> pd.DataFrame:
        design = self.design
        is_compared = np.ones(len(self._table), bool)
        for comparison in design.comparisons:
            is_compared &= self._labels_of(comparison.factor).isin(comparison.levels)
        for column, levels in design.where.items():
            is_compared &= self._labels_of(column).isin(levels)
        if not is_compared.any():
            raise error_at(self.source, None, "no row has all the levels that were named")

        # A row is compared only with rows that agree with it in the `matched` columns, such as the
        # other switches of a word order.
        columns = [*design.by, *design.units, *design.factors, *design.matched]
        rows = pd.DataFrame({column: self._labels_of(column) for column in columns})
        rows[design.value] = self._values(is_compared)
        rows = rows[is_compared]  # the index keeps the table's row numbers, for messages
        for column in design.units:
            self._require_units(column, rows[column])
        for column in (*design.by, *design.units):
            # Levels such as `A` and `a` get a note. Each level is a group that one cell names.
            note_look_alikes(self.source, [(level,) for level in rows[column].unique()])
        if "model" in self._table.names:
            self._note_pooled_models(is_compared)
        return rows

    def _values(self, is_compared: Bools) -> Floats:
        table, name = self._table, self.design.value
        values = _numbers(table, table.find(name))
        infinite = np.flatnonzero(np.isinf(values) & is_compared)
        if len(infinite):
            raise table.error(infinite[0], f"the {name} is infinite, so it has no mean")
        missing = np.flatnonzero(np.isnan(values) & is_compared)
        if len(missing):
            cause = f"{len(missing):,} of the {is_compared.sum():,} compared rows have no {name}"
            note_at(self.source, None, f"{cause}, and are left out")
        return values

    def _require_units(self, column: str, labels: pd.Series) -> None:
        """Refuse rows without a unit, since they would all count as one."""
        for level in labels.unique():
            if level in _NO_UNIT:
                first_row = labels.index[labels == level][0]
                raise self._table.error(first_row, f"this row is compared, but it has no {column}")

    def _note_pooled_models(self, is_compared: Bools) -> None:
        design, header = self.design, self._header("model")
        if header in (*design.by, *design.units, *design.factors):
            return
        models = self._labels_of(header)[is_compared].unique()
        if len(models) > 1:
            cure = f"add {header} to --by to keep them apart"
            note_at(self.source, None, f"the rows of {len(models)} models are averaged; {cure}")


def _numbers(table: Table, column: int) -> Floats:
    """Return a column's numbers. A column of true and false counts as 1 and 0."""
    # Look at the first rows alone, so that a long column of numbers is not turned into text.
    top = table.take(range(min(len(table), 1000))).texts(column)
    if any(folded(cell) in _TRUTH_VALUES for cell in top):
        cells = table.texts(column)
        spellings = {cell: folded(cell) for cell in set(cells) if not is_missing(cell)}
        if set(spellings.values()) <= _TRUTH_VALUES.keys():
            numbers = {cell: _TRUTH_VALUES[word] for cell, word in spellings.items()}
            return np.array([numbers.get(cell, np.nan) for cell in cells])
    return table.floats(column)


def _plain(level: str) -> str:
    """Return a level without what may vary between its spellings. `3.0` is `3`."""
    # Folding takes all of a punctuation mark away, which would make it the same as an empty cell.
    return folded(level).removesuffix(".0") or level
