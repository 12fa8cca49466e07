"""The five typology scores, after Kuribayashi et al. (2024).

A word order is one value, usually L or R, for each of a grammar's switches. A model has a cost for
each order, such as its perplexity. Four scores are -100 times Pearson's correlation between those
costs and a target, so a score is high when the orders with a high target are easy.

- `global`: The target is the order's frequency among the world's languages.
- `local`: The same, within each group of orders that share their first two switches, and averaged
  over those groups.
- `harmony`: The target is the number of switches that have the order's commoner value, L or R.
- `left`: The target is the number of switches that are set to L.

The fifth, `mrr`, is 100 times the mean reciprocal rank, by cost, of the orders that are possible.
An order is possible if at least `POSSIBLE_FROM` languages match it in every switch.

Many rows of costs are scored at once, against many versions of the targets. A version is the real
typology, a relabelling that permutes its orders, or a resample of its language families.

Frequencies are counted in votes, which the world's languages give to the orders that they match. A
`Tally` holds the sum of the votes within each language family.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.grammar.switches import Orders
from hf_synlm.typology.symmetries import Symmetry, symmetry_of
from hf_synlm.typology.votes import POSSIBLE_FROM, Tally, Votes

METRICS = ("global", "local", "mrr", "harmony", "left")
FEWEST_POINTS = 3  # a correlation of two points is always 1 or -1
# A language's vote may be split among orders, and such fractions may sum to just under a whole.
_POSSIBLE = POSSIBLE_FROM - 1e-9
# Values are scaled to a variance near 1, so a sum of squares below this is only rounding error.
NO_VARIANCE = 1e-13


@dataclass(frozen=True)
class Targets:
    """What a model's costs are compared with, for each score.

    Attributes:
        values: By metric, the [versions, orders] targets of each score that can be computed. For
            `mrr` they are 1 if the order is possible, and otherwise 0.
        basic_order: [versions, orders] The number of each order's group. The orders of a group
            share their first two switches.
        omitted: For each other metric, why it cannot be computed.
        symmetries: For each switch, the permutations of its values that a relabelling may use.
    """

    values: dict[str, Floats]
    basic_order: Ints
    omitted: dict[str, str]
    symmetries: tuple[Symmetry, ...]

    @classmethod
    def of(cls, orders: Orders, votes: Votes) -> "Targets":
        """Return the real targets, as one version, for these `orders` and the `votes` on them."""
        switches = orders.named  # those whose values make up an order
        # [orders, switches] The index of each order's value in each switch.
        indices = np.array(orders.indices).reshape(len(orders.names), -1)
        _, groups = np.unique(indices[:, :2], axis=0, return_inverse=True)
        basic_order = groups.reshape(1, -1)
        tally = votes.tally(orders)  # None if there are no data on the world's languages
        omitted = _omitted(orders, tally, votes.absent_because, basic_order[0])
        values = {}
        if tally is not None:
            each_family_once = np.ones((1, len(tally.votes)))
            values = _from_tally(tally, each_family_once)
        left = (indices == 0).sum(1)[None].astype(float)  # L is each switch's first value
        values |= {"harmony": np.maximum(left, len(switches) - left), "left": left}
        kept = {metric: values[metric] for metric in METRICS if metric not in omitted}
        return cls(kept, basic_order, omitted, tuple(map(symmetry_of, switches)))

    def groups(self, metric: str) -> Ints:
        """Return the [versions, orders] groups within which a `metric` correlates."""
        return self.basic_order if metric == "local" else np.zeros_like(self.basic_order[:1])

    def shuffled(self, permutations: Ints) -> "Targets":
        """Return one version of the targets for each row of the [versions, orders] permutations."""
        values = {metric: target[0, permutations] for metric, target in self.values.items()}
        return replace(self, values=values, basic_order=self.basic_order[0, permutations])

    def resampled(self, tally: Tally, family_counts: Floats) -> "Targets":
        """Return versions of the targets that depend on the languages, and drop the others.

        Args:
            tally: The votes of each family.
            family_counts: [versions, families] How many times each family is counted.
        """
        values = _from_tally(tally, family_counts)
        kept = {metric: values[metric] for metric in self.values if metric in values}
        return replace(self, values=kept)

    def score(self, costs: Floats) -> dict[str, Floats]:
        """Score each row of costs against each version of the targets.

        Args:
            costs: [rows, orders] costs, in any unit. NaN is an order that is left out.

        Returns:
            By metric, the [versions, rows] scores. A score that is undefined is NaN.
        """
        present = ~np.isnan(costs)
        standard = np.nan_to_num(standardised(costs))
        scores = {}
        with np.errstate(invalid="ignore", divide="ignore"):
            for metric, target in self.values.items():
                if metric == "mrr":
                    reciprocal = present / ranks(np.where(present, costs, np.inf))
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
        """Score each model in each of its folds, and average over those folds.

        Args:
            profiles: For each model, its [folds, orders] costs.

        Returns:
            By metric, the [versions, models] scores.
        """
        folds = np.array([len(profile) for profile in profiles])
        scores = self.score(np.concatenate(profiles))
        starts = folds.cumsum() - folds
        return {
            metric: np.add.reduceat(values, starts, axis=1) / folds
            for metric, values in scores.items()
        }


def ranks(rows: Floats) -> Floats:
    """Return the ranks, from 1, within each of the `rows`. Equal values share their mean rank."""
    # `scipy.stats` has this too, but takes long to import.
    return np.ascontiguousarray(pd.DataFrame(rows).rank(axis=1))


def normalised(values: Floats, groups: Ints) -> Floats:
    """Centre the values within each group of orders, and scale them there to length 1.

    Args:
        values: [..., orders] values.
        groups: [orders] The number of each order's group.

    Returns:
        An array of the same shape, with NaN in any group whose values are all equal.
    """
    in_group = (groups[:, None] == np.arange(groups.max() + 1)).astype(float)  # [orders, groups]
    means = values @ in_group / in_group.sum(0)
    centred = values - means[..., groups]
    squares = centred**2 @ in_group
    lengths = np.sqrt(np.where(squares > NO_VARIANCE, squares, np.nan))
    return centred / lengths[..., groups]


def scaled_to_one(values: Floats) -> Floats:
    """Divide each row of `values` by its greatest magnitude, so that squares cannot overflow."""
    greatest = np.nanmax(np.abs(values), axis=-1, keepdims=True)
    return values / greatest.clip(min=np.finfo(float).tiny)


def standardised(values: Floats) -> Floats:
    """Return each row of `values` with mean 0 and variance 1. NaN is ignored, and stays NaN."""
    scaled = scaled_to_one(values)
    deviation = np.nanstd(scaled, axis=-1, keepdims=True)
    centred = scaled - np.nanmean(scaled, axis=-1, keepdims=True)
    return centred / np.where(deviation > 0, deviation, 1)


def _correlation(values: Floats, present: Bools, target: Floats, chosen: Bools) -> Floats:
    """Return Pearson's r, as [versions, rows], over the orders that are both present and chosen.

    `values` (x) and `present` are [rows, orders], and an absent value must be 0. `target` (y) and
    `chosen` are [versions, orders]. The formula uses only sums, so it is a few matrix products.
    """
    weights = present.T.astype(float)
    inside = chosen.astype(float)
    # Scaling leaves r as it is, and lets `NO_VARIANCE` apply to targets of any size.
    target = target / target.max(1, keepdims=True) * inside
    count = inside @ weights
    sum_x = inside @ values.T
    sum_y = target @ weights
    squares_x = inside @ (values**2).T - sum_x**2 / count
    squares_y = target**2 @ weights - sum_y**2 / count
    products = target @ values.T - sum_x * sum_y / count
    is_defined = (count >= FEWEST_POINTS) & (squares_x > NO_VARIANCE) & (squares_y > NO_VARIANCE)
    return np.where(is_defined, products / np.sqrt(squares_x * squares_y), np.nan)


def _from_tally(tally: Tally, family_counts: Floats) -> dict[str, Floats]:
    """Return the targets that depend on the languages, for [versions, families] counts."""
    votes = tally.resampled(family_counts)
    values = {"global": votes, "local": votes}
    # `exact_matches` is [families, orders], and counts the languages that match in every switch.
    if tally.exact_matches is not None:  # a table of frequencies may lack those counts
        matching_languages = family_counts @ tally.exact_matches
        values["mrr"] = (matching_languages > _POSSIBLE).astype(float)
    return values


def _omitted(
    orders: Orders, tally: Tally | None, why_no_tally: str | None, basic_order: Ints
) -> dict[str, str]:
    """Return the metrics that cannot be computed, each with the reason."""
    if not orders.named:
        return dict.fromkeys(METRICS, "the grammar has no switches, so there is only one order")
    if len(orders.names) < FEWEST_POINTS:
        return dict.fromkeys(METRICS, f"the grammar has fewer than {FEWEST_POINTS} orders")
    omitted: dict[str, str | None] = {}
    if tally is None:
        omitted = dict.fromkeys(("global", "local", "mrr"), str(why_no_tally))
    else:
        if np.ptp(tally.frequency) == 0:
            omitted["global"] = "all orders are equally frequent"
        omitted["local"] = _why_no_local(tally.frequency, basic_order)
        omitted["mrr"] = _why_no_mrr(tally)
    if any(switch.values != ("L", "R") for switch in orders.named):
        omitted["harmony"] = omitted["left"] = "not every switch has just the values L and R"
    return {metric: reason for metric, reason in omitted.items() if reason is not None}


def _why_no_local(frequency: Floats, basic_order: Ints) -> str | None:
    if np.bincount(basic_order).min() < FEWEST_POINTS:
        return f"fewer than {FEWEST_POINTS} orders share the values of the first two switches"
    if any(np.ptp(frequency[basic_order == group]) == 0 for group in set(basic_order)):
        return "for some values of the first two switches, all orders are equally frequent"
    return None


def _why_no_mrr(tally: Tally) -> str | None:
    if tally.exact_matches is None:
        return "the frequencies do not say which orders are possible; add a column exact_matches"
    is_possible = tally.exact_matches.sum(0) > _POSSIBLE
    if is_possible.all():
        cause = f"every order has {POSSIBLE_FROM} or more matching languages"
        return f"{cause}, so there is no rare order to rank the common ones against"
    if not is_possible.any():
        return f"no order has {POSSIBLE_FROM} or more matching languages"
    return None
