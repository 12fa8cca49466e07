"""The table that `surprisal` gives: the user's own rows, each with the scores of its tokens, words or region."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hf_synlm.evaluation.stimuli import Stimuli, Unit
from hf_synlm.evaluation.stimulus_table import Cell, with_index_as_columns
from hf_synlm.evaluation.surprisal import ScoredText
from hf_synlm.io.errors import some
from hf_synlm.io.notes import note
from hf_synlm.io.tables import column_name
from hf_synlm.models.scores import SEARCH_GAP

if TYPE_CHECKING:
    import pandas as pd

END_TOKEN = "</s>"
_NO_COLUMN = -1
# A longer cell is not repeated on each of its words' rows, or the table would grow with the square of its length.
_LONGEST_REPEATED_CELL = 1_000
_ScoredRow = tuple[Cell, dict[str, Any]]


@dataclass(frozen=True)
class SurprisalTable:
    """Its first columns are the source's columns `kept`. `sources` has the source's row of each row.

    It is not a data frame, as pandas takes longer to import than an n-gram takes to score.
    """

    header: list[Any]
    rows: list[list[Any]]
    kept: Sequence[int]
    sources: Sequence[int]

    def frame(self, sentences: Any) -> "pd.DataFrame":
        """Columns from a data frame keep their types. With one row for each of its rows, so does its index."""
        import pandas as pd

        types: list[Any] = ["str"] * len(self.kept)
        if isinstance(sentences, pd.DataFrame):
            types = list(with_index_as_columns(sentences).dtypes.iloc[list(self.kept)])
        columns = []
        for place, cells in enumerate(zip(*self.rows, strict=True)):
            if place >= len(types):
                columns.append(
                    pd.Series(
                        cells, dtype=None if any(cell is not None for cell in cells) else float
                    )
                )
                continue
            column = pd.Series(cells, dtype=object)
            keeps_type = (
                column.notna().all() or pd.api.types.pandas_dtype(types[place]).kind not in "iubU"
            )
            columns.append(column.astype(types[place]) if keeps_type else column)
        frame = pd.concat(columns, axis=1).set_axis(self.header, axis=1)
        if isinstance(sentences, pd.DataFrame | pd.Series) and list(self.sources) == list(
            range(len(sentences))
        ):
            return frame.set_axis(sentences.index.set_names([None] * sentences.index.nlevels))
        return frame


def surprisal_table(
    stimuli: Stimuli,
    scored: Sequence[ScoredText],
    by: Unit,
    *,
    left_out: Sequence[str],
    constants: dict[str, Any],
) -> SurprisalTable:
    """The source's rows in their order, each once for every unit that it holds.

    `left_out` names columns, the source's or new ones, and `constants` adds columns that have one value.
    """
    table = stimuli.table
    text_columns = {cell.column for cell in stimuli.cells[0]}
    varying = table.varying([[cell.row for cell in cells] for cells in stimuli.cells])
    kept = [
        column for column in range(len(table.header)) if by != "sentence" or column not in varying
    ]
    if dropped := [
        table.header[column] for column in sorted(varying - text_columns) if column not in kept
    ]:
        note(f"{some(dropped)}: left out, as a sentence's rows differ there")
    kept = [column for column in kept if table.header[column] not in left_out]
    quantities = next(list(sentence.values) for sentence in scored if sentence.values)
    added = [
        name
        for name in ("sentence_id", *_columns(by, quantities), *constants)
        if name not in left_out
    ]
    if len(text_columns) > 1 and by != "sentence":
        added.insert(1, "region")
    elif by == "sentence" and (len(text_columns) > 1 or varying & text_columns):
        added.insert(1, "sentence")

    found, shown = [], set[Cell]()
    for number, (cells, sentence) in enumerate(zip(stimuli.cells, scored, strict=True), 1):
        for cell, values in _ROWS[by](cells, sentence):
            source, is_end = table.rows[cell.row], cell.column == _NO_COLUMN
            row = [None if is_end and column in varying else source[column] for column in kept]
            for place, value in enumerate(row):
                if (
                    isinstance(value, str)
                    and len(value) > _LONGEST_REPEATED_CELL
                    and by in ("token", "word")
                ):
                    row[place] = None if Cell(cell.row, place) in shown else value
                    shown.add(Cell(cell.row, place))
            values |= constants | {
                "sentence_id": number,
                "region": None if is_end else table.header[cell.column],
            }
            if values.get(SEARCH_GAP):
                values[SEARCH_GAP] = abs(values[SEARCH_GAP])
            found.append((cell.row, row + [values.get(name) for name in added]))
    if shown:
        note(
            f"a cell of over {_LONGEST_REPEATED_CELL:,} characters stands only on the first of its rows"
        )
    found.sort(key=lambda pair: pair[0])
    header = _header([table.header[column] for column in kept], added)
    return SurprisalTable(header, [row for _, row in found], kept, [source for source, _ in found])


def _columns(by: Unit, quantities: list[str]) -> list[str]:
    if by == "sentence":
        end = (
            ["end_surprisal"] if quantities[0] == "surprisal" else []
        )  # a masked model scores no end
        return ["words", quantities[0], *end, *quantities[1:], "unknown"]
    places = {
        "token": ["token_id", "token", "characters", "word_id"],
        "word": ["token_id", "token"],
        "region": ["words"],
    }
    return [*places[by], *quantities, "unknown"]


def _header(users: list[Any], added: list[str]) -> list[Any]:
    header = list(users)
    for name in added:
        taken, free_name = {column_name(str(other)) for other in header}, name
        while free_name in taken:
            free_name = f"synlm_{free_name}"
        if free_name != name:
            note(f"the table has a column {name} already, so the new one is {free_name}")
        header.append(free_name)
    return header


def _values(sentence: ScoredText) -> list[dict[str, float | None]]:
    """Of each unit and then of the end."""
    columns = (
        [None if math.isnan(value) else value for value in column.tolist()]
        for column in sentence.values.values()
    )
    return [dict(zip(sentence.values, row, strict=True)) for row in zip(*columns, strict=True)]


def _cell_of_words(sentence: ScoredText) -> list[int]:
    cell_ends, word_ends = (
        [end for _, end in spans] for spans in (sentence.text.cells, sentence.text.spans)
    )
    return np.searchsorted(cell_ends, word_ends).tolist()


def _word_rows(cells: list[Cell], sentence: ScoredText) -> Iterator[_ScoredRow]:
    words = zip(
        _cell_of_words(sentence), sentence.text.words, sentence.unknown.tolist(), strict=True
    )
    units = [
        (cells[cell], {"token": word, "unknown": int(unknown)}) for cell, word, unknown in words
    ]
    return _with_end(cells, sentence, units)


def _token_rows(cells: list[Cell], sentence: ScoredText) -> Iterator[_ScoredRow]:
    cell_of, units = _cell_of_words(sentence), []
    for name, (start, end), word in zip(
        sentence.names, sentence.spans, sentence.words, strict=True
    ):
        is_in_word = word < len(cell_of)  # the last actions of a tree follow every word
        about = {"token": name, "characters": sentence.text.string[start:end], "word_id": word + 1}
        about["unknown"] = int(is_in_word and sentence.unknown[word])
        units.append((cells[cell_of[word if is_in_word else -1]], about))
    return _with_end(cells, sentence, units)


def _with_end(
    cells: list[Cell], sentence: ScoredText, units: list[_ScoredRow]
) -> Iterator[_ScoredRow]:
    """The end follows the sentence's last row, in no column. A row with no unit stays, with no score."""
    *values, end = _values(sentence) or [{}]
    for number, ((cell, about), scores) in enumerate(zip(units, values, strict=True), 1):
        yield cell, {"token_id": number} | about | scores
    filled = {cell.row for cell, _ in units}
    for cell in {cell.row: cell for cell in cells if cell.row not in filled}.values():
        yield cell, {"unknown": 0}
    if next(iter(end.values()), None) is not None:
        about = {
            "token_id": len(units) + 1,
            "token": END_TOKEN,
            "word_id": len(sentence.text.words) + 1,
            "unknown": 0,
        }
        yield Cell(max(cell.row for cell in cells), _NO_COLUMN), about | end


def _region_rows(cells: list[Cell], sentence: ScoredText) -> Iterator[_ScoredRow]:
    cell_of = np.array(_cell_of_words(sentence), int)
    words, unknown = (
        np.bincount(cell_of, counted, len(cells)) for counted in (None, sentence.unknown)
    )
    for place, (cell, values) in enumerate(
        zip(cells, _values(sentence) or [{}] * len(cells), strict=False)
    ):
        yield cell, {"words": int(words[place]), "unknown": int(unknown[place])} | values


def _sentence_rows(cells: list[Cell], sentence: ScoredText) -> Iterator[_ScoredRow]:
    row: dict[str, Any] = {
        "words": len(sentence.text.words),
        "unknown": int(sentence.unknown.sum()),
    }
    row |= {name: float(np.nansum(values)) for name, values in sentence.values.items()}
    if np.isnan(sentence.values.get(SEARCH_GAP, 0)).any():
        row[SEARCH_GAP] = None
    if sentence.values:
        row["end_surprisal"] = next(iter(_values(sentence)[-1].values()))
    yield cells[0], row | {"sentence": sentence.text.string}


_ROWS = {
    "token": _token_rows,
    "word": _word_rows,
    "region": _region_rows,
    "sentence": _sentence_rows,
}
