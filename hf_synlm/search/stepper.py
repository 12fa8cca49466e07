"""The interface that search and generation need of a model: it reads one token at a time, on many prefixes at once."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hf_synlm.arrays import Bools, Floats, Ints, in_place
from hf_synlm.data.subwords import END

LogProbabilities = NDArray[np.floating[Any]]
# The columns of `Stepper.scores`. The actions follow, in the order of their ids.
READ, ANY_SUBWORD, FIRST_ACTION = range(3)
NO_STATE = -1
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)


class Stepper(ABC):
    """A model, or a group of `members` models, that is run one token at a time.

    A state is an integer that stands for a prefix under one member. Arguments and results are NumPy arrays.
    """

    members = 1
    logits_at_once = 2**23

    @abstractmethod
    def start(self) -> Ints:
        """Each member's state after the `</s>` that opens a sentence. These stay valid."""

    @abstractmethod
    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """The states after one more token each. Any state but these, `states` and `in_use` may be freed."""

    @abstractmethod
    def log_probabilities(self, states: Ints) -> LogProbabilities:
        """[states, vocabulary]: the model's distribution of the next token, whatever is legal."""

    def scores(
        self, states: Ints, subwords: Ints, first_action: int, floors: Floats
    ) -> LogProbabilities:
        """[states, 2 + actions]: the log probability of each state's given subword or end, of any subword at all,
        and of each id from `first_action` on. Where the first is at most the state's floor, it may be -inf instead.
        """
        parts = self.parts_of(len(states), first_action)
        return np.concatenate(
            [self._picked(states[part], subwords[part], first_action) for part in parts]
        )

    def parts_of(self, rows: int, vocabulary: int) -> list[slice]:
        """Runs of rows whose logits fit in memory, as a wide beam's under a large vocabulary would not."""
        step = max(1, self.logits_at_once // vocabulary)
        return [slice(start, start + step) for start in range(0, rows, step)]

    def _picked(self, states: Ints, subwords: Ints, first_action: int) -> LogProbabilities:
        rows = self.log_probabilities(states)
        mass = np.exp(rows[:, :first_action])
        mass[:, END] = 0
        with np.errstate(divide="ignore"):
            return np.column_stack(
                [rows[np.arange(len(rows)), subwords], np.log(mass.sum(1)), rows[:, first_action:]]
            )

    def hypotheses_at_once(self) -> int:
        """How many hypotheses, over all beams, there is memory for."""
        return 12_800


class Pool:
    """The states of a stepper, as linked lists: each state points to its `parent`. Unreachable states are reused.

    State m is the start of member m. A stepper indexes its arrays by state, and keeps them `len(pool)` long or longer.
    """

    def __init__(self, members: int) -> None:
        self.members = members
        self.member = np.arange(members)
        self.parent = np.full(members, NO_STATE)
        self._free = self.member[:0]

    def __len__(self) -> int:
        return len(self.member)

    def allocate(self, count: int, *in_use: Ints) -> Ints:
        """New states, whose `member` and `parent` the caller sets before it asks for more."""
        if len(self._free) < count:
            reachable = np.zeros(len(self), bool)
            _mark_reachable(
                self.parent, np.concatenate([np.arange(self.members), *in_use]), reachable
            )
            # Leave room for several steps, so that collections stay rare.
            missing = 3 * (int(reachable.sum()) + count) // 2 + 2 * count - len(self)
            size = len(self) + (max(missing, len(self) // 2) if missing > 0 else 0)
            self.member, self.parent = padded_to(self.member, size), padded_to(self.parent, size)
            self._free = np.flatnonzero(~padded_to(reachable, size))
        taken, self._free = self._free[:count], self._free[count:]
        return taken

    def push(self, parents: Ints, *in_use: Ints) -> Ints:
        """A new state on top of each of `parents`."""
        new = self.allocate(len(parents), parents, *in_use)
        self.member[new], self.parent[new] = self.member[parents], parents
        return new

    def chains(self, states: Ints) -> Ints:
        """[states, the longest chain]: each state, its parent, and so on, padded with NO_STATE."""
        chains = np.full((len(states), _longest_chain(self.parent, states)), NO_STATE)
        _fill_chains(self.parent, states, chains)
        return chains


def padded_to(array: NDArray[Any], size: int) -> NDArray[Any]:
    """The array, with rows of zeros added to make at least `size` rows."""
    if len(array) >= size:
        return array
    return np.concatenate([array, np.zeros((size - len(array), *array.shape[1:]), array.dtype)])


def distinct(keys: Ints) -> tuple[Ints, Ints]:
    """The index and the inverse of `np.unique`, in order of appearance. Hashing the keys is faster than sorting."""
    bits = (2 * len(keys) + 1).bit_length()
    firsts, inverse = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64)
    count = _hash_keys(
        np.ascontiguousarray(keys, np.int64), bits, np.zeros(1 << bits, np.int32), firsts, inverse
    )
    return firsts[:count], inverse


@in_place
def _hash_keys(keys: Ints, bits: int, table: Ints, firsts: Ints, inverse: Ints) -> int:
    """A slot of the table holds a key's number plus one, or 0. Returns the number of distinct keys."""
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
            state, length = parent[state], length + 1
        longest = length if length > longest else longest
    return longest


@in_place
def _fill_chains(parent: Ints, states: Ints, chains: Ints) -> None:
    for row in range(len(states)):
        state, length = states[row], 0
        while state != NO_STATE:
            chains[row, length] = state
            state, length = parent[state], length + 1
