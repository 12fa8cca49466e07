"""Significance tests by relabelling the switches, and bootstrap intervals over language families.

A profile is one model's [folds, orders] costs. Folds are not independent evidence about the orders.
So each relabelling or resample applies to all folds alike, and its statistic is their mean score.
A relabelling renames the orders by swapping switches and their values, as `relabelling` explains.
A metric scores how well the costs match the targets, such as the orders' frequencies in the world.
"""

import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.intervals import SIGNIFICANT
from hf_synlm.typology.relabelling import PermutedScores, relabellings
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.votes import Tally

RESAMPLES = 2_000
_SEED = 0
# Two scores that differ by less than this are tied.
_TIE = 1e-10


class Test(NamedTuple):
    """The test of one metric for several models.

    Attributes:
        p_values: [models] The share of relabellings that score at least as high.
        p_corrected: [models] The p-values, corrected for the number of models.
        thresholds: [models] A model is significant if and only if its score is above this.
        is_testable: False if so few relabellings differ that even the best score would not be
            significant.
    """

    p_values: Floats
    p_corrected: Floats
    thresholds: Floats
    is_testable: bool


def relabelled(targets: Targets, profiles: Sequence[Floats]) -> dict[str, Test]:
    """Test, for each metric of `targets`, whether the `profiles` score higher than by chance."""
    observed = targets.mean_scores(profiles)
    drawn = relabelled_scores(targets, profiles)
    # Each metric's `observed` is [1, profiles]. Only resampled targets would give more rows.
    return {metric: step_down(observed[metric][0], drawn[metric]) for metric in observed}


def relabelled_difference(targets: Targets, first: Floats, second: Floats) -> dict[str, Test]:
    """Test, for each metric of `targets`, whether the profiles `first` and `second` score alike.

    The test is two-sided. Its p-value is the share of relabellings, each applied to both profiles,
    under which their scores differ at least as much as they really do.
    """
    observed = targets.mean_scores([first, second])
    drawn = relabelled_scores(targets, [first, second])
    # The last axis has the two profiles. Their difference is tested like one model's score.
    return {
        metric: step_down(abs(np.diff(observed[metric][0])), abs(np.diff(drawn[metric])))
        for metric in observed
    }


def relabelled_scores(targets: Targets, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """Return the [relabellings, profiles] scores of the `profiles`, by metric of `targets`."""
    scorer = PermutedScores(targets, profiles)
    chunks = [scorer.under(batch) for batch in relabellings(targets.symmetries)]
    # Popping frees each metric's pieces as soon as they are joined.
    return {
        metric: np.concatenate([chunk.pop(metric) for chunk in chunks]) for metric in targets.values
    }


def step_down(observed: Floats, drawn: Floats) -> Test:
    """Compute p-values, and correct them by Westfall and Young's step-down method.

    Each relabelling is applied to all the models at once. So models that resemble each other need
    little more correction than one model does, where Holm's method would be far too strict.

    Args:
        observed: [models] Each model's score. A model whose score is NaN is not tested.
        drawn: [relabellings, models] The scores under each relabelling.
    """
    p_values, corrected, thresholds = np.full((3, len(observed)), np.nan)
    models = np.flatnonzero(~np.isnan(observed))
    if not len(models):
        return Test(p_values, corrected, thresholds, False)
    drawn_p = {}  # by model, the [relabellings] p-values of its drawn scores
    for model in models:
        p_values[model], drawn_p[model] = _p_values(observed[model], drawn[:, model])
    models = models[np.argsort(p_values[models], kind="stable")]

    # Row i holds each relabelling's least p-value over the i-th best model and those after it.
    least_p = np.minimum.accumulate([drawn_p[model] for model in models[::-1]])[::-1]
    share_as_low = (least_p <= p_values[models, None]).mean(1)
    # A corrected p-value is never below the plain one, nor below that of a better model.
    corrected[models] = np.maximum.accumulate(np.maximum(share_as_low, p_values[models]))

    # The step at which the procedure stops sets the p-value that every model had to be under.
    last_step = min(int((corrected < SIGNIFICANT).sum()), len(models) - 1)
    level = min(np.quantile(least_p[last_step], SIGNIFICANT, method="inverted_cdf"), SIGNIFICANT)
    # A model must beat the highest of its drawn scores whose p-value is not under that level.
    for model in models:
        thresholds[model] = np.nanmax(drawn[drawn_p[model] >= level, model])

    # Even a model that scores best of all ties with this share of the relabellings.
    smallest_attainable_p = np.mean(least_p[0] == least_p[0].min())
    return Test(p_values, corrected, thresholds, bool(smallest_attainable_p < SIGNIFICANT))


def _p_values(observed: float, drawn: Floats) -> tuple[float, Floats]:
    """Return the p-value of the observed score, and that of each drawn score.

    A score's p-value is the share of the draws that are at least as high. Draws that are NaN do not
    count, and have the p-value 1 themselves.
    """
    count = np.count_nonzero(~np.isnan(drawn))
    ascending = np.argsort(drawn)[:count]  # NaN sorts last
    scores = drawn[ascending]
    drawn_p = np.ones(len(drawn))
    drawn_p[ascending] = (count - scores.searchsorted(scores - _TIE)) / count
    observed_p = (count - scores.searchsorted(observed - _TIE)) / count
    return observed_p, drawn_p


def bootstrap(targets: Targets, tally: Tally, profiles: Sequence[Floats]) -> dict[str, Floats]:
    """Score the profiles again and again, with the language families drawn with replacement.

    Args:
        targets: What the costs are compared with.
        tally: How much each language family counts towards the frequency of each order.
        profiles: Each model's [folds, orders] costs.

    Returns:
        For each metric that depends on the languages, the [resamples, profiles] scores.
    """
    return targets.resampled(tally, _family_counts(len(tally.votes))).mean_scores(profiles)


@lru_cache(maxsize=2)
def _family_counts(families: int) -> Floats:
    """Return how often each family is drawn, as [resamples, families]. All tests share these."""
    random = np.random.RandomState(_SEED)
    counts = random.multinomial(families, np.full(families, 1 / families), RESAMPLES).astype(float)
    counts.flags.writeable = False
    return counts


def interval(draws: Floats) -> Floats:
    """Return the ends of the middle 95% of the `draws` along their first axis. NaN is ignored."""
    # NumPy would warn of a score that is undefined in every draw.
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return np.nanpercentile(draws, [2.5, 97.5], axis=0)
