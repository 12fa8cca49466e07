"""Estimating the memory study's windowed model from counts.

Its context is the last few symbols: words, and memory tokens that name the finished subtrees.
The next token's probability is interpolated by the Witten-Bell method (see Chen and Goodman 1998):

    p(w | h) = (count(h w) + types(h) * p(w | shorter h)) / (tokens(h) + types(h))

Here `tokens(h)` counts the tokens after the context h, and `types(h)` the distinct ones. Neither
counts memory tokens. After each context, the model inserts the memory token that most often
followed it, unless inserting none was at least as common.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences, compiled
from hf_synlm.models.counts.counting import count_ngrams
from hf_synlm.models.counts.trie import (
    NO_CHOICE,
    ROOT,
    START_NODE,
    TOKEN_BITS,
    TOKEN_MASK,
    BackoffModel,
)
from hf_synlm.models.windowed.symbols import Symbols
from hf_synlm.trees.memory import Memories


def fit_windowed(
    symbols: Symbols, tokens: Sequences, gold: Memories, windows: Sequence[int]
) -> Iterator[BackoffModel]:
    """Estimate a model for each window size.

    The models share their arrays, since a shorter window is a lower level of the same trie.

    Args:
        symbols: The vocabulary.
        tokens: The training sentences, as `Symbols.tokens` gives them.
        gold: The memory token after each of those tokens.
        windows: The numbers of symbols that the models see.

    Yields:
        The models, in the order of `windows`.
    """
    trie, counts = count_ngrams(gold.interleaved(tokens, symbols.size), max(windows) + 1)
    uniform = 1 / len(symbols.outcomes)
    probability, backoff, choice = _estimate(trie.key, trie.suffix, counts, symbols.size, uniform)
    for window in windows:
        yield BackoffModel(trie, probability, backoff, backoff[ROOT] * uniform, window, choice)


@compiled
def _estimate(
    key: Ints, suffix: Ints, counts: Ints, first_memory: int, uniform: float
) -> tuple[Floats, Floats, Ints]:
    """Return the `probability`, `backoff` and `choice` of a `BackoffModel`, each by node.

    `key` and `suffix` are the trie's arrays, and `counts` says how often each node's n-gram occurs.
    The ids from `first_memory` on are memory tokens. The empty context backs off to the
    probability `uniform`.
    """
    tokens = np.zeros(len(key), np.int64)
    types = np.zeros(len(key), np.int64)
    best_count = np.zeros(len(key), np.int64)
    choice = np.full(len(key), NO_CHOICE, np.int32)
    memories = 0
    for node in range(START_NODE + 1, len(key)):
        context, symbol = key[node] >> TOKEN_BITS, key[node] & TOKEN_MASK
        if symbol < first_memory:
            tokens[context] += counts[node]
            types[context] += 1
            continue
        memories += counts[node] * (context == ROOT)  # the unigrams count each one once
        wins_tie = counts[node] == best_count[context] and symbol < choice[context]
        if counts[node] > best_count[context] or wins_tie:
            best_count[context], choice[context] = counts[node], symbol

    probability, backoff = np.zeros(len(key)), np.ones(len(key))
    for node in range(len(key)):
        # A NOP is the choice to insert no memory token, so each token straight after a context
        # counts as one. But the empty context also precedes the tokens that follow a memory token,
        # and there the choice had already been made.
        nops = tokens[node] - memories * (node == ROOT)
        if nops >= best_count[node]:
            choice[node] = NO_CHOICE
        if types[node]:
            backoff[node] = types[node] / (tokens[node] + types[node])
        context, symbol = key[node] >> TOKEN_BITS, key[node] & TOKEN_MASK
        if node > START_NODE and symbol < first_memory:
            # The suffix is the n-gram without its first token. A unigram's is the root, node 0.
            lower = probability[suffix[node]] if suffix[node] else uniform
            total = tokens[context] + types[context]
            probability[node] = (counts[node] + types[context] * lower) / total
    return probability, backoff, choice
