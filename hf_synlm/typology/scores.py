"""The five scores, for many rows of perplexities against many versions of the typology at once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hf_synlm.arrays import Floats, Ints
from hf_synlm.grammar.switches import Orders
from hf_synlm.typology.symmetries import Symmetry, symmetry_of
from hf_synlm.typology.votes import POSSIBLE_FROM, Tally, Votes

METRICS = ("global", "local", "mrr", "harmony", "left")
_FEWEST_POINTS = 3
_POSSIBLE = POSSIBLE_FROM - 1e-9  # split votes are fractions
# Values are scaled to a variance near 1, so less than this is rounding.
NO_VARIANCE = 1e-13


@dataclass(frozen=True)
class Targets:
    """What perplexities are compared with: each order's frequency, possibility, harmony and number of Ls.

    `values` has a [versions, orders] array for each score that makes sense, and `omitted` says why any other does not.
    `basic_order` numbers the groups of orders that share their first two switches. `symmetries` say how each
    switch may be relabelled.
    """

    values: dict[str, Floats]
    basic_order: Ints
    omitted: dict[str, str]
    symmetries: tuple[Symmetry, ...]

    @classmethod
    def of(cls, orders: Orders, votes: Votes) -> "Targets":
        indices = np.array(orders.indices).reshape(len(orders.names), -1)
        basic_order = np.unique(indices[:, :2], axis=0, return_inverse=True)[1].reshape(1, -1)
        tally = votes.tally(orders)
        omitted = _omitted(orders, tally, votes.absent_because, basic_order[0])
        values = {}
        if tally is not None:
            values = _from_tally(tally, np.ones((1, len(tally.votes))))
        left = (indices == 0).sum(1)[None].astype(float)
        values |= {"harmony": np.maximum(left, len(orders.named) - left), "left": left}
        kept = {metric: values[metric] for metric in METRICS if metric not in omitted}
        return cls(kept, basic_order, omitted, tuple(map(symmetry_of, orders.named)))

    def groups(self, metric: str) -> Ints:
        """[versions, orders]: the groups within which a score correlates."""
        return self.basic_order if metric == "local" else np.zeros_like(self.basic_order[:1])

    def shuffled(self, permutations: Ints) -> "Targets":
        values = {metric: target[0, permutations] for metric, target in self.values.items()}
        return replace(self, values=values, basic_order=self.basic_order[0, permutations])

    def resampled(self, tally: Tally, family_counts: Floats) -> "Targets":
        """The scores that depend on the languages, with each family counted [versions, families] times."""
        values = _from_tally(tally, family_counts)
        return replace(
            self, values={metric: values[metric] for metric in self.values if metric in values}
        )

    def score(self, perplexities: Floats) -> dict[str, Floats]:
        """[versions, rows] scores of [rows, orders] values. NaN is an order left out, or an undefined score."""
        present = ~np.isnan(perplexities)
        standard = np.nan_to_num(standardised(perplexities))
        scores = {}
        with np.errstate(invalid="ignore", divide="ignore"):
            for metric, target in self.values.items():
                if metric == "mrr":
                    reciprocal = present / ranks(np.where(present, perplexities, np.inf))
                    scores[metric] = 100 * (target @ reciprocal.T) / (target @ present.T)
                else:
                    groups = self.groups(metric)
                    parts = [
                        _correlation(standard, present, target, groups == group)
                        for group in range(groups.max() + 1)
                    ]
                    scores[metric] = -100 * np.mean(parts, axis=0)
        return scores

    def mean_scores(self, profiles: Sequence[Floats]) -> dict[str, Floats]:
        """[versions, profiles]: the means over each profile's rows."""
        folds = np.array([len(profile) for profile in profiles])
        scores = self.score(np.concatenate(profiles))
        starts = folds.cumsum() - folds
        return {
            metric: np.add.reduceat(values, starts, axis=1) / folds
            for metric, values in scores.items()
        }


def ranks(rows: Floats) -> Floats:
    """The ranks within each row, from 1, with the mean rank for ties. `scipy.stats` would take long to import."""
    return np.ascontiguousarray(pd.DataFrame(rows).rank(axis=1))


def normalised(values: Floats, groups: Ints) -> Floats:
    """The values centred and scaled to length 1 within each group of orders, or NaN where they do not differ."""
    members = (groups[:, None] == np.arange(groups.max() + 1)).astype(float)
    centred = values - (values @ members / members.sum(0))[..., groups]
    spread = centred**2 @ members
    return centred / np.sqrt(np.where(spread > NO_VARIANCE, spread, np.nan))[..., groups]


def standardised(values: Floats) -> Floats:
    scaled = values / np.nanmax(np.abs(values), axis=-1, keepdims=True).clip(
        min=np.finfo(float).tiny
    )
    deviation = np.nanstd(scaled, axis=-1, keepdims=True)
    return (scaled - np.nanmean(scaled, axis=-1, keepdims=True)) / np.where(
        deviation > 0, deviation, 1
    )


def _correlation(values: Floats, present: np.ndarray, target: Floats, chosen: np.ndarray) -> Floats:
    """Pearson's r over the chosen orders that are present, from sums, so that it is a few matrix products."""
    weights, inside = present.T.astype(float), chosen.astype(float)
    target = target / target.max(1, keepdims=True) * inside
    count, sum_x, sum_y = inside @ weights, inside @ values.T, target @ weights
    spread_x, spread_y = (
        inside @ (values**2).T - sum_x**2 / count,
        target**2 @ weights - sum_y**2 / count,
    )
    is_defined = (spread_x > NO_VARIANCE) & (spread_y > NO_VARIANCE)
    return np.where(
        is_defined,
        (target @ values.T - sum_x * sum_y / count) / np.sqrt(spread_x * spread_y),
        np.nan,
    )


def _from_tally(tally: Tally, family_counts: Floats) -> dict[str, Floats]:
    votes = tally.resampled(family_counts)
    values = {"global": votes, "local": votes}
    if tally.exact_matches is not None:
        values["mrr"] = (family_counts @ tally.exact_matches > _POSSIBLE).astype(float)
    return values


def _omitted(
    orders: Orders, tally: Tally | None, absent_because: str | None, basic_order: Ints
) -> dict[str, str]:
    if not orders.named:
        return dict.fromkeys(METRICS, "the grammar has no switches, so there is only one order")
    if len(orders.names) < _FEWEST_POINTS:
        return dict.fromkeys(METRICS, f"the grammar has fewer than {_FEWEST_POINTS} orders")
    omitted = {}
    if tally is None:
        omitted = dict.fromkeys(("global", "local", "mrr"), str(absent_because))
    else:
        if np.ptp(tally.frequency) == 0:
            omitted["global"] = "all orders are equally frequent"
        if np.bincount(basic_order).min() < _FEWEST_POINTS:
            omitted["local"] = (
                f"fewer than {_FEWEST_POINTS} orders share the values of the first two switches"
            )
        elif any(np.ptp(tally.frequency[basic_order == group]) == 0 for group in set(basic_order)):
            omitted["local"] = (
                "for some values of the first two switches, all orders are equally frequent"
            )
        if tally.exact_matches is None:
            omitted["mrr"] = (
                "the frequencies do not say which orders are possible; add a column exact_matches"
            )
        elif len(set(possible := tally.exact_matches.sum(0) > _POSSIBLE)) == 1:
            omitted["mrr"] = (
                f"{'every' if possible[0] else 'no'} order has {POSSIBLE_FROM} or more matching languages"
            )
    if any(switch.values != ("L", "R") for switch in orders.named):
        omitted |= dict.fromkeys(
            ("harmony", "left"), "not every switch has just the values L and R"
        )
    return omitted
