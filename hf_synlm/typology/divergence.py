"""Find the runs whose training diverged.

A run is one model trained on one language in one fold. It has diverged if its perplexity is not
finite, or is above twice the median of the same model's runs in that fold. But an order that is
above that limit in most other folds too is simply hard, and its runs have not diverged.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats, Ints
from hf_synlm.io.errors import some
from hf_synlm.typology.perplexities import BITS_PER_SENTENCE, corpus_name, cost_column

# A run is far from its fold's median if it is this many times as high, or as low.
DIVERGED_FACTOR = 2
# A table without perplexities is taken to have this many bits per token, or fewer if its sentences
# would then have fewer than `_FEWEST_TOKENS` tokens. A run then diverges if its bits per sentence
# exceed the median by more than a third, and by more than 3 bits.
_USUAL_BITS = 3
_FEWEST_TOKENS = 3


def has_diverged(runs: pd.DataFrame) -> pd.Series:
    """Return whether each run has diverged. `runs` has the columns of perplexities.csv."""
    folds = _rows_of_folds(runs)
    perplexities = _comparable_perplexities(runs, folds)
    return _diverged(runs, perplexities, _fold_medians(perplexities, folds))


def is_far_above_replicates(perplexities: pd.Series, keys: list[pd.Series]) -> pd.Series:
    """Return whether each of the `perplexities` is over twice the median of its replicates.

    Replicates are the runs that agree in all the `keys`. This takes the place of `has_diverged`
    where languages may differ manyfold, so that a fold's median says nothing of a single run.
    """
    # This is the lower median, or else one of two replicates could never stand out.
    medians = perplexities.groupby(keys).transform("quantile", 0.5, interpolation="lower")
    return perplexities > DIVERGED_FACTOR * medians


def _diverged(runs: pd.DataFrame, perplexities: Floats, medians: Floats) -> pd.Series:
    """Apply the rule, given each run's comparable perplexity and the median of its fold."""
    is_high = perplexities > DIVERGED_FACTOR * medians
    if is_high.any():
        same_order = [runs["model"], runs["order"]]
        all_folds = runs["fold"].groupby(same_order).transform("nunique")
        high_folds = runs["fold"].where(is_high).groupby(same_order).transform("nunique")
        is_hard = 2 * (high_folds - 1) > all_folds - 1  # it is high in over half of the other folds
        is_high &= ~is_hard.to_numpy()
    is_diverged = pd.Series(np.isnan(perplexities) | is_high, runs.index)
    # A run has `failed` if its cell in the user's table has no value. It is missing, not diverged.
    return is_diverged & ~runs["failed"] if "failed" in runs else is_diverged


def divergence_warnings(runs: pd.DataFrame) -> list[str]:
    """Return warnings about the doubtful `runs` that `has_diverged` lets pass."""
    folds = _rows_of_folds(runs)
    perplexities = _comparable_perplexities(runs, folds)
    medians = _fold_medians(perplexities, folds)
    lowest_tenths = _by_fold(partial(np.quantile, q=0.1), perplexities, folds)
    # A fold is split if its best runs are far below its median, which may then be a diverged run's.
    is_split = medians > DIVERGED_FACTOR * lowest_tenths
    is_diverged = _diverged(runs, perplexities, medians).to_numpy()
    is_hard = (perplexities > DIVERGED_FACTOR * medians) & ~is_diverged
    is_low = ~is_split & (DIVERGED_FACTOR * perplexities < medians)
    if not (is_split | is_hard | is_low).any():
        return []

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


def _comparable_perplexities(runs: pd.DataFrame, folds: list[Ints]) -> Floats:
    """Return each run's perplexity as if it had as many tokens as its fold's median run.

    Otherwise a language that spreads the same bits over fewer tokens would seem to have diverged.
    A run with k times the median's bits per sentence then has k times its bits per token, and so
    the median perplexity to the power k. The result is NaN where the cost is not finite.
    """
    costs = _finite(runs[cost_column(runs)])
    if cost_column(runs) != BITS_PER_SENTENCE:
        return costs  # the table has only perplexities
    medians = _fold_medians(costs, folds)
    # The median run's perplexity is estimated from its bits, unless the table gives it.
    median_perplexity = 2 ** np.minimum(medians / _FEWEST_TOKENS, _USUAL_BITS)
    if "perplexity" in runs:
        given = _fold_medians(_finite(runs["perplexity"]), folds)
        median_perplexity = np.where(np.isnan(given), median_perplexity, given)
    with np.errstate(all="ignore"):
        times_the_median = np.where(costs == medians, 1, costs / medians)  # both may be 0
        return np.where(np.isnan(costs), np.nan, median_perplexity**times_the_median)


def _finite(column: pd.Series) -> Floats:
    """Return a column's numbers, with NaN for those that are not finite."""
    values = column.astype(float).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


def _rows_of_folds(runs: pd.DataFrame) -> list[Ints]:
    """Return the positions of the rows of each fold of each model.

    A report asks many times which runs have diverged, and pandas is slow to group small tables.
    """
    rows = defaultdict(list)
    for row, key in enumerate(zip(runs["model"].tolist(), runs["fold"].tolist(), strict=True)):
        rows[key].append(row)
    return [np.array(of_fold) for of_fold in rows.values()]


def _fold_medians(values: Floats, folds: list[Ints]) -> Floats:
    return _by_fold(np.median, values, folds)


def _by_fold(statistic: Callable[[Floats], Any], values: Floats, folds: list[Ints]) -> Floats:
    """Give each run a statistic of those `values` of its fold that are not NaN."""
    result = np.full(len(values), np.nan)
    for rows in folds:
        known = values[rows][~np.isnan(values[rows])]
        if len(known):
            with np.errstate(invalid="ignore"):  # a quantile between two infinities is NaN
                result[rows] = statistic(known)
    return result
