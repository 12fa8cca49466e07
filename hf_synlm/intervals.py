"""Student's confidence interval and t test, Holm's correction, and the way to print a p-value.

Every study and command takes these from here, so that they all agree.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from hf_synlm.arrays import Floats, Ints

CONFIDENCE = 0.95
SIGNIFICANT = 0.05  # a p-value below this counts as significant
_SMALLEST_PRINTED_P = 0.001
# Adding the same surprisals in another order changes their sum by less than this.
_ROUNDING = 1e-9


class Estimate(NamedTuple):
    """An estimate with its standard error, from which Student's interval and t test follow.

    Where the standard error is NaN, so are the interval and the p-values.

    Attributes:
        mean: The estimate itself.
        error: Its standard error.
        freedom: The degrees of freedom of that error.
    """

    mean: float
    error: float
    freedom: float

    @property
    def margin(self) -> float:
        """Half the width of the 95% confidence interval."""
        return float(stdtrit(self.freedom, (1 + CONFIDENCE) / 2)) * self.error

    @property
    def low(self) -> float:
        """The lower end of the 95% confidence interval."""
        return self.mean - self.margin

    @property
    def high(self) -> float:
        """The upper end of the 95% confidence interval."""
        return self.mean + self.margin

    @property
    def t(self) -> float:
        """Student's t statistic, which is the estimate in standard errors."""
        if self.error == 0:
            return 0.0 if self.mean == 0 else math.copysign(math.inf, self.mean)
        return self.mean / self.error

    @property
    def p_value(self) -> float:
        """The two-sided p-value of the test that the true value is 0."""
        return float(2 * stdtr(self.freedom, -abs(self.t)))

    @property
    def p_above_zero(self) -> float:
        """The one-sided p-value, which is small only if the true value is above 0."""
        return float(stdtr(self.freedom, -self.t))


def student_mean(values: Floats, overlap: float = 0, rounding: float = _ROUNDING) -> Estimate:
    """Estimate the mean of some values. On paired differences this is the paired t test.

    One value, or several equal ones, cannot show how much the mean would vary, and so get a
    standard error of NaN. Several values that are all 0 get 0 instead, and a p-value of 1.

    Args:
        values: One value for each item, reader or fold.
        overlap: For folds that share training data, the size of a test set over that of a
            training set. It widens the interval as in Nadeau and Bengio (2003), who multiply
            the variance of k values by 1/k + overlap in place of 1/k.
        rounding: Values that differ by no more than this count as equal.

    Returns:
        The mean, with its standard error.
    """
    count = len(values)
    mean = float(np.mean(values))
    if count < 2:
        return Estimate(mean, math.nan, 0)
    if np.ptp(values) <= rounding:
        return _without_variation(mean, count - 1, rounding)
    variance = np.var(values, ddof=1) * (1 / count + overlap)
    return Estimate(mean, math.sqrt(variance), count - 1)


def clustered_mean(values: Floats, clusters: Ints, rounding: float = _ROUNDING) -> Estimate:
    """Estimate the mean of values that may be correlated within a cluster, but not between two.

    With G clusters and n values, the variance of the mean is G / (G - 1) times the sum over the
    clusters of (a cluster's sum of centred values / n)², on G - 1 degrees of freedom.

    Args:
        values: [n] values.
        clusters: [n] whole numbers from 0 up, which give each value's cluster.
        rounding: A standard error of no more than this is treated as `student_mean` treats
            equal values.

    Returns:
        The mean, with its standard error.
    """
    mean = float(np.mean(values))
    count = int(np.count_nonzero(np.bincount(clusters)))
    if count < 2:
        return Estimate(mean, math.nan, 0)
    sums = np.bincount(clusters, values - mean)
    error = math.sqrt(count / (count - 1) * np.sum(sums**2)) / len(values)
    if error <= rounding:
        return _without_variation(mean, count - 1, rounding)
    return Estimate(mean, error, count - 1)


def _without_variation(mean: float, freedom: int, rounding: float) -> Estimate:
    """Return exactly 0 if the values are all 0, and otherwise the mean with an unknown error."""
    if abs(mean) <= rounding:
        return Estimate(0.0, 0.0, freedom)
    return Estimate(mean, math.nan, freedom)


def holm(p_values: Floats) -> Floats:
    """Correct p-values for their number, by Holm's (1979) step-down method.

    Args:
        p_values: One for each test. NaN is a test that was not made, and does not count.

    Returns:
        The corrected p-values, in the same order.
    """
    p_values = np.asarray(p_values, float)
    count = np.count_nonzero(~np.isnan(p_values))
    ascending = np.argsort(p_values)[:count]  # NaN sorts last
    multiplied = p_values[ascending] * np.arange(count, 0, -1)
    corrected = np.full(len(p_values), np.nan)
    corrected[ascending] = np.maximum.accumulate(multiplied).clip(max=1)
    return corrected


def p_text(p_value: float) -> str:
    """Return a `p_value` as a table's cell: `0.042`, `<0.001`, or a dash for NaN."""
    if math.isnan(p_value):
        return "–"
    if p_value < _SMALLEST_PRINTED_P:
        return f"<{_SMALLEST_PRINTED_P}"
    return f"{p_value:.3f}"


def p_phrase(p_value: float) -> str:
    """Return a `p_value` as it stands in a sentence: `p = 0.042` or `p < 0.001`."""
    if p_value < _SMALLEST_PRINTED_P:
        return f"p < {_SMALLEST_PRINTED_P}"
    return f"p = {p_text(p_value)}"
