"""The `switches` of a YAML grammar."""

from collections.abc import Iterator, Mapping, Sequence

from hf_synlm.grammar.switches import Switch
from hf_synlm.io.documents import Schema
from hf_synlm.io.errors import InputError


class SwitchEntry(Schema):
    values: list[str] | dict[str, list[int]] | None = None
    in_name: bool | None = None
    follows: str | None = None
    database: dict[str, dict[str, str | list[str]]] | None = None
    renames: str | None = None


def merged_switches(
    entries: Mapping[str, SwitchEntry], inherited: tuple[Switch, ...]
) -> tuple[tuple[Switch, ...], dict[str, str]]:
    """The switches, and the new name of each inherited one."""
    switches = {switch.name: switch for switch in inherited}
    for name, entry in entries.items():
        if entry.renames and entry.renames not in switches:
            raise InputError(f"the switch {name} renames {entry.renames}, which the base grammar lacks")
        key = entry.renames or name
        # A renamed switch means something else, so it inherits neither codes nor role.
        switches[key] = _updated(Switch(name=name) if entry.renames else switches.get(key, Switch(name=name)), entry)
    names = [switch.name for switch in switches.values()]
    if len(set(names)) < len(names):
        raise InputError(f"two switches are named {max(names, key=names.count)}")
    for name, entry in entries.items():
        if entry.follows and entry.follows not in names:
            raise InputError(f"the switch {name} follows {entry.follows}, which is not declared")
    return tuple(switches.values()), {key: switch.name for key, switch in switches.items()}


def _updated(switch: Switch, entry: SwitchEntry) -> Switch:
    fields = switch.model_dump() | entry.model_dump(include={"in_name", "follows"}, exclude_none=True)
    if entry.values is not None:
        fields |= {"values": tuple(entry.values), "permutations": None, "database": {}}
    if isinstance(entry.values, dict):
        fields["permutations"] = [[place - 1 for place in places] for places in entry.values.values()]
        if any(sorted(places) != list(range(len(fields["permutations"][0]))) for places in fields["permutations"]):
            raise InputError(f"each value of the switch {switch.name} must list the same children 1, 2, … once each")
    values = fields["values"]
    if len({value.casefold() for value in values}) < max(len(values), 2) or not all(map(str.isalnum, values)):
        raise InputError(f"the switch {switch.name} needs two or more different values, of letters and digits")
    if len(values) > 2 and fields["permutations"] is None:
        raise InputError(f"the switch {switch.name} has over two values, so each needs an order, as in SVO: [1, 3, 2]")
    if entry.database is not None:
        if entry.database and (set(entry.database) != set(values) or not all(entry.database.values())):
            raise InputError(f"the database of the switch {switch.name} needs codes for each of {', '.join(values)}")
        fields["database"] = {
            value: {feature: [codes] if isinstance(codes, str) else codes for feature, codes in features.items()}
            for value, features in entry.database.items()
        }
    return Switch(**fields)


def ineffective_switch_keys(
    entries: Mapping[str, SwitchEntry], switches: Sequence[Switch]
) -> Iterator[tuple[str, str]]:
    """The switches with a key that has no effect, and why."""
    by_name = {switch.name: switch for switch in switches}
    for name, entry in entries.items():
        if name not in by_name:  # a later entry renamed it
            continue
        switch, followed = by_name[name], by_name.get(entry.follows or "")
        if followed and switch.in_name:
            yield name, "is part of the orders' names, so `follows` does nothing; add `in_name: false`"
        elif followed and not (followed.in_name and set(followed.values) <= set(switch.values)):
            yield name, "can follow only a switch in the orders' names whose values it has; else it takes its first"
        if entry.database and not switch.in_name:
            yield name, "is not part of the orders' names, so its `database` does nothing"
