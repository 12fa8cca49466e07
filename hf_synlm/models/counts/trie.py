"""A trie of n-grams as sorted arrays, and walking a back-off model over it.

A stream is sentences end to end, each closed by an `end` token, after which the context is the start again.
"""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, compiled, inlined
from hf_synlm.data.subwords import START

ROOT, START_NODE = 0, 1
TOKEN_BITS = 32
TOKEN_MASK = (1 << TOKEN_BITS) - 1
NO_CHOICE = -1


class Trie(NamedTuple):
    """A node is an n-gram. Its key is its context's node and its last token, and its suffix lacks its first token.

    After the root and the start, nodes are in order of key, so shorter n-grams come first. The children of node i
    are the nodes from `first_child[i]` to `first_child[i + 1]`. The start is only ever a context, and no one's child.
    """

    key: Ints
    suffix: Ints
    first_child: Ints

    @classmethod
    def of(cls, key: Ints) -> "Trie":
        return cls(key, *_links(key))

    def nodes_up_to(self, length: int) -> int:
        """How many n-grams, the empty one included, have at most so many tokens."""
        end = ROOT + 1
        for _ in range(length):
            end = int(self.first_child[end])
        return end

    def up_to(self, length: int) -> "Trie":
        end = self.nodes_up_to(length)
        return Trie(self.key[:end], self.suffix[:end], self.first_child[: end + 1].clip(max=end))


class BackoffModel(NamedTuple):
    """A back-off n-gram model, as in an ARPA file: each n-gram's probability, and each context's weight.

    `unseen` is the probability of a token that has no unigram. `choice`, unless empty, is the memory token that
    the model inserts after each context.
    """

    trie: Trie
    probability: Floats
    backoff: Floats
    unseen: float
    context: int
    choice: Ints = np.empty(0, np.int32)


class Walk(NamedTuple):
    """For each token: its cost, the memory token inserted after it, and the context that follows."""

    nats: Floats
    choices: Ints
    states: Ints


def walk(model: BackoffModel, stream: Ints, end: int) -> Walk:
    """Score a stream of tokens."""
    contexts = model.trie.nodes_up_to(model.context)
    found, choices, states = _walk(
        *model.trie,
        model.probability,
        model.backoff,
        model.unseen,
        contexts,
        model.choice,
        stream,
        end,
    )
    with np.errstate(divide="ignore"):
        return Walk(np.negative(np.log(found, out=found), out=found), choices, states)


def next_probabilities(model: BackoffModel, states: Ints, vocabulary: int) -> Floats:
    """[states, vocabulary]: the distribution of the next token."""
    rows = _distributions(
        *model.trie, model.probability, model.backoff, model.unseen, states, vocabulary
    )
    rows[:, START] = 0
    return rows


@inlined
def child_of(key: Ints, first_child: Ints, context: int, token: int) -> int:
    """The node that extends a context by a token, or ROOT. The binary search has no branch to mispredict."""
    wanted, low = np.int64(context) << TOKEN_BITS | token, np.int64(first_child[np.uint32(context)])
    size = first_child[np.uint32(context + 1)] - low
    while size > 1:
        half = size >> 1
        low += half * (key[np.uint32(low + half)] <= wanted)
        size -= half
    return low * (key[np.uint32(low * size)] == wanted)


@compiled
def _links(key: Ints) -> tuple[Ints, Ints]:
    suffix, first_child = np.zeros(len(key), np.int32), np.zeros(len(key) + 1, np.int32)
    for packed in key[START_NODE + 1 :]:
        first_child[np.uint32((packed >> TOKEN_BITS) + 1)] += 1
    first_child[ROOT] = START_NODE + 1
    for node in range(len(key)):
        first_child[node + 1] += first_child[node]
    for node in range(first_child[START_NODE], len(key)):
        suffix[node] = child_of(
            key, first_child, suffix[np.uint32(key[node] >> TOKEN_BITS)], key[node] & TOKEN_MASK
        )
    return suffix, first_child


@compiled
def _walk(
    key: Ints,
    suffix: Ints,
    first_child: Ints,
    probability: Floats,
    backoff: Floats,
    unseen: float,
    contexts: int,
    choice: Ints,
    stream: Ints,
    end: int,
) -> tuple[Floats, Ints, Ints]:
    """Nodes below `contexts` are short enough to be the state."""
    found, states = np.empty(len(stream)), np.empty(len(stream), np.int32)
    choices = np.full(len(stream), NO_CHOICE, np.int32)
    state = START_NODE if contexts > START_NODE else ROOT
    for position, token in enumerate(stream):
        weight, node = 1.0, child_of(key, first_child, state, token)
        while not node and state != ROOT:
            weight, state = weight * backoff[np.uint32(state)], suffix[np.uint32(state)]
            node = child_of(key, first_child, state, token)
        found[position] = weight * (probability[np.uint32(node)] if node else unseen)
        if token == end:
            node = START_NODE
        state = node if node < contexts else suffix[np.uint32(node)]
        if len(choice) and choice[np.uint32(state)] != NO_CHOICE:
            # A context chooses only what it has been seen with.
            choices[position] = choice[np.uint32(state)]
            node = child_of(key, first_child, state, choices[position])
            state = node if node < contexts else suffix[np.uint32(node)]
        states[position] = state
    return found, choices, states


@compiled
def _distributions(
    key: Ints,
    suffix: Ints,
    first_child: Ints,
    probability: Floats,
    backoff: Floats,
    unseen: float,
    states: Ints,
    vocabulary: int,
) -> Floats:
    rows = np.full((len(states), vocabulary), unseen)
    for row, state in enumerate(states):
        contexts = [state]
        while contexts[-1] != ROOT:
            contexts.append(suffix[contexts[-1]])
        for context in contexts[::-1]:
            if context != ROOT:
                rows[row] *= backoff[context]
            for node in range(first_child[context], first_child[context + 1]):
                if key[node] & TOKEN_MASK < vocabulary:
                    rows[row, key[node] & TOKEN_MASK] = probability[node]
    return rows
