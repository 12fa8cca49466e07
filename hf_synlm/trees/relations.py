"""The table that says, for each dependency relation, how near its head it stands and which switch moves it."""

import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.grammar.switches import PAPER_SWITCHES, Orders, Switch
from hf_synlm.io import limits
from hf_synlm.io.cells import folded, is_missing
from hf_synlm.io.errors import error_at
from hf_synlm.io.tables import Table, read_columns

BEFORE, ATTESTED, AFTER = -1, 0, 1
OTHERS = "*"
ATTESTED_ORDER = "attested"  # every dependent on its own side
_SIDES = {"before": BEFORE, "after": AFTER}
_OTHERS_LAYER = 2
_MOST_ROLES = 127  # a node's role is a byte
_BUILT_IN = Path(__file__).with_name("relations.csv")
_PAPER_NAMES = {switch.name.casefold(): switch.name for switch in PAPER_SWITCHES}


class Role(NamedTuple):
    """How a dependent is placed: its layer (lower is nearer the head), its switch, and its side under the value L."""

    layer: float
    switch: str = ""
    side: int = ATTESTED


@dataclass(frozen=True)
class Relations:
    """The role of each relation, and under `*` of all others. `path` is None for the built-in table."""

    by_name: dict[str, Role]
    path: str | Path | None = None

    @classmethod
    def one_role_each(cls, relations: Iterable[str], source: object) -> "Relations":
        """A table that keeps all these relations apart, and has no switches. Its roles are in the order of its rows."""
        names = sorted({OTHERS, *filter(None, relations)})
        if len(names) > _MOST_ROLES:
            cause = f"it has {len(names) - 1} relations, subtypes counted, and the limit is {_MOST_ROLES - 1}"
            raise error_at(source, None, cause)
        return cls({name: Role(layer) for layer, name in enumerate(names)})

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        return tuple(sorted(set(self.by_name.values())))

    @cached_property
    def orders(self) -> Orders:
        """The orders that the switches make. The paper's switches come first, with their WALS features."""
        used = dict.fromkeys(role.switch for role in self.by_name.values() if role.switch)
        known = [switch for switch in PAPER_SWITCHES if switch.name in used]
        return Orders(
            (*known, *(Switch(name=name) for name in used if name.casefold() not in _PAPER_NAMES))
        )

    def row_for(self, relation: str) -> str:
        return listed_as(relation, self.by_name)

    def role_index(self, relation: str) -> int:
        return self.roles.index(self.by_name[self.row_for(relation)])

    @cached_property
    def layers(self) -> Ints:
        """Each role's layer, as a rank."""
        return np.unique([role.layer for role in self.roles], return_inverse=True)[1]

    def sides(self, setting: Mapping[str, str]) -> Ints:
        """Where each role's dependents stand in one language."""
        return np.array(
            [-role.side if setting.get(role.switch) == "R" else role.side for role in self.roles]
        )


def listed_as(relation: str, listed: Container[str]) -> str:
    """The row of a table that a relation falls under: itself, or else `obl` for `obl:tmod`, or else `*`."""
    while relation and relation not in listed:
        relation = relation.rpartition(":")[0]
    return relation or OTHERS


def read_relations(path: str | Path | None = None) -> Relations:
    table = read_columns(path or _BUILT_IN, "relation", "layer", "switch", "side")
    by_name: dict[str, Role] = {}
    spellings = dict(_PAPER_NAMES)
    for row, layer in enumerate(table.numbers("layer")):
        role = _role(table, row, layer, spellings)
        names = re.findall(r"[^\s,;]+", folded(table.texts("relation")[row]))
        if not names:
            raise table.error(row, "the relation is empty")
        for name in names:
            if by_name.setdefault(name, role) != role:
                raise table.error(row, f"the relation {name} is given twice, and differently")
    relations = Relations({OTHERS: Role(float(_OTHERS_LAYER))} | by_name, path)
    if len(relations.roles) > _MOST_ROLES:
        raise error_at(
            table.path,
            None,
            f"the combinations of layer, switch and side pass the limit of {_MOST_ROLES}",
        )
    if 2 ** len(relations.orders.switches) > limits.LANGUAGES:
        raise error_at(
            table.path,
            None,
            f"its switches make more than the limit of {limits.LANGUAGES:,} languages",
        )
    return relations


def _role(table: Table, row: int, layer: float, spellings: dict[str, str]) -> Role:
    switch, side = table.texts("switch")[row], folded(table.texts("side")[row])
    if not np.isfinite(layer):
        raise table.error(row, f"the layer must be a number, not {layer}")
    if is_missing(switch) or switch == "_":
        if side in _SIDES:
            raise table.error(
                row, f"the side {side} needs a switch; a relation without one keeps its own side"
            )
        return Role(layer)
    if side not in _SIDES:
        raise table.error(
            row, f"the side must say where {switch}'s value L puts the dependent: before or after"
        )
    return Role(layer, spellings.setdefault(folded(switch), switch), _SIDES[side])
