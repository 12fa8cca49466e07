"""Models that users register as one function."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats, perplexity
from hf_synlm.corpora.folds import Corpus
from hf_synlm.inputs.errors import InputError
from hf_synlm.scoring.measurement import Measurement
from hf_synlm.studies.config import WordOrderConfig
from hf_synlm.studies.families.protocol import Family, Fitted, Stages, training_share
from hf_synlm.trees.forest import Forest

SentenceBits = Callable[[list[str]], float]
Fit = Callable[[list[list[str]]], SentenceBits]
_REGISTERED: dict[str, tuple[Fit, str]] = {}


def register_model(name: str, fit: Fit, version: str = "1") -> None:
    """Add a row to the word-order study.

    `fit` takes the training sentences, as lists of words, and returns a function from a sentence to its cost in
    bits, end included. Change `version` when the results change, so that run folders do not mix old and new.
    """
    from hf_synlm.studies.families.registry import FAMILIES

    if not re.fullmatch(r"[^\s,]+", name):
        raise InputError(f"a model's name cannot be empty or hold spaces or commas: {name!r}")
    if any(family.name(name, WordOrderConfig()) for family in FAMILIES if not isinstance(family, CustomFamily)):
        raise InputError(f"{name} is the name of a built-in model")
    _REGISTERED[name] = fit, version


class CustomFamily(Family):
    def name(self, typed: str, config: WordOrderConfig) -> str | None:
        return next((name for name in _REGISTERED if name.casefold() == typed.casefold()), None)

    def settings(self, model: str, config: WordOrderConfig) -> dict[str, Any]:
        return {"version": _REGISTERED[model][1]}

    def fit(self, models: Sequence[str], corpora: Sequence[Corpus], config: WordOrderConfig, device: str) -> Stages:
        [model], [corpus] = models, corpora
        for stage in config.stages:
            bits = _REGISTERED[model][0](training_share(corpus, stage).word_lists())
            yield PerWord(model, corpus, partial(_nats, bits), stage)


def _nats(bits: SentenceBits, sentences: Forest) -> Floats:
    return math.log(2) * np.array([bits(words) for words in sentences.word_lists()], np.float64)


@dataclass
class PerWord(Fitted):
    """A model that gives each sentence a cost, and whose perplexity is per word, with the ends' cost included."""

    model: str
    corpus: Corpus
    nats: Callable[[Forest], Floats]
    stage: float = 1.0

    def __post_init__(self) -> None:
        self.rows = {self.model: self.model}

    def measure(self) -> list[dict[str, Measurement]]:
        total = float(self.nats(self.corpus.test).sum())
        return [{self.model: Measurement(perplexity(total, len(self.corpus.test.sentences.tokens)), total)}]

    def sentence_nats(self, member: int, sentences: Forest) -> dict[str, Floats]:
        return {self.model: self.nats(sentences)}
