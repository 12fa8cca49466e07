"""The words of a reading study in order, and the table that they came from.

A row is one line of the user's table. A word is one place in one text, so it has a row for each
reader. A lag is a value taken from an earlier word, and the spillover is the largest lag. The
baseline is the regression without any language model's scores.
"""

import hashlib
import json
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.studies.reading.terms import Term

# Neighbouring words are not independent, so cross-validation holds them out in blocks. Block b is
# in fold b mod FOLDS.
BLOCK_WORDS = 50
FOLDS = 10
NO_WORD = -1


@dataclass
class Words:
    """All the words, sorted by text and then by place. Each array has one entry for each word.

    Attributes:
        forms: The words as they were shown.
        texts: The number of each word's text, from 0.
        items: The number of each word's item, from 0. An experiment shows an item in one version
            for each condition, and each version is a text.
        places: Each word's place in its text, from 1. The table may lack some places.
        sentences: The number of each word's sentence, from 0 and through all texts.
        log_frequency: The log of each word's frequency, or NaN where that is not known.
        predictors: The table's columns that the user named as predictors.
        _earlier: The results of `earlier` so far, by lag.
    """

    forms: list[str]
    texts: Ints
    items: Ints
    places: Ints
    sentences: Ints
    log_frequency: Floats
    predictors: dict[str, Floats]
    _earlier: dict[int, Ints] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.forms)

    @cached_property
    def lengths(self) -> Floats:
        """Each word's length in characters, of which a letter with its accent is one."""
        return of_each_form(self.forms, lambda form: float(len(unicodedata.normalize("NFC", form))))

    @cached_property
    def ends_in_punctuation(self) -> Bools:
        """Whether each word's last character is a punctuation mark."""
        return of_each_form(self.forms, lambda form: unicodedata.category(form[-1])[0] == "P")

    @cached_property
    def blocks(self) -> Ints:
        """Each word's block, from 0. Block k of an item is the k-th 50 words of each version."""
        within_item = (self.places - 1) // BLOCK_WORDS
        keys = self.items * (within_item.max() + 1) + within_item
        _, blocks = np.unique(keys, return_inverse=True)
        return blocks

    @cached_property
    def digest(self) -> str:
        """A hash of all that a model reads, which shows whether stored scores fit these words."""
        read = [self.forms, self.texts.tolist(), self.places.tolist(), self.sentences.tolist()]
        return hashlib.sha256(json.dumps(read).encode()).hexdigest()[:16]

    def earlier(self, lag: int) -> Ints:
        """Return the word `lag` places before each one, or `NO_WORD` if its text has none there."""
        if lag not in self._earlier:
            # The keys of two texts are so far apart that no lag reaches from one to the other.
            keys = self.texts * (self.places.max() + abs(lag) + 1) + self.places
            found = np.searchsorted(keys, keys - lag).clip(max=len(keys) - 1)
            is_there = keys[found] == keys - lag
            self._earlier[lag] = np.where(is_there, found, NO_WORD).astype(np.int32)
        return self._earlier[lag]

    def lagged(self, values: Floats, lag: int) -> Floats:
        """Shift [words] `values`, so that each word has that of the word `lag` places before.

        A word whose text has no word there gets NaN.
        """
        if lag == 0:
            return values
        earlier = self.earlier(lag)
        return np.where(earlier == NO_WORD, np.nan, values[earlier])

    def with_lags(self, name: str, values: Floats, spillover: int) -> dict[str, Floats]:
        """Return `values` as the columns `name`, `name_lag1` and so on, to the lag `spillover`."""
        return {lag_name(name, lag): self.lagged(values, lag) for lag in range(spillover + 1)}

    def baseline_columns(self, spillover: int) -> dict[str, Floats]:
        """Return the columns that every baseline has, with lags up to `spillover`.

        They are the place, the length and the log frequency. The intercept is not among them.
        """
        columns = {"place": self.places.astype(float)}
        columns |= self.with_lags("length", self.lengths, spillover)
        columns |= self.with_lags("log_frequency", self.log_frequency, spillover)
        return columns


class Status(IntEnum):
    """Whether a row's response can be fitted, or why not."""

    KEPT = 0
    EMPTY = 1
    CODE = 2  # a value that `--missing` names, such as -99
    OUT_OF_RANGE = 3


@dataclass(frozen=True)
class Response:
    """One column of times or other measures.

    Attributes:
        values: [rows] What is fitted, so the logs with `--log`. NaN for a row that is left out.
        statuses: [rows] Each row's `Status`.
        reasons: For each `Status`, the reason that left_out.csv gives, such as `no rt`.
    """

    values: Floats
    statuses: Ints
    reasons: list[str]


@dataclass
class Trials:
    """A user's table, and all that the regression takes from it.

    Attributes:
        rows: The table as it was given.
        word_of_row: [rows] The index of each row's word in `words`.
        words: The words, each once however many readers saw it.
        responses: The responses by name. A table whose times are predicted may have none.
        terms: What the user added to the baseline, for each row.
        has_single_rows: Whether each row is fitted by itself. If not, a word's rows are averaged.
    """

    rows: pd.DataFrame
    word_of_row: Ints
    words: Words
    responses: dict[str, Response]
    terms: list[Term]
    has_single_rows: bool = False

    @cached_property
    def first_rows(self) -> Ints:
        """[words] The first row of each word."""
        _, rows = np.unique(self.word_of_row, return_index=True)
        return rows


def lag_name(name: str, lag: int) -> str:
    """Return the name of a column at some lag, such as `length_lag1`."""
    return f"{name}_lag{lag}" if lag else name


def of_each_form(forms: list[str], function: Callable[[str], Any]) -> np.ndarray:
    """Apply a function to each of the forms, but call it only once for each different one."""
    values = {form: function(form) for form in set(forms)}
    return np.array(list(map(values.__getitem__, forms)))
