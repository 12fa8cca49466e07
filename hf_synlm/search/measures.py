"""Measures of a parser's work at each word, averaged over a word beam or taken along one tree.

A word beam holds the hypotheses, or partial parses, that the search keeps after a word.
"""

import math

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.subwords import END
from hf_synlm.search.rules import Rules

# The names of the measures that one tree has, and of those that a beam has.
OF_TREES = ("actions", "stack_depth")
OF_BEAMS = ("beam_entropy", *OF_TREES)


def beam_measures(beams: Ints, log_shares: Floats, actions: Ints, depths: Ints) -> Floats:
    """Return the [beams, `OF_BEAMS`] measures of some word beams.

    They are the entropy of a beam in bits, and the means of the other two measures, weighted by the
    probabilities of its hypotheses.

    Args:
        beams: [hypotheses] The word beam that each hypothesis is in.
        log_shares: [hypotheses] The log of its share of that beam's probability.
        actions: [hypotheses] How many actions it has taken since the last word.
        depths: [hypotheses] The depth of its stack.
    """
    shares = np.exp(log_shares)
    bits = np.maximum(-log_shares, 0) / math.log(2)
    means = [np.bincount(beams, shares * values) for values in (bits, actions, depths)]
    return np.column_stack(means)


def tree_measures(rules: Rules, derivations: Sequences) -> dict[str, Floats]:
    """Follow some `derivations` under their `rules`, and return the measures `OF_TREES` by name.

    A derivation is a tree written as tokens, which are subwords and parser actions. Each measure
    has a value for every token, and for the `END` that is added to each derivation. `stack_depth`
    is the depth after the token. `actions` is 1 for an action and otherwise 0, so that a sum counts
    the actions.
    """
    ended = derivations.ended_by(END)
    depths = np.empty(len(ended.tokens))
    # All derivations advance together. Each has the place of its next token, and its parser state.
    places = ended.offsets[:-1]
    states = rules.start(len(ended))
    while len(places):
        tokens = ended.tokens[places]
        depths[places] = rules.depths_after(states, tokens)
        goes_on = tokens != END
        places = places[goes_on] + 1
        states = rules.after(states[goes_on], tokens[goes_on])
    is_action = ended.tokens >= rules.first_action  # the actions' ids follow the subwords'
    return {"actions": is_action.astype(float), "stack_depth": depths}
