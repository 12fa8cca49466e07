"""What a user must be told about scores: unknown words, impossible sentences, and spans that cost nothing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from hf_synlm.arrays import Bools
from hf_synlm.data.joining import SPACELESS
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.texts import Text, Texts
from hf_synlm.evaluation.stimuli import Unit
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Scores, ended_offsets

_EXPLAINED = 10
_LETTERS_IN_SPACELESS_WORD = 5


def require_numbers(scores: Scores, model: LanguageModel) -> None:
    if np.isnan(np.delete(scores.nats, scores.ends)).any():
        raise InputError(
            f"{model.name} gives no numbers: its weights are damaged, or overflow in this --dtype"
        )


def unknown_words(texts: Texts, scores: Scores) -> Bools:
    """For each word of the texts, whether the model reads all or part of it as its unknown token."""
    counts = scores.sum_spans(
        texts.words, np.insert(scores.tokens.unknown, scores.tokens.spans.offsets[1:], False)
    )
    return np.delete(counts, ended_offsets(texts.words.offsets)[1:] - 1) > 0


def note_unknown(model: LanguageModel, method: Method, unknown: Sequence[str], total: int) -> None:
    """Say how many of `total` words the model does not know, and whether preparing them would help."""
    if not unknown:
        return
    kinds, advice, preparation = list(dict.fromkeys(unknown)), "", model.preparation(method)
    helped = replace(method, preparation=Preparation(tokenize=True, lowercase=True))
    if not (preparation.tokenize and preparation.lowercase):
        known = set(kinds) - model.unknown_among(kinds, helped)
        if count := sum(word in known for word in unknown):
            advice = f"; with --tokenize and --lowercase it would know {count:,} of them"
    note(
        f"{model.name} does not know {len(unknown):,} of {total:,} words: {some(map(repr, kinds))}{advice}"
    )


def note_problems(
    model: LanguageModel,
    method: Method,
    texts: Texts,
    scores: Scores,
    *,
    numbers: Sequence[int],
    by: Unit,
) -> None:
    """`numbers` are the texts' places among the user's sentences."""
    words = list(chain.from_iterable(text.words for text in texts.sentences))
    note_unknown(
        model,
        method,
        [words[place] for place in np.flatnonzero(unknown_words(texts, scores))],
        len(words),
    )
    _note_impossible(model, texts, scores, numbers)
    if by in ("word", "region"):
        _note_empty_spans(model, method, texts, scores, by)
    if by == "word" and (unsplit := next(filter(_is_unsplit, texts.sentences), None)):
        advice = "give one word or region a cell, or use --by token"
        note(
            f"{unsplit.words[0][:30]!r} is in a script without spaces, and was taken for one word; {advice}"
        )


def _note_impossible(
    model: LanguageModel, texts: Texts, scores: Scores, numbers: Sequence[int]
) -> None:
    bits = np.split(scores.sum_spans(texts.words), ended_offsets(texts.words.offsets)[1:-1])
    infinite = [place for place, values in enumerate(bits) if np.isinf(values).any()]
    for place in infinite[:_EXPLAINED]:
        cause = model.why_impossible(
            texts.sentences[place].words, int(np.isinf(bits[place]).argmax())
        )
        note(f"sentence {numbers[place] + 1} {cause}")
    if infinite[_EXPLAINED:]:
        note(f"{len(infinite) - _EXPLAINED:,} more sentences have an infinite surprisal")


def _note_empty_spans(
    model: LanguageModel, method: Method, texts: Texts, scores: Scores, by: Unit
) -> None:
    spans = texts.cells if by == "region" else texts.words
    token_counts = np.delete(
        scores.sum_spans(spans, np.ones(len(scores.nats))), ended_offsets(spans.offsets)[1:] - 1
    )
    empty = np.flatnonzero((token_counts == 0) & (spans.ends > spans.starts))
    if len(empty):
        strings = [
            texts.sentences[spans.texts[at]].string[spans.starts[at] : spans.ends[at]]
            for at in empty
        ]
        cause = "a token runs on into the next, which gets its bits"
        if model.preparation(method).drop_punctuation:
            cause = "it was trained without punctuation"
        examples = some(map(repr, dict.fromkeys(strings)))
        note(
            f"{len(empty):,} {by}s cost 0, as no token of {model.name} ends in them ({examples}): {cause}"
        )


def _is_unsplit(text: Text) -> bool:
    is_one_cell = len(text.cells) == 1 and text.forms is None
    return is_one_cell and len(SPACELESS.findall(text.string)) >= _LETTERS_IN_SPACELESS_WORD * len(
        text.words
    )
