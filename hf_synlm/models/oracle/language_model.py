"""The true grammar as a language model, and as a model of a study."""

import math
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.data.texts import Texts
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.models.language_model import Method
from hf_synlm.models.learner import Fitted, Learner, Line, Stages, Workload
from hf_synlm.models.scores import Scores
from hf_synlm.models.words import WordModel


class GrammarModel(WordModel):
    """Exact costs under a PCFG."""

    abilities = ("entropy", "renyi_entropy")

    def __init__(self, name: str, grammar: Grammar) -> None:
        self.name, self._grammar, self._oracle = name, grammar, Oracle(grammar)
        self._known = frozenset(grammar.words)

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        return np.array([1 if word in self._known else np.inf for word in words])

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        words = self.words_of(texts, method)
        nats = self._oracle.word_nats(words.forest.sentences_over(self._grammar.words))
        scores = Scores(nats, words.offsets, partial(self.whole_word_tokens, words))
        if method.measures:
            by_sentence = zip(
                words.forest.word_lists(), np.split(nats, words.offsets[1:-1]), strict=True
            )
            entropies = np.concatenate([self._entropies(*sentence) for sentence in by_sentence])
            both = {"entropy": entropies[:, 0], "renyi_entropy": entropies[:, 1]}
            scores.measures = {name: both[name] for name in method.measures}
        return scores

    def _entropies(self, words: list[str], nats: Floats) -> Floats:
        """Shannon's and Rényi's, in bits, of each word and the end. NaN after a word that cannot come."""
        entropies = np.full((len(nats), 2), np.nan)
        for place, cost in enumerate(nats):
            following = np.array(list(self._oracle.next_word_probabilities(words[:place]).values()))
            entropies[place] = (
                -following @ np.log2(following),
                2 * math.log2(np.sqrt(following).sum()),
            )
            if cost == np.inf:
                break
        return np.maximum(entropies, 0)

    def why_impossible(self, words: Sequence[str], first: int) -> str:
        if first == len(words):
            cause = f"it cannot end after {words[-1]!r}"
        else:
            fault = (
                "cannot come there" if words[first] in self._known else "is not one of its words"
            )
            cause = f"word {first + 1}, {words[first]!r}, {fault}"
        return f"is outside the grammar: {cause}; surprisal is infinite from there"


class OracleLearner(Learner):
    """It learns nothing: its model is the corpus's own grammar."""

    could_cheat = False

    @property
    def needs_grammar(self) -> bool:
        return True

    def reads(self) -> set[str]:
        return {"pairs"}

    def fit(self, work: Workload) -> Stages:
        yield Fitted(
            1.0, [Line(self.name, GrammarModel(self.name, cast(Grammar, work.corpora[0].grammar)))]
        )
