"""The values of a baseline formula's terms, for each row of a table. `baseline.py` calls this.

A formula is written as in R, and comes here parsed into `Expression`s. The `head` of one is its
column's name, its number, its quoted label, or its function or operator, and `kind` says which. Its
`parts` are its arguments, and its `text` is what the user wrote.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.io.cells import composed
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.studies.reading.formula import Expression, TermParts
from hf_synlm.studies.reading.settings import MOST_SPILLOVER

NO_LEVEL = -1  # the code of a row that has no label

_OF_NUMBERS: dict[str, Callable[..., Floats]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "^": np.power,
    "negative": np.negative,  # a minus sign with one argument
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "exp": np.exp,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
}


class Factor(NamedTuple):
    """A column of labels. `codes` has each row's place among `levels`, or `NO_LEVEL`."""

    codes: Ints
    levels: list[str]


class Variables(Protocol):
    """What a formula needs to know of the table. Every array has one entry for each row."""

    def __len__(self) -> int:
        """Return the number of rows."""

    def column(self, name: str) -> Floats | Factor:
        """Return the column `name` as numbers, or as a factor if it holds labels."""

    def factor(self, name: str) -> Factor | None:
        """Return the column `name` as labels, or None for a built-in column or a response."""

    def lagged(self, values: Floats, lag: int) -> Floats:
        """Return the values of the words that stand `lag` places earlier in the same text."""

    def error(self, row: int, cause: str) -> InputError:
        """Return an error that names a row's file and line, and then the cause."""


@dataclass(frozen=True)
class Term:
    """One term of the baseline, in a form that needs no column for each level of a factor.

    A row is zero in all of the term's columns but one, so it is enough to keep which column that
    is, and the value there.

    Attributes:
        name: The term as in the formula, such as `pos:length`.
        values: [rows] The product of the term's numbers: 1 if it has none, and NaN if the row
            lacks a number or a label.
        codes: [rows] The place of each row's column among `levels`.
        levels: The labels of its columns, with those of the reference level last. A term without
            a factor has one empty label.
    """

    name: str
    values: Floats
    codes: Ints
    levels: list[str]

    @classmethod
    def of_numbers(cls, name: str, values: Floats) -> "Term":
        """Return the term `name`, which has no factor and so is one column of `values`."""
        return cls(name, values, np.zeros(len(values), np.int32), [""])

    @property
    def has_factor(self) -> bool:
        """Whether the term has a column for each level of a factor."""
        return self.levels != [""]

    @property
    def column_names(self) -> list[str]:
        """The names of the term's coefficients, such as `pos[NOUN]`."""
        return [f"{self.name}[{level}]" if level else self.name for level in self.levels]

    def take(self, rows: Ints) -> "Term":
        """Return the term for these rows alone."""
        return Term(self.name, self.values[rows], self.codes[rows], self.levels)


class TermMaker:
    """Computes a formula's terms, on the table that is fitted and then on any other.

    `center` and `scale` keep the mean and deviation of the first table, so that a coefficient
    means the same in a table whose times are predicted.
    """

    def __init__(self) -> None:
        self._moments: dict[Expression, tuple[float, float]] = {}  # mean and standard deviation
        self._checked_comparisons: set[Expression] = set()

    def term(self, parts: TermParts, variables: Variables) -> Term:
        """Compute one term.

        Args:
            parts: The expressions whose product the term is.
            variables: The table's columns.

        Returns:
            The term. A row that lacks any of its values has NaN.

        Raises:
            InputError: If a value cannot be computed, as the log of 0 cannot.
        """
        values = np.ones(len(variables))
        factors = []
        for part in parts:
            value = self._value(part, variables)
            if isinstance(value, Factor):
                factors.append(value)
                value = np.where(value.codes == NO_LEVEL, np.nan, 1.0)
            values = values * value
        name = ":".join(part.head if part.kind == "name" else part.text for part in parts)
        if not factors:
            return Term.of_numbers(name, values)
        crossed = _crossed(factors)
        return Term(name, values, crossed.codes, crossed.levels)

    def _value(self, expression: Expression, variables: Variables) -> Floats | Factor:
        head, parts = expression.head, expression.parts
        if expression.kind == "name":
            return variables.column(head)
        if expression.kind == "number":
            return np.full(len(variables), float(head))
        if expression.kind == "label":
            return Factor(np.zeros(len(variables), int), [head])
        if head == "lag":
            return self._lagged(expression, variables)
        if head in (":", "poly"):  # outside a function, the parser has expanded these into terms
            raise InputError(f"{expression.text} cannot stand inside a function")
        if expression.kind == "call" and len(parts) > 1:
            raise InputError(f"{head} takes one argument, and {expression.text} has more")
        if head == "I":  # it only tells the parser that the operators inside are arithmetic
            return self._value(parts[0], variables)
        if head == "C":  # it makes a factor, even of numbers
            return self._factor(parts[0], variables)
        if head in ("center", "scale"):
            return self._centred(expression, variables)
        if head in ("==", "!=") and any(part.kind == "label" for part in parts):
            return self._label_comparison(expression, variables)
        return self._arithmetic(expression, variables)

    def _numbers(self, expression: Expression, variables: Variables) -> Floats:
        value = self._value(expression, variables)
        if isinstance(value, Factor):
            raise InputError(f"{expression.text} holds labels, where numbers are needed")
        return value

    def _factor(self, expression: Expression, variables: Variables) -> Factor:
        """Return the value as labels. A column keeps its cells as typed, so 01 is not 1."""
        as_typed = variables.factor(expression.head) if expression.kind == "name" else None
        value = as_typed or self._value(expression, variables)
        if isinstance(value, Factor):
            return value
        is_known = ~np.isnan(value)
        numbers = np.unique(value[is_known])
        codes = np.where(is_known, np.searchsorted(numbers, value), NO_LEVEL)
        return Factor(codes, [f"{number:.15g}" for number in numbers])

    def _arithmetic(self, expression: Expression, variables: Variables) -> Floats:
        operands = [self._numbers(part, variables) for part in expression.parts]
        is_missing = np.isnan(operands).any(axis=0)
        with np.errstate(all="ignore"):
            result = _OF_NUMBERS[expression.head](*operands).astype(float)
        is_undefined = ~np.isfinite(result) & ~is_missing
        if is_undefined.any():
            row = int(is_undefined.argmax())
            given = " and ".join(f"{operand[row]:g}" for operand in operands)
            advice = "change the formula, or empty the cell if it has no value"
            raise variables.error(row, f"{expression.text} is not defined for {given}; {advice}")
        return np.where(is_missing, np.nan, result)

    def _centred(self, expression: Expression, variables: Variables) -> Floats:
        values = self._numbers(expression.parts[0], variables)
        if expression not in self._moments:
            known = values[~np.isnan(values)]
            if len(known) == 0 or np.ptp(known) == 0:
                raise InputError(f"{expression.parts[0].text} is constant or empty")
            self._moments[expression] = (known.mean(), known.std(ddof=1))
        mean, deviation = self._moments[expression]
        return (values - mean) / deviation if expression.head == "scale" else values - mean

    def _lagged(self, expression: Expression, variables: Variables) -> Floats | Factor:
        lagged, *others = expression.parts
        lag = others[0].whole_number() if others else 1
        if lag is None or abs(lag) > MOST_SPILLOVER or len(others) > 1:
            limit = f"a whole number up to {MOST_SPILLOVER}"
            raise InputError(f"{expression.text} needs a column and {limit}, as in lag(pos, 1)")
        value = self._value(lagged, variables)
        if not isinstance(value, Factor):
            return variables.lagged(value, lag)
        codes = variables.lagged(np.where(value.codes == NO_LEVEL, np.nan, value.codes), lag)
        return Factor(np.nan_to_num(codes, nan=NO_LEVEL).astype(int), value.levels)

    def _label_comparison(self, expression: Expression, variables: Variables) -> Floats:
        """Compute `pos == "NOUN"` or the like as 1 and 0. The label may be on either side."""
        compared, quoted = sorted(expression.parts, key=lambda part: part.kind == "label")
        label = composed(quoted.head)
        factor = self._factor(compared, variables)
        # Only the first table is checked, since stimuli need not have every label.
        if label not in factor.levels and expression not in self._checked_comparisons:
            cause = f"{compared.text} has no label {label!r}, so {expression.text} is constant"
            note(f"in the baseline, {cause}; it has {some(factor.levels)}")
        self._checked_comparisons.add(expression)
        # The last place is for NO_LEVEL, which is -1.
        has_label = np.array([level == label for level in factor.levels] + [False])
        holds = has_label[factor.codes] == (expression.head == "==")
        return np.where(factor.codes == NO_LEVEL, np.nan, holds)


def _crossed(factors: Sequence[Factor]) -> Factor:
    """Return one factor whose levels are the combinations that occur.

    Those with any factor's first level come last. The regression drops a column that earlier ones
    determine, so the first level becomes the reference, as it is in R.

    A row that lacks a label gets the code 0, since its term's value is NaN anyway. If all rows lack
    one, there is one empty level for that code.
    """
    is_known = np.all([factor.codes != NO_LEVEL for factor in factors], axis=0)
    codes = np.zeros(int(is_known.sum()), np.int64)
    combinations: list[tuple[int, ...]] = [()]
    # Take in one factor at a time, and renumber the combinations so that the codes stay small.
    for factor in factors:
        count = len(factor.levels)
        keys, codes = np.unique(codes * count + factor.codes[is_known], return_inverse=True)
        combinations = [(*combinations[key // count], key % count) for key in keys.tolist()]

    order = np.argsort([0 in combination for combination in combinations], kind="stable")
    levels = []
    for place in order:
        labels = zip(factors, combinations[place], strict=True)
        levels.append(", ".join(factor.levels[code] for factor, code in labels))
    all_codes = np.zeros(len(is_known), np.int32)
    new_code_of = np.argsort(order)  # the inverse of `order`
    all_codes[is_known] = new_code_of[codes]
    return Factor(all_codes, levels or [""])
