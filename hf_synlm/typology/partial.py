"""Typology scores with a measure of the corpora, such as dependency length, partialled out.

They show how much of a model's agreement with typology is left once that measure is accounted for.
The measure is called the control, as in a regression.
"""

import numpy as np
import pandas as pd

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.typology.assessment import Assessment, summary
from hf_synlm.typology.perplexities import CORPUS_COLUMNS
from hf_synlm.typology.scores import (
    FEWEST_POINTS,
    NO_VARIANCE,
    Targets,
    scaled_to_one,
    standardised,
)

# A control is scaled to at most 1, so a sum of squares below this is only rounding error.
_ROUNDING = 1e-22


def partial_scores(assessment: Assessment, measures: pd.DataFrame) -> pd.DataFrame:
    """Score each model with each measure partialled out in turn.

    Args:
        assessment: The models' costs and the typology.
        measures: The rows of measures.csv. A fold is used only if it has the measure for every
            order.

    Returns:
        The mean and standard deviation of each score over the folds, by model, metric and measure.
    """
    # A corpus is one fold of one language, and a run is one model trained on one corpus.
    by_corpus = measures.pivot(index=CORPUS_COLUMNS, columns="measure", values="value")
    by_run = assessment.runs[CORPUS_COLUMNS].join(by_corpus, on=CORPUS_COLUMNS)
    frames = []
    for measure in measures["measure"].unique():
        means = assessment.order_means(by_run[measure])  # [(model, fold), orders]
        scores = {}
        for model, costs in assessment.profiles.items():  # [folds, orders]
            control = means.loc[model].loc[assessment.folds[model]].to_numpy(float)
            is_measured = np.isfinite(control).all(1)  # [folds]
            if is_measured.any():
                costs, control = costs[is_measured], control[is_measured]
                scores[model] = partialled(assessment.targets, costs, control)
        if scores:
            frames.append(summary(scores).assign(measure=measure))
    if not frames:
        return pd.DataFrame()
    return pd.concat(frames).dropna(subset="mean").reset_index(drop=True)


def partialled(targets: Targets, profile: Floats, control: Floats) -> dict[str, Floats]:
    """Compute each fold's scores as partial correlations.

    Whatever is linear in the control is taken out of both the costs and the target. The metric
    `local` does this within each group of orders that share their first two switches, and averages
    over the groups. For the other metrics, all orders are one group. `mrr`, the mean reciprocal
    rank of the possible orders, ranks what is left of the costs.

    Args:
        targets: What the costs are compared with, such as each order's frequency. Its arrays and
            its scores have a first axis for shuffled copies, which here has only the real targets.
        profile: [folds, orders] A model's costs. NaN is an order that is left out.
        control: [folds, orders] The measure to partial out.

    Returns:
        By metric, the [folds] scores. A score is NaN if the control leaves nothing to correlate,
        or if there are too few orders for a correlation.
    """
    present = ~np.isnan(profile)
    costs = standardised(profile)
    control = scaled_to_one(np.where(present, control, np.nan))
    scores = {}
    with np.errstate(invalid="ignore", divide="ignore"):
        for metric, [target] in targets.values.items():
            groups = targets.groups(metric)[0]
            cost_residuals = _residuals(costs, control, present, groups)
            cost_squares = _sums(cost_residuals**2, groups)
            if metric == "mrr":
                # Rounding keeps residuals that are equal from being ranked by their errors.
                to_rank = np.where(present, cost_residuals.round(12), np.nan)
                ranked = targets.score(to_rank)[metric][0]
                scores[metric] = np.where(cost_squares[:, 0] > NO_VARIANCE, ranked, np.nan)
                continue
            scaled_target = target / target.max()  # so that `NO_VARIANCE` suits any target
            target_residuals = _residuals(scaled_target, control, present, groups)
            target_squares = _sums(target_residuals**2, groups)
            products = _sums(cost_residuals * target_residuals, groups)
            correlations = products / np.sqrt(cost_squares * target_squares)
            is_defined = np.minimum(cost_squares, target_squares) > NO_VARIANCE
            is_defined &= _has_enough_orders(control, present, groups)
            # A score is -100 r, so that it is positive if common orders cost less.
            scores[metric] = -100 * np.where(is_defined, correlations, np.nan).mean(1)
    return scores


def _sums(values: Floats, groups: Ints) -> Floats:
    """Sum [folds, orders] values within each group of orders, which gives [folds, groups]."""
    return values @ (groups[:, None] == np.arange(groups.max() + 1))


def _centred(values: Floats, present: Bools, groups: Ints) -> Floats:
    """Subtract each group's mean from its values. An order that is not present gets 0."""
    means = _sums(np.where(present, values, 0), groups) / _sums(present.astype(float), groups)
    return np.where(present, values - means[:, groups], 0)


def _has_enough_orders(control: Floats, present: Bools, groups: Ints) -> Bools:
    """Say, as [folds, groups], where a partial correlation could be other than 1 or -1."""
    has_slope = _sums(_centred(control, present, groups) ** 2, groups) > _ROUNDING
    # Taking out a slope uses up one of the points.
    return _sums(present.astype(float), groups) >= FEWEST_POINTS + has_slope


def _residuals(values: Floats, control: Floats, present: Bools, groups: Ints) -> Floats:
    """Regress the values on the control within each group, and return [folds, orders] residuals.

    An order that is not present has the residual 0.
    """
    values, control = _centred(values, present, groups), _centred(control, present, groups)
    squares = _sums(control**2, groups)
    slopes = np.where(squares > _ROUNDING, _sums(values * control, groups) / squares, 0)
    return values - slopes[:, groups] * control
