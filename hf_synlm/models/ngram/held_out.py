"""Kneser-Ney costs of a test set straight from the counts, for a study that keeps no model.

A key packs a token's context above the token itself, the nearest word highest. Sorted, the n-grams of every context
stand together at every length. So counting and scoring read memory in order, where building a trie and walking it
wait on the cache at each n-gram.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, in_place
from hf_synlm.data.subwords import END, START
from hf_synlm.models.ngram.kneser_ney import discounts_of

_KEY_BITS = 63
_GRID = 2.0**22
# What a context holds before its start. No token has this code, since a code is an id plus one.
_NOTHING = 0


class _Level(NamedTuple):
    """The distinct n-grams of one length. One whose context reaches before the start stands for a shorter one."""

    keys: Ints
    counts: Ints
    continuations: Ints


@dataclass
class HeldOut:
    """A test set's costs under each order. `keys` has an entry for each token, and the rest for each distinct key."""

    keys: Ints
    repeats: Ints
    is_end: np.ndarray
    nats: dict[int, Floats]

    def totals(self, order: int) -> tuple[float, float]:
        """The cost of all tokens, without the ends and with them.

        How tokens merge depends on the longest order, and a result must not, even by rounding. So most of each cost
        is summed on a grid, where sums are exact.
        """
        coarse = np.rint(np.minimum(self.nats[order], _GRID) * _GRID) / _GRID
        parts = np.array([coarse, self.nats[order] - coarse]) * self.repeats
        return float(parts.sum(1, where=~self.is_end).sum()), float(parts.sum(1).sum())

    def token_nats(self, order: int) -> Floats:
        """The cost of each token and each end."""
        return self.nats[order][self._places]

    @cached_property
    def _places(self) -> Ints:
        return np.unique(self.keys, return_inverse=True)[1]


def fits_a_key(vocabulary: int, order: int) -> bool:
    return vocabulary.bit_length() * order <= _KEY_BITS


def held_out(train: Sequences, test: Sequences, orders: Sequence[int], vocabulary: int) -> HeldOut:
    """The test set's costs under the models of `fit_kneser_ney`. The longest order must pass `fits_a_key`."""
    bits, longest = vocabulary.bit_length(), max(orders)
    keys = _keys(train, bits, longest)
    keys.sort()
    keys, counts = _merged(keys)
    levels = [_Level(keys, counts, counts)]
    while len(levels) < longest:
        levels.insert(0, _shortened(levels[0], bits))

    asked = _keys(test, bits, longest)
    distinct, repeats = _merged(np.sort(asked))
    lower, nats = (
        np.full(len(distinct), 1 / (len(levels[0].keys) + 1)),
        {},
    )  # the seen types and one unknown
    for length, level in enumerate(levels, 1):
        discounts = [
            discounts_of(_count_of_counts(level.keys, counts, bits, length)) for counts in level[1:]
        ]
        top, node_of = lower.copy(), np.full(1 << bits, -1, np.int32)
        _interpolate(
            *level, np.array(discounts), distinct, bits, length, longest, node_of, top, lower
        )
        if length in orders:
            with np.errstate(divide="ignore"):
                nats[length] = -np.log(top)
    return HeldOut(asked, repeats, distinct & (1 << bits) - 1 == END + 1, nats)


def _keys(sentences: Sequences, bits: int, length: int) -> Ints:
    """The key of each token and each end."""
    keys = np.empty(len(sentences.tokens) + len(sentences), np.int64)
    _pack_keys(sentences.tokens, sentences.offsets, bits, length, keys)
    return keys


def _merged(keys: Ints) -> tuple[Ints, Ints]:
    """The distinct ones of sorted keys, which are overwritten, and how often each occurs."""
    counts = np.empty(len(keys), np.int32)
    size = _merge_repeats(keys, counts)
    return keys[:size], counts[:size]


def _shortened(level: _Level, bits: int) -> _Level:
    """The level below: the n-grams without their furthest token. Those that begin at the start keep their counts."""
    size = len(level.keys)
    below = np.empty(size, np.int64), np.zeros(size, np.int32), np.zeros(size, np.int32)
    size = _drop_furthest(level.keys, level.counts, bits, np.full(1 << bits, -1, np.int32), *below)
    return _Level(*(array[:size] for array in below))


@in_place
def _pack_keys(tokens: Ints, offsets: Ints, bits: int, length: int, keys: Ints) -> None:
    nearest, contexts = bits * (length - 1), -1 << bits
    for row in range(len(offsets) - 1):
        context = (START + 1) << nearest
        for place in range(offsets[row], offsets[row + 1]):
            code = tokens[np.uint64(place)] + 1
            keys[np.uint64(place + row)] = context & contexts | code
            context = code << nearest | context >> bits
        keys[offsets[row + 1] + row] = context & contexts | END + 1


@in_place
def _merge_repeats(keys: Ints, counts: Ints) -> int:
    used, count, last = -1, 0, -1
    for key in keys:
        used, count, last = used + (key != last), count * (key == last) + 1, key
        keys[np.uint64(used)], counts[np.uint64(used)] = key, count
    return used + 1


@in_place
def _drop_furthest(
    keys: Ints,
    counts: Ints,
    bits: int,
    latest: Ints,
    shorter: Ints,
    totals: Ints,
    continuations: Ints,
) -> int:
    mask = (1 << bits) - 1
    used, first, last = 0, 0, -1
    for place in range(len(keys)):
        key, count = keys[place], counts[place]
        context, code = key >> bits >> bits, np.uint64(key & mask)
        first, last = max(first, used * (context != last)), context
        is_new = latest[code] < first
        node = np.uint32(max(np.int64(latest[code]), used * is_new))
        latest[code], shorter[node], used = node, context << bits | key & mask, used + is_new
        totals[node] += count
        continuations[node] += max(1, count * (key >> bits & mask == _NOTHING))
    return used


@in_place
def _count_of_counts(keys: Ints, counts: Ints, bits: int, length: int) -> tuple[int, int, int, int]:
    furthest, once, twice, thrice, four_times = (1 << bits) - 1 << bits * (length > 1), 0, 0, 0, 0
    for place in range(len(keys)):
        count = counts[place] * (keys[place] & furthest != _NOTHING)
        once, twice = once + (count == 1), twice + (count == 2)
        thrice, four_times = thrice + (count == 3), four_times + (count == 4)
    return once, twice, thrice, four_times


@in_place
def _interpolate(
    keys: Ints,
    counts: Ints,
    continuations: Ints,
    discounts: Floats,
    asked: Ints,
    bits: int,
    length: int,
    longest: int,
    node_of: Ints,
    top: Floats,
    lower: Floats,
) -> None:
    """Add this level to the `lower` probabilities: in `top` as the highest order, and in `lower` as a lower one."""
    mask = (1 << bits) - 1
    first, end, last = 0, 0, -1
    top_total, top_spare, total, spare = 0, 0.0, 0, 0.0
    for place in range(len(asked)):
        context = asked[place] >> bits * (longest - length + 1)
        if context != last:
            while end < len(keys) and keys[np.uint64(end)] >> bits < context:
                end += 1
            last, first, top_total, total = context, end, 0, 0
            top_once = top_twice = once = twice = 0
            while end < len(keys) and keys[np.uint64(end)] >> bits == context:
                count, continued = counts[np.uint64(end)], continuations[np.uint64(end)]
                top_total, top_once, top_twice = (
                    top_total + count,
                    top_once + (count == 1),
                    top_twice + (count == 2),
                )
                total, once, twice = (
                    total + continued,
                    once + (continued == 1),
                    twice + (continued == 2),
                )
                node_of[np.uint64(keys[np.uint64(end)] & mask)] = end
                end += 1
            top_more, more = end - first - top_once - top_twice, end - first - once - twice
            top_spare = (
                discounts[0, 1] * top_once
                + discounts[0, 2] * top_twice
                + discounts[0, 3] * top_more
            )
            spare = discounts[1, 1] * once + discounts[1, 2] * twice + discounts[1, 3] * more
        if total and (length == 1 or context & mask != _NOTHING):
            node = np.int64(node_of[np.uint64(asked[place] & mask)])
            is_seen, safe = node >= first, np.uint64(node if node >= first else first)
            count, continued = counts[safe] * is_seen, continuations[safe] * is_seen
            top[place] = (
                count - discounts[0, np.uint32(min(count, 3))] + top_spare * lower[place]
            ) / top_total
            lower[place] = (
                continued - discounts[1, np.uint32(min(continued, 3))] + spare * lower[place]
            ) / total
