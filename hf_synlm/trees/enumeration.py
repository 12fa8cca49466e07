"""List every tree of one of the memory study's grammars."""

from functools import cache

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees


def all_perfect_trees(grammar: Grammar) -> Forest:
    """Return every tree of `grammar.perfect.perfect_grammar` in one word order.

    The `grammar` must have that order fixed by `with_setting`, so that no rule has a switch left.
    Its trees then all have one shape, and differ only in their symbols.
    """
    left_sides, right_sides = grammar.arrays.left, grammar.arrays.right  # one for each rule

    @cache
    def subtrees(symbol: int) -> Ints:
        """Return the symbols of all the subtrees with this root, as [trees, nodes in preorder]."""
        alternatives = []
        for rule in np.flatnonzero(left_sides == symbol):
            rows = np.array([[symbol]], np.int32)
            for child in map(subtrees, right_sides[rule].tolist()):
                # Pair every beginning so far with every subtree of this child.
                beginnings = np.repeat(rows, len(child), axis=0)
                rows = np.hstack([beginnings, np.tile(child, (len(rows), 1))])
            alternatives.append(rows)
        if not alternatives:  # a word has no rules
            return np.array([[symbol]], np.int32)
        return np.vstack(alternatives)

    symbols = subtrees(0)  # 0 is the start symbol
    count, nodes = symbols.shape
    example = sample_trees(grammar, 1)  # any one tree shows the shape
    return Forest(
        symbols=symbols.ravel(),
        sizes=np.tile(example.sizes, count),
        switches=np.tile(example.switches, count),
        offsets=nodes * np.arange(count + 1),
        labels=example.labels,
        words=example.words,
    )
