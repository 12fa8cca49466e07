"""Memory tokens: the finished subtrees that cover a prefix, as one symbol."""

from dataclasses import dataclass, replace

import numpy as np

from hf_synlm.arrays import Ints, Sequences, compiled
from hf_synlm.grammar.perfect import FIRST_WORD, LAST_WORD
from hf_synlm.io.errors import InputError
from hf_synlm.trees.forest import Forest

NO_MEMORY = -1
OTHER_MEMORY = "[other]"  # stands for every memory token that a model has no id for


@dataclass(frozen=True, eq=False)
class Memories:
    """For each word of a corpus, the index in `names` of the memory token after it, or NO_MEMORY."""

    after: Ints
    names: tuple[str, ...]

    def interleaved(self, sentences: Sequences, first_memory: int) -> Sequences:
        """The sentences with memory token i inserted as `first_memory + i`."""
        places = np.flatnonzero(self.after != NO_MEMORY)
        tokens = np.insert(sentences.tokens, places + 1, first_memory + self.after[places])
        return Sequences(tokens, sentences.offsets + np.searchsorted(places, sentences.offsets))

    def named_as(self, names: tuple[str, ...]) -> Ints:
        """The memory tokens as indices into another corpus's names. One that it lacks gets len(names)."""
        index = {name: position for position, name in enumerate(names)}
        return np.array(
            [*(index.get(name, len(names)) for name in self.names), NO_MEMORY], np.int32
        )[self.after]


def memories(forest: Forest, m: int | None) -> Memories:
    """The memory tokens after word m and after every further m - 1 words, but never the last. None gives none."""
    sentences = forest.sentences
    after = np.full(len(sentences.tokens), NO_MEMORY, np.int32)
    if m is None:
        return Memories(after, ())
    if m < 2:
        raise InputError(f"m must be at least 2, not {m}: memory tokens come every m - 1 words")
    cover, beneath, root = _covers(forest.symbols, forest.sizes, forest.offsets, len(after), m)
    placed = cover >= 0
    used = np.flatnonzero(np.bincount(cover[placed], minlength=1))
    tuples = []
    for cell in used.tolist():
        roots = []
        while cell:
            roots.append(
                forest.labels[root[cell]] if root[cell] >= 0 else forest.words[~root[cell]]
            )
            cell = beneath[cell]
        tuples.append(tuple(reversed(roots)))
    ranks = {roots: rank for rank, roots in enumerate(sorted(set(tuples)))}
    rank_of_cell = np.zeros(len(root), np.int32)
    rank_of_cell[used] = [ranks[roots] for roots in tuples]
    after[placed] = rank_of_cell[cover[placed]]
    return Memories(after, tuple(f"[{','.join(roots)}]" for roots in ranks))


def memory_texts(forest: Forest, m: int) -> list[str]:
    """Space-separated mem_m sequences. A word spelt like a memory token gets a backslash in front."""
    found = memories(forest, m)
    words = ["\\" + word if is_memory_token(word.lstrip("\\")) else word for word in forest.words]
    spelling = np.array([*words, *found.names], dtype=object)
    return [" ".join(spelling[row]) for row in found.interleaved(forest.sentences, len(words))]


def parse_memory_texts(marked: Forest) -> tuple[Forest, Memories]:
    """The sentences and memory tokens of what `memory_texts` wrote, from its lines as flat trees."""
    names = tuple(sorted(filter(is_memory_token, marked.words)))
    index = {name: position for position, name in enumerate(names)}
    tokens = np.array([index.get(word, NO_MEMORY) for word in marked.words], np.int32)[
        marked.sentences.tokens
    ]
    plain = Forest.flat(
        [
            word[1:] if is_memory_token(word.lstrip("\\")) else word
            for word in words
            if word not in index
        ]
        for words in marked.word_lists()
    )
    return plain, Memories(
        np.append(tokens[1:], NO_MEMORY)[tokens == NO_MEMORY].astype(np.int32), names
    )


def is_memory_token(token: str) -> bool:
    return token.startswith("[") and token.endswith("]")


def is_framed(forest: Forest) -> bool:
    """Whether bos opens and eos closes every sentence, and neither occurs elsewhere."""
    if not {FIRST_WORD, LAST_WORD}.issubset(forest.words):
        return False
    tokens, offsets = forest.sentences.tokens, forest.sentences.offsets
    first, last = (
        np.flatnonzero(tokens == forest.words.index(word)) for word in (FIRST_WORD, LAST_WORD)
    )
    return np.array_equal(first, offsets[:-1]) and np.array_equal(last, offsets[1:] - 1)


def framed(forest: Forest) -> Forest:
    """Each tree as START → B tree E, like those of the perfect grammars. The two new words come last."""
    labels, words = len(forest.labels), len(forest.words)
    starts, ends = forest.offsets[:-1, None], forest.offsets[1:, None]
    places = np.hstack([starts, starts, starts, ends, ends]).ravel()
    symbols = np.tile([labels, labels + 1, ~words, labels + 2, ~(words + 1)], len(forest))
    sizes = np.tile([0, 2, 1, 2, 1], len(forest))
    sizes[::5] = np.diff(forest.offsets) + 5
    return replace(
        forest,
        symbols=np.insert(forest.symbols, places, symbols),
        sizes=np.insert(forest.sizes, places, sizes),
        switches=np.insert(forest.switches, places, -1),
        offsets=forest.offsets + 5 * np.arange(len(forest.offsets)),
        labels=(*forest.labels, "START", "B", "E"),
        words=(*forest.words, FIRST_WORD, LAST_WORD),
        draws=None if forest.draws is None else np.insert(forest.draws, places, 0),
    )


@compiled
def _covers(
    symbols: Ints, sizes: Ints, offsets: Ints, words: int, m: int
) -> tuple[Ints, Ints, Ints]:
    """Each word's cover as a cell of shared linked lists, or -1. A cell has a root symbol and a cell beneath."""
    cover = np.full(words, -1, np.int32)
    beneath, root = [0], [0]
    cells = {np.int64(-1): 0}
    largest = 1
    for tree in range(len(offsets) - 1):
        largest = max(largest, offsets[tree + 1] - offsets[tree])
    open_node, cell_before = np.empty((2, largest), np.int64)
    word = 0
    for tree in range(len(offsets) - 1):
        cell = depth = position = 0
        for node in range(offsets[tree], offsets[tree + 1]):
            if symbols[node] >= 0:
                open_node[depth], cell_before[depth] = node, cell
                depth += 1
                continue
            finished = node
            while depth and open_node[depth - 1] + sizes[open_node[depth - 1]] == node + 1:
                depth -= 1
                finished, cell = open_node[depth], cell_before[depth]
            key = (np.int64(cell) << 32) + symbols[finished] + (1 << 31)
            if key not in cells:
                cells[key] = len(root)
                beneath.append(cell)
                root.append(symbols[finished])
            cell = cells[key]
            if depth and position and position % (m - 1) == 0:
                cover[word] = cell
            word, position = word + 1, position + 1
    return cover, np.array(beneath), np.array(root)
