"""Test whether syntactic structure can make up for a short memory.

Each model sees only the last k tokens, and gets a memory token about every m words. The result
is a grid, by k and m, of the models' KL divergence from the true grammar.

>>> memory("results", grammars=["000", "111"], windows=[2, 3])["kl"]
"""
