"""The table that `surprisal` gives: the user's rows, with the scores of their words or regions."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from hf_synlm.evaluation.model_list import distinct_names
from hf_synlm.evaluation.sentence_cells import Cell, varying_columns
from hf_synlm.evaluation.stimuli import Stimuli, Unit
from hf_synlm.evaluation.surprisal import ScoredText
from hf_synlm.io.cells import column_name
from hf_synlm.io.errors import some
from hf_synlm.io.notes import note
from hf_synlm.io.tables import with_index_as_columns
from hf_synlm.models.scores import SEARCH_GAP

if TYPE_CHECKING:
    import pandas as pd

END_TOKEN = "</s>"
_NO_COLUMN = -1  # the column of a sentence's end, which stands in no cell
# A longer cell is not repeated on each of its words' rows, or the table would grow with the
# square of the cell's length.
_LONGEST_REPEATED_CELL = 1_000
# By the unit that gets a row, the columns that describe it.
_COLUMNS_OF_UNITS = {
    "token": ["token_id", "token", "characters", "word_id"],
    "word": ["token_id", "token"],
    "region": ["words"],
    "sentence": ["words"],
}


class ModelScores(NamedTuple):
    """One model's scores of every sentence.

    Attributes:
        name: The model's name.
        commit: Its commit, if it came from the Hub.
        sentences: The scores.
        looks_ahead: Whether `--guide` was given. Its trees are of whole sentences, so a word's
            score may then depend on later words.
    """

    name: str
    commit: str | None
    sentences: Sequence[ScoredText]
    looks_ahead: bool = False


class _ScoredRow(NamedTuple):
    """A row of the result: the cell that it is about, and its new values by column."""

    cell: Cell
    values: dict[str, Any]


@dataclass(frozen=True)
class SurprisalTable:
    """The result as plain lists, since pandas takes longer to import than an n-gram to score.

    Attributes:
        header: The names of the user's columns, and then those of the new ones.
        rows: The cells of each row.
        kept: The places in the input of the user's columns.
        sources: The place in the input of each row.
    """

    header: list[str]
    rows: list[list[Any]]
    kept: Sequence[int]
    sources: Sequence[int]

    def frame(self, sentences: Any) -> "pd.DataFrame":
        """Return the table as a data frame.

        Args:
            sentences: The input. If that was a data frame, its columns keep their names and
                types. With one row for each of its rows, the result also keeps its index.
        """
        import pandas as pd

        header: list[Any] = list(self.header)
        types: list[Any] = ["str"] * len(self.kept)
        if isinstance(sentences, pd.DataFrame):
            given = with_index_as_columns(sentences).dtypes.iloc[list(self.kept)]
            header[: len(given)] = given.index
            types = list(given)
        columns = []
        for place, cells in enumerate(zip(*self.rows, strict=True)):
            if place < len(types):
                column = pd.Series(cells, dtype=object)
                # Integers, booleans and NumPy's strings have no missing value.
                can_be_missing = pd.api.types.pandas_dtype(types[place]).kind not in "iubU"
                keeps_type = can_be_missing or column.notna().all()
                columns.append(column.astype(types[place]) if keeps_type else column)
            else:
                is_empty = all(cell is None for cell in cells)
                columns.append(pd.Series(cells, dtype=float if is_empty else None))
        frame = pd.concat(columns, axis=1).set_axis(header, axis=1)
        has_index = isinstance(sentences, pd.DataFrame | pd.Series)
        if has_index and list(self.sources) == list(range(len(sentences))):
            return frame.set_axis(sentences.index.set_names([None] * sentences.index.nlevels))
        return frame


def surprisal_table(
    stimuli: Stimuli, models: Sequence[ModelScores], by: Unit, left_out: Collection[str]
) -> SurprisalTable:
    """Set the scores beside the user's rows, model after model.

    Args:
        stimuli: The input.
        models: Each model's scores.
        by: The unit that gets a row. A row of the input is repeated for each such unit in it.
        left_out: The names of columns to leave out, the input's or new ones.
    """
    table = stimuli.table
    # Every sentence takes its cells from the same columns, so the first one shows them all.
    text_columns = {cell.column for cell in stimuli.cells[0]}
    rows_of_sentences = [[cell.row for cell in cells] for cells in stimuli.cells]
    varying = varying_columns(table, rows_of_sentences)  # those that change within a sentence
    kept = [place for place, name in enumerate(table.header) if name not in left_out]
    constants = _constants(models)  # every model has the same columns here
    added = [name for name in _new_columns(models, constants[0], by) if name not in left_out]
    if by == "sentence":
        kept = [place for place in kept if place not in varying]
        if varying - text_columns:
            names = some(map(table.title, sorted(varying - text_columns)))
            note(f"{names}: left out, as a sentence's rows differ there")
        # If no one cell holds the whole sentence, a new column does.
        if len(text_columns) > 1 or varying & text_columns:
            added.insert(added.index("sentence_id") + 1, "sentence")
    elif len(text_columns) > 1:  # `region` names the column that a row's text came from
        added.insert(added.index("sentence_id") + 1, "region")

    given = {place: table.values(place) for place in kept}
    rows = []
    sources = []
    for model, of_model in zip(models, constants, strict=True):
        for cell, values in _scored_rows(stimuli, model, by):
            values |= of_model
            # A sentence's end belongs to no one row, so it shows only what all its rows share.
            blank = varying if cell.column == _NO_COLUMN else ()
            own = [None if place in blank else given[place][cell.row] for place in kept]
            rows.append(own + [values.get(name) for name in added])
            sources.append(cell.row)
    if by in ("token", "word"):
        _empty_repeated_long_cells(rows, sources, len(kept))
    header = _header([table.header[place] for place in kept], added)
    return SurprisalTable(header, rows, kept, sources)


def _constants(models: Sequence[ModelScores]) -> list[dict[str, Any]]:
    """Return, for each model, the columns that have one value in all its rows."""
    names = distinct_names([model.name for model in models])
    # The commit is shown only if the user chose a revision, as in NAME@REVISION.
    has_revisions = any(model.commit and "@" in model.name for model in models)
    constants = []
    for name, model in zip(names, models, strict=True):
        columns: dict[str, Any] = {"model": name} if len(models) > 1 else {}
        if model.looks_ahead:
            columns["looks_ahead"] = 1
        if has_revisions:
            columns["commit"] = model.commit
        constants.append(columns)
    return constants


def _new_columns(models: Sequence[ModelScores], constants: Collection[str], by: Unit) -> list[str]:
    """Return the names of the columns that any of the models adds."""
    scores = []
    for model in models:
        first_nonempty = next(sentence for sentence in model.sentences if sentence.values)
        scores += list(first_nonempty.values)
    last = []
    if by == "sentence":
        if "surprisal" in scores:  # a masked model scores no end
            scores.insert(scores.index("surprisal") + 1, "end_surprisal")
        # SLOR is the syntactic log-odds ratio, which `--unigram` asks for.
        has_slor = any(
            sentence.slor is not None for model in models for sentence in model.sentences
        )
        last = ["tokens", "slor"] if has_slor else ["tokens"]
    first_names = ["model", "sentence_id"] if "model" in constants else ["sentence_id"]
    names = [*first_names, *_COLUMNS_OF_UNITS[by], *scores, "unknown", *constants, *last]
    return list(dict.fromkeys(names))


def _header(users: list[str], added: list[str]) -> list[str]:
    """Return all the names. A new column never takes the name of one of the user's."""
    header = list(users)
    for name in added:
        taken = {column_name(other) for other in header}
        free_name = name
        while free_name in taken:
            free_name = f"synlm_{free_name}"
        if free_name != name:
            note(f"the table has a column {name} already, so the new one is {free_name}")
        header.append(free_name)
    return header


def _empty_repeated_long_cells(rows: list[list[Any]], sources: list[int], width: int) -> None:
    """Keep a very long cell only on the first of its rows. The user has the first `width` cells."""
    shown = set()
    for row, source in zip(rows, sources, strict=True):
        for place, value in enumerate(row[:width]):
            if isinstance(value, str) and len(value) > _LONGEST_REPEATED_CELL:
                if Cell(source, place) in shown:
                    row[place] = None
                shown.add(Cell(source, place))
    if shown:
        long_cell = f"a cell of over {_LONGEST_REPEATED_CELL:,} characters"
        note(f"{long_cell} stands only on the first of its rows")


def _scored_rows(stimuli: Stimuli, model: ModelScores, by: Unit) -> list[_ScoredRow]:
    """Return one model's rows, in the order of the input's rows."""
    rows = []
    for number, (cells, sentence) in enumerate(zip(stimuli.cells, model.sentences, strict=True), 1):
        for cell, values in _ROWS_OF_UNITS[by](cells, sentence):
            values["sentence_id"] = number
            if cell.column != _NO_COLUMN:
                values["region"] = stimuli.table.header[cell.column]
            # The gap is how much the last widening of a search changed the cost. It kept its sign
            # only so that it could be summed over tokens.
            if values.get(SEARCH_GAP):
                values[SEARCH_GAP] = abs(values[SEARCH_GAP])
            rows.append(_ScoredRow(cell, values))
    return sorted(rows, key=lambda row: row.cell.row)


def _values(sentence: ScoredText) -> list[dict[str, float | None]]:
    """Return the scores of each of the sentence's units, and then those of its end."""
    columns = []
    for column in sentence.values.values():
        columns.append([None if math.isnan(value) else value for value in column.tolist()])
    return [dict(zip(sentence.values, row, strict=True)) for row in zip(*columns, strict=True)]


def _cell_of_words(sentence: ScoredText) -> list[int]:
    """Return, for each word, the place among the sentence's cells of the one in which it ends."""
    cell_ends = [end for _, end in sentence.text.cells]
    word_ends = [end for _, end in sentence.text.spans]
    return np.searchsorted(cell_ends, word_ends).tolist()


def _word_rows(cells: list[Cell], sentence: ScoredText) -> Iterator[_ScoredRow]:
    cell_of_words = _cell_of_words(sentence)
    units = []
    for place, word in enumerate(sentence.text.words):
        about = {"token": word, "unknown": int(sentence.unknown[place])}
        units.append(_ScoredRow(cells[cell_of_words[place]], about))
    return _with_end(cells, sentence, units)


def _token_rows(cells: list[Cell], sentence: ScoredText) -> Iterator[_ScoredRow]:
    cell_of_words = _cell_of_words(sentence)
    word_of_tokens = sentence.words  # the place of each token's word, from 0
    tokens = zip(sentence.names, sentence.spans, word_of_tokens, strict=True)
    units = []
    for name, (start, end), word in tokens:
        is_in_word = word < len(cell_of_words)  # the last actions of a tree follow every word
        about = {
            "token": name,
            "characters": sentence.text.string[start:end],
            "word_id": word + 1,
            "unknown": int(is_in_word and sentence.unknown[word]),
        }
        units.append(_ScoredRow(cells[cell_of_words[word if is_in_word else -1]], about))
    return _with_end(cells, sentence, units)


def _with_end(
    cells: list[Cell], sentence: ScoredText, units: list[_ScoredRow]
) -> Iterator[_ScoredRow]:
    """Give the units with their scores, then any row that has no unit, and then the end."""
    *all_scores, end = _values(sentence) or [{}]  # an empty sentence has no values
    for number, (unit, scores) in enumerate(zip(units, all_scores, strict=True), 1):
        yield _ScoredRow(unit.cell, {"token_id": number} | unit.values | scores)
    filled = {unit.cell.row for unit in units}
    empty = {cell.row: cell for cell in cells if cell.row not in filled}
    for cell in empty.values():
        yield _ScoredRow(cell, {"unknown": 0})
    end_bits = next(iter(end.values()), None)  # the first column has the bits, if any were scored
    if end_bits is not None:
        about = {
            "token_id": len(units) + 1,
            "token": END_TOKEN,
            "word_id": len(sentence.text.words) + 1,
            "unknown": 0,
        }
        yield _ScoredRow(Cell(max(cell.row for cell in cells), _NO_COLUMN), about | end)


def _region_rows(cells: list[Cell], sentence: ScoredText) -> Iterator[_ScoredRow]:
    cell_of_words = np.array(_cell_of_words(sentence), int)
    words = np.bincount(cell_of_words, minlength=len(cells))
    unknown = np.bincount(cell_of_words, sentence.unknown, len(cells))
    all_scores = _values(sentence) or [{}] * len(cells)
    for place, cell in enumerate(cells):
        counts = {"words": int(words[place]), "unknown": int(unknown[place])}
        yield _ScoredRow(cell, counts | all_scores[place])


def _sentence_rows(cells: list[Cell], sentence: ScoredText) -> Iterator[_ScoredRow]:
    values: dict[str, Any] = {
        "sentence": sentence.text.string,
        "words": len(sentence.text.words),
        "unknown": int(sentence.unknown.sum()),
        "tokens": sentence.token_count,
        "slor": sentence.slor,
    }
    for name, scores in sentence.values.items():
        values[name] = float(np.nansum(scores))  # NaN is no score, as for a masked model's end
    # If the search's gap is unknown for any word, it is unknown for the sentence.
    if np.isnan(sentence.values.get(SEARCH_GAP, 0)).any():
        values[SEARCH_GAP] = None
    if "surprisal" in sentence.values:
        values["end_surprisal"] = _values(sentence)[-1]["surprisal"]
    yield _ScoredRow(cells[0], values)


_ROWS_OF_UNITS = {
    "token": _token_rows,
    "word": _word_rows,
    "region": _region_rows,
    "sentence": _sentence_rows,
}
