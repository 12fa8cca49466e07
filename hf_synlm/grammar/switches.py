"""Switches, and the names of the languages that their values make."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from hf_synlm.io.documents import Schema
from hf_synlm.io.errors import InputError

NO_VARIANT = "-"


class Switch(Schema):
    """A choice of order for the children of some rules.

    Without `permutations` there are two values: the rule as written, and reversed. `database` gives, for each
    value, the codes that a language must have in each feature. A switch with `in_name` off is not part of an
    order's name: studies average over it, and datasets let it copy the switch that it `follows`.
    """

    name: str
    values: tuple[str, ...] = ("L", "R")
    permutations: tuple[tuple[int, ...], ...] | None = None
    in_name: bool = True
    follows: str | None = None
    database: dict[str, dict[str, tuple[str, ...]]] = {}  # noqa: RUF012

    def permutation(self, value: str, children: int) -> tuple[int, ...]:
        """The written position of the child that goes in each place."""
        index = self.values.index(value)
        if self.permutations is not None:
            return self.permutations[index]
        return tuple(range(children))[:: -1 if index else 1]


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
        meaning = f"one value for each of {switches}, as in {self.names[0]}" if self.named else "only 'default' here"
        raise InputError(f"unknown order {typed!r}: an order is {meaning}")

    def variant(self, typed: str | None, order: str) -> str:
        """The variant's name, from any letter case. By default, each unnamed switch copies the one that it follows."""
        if typed is None:
            chosen = dict(zip((switch.name for switch in self.named), self.values[order], strict=True))
            followed = [(switch, chosen.get(switch.follows or "")) for switch in self.unnamed]
            wanted = tuple(value if value in switch.values else switch.values[0] for switch, value in followed)
            return next(name for name, values in self.variants.items() if values == wanted)
        for name in self.variants:
            if name.casefold() == typed.strip().casefold():
                return name
        choice = f"choose from {', '.join(self.variants)}" if self.unnamed else "this grammar has no such switch"
        raise InputError(f"unknown comp {typed!r}: {choice}")

    def setting(self, order: str, variant: str | None = None) -> dict[str, str]:
        """Every switch's value in one language."""
        order = self.order(order)
        values = self.values[order] + self.variants[self.variant(variant, order)]
        return {switch.name: value for switch, value in zip(self.named + self.unnamed, values, strict=True)}

    @cached_property
    def _by_folded_name(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.values}


def _combinations(switches: Sequence[Switch], default_name: str) -> dict[str, tuple[str, ...]]:
    separator = "" if all(len(value) == 1 for switch in switches for value in switch.values) else "-"
    combinations = product(*(switch.values for switch in switches))
    return {separator.join(values) or default_name: values for values in combinations}
