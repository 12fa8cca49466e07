"""The predictors of a run folder: the table's own columns, and the models' stored scores."""

import re
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.studies.folder import Key, RunFolder
from hf_synlm.studies.reading.settings import WHOLE_CONTEXT
from hf_synlm.studies.reading.words import Words
from hf_synlm.studies.study import counted


class Predictor(NamedTuple):
    """One thing whose power to predict is measured: a model's measure, or a table's column.

    A column's result is stored under its name alone, and a model's under all three fields. The
    stimuli are the words of a second table, whose times `--predict` asks for. A key of their scores
    also has a hash of them, so that other stimuli are scored anew.

    Attributes:
        source: The name of the model or of the column.
        context: How many earlier words the model sees, or `sentence` for those of the word's own
            sentence, or `all` (`WHOLE_CONTEXT`). None for a column.
        measure: What the model gives, such as `surprisal` or `entropy`. None for a column.
    """

    source: str
    context: int | str | None = None
    measure: str | None = None

    @property
    def name(self) -> str:
        """Its name in tables, such as `gpt2`, `gpt2 (2 words)` or `gpt2 (entropy, 2 words)`."""
        details = []
        if self.measure not in (None, "surprisal"):
            details.append(str(self.measure))
        if isinstance(self.context, int):
            details.append(counted(self.context, "word"))
        elif self.context not in (None, WHOLE_CONTEXT):
            details.append(str(self.context))
        return f"{self.source} ({', '.join(details)})" if details else self.source

    @property
    def column(self) -> str:
        """Its name in an R formula, such as `gpt2_entropy_k2` with 2 words of context.

        A column of the user's keeps its own name.
        """
        if self.measure is None:
            return self.source
        name = f"{self.source.rpartition('/')[2]}_{self.measure}"
        if isinstance(self.context, int):
            return identifier(f"{name}_k{self.context}")
        return identifier(name if self.context == WHOLE_CONTEXT else f"{name}_{self.context}")

    def key(self, stimuli: Words | None = None) -> Key:
        """Return the key of its result: on the table of reading times, or on these stimuli."""
        if self.measure is None:
            return (self.source,)
        return tuple(self) if stimuli is None else (*self, stimuli.digest)


def stored_predictors(folder: RunFolder) -> list[Predictor]:
    """Return the predictors that have results in a folder, sorted by source and context.

    The order does not depend on when each was added. A measure that a model cannot give is stored
    without values, and is left out.
    """
    found = []
    for key, result in folder.results.items():
        is_column = len(key) == 1
        is_of_fitted_table = len(key) == len(Predictor._fields)  # a key of stimuli is longer
        if is_column or (is_of_fitted_table and "values" in result):
            found.append(Predictor(*key))
    return sorted(found, key=_sorting_key)


def _sorting_key(predictor: Predictor) -> tuple[str, str, str | None]:
    """Pad a context with zeros, so that 2 words sort before 10, and numbers before names."""
    return predictor.source, str(predictor.context).zfill(12), predictor.measure


def stored_values(
    folder: RunFolder, predictor: Predictor, words: Words, *, are_stimuli: bool = False
) -> Floats | None:
    """Return a predictor's value for each word, or None if it has none for these words.

    Args:
        folder: The run folder, which has the models' scores.
        predictor: A model's measure, or a column.
        words: The words, which have the values of the table's own columns.
        are_stimuli: Whether the words are those of `--predict`, and not the fitted ones.
    """
    if predictor.measure is None:
        return words.predictors.get(predictor.source)
    result = folder.results.get(predictor.key(words if are_stimuli else None), {})
    return np.array(result["values"], float) if "values" in result else None


def identifier(name: str) -> str:
    """Return a name with only letters, digits and `_`, which starts with a letter."""
    name = re.sub(r"\W+", "_", name).strip("_")
    return name if name[:1].isalpha() else f"x{name}"
