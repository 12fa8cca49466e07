"""Permutation tests over orders, and bootstrap intervals over language families.

A profile is one model's [folds, orders] values. Folds are not independent evidence about orders, so every draw
applies to all folds alike, and its statistic is the mean score over them.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.typology.permuted import PermutedScores
from hf_synlm.typology.relabelling import relabellings
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.votes import Tally

SIGNIFICANT = 0.05
SHUFFLES = 50_000
RESAMPLES = 2_000
_SEED = 0
_CELLS_AT_ONCE = 50_000
_TIE = 1e-10


class Test(NamedTuple):
    """`least` is the share of the maps that leave the score as it is, whatever the model: no p can be smaller."""

    p_values: Floats
    least: float


def relabelled(targets: Targets, profiles: Sequence[Floats]) -> dict[str, Test]:
    """How often each profile scores at least as high with the switches relabelled."""
    return _relabelled(targets, profiles, lambda scores: scores)


def relabelled_difference(targets: Targets, first: Sequence[Floats], second: Sequence[Floats]) -> dict[str, Test]:
    """Two-sided: how often each pair's scores differ at least as much, with one relabelling applied to both."""
    return _relabelled(targets, [*first, *second], lambda scores: np.abs(np.subtract(*np.split(scores, 2, axis=1))))


def _relabelled(targets: Targets, profiles: Sequence[Floats], statistic: Callable[[Floats], Floats]) -> dict[str, Test]:
    observed = {metric: statistic(values) for metric, values in targets.mean_scores(profiles).items()}
    as_high, defined = ({metric: np.zeros(own.shape[1]) for metric, own in observed.items()} for _ in range(2))
    unchanged, count = dict.fromkeys(observed, 0), 0
    scorer = PermutedScores(targets, profiles)
    for maps in relabellings(targets.sizes):
        count += len(maps)
        for metric, values in scorer.under(maps, share_groups=True).items():
            drawn = statistic(values)
            as_high[metric] += np.count_nonzero(drawn >= observed[metric] - _TIE, axis=0)
            defined[metric] += len(maps) - np.count_nonzero(np.isnan(drawn), axis=0)
            unchanged[metric] += targets.count_unchanged(metric, maps)
    return {
        metric: Test(
            np.where(np.isnan(own[0]), np.nan, as_high[metric] / defined[metric].clip(1)), unchanged[metric] / count
        )
        for metric, own in observed.items()
    }


def shuffled(targets: Targets, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """How often each profile scores at least as high with the orders shuffled, as if they were exchangeable."""
    observed, scorer = targets.mean_scores(profiles), PermutedScores(targets, profiles)
    lower = {metric: np.zeros(len(profiles)) for metric in observed}
    for shuffles in _shuffles(profiles[0].shape[1]):
        for metric, values in scorer.under(shuffles).items():
            lower[metric] += np.count_nonzero(values < observed[metric] - _TIE, axis=0)
    return {
        metric: np.where(np.isnan(observed[metric][0]), np.nan, (SHUFFLES + 1 - count) / (SHUFFLES + 1))
        for metric, count in lower.items()
    }


def _shuffles(orders: int) -> Iterator[Ints]:
    random, step = np.random.RandomState(_SEED), max(1, _CELLS_AT_ONCE // orders)
    for start in range(0, SHUFFLES, step):
        yield random.random_sample((min(step, SHUFFLES - start), orders)).argsort(1)


def holm(uncorrected: Floats) -> Floats:
    tested = np.argsort(uncorrected)[: (~np.isnan(uncorrected)).sum()]
    corrected = np.full(len(uncorrected), np.nan)
    corrected[tested] = np.maximum.accumulate(uncorrected[tested] * np.arange(len(tested), 0, -1)).clip(max=1)
    return corrected


def is_testable(test: Test) -> bool:
    """Whether any model could be significant after Holm's correction over the test's models."""
    return bool(test.least * np.count_nonzero(~np.isnan(test.p_values)) < SIGNIFICANT)


def bootstrap(targets: Targets, tally: Tally, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """[resamples, profiles] scores, with the families drawn with replacement."""
    families = len(tally.votes)
    counts = np.random.RandomState(_SEED).multinomial(families, np.full(families, 1 / families), RESAMPLES)
    return targets.resampled(tally, counts.astype(float)).mean_scores(profiles)


def interval(draws: Floats) -> Floats:
    """The middle 95% of the draws in which the score is defined."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a score that is never defined
        return np.nanpercentile(draws, [2.5, 97.5], axis=0)
