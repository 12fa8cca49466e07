"""Maps of the orders onto themselves that keep the shape of a model's preferences and point it elsewhere.

A map permutes the values within each switch, and the switches that have equally many values.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations, product

import numpy as np

from hf_synlm.arrays import Ints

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
        every = [order for order in permutations(range(len(sizes))) if [sizes[place] for place in order] == list(sizes)]
        choices = list(product(*(permutations(range(size)) for size in sizes)))
        places = np.repeat(every, len(choices), axis=0)
        all_values = [np.tile(own, (len(every), 1)) for own in zip(*choices, strict=True)]
    first_two = (places < 2) @ 2 ** np.arange(len(sizes))
    for switches in np.unique(first_two):
        rows = np.flatnonzero(first_two == switches)
        for chunk in np.split(rows, range(step, len(rows), step)):
            if is_sampled:
                values = [random.random_sample((len(chunk), size)).argsort(1) for size in sizes]
            else:
                values = [own[chunk] for own in all_values]
            yield _maps(sizes, places[chunk], values)


def _maps(sizes: Sequence[int], places: Ints, values: Sequence[Ints]) -> Ints:
    """Switch s goes to `places[:, s]`, and its value v becomes `values[s][:, v]`."""
    strides = np.array([math.prod(sizes[place + 1 :]) for place in range(len(sizes))])
    maps = np.zeros((1, len(places)), int)
    for switch, own in enumerate(values):
        maps = (maps[:, None] + own.T * strides[places[:, switch]]).reshape(-1, len(places))
    return np.ascontiguousarray(maps.T)
