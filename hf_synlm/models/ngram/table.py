"""A back-off n-gram as plain arrays, which score without torch and without compiling anything."""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.subwords import END, PAD
from hf_synlm.models.counts.trie import ROOT, START_NODE, TOKEN_BITS

ABSENT = -1


class NgramTable(NamedTuple):
    """The nodes of a `Trie`. `unseen` is the probability that all tokens with no unigram share."""

    key: Ints
    probability: Floats
    backoff: Floats
    unseen: float
    order: int

    def nats(self, tokens: Ints, vocabulary: int) -> Floats:
        """The cost of each token of sentences that end in `</s>`.

        `counts.trie.walk` is faster on a corpus, but loading its compiled code takes longer than this does.
        """
        starts = np.roll(tokens == END, 1)
        found = np.full(
            len(tokens), self.unseen / max(1, (unseen_tokens(self.key, vocabulary) != PAD).sum())
        )
        contexts = np.full(len(tokens), ROOT)
        for length in range(self.order):
            nodes = children(self.key, contexts, tokens)
            weights = np.where(contexts > ROOT, self.backoff[contexts], 1)
            found = np.where(nodes == ABSENT, found * weights, self.probability[nodes])
            contexts = np.roll(nodes, 1)
            contexts[starts] = ABSENT if length else START_NODE
        with np.errstate(divide="ignore"):
            return -np.log(found)


def children(key: Ints, contexts: Ints, tokens: Ints) -> Ints:
    """The node that extends each context by its token, or ABSENT."""
    wanted = contexts.astype(np.int64) << TOKEN_BITS | tokens
    nodes = np.minimum(
        START_NODE + 1 + np.searchsorted(key[START_NODE + 1 :], wanted), len(key) - 1
    )
    return np.where(key[nodes] == wanted, nodes, ABSENT)


def unseen_tokens(key: Ints, vocabulary: int) -> Ints:
    """The tokens that have no unigram. A unigram's key is its token, and unigrams come first."""
    first = key[: START_NODE + 1 + vocabulary]
    return np.setdiff1d(np.arange(vocabulary), first[first < vocabulary])
