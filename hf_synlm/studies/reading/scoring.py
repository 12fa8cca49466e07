"""One pass of a language model over the words of a reading study."""

from collections.abc import Sequence

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.evaluation.sentence_cells import Cell
from hf_synlm.evaluation.stimuli import Stimuli
from hf_synlm.evaluation.surprisal import score_stimuli
from hf_synlm.io.notes import note
from hf_synlm.io.table import Table
from hf_synlm.models.language_model import LanguageModel, Method
from hf_synlm.search.beam import beam_of
from hf_synlm.studies.reading.settings import SENTENCE_CONTEXT, ReadingSettings
from hf_synlm.studies.reading.words import Words


def score_words(
    words: Words,
    model: LanguageModel,
    context: int | str,
    measures: Sequence[str],
    settings: ReadingSettings,
) -> dict[str, Floats]:
    """Score each word as `synlm surprisal --by region` would.

    Args:
        words: The words.
        model: The model that reads them.
        context: How many earlier words it sees, or `sentence` for those of the word's sentence, or
            `all` for those of its whole text.
        measures: What to give for each word, such as `surprisal` and `entropy`.
        settings: The other settings of the scoring.

    Returns:
        Each measure's value for each word.
    """
    sees_text = "context" in model.abilities and context != SENTENCE_CONTEXT
    # Each word has the number of its sentence and of its text, both counted through all words.
    texts_are_cut = words.sentences[-1] > words.texts[-1]
    has_sentence_column = bool(settings.sentence)
    if texts_are_cut and not (sees_text or has_sentence_column):
        how = "They were cut at . ? and !; --sentence names a column for that"
        note(f"{model.name} read each sentence alone. {how}")
    method = Method(
        # Only a pretrained model, which can also do without a start token, has a choice of one.
        start_with=settings.start_with if "no_start_token" in model.abilities else None,
        word_ends=settings.word_ends,
        measures=tuple(measure for measure in measures if measure != "surprisal"),
        beam=beam_of(settings.beam_size, settings.word_beam_size, fast_track=None, max_nt_run=None),
        batch_size=settings.batch_size or Method.batch_size,
    )
    stimuli = _stimuli(words, settings.separator, as_stories=sees_text)
    context_words = context if isinstance(context, int) else None
    scored = score_stimuli(stimuli, model, method, "region", context_words=context_words)
    # Each sentence's last value is that of its end.
    return {
        measure: np.concatenate([sentence.values[measure][:-1] for sentence in scored])
        for measure in measures
    }


def _stimuli(words: Words, separator: str | None, *, as_stories: bool) -> Stimuli:
    """Return the words as a table with a row for each, so that each is scored as a region.

    With `as_stories`, the sentences of a text are read one after another, and otherwise each alone.
    """
    sentences = _runs(words.sentences)
    cells = [[Cell(row=word, column=0) for word in sentence] for sentence in sentences]
    contents = [[words.forms[word] for word in sentence] for sentence in sentences]
    text_of_sentence = words.texts[[sentence[0] for sentence in sentences]]
    stories = _runs(text_of_sentence) if as_stories else None
    table = Table.of_values("the words in order", {"word": words.forms})
    return Stimuli(table, cells, contents, stories=stories, separator=separator)


def _runs(numbers: np.ndarray) -> list[list[int]]:
    """Return the places of each run of equal numbers: [7, 7, 8] gives [[0, 1], [2]]."""
    starts = np.flatnonzero(np.diff(numbers)) + 1
    return [run.tolist() for run in np.split(np.arange(len(numbers)), starts)]
