"""A source of trees from outside the package: counting, in two orders."""

from dataclasses import replace

import numpy as np

from hf_synlm.data.sources.base import TreeSource
from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.trees.treebank import parse_trees


class Counting(TreeSource):
    digest = "counting"
    orders = Orders((Switch(name="Direction"),))

    def derivations(self, fold, sentences, seed):
        lengths = np.random.RandomState(seed + fold).randint(2, 6, sentences)
        trees = parse_trees(
            (f"(S {' '.join(f'(N {number})' for number in range(most))})" for most in lengths),
            "toy",
        )
        return replace(trees, switches=np.where(trees.sizes > 2, 0, -1).astype(np.int8))
