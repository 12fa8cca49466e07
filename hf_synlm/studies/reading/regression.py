"""How much a predictor adds to the baseline: cross-validated least squares, with blocks of words as clusters."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from hf_synlm.arrays import Floats, Ints
from hf_synlm.io.errors import InputError, some
from hf_synlm.studies.reading.baseline import baseline_columns
from hf_synlm.studies.reading.words import BLOCK_WORDS, Words

FOLDS = 10
SIGNIFICANT = 0.05
_WORDS_A_COEFFICIENT = 5  # at least, in every training set
_NOTHING = 1e-9  # of a standard deviation: what is left of a column that others determine


class Gain(NamedTuple):
    """A mean gain in nats a word, its 95% interval, and the two-sided p-value of its being 0."""

    mean: float
    low: float
    high: float
    p_value: float


class Fit(NamedTuple):
    """`gains` are each word's, held out. `slope` sums the predictor's coefficients over its lags, in one fit to all."""

    gains: Floats
    in_sample: float
    slope: float


class Regression:
    """One response and one spillover, on the words for which the baseline and all `predictors` have values.

    `used` marks those words, and `left_out` counts the others, each under the first reason that holds.
    `lost_to` counts the words that each predictor lacks, of those that would be used without it.
    """

    def __init__(
        self, words: Words, response: str, spillover: int, predictors: Mapping[str, Floats]
    ) -> None:
        self.words, self.response, self.spillover, self.predictors = (
            words,
            response,
            spillover,
            predictors,
        )
        baseline = np.column_stack(list(baseline_columns(words, spillover).values()))
        reasons = {
            "at the start of a text": words.places <= max(spillover, 1),
            "ending in punctuation": words.ends_in_punctuation,
            f"with no {response}": np.isnan(words.responses[response]),
            "with no frequency or other baseline value, at some lag": np.isnan(baseline).any(1),
        }
        self.used = np.ones(len(words), bool)
        self.left_out: dict[str, int] = {}
        for reason, holds in reasons.items():
            if count := int((self.used & holds).sum()):
                self.left_out[reason] = count
            self.used &= ~holds
        lacking = {
            name: self.used & ~np.isfinite(self._lags(values)).all(1)
            for name, values in predictors.items()
        }
        self.lost_to = {name: int(lacks.sum()) for name, lacks in lacking.items() if lacks.any()}
        if self.lost_to:
            lacks_any = np.any(list(lacking.values()), axis=0)
            self.left_out[f"with no finite value of {some(self.lost_to, 3)}, at some lag"] = int(
                lacks_any.sum()
            )
            self.used &= ~lacks_any
        self.times = words.responses[response][self.used]
        self.folds = words.blocks[self.used] % FOLDS
        self.clusters = np.unique(words.blocks[self.used], return_inverse=True)[1]
        self._require_enough(baseline.shape[1] + spillover + 2)
        self._baseline = np.c_[np.ones(len(self.times)), _standardised(baseline[self.used])]

    def _lags(self, values: Floats) -> Floats:
        return np.column_stack(
            [self.words.lagged(values, lag) for lag in range(self.spillover + 1)]
        )

    def _require_enough(self, coefficients: int) -> None:
        count, blocks = len(self.times), len(np.unique(self.clusters))
        trained_on = count - np.bincount(self.folds, minlength=FOLDS).max()
        if blocks < FOLDS or trained_on < _WORDS_A_COEFFICIENT * coefficients:
            found = f"{count:,} of {len(self.words):,} can be used, in {blocks} blocks of up to {BLOCK_WORDS}"
            needed = f"{FOLDS} blocks and {_WORDS_A_COEFFICIENT * coefficients} words outside any one fold are needed"
            reasons = some((f"{count:,} {reason}" for reason, count in self.left_out.items()), 8)
            raise InputError(
                f"too few words for {self.response}: {found}, and {needed}. Left out: {reasons}"
            )

    def require_informative(self, names: Sequence[str]) -> None:
        """Refuse a response or a predictor from which nothing can be learnt."""
        if _is_determined(self.times, self._baseline):
            raise InputError(
                f"the response {self.response} is constant, or follows exactly from the baseline"
            )
        for name in names:
            values = self.predictors[name][self.used]
            if np.ptp(values) == 0:
                raise InputError(
                    f"the predictor {name} is constant: it is {values[0]:g} for every word that is used"
                )
            if _is_determined(values, self._baseline):
                raise InputError(
                    f"the predictor {name} follows exactly from the baseline, so it can add nothing"
                )
            if _is_determined(self.times, np.c_[self._baseline, _standardised(values[:, None])]):
                raise InputError(f"the predictor {name} is the response {self.response} itself")

    def fit(self, name: str) -> Fit:
        """Fit the baseline and one predictor, at every lag."""
        lags = self._lags(self.predictors[name])[self.used]
        design = np.c_[self._baseline, _standardised(lags)]
        weights = _least_squares(design, self.times)
        return Fit(
            gains=self._held_out(design) - self._baseline_held_out,
            in_sample=float(
                len(self.times)
                / 2
                * np.log(self._baseline_errors / _mean_squared_error(design, self.times))
            ),
            slope=float(np.sum(weights[-lags.shape[1] :] / _deviations(lags))),
        )

    def adjusted_times(self, name: str) -> Floats:
        """The times without the fitted effects of the baseline and of the predictor's lags: its partial residuals."""
        design = np.c_[self._baseline, _standardised(self._lags(self.predictors[name])[self.used])]
        weights = _least_squares(design, self.times)
        weights[[0, self._baseline.shape[1]]] = 0  # the intercept and the word's own value stay in
        return self.times - design @ weights

    @cached_property
    def _baseline_errors(self) -> float:
        return _mean_squared_error(self._baseline, self.times)

    @cached_property
    def _baseline_held_out(self) -> Floats:
        return self._held_out(self._baseline)

    def _held_out(self, design: Floats) -> Floats:
        """Each word's log density under the fit to the other folds."""
        densities = np.empty(len(self.times))
        for fold in np.unique(self.folds):
            train = self.folds != fold
            errors = self.times - design @ _least_squares(design[train], self.times[train])
            variance = np.mean(errors[train] ** 2)
            densities[~train] = -(np.log(2 * np.pi * variance) + errors[~train] ** 2 / variance) / 2
        return densities


def clustered_mean(values: Floats, clusters: Ints) -> Gain:
    """The mean, with Student's interval and test. `clusters` are numbered from 0, and may be correlated within."""
    mean = float(values.mean())
    sums = np.bincount(clusters, values - mean)
    freedom = len(sums) - 1
    error = float(np.sqrt(len(sums) / freedom * np.sum(sums**2)) / len(values))
    reach = float(stdtrit(freedom, 0.975)) * error
    # Two spellings of one predictor differ by rounding, which is no evidence.
    p_value = float(2 * stdtr(freedom, -abs(mean) / error)) if error > _NOTHING else 1.0
    return Gain(mean, mean - reach, mean + reach, p_value)


def holm(p_values: Floats) -> Floats:
    """The p-values, corrected for their number by Holm's step-down method."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(
        max=1
    )
    return corrected


def _least_squares(design: Floats, values: Floats) -> Floats:
    """Columns that others determine do no harm: the smallest solution is taken."""
    return np.asarray(np.linalg.lstsq(design, values, rcond=_NOTHING)[0], float)


def _mean_squared_error(design: Floats, values: Floats) -> float:
    return float(np.mean((values - design @ _least_squares(design, values)) ** 2))


def _deviations(columns: Floats) -> Floats:
    return np.where(np.ptp(columns, axis=0) > 0, columns.std(0), np.inf)


def _standardised(columns: Floats) -> Floats:
    return (columns - columns.mean(0)) / _deviations(columns)


def _is_determined(values: Floats, design: Floats) -> bool:
    return _mean_squared_error(design, _standardised(values[:, None])[:, 0]) < _NOTHING**2
