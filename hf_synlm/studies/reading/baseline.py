"""The terms that `--baseline` adds to every regression, computed from a table's columns.

This file decides whether a column holds numbers or labels (a factor). `terms.py` computes with it.
"""

import re

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.io.cells import composed, is_missing, note_look_alikes
from hf_synlm.io.errors import InputError, error_at
from hf_synlm.io.numbers import is_number
from hf_synlm.studies.reading.formula import TermParts, column_terms, parse_terms
from hf_synlm.studies.reading.terms import NO_LEVEL, Factor, Term, TermMaker
from hf_synlm.studies.reading.word_rows import WordRows, natural_order
from hf_synlm.studies.reading.words import NO_WORD, Words

# The cells that mean a missing label. `none` and `unknown` are labels like any other.
_NO_LABEL = ("", "NA", "NaN", "nan", "#N/A", "<NA>")
_NAMES_OF_PEOPLE = re.compile(r"(subj(ect)?|participant|reader|worker)(_?(id|no|nr|number))?")


class TableVariables:
    """A table's columns as a formula sees them, with one value for each row.

    A word is one place in one text, and may have a row for each reader.

    Args:
        rows: The table, with the word of each row.
        words: Its words, with their lengths and frequencies.
        reader: The name of the column of readers, which is always a factor.
        responses: By column number, the responses, with NaN for each that is left out.
    """

    def __init__(
        self, rows: WordRows, words: Words, reader: str | None, responses: dict[int, Floats]
    ) -> None:
        self._rows = rows
        self._table = rows.table
        self._words = words
        self._reader_column = rows.table.find(reader) if reader and rows.table.has(reader) else None
        self._responses = responses
        # Every baseline has a word's `place` in its text, `length` and `log_frequency`. These
        # columns are called built in. Their lags (the spillover) are not needed here.
        self._built_in = words.baseline_columns(spillover=0)
        # A column of the table hides the built-in one of the same name.
        self._hidden = {name for name in self._built_in if rows.table.has(name)}

    def __len__(self) -> int:
        return len(self._table)

    def is_built_in(self, name: str) -> bool:
        """Say whether a name is that of a column which every baseline has, and not the table's."""
        return name in self._built_in and name not in self._hidden

    def read_names_as(self, fitted: "TableVariables") -> None:
        """Let `place`, `length` and `log_frequency` mean here what they mean in `fitted`.

        Each is the built-in column, unless the fitted table has its own column of that name.
        """
        self._hidden = fitted._hidden

    def column(self, name: str) -> Floats | Factor:
        """Return the column `name` as numbers, or as a factor if none of its cells is a number."""
        if self.is_built_in(name):
            return self._built_in[name][self._rows.word_of_row]
        column = self._table.find(name)
        if column == self._reader_column:
            return self._labels(column)
        if column in self._responses:
            return self._responses[column]
        if self._table.stored_numbers(column) is None:  # the cells are text
            cells = [cell for cell in set(self._table.texts(column)) if cell not in _NO_LABEL]
            if cells and not any(map(is_number, cells)):
                return self._labels(column)
            self._refuse_labels_among_numbers(name, column, cells)
        numbers = self._rows.numbers(name)
        if _NAMES_OF_PEOPLE.fullmatch(self._table.names[column]):
            cause = f"{name} numbers people, and would be fitted as a quantity"
            cure = f"give --reader {name}, or write C({name})"
            raise error_at(self._table.path, None, f"{cause}; {cure}")
        return self._same_within_words(numbers)

    def factor(self, name: str) -> Factor | None:
        """Return the column `name` as labels, even if its cells are numbers.

        The result is None for a built-in column or a response, which are always numbers.
        """
        if self.is_built_in(name) or self._table.find(name) in self._responses:
            return None
        return self._labels(self._table.find(name))

    def lagged(self, values: Floats, lag: int) -> Floats:
        """Return, for each row, the value of the word `lag` places earlier in its text, or NaN.

        `values` has one for each row. If they differ between readers, a row gets its own reader's.
        """
        rows = self._rows
        if not rows.differs_within_word(values).any():
            return self._words.lagged(rows.of_words(values), lag)[rows.word_of_row]
        if self._reader_column is None:
            raise InputError("the lag of a value that differs between readers needs --reader")
        # The key `reader * len(words) + word` names one reader's row for one word.
        readers = rows.numbered([self._table.names[self._reader_column]])
        first_keys = readers * len(self._words)
        by_reader_and_word = pd.Series(values, index=first_keys + rows.word_of_row)
        earlier = self._words.earlier(lag)[rows.word_of_row]
        found = by_reader_and_word.reindex(first_keys + earlier).to_numpy()
        return np.where(earlier == NO_WORD, np.nan, found)

    def error(self, row: int, cause: str) -> InputError:
        """Return an error that names a row's file and line, and then the cause."""
        return self._table.error(row, cause)

    def differs_within_words(self, term: Term) -> bool:
        """Say whether a term differs between the rows of any word."""
        # A term has each row's number in `values`, and its level in `codes`. NaN marks a gap.
        codes = np.where(np.isnan(term.values), np.nan, term.codes)
        return any(self._rows.differs_within_word(part).any() for part in (term.values, codes))

    def _same_within_words(self, values: Floats) -> Floats:
        """Fill a word's empty cells from its other rows, unless any word's rows disagree."""
        rows = self._rows
        if rows.differs_within_word(values).any():
            return values
        return rows.of_words(values)[rows.word_of_row]

    def _labels(self, column: int) -> Factor:
        """Return the `column` with this number as a factor, with its levels in natural order."""
        codes, typed = pd.factorize(np.array(self._table.texts(column), object))
        cells = [composed(cell) for cell in typed]
        is_reader = column == self._reader_column
        no_label = ("",) if is_reader else _NO_LABEL  # NA may be a reader's initials
        levels = [cell for cell in set(cells) if cell not in no_label]
        levels.sort(key=lambda level: natural_order((level,)))
        note_look_alikes(self._table.path, [(level,) for level in levels])
        numbers = {level: float(number) for number, level in enumerate(levels)}
        of_rows = np.array([numbers.get(cell, np.nan) for cell in cells])[codes]
        if not is_reader:  # a missing reader cannot be taken from other rows
            of_rows = self._same_within_words(of_rows)
        return Factor(np.nan_to_num(of_rows, nan=NO_LEVEL).astype(np.int64), levels)

    def _refuse_labels_among_numbers(self, name: str, column: int, cells: list[str]) -> None:
        """Refuse a column of numbers in which some of the `cells` begin with a letter."""
        labels = {
            cell
            for cell in cells
            if cell[0].isalpha() and not (is_number(cell) or is_missing(cell))
        }
        if labels:
            is_label = np.array([cell in labels for cell in self._table.texts(column)])
            cure = f"correct it, or write C({name}) for labels"
            self._rows.refuse(is_label, column, f"is no number, though other cells are; {cure}")


class Baseline:
    """The user's formula, which gives terms for the fitted table and then for any other.

    Args:
        text: A comma list of columns, the right side of a formula, or None.
        rows: The table that is fitted.
        variables: Its columns.

    Attributes:
        terms: The terms of that table.

    Raises:
        InputError: If the formula cannot be read, or a term cannot be computed.
    """

    def __init__(self, text: str | None, rows: WordRows, variables: TableVariables) -> None:
        self._text = text or ""
        self._maker = TermMaker()  # it centres and scales other tables as it did the fitted one
        self._fitted = variables
        try:
            parsed = _parsed(self._text, rows)
            self._parsed = [parts for parts in parsed if not self._is_built_in(parts)]
            self.terms = [self._maker.term(parts, variables) for parts in self._parsed]
        except InputError as error:
            raise InputError(f"the baseline {self._text[:200]!r}: {error}") from error

    def terms_of(self, variables: TableVariables, left_out: str | None) -> list[Term]:
        """Compute the same terms for another table.

        Args:
            variables: That table's columns.
            left_out: The name of a term that is not wanted, or None.

        Raises:
            InputError: If the table lacks a column, or has numbers where the first has labels.
        """
        variables.read_names_as(self._fitted)
        terms = []
        for parts, fitted in zip(self._parsed, self.terms, strict=True):
            if fitted.name == left_out:
                continue
            cause = f"--predict needs the baseline's {fitted.name}"
            try:
                terms.append(self._maker.term(parts, variables))
            except InputError as error:
                raise InputError(f"{cause}: {error}") from error
            if terms[-1].has_factor != fitted.has_factor:
                raise InputError(f"{cause}, which has labels in only one of the two tables")
        return terms

    def _is_built_in(self, parts: TermParts) -> bool:
        """Say whether a term is just a built-in column, which the regression already has.

        A term is the product of its `parts`. `length*pos` gives three terms, and one is `length`.
        """
        is_one_column = len(parts) == 1 and parts[0].kind == "name"
        return is_one_column and self._fitted.is_built_in(parts[0].head)  # the column's name


def _parsed(text: str, rows: WordRows) -> list[TermParts]:
    """Read the text as a comma list of columns if it can be one, and else as a formula."""
    if not text.strip():
        return []
    names = [name.strip() for name in text.split(",")]
    if all(rows.table.has(name) or name.isidentifier() for name in names):
        return column_terms(names)
    return parse_terms(text)
