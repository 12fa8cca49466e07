"""Sources of trees: a grammar, a treebank or a text. `loading.open_source` opens any of them."""
