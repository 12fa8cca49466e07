"""`Forest`: a corpus of trees in preorder, as flat arrays."""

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
    """A corpus of trees. Tree i is the nodes `offsets[i]` to `offsets[i + 1]`, each parent before its children.

    A node's symbol is an index into `labels`, or ~i for word i. Its size counts its subtree, so its first child
    is the next node and a child's sibling is `size` further on. Its switch is an index into the grammar's, or -1;
    in a dependency tree it is the node's role.

    Trees from a grammar with roles have `patterns`, and a node's switch is then an index into those. Trees from a
    grammar with mixtures have `draws`: a number from 0 to 1 for each node, which chooses its order in every language.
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
        """Plain sentences, each directly under a root."""
        words, symbols, lengths = Numbering(), array("i"), array("i")
        for sentence in sentences:
            symbols.append(~0)
            symbols.extend(map(words.__getitem__, sentence))
            lengths.append(len(sentence) + 1)
        offsets = offsets_of(lengths)
        sizes = np.ones(len(symbols), np.int32)
        sizes[offsets[:-1]] = lengths
        return cls(
            ~np.asarray(symbols),
            sizes,
            np.full(len(sizes), -1, np.int8),
            offsets,
            (ROOT,),
            tuple(words),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def take(self, rows: Ints) -> "Forest":
        return self.gathered(*select_rows(self.offsets, rows))

    def first(self, count: int | None) -> "Forest":
        return self if count is None or count >= len(self) else self.take(np.arange(count))

    def batches(self, size: int = 10_000) -> Iterator["Forest"]:
        """The trees in parts, for spelling out a corpus whose strings would not fit in memory at once."""
        return (
            self.take(np.arange(first, min(first + size, len(self))))
            for first in range(0, len(self), size)
        )

    def rows_with_switch(self, switch: int) -> Ints:
        """The trees that have a node with this switch."""
        codes = [
            code for code, pattern in enumerate(self.patterns) if pattern.switch == switch
        ] or [switch]
        return np.unique(
            np.searchsorted(self.offsets, np.flatnonzero(np.isin(self.switches, codes)), "right")
            - 1
        )

    def followed_by(self, other: "Forest") -> "Forest":
        """These trees and then the other's, which must have the same labels and words."""
        return replace(
            self,
            symbols=np.concatenate([self.symbols, other.symbols]),
            sizes=np.concatenate([self.sizes, other.sizes]),
            switches=np.concatenate([self.switches, other.switches]),
            offsets=np.concatenate([self.offsets, other.offsets[1:] + self.offsets[-1]]),
            draws=None
            if self.draws is None or other.draws is None
            else np.concatenate([self.draws, other.draws]),
        )

    def children(self, node: int) -> Iterator[int]:
        child = node + 1
        while child < node + self.sizes[node]:
            yield child
            child += int(self.sizes[child])

    @cached_property
    def sentences(self) -> Sequences:
        """The word indices of each tree."""
        if len(self.symbols) < WORTH_A_KERNEL:
            is_word = self.symbols < 0
            return Sequences(
                (~self.symbols[is_word]).astype(np.int32), offsets_of(is_word)[self.offsets]
            )
        words, offsets = (
            np.empty(len(self.symbols) + 1, np.int32),
            np.zeros(len(self.offsets), np.int64),
        )
        _leaves(self.symbols, self.offsets, words, offsets)
        return Sequences(words[: offsets[-1]].copy(), offsets)

    def sentences_over(self, words: Sequence[str]) -> Sequences:
        """Each tree's words as indices into these words, or -1. A source may number them unlike its grammar."""
        index = {word: place for place, word in enumerate(words)}
        places = np.array([index.get(word, -1) for word in self.words], np.int32)
        return Sequences(places[self.sentences.tokens], self.sentences.offsets)

    def word_lists(self) -> list[list[str]]:
        words = np.array(self.words, dtype=object)
        return [words[sentence].tolist() for sentence in self.sentences]

    def texts(self) -> list[str]:
        return [" ".join(words) for words in self.word_lists()]

    def reordered(self, switches: Sequence[Switch], setting: Mapping[str, str]) -> "Forest":
        """These trees, as written by a grammar with those switches, in the language of that setting.

        If the language drops words, simplify afterwards: what is dropped decides which nodes are merged.
        """
        patterns = self.patterns or [RolePattern(index) for index in range(len(switches))]
        table = arrangements(switches, setting, patterns, self.switches, self.draws)
        if not table.modes.any():
            return self
        orders, (places, nodes) = table.orders, np.empty((2, len(self.sizes)), np.int64)
        places[self.offsets[:-1]] = self.offsets[:-1]
        children = np.empty(len(orders.tokens) + 1, np.int64)
        _reorder(
            self.sizes,
            table.of_node,
            table.modes,
            orders.tokens,
            orders.offsets,
            places,
            children,
            nodes,
        )
        dropped = table.dropped_nodes(self.sizes)
        return (
            self.gathered(nodes)
            if dropped is None
            else self.gathered(nodes)._without(dropped[nodes])
        )

    def simplified(self) -> "Forest":
        """The trees that models see: labels cut at `_` and upper-cased, equal unary chains merged, no preterminals."""
        names = [(label.partition("_")[0] or label).upper() for label in self.labels]
        labels = tuple(sorted(set(names)))
        index = {name: position for position, name in enumerate(labels)}
        renamed = np.array([index[name] for name in names], np.int32)
        symbols = np.where(self.symbols < 0, self.symbols, renamed[np.maximum(self.symbols, 0)])
        # The lowest node of a chain stays, since it carries the switch.
        repeats_child = (symbols[:-1] == symbols[1:]) & (self.sizes[:-1] == self.sizes[1:] + 1)
        merged = replace(self, symbols=symbols, labels=labels)._without(
            np.append(repeats_child, False)
        )
        is_preterminal = merged.sizes == 2
        is_preterminal[merged.offsets[:-1]] = False
        return merged._without(is_preterminal)

    def _without(self, dropped: Bools) -> "Forest":
        """These trees with the children of each dropped node given to its parent."""
        kept = np.flatnonzero(~dropped)
        kept_before = offsets_of(~dropped)
        sizes = (kept_before[kept + self.sizes[kept]] - kept_before[kept]).astype(np.int32)
        return replace(self.gathered(kept, kept_before[self.offsets]), sizes=sizes)

    def gathered(self, nodes: Ints, offsets: Ints | None = None) -> "Forest":
        """The given nodes, in that order."""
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
    used = 0
    for tree in range(len(offsets) - 1):
        for node in range(offsets[tree], offsets[tree + 1]):
            words[used] = ~symbols[node]
            used += symbols[node] < 0
        word_offsets[tree + 1] = used


@in_place
def _reorder(
    sizes: Ints,
    switches: Ints,
    modes: Ints,
    orders: Ints,
    order_offsets: Ints,
    place: Ints,
    children: Ints,
    source: Ints,
) -> None:
    """Fill `source` with the old node that lands in each place. `place` comes with the places of the roots."""
    for node in range(len(sizes)):
        source[place[node]] = node
        mode, end = modes[switches[node]], node + sizes[node]
        child, count = node + 1, 0
        while child < end:
            if mode == PERMUTED:
                children[count] = child
                count += 1
            elif mode == REVERSED:
                place[child] = place[node] + 1 + end - child - sizes[child]
            else:
                place[child] = place[node] + child - node
            child += sizes[child]
        free = place[node] + 1
        for rank in range(count):
            child = children[orders[order_offsets[switches[node]] + rank]]
            place[child] = free
            free += sizes[child]
