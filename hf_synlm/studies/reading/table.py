"""Reading the table of times, and a table of stimuli whose times are to be predicted.

A response is a column of times. The baseline is the regression without any model's scores, and its
terms are what the user's formula adds to it. A predictor is a column of the table that is tested as
a model's scores are. A text is a run of words that a model reads as one. An item is the texts that
are versions of each other, which cross-validation holds out together.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.io.cells import column_name
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note, note_at
from hf_synlm.io.table import Table
from hf_synlm.io.tables import frame_table, joined_tables, read_stimulus_table
from hf_synlm.studies.reading.baseline import Baseline, TableVariables
from hf_synlm.studies.reading.frequencies import FrequencyReader
from hf_synlm.studies.reading.items import read_items
from hf_synlm.studies.reading.responses import read_response
from hf_synlm.studies.reading.settings import ReadingSettings
from hf_synlm.studies.reading.word_rows import Columns, WordRows
from hf_synlm.studies.reading.words import Response, Trials, Words


def open_table(source: Any, column: str) -> Table:
    """Open `source`, a data frame or one or more files, whose words are in `column`."""
    if isinstance(source, pd.DataFrame):
        return frame_table(source)
    paths = [source] if isinstance(source, str) else source
    different = {Path(path).resolve(): path for path in paths}  # a file named twice is read once
    tables = [read_stimulus_table(path, [column]) for path in different.values()]
    return joined_tables(tables) if len(tables) > 1 else tables[0]


class TrialReader:
    """Reads the table that is fitted, and then any other in the same way.

    Args:
        table: The words and their times.
        settings: The command's settings.
        stored: The predictor columns that the run folder has. They keep their names, however the
            table now spells them.
        is_scored: Whether a model reads the words, so that none may be missing.

    Attributes:
        columns: The columns that say which word a row is.
        trials: The table's words, responses and baseline terms.

    Raises:
        InputError: If the table does not fit the settings.
    """

    def __init__(
        self, table: Table, settings: ReadingSettings, stored: Sequence[str], *, is_scored: bool
    ) -> None:
        if not settings.position:
            raise InputError("give --position, the column that numbers words")
        if not settings.response:
            raise InputError("give --response, the column of times")
        self._settings = settings
        self._frequencies = FrequencyReader(settings)
        self.columns = Columns(
            settings.column, settings.group or [], settings.position, settings.sentence
        )
        rows = WordRows(table, self.columns)
        _require_different_readers(rows, settings.reader)
        rows.check_gaps(is_scored=is_scored)

        # Each predictor's name, by the number of its column. A new one takes the table's spelling.
        predictor_names = {table.find(name): name for name in stored}
        for column in map(table.find, settings.predictor or ()):
            predictor_names.setdefault(column, table.title(column))
        words = self._words(rows, read_items(rows, settings), list(predictor_names.values()))
        responses = self._responses(rows, settings.response)
        variables = self._variables(rows, words, responses)
        self._baseline = Baseline(settings.baseline, rows, variables)
        terms = self._baseline.terms
        # A word's rows are averaged if they agree in every term. If not, each is fitted singly.
        has_single_rows = any(map(variables.differs_within_words, terms))
        if rows.has_repeated_words and not (has_single_rows or settings.reader):
            averaged = f"{len(table):,} rows were averaged into {len(words):,} words"
            check = "--reader COLUMN checks that"
            note_at(table.path, None, f"{averaged}, as different readers'; {check}")
        frame = rows.frame()
        self.trials = Trials(frame, rows.word_of_row, words, responses, terms, has_single_rows)

    def stimuli(self, table: Table, columns: Columns, *, is_scored: bool) -> Trials:
        """Read a table whose times are to be predicted.

        Args:
            table: A row for each word, or for each reader and word.
            columns: The columns that say which word a row is.
            is_scored: Whether a model reads the words.

        Raises:
            InputError: If the table lacks a column that the baseline needs.
        """
        settings = self._settings
        frequency = settings.frequency or settings.counts
        if frequency and not table.has(frequency):
            cause = f"there is no column {frequency}, which the baseline needs"
            raise error_at(table.path, None, f"{cause}; add it, or use --language for both tables")
        rows = WordRows(table, columns)
        rows.check_gaps(is_scored=is_scored)

        fitted = list(self.trials.words.predictors)
        lacking = [name for name in fitted if not table.has(name)]
        if lacking and lacking == fitted and not is_scored:
            cause = f"there is no column {some(lacking)}, and no model to score its words"
            raise error_at(table.path, None, f"{cause}, so nothing can be predicted")
        if lacking:
            note_at(table.path, None, f"it has no column {some(lacking)}, so that predicts nothing")
        # Nothing is fitted to these words, so each text can be an item of its own.
        words = self._words(rows, rows.texts, [name for name in fitted if name not in lacking])

        # Stimuli that nobody has read yet get the time of the average reader.
        reader_term = None
        if settings.reader and not table.has(settings.reader):
            # A formula may name the column as it is, or as `C(column)` to make it a factor.
            spellings = (column_name(settings.reader), column_name(f"C({settings.reader})"))
            names = [term.name for term in self.trials.terms]
            reader_term = next((name for name in names if column_name(name) in spellings), None)
        if reader_term:
            note(f"{table.path} has no {settings.reader}, so its times are the average reader's")
        # If the stimuli have times of their own, those are cleaned as the fitted ones were.
        responses = self._responses(rows, list(filter(table.has, self.trials.responses)))
        variables = self._variables(rows, words, responses)
        terms = self._baseline.terms_of(variables, left_out=reader_term)
        return Trials(rows.frame(), rows.word_of_row, words, responses, terms)

    def _responses(self, rows: WordRows, names: Sequence[str]) -> dict[str, Response]:
        titles = [rows.table.title(rows.table.find(name)) for name in names]
        return {title: read_response(rows, title, self._settings) for title in titles}

    def _variables(
        self, rows: WordRows, words: Words, responses: dict[str, Response]
    ) -> TableVariables:
        """Return the columns for a formula. It sees times and not their logs, even with `--log`."""
        times = {}
        for name, response in responses.items():
            values = np.exp(response.values) if self._settings.log else response.values
            times[rows.table.find(name)] = values
        return TableVariables(rows, words, self._settings.reader, times)

    def _words(self, rows: WordRows, items: np.ndarray, predictors: Sequence[str]) -> Words:
        return Words(
            forms=rows.forms,
            texts=rows.texts,
            items=items,
            places=rows.places,
            sentences=rows.sentences(),
            log_frequency=self._frequencies.log_frequencies(rows),
            predictors={
                name: rows.shared_numbers(name, may_be_infinite=True) for name in predictors
            },
        )


def _require_different_readers(rows: WordRows, reader: str | None) -> None:
    """Refuse several rows for one word, unless they are different readers'."""
    table = rows.table
    readers = rows.numbered([reader] if reader else [])  # [rows], all 0 without a reader column
    reader_and_word = readers * len(rows.forms) + rows.word_of_row  # one number for each pair
    is_repeat = pd.Series(reader_and_word).duplicated().to_numpy()
    if not is_repeat.any():
        return
    row = int(is_repeat.argmax())
    repetition = rows.positions.repetition(row)
    if reader:
        whose = f"for the {reader} {table.texts(table.find(reader))[row]!r}"
        raise table.error(row, f"{repetition} {whose}; does --group lack a column?")
    # Unnamed readers would repeat most words. A few repeats are more likely a mistake.
    if np.median(np.bincount(rows.word_of_row)) < 2:
        advice = "delete the row, or if these are different readers, name them with --reader"
        raise table.error(row, f"{repetition}, though most words have one row; {advice}")


def open_stimuli(settings: ReadingSettings, fitted: Columns) -> tuple[Table, Columns]:
    """Open the table of `--predict`, with one row for each word.

    Args:
        settings: Has `predict`, `predict_group`, `predict_sentences` and `critical`.
        fitted: The columns of the fitted table, which this one has too by default.

    Returns:
        The table, and the columns that say which word a row is.
    """
    if settings.predict_sentences:
        if settings.predict_group:
            raise InputError("with --predict-sentences each row is a text; drop --predict-group")
        if not settings.language:
            cause = "a table of sentences has no frequency for each word"
            raise InputError(f"{cause}; use --language, or give --predict a row for each word")
        sentences = open_table(settings.predict, settings.predict_sentences)
        table, columns = _split_into_words(sentences, settings.predict_sentences)
    else:
        columns = fitted._replace(group=settings.predict_group or fitted.group)
        table = _open_words(settings.predict, columns)
        if not (columns.sentence and table.has(columns.sentence)):
            columns = columns._replace(sentence=None)
    if settings.critical:
        distances = _distances(table, columns, settings.critical)
        table, name = _with_column(table, "distance", distances)
        columns = columns._replace(distance=name)
    return table, columns


def _open_words(source: Any, columns: Columns) -> Table:
    try:
        table = open_table(source, columns.column)
        for name in (columns.column, columns.position, *columns.group):
            table.find(name)  # refuses a column that is missing
    except InputError as error:
        advice = (
            "--predict takes the fitted table's columns; give --predict-group for other groups, "
            "or --predict-sentences if each row is a sentence"
        )
        raise InputError(f"{error}. {advice}") from error
    return table


def _split_into_words(sentences: Table, name: str) -> tuple[Table, Columns]:
    """Repeat each row for each word of its sentence. Words are what white space separates."""
    column = sentences.find(name)
    sentences.stimuli(column)  # refuses damaged text, such as a word that Excel has made a date
    words = [sentence.split() for sentence in sentences.filled(column)]
    lengths = [len(sentence) for sentence in words]
    sentence_of_word = np.repeat(np.arange(len(words)), lengths)
    positions = np.concatenate([np.arange(length) + 1 for length in lengths])
    forms = np.array([word for sentence in words for word in sentence], object)

    table = sentences.take(sentence_of_word)
    table, text = _with_column(table, "text_id", sentence_of_word + 1)
    table, position = _with_column(table, "position", positions)
    table, word = _with_column(table, "word", forms)
    return table, Columns(word, [text], position)


def _distances(table: Table, columns: Columns, critical: str) -> np.ndarray:
    """Return a cell for each row: 0 at a text's critical word, 1 at the next word, and so on.

    `critical` names the column of the critical words' positions. The user writes `NAME+1` if that
    column counts from 0 and the words count from 1.
    """
    name = critical if table.has(critical) else re.sub(r"\s*\+\s*1$", "", critical)
    shift = 0 if name == critical else 1
    rows = WordRows(table, columns)
    # Each array from here on has an entry for each row.
    positions = rows.positions.numbers[rows.word_of_row]
    critical_positions = rows.numbers(name) + shift
    distances = positions - critical_positions
    texts = rows.texts[rows.word_of_row]
    # A filler has no critical word. Its cell is empty, and so its distances are NaN.
    lacks_word = ~np.isnan(distances) & ~np.isin(texts, texts[distances == 0])
    advice = (
        "leave out +1 if it counts from 1"
        if shift
        else f"write --critical {name}+1 if it counts from 0"
    )
    rows.refuse(lacks_word, table.find(name), f"is the position of no word of this text; {advice}")
    # A column of 0s with a 1 at the critical word can pass that test, by naming the first word.
    named_words = pd.MultiIndex.from_arrays([texts, critical_positions])
    is_stray = ~np.isnan(distances) & ~named_words.isin(named_words[distances == 0])
    cause = "does not match the critical word's own row; give its position, not a flag"
    rows.refuse(is_stray, table.find(name), cause)
    cells = ["" if np.isnan(distance) else f"{distance:.0f}" for distance in distances]
    return np.array(cells, object)


def _with_column(table: Table, name: str, cells: np.ndarray) -> tuple[Table, str]:
    """Return the table with a new last column, and the name that was free for it."""
    free_name = name
    while table.has(free_name):
        free_name = f"synlm_{free_name}"
    if free_name != name:
        note_at(table.path, None, f"it has a column {name} already, so the new one is {free_name}")
    return replace(table, header=[*table.header, free_name], cells=[*table.cells, cells]), free_name
