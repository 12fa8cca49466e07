"""Find the runs whose training diverged.

There is one rule: a run has diverged if its perplexity is not finite, or is above twice the median
of its model's fold. An order that is as high in most other folds too is simply hard, and its runs
have not diverged.
"""

import numpy as np
import pandas as pd

from hf_synlm.io.errors import some
from hf_synlm.typology.perplexities import BITS_PER_SENTENCE, corpus_name, cost_column

# A run is far from its fold's median if it is this many times as high, or as low.
DIVERGED_FACTOR = 2
# A table without perplexities is taken to have 3 bits per token, and 3 or more tokens per sentence.
_USUAL_BITS, _FEWEST_TOKENS = 3, 3


def has_diverged(runs: pd.DataFrame) -> pd.Series:
    """Return whether each run has diverged. `runs` has the columns of perplexities.csv."""
    perplexities = _comparable_perplexities(runs)
    is_high = perplexities > DIVERGED_FACTOR * _fold_medians(perplexities, runs)
    same_order = [runs["model"], runs["order"]]
    folds = runs["fold"].groupby(same_order).transform("nunique")
    high_folds = runs["fold"].where(is_high).groupby(same_order).transform("nunique")
    is_hard = 2 * (high_folds - 1) > folds - 1  # it is high in over half of the other folds
    is_missing = runs.get("failed", pd.Series(False, runs.index))
    return (perplexities.isna() | (is_high & ~is_hard)) & ~is_missing


def divergence_warnings(runs: pd.DataFrame) -> list[str]:
    """Return warnings about the doubtful `runs` that `has_diverged` lets pass."""
    perplexities = _comparable_perplexities(runs)
    medians = _fold_medians(perplexities, runs)
    folds = [runs["model"], runs["fold"]]
    is_split = medians > DIVERGED_FACTOR * perplexities.groupby(folds).transform("quantile", 0.1)
    is_hard = (perplexities > DIVERGED_FACTOR * medians) & ~has_diverged(runs)
    is_low = ~is_split & (DIVERGED_FACTOR * perplexities < medians)

    warnings = []
    for model, split in runs[is_split].groupby("model", sort=False):
        costs = split[cost_column(runs)].where(np.isfinite).groupby(split["fold"], sort=False)
        places = some(
            f"fold {fold} ({values.median():.4g} against {values.quantile(0.1):.4g})"
            for fold, values in costs
        )
        warnings.append(
            f"{model} has a median over twice its lowest tenth in {places}. Most of these runs "
            "may have diverged; they are scored, since the median no longer tells which."
        )
    for model, hard in runs[is_hard].groupby("model", sort=False):
        warnings.append(
            f"{model} is above twice the median perplexity on {some(hard['order'].unique())} in "
            "most folds. So those runs count as hard, not as diverged, and they are scored."
        )
    for model, low in runs[is_low].groupby("model", sort=False):
        warnings.append(
            f"{model} has runs below half their fold's median perplexity: {described(low)}. "
            "They are kept."
        )
    return warnings


def described(runs: pd.DataFrame) -> str:
    """Return the first few of the `runs` with their costs, as text for a message."""
    column = cost_column(runs)
    unit = " bits" if column == BITS_PER_SENTENCE else ""
    rows = runs[["fold", "order", "comp", column]].itertuples(index=False)
    return some(
        f"{corpus_name(order, comp)} in fold {fold} ({cost:.4g}{unit})"
        for fold, order, comp, cost in rows
    )


def _comparable_perplexities(runs: pd.DataFrame) -> pd.Series:
    """Return each run's perplexity as if it had as many tokens as its fold's median run.

    Otherwise a language that spreads the same bits over fewer tokens would seem to have diverged.
    The result is NaN where the run's cost is not finite.
    """
    costs = runs[cost_column(runs)].astype(float).where(np.isfinite)
    if cost_column(runs) != BITS_PER_SENTENCE:
        return costs
    perplexities = runs.get("perplexity", pd.Series(np.nan, runs.index)).astype(float)
    medians = _fold_medians(costs, runs)
    assumed = 2 ** (medians / _FEWEST_TOKENS).clip(upper=_USUAL_BITS)
    usual = _fold_medians(perplexities.where(np.isfinite), runs).fillna(assumed)
    times_the_median = (costs / medians).fillna(1)  # a cost and its median may both be 0
    with np.errstate(over="ignore"):
        return (usual**times_the_median).where(costs.notna())


def _fold_medians(values: pd.Series, runs: pd.DataFrame) -> pd.Series:
    return values.groupby([runs["model"], runs["fold"]]).transform("median")
