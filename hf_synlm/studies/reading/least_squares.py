"""Least squares from the sums of the columns' products, so that a factor needs no dense columns.

The design is the matrix of predictors. A factor, such as the reader, has a column of 0 and 1 there
for each of its levels. With 180 readers and a million rows, that would take 1.4 GB as a dense
matrix. As a sparse one it takes 12 MB, and the sums of products are a square of 180 by 180.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.intervals import Estimate

# A column follows from others if they leave less than this share of its variance.
_NOTHING_LEFT = 1e-8
# Added to the diagonal of a correlation matrix. Where columns follow from others, this picks the
# smallest of the equally good fits, and it is too small to change any other.
_RIDGE = 1e-10

# Some columns of the design: [rows, columns], as a dense array or a sparse one.
Part = Any


class Moments(NamedTuple):
    """What least squares needs to know of some rows. The response is the last column.

    Attributes:
        rows: The number of rows.
        sums: [columns + 1] The sum of each column.
        products: [columns + 1, columns + 1] The sums of the products of each two.
    """

    rows: int
    sums: Floats
    products: Floats

    @classmethod
    def of(cls, parts: Sequence[Part]) -> "Moments":
        """Return the moments of the columns that these parts have side by side."""
        products = np.block([[_dense(left.T @ right) for right in parts] for left in parts])
        ones = np.ones(parts[0].shape[0])
        return cls(len(ones), np.concatenate([ones @ part for part in parts]), products)

    def without(self, others: "Moments") -> "Moments":
        """Return the moments that are left when the rows of `others` are taken out of these."""
        sums = self.sums - others.sums
        return Moments(self.rows - others.rows, sums, self.products - others.products)

    def correlations(self) -> tuple[Floats, Floats]:
        """Return the columns' correlations and spreads.

        A spread is the root of a column's centred sum of squares. Equations in correlations stay
        well conditioned whatever the columns' units, and the spreads bring those units back. A
        constant column has an infinite spread, and so a correlation of 0 even with itself.
        """
        centred = self.products - np.outer(self.sums, self.sums / self.rows)
        squares = np.diag(centred)
        # Centring leaves a constant column with rounding errors, which grow with its values.
        varies = squares > _NOTHING_LEFT * np.diag(self.products)
        spreads = np.sqrt(np.where(varies, squares, np.inf))
        return centred / np.outer(spreads, spreads), spreads


class LeastSquares:
    """A linear regression with an intercept.

    Args:
        parts: The [rows, columns] design in parts, which stand side by side. The dense ones
            should be centred, so that their products lose no digits.
        response: [rows] The values to fit.

    Attributes:
        mean: The response's mean.
        column_means: [columns] The mean of each column as it was given.
        is_kept: [columns] Those that earlier columns do not determine. Only they get coefficients.
        fits_exactly: Whether the columns determine the response.
    """

    def __init__(self, parts: Sequence[Part], response: Floats) -> None:
        self._parts = list(parts)
        self.mean = float(response.mean())
        self._response = response - self.mean
        self._moments = Moments.of([*self._parts, self._response[:, None]])
        self._correlations, self._spreads = self._moments.correlations()
        is_independent = _independent(self._correlations)
        self.is_kept: Bools = is_independent[:-1]
        self.fits_exactly = not is_independent[-1]
        self.column_means: Floats = self._moments.sums[:-1] / self._moments.rows

    @cached_property
    def coefficients(self) -> Floats:
        """[columns] The coefficients of the fit to all rows, with 0 for those not kept."""
        kept = np.flatnonzero(self.is_kept)
        standardised = np.linalg.solve(self._kept_correlations, self._correlations[kept, -1])
        coefficients = np.zeros(len(self.is_kept))
        coefficients[kept] = standardised * self._spreads[-1] / self._spreads[kept]
        return coefficients

    @cached_property
    def residuals(self) -> Floats:
        """[rows] The errors of the fit to all rows."""
        errors = self._response - _times(self._parts, self.coefficients)
        return errors - errors.mean()

    def varies_outside_each(self, folds: Ints) -> bool:
        """Return whether the response still varies when any one of the `folds` is held out.

        `held_out_densities` needs that. One huge value can also make it false, as the differences
        between the others are then lost in rounding.
        """
        for fold in np.unique(folds):
            training = self._response[folds != fold]
            # The factor 2 keeps clear of the limit at which `correlations` sees a constant.
            if training.var() <= 2 * _NOTHING_LEFT * np.mean(training**2):
                return False
        return True

    def held_out_densities(self, folds: Ints) -> Floats:
        """Return each row's log density under a fit to the rows of the other `folds`.

        The errors are taken as normal, with the training rows' mean squared error as variance. A
        factor's level that the training rows lack gets the mean effect of the other levels. A fold
        is cheap, since its training moments are those of all rows less its own.
        """
        densities = np.empty(len(folds))
        for fold in np.unique(folds):
            rows = np.flatnonzero(folds == fold)
            parts = [part[rows] if issparse(part) else part.take(rows, 0) for part in self._parts]
            response = self._response[rows]
            training = self._moments.without(Moments.of([*parts, response[:, None]]))
            correlations, spreads = training.correlations()
            design = correlations[:-1, :-1] + _RIDGE * np.eye(len(spreads) - 1)
            standardised = np.linalg.solve(design, correlations[:-1, -1])
            r_squared = standardised @ correlations[:-1, -1]
            unexplained = max(1 - r_squared, _NOTHING_LEFT)  # a variance of 0 has no density
            variance = unexplained * spreads[-1] ** 2 / training.rows
            coefficients = standardised * spreads[-1] / spreads[:-1]
            means = training.sums / training.rows
            # The intercept makes the fit pass through the training rows' means.
            errors = response - means[-1] - _times(parts, coefficients) + means[:-1] @ coefficients
            densities[rows] = -(np.log(2 * np.pi * variance) + errors**2 / variance) / 2
        return densities

    def clustered(self, clusters: Ints) -> "ClusteredErrors":
        """Return the standard errors that allow for correlation within clusters.

        Args:
            clusters: [rows] Each row's cluster. They are numbered from 0, with no gaps.
        """
        rows = len(clusters)
        # [clusters, rows] Each row's residual stands in its own cluster, and all else is 0.
        weighted = csr_array((self.residuals, (clusters, np.arange(rows))))
        totals = weighted.sum(axis=1)
        # [clusters, columns] Each cluster's sum of residual times centred column.
        scores = np.hstack([_dense(weighted @ part) for part in self._parts])
        scores -= np.outer(totals, self.column_means)

        kept = np.flatnonzero(self.is_kept)
        spreads = self._spreads[kept]
        # A cluster moves the coefficients by (XᵀX)⁻¹ times its scores. For the centred design X,
        # XᵀX is the correlations, with each row and each column multiplied by its spread.
        standardised = np.linalg.solve(self._kept_correlations, (scores[:, kept] / spreads).T)
        influences = scores  # reused, as it may be large
        influences[:] = 0
        influences[:, kept] = standardised.T / spreads
        count = len(totals)
        parameters = len(kept) + 1  # with the intercept
        correction = count / (count - 1) * (rows - 1) / (rows - parameters)  # as in Stata
        return ClusteredErrors(self, influences, totals / rows, correction)

    @property
    def _kept_correlations(self) -> Floats:
        kept = np.flatnonzero(self.is_kept)
        return self._correlations[np.ix_(kept, kept)]


class ClusteredErrors(NamedTuple):
    """The sandwich estimator of Liang and Zeger (1986), with Stata's correction for few clusters.

    Attributes:
        fit: The regression.
        influences: [clusters, columns] How much each cluster moves each coefficient.
        influences_on_mean: [clusters] How much each moves the response's mean.
        correction: The factor by which every variance is multiplied.
    """

    fit: LeastSquares
    influences: Floats
    influences_on_mean: Floats
    correction: float

    def sum_of(self, columns: Sequence[int]) -> Estimate:
        """Estimate the sum of some columns' coefficients, or the coefficient of one column."""
        total = self.fit.coefficients[list(columns)].sum()
        return self._estimate(total, self.influences[:, list(columns)].sum(axis=1))

    def intercept(self, means: Floats) -> Estimate:
        """Estimate the intercept, from the [columns] `means` before the caller centred them."""
        intercept = self.fit.mean - float(means @ self.fit.coefficients)
        return self._estimate(intercept, self.influences_on_mean - self.influences @ means)

    def _estimate(self, value: float, influences: Floats) -> Estimate:
        error = np.sqrt(self.correction * np.sum(influences**2))
        return Estimate(float(value), float(error), len(influences) - 1)


def _dense(matrix: Part) -> Floats:
    return np.asarray(matrix.toarray() if issparse(matrix) else matrix)


def _times(parts: Sequence[Part], coefficients: Floats) -> Floats:
    """Multiply the design by a vector of coefficients."""
    edges = np.cumsum([part.shape[1] for part in parts])[:-1]
    pieces = zip(parts, np.split(coefficients, edges), strict=True)
    return np.asarray(sum(part @ piece for part, piece in pieces))


def _independent(correlations: Floats) -> Bools:
    """Mark the columns that the columns before them do not determine.

    The first half is settled first. The second is then judged by what the first leaves of it,
    which is the Schur complement.
    """
    if len(correlations) == 1:
        return correlations[0] > _NOTHING_LEFT
    half = len(correlations) // 2
    first = _independent(correlations[:half, :half])
    kept = np.flatnonzero(first)
    across = correlations[kept, half:]
    explained = across.T @ np.linalg.solve(correlations[np.ix_(kept, kept)], across)
    return np.r_[first, _independent(correlations[half:, half:] - explained)]
