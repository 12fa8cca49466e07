"""Scores under a model that sees only the few words before each one."""

from itertools import pairwise

import numpy as np

from hf_synlm.arrays import offsets_of
from hf_synlm.data.texts import Spans, Text, Texts
from hf_synlm.io.errors import InputError
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.models.scores import Scores, Tokens


def limited_scores(model: LanguageModel, texts: Texts, method: Method, context_words: int) -> Scores:
    """Each word is scored in a text of its own: the start token, the words before, and the word.

    Each word keeps the space that it has in its sentence or story. A sentence's end is scored after the same number
    of words, where the model would otherwise score it.
    """
    if isinstance(context_words, bool) or not isinstance(context_words, int) or context_words < 0:
        raise InputError(f"--context-words is a whole number from 0, not {context_words!r}")
    if "fragments" not in model.abilities:
        raise InputError(f"--context-words is for models that read any run of words, and {model.name} does not")
    stories = texts.stories if texts.stories is not None and "context" in model.abilities else np.arange(len(texts) + 1)
    windows: list[Text] = []
    units = []  # for each word and end: its window, its place in that, and the window's shift within the sentence
    for first, stop in pairwise(stories):
        story = Text.of_sentences(texts.sentences[first:stop], texts.separator)
        word = 0
        for sentence, (start, _) in zip(texts.sentences[first:stop], story.cells, strict=True):
            for place in range(word, (word := word + len(sentence.words)) + 1):
                is_inner_end = place == word < len(story.words)
                window, before, shift = _window(story, place, context_words)
                units.append((-1 if is_inner_end else len(windows), before, shift - start))
                windows += [] if is_inner_end else [window]
    window_texts = Texts(windows)
    return _gathered(model.score(window_texts, method), window_texts, np.array(units), texts)


def _window(story: Text, place: int, context_words: int) -> tuple[Text, int, int]:
    """The text in which a word or the end is scored, the number of words before it there, and where it starts."""
    first, stop = max(0, place - context_words), min(place + 1, len(story.words))
    if place == len(story.words):
        first = min(first, place - 1)  # a text has at least one word
    elif stop < len(story.words) and story.spans[stop][0] == story.spans[place][1]:
        stop += 1  # with no space after it the word has not ended, and a token may run on
    start = story.spans[first - 1][1] if first else 0
    spans = [(begin - start, end - start) for begin, end in story.spans[first:stop]]
    string = story.string[start : story.spans[stop - 1][1]]
    window = Text(string, story.words[first:stop], spans, [(0, len(string))], story.forms and story.forms[first:stop])
    return window, place - first, start


def _gathered(scores: Scores, windows: Texts, units: np.ndarray, texts: Texts) -> Scores:
    """The tokens of each window's own word, as the scores of the whole texts."""
    window, before, shift = units.T
    owners, wanted = scores.owners(windows.words), windows.words.offsets[window] + window + before
    first = np.searchsorted(owners, wanted)
    counts = np.searchsorted(owners, wanted, "right") - first
    ends = texts.words.offsets[1:] + np.arange(len(texts))
    first[ends], counts[ends] = scores.ends[window[ends]], 1
    offsets = offsets_of(counts)
    places = np.repeat(first - offsets[:-1], counts) + np.arange(offsets[-1])
    is_scored = np.repeat(window >= 0, counts)

    tokens = np.delete(places - np.repeat(window, counts), offsets[ends])
    shifts = np.delete(np.repeat(shift, counts), offsets[ends])
    text_offsets = np.append(0, offsets[ends + 1])
    found = scores.tokens
    starts, stops = (np.maximum(edge[tokens] + shifts, 0) for edge in (found.spans.starts, found.spans.ends))
    spans = Spans(starts, stops, text_offsets - np.arange(len(text_offsets)))
    return Scores(
        np.where(is_scored, scores.nats[places], np.nan),
        text_offsets,
        Tokens(spans, found.unknown[tokens], lambda: np.array(found.names(), object)[tokens].tolist()),
        measures={name: np.where(is_scored, values[places], np.nan) for name, values in scores.measures.items()},
        given=np.flatnonzero(np.isin(places, scores.given) & is_scored),
    )
