"""Exact surprisal under a grammar."""

from collections.abc import Sequence

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.scorers.base import Method, Scorer, Words
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.io.errors import InputError


class GrammarScorer(Scorer):
    def __init__(self, name: str, grammar: Grammar) -> None:
        self.name, self._words, self._oracle = name, frozenset(grammar.words), Oracle(grammar)

    def unknown(self, words: Words) -> set[str]:
        return set(words) - self._words

    def sentence_bits(self, sentences: Sequence[Words], method: Method) -> list[Floats]:
        if np.isinf(self._oracle.prefix_log_probability(method.prompt)):
            raise InputError("no sentence of the grammar starts with the prompt")
        return [self._oracle.surprisals([*method.prompt, *words])[len(method.prompt) :] for words in sentences]

    def why_infinite(self, words: Words, first: int) -> str:
        if first == len(words):
            cause = f"it cannot end after {words[-1]!r}"
        else:
            fault = "cannot come there" if words[first] in self._words else "is not one of its words"
            cause = f"word {first + 1}, {words[first]!r}, {fault}"
        return f"is outside the grammar: {cause}; surprisal is infinite from there"
