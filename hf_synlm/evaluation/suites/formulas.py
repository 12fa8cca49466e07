"""SyntaxGym's predictions, which are parsed and never run as code.

`(5;%a%) > (5;%b%)` says that region 5 has a higher surprisal in the condition `a` than in `b`. The
region `*` is the whole sentence. A prediction is tested on each item of a suite, which has one
sentence for each condition.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Floats
from hf_synlm.io.errors import InputError

# A token is a reference to a region, a number, or a mark, which is any other character.
_TOKEN = re.compile(
    r"\s*(?:\(\s*(?P<region>\d{1,9}|\*)\s*;\s*%(?P<condition>[^%]+)%\s*\)|"
    r"(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<mark>\S))"
)
_NEGATION = "negation"  # a minus sign before one value, as opposed to subtraction
# Unlike in Python, & does not bind more tightly than |. They are computed from left to right.
_PRECEDENCE = {"&": 1, "|": 1, "<": 2, ">": 2, "=": 2, "+": 3, "-": 3, _NEGATION: 4}
_CLOSERS = {"(": ")", "[": "]"}
_TIE_BITS = 1e-9  # sums of the same numbers in another order differ by less than this
_NEAR_TIE_BITS = 1e-4  # a model's rounding may be as large


class Reference(NamedTuple):
    """A region of a condition that a formula names. A region of None is the whole sentence."""

    region: int | None
    condition: str


@dataclass(frozen=True)
class Formula:
    """A prediction, as its operands and operators in postfix order."""

    steps: tuple[Reference | float | str, ...]

    @classmethod
    def parse(cls, text: str) -> "Formula":
        """Read the text of a prediction.

        Raises:
            InputError: If it is malformed, or is not a statement about regions that is true or
                false.
        """
        formula = cls(tuple(_postfix(text)))
        # Go through the steps with a stack that says only whether each value is a truth value.
        are_truths: list[bool] = []
        for step in formula.steps:
            if isinstance(step, str):
                operands = [are_truths.pop() for _ in range(1 if step == _NEGATION else 2)]
                if step in "&|" and not all(operands):
                    raise InputError(f"{step} needs a comparison on each side")
                if step not in "&|" and any(operands):
                    raise InputError(f"{step} needs a number on each side, not a comparison")
            are_truths.append(isinstance(step, str) and step in "&|<>=")
        if not (are_truths[0] and formula.references):
            raise InputError("it must compare regions, with <, > or =")
        return formula

    @property
    def references(self) -> list[Reference]:
        """The regions that the formula names, in their order and with repeats."""
        return [step for step in self.steps if isinstance(step, Reference)]

    def holds(self, bits: Callable[[Reference], Floats]) -> tuple[Bools, Bools]:
        """Test the prediction on every item.

        Args:
            bits: A function that gives a region's [items] values.

        Returns:
            Two [items] arrays. The first says whether it holds, which it does not in a tie. The
            second says whether it is so near a tie that rounding could have decided it.
        """
        holds = self._value(bits, _TIE_BITS)
        holds_clearly = self._value(bits, _NEAR_TIE_BITS)
        holds_nearly = self._value(bits, -_NEAR_TIE_BITS)
        return holds, holds_clearly != holds_nearly

    @np.errstate(invalid="ignore")  # two infinite surprisals differ by NaN, which counts as a tie
    def _value(self, bits: Callable[[Reference], Floats], margin: float) -> Bools:
        """Evaluate the formula. For < or > to hold, the sides must differ by more than `margin`."""
        stack: list[np.ndarray] = []
        operations: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
            "+": np.add,
            "-": np.subtract,
            "<": lambda left, right: right - left > margin,
            ">": lambda left, right: left - right > margin,
            # These tolerances are SyntaxGym's.
            "=": lambda left, right: np.isclose(left, right, rtol=1e-5, atol=1e-3),
            "&": np.logical_and,
            "|": np.logical_or,
        }
        for step in self.steps:
            if not isinstance(step, str):
                stack.append(bits(step) if isinstance(step, Reference) else np.array(step))
            elif step == _NEGATION:
                stack[-1] = -stack[-1]
            else:
                stack[-2:] = [operations[step](*stack[-2:])]
        return stack[0]


def _postfix(text: str) -> Iterator[Reference | float | str]:
    """Give a formula's steps in postfix order, by the shunting-yard algorithm.

    It needs no recursion, however deep the brackets are.
    """
    waiting: list[str] = []  # operators and opening brackets
    expects_value = True
    for token in _TOKEN.finditer(text.rstrip()):
        mark = token["mark"]
        place = f"at character {token.end() - len(token[0].lstrip()) + 1}"
        if expects_value and not mark:
            yield _operand(token)
            expects_value = False
        elif expects_value and mark == "+":  # a plus sign changes nothing
            continue
        elif expects_value:
            if mark not in "([-":
                raise InputError(
                    f"expected a number or a region such as (5;%name%) {place}, not {mark!r}"
                )
            waiting.append(_NEGATION if mark == "-" else mark)
        elif mark in _PRECEDENCE or mark in _CLOSERS.values():
            # Release the operators that bind at least as tightly as the mark. A closing bracket
            # ranks below them all, at 0. An opening one ranks lower still, at -1, and so stays.
            while waiting and _PRECEDENCE.get(waiting[-1], -1) >= _PRECEDENCE.get(mark, 0):
                yield waiting.pop()
            expects_value = mark in _PRECEDENCE
            if expects_value:
                waiting.append(mark)
            elif not waiting or _CLOSERS[waiting.pop()] != mark:
                raise InputError(f"the {mark} {place} closes nothing of its kind")
        else:
            raise InputError(
                f"expected one of + - < > = & | {place}, not {token[0].strip()[:40]!r}"
            )
    if expects_value:
        raise InputError("it ends where a number or a region such as (5;%name%) should follow")
    unclosed = [mark for mark in waiting if mark in _CLOSERS]
    if unclosed:
        raise InputError(f"a {unclosed[-1]} is never closed")
    yield from reversed(waiting)


def _operand(token: re.Match[str]) -> Reference | float:
    if token["number"]:
        return float(token["number"])
    region = None if token["region"] == "*" else int(token["region"])
    return Reference(region, token["condition"].strip())
