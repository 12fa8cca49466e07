"""The formula of `--baseline`, read by a parser of our own so that it never runs as code.

The notation is that of Wilkinson and Rogers (1973), as R writes it. As in R, the text is first
parsed as arithmetic. Outside a function, `+`, `-`, `:`, `*` and `^` are then read as ways of
combining terms. The caller quotes the formula before each message, so "it" is the formula.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import product

from hf_synlm.io.errors import InputError, listed

FUNCTIONS = ("lag", "log", "log2", "log10", "exp", "center", "scale", "poly", "C", "I")
LONGEST_FORMULA = 5_000
MOST_TERMS = 200
_MOST_TOKENS = 3 * MOST_TERMS
_DEEPEST_NESTING = 30
_ADVICE = "compute anything else yourself, and add it to the table as a column"

# A `label` is a text in quotes. A `mark` is an operator, a bracket or any other character.
_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<name>[^\W\d][\w.]*|`[^`]+`)
      | (?P<label>"[^"]*"|'[^']*')
      | (?P<mark>\*\*|[<>=!]=|\S)
    )""",
    re.VERBOSE,
)
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
# An operator with a higher number binds more tightly.
_PRECEDENCE = dict.fromkeys(_COMPARISONS, 1)
_PRECEDENCE |= {"+": 2, "-": 2, "*": 3, "/": 3, ":": 4, "^": 6}
_PRECEDENCE_OF_SIGNS = 5  # as in -x
_WEAKEST = min(_PRECEDENCE.values())


@dataclass(frozen=True)
class Expression:
    """A formula, or a part of one.

    Attributes:
        kind: `name`, `number`, `label` (a text in quotes), `call` or `operator`.
        head: The name, number or label itself, or the function or operator. A minus sign with one
            argument is the operator `negative`.
        parts: The arguments of the function or operator.
        text: This part as the user wrote it. The powers that `poly(x, 2)` expands to are called
            `poly(x, 2)[1]` and `poly(x, 2)[2]`.
    """

    kind: str
    head: str
    parts: tuple["Expression", ...] = ()
    text: str = field(default="", compare=False)

    def whole_number(self) -> int | None:
        """Return the whole number that this expression spells out, or None if it is not one."""
        digits = self.text.replace(" ", "")
        return int(digits) if re.fullmatch(r"[-+]?\d{1,6}", digits) else None


# A term is the product of its expressions: `a:log(b)` has two.
TermParts = tuple[Expression, ...]


def column_terms(names: Iterable[str]) -> list[TermParts]:
    """Return one term for each of these columns, whatever characters their names have."""
    return [(Expression("name", name, text=name),) for name in dict.fromkeys(names)]


def parse_terms(formula: str) -> list[TermParts]:
    """Read the right side of a formula.

    Args:
        formula: A text such as `length * pos + lag(pos, 1)`. It may start with `~`.

    Returns:
        Its terms, with main effects before interactions. The intercept is not among them.

    Raises:
        InputError: If the formula has anything but columns, arithmetic and `FUNCTIONS`.
    """
    if len(formula) > LONGEST_FORMULA:
        raise InputError(f"it is past the limit of {LONGEST_FORMULA:,} characters")
    whole = _Parser(formula.strip().removeprefix("~").strip()).parse()
    return sorted(_terms(whole), key=len)


class _Parser:
    """Turns a formula's text into an `Expression`, by operator precedence (Pratt 1973)."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = list(_TOKEN.finditer(text))
        self._next = 0  # the index of the first unread token

    def parse(self) -> Expression:
        if any(token["mark"] in ("~", "|") for token in self._tokens):
            raise InputError(
                "give only fixed effects, without the response; words.csv is for mixed models"
            )
        if len(self._tokens) > _MOST_TOKENS:
            raise InputError(f"it is past the limit of {_MOST_TOKENS} names, numbers and marks")
        whole = self._expression(_WEAKEST, depth=0)
        if self._next < len(self._tokens):
            raise self._unexpected()
        return whole

    def _expression(self, weakest: int, depth: int) -> Expression:
        """Read up to the first operator whose precedence is below `weakest`."""
        if depth > _DEEPEST_NESTING:
            raise InputError(f"it is nested past the limit of {_DEEPEST_NESTING} levels")
        first = self._next
        left = self._operand(depth)
        while _PRECEDENCE.get(self._mark(), 0) >= weakest:
            operator = self._mark()
            self._next += 1
            # Powers group from the right, and all other operators from the left.
            weakest_right = _PRECEDENCE[operator] + (0 if operator == "^" else 1)
            right = self._expression(weakest_right, depth + 1)
            left = Expression("operator", operator, (left, right), self._text_from(first))
            # `2 < x < 5` would compare the 0 or 1 of `2 < x` with 5. R refuses it too.
            if operator in _COMPARISONS and self._mark() in _COMPARISONS:
                raise InputError(
                    "it has two comparisons in a row; write a range as I((2 < x) * (x < 5))"
                )
        return left

    def _operand(self, depth: int) -> Expression:
        first = self._next
        if self._accept("("):
            inner = self._expression(_WEAKEST, depth + 1)
            self._require(")")
            return inner
        if self._accept("+"):
            return self._expression(_PRECEDENCE_OF_SIGNS, depth + 1)
        if self._accept("-"):
            negated = self._expression(_PRECEDENCE_OF_SIGNS, depth + 1)
            return Expression("operator", "negative", (negated,), self._text_from(first))
        if self._next == len(self._tokens) or self._mark():
            raise self._unexpected()

        # The groups of `_TOKEN` are named after the kinds of expression.
        kind = str(self._tokens[first].lastgroup)
        typed = self._tokens[first][kind]
        self._next += 1
        if kind == "name" and self._accept("("):
            arguments = self._arguments(typed, depth)
            return Expression("call", typed, arguments, self._text_from(first))
        head = typed[1:-1] if typed[0] in "`'\"" else typed
        return Expression(kind, head, text=typed)

    def _arguments(self, function: str, depth: int) -> tuple[Expression, ...]:
        if function not in FUNCTIONS:
            known = listed(FUNCTIONS)
            raise InputError(f"{function} is not one of the functions {known}; {_ADVICE}")
        arguments = [self._expression(_WEAKEST, depth + 1)]
        while self._accept(","):
            arguments.append(self._expression(_WEAKEST, depth + 1))
        self._require(")")
        return tuple(arguments)

    def _mark(self) -> str:
        """Return the next token if it is an operator or other mark, and else an empty string."""
        if self._next == len(self._tokens):
            return ""
        mark = self._tokens[self._next]["mark"] or ""
        return "^" if mark == "**" else mark

    def _accept(self, mark: str) -> bool:
        is_next = self._mark() == mark
        if is_next:
            self._next += 1
        return is_next

    def _require(self, mark: str) -> None:
        if not self._accept(mark):
            raise self._unexpected()

    def _text_from(self, first: int) -> str:
        start = self._tokens[first].start()
        return self._text[start : self._tokens[self._next - 1].end()].strip()

    def _unexpected(self) -> InputError:
        if self._next == len(self._tokens):
            return InputError("it ends too early; is a column or a closing bracket missing?")
        rest = self._text[self._tokens[self._next].start() :].strip()
        return InputError(
            f"it cannot be read from {rest[:30]!r} on. A formula has columns, + : * and the "
            f"functions {listed(FUNCTIONS)}; {_ADVICE}"
        )


def _terms(expression: Expression) -> list[TermParts]:
    """Expand an expression into its terms: `a * b` has `a`, `b` and `a:b`."""
    if expression.kind == "call" and expression.head == "poly":
        return _powers(expression)
    if expression.kind in ("name", "call"):
        return [(expression,)]
    # In R, 1 stands for the intercept, which is not listed as a term. 0 and -1 take it out.
    if expression.whole_number() == 1:
        return []
    if expression.whole_number() in (0, -1):
        raise InputError("the baseline always has an intercept")
    if expression.kind != "operator" or expression.head not in ("+", "-", ":", "*", "^"):
        raise InputError(f"{expression.text} is no term; write arithmetic as I({expression.text})")

    left, right = expression.parts
    if expression.head == "^":
        return _interactions_up_to(_terms(left), expression)
    if expression.head == "-":
        return _without(_terms(left), expression)
    left_terms = _terms(left)
    right_terms = _terms(right)
    if expression.head == "+":
        return _distinct([*left_terms, *right_terms])
    if expression.head == ":":
        return _crossed(left_terms, right_terms)
    return _distinct([*left_terms, *right_terms, *_crossed(left_terms, right_terms)])


def _powers(call: Expression) -> list[TermParts]:
    """Expand `poly(x, 2)` into the first and the second power of `scale(x)`."""
    degree = call.parts[-1].whole_number() if len(call.parts) == 2 else None
    if degree is None or not 1 <= degree <= 5:
        raise InputError(f"{call.text} needs a column and a degree from 1 to 5, as in poly(x, 2)")
    scaled = Expression("call", "scale", call.parts[:1], f"scale({call.parts[0].text})")
    terms: list[TermParts] = []
    for power in map(str, range(1, degree + 1)):
        exponent = Expression("number", power, text=power)
        terms.append((Expression("operator", "^", (scaled, exponent), f"{call.text}[{power}]"),))
    return terms


def _interactions_up_to(terms: list[TermParts], power: Expression) -> list[TermParts]:
    """Expand `(a + b + c)^2` into those three terms and the interaction of each two."""
    order = power.parts[1].whole_number()
    if order is None or order < 1 or len(terms) < 2:
        # R reads `x^2` as `x`, which is never what was meant.
        raise InputError(f"write a power as I({power.text})")
    expanded = terms
    for _ in range(min(order, len(terms)) - 1):
        expanded = _distinct([*expanded, *_crossed(expanded, terms)])
    return expanded


def _without(terms: list[TermParts], difference: Expression) -> list[TermParts]:
    """Take the terms on the right of a minus sign out of those on its left."""
    removed = {frozenset(term) for term in _terms(difference.parts[1])}
    if not removed:  # as in `a - 1`
        raise InputError("the baseline always has an intercept")
    if not removed <= {frozenset(term) for term in terms}:
        raise InputError(
            f"a minus sign takes out an earlier term; write a difference as I({difference.text})"
        )
    return [term for term in terms if frozenset(term) not in removed]


def _crossed(left: list[TermParts], right: list[TermParts]) -> list[TermParts]:
    """Return the interaction of each term on the left with each on the right."""
    if not (left and right):  # as in `1:a`
        raise InputError("a number cannot be part of an interaction")
    return _distinct(tuple(dict.fromkeys(first + second)) for first, second in product(left, right))


def _distinct(terms: Iterable[TermParts]) -> list[TermParts]:
    """Keep each term once. `a:b` and `b:a` are the same term."""
    by_parts: dict[frozenset[Expression], TermParts] = {}
    for term in terms:
        by_parts.setdefault(frozenset(term), term)
        if len(by_parts) > MOST_TERMS:
            raise InputError(f"it is past the limit of {MOST_TERMS} terms")
    return list(by_parts.values())
