"""The costs of a test set under Kneser-Ney models, computed straight from the counts.

This gives the same probabilities as `kneser_ney` (Chen and Goodman 1998), but builds no model, so a
study that saves none uses it.

Each n-gram is packed into one integer, its key, with a fixed number of bits for each token's code.
The predicted token is in the lowest bits. Its context is above it, with the nearest token highest.
So in sorted order, the n-grams that share a context stand together, at every length of context.
Counting and scoring therefore read memory in order, whereas building and walking a trie would miss
the processor's cache at each n-gram.

The kernels multiply by comparisons to avoid branches, and cast indices to unsigned integers to
spare Numba's check for negative ones.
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
# `HeldOut.totals` rounds costs to multiples of the reciprocal of this, which add up exactly.
_GRID = 2.0**22
# A context holds this code where it reaches back past the start. A token's code is its id plus 1.
_NOTHING = 0


class _Level(NamedTuple):
    """The distinct n-grams of one length, sorted by key.

    An n-gram whose context reaches back past the start stands for a shorter one.

    Attributes:
        keys: The n-grams.
        counts: How often each occurs, which is used where this is the model's highest order.
        continuations: How many distinct tokens precede each, which is used at the lower orders.
    """

    keys: Ints
    counts: Ints
    continuations: Ints


@dataclass
class HeldOut:
    """The costs of a test set under the models of several orders.

    Test tokens that have the same key have the same cost, so costs are stored by distinct key.

    Attributes:
        keys: The key of each token and each end of the test set, in the order of the text.
        repeats: How often each distinct key occurs.
        is_end: Whether each distinct key predicts the end of a sentence.
        nats: For each order, the cost of each distinct key.
    """

    keys: Ints
    repeats: Ints
    is_end: np.ndarray
    nats: dict[int, Floats]

    def totals(self, order: int) -> tuple[float, float]:
        """Return the test set's cost under one `order`, first without the ends and then with them.

        Which tokens share a key depends on the longest order that was asked for. A result must not
        depend on that, even through rounding. So each cost is split into a multiple of a small
        unit, whose sums are exact, and a tiny remainder.
        """
        # The cap keeps this part finite, so that an infinite cost does not leave a NaN remainder.
        coarse = np.rint(np.minimum(self.nats[order], _GRID) * _GRID) / _GRID
        parts = np.array([coarse, self.nats[order] - coarse]) * self.repeats
        return float(parts.sum(1, where=~self.is_end).sum()), float(parts.sum(1).sum())

    def token_nats(self, order: int) -> Floats:
        """Return the cost of each token and each end, under the model of one `order`."""
        return self.nats[order][self._distinct_key_of_token]

    @cached_property
    def _distinct_key_of_token(self) -> Ints:
        return np.unique(self.keys, return_inverse=True)[1]


def fits_a_key(vocabulary: int, order: int) -> bool:
    """Return whether an n-gram of this `order`, over `vocabulary` tokens, fits in one integer."""
    return vocabulary.bit_length() * order <= _KEY_BITS


def held_out(train: Sequences, test: Sequences, orders: Sequence[int], vocabulary: int) -> HeldOut:
    """Score a test set under Kneser-Ney models of several orders.

    Args:
        train: The training sentences, without their ends.
        test: The test sentences, without their ends.
        orders: The orders. The highest must pass `fits_a_key`.
        vocabulary: The number of tokens.

    Returns:
        The costs, which are those under the models of `fit_kneser_ney`.
    """
    bits = vocabulary.bit_length()
    longest = max(orders)
    keys = _keys(train, bits, longest)
    keys.sort()
    keys, counts = _merged(keys)
    # No cost depends on the longest n-grams' continuations, so their counts fill that field too.
    levels = [_Level(keys, counts, counts)]
    while len(levels) < longest:
        levels.insert(0, _shortened(levels[0], bits))

    asked = _keys(test, bits, longest)
    distinct, repeats = _merged(np.sort(asked))
    # Each distinct key has two probabilities at each level. `top` is for a model whose highest
    # order this is, and `lower` is for the next level to interpolate with.
    # Below the unigrams is a uniform distribution over the seen types and one unknown token.
    lower = np.full(len(distinct), 1 / (len(levels[0].keys) + 1))
    nats = {}
    for length, level in enumerate(levels, 1):
        as_top = discounts_of(_count_of_counts(level.keys, level.counts, bits, length))
        as_lower = discounts_of(_count_of_counts(level.keys, level.continuations, bits, length))
        discounts = np.array([as_top, as_lower])
        top = lower.copy()
        node_of = np.full(1 << bits, -1, np.int32)
        _interpolate(*level, discounts, distinct, bits, length, longest, node_of, top, lower)
        if length in orders:
            with np.errstate(divide="ignore"):
                nats[length] = -np.log(top)
    is_end = (distinct & ((1 << bits) - 1)) == END + 1
    return HeldOut(asked, repeats, is_end, nats)


def _keys(sentences: Sequences, bits: int, length: int) -> Ints:
    """Return the key of the n-gram of this `length` that ends at each token and each end."""
    keys = np.empty(len(sentences.tokens) + len(sentences), np.int64)
    _pack_keys(sentences.tokens, sentences.offsets, bits, length, keys)
    return keys


def _merged(keys: Ints) -> tuple[Ints, Ints]:
    """Return the distinct ones of some sorted keys, and their counts. `keys` is overwritten."""
    counts = np.empty(len(keys), np.int32)
    size = _merge_repeats(keys, counts)
    return keys[:size], counts[:size]


def _shortened(level: _Level, bits: int) -> _Level:
    """Return the level below, whose n-grams lack the token that is furthest back."""
    size = len(level.keys)
    below = np.empty(size, np.int64), np.zeros(size, np.int32), np.zeros(size, np.int32)
    size = _drop_furthest(level.keys, level.counts, bits, np.full(1 << bits, -1, np.int32), *below)
    return _Level(*(array[:size] for array in below))


@in_place
def _pack_keys(tokens: Ints, offsets: Ints, bits: int, length: int, keys: Ints) -> None:
    """Fill in `keys`. Each token enters the context at the top, and pushes the others down.

    A key's index is its token's plus `row`, since each earlier sentence has a key for its end.
    """
    nearest = bits * (length - 1)
    context_mask = -1 << bits
    for row in range(len(offsets) - 1):
        context = (START + 1) << nearest
        for place in range(offsets[row], offsets[row + 1]):
            code = tokens[np.uint64(place)] + 1
            keys[np.uint64(place + row)] = (context & context_mask) | code
            context = (code << nearest) | (context >> bits)
        keys[offsets[row + 1] + row] = (context & context_mask) | (END + 1)


@in_place
def _merge_repeats(keys: Ints, counts: Ints) -> int:
    """Move the distinct keys to the front, fill in their counts, and return their number."""
    used, count, last = -1, 0, -1
    for key in keys:
        used += key != last
        count = count * (key == last) + 1
        last = key
        keys[np.uint64(used)] = key
        counts[np.uint64(used)] = count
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
    """Fill `shorter`, `totals` and `continuations` with the level below, and return its size.

    A node is an n-gram's place in those arrays. `latest` holds, for each token's code, the last
    node that was made for it. The nodes of the current context start at `first`, so an earlier one
    belongs to another context.
    """
    mask = (1 << bits) - 1
    used, first, last = 0, 0, -1
    for place in range(len(keys)):
        key, count = keys[place], counts[place]
        context = key >> bits >> bits  # without the predicted token and the furthest one
        code = np.uint64(key & mask)
        first = max(first, used * (context != last))  # a new context starts at `used`
        last = context
        is_new = latest[code] < first
        node = np.uint32(max(np.int64(latest[code]), used * is_new))  # `used` if it is new
        latest[code] = node
        shorter[node] = (context << bits) | (key & mask)
        used += is_new
        totals[node] += count
        # No token can precede an n-gram that begins at the start, so it keeps its plain count.
        # Any other gains 1 for each longer n-gram that ends with it.
        begins_at_start = ((key >> bits) & mask) == _NOTHING
        continuations[node] += max(1, count * begins_at_start)
    return used


@in_place
def _count_of_counts(keys: Ints, counts: Ints, bits: int, length: int) -> tuple[int, int, int, int]:
    """Count the n-grams that occur once to four times, leaving out those of a shorter length."""
    # This masks the token that is furthest back, which in a unigram is the predicted one.
    furthest = ((1 << bits) - 1) << (bits * (length > 1))
    once = twice = thrice = four_times = 0
    for place in range(len(keys)):
        count = counts[place] * ((keys[place] & furthest) != _NOTHING)
        once += count == 1
        twice += count == 2
        thrice += count == 3
        four_times += count == 4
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
    """Interpolate one level with the `lower` probabilities of the sorted test keys `asked`.

    A token's probability is (count - discount + spare * lower) / total, where `total` and `spare`
    are the sums of the counts and of the discounts after its context. This is computed twice. `top`
    gets the result from plain counts, for a model whose highest order this is. `lower` gets the
    result from continuation counts, for the next level to use.

    `discounts` is [2, 4], with a row for each of those, and a column for the counts 0, 1, 2, and 3
    or more. `node_of` is scratch space, which maps a token's code to its n-gram among those of the
    current context, from `first` up to `end`.
    """
    mask = (1 << bits) - 1
    first, end, last = 0, 0, -1
    top_total, top_spare = 0, 0.0
    total, spare = 0, 0.0
    for place in range(len(asked)):
        # Keep the nearest `length - 1` tokens of the context.
        context = asked[place] >> (bits * (longest - length + 1))
        if context != last:
            while end < len(keys) and (keys[np.uint64(end)] >> bits) < context:
                end += 1
            last, first = context, end
            top_total = top_once = top_twice = 0
            total = once = twice = 0
            while end < len(keys) and (keys[np.uint64(end)] >> bits) == context:
                count, continued = counts[np.uint64(end)], continuations[np.uint64(end)]
                top_total += count
                top_once += count == 1
                top_twice += count == 2
                total += continued
                once += continued == 1
                twice += continued == 2
                node_of[np.uint64(keys[np.uint64(end)] & mask)] = end
                end += 1
            top_more = end - first - top_once - top_twice
            more = end - first - once - twice
            top_spare = (
                discounts[0, 1] * top_once
                + discounts[0, 2] * top_twice
                + discounts[0, 3] * top_more
            )
            spare = discounts[1, 1] * once + discounts[1, 2] * twice + discounts[1, 3] * more
        # A context that is unseen, or that reaches back past the start, changes nothing.
        if total and (length == 1 or (context & mask) != _NOTHING):
            node = np.int64(node_of[np.uint64(asked[place] & mask)])
            is_seen = node >= first
            # An unseen n-gram reads any valid index, and its counts are multiplied by 0.
            safe = np.uint64(node if node >= first else first)
            count, continued = counts[safe] * is_seen, continuations[safe] * is_seen
            top_kept = count - discounts[0, np.uint32(min(count, 3))]
            top[place] = (top_kept + top_spare * lower[place]) / top_total
            kept = continued - discounts[1, np.uint32(min(continued, 3))]
            lower[place] = (kept + spare * lower[place]) / total
