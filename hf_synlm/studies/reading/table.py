"""Reading a table of reading times: its rows become words in order, and its readers are averaged."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats, Ints
from hf_synlm.data.preparation import ABBREVIATION
from hf_synlm.io.cells import is_missing, note_look_alikes
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.io.tables import Table, column_name, frame_table, read_table
from hf_synlm.studies.reading import baseline
from hf_synlm.studies.reading.settings import ReadingSettings
from hf_synlm.studies.reading.words import Words

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"(-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?)?")
_LAST_POSITION = 10**9
_QUOTES = "\"'”’“»«()[]」』）"


def read_words(
    source: Any, settings: ReadingSettings, stored: Sequence[str], *, is_scored: bool
) -> Words:
    """The words of a file or a data frame. With `is_scored` a model will read them, so none may be missing.

    `stored` are the ready predictors that the run folder has. They keep their names, however the table now spells them.
    """
    if not (settings.position and settings.response):
        lacking = (
            "--response, the column of times"
            if settings.position
            else "--position, the column that numbers words"
        )
        raise InputError(f"give {lacking}")
    if bool(settings.frequency) == bool(settings.language):
        raise InputError(
            "the baseline needs frequencies: give either --frequency COLUMN, or --language, such as en"
        )
    rows = _WordRows(_opened(source, settings.column), settings, settings.position)
    rows.require_readers(settings.reader)
    rows.check_gaps(is_scored)
    forms = rows.labels(settings.column)
    if settings.frequency:
        log_frequency = baseline.as_logs(rows.shared(settings.frequency), settings.frequency)
    else:
        log_frequency = baseline.looked_up_frequencies(forms, str(settings.language))
    names = {rows.header(name): name for name in stored}
    predictors = [
        names.get(header, header)
        for header in map(rows.header, [*stored, *(settings.predictor or ())])
    ]
    words = Words(
        forms=forms,
        texts=rows.texts,
        places=rows.places,
        sentences=rows.sentences(settings.sentence, forms),
        rows=pd.DataFrame(),
        word_of_row=rows.word_of_row,
        log_frequency=log_frequency,
        responses={rows.header(name): rows.means(name) for name in settings.response},
        predictors={name: rows.shared(name, may_be_infinite=True) for name in predictors},
    )
    if settings.baseline:
        words.terms = baseline.user_terms(
            settings.baseline, words, rows.table.header, rows.variable
        )
    words.rows = rows.typed([settings.column, *(settings.group or ())])
    return words


def _opened(source: Any, column: str) -> Table:
    if not isinstance(source, str):
        return frame_table(source)
    return read_table(
        source, lambda names: column_name(column) in names, f"the column {column}", composed=False
    )


class _WordRows:
    """A table's rows, sorted into words. Texts are in the order of their names, so the rows' order never matters."""

    def __init__(self, table: Table, settings: ReadingSettings, position: str) -> None:
        self.table, self._position = table, position
        self._numbers: dict[str, Floats] = {}
        columns = [self._filled(name) for name in settings.group or ()]
        names = list(zip(*columns, strict=True)) or [()] * len(table)
        numbers = {
            name: number for number, name in enumerate(sorted(set(names), key=_natural_order))
        }
        note_look_alikes(table.path, numbers)
        self._filled(position)
        positions = self.numbers(position)
        is_whole = (positions == positions.round()) & (abs(positions) < _LAST_POSITION)
        self._refuse(~is_whole, position, "is not a whole number; number each text's words 1, 2, 3")
        texts = np.array([numbers[name] for name in names])
        keys = texts * 2 * _LAST_POSITION + positions.astype(np.int64)
        _, self._first_rows, self.word_of_row = np.unique(
            keys, return_index=True, return_inverse=True
        )
        self.texts, self._positions = (
            texts[self._first_rows],
            positions[self._first_rows].astype(np.int64),
        )
        self.places = self._positions - self._positions[np.searchsorted(self.texts, self.texts)] + 1
        self.labels(settings.column)

    def header(self, name: str) -> str:
        """A column's name as the table spells it."""
        typed = [header.strip() for header in self.table.header]
        if name not in typed and column_name(name) not in self.table.columns:
            raise error_at(
                self.table.path, None, f"there is no column {name!r}; there are {some(typed, 20)}"
            )
        return name if name in typed else typed[self.table.names.index(column_name(name))]

    def _name(self, name: str) -> str:
        """A column's name as `Table.columns` spells it."""
        return self.table.names[
            [header.strip() for header in self.table.header].index(self.header(name))
        ]

    def _cells(self, name: str) -> list[str]:
        return self.table.columns[self._name(name)]

    def _filled(self, name: str) -> list[str]:
        if "" in (cells := self._cells(name)):
            raise self.table.error(cells.index(""), f"the {name} is empty; fill it in on every row")
        return cells

    def _refuse(self, is_wrong: np.ndarray, name: str, cause: str) -> None:
        if is_wrong.any():
            row = int(is_wrong.argmax())
            raise self.table.error(row, f"the {name} {self._cells(name)[row]!r} {cause}")

    def numbers(self, name: str, may_be_infinite: bool = False) -> Floats:
        """A column's number in each row."""
        if (key := self._name(name)) not in self._numbers:
            self._numbers[key] = np.array(self.table.optional_numbers(key), float)
        if not may_be_infinite:
            self._refuse(
                np.isinf(self._numbers[key]),
                name,
                "is infinite; leave the cell empty if it has no value",
            )
        return self._numbers[key]

    def means(self, name: str) -> Floats:
        """Each word's mean over the rows that have a value."""
        return pd.Series(self.numbers(name)).groupby(self.word_of_row).mean().to_numpy()

    def shared(self, name: str, may_be_infinite: bool = False) -> Floats:
        """Each word's number, on which its rows must agree."""
        numbers = self.numbers(name, may_be_infinite)
        first = pd.Series(numbers).groupby(self.word_of_row).first().to_numpy()
        differs = ~np.isnan(numbers) & ~np.isclose(numbers, first[self.word_of_row], rtol=1e-4)
        self._refuse(
            differs,
            name,
            "differs from that of an earlier row for this word; does --group lack a column?",
        )
        return first

    def labels(self, name: str) -> list[str]:
        """Each word's text in a column, on which its rows must agree."""
        cells = np.array(self._filled(name), object)
        first_rows = self._first_rows[self.word_of_row]
        if (differs := cells != cells[first_rows]).any():
            row = int(differs.argmax())
            both = f"with the {name} {cells[first_rows[row]]!r} and {cells[row]!r}"
            raise self.table.error(
                row, f"{self._repeated(row)}, {both}; does --group lack a column?"
            )
        return cells[self._first_rows].tolist()

    def variable(self, name: str) -> Any:
        """A column for the baseline: each word's mean, or its label if the column is mostly not numbers."""
        values = {cell for cell in set(self._cells(name)) if not is_missing(cell)}
        is_numeric = 2 * sum(
            bool(re.fullmatch(r"[-+−]?[\d.,]+([eE][-+]?\d+)?", cell)) for cell in values
        ) > len(values)
        return self.means(name) if is_numeric else self.labels(name)

    def sentences(self, name: str | None, forms: list[str]) -> Ints:
        """Each word's sentence: from a column, or else from the punctuation."""
        ends = (
            [label != after for label, after in pairwise(self.labels(name))]
            if name
            else _sentence_ends(forms)
        )
        return np.r_[0, np.cumsum((np.diff(self.texts) != 0) | np.array(ends, bool))]

    def _repeated(self, row: int) -> str:
        return f"the {self._position} {self._cells(self._position)[row]} is repeated in this text"

    def require_readers(self, reader: str | None) -> None:
        """Refuse several rows for one word, unless they are different readers'."""
        counts = np.bincount(self.word_of_row)
        rows = pd.DataFrame(
            {"word": self.word_of_row, "reader": self._filled(reader) if reader else ""}
        )
        if not (again := rows.duplicated()).any():
            return
        row = int(again.argmax())
        if reader:
            cause = f"for the {reader} {self._cells(reader)[row]!r}; does --group lack a column?"
            raise self.table.error(row, f"{self._repeated(row)} {cause}")
        if np.median(counts) < 2:
            advice = (
                "delete the row, or if these are different readers, name their column with --reader"
            )
            raise self.table.error(
                row, f"{self._repeated(row)}, though most words have one row; {advice}"
            )
        averaged = (
            f"{len(rows):,} rows were averaged into {len(counts):,} words, as different readers'"
        )
        note_at(self.table.path, None, f"{averaged}; --reader COLUMN checks that")

    def check_gaps(self, is_scored: bool) -> None:
        """Words that the table lacks leave lags missing, and would change what a model reads."""
        after_gaps = np.flatnonzero((np.diff(self.texts) == 0) & (np.diff(self.places) > 1)) + 1
        if len(after_gaps):
            word, rows = after_gaps[0], self._first_rows[after_gaps].tolist()
            gap = f"the {self._position} jumps from {self._positions[word - 1]} to {self._positions[word]}"
            if is_scored:
                advice = (
                    "a model must read every word, so give each a row, with no time if it has none"
                )
                raise self.table.error(rows[0], f"{gap}; {advice}")
            self.table.note(rows, f"{gap}, so the next words lack a lag and are left out")
        starts = self._positions[self.places == 1]
        # Positions that run on through the table start ever higher.
        if (
            is_scored
            and (
                late := (starts > 1)
                & (starts != np.r_[0, self._positions + 1][:-1][self.places == 1])
            ).any()
        ):
            rows = self._first_rows[self.places == 1][late].tolist()
            cause = f"this text starts at the {self._position} {starts[late][0]}"
            self.table.note(
                rows, f"{cause}; if its first words have no rows, the models read it without them"
            )

    def typed(self, texts: Sequence[str]) -> pd.DataFrame:
        """The user's rows, with columns of numbers as numbers. The columns `texts` stay as they were typed."""
        kept = [self._name(name) for name in texts]
        columns: list[Any] = []
        for place, name in enumerate(self.table.names):
            cells = self.table.typed(place)
            different = set(cells)
            if name != kept[0] and all(map(_WHOLE.fullmatch, different)):
                columns.append(list(map(int, cells)))
            elif name not in kept and name in self._numbers:
                columns.append(self._numbers[name])
            elif name not in kept and _are_decimals(different):
                columns.append([float(cell or "nan") for cell in cells])
            else:
                columns.append(list(cells))
        return pd.DataFrame(dict(enumerate(columns))).set_axis(self.table.header, axis=1)


def _are_decimals(different: set[str]) -> bool:
    """False for labels such as 1.1 and 1.10, which would become one number."""
    if not all(map(_DECIMAL.fullmatch, different)):
        return False
    return len({float(cell) for cell in different if cell}) == len(different - {""})


def _sentence_ends(forms: list[str]) -> list[bool]:
    """For each word but the last, whether a sentence ends after it. A closing mark in its own row stays with it."""
    has_capitals = any(form[0].isupper() for form in forms)
    ends, has_stop = [], False
    for form, after in pairwise(forms):
        if bare := form.rstrip(_QUOTES):
            has_stop = bare[-1] in ".?!。？！।؟" and not ABBREVIATION.fullmatch(
                form.lstrip(_QUOTES)
            )
        ends.append(
            has_stop and any(map(str.isalnum, after)) and not (has_capitals and after[0].islower())
        )
    return ends


def _natural_order(name: tuple[str, ...]) -> list[Any]:
    """A sort key by which text 2 comes before text 10."""
    parts = [re.split(r"([0-9]+)", cell) for cell in name]
    return [
        [[int(part) if place % 2 else part for place, part in enumerate(cell)] for cell in parts],
        name,
    ]
