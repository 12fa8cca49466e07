"""`Grammar`, a probabilistic context-free grammar with word-order switches, and its rules.

A switch is a choice such as verb before or after object. A rule may name one, and the switch's
value then decides the order of that rule's children, and may drop some. So one grammar stands for
many languages. A value may also be a mixture, which is a random choice among the other values.
"""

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
    """A terminal symbol. Nonterminals are plain strings, so the two may be spelt alike."""

    text: str


@dataclass(frozen=True, slots=True)
class Rule:
    """One rule of a grammar.

    Attributes:
        left: The nonterminal that it rewrites.
        right: Its children, in the order in which they are written.
        weight: Dividing it by the total weight of the left side's rules gives its probability.
        switch: The name of the switch that reorders its children, if there is one.
        line: Its line in the grammar file, for messages.
        roles: The role of each child, such as S, V or O, if its switch orders children by role.
    """

    left: str
    right: tuple[str | Word, ...]
    weight: float = 1.0
    switch: str | None = None
    line: int | None = field(default=None, compare=False)
    roles: tuple[str, ...] = ()


class RolePattern(NamedTuple):
    """One way in which rules use a switch. All rules with one pattern are reordered alike.

    Attributes:
        switch: The switch's index in the grammar.
        roles: The roles of the children, or nothing if the switch orders them by position.
    """

    switch: int
    roles: tuple[str, ...] = ()


class Agreement(Schema):
    """How a grammar's symbols mark number, from which minimal pairs are made.

    Attributes:
        numbers: The suffixes for singular and plural, as in `Noun_S` and `Noun_P`.
        subjects: A category can head a subject if its name begins with one of these.
    """

    numbers: tuple[str, str] = ("S", "P")
    subjects: tuple[str, ...] = ("Noun", "Pronoun")


class RuleArrays(NamedTuple):
    """A grammar's rules as arrays, in the order of its file.

    Attributes:
        left: [rules] The index of each rule's left side among the nonterminals.
        right: Each rule's children. Nonterminal i is written i, and word i is written ~i.
        probability: [rules] Each rule's probability, given its left side.
        pattern: [rules] An index into `Grammar.patterns`, or -1 for a rule without a switch. It
            takes one byte, which is why the number of patterns is limited.
    """

    left: Ints
    right: Sequences
    probability: Floats
    pattern: Ints


@dataclass(frozen=True, eq=False)
class Grammar:
    """A probabilistic context-free grammar whose switches reorder or drop children of its rules.

    Each setting of the switches gives one language. Use `load_grammar` to read a grammar from a
    file, or to take a built-in one.

    Args:
        start: The start symbol.
        rules: The rules. Their weights are normalised for each left-hand side.
        switches: The switches that the rules name.
        source: What messages call the grammar, which is usually its file's name.
        agreement: How its symbols mark number, for minimal pairs.
        word_classes: The names of its classes of invented words (pseudo-words).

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
        unused = sorted(switches.keys() - {rule.switch for rule in self.rules})
        if unused:
            raise self.error(f"no rule uses the switch {unused[0]}")
        with_roles = len(self.patterns) - len(self.switches)  # each switch has one without roles
        if with_roles > limits.ROLE_PATTERNS:
            raise self.error(
                f"{with_roles} different sequences of roles is past the limit of "
                f"{limits.ROLE_PATTERNS}"
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Grammar) and self.digest == other.digest

    def __hash__(self) -> int:
        # Equal grammars have the same right-hand sides, which are quicker to hash than the digest.
        return hash(self.arrays.right.tokens.tobytes())

    def error(self, cause: str, line: int | None = None) -> InputError:
        """Return an error that gives its `cause` after the grammar's name and the `line`."""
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
        """The words that the rules produce, sorted. Arrays of words hold indices into this."""
        symbols = (symbol for rule in self.rules for symbol in rule.right)
        return tuple(sorted({symbol.text for symbol in symbols if isinstance(symbol, Word)}))

    @cached_property
    def orders(self) -> Orders:
        """The languages that the switches can make. `orders.names` lists the word orders."""
        return Orders(self.switches)

    @cached_property
    def patterns(self) -> tuple[RolePattern, ...]:
        """The different ways in which rules use switches.

        The first are the switches themselves, in their order and without roles.
        """
        index = {switch.name: place for place, switch in enumerate(self.switches)}
        with_roles = (
            RolePattern(index[rule.switch], rule.roles)
            for rule in self.rules
            if rule.switch and rule.roles
        )
        return tuple(dict.fromkeys([*map(RolePattern, index.values()), *with_roles]))

    @cached_property
    def digest(self) -> str:
        """The SHA-256 hash of everything that decides what sentences are drawn.

        The file's layout, its comments and its switches' codes in databases such as WALS do not
        count.
        """
        rules = []
        for rule in self.rules:
            # A word goes into a list, so that it differs from a nonterminal of the same spelling.
            right = [[item.text] if isinstance(item, Word) else item for item in rule.right]
            rules.append([rule.left, right, rule.switch])
        weights = [float(rule.weight) for rule in self.rules]
        switches = [
            [item.name, item.values, item.permutations, item.in_name, item.follows]
            for item in self.switches
        ]
        parts: list[object] = [self.start, rules, weights, switches]
        # Roles and mixtures are added only if there are some, so that other grammars keep the
        # digest that their run folders store.
        if any(item.roles or item.mixtures for item in self.switches):
            parts += [
                [rule.roles for rule in self.rules],
                [[item.roles, item.mixtures] for item in self.switches],
            ]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    @cached_property
    def arrays(self) -> RuleArrays:
        """The rules as arrays of numbers, for sampling and parsing."""
        code = {name: index for index, name in enumerate(self.nonterminals)}
        word_code = {text: ~index for index, text in enumerate(self.words)}
        pattern_code: dict[object, int] = {
            (self.switches[switch].name, roles): index
            for index, (switch, roles) in enumerate(self.patterns)
        }
        left = np.array([code[rule.left] for rule in self.rules], np.int32)
        weight = np.array([rule.weight for rule in self.rules], np.float64)
        right = Sequences.of(
            [code[item] if isinstance(item, str) else word_code[item.text] for item in rule.right]
            for rule in self.rules
        )
        probability = weight / np.bincount(left, weight)[left]
        pattern = [pattern_code.get((rule.switch, rule.roles), -1) for rule in self.rules]
        return RuleArrays(left, right, probability, np.array(pattern, np.int8))

    def in_order(self, order: str, comp: str | None = None) -> "Grammar":
        """Return the grammar of the language with one word order.

        Args:
            order: The order's name, such as `LRRRRL`.
            comp: The values of the switches that are not part of an order's name, such as the
                complementiser's. By default, each copies the switch that its declaration names in
                `follows`.

        Returns:
            A grammar without switches.

        Example:
            >>> load_grammar("wordorder").in_order("LRRRRL").switches
            ()
        """
        return self.with_setting(self.orders.setting(order, comp))

    def with_setting(self, setting: Mapping[str, str]) -> "Grammar":
        """Return the grammar of the language that has these values of the switches.

        Args:
            setting: The value of every switch, by the switch's name.

        Returns:
            A grammar without switches. Where a value is a mixture of orders, a rule becomes one
            rule for each order, and they share its weight.
        """
        switches = {switch.name: switch for switch in self.switches}

        def arranged(rule: Rule) -> list[Rule]:
            if rule.switch is None:
                return [rule]
            switch = switches[rule.switch]
            shares: dict[tuple[str | Word, ...], float] = defaultdict(float)
            for value, share in switch.mixture(setting[rule.switch]).items():
                places = switch.arrangement(value, len(rule.right), rule.roles)
                shares[tuple(rule.right[place] for place in places)] += share
            return [
                Rule(rule.left, right, rule.weight * share, line=rule.line)
                for right, share in shares.items()
            ]

        rules = tuple(new for rule in self.rules for new in arranged(rule))
        return replace(self, rules=rules, switches=())

    def _check_sizes(self) -> None:
        if not self.rules:
            raise self.error("the grammar has no rules")
        languages = math.prod(len(switch.values) for switch in self.switches)
        for what, size, limit in (
            ("rules", len(self.rules), limits.RULES),
            ("nonterminals", len(self.nonterminals), limits.NONTERMINALS),
            ("switches", len(self.switches), limits.SWITCHES),
            ("combinations of switch values", languages, limits.LANGUAGES),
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
        elif any(map(_is_malformed_word, rule.right)):
            cause = "has a word that is empty or holds a space"
        elif rule.switch is not None and switch is None:
            cause = f"names the switch {rule.switch}, which is not declared"
        elif rule.roles or (switch and switch.roles):
            cause = _role_fault(rule, switch)
        elif switch and switch.positions not in (None, len(rule.right)):
            # `positions` is the number of children that the switch needs, or None for any number.
            cause = (
                f"has {len(rule.right)} children, "
                f"but its switch {switch.name} orders {switch.positions}"
            )
        if cause:
            raise self.error(f"a rule for {rule.left} {cause}", rule.line)


def _is_malformed_word(symbol: str | Word) -> bool:
    return isinstance(symbol, Word) and symbol.text.split() != [symbol.text]


def _role_fault(rule: Rule, switch: Switch | None) -> str | None:
    """Return what is wrong with the roles of a rule's children, or None if nothing is."""
    if switch is None:
        return "gives its children roles, but names no switch to order them; add one, as in @Clause"
    if not switch.roles:
        return f"gives its children roles, but its switch {switch.name} orders them by position"
    known = some(switch.roles, most=12)
    if len(rule.roles) != len(rule.right) or not all(rule.roles):
        return (
            f"has a child without a role; under {switch.name} write each as ROLE:Child, "
            f"with a role from {known}"
        )
    for role in rule.roles:
        if role not in switch.roles:
            return f"has the unknown role {role}: the values of {switch.name} list only {known}"
        if rule.roles.count(role) > 1:
            return f"has the role {role} twice"
    for value in switch.fixed_values:  # all but the mixtures
        if switch.dropped_roles(value).issuperset(rule.roles):
            return (
                f"is left empty by {switch.name}={value}, "
                f"which keeps none of its roles ({some(rule.roles)})"
            )
    return None
