"""Notes on scores: unknown words, impossible sentences, and words that cost nothing.

Scores and their sums list each text's tokens or words, and then one more entry for the text's end.
`ended_offsets` says where each text starts in such a list.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, compress

import numpy as np

from hf_synlm.arrays import Bools, Floats, ended_offsets
from hf_synlm.data.joining import SPACELESS
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Spans, Text, Texts
from hf_synlm.evaluation.stimuli import Unit
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Scores

_EXPLAINED = 10  # the number of impossible sentences that get a note of their own
# Chinese or the like has not been split into words, if they average this many letters or more.
_LETTERS_IN_SPACELESS_WORD = 5


def require_numbers(scores: Scores, model: LanguageModel) -> None:
    """Refuse a `model`'s `scores` if a token's cost is NaN. The cost of a text's end may be."""
    if np.isnan(np.delete(scores.nats, scores.ends)).any():
        raise InputError(
            f"{model.name} gives no numbers: its weights are damaged, or overflow in this --dtype"
        )


def unknown_words(texts: Texts, scores: Scores) -> Bools:
    """Return, for each word of the `texts`, whether the `scores` have an unknown token in it."""
    tokens = scores.tokens
    # `sum_spans` wants a value for each text's end too.
    with_ends = np.insert(tokens.unknown.astype(float), tokens.spans.offsets[1:], 0)
    return _without_ends(scores.sum_spans(texts.words, with_ends), texts.words) > 0


def _without_ends(sums: Floats, spans: Spans) -> Floats:
    """Drop the value of each text's end from a result of `Scores.sum_spans`."""
    return np.delete(sums, ended_offsets(spans.offsets)[1:] - 1)


def note_unknown(model: LanguageModel, method: Method, unknown: Sequence[str], total: int) -> None:
    """Say how many words a model does not know, and whether preparing the text would help.

    Args:
        model: The model.
        method: How it scored, which includes how the text was prepared.
        unknown: Every occurrence of an unknown word.
        total: The number of words that it read.
    """
    if not unknown:
        return
    kinds = list(dict.fromkeys(unknown))
    message = f"{model.name} does not know {len(unknown):,} of {total:,} words: "
    message += some(map(repr, kinds))
    preparation = model.preparation(method)
    if not (preparation.tokenize and preparation.lowercase):
        helped = replace(method, preparation=Preparation(tokenize=True, lowercase=True))
        known = set(kinds) - model.unknown_among(kinds, helped)
        count = sum(word in known for word in unknown)
        if count:
            message += (
                f"; it would know {count:,} of them if they were tokenized and in lower case, as "
                "--tokenize and --lowercase make them in synlm surprisal, suite and parse"
            )
    note(message)


def note_problems(
    model: LanguageModel,
    method: Method,
    texts: Texts,
    scores: Scores,
    *,
    numbers: Sequence[int],
    by: Unit,
) -> None:
    """Give every note that the scores of some stimuli call for.

    Args:
        model: The model that scored them.
        method: How it scored.
        texts: What it read.
        scores: What it gave.
        numbers: The place of each text among the user's sentences, from 0.
        by: The unit that the user asked for.
    """
    words = list(chain.from_iterable(text.words for text in texts.sentences))
    unknown = list(compress(words, unknown_words(texts, scores)))
    note_unknown(model, method, unknown, len(words))
    _note_impossible(model, texts, scores, numbers)
    if by in ("word", "region"):
        _note_empty_spans(model, method, texts, scores, by)
    if by == "word":
        _note_unsplit(texts)


def _note_impossible(
    model: LanguageModel, texts: Texts, scores: Scores, numbers: Sequence[int]
) -> None:
    """Explain the first few sentences that have an infinite surprisal, and count the others."""
    later_text_starts = ended_offsets(texts.words.offsets)[1:-1]
    bits = np.split(scores.sum_spans(texts.words), later_text_starts)  # an array for each text
    infinite = [place for place, values in enumerate(bits) if np.isinf(values).any()]
    for place in infinite[:_EXPLAINED]:
        first_infinite = int(np.isinf(bits[place]).argmax())
        cause = model.why_impossible(texts.sentences[place].words, first_infinite)
        note(f"sentence {numbers[place] + 1} {cause}")
    if infinite[_EXPLAINED:]:
        note(f"{len(infinite) - _EXPLAINED:,} more sentences have an infinite surprisal")


def _note_empty_spans(
    model: LanguageModel, method: Method, texts: Texts, scores: Scores, by: Unit
) -> None:
    """Point out words or regions that cost 0 bits because no token ends in them."""
    spans = texts.cells if by == "region" else texts.words  # each region was typed in a cell
    token_counts = _without_ends(scores.sum_spans(spans, np.ones(len(scores.nats))), spans)
    empty = np.flatnonzero((token_counts == 0) & (spans.ends > spans.starts))
    if not len(empty):
        return
    strings = []
    for place in empty:
        sentence_number = spans.texts[place]
        sentence = texts.sentences[sentence_number]
        strings.append(sentence.string[spans.starts[place] : spans.ends[place]])
    cause = f"a token continues into the next {by}, which gets its surprisal"
    if model.preparation(method).drop_punctuation:
        cause = "it was trained without punctuation"
    examples = some(map(repr, dict.fromkeys(strings)))
    problem = f"{len(empty):,} {by}s cost 0, as no token of {model.name} ends in them"
    note(f"{problem} ({examples}): {cause}")


def _note_unsplit(texts: Texts) -> None:
    """Point out the first sentence in Chinese, Japanese or the like that has no spaces."""
    unsplit = next(filter(_is_unsplit, texts.sentences), None)
    if unsplit:
        start = max(unsplit.words, key=_spaceless_letters)[:30]
        cause = f"{start!r} is in a script without spaces, and was taken for one word"
        note(f"{cause}; put each word or region in its own cell, or use --by token")


def _is_unsplit(text: Text) -> bool:
    # A text in several cells, or with a treebank's words (its `forms`), has been split already.
    if len(text.cells) != 1 or text.forms is not None:
        return False
    return _spaceless_letters(text.string) >= _LETTERS_IN_SPACELESS_WORD * len(text.words)


def _spaceless_letters(string: str) -> int:
    """Count the letters of scripts without spaces. Thai's vowel and tone marks are not letters."""
    return sum(character.isalpha() for character in SPACELESS.findall(string))
