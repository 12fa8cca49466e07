"""All that search and generation ask of a model: to read one token at a time, on many prefixes at once."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hf_synlm.arrays import Bools, Floats, Ints, compiled
from hf_synlm.data.subwords import END

LogProbabilities = NDArray[np.floating[Any]]
# The columns of `Stepper.scores`. The actions follow, in the order of their ids.
READ, ANY_SUBWORD, FIRST_ACTION = range(3)
NO_STATE = -1


class Stepper(ABC):
    """A state is a whole number that stands for a prefix under one of `members` models. Only NumPy arrays pass."""

    members = 1

    @abstractmethod
    def start(self) -> Ints:
        """Each member's state after the `</s>` that opens a sentence. These stay valid."""

    @abstractmethod
    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """The states after one more token each. Only they, `states` and those `in_use` need stay valid."""

    @abstractmethod
    def log_probabilities(self, states: Ints) -> LogProbabilities:
        """[states, vocabulary]: the model's own distribution of the next token, whatever is legal."""

    def scores(self, states: Ints, subwords: Ints, first_action: int, floors: Floats) -> LogProbabilities:
        """[states, 2 + actions]: the log probability of each state's given subword or end, of any subword at all,
        and of each id from `first_action` on. Where the first is at most the state's floor, it may be -inf instead.
        """
        rows = self.log_probabilities(states)
        mass = np.exp(rows[:, :first_action])
        mass[:, END] = 0
        with np.errstate(divide="ignore"):
            return np.column_stack([rows[np.arange(len(rows)), subwords], np.log(mass.sum(1)), rows[:, first_action:]])

    def hypotheses_at_once(self) -> int:
        """How many places in beams there is memory for."""
        return 12_800


class Pool:
    """Numbers for states that share what lies `beneath` them. One that no state in use rests on is given out again.

    State m is the start of member m. The owner keeps its own arrays by these numbers, at least `len(pool)` long.
    """

    def __init__(self, members: int) -> None:
        self.members = members
        self.member = np.arange(members)
        self.beneath = np.full(members, NO_STATE)
        self._free = self.member[:0]

    def __len__(self) -> int:
        return len(self.member)

    def allocate(self, count: int, *in_use: Ints) -> Ints:
        """New numbers, whose `member` and `beneath` the caller sets before it asks for more."""
        if len(self._free) < count:
            reached = _reached(self.beneath, np.concatenate([np.arange(self.members), *in_use]))
            # Leave room for several steps, so that collections stay rare.
            missing = 3 * (int(reached.sum()) + count) // 2 + 2 * count - len(self)
            size = len(self) + (max(missing, len(self) // 2) if missing > 0 else 0)
            self.member, self.beneath = lengthened(self.member, size), lengthened(self.beneath, size)
            self._free = np.flatnonzero(~lengthened(reached, size))
        taken, self._free = self._free[:count], self._free[count:]
        return taken

    def put_on(self, beneath: Ints, *in_use: Ints) -> Ints:
        """A new state on top of each of these."""
        new = self.allocate(len(beneath), beneath, *in_use)
        self.member[new], self.beneath[new] = self.member[beneath], beneath
        return new

    def chains(self, states: Ints) -> Ints:
        """[states, the longest chain]: each state, the one beneath it, and so on, and then NO_STATE."""
        return _chains(self.beneath, states)


def lengthened(array: NDArray[Any], size: int) -> NDArray[Any]:
    """With zeros added to make at least `size` rows."""
    if len(array) >= size:
        return array
    return np.concatenate([array, np.zeros((size - len(array), *array.shape[1:]), array.dtype)])


@compiled
def _reached(beneath: Ints, states: Ints) -> Bools:
    reached = np.zeros(len(beneath), np.bool_)
    for state in states:
        while state != NO_STATE and not reached[state]:
            reached[state] = True
            state = beneath[state]
    return reached


@compiled
def _chains(beneath: Ints, states: Ints) -> Ints:
    longest = 0
    for state in states:
        length = 0
        while state != NO_STATE:
            state, length = beneath[state], length + 1
        longest = max(longest, length)
    chains = np.full((len(states), longest), NO_STATE)
    for row, state in enumerate(states):
        length = 0
        while state != NO_STATE:
            chains[row, length] = state
            state, length = beneath[state], length + 1
    return chains
