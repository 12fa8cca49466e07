"""Models that read a text as words, which are first prepared as their training text was."""

import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.preparation import Preparation, spellings
from hf_synlm.data.texts import CorpusTexts, Spans, Text, Texts
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Tokens, ended_offsets
from hf_synlm.trees.forest import Forest


class Words(NamedTuple):
    """The words that a model reads, as the leaves of trees, and a way to get their spans in the texts."""

    forest: Forest
    spans: Callable[[], Spans]

    @property
    def offsets(self) -> Ints:
        """Of each text's words and end."""
        return ended_offsets(self.forest.sentences.offsets)


class WordModel(LanguageModel):
    """A model of a fixed vocabulary. By default it reads the words as typed, unless the method says otherwise."""

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        """How many tokens each word takes. Infinite if the model does not know it."""
        raise NotImplementedError

    def preparation(self, method: Method) -> Preparation:
        return Preparation().overridden_by(method.preparation)

    def normalised(self, word: str) -> str:
        """With its accents composed, as those of training text are."""
        return unicodedata.normalize("NFC", word)

    def words_of(self, texts: Texts, method: Method) -> Words:
        """Treebanks spell brackets and quotes in their own ways, so each gets the spelling that it knows best."""
        preparation = self.preparation(method)
        forest, spans = texts.prepared(preparation)
        if isinstance(texts, CorpusTexts):
            return Words(forest, spans)
        quotes, words = bool(preparation.tokenize) or texts.trees is not None, []
        for word in map(self.normalised, forest.words):
            others = spellings(word, quotes=quotes)
            needed = self.pieces_needed(others) if len(others) > 1 else np.array([np.inf])
            words.append(others[int(needed.argmin())] if needed.min() < np.inf else word)
        return Words(replace(forest, words=tuple(words)), spans)

    def unknown_among(self, words: Sequence[str], method: Method) -> set[str]:
        forest = self.words_of(Texts([Text.of_cells([word]) for word in words]), method).forest
        needed = forest.sentences.totals(self.pieces_needed(forest.words)[forest.sentences.tokens])
        return {word for word, pieces in zip(words, needed, strict=True) if pieces == np.inf}

    def whole_word_tokens(self, words: Words) -> Tokens:
        """For a model whose tokens are the words."""
        ids, types = words.forest.sentences.tokens, words.forest.words
        return Tokens(
            words.spans(),
            np.isinf(self.pieces_needed(types))[ids],
            lambda: [types[index] for index in ids],
        )
