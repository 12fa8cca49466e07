"""Confidence intervals of an accuracy, and of the mean of several suites' accuracies."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from hf_synlm.arrays import Floats, Ints
from hf_synlm.intervals import CONFIDENCE

_Z = float(ndtri((1 + CONFIDENCE) / 2))  # the normal quantile, 1.96


class Interval(NamedTuple):
    """The two ends of a 95% confidence interval, or of each of many."""

    low: Floats
    high: Floats


def wilson_interval(correct: Ints, items: Ints) -> Interval:
    """Return Wilson's (1927) score interval of each accuracy `correct / items`."""
    centre = (correct + _Z**2 / 2) / (items + _Z**2)
    margin = _Z * np.sqrt(correct * (items - correct) / items + _Z**2 / 4) / (items + _Z**2)
    # The formula gives 0 and 1 at the extremes too, but only up to rounding.
    low = np.where(correct == 0, 0, centre - margin)
    return Interval(low, np.where(correct == items, 1, centre + margin))


def mean_interval(correct: Ints, items: Ints) -> Interval:
    """Return the interval of the mean accuracy of some suites, which all weigh the same.

    Each end is the further one of two intervals, since either alone covers the true mean in
    under 90% of cases when suites are as small as 5 items. One adds the suites' Wilson margins in
    quadrature (Zou, Huang and Zhang 2009), and fails with many accurate suites. The other is
    Price and Bonett's (2004), which shares two right and two wrong items among the suites, and
    fails when one small suite decides the mean.

    Args:
        correct: [..., suites] The number of items that are right.
        items: [suites] The number of items.
    """
    suites = len(items)
    accuracies = correct / items
    mean = accuracies.mean(axis=-1)
    each = wilson_interval(correct, items)
    low = mean - np.linalg.norm(accuracies - each.low, axis=-1) / suites
    high = mean + np.linalg.norm(each.high - accuracies, axis=-1) / suites

    adjusted = (correct + 2 / suites) / (items + 4 / suites)
    # Dividing by one less than the items keeps a small suite's variance from being too low.
    variances = adjusted * (1 - adjusted) / np.maximum(items - 1, 1)
    margin = _Z * np.sqrt(variances.sum(axis=-1)) / suites
    low = np.minimum(low, adjusted.mean(axis=-1) - margin)
    high = np.maximum(high, adjusted.mean(axis=-1) + margin)
    return Interval(low.clip(min=0), high.clip(max=1))
