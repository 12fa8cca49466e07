"""A table's rows, sorted into the words of its texts.

A word is one place in one text, and may have a row for each reader. So an array has an entry for
each of the [rows] or for each of the [words], and `WordRows` converts between the two. A word's
form is its spelling.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.data.preparation import ABBREVIATION
from hf_synlm.io.cells import composed
from hf_synlm.io.groups import Positions, group_rows
from hf_synlm.io.table import Table
from hf_synlm.studies.reading.words import of_each_form

# The cells that may become numbers. A label such as 007, or one of over 15 digits, stays text.
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_DECIMAL = re.compile(r"(-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]+)?)?")
_LAST_POSITION = 10**9
# A word's value may be printed with fewer digits in one reader's file than in another's.
_SAME_NUMBER = 1e-4  # a relative tolerance
_QUOTES = "\"'”’“»«()[]」』）"
_OPENING_BRACKETS = "([{「『（"
_STOPS = ".?!。？！।؟"


class Columns(NamedTuple):
    """The names of the columns that say which word a row is.

    Attributes:
        column: The column of the words themselves.
        group: The columns whose cells together name a text.
        position: The column that numbers the words of each text.
        sentence: The column that labels the sentences, if the user named one.
        distance: The column that `--critical` adds, with each word's distance from the critical
            word.
    """

    column: str
    group: list[str]
    position: str
    sentence: str | None = None
    distance: str | None = None


class WordRows:
    """Finds each row's word. Texts are sorted by name, so the order of the rows never matters.

    Args:
        table: A row for each word, or for each reader and word.
        columns: The columns that say which word a row is.

    Attributes:
        positions: Each word's position as the table numbers it, and its first row. It calls a
            word a slot.
        word_of_row: [rows] Each row's word, from 0.
        texts: [words] Each word's text, from 0.
        places: [words] Each word's place in its text, from 1.
        forms: [words] Each word's form.

    Raises:
        InputError: If a position is no whole number, or two different words have the same one.
    """

    def __init__(self, table: Table, columns: Columns) -> None:
        self.table = table
        self._columns = columns
        self._numbers: dict[int, Floats] = {}  # the columns that `numbers` has read so far
        position = table.find(columns.position)
        self.positions = Positions(table, self.numbered(columns.group), position)
        self.word_of_row = self.positions.slot_of_row
        self.texts = self.positions.texts

        numbers = self.positions.numbers  # [words]
        is_whole = (numbers == numbers.round()) & (abs(numbers) < _LAST_POSITION)
        advice = "number each text's words 1, 2, 3"
        self.refuse(~is_whole[self.word_of_row], position, f"is not a whole number; {advice}")
        # `texts` is sorted, so this finds for each word the first word of its text.
        first_of_text = np.searchsorted(self.texts, self.texts)
        self.places = (numbers - numbers[first_of_text]).astype(np.int64) + 1

        table.stimuli(table.find(columns.column))  # refuses a word that Excel has made a date
        self.forms = self.shared_labels(columns.column)

    @cached_property
    def has_repeated_words(self) -> bool:
        """Whether any word has several rows."""
        return len(self.texts) < len(self.table)

    def numbered(self, names: Sequence[str]) -> Ints:
        """Return the group of each row, by its cells in the columns with these names.

        The groups are numbered from 0 in natural order, so that text 2 comes before text 10.
        """
        groups = group_rows(self.table, [self.table.find(name) for name in names])
        keys = [natural_order(name) for name in groups.names]
        in_order = sorted(range(len(keys)), key=keys.__getitem__)
        rank_of_group = np.argsort(in_order)
        return rank_of_group[groups.codes]

    def refuse(self, is_wrong: Bools, column: int, cause: str) -> None:
        """Refuse the first row that is wrong, if there is any.

        Args:
            is_wrong: [rows] Whether each row is wrong.
            column: The column whose cell the message quotes.
            cause: What follows that cell in the message, such as `is not a whole number`.
        """
        if is_wrong.any():
            row = int(is_wrong.argmax())
            cell = self.table.texts(column)[row]
            raise self.table.error(row, f"the {self.table.title(column)} {cell!r} {cause}")

    def numbers(
        self, name: str, *, may_be_infinite: bool = False, no_value: Sequence[str] = ()
    ) -> Floats:
        """Return each row's number in a column, with NaN for an empty cell.

        Args:
            name: The column.
            may_be_infinite: Whether an infinite number is allowed. If not, it is refused.
            no_value: Texts that count as empty cells. A column's numbers are kept once they are
                read, so a later call cannot change these texts.
        """
        column = self.table.find(name)
        if column not in self._numbers:
            self._numbers[column] = self.table.floats(column, no_value)
        numbers = self._numbers[column]
        if not may_be_infinite:
            advice = "leave the cell empty if it has no value"
            self.refuse(np.isinf(numbers), column, f"is infinite; {advice}")
        return numbers

    def of_words(self, values: Floats) -> Floats:
        """Turn [rows] values into [words] values: each word's first that is not NaN, if any."""
        if not self.has_repeated_words:
            return values[self.positions.first_rows]
        return pd.Series(values).groupby(self.word_of_row).first().to_numpy()

    def differs_within_word(self, values: Floats) -> Bools:
        """Mark the rows where the [rows] `values` differ from the word's first. NaN never does."""
        if not self.has_repeated_words:
            return np.zeros(len(values), bool)
        first = self.of_words(values)[self.word_of_row]
        # Whole numbers, such as the numbers of readers, are never rounded.
        tolerance = np.where((values == values.round()) & (first == first.round()), 0, _SAME_NUMBER)
        return ~np.isnan(values) & ~np.isclose(values, first, rtol=tolerance, atol=0)

    def shared_numbers(self, name: str, *, may_be_infinite: bool = False) -> Floats:
        """Return each word's number in a column, and refuse a word whose rows disagree.

        `name` and `may_be_infinite` are as `numbers` takes them.
        """
        numbers = self.numbers(name, may_be_infinite=may_be_infinite)
        cause = "differs from that of an earlier row for this word; does --group lack a column?"
        self.refuse(self.differs_within_word(numbers), self.table.find(name), cause)
        return self.of_words(numbers)

    def shared_labels(self, name: str) -> list[str]:
        """Return each word's text in the column `name`, and refuse a word whose rows disagree."""
        codes, labels = pd.factorize(np.array(self.table.filled(self.table.find(name)), object))
        word_codes = codes[self.positions.first_rows]  # [words] indices into `labels`
        # Labels that differ only in how Unicode encodes an accent get the same number.
        alike, _ = pd.factorize(np.array([composed(label) for label in labels], object))
        differs = alike[codes] != alike[word_codes][self.word_of_row]
        if differs.any():
            row = int(differs.argmax())
            first = labels[word_codes[self.word_of_row[row]]]
            both = f"with the {name} {first!r} and {labels[codes[row]]!r}"
            cause = f"{self.positions.repetition(row)}, {both}"
            raise self.table.error(row, f"{cause}; does --group lack a column?")
        return list(labels[word_codes])

    def sentences(self) -> Ints:
        """Return each word's sentence: from the user's column, or else from the punctuation."""
        if self._columns.sentence:
            labels = np.array(self.shared_labels(self._columns.sentence), object)
            is_last = labels[:-1] != labels[1:]  # for each word but the table's last
        else:
            is_last = _sentence_ends(self.forms, starts_text=self.places == 1)
        return np.r_[0, np.cumsum(is_last | (np.diff(self.texts) != 0))]

    def check_gaps(self, *, is_scored: bool) -> None:
        """Note any words that the table lacks, or refuse them if a model must read the texts.

        Args:
            is_scored: Whether a model scores the texts. If not, a gap only costs the next words
                their lag, which is a predictor taken from an earlier word.
        """
        rows_after_gaps, first_gap = self.positions.gaps()
        if not is_scored:
            message = f"{first_gap}, so the next words lack a lag and are left out"
            self.table.note(rows_after_gaps, message)  # with no rows, it says nothing
        elif len(rows_after_gaps):
            advice = "a model must read every word, so give each a row, with no time if it has none"
            raise self.table.error(rows_after_gaps[0], f"{first_gap}; {advice}")
        else:
            self.positions.note_late_starts()  # texts that seem to lack their first words

    def frame(self) -> pd.DataFrame:
        """Return the user's rows, with columns of numbers as numbers and the others as text."""
        table = self.table
        word_column = table.find(self._columns.column)
        group_columns = [table.find(name) for name in self._columns.group]
        columns = {}
        for place in range(len(table.header)):
            numbers = table.stored_numbers(place)  # None unless a data frame held numbers there
            if place == word_column:
                columns[place] = pd.Series(table.typed(place), dtype="str")
            elif numbers is not None:
                columns[place] = pd.Series(numbers)
            else:
                columns[place] = self._typed_column(place, is_label=place in group_columns)
        return pd.DataFrame(columns, copy=False).set_axis(table.header, axis=1)

    def _typed_column(self, column: int, *, is_label: bool) -> pd.Series:
        """Return a column of text cells as integers or floats if it can be, or else as text.

        A column that `is_label` names texts. It becomes numbers only if all are plain integers.
        """
        # A column that the study has read as numbers keeps the values that it was read with,
        # unless all its cells are plain integers.
        numbers = None if is_label else self._numbers.get(column)
        if numbers is not None and not (numbers == numbers.round()).all():
            return pd.Series(numbers, copy=False)
        codes, different = pd.factorize(np.array(self.table.typed(column), object))
        if all(map(_WHOLE.fullmatch, different)):
            return pd.Series(np.array([int(cell) for cell in different])[codes])
        if numbers is not None:
            return pd.Series(numbers, copy=False)
        if not is_label and all(map(_DECIMAL.fullmatch, different)):
            decimals = np.array([float(cell or "nan") for cell in different])
            # Labels such as 1.1 and 1.10 must not become one number.
            if len(np.unique(decimals)) == len(different):
                return pd.Series(decimals[codes])
        return pd.Series(different[codes], dtype="str")


def natural_order(cells: tuple[str, ...]) -> list[Any]:
    """Return a sort key for some cells, by which `item2` comes before `item10`."""
    keys = []
    for cell in cells:
        # The digits are limited because `int` refuses a very long number.
        parts: list[Any] = re.split(r"([0-9]{1,100})", cell)
        parts[1::2] = map(int, parts[1::2])  # the digits are at the odd places
        keys.append(parts)
    return [keys, cells]  # the cells break a tie, as between 01 and 1


def _sentence_ends(forms: list[str], starts_text: Bools) -> Bools:
    """Say for each word but the last whether a sentence ends after it.

    It ends at a stop such as `.` or `?`, unless that is an abbreviation's or the next word starts
    in lower case. A closing quote in a row of its own stays with the sentence before it, and an
    opening bracket goes with the sentence after it.
    """
    may_close = of_each_form(forms, lambda form: not form.rstrip(_QUOTES)) & ~starts_text
    # For each form, this is the index of the latest one so far that cannot be a closing quote.
    last_word = np.maximum.accumulate(np.where(may_close, 0, np.arange(len(forms))))
    follows_stop = of_each_form(forms, _has_stop)[last_word]
    has_capitals = any(form[0].isupper() for form in set(forms))

    def can_start(form: str) -> bool:
        return any(map(str.isalnum, form)) and not (has_capitals and form[0].islower())

    is_opening = of_each_form(forms, lambda form: not form.strip(_OPENING_BRACKETS))
    # Opening brackets are skipped, so that the word after them decides.
    unskipped = np.flatnonzero(~is_opening)
    before, after = unskipped[:-1], unskipped[1:]
    ends = np.zeros(len(forms), bool)
    ends[before] = follows_stop[before] & of_each_form(forms, can_start)[after]
    return ends[:-1]


def _has_stop(form: str) -> bool:
    is_abbreviation = ABBREVIATION.fullmatch(form.lstrip(_QUOTES))
    return form.rstrip(_QUOTES).endswith(tuple(_STOPS)) and not is_abbreviation
