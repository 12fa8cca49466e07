"""The ways in which a switch's values may be relabelled.

A test of significance compares a learner's score against typology with its scores when the values
are relabelled (see `relabelling.py`). A map is one such relabelling of one switch.

Most switches allow any permutation of their values. But the values may be orders of the same roles,
as SOV, SVO and VSO are orders of S, O and V. Such values are not interchangeable, since orders that
share neighbours cost any learner about the same. A test that shuffled them freely would pass far
too many learners. So a map of such a switch renames the roles and may reverse every order, which
keeps those likenesses. A value may leave out some roles, so orders can differ in length. A value
may also be a mixture, which picks one of several orders at random.
"""

import math
from collections import Counter
from itertools import permutations
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.grammar.switches import Switch

RoleOrder = tuple[int, ...]  # the indices of the roles that a value keeps, in its order
ValueMap = tuple[int, ...]  # for each value, the index of the value that it becomes
# A value as the orders that it stands for, each with its probability.
_Meaning = frozenset[tuple[RoleOrder, float]]
_DECIMALS = 9  # to which two mixtures' probabilities must agree


class Symmetry(NamedTuple):
    """The maps of a switch's values onto themselves.

    Attributes:
        size: The number of values.
        maps: The maps that are allowed, or None if every permutation of the values is.
    """

    size: int
    maps: tuple[ValueMap, ...] | None = None

    @property
    def count_of_maps(self) -> int:
        """The number of maps."""
        return math.factorial(self.size) if self.maps is None else len(self.maps)

    def every_map(self) -> list[ValueMap]:
        """Return all the maps, with the identity first."""
        return list(permutations(range(self.size)) if self.maps is None else self.maps)

    def sample(self, count: int, random: np.random.RandomState) -> Ints:
        """Draw `count` maps with the generator `random`, and return them as [count, size]."""
        if self.maps is None:
            return random.random_sample((count, self.size)).argsort(1)
        return np.array([self.maps[index] for index in random.randint(len(self.maps), size=count)])


def symmetry_of(switch: Switch) -> Symmetry:
    """Return the maps of the values of a `switch` that a relabelling may use.

    If two of its values order the same roles, these are the maps that rename the roles and may
    reverse every order. A mixture goes to the mixture of its images, and a map is left out if the
    switch lacks some image. Any other switch allows every permutation of its values.
    """
    size = len(switch.values)
    # `permutations` has each value's order, which is empty for a mixture. It is None if the switch
    # only chooses between the written order and its reverse.
    orders = [order for order in switch.permutations or () if order]
    if len(set(map(frozenset, orders))) == len(set(orders)):  # no two have the same roles
        return Symmetry(size)

    order_of = dict(zip(switch.values, switch.permutations or (), strict=True))
    meanings = [
        frozenset((order_of[part], round(share, _DECIMALS)) for part, share in mixture.items())
        for mixture in map(switch.mixture, switch.values)  # a plain value has one part, itself
    ]
    index_of = {key: index for index, key in enumerate(_numbered(meanings))}
    # Where one order goes decides how its roles are renamed, so the longest decides the most. Any
    # role that even it lacks keeps its name. A step of -1 also reverses the order.
    longest = max(orders, key=len)
    maps = set()
    for image in (order for order in orders if set(order) == set(longest)):
        for step in (1, -1):
            names = dict(zip(longest[::step], image, strict=True))
            images = _numbered([_image(meaning, names, step) for meaning in meanings])
            if all(key in index_of for key in images):
                maps.add(tuple(index_of[key] for key in images))
    if len(maps) == math.factorial(size):
        return Symmetry(size)
    return Symmetry(size, tuple(sorted(maps)))


def _image(meaning: _Meaning, names: dict[int, int], step: int) -> _Meaning:
    """Return a value with its roles renamed, and its orders reversed if `step` is -1."""
    return frozenset(
        (tuple(names.get(role, role) for role in order[::step]), share) for order, share in meaning
    )


def _numbered(meanings: list[_Meaning]) -> list[tuple[_Meaning, int]]:
    """Number the values that mean the same, so that a map keeps them apart."""
    seen: Counter[_Meaning] = Counter()
    keys = []
    for meaning in meanings:
        keys.append((meaning, seen[meaning]))
        seen[meaning] += 1
    return keys
