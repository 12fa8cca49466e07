"""Scores with a measure of the corpora partialled out."""

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats, Ints
from hf_synlm.typology.assessment import Assessment, summary
from hf_synlm.typology.scores import NO_VARIANCE, Targets, standardised

# A control is scaled to at most 1, so a sum of squares below this is rounding.
_ROUNDING = 1e-22


def partial_scores(assessment: Assessment, measures: pd.DataFrame) -> pd.DataFrame:
    """The scores with each measure of measures.csv partialled out, on the folds that have it for every order."""
    keys = ["fold", "order", "comp"]
    by_run = assessment.runs[keys].join(
        measures.pivot(index=keys, columns="measure", values="value"), on=keys
    )
    frames = []
    for measure in measures["measure"].unique():
        means, scores = assessment.order_means(by_run[measure]), {}
        for model, profile in assessment.profiles.items():
            control = means.loc[model].loc[assessment.folds[model]].to_numpy(float)
            if (is_whole := np.isfinite(control).all(1)).any():
                scores[model] = partialled(assessment.targets, profile[is_whole], control[is_whole])
        if scores:
            frames.append(summary(scores).assign(measure=measure))
    return (
        pd.concat(frames).dropna(subset="mean").reset_index(drop=True) if frames else pd.DataFrame()
    )


def partialled(targets: Targets, profile: Floats, control: Floats) -> dict[str, Floats]:
    """Each fold's scores as partial correlations: what is linear in `control` is taken out of both sides.

    `local` does so within each group, and `mrr` ranks what is left of the perplexities.
    """
    present = ~np.isnan(profile)
    values, control = standardised(profile), np.where(present, control, np.nan)
    control = control / np.nanmax(np.abs(control), axis=1, keepdims=True).clip(
        min=np.finfo(float).tiny
    )
    scores = {}
    with np.errstate(invalid="ignore", divide="ignore"):
        for metric, [target] in targets.values.items():
            groups = targets.groups(metric)[0]
            left = _residuals(values, control, present, groups)
            spread = _sums(left**2, groups)
            if metric == "mrr":
                ranked = targets.score(np.where(present, left.round(12), np.nan))[metric][0]
                scores[metric] = np.where(spread[:, 0] > NO_VARIANCE, ranked, np.nan)
                continue
            right = _residuals(target / target.max(), control, present, groups)
            is_defined = np.minimum(spread, other := _sums(right**2, groups)) > NO_VARIANCE
            scores[metric] = -100 * np.where(
                is_defined, _sums(left * right, groups) / np.sqrt(spread * other), np.nan
            ).mean(1)
    return scores


def _sums(values: Floats, groups: Ints) -> Floats:
    return values @ (groups[:, None] == np.arange(groups.max() + 1))


def _residuals(values: Floats, control: Floats, present: np.ndarray, groups: Ints) -> Floats:
    """[folds, orders] residuals of regressing the values on the control in each group; 0 for an order left out."""

    def centred(array: Floats) -> Floats:
        means = _sums(np.where(present, array, 0), groups) / _sums(present.astype(float), groups)
        return np.where(present, array - means[:, groups], 0)

    values, control = centred(values), centred(control)
    spread = _sums(control**2, groups)
    slopes = np.where(spread > _ROUNDING, _sums(values * control, groups) / spread, 0)
    return values - slopes[:, groups] * control
