"""Write whole forests as sequences of words and of actions that open and close their nodes.

This is the fast code behind the built-in transition systems. Callers use `actions.linearise`.
"""

from typing import Literal, NamedTuple

import numpy as np

from hf_synlm.arrays import Ints, Sequences, in_place
from hf_synlm.trees.forest import ROOT, Forest

# What a model reads: words alone, or words with top-down, left-corner or bottom-up actions. The
# `rnng-` systems of a recurrent neural network grammar keep the ROOT, and have one bare REDUCE.
Strategy = Literal["words", "td", "lc", "bu", "rnng-td", "rnng-lc"]
REDUCE = "REDUCE"


class Actions(NamedTuple):
    """Trees as sequences of words and parser actions.

    Attributes:
        sequences: One sequence for each tree. The forest's words keep their numbers, and the
            actions are numbered after them.
        names: The names of the actions, such as `NT(S)`, in the order of their numbers.
    """

    sequences: Sequences
    names: tuple[str, ...]


def bracket_actions(
    forest: Forest, order: str, skips_root: bool = False, labels_closings: bool = True
) -> Actions:
    """Write each tree as its words, with actions that open and close its nodes.

    Args:
        forest: The trees, without their part-of-speech tags.
        order: When `NT(X)` opens a node. In `td` (top-down) order it is before the node's children,
            and in `lc` (left-corner) order after its first child. In `bu` (bottom-up) order no
            action opens it, and `REDUCE(k_X)` makes it from the last k items.
        skips_root: Whether to leave out a ROOT that has just one phrase under it.
        labels_closings: Whether `td` and `lc` close a node with `REDUCE(X)`, or with `REDUCE`.

    Returns:
        The sequences, and the sorted names of just those actions that occur in them.
    """
    skipped_root = forest.labels.index(ROOT) if skips_root and ROOT in forest.labels else -1
    words, labels = len(forest.words), len(forest.labels)
    most_nodes = int(np.diff(forest.offsets).max(initial=1))  # in one tree
    codes = np.empty(2 * len(forest.symbols), np.int32)  # a node gives at most an NT and a REDUCE
    offsets = np.zeros(len(forest.offsets), np.int64)
    # A flag for each possible REDUCE: one for each label, and in `bu` for each number of children.
    closes = np.zeros(labels * (most_nodes if order == "bu" else 1), np.int8)
    _linearise(
        forest.symbols,
        forest.sizes,
        forest.offsets,
        words=words,
        labels=labels,
        skipped_root=skipped_root,
        top_down=order == "td",
        corner=order == "lc",
        stack=np.empty((2, most_nodes), np.int64),
        codes=codes,
        new_offsets=offsets,
        closes=closes,
    )
    codes = codes[: offsets[-1]]

    # The kernel has a code for every action that could occur. Name and renumber those that did.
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
    number_of_code = np.arange(words + labels + len(closes), dtype=np.int32)
    number_of_code[list(name_of)] = [words + names.index(name) for name in name_of.values()]
    _renumber(codes, number_of_code)
    return Actions(Sequences(codes, offsets), names)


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
    """Fill `codes` and `new_offsets` with the trees' actions, and mark in `closes` each REDUCE.

    `words` and `labels` say how many of each the forest has. A word's code is its own number, and
    that of an NT is `words + label`. That of a REDUCE is `words + labels + close`, where `close` is
    `children * labels + label`. Only bottom-up order counts the children. `stack` is [2, nodes of
    the largest tree] room for the open nodes, and for how many children each has finished.

    As in any `Forest`, the nodes are in preorder, a phrase's symbol is its label, and a word's is
    `~number`, which is negative. A node's size counts the nodes of its subtree. `skipped_root` is
    the label of ROOT, or -1 to keep every root.
    """
    open_node, children = stack[0], stack[1]
    used = 0
    for tree in range(len(offsets) - 1):
        first = offsets[tree]
        depth = 0
        # A root is skipped only if its one child is a phrase.
        if (
            symbols[first] == skipped_root
            and symbols[first + 1] >= 0
            and sizes[first + 1] + 1 == sizes[first]
        ):
            first += 1
        for node in range(first, offsets[tree + 1]):
            if symbols[node] >= 0:
                open_node[depth] = node
                children[depth] = 0
                depth += 1
                if top_down:
                    codes[used] = words + symbols[node]
                    used += 1
                continue
            codes[used] = ~symbols[node]
            used += 1
            # The word finishes one child of its parent, which may finish the parent, and so on up.
            while depth:
                parent = open_node[depth - 1]
                children[depth - 1] += 1
                if corner and children[depth - 1] == 1:
                    codes[used] = words + symbols[parent]
                    used += 1
                if parent + sizes[parent] > node + 1:  # more of its subtree follows
                    break
                depth -= 1
                close = symbols[parent] + (0 if top_down or corner else labels * children[depth])
                closes[close] = 1
                codes[used] = words + labels + close
                used += 1
        new_offsets[tree + 1] = used


@in_place
def _renumber(codes: Ints, numbers: Ints) -> None:
    """Replace each code by its number, in place. NumPy would first copy them to wider integers."""
    for place in range(len(codes)):
        codes[place] = numbers[np.uint32(codes[place])]  # unsigned skips Numba's test for < 0
