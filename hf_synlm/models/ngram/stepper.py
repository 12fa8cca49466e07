"""Running a back-off model one token at a time, without torch."""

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
from hf_synlm.search.states import distinct
from hf_synlm.search.stepper import Stepper


class NgramStepper(Stepper):
    """A stepper for a back-off model.

    A state is a node of the model's trie, and each node is an n-gram. ROOT is the empty n-gram, and
    a node's suffix is its n-gram without the first token.

    Args:
        counted: The model.
        vocabulary: The number of tokens.
        shares: A factor for each token's probability. The trie gives every token that it has not
            seen the whole probability of the unknown token, so n such tokens each need the factor
            1 / n. By default every factor is 1.
    """

    def __init__(
        self, counted: BackoffModel, vocabulary: int, shares: Floats | None = None
    ) -> None:
        self.counted = counted
        self.shares = np.ones(vocabulary) if shares is None else shares
        # Nodes are numbered from short to long. A state has at most `counted.context` tokens.
        self.first_too_long = counted.trie.nodes_up_to(counted.context)

    @classmethod
    def of(cls, model: Any) -> "NgramStepper":
        """Make the stepper of a `model`, which is an `NgramForCausalLM`."""
        vocabulary = model.config.vocab_size
        # `model_probabilities` multiplies each token's probability by a factor, so a row of ones
        # gives the factors. They do not depend on the last token, for which END stands in.
        [shares] = model.model_probabilities(np.array([END]), np.ones((1, vocabulary)))
        return cls(model._counts(), vocabulary, shares)

    def start(self) -> Ints:
        return self._shortened(np.array([START_NODE]))

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """Return the state after each token. No state is ever freed, so `in_use` is not needed."""
        nodes, _ = self._found(states, tokens)
        states = self._shortened(np.where(tokens == END, START_NODE, nodes))
        if len(self.counted.choice):
            # Only a model with memory tokens has choices: for each state, the memory token that it
            # inserts there, if any. It reads that token too.
            chooses = self.counted.choice[states] != NO_CHOICE
            nodes, _ = self._found(states[chooses], self.counted.choice[states[chooses]])
            states[chooses] = self._shortened(nodes)
        return states

    def probabilities(self, states: Ints) -> Floats:
        """Return the next token's probabilities after the `states`, as [states, vocabulary]."""
        rows = next_probabilities(self.counted, states.astype(np.int32), len(self.shares))
        return rows * self.shares

    def log_probabilities(self, states: Ints) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities(states))

    def scores(self, states: Ints, subwords: Ints, first_action: int, thresholds: Floats) -> Floats:
        """Look up only the tokens that search needs, so that a large vocabulary costs nothing.

        Args:
            states: [states] The prefixes.
            subwords: [states] The subword, or END, that each has to read next.
            first_action: The id of the first parser action. Lower ids are subwords and END.
            thresholds: Unused. They let a slower stepper skip subwords that search will prune.

        Returns:
            [states, 2 + actions] The log probability of the given subword, of any subword but END,
            and of each action.
        """
        firsts, which = distinct(states)
        # The end and the actions depend only on the state, so each state looks them up once.
        # `firsts` has one row for each different state, and `which` leads each row to its own.
        others = np.array([END, *range(first_action, len(self.shares))])
        _, found = self._found(states[firsts].repeat(len(others)), np.tile(others, len(firsts)))
        rows = found.reshape(-1, len(others)) * self.shares[others]
        # The end's column becomes that of any subword: the subwords together have whatever
        # probability the end and the actions leave.
        rows[:, 0] = np.maximum(1 - rows.sum(1), 0)
        _, of_subwords = self._found(states, subwords)
        with np.errstate(divide="ignore"):
            of_given = np.log(of_subwords * self.shares[subwords])
            return np.column_stack([of_given, np.log(rows)[which]])

    def _shortened(self, nodes: Ints) -> Ints:
        """Replace each node that is too long to be a context by its suffix."""
        states = np.where(nodes < self.first_too_long, nodes, self.counted.trie.suffix[nodes])
        return states.astype(np.int64)

    def _found(self, states: Ints, tokens: Ints) -> tuple[Ints, Floats]:
        """Return the longest n-gram that ends in each token (or ROOT), and its probability."""
        counted = self.counted
        nodes = np.empty(len(states), np.int64)
        probabilities = np.empty(len(states))
        _look_up(
            *counted.trie,
            counted.probability,
            counted.backoff,
            counted.unseen,
            states,
            tokens.astype(np.int64),
            nodes,
            probabilities,
        )
        return nodes, probabilities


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
    """Fill in `nodes` and `probabilities`, backing off from each state until its token is found.

    The first six arguments are fields of a `Trie` and of a `BackoffModel`. `child_of` gives
    ROOT, which is 0, if the token never followed the state. A token that is not even a unigram has
    the probability `unseen`, times the back-off weights.
    """
    for row in range(len(states)):
        state = states[row]
        weight = 1.0
        node = child_of(key, first_child, state, tokens[row])
        while not node and state != ROOT:
            weight *= backoff[state]
            state = suffix[state]
            node = child_of(key, first_child, state, tokens[row])
        nodes[row] = node
        probabilities[row] = weight * (probability[node] if node else unseen)
