"""The baseline of the regression: a word's place, length and frequency, and the user's own terms."""

import ast
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.io.errors import InputError, loading, some
from hf_synlm.io.notes import note
from hf_synlm.io.tables import column_name
from hf_synlm.studies.reading.settings import MOST_SPILLOVER
from hf_synlm.studies.reading.words import Words

# No log of a word's frequency is above the first. Proportions stay below the second, and logs never do unless negative.
_LARGEST_LOG, _LARGEST_PROPORTION = 50, 0.2
# Raw frequencies, such as percentages, are so skewed that their median is under this share of their largest.
_RAW_MEDIAN_SHARE = 0.1
_FUNCTIONS = ("C", "I", "bs", "center", "exp", "lag", "log", "log2", "log10", "poly", "scale")
_SYNTAX = (
    *(ast.Expression, ast.Name, ast.Load, ast.Constant, ast.keyword),
    *(ast.BinOp, ast.operator, ast.UnaryOp, ast.unaryop, ast.Compare, ast.cmpop),
)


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


def user_terms(
    text: str, words: Words, header: Sequence[str], variable: Callable[[str], Any]
) -> dict[str, Floats]:
    """The columns that `--baseline` adds. It is a comma list of the table's columns, or the right side of a formula.

    `variable` gives a column's value for each word. A formula may also use `place`, `length` and `log_frequency`.
    """
    import formulaic
    import formulaic.transforms

    names = {column_name(name) for name in header}
    parts = [part.strip() for part in text.split(",")]
    if all(column_name(part) in names or part.isidentifier() for part in parts):
        text = " + ".join(f"`{part}`" for part in parts)
    built_in = {
        "place": words.places,
        "length": words.lengths,
        "log_frequency": words.log_frequency,
    }

    def lag(values: Floats, offset: int = 1) -> Floats:
        if not isinstance(offset, int) or abs(offset) > MOST_SPILLOVER:
            raise ValueError(f"a lag is a whole number up to {MOST_SPILLOVER}")
        return words.lagged(
            values, offset
        )  # formulaic's own would cross from one text into the next

    # formulaic would take a missing value for a factor's first level, and let it spoil a whole column's mean.
    lacks_level = np.zeros(len(words), bool)

    def factor_of(values: Any, *arguments: Any, **keywords: Any) -> Any:
        lacks_level[np.asarray(pd.isna(values))] = True
        return formulaic.transforms.C(pd.Series(values), *arguments, **keywords)

    functions = {
        "lag": lag,
        "C": factor_of,
        "center": lambda values: values - np.nanmean(values),
        "scale": lambda values: (values - np.nanmean(values)) / np.nanstd(values, ddof=1),
    }

    with loading(f"the baseline {text!r}", formulaic.errors.FormulaicError, SyntaxError):
        if "~" in text.strip()[1:] or "|" in text:
            raise ValueError(
                "give only fixed effects, without the response: words.csv is for mixed models"
            )
        formula: Any = formulaic.Formula(text.strip().removeprefix("~"))
        used = {name for term in formula for factor in term.factors for name in _variables(factor)}
    data = {
        name: built_in[name] if name in built_in.keys() - names else variable(name)
        for name in sorted(used)
    }
    with (
        loading(f"the baseline {text!r}", formulaic.errors.FormulaicError),
        np.errstate(all="ignore"),
    ):
        frame = pd.DataFrame(data, index=range(len(words)))
        matrix = formula.get_model_matrix(frame, context=functions, na_action="ignore")
    terms = {
        name: np.where(lacks_level, np.nan, column)
        for name, column in matrix.items()
        if name != "Intercept"
    }
    for name, values in terms.items():
        if np.isinf(values).any():
            raise InputError(
                f"the baseline's {name} is infinite for the word {words.forms[np.isinf(values).argmax()]!r}"
            )
    return terms


def _variables(factor: Any) -> set[str]:
    """The columns that a part of a formula names. formulaic runs it as Python, so only arithmetic is let through."""
    if factor.eval_method.value != "python":
        return {factor.expr} if factor.eval_method.value == "lookup" else set()
    nodes = list(ast.walk(ast.parse(re.sub("`[^`]*`", "(0)", factor.expr), mode="eval")))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    is_plain = all(isinstance(node, (*_SYNTAX, ast.Call)) for node in nodes)
    if not is_plain or any(
        getattr(function, "id", None) not in _FUNCTIONS for function in functions
    ):
        raise ValueError(
            f"{factor.expr} may use only columns, arithmetic and the functions {', '.join(_FUNCTIONS)}"
        )
    names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in functions}
    return names | set(re.findall("`([^`]*)`", factor.expr))
