"""Tests by relabelling the switches, and bootstrap intervals over language families.

A profile is one model's [folds, orders] values. Folds are not independent evidence about orders, so every draw
applies to all folds alike, and its statistic is the mean score over them.
"""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.intervals import SIGNIFICANT
from hf_synlm.typology.relabelling import PermutedScores, relabellings
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.votes import Tally

RESAMPLES = 2_000
_SEED = 0
_TIE = 1e-10


class Test(NamedTuple):
    """The test of one score for several models. A model is significant just where its score is above its threshold.

    `is_testable` is false where no relabelling of these models would make any of them significant.
    """

    p_values: Floats
    p_corrected: Floats
    thresholds: Floats
    is_testable: bool


def relabelled(targets: Targets, profiles: Sequence[Floats]) -> dict[str, Test]:
    """How often each profile scores at least as high with the switches relabelled."""
    observed, drawn = targets.mean_scores(profiles), relabelled_scores(targets, profiles)
    return {metric: step_down(observed[metric][0], drawn[metric]) for metric in observed}


def relabelled_difference(targets: Targets, first: Floats, second: Floats) -> dict[str, Test]:
    """Two-sided: how often two profiles' scores differ at least as much, with one relabelling applied to both."""
    observed, drawn = (
        targets.mean_scores([first, second]),
        relabelled_scores(targets, [first, second]),
    )
    return {
        metric: step_down(abs(np.diff(observed[metric][0])), abs(np.diff(drawn[metric])))
        for metric in observed
    }


def relabelled_scores(targets: Targets, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """[relabellings, profiles]: the scores under every relabelling."""
    scorer = PermutedScores(targets, profiles)
    chunks = [scorer.under(maps) for maps in relabellings(targets.symmetries)]
    return {
        metric: np.concatenate([chunk.pop(metric) for chunk in chunks]) for metric in targets.values
    }


def step_down(observed: Floats, drawn: Floats) -> Test:
    """Westfall and Young's correction, from each model's score and its [relabellings, models] scores.

    One relabelling serves all models, so models that resemble each other cost little more than one.
    """
    p_values, corrected, thresholds = np.full((3, len(observed)), np.nan)
    models = np.flatnonzero(~np.isnan(observed))
    if not len(models):
        return Test(p_values, corrected, thresholds, False)
    drawn_p = {}
    for model in models:
        p_values[model], drawn_p[model] = _p_values(observed[model], drawn[:, model])
    models = models[np.argsort(p_values[models], kind="stable")]

    # Row i holds each relabelling's least p over the i-th best model and those after it.
    least_p = np.minimum.accumulate([drawn_p[model] for model in models[::-1]])[::-1]
    shares = (least_p <= p_values[models, None]).mean(1)
    corrected[models] = np.maximum.accumulate(np.maximum(shares, p_values[models]))

    # The step at which the procedure stops sets the p that every model had to be under.
    last_step = min(int((corrected < SIGNIFICANT).sum()), len(models) - 1)
    level = min(np.quantile(least_p[last_step], SIGNIFICANT, method="inverted_cdf"), SIGNIFICANT)
    for model in models:
        thresholds[model] = np.nanmax(drawn[drawn_p[model] >= level, model])

    # Even a model that scores best of all ties with this share of the relabellings.
    smallest_attainable_p = np.mean(least_p[0] == least_p[0].min())
    return Test(p_values, corrected, thresholds, bool(smallest_attainable_p < SIGNIFICANT))


def _p_values(observed: float, drawn: Floats) -> tuple[float, Floats]:
    """The p of the observed score, and of each drawn one: the share of defined draws that are at least as high."""
    ascending = np.argsort(drawn)[: np.count_nonzero(~np.isnan(drawn))]
    scores, drawn_p = drawn[ascending], np.ones(len(drawn))
    drawn_p[ascending] = (len(scores) - scores.searchsorted(scores - _TIE)) / len(scores)
    return (len(scores) - scores.searchsorted(observed - _TIE)) / len(scores), drawn_p


def bootstrap(targets: Targets, tally: Tally, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """[resamples, profiles] scores, with the families drawn with replacement."""
    families = len(tally.votes)
    counts = np.random.RandomState(_SEED).multinomial(
        families, np.full(families, 1 / families), RESAMPLES
    )
    return targets.resampled(tally, counts.astype(float)).mean_scores(profiles)


def interval(draws: Floats) -> Floats:
    """The middle 95% of the draws in which the score is defined."""
    with warnings.catch_warnings(
        action="ignore", category=RuntimeWarning
    ):  # a score that is never defined
        return np.nanpercentile(draws, [2.5, 97.5], axis=0)
