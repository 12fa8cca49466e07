"""What a run folder records of the sentences that a fold loses."""

import numpy as np

from hf_synlm.data.folds import Corpus
from hf_synlm.data.withholding import CONTROL, WITHHELD, WITHOUT, WithheldFold
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.treebank import bracketed

_EXAMPLES = 4


def amounts(fold: WithheldFold) -> dict[str, dict[str, int]]:
    """Count the sentences, words and matches in each training set of a `fold`.

    The sets are the `whole` one, the one `without` the construction, and the `control`, which has
    lost as many sentences at random.
    """
    parts = {"whole": fold.whole.rows("train")}
    parts |= {training: fold.kept[training, "train"] for training in (WITHOUT, CONTROL)}
    lengths = fold.all_derivations.sentences.lengths
    return {
        name: {
            "sentences": len(rows),
            "words": int(lengths[rows].sum()),
            "matching": int(fold.is_match[rows].sum()),
        }
        for name, rows in parts.items()
    }


def examples(fold: WithheldFold, order: str, comp: str) -> list[dict[str, str]]:
    """Return a few of the shorter withheld test sentences of `fold`.

    They are in the word `order` and its variant `comp`. Each has its `sentence`, and the `match`:
    the first phrase that a pattern found in it.
    """
    from hf_synlm.data.patterns import NO_MATCH, Pattern, first_matches

    places = np.flatnonzero(fold.tested(order, comp)[WITHHELD])
    test = Corpus(fold, order, comp).derivations("test")
    by_length = places[np.argsort(test.sentences.lengths[places], kind="stable")]
    # The examples are spread evenly over the shorter half.
    chosen = by_length[np.linspace(0, len(places) // 2, _EXAMPLES).astype(int)]

    # Patterns search their own form of the trees, which need not have the word order of `test`.
    trees = fold.source.pattern_trees(fold.all_derivations).take(fold.rows("test")[chosen])
    found = first_matches([Pattern(text) for text in fold.construction.patterns], trees)
    # `found` is [patterns, trees]. Of each tree, the earliest node that matched is shown.
    nodes = [int(of_tree[of_tree != NO_MATCH].min()) for of_tree in found.T]
    return [
        {"sentence": sentence, "match": _phrase(trees, int(trees.offsets[row]) + nodes[row])}
        for row, sentence in enumerate(test.take(chosen).texts())
    ]


def _phrase(trees: Forest, node: int) -> str:
    """Return the subtree under a `node` in brackets, or the word if it is a leaf."""
    size = trees.sizes[node]
    if size == 1:
        return trees.words[~trees.symbols[node]]  # a leaf's symbol is its word's number, inverted
    return bracketed(trees.gathered(np.arange(node, node + size), np.array([0, size])))[0]
