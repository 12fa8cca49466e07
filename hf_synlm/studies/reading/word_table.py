"""words.csv: the user's rows with every predictor and lag, ready for a mixed model in R.

A lag is a value taken from an earlier word. The column `place` is a word's place in its text.
Cross-validation holds out neighbouring words together, as a `block`, and each block is in a `fold`.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Bools, Floats
from hf_synlm.studies.reading.predictors import Predictor, identifier
from hf_synlm.studies.reading.words import FOLDS, Trials

_PREFIX = "synlm_"
# The columns that every words.csv has, apart from their lags.
_ALWAYS_ADDED = ("place", "length", "log_frequency", "sentence_id", "block", "fold")


class WordTable:
    """Builds words.csv. Where the user has a column's name already, ours starts with `synlm_`.

    If the user's table is itself a words.csv, the columns that we added then are replaced.

    Args:
        trials: The user's table, where a word has a row for each reader, and its words.
        predictors: Each predictor's value for each word. One whose `measure` is None is a column
            of the user's table. The others are a model's scores.
        spillover: The largest lag.
        used: Which rows each regression used, by a column name that starts with `used_`.

    Attributes:
        columns: The name of each predictor's column.
    """

    def __init__(
        self,
        trials: Trials,
        predictors: Mapping[Predictor, Floats],
        spillover: int,
        used: Mapping[str, Bools],
    ) -> None:
        self._trials = trials
        self._added: dict[str, Any] = {}
        self.columns: dict[Predictor, str] = {}
        header = list(trials.rows.columns)
        # A column that the user names as a predictor stays, even if we wrote it.
        stale = _our_old_columns(header, predictors, spillover) - set(trials.words.predictors)
        self._kept_indices = [index for index, name in enumerate(header) if name not in stale]
        self._taken_names = {header[index].strip().lower() for index in self._kept_indices}

        words = trials.words
        self._add_of_words({"place": words.places.astype(float)})
        self._add_of_words(words.with_lags("length", words.lengths, spillover))
        self._add_of_words(words.with_lags("log_frequency", words.log_frequency, spillover))
        self._add_terms()
        for predictor, values in predictors.items():
            lags = words.with_lags(predictor.column, values, spillover)
            if predictor.measure is None:  # the user's rows have it already
                del lags[predictor.column]
            first_name = self._add_of_words(lags)
            self.columns[predictor] = first_name if predictor.measure else predictor.column
        self._add_of_words({"sentence_id": words.sentences + 1})
        self._add_of_words({"block": words.blocks, "fold": words.blocks % FOLDS})
        for name, is_used in used.items():
            self._add({name: is_used.astype(int)})

    def frame(self) -> pd.DataFrame:
        """Return the table."""
        given = self._trials.rows.iloc[:, self._kept_indices]
        return pd.concat([given, pd.DataFrame(self._added, copy=False)], axis=1)

    def _add_terms(self) -> None:
        """Add the user's terms of the baseline, which is the regression without the predictors.

        A term is a product of numbers and factors, such as `pos:length`. It gets a column for the
        product of its numbers, and one for the level of its factors.
        """
        for term in self._trials.terms:
            name = f"baseline {term.name}"
            is_known = ~np.isnan(term.values)
            if not term.has_factor:
                self._add({name: term.values})
                continue
            labels = np.array(term.levels, object)[term.codes]
            labels[~is_known] = None
            if (term.values[is_known] == 1).all():  # the term has only factors
                self._add({name: labels})
            else:
                self._add({name: term.values, f"{name} level": labels})

    def _add_of_words(self, columns: Mapping[str, Any]) -> str:
        """Add [words] columns as `_add` does, with a word's value on each of its rows."""
        rows = self._trials.word_of_row
        # If each word has one row, in the same order, no copy is needed.
        if np.array_equal(rows, np.arange(len(rows))):
            return self._add(columns)
        return self._add({name: values[rows] for name, values in columns.items()})

    def _add(self, columns: Mapping[str, Any]) -> str:
        """Add columns that belong together under one prefix, and return the first one's name.

        `identifier` makes the names fit for R, as when `baseline pos` becomes `baseline_pos`.
        """
        prefix = ""
        while any(identifier(prefix + name).lower() in self._taken_names for name in columns):
            prefix += _PREFIX
        renamed = {identifier(prefix + name): values for name, values in columns.items()}
        self._added.update(renamed)
        self._taken_names.update(name.lower() for name in renamed)
        return next(iter(renamed), "")


def _our_old_columns(
    header: list[str], predictors: Collection[Predictor], spillover: int
) -> set[str]:
    """Return the columns of an earlier words.csv that are out of date, or are written again.

    An earlier model's scores stay unless it is scored again, since the user may need them.
    """
    # Each column's name without our prefixes.
    bare = {name: re.sub(f"^({_PREFIX})*", "", name) for name in header}
    has_used = any(name.startswith("used_") for name in bare.values())
    if not (has_used and {"place", "block", "fold"} <= set(bare.values())):
        return set()  # this table is no words.csv
    stale = set()
    for stem in (*_ALWAYS_ADDED, *(each.column for each in predictors if each.measure)):
        # Of `length` and `synlm_length`, the first is the user's.
        ours = max((name for name in header if bare[name] == stem), key=len, default=None)
        if ours:
            stale |= {name for name in header if re.fullmatch(rf"{ours}(_lag\d+)?", name)}
    # We also write lags for a predictor that is the user's own column.
    for predictor in predictors:
        lags = [identifier(f"{predictor.column}_lag{lag + 1}") for lag in range(spillover)]
        stale |= {name for name in header if bare[name] in lags}
    # The user's own columns stand before all of ours.
    first = min(header.index(name) for name in stale if bare[name] in _ALWAYS_ADDED)
    stale |= {name for name in header if bare[name].startswith("used_")}
    # Our baseline terms stand before our `fold`, so the user has appended any that come later.
    fold = max(index for index, name in enumerate(header) if bare[name] == "fold")
    stale |= {name for name in header[:fold] if bare[name].startswith("baseline_")}
    return stale.intersection(header[first:])
