"""Relabellings of the switches, which are the null distribution of the tests, and the scores under them.

A relabelling is a map of the orders onto themselves. It permutes the values within each switch, and the switches that
have equally many values. So it keeps the shape of a model's preferences, and points them at other orders.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations, product

import numpy as np

from hf_synlm.arrays import Floats, Ints
from hf_synlm.typology.scores import Targets, normalised, ranks, standardised

MOST_MAPS = 50_000
_SEED = 0
_CELLS_AT_ONCE = 100_000


def map_count(sizes: Sequence[int]) -> int:
    return math.prod(map(math.factorial, [*sizes, *Counter(sizes).values()]))


def relabellings(sizes: Sequence[int]) -> Iterator[Ints]:
    """[maps, orders] in chunks: where each order goes, under switches with so many values each.

    These are all the maps, or where they are too many the identity and a seeded sample. The maps of one chunk send
    the same switches to the first two places.
    """
    random, is_sampled = np.random.RandomState(_SEED), map_count(sizes) > MOST_MAPS
    step = max(1, _CELLS_AT_ONCE // math.prod(sizes))
    if is_sampled:
        yield np.arange(math.prod(sizes))[None]
        places = np.tile(np.arange(len(sizes)), (MOST_MAPS - 1, 1))
        for size in sorted(set(sizes)):
            alike = np.flatnonzero(np.equal(sizes, size))
            places[:, alike] = alike[random.random_sample((len(places), len(alike))).argsort(1)]
    else:
        every = [
            order
            for order in permutations(range(len(sizes)))
            if [sizes[place] for place in order] == list(sizes)
        ]
        choices = list(product(*(permutations(range(size)) for size in sizes)))
        places = np.repeat(every, len(choices), axis=0)
        all_values = [np.tile(choice, (len(every), 1)) for choice in zip(*choices, strict=True)]
    first_two = (places < 2) @ 2 ** np.arange(len(sizes))
    for switches in np.unique(first_two):
        rows = np.flatnonzero(first_two == switches)
        for chunk in np.split(rows, range(step, len(rows), step)):
            if is_sampled:
                values = [random.random_sample((len(chunk), size)).argsort(1) for size in sizes]
            else:
                values = [of_switch[chunk] for of_switch in all_values]
            yield _maps(sizes, places[chunk], values)


def _maps(sizes: Sequence[int], places: Ints, values: Sequence[Ints]) -> Ints:
    """Switch s goes to `places[:, s]`, and its value v becomes `values[s][:, v]`."""
    strides = np.array([math.prod(sizes[place + 1 :]) for place in range(len(sizes))])
    maps = np.zeros((1, len(places)), int)
    for switch, new_values in enumerate(values):
        maps = (maps[:, None] + new_values.T * strides[places[:, switch]]).reshape(-1, len(places))
    return np.ascontiguousarray(maps.T)


class PermutedScores:
    """A fast `targets.shuffled(permutations).mean_scores(profiles)`, at about one matrix product a score.

    Permuting changes no mean, spread or rank. So a score is linear in the normalised perplexities, and folds are
    averaged before the product. Only `local` differs, since a permutation regroups the orders. Profiles with orders
    left out take the slow way.
    """

    def __init__(self, targets: Targets, profiles: Sequence[Floats]) -> None:
        self.targets = targets
        self.is_whole = np.array([not np.isnan(profile).any() for profile in profiles])
        self.gapped = [
            profile
            for profile, is_whole in zip(profiles, self.is_whole, strict=True)
            if not is_whole
        ]
        whole = [
            profile for profile, is_whole in zip(profiles, self.is_whole, strict=True) if is_whole
        ]
        if not whole:
            return
        self.folds = np.array([len(profile) for profile in whole])
        self.starts = self.folds.cumsum() - self.folds
        rows = np.concatenate(whole)
        self.standard = standardised(rows)
        self.groups = targets.basic_order[0]
        self.sides: dict[str, tuple[Floats, Floats]] = {}
        for metric, [target] in targets.values.items():
            groups = targets.groups(metric)[0]
            if metric == "mrr":
                self.sides[metric] = (
                    100 * target / target.sum(),
                    self._over_folds(1 / ranks(rows).T),
                )
            else:
                scaled = -100 * normalised(target / target.max(), groups) / (groups.max() + 1)
                self.sides[metric] = scaled, self._over_folds(normalised(self.standard, groups).T)

    def under(self, permutations: Ints) -> dict[str, Floats]:
        """[permutations, profiles]. All the permutations must group the orders alike."""
        if not self.gapped:
            return self._whole(permutations)
        scores = {
            metric: np.empty((len(permutations), len(self.is_whole)))
            for metric in self.targets.values
        }
        for metric, values in self.targets.shuffled(permutations).mean_scores(self.gapped).items():
            scores[metric][:, ~self.is_whole] = values
        if self.is_whole.any():
            for metric, values in self._whole(permutations).items():
                scores[metric][:, self.is_whole] = values
        return scores

    def _whole(self, permutations: Ints) -> dict[str, Floats]:
        scores = {}
        for metric, (target, models) in self.sides.items():
            if metric == "local":
                models = self._over_folds(normalised(self.standard, self.groups[permutations[0]]).T)
            scores[metric] = target.take(permutations) @ models
        return scores

    def _over_folds(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.starts, axis=1) / self.folds
