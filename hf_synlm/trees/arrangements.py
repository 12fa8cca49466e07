"""How one language arranges the children of each node: their order, and which ones it drops.

`Forest.reordered` asks for this table, and then moves the nodes. It starts from the written order,
which is that of the rules in the grammar's file. Nodes are in preorder, so a node's first child
comes just after it, and its next sibling just after its subtree.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Array, Bools, Ints, Sequences
from hf_synlm.grammar.pcfg import RolePattern
from hf_synlm.grammar.switches import Switch

# What an arrangement does to the children of a node.
AS_WRITTEN, REVERSED, PERMUTED = 0, 1, 2


class Arrangements(NamedTuple):
    """A table of the arrangements that one language uses, and each node's entry in that table.

    Attributes:
        of_node: [nodes] Each node's entry, or -1 for a node without a switch.
        modes: [entries + 1] `AS_WRITTEN`, `REVERSED` or `PERMUTED`. The last serves the entry -1.
        orders: For each permuted entry, the written positions of the children in their new order.
            The children that are dropped come last. For any other entry it is empty.
        kept: [entries] How many of the children in `orders` each entry keeps.
    """

    of_node: Ints
    modes: Ints
    orders: Sequences
    kept: list[int]

    def dropped_nodes(self, sizes: Ints) -> Bools | None:
        """Return whether each node is in a dropped phrase, or None if no entry drops a child.

        Args:
            sizes: [nodes] The size of each node's subtree, in the written order.
        """
        dropping = np.flatnonzero(self.orders.lengths > self.kept)
        if not len(dropping):
            return None
        # Add 1 where a dropped phrase begins and subtract 1 after it, so that a running sum is
        # positive just inside such phrases.
        depth_change = np.zeros(len(sizes) + 1, np.int32)
        for entry in dropping:
            dropped = self.orders[entry][self.kept[entry] :]
            # Step through the children of all the entry's nodes at once, from their first children.
            child = np.flatnonzero(self.of_node == entry) + 1
            for position in range(dropped.max() + 1):
                if position in dropped:
                    depth_change[child] += 1
                    # Nested phrases may end together, and `-=` would count that place only once.
                    np.subtract.at(depth_change, child + sizes[child], np.int32(1))
                child = child + sizes[child]
        return np.cumsum(depth_change[:-1], dtype=np.int32) > 0


def arrangements(
    switches: Sequence[Switch],
    setting: Mapping[str, str],
    patterns: Sequence[RolePattern],
    node_patterns: Ints,
    draws: Array | None,
) -> Arrangements:
    """Work out how a language arranges every node of a forest.

    Args:
        switches: The grammar's switches.
        setting: The language's value of each switch, by name.
        patterns: The ways in which the grammar's rules use the switches. Each has a switch's index
            and the roles of the children, such as S, V and O, or no roles if it orders by position.
        node_patterns: [nodes] Each node's index into `patterns`, or -1.
        draws: [nodes] Random numbers from 0 to 1. Where a value is a mixture (a random choice
            among orders), a node's number chooses its order. Without mixtures, this may be None.
    """
    # A mixture maps fixed values to their probabilities. Any other value maps itself to 1.
    by_switch = [switch.mixture(setting[switch.name]) for switch in switches]
    mixtures = [by_switch[pattern.switch] for pattern in patterns]
    # An entry is a pattern under one fixed value. Entry i is pattern i under its first value, so
    # without mixtures a node's entry is simply its pattern.
    entries = [
        (pattern, next(iter(mixture))) for pattern, mixture in zip(patterns, mixtures, strict=True)
    ]
    of_node = node_patterns
    entry_count = sum(map(len, mixtures))
    if entry_count > len(patterns):
        if draws is None:
            raise ValueError("a mixture of orders needs trees that were sampled from its grammar")
        smallest_signed_type = np.min_scalar_type(-entry_count - 1)
        of_node = node_patterns.astype(smallest_signed_type)
        for index, mixture in enumerate(mixtures):
            others = list(mixture)[1:]
            if not others:
                continue
            choices = np.array([index, *range(len(entries), len(entries) + len(others))])
            entries += [(patterns[index], value) for value in others]
            nodes = np.flatnonzero(node_patterns == index)
            boundaries = np.cumsum(list(mixture.values()))[:-1]
            of_node[nodes] = choices[boundaries.searchsorted(draws[nodes], "right")]

    modes = np.zeros(len(entries) + 1, np.int8)
    orders, kept = [], []
    for index, ((switch_index, roles), value) in enumerate(entries):
        switch = switches[switch_index]
        order = []
        if switch.permutations is None:
            # Such a switch has two values. The first is as written, and the second reversed.
            modes[index] = REVERSED if switch.values.index(value) else AS_WRITTEN
        else:
            modes[index] = PERMUTED
            order = list(switch.arrangement(value, len(roles), roles))
        dropped = [position for position in range(len(roles)) if position not in order]
        kept.append(len(order))
        orders.append(order + dropped)
    return Arrangements(of_node, modes, Sequences.of(orders), kept)
