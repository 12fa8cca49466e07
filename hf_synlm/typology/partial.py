"""Typology scores with a measure of the corpora, such as dependency length, partialled out.

They show how much of a model's agreement with typology is left once that measure is accounted for.
The measure is called the control, as in a regression.
"""

import numpy as np
import pandas as pd

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.typology.assessment import Assessment, summary
from hf_synlm.typology.perplexities import CORPUS_COLUMNS
from hf_synlm.typology.scores import NO_VARIANCE, Targets, scaled_to_one, standardised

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
    by_corpus = measures.pivot(index=CORPUS_COLUMNS, columns="measure", values="value")
    by_run = assessment.runs[CORPUS_COLUMNS].join(by_corpus, on=CORPUS_COLUMNS)
    frames = []
    for measure in measures["measure"].unique():
        means = assessment.order_means(by_run[measure])
        scores = {}
        for model, profile in assessment.profiles.items():
            control = means.loc[model].loc[assessment.folds[model]].to_numpy(float)
            is_whole = np.isfinite(control).all(1)
            if is_whole.any():
                scores[model] = partialled(assessment.targets, profile[is_whole], control[is_whole])
        if scores:
            frames.append(summary(scores).assign(measure=measure))
    if not frames:
        return pd.DataFrame()
    return pd.concat(frames).dropna(subset="mean").reset_index(drop=True)


def partialled(targets: Targets, profile: Floats, control: Floats) -> dict[str, Floats]:
    """Compute each fold's scores as partial correlations.

    Whatever is linear in the control is taken out of both the costs and the target. The metric
    `local` does this within each group of orders, and `mrr` ranks what is left of the costs.
    The module `scores` defines the metrics.

    Args:
        targets: What the costs are compared with. `Targets` can hold many relabelled versions of
            these along its first axis, but here that axis has only the real one.
        profile: [folds, orders] A model's costs. NaN is an order that is left out.
        control: [folds, orders] The measure to partial out.

    Returns:
        By metric, the [folds] scores. A score is NaN if the control leaves nothing to correlate.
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
            target_residuals = _residuals(target / target.max(), control, present, groups)
            target_squares = _sums(target_residuals**2, groups)
            products = _sums(cost_residuals * target_residuals, groups)
            correlations = products / np.sqrt(cost_squares * target_squares)
            is_defined = np.minimum(cost_squares, target_squares) > NO_VARIANCE
            # The sign is turned, so that a score is positive if common orders cost less.
            scores[metric] = -100 * np.where(is_defined, correlations, np.nan).mean(1)
    return scores


def _sums(values: Floats, groups: Ints) -> Floats:
    """Sum [folds, orders] values within each group of orders, which gives [folds, groups]."""
    return values @ (groups[:, None] == np.arange(groups.max() + 1))


def _residuals(values: Floats, control: Floats, present: Bools, groups: Ints) -> Floats:
    """Regress the values on the control within each group, and return [folds, orders] residuals.

    An order that is not present has the residual 0.
    """

    def centred(array: Floats) -> Floats:
        means = _sums(np.where(present, array, 0), groups) / _sums(present.astype(float), groups)
        return np.where(present, array - means[:, groups], 0)

    values, control = centred(values), centred(control)
    squares = _sums(control**2, groups)
    slopes = np.where(squares > _ROUNDING, _sums(values * control, groups) / squares, 0)
    return values - slopes[:, groups] * control
