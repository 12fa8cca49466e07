"""What a contrast compares, as the user types it."""

import re
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from hf_synlm.io.errors import InputError
from hf_synlm.io.table import name_list

_VERSUS = re.compile(r"\s+(?:vs\.?|versus)\s+", re.IGNORECASE)
_EQUALS_ZERO = re.compile(r"(?P<levels>.*\S)\s*=\s*0\s*")
_MOST_UNITS = 2
_LONGEST_SIDE_NAME = 30


class Comparison(NamedTuple):
    """The levels of one factor that are compared: the mean of `first` minus that of `second`.

    With no `second`, the values are differences already, and `first` is compared with 0.
    """

    factor: str
    first: tuple[str, ...]
    second: tuple[str, ...]

    @property
    def levels(self) -> tuple[str, ...]:
        """All the named levels, those of `first` first."""
        return self.first + self.second

    @property
    def sides(self) -> tuple[str, str]:
        """The names of the two sides, such as `OVS,VOS` and `SOV,SVO`."""
        return _side_name(self.first), _side_name(self.second) or "0"


@dataclass(frozen=True)
class Design:
    """A planned contrast on a table.

    Attributes:
        comparisons: One comparison, or two for an interaction.
        value: The column of numbers.
        units: The one or two columns whose values are the independent units, such as the item.
        by: The columns whose values each get a contrast of their own.
        where: For some columns, the levels whose rows are used.
        matched: A row counts only if all `conditions` have a row that agrees with it in these
            columns, `units` and `by`. For a study of word orders they are the grammar's other
            switches, so that a missing order cannot pass for an effect.
        overlaps: The size of a test set divided by that of a training set, by the unit's name.
            Folds that share training data are not independent, so this widens their interval.
    """

    comparisons: tuple[Comparison, ...]
    value: str
    units: tuple[str, ...]
    by: tuple[str, ...] = ()
    where: dict[str, tuple[str, ...]] = field(default_factory=dict)
    matched: tuple[str, ...] = ()
    overlaps: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 1 <= len(self.units) <= _MOST_UNITS:
            raise InputError("--over takes one unit or two, as in item or reader,item")
        if len(self.comparisons) > 1 and not all(each.second for each in self.comparisons):
            raise InputError('a comparison with "= 0" cannot be part of an interaction')
        named = [self.value, *self.factors, *self.units, *self.by]
        for column in named:
            if named.count(column) > 1:
                raise InputError(
                    f"the column {column} is named twice; a column can be the value, a compared "
                    "factor, a unit of --over or a group of --by, but only one of these"
                )
        for comparison in self.comparisons:
            for level in comparison.levels:
                if comparison.levels.count(level) > 1:
                    raise InputError(f"the level {level} of {comparison.factor} is named twice")

    @property
    def factors(self) -> list[str]:
        """The columns that are compared."""
        return [comparison.factor for comparison in self.comparisons]

    @property
    def conditions(self) -> list[tuple[str, ...]]:
        """Every combination of the named levels. The last factor changes fastest."""
        return list(product(*(comparison.levels for comparison in self.comparisons)))


def _side_name(levels: tuple[str, ...]) -> str:
    name = ",".join(levels)
    if len(name) > _LONGEST_SIDE_NAME and len(levels) > 2:
        return f"{levels[0]} and {len(levels) - 1} more"
    return name


def parse_comparison(text: str) -> Comparison:
    """Read a comparison such as `Clause: OVS,VOS vs SOV,SVO`, or `effect: NPZ = 0`.

    Raises:
        InputError: If the text does not have that form.
    """
    factor, _, rest = text.partition(":")
    against_zero = _EQUALS_ZERO.fullmatch(rest)
    if against_zero and factor.strip() and not _VERSUS.search(rest):
        return Comparison(factor.strip(), tuple(name_list(against_zero["levels"])), ())
    sides = [tuple(name_list(side)) for side in _VERSUS.split(rest)]
    has_empty_level = any("" in side for side in sides)
    if not factor.strip() or len(sides) != 2 or has_empty_level:
        raise InputError(
            f'{text!r} is no comparison; write one in quotes, like "Clause: OVS,VOS vs SOV,SVO"'
        )
    return Comparison(factor.strip(), *sides)


def parse_selection(text: str) -> tuple[str, tuple[str, ...]]:
    """Read a choice of rows such as `region: 3,4`, and return its column and its levels.

    Raises:
        InputError: If the text does not have that form.
    """
    column, _, rest = text.partition(":")
    levels = tuple(name_list(rest))
    if not column.strip() or not all(levels):
        raise InputError(f'--where takes a column and its levels, like "region: 3,4", not {text!r}')
    return column.strip(), levels
