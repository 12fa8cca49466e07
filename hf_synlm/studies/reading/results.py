"""A reading run's tables: each predictor's gain, the differences between predictors, and the words."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.io.errors import some
from hf_synlm.io.notes import note
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.reading.baseline import baseline_columns
from hf_synlm.studies.reading.regression import FOLDS, Fit, Regression, clustered_mean, holm
from hf_synlm.studies.reading.settings import WHOLE_CONTEXT
from hf_synlm.studies.reading.words import Words
from hf_synlm.studies.study import counted

_PAIR_COLUMNS = [
    "response",
    "spillover",
    "a",
    "b",
    "difference",
    "low",
    "high",
    "p_value",
    "p_corrected",
]
_MUCH_MISSING = 0.05  # of the words that would be used


class Predictor(NamedTuple):
    """A measure of the model `source`, or the table's column `source`, which has no context or measure."""

    source: str
    context: int | str | None = None
    measure: str | None = None

    @property
    def name(self) -> str:
        """As in `gpt2`, `gpt2 (2 words)` and `gpt2 (entropy, 2 words)`."""
        details = [self.measure] if self.measure not in (None, "surprisal") else []
        if self.context not in (None, WHOLE_CONTEXT):
            details.append(
                counted(self.context, "word") if isinstance(self.context, int) else self.context
            )
        return self.source + (f" ({', '.join(map(str, details))})" if details else "")

    @property
    def column(self) -> str:
        """A name that R takes in a formula, as in `gpt2_entropy_k2`."""
        if self.measure is None:
            return self.source
        context = f"k{self.context}" if isinstance(self.context, int) else self.context
        return _identifier(
            f"{self.source.rpartition('/')[2]}_{self.measure}_{context}"
        ).removesuffix(f"_{WHOLE_CONTEXT}")


def stored_predictors(folder: RunFolder, words: Words) -> dict[Predictor, Floats]:
    """Each predictor's value for each word, in an order that does not depend on the folder's history."""
    keys = sorted(
        folder.results, key=lambda key: [key[0], *(str(part).zfill(12) for part in key[1:])]
    )
    return {
        Predictor(*key): np.array(folder.results[key]["values"])
        if key[1:]
        else words.predictors[key[0]]
        for key in keys
        if not key[1:] or "values" in folder.results[key]
    }


@dataclass
class Analysis:
    """One regression with every predictor's fit. `gains` and `pairs` are its rows of fits.csv and comparisons.csv."""

    regression: Regression
    fits: dict[Predictor, Fit]
    title: str

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The best comes first."""
        regression, rows = self.regression, []
        for predictor, fit in self.fits.items():
            gain = clustered_mean(fit.gains, regression.clusters)
            mean = regression.predictors[predictor.name][regression.used].mean()
            rows.append(
                {
                    "response": regression.response,
                    "model": predictor.name,
                    "words": len(fit.gains),
                    "delta_loglik": gain.mean,
                    "low": gain.low,
                    "high": gain.high,
                    "in_sample": fit.in_sample,
                    "p_value": gain.p_value,
                    "p_corrected": np.nan,
                    "slope": fit.slope,
                    "perplexity": 2**mean if predictor.measure == "surprisal" else np.nan,
                    "spillover": regression.spillover,
                    "source": predictor.source,
                    "measure": predictor.measure,
                    "context_words": predictor.context and str(predictor.context),
                }
            )
        frame = pd.DataFrame(rows).sort_values(
            "delta_loglik", ascending=False, kind="stable", ignore_index=True
        )
        return frame.assign(p_corrected=holm(frame["p_value"].to_numpy()))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """`a` minus `b` for every two predictors, of which `a` is the better."""
        regression, gains = (
            self.regression,
            {predictor.name: fit.gains for predictor, fit in self.fits.items()},
        )
        rows = [
            (
                regression.response,
                regression.spillover,
                a,
                b,
                *clustered_mean(gains[a] - gains[b], regression.clusters),
            )
            for a, b in combinations(self.gains["model"], 2)
        ]
        frame = pd.DataFrame(rows, columns=_PAIR_COLUMNS[:-1])
        return frame.assign(p_corrected=holm(frame["p_value"].to_numpy(float)))


class ReadingRun:
    """All that a run folder gives. It needs neither the user's table nor the models."""

    def __init__(self, folder: RunFolder) -> None:
        self.description = folder.description
        self.words = Words.stored_in(folder.path)
        self.predictors = stored_predictors(folder, self.words)
        self.spillovers: list[int] = self.description["config"]["spillover"]
        named = {predictor.name: values for predictor, values in self.predictors.items()}
        self.analyses = []
        for response, spillover in product(self.words.responses, self.spillovers):
            regression = Regression(self.words, response, spillover, named)
            fits = {predictor: regression.fit(predictor.name) for predictor in self.predictors}
            title = f"{response}, spillover {spillover}" if self.spillovers[1:] else response
            self.analyses.append(Analysis(regression, fits, title))
        self.warnings = self._warnings()
        for text in self.warnings:
            note(text)

    def _warnings(self) -> list[str]:
        """Predictors that cost all the others some words."""
        found = []
        for predictor, values in self.predictors.items():
            if len(infinite := np.flatnonzero(np.isinf(values))):
                count = f"{len(infinite):,} of the words ({some(self.words.forms[word] for word in infinite)})"
                found.append(
                    f"{predictor.name} is infinite at {count}. They and the words that they spill over to are left out "
                    "for every predictor, which flatters this one."
                )
            for regression in (analysis.regression for analysis in self.analyses):
                if (lost := regression.lost_to.get(predictor.name, 0)) > _MUCH_MISSING * len(
                    regression.times
                ):
                    found.append(
                        f"{predictor.name} lacks values, which leaves {lost:,} words out for every predictor."
                    )
                    break
        return found

    def frames(self) -> dict[str, pd.DataFrame]:
        words, columns = self._words_frame()
        fits = pd.concat([analysis.gains for analysis in self.analyses], ignore_index=True)
        pairs = pd.concat([analysis.pairs for analysis in self.analyses], ignore_index=True)
        return {
            "fits": fits.assign(column=fits["model"].map(columns)),
            "comparisons": pairs,
            "words": words,
        }

    def _words_frame(self) -> tuple[pd.DataFrame, dict[str, str]]:
        """The user's rows with every predictor and lag, and the name of each predictor's column there."""
        words, spillover = self.words, max(self.spillovers)
        added: dict[str, Any] = {}
        taken = {str(name).strip().lower() for name in words.rows.columns}

        def add(columns: dict[str, Any]) -> str:
            """The columns get one prefix, if any has a name that is taken. Returns the first's name."""
            prefix = ""
            while any(_identifier(prefix + name).lower() in taken for name in columns):
                prefix += "synlm_"
            renamed = {_identifier(prefix + name): values for name, values in columns.items()}
            added.update(renamed)
            taken.update(name.lower() for name in renamed)
            return next(iter(renamed), "")

        baseline = baseline_columns(words, spillover)
        for stem in ("place", "length", "log_frequency"):
            add({name: baseline.pop(name) for name in list(baseline) if name.startswith(stem)})
        for name, values in baseline.items():
            add({name: values})
        columns = {}
        for predictor, values in self.predictors.items():
            lags = words.with_lags(predictor.column, values, spillover)
            if predictor.measure is None:  # the user's rows have it already
                del lags[predictor.column]
            first = add(lags)
            columns[predictor.name] = first if predictor.measure else predictor.column
        add({"sentence_id": words.sentences + 1})
        add({"block": words.blocks, "fold": words.blocks % FOLDS})
        for regression in (analysis.regression for analysis in self.analyses):
            suffix = f"_spillover{regression.spillover}" if self.spillovers[1:] else ""
            add({f"used_{regression.response}{suffix}": regression.used.astype(int)})
        by_row = pd.DataFrame(added).iloc[words.word_of_row].reset_index(drop=True)
        return pd.concat([words.rows, by_row], axis=1), columns


def _identifier(name: str) -> str:
    name = re.sub(r"\W+", "_", name).strip("_")
    return name if name[:1].isalpha() else f"x{name}"
