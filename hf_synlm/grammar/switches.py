"""Word-order switches, and the names of the languages that their values make.

The values of most switches make up the name of an order, such as `LRRRRL`. Those of the others make
a variant. Users know the variant as `comp`, because in the word-order study it is the value of just
one switch: that of the complementiser.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from hf_synlm.io.documents import Schema
from hf_synlm.io.errors import InputError

# The name of the only variant of a grammar whose switches are all part of its orders' names.
NO_VARIANT = "-"
# The children that a rule keeps, in their new order. Each is its position in the rule as written.
Arrangement = tuple[int, ...]


class Switch(Schema):
    """A choice of order for the children of some rules, such as verb before or after object.

    Attributes:
        name: The name by which rules refer to the switch.
        values: The names of the choices. By default, L is the order as written and R its reverse.
        roles: The roles that it orders, such as S, V and O. A role is a label that a rule gives to
            a child. Without roles, it orders children by their position.
        permutations: For each value, the indices of the roles or positions that it keeps, in their
            new order. If this is None, there are two values: as written, and reversed.
        mixtures: The values that stand for a random choice among other values, each with the
            probabilities of those. A mixture's permutation is empty.
        in_name: Whether the switch is part of an order's name. If it is not, studies average over
            its values.
        follows: For a switch outside the names, the switch whose value it copies by default.
        database: For each value and each feature of a typological database, the codes that count
            as that value. In WALS, for example, code 1 of the feature 83A is object before verb.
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
        """The values that each give one order, which are all but the mixtures."""
        return [value for value in self.values if value not in self.mixtures]

    @property
    def positions(self) -> int | None:
        """How many children its rules must have, or None if it does not list their positions."""
        if self.roles or not self.permutations:
            return None
        return max(map(len, self.permutations))  # all have this length, except a mixture's

    @property
    def drops_words(self) -> bool:
        """Whether some value leaves out a role."""
        return any(map(self.dropped_roles, self.fixed_values))

    def dropped_roles(self, value: str) -> frozenset[str]:
        """Return the roles that a fixed `value` leaves out."""
        kept = self.permutations[self.values.index(value)] if self.permutations else ()
        return frozenset(role for index, role in enumerate(self.roles) if index not in kept)

    def mixture(self, value: str) -> dict[str, float]:
        """Return the fixed values that a `value` stands for, with their probabilities."""
        return self.mixtures.get(value, {value: 1.0})

    def arrangement(self, value: str, children: int, roles: Sequence[str] = ()) -> Arrangement:
        """Return how a value rearranges the children of a rule.

        Args:
            value: One of the fixed values.
            children: How many children the rule has.
            roles: The roles of those children, if the switch orders roles.

        Returns:
            The written positions of the children that are kept, in their new order.
        """
        index = self.values.index(value)
        if self.permutations is None:
            as_written = tuple(range(children))
            return as_written[::-1] if index else as_written
        if not self.roles:
            return self.permutations[index]
        kept = (self.roles[role_index] for role_index in self.permutations[index])
        # A rule need not have every role. An intransitive clause, for one, has no O.
        return tuple(roles.index(role) for role in kept if role in roles)


def _wals(name: str, feature: str, l_code: str, r_code: str) -> Switch:
    """Return a switch whose values L and R match two codes of a feature in the atlas WALS."""
    return Switch(name=name, database={"L": {feature: (l_code,)}, "R": {feature: (r_code,)}})


# The switches of Kuribayashi et al. (2024), which a `.gr` grammar file numbers from 1 to 7.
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
    """The languages that a grammar's `switches` can make.

    An order gives a value to each switch that has `in_name` set, and is named by those values, as
    in `LRRRRL`. A variant gives a value to each other switch. A language is an order and a variant.
    """

    switches: tuple[Switch, ...]

    @cached_property
    def named(self) -> tuple[Switch, ...]:
        """The switches whose values make up an order's name."""
        return tuple(switch for switch in self.switches if switch.in_name)

    @cached_property
    def of_variant(self) -> tuple[Switch, ...]:
        """The switches whose values make up a variant's name."""
        return tuple(switch for switch in self.switches if not switch.in_name)

    @cached_property
    def differ_in_length(self) -> bool:
        """Whether some languages drop words, so that costs per word cannot be compared."""
        return any(switch.drops_words for switch in self.switches)

    @cached_property
    def values_by_name(self) -> dict[str, tuple[str, ...]]:
        """The values of the named switches, by the name of each order."""
        return _combinations(self.named, "default")

    @cached_property
    def variants(self) -> dict[str, tuple[str, ...]]:
        """The values of the unnamed switches, by the name of each variant."""
        return _combinations(self.of_variant, NO_VARIANT)

    @cached_property
    def names(self) -> list[str]:
        """The names of all orders. The value of the last switch varies fastest."""
        return list(self.values_by_name)

    @cached_property
    def indices(self) -> list[tuple[int, ...]]:
        """For each order, the index of its value in each named switch."""
        return list(product(*(range(len(switch.values)) for switch in self.named)))

    def order(self, typed: str) -> str:
        """Return the order that the user `typed`, in any letter case, or refuse an unknown one."""
        name = self._by_casefolded_name.get(typed.strip().casefold())
        if name:
            return name
        meaning = "only 'default' here"
        if self.named:
            switches = [f"{switch.name} ({'/'.join(switch.values)})" for switch in self.named]
            meaning = f"one value for each of {', '.join(switches)}, as in {self.names[0]}"
        raise InputError(f"unknown order {typed!r}: an order is {meaning}")

    def variant(self, typed: str | None, order: str) -> str:
        """Return the variant that the user `typed`, in any letter case, or refuse an unknown one.

        If `typed` is None, each unnamed switch copies the switch that it `follows`, as that is set
        in `order`. If it follows none, or lacks that value, it takes its own first value.
        """
        if typed is None:
            return self._default_variant(order)
        for name in self.variants:
            if name.casefold() == typed.strip().casefold():
                return name
        if not self.of_variant:
            raise InputError(f"unknown comp {typed!r}: this grammar has no such switch")
        raise InputError(f"unknown comp {typed!r}: choose from {', '.join(self.variants)}")

    def setting(self, order: str, variant: str | None = None) -> dict[str, str]:
        """Return the value of every switch, by name, in the language of `order` and `variant`."""
        order = self.order(order)
        values = self.values_by_name[order] + self.variants[self.variant(variant, order)]
        names = [switch.name for switch in self.named + self.of_variant]
        return dict(zip(names, values, strict=True))

    def same_length_groups(
        self, languages: Iterable[tuple[str, str]]
    ) -> list[list[tuple[str, str]]]:
        """Group the `languages`, each an order and a variant, by the words that they drop.

        The languages of a group agree in every switch that can drop words.
        """
        dropping = [switch.name for switch in self.switches if switch.drops_words]
        groups: dict[tuple[str, ...], list[tuple[str, str]]] = {}
        for language in languages:
            key = tuple(self.setting(*language)[name] for name in dropping)
            groups.setdefault(key, []).append(language)
        return list(groups.values())

    def _default_variant(self, order: str) -> str:
        names = [switch.name for switch in self.named]
        chosen = dict(zip(names, self.values_by_name[order], strict=True))
        wanted = []
        for switch in self.of_variant:
            followed = chosen.get(switch.follows or "")
            wanted.append(followed if followed in switch.values else switch.values[0])
        return next(name for name, values in self.variants.items() if values == tuple(wanted))

    @cached_property
    def _by_casefolded_name(self) -> dict[str, str]:
        return {name.casefold(): name for name in self.values_by_name}


def _combinations(switches: Sequence[Switch], default_name: str) -> dict[str, tuple[str, ...]]:
    """Return every combination of the switches' values, by a name such as LRL or SOV-case.

    If there are no switches, the one empty combination is called `default_name`.
    """
    single_letters = all(len(value) == 1 for switch in switches for value in switch.values)
    separator = "" if single_letters else "-"
    combinations = product(*(switch.values for switch in switches))
    return {separator.join(values) or default_name: values for values in combinations}
