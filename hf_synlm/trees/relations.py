"""The table of how near its head each dependency relation stands, and which switch moves it.

With it a treebank can be put into the word orders of the word-order study. A switch is a choice
between L and R. For example, the switch VP puts objects before the verb (L) or after it (R).
"""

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

# The side of its head on which a dependent stands. ATTESTED is wherever the treebank has it.
BEFORE, ATTESTED, AFTER = -1, 0, 1
# The name that stands for every relation that a table does not list.
OTHERS = "*"
# The name of the order in which every dependent keeps its attested side.
ATTESTED_ORDER = "attested"
_SIDES = {"before": BEFORE, "after": AFTER}
# The layer of `*` in the built-in table. A user's table without a row for `*` gets it too.
_OTHERS_LAYER = 2
_MOST_ROLES = 127  # a node's role is a byte
_BUILT_IN = Path(__file__).with_name("relations.csv")
_PAPER_NAMES = {switch.name.casefold(): switch.name for switch in PAPER_SWITCHES}


class Role(NamedTuple):
    """How a dependent is placed.

    Attributes:
        layer: How near the head it stands. A lower layer is nearer.
        switch: The switch that decides its side, or the empty string.
        side: Its side when that switch has the value L. The value R gives it the other side.
    """

    layer: float
    switch: str = ""
    side: int = ATTESTED


@dataclass(frozen=True)
class Relations:
    """A table of dependency relations.

    Attributes:
        by_name: The role of each relation, and under `*` that of all other relations.
        path: The user's file, or None if the table was not read from one.
    """

    by_name: dict[str, Role]
    path: str | Path | None = None

    @classmethod
    def one_role_each(cls, relations: Iterable[str], source: object) -> "Relations":
        """Make a table without switches, in which each of the `relations` has a role of its own.

        Its `roles` are in the same order as its names. `source` names the treebank in messages.
        """
        names = sorted({OTHERS, *filter(None, relations)})
        if len(names) > _MOST_ROLES:  # one of them is `*`, which the message does not count
            cause = (
                f"it has {len(names) - 1} relations, counting subtypes, "
                f"and the limit is {_MOST_ROLES - 1}"
            )
            raise error_at(source, None, cause)
        # The layers serve only to keep the roles apart. The caller places each relation itself.
        return cls({name: Role(layer) for layer, name in enumerate(names)})

    @cached_property
    def roles(self) -> tuple[Role, ...]:
        """The different roles, sorted. The nodes of dependency trees hold indices into this."""
        return tuple(sorted(set(self.by_name.values())))

    @cached_property
    def orders(self) -> Orders:
        """The word orders that the switches make.

        A switch named like one of `PAPER_SWITCHES`, those of Kuribayashi et al. (2024), is that
        switch, so its values match the same languages in the atlas WALS. These switches come first
        in an order's name.
        """
        used = dict.fromkeys(role.switch for role in self.by_name.values() if role.switch)
        known = [switch for switch in PAPER_SWITCHES if switch.name in used]
        others = [Switch(name=name) for name in used if name.casefold() not in _PAPER_NAMES]
        return Orders((*known, *others))

    def row_for(self, relation: str) -> str:
        """Return the name under which the table lists a `relation`."""
        return listed_as(relation, self.by_name)

    def role_index(self, relation: str) -> int:
        """Return the index in `roles` of the role of a `relation`."""
        return self.roles.index(self.by_name[self.row_for(relation)])

    @cached_property
    def layers(self) -> Ints:
        """[roles] The rank of each role's layer, from 0 for the nearest."""
        _, ranks = np.unique([role.layer for role in self.roles], return_inverse=True)
        return ranks

    def sides(self, setting: Mapping[str, str]) -> Ints:
        """Return the side of each role in the language that has this `setting` of the switches."""
        sides = [
            -role.side if setting.get(role.switch) == "R" else role.side for role in self.roles
        ]
        return np.array(sides)


def listed_as(relation: str, listed: Container[str]) -> str:
    """Return the `listed` name that covers a `relation`.

    For `obl:tmod`, that is `obl:tmod` itself if it is listed, or else `obl`, or else `*`.
    """
    while relation and relation not in listed:
        relation = relation.rpartition(":")[0]
    return relation or OTHERS


def read_relations(path: str | Path | None = None) -> Relations:
    """Read the table of relations at `path`, or else the built-in one.

    It has the columns `relation`, `layer`, `switch` and `side`. A row may name several relations.
    """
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
                raise table.error(row, f"the relation {name} is given twice, and the rows disagree")
    relations = Relations({OTHERS: Role(float(_OTHERS_LAYER))} | by_name, path)
    if len(relations.roles) > _MOST_ROLES:
        cause = f"the combinations of layer, switch and side pass the limit of {_MOST_ROLES}"
        raise error_at(table.path, None, cause)
    if 2 ** len(relations.orders.switches) > limits.LANGUAGES:
        cause = f"its switches make more than the limit of {limits.LANGUAGES:,} languages"
        raise error_at(table.path, None, cause)
    return relations


def _role(table: Table, row: int, layer: float, spellings: dict[str, str]) -> Role:
    """Read one row's role.

    The letter case of a switch's name does not count. `spellings` maps each folded name to the
    paper's spelling or else the table's first, and new names are added to it.
    """
    switch = table.texts("switch")[row]
    side = folded(table.texts("side")[row])
    if not np.isfinite(layer):
        raise table.error(row, f"the layer must be a number, not {layer}")
    if is_missing(switch) or switch == "_":
        if side in _SIDES:
            cause = f"the side {side} needs a switch; a relation without one keeps its own side"
            raise table.error(row, cause)
        return Role(layer)
    if side not in _SIDES:
        cause = f"the side must say where {switch}'s value L puts the dependent: before or after"
        raise table.error(row, cause)
    return Role(layer, spellings.setdefault(folded(switch), switch), _SIDES[side])
