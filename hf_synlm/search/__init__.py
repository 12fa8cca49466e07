"""The probabilities of words under a syntactic model, which are sums over trees.

`guided.search` finds the trees by beam search, which `wordsync` carries out and `widening` repeats
until the result settles. `derivations` sums over given trees. A model takes part as a `Stepper`.
"""
