"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), with KenLM's conventions."""

from collections.abc import Sequence

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, in_place
from hf_synlm.data.subwords import END
from hf_synlm.models.counts.counting import count_ngrams
from hf_synlm.models.counts.trie import ROOT, START_NODE, TOKEN_BITS, BackoffModel, Trie

_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)


def fit_kneser_ney(sentences: Sequences, orders: Sequence[int]) -> list[BackoffModel]:
    """A model of each order, all from one count. Their lower levels are estimated once."""
    trie, counts = count_ngrams(sentences.ended_by(END), max(orders))
    continuations = np.zeros(trie.nodes_up_to(max(orders) - 1), np.int32)
    _count_continuations(trie.suffix, counts, continuations)
    uniform = 1 / (trie.nodes_up_to(1) - START_NODE)  # the seen types and one unknown
    probability, backoff = np.zeros(len(counts)), np.ones(len(counts))
    models = {}
    for length in range(1, max(orders) + 1):
        level = max(trie.nodes_up_to(length - 1), START_NODE + 1), trie.nodes_up_to(length)
        if length in orders:
            is_last = length == max(orders)
            end = level[1]
            weights = (
                (probability, backoff)
                if is_last
                else (probability[:end].copy(), backoff[:end].copy())
            )
            _estimate(trie, counts, *level, uniform, *weights)
            unseen = weights[1][ROOT] * uniform
            models[length] = BackoffModel(
                trie if is_last else trie.up_to(length), *weights, unseen, length - 1
            )
        if length < max(orders):
            _estimate(trie, continuations, *level, uniform, probability, backoff)
    return [models[order] for order in orders]


@in_place
def _count_continuations(suffix: Ints, counts: Ints, continuations: Ints) -> None:
    """How many tokens precede each of the first n-grams. One that starts with <s> has none, and keeps its count."""
    for node in suffix:
        continuations[np.uint32(node)] += 1
    for node in range(len(continuations)):
        continuations[node] = continuations[node] or counts[node]


def discounts_of(count_of_counts: Sequence[int]) -> tuple[float, float, float, float]:
    """The discounts of counts 0, 1, 2 and more, from how many n-grams occur once to four times."""
    once, twice, thrice, four_times = count_of_counts
    if not (once and twice and thrice):
        return _FALLBACK_DISCOUNTS
    scale = once / (once + 2 * twice)
    found = (
        0.0,
        1 - 2 * scale * twice / once,
        2 - 3 * scale * thrice / twice,
        3 - 4 * scale * four_times / thrice,
    )
    return found if min(found) >= 0 else _FALLBACK_DISCOUNTS


def _estimate(
    trie: Trie,
    counts: Ints,
    first: int,
    end: int,
    uniform: float,
    probability: Floats,
    backoff: Floats,
) -> None:
    """Fill in the n-grams of one length, and their contexts' weights, on top of the shorter ones."""
    key, suffix, counts = trie.key[first:end], trie.suffix[first:end], counts[first:end]
    discounts = np.array(
        discounts_of([int(np.count_nonzero(counts == times)) for times in (1, 2, 3, 4)])
    )
    _interpolate_level(
        key,
        suffix,
        counts,
        first,
        discounts,
        uniform,
        np.empty(first, np.int32),
        probability,
        backoff,
    )


@in_place
def _interpolate_level(
    key: Ints,
    suffix: Ints,
    counts: Ints,
    first: int,
    discounts: Floats,
    uniform: float,
    totals: Ints,
    probability: Floats,
    backoff: Floats,
) -> None:
    # Running sums, which end as a context's totals at its last child. A loop over each one's few children is slower.
    last, total, spare = -1, 0, 0.0
    for place in range(len(counts)):
        context = key[place] >> TOKEN_BITS
        total = total * (context == last) + counts[place]
        spare = spare * (context == last) + discounts[np.uint32(min(counts[place], 3))]
        totals[np.uint32(context)], backoff[np.uint32(context)], last = (
            total,
            spare / total,
            context,
        )
    for place in range(len(counts)):
        context = key[place] >> TOKEN_BITS
        lower = probability[np.uint32(suffix[place])] if context else uniform
        kept = (counts[place] - discounts[np.uint32(min(counts[place], 3))]) / totals[
            np.uint32(context)
        ]
        probability[np.uint32(first + place)] = kept + backoff[np.uint32(context)] * lower
