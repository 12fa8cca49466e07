"""How much a predictor, such as a model's surprisal, helps to predict reading times.

The baseline is a regression on each word's place, length and frequency, and on any terms of the
user's. A predictor's gain is the log-likelihood that it adds to that, in cross-validation over
blocks of neighbouring words. docs/reference/methods-reading.md has the whole method.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.intervals import Estimate
from hf_synlm.io.errors import InputError, some
from hf_synlm.studies.reading.least_squares import LeastSquares, Part
from hf_synlm.studies.reading.selection import Selection
from hf_synlm.studies.reading.terms import Term
from hf_synlm.studies.reading.words import BLOCK_WORDS, FOLDS, Trials

MOST_COLUMNS = 5_000  # a fit needs a dense matrix of [columns, columns]
INTERCEPT = "intercept"
# Every training set must have at least this many observations for each coefficient.
_ROWS_A_COEFFICIENT = 5


class Fit(NamedTuple):
    """The baseline with one predictor.

    Attributes:
        gains: [observations] Each one's held-out log density, less that under the baseline.
        in_sample: The summed gain when nothing is held out, so in one fit to all observations.
        lags: In that fit, the predictor's coefficient at the word itself and at each word before.
        slope: Their sum.
        coefficients: That fit's coefficients by name, without those that others determine.
    """

    gains: Floats
    in_sample: float
    lags: list[Estimate]
    slope: Estimate
    coefficients: dict[str, Estimate]


class _Design(NamedTuple):
    """Some columns of a regression.

    Attributes:
        names: The name of each column.
        parts: Their values. Dense parts are centred.
        centres: [columns] What was subtracted from each column.
    """

    names: list[str]
    parts: list[Part]
    centres: Floats

    def beside(self, other: "_Design") -> "_Design":
        centres = np.r_[self.centres, other.centres]
        return _Design(self.names + other.names, self.parts + other.parts, centres)


class Regression:
    """Fits one response, such as gaze duration, on the rows where every predictor has a value.

    An observation is a word with the mean of its readers' rows. If the baseline differs between
    those rows, `trials.has_single_rows` is set, and each row is an observation by itself.

    Args:
        trials: The table of reading times. Its `terms` are those that the user adds to the
            baseline. A term is one column of numbers, or has a column for each level of a factor.
            It stores only each row's column, in `codes`, and the entry there, in `values`.
        response: The name of one of its responses.
        spillover: How many earlier words count too.
        predictors: Each predictor's value for each word.
        keep_punctuation: Whether words that end in punctuation are fitted.

    Attributes:
        selection: The rows that are used, and why the others are not.
        word_of: [observations] Each one's word.
        times: [observations] Each one's response.
        clusters: [observations] Each one's block, among the blocks that have any. The standard
            errors allow for dependence within a block.

    Raises:
        InputError: If too few words are left.
    """

    def __init__(
        self,
        trials: Trials,
        response: str,
        spillover: int,
        predictors: Mapping[str, Floats],
        *,
        keep_punctuation: bool,
    ) -> None:
        self.trials = trials
        self.response = response
        self.spillover = spillover
        self.predictors = predictors
        self.selection = Selection(trials, response, spillover, predictors, keep_punctuation)

        rows = np.flatnonzero(self.selection.is_used)
        self.word_of = trials.word_of_row[rows]
        self.times = trials.responses[response].values[rows]
        if not trials.has_single_rows:
            words, firsts, codes = np.unique(self.word_of, return_index=True, return_inverse=True)
            self.word_of = words
            self.times = np.bincount(codes, self.times) / np.bincount(codes)
            rows = rows[firsts]
        blocks = trials.words.blocks[self.word_of]
        # [observations] The blocks are dealt to the folds of the cross-validation in turn.
        self._folds = (blocks % FOLDS).astype(np.int8)
        _, self.clusters = np.unique(blocks, return_inverse=True)
        self._terms = [_without_unused_levels(term.take(rows)) for term in trials.terms]
        self._require_enough()

    @cached_property
    def words(self) -> Ints:
        """The words that are fitted, each once."""
        return np.flatnonzero(np.bincount(self.word_of))

    def require_informative(self, names: Sequence[str]) -> None:
        """Refuse a response, or a predictor among `names`, from which nothing can be learnt."""
        if self._baseline_fit.fits_exactly:
            cause = "is constant, or follows exactly from the baseline"
            raise InputError(f"the response {self.response} {cause}")
        if not self._baseline_fit.varies_outside_each(self._folds):
            extreme = self.times[np.abs(self.times - np.median(self.times)).argmax()]
            raise InputError(
                f"the response {self.response} varies only in one fold of the cross-validation: "
                f"beside its value {extreme:g}, those of the other folds are as good as constant. "
                "If that value is a mistake, leave it out with --range or --missing"
            )
        for name in names:
            values = self.predictors[name][self.word_of]
            if np.ptp(values) == 0:
                cause = f"it is {values[0]:g} for every word that is used"
                raise InputError(f"the predictor {name} is constant: {cause}")
            own = _dense_design({name: self.predictors[name]}, self.word_of)
            fit = LeastSquares(self._baseline.beside(own).parts, self.times)
            if not fit.is_kept[-1]:  # the fit drops a column that the others determine
                cause = "follows exactly from the baseline, so it can add nothing"
                raise InputError(f"the predictor {name} {cause}")
            if fit.fits_exactly:
                raise InputError(f"the predictor {name} is the response {self.response} itself")

    def fit(self, name: str, prefix: str) -> Fit:
        """Fit the baseline and one predictor, at every lag.

        Args:
            name: The predictor.
            prefix: How the names of its coefficients begin, as in `surprisal_lag1`.
        """
        design, fit = self._with_predictor(name, prefix)
        estimator = fit.clustered(self.clusters)
        coefficients = {INTERCEPT: estimator.intercept(_uncentred_means(design, fit))}
        for column in np.flatnonzero(fit.is_kept).tolist():
            # A user's column may have a name that is taken, such as `length`. It becomes `length'`.
            label = design.names[column]
            while label in coefficients:
                label += "'"
            coefficients[label] = estimator.sum_of([column])
        lag_columns = range(len(self._baseline.names), len(design.names))
        # With normal errors, n observations have a log-likelihood of -n/2 log(mean squared error),
        # plus a constant.
        error_ratio = np.mean(self._baseline_fit.residuals**2) / np.mean(fit.residuals**2)
        return Fit(
            gains=fit.held_out_densities(self._folds) - self._baseline_densities,
            in_sample=float(len(self.times) / 2 * np.log(error_ratio)),
            lags=[estimator.sum_of([column]) for column in lag_columns],
            slope=estimator.sum_of(lag_columns),
            coefficients=coefficients,
        )

    def adjusted_times(self, name: str) -> Floats:
        """Return the times without the fitted effects of the baseline and of the words before.

        These are the partial residuals of the predictor `name` at the word itself.
        """
        design, fit = self._with_predictor(name, name)
        # The predictor is the design's last part, and the word itself is its first column.
        own_values = design.parts[-1][:, 0]
        own_coefficient = fit.coefficients[len(self._baseline.names)]
        return fit.mean + fit.residuals + own_coefficient * own_values

    def predicted(self, stimuli: Trials, name: str | None, values: Floats | None) -> Floats:
        """Predict the times of another table, from one fit to all observations.

        Args:
            stimuli: That table. A factor that it lacks adds its mean effect in the fitted table.
            name: The predictor, or None for the baseline alone.
            values: [words] The predictor's value for each word of the stimuli.

        Returns:
            The fitted value for each of its rows, or NaN where a row lacks a value or a lag.

        Raises:
            InputError: If the stimuli have a level of a factor that no fitted word has.
        """
        design, fit = self._baseline, self._baseline_fit
        words = stimuli.words
        of_words = list(words.baseline_columns(self.spillover).values())
        columns = [column[stimuli.word_of_row] for column in of_words]
        stimulus_terms = {term.name: term for term in stimuli.terms}
        columns += [stimulus_terms[term.name].values for term in self._terms if not term.has_factor]
        lags = []
        if name is not None and values is not None:
            design, fit = self._with_predictor(name, name)
            finite = np.where(np.isfinite(values), values, np.nan)
            for lagged in words.with_lags(name, finite, self.spillover).values():
                lags.append(lagged[stimuli.word_of_row])

        # The coefficients are in the design's order: numbers, factors, and the predictor's lags.
        means = _uncentred_means(design, fit)
        intercept = fit.mean - means @ fit.coefficients
        times = np.full(len(stimuli.rows), intercept)
        times += np.column_stack(columns) @ fit.coefficients[: len(columns)]
        start = len(columns)
        for term in filter(lambda term: term.has_factor, self._terms):
            own = slice(start, start + len(term.levels))
            if term.name in stimulus_terms:
                times += _effects(stimulus_terms[term.name], term.levels, fit.coefficients[own])
            else:
                times += means[own] @ fit.coefficients[own]
            start = own.stop
        for lagged, coefficient in zip(lags, fit.coefficients[start:], strict=True):
            times += coefficient * lagged
        return times

    def _require_enough(self) -> None:
        # Length, frequency and the predictor count at each lag. The 2 are intercept and place.
        columns = 3 * (self.spillover + 1) + 2 + sum(len(term.levels) for term in self._terms)
        if columns > MOST_COLUMNS:
            largest = max(self._terms, key=lambda term: len(term.levels))
            cause = f"the baseline's {largest.name} has {len(largest.levels):,} levels"
            raise InputError(f"{cause}, which is past the limit of {MOST_COLUMNS:,} coefficients")
        # A factor's reference level has no coefficient.
        coefficients = columns - sum(term.has_factor for term in self._terms)
        blocks = len(np.unique(self.clusters))
        trained_on = len(self.times) - np.bincount(self._folds, minlength=FOLDS).max()
        if blocks >= FOLDS and trained_on >= _ROWS_A_COEFFICIENT * coefficients:
            return
        usable = f"{len(self.words):,} of {len(self.trials.words):,} can be used"
        found = f"{usable}, in {blocks} blocks (a block is up to {BLOCK_WORDS} words of an --item)"
        needed = f"{FOLDS} blocks and {_ROWS_A_COEFFICIENT * coefficients} words outside any fold"
        left_out = self.selection.left_out
        reasons = some((f"{reason} ({count:,})" for reason, count in left_out.items()), 9)
        raise InputError(
            f"too few words for {self.response}: {found}, and {needed} are needed. "
            f"Rows left out: {reasons}"
        )

    @cached_property
    def _baseline(self) -> _Design:
        """The built-in columns, then the user's numbers, and then the user's factors."""
        design = _dense_design(self.trials.words.baseline_columns(self.spillover), self.word_of)
        numbers = {term.name: term.values for term in self._terms if not term.has_factor}
        if numbers:
            design = design.beside(_dense_design(numbers, np.arange(len(self.times))))
        for term in filter(lambda term: term.has_factor, self._terms):
            # A row has one entry, in the column of its level.
            row_starts = np.arange(len(term.codes) + 1)
            shape = (len(term.codes), len(term.levels))
            matrix = csr_array((term.values, term.codes, row_starts), shape=shape)
            design = design.beside(_Design(term.column_names, [matrix], np.zeros(shape[1])))
        return design

    @cached_property
    def _baseline_fit(self) -> LeastSquares:
        return LeastSquares(self._baseline.parts, self.times)

    @cached_property
    def _baseline_densities(self) -> Floats:
        return self._baseline_fit.held_out_densities(self._folds)

    def _with_predictor(self, name: str, prefix: str) -> tuple[_Design, LeastSquares]:
        lags = self.trials.words.with_lags(prefix, self.predictors[name], self.spillover)
        design = self._baseline.beside(_dense_design(lags, self.word_of))
        return design, LeastSquares(design.parts, self.times)


def _dense_design(columns: Mapping[str, Floats], rows: Ints) -> _Design:
    matrix = np.empty((len(rows), len(columns)))
    centres = np.empty(len(columns))
    for place, values in enumerate(columns.values()):
        chosen = values[rows]
        centres[place] = chosen.mean()
        matrix[:, place] = chosen - centres[place]
    return _Design(list(columns), [matrix], centres)


def _uncentred_means(design: _Design, fit: LeastSquares) -> Floats:
    """Return each column's mean before any centring. The `fit` saw only the centred columns."""
    return design.centres + fit.column_means


def _without_unused_levels(term: Term) -> Term:
    is_used: Bools = np.bincount(term.codes, minlength=len(term.levels)) > 0
    if is_used.all() or not is_used.any():  # a term without rows keeps its levels
        return term
    levels = [level for level, used in zip(term.levels, is_used, strict=True) if used]
    new_code_of = np.cumsum(is_used) - 1
    return Term(term.name, term.values, new_code_of[term.codes], levels)


def _effects(term: Term, fitted_levels: list[str], coefficients: Floats) -> Floats:
    """Return what a factor adds to each row of the stimuli.

    That is the coefficient of the row's level times the row's value. The value is 1 for a plain
    factor, the length for a term such as `pos:length`, and NaN if the row has an empty cell.
    """
    by_level = dict(zip(fitted_levels, coefficients, strict=True))
    occurring = [term.levels[code] for code in np.unique(term.codes[~np.isnan(term.values)])]
    unknown = [level for level in occurring if level not in by_level]
    if unknown:
        cause = f"the table of --predict has the {term.name} {some(map(repr, unknown))}"
        raise InputError(f"{cause}, which no fitted word has; those have {some(fitted_levels)}")
    of_levels = np.array([by_level.get(level, np.nan) for level in term.levels])
    return of_levels[term.codes] * term.values
