"""A trie of n-grams that is stored as sorted arrays, and a back-off model over it.

A stream is an array of sentences, end to end. Each is closed by an `end` token, after which the
context is the start of a sentence again.

The memory study's counted model shares this code. After some words it inserts a memory token,
which names the subtrees that are finished so far. A plain n-gram model has none.

The kernels cast their indices to unsigned integers. That spares Numba's check for negative indices.
"""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, compiled, inlined
from hf_synlm.data.subwords import START

# The first two nodes are the empty n-gram and the start of a sentence.
ROOT, START_NODE = 0, 1
# A node's key holds its last token in these lowest bits, and its context's node above them.
TOKEN_BITS = 32
TOKEN_MASK = (1 << TOKEN_BITS) - 1
# After a context with this choice, the model inserts no memory token.
NO_CHOICE = -1


class Trie(NamedTuple):
    """A trie in which each node is an n-gram.

    After the root and the start, nodes are sorted by key, so shorter n-grams come first. The start
    is only ever a context, and is not a child of any node.

    Attributes:
        key: For each node, its context (the n-gram without its last token) and that last token.
        suffix: For each node, the node of the n-gram without its first token.
        first_child: The children of node i are those from `first_child[i]` up to
            `first_child[i + 1]`.
    """

    key: Ints
    suffix: Ints
    first_child: Ints

    @classmethod
    def of(cls, key: Ints) -> "Trie":
        """Build the trie whose nodes have the sorted keys in `key`."""
        return cls(key, *_links(key))

    def nodes_up_to(self, length: int) -> int:
        """Count the n-grams of at most `length` tokens, including the root and the start.

        With a `length` of 0, only the root counts.
        """
        end = ROOT + 1
        # `end` is the first node of some length, and its children begin the next length.
        for _ in range(length):
            end = int(self.first_child[end])
        return end

    def up_to(self, length: int) -> "Trie":
        """Return the trie of only the n-grams that have at most `length` tokens."""
        end = self.nodes_up_to(length)
        first_child = self.first_child[: end + 1].clip(max=end)  # the longest lose their children
        return Trie(self.key[:end], self.suffix[:end], first_child)


class BackoffModel(NamedTuple):
    """A back-off n-gram model, in the form that an ARPA file has.

    If a token was seen after a context, its probability is stored. Otherwise it is the context's
    back-off weight times the token's probability after the context's suffix.

    Attributes:
        trie: The n-grams.
        probability: For each node, the probability of its last token after its context.
        backoff: For each node, its back-off weight as a context.
        unseen: The probability of a token that has no unigram.
        context: The most tokens in a context, which is the order minus one.
        choice: For each node, the memory token that the model inserts after it, or `NO_CHOICE`. It
            is empty for a model without memory tokens.
    """

    trie: Trie
    probability: Floats
    backoff: Floats
    unseen: float
    context: int
    choice: Ints = np.empty(0, np.int32)


class Walk(NamedTuple):
    """The result of reading a stream. Each array has an entry for each token.

    Attributes:
        nats: The token's cost.
        choices: The memory token that the model inserted after it, or `NO_CHOICE`.
        states: The node that is the context of the next token.
    """

    nats: Floats
    choices: Ints
    states: Ints


def walk(model: BackoffModel, stream: Ints, end: int) -> Walk:
    """Score a `stream` of tokens under a back-off `model`. The token `end` closes a sentence."""
    context_count = model.trie.nodes_up_to(model.context)
    probabilities, choices, states = _walk(
        *model.trie,
        model.probability,
        model.backoff,
        model.unseen,
        context_count,
        model.choice,
        stream,
        end,
    )
    with np.errstate(divide="ignore"):
        nats = np.negative(np.log(probabilities, out=probabilities), out=probabilities)
    return Walk(nats, choices, states)


def next_probabilities(model: BackoffModel, states: Ints, vocabulary: int) -> Floats:
    """Compute the whole distribution of the next token after some contexts.

    Args:
        model: The back-off model.
        states: The contexts' nodes.
        vocabulary: The number of tokens. Memory tokens have higher ids, and are left out.

    Returns:
        The probabilities, as [states, vocabulary].
    """
    rows = _distributions(
        *model.trie, model.probability, model.backoff, model.unseen, states, vocabulary
    )
    rows[:, START] = 0  # the start token is never predicted, so it must not get `unseen`
    return rows


@inlined
def child_of(key: Ints, first_child: Ints, context: int, token: int) -> int:
    """Return the node that extends a `context` by a `token`, or ROOT if there is none.

    `key` and `first_child` are the trie's arrays. The binary search among the context's children
    uses arithmetic instead of a branch, which the processor would often mispredict.
    """
    wanted = (np.int64(context) << TOKEN_BITS) | token
    low = np.int64(first_child[np.uint32(context)])
    size = first_child[np.uint32(context + 1)] - low
    while size > 1:
        half = size >> 1
        low += half * (key[np.uint32(low + half)] <= wanted)
        size -= half
    # The size is now 1, or 0 for a context without children. Then the root's key is compared,
    # which is -1 and never matches. A mismatch multiplies by 0, which gives ROOT.
    return low * (key[np.uint32(low * size)] == wanted)


@compiled
def _links(key: Ints) -> tuple[Ints, Ints]:
    """Return the arrays `suffix` and `first_child` of the trie that has these keys."""
    suffix, first_child = np.zeros(len(key), np.int32), np.zeros(len(key) + 1, np.int32)
    # Count each node's children, and then add the counts up into offsets.
    for packed in key[START_NODE + 1 :]:
        first_child[np.uint32((packed >> TOKEN_BITS) + 1)] += 1
    first_child[ROOT] = START_NODE + 1
    for node in range(len(key)):
        first_child[node + 1] += first_child[node]
    # A unigram's suffix is the root. Any other's is its context's suffix, extended by its token.
    first_bigram = first_child[START_NODE]
    for node in range(first_bigram, len(key)):
        context_suffix = suffix[np.uint32(key[node] >> TOKEN_BITS)]
        suffix[node] = child_of(key, first_child, context_suffix, key[node] & TOKEN_MASK)
    return suffix, first_child


@compiled
def _walk(
    key: Ints,
    suffix: Ints,
    first_child: Ints,
    probability: Floats,
    backoff: Floats,
    unseen: float,
    context_count: int,
    choice: Ints,
    stream: Ints,
    end: int,
) -> tuple[Floats, Ints, Ints]:
    """Return each token's probability, the memory token inserted after it, and the next state.

    A state is the node that is the next token's context. Only the first `context_count` nodes are
    short enough to be one, and any other is replaced by its suffix.
    """
    probabilities, states = np.empty(len(stream)), np.empty(len(stream), np.int32)
    choices = np.full(len(stream), NO_CHOICE, np.int32)
    state = START_NODE if context_count > START_NODE else ROOT  # a unigram model has no context
    for position, token in enumerate(stream):
        weight = 1.0
        node = child_of(key, first_child, state, token)
        # Back off until a context has the token. ROOT is 0, so `not node` means that it has not.
        while not node and state != ROOT:
            weight *= backoff[np.uint32(state)]
            state = suffix[np.uint32(state)]
            node = child_of(key, first_child, state, token)
        probabilities[position] = weight * (probability[np.uint32(node)] if node else unseen)
        if token == end:
            node = START_NODE
        state = node if node < context_count else suffix[np.uint32(node)]
        if len(choice) and choice[np.uint32(state)] != NO_CHOICE:
            # A context chooses only a memory token that it was seen with, so the child exists.
            choices[position] = choice[np.uint32(state)]
            node = child_of(key, first_child, state, choices[position])
            state = node if node < context_count else suffix[np.uint32(node)]
        states[position] = state
    return probabilities, choices, states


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
    """Fill [states, vocabulary], going from the empty context up to each state's longest."""
    rows = np.full((len(states), vocabulary), unseen)
    for row, state in enumerate(states):
        contexts = [state]
        while contexts[-1] != ROOT:
            contexts.append(suffix[contexts[-1]])
        while contexts:
            context = contexts.pop()
            if context != ROOT:
                for token in range(vocabulary):
                    rows[row, token] *= backoff[context]
            for node in range(first_child[context], first_child[context + 1]):
                if key[node] & TOKEN_MASK < vocabulary:
                    rows[row, key[node] & TOKEN_MASK] = probability[node]
    return rows
