"""Parsing and scoring plain text under a saved syntactic model."""

from typing import Any

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.data.encoding import Encoding
from hf_synlm.devices import whole_float32
from hf_synlm.evaluation.guides import Guide, guide_derivations
from hf_synlm.evaluation.syntactic import chain_of
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.registry import architecture_of
from hf_synlm.search.beam import Beam
from hf_synlm.search.guided import search
from hf_synlm.search.rules import Rules, bracketed_derivation
from hf_synlm.search.sums import falls
from hf_synlm.search.wordsync import Parse
from hf_synlm.trees.forest import Forest


@whole_float32()
def parses_of(model: Any, encoding: Encoding, forest: Forest, beam: Beam, guide: Guide | None = None) -> list[Parse]:
    guides = None if guide is None else [guide_derivations(guide, encoding, forest)]
    stepper, sentences = (
        architecture_of(model.config.model_type).stepper(model),
        Encoding(encoding.subwords).encode(forest),
    )
    [parses] = search(stepper, Rules.of(encoding), [sentences], beam, chain_of(model.config), guides)
    if failed := [number for number, found in enumerate(parses, 1) if not found.best]:
        raise InputError(
            f"the search found no parse of sentence {failed[0]}: the model's weights are not finite, max_nt_run or "
            "fast_track is too low, or the model's actions make no tree of that many words"
        )
    return parses


def best_trees(model: Any, encoding: Encoding, forest: Forest, beam: Beam, guide: Guide | None = None) -> list[str]:
    parses = zip(parses_of(model, encoding, forest, beam, guide), forest.word_lists(), strict=True)
    return [bracketed_derivation(encoding, found.best, words) for found, words in parses]


def searched_nats(model: Any, encoding: Encoding, forest: Forest, beam: Beam, guide: Guide | None = None) -> Floats:
    """The cost of each subword and each end, from the fall of the probability that the beam holds."""
    held, plain = parses_of(model, encoding, forest, beam, guide), Encoding(encoding.subwords)
    if guide is not None:
        note("guides come from the whole sentence, so these word surprisals look ahead, and shrink a garden path")
    return falls(np.concatenate([found.log_prefixes for found in held]), plain.encode(forest))
