"""The probabilities of sentences, summed over given trees of each.

A derivation is a tree written as the subwords and parser actions that generate it. Any set of
different trees gives a lower bound on a sentence's true probability. Trees often begin alike, so
their prefixes are kept in a trie, in which each counts once.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, Sequences, ended_offsets, in_place, offsets_of
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END
from hf_synlm.trees.actions import linearise
from hf_synlm.trees.forest import Forest

NO_NODE = -1


class PrefixTrie(NamedTuple):
    """The prefixes of some derivations, as one trie for each sentence.

    Node i is the empty prefix of sentence i. The other nodes are numbered as they are first met.

    Attributes:
        nodes: [tokens] The node that each token of the derivations leads to, with their ends.
        are_new: [tokens] Whether that token is the first to lead there.
        token: [nodes] The last token of each node's prefix. An empty prefix has -1.
        first_child: [nodes] One of each node's children, or `NO_NODE`.
        sibling: [nodes] The next child of the same parent, or `NO_NODE`.
    """

    nodes: Ints
    are_new: Bools
    token: Ints
    first_child: Ints
    sibling: Ints

    def children(self, nodes: Ints, tokens: Ints) -> Ints:
        """Return, for each i, the node to which `tokens[i]` leads from `nodes[i]`.

        That is `NO_NODE` where no derivation goes on in this way.
        """
        found = nodes.copy()
        _descend(self.token, self.first_child, self.sibling, tokens, found)
        return found


@dataclass(frozen=True, eq=False)
class Derivations:
    """Some trees of some sentences, written in a model's token ids.

    Attributes:
        ids: The subwords and actions of each tree.
        sentence: [trees] The index of each tree's sentence.
        sentences: The number of sentences, some of which may have no tree.
    """

    ids: Sequences
    sentence: Ints
    sentences: int

    @classmethod
    def of(cls, encoding: Encoding, trees: Forest, offsets: Ints) -> tuple["Derivations", Bools]:
        """Encode those trees for which a model has all the actions.

        Args:
            encoding: The model's vocabulary.
            trees: The trees as models see them, without their preterminals.
            offsets: [sentences + 1] Where the trees of each sentence begin.

        Returns:
            The derivations, and [trees] whether each tree is among them.
        """
        # The missing actions get ids past the vocabulary, by which their trees are then found.
        lacking = sorted(set(linearise(trees, encoding.strategy).names) - set(encoding.actions))
        ids = replace(encoding, actions=(*encoding.actions, *lacking)).encode(trees)
        # A tree is usable if the running count of such ids is the same at both of its ends.
        lacking_before = offsets_of((ids.tokens >= len(encoding.tokens)).view(np.int8))
        usable = lacking_before[ids.offsets[1:]] == lacking_before[ids.offsets[:-1]]
        sentence = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        return cls(ids, sentence, len(offsets) - 1).take(np.flatnonzero(usable)), usable

    def take(self, rows: Ints) -> "Derivations":
        """Return the derivations whose indices are `rows`. The sentences keep their numbers."""
        return Derivations(self.ids.take(rows), self.sentence[rows], self.sentences)

    def of_sentences(self, rows: Ints) -> "Derivations":
        """Keep just the sentences in the sorted `rows`, and number them again from 0."""
        kept = np.flatnonzero(np.isin(self.sentence, rows))
        renumbered = np.searchsorted(rows, self.sentence[kept])
        return Derivations(self.ids.take(kept), renumbered, len(rows))

    def with_gold(self, gold: Sequences) -> "Derivations":
        """Put `gold`, the derivation of each sentence's true tree, in front of these."""
        offsets = offsets_of(np.concatenate([gold.lengths, self.ids.lengths]))
        ids = Sequences(np.concatenate([gold.tokens, self.ids.tokens]), offsets)
        sentence = np.concatenate([np.arange(len(gold)), self.sentence])
        return Derivations(ids, sentence, self.sentences)

    def distinct(self) -> "Derivations":
        """Return these derivations without any that repeats an earlier one of its sentence."""
        last_tokens = self.ended.offsets[1:] - 1
        return self.take(np.flatnonzero(self.prefixes.are_new[last_tokens]))

    @cached_property
    def ended(self) -> Sequences:
        """The ids with `</s>` after each derivation."""
        return self.ids.ended_by(END)

    @cached_property
    def prefixes(self) -> PrefixTrie:
        """The tries of the prefixes of `ended`."""
        tokens = self.ended.tokens.astype(np.int64)
        nodes = np.empty(len(tokens), np.int64)
        are_new = np.zeros(len(tokens), bool)
        links = np.full((3, self.sentences + len(tokens)), NO_NODE)  # token, first_child, sibling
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
        """Sum, for each subword of each sentence, over the different prefixes that end with it.

        Args:
            token_nats: [tokens of `ended`] The cost of each token under the model.
            first_action: The id of the first action. Lower ids are subwords or `</s>`.
            subwords: The sentences, as subword ids.
            counted: [nodes of `prefixes`] Whether to leave each prefix out, because a beam search
                has summed it already. None leaves out none.

        Returns:
            [subwords + sentences] The log of that sum, for each subword and each sentence's end.
        """
        ended, prefixes = self.ended, self.prefixes
        is_subword = ended.tokens < first_action  # here `</s>` counts as a subword
        # A subword's place in the result is where its sentence starts there, plus the number of
        # subwords before it in its derivation. `subwords_before` counts across all derivations, so
        # each derivation's shift takes off those of the earlier ones.
        subwords_before = offsets_of(is_subword.view(np.int8))
        shifts = (
            ended_offsets(subwords.offsets)[self.sentence] - subwords_before[ended.offsets[:-1]]
        )
        places = np.repeat(shifts, ended.lengths) + subwords_before[:-1]
        summed = is_subword & prefixes.are_new
        if counted is not None:
            summed &= ~counted[prefixes.nodes]
        totals = np.full(len(subwords.tokens) + len(subwords), -np.inf)
        prefix_nats = token_nats.copy()
        _accumulate_rows(prefix_nats, ended.offsets)
        with np.errstate(invalid="ignore"):
            np.logaddexp.at(totals, places[summed], -prefix_nats[summed])
        return totals


def nats_from_prefixes(log_prefixes: Floats, subwords: Sequences) -> Floats:
    """Return the cost in nats of each of the sentences' `subwords`, and of each sentence's end.

    A cost is the fall in `log_prefixes`, which has one entry for each of those too. Once a prefix
    is impossible, everything after it costs infinitely much.
    """
    before = np.roll(log_prefixes, 1)
    before[ended_offsets(subwords.offsets)[:-1]] = 0  # the empty prefix is certain
    with np.errstate(invalid="ignore"):
        falls = np.maximum(before - log_prefixes, 0)  # rounding must not make a cost negative
    return np.where(log_prefixes == -np.inf, np.inf, falls)


@in_place
def _descend(token: Ints, first_child: Ints, sibling: Ints, tokens: Ints, nodes: Ints) -> None:
    """Replace each of the `nodes`, in place, by its child that has the matching one of `tokens`."""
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
    """Add each row of tokens under its root, to tries of `size` nodes. Return the new size.

    The last five arrays are the fields of `PrefixTrie`, and are filled here.
    """
    for row in range(len(roots)):
        parent = roots[row]
        for position in range(offsets[row], offsets[row + 1]):
            node = first_child[parent]
            while node != NO_NODE and token[node] != tokens[position]:
                node = sibling[node]
            if node == NO_NODE:
                node = size
                size += 1
                are_new[position] = True
                token[node] = tokens[position]
                sibling[node] = first_child[parent]
                first_child[parent] = node
            nodes[position] = parent = node
    return size


@in_place
def _accumulate_rows(values: Floats, offsets: Ints) -> None:
    """Replace the values of each row by their running sums.

    Differences of one running sum over all the rows would spread an infinite cost to later rows.
    """
    for row in range(len(offsets) - 1):
        for position in range(offsets[row] + 1, offsets[row + 1]):
            values[position] += values[position - 1]
