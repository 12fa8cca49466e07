"""Syntactic models on plain text: what their search holds of a test set."""

from collections.abc import Sequence

import numpy as np

from hf_synlm.arrays import perplexity
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.models.rnng.derivations import bracket_f1
from hf_synlm.models.rnng.search import Parse, search
from hf_synlm.scoring.groups import derivation_nats
from hf_synlm.scoring.measurement import Measurement
from hf_synlm.search.beam import Beam
from hf_synlm.training.group import Group
from hf_synlm.trees.forest import Forest

# The beam and the gold tree are scored by different kernels, whose float32 sums differ by less than this.
_ROUNDING_NATS = 1e-3


def parse_words(group: Group, encoding: Encoding, forests: Sequence[Forest], beam: Beam) -> list[list[Parse]]:
    """Search that sees each forest's words and nothing of its trees."""
    return search(group.config, group.weights, [Encoding(encoding.subwords).encode(forest) for forest in forests], beam)


def beam_measurements(group: Group, encoding: Encoding, tests: Sequence[Forest], beam: Beam) -> list[Measurement]:
    """Per word, from the prefix probability of the last word, with bracket F1 and search error in percent."""
    gold = [encoding.encode(test) for test in tests]
    measurements = []
    for test, own_gold, gold_nats, parses in zip(
        tests, gold, derivation_nats(group, gold), parse_words(group, encoding, tests, beam), strict=True
    ):
        before_end, total = -np.array([parse.log_prefixes[-2:] for parse in parses]).T
        extras = {
            "bracket_f1": bracket_f1(encoding, own_gold, (parse.best for parse in parses)),
            "search_error": 100 * float(np.mean(~(total <= gold_nats + _ROUNDING_NATS))),
        }
        words = len(test.sentences.tokens)
        measurements.append(Measurement(perplexity(before_end.sum(), words), float(total.sum()), len(test), extras))
    return measurements
