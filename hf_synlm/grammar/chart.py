"""The Viterbi chart of a sentence, from which its best parses are read.

It holds every phrase and every state that an Earley parser finds, with the score of its best
derivation (Stolcke 1995). A state is a rule as far as it has been read, such as `S -> NP` of
`S -> NP VP`. The parser in `earley` sums over derivations instead. `trees/best_parses.py` is the
caller.
"""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Ints, compiled
from hf_synlm.grammar.rule_states import RuleStates, SparseRows, columns_of, int32, int64


class Chart(NamedTuple):
    """The nodes of a chart. A node is a nonterminal or a rule state, over a span of words.

    Attributes:
        keys: [nodes] What each node is. States are numbered after the nonterminals.
        origins: [nodes] The number of words before each node's span.
        scores: [nodes] The log probability of each node's best derivation.
        first_node: [words + 2] The nodes that end after j words run from `first_node[j]` to
            `first_node[j + 1]`, in descending order of origin.
    """

    keys: list[int]
    origins: list[int]
    scores: list[float]
    first_node: Ints


@compiled
def viterbi_chart(states: RuleStates, corners: SparseRows, words: Ints, max_nodes: int) -> Chart:
    """Fill the chart of one sentence, from left to right. Column j stands before word j.

    Nonterminal 0 is the start symbol. As a symbol, word i has the number `nonterminals + i`.

    Args:
        states: The grammar's rules. `finish` has the log probability of the rule that ends in each
            state, or -inf if none does.
        corners: For each nonterminal, the nonterminals that begin its rules.
        words: [words] The sentence, as indices into the grammar's words.
        max_nodes: Parsing stops after the word that takes the chart past this size.

    Returns:
        The chart. It is incomplete if it has more than `max_nodes` nodes.
    """
    # `starts` leads from a symbol to the states that consist of it alone, and `edges` from a state
    # to those one symbol longer. These two and `corners` are sparse matrices, and `columns_of`
    # lists where a row leads. `S -> NP VP` has S as its `left`, and VP as its `last_symbol`.
    starts, edges, _, last_symbol, left, finish = states
    length = len(words)
    nonterminals = len(corners.offsets) - 1
    # `[example][:0]` is an empty list whose type Numba can infer. `int32` and `int64` are
    # casts, since a list's items need one type.
    keys = [int32(0)][:0]
    origins = [int32(0)][:0]
    scores = [0.0][:0]
    first_node = np.zeros(length + 2, np.int64)
    node_of = np.full(nonterminals + len(left), -1, np.int64)  # the latest node with each key
    # A symbol can begin with the current word if its entry here is the current column.
    can_begin_at = np.full(len(starts.offsets) - 1, -1, np.int64)
    predicted = np.zeros((length, nonterminals), np.bool_)
    # Linked lists of (node, next state, link) hold the nodes that wait in a column for a
    # nonterminal, or for the column's word. A link is the index of the next entry, or -1.
    word_list = nonterminals  # the word's list comes after those of the nonterminals
    first_waiting = np.full((length, nonterminals + 1), -1, np.int32)
    waiting = [(0, 0, 0)][:0]
    # Linked lists of (state, score, link) hold the states that the current word has led to. There
    # is one list for each origin.
    first_arrival = np.full(length, -1, np.int64)
    arrivals = [(0, 0.0, 0)][:0]
    stack = [0][:0]
    improved = [(0, 0.0)][:0]  # the key and new score of each node that its parents have yet to see

    def advance(column: int, awaited: int, score: float) -> None:
        """Move every node that waits in the column past the `awaited` nonterminal or word."""
        link = int64(first_waiting[column, awaited])
        while link >= 0:
            node, state, link = waiting[link]
            arrivals.append((state, scores[node] + score, first_arrival[origins[node]]))
            first_arrival[origins[node]] = len(arrivals) - 1

    def offer(key: int, score: float, origin: int, first_of_span: int) -> None:
        """Add a node to the span whose first node is `first_of_span`, or raise its score."""
        if node_of[key] < first_of_span:
            node_of[key] = len(keys)
            keys.append(int32(key))
            origins.append(int32(origin))
            scores.append(-np.inf)
        if score > scores[node_of[key]]:
            scores[node_of[key]] = score
            improved.append((key, score))

    def predict(column: int, symbol: int) -> None:
        """Expect the symbol in the column, if it can begin with the column's word."""
        if can_begin_at[symbol] == column and not predicted[column, symbol]:
            predicted[column, symbol] = True
            stack.append(symbol)

    for column in range(length):
        # Mark, from the bottom up, the symbols that can begin with this word.
        word = nonterminals + words[column]
        can_begin_at[word] = column
        stack.append(word)
        while stack:
            for state in columns_of(starts, stack.pop()):
                if can_begin_at[left[state]] != column:
                    can_begin_at[left[state]] = column
                    stack.append(left[state])

        # Predict, from the top down, those of them that the nodes so far wait for.
        if column == 0:
            predict(0, 0)
        for node in range(first_node[column], first_node[column + 1]):
            if keys[node] < nonterminals:
                continue
            for state in columns_of(edges, keys[node] - nonterminals):
                if can_begin_at[last_symbol[state]] == column:
                    awaited = min(last_symbol[state], word_list)
                    waiting.append((node, state, int64(first_waiting[column, awaited])))
                    first_waiting[column, awaited] = len(waiting) - 1
                    if awaited < word_list:
                        predict(column, awaited)
        while stack:
            for symbol in columns_of(corners, stack.pop()):
                predict(column, symbol)

        # Scan the word.
        arrivals.clear()
        advance(column, word_list, 0.0)
        for state in columns_of(starts, word):
            if predicted[column, left[state]]:
                arrivals.append((state, 0.0, first_arrival[column]))
                first_arrival[column] = len(arrivals) - 1

        # Complete the spans that end with the word, from the shortest to the longest.
        for origin in range(column, -1, -1):
            link = first_arrival[origin]
            first_arrival[origin] = -1
            first_of_span = len(keys)
            if link < 0:
                continue
            while link >= 0:
                state, score, link = arrivals[link]
                offer(nonterminals + state, score, origin, first_of_span)
            # Unary rules may form cycles, so a node is passed on again whenever it improves.
            passed = 0
            while passed < len(improved):
                key, score = improved[passed]
                passed += 1
                if score < scores[node_of[key]]:  # a later entry has a better score
                    continue
                if key < nonterminals:
                    for state in columns_of(starts, key):
                        if predicted[origin, left[state]]:
                            offer(nonterminals + state, score, origin, first_of_span)
                elif finish[key - nonterminals] > -np.inf:
                    state = key - nonterminals
                    offer(left[state], score + finish[state], origin, first_of_span)
            improved.clear()
            # The span's phrases now have their final scores, and can extend longer spans.
            for node in range(first_of_span, len(keys)):
                if keys[node] < nonterminals:
                    advance(origin, keys[node], scores[node])
        first_node[column + 2] = len(keys)
        if len(keys) > max_nodes:
            break
    return Chart(keys, origins, scores, first_node)


@compiled
def span_nodes(chart: Chart, origin: int, end: int) -> tuple[int, int]:
    """Return the range (first, stop) of the nodes of `chart` that span `origin` to `end`."""
    low, high = chart.first_node[end], chart.first_node[end + 1]
    while low < high:
        middle = (low + high) // 2
        if chart.origins[middle] > origin:
            low = middle + 1
        else:
            high = middle
    while high < chart.first_node[end + 1] and chart.origins[high] == origin:
        high += 1
    return low, high


@compiled
def find_node(chart: Chart, key: int, origin: int, end: int) -> int:
    """Return the node of `chart` with this `key` that spans `origin` to `end`, or else -1."""
    first, stop = span_nodes(chart, origin, end)
    for node in range(first, stop):
        if chart.keys[node] == key:
            return node
    return -1
