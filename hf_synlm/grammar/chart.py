"""Every phrase and part of a rule that an Earley parser finds in a sentence, with its best derivation's score."""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Ints, compiled
from hf_synlm.grammar.rule_states import RuleStates, SparseRows, columns_of, int32, int64


class Chart(NamedTuple):
    """A node is a nonterminal, or a state (numbered after them), over a span of words.

    The nodes that end after j words are `first_node[j]` to `first_node[j + 1]`, in descending order of origin.
    """

    keys: list[int]
    origins: list[int]
    scores: list[float]
    first_node: Ints


@compiled
def viterbi_chart(states: RuleStates, corners: SparseRows, words: Ints, max_nodes: int) -> Chart:
    """The chart of one sentence. `states.finish` is in logarithms.

    `corners` gives the nonterminals that begin each one's rules. Work stops past `max_nodes` nodes.
    """
    starts, edges, _, last_symbol, left, finish = states
    length, nonterminals = len(words), len(corners.offsets) - 1
    keys, origins, scores = [int32(0)][:0], [int32(0)][:0], [0.0][:0]
    first_node = np.zeros(length + 2, np.int64)
    node_of = np.full(nonterminals + len(left), -1, np.int64)
    can_begin_at = np.full(len(starts.offsets) - 1, -1, np.int64)
    predicted = np.zeros((length, nonterminals), np.bool_)
    # Linked lists: the nodes that wait in a column for a nonterminal or (last) its word, and what reaches an origin.
    first_waiting, waiting = np.full((length, nonterminals + 1), -1, np.int32), [(0, 0, 0)][:0]
    first_arrival, arrivals = np.full(length, -1, np.int64), [(0, 0.0, 0)][:0]
    stack, improved = [0][:0], [(0, 0.0)][:0]

    def advance(column: int, symbol: int, score: float) -> None:
        link = int64(first_waiting[column, symbol])
        while link >= 0:
            node, state, link = waiting[link]
            arrivals.append((state, scores[node] + score, first_arrival[origins[node]]))
            first_arrival[origins[node]] = len(arrivals) - 1

    def offer(key: int, score: float, origin: int, span_start: int) -> None:
        if node_of[key] < span_start:
            node_of[key] = len(keys)
            keys.append(int32(key))
            origins.append(int32(origin))
            scores.append(-np.inf)
        if score > scores[node_of[key]]:
            scores[node_of[key]] = score
            improved.append((key, score))

    def predict(column: int, symbol: int) -> None:
        if can_begin_at[symbol] == column and not predicted[column, symbol]:
            predicted[column, symbol] = True
            stack.append(symbol)

    for column in range(length):
        word = nonterminals + words[column]
        can_begin_at[word] = column
        stack.append(word)
        while stack:
            for state in columns_of(starts, stack.pop()):
                if can_begin_at[left[state]] != column:
                    can_begin_at[left[state]] = column
                    stack.append(left[state])
        if column == 0:
            predict(0, 0)
        for node in range(first_node[column], first_node[column + 1]):
            if keys[node] < nonterminals:
                continue
            for state in columns_of(edges, keys[node] - nonterminals):
                if can_begin_at[last_symbol[state]] == column:
                    awaited = min(last_symbol[state], nonterminals)
                    waiting.append((node, state, int64(first_waiting[column, awaited])))
                    first_waiting[column, awaited] = len(waiting) - 1
                    if awaited < nonterminals:
                        predict(column, awaited)
        while stack:
            for symbol in columns_of(corners, stack.pop()):
                predict(column, symbol)

        arrivals.clear()
        advance(column, nonterminals, 0.0)
        for state in columns_of(starts, word):
            if predicted[column, left[state]]:
                arrivals.append((state, 0.0, first_arrival[column]))
                first_arrival[column] = len(arrivals) - 1
        for origin in range(column, -1, -1):
            link, first_arrival[origin], span_start = first_arrival[origin], -1, len(keys)
            if link < 0:
                continue
            while link >= 0:
                state, score, link = arrivals[link]
                offer(nonterminals + state, score, origin, span_start)
            # Unary rules may form cycles, so a node is passed on again whenever it improves.
            passed = 0
            while passed < len(improved):
                key, score = improved[passed]
                passed += 1
                if score < scores[node_of[key]]:
                    continue
                if key < nonterminals:
                    for state in columns_of(starts, key):
                        if predicted[origin, left[state]]:
                            offer(nonterminals + state, score, origin, span_start)
                elif finish[key - nonterminals] > -np.inf:
                    offer(
                        left[key - nonterminals],
                        score + finish[key - nonterminals],
                        origin,
                        span_start,
                    )
            improved.clear()
            for node in range(span_start, len(keys)):
                if keys[node] < nonterminals:
                    advance(origin, keys[node], scores[node])
        first_node[column + 2] = len(keys)
        if len(keys) > max_nodes:
            break
    return Chart(keys, origins, scores, first_node)


@compiled
def span_nodes(chart: Chart, origin: int, end: int) -> tuple[int, int]:
    """The first node of a span, and the one after its last."""
    low, high = chart.first_node[end], chart.first_node[end + 1]
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if chart.origins[middle] > origin else (low, middle)
    while high < chart.first_node[end + 1] and chart.origins[high] == origin:
        high += 1
    return low, high


@compiled
def find_node(chart: Chart, key: int, origin: int, end: int) -> int:
    """The node with this key over this span, or -1."""
    first, stop = span_nodes(chart, origin, end)
    for node in range(first, stop):
        if chart.keys[node] == key:
            return node
    return -1
