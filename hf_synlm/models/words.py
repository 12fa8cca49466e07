"""Models that read a text as words, which are first prepared as their training text was."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, ended_offsets
from hf_synlm.data.preparation import Preparation, spellings
from hf_synlm.data.texts import CorpusTexts, Spans, Text, Texts
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Tokens
from hf_synlm.trees.forest import Forest


class Words(NamedTuple):
    """The words of some texts, as a model reads them.

    Attributes:
        forest: One tree for each text, whose leaves are the words. Its `words` are the word types,
            and its `sentences.tokens` give the type of each running word.
        spans: A function that returns where each word stands in its text. For a large corpus that
            is worked out only on demand.
    """

    forest: Forest
    spans: Callable[[], Spans]

    @property
    def offsets(self) -> Ints:
        """Where each text begins, in an array with an entry for each word and each text's end."""
        return ended_offsets(self.forest.sentences.offsets)


class WordModel(LanguageModel):
    """A model with a fixed vocabulary, which splits a text into words before it reads them.

    It reads the words as they were typed, unless a `Method`, which holds the user's options for
    scoring, says otherwise.
    """

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        """Return how many tokens each of the `words` takes, or infinity for an unknown word."""
        raise NotImplementedError

    def preparation(self, method: Method) -> Preparation:
        """Return the steps that the `method` asks for, such as lowercasing, and no others."""
        return Preparation().overridden_by(method.preparation)

    def normalised(self, word: str) -> str:
        """Return the `word` with its accents composed (NFC), as they are in training text."""
        return unicodedata.normalize("NFC", word)

    def words_of(self, texts: Texts, method: Method) -> Words:
        """Prepare `texts` as the `method` says, and return their words.

        Treebanks spell brackets and quotes in their own ways, such as -LRB-. Each such word gets
        the spelling for which the model needs the fewest tokens.
        """
        preparation = self.preparation(method)
        forest, spans = texts.prepared(preparation)
        if isinstance(texts, CorpusTexts):  # a study's own corpus is spelt as its training text is
            return Words(forest, spans)
        # Quotation marks are respelt only in text that is split as in a treebank.
        came_as_trees = texts.trees is not None
        quotes = bool(preparation.tokenize) or came_as_trees
        words = [self._best_spelling(self.normalised(word), quotes) for word in forest.words]
        return Words(replace(forest, words=tuple(words)), spans)

    def _best_spelling(self, word: str, quotes: bool) -> str:
        """Return the spelling that takes the fewest tokens, or the `word` if none is known."""
        choices = spellings(word, quotes=quotes)
        if len(choices) == 1:
            return word
        needed = self.pieces_needed(choices)
        return choices[int(needed.argmin())] if needed.min() < np.inf else word

    def unknown_among(self, words: Sequence[str], method: Method) -> set[str]:
        """Return those of the `words` that are still unknown once the `method` prepares them."""
        forest = self.words_of(Texts([Text.of_cells([word]) for word in words]), method).forest
        # Preparation may split a word, and one unknown part makes the word's total infinite.
        needed_by_type = self.pieces_needed(forest.words)
        needed = forest.sentences.totals(needed_by_type[forest.sentences.tokens])
        return {word for word, pieces in zip(words, needed, strict=True) if pieces == np.inf}

    def whole_word_tokens(self, words: Words) -> Tokens:
        """Return the tokens of a model that reads each of the `words` as one token."""
        ids, types = words.forest.sentences.tokens, words.forest.words
        is_unknown = np.isinf(self.pieces_needed(types))[ids]
        return Tokens(words.spans(), is_unknown, names=lambda: [types[index] for index in ids])
