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
        gold: The memory tokens that the true trees put among those tokens.
        windows: The numbers of symbols that the models see.

    Yields:
        The models, in the order of `windows`.
    """
    first_memory = symbols.size  # the memory tokens' ids come after all others
    trie, counts = count_ngrams(gold.interleaved(tokens, first_memory), max(windows) + 1)
    uniform = 1 / len(symbols.outcomes)  # over the tokens that can be predicted
    probability, backoff, choice = _estimate(trie.key, trie.suffix, counts, first_memory, uniform)
    unseen = backoff[ROOT] * uniform  # the probability of a token that training never had
    for window in windows:
        yield BackoffModel(trie, probability, backoff, unseen, context=window, choice=choice)


@compiled
def _estimate(
    key: Ints, suffix: Ints, counts: Ints, first_memory: int, uniform: float
) -> tuple[Floats, Floats, Ints]:
    """Estimate the model over a trie, in which each node is an n-gram and shorter ones come first.

    The first two nodes are `ROOT`, the empty n-gram, and `START_NODE`, the start of a sentence.

    Args:
        key: [nodes] The n-gram's last symbol in the low bits, and its context's node above them.
        suffix: [nodes] The node of the n-gram without its first symbol.
        counts: [nodes] How often the n-gram occurs.
        first_memory: The ids from this one on are memory tokens.
        uniform: The probability to which the empty context backs off.

    Returns:
        For each node, the probability of its last token after its context, its back-off weight as
        a context, and the memory token to insert after it, or `NO_CHOICE` for none.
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
            # The suffix is shorter, so it has its probability. A unigram's is the root, node 0.
            lower = probability[suffix[node]] if suffix[node] else uniform
            total = tokens[context] + types[context]
            probability[node] = (counts[node] + types[context] * lower) / total
    return probability, backoff, choice
