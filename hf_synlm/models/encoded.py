"""Scoring with a model whose tokenizer was made by this package.

Such a model reads plain words, or words with the parser actions or memory tokens of a tree. The
trees are either given with the text or found by a search. A memory token stands among the words,
and names the subtrees that are finished so far.

In a study, one object may stand for a group of models that were trained together, one for each
language. Those are its members, and a single model is a group of one.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, Sequences, ended_offsets, offsets_of, select_rows
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.preparation import Preparation, is_punctuation
from hf_synlm.data.subwords import UNKNOWN, WORD_END
from hf_synlm.data.texts import CorpusTexts, Spans, Text, Texts
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import Method
from hf_synlm.models.measures import OF_NEXT_TOKEN
from hf_synlm.models.scores import Scores, Tokens
from hf_synlm.models.words import WordModel, Words
from hf_synlm.search.measures import OF_BEAMS, tree_measures
from hf_synlm.search.rules import Rules
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.transitions import SYSTEMS
from hf_synlm.trees.treebank import looks_tagged, parse_trees

if TYPE_CHECKING:
    from hf_synlm.search.stepper import Stepper

# A spelling whose last piece is the bare end-of-word mark counts as this many pieces longer.
_BARE_END_PENALTY = 100


class EncodedModel(WordModel):
    """A language model that reads the ids of an `Encoding`.

    A subclass implements `sequence_scores`, and also `stepper` if its models can search for trees.

    Args:
        name: What messages and tables call the model.
        encoding: What turns words and trees into the model's ids.
        recorded: What its checkpoint says about the preparation of the training text, if anything.

    Attributes:
        is_parser: Whether it is made for plain text, and so searches even when trees are given.
        unary_chain: The most nested nodes over the same words that its search allows, or None for
            the default.
    """

    is_parser = False
    unary_chain: int | None = None

    def __init__(
        self, name: str, encoding: Encoding, recorded: dict[str, Any] | None = None
    ) -> None:
        self.name = name
        self.encoding = encoding
        # The strategy is `words` for a model of plain text, and for a parser its transition system.
        # A parser gives the measures `OF_BEAMS`, and `fragments` is reading any run of words.
        self.abilities = {"search", *OF_BEAMS} if encoding.strategy in SYSTEMS else set()
        if encoding.strategy == "words":
            self.abilities = {"fragments", *OF_NEXT_TOKEN}
        try:
            self._trained_on = None if recorded is None else Preparation(**recorded)
        except TypeError as error:
            raise InputError(
                f"cannot load the model {name}: the field synlm of config.json is damaged"
            ) from error

    def sequence_scores(
        self, sequences: Sequences, stories: Ints | None, method: Method
    ) -> dict[str, Floats]:
        """Score sequences of ids that are known in full, so that no search is needed.

        Args:
            sequences: The ids of each sentence, without its end.
            stories: The sentences from `stories[i]` up to `stories[i + 1]` are read as one text.
                With None, each is read alone.
            method: How to score, and which measures are wanted.

        Returns:
            The costs under the key `nats`, and each measure under its name. Every array has an
            entry for each token and for each sentence's end.
        """
        raise NotImplementedError

    def stepper(self) -> "Stepper":
        """Return the model in the form that search needs, which reads one token at a time."""
        raise NotImplementedError

    def preparation(self, method: Method) -> Preparation:
        """Return how the training text was prepared, with the changes that `method` asks for."""
        as_trained = self._trained_on or self.encoding.subwords.preparation
        return as_trained.overridden_by(method.preparation)

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        """Return each word's number of subwords, or infinity if one of them is unknown.

        This serves to choose among spellings, such as ( and -LRB-. The lowest number wins.
        """
        subwords = self.encoding.subwords
        pieces = subwords.split(tuple(words))
        needed = np.array([np.inf if UNKNOWN in ids else len(ids) for ids in pieces], float)
        if subwords.word_start:
            # Only a pretrained vocabulary marks the starts of words. It can spell anything, so the
            # number of pieces says little. But its end mark joins only the pieces that ended words
            # in training, so a bare mark shows a spelling that the model has hardly seen.
            has_bare_end = np.array([subwords.pieces[ids[-1]] == WORD_END for ids in pieces])
            needed += _BARE_END_PENALTY * has_bare_end
        return needed

    def texts_of(self, strings: Sequence[str], method: Method) -> Texts:
        """Read the strings as bracketed trees if the model is to score given trees."""
        if method.trees != "given" or self.encoding.strategy == "words":
            return super().texts_of(strings, method)
        trees = parse_trees("\n".join(strings).split("\n"), "the given trees")
        if len(trees) != len(strings):
            raise InputError('with trees="given", each string must be one tree in brackets')
        return Texts([Text.of_leaves(leaves) for leaves in trees.word_lists()], trees)

    def words_of(self, texts: Texts, method: Method) -> Words:
        """Prepare the texts, and warn or refuse if the right way to do so is in doubt."""
        words = super().words_of(texts, method)
        if not isinstance(texts, CorpusTexts):  # a study's own corpus needs no preparation
            self._require_known_preparation(words, method)
            self._note_inferred_preparation(texts, method)
        return words

    def _note_inferred_preparation(self, texts: Texts, method: Method) -> None:
        """Say how the text is split, if only the model's vocabulary has decided that."""
        # The counts of the training text's words, if they were kept, also show how it was split.
        has_record = self._trained_on is not None or self.encoding.subwords.counts is not None
        if has_record or method.preparation.tokenize is not None:
            return
        if all(word.isalnum() for sentence in texts.sentences for word in sentence.words):
            return
        note(
            f"{self.name} has no record of how its training text was split into words. To suit "
            f"its vocabulary, your text is read as follows: {self.preparation(method).description}"
            ". To choose for yourself, give --tokenize or --no-tokenize"
        )

    def _require_known_preparation(self, words: Words, method: Method) -> None:
        """Refuse or warn if the text has punctuation that the model may not have learnt.

        A punctuation mark costs tens of bits under a model that has hardly seen any.
        """
        # None means that neither the user nor the training text has settled the matter.
        if self.preparation(method).drop_punctuation is not None:
            return
        if not any(map(is_punctuation, words.forest.words)):
            return
        cure = (
            "If its punctuation was taken out, as a reordered treebank's is, give "
            "--drop-punctuation; otherwise give --no-drop-punctuation"
        )
        if self._trained_on is not None:  # a record leaves it open only if marks were rare
            cause = f"the text that {self.name} learnt from had very few punctuation marks"
            raise InputError(f"{cause}. {cure}")
        note(f"{self.name} does not record whether its training text had punctuation. {cure}")

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        """Score the texts with a single model, as a group of one."""
        return self.score_members([texts], method)[0]

    def score_members(self, texts: Sequence[Texts], method: Method) -> list[Scores]:
        """Score each member's texts, as plain words or with trees.

        `method.trees` says which trees: the `given` ones, those that a `search` finds, or the `sum`
        over the given ones and a grammar's parses. `auto` chooses between the first two.
        """
        words = [self.words_of(member_texts, method) for member_texts in texts]
        if self.encoding.strategy == "words":
            # A subclass adds `context` if it can read a sentence after those before it.
            stories = texts[0].stories if "context" in self.abilities else None
            return self.given_scores(words, stories, method)
        has_trees = texts[0].trees is not None
        # The one kind of model left that cannot search reads the memory tokens of the true tree.
        if not has_trees and "search" not in self.abilities:
            cause = f"{self.name} reads gold memory tokens, so it scores trees, not text"
            raise InputError(f"{cause}: give it bracketed trees with their tags")
        # A guide is a set of trees that the search must never prune.
        # `auto` uses the given trees only for a model that was not made to search, and has no
        # guide.
        wants_search = not has_trees or self.is_parser or texts[0].guide is not None
        if method.trees == "search" or (method.trees == "auto" and wants_search):
            # The search is slow to import, and a model of plain words never needs it.
            from hf_synlm.models.syntactic import searched_scores

            return searched_scores(self, texts, words, method)
        return self._scores_of_trees(texts, words, method)

    def _scores_of_trees(
        self, texts: Sequence[Texts], words: Sequence[Words], method: Method
    ) -> list[Scores]:
        """Score the trees that come with each member's texts, without a search."""
        # For a sum, the guide holds the grammar's parses.
        if method.trees == "sum" and (texts[0].trees is None or texts[0].guide is None):
            raise InputError(
                "a sum over trees needs a grammar's parses, which only a study has; leave out "
                'trees="sum" to sum over the trees that a search finds'
            )
        if "beam_entropy" in method.measures:
            raise InputError(
                f"beam_entropy needs a search, and {self.name} scores the trees as given; give "
                "their text"
            )
        if method.trees == "sum" and method.measures:
            raise InputError(
                f"the measure {method.measures[0]} is not defined for a sum over trees"
            )
        trees = [self._given_trees(*pair, method) for pair in zip(texts, words, strict=True)]
        if method.trees == "sum":
            from hf_synlm.models.syntactic import summed_scores

            return [
                summed_scores(self.member(index), texts[index], trees[index], method)
                for index in range(len(texts))
            ]
        # The measures of a given tree, such as its stack depth, follow from its actions alone.
        found = self.given_scores(trees, None, replace(method, measures=()))
        if method.measures:
            for scores, member_trees in zip(found, trees, strict=True):
                derivations = self.encoding.encode(member_trees.forest)
                values = tree_measures(Rules.of(self.encoding), derivations)
                scores.measures = {name: values[name] for name in method.measures}
        return found

    def member(self, index: int) -> "EncodedModel":
        """Return this model itself. A group's class returns its member at `index`."""
        return self

    def given_scores(
        self, words: Sequence[Words], stories: Ints | None, method: Method
    ) -> list[Scores]:
        """Score words, with the actions or memory tokens of their trees if the model reads those.

        Args:
            words: The words of each member of the group. Only a group's class takes several.
            stories: As for `sequence_scores`.
            method: How to score.

        Returns:
            The scores of each member.
        """
        [found] = words
        sequences = self.encoding.encode(found.forest)
        values = self.sequence_scores(sequences, stories, method)
        return [self.scores_of(found, sequences, values.pop("nats"), measures=values)]

    def scores_of(self, words: Words, sequences: Sequences, nats: Any, **others: Any) -> Scores:
        """Make the `Scores` of some words from their costs.

        Args:
            words: The words that were scored.
            sequences: Their ids.
            nats: The cost of each id and of each sentence's end.
            **others: Further keywords of `Scores`.
        """
        tokens = partial(encoded_tokens, self.encoding, words, sequences)
        return Scores(nats, ended_offsets(sequences.offsets), tokens, **others)

    def trees_over(self, texts: Texts, words: Words, method: Method) -> Forest | None:
        """Return the texts' trees with the prepared words as their leaves.

        Args:
            texts: The texts, which may have trees.
            words: Their words, as the model reads them.
            method: Its `tags` says whether the trees have part-of-speech tags to drop.

        Returns:
            The trees, or None if there are none or if preparation changed the number of words.
        """
        trees = texts.trees
        if trees is None or trees is words.forest:
            return trees
        if not np.array_equal(trees.sentences.lengths, words.forest.sentences.lengths):
            return None
        # A leaf's symbol is the bitwise complement of its word's id.
        symbols = trees.symbols.copy()
        symbols[symbols < 0] = ~words.forest.sentences.tokens
        trees = replace(trees, symbols=symbols, words=words.forest.words)
        is_tagged = method.tags
        if is_tagged is None:
            is_tagged = looks_tagged(trees, self.encoding.labels)
        # Simplifying drops the tags, which memory tokens name.
        reads_memory_tokens = bool(self.encoding.mem)
        return trees.simplified() if is_tagged and not reads_memory_tokens else trees

    def _given_trees(self, texts: Texts, words: Words, method: Method) -> Words:
        """Return the `words` with their given trees over them, or refuse if those do not fit."""
        trees = self.trees_over(texts, words, method)
        if trees is None:
            preparation = self.preparation(method).description
            raise InputError(
                f"{self.name} reads text as it was trained ({preparation}), which would change the "
                "words of these trees; give their text, or trees like those that it learnt from"
            )
        return words._replace(forest=trees)


def encoded_tokens(encoding: Encoding, words: Words, sequences: Sequences) -> Tokens:
    """Find where each token of some encoded words stands in the text.

    Args:
        encoding: The encoding that made the ids.
        words: The words.
        sequences: Their ids, perhaps with actions among the subwords.

    Returns:
        The tokens, with their spans and names.
    """
    ids = sequences.tokens
    spans = _subword_spans(encoding, words)
    has_actions = len(ids) > len(spans.starts)  # memory tokens count as actions here
    if has_actions:
        is_subword = ids < len(encoding.subwords.pieces)  # the subwords have the first ids
        spans = _spans_with_actions(spans, sequences, is_subword)
    vocabulary = encoding.tokens
    return Tokens(spans, ids == UNKNOWN, lambda: [vocabulary[index] for index in ids])


def _spans_with_actions(subwords: Spans, sequences: Sequences, is_subword: Bools) -> Spans:
    """Give each action an empty span, before the next subword or else at the text's end."""
    # For each token, `following` is the index of the first subword at or after it, and `last` is
    # that of its text's last subword.
    following: Ints = np.cumsum(is_subword) - is_subword
    last = np.repeat(subwords.offsets[1:] - 1, sequences.lengths)
    nearest = np.minimum(following, last)
    starts = np.where(following > last, subwords.ends[nearest], subwords.starts[nearest])
    ends = np.where(is_subword, subwords.ends[nearest], starts)
    return Spans(starts, ends, sequences.offsets)


def _subword_spans(encoding: Encoding, words: Words) -> Spans:
    """Return the characters of the text that each subword covers.

    If preparation changed a word's length, each of its pieces covers the whole word.
    """
    sentences = words.forest.sentences
    word_spans = words.spans()

    # Split each word type once, and count the letters before each of its pieces.
    pieces = encoding.subwords.split(words.forest.words)
    # `letters` has each piece of the vocabulary without the marks of a word's edges.
    sizes = np.array([len(letters) for letters in encoding.subwords.letters])
    sizes[UNKNOWN] = 1  # among subwords, <unk> stands for one letter
    letters_before = offsets_of(sizes[pieces.tokens])
    type_lengths = np.diff(letters_before[pieces.offsets])
    keeps_length = type_lengths[sentences.tokens] == word_spans.ends - word_spans.starts

    # From here on, arrays have an entry for each subword of the text. `places` says where it is
    # in `pieces.tokens`, and `word` which of the text's words it is in.
    places, offsets = select_rows(pieces.offsets, sentences.tokens)
    word = np.repeat(np.arange(len(sentences.tokens)), np.diff(offsets))
    word_starts, word_ends = word_spans.starts[word], word_spans.ends[word]
    is_exact = keeps_length[word]
    # Adding this to a count of letters among the word types gives a position in the text.
    shift = word_starts - letters_before[pieces.offsets[sentences.tokens]][word]
    # A bare end-of-word mark has no letters, so it starts on the word's last letter.
    exact_starts = np.minimum(shift + letters_before[places], word_ends - 1)
    starts = np.where(is_exact, exact_starts, word_starts)
    ends = np.where(is_exact, shift + letters_before[places + 1], word_ends)
    return Spans(starts, ends, offsets[sentences.offsets])
