"""The true grammar as a language model, and as a model of a study."""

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
from hf_synlm.models.measures import OF_NEXT_TOKEN
from hf_synlm.models.scores import Scores
from hf_synlm.models.words import WordModel


class GrammarModel(WordModel):
    """The exact language model of a probabilistic context-free `grammar`, called `name`.

    A word's probability is a ratio of prefix probabilities, which `grammar.oracle` computes.
    """

    abilities = tuple(OF_NEXT_TOKEN)  # what it can give beside surprisal

    def __init__(self, name: str, grammar: Grammar) -> None:
        self.name = name
        self._grammar = grammar
        self._oracle = Oracle(grammar)
        self._known = frozenset(grammar.words)

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        """Return 1 token for each word that the grammar has, and infinity for any other."""
        return np.array([1 if word in self._known else np.inf for word in words])

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        """Score each word and each end of the `texts`, with the measures that `method` names."""
        words = self.words_of(texts, method)
        word_ids = words.forest.sentences_over(self._grammar.words)  # -1 for an unknown word
        nats = self._oracle.word_nats(word_ids)  # flat, with each text starting at its offset
        scores = Scores(nats, words.offsets, partial(self.whole_word_tokens, words))
        if method.measures:
            sentence_nats = np.split(nats, words.offsets[1:-1])
            by_sentence = zip(words.forest.word_lists(), sentence_nats, strict=True)
            values = [self._measured(*sentence, method.measures) for sentence in by_sentence]
            scores.measures = dict(zip(method.measures, np.concatenate(values).T, strict=True))
        return scores

    def _measured(self, words: list[str], nats: Floats, names: Sequence[str]) -> Floats:
        """Return the measures `names` before each word and the end, as [words + 1, measures].

        They are NaN after a word that the grammar does not allow, whose `nats` are infinite.
        """
        values = np.full((len(nats), len(names)), np.nan)
        for place, cost in enumerate(nats):
            distribution = self._oracle.next_word_probabilities(words[:place])
            following = np.array([list(distribution.values())])  # one prediction
            following /= following.sum()  # so a word that is certain has exactly 1
            values[place] = [OF_NEXT_TOKEN[name](following, np)[0] for name in names]
            if cost == np.inf:
                break
        return values

    def why_impossible(self, words: Sequence[str], first: int) -> str:
        """Say why the grammar rejects the `words` at the index `first`, which may be the end."""
        if first == len(words):
            cause = f"it cannot end after {words[-1]!r}"
        elif words[first] in self._known:
            cause = f"word {first + 1}, {words[first]!r}, cannot come there"
        else:
            cause = f"word {first + 1}, {words[first]!r}, is not one of its words"
        cause += "; surprisal is infinite from there"
        if self._grammar.switches:  # a grammar that is set to one order has none left
            cause += ". No word order was chosen; add one to the grammar's name, as in NAME:ORDER"
        return f"is outside the grammar: {cause}"


class OracleLearner(Learner):
    """A learner that learns nothing, because its model is the corpus's own grammar."""

    # A model that beats the true grammar is suspected of seeing the test set. This is that grammar.
    could_cheat = False

    @property
    def needs_grammar(self) -> bool:
        return True

    def settings_read(self) -> set[str]:
        """Return the only setting of a study that matters here: the number of minimal pairs."""
        return {"pairs"}

    def check(self) -> None:
        """Refuse any config fields that the user gave, since a grammar has none."""
        self.require_no_fields()

    def fit(self, work: Workload) -> Stages:
        """Yield the model of the workload's grammar. This learner's jobs have one language each."""
        model = GrammarModel(self.name, cast(Grammar, work.corpora[0].grammar))
        yield Fitted(1.0, [Line(self.name, model)])  # the stage 1.0 is the final result
