"""Keeping the states of a search: a pool of linked lists, and a fast way to find equal states.

A state is an integer that stands for a prefix which one model of a group, a member, has read.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hf_synlm.arrays import Bools, Ints, in_place

NO_STATE = -1
# 2 ** 64 over the golden ratio, the usual multiplier for hashing integers.
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Pool:
    """The states of a stepper whose group has `members` models, with garbage collection.

    The states form linked lists, and those that can no longer be reached are used again. State m is
    the start of member m. A stepper indexes its arrays by state, and so keeps them at least
    `len(pool)` long.

    Attributes:
        member: [states] The member to which each state belongs.
        parent: [states] The state on which each is built, or `NO_STATE`.
    """

    def __init__(self, members: int) -> None:
        self.members = members
        self.member = np.arange(members)
        self.parent = np.full(members, NO_STATE)
        self._free = np.empty(0, self.member.dtype)  # the states that `allocate` may give out

    def __len__(self) -> int:
        return len(self.member)

    def allocate(self, count: int, *in_use: Ints) -> Ints:
        """Return `count` new states. Any that the states `in_use` do not lead to may be reused.

        The caller must set their `member` and `parent` before it asks for more.
        """
        if len(self._free) < count:
            reachable = np.zeros(len(self), bool)
            roots = np.concatenate([np.arange(self.members), *in_use])
            _mark_reachable(self.parent, roots, reachable)
            # So that collections stay rare, leave room for half as many states again as are needed
            # now, and for two more requests of this size.
            wanted = 3 * (int(reachable.sum()) + count) // 2 + 2 * count
            size = len(self)
            if wanted > size:
                size = max(wanted, size + size // 2)
            self.member = padded_to(self.member, size)
            self.parent = padded_to(self.parent, size)
            self._free = np.flatnonzero(~padded_to(reachable, size))
        taken = self._free[:count]
        self._free = self._free[count:]
        return taken

    def push(self, parents: Ints, *in_use: Ints) -> Ints:
        """Return a new state on top of each of the `parents`, and keep the states `in_use`."""
        new = self.allocate(len(parents), parents, *in_use)
        self.member[new] = self.member[parents]
        self.parent[new] = parents
        return new

    def chains(self, states: Ints) -> Ints:
        """Return a row for each of the `states`: itself, its parent, and so on, then `NO_STATE`."""
        chains = np.full((len(states), _longest_chain(self.parent, states)), NO_STATE)
        _fill_chains(self.parent, states, chains)
        return chains


def padded_to(array: NDArray[Any], size: int) -> NDArray[Any]:
    """Return the `array` with rows of zeros added, so that it has at least `size` rows."""
    if len(array) >= size:
        return array
    return np.concatenate([array, np.zeros((size - len(array), *array.shape[1:]), array.dtype)])


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Number the different `keys` in order of appearance. Hashing does this faster than sorting.

    Returns:
        [different keys] The place where each first occurs, and [keys] the number of each key.
    """
    bits = (2 * len(keys) + 1).bit_length()  # so the hash table is less than half full
    table = np.zeros(1 << bits, np.int32)
    firsts = np.empty(len(keys), np.int64)
    inverse = np.empty(len(keys), np.int64)
    count = _hash_keys(np.ascontiguousarray(keys, np.int64), bits, table, firsts, inverse)
    return firsts[:count], inverse


@in_place
def _hash_keys(keys: Ints, bits: int, table: Ints, firsts: Ints, inverse: Ints) -> int:
    """Fill in the results of `distinct`, and return the number of different keys.

    The hash table uses linear probing. A slot holds a key's number plus one, or 0 if it is empty.
    """
    count = 0
    for row in range(len(keys)):
        slot = np.int64(np.uint64(keys[row]) * _GOLDEN_RATIO >> np.uint64(64 - bits))
        while table[slot] and keys[firsts[table[slot] - 1]] != keys[row]:
            slot = (slot + 1) & (len(table) - 1)
        if not table[slot]:
            firsts[count] = row
            count += 1
            table[slot] = count
        inverse[row] = table[slot] - 1
    return count


@in_place
def _mark_reachable(parent: Ints, states: Ints, reachable: Bools) -> None:
    for state in states:
        while state != NO_STATE and not reachable[state]:
            reachable[state] = True
            state = parent[state]


@in_place
def _longest_chain(parent: Ints, states: Ints) -> int:
    longest = 0
    for state in states:
        length = 0
        while state != NO_STATE:
            state = parent[state]
            length += 1
        longest = length if length > longest else longest
    return longest


@in_place
def _fill_chains(parent: Ints, states: Ints, chains: Ints) -> None:
    for row in range(len(states)):
        state, length = states[row], 0
        while state != NO_STATE:
            chains[row, length] = state
            state = parent[state]
            length += 1
