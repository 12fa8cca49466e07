"""Parsing and scoring plain text under a saved syntactic model."""

import math
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.inputs.errors import InputError
from hf_synlm.models.rnng.search import Parse, search
from hf_synlm.scoring.words import word_nats
from hf_synlm.search.beam import Beam
from hf_synlm.trees.forest import Forest


def parses_of(model: Any, encoding: Encoding, forest: Forest, beam: Beam) -> list[Parse]:
    [parses] = search(model.config, model.as_group(), [Encoding(encoding.subwords).encode(forest)], beam)
    if not all(parse.best for parse in parses):
        raise InputError("the search found no parse: the model's weights are not finite, or max_nt_run is too low")
    return parses


def searched_surprisals(model: Any, encoding: Encoding, forest: Forest, beam: Beam) -> list[Floats]:
    """Each sentence's bits, of each word and then of the end, from the fall of the probability that the beam holds."""
    falls = [-np.diff(parse.log_prefixes, prepend=0) for parse in parses_of(model, encoding, forest, beam)]
    bits = word_nats(Encoding(encoding.subwords), forest, np.concatenate(falls)) / math.log(2)
    return np.split(bits, np.cumsum(forest.sentences.lengths + 1)[:-1])
