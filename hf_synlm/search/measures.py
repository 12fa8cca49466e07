"""What a parser does at each word: over a word beam, or along a given tree."""

import math

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.subwords import END
from hf_synlm.search.rules import Rules

OF_TREES = ("actions", "stack_depth")
OF_BEAMS = ("beam_entropy", *OF_TREES)


def beam_measures(beams: Ints, log_shares: Floats, actions: Ints, depths: Ints) -> Floats:
    """[beams, OF_BEAMS]. Hypothesis i is in the word beam `beams[i]`, and has that share of its probability."""
    shares = np.exp(log_shares)
    values = (np.maximum(-log_shares, 0) / math.log(2), actions, depths)
    return np.column_stack([np.bincount(beams, shares * value) for value in values])


def tree_measures(rules: Rules, derivations: Sequences) -> dict[str, Floats]:
    """`OF_TREES`, for each token and each end. An action counts 1, so a word sums those that come before it."""
    ended = derivations.ended_by(END)
    depths, places, positions = (
        np.empty(len(ended.tokens)),
        ended.offsets[:-1],
        rules.start(len(ended)),
    )
    while len(places):
        tokens = ended.tokens[places]
        depths[places], goes_on = rules.depths_after(positions, tokens), tokens != END
        places, positions = places[goes_on] + 1, rules.after(positions[goes_on], tokens[goes_on])
    return {"actions": (ended.tokens >= rules.first_action).astype(float), "stack_depth": depths}
