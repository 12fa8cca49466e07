"""Trees as sequences of words and parser actions."""

import re
from typing import Literal, NamedTuple

import numpy as np

from hf_synlm.arrays import Ints, Sequences, in_place
from hf_synlm.trees.forest import ROOT, Forest

Strategy = Literal["words", "td", "lc", "bu", "rnng-td", "rnng-lc"]
REDUCE = "REDUCE"
ACTION_PATTERN = r"(?:NT\(\S*\)|REDUCE(?:\(\S*\))?)"
_LOOKS_LIKE_ACTION = re.compile(rf"\\*{ACTION_PATTERN}")


class Actions(NamedTuple):
    """Trees as sequences. In `sequences`, i is the forest's word i, and len(words) + i is `names[i]`."""

    sequences: Sequences
    names: tuple[str, ...]


def linearise(forest: Forest, strategy: Strategy) -> Actions:
    """The action sequences of simplified trees. The names do not depend on the order of children."""
    from hf_synlm.trees.transitions import SYSTEMS

    return (
        Actions(forest.sentences, ())
        if strategy == "words"
        else SYSTEMS[strategy].linearise(forest)
    )


def bracket_actions(
    forest: Forest, order: str, skips_root: bool = False, labels_closings: bool = True
) -> Actions:
    """The action sequences in which a node opens before its children (td), after the first (lc), or never (bu)."""
    skipped_root = forest.labels.index(ROOT) if skips_root and ROOT in forest.labels else -1
    words, labels = len(forest.words), len(forest.labels)
    largest = int(np.diff(forest.offsets).max(initial=1))
    codes, offsets = (
        np.empty(2 * len(forest.symbols), np.int32),
        np.zeros(len(forest.offsets), np.int64),
    )
    closes = np.zeros(labels * (largest if order == "bu" else 1), np.int8)
    _linearise(
        forest.symbols,
        forest.sizes,
        forest.offsets,
        words=words,
        labels=labels,
        skipped_root=skipped_root,
        top_down=order == "td",
        corner=order == "lc",
        stack=np.empty((2, largest), np.int64),
        codes=codes,
        new_offsets=offsets,
        closes=closes,
    )
    codes = codes[: offsets[-1]]
    name_of = {}
    for close in np.flatnonzero(closes).tolist():
        children, label = divmod(close, labels)
        name = forest.labels[label]
        if order == "bu":
            name_of[words + labels + close] = f"REDUCE({children}_{name})"
        else:
            name_of[words + label] = f"NT({name})"
            name_of[words + labels + close] = f"REDUCE({name})" if labels_closings else REDUCE
    names = tuple(sorted(set(name_of.values())))
    compact = np.arange(words + labels + len(closes), dtype=np.int32)
    compact[list(name_of)] = [words + names.index(name) for name in name_of.values()]
    _renumber(codes, compact)
    return Actions(Sequences(codes, offsets), names)


def action_texts(forest: Forest, strategy: Strategy) -> list[str]:
    """Space-separated sequences. A word spelt like an action gets a backslash in front."""
    sequences, names = linearise(forest, strategy)
    words = ["\\" + word if _LOOKS_LIKE_ACTION.fullmatch(word) else word for word in forest.words]
    spelling = np.array([*words, *names], dtype=object)
    return [" ".join(spelling[sequence]) for sequence in sequences]


def mean_stack_depth(forest: Forest, strategy: Literal["td", "lc"]) -> float:
    """The stack's mean size after each action. In td an NT pushes, in lc a word does; the other merges."""
    sequences, names = linearise(forest, strategy)
    is_open = np.array([False] * len(forest.words) + [name.startswith("NT(") for name in names])
    stack = np.empty(len(sequences.tokens), np.int64)
    total = _total_depth(
        sequences.tokens, sequences.offsets, is_open, len(forest.words), strategy == "td", stack
    )
    return total / len(sequences.tokens)


@in_place
def _linearise(
    symbols: Ints,
    sizes: Ints,
    offsets: Ints,
    words: int,
    labels: int,
    skipped_root: int,
    top_down: bool,
    corner: bool,
    stack: Ints,
    codes: Ints,
    new_offsets: Ints,
    closes: Ints,
) -> None:
    """Fill in the trees' actions as codes, their offsets, and a mark for each REDUCE that occurs.

    Codes are a word, words + label for an NT, and words + labels + (children * labels + label) for a REDUCE.
    Only bottom-up order counts children.
    """
    open_node, children, used = stack[0], stack[1], 0
    for tree in range(len(offsets) - 1):
        first, depth = offsets[tree], 0
        if (
            symbols[first] == skipped_root
            and symbols[first + 1] >= 0
            and sizes[first + 1] + 1 == sizes[first]
        ):
            first += 1
        for node in range(first, offsets[tree + 1]):
            if symbols[node] >= 0:
                open_node[depth], children[depth] = node, 0
                depth += 1
                if top_down:
                    codes[used] = words + symbols[node]
                    used += 1
                continue
            codes[used] = ~symbols[node]
            used += 1
            while depth:
                parent = open_node[depth - 1]
                children[depth - 1] += 1
                if corner and children[depth - 1] == 1:
                    codes[used] = words + symbols[parent]
                    used += 1
                if parent + sizes[parent] > node + 1:
                    break
                depth -= 1
                close = symbols[parent] + (0 if top_down or corner else labels * children[depth])
                closes[close] = 1
                codes[used] = words + labels + close
                used += 1
        new_offsets[tree + 1] = used


@in_place
def _renumber(codes: Ints, numbers: Ints) -> None:
    """Replace each code by its number, in place. NumPy would first copy the codes to wider integers."""
    for place in range(len(codes)):
        codes[place] = numbers[np.uint32(codes[place])]


@in_place
def _total_depth(
    codes: Ints, offsets: Ints, is_open: np.ndarray, words: int, top_down: bool, opened_at: Ints
) -> int:
    total = 0
    for row in range(len(offsets) - 1):
        size = depth = 0
        for code in codes[offsets[row] : offsets[row + 1]]:
            if code < words:
                size += 0 if top_down else 1
            elif is_open[code]:
                size += 1 if top_down else 0
                opened_at[depth] = size
                depth += 1
            else:
                depth -= 1
                size = opened_at[depth]
            total += size
    return total
