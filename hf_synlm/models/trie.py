"""Counting every n-gram of a stream in one pass, and walking a back-off model over the counts.

A stream is sentences end to end, each closed by an `end` token, after which the context is `start` again.
"""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, compiled, grown, inlined

ROOT, START_NODE = 0, 1
TOKEN_BITS = 32
TOKEN_MASK = (1 << TOKEN_BITS) - 1
NO_CHOICE = -1
_FIRST_CAPACITY = 600_000


class Trie(NamedTuple):
    """Node i is an n-gram of `depth[i]` tokens. Its key is its context's node and its last token.

    Its suffix is the n-gram without its first token. Both come before it, so one sweep serves either recursion.
    `table` finds a node from its key by open addressing.
    """

    key: Ints
    suffix: Ints
    depth: Ints
    table: Ints

    @classmethod
    def of(cls, key: Ints, suffix: Ints) -> "Trie":
        return cls(key, suffix, _depths(suffix), _hashed(key, _table_size(len(key))))


class BackoffModel(NamedTuple):
    """As in an ARPA file: each n-gram's probability, and each context's weight on the next shorter one.

    `unseen` is the probability of a token that has no unigram. `choice`, unless empty, is the memory token that
    the model inserts after each context.
    """

    trie: Trie
    probability: Floats
    backoff: Floats
    unseen: float
    context: int
    choice: Ints = np.empty(0, np.int32)


class Walk(NamedTuple):
    """For each token: its cost, the memory token inserted after it, and the context that follows."""

    nats: Floats
    choices: Ints
    states: Ints


def count_ngrams(stream: Ints, start: int, end: int, longest: int) -> tuple[Trie, Ints]:
    """The trie of all n-grams up to `longest` tokens, and how often each occurs."""
    capacity = max(min(2 * len(stream), _FIRST_CAPACITY), 4 * longest + 16)
    key, suffix = np.array([-1, start], np.int64), np.zeros(2, np.int32)
    depth, counts = np.array([0, 1], np.int8), np.zeros(2, np.int32)
    nodes, position, state = 2, 0, START_NODE if longest > 1 else ROOT
    table = _hashed(key, 16)
    while position < len(stream):
        table = _hashed(key[:nodes], _table_size(capacity))
        key, suffix, depth, counts = (grown(array[:nodes], capacity) for array in (key, suffix, depth, counts))
        nodes, position, state = _count(stream, end, longest, key, suffix, depth, counts, table, nodes, position, state)
        capacity *= 2
    _add_to_suffixes(suffix[:nodes], counts)
    return Trie(key[:nodes], suffix[:nodes], depth[:nodes], table), counts[:nodes]


def walk(model: BackoffModel, stream: Ints, end: int) -> Walk:
    return Walk(
        *_walk(*model.trie, model.probability, model.backoff, model.unseen, model.context, model.choice, stream, end)
    )


def next_probabilities(model: BackoffModel, states: Ints, vocabulary: int) -> Floats:
    """[states, vocabulary]."""
    return _distributions(*model.trie, model.probability, model.backoff, model.unseen, states, vocabulary)


def pruned(model: BackoffModel) -> BackoffModel:
    """The model without the longer n-grams that it shares with others."""
    key, suffix, depth, _ = model.trie
    kept = depth <= model.context + 1
    number = np.cumsum(kept) - 1
    new_key = number[key[kept] >> TOKEN_BITS] << TOKEN_BITS | key[kept] & TOKEN_MASK
    new_key[ROOT] = key[ROOT]
    return model._replace(
        trie=Trie.of(new_key, number[suffix[kept]].astype(np.int32)),
        probability=model.probability[kept],
        backoff=model.backoff[kept],
        choice=model.choice[kept] if len(model.choice) else model.choice,
    )


def _table_size(nodes: int) -> int:
    return 1 << (3 * nodes // 2).bit_length()


@inlined
def _key(context: int, token: int) -> int:
    return np.int64(context) << TOKEN_BITS | token  # type: ignore[return-value]


@inlined
def _home(wanted: int, size: int) -> np.uint64:
    """The first slot to try. A slot holds its node, and 0 when free. Unsigned indices skip a check for negatives."""
    return (np.uint64(wanted) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32) & np.uint64(size - 1)


@inlined
def _next(slot: np.uint64, size: int) -> np.uint64:
    return (slot + np.uint64(1)) & np.uint64(size - 1)


@compiled
def _hashed(key: Ints, size: int) -> Ints:
    table = np.zeros(size, np.int32)
    for node in range(1, len(key)):
        slot = _home(key[node], size)
        while table[slot]:
            slot = _next(slot, size)
        table[slot] = node
    return table


@compiled
def _depths(suffix: Ints) -> Ints:
    depth = np.zeros(len(suffix), np.int8)
    for node in range(1, len(suffix)):
        depth[node] = depth[suffix[node]] + 1
    return depth


@compiled
def _count(
    stream: Ints, end: int, longest: int, key: Ints, suffix: Ints, depth: Ints, counts: Ints, table: Ints,
    nodes: int, position: int, state: int,
) -> tuple[int, int, int]:  # fmt: skip
    """Count the longest n-gram at each position, until the stream ends or the arrays are full.

    Shorter ones are looked up only when the longest is new, so a token costs little over one lookup.
    """
    missing, size, first_new = np.empty(longest, np.int64), len(table), nodes
    while position < len(stream) and nodes + longest <= len(key):
        token, context, new, node = stream[position], state, 0, ROOT
        while True:
            wanted = _key(context, token)
            if context < first_new:  # a context that the last token made has nothing after it yet
                slot = _home(wanted, size)
                while table[slot] and key[np.uint32(table[slot])] != wanted:
                    slot = _next(slot, size)
                node = table[slot]
                if node:
                    break
            missing[new] = wanted
            new += 1
            if context == ROOT:
                break
            context = suffix[np.uint32(context)]
        first_new = nodes
        for index in range(new - 1, -1, -1):
            key[nodes], suffix[nodes], depth[nodes], counts[nodes] = missing[index], node, depth[node] + 1, 0
            slot = _home(missing[index], size)
            while table[slot]:
                slot = _next(slot, size)
            table[slot], node = nodes, nodes
            nodes += 1
        counts[np.uint32(node)] += 1
        if token == end:
            node = START_NODE
        state = node if depth[np.uint32(node)] < longest else suffix[np.uint32(node)]
        position += 1
    return nodes, position, state


@compiled
def _add_to_suffixes(suffix: Ints, counts: Ints) -> None:
    for node in range(len(suffix) - 1, 0, -1):
        counts[suffix[node]] += counts[node]


@inlined
def _longest_match(
    key: Ints, suffix: Ints, table: Ints, backoff: Floats, context: int, token: int
) -> tuple[int, float]:
    """The longest n-gram that ends the context and the token, or ROOT, and the back-off weight paid to reach it."""
    weight = 1.0
    while True:
        wanted = _key(context, token)
        slot = _home(wanted, len(table))
        while table[slot] and key[np.uint32(table[slot])] != wanted:
            slot = _next(slot, len(table))
        if table[slot] or context == ROOT:
            break
        weight *= backoff[np.uint32(context)]
        context = suffix[np.uint32(context)]
    return table[slot], weight


@compiled
def _walk(
    key: Ints, suffix: Ints, depth: Ints, table: Ints, probability: Floats, backoff: Floats, unseen: float,
    context: int, choice: Ints, stream: Ints, end: int,
) -> tuple[Floats, Ints, Ints]:  # fmt: skip
    nats, states = np.empty(len(stream)), np.empty(len(stream), np.int32)
    choices = np.full(len(stream), NO_CHOICE, np.int32)
    state = START_NODE if context else ROOT
    for position, token in enumerate(stream):
        node, weight = _longest_match(key, suffix, table, backoff, state, token)
        nats[position] = -np.log(weight * (probability[node] if node else unseen))
        if token == end:
            node = START_NODE
        state = node if depth[node] <= context else suffix[node]
        if len(choice) and choice[state] != NO_CHOICE:
            choices[position] = choice[state]
            node, _ = _longest_match(key, suffix, table, backoff, state, choice[state])
            state = node if depth[node] <= context else suffix[node]
        states[position] = state
    return nats, choices, states


@compiled
def _distributions(
    key: Ints, suffix: Ints, depth: Ints, table: Ints, probability: Floats, backoff: Floats, unseen: float,
    states: Ints, vocabulary: int,
) -> Floats:  # fmt: skip
    rows = np.empty((len(states), vocabulary))
    for row, state in enumerate(states):
        for token in range(vocabulary):
            node, weight = _longest_match(key, suffix, table, backoff, state, token)
            rows[row, token] = weight * (probability[node] if node else unseen)
    return rows
