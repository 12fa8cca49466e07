"""Test whether models find the word orders that are common in the world easier to learn.

Every model learns every word order of one grammar or treebank, as in Kuribayashi et al. (2024).
Its costs are then scored against how common each order is.

>>> wordorder("results", models=["3gram", "3gram-lc"], folds=[0, 1])["scores"]
"""
