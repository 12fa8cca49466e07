"""Corpora of trees, held as flat arrays. Start with `forest.Forest`.

Trees come from a grammar (`sampling`, `parses`) or from a treebank (`treebank`, `dependencies`).
They are then reordered, and written as parser actions (`actions`) or with memory tokens (`memory`).
"""
