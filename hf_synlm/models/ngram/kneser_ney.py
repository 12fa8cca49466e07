"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), with KenLM's conventions."""

from collections.abc import Iterator, Sequence

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, compiled
from hf_synlm.corpora.subwords import END, START
from hf_synlm.models.trie import START_NODE, TOKEN_BITS, BackoffModel, count_ngrams

_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)


def fit_kneser_ney(sentences: Sequences, orders: Sequence[int]) -> Iterator[BackoffModel]:
    """A model of each order, all from one count. Each shares its lower levels with the highest."""
    trie, counts = count_ngrams(sentences.ended_by(END).tokens, START, END, max(orders))
    continuations = _continuation_counts(trie.suffix, counts)
    lower = _estimate(trie.key, trie.suffix, trie.depth, continuations, 1, max(orders) - 1, *_blank(len(counts)))
    for order in orders:
        probability, backoff = lower[0].copy(), lower[1].copy()
        _, _, unseen = _estimate(trie.key, trie.suffix, trie.depth, counts, order, order, probability, backoff)
        yield BackoffModel(trie, probability, backoff, unseen if order == 1 else lower[2], order - 1)


def _blank(nodes: int) -> tuple[Floats, Floats]:
    return np.zeros(nodes), np.ones(nodes)


@compiled
def _continuation_counts(suffix: Ints, counts: Ints) -> Ints:
    """How many tokens precede each n-gram. One that starts with <s> has none, and keeps its own count."""
    continuations = np.zeros(len(counts), np.int32)
    for node in range(len(suffix) - 1, START_NODE, -1):
        continuations[suffix[node]] += 1
        if not continuations[node]:
            continuations[node] = counts[node]
    return continuations


@compiled
def _discounts(count_of_counts: Ints) -> tuple[float, float, float, float]:
    """The discount of a count of 0, 1, 2 and more."""
    _, once, twice, thrice, four_times, _ = count_of_counts
    if not (once and twice and thrice):
        return _FALLBACK_DISCOUNTS
    scale = once / (once + 2 * twice)
    found = (0.0, 1 - 2 * scale * twice / once, 2 - 3 * scale * thrice / twice, 3 - 4 * scale * four_times / thrice)
    return found if min(found) >= 0 else _FALLBACK_DISCOUNTS


@compiled
def _estimate(
    key: Ints, suffix: Ints, depth: Ints, counts: Ints, lowest: int, highest: int, probability: Floats, backoff: Floats
) -> tuple[Floats, Floats, float]:
    """Fill in the n-grams of the given depths, and their contexts' weights, on top of the depths beneath."""
    chosen = np.empty(len(key), np.uint32)
    size = 0
    for candidate in range(START_NODE + 1, len(key)):
        chosen[size] = candidate
        size += (lowest <= depth[candidate]) & (depth[candidate] <= highest)
    chosen = chosen[:size]

    count_of_counts = np.zeros((highest + 2, 6), np.int64)
    totals = np.zeros(len(key), np.int32)
    for node in chosen:
        count_of_counts[depth[node], min(counts[node], 5)] += 1
        totals[key[node] >> TOKEN_BITS] += counts[node]
        backoff[key[node] >> TOKEN_BITS] = 0
    discounts = np.zeros((highest + 2, 4))
    for level in range(lowest, highest + 1):
        for count, discount in enumerate(_discounts(count_of_counts[level])):
            discounts[level, count] = discount
    for node in chosen:
        context = key[node] >> TOKEN_BITS
        discount, share = discounts[depth[node], min(counts[node], 3)], 1 / totals[context]
        probability[node] = (counts[node] - discount) * share
        backoff[context] += discount * share
    uniform = 1 / (count_of_counts[1].sum() + 1)  # the seen types and one unknown
    for node in chosen:
        lower = probability[suffix[node]] if suffix[node] else uniform
        probability[node] += backoff[key[node] >> TOKEN_BITS] * lower
    return probability, backoff, backoff[0] * uniform
