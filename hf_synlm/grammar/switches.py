"""Switches, and the names of the languages that their values make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from hf_synlm.io.documents import Schema
from hf_synlm.io.errors import InputError

NO_VARIANT = "-"
# The written positions of the children that a rule keeps, in their new order.
Arrangement = tuple[int, ...]


class Switch(Schema):
    """A choice of order for the children of some rules.

    Each value has one of the `permutations`: the `roles` that it keeps, by index and in its order. Without `roles`, a
    child's role is its position, and without `permutations` there are two values: as written, and reversed. A value
    in `mixtures` has an empty permutation, and stands for other values with these probabilities.

    `database` gives, for each value, the codes that a language must have in each feature. A switch with `in_name` off
    is not part of an order's name: studies average over it, and datasets let it copy the switch that it `follows`.
    """

    name: str
    values: tuple[str, ...] = ("L", "R")
    roles: tuple[str, ...] = ()
    permutations: tuple[tuple[int, ...], ...] | None = None
    mixtures: dict[str, dict[str, float]] = {}  # noqa: RUF012
    in_name: bool = True
    follows: str | None = None
    database: dict[str, dict[str, tuple[str, ...]]] = {}  # noqa: RUF012

    @property
    def fixed_values(self) -> list[str]:
        """The values that are no mixtures."""
        return [value for value in self.values if value not in self.mixtures]

    @property
    def positions(self) -> int | None:
        """How many children its rules must have, if it lists their positions."""
        return max(map(len, self.permutations)) if self.permutations and not self.roles else None

    @property
    def drops_words(self) -> bool:
        """Whether some value leaves out a role."""
        return any(map(self.dropped_roles, self.fixed_values))

    def dropped_roles(self, value: str) -> frozenset[str]:
        """The roles that a fixed value leaves out."""
        kept = self.permutations[self.values.index(value)] if self.permutations else ()
        return frozenset(role for index, role in enumerate(self.roles) if index not in kept)

    def mixture(self, value: str) -> dict[str, float]:
        """The fixed values that a value stands for, with their probabilities."""
        return self.mixtures.get(value, {value: 1.0})

    def arrangement(self, value: str, children: int, roles: Sequence[str] = ()) -> Arrangement:
        """What a fixed value does to a rule with so many children, which have these roles."""
        index = self.values.index(value)
        if self.permutations is None:
            return tuple(range(children))[:: -1 if index else 1]
        if not self.roles:
            return self.permutations[index]
        kept = (self.roles[role] for role in self.permutations[index])
        return tuple(roles.index(role) for role in kept if role in roles)


def _wals(name: str, feature: str, left: str, right: str) -> Switch:
    return Switch(name=name, database={"L": {feature: (left,)}, "R": {feature: (right,)}})


PAPER_SWITCHES = (
    _wals("S", "82A", "1", "2"),
    _wals("VP", "83A", "1", "2"),
    Switch(name="Comp", in_name=False, follows="VP"),
    _wals("PP", "85A", "1", "2"),
    _wals("NP", "87A", "1", "2"),
    _wals("Rel", "90A", "2", "1"),
    _wals("Case", "51A", "1", "2"),
)


@dataclass(frozen=True)
class Orders:
    """The orders (values of the named switches) and variants (values of the others) of a grammar."""

    switches: tuple[Switch, ...]

    @cached_property
    def named(self) -> tuple[Switch, ...]:
        return tuple(switch for switch in self.switches if switch.in_name)

    @cached_property
    def unnamed(self) -> tuple[Switch, ...]:
        return tuple(switch for switch in self.switches if not switch.in_name)

    @cached_property
    def differ_in_length(self) -> bool:
        """Whether some languages drop words. They then compare by bits a sentence, and never by bits a word."""
        return any(switch.drops_words for switch in self.switches)

    @cached_property
    def values(self) -> dict[str, tuple[str, ...]]:
        """The named switches' values in each order."""
        return _combinations(self.named, "default")

    @cached_property
    def variants(self) -> dict[str, tuple[str, ...]]:
        """The unnamed switches' values in each variant."""
        return _combinations(self.unnamed, NO_VARIANT)

    @cached_property
    def names(self) -> list[str]:
        return list(self.values)

    @cached_property
    def indices(self) -> list[tuple[int, ...]]:
        """For each order, the place of its value in each named switch."""
        return list(product(*(range(len(switch.values)) for switch in self.named)))

    def order(self, typed: str) -> str:
        """The order's name, from any letter case."""
        if name := self._by_folded_name.get(typed.strip().casefold()):
            return name
        switches = ", ".join(f"{switch.name} ({'/'.join(switch.values)})" for switch in self.named)
        meaning = (
            f"one value for each of {switches}, as in {self.names[0]}"
            if self.named
            else "only 'default' here"
        )
        raise InputError(f"unknown order {typed!r}: an order is {meaning}")

    def variant(self, typed: str | None, order: str) -> str:
        """The variant's name, from any letter case. By default, each unnamed switch copies the one that it follows."""
        if typed is None:
            chosen = dict(
                zip((switch.name for switch in self.named), self.values[order], strict=True)
            )
            followed = [(switch, chosen.get(switch.follows or "")) for switch in self.unnamed]
            wanted = tuple(
                value if value in switch.values else switch.values[0] for switch, value in followed
            )
            return next(name for name, values in self.variants.items() if values == wanted)
        for name in self.variants:
            if name.casefold() == typed.strip().casefold():
                return name
        choice = (
            f"choose from {', '.join(self.variants)}"
            if self.unnamed
            else "this grammar has no such switch"
        )
        raise InputError(f"unknown comp {typed!r}: {choice}")

    def setting(self, order: str, variant: str | None = None) -> dict[str, str]:
        """Every switch's value in one language."""
        order = self.order(order)
        values = self.values[order] + self.variants[self.variant(variant, order)]
        return {
            switch.name: value
            for switch, value in zip(self.named + self.unnamed, values, strict=True)
        }

    def same_length_groups(
        self, languages: Iterable[tuple[str, str]]
    ) -> list[list[tuple[str, str]]]:
        """These orders and variants in groups that agree in every switch that drops words."""
        dropping = [switch.name for switch in self.switches if switch.drops_words]
        groups: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        for language in languages:
            groups.setdefault(tuple(self.setting(*language)[name] for name in dropping), []).append(
                language
            )
        return list(groups.values())

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.values}


def _combinations(switches: Sequence[Switch], default_name: str) -> dict[str, tuple[str, ...]]:
    separator = (
        "" if all(len(value) == 1 for switch in switches for value in switch.values) else "-"
    )
    combinations = product(*(switch.values for switch in switches))
    return {separator.join(values) or default_name: values for values in combinations}
