"""Models with a tokenizer of this package. They read words alone, given trees, or the trees that a search finds."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, offsets_of, select_rows
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.preparation import Preparation, is_punctuation
from hf_synlm.data.subwords import UNKNOWN, WORD_END
from hf_synlm.data.texts import CorpusTexts, Spans, Texts
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import Method
from hf_synlm.models.scores import Scores, Tokens, ended_offsets
from hf_synlm.models.words import WordModel, Words
from hf_synlm.search.measures import OF_BEAMS, tree_measures
from hf_synlm.search.rules import Rules
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.transitions import SYSTEMS
from hf_synlm.trees.treebank import looks_tagged

if TYPE_CHECKING:
    from hf_synlm.search.stepper import Stepper

_NEW_ENDING = 100


class EncodedModel(WordModel):
    """A family gives `sequence_scores`, and for search a `stepper`.

    `recorded` is what its checkpoint says of the training text's preparation. `is_parser` says that it is made for
    plain text, so that it searches even where it is given trees. `unary_chain` is the most nodes over one span that its
    search allows for.
    """

    is_parser = False
    unary_chain: int | None = None

    def __init__(
        self, name: str, encoding: Encoding, recorded: dict[str, Any] | None = None
    ) -> None:
        self.name, self.encoding = name, encoding
        self.abilities = {"search", *OF_BEAMS} if encoding.strategy in SYSTEMS else set()
        if encoding.strategy == "words":
            self.abilities = {"fragments", "entropy", "renyi_entropy"}
        try:
            self._trained_on = None if recorded is None else Preparation(**recorded)
        except TypeError as error:
            raise InputError(
                f"cannot load the model {name}: the field synlm of config.json is damaged"
            ) from error

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        """The `nats` of each token and each end of known sequences, and any of the method's measures."""
        raise NotImplementedError

    def stepper(self) -> "Stepper":
        raise NotImplementedError

    def preparation(self, method: Method) -> Preparation:
        return (self._trained_on or self.encoding.subwords.preparation).overridden_by(
            method.preparation
        )

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        subwords = self.encoding.subwords
        pieces = subwords.split(tuple(words))
        needed = np.array([np.inf if UNKNOWN in ids else len(ids) for ids in pieces], float)
        if (
            subwords.word_start
        ):  # pretrained pieces spell anything, so a spelling that ends as in training must win
            needed += _NEW_ENDING * np.array(
                [subwords.pieces[ids[-1]] == WORD_END for ids in pieces]
            )
        return needed

    def words_of(self, texts: Texts, method: Method) -> Words:
        words = super().words_of(texts, method)
        if not isinstance(texts, CorpusTexts):
            self._require_known_preparation(words, method)
        return words

    def _require_known_preparation(self, words: Words, method: Method) -> None:
        """Punctuation costs tens of bits under a model that has hardly seen any."""
        if self.preparation(method).drop_punctuation is not None:
            return
        if not any(map(is_punctuation, words.forest.words)):
            return
        cure = (
            "If its punctuation was taken out, as a reordered treebank's is, give "
            "--drop-punctuation; otherwise give --no-drop-punctuation"
        )
        if self._trained_on is not None:
            cause = f"the text that {self.name} learnt from had very few punctuation marks"
            raise InputError(f"{cause}. {cure}")
        note(f"{self.name} does not record whether its training text had punctuation. {cure}")

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        return self.score_members([texts], method)[0]

    def score_members(self, texts: Sequence[Texts], method: Method) -> list[Scores]:
        words = [self.words_of(member_texts, method) for member_texts in texts]
        if self.encoding.strategy == "words":
            return self.given_scores(
                words, texts[0].stories if "context" in self.abilities else None, method
            )
        has_trees = texts[0].trees is not None
        if not has_trees and "search" not in self.abilities:
            cause = f"{self.name} reads gold memory tokens, so it scores trees, not text"
            raise InputError(f"{cause}: give it bracketed trees with their tags")
        wants_search = not has_trees or self.is_parser or texts[0].guide is not None
        if method.trees == "search" or (method.trees == "auto" and wants_search):
            from hf_synlm.models.syntactic import searched_scores

            return searched_scores(self, texts, words, method)
        if "beam_entropy" in method.measures:
            raise InputError(
                f"beam_entropy needs a search, and {self.name} scores the trees as given; give their text"
            )
        if method.trees == "sum" and method.measures:
            raise InputError(f"a sum over given trees has no measure {method.measures[0]}")
        trees = [self._given_trees(*pair, method) for pair in zip(texts, words, strict=True)]
        if method.trees == "sum":
            members = enumerate(zip(texts, trees, strict=True))
            from hf_synlm.models.syntactic import summed_scores

            return [summed_scores(self.member(index), *pair, method) for index, pair in members]  # type: ignore[arg-type]
        found = self.given_scores(trees, None, replace(method, measures=()))
        for scores, its_trees in zip(found, trees, strict=True) if method.measures else ():
            values = tree_measures(Rules.of(self.encoding), self.encoding.encode(its_trees.forest))
            scores.measures = {name: values[name] for name in method.measures}
        return found

    def given_scores(
        self, words: Sequence[Words], stories: Ints | None, method: Method
    ) -> list[Scores]:
        """Of each member's words, with the actions or memory tokens of their trees if the model reads those."""
        [found] = words
        sequences = self.encoding.encode(found.forest)
        values = self.sequence_scores(sequences, stories, method)
        return [self.scores_of(found, sequences, values.pop("nats"), measures=values)]

    def scores_of(self, words: Words, sequences: Sequences, nats: Any, **others: Any) -> Scores:
        """The `Scores` of these words' ids."""
        return Scores(
            nats,
            ended_offsets(sequences.offsets),
            partial(encoded_tokens, self.encoding, words, sequences),
            **others,
        )

    def trees_over(self, texts: Texts, words: Words, method: Method) -> Forest | None:
        """The texts' trees as the model reads them. None if they have none, or if it does not read all their words."""
        trees = texts.trees
        if trees is None or trees is words.forest:
            return trees
        if not np.array_equal(trees.sentences.lengths, words.forest.sentences.lengths):
            return None
        symbols = trees.symbols.copy()
        symbols[symbols < 0] = ~words.forest.sentences.tokens
        trees = replace(trees, symbols=symbols, words=words.forest.words)
        is_tagged = (
            looks_tagged(trees, self.encoding.labels) if method.tags is None else method.tags
        )
        return trees.simplified() if is_tagged and not self.encoding.mem else trees

    def _given_trees(self, texts: Texts, words: Words, method: Method) -> Words:
        if (trees := self.trees_over(texts, words, method)) is None:
            raise InputError(
                f"{self.name} reads text as it was trained ({self.preparation(method).description}), which would "
                "change the words of these trees; give their text, or trees like those that it learnt from"
            )
        return words._replace(forest=trees)


def encoded_tokens(encoding: Encoding, words: Words, sequences: Sequences) -> Tokens:
    """The tokens of these words' ids."""
    ids, subwords = sequences.tokens, _subword_spans(encoding, words)
    spans = subwords
    if len(ids) > len(
        subwords.starts
    ):  # an action stands just before the next subword, or past the text's end
        is_subword = ids < len(encoding.subwords.pieces)
        following: Ints = np.cumsum(is_subword) - is_subword
        last = np.repeat(subwords.offsets[1:] - 1, sequences.lengths)
        nearest = np.minimum(following, last)
        starts = np.where(following > last, subwords.ends[nearest], subwords.starts[nearest])
        spans = Spans(
            starts, np.where(is_subword, subwords.ends[nearest], starts), sequences.offsets
        )
    vocabulary = encoding.tokens
    return Tokens(spans, ids == UNKNOWN, lambda: [vocabulary[index] for index in ids])


def _subword_spans(encoding: Encoding, words: Words) -> Spans:
    """Where preparing changed a word's length, each of its pieces spans the whole word."""
    pieces, sentences, spans = (
        encoding.subwords.split(words.forest.words),
        words.forest.sentences,
        words.spans(),
    )
    sizes = np.array([len(letters) for letters in encoding.subwords.letters])
    sizes[UNKNOWN] = 1
    before = offsets_of(sizes[pieces.tokens])
    places, offsets = select_rows(pieces.offsets, sentences.tokens)
    word = np.repeat(np.arange(len(sentences.tokens)), np.diff(offsets))
    first, last = spans.starts[word], spans.ends[word]
    is_exact = (np.diff(before[pieces.offsets])[sentences.tokens] == spans.ends - spans.starts)[
        word
    ]
    shift = first - before[pieces.offsets[sentences.tokens]][word]
    # The bare mark of a word's end has no letters, and stands on the word's last one.
    starts = np.where(is_exact, np.minimum(shift + before[places], last - 1), first)
    return Spans(
        starts, np.where(is_exact, shift + before[places + 1], last), offsets[sentences.offsets]
    )
