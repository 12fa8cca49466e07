"""Run the word-order study and print its table.

Every model learns every order of one grammar or treebank, and is scored on whether it finds the common orders easy.

>>> wordorder("results", models=["3gram", "3gram-lc"], folds=[0, 1])["scores"]
"""
