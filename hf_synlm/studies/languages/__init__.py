"""Test whether each treebank's word order is easier to learn than the orders it could have had.

Every model learns each language in its attested order, and also rearranged by fitted, reversed,
shortest and random ordering grammars.

>>> languages(["UD_Irish-IDT", "UD_Japanese-GSD"], out="results")["ranks"]
"""
