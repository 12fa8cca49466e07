"""Scoring with a pretrained causal language model, which reads each text exactly as it is typed.

A story is a run of sentences that the model reads as one string, so that each has the earlier ones
as its context.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, Sequences, ended_offsets, offsets_of
from hf_synlm.data.joining import join_cells
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Spans, Texts
from hf_synlm.io.errors import InputError
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.measures import OF_NEXT_TOKEN
from hf_synlm.models.neural.costs import TokenCosts
from hf_synlm.models.neural.prefixes import shared_costs
from hf_synlm.models.pretrained.cpu_layers import fast_cpu_layers
from hf_synlm.models.pretrained.start_token import added_start, start_ids
from hf_synlm.models.scores import Scores, Tokens

# These match a token that starts with white space. SentencePiece spells a space as ▁, and a lone
# byte as in <0x0A>. Only a byte-level vocabulary spells a space, a line break, a tab and a carriage
# return as Ġ, Ċ, ĉ and č. In any other those are letters.
_STARTS_A_WORD = re.compile(r"[▁\s]|<0x(0A|0D|09|20)>")
_STARTS_A_WORD_IN_BYTES = re.compile(r"[ĠĊĉč\s]")
# The tokenizer's results take far more memory than the arrays that are kept of them.
_STRINGS_AT_ONCE = 256


class StringTokens(NamedTuple):
    """The tokens of one string.

    Attributes:
        ids: Each token's id.
        starts: Where it starts in the string.
        ends: Where it ends, without any trailing white space.
        words: The number of its word, as the tokenizer counts words.
    """

    ids: Ints
    starts: Ints
    ends: Ints
    words: Ints

    def counted_from(self, origins: Ints | int) -> "StringTokens":
        """Return the tokens with their spans counted from a later place in the string.

        `origins` is that place, for each token or for all. An earlier start or end becomes 0.
        """
        starts = np.maximum(self.starts - origins, 0).astype(np.int32)
        ends = np.maximum(self.ends - origins, 0).astype(np.int32)
        return self._replace(starts=starts, ends=ends)

    def last(self, count: int) -> "StringTokens":
        """Return only the last `count` tokens."""
        return StringTokens(*(values[-count:] for values in self))


class Tokenized(NamedTuple):
    """Texts as a pretrained tokenizer splits them.

    Attributes:
        ids: The ids of each string that the model reads. The sentences of a story form one string.
        spans: Where each token stands in its own sentence.
        words: For each token, the number of its word, as the tokenizer counts words.
    """

    ids: Sequences
    spans: Spans
    words: Ints


class PretrainedModel(LanguageModel):
    """A causal language model that has a tokenizer of its own, such as GPT-2.

    Args:
        name: What messages and tables call the model.
        model: The Hugging Face model.
        tokenizer: Its tokenizer. It must be a fast one, which gives the tokens' spans.

    Attributes:
        end_id: The id of the token that ends a text, or None if the tokenizer has none.
    """

    abilities: Collection[str] = (
        "context",  # it can read stories
        "no_start_token",  # its start token can be changed or left out
        "fragments",  # it can read any run of words
        "prefixes",  # cutting off a text's end does not change the earlier costs
        *OF_NEXT_TOKEN,  # it gives measures such as the entropy
    )

    def __init__(self, name: str, model: Any, tokenizer: Any) -> None:
        if not tokenizer.is_fast:
            raise InputError(
                f"the tokenizer of {name} gives no character offsets, so words cannot be scored"
            )
        self.name = name
        self._model = model
        self._tokenizer = tokenizer
        self.end_id: int | None = tokenizer.eos_token_id
        if self.end_id is None:
            self.end_id = tokenizer.sep_token_id

    def preparation(self, method: Method) -> Preparation:
        """Return a preparation that changes nothing, with a note if `method` asks for another."""
        if method.preparation.description != Preparation().description:
            note(f"{self.name} has a tokenizer for raw text, so it read the text as typed")
        return Preparation()

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        """Score each sentence or story between the start and end tokens that `method` calls for.

        With `method.word_ends`, a word's cost includes that of its ending, as `with_word_ends`
        explains. `method.ends` asks for the cost of the text's end.
        """
        self.preparation(method)  # tells the user if options for preparing the text are ignored
        tokenized = self.tokenize(texts)
        start = []
        if method.start_token:
            start = start_ids(self.name, self._tokenizer, method.start_with)
        # The end token is also what shows that the last word has ended.
        needs_end = method.ends or method.word_ends
        end = [self.end_id] if needs_end and self.end_id is not None else []
        framed = Sequences.of([*start, *ids.tolist(), *end] for ids in tokenized.ids)
        self._require_embeddings(framed.tokens)
        word_starts = self.word_starts if method.word_ends else None
        with fast_cpu_layers(self._model):
            # The costs line up with `framed.tokens`, which holds all the strings' ids end to end.
            # Strings that begin alike share the work on that beginning.
            costs = shared_costs(
                self._model,
                framed,
                method.batch_size,
                word_starts,
                measures=method.measures,
                # A string that is too long for the model is read in overlapping windows. Each gets
                # the start again if the tokenizer always adds one, as such a model has never read
                # text without it. One like GPT-2 learnt from windows that begin anywhere.
                repeated_start=len(start) if added_start(self._tokenizer) else 0,
            )
        nats = costs.nats
        if word_starts is not None:
            firsts = framed.offsets[:-1] + len(start)
            nats = with_word_ends(costs, word_starts[framed.tokens], firsts)

        # `Scores` has a place after each sentence for its end, which only a story's last sentence
        # fills. Without stories, each sentence is a story of its own.
        sentence_offsets = ended_offsets(tokenized.spans.offsets)
        story_offsets = sentence_offsets
        if texts.stories is not None:  # it has each story's first sentence, and then the total
            story_offsets = sentence_offsets[texts.stories]
        is_scored = np.ones(sentence_offsets[-1], bool)
        is_scored[sentence_offsets[1:] - 1] = False
        is_scored[story_offsets[1:] - 1] = bool(end)
        start_places = (framed.offsets[:-1, None] + np.arange(len(start))).ravel()

        def by_sentence(values: Floats) -> Floats:
            """Drop the start tokens' values, and put NaN at each end that is not scored."""
            placed = np.full(len(is_scored), np.nan)
            placed[is_scored] = np.delete(values, start_places)
            return placed

        measures = {name: by_sentence(costs.measure(name)) for name in method.measures}
        # Without a start token, nothing predicts a story's first token.
        unpredicted_places = None if start else story_offsets[:-1]
        return Scores(
            by_sentence(nats),
            sentence_offsets,
            self.tokens(tokenized),
            measures=measures,
            unpredicted=unpredicted_places,
        )

    def tokenize(self, texts: Texts) -> Tokenized:
        """Split `texts` into the model's tokens, without adding any special token.

        A word that is spelt like a special token, such as `<s>`, is read as ordinary text.
        """
        strings = [text.string for text in texts.sentences]
        sentence_spans = [[(0, len(string))] for string in strings]
        if texts.stories is not None:
            joined = [
                join_cells(strings[first:stop], texts.separator)
                for first, stop in pairwise(texts.stories)
            ]
            strings, sentence_spans = [story for story, _ in joined], [spans for _, spans in joined]
        tokens, sentence_lengths, string_lengths = [], [], []
        for encoded, spans in zip(self._encoded(strings), sentence_spans, strict=True):
            sentence_starts, sentence_ends = np.array(spans).T
            # A token belongs to the sentence that holds its last character.
            last_characters = np.maximum(encoded.ends - 1, encoded.starts)
            sentence = np.searchsorted(sentence_ends, last_characters, "right")
            sentence = np.minimum(sentence, len(spans) - 1)
            tokens.append(encoded.counted_from(sentence_starts[sentence]))
            sentence_lengths += np.bincount(sentence, minlength=len(spans)).tolist()
            string_lengths.append(len(sentence))
        ids, starts, ends, words = map(np.concatenate, zip(*tokens, strict=True))
        return Tokenized(
            Sequences(ids, offsets_of(string_lengths)),
            Spans(starts, ends, offsets_of(sentence_lengths)),
            words,
        )

    def tokens(self, tokenized: Tokenized) -> Tokens:
        """Return the spans and spellings of the tokens in `tokenized`, and which are unknown."""
        ids, unknown = tokenized.ids.tokens, self._tokenizer.unk_token_id
        # GPT-2 names its end token as the unknown one too, though it can spell any text.
        has_unknown = unknown not in (None, self._tokenizer.eos_token_id)
        is_unknown = ids == unknown if has_unknown else np.zeros(len(ids), bool)
        return Tokens(
            tokenized.spans, is_unknown, lambda: self._tokenizer.convert_ids_to_tokens(ids.tolist())
        )

    @cached_property
    def word_starts(self) -> Bools | None:
        """For each id, whether that token shows that the word before it has ended.

        Those are the tokens that start with white space, and the end token. This is None if the
        tokenizer does not attach a space to the word that follows it.
        """
        vocabulary = self._tokenizer.convert_ids_to_tokens(range(len(self._tokenizer)))
        decoder = self._tokenizer.backend_tokenizer.decoder
        is_byte_level = decoder is not None and decoder.decode(["aĠa"]) == "a a"
        pattern = _STARTS_A_WORD_IN_BYTES if is_byte_level else _STARTS_A_WORD
        starts = np.array([bool(pattern.match(token or "")) for token in vocabulary])
        # The tokenizer attaches spaces to the next word if the second `a` here starts with one.
        [trial] = self._encoded(["a a"])
        after_first_word = trial.ids[trial.ends > len("a")]
        if not starts[after_first_word[0]]:
            return None
        if self.end_id is not None:
            starts[self.end_id] = True
        return starts

    def _encoded(self, strings: Sequence[str]) -> Iterator[StringTokens]:
        """Yield the tokens of each of the `strings`, with no special token among them."""
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        for first in range(0, len(strings), _STRINGS_AT_ONCE):
            batch = list(strings[first : first + _STRINGS_AT_ONCE])
            encodings = self._tokenizer(batch, **options).encodings
            for string, encoded in zip(batch, encodings, strict=True):
                spans = encoded.offsets
                starts = [start for start, _ in spans]
                # A token of white space alone keeps its whole span.
                ends = [
                    start + (len(string[start:end].rstrip()) or end - start) for start, end in spans
                ]
                rows = np.array([encoded.ids, starts, ends, encoded.word_ids], np.int32)
                yield StringTokens(*rows)

    def _require_embeddings(self, ids: Ints) -> None:
        size = self._model.config.get_text_config().vocab_size
        beyond = ids[ids >= size]
        if len(beyond):
            token = self._tokenizer.convert_ids_to_tokens(int(beyond[0]))
            raise InputError(
                f"the tokenizer of {self.name} has the token {token}, for which the model has no "
                "embedding"
            )


def with_word_ends(costs: TokenCosts, starts_a_word: Bools, firsts: Ints) -> Floats:
    """Move the cost of each word boundary to the word that it ends.

    If tokens carry the space before them, a word is known to be over only when the next token
    starts a word or ends the text. The cost of that event belongs to the word that it closes
    (Pimentel and Meister 2024; Oh and Schuler 2024). Moving it leaves a sentence's total unchanged.

    Args:
        costs: Each token's cost, and the cost of a word boundary at its position.
        starts_a_word: Whether each token starts a word or ends the text.
        firsts: The position of each text's first token, before which no word ends.

    Returns:
        The corrected nats of each token.
    """
    moved = np.where(starts_a_word, costs.boundary_nats, 0)
    moved[firsts[firsts < len(moved)]] = 0
    # A token that starts a word costs at least as much as the boundary, but for rounding.
    kept = np.maximum(costs.nats - moved, 0)
    from_next_token = np.append(moved[1:], 0)
    return kept + from_next_token
