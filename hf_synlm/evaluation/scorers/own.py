"""Surprisal under models whose tokens never cross a word's end, as this package's do."""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats, Sequences, offsets_of
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.subwords import END, UNKNOWN
from hf_synlm.evaluation.scorers.base import Method, Scorer, Story, TokenBits, Words
from hf_synlm.evaluation.words import word_nats
from hf_synlm.io.errors import InputError
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.transitions import SYSTEMS
from hf_synlm.trees.treebank import looks_tagged


class TokenScorer(Scorer):
    """It reads `</s>` before the first sentence and after each."""

    def pieces(self, words: Words) -> list[list[int]]:
        raise NotImplementedError

    def token_nats(self, sequences: Sequences, batch_size: int) -> Floats:
        """Aligned with the tokens. That of a sequence's first is not used."""
        raise NotImplementedError

    def unknown(self, words: Words) -> set[str]:
        return {word for word, ids in zip(words, self.pieces(words), strict=True) if UNKNOWN in ids}

    def sentence_bits(self, sentences: Sequence[Words], method: Method) -> list[Floats]:
        return self._joined_bits([[words] for words in sentences], method)

    def token_bits(self, sentences: Sequence[Words], method: Method) -> list[TokenBits]:
        vocabulary = list(dict.fromkeys(chain(*sentences)))
        pieces = dict(zip(vocabulary, self.pieces(vocabulary), strict=True))
        ids = Sequences.of([token for word in words for token in pieces[word]] for words in sentences)
        bits = np.split(self._subword_nats(sentences, ids, method) / math.log(2), np.cumsum(ids.lengths + 1)[:-1])
        return [
            TokenBits(ended[:-1], np.repeat(np.arange(len(words)), [len(pieces[word]) for word in words]))
            for ended, words in zip(bits, sentences, strict=True)
        ]

    def _subword_nats(self, sentences: Sequence[Words], ids: Sequences, method: Method) -> Floats:
        """Of each of the sentences' `ids`, and of each end."""
        framed = ids.started_by(END).ended_by(END)
        return np.delete(self.token_nats(framed, method.batch_size), framed.offsets[:-1])

    def _joined_bits(self, stories: Sequence[Story], method: Method) -> list[Floats]:
        vocabulary = list(dict.fromkeys(chain(method.prompt, *chain(*stories))))
        pieces: dict[str | None, list[int]] = {None: [END]}
        pieces.update(zip(vocabulary, self.pieces(vocabulary), strict=True))
        given = [END, *(token for word in method.prompt for token in pieces[word])]
        units = [[given, *(pieces[word] for words in story for word in (*words, None))] for story in stories]
        nats = self.token_nats(Sequences.of(list(chain(*story)) for story in units), method.batch_size)
        bits = np.add.reduceat(nats, offsets_of([len(unit) for unit in chain(*units)])[:-1]) / math.log(2)
        scored = np.delete(bits, offsets_of([len(story) for story in units])[:-1])
        return np.split(scored, offsets_of([len(words) + 1 for words in chain(*stories)])[1:-1])


class OwnScorer(TokenScorer):
    """A model with a tokenizer of this package. A word's cost includes that of the actions since the word before."""

    def __init__(self, name: str, encoding: Encoding, model: Any) -> None:
        self.name, self.encoding, self._model = name, encoding, model
        self.can_search = encoding.strategy in SYSTEMS

    def model(self) -> Any:
        return self._model

    def architecture(self) -> Any:
        from hf_synlm.models.registry import architecture_of

        return architecture_of(self.model().config.model_type)

    def pieces(self, words: Words) -> list[list[int]]:
        return [ids.tolist() for ids in self.encoding.subwords.split(tuple(words))]

    def token_nats(self, sequences: Sequences, batch_size: int) -> Floats:
        from hf_synlm.models.neural.prefixes import shared_costs

        return shared_costs(self.model(), sequences, batch_size).nats

    def sentence_bits(self, sentences: Sequence[Words], method: Method) -> list[Floats]:
        if self.encoding.strategy == "words":
            return super().sentence_bits(sentences, method)
        forest = Forest.flat(sentences)
        bits = word_nats(Encoding(self.encoding.subwords), forest, self._searched_nats(forest, method)) / math.log(2)
        return np.split(bits, np.cumsum(forest.sentences.lengths + 1)[:-1])

    def _subword_nats(self, sentences: Sequence[Words], ids: Sequences, method: Method) -> Floats:
        if self.encoding.strategy == "words":
            return super()._subword_nats(sentences, ids, method)
        return self._searched_nats(Forest.flat(sentences), method)

    def _searched_nats(self, sentences: Forest, method: Method) -> Floats:
        if not self.can_search:
            cause = f"{self.name} reads gold memory tokens, so it scores trees, not text"
            raise InputError(f"{cause}: give it bracketed trees with their tags")
        from hf_synlm.evaluation.parsing import searched_nats

        _refuse_prompt(method)
        return searched_nats(self.model(), self.encoding, sentences, method.beam, method.guide)

    def story_bits(self, stories: Sequence[Story], method: Method) -> list[Floats]:
        if self.encoding.strategy == "words" and not self.architecture().whole_sentences:
            return self._joined_bits(stories, method)
        return super().story_bits(stories, method)

    def tree_bits(self, trees: Forest, tags: bool | None, method: Method) -> list[Floats] | None:
        if self.encoding.strategy == "words" or method.guide is not None or self.architecture().searches:
            return None
        _refuse_prompt(method)
        if self.can_search and (looks_tagged(trees, self.encoding.labels) if tags is None else tags):
            trees = trees.simplified()
        framed = self.encoding.encode(trees).started_by(END).ended_by(END)
        ids, nats = (
            np.delete(own, framed.offsets[:-1]) for own in (framed.tokens, self.token_nats(framed, method.batch_size))
        )
        # An action or a memory token goes with the next subword or end.
        is_subword = ids < len(self.encoding.subwords.pieces)
        by_subword = np.bincount(np.cumsum(is_subword) - is_subword, nats).astype(float)
        bits = word_nats(Encoding(self.encoding.subwords), trees, by_subword) / math.log(2)
        return np.split(bits, np.cumsum(trees.sentences.lengths + 1)[:-1])


def _refuse_prompt(method: Method) -> None:
    if method.prompt:
        raise InputError("a syntactic model scores whole sentences, so it takes no --prompt")
