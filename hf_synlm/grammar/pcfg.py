"""`Grammar`: a probabilistic context-free grammar with word-order switches, and its rules."""

import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.io import limits
from hf_synlm.io.documents import Schema
from hf_synlm.io.errors import InputError, error_at, some


@dataclass(frozen=True, slots=True)
class Word:
    """A terminal. Nonterminals are plain strings, so the two may be spelt alike."""

    text: str


@dataclass(frozen=True, slots=True)
class Rule:
    """One production. Under a switch with roles, `roles` has each child's. `line` is its place in its file."""

    left: str
    right: tuple[str | Word, ...]
    weight: float = 1.0
    switch: str | None = None
    line: int | None = field(default=None, compare=False)
    roles: tuple[str, ...] = ()


class RolePattern(NamedTuple):
    """A switch's index, and the roles of the children in some of its rules. Positions need none."""

    switch: int
    roles: tuple[str, ...] = ()


class Agreement(Schema):
    """How symbols mark number (`Noun_S`, `Noun_P`), and how the categories that head a subject begin."""

    numbers: tuple[str, str] = ("S", "P")
    subjects: tuple[str, ...] = ("Noun", "Pronoun")


class RuleArrays(NamedTuple):
    """The rules in file order. In `right`, nonterminal i is i and word i is ~i. `pattern` is -1 without a switch."""

    left: Ints
    right: Sequences
    probability: Floats
    pattern: Ints


@dataclass(frozen=True, eq=False)
class Grammar:
    """A probabilistic context-free grammar whose switches reorder or drop the children of some rules.

    `load_grammar` reads one from a file, or by its built-in name.

    Args:
        start: The start symbol.
        rules: The rules. Weights are normalised for each left-hand side.
        switches: The switches that the rules name.
        source: The grammar's name in messages.
        agreement: How its symbols mark number, for minimal pairs.
        word_classes: The names of its classes of pseudo-words.

    Example:
        >>> grammar = load_grammar("wordorder")
        >>> len(grammar.orders.names)
        64
    """

    start: str
    rules: tuple[Rule, ...]
    switches: tuple[Switch, ...] = ()
    source: str = "grammar"
    agreement: Agreement = field(default_factory=Agreement)
    word_classes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self._check_sizes()
        switches = {switch.name: switch for switch in self.switches}
        for rule in self.rules:
            self._check_rule(rule, switches)
        if not any(rule.left == self.start for rule in self.rules):
            raise self.error(f"the start symbol {self.start} has no rule")
        if unused := sorted(switches.keys() - {rule.switch for rule in self.rules}):
            raise self.error(f"no rule uses the switch {unused[0]}")
        if (patterns := len(self.patterns) - len(self.switches)) > limits.ROLE_PATTERNS:
            raise self.error(
                f"{patterns} different sequences of roles is past the limit of {limits.ROLE_PATTERNS}"
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grammar) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.arrays.right.tokens.tobytes())  # the digest would cost more

    def error(self, cause: str, line: int | None = None) -> InputError:
        return error_at(self.source, line, cause)

    @cached_property
    def nonterminals(self) -> tuple[str, ...]:
        """The nonterminals, with the start symbol first."""
        used = (
            symbol
            for rule in self.rules
            for symbol in (rule.left, *rule.right)
            if isinstance(symbol, str)
        )
        return tuple(dict.fromkeys([self.start, *used]))

    @cached_property
    def words(self) -> tuple[str, ...]:
        return tuple(
            sorted(
                {
                    symbol.text
                    for rule in self.rules
                    for symbol in rule.right
                    if isinstance(symbol, Word)
                }
            )
        )

    @cached_property
    def orders(self) -> Orders:
        return Orders(self.switches)

    @cached_property
    def patterns(self) -> tuple[RolePattern, ...]:
        """The different ways in which rules use switches. The first are the switches themselves, without roles."""
        index = {switch.name: place for place, switch in enumerate(self.switches)}
        with_roles = (
            RolePattern(index[rule.switch], rule.roles)
            for rule in self.rules
            if rule.switch and rule.roles
        )
        return tuple(dict.fromkeys([*map(RolePattern, index.values()), *with_roles]))

    @cached_property
    def digest(self) -> str:
        """SHA-256 of all that decides the corpora. Layout, comments and database codes do not count."""
        rules = [
            [
                rule.left,
                [[item.text] if isinstance(item, Word) else item for item in rule.right],
                rule.switch,
            ]
            for rule in self.rules
        ]
        weights = [float(rule.weight) for rule in self.rules]
        switches = [
            [item.name, item.values, item.permutations, item.in_name, item.follows]
            for item in self.switches
        ]
        parts: list[object] = [self.start, rules, weights, switches]
        if any(item.roles or item.mixtures for item in self.switches):
            parts += [
                [rule.roles for rule in self.rules],
                [[item.roles, item.mixtures] for item in self.switches],
            ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    @cached_property
    def arrays(self) -> RuleArrays:
        code = {name: index for index, name in enumerate(self.nonterminals)}
        word_code = {text: ~index for index, text in enumerate(self.words)}
        patterns: dict[object, int] = {
            (self.switches[switch].name, roles): index
            for index, (switch, roles) in enumerate(self.patterns)
        }
        left = np.array([code[rule.left] for rule in self.rules], np.int32)
        weight = np.array([rule.weight for rule in self.rules], np.float64)
        return RuleArrays(
            left,
            Sequences.of(
                [
                    code[symbol] if isinstance(symbol, str) else word_code[symbol.text]
                    for symbol in rule.right
                ]
                for rule in self.rules
            ),
            weight / np.bincount(left, weight)[left],
            np.array([patterns.get((rule.switch, rule.roles), -1) for rule in self.rules], np.int8),
        )

    def in_order(self, order: str, comp: str | None = None) -> "Grammar":
        """The grammar of one language.

        Args:
            order: The order's name, such as `LRRRRL`.
            comp: The values of the switches outside the names. By default each copies the switch that it follows.

        Returns:
            A grammar without switches.

        Example:
            >>> load_grammar("wordorder").in_order("LRRRRL").switches
            ()
        """
        return self.with_setting(self.orders.setting(order, comp))

    def with_setting(self, setting: Mapping[str, str]) -> "Grammar":
        """The grammar of the language that gives each switch, by name, this value."""
        switches = {switch.name: switch for switch in self.switches}

        def arranged(rule: Rule) -> list[Rule]:
            if rule.switch is None:
                return [rule]
            switch, shares = (
                switches[rule.switch],
                defaultdict[tuple[str | Word, ...], float](float),
            )
            for value, share in switch.mixture(setting[rule.switch]).items():
                places = switch.arrangement(value, len(rule.right), rule.roles)
                shares[tuple(rule.right[place] for place in places)] += share
            return [
                Rule(rule.left, right, rule.weight * share, line=rule.line)
                for right, share in shares.items()
            ]

        return replace(
            self, rules=tuple(new for rule in self.rules for new in arranged(rule)), switches=()
        )

    def _check_sizes(self) -> None:
        if not self.rules:
            raise self.error("the grammar has no rules")
        for what, size, limit in (
            ("rules", len(self.rules), limits.RULES),
            ("nonterminals", len(self.nonterminals), limits.NONTERMINALS),
            ("switches", len(self.switches), limits.SWITCHES),
            (
                "combinations of switch values",
                math.prod(len(item.values) for item in self.switches),
                limits.LANGUAGES,
            ),
        ):
            if size > limit:
                raise self.error(f"{size:,} {what} is past the limit of {limit:,}")

    def _check_rule(self, rule: Rule, switches: Mapping[str, Switch]) -> None:
        cause = None
        switch = switches.get(rule.switch or "")
        if not rule.right:
            cause = "has an empty right-hand side, which is not supported"
        elif len(rule.right) > limits.RULE_LENGTH:
            cause = f"has {len(rule.right):,} children, past the limit of {limits.RULE_LENGTH:,}"
        elif not 1e-100 <= rule.weight <= 1e100:
            cause = (
                f"has the weight {rule.weight}; weights must be positive, between 1e-100 and 1e100"
            )
        elif any(
            isinstance(symbol, Word) and symbol.text.split() != [symbol.text]
            for symbol in rule.right
        ):
            cause = "has a word that is empty or holds a space"
        elif rule.switch is not None and switch is None:
            cause = f"names the switch {rule.switch}, which is not declared"
        elif rule.roles or (switch and switch.roles):
            cause = _role_fault(rule, switch)
        elif switch and switch.positions not in (None, len(rule.right)):
            cause = f"has {len(rule.right)} children, but its switch {switch.name} orders {switch.positions}"
        if cause:
            raise self.error(f"a rule for {rule.left} {cause}", rule.line)


def _role_fault(rule: Rule, switch: Switch | None) -> str | None:
    """What is wrong with the roles of a rule's children, if anything."""
    if switch is None:
        return "gives its children roles, but names no switch to order them; add one, as in @Clause"
    if not switch.roles:
        return f"gives its children roles, but its switch {switch.name} orders them by position"
    known = some(switch.roles, 12)
    if len(rule.roles) != len(rule.right) or not all(rule.roles):
        return f"has a child without a role; under {switch.name} write each as ROLE:Child, with a role from {known}"
    for role in rule.roles:
        if role not in switch.roles:
            return f"has the unknown role {role}: the values of {switch.name} list only {known}"
        if rule.roles.count(role) > 1:
            return f"has the role {role} twice"
    for value in switch.fixed_values:
        if switch.dropped_roles(value).issuperset(rule.roles):
            return f"is left empty by {switch.name}={value}, which keeps none of its roles ({some(rule.roles)})"
    return None
