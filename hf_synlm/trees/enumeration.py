"""Every tree of a perfect grammar."""

from functools import cache

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees


def all_perfect_trees(grammar: Grammar) -> Forest:
    """Every tree of a perfect grammar without switches. They have one shape, so they differ only in symbols."""
    left, right, _, _ = grammar.arrays

    @cache
    def subtrees(symbol: int) -> Ints:
        """The symbols of all the subtrees under a symbol, as [trees, nodes]."""
        alternatives = []
        for rule in np.flatnonzero(left == symbol):
            rows = np.array([[symbol]], np.int32)
            for child in map(subtrees, right[rule].tolist()):
                rows = np.hstack(
                    [np.repeat(rows, len(child), axis=0), np.tile(child, (len(rows), 1))]
                )
            alternatives.append(rows)
        return np.vstack(alternatives) if alternatives else np.array([[symbol]], np.int32)

    symbols, shape = subtrees(0), sample_trees(grammar, 1)
    count, nodes = symbols.shape
    sizes, switches = np.tile(shape.sizes, count), np.tile(shape.switches, count)
    return Forest(
        symbols.ravel(), sizes, switches, nodes * np.arange(count + 1), shape.labels, shape.words
    )
