"""A grammar as genlm-grammar's Earley language model."""

import math
from unittest import mock

from genlm.grammar import CFG, EOS, Float
from genlm.grammar.parse.earley import EarleyLM


def genlm_model(grammar):
    peer = CFG(R=Float, S=("symbol", grammar.start), V=set(grammar.words))
    for rule, probability in zip(grammar.rules, grammar.arrays.probability.tolist(), strict=True):
        right = (("symbol", item) if isinstance(item, str) else item.text for item in rule.right)
        peer.add(probability, ("symbol", rule.left), *right)
    # Its default solver for null weights stops before it converges on the word-order grammar,
    # which moves a word's surprisal by as much as 0.6 bits. Its other solver converges.
    with mock.patch.object(CFG, "agenda", lambda self: self.naive_bottom_up(tol=1e-15)):
        return EarleyLM(peer)


def genlm_surprisals(model, words):
    bits = [
        -math.log2(model.p_next(tuple(words[:place]))[word])
        for place, word in enumerate([*words, EOS])
    ]
    model.clear_cache()
    return bits
