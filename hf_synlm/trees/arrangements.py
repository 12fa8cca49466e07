"""How one language arranges the children of each node: their order, and which of them it drops."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Array, Bools, Ints, Sequences
from hf_synlm.grammar.pcfg import RolePattern
from hf_synlm.grammar.switches import Switch

AS_WRITTEN, REVERSED, PERMUTED = 0, 1, 2


class Arrangements(NamedTuple):
    """A table of arrangements, and `of_node`, each node's entry in it. The last entry serves nodes with no switch.

    A PERMUTED entry lists the written positions of all the children in `orders`. It keeps the first `kept` of them.
    """

    of_node: Ints
    modes: Ints
    orders: Sequences
    kept: list[int]

    def dropped_nodes(self, sizes: Ints) -> Bools | None:
        """Whether each node is in a dropped phrase, or None if no entry drops a child."""
        dropping = np.flatnonzero(self.orders.lengths > self.kept)
        if not len(dropping):
            return None
        depth_change = np.zeros(len(sizes) + 1, np.int32)
        for entry in dropping:
            dropped, child = (
                self.orders[entry][self.kept[entry] :],
                np.flatnonzero(self.of_node == entry) + 1,
            )
            for position in range(dropped.max() + 1):
                if position in dropped:
                    depth_change[child] += 1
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
    """The arrangements of a language. Each node of a mixture takes the value that its draw, from 0 to 1, falls on."""
    mixtures = [switches[switch].mixture(setting[switches[switch].name]) for switch, _ in patterns]
    # Entry i is pattern i under its first value, so without mixtures a node's entry is its pattern.
    entries = [
        (pattern, next(iter(mixture))) for pattern, mixture in zip(patterns, mixtures, strict=True)
    ]
    of_node = node_patterns
    if (count := sum(map(len, mixtures))) > len(patterns):
        if draws is None:
            raise ValueError("a mixture of orders needs trees that were sampled from its grammar")
        of_node = node_patterns.astype(np.min_scalar_type(-count - 1))
        for index, mixture in enumerate(mixtures):
            if others := list(mixture)[1:]:
                choices = np.array([index, *range(len(entries), len(entries) + len(others))])
                entries += [(patterns[index], value) for value in others]
                nodes = np.flatnonzero(node_patterns == index)
                of_node[nodes] = choices[
                    np.cumsum(list(mixture.values()))[:-1].searchsorted(draws[nodes], "right")
                ]

    modes, orders, kept = np.zeros(len(entries) + 1, np.int8), [], []
    for index, ((switch_index, roles), value) in enumerate(entries):
        switch, order = switches[switch_index], []
        if switch.permutations is None:
            modes[index] = REVERSED if switch.values.index(value) else AS_WRITTEN
        else:
            modes[index], order = PERMUTED, list(switch.arrangement(value, len(roles), roles))
        kept.append(len(order))
        orders.append(order + [position for position in range(len(roles)) if position not in order])
    return Arrangements(of_node, modes, Sequences.of(orders), kept)
