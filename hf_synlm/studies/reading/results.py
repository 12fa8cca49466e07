"""A reading run's tables: gains, their differences, coefficients, and predicted times.

A predictor's gain is the held-out log-likelihood that it adds to the baseline regression. No fit
is stored: `ReadingRun` computes them all anew from the folder's table and scores. A regression's
spillover is the number of earlier words whose values also predict a word's time.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats
from hf_synlm.intervals import Estimate, clustered_mean, holm
from hf_synlm.io.errors import some
from hf_synlm.io.notes import note
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.reading.predictors import (
    Predictor,
    identifier,
    stored_predictors,
    stored_values,
)
from hf_synlm.studies.reading.regression import Fit, Regression
from hf_synlm.studies.reading.storage import STIMULI_FILE, TABLE_FILE, read_trials
from hf_synlm.studies.reading.word_table import WordTable
from hf_synlm.studies.reading.words import Trials
from hf_synlm.studies.upgrade import older_reading_trials

_PAIR_COLUMNS = ["response", "spillover", "a", "b", "difference", "low", "high", "p_value"]
# The user is warned if one column's gaps cost more rows than this share of those that are used.
_MUCH_MISSING = 0.05


@dataclass
class Analysis:
    """One regression, with every predictor's fit.

    Attributes:
        regression: It fits one response, such as gaze duration, with one spillover.
        fits: Each predictor's fit. A fit's `gains` has the gain of each observation.
        title: Its name in tables and figures.
        suffix: Its name at the end of a column's name.
    """

    regression: Regression
    fits: dict[Predictor, Fit]
    title: str
    suffix: str

    @property
    def unit(self) -> str:
        """What one observation is: a `word`, averaged over its readers, or a single `row`."""
        return "row" if self.regression.trials.has_single_rows else "word"

    @cached_property
    def gains(self) -> pd.DataFrame:
        """Its rows of fits.csv, the best first."""
        frame = pd.DataFrame([self._gain_row(predictor) for predictor in self.fits])
        frame = frame.sort_values("delta_loglik", ascending=False, kind="stable", ignore_index=True)
        return frame.assign(p_corrected=holm(frame["p_value"].to_numpy()))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """Its rows of comparisons.csv: `a` minus `b` for every two, of which `a` is the better."""
        regression = self.regression
        gains = {predictor.name: fit.gains for predictor, fit in self.fits.items()}
        rows = []
        for a, b in combinations(self.gains["model"], 2):
            difference = clustered_mean(gains[a] - gains[b], regression.clusters)
            numbers = [difference.mean, difference.low, difference.high, difference.p_value]
            rows.append([regression.response, regression.spillover, a, b, *numbers])
        frame = pd.DataFrame(rows, columns=_PAIR_COLUMNS)
        return frame.assign(p_corrected=holm(frame["p_value"].to_numpy(float)))

    @property
    def coefficients(self) -> pd.DataFrame:
        """Its rows of coefficients.csv, with the best predictor's first."""
        fits = {predictor.name: fit for predictor, fit in self.fits.items()}
        rows = []
        for name in self.gains["model"]:
            for term, estimate in fits[name].coefficients.items():
                rows.append(self._coefficient_row(name, term, estimate))
        return pd.DataFrame(rows)

    @property
    def left_out(self) -> pd.DataFrame:
        """Its rows of left_out.csv: how many rows were left out for each reason."""
        regression = self.regression
        about = [regression.response, regression.spillover]
        rows = [[*about, *reason] for reason in regression.selection.left_out.items()]
        return pd.DataFrame(rows, columns=["response", "spillover", "reason", "rows"])

    def _gain_row(self, predictor: Predictor) -> dict[str, Any]:
        regression = self.regression
        fit = self.fits[predictor]
        gain = clustered_mean(fit.gains, regression.clusters)
        perplexity = np.nan
        if predictor.measure == "surprisal":
            bits_of_fitted_words = regression.predictors[predictor.name][regression.words]
            perplexity = 2 ** bits_of_fitted_words.mean()
        return {
            "response": regression.response,
            "model": predictor.name,
            "words": len(regression.words),
            "delta_loglik": gain.mean,
            "low": gain.low,
            "high": gain.high,
            "in_sample": fit.in_sample,  # the summed gain when nothing is held out
            # One-sided, since a useless predictor reliably loses a little on held-out words.
            "p_value": gain.p_above_zero,
            "p_corrected": np.nan,  # this keeps the column's place until `gains` fills it
            "slope": fit.slope.mean,  # the sum of the coefficients of the word and its spillover
            "perplexity": perplexity,
            "spillover": regression.spillover,
            "source": predictor.source,
            "measure": predictor.measure,
            "context_words": None if predictor.context is None else str(predictor.context),
            "column": predictor.column,
            "rows": len(fit.gains),
            "slope_low": fit.slope.low,
            "slope_high": fit.slope.high,
        }

    def _coefficient_row(self, model: str, term: str, estimate: Estimate) -> dict[str, Any]:
        return {
            "response": self.regression.response,
            "model": model,
            "term": term,
            "estimate": estimate.mean,
            "low": estimate.low,
            "high": estimate.high,
            "standard_error": estimate.error,
            "p_value": estimate.p_value,
            "spillover": self.regression.spillover,
        }


class ReadingRun:
    """All that a run folder gives. It needs neither the user's table nor the models.

    Attributes:
        trials: The fitted table.
        stimuli: The table whose times are predicted, or None.
        is_log: Whether the regressions fit the logs of the times.
        predictors: Each predictor's value for each fitted word.
        analyses: One for each response and spillover.
        commits: The commit of each model that came from the Hub.
        warnings: What the user should know of values that are missing.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self.description = folder.description
        config = self.description["config"]
        self.is_log: bool = config.get("log", False)
        self.spillovers: list[int] = config["spillover"]
        self.trials = stored_trials(folder)
        self.stimuli = stored_stimuli(folder)

        self.predictors: dict[Predictor, Floats] = {}
        self.commits: dict[str, str] = {}
        for predictor in stored_predictors(folder):
            values = stored_values(folder, predictor, self.trials.words)
            if values is not None:
                self.predictors[predictor] = values
            if "commit" in folder.results[predictor.key()]:
                self.commits[predictor.name] = folder.results[predictor.key()]["commit"]
        self.analyses = [
            self._analysis(response, spillover, config.get("keep_punctuation", False))
            for response, spillover in product(self.trials.responses, self.spillovers)
        ]
        self.warnings = [*self._infinite_values(), *self._large_losses()]
        for text in self.warnings:
            note(text)

    def frames(self) -> dict[str, pd.DataFrame]:
        """Return the tables, by the names of their CSV files."""
        # These columns of words.csv mark the rows that each regression fitted.
        used = {
            f"used_{analysis.suffix}": analysis.regression.selection.is_used
            for analysis in self.analyses
        }
        words = WordTable(self.trials, self.predictors, max(self.spillovers), used)
        fits = self._stacked("gains")
        # words.csv renames a predictor's column if the user's table has taken the name.
        columns = {predictor.name: column for predictor, column in words.columns.items()}
        fits["column"] = fits["model"].map(columns)
        if self.commits:
            fits["commit"] = fits["model"].map(self.commits)
        frames = {
            "fits": fits,
            "comparisons": self._stacked("pairs"),
            "coefficients": self._stacked("coefficients"),
            "left_out": self._stacked("left_out"),
            "words": words.frame(),
        }
        if self.stimuli is not None:
            frames["predicted"] = self._predicted(self.stimuli)
        return frames

    def _analysis(self, response: str, spillover: int, keep_punctuation: bool) -> Analysis:
        named = {predictor.name: values for predictor, values in self.predictors.items()}
        regression = Regression(
            self.trials, response, spillover, named, keep_punctuation=keep_punctuation
        )
        fits = {each: regression.fit(each.name, prefix=each.column) for each in self.predictors}
        title = " ".join(response.split())  # a header may have a line break
        if self.is_log:
            title = f"log {title}"
        if len(self.spillovers) == 1:
            return Analysis(regression, fits, title, suffix=response)
        suffix = f"{response}_spillover{spillover}"
        return Analysis(regression, fits, f"{title}, spillover {spillover}", suffix)

    def _stacked(self, table: str) -> pd.DataFrame:
        """Join the rows that each analysis has in its property named `table`."""
        frames = [getattr(analysis, table) for analysis in self.analyses]
        return pd.concat(frames, ignore_index=True)

    def _predicted(self, stimuli: Trials) -> pd.DataFrame:
        """Return the stimuli's rows once for each predictor, with the times that it predicts."""

        def times(analysis: Analysis, name: str | None, values: Floats | None) -> Floats:
            """Predict from a predictor's name and values, or with None from the baseline alone."""
            fitted = analysis.regression.predicted(stimuli, name, values)
            return np.exp(fitted) if self.is_log else fitted

        by_baseline = [times(analysis, name=None, values=None) for analysis in self.analyses]
        frames = []
        for predictor in self.predictors:
            values = stored_values(self._folder, predictor, stimuli.words, are_stimuli=True)
            if values is None:
                continue
            added = {"model": predictor.name, "predictor": values[stimuli.word_of_row]}
            for analysis, baseline in zip(self.analyses, by_baseline, strict=True):
                added[f"predicted_{analysis.suffix}"] = times(analysis, predictor.name, values)
                added[f"baseline_{analysis.suffix}"] = baseline
            for name, response in stimuli.responses.items():
                observed = np.exp(response.values) if self.is_log else response.values
                added[f"observed_{name}"] = observed
            frames.append(_with_columns(stimuli.rows, added))
        return pd.concat(frames, ignore_index=True) if frames else stimuli.rows

    def _infinite_values(self) -> list[str]:
        found = []
        for predictor, values in self.predictors.items():
            infinite = np.flatnonzero(np.isinf(values))
            if len(infinite):
                forms = some(self.trials.words.forms[word] for word in infinite)
                found.append(
                    f"{predictor.name} is infinite at {len(infinite):,} of the words ({forms}). "
                    "They and the words that they spill over to are left out for every predictor, "
                    "which flatters this one."
                )
        return found

    def _large_losses(self) -> list[str]:
        """Name each column or predictor whose gaps cost all predictors many rows."""
        found = {}
        for analysis in self.analyses:
            selection = analysis.regression.selection
            used = int(selection.is_used.sum())
            for name, lost in selection.lost_to.items():  # the rows that have no value for `name`
                if lost > _MUCH_MISSING * used and name not in found:
                    share = f"{lost / (lost + used):.0%} of those that could be fitted"
                    found[name] = f"{lost:,} rows, {share}, are left out for lack of {name}."
                    if selection.spillover:
                        found[name] += (
                            " Each empty cell also costs the words just after it, so check that "
                            "those cells should be empty. A lower --spillover loses fewer rows."
                        )
        return list(found.values())


def stored_trials(folder: RunFolder) -> Trials:
    """Return the table that a run folder's results are of."""
    if folder.description["table_file"] == TABLE_FILE:
        return read_trials(folder.path / TABLE_FILE)
    return older_reading_trials(folder.path)  # older versions stored it in another file


def stored_stimuli(folder: RunFolder) -> Trials | None:
    """Return the table whose times a run folder predicts, if it has one."""
    if not folder.description.get("stimuli"):
        return None
    return read_trials(folder.path / STIMULI_FILE)


def _with_columns(rows: pd.DataFrame, added: dict[str, Any]) -> pd.DataFrame:
    """Add columns under names that R takes. A name that is taken gets `synlm_` before it."""
    taken = {name.strip().lower() for name in rows.columns}
    renamed = {}
    for name, cells in added.items():
        free_name = identifier(name)
        while free_name.lower() in taken:
            free_name = f"synlm_{free_name}"
        taken.add(free_name.lower())
        renamed[free_name] = cells
    return rows.assign(**renamed)
