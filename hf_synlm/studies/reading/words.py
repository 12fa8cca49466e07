"""The words of a reading study, in order, with all that the table says of each. A run folder keeps them."""

import gzip
import hashlib
import json
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats, Ints
from hf_synlm.io.documents import parse_json
from hf_synlm.io.files import read_text

FILE_NAME = "table.json.gz"
BLOCK_WORDS = 50
_GROUPS = ("responses", "predictors", "terms")


@dataclass
class Words:
    """Each array has one entry for each word, text after text. NaN is a missing value.

    `texts` and `sentences` are numbered from 0, and `places` within their text from 1. `responses` are means over
    readers, `predictors` are the user's ready ones, and `terms` are what the user adds to the baseline.
    `rows` is the user's own table, and `word_of_row` gives each of its rows' word.
    """

    forms: list[str]
    texts: Ints
    places: Ints
    sentences: Ints
    rows: pd.DataFrame
    word_of_row: Ints
    log_frequency: Floats
    responses: dict[str, Floats]
    predictors: dict[str, Floats]
    terms: dict[str, Floats] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.forms)

    @cached_property
    def lengths(self) -> Floats:
        """In characters, of which a letter with its accent is one."""
        return np.array([len(unicodedata.normalize("NFC", form)) for form in self.forms], float)

    @cached_property
    def ends_in_punctuation(self) -> np.ndarray:
        return np.array([unicodedata.category(form[-1]).startswith("P") for form in self.forms])

    @cached_property
    def blocks(self) -> Ints:
        """Each text is cut into blocks of 50 words, which are numbered through all texts."""
        starts = (np.diff(self.texts) != 0) | (np.diff((self.places - 1) // BLOCK_WORDS) != 0)
        return np.r_[0, np.cumsum(starts)]

    def lagged(self, values: Floats, lag: int) -> Floats:
        """The values of the words `lag` places before: NaN at a text's start, and where the table lacks that word."""
        keys = self.texts * (self.places.max() + abs(lag) + 1) + self.places
        found = np.searchsorted(keys, keys - lag).clip(max=len(keys) - 1)
        return np.where(keys[found] == keys - lag, np.asarray(values, float)[found], np.nan)

    def with_lags(self, name: str, values: Floats, spillover: int) -> dict[str, Floats]:
        """The columns `name`, `name_lag1` and so on."""
        return {
            f"{name}_lag{lag}" if lag else name: self.lagged(values, lag)
            for lag in range(spillover + 1)
        }

    def digest(self) -> str:
        """A digest of all that a model reads."""
        read = [self.forms, self.texts.tolist(), self.places.tolist(), self.sentences.tolist()]
        return hashlib.sha256(json.dumps(read).encode()).hexdigest()[:16]

    def file(self) -> bytes:
        """The content of `FILE_NAME`."""
        arrays = ("texts", "places", "sentences", "word_of_row", "log_frequency")
        stored: dict[str, Any] = {"forms": self.forms} | {
            name: getattr(self, name).tolist() for name in arrays
        }
        for group in _GROUPS:
            stored[group] = {name: values.tolist() for name, values in getattr(self, group).items()}
        stored["columns"] = [[name, column.tolist()] for name, column in self.rows.items()]
        return gzip.compress(json.dumps(stored).encode(), compresslevel=4, mtime=0)

    @classmethod
    def stored_in(cls, folder: Path) -> "Words":
        path = folder / FILE_NAME
        stored = parse_json(path, None, read_text(path, composed=False), "forms")
        header, columns = zip(*stored.pop("columns"), strict=True)
        groups = {
            group: {name: np.array(values) for name, values in stored.pop(group).items()}
            for group in _GROUPS
        }
        forms, rows = (
            stored.pop("forms"),
            pd.DataFrame(dict(enumerate(columns))).set_axis(list(header), axis=1),
        )
        arrays: dict[str, Any] = groups | {
            name: np.array(values) for name, values in stored.items()
        }
        return cls(forms, rows=rows, **arrays)
