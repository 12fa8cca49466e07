"""Memory tokens, which sum up the structure of a sentence so far (Ishii and Miyao).

A memory token such as `[B,NP,v]` names the largest finished subtrees that cover a prefix, from left
to right. It stands among the words, so that a model with a short context can still use it.

A `Forest` lists its nodes in preorder. A node's symbol is an index into `labels`, or `~i` for the
word `words[i]`. Its size is the number of nodes in its subtree.
"""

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
    """The memory tokens of a corpus.

    Attributes:
        after: [words] The index in `names` of the memory token after each word, or `NO_MEMORY`.
        names: The spelling of each different memory token.
    """

    after: Ints
    names: tuple[str, ...]

    def interleaved(self, sentences: Sequences, first_memory: int) -> Sequences:
        """Return the `sentences` with the memory tokens inserted, numbered from `first_memory`."""
        places = np.flatnonzero(self.after != NO_MEMORY)
        tokens = np.insert(sentences.tokens, places + 1, first_memory + self.after[places])
        inserted_before = np.searchsorted(places, sentences.offsets)
        return Sequences(tokens, sentences.offsets + inserted_before)

    def named_as(self, names: tuple[str, ...]) -> Ints:
        """Return `after` with indices into another corpus's `names`, or `len(names)` if absent."""
        index = {name: position for position, name in enumerate(names)}
        renumbered = [index.get(name, len(names)) for name in self.names]
        # NO_MEMORY is -1, so it picks the last entry, and stays as it is.
        return np.array([*renumbered, NO_MEMORY], np.int32)[self.after]


def memories(forest: Forest, m: int | None) -> Memories:
    """Work out the memory tokens of some trees.

    Args:
        forest: The trees.
        m: A token comes after word m and after every further m - 1 words, but never after the last
            word. With None there are no tokens.
    """
    sentences = forest.sentences
    after = np.full(len(sentences.tokens), NO_MEMORY, np.int32)
    if m is None:
        return Memories(after, ())
    if m < 2:
        raise InputError(f"m must be at least 2, not {m}: memory tokens come every m - 1 words")
    cover, beneath, root = _covers(forest.symbols, forest.sizes, forest.offsets, len(after), m)
    placed = cover >= 0
    # `_covers` gives each token as the top cell of a linked list. Follow each different list once,
    # to spell out the roots of its subtrees.
    used = np.flatnonzero(np.bincount(cover[placed], minlength=1))
    covers = []
    for cell in used.tolist():
        roots = []
        while cell:
            symbol = root[cell]
            roots.append(forest.labels[symbol] if symbol >= 0 else forest.words[~symbol])
            cell = beneath[cell]
        covers.append(tuple(reversed(roots)))
    ranks = {roots: rank for rank, roots in enumerate(sorted(set(covers)))}
    rank_of_cell = np.zeros(len(root), np.int32)
    rank_of_cell[used] = [ranks[roots] for roots in covers]
    after[placed] = rank_of_cell[cover[placed]]
    return Memories(after, tuple(f"[{','.join(roots)}]" for roots in ranks))


def memory_texts(forest: Forest, m: int) -> list[str]:
    """Return each sentence of `forest` as a line of words and the memory tokens for this `m`.

    A word that is spelt like a memory token gets a backslash in front.
    """
    found = memories(forest, m)
    words = ["\\" + word if is_memory_token(word.lstrip("\\")) else word for word in forest.words]
    spelling = np.array([*words, *found.names], dtype=object)
    return [" ".join(spelling[row]) for row in found.interleaved(forest.sentences, len(words))]


def parse_memory_texts(marked: Forest) -> tuple[Forest, Memories]:
    """Read back what `memory_texts` wrote, from its lines as the flat trees of `marked`.

    Returns:
        The sentences without their memory tokens, and those tokens.
    """
    names = tuple(sorted(filter(is_memory_token, marked.words)))
    index = {name: position for position, name in enumerate(names)}
    memory_of_word = np.array([index.get(word, NO_MEMORY) for word in marked.words], np.int32)
    memory_at = memory_of_word[marked.sentences.tokens]
    # No line begins with a memory token, so a line's last word takes none from the next line.
    following = np.append(memory_at[1:], NO_MEMORY)
    after = following[memory_at == NO_MEMORY].astype(np.int32)
    plain = Forest.flat(
        [_unescaped(word) for word in words if word not in index] for words in marked.word_lists()
    )
    return plain, Memories(after, names)


def _unescaped(word: str) -> str:
    return word[1:] if is_memory_token(word.lstrip("\\")) else word


def is_memory_token(token: str) -> bool:
    """Return whether a `token` is spelt as a memory token is, in square brackets."""
    return token.startswith("[") and token.endswith("]")


def is_framed(forest: Forest) -> bool:
    """Return whether each sentence of `forest` has bos first and eos last, and nowhere else."""
    if not {FIRST_WORD, LAST_WORD}.issubset(forest.words):
        return False
    tokens, offsets = forest.sentences.tokens, forest.sentences.offsets
    first = np.flatnonzero(tokens == forest.words.index(FIRST_WORD))
    last = np.flatnonzero(tokens == forest.words.index(LAST_WORD))
    return np.array_equal(first, offsets[:-1]) and np.array_equal(last, offsets[1:] - 1)


def framed(forest: Forest) -> Forest:
    """Put each tree of `forest` into the frame `(START (B bos) tree (E eos))`.

    The memory study's grammars have that frame too. The new labels and words are numbered last.
    """
    start_label, b_label, e_label = range(len(forest.labels), len(forest.labels) + 3)
    bos, eos = ~len(forest.words), ~(len(forest.words) + 1)
    starts, ends = forest.offsets[:-1, None], forest.offsets[1:, None]
    # Each tree gets five nodes: START, B and bos before it, and E and eos after it.
    places = np.hstack([starts, starts, starts, ends, ends]).ravel()
    symbols = np.tile([start_label, b_label, bos, e_label, eos], len(forest))
    sizes = np.tile([0, 2, 1, 2, 1], len(forest))
    sizes[::5] = np.diff(forest.offsets) + 5  # START stands over everything
    return replace(
        forest,
        symbols=np.insert(forest.symbols, places, symbols),
        sizes=np.insert(forest.sizes, places, sizes),
        switches=np.insert(forest.switches, places, -1),  # no switch reorders the frame
        offsets=forest.offsets + 5 * np.arange(len(forest.offsets)),
        labels=(*forest.labels, "START", "B", "E"),
        words=(*forest.words, FIRST_WORD, LAST_WORD),
        # A draw picks a random order of a node's children, so the frame's are never used.
        draws=None if forest.draws is None else np.insert(forest.draws, places, 0),
    )


@compiled
def _covers(
    symbols: Ints, sizes: Ints, offsets: Ints, words: int, m: int
) -> tuple[Ints, Ints, Ints]:
    """Find the finished subtrees that cover each prefix after which a memory token stands.

    A cover is a stack of the subtrees' root symbols. The stacks are linked lists that share their
    cells, so equal covers are the same cell. Cell 0 is the empty stack.

    Returns:
        [words] The top cell of each word's cover, or -1 if no token follows that word. Then [cells]
        the cell beneath each cell, and [cells] the root symbol that each cell holds.
    """
    cover = np.full(words, -1, np.int32)
    beneath, root = [0], [0]
    cells = {np.int64(-1): 0}  # by cell beneath and root; this entry only shows Numba the types
    largest = 1
    for tree in range(len(offsets) - 1):
        largest = max(largest, offsets[tree + 1] - offsets[tree])
    # For each depth: the phrase that is open there, and the cover of the words before that phrase.
    open_node = np.empty(largest, np.int64)
    cell_before = np.empty(largest, np.int64)
    word = 0
    for tree in range(len(offsets) - 1):
        cell = depth = position = 0
        for node in range(offsets[tree], offsets[tree + 1]):
            if symbols[node] >= 0:
                open_node[depth] = node
                cell_before[depth] = cell
                depth += 1
                continue
            # The highest node that ends with this word replaces its descendants on the stack.
            finished = node
            while depth and open_node[depth - 1] + sizes[open_node[depth - 1]] == node + 1:
                depth -= 1
                finished = open_node[depth]
                cell = cell_before[depth]
            key = (np.int64(cell) << 32) + symbols[finished] + (1 << 31)  # the pair as one number
            if key not in cells:
                cells[key] = len(root)
                beneath.append(cell)
                root.append(symbols[finished])
            cell = cells[key]
            # After the last word no node is open, and `position` counts from 0.
            if depth and position and position % (m - 1) == 0:
                cover[word] = cell
            word += 1
            position += 1
    return cover, np.array(beneath), np.array(root)
