"""Scores under a model that sees only the few words before each one, for `--context-words`."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, ended_offsets, offsets_of
from hf_synlm.data.texts import Spans, Text, Texts
from hf_synlm.io.errors import InputError
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Scores, Tokens


class _Window(NamedTuple):
    """The short text in which one word, or one sentence's end, is scored.

    Attributes:
        text: The text. It is None for what is not scored: the end of a sentence inside a story, or
            punctuation that the model does not read.
        words_before: The number of its words that come before the scored one.
        shift: The character of the sentence at which it starts. That is negative if it starts in an
            earlier sentence.
    """

    text: Text | None
    words_before: int
    shift: int


def limited_scores(
    model: LanguageModel, texts: Texts, method: Method, context_words: int
) -> Scores:
    """Score each word in a text of its own: the start token, a few words, and the word itself.

    Each word keeps the space that it has in its sentence or story. A sentence's end is scored
    after the same number of words, but at least one, where the model would otherwise score it.
    Punctuation that the model does not read costs nothing, and does not count among those words.

    Args:
        model: A model that can read any run of words, and not only whole sentences.
        texts: The sentences. If several are read as one text, a story, the context may span them.
        method: How the model scores.
        context_words: The number of words that the model sees before each one.

    Returns:
        Scores that are laid out as `model.score(texts, method)` would give them.
    """
    if isinstance(context_words, bool) or not isinstance(context_words, int) or context_words < 0:
        raise InputError(f"--context-words is a whole number from 0, not {context_words!r}")
    if "fragments" not in model.abilities:
        raise InputError(
            f"--context-words is for models that read any run of words, and {model.name} does not"
        )
    # How a word is split, as `didn't` into `did n't`, depends on its neighbours. So these forms
    # are fixed before the sentences are cut into windows.
    preparation = model.preparation(method)
    sentences = [sentence.with_forms(preparation) for sentence in texts.sentences]
    reads_stories = texts.stories is not None and "context" in model.abilities
    # If there are no stories, or the model cannot read them, each sentence is a story by itself.
    story_offsets = np.asarray(texts.stories).tolist() if reads_stories else range(len(texts) + 1)
    windows: list[_Window] = []
    for first, stop in pairwise(story_offsets):
        story = sentences[first:stop]
        read = _words_read(story, drops_punctuation=bool(preparation.drop_punctuation))
        windows += _windows(story, texts.separator, read, context_words)
    window_texts = Texts([window.text for window in windows if window.text])
    return _gathered(model.score(window_texts, method), window_texts, windows, texts)


def _words_read(sentences: list[Text], *, drops_punctuation: bool) -> list[int]:
    """Return the places, among all words of a story's sentences, of those that the model reads."""
    is_read: list[bool] = []
    for sentence in sentences:
        is_mark = [all(form.is_punctuation for form in word) for word in sentence.forms or ()]
        # A sentence of nothing but punctuation keeps it, as in `Text.prepared`.
        drops_marks = drops_punctuation and not all(is_mark)
        is_read += [not (drops_marks and mark) for mark in is_mark]
    return np.flatnonzero(is_read).tolist()


def _windows(
    sentences: list[Text], separator: str | None, read: list[int], context_words: int
) -> Iterator[_Window]:
    """Give a window for each word and each end of a story, whose words at `read` the model sees."""
    story = Text.of_sentences(sentences, separator)
    no_window = _Window(None, 0, 0)
    first_word = 0
    sentence_spans = story.cells
    for sentence, (sentence_start, _) in zip(sentences, sentence_spans, strict=True):
        end = first_word + len(sentence.words)
        for place in range(first_word, end):
            read_before = bisect_left(read, place)
            if read_before < len(read) and read[read_before] == place:
                first = read[max(0, read_before - context_words)]
                yield _window(story, first, place, sentence_start)
            else:
                yield no_window
        if end == len(story.words):
            last_words = read[-max(context_words, 1) :]  # a text has at least one word
            yield _window(story, last_words[0], end, sentence_start)
        else:
            yield no_window
        first_word = end


def _window(story: Text, first: int, place: int, sentence_start: int) -> _Window:
    """Return the window from the story's word `first` to the one at `place`, which is scored.

    The `place` after the last word stands for the end.
    """
    stop = min(place + 1, len(story.words))
    if stop < len(story.words) and story.spans[stop][0] == story.spans[place][1]:
        stop += 1  # with no space after it the word has not ended, and a token may run on
    start = story.spans[first - 1][1] if first else 0  # so the first word keeps its space
    spans = [(begin - start, end - start) for begin, end in story.spans[first:stop]]
    string = story.string[start : story.spans[stop - 1][1]]
    forms = story.forms and story.forms[first:stop]
    text = Text(string, story.words[first:stop], spans, cells=[(0, len(string))], forms=forms)
    return _Window(text, place - first, start - sentence_start)


def _gathered(scores: Scores, window_texts: Texts, windows: list[_Window], texts: Texts) -> Scores:
    """Put the costs of each window's one scored word or end together, as the texts' scores.

    Costs are laid out as each text's tokens and then its end. `ended_offsets` gives the offsets of
    such a layout. The `windows` are laid out likewise, with words in place of tokens.

    Args:
        scores: The scores of the `window_texts`.
        window_texts: The texts of those windows that have one.
        windows: A window for each word and each end of the `texts`.
        texts: The user's sentences.
    """
    has_text = np.array([window.text is not None for window in windows])
    # A window without a text borrows the one before, and its cost is blanked below.
    text_of = np.cumsum(has_text) - 1
    ends = ended_offsets(texts.words.offsets)[1:] - 1  # the windows that score an end

    # The words and ends of all the window texts are numbered in one run. A window's wanted costs
    # are those of its scored word. They start at `firsts`, and `counts` says how many they are.
    word_of_token = scores.tokens.places_among(window_texts.words)
    words_before = [window.words_before for window in windows]
    wanted = ended_offsets(window_texts.words.offsets)[text_of] + words_before
    firsts = np.searchsorted(word_of_token, wanted)
    counts = np.searchsorted(word_of_token, wanted, "right") - firsts
    counts[~has_text] = 0
    firsts[ends] = scores.ends[text_of[ends]]
    counts[ends] = 1
    offsets = offsets_of(counts)
    # For each cost of the result, its place among the windows' costs.
    places = np.repeat(firsts - offsets[:-1], counts) + np.arange(offsets[-1])
    is_scored = np.repeat(has_text, counts)

    # The costs have a place for each text's end and the tokens do not, so a token's number is its
    # place less the number of texts before it.
    tokens = np.delete(places - np.repeat(text_of, counts), offsets[ends])
    shifts = np.delete(np.repeat([window.shift for window in windows], counts), offsets[ends])
    text_offsets = np.append(0, offsets[ends + 1])
    found = scores.tokens
    # A sentence's first token may start with the space before it, which is outside the sentence.
    starts = np.maximum(found.spans.starts[tokens] + shifts, 0)
    stops = np.maximum(found.spans.ends[tokens] + shifts, 0)
    token_offsets = text_offsets - np.arange(len(text_offsets))  # without the ends
    spans = Spans(starts, stops, token_offsets)

    def names() -> list[str]:
        return np.array(found.names(), object)[tokens].tolist()

    def gathered(values: Floats) -> Floats:
        return np.where(is_scored, values[places], np.nan)

    return Scores(
        gathered(scores.nats),
        text_offsets,
        Tokens(spans, found.unknown[tokens], names),
        measures={name: gathered(values) for name, values in scores.measures.items()},
        # These are the tokens that had nothing before them, not even a start token.
        unpredicted=np.flatnonzero(np.isin(places, scores.unpredicted) & is_scored),
    )
