"""Relabellings of the switches, which are the tests' null distribution, and the scores under them.

A relabelling is a map of the orders onto themselves. It maps each switch's values as its `Symmetry`
allows, and permutes the switches that have the same symmetry. So it keeps the shape of a model's
preferences, and points them at other orders. With six switches of L and R, one relabelling might
swap L and R in the first switch, and let the second and third change places. `significance` turns
the scores under all relabellings into p-values.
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
    choices = list(product(*(symmetry.every_map() for symmetry in symmetries)))
    values = [np.tile(choice, (len(places), 1)) for choice in zip(*choices, strict=True)]
    return np.repeat(places, len(choices), axis=0), values


def _maps(sizes: Sequence[int], places: Ints, values: Sequence[Ints]) -> Ints:
    """Return the [maps, orders] index of the order to which each order goes.

    Switch s goes to the place `places[:, s]`, and its value v becomes `values[s][:, v]`.
    """
    # An order's index is a number whose digits are its switches' values. Each pass adds one digit.
    strides = np.array([math.prod(sizes[place + 1 :]) for place in range(len(sizes))])
    maps = np.zeros((1, len(places)), int)
    for switch, new_values in enumerate(values):
        steps = new_values.T * strides[places[:, switch]]
        maps = (maps[:, None] + steps).reshape(-1, len(places))
    return np.ascontiguousarray(maps.T)


class PermutedScores:
    """The mean scores of some models under many permutations of the orders.

    It gives what `targets.shuffled(permutations).mean_scores(profiles)` gives, but in about one
    matrix product for each metric. A permutation changes no mean, variance or rank, so a score is
    linear in the normalised costs, and the folds can be averaged before the product. Only `local`
    needs more work, because a permutation regroups the orders. A profile that has orders left out
    is scored the slow way.

    Args:
        targets: What the costs are compared with.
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
        self.standard = standardised(rows)
        self.groups = targets.basic_order[0]
        # By metric, the [orders] and [orders, profiles] factors whose product is the score.
        self.factors: dict[str, tuple[Floats, Floats]] = {}
        for metric, [target] in targets.values.items():
            groups = targets.groups(metric)[0]
            if metric == "mrr":  # mean reciprocal rank; the other metrics are correlations
                weights = 100 * target / target.sum()
                costs = 1 / ranks(rows)
            else:
                # The sign is turned, so that low costs where the target is high give a high score.
                weights = -100 * normalised(target / target.max(), groups) / (groups.max() + 1)
                costs = normalised(self.standard, groups)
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
                regrouped = self.groups[permutations[0]]
                costs = self._over_folds(normalised(self.standard, regrouped).T)
            scores[metric] = weights.take(permutations) @ costs
        return scores

    def _over_folds(self, values: Floats) -> Floats:
        """Average [orders, rows] values over each profile's rows, to give [orders, profiles]."""
        return np.add.reduceat(values, self.starts, axis=1) / self.folds
