"""The surprisal of each token, word, region or sentence of a user's stimuli, under any `LanguageModel`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, offsets_of
from hf_synlm.data.texts import Spans, Text, Texts
from hf_synlm.evaluation.limited_context import limited_scores
from hf_synlm.evaluation.score_notes import note_problems, require_numbers, unknown_words
from hf_synlm.evaluation.stimuli import Stimuli, Unit
from hf_synlm.io.errors import InputError
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Scores, ended_offsets


@dataclass(frozen=True)
class ScoredText:
    """One sentence. `values` has, by column, a number for each of its units and then for its end. NaN is no value.

    The units are its words, its cells, or the model's tokens. Tokens also have `names`, `spans` and the `words` that
    they belong to. `unknown` marks the words that the model does not know.
    """

    text: Text
    values: dict[str, Floats]
    unknown: Bools
    names: Sequence[str] = ()
    spans: Sequence[tuple[int, int]] = ()
    words: Sequence[int] = ()


def score_stimuli(
    stimuli: Stimuli,
    model: LanguageModel,
    method: Method,
    by: Unit,
    *,
    prompt: str = "",
    guide: object = None,
    context_words: int | None = None,
) -> list[ScoredText]:
    """Each sentence of the stimuli, in their order. An empty one has no values."""
    if by == "sentence" and method.measures:
        raise InputError(
            "--measures are of tokens, words and regions, and cannot go with --by sentence"
        )
    typed = stimuli.texts(model.word_spans)
    all_stories = stimuli.stories or [list(range(len(typed)))]
    stories = [
        filled
        for story in all_stories
        if (filled := [number for number in story if typed[number].words])
    ]
    numbers = list(chain(*stories))
    sentences = [typed[number] for number in numbers]
    texts = Texts(
        sentences,
        None if stimuli.trees is None else stimuli.trees.take(np.array(numbers)),
        stories=offsets_of([len(story) for story in stories]) if stimuli.stories else None,
        separator=stimuli.separator,
        guide=guide,
    )
    if prompt.strip():
        texts = _prompted(texts, prompt, model)

    method = replace(method, word_ends=method.word_ends and by != "token")
    scores = (
        model.score(texts, method)
        if context_words is None
        else limited_scores(model, texts, method, context_words)
    )
    require_numbers(scores, model)
    for values in scores.measures.values():
        values[scores.unpredicted] = np.nan
    scored = (
        _by_token(texts, scores, sentences, model)
        if by == "token"
        else _by_span(texts, scores, sentences, model, by)
    )
    found = dict(zip(numbers, scored, strict=True))
    note_problems(model, method, texts, scores, numbers=numbers, by=by)
    return [
        found.get(number) or ScoredText(text, {}, np.zeros(0, bool))
        for number, text in enumerate(typed)
    ]


def _prompted(texts: Texts, prompt: str, model: LanguageModel) -> Texts:
    """The texts with the prompt before each one, or before each story that the model reads as one."""
    if texts.guide is not None or (texts.trees is not None and "search" in model.abilities):
        raise InputError(
            "trees are of whole sentences, so a syntactic model takes no --prompt with them"
        )
    opening = Text.of_cells(
        [prompt.strip() if texts.separator is None else prompt], split=model.word_spans
    )
    firsts: Ints = np.arange(len(texts))
    if texts.stories is not None and "context" in model.abilities:
        firsts = texts.stories[:-1]
    sentences = list(texts.sentences)
    for first in firsts:
        sentences[first] = sentences[first].after(opening, texts.separator)
    return Texts(sentences, stories=texts.stories, separator=texts.separator)


def _by_span(
    texts: Texts, scores: Scores, typed: Sequence[Text], model: LanguageModel, by: Unit
) -> Iterator[ScoredText]:
    """The sums over words, or over regions. `typed` are the texts without their prompts, whose spans are left out."""
    spans = texts.cells if by == "region" else texts.words
    columns = {model.quantity: scores.sum_spans(spans)}
    columns |= {name: scores.measure_of_spans(name, spans) for name in scores.measures}
    if by != "sentence":
        blank = _unpredicted_words(texts, scores, spans)
        for values in columns.values():
            values[blank] = np.nan

    offsets = ended_offsets(spans.offsets)
    for number, (text, unknown) in enumerate(
        zip(typed, _unknown_typed_words(texts, scores, typed), strict=True)
    ):
        stop = offsets[number + 1]
        start = stop - 1 - len(text.cells if by == "region" else text.words)
        _require_possible_prompt(columns[model.quantity][offsets[number] : start], model)
        yield ScoredText(
            text, {name: values[start:stop] for name, values in columns.items()}, unknown
        )


def _unpredicted_words(texts: Texts, scores: Scores, spans: Spans) -> Ints:
    """The spans that are one first word with nothing before it. A span of more words counts its later tokens."""
    span_of_token = scores.tokens.places_among(spans)
    first_tokens = np.unique(scores.tokens.places_among(texts.words), return_index=True)[1]
    words_in_span = np.bincount(span_of_token[first_tokens])
    opening_spans = span_of_token[scores.unpredicted]
    return opening_spans[words_in_span[opening_spans] == 1]


def _by_token(
    texts: Texts, scores: Scores, typed: Sequence[Text], model: LanguageModel
) -> Iterator[ScoredText]:
    """The model's tokens. `typed` are the texts without their prompts, whose tokens are left out."""
    columns = {model.quantity: scores.bits, **scores.measures}
    columns[model.quantity][scores.unpredicted] = np.nan

    names, spans = scores.tokens.names(), scores.tokens.spans
    word_of, word_offsets = (
        scores.tokens.places_among(texts.words),
        ended_offsets(texts.words.offsets),
    )
    for number, (text, unknown) in enumerate(
        zip(typed, _unknown_typed_words(texts, scores, typed), strict=True)
    ):
        first_word = word_offsets[number + 1] - 1 - len(text.words)
        start, stop = np.searchsorted(word_of, first_word), scores.offsets[number + 1]
        _require_possible_prompt(columns[model.quantity][scores.offsets[number] : start], model)
        tokens = slice(
            start - number, stop - number - 1
        )  # the tokens have no places for the texts' ends
        prompt_length = len(texts.sentences[number].string) - len(text.string)
        starts, ends = (
            np.maximum(edge[tokens] - prompt_length, 0).tolist()
            for edge in (spans.starts, spans.ends)
        )
        yield ScoredText(
            text,
            {name: values[start:stop] for name, values in columns.items()},
            unknown,
            names=names[tokens],
            spans=list(zip(starts, ends, strict=True)),
            words=(word_of[start : stop - 1] - first_word).tolist(),
        )


def _unknown_typed_words(texts: Texts, scores: Scores, typed: Sequence[Text]) -> list[Bools]:
    unknown, stops = unknown_words(texts, scores), texts.words.offsets[1:]
    return [unknown[stop - len(text.words) : stop] for text, stop in zip(typed, stops, strict=True)]


def _require_possible_prompt(bits: Floats, model: LanguageModel) -> None:
    if np.isinf(bits).any():
        raise InputError(
            f"the prompt has no probability under {model.name}: no sentence starts with it"
        )
