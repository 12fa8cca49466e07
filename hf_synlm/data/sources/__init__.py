"""Where trees come from: a grammar, a treebank or a text."""
