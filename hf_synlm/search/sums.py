"""Sentences' probabilities, summed over given trees of each. Any set of distinct trees gives a lower bound."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, Sequences, compiled, offsets_of
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.trees.actions import linearise
from hf_synlm.trees.forest import Forest

NO_NODE = -1


class Prefixes(NamedTuple):
    """A trie for each sentence. Node i is the empty prefix of sentence i; the others are numbered as they are met.

    `nodes` has the node of each token and each end of the derivations, and `are_new` marks where it is first met.
    """

    nodes: Ints
    are_new: Bools
    token: Ints
    first_child: Ints
    sibling: Ints


@dataclass(frozen=True, eq=False)
class Derivations:
    """The token ids of trees, and for each, which of `sentences` sentences it is a tree of."""

    ids: Sequences
    sentence: Ints
    sentences: int

    @classmethod
    def of(cls, encoding: Encoding, trees: Forest, offsets: Ints) -> tuple["Derivations", Bools]:
        """Sentence i has the trees from `offsets[i]`. Also which stay: those that the model has the actions for."""
        lacking = sorted(set(linearise(trees, encoding.strategy).names) - set(encoding.actions))
        ids = replace(encoding, actions=(*encoding.actions, *lacking)).encode(trees)
        lacking_before = offsets_of((ids.tokens >= len(encoding.tokens)).view(np.int8))
        usable = lacking_before[ids.offsets[1:]] == lacking_before[ids.offsets[:-1]]
        sentence = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        return cls(ids, sentence, len(offsets) - 1).take(np.flatnonzero(usable)), usable

    def take(self, rows: Ints) -> "Derivations":
        return Derivations(self.ids.take(rows), self.sentence[rows], self.sentences)

    def with_own(self, own: Sequences) -> "Derivations":
        """With one more derivation of each sentence."""
        offsets = offsets_of(np.concatenate([own.lengths, self.ids.lengths]))
        ids = Sequences(np.concatenate([own.tokens, self.ids.tokens]), offsets)
        return Derivations(ids, np.concatenate([np.arange(len(own)), self.sentence]), self.sentences)

    def distinct(self) -> "Derivations":
        return self.take(np.flatnonzero(self.prefixes.are_new[self.ended.offsets[1:] - 1]))

    @cached_property
    def ended(self) -> Sequences:
        return self.ids.ended_by(END)

    @cached_property
    def prefixes(self) -> Prefixes:
        return Prefixes(*_tries(self.ended.tokens.astype(np.int64), self.ended.offsets, self.sentence, self.sentences))

    def log_prefixes(
        self, token_nats: Floats, first_action: int, subwords: Sequences, counted: Bools | None = None
    ) -> Floats:
        """For each of the sentences' `subwords` and ends, the log of the sum over the distinct prefixes that end in it.

        `token_nats` is of each token and each end of the derivations. Nodes marked as `counted` are left out.
        """
        ended, prefixes = self.ended, self.prefixes
        reads = ended.tokens < first_action
        read_before = offsets_of(reads.view(np.int8))
        firsts = subwords.offsets[self.sentence] + self.sentence - read_before[ended.offsets[:-1]]
        places = np.repeat(firsts, ended.lengths) + read_before[:-1]
        summed = reads & prefixes.are_new & (True if counted is None else ~counted[prefixes.nodes])
        totals = np.full(len(subwords.tokens) + len(subwords), -np.inf)
        with np.errstate(invalid="ignore"):
            np.logaddexp.at(totals, places[summed], -_running_sums(token_nats, ended.offsets)[summed])
        return totals


def falls(log_prefixes: Floats, subwords: Sequences) -> Floats:
    """The nats of each subword and each end. Once a prefix is impossible, all that follows costs infinitely much."""
    before = np.roll(log_prefixes, 1)
    before[subwords.offsets[:-1] + np.arange(len(subwords))] = 0
    with np.errstate(invalid="ignore"):
        return np.where(log_prefixes == -np.inf, np.inf, np.maximum(before - log_prefixes, 0))


@compiled
def children(token: Ints, first_child: Ints, sibling: Ints, nodes: Ints, tokens: Ints) -> Ints:
    """The node that each token leads to, or NO_NODE."""
    found = np.full(len(nodes), NO_NODE)
    for row, node in enumerate(nodes):
        if node != NO_NODE:
            found[row] = first_child[node]
            while found[row] != NO_NODE and token[found[row]] != tokens[row]:
                found[row] = sibling[found[row]]
    return found


@compiled
def _tries(tokens: Ints, offsets: Ints, sentence: Ints, sentences: int) -> tuple[Ints, Bools, Ints, Ints, Ints]:
    nodes, are_new = np.empty(len(tokens), np.int64), np.zeros(len(tokens), np.bool_)
    token, first_child, sibling = np.full((3, sentences + len(tokens)), NO_NODE)
    used = sentences
    for row, parent in enumerate(sentence):
        for position in range(offsets[row], offsets[row + 1]):
            node = first_child[parent]
            while node != NO_NODE and token[node] != tokens[position]:
                node = sibling[node]
            if node == NO_NODE:
                node, used, are_new[position] = used, used + 1, True
                token[node], sibling[node], first_child[parent] = tokens[position], first_child[parent], node
            nodes[position] = parent = node
    return nodes, are_new, token[:used], first_child[:used], sibling[:used]


@compiled
def _running_sums(values: Floats, offsets: Ints) -> Floats:
    """Within each row. A difference of sums over all rows would spread one infinite cost to the rest."""
    sums = values.copy()
    for row in range(len(offsets) - 1):
        for position in range(offsets[row] + 1, offsets[row + 1]):
            sums[position] += sums[position - 1]
    return sums
