"""A grammar as genlm-grammar's Earley language model."""

import math

from genlm.grammar import CFG, EOS, Float
from genlm.grammar.parse.earley import EarleyLM


def genlm_model(grammar):
    peer = CFG(R=Float, S=("symbol", grammar.start), V=set(grammar.words))
    for rule, probability in zip(grammar.rules, grammar.arrays.probability.tolist(), strict=True):
        right = (("symbol", item) if isinstance(item, str) else item.text for item in rule.right)
        peer.add(probability, ("symbol", rule.left), *right)
    return EarleyLM(peer)


def genlm_surprisals(model, words):
    bits = [-math.log2(model.p_next(tuple(words[:place]))[word]) for place, word in enumerate([*words, EOS])]
    model.clear_cache()
    return bits
