"""The surprisal of each token, word, region or sentence of a user's stimuli, under any model.

A region is one cell of the user's table. A story is a run of sentences that a model reads as one
text. A sentence's values have one more entry, for its end: the model's cost of stopping there.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, ended_offsets, offsets_of
from hf_synlm.data.texts import Spans, Text, Texts
from hf_synlm.evaluation.limited_context import limited_scores
from hf_synlm.evaluation.score_notes import note_problems, require_numbers, unknown_words
from hf_synlm.evaluation.stimuli import Stimuli, Unit
from hf_synlm.io.errors import InputError
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Scores


@dataclass(frozen=True)
class ScoredText:
    """One sentence with its scores. Its units are its words, its cells, or the model's tokens.

    Attributes:
        text: The sentence, without any prompt.
        values: By column, a number for each unit and then one for the end. NaN is no value. The
            first column is the model's bits. An empty sentence has no columns.
        unknown: [words] Whether the model does not know each word.
        token_count: The number of the model's tokens, without the end.
        lacks_first_token: Whether the bits of its words or cells leave out the first token, because
            the model read nothing before it.
        slor: Its syntactic log-odds ratio, if `with_slor` has added that.
        names: If the units are tokens, their names.
        spans: If the units are tokens, their spans in the text.
        words: If the units are tokens, the word that each belongs to.
    """

    text: Text
    values: dict[str, Floats]
    unknown: Bools
    token_count: int = 0
    lacks_first_token: bool = False
    slor: float | None = None
    names: Sequence[str] = ()
    spans: Sequence[tuple[int, int]] = ()
    words: Sequence[int] = ()

    @property
    def bits(self) -> Floats:
        """The model's bits for each unit, and then for the end."""
        return next(iter(self.values.values()))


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
    """Score each sentence of the stimuli.

    Args:
        stimuli: The sentences.
        model: The model that reads them.
        method: How it scores.
        by: The unit of the scores. Sentences are scored by word.
        prompt: Words that come before every sentence or story, and are not scored.
        guide: A grammar or trees that a parser's search keeps.
        context_words: If given, the model sees only so many words before each one.

    Returns:
        The sentences in the stimuli's order, the empty ones too.
    """
    if by == "sentence" and method.measures:
        raise InputError(
            "--measures are of tokens, words and regions, and cannot go with --by sentence"
        )
    typed = stimuli.texts(model.word_spans)
    # A model reads the sentences story by story, without the empty ones. `numbers` has the place
    # of each among those that the user typed.
    stories = []
    all_sentences = list(range(len(typed)))
    for story in stimuli.stories or [all_sentences]:  # without stories, each is still read alone
        filled = [number for number in story if typed[number].words]
        if filled:
            stories.append(filled)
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

    # The cost of a word's ending belongs to the whole word, so single tokens go without it.
    method = replace(method, word_ends=method.word_ends and by != "token")
    if context_words is None:
        scores = model.score(texts, method)
    else:
        scores = limited_scores(model, texts, method, context_words)
    require_numbers(scores, model)  # refuses NaN costs
    # A text's first token is unpredicted if the model reads no start token.
    for values in scores.measures.values():
        values[scores.unpredicted] = np.nan
    if by == "token":
        scored = _by_token(texts, scores, sentences, model)
    else:
        scored = _by_span(texts, scores, sentences, model, by)
    found = dict(zip(numbers, scored, strict=True))
    note_problems(model, method, texts, scores, numbers=numbers, by=by)
    return [
        found.get(number) or ScoredText(text, {}, np.zeros(0, bool))
        for number, text in enumerate(typed)
    ]


def with_slor(sentence: ScoredText, under_unigram: ScoredText) -> ScoredText:
    """Add a sentence's syntactic log-odds ratio (SLOR), as in Lau, Clark and Lappin (2016).

    It is the unigram model's bits minus this model's, divided by the number of this model's tokens.
    Rare words cost both models alike, so what is left says how acceptable their order is.

    Args:
        sentence: A sentence that a model scored by word.
        under_unigram: The same sentence under the unigram model.
    """
    if not (sentence.token_count and under_unigram.values):
        return sentence
    if sentence.lacks_first_token:
        raise InputError(
            "slor needs the first word's bits, and the model's tokenizer has no start token to "
            "predict them from; name one with --start-with, or give a --prompt"
        )
    bits = sentence.bits
    unigram_bits = under_unigram.bits
    # The end counts only if both scored it. A masked model never does.
    stop = -1 if np.isnan(bits[-1] + unigram_bits[-1]) else None
    difference = float(np.nansum(unigram_bits[:stop])) - float(np.nansum(bits[:stop]))
    if math.isnan(difference):  # neither model gives the sentence any probability
        return sentence
    return replace(sentence, slor=difference / sentence.token_count)


def _prompted(texts: Texts, prompt: str, model: LanguageModel) -> Texts:
    """Put the prompt before each text, or before each story that the model reads as one."""
    is_syntactic = "search" in model.abilities
    reads_stories = "context" in model.abilities
    if texts.guide is not None or (texts.trees is not None and is_syntactic):
        raise InputError(
            "trees are of whole sentences, so a syntactic model takes no --prompt with them"
        )
    if texts.separator is None:  # the user chose none, so joining adds any space that is needed
        prompt = prompt.strip()
    opening = Text.of_cells([prompt], split=model.word_spans)
    firsts: Ints = np.arange(len(texts))
    if texts.stories is not None and reads_stories:
        firsts = texts.stories[:-1]
    sentences = list(texts.sentences)
    for first in firsts:
        sentences[first] = sentences[first].after(opening, texts.separator)
    return Texts(sentences, stories=texts.stories, separator=texts.separator)


def _by_span(
    texts: Texts, scores: Scores, typed: Sequence[Text], model: LanguageModel, by: Unit
) -> Iterator[ScoredText]:
    """Sum the scores over words or regions. `typed` are the texts without their prompts."""
    spans = texts.cells if by == "region" else texts.words
    bits = scores.sum_spans(spans)
    columns = {model.quantity: bits}  # called surprisal, or pseudo_surprisal
    columns |= {name: scores.measure_of_spans(name, spans) for name in scores.measures}
    if by != "sentence":
        blank = _unpredicted_words(texts, scores, spans)
        for values in columns.values():
            values[blank] = np.nan

    offsets = ended_offsets(spans.offsets)  # with one more place for each text's end
    unknown = _unknown_typed_words(texts, scores, typed)
    span_of_token = scores.tokens.places_among(spans)  # [tokens and ends] indices into a column
    unpredicted_spans = set(span_of_token[scores.unpredicted].tolist())
    for number, text in enumerate(typed):
        # Count back from the text's end, since any prompt's spans come first.
        stop = offsets[number + 1]
        start = stop - 1 - len(text.cells if by == "region" else text.words)
        _require_possible_prompt(bits[offsets[number] : start], model)
        own_values = {name: values[start:stop] for name, values in columns.items()}
        first_token, end_token = np.searchsorted(span_of_token, [start, stop - 1])
        yield ScoredText(
            text,
            own_values,
            unknown[number],
            token_count=int(end_token - first_token),
            lacks_first_token=int(start) in unpredicted_spans,
        )


def _unpredicted_words(texts: Texts, scores: Scores, spans: Spans) -> Ints:
    """Return the spans that get no score, as they hold only a word that nothing predicts.

    That is a text's first word, if the model reads no start token. A span with more words than
    that one keeps the sum of its later tokens.
    """
    span_of_token = scores.tokens.places_among(spans)
    _, first_tokens = np.unique(scores.tokens.places_among(texts.words), return_index=True)
    words_in_span = np.bincount(span_of_token[first_tokens])
    unpredicted_spans = span_of_token[scores.unpredicted]
    return unpredicted_spans[words_in_span[unpredicted_spans] == 1]


def _by_token(
    texts: Texts, scores: Scores, typed: Sequence[Text], model: LanguageModel
) -> Iterator[ScoredText]:
    """Give the scores of the model's tokens. `typed` are the texts without their prompts."""
    columns = {model.quantity: scores.bits, **scores.measures}
    columns[model.quantity][scores.unpredicted] = np.nan

    names = scores.tokens.names()
    spans = scores.tokens.spans
    word_of_token = scores.tokens.places_among(texts.words)
    word_offsets = ended_offsets(texts.words.offsets)
    unknown = _unknown_typed_words(texts, scores, typed)
    for number, text in enumerate(typed):
        first_word = word_offsets[number + 1] - 1 - len(text.words)
        start = np.searchsorted(word_of_token, first_word)
        stop = scores.offsets[number + 1]
        _require_possible_prompt(columns[model.quantity][scores.offsets[number] : start], model)
        # The scores have a place for each text's end, and the tokens do not.
        tokens = slice(start - number, stop - number - 1)
        prompt_length = len(texts.sentences[number].string) - len(text.string)
        starts = np.maximum(spans.starts[tokens] - prompt_length, 0)
        ends = np.maximum(spans.ends[tokens] - prompt_length, 0)
        yield ScoredText(
            text,
            {name: values[start:stop] for name, values in columns.items()},
            unknown[number],
            token_count=len(starts),
            names=names[tokens],
            spans=list(zip(starts.tolist(), ends.tolist(), strict=True)),
            words=(word_of_token[start : stop - 1] - first_word).tolist(),
        )


def _unknown_typed_words(texts: Texts, scores: Scores, typed: Sequence[Text]) -> list[Bools]:
    """Return, for each text, which of its words are unknown, without those of any prompt."""
    unknown = unknown_words(texts, scores)
    stops = texts.words.offsets[1:]
    return [unknown[stop - len(text.words) : stop] for text, stop in zip(typed, stops, strict=True)]


def _require_possible_prompt(prompt_bits: Floats, model: LanguageModel) -> None:
    if np.isinf(prompt_bits).any():
        raise InputError(
            f"the prompt has no probability under {model.name}: no sentence starts with it"
        )
