"""A back-off n-gram model as plain arrays, which scores text without torch or compiled code."""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.subwords import END, PAD
from hf_synlm.models.counts.trie import ROOT, START_NODE, TOKEN_BITS

# This stands for the node of an n-gram that the model does not have.
ABSENT = -1


class NgramTable(NamedTuple):
    """A back-off model whose n-grams are found by a binary search of their keys.

    Each n-gram is a node, which is an index into the arrays. The first two are `ROOT`, the empty
    n-gram, and `START_NODE`, the start of a sentence. The others are sorted by key.

    Attributes:
        key: For each node, its last token in the lowest `TOKEN_BITS` bits, and above them the node
            of its context, which is the n-gram without that token.
        probability: For each node, the probability of its last token after its context.
        backoff: For each node, its back-off weight as a context.
        unseen: The probability that all the tokens without a unigram share.
        order: The most tokens in an n-gram.
    """

    key: Ints
    probability: Floats
    backoff: Floats
    unseen: float
    order: int

    def nats(self, tokens: Ints, vocabulary: int) -> Floats:
        """Compute the cost of each token, by looking up all tokens at once for each order in turn.

        `counts.trie.walk` is faster on a corpus, but on a few sentences it takes longer to load its
        compiled code than this takes to run.

        Args:
            tokens: Sentences, end to end, each of which ends in `</s>`.
            vocabulary: The number of tokens that the model knows.
        """
        starts_sentence = np.roll(tokens == END, 1)
        # Padding is never predicted, so it gets no share of `unseen`.
        unseen_count = (unseen_tokens(self.key, vocabulary) != PAD).sum()
        # Each token's probability, given the longest context that has been tried so far.
        probabilities = np.full(len(tokens), self.unseen / max(1, unseen_count))
        contexts = np.full(len(tokens), ROOT)
        for context_length in range(self.order):
            nodes = children(self.key, contexts, tokens)
            # ROOT, and a context that is ABSENT, have no back-off weight.
            weights = np.where(contexts > ROOT, self.backoff[contexts], 1)
            backed_off = probabilities * weights
            probabilities = np.where(nodes == ABSENT, backed_off, self.probability[nodes])
            # The n-gram that ends at one token is the next token's context, for the next order.
            # Before a sentence's first token there is only the start, and no longer context.
            contexts = np.roll(nodes, 1)
            contexts[starts_sentence] = ABSENT if context_length else START_NODE
        with np.errstate(divide="ignore"):
            return -np.log(probabilities)


def children(key: Ints, contexts: Ints, tokens: Ints) -> Ints:
    """Return the node that extends each of the `contexts` by its one of the `tokens`, or ABSENT.

    `key` holds the keys of all the nodes. A context that is ABSENT matches no key.
    """
    wanted = (contexts.astype(np.int64) << TOKEN_BITS) | tokens
    first_sorted = START_NODE + 1  # the root and the start stand before the sorted keys
    nodes = first_sorted + np.searchsorted(key[first_sorted:], wanted)
    nodes = np.minimum(nodes, len(key) - 1)
    return np.where(key[nodes] == wanted, nodes, ABSENT)


def unseen_tokens(key: Ints, vocabulary: int) -> Ints:
    """Return the ids below `vocabulary` that have no unigram among the nodes' keys in `key`."""
    # Unigrams come first, and a unigram's key is its token. So is the start's key, so the start is
    # never unseen. The root's key is -1, which is no token.
    first = key[: START_NODE + 1 + vocabulary]
    return np.setdiff1d(np.arange(vocabulary), first[first < vocabulary])
