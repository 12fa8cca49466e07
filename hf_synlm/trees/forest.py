"""`Forest`, a corpus of trees that is stored as a few flat arrays.

A grammar's trees are sampled once, in the order in which its file writes each rule's children. This
is the written order. A switch is a choice such as verb before or after object, and `reordered`
makes each language from the same trees by setting the switches.
"""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hf_synlm.arrays import (
    WORTH_A_KERNEL,
    Array,
    Bools,
    Ints,
    Sequences,
    in_place,
    offsets_of,
    select_rows,
)
from hf_synlm.grammar.pcfg import RolePattern
from hf_synlm.grammar.switches import Switch
from hf_synlm.trees.arrangements import PERMUTED, REVERSED, arrangements

ROOT = "ROOT"


class Numbering(dict[str, int]):
    """A dictionary that gives each new string the next number."""

    def __missing__(self, key: str) -> int:
        self[key] = len(self)
        return self[key]


@dataclass(frozen=True, eq=False)
class Forest:
    """A corpus of trees, with no Python object for any single node.

    The nodes are in preorder, so each parent stands before its children. A node's first child is
    the next node, and a child's next sibling is as many nodes further on as that child's size.

    Attributes:
        symbols: [nodes] An index into `labels` for a phrase, or `~i` for the word `words[i]`.
        sizes: [nodes] The number of nodes in each node's subtree, which is 1 for a word.
        switches: [nodes] The switch that reorders each node's children, or -1. It is an index into
            `patterns` if there are any, and otherwise into the grammar's switches. In a dependency
            tree it is the node's role, which stands for its relation to its head.
        offsets: [trees + 1] Tree i has the nodes from `offsets[i]` up to `offsets[i + 1]`.
        labels: The names of the nonterminals.
        words: The spellings of the words.
        patterns: The ways in which the rules use switches, in the grammar that gave the trees.
        draws: [nodes] If a switch of that grammar can choose among orders at random, a number from
            0 to 1 for each node. The same number chooses the node's order in every language.
    """

    symbols: Ints
    sizes: Ints
    switches: Ints
    offsets: Ints
    labels: tuple[str, ...]
    words: tuple[str, ...]
    patterns: tuple[RolePattern, ...] = ()
    draws: Array | None = None

    @classmethod
    def flat(cls, sentences: Iterable[Sequence[str]]) -> "Forest":
        """Make a forest of plain `sentences`, in which all words stand directly under a ROOT."""
        words = Numbering()
        inverted = array("i")  # the symbols with their bits inverted, so a word is its own number
        lengths = array("i")
        for sentence in sentences:
            inverted.append(~0)  # the ROOT, which is label 0
            inverted.extend(map(words.__getitem__, sentence))
            lengths.append(len(sentence) + 1)
        offsets = offsets_of(lengths)
        sizes = np.ones(len(inverted), np.int32)
        sizes[offsets[:-1]] = lengths
        switches = np.full(len(sizes), -1, np.int8)
        return cls(~np.asarray(inverted), sizes, switches, offsets, (ROOT,), tuple(words))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Ints) -> "Forest":
        """Return the trees whose indices are `rows`, in that order."""
        return self.gathered(*select_rows(self.offsets, rows))

    def first(self, count: int | None) -> "Forest":
        """Return at most the first `count` trees, or all of them if it is None."""
        return self if count is None or count >= len(self) else self.take(np.arange(count))

    def batches(self, size: int = 10_000) -> Iterator["Forest"]:
        """Yield the trees `size` at a time, so that a large corpus can be written out in parts."""
        for first in range(0, len(self), size):
            yield self.take(np.arange(first, min(first + size, len(self))))

    def rows_with_switch(self, switch: int) -> Ints:
        """Return the indices of the trees that use the grammar's switch number `switch`."""
        codes = [code for code, pattern in enumerate(self.patterns) if pattern.switch == switch]
        # Without patterns, a node holds the switch's own number.
        nodes = np.flatnonzero(np.isin(self.switches, codes or [switch]))
        return np.unique(np.searchsorted(self.offsets, nodes, "right") - 1)

    def followed_by(self, other: "Forest") -> "Forest":
        """Return these trees and then those of `other`, which has the same labels and words."""
        draws = None
        if self.draws is not None and other.draws is not None:
            draws = np.concatenate([self.draws, other.draws])
        return replace(
            self,
            symbols=np.concatenate([self.symbols, other.symbols]),
            sizes=np.concatenate([self.sizes, other.sizes]),
            switches=np.concatenate([self.switches, other.switches]),
            offsets=np.concatenate([self.offsets, other.offsets[1:] + self.offsets[-1]]),
            draws=draws,
        )

    def children(self, node: int) -> Iterator[int]:
        """Yield the index of each child of a `node`, from left to right."""
        child = node + 1
        while child < node + self.sizes[node]:
            yield child
            child += int(self.sizes[child])

    @cached_property
    def sentences(self) -> Sequences:
        """The words of each tree, as indices into `words`."""
        if len(self.symbols) < WORTH_A_KERNEL:  # loading the kernel would take longer than NumPy
            is_word = self.symbols < 0
            tokens = (~self.symbols[is_word]).astype(np.int32)
            words_before = offsets_of(is_word)
            return Sequences(tokens, words_before[self.offsets])
        words = np.empty(len(self.symbols) + 1, np.int32)  # more than enough; it is cut below
        offsets = np.zeros(len(self.offsets), np.int64)
        _leaves(self.symbols, self.offsets, words, offsets)
        return Sequences(words[: offsets[-1]].copy(), offsets)

    def sentences_over(self, words: Sequence[str]) -> Sequences:
        """Return each tree's words as indices into other `words`, with -1 for any missing."""
        index = {word: place for place, word in enumerate(words)}
        places = np.array([index.get(word, -1) for word in self.words], np.int32)
        return Sequences(places[self.sentences.tokens], self.sentences.offsets)

    def word_lists(self) -> list[list[str]]:
        """Return each sentence as a list of words."""
        words = np.array(self.words, dtype=object)
        return [words[sentence].tolist() for sentence in self.sentences]

    def texts(self) -> list[str]:
        """Return each sentence as one string, with spaces between its words."""
        return [" ".join(words) for words in self.word_lists()]

    def reordered(self, switches: Sequence[Switch], setting: Mapping[str, str]) -> "Forest":
        """Put these trees, which are in their grammar's written order, into one language's order.

        If the language drops words, simplify the trees only afterwards, because what is dropped
        decides which nodes are merged.

        Args:
            switches: The switches of the grammar.
            setting: The language's value of each switch, by name.
        """
        patterns = self.patterns or [RolePattern(index) for index in range(len(switches))]
        # Each node gets an entry of this table, which says how its children move and which drop.
        table = arrangements(switches, setting, patterns, self.switches, self.draws)
        if not table.modes.any():  # every entry leaves the children as they are written
            return self
        # These get the new place of each node, and the node in each new place.
        places, nodes = np.empty((2, len(self.sizes)), np.int64)
        places[self.offsets[:-1]] = self.offsets[:-1]  # the roots stay where they are
        children = np.empty(len(table.orders.tokens) + 1, np.int64)
        _reorder(
            self.sizes,
            table.of_node,
            table.modes,
            table.orders.tokens,
            table.orders.offsets,
            places,
            children,
            nodes,
        )
        dropped = table.dropped_nodes(self.sizes)
        moved = self.gathered(nodes)
        return moved if dropped is None else moved._without(dropped[nodes])

    def simplified(self) -> "Forest":
        """Return the trees as the models see them.

        Each label is cut at its first `_` and put in upper case. A node whose only child has the
        same label is merged with that child. Then the preterminals are removed, except at a root.
        """
        names = [(label.partition("_")[0] or label).upper() for label in self.labels]
        labels = tuple(sorted(set(names)))
        index = {name: position for position, name in enumerate(labels)}
        renamed = np.array([index[name] for name in names], np.int32)
        symbols = np.where(self.symbols < 0, self.symbols, renamed[np.maximum(self.symbols, 0)])
        relabelled = replace(self, symbols=symbols, labels=labels)
        # The lowest node of a chain stays, since it carries the switch.
        repeats_child = (symbols[:-1] == symbols[1:]) & (self.sizes[:-1] == self.sizes[1:] + 1)
        merged = relabelled._without(np.append(repeats_child, False))
        is_preterminal = merged.sizes == 2  # the node and one word
        is_preterminal[merged.offsets[:-1]] = False
        return merged._without(is_preterminal)

    def _without(self, dropped: Bools) -> "Forest":
        """Return these trees without some nodes, whose children go to the nodes' parents."""
        kept = np.flatnonzero(~dropped)
        kept_before = offsets_of(~dropped)
        sizes = (kept_before[kept + self.sizes[kept]] - kept_before[kept]).astype(np.int32)
        return replace(self.gathered(kept, kept_before[self.offsets]), sizes=sizes)

    def gathered(self, nodes: Ints, offsets: Ints | None = None) -> "Forest":
        """Return a forest of these `nodes`, in that order, and with new `offsets` if any are given.

        Each node keeps its size, so the caller must see that the nodes still form trees.
        """
        return replace(
            self,
            symbols=self.symbols.take(nodes),
            sizes=self.sizes.take(nodes),
            switches=self.switches.take(nodes),
            offsets=self.offsets if offsets is None else offsets,
            draws=None if self.draws is None else self.draws.take(nodes),
        )


@in_place
def _leaves(symbols: Ints, offsets: Ints, words: Ints, word_offsets: Ints) -> None:
    """Fill `words` and `word_offsets` with the leaves of each tree."""
    used = 0
    for tree in range(len(offsets) - 1):
        for node in range(offsets[tree], offsets[tree + 1]):
            # Every node is written, and all but the words are overwritten. That needs no branch.
            words[used] = ~symbols[node]
            used += symbols[node] < 0
        word_offsets[tree + 1] = used


@in_place
def _reorder(
    sizes: Ints,
    entries: Ints,
    modes: Ints,
    orders: Ints,
    order_offsets: Ints,
    place: Ints,
    children: Ints,
    source: Ints,
) -> None:
    """Fill `source` with the old node that lands in each place.

    `place` comes with the new places of the roots, and each node then places its own children.
    `modes[entries[node]]` says if those stay, are reversed, or are permuted. For a permuted entry,
    `orders` lists their old positions in the new order, from `order_offsets[entry]` on. `children`
    is room to work in.
    """
    for node in range(len(sizes)):
        source[place[node]] = node
        mode = modes[entries[node]]
        end = node + sizes[node]
        child = node + 1
        count = 0
        while child < end:
            if mode == PERMUTED:
                children[count] = child
                count += 1
            elif mode == REVERSED:
                # It comes after its parent and after the subtrees that used to follow it.
                place[child] = place[node] + 1 + end - child - sizes[child]
            else:
                place[child] = place[node] + child - node
            child += sizes[child]
        free = place[node] + 1
        for rank in range(count):
            child = children[orders[order_offsets[entries[node]] + rank]]
            place[child] = free
            free += sizes[child]
