"""Interpolated modified Kneser-Ney estimation (Chen and Goodman 1998), with KenLM's conventions.

The probability of a token w after a context h is

    p(w | h) = (count(h w) - discount) / count(h) + backoff(h) * p(w | h without its first token)

where `count(h)` sums the counts of all the tokens after h, and `backoff(h)` is the share that the
discounts took from them. The highest order uses plain counts. The lower orders use continuation
counts, which say how many distinct tokens precede an n-gram.

The n-grams are the nodes of a trie, whose numbers index the arrays here. The empty n-gram (the
root) and <s> come first, and then each level, which is all the n-grams of one length. A node's
`suffix` is the node without its first token. Its `key` holds its last token in the lowest
`TOKEN_BITS`, and its context's node above them. The kernels cast indices to unsigned integers,
which spares Numba's check for negative ones.
"""

from collections.abc import Sequence

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, in_place
from hf_synlm.data.subwords import END
from hf_synlm.models.counts.counting import count_ngrams
from hf_synlm.models.counts.trie import ROOT, START_NODE, TOKEN_BITS, BackoffModel, Trie

# These are used where a corpus is too small or too regular for the discounts to be estimated.
_FALLBACK_DISCOUNTS = (0.0, 0.5, 1.0, 1.5)
# A discount below this is 0, but for rounding.
_ROUNDING = 1e-12


def fit_kneser_ney(sentences: Sequences, orders: Sequence[int]) -> list[BackoffModel]:
    """Estimate models of several orders, from one count of the n-grams.

    Args:
        sentences: The training sentences, without their ends.
        orders: The orders that are wanted.

    Returns:
        A model for each of the `orders`. Their shared lower levels are estimated only once.
    """
    longest = max(orders)
    trie, counts = count_ngrams(sentences.ended_by(END), longest)
    continuations = np.zeros(trie.nodes_up_to(longest - 1), np.int32)
    _count_continuations(trie.suffix, counts, continuations)
    seen_types = trie.nodes_up_to(1) - 2  # the root and <s> are nodes too
    uniform = 1 / (seen_types + 1)  # one more type stands for all unknown ones
    probability, backoff = np.zeros(len(counts)), np.ones(len(counts))
    models = {}
    for length in range(1, longest + 1):
        first = max(trie.nodes_up_to(length - 1), START_NODE + 1)  # <s> is never predicted
        end = trie.nodes_up_to(length)
        if length in orders:
            context_length = length - 1
            # The model's `unseen`, the probability of an unknown token, is 0 until it is set below.
            if length == longest:
                model = BackoffModel(trie, probability, backoff, 0.0, context_length)
            else:
                # The longer models need this level from continuation counts, so work on copies.
                copies = probability[:end].copy(), backoff[:end].copy()
                model = BackoffModel(trie.up_to(length), *copies, 0.0, context_length)
            _estimate(trie, counts, first, end, uniform, model.probability, model.backoff)
            models[length] = model._replace(unseen=model.backoff[ROOT] * uniform)
        if length < longest:
            _estimate(trie, continuations, first, end, uniform, probability, backoff)
    return [models[order] for order in orders]


@in_place
def _count_continuations(suffix: Ints, counts: Ints, continuations: Ints) -> None:
    """Count the distinct tokens that precede each n-gram below the highest order.

    Nothing precedes an n-gram that starts with <s>, so it keeps its plain count.
    """
    for node in suffix:
        continuations[np.uint32(node)] += 1
    for node in range(len(continuations)):
        continuations[node] = continuations[node] or counts[node]


def discounts_of(count_of_counts: Sequence[int]) -> tuple[float, float, float, float]:
    """Estimate the discounts of one order, by the formula of Chen and Goodman (1998).

    Args:
        count_of_counts: How many n-grams occur once, twice, three times and four times.

    Returns:
        What to subtract from a count of 0, of 1, of 2, and of 3 or more.
    """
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
    # KenLM accepts a discount of exactly 0, which can leave a context no probability to pass on.
    return found if min(found[1:]) > _ROUNDING else _FALLBACK_DISCOUNTS


def _estimate(
    trie: Trie,
    counts: Ints,
    first: int,
    end: int,
    uniform: float,
    probability: Floats,
    backoff: Floats,
) -> None:
    """Fill in the probabilities of the nodes from `first` up to `end`, and their contexts' backoff.

    These nodes are all the n-grams of one length. The shorter ones must be filled in already.
    """
    key, suffix, counts = trie.key[first:end], trie.suffix[first:end], counts[first:end]
    count_of_counts = [int(np.count_nonzero(counts == times)) for times in (1, 2, 3, 4)]
    discounts = np.array(discounts_of(count_of_counts))
    totals = np.empty(first, np.int32)
    _interpolate_level(key, suffix, counts, first, discounts, uniform, totals, probability, backoff)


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
    """Apply the module's formula to one level. `totals` is scratch space for each context."""
    # The n-grams of one context are adjacent. At a new context, these running sums restart by being
    # multiplied by False. That is faster than an inner loop over each context's few n-grams.
    last, total, spare = -1, 0, 0.0  # `spare` is what the discounts have taken
    for place in range(len(counts)):
        context = key[place] >> TOKEN_BITS
        total = total * (context == last) + counts[place]
        spare = spare * (context == last) + discounts[np.uint32(min(counts[place], 3))]
        totals[np.uint32(context)] = total
        backoff[np.uint32(context)] = spare / total
        last = context
    for place in range(len(counts)):
        context = key[place] >> TOKEN_BITS
        lower = probability[np.uint32(suffix[place])] if context != ROOT else uniform
        discounted = counts[place] - discounts[np.uint32(min(counts[place], 3))]
        kept = discounted / totals[np.uint32(context)]
        probability[np.uint32(first + place)] = kept + backoff[np.uint32(context)] * lower
