"""Relabellings of the switches, which are the tests' null distribution, and the scores under them.

A relabelling is a map of the orders onto themselves. It permutes each switch's values, and permutes
the switches that have the same `Symmetry`. That is a switch's number of values (`size`) and their
allowed permutations. So a relabelling keeps the shape of a model's preferences, and points them at
other orders. With six switches of L and R, one relabelling might swap L and R in the first switch,
and let the second and third change places. `significance` turns the scores under all relabellings
into p-values.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import compress, permutations, product

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.typology.scores import Targets, normalised, ranks, standardised
from hf_synlm.typology.symmetries import Symmetry

# If there are more relabellings than this, the tests use a sample of this size.
MOST_MAPS = 50_000
_SEED = 0
_CELLS_AT_ONCE = 100_000  # the most entries in one [maps, orders] array
# The maps are kept for the next test if each order's index fits a byte. That is at most 13 MB.
_MOST_KEPT_ORDERS = 256


def map_count(symmetries: Sequence[Symmetry]) -> int:
    """Return the number of relabellings of switches that have these `symmetries`."""
    of_values = math.prod(symmetry.count_of_maps for symmetry in symmetries)
    of_switches = math.prod(map(math.factorial, Counter(symmetries).values()))
    return of_values * of_switches


def relabellings(symmetries: Sequence[Symmetry]) -> Iterator[Ints]:
    """Yield the relabellings of switches that have these `symmetries`, some at a time.

    These are all the relabellings or, where there are too many, the identity and a seeded sample.

    Yields:
        [maps, orders] arrays that say where each order goes. The maps of one array send the same
        switches to the first two places, so they all group the orders alike for the local score,
        which compares only the orders that agree in those two switches.
    """
    if math.prod(symmetry.size for symmetry in symmetries) > _MOST_KEPT_ORDERS:
        yield from _new_relabellings(symmetries)
    else:
        yield from (maps.astype(np.int64) for maps in _kept_relabellings(tuple(symmetries)))


@lru_cache(maxsize=2)
def _kept_relabellings(symmetries: tuple[Symmetry, ...]) -> list[Ints]:
    return [maps.astype(np.uint8) for maps in _new_relabellings(symmetries)]


def _new_relabellings(symmetries: Sequence[Symmetry]) -> Iterator[Ints]:
    """Build what `relabellings` yields, from where each switch goes and how its values change."""
    sizes = [symmetry.size for symmetry in symmetries]
    random = np.random.RandomState(_SEED)
    is_sampled = map_count(symmetries) > MOST_MAPS
    if is_sampled:
        yield np.arange(math.prod(sizes))[None]  # the identity
        places = _sampled_places(symmetries, random)
    else:
        places, all_values = _every_relabelling(symmetries)
    maps_at_once = max(1, _CELLS_AT_ONCE // math.prod(sizes))
    # For each map, a bit mask of the switches that go to the first two places.
    first_two = (places < 2) @ 2 ** np.arange(len(sizes))
    for switches in np.unique(first_two):
        rows = np.flatnonzero(first_two == switches)
        for chunk in np.split(rows, range(maps_at_once, len(rows), maps_at_once)):
            if is_sampled:
                values = [symmetry.sample(len(chunk), random) for symmetry in symmetries]
            else:
                values = [of_switch[chunk] for of_switch in all_values]
            yield _maps(sizes, places[chunk], values)


def _alike(symmetries: Sequence[Symmetry]) -> list[list[int]]:
    """Return the groups of switches that may change places with each other."""
    groups = defaultdict(list)
    # The order of the groups matters only in that it decides which sample the seed gives.
    for place, symmetry in sorted(enumerate(symmetries), key=lambda item: item[1].size):
        groups[symmetry].append(place)
    return list(groups.values())


def _sampled_places(symmetries: Sequence[Symmetry], random: np.random.RandomState) -> Ints:
    """Draw, for each sampled map, the place to which each switch goes: [maps, switches]."""
    places = np.empty((MOST_MAPS - 1, len(symmetries)), int)
    for group in _alike(symmetries):
        shuffles = random.random_sample((len(places), len(group))).argsort(1)
        places[:, group] = np.array(group)[shuffles]
    return places


def _every_relabelling(symmetries: Sequence[Symmetry]) -> tuple[Ints, list[Ints]]:
    """Return every map's [maps, switches] places, and each switch's [maps, values] new values."""
    groups = _alike(symmetries)
    moves = [np.concatenate(moved) for moved in product(*map(permutations, groups))]
    # `moves` lists the switches group by group, so put its columns back in the switches' order.
    places = np.array(moves)[:, np.concatenate(groups).argsort()]
    # A choice is one map of the values for each switch. Every row of `places` gets every choice.
    choices = list(product(*(symmetry.every_map() for symmetry in symmetries)))
    values = [np.tile(of_switch, (len(places), 1)) for of_switch in zip(*choices, strict=True)]
    return np.repeat(places, len(choices), axis=0), values


def _maps(sizes: Sequence[int], places: Ints, values: Sequence[Ints]) -> Ints:
    """Return the [maps, orders] index of the order to which each order goes.

    Switch s goes to the place `places[:, s]`, and its value v becomes `values[s][:, v]`.
    """
    # An order's index is a number whose digits are its switches' values. Each pass adds one digit.
    strides = np.array([math.prod(sizes[place + 1 :]) for place in range(len(sizes))])
    maps = np.zeros((1, len(places)), int)  # [orders of the switches so far, maps]
    for switch, new_values in enumerate(values):
        steps = new_values.T * strides[places[:, switch]]  # [values, maps]
        maps = (maps[:, None] + steps).reshape(-1, len(places))
    return np.ascontiguousarray(maps.T)


class PermutedScores:
    """The mean scores of some models under many permutations of the orders.

    It gives what `targets.shuffled(permutations).mean_scores(profiles)` gives, but in about one
    matrix product for each metric. A correlation is the dot product of two normalised vectors,
    which are centred and have the length 1. A permutation changes no mean, variance or rank, so the
    costs can be normalised, and the folds averaged, before the product. Only `local` needs more
    work, because it correlates within groups of orders, which a permutation changes. A model that
    has orders left out is scored the slow way.

    Args:
        targets: What the costs are compared with, such as each order's frequency. Its arrays are
            [1, orders].
        profiles: Each model's [folds, orders] costs. NaN is an order that is left out.
    """

    def __init__(self, targets: Targets, profiles: Sequence[Floats]) -> None:
        self.targets = targets
        self.is_whole = np.array([not np.isnan(profile).any() for profile in profiles])
        self.gapped = list(compress(profiles, ~self.is_whole))
        whole = list(compress(profiles, self.is_whole))
        if not whole:
            return
        # The whole profiles are stacked in `rows`, where each has `folds` rows from its start on.
        self.folds = np.array([len(profile) for profile in whole])
        self.starts = self.folds.cumsum() - self.folds
        rows = np.concatenate(whole)
        self.z_scores = standardised(rows)
        self.local_groups = targets.basic_order[0]  # [orders] The number of each order's group.
        # By metric, the [orders] and [orders, profiles] factors whose product is the score.
        self.factors: dict[str, tuple[Floats, Floats]] = {}
        for metric, [target] in targets.values.items():
            groups = targets.groups(metric)[0]  # all orders are one group, except in `local`
            if metric == "mrr":  # mean reciprocal rank; the other metrics are correlations
                weights = 100 * target / target.sum()
                costs = 1 / ranks(rows)
            else:
                # `normalised` needs values near 1 to tell a variance from rounding error.
                scaled_target = target / target.max()
                # The score is -100 times the mean of the groups' correlations. The minus makes it
                # high if the costs are low where the target is high.
                group_count = groups.max() + 1
                weights = -100 * normalised(scaled_target, groups) / group_count
                costs = normalised(self.z_scores, groups)
            self.factors[metric] = weights, self._over_folds(costs.T)

    def under(self, permutations: Ints) -> dict[str, Floats]:
        """Return the [permutations, profiles] scores, by metric.

        Args:
            permutations: [permutations, orders] Maps that all group the orders alike.
        """
        if not self.gapped:
            return self._whole(permutations)
        shape = (len(permutations), len(self.is_whole))
        scores = {metric: np.empty(shape) for metric in self.targets.values}
        for metric, values in self.targets.shuffled(permutations).mean_scores(self.gapped).items():
            scores[metric][:, ~self.is_whole] = values
        if self.is_whole.any():
            for metric, values in self._whole(permutations).items():
                scores[metric][:, self.is_whole] = values
        return scores

    def _whole(self, permutations: Ints) -> dict[str, Floats]:
        """Score the profiles that have every order."""
        scores = {}
        for metric, (weights, costs) in self.factors.items():
            if metric == "local":
                regrouped = self.local_groups[permutations[0]]
                costs = self._over_folds(normalised(self.z_scores, regrouped).T)
            scores[metric] = weights.take(permutations) @ costs
        return scores

    def _over_folds(self, values: Floats) -> Floats:
        """Average [orders, rows] values over each profile's rows, to give [orders, profiles]."""
        return np.add.reduceat(values, self.starts, axis=1) / self.folds
