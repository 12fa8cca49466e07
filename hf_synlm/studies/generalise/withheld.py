"""Counts and examples of the sentences that are withheld from training, for the run folder.

A sentence matches, and is withheld, if one of the user's TGrep2 patterns finds a node in its tree.
The patterns together define the construction.
"""

import numpy as np

from hf_synlm.data.folds import Corpus
from hf_synlm.data.withholding import CONTROL, WITHHELD, WITHOUT, WithheldFold
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import bracketed

_EXAMPLES = 4


def amounts(fold: WithheldFold) -> dict[str, dict[str, int]]:
    """Count the sentences, words and matching sentences in each training set of a `fold`.

    The sets are the `whole` one, the one `without` the construction, and the `control`, which has
    lost as many sentences at random.
    """
    # The rows index `all_derivations`, which holds the trees of all the fold's splits.
    rows_of_set = {"whole": fold.whole.rows("train")}
    rows_of_set |= {name: fold.kept[name, "train"] for name in (WITHOUT, CONTROL)}
    lengths = fold.all_derivations.sentences.lengths
    return {
        name: {
            "sentences": len(rows),
            "words": int(lengths[rows].sum()),
            "matching": int(fold.is_match[rows].sum()),
        }
        for name, rows in rows_of_set.items()
    }


def examples(fold: WithheldFold, order: str, comp: str) -> list[dict[str, str]]:
    """Return a few of the shorter withheld test sentences of `fold`.

    They are in the word `order`, with the complementiser on the side `comp`. Each has its
    `sentence`, and the `match`: the first phrase that a pattern found in it.
    """
    from hf_synlm.data.patterns import NO_MATCH, Pattern, first_matches

    # These are the places in `test` of the matching sentences that no model was trained on.
    places = np.flatnonzero(fold.tested(order, comp)[WITHHELD])
    test = Corpus(fold, order, comp).derivations("test")
    by_length = places[np.argsort(test.sentences.lengths[places], kind="stable")]
    # The examples are spread evenly over the shorter half.
    chosen = by_length[np.linspace(0, len(places) // 2, _EXAMPLES).astype(int)]

    # Patterns search their own form of the trees, which need not have the word order of `test`.
    trees = fold.source.pattern_trees(fold.all_derivations).take(fold.rows("test")[chosen])
    found = first_matches([Pattern(text) for text in fold.construction.patterns], trees)
    # `found` is [patterns, trees], and counts each tree's nodes from its root, in preorder.
    earliest = [int(of_tree[of_tree != NO_MATCH].min()) for of_tree in found.T]
    return [
        {"sentence": sentence, "match": _phrase(trees, int(trees.offsets[row]) + earliest[row])}
        for row, sentence in enumerate(test.take(chosen).texts())
    ]


def _phrase(trees: Forest, node: int) -> str:
    """Return the subtree under a `node` in brackets, or the word if it is a leaf."""
    size = trees.sizes[node]
    if size == 1:
        return trees.words[~trees.symbols[node]]  # a leaf's symbol is its word's number, inverted
    # Nodes are stored in preorder, so a subtree is the `size` nodes from its root on.
    subtree = trees.gathered(np.arange(node, node + size), offsets=np.array([0, size]))
    return bracketed(subtree)[0]
