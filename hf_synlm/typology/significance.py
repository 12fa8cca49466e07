"""Permutation tests over orders, and bootstrap intervals over language families.

A profile is one model's [folds, orders] values. Folds are not independent evidence about orders, so every draw
applies to all folds alike, and its statistic is the mean score over them.
"""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from hf_synlm.arrays import Floats, offsets_of
from hf_synlm.typology.scores import Targets, standardised
from hf_synlm.typology.votes import Tally

SHUFFLES = 50_000
RESAMPLES = 2_000
_SEED = 0
_CELLS_AT_ONCE = 200_000
_TIE = 1e-9


def mean_scores(targets: Targets, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """[versions, profiles]."""
    starts, folds = offsets_of([len(profile) for profile in profiles])[:-1], [len(profile) for profile in profiles]
    scores = targets.score(np.concatenate(profiles))
    return {metric: np.add.reduceat(values, starts, axis=1) / folds for metric, values in scores.items()}


def _chunks(draws: int, orders: int) -> Iterator[int]:
    step = max(1, _CELLS_AT_ONCE // orders)
    return (min(step, draws - start) for start in range(0, draws, step))


def p_values(targets: Targets, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """How often shuffled orders score at least as high as the true ones."""
    random, orders = np.random.RandomState(_SEED), profiles[0].shape[1]
    observed = mean_scores(targets, profiles)
    as_high = {metric: np.ones(len(profiles)) for metric in observed}
    for count in _chunks(SHUFFLES, orders):
        shuffled = targets.shuffled(random.random_sample((count, orders)).argsort(1))
        for metric, values in mean_scores(shuffled, profiles).items():
            as_high[metric] += (~(values < observed[metric] - _TIE)).sum(0)
    return {
        metric: np.where(np.isnan(observed[metric][0]), np.nan, count / (SHUFFLES + 1))
        for metric, count in as_high.items()
    }


def holm(uncorrected: Floats) -> Floats:
    tested = np.argsort(uncorrected)[: (~np.isnan(uncorrected)).sum()]
    corrected = np.full(len(uncorrected), np.nan)
    corrected[tested] = np.maximum.accumulate(uncorrected[tested] * np.arange(len(tested), 0, -1)).clip(max=1)
    return corrected


def bootstrap(targets: Targets, tally: Tally, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """[resamples, profiles] scores, with the families drawn with replacement."""
    families = len(tally.votes)
    counts = np.random.RandomState(_SEED).multinomial(families, np.full(families, 1 / families), RESAMPLES)
    return mean_scores(targets.resampled(tally, counts.astype(float)), profiles)


def interval(draws: Floats) -> Floats:
    """The middle 95% of the draws in which the score is defined."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a score that is never defined
        return np.nanpercentile(draws, [2.5, 97.5], axis=0)


def paired_p_values(targets: Targets, first: Floats, second: Floats) -> dict[str, float]:
    """Two-sided: how often the scores differ as much when the two models trade a random half of the orders.

    Each fold is standardised first, which changes no score and puts the models on one scale.
    """
    random, (folds, orders) = np.random.RandomState(_SEED), first.shape
    first, second = standardised(first), standardised(second)

    def differences(traded: np.ndarray) -> dict[str, Floats]:
        sides = np.stack([np.where(traded[:, None], second, first), np.where(traded[:, None], first, second)])
        scores = targets.score(sides.reshape(-1, orders))
        return {metric: np.abs(np.subtract(*values.reshape(2, -1, folds).mean(2))) for metric, values in scores.items()}

    observed = differences(np.zeros((1, orders), bool))
    as_far = dict.fromkeys(observed, 1)
    for count in _chunks(SHUFFLES, orders * folds):
        for metric, values in differences(random.random_sample((count, orders)) < 0.5).items():
            as_far[metric] += int((~(values < observed[metric] - _TIE)).sum())
    return {
        metric: np.nan if np.isnan(observed[metric][0]) else count / (SHUFFLES + 1) for metric, count in as_far.items()
    }
