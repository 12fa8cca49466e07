"""Read and check the `switches` section of a YAML grammar, for `yaml_format`.

A switch decides the order of some rules' children. Each of its values lists those children by
position (`SVO: [1, 3, 2]`) or by role (`SVO: [S, V, O]`), or is a mixture, which chooses among
other values at random (`free: {SOV: 1, SVO: 1}`). A switch with just two names reverses its rules.

A role is a name that a rule gives to one of its children. A fixed value is any but a mixture.
"""

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Any

from hf_synlm.grammar.likely_mistakes import MistakeLog
from hf_synlm.grammar.pcfg import Rule
from hf_synlm.grammar.switches import Switch
from hf_synlm.io import limits
from hf_synlm.io.documents import Schema
from hf_synlm.io.errors import InputError, error_at, some

# A weight, as a pattern. The file's numbers are read as text.
WEIGHT = r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"


class SwitchEntry(Schema):
    """A switch as a file writes it. What is left out is inherited from the base grammar.

    Attributes:
        values: Two names, or a mapping that gives each name a list of roles, a list of positions,
            or the weights of a mixture. The word `all` stands for every order of `roles`.
        roles: The roles that `values: all` orders.
        in_name: Whether the switch is part of an order's name.
        follows: The switch whose value it copies by default, if `in_name` is false.
        database: Each value's codes in a typological database, by feature. It may instead be the
            name of one feature, whose codes are the values themselves.
        renames: A switch of the base grammar, whose rules this one takes over.
    """

    values: list[str] | dict[str, Any] | str | None = None
    roles: list[str] | None = None
    in_name: bool | None = None
    follows: str | None = None
    database: dict[str, dict[str, str | list[str]]] | str | None = None
    renames: str | None = None


class SwitchReader:
    """A reader that turns the entries of one file into switches.

    Args:
        entries: The file's switches, by name.
        source: The file's name, for messages.
        lines: The line of each key in the file, by the keys that lead to it.
        mistakes: The log in which warnings are recorded.
    """

    def __init__(
        self,
        entries: Mapping[str, SwitchEntry],
        source: str,
        lines: Mapping[Any, int],
        mistakes: MistakeLog,
    ) -> None:
        self._entries = entries
        self._source = source
        self._lines = lines
        self._mistakes = mistakes

    def merged(self, inherited: Sequence[Switch]) -> tuple[tuple[Switch, ...], dict[str, str]]:
        """Apply this file's entries to the switches that are `inherited` from its base.

        Returns:
            All the switches, and a mapping from each one's old name to its new name.
        """
        switches = {switch.name: switch for switch in inherited}  # a renamed one keeps its old key
        described_by: dict[str, str] = {}  # for each key, the name of its entry
        for name, entry in self._entries.items():
            if entry.renames and entry.renames not in switches:
                raise self._error(name, f"renames {entry.renames}, which the base grammar lacks")
            key = entry.renames or name
            if key in described_by:
                cause = f"both describe the switch {key}; join them, or choose another name"
                raise error_at(
                    self._source, self._line(name), f"{described_by[key]} and {name} {cause}"
                )
            described_by[key] = name
            # A renamed switch means something else, so it inherits nothing.
            switch = Switch(name=name) if entry.renames else switches.get(key, Switch(name=name))
            switches[key] = self._updated(switch, entry)
        names = [switch.name for switch in switches.values()]
        if len(set(names)) < len(names):
            repeated = max(names, key=names.count)
            raise error_at(self._source, self._line(repeated), f"two switches are named {repeated}")
        for name, entry in self._entries.items():
            if entry.follows and entry.follows not in names:
                raise self._error(name, f"follows {entry.follows}, which is not declared")
        for switch in switches.values():
            # A key that is no longer a name belongs to a switch that was renamed.
            if switch.follows in switches and switch.follows not in names:
                new_name = switches[switch.follows].name
                cause = (
                    f"renames {switch.follows}, so {switch.name} follows no switch and takes "
                    f"its own first value; add `{switch.name}: {{follows: {new_name}}}`"
                )
                self._warn(new_name, cause)
        return tuple(switches.values()), {key: switch.name for key, switch in switches.items()}

    def check_use(self, switches: Sequence[Switch], rules: Sequence[Rule]) -> None:
        """Check this file's entries against the grammar's final `switches` and `rules`.

        A role that seems misspelt is refused, and a key that has no effect gets a warning.
        """
        by_name = {switch.name: switch for switch in switches}
        for name, entry in self._entries.items():
            switch = by_name[name]
            self._check_roles(switch, rules)
            followed = by_name.get(entry.follows or "")
            if followed and switch.in_name:
                cause = "is part of the orders' names, so `follows` does nothing"
                self._warn(name, f"{cause}; add `in_name: false`")
            elif followed and not (followed.in_name and set(followed.values) <= set(switch.values)):
                cause = (
                    "can follow only a switch in the orders' names whose values it has; "
                    "otherwise it takes its own first value"
                )
                self._warn(name, cause)
            if entry.database and not switch.in_name:
                self._warn(name, "is not part of the orders' names, so its `database` does nothing")

    def _check_roles(self, switch: Switch, rules: Sequence[Rule]) -> None:
        """Warn of a role that no rule has. If only some values list it, refuse it as misspelt."""
        used = {role for rule in rules if rule.switch == switch.name for role in rule.roles}
        if not used or not used <= set(switch.roles):
            return  # the rules are at fault, and the grammar will say so with a rule's line
        for role in switch.roles:
            if role in used:
                continue
            listed_by = [
                value for value in switch.fixed_values if role not in switch.dropped_roles(value)
            ]
            if listed_by != switch.fixed_values:
                cause = f"has the unknown role {role}: its rules have only {some(sorted(used), 12)}"
                if role in switch.values:
                    cause += f"; a mixture gives weights, as in {{{role}: 1}}"
                raise self._error(switch.name, cause, listed_by[0])
            self._warn(switch.name, f"lists the role {role}, which none of its rules has")

    def _updated(self, switch: Switch, entry: SwitchEntry) -> Switch:
        """Return the switch as the entry changes it. New values void the old orders and codes."""
        name = switch.name
        fields = switch.model_dump()
        fields |= entry.model_dump(include={"in_name", "follows"}, exclude_none=True)
        values = self._values(name, entry)
        if values is not None:
            # Without permutations, the first value keeps a rule and the second reverses it.
            fields |= {"values": tuple(values), "roles": (), "permutations": None}
            fields |= {"mixtures": {}, "database": {}}
        if isinstance(values, dict):
            fields["mixtures"] = self._mixtures(name, values)
            fields |= self._orders(name, values)
        if len(fields["values"]) > 2 and fields["permutations"] is None:
            cause = "has over two values, so each needs an order, as in SVO: [S, V, O]"
            raise self._error(name, cause)
        if entry.database is not None:
            fields["database"] = self._database(name, entry.database, fields["values"])
        return Switch(**fields)

    def _values(self, name: str, entry: SwitchEntry) -> list[str] | dict[str, Any] | None:
        """Return the entry's values, with `all` written out."""
        values = entry.values
        if isinstance(values, str) and values.lower() == "all":
            return self._every_order(name, entry.roles or [])
        if isinstance(values, str):
            raise self._error(name, f"has the values {values!r}; write a list, a mapping, or all")
        if entry.roles is not None:
            raise self._error(name, "lists `roles`, which goes only with `values: all`")
        if values is None:
            return None
        if not _are_several_and_different(values) or not all(map(str.isalnum, values)):
            raise self._error(name, "needs two or more different values, of letters and digits")
        return values

    def _every_order(self, name: str, roles: list[str]) -> dict[str, list[str]]:
        if not _are_several_and_different(roles) or not all(map(str.isidentifier, roles)):
            cause = "has `values: all`, so it needs different roles, as in roles: [Dem, Num, A, N]"
            raise self._error(name, cause)
        if math.factorial(len(roles)) > limits.LANGUAGES:
            cause = f"has {len(roles)} roles, whose orders are over the limit"
            raise self._error(name, f"{cause} of {limits.LANGUAGES:,} languages")
        return {"-".join(order): list(order) for order in itertools.permutations(roles)}

    def _database(
        self, name: str, written: Mapping[str, Any] | str, values: Sequence[str]
    ) -> dict[str, dict[str, list[str]]]:
        """Return the codes that a language must have, by value and feature."""
        if isinstance(written, str):
            return {value: {written: [value]} for value in values}
        if written and (set(written) != set(values) or not all(written.values())):
            cause = f"has a database, which needs codes for each of {', '.join(values)}"
            raise self._error(name, cause)
        return {
            value: {
                feature: [codes] if isinstance(codes, str) else codes
                for feature, codes in features.items()
            }
            for value, features in written.items()
        }

    def _orders(self, name: str, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return a switch's fields `roles` and `permutations`, from the lists under its values.

        Each value's permutation lists its children by their index in the roles, or by their place
        from 0. That of a mixture is empty.
        """
        orders = {value: order for value, order in values.items() if not isinstance(order, dict)}
        for value, order in orders.items():
            if not isinstance(order, list) or not all(isinstance(role, str) for role in order):
                cause = (
                    "must be a list like [S, V, O] or [1, 3, 2], "
                    "or a mixture of values like {SOV: 1, SVO: 1}"
                )
                raise self._error(name, cause, value)
            if not order:
                raise self._error(name, "keeps no child, so its rules would be left empty", value)
        listed = [role for order in orders.values() for role in order]
        by_position = any(role.isdecimal() for role in listed)
        if by_position:
            first_order = next(iter(orders.values()))
            roles = [str(place + 1) for place in range(len(first_order))]
        else:
            roles = list(dict.fromkeys(listed))
        for value, order in orders.items():
            if by_position and sorted(order) != sorted(roles):
                cause = (
                    "must list the same children 1, 2, … once each, as every value must; "
                    "only roles can be dropped"
                )
                raise self._error(name, cause, value)
            for role in order:
                if not (by_position or role.isidentifier()):
                    cure = "list the roles, and put commas between them, as in [S, V]"
                    raise self._error(name, f"has {role!r}, which is not a role; {cure}", value)
                if order.count(role) > 1:
                    raise self._error(name, f"has the role {role} twice", value)
        permutations = [[roles.index(role) for role in orders.get(value, ())] for value in values]
        return {"roles": () if by_position else roles, "permutations": permutations}

    def _mixtures(self, name: str, values: Mapping[str, Any]) -> dict[str, dict[str, float]]:
        """Return the probabilities of the fixed values in each mixture.

        A mixture may contain other mixtures, which are multiplied out.
        """
        written = {value: weights for value, weights in values.items() if isinstance(weights, dict)}
        for value, weights in written.items():
            if not weights:
                raise self._error(name, "mixes no values", value)
            for other, weight in weights.items():
                if other not in values:
                    cause = f"mixes in {other}, which is none of the values {some(values, 12)}"
                    raise self._error(name, cause, value)
                is_number = isinstance(weight, str) and re.fullmatch(WEIGHT, weight)
                # The bounds guard the sums and shares below against overflow and underflow.
                if not (is_number and 1e-20 <= float(weight) <= 1e20):
                    cause = f"needs a positive weight for {other}, as in {{{other}: 1}}"
                    raise self._error(name, cause, value)
        try:
            parts_first = list(TopologicalSorter(written).static_order())
        except CycleError as error:
            _, backward_cycle = error.args
            cycle = backward_cycle[::-1]
            cause = f"is a mixture that refers to itself ({' → '.join(cycle)})"
            raise self._error(name, cause, cycle[0]) from None
        mixtures: dict[str, dict[str, float]] = {}
        for value in parts_first:
            if value not in written:  # the sorter lists the fixed values too
                continue
            total = math.fsum(map(float, written[value].values()))
            shares: dict[str, float] = defaultdict(float)
            for other, weight in written[value].items():
                for fixed, share in mixtures.get(other, {other: 1.0}).items():
                    shares[fixed] += share * float(weight) / total
            mixtures[value] = {fixed: shares[fixed] for fixed in values if fixed in shares}
        return {value: mixtures[value] for value in written}

    def _line(self, name: str, value: str | None = None) -> int | None:
        """Return the line of a switch's value, or else that of the switch."""
        switch_line = self._lines.get(("switches", name))
        return self._lines.get(("switches", name, "values", value), switch_line)

    def _error(self, name: str, cause: str, value: str | None = None) -> InputError:
        subject = f"the value {value} of the switch {name}" if value else f"the switch {name}"
        return error_at(self._source, self._line(name, value), f"{subject} {cause}")

    def _warn(self, name: str, cause: str) -> None:
        self._mistakes.add(self._line(name), f"the switch {name}", cause)


def _are_several_and_different(names: Collection[str]) -> bool:
    """Return whether there are two or more `names`, which differ in more than letter case."""
    return len(names) >= 2 and len({name.casefold() for name in names}) == len(names)
