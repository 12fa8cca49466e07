"""The baseline of the regression: a word's place, length and frequency, and the user's own terms."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.io.errors import InputError, some
from hf_synlm.io.notes import note
from hf_synlm.io.tables import column_name
from hf_synlm.studies.reading.formula import column_terms, parse_terms
from hf_synlm.studies.reading.terms import Factor, TermMaker
from hf_synlm.studies.reading.words import Words

# No log of a word's frequency is above the first. Proportions stay below the second, and logs never do unless negative.
_LARGEST_LOG, _LARGEST_PROPORTION = 50, 0.2
# Raw frequencies, such as percentages, are so skewed that their median is under this share of their largest.
_RAW_MEDIAN_SHARE = 0.1


def baseline_columns(words: Words, spillover: int) -> dict[str, Floats]:
    """All but the intercept, by name."""
    return (
        {"place": words.places.astype(float)}
        | words.with_lags("length", words.lengths, spillover)
        | words.with_lags("log_frequency", words.log_frequency, spillover)
        | {f"baseline {name}": values for name, values in words.terms.items()}
    )


def as_logs(frequencies: Floats, column: str) -> Floats:
    """A column of log frequencies as it is, and one of counts or proportions as its logs."""
    known = frequencies[~np.isnan(frequencies)]
    if len(np.unique(known)) < 2:
        raise InputError(f"the frequency column {column} is constant or empty")
    has_range_of_logs = _LARGEST_PROPORTION < known.max() <= _LARGEST_LOG
    if known.min() < 0 or (
        has_range_of_logs and np.median(known) >= _RAW_MEDIAN_SHARE * known.max()
    ):
        if (known == known.round()).all():
            note(
                f"{column} holds small whole numbers, which were taken for logs; if they are counts, give their logs"
            )
        return frequencies
    added = known[known > 0].min() if known.min() == 0 else 0
    smoothed = f", after adding {added:g} since some are 0" if added else ""
    spread = f"{column} has the median {np.median(known):g} and goes up to {known.max():g}"
    note(f"{spread}, so it holds frequencies and not logs; their log10 was taken{smoothed}")
    return np.log10(frequencies + added)


def looked_up_frequencies(forms: Sequence[str], language: str) -> Floats:
    """wordfreq's Zipf values: log10 of a word's frequency in a billion words, and 0 for a word that it lacks."""
    try:
        import wordfreq

        # For another language, wordfreq would take the nearest that it has.
        if (code := re.split("[-_]", language.strip().lower())[0]) not in (
            known := wordfreq.available_languages()
        ):
            raise InputError(
                f"wordfreq has no language {language!r}; give --frequency, or one of {some(sorted(known), 60)}"
            )
        zipf = {form: wordfreq.zipf_frequency(form, code) for form in dict.fromkeys(forms)}
    except ImportError as error:
        package = "'hf_synlm[frequencies]'" if error.name == "wordfreq" else "'wordfreq[cjk]'"
        raise InputError(
            f"--language {language} needs {error.name}: pip install {package}"
        ) from error
    if unknown := [
        form for form, value in zipf.items() if not value and any(map(str.isalnum, form))
    ]:
        counts = f"{len(unknown):,} of {len(zipf):,} different words"
        note(
            f"wordfreq's list for {code} lacks {counts}, which get its lowest value, 0: {some(unknown)}"
        )
    return np.array([zipf[form] for form in forms])


class _WordVariables:
    """The table's columns, with one value for each word."""

    def __init__(self, words: Words, names: set[str], variable: Callable[[str], Any]) -> None:
        self._words, self._names, self._variable = words, names, variable

    def __len__(self) -> int:
        return len(self._words)

    def column(self, name: str) -> Floats | Factor:
        built_in = {
            "place": self._words.places.astype(float),
            "length": self._words.lengths,
            "log_frequency": self._words.log_frequency,
        }
        if name in built_in.keys() - self._names:
            return built_in[name]
        values = self._variable(name)
        if not isinstance(values, list):
            return values
        levels, codes = np.unique(values, return_inverse=True)
        return Factor(codes, levels.tolist())

    def factor(self, name: str) -> Factor | None:
        return None

    def lagged(self, values: Floats, lag: int) -> Floats:
        return self._words.lagged(values, lag)

    def error(self, row: int, cause: str) -> InputError:
        return InputError(f"at the word {self._words.forms[row]!r}, {cause}")


def user_terms(
    text: str, words: Words, header: Sequence[str], variable: Callable[[str], Any]
) -> dict[str, Floats]:
    """Return the columns that `--baseline` adds, from a comma list of columns or a formula."""
    names = {column_name(name) for name in header}
    parts = [part.strip() for part in text.split(",")]
    is_list = all(column_name(part) in names or part.isidentifier() for part in parts)
    maker, variables = TermMaker(), _WordVariables(words, names, variable)
    try:
        parsed = column_terms(parts) if is_list else parse_terms(text)
        terms = [maker.term(term_parts, variables) for term_parts in parsed]
    except InputError as error:
        raise InputError(f"the baseline {text!r}: {error}") from error
    return {
        name: term.values * (term.codes == code)
        for term in terms
        for code, name in enumerate(term.column_names)
        if not (term.has_factor and code == len(term.levels) - 1 and ":" not in term.name)
    }
