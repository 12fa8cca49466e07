"""Probabilistic context-free grammars with word-order switches.

This package reads and writes grammar files, computes a grammar's exact properties, and gives the
true probability of any sentence. Start with `pcfg.Grammar` and `loading.load_grammar`.
"""
