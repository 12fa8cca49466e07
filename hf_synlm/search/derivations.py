"""Sentences' probabilities, summed over given trees of each. Any set of distinct trees gives a lower bound."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, Sequences, in_place, offsets_of
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.trees.actions import linearise
from hf_synlm.trees.forest import Forest

NO_NODE = -1


class PrefixTrie(NamedTuple):
    """A trie for each sentence. Node i is the empty prefix of sentence i; the others are numbered as they are met.

    `nodes` has the node of each token and each end of the derivations, and `are_new` marks where it is first met.
    """

    nodes: Ints
    are_new: Bools
    token: Ints
    first_child: Ints
    sibling: Ints

    def children(self, nodes: Ints, tokens: Ints) -> Ints:
        """The node that each token leads to from each node, or NO_NODE."""
        found = nodes.copy()
        _descend(self.token, self.first_child, self.sibling, tokens, found)
        return found


@dataclass(frozen=True, eq=False)
class Derivations:
    """Trees as a model's token ids. Tree i is of sentence `sentence[i]`, and there are `sentences` sentences."""

    ids: Sequences
    sentence: Ints
    sentences: int

    @classmethod
    def of(cls, encoding: Encoding, trees: Forest, offsets: Ints) -> tuple["Derivations", Bools]:
        """The trees that the model has the actions for, and a mask of them. Sentence i's start at `offsets[i]`."""
        lacking = sorted(set(linearise(trees, encoding.strategy).names) - set(encoding.actions))
        ids = replace(encoding, actions=(*encoding.actions, *lacking)).encode(trees)
        lacking_before = offsets_of((ids.tokens >= len(encoding.tokens)).view(np.int8))
        usable = lacking_before[ids.offsets[1:]] == lacking_before[ids.offsets[:-1]]
        sentence = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        return cls(ids, sentence, len(offsets) - 1).take(np.flatnonzero(usable)), usable

    def take(self, rows: Ints) -> "Derivations":
        return Derivations(self.ids.take(rows), self.sentence[rows], self.sentences)

    def of_sentences(self, rows: Ints) -> "Derivations":
        """Those of some sentences, whose rows ascend, as if there were no others."""
        kept = np.flatnonzero(np.isin(self.sentence, rows))
        return Derivations(
            self.ids.take(kept), np.searchsorted(rows, self.sentence[kept]), len(rows)
        )

    def with_gold(self, gold: Sequences) -> "Derivations":
        """These derivations after one more of each sentence."""
        offsets = offsets_of(np.concatenate([gold.lengths, self.ids.lengths]))
        ids = Sequences(np.concatenate([gold.tokens, self.ids.tokens]), offsets)
        return Derivations(
            ids, np.concatenate([np.arange(len(gold)), self.sentence]), self.sentences
        )

    def distinct(self) -> "Derivations":
        return self.take(np.flatnonzero(self.prefixes.are_new[self.ended.offsets[1:] - 1]))

    @cached_property
    def ended(self) -> Sequences:
        return self.ids.ended_by(END)

    @cached_property
    def prefixes(self) -> PrefixTrie:
        tokens = self.ended.tokens.astype(np.int64)
        nodes, are_new = np.empty(len(tokens), np.int64), np.zeros(len(tokens), bool)
        links = np.full((3, self.sentences + len(tokens)), NO_NODE)
        size = _build_tries(
            tokens, self.ended.offsets, self.sentence, self.sentences, nodes, are_new, *links
        )
        return PrefixTrie(nodes, are_new, *links[:, :size])

    def log_prefixes(
        self,
        token_nats: Floats,
        first_action: int,
        subwords: Sequences,
        counted: Bools | None = None,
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
        prefix_nats = token_nats.copy()
        _accumulate_rows(prefix_nats, ended.offsets)
        with np.errstate(invalid="ignore"):
            np.logaddexp.at(totals, places[summed], -prefix_nats[summed])
        return totals


def nats_from_prefixes(log_prefixes: Floats, subwords: Sequences) -> Floats:
    """The nats of each subword and each end. Once a prefix is impossible, all that follows costs infinitely much."""
    before = np.roll(log_prefixes, 1)
    before[subwords.offsets[:-1] + np.arange(len(subwords))] = 0
    with np.errstate(invalid="ignore"):
        return np.where(log_prefixes == -np.inf, np.inf, np.maximum(before - log_prefixes, 0))


@in_place
def _descend(token: Ints, first_child: Ints, sibling: Ints, tokens: Ints, nodes: Ints) -> None:
    for row in range(len(nodes)):
        if nodes[row] != NO_NODE:
            node = first_child[nodes[row]]
            while node != NO_NODE and token[node] != tokens[row]:
                node = sibling[node]
            nodes[row] = node


@in_place
def _build_tries(
    tokens: Ints,
    offsets: Ints,
    roots: Ints,
    size: int,
    nodes: Ints,
    are_new: Bools,
    token: Ints,
    first_child: Ints,
    sibling: Ints,
) -> int:
    """Add each row of tokens under its root, in tries that have `size` nodes. Returns their new size."""
    for row in range(len(roots)):
        parent = roots[row]
        for position in range(offsets[row], offsets[row + 1]):
            node = first_child[parent]
            while node != NO_NODE and token[node] != tokens[position]:
                node = sibling[node]
            if node == NO_NODE:
                node, size, are_new[position] = size, size + 1, True
                token[node], sibling[node], first_child[parent] = (
                    tokens[position],
                    first_child[parent],
                    node,
                )
            nodes[position] = parent = node
    return size


@in_place
def _accumulate_rows(values: Floats, offsets: Ints) -> None:
    """Running sums within each row. A difference of sums over all rows would spread one infinite cost to the rest."""
    for row in range(len(offsets) - 1):
        for position in range(offsets[row] + 1, offsets[row + 1]):
            values[position] += values[position - 1]
