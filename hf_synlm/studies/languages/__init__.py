"""Test whether each treebank's word order is easier to learn than the orders it could have had.

Every model learns each language in its attested order, and as ordering grammars rearrange it.
Such a grammar gives each dependency relation a fixed position around its head. `fitted` comes
nearest to the language's own order, `reversed` is its mirror image, and `shortest` keeps the
dependencies short. The others are random.

>>> languages(["UD_Irish-IDT", "UD_Japanese-GSD"], out="results")["ranks"]
"""
