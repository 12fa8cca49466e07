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
    """The exact language model of a probabilistic context-free `grammar`, called `name`.

    A word's probability is a ratio of prefix probabilities, which `grammar.oracle` computes.
    """

    abilities = ("entropy", "renyi_entropy")

    def __init__(self, name: str, grammar: Grammar) -> None:
        self.name = name
        self._grammar = grammar
        self._oracle = Oracle(grammar)
        self._known = frozenset(grammar.words)

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        return np.array([1 if word in self._known else np.inf for word in words])

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        words = self.words_of(texts, method)
        nats = self._oracle.word_nats(words.forest.sentences_over(self._grammar.words))
        scores = Scores(nats, words.offsets, partial(self.whole_word_tokens, words))
        if method.measures:
            sentence_nats = np.split(nats, words.offsets[1:-1])
            by_sentence = zip(words.forest.word_lists(), sentence_nats, strict=True)
            entropies = np.concatenate([self._entropies(*sentence) for sentence in by_sentence])
            shannon, renyi = entropies.T
            both = {"entropy": shannon, "renyi_entropy": renyi}
            scores.measures = {name: both[name] for name in method.measures}
        return scores

    def _entropies(self, words: list[str], nats: Floats) -> Floats:
        """Return the entropies in bits of the choice of each word and the end, as [words + 1, 2].

        The columns are Shannon's entropy and Rényi's entropy of order 1/2. They are NaN after a
        word that the grammar does not allow.
        """
        entropies = np.full((len(nats), 2), np.nan)
        for place, cost in enumerate(nats):
            distribution = self._oracle.next_word_probabilities(words[:place])
            following = np.array(list(distribution.values()))
            shannon = -following @ np.log2(following)
            renyi = 2 * math.log2(np.sqrt(following).sum())
            entropies[place] = shannon, renyi
            if cost == np.inf:
                break
        return np.maximum(entropies, 0)

    def why_impossible(self, words: Sequence[str], first: int) -> str:
        if first == len(words):
            cause = f"it cannot end after {words[-1]!r}"
        elif words[first] in self._known:
            cause = f"word {first + 1}, {words[first]!r}, cannot come there"
        else:
            cause = f"word {first + 1}, {words[first]!r}, is not one of its words"
        return f"is outside the grammar: {cause}; surprisal is infinite from there"


class OracleLearner(Learner):
    """A learner that learns nothing, because its model is the corpus's own grammar."""

    could_cheat = False

    @property
    def needs_grammar(self) -> bool:
        return True

    def reads(self) -> set[str]:
        return {"pairs"}

    def check(self) -> None:
        self.require_no_fields()

    def fit(self, work: Workload) -> Stages:
        model = GrammarModel(self.name, cast(Grammar, work.corpora[0].grammar))
        yield Fitted(1.0, [Line(self.name, model)])
