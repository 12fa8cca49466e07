"""A back-off model a token at a time, without torch. A state is a node of its trie."""

from typing import Any

import numpy as np

from hf_synlm.arrays import Floats, Ints, in_place
from hf_synlm.data.subwords import END
from hf_synlm.models.counts.trie import (
    NO_CHOICE,
    ROOT,
    START_NODE,
    BackoffModel,
    child_of,
    next_probabilities,
)
from hf_synlm.search.stepper import Stepper, distinct


class NgramStepper(Stepper):
    """Steps through a back-off model. `shares` scales each token's probability, so that unseen ones divide one mass."""

    def __init__(
        self, counted: BackoffModel, vocabulary: int, shares: Floats | None = None
    ) -> None:
        self.counted, self.shares = counted, np.ones(vocabulary) if shares is None else shares
        self.contexts = counted.trie.nodes_up_to(counted.context)

    @classmethod
    def of(cls, model: Any) -> "NgramStepper":
        vocabulary = model.config.vocab_size
        return cls(
            model._counts(),
            vocabulary,
            model.adjusted(np.array([END]), np.ones((1, vocabulary)))[0],
        )

    def start(self) -> Ints:
        return self._shortened(np.array([START_NODE]))

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        states = self._shortened(
            np.where(tokens == END, START_NODE, self._found(states, tokens)[0])
        )
        if len(self.counted.choice):
            chooses = self.counted.choice[states] != NO_CHOICE
            states[chooses] = self._shortened(
                self._found(states[chooses], self.counted.choice[states[chooses]])[0]
            )
        return states

    def probabilities(self, states: Ints) -> Floats:
        return (
            next_probabilities(self.counted, states.astype(np.int32), len(self.shares))
            * self.shares
        )

    def log_probabilities(self, states: Ints) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities(states))

    def scores(self, states: Ints, subwords: Ints, first_action: int, floors: Floats) -> Floats:
        """Only the tokens that are asked for are looked up, so the vocabulary may be large."""
        firsts, which = distinct(states)
        others = np.array([END, *range(first_action, len(self.shares))])
        found = self._found(states[firsts].repeat(len(others)), np.tile(others, len(firsts)))[1]
        rows = found.reshape(-1, len(others)) * self.shares[others]
        rows[:, 0] = np.maximum(1 - rows.sum(1), 0)
        with np.errstate(divide="ignore"):
            return np.column_stack(
                [
                    np.log(self._found(states, subwords)[1] * self.shares[subwords]),
                    np.log(rows)[which],
                ]
            )

    def _shortened(self, nodes: Ints) -> Ints:
        return np.where(nodes < self.contexts, nodes, self.counted.trie.suffix[nodes]).astype(
            np.int64
        )

    def _found(self, states: Ints, tokens: Ints) -> tuple[Ints, Floats]:
        """The longest n-gram that ends in each token, or ROOT, and the token's probability."""
        counted, tokens = self.counted, tokens.astype(np.int64)
        found = np.empty(len(states), np.int64), np.empty(len(states))
        _look_up(
            *counted.trie,
            counted.probability,
            counted.backoff,
            counted.unseen,
            states,
            tokens,
            *found,
        )
        return found


@in_place
def _look_up(
    key: Ints,
    suffix: Ints,
    first_child: Ints,
    probability: Floats,
    backoff: Floats,
    unseen: float,
    states: Ints,
    tokens: Ints,
    nodes: Ints,
    probabilities: Floats,
) -> None:
    for row in range(len(states)):
        state = states[row]
        weight, node = 1.0, child_of(key, first_child, state, tokens[row])
        while not node and state != ROOT:
            weight, state = weight * backoff[state], suffix[state]
            node = child_of(key, first_child, state, tokens[row])
        nodes[row], probabilities[row] = node, weight * (probability[node] if node else unseen)
