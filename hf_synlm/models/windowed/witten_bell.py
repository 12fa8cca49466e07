"""The windowed model's two heads from counts: Witten-Bell for tokens, the commonest choice for structure."""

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
    """A model for each window. They share everything, since a shorter window is a lower level of a longer one."""
    trie, counts = count_ngrams(gold.interleaved(tokens, symbols.size), max(windows) + 1)
    uniform = 1 / len(symbols.outcomes)
    probability, backoff, choice = _estimate(trie.key, trie.suffix, counts, symbols.size, uniform)
    for window in windows:
        yield BackoffModel(trie, probability, backoff, backoff[ROOT] * uniform, window, choice)


@compiled
def _estimate(
    key: Ints, suffix: Ints, counts: Ints, first_memory: int, uniform: float
) -> tuple[Floats, Floats, Ints]:
    tokens, types, best_count = np.zeros((3, len(key)), np.int64)
    choice = np.full(len(key), NO_CHOICE, np.int32)
    memories = 0
    for node in range(START_NODE + 1, len(key)):
        context, symbol = key[node] >> TOKEN_BITS, key[node] & TOKEN_MASK
        if symbol < first_memory:
            tokens[context] += counts[node]
            types[context] += 1
            continue
        memories += counts[node] * (context == ROOT)
        if counts[node] > best_count[context] or (
            counts[node] == best_count[context] and symbol < choice[context]
        ):
            best_count[context], choice[context] = counts[node], symbol

    probability, backoff = np.zeros(len(key)), np.ones(len(key))
    for node in range(len(key)):
        # A token straight after a context is a NOP. The empty context also precedes those after a memory token.
        if tokens[node] - memories * (node == ROOT) >= best_count[node]:
            choice[node] = NO_CHOICE
        if types[node]:
            backoff[node] = types[node] / (tokens[node] + types[node])
        context = key[node] >> TOKEN_BITS
        if node > START_NODE and key[node] & TOKEN_MASK < first_memory:
            lower = probability[suffix[node]] if suffix[node] else uniform
            probability[node] = (counts[node] + types[context] * lower) / (
                tokens[context] + types[context]
            )
    return probability, backoff, choice
