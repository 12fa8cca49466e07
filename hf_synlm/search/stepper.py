"""The interface by which search and generation run a model, token by token, on many prefixes."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.subwords import END

LogProbabilities = NDArray[np.floating[Any]]
# The columns that `Stepper.scores` returns and explains. The actions are in the order of their ids.
READ, ANY_SUBWORD, FIRST_ACTION = range(3)


class Stepper(ABC):
    """A model, or a group of models, that is run one token at a time.

    A state is an integer that stands for one prefix under one member of the group. All arguments
    and results are NumPy arrays.

    Attributes:
        members: The number of models in the group.
        logits_at_once: How many logits may be held in memory at a time.
    """

    members = 1
    logits_at_once = 2**23

    @abstractmethod
    def start(self) -> Ints:
        """Return each member's state at the start of a sentence. These states never expire.

        A neural model has then read `</s>`, and an n-gram model its own `<s>`.
        """

    @abstractmethod
    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """Return the new states after `states[i]` has read `tokens[i]`, for each i.

        The stepper may free any state except for the new ones, `states`, and those `in_use`.
        """

    @abstractmethod
    def log_probabilities(self, states: Ints) -> LogProbabilities:
        """Return the [states, vocabulary] distribution of the next token after the `states`.

        It is the model's own, and so includes tokens that are not legal.
        """

    def scores(
        self, states: Ints, subwords: Ints, first_action: int, thresholds: Floats
    ) -> LogProbabilities:
        """Return just those log probabilities that a search needs.

        Args:
            states: [states] The prefixes.
            subwords: [states] The subword, or `</s>`, that each has to read next.
            first_action: The id of the first parser action. Lower ids are subwords and `</s>`.
            thresholds: [states] A subword whose log probability is at most this will be pruned. So
                a stepper may give it -inf, if that saves work. This version has no use for that.

        Returns:
            [states, 2 + actions] The log probability of the given subword (`READ`), of any subword
            but `</s>` (`ANY_SUBWORD`), and of each action.
        """
        # The actions are few, so the subwords stand for the size of the vocabulary.
        parts = self.parts_of(len(states), vocabulary=first_action)
        picked = [self._picked(states[part], subwords[part], first_action) for part in parts]
        return np.concatenate(picked)

    def parts_of(self, rows: int, vocabulary: int) -> list[slice]:
        """Cut `range(rows)` into slices whose logits, `vocabulary` to a row, fit in memory."""
        step = max(1, self.logits_at_once // vocabulary)
        return [slice(start, start + step) for start in range(0, rows, step)]

    def _picked(self, states: Ints, subwords: Ints, first_action: int) -> LogProbabilities:
        """Return `scores` for as many states as fit in memory."""
        rows = self.log_probabilities(states)
        read = rows[np.arange(len(rows)), subwords]
        mass = np.exp(rows[:, :first_action])
        mass[:, END] = 0  # `</s>` does not count as a subword
        with np.errstate(divide="ignore"):
            any_subword = np.log(mass.sum(1))
        return np.column_stack([read, any_subword, rows[:, first_action:]])

    def hypotheses_at_once(self) -> int:
        """Return how many hypotheses, over all the beams of a batch, there is memory for."""
        return 12_800
