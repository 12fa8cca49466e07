"""Two shortcuts that keep right recursion linear in the Earley parser. Neither changes a probability.

Without them, each word of `S -> a S | a` finishes every S that is open. They pay only on long sentences, so
the parser is compiled without them for the others.
"""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, compiled, inlined
from hf_synlm.grammar.rule_states import EarleyTables, SparseRows, int64, plus, times

LONG_SENTENCE = 300
MAX_ITEMS = 256


class Neighbours(NamedTuple):
    """Which nonterminals can end just before which symbols."""

    preceding: SparseRows  # symbol → the nonterminals that stand just before it in a rule
    last_children: SparseRows  # nonterminal → the nonterminals that end its rules


@compiled
def mark_endings(
    neighbours: Neighbours, can_begin_at: Ints, word: int, can_end_at: Ints, column: int
) -> None:
    """Mark the nonterminals that the word can follow. No other is worth finishing before it."""
    (preceding, last_children), nonterminals = neighbours, len(can_end_at)
    marked, count = np.empty(nonterminals, np.int64), 0
    for symbol in range(nonterminals + 1):
        if symbol == nonterminals or can_begin_at[symbol] == column:
            count = _mark_row(
                preceding,
                word if symbol == nonterminals else symbol,
                can_end_at,
                column,
                marked,
                count,
            )
    done = 0
    while done < count:
        count, done = (
            _mark_row(last_children, marked[done], can_end_at, column, marked, count),
            done + 1,
        )


@inlined
def _mark_row(
    rows: SparseRows, index: int, can_end_at: Ints, column: int, marked: Ints, count: int
) -> int:
    for entry in range(rows.offsets[index], rows.offsets[index + 1]):
        symbol = rows.columns[entry]
        if can_end_at[symbol] != column:
            can_end_at[symbol], marked[count] = column, symbol
            count += 1
    return count


@compiled
def shorten_chains(
    tables: EarleyTables,
    items: Ints,
    inners: Floats,
    first_item: Ints,
    predicted: Floats,
    column: int,
    in_logs: bool,
) -> int:
    """Rewrite the last column's items ([origin, symbol, state] by item) unless they would be many; returns their end.

    An item that can only finish its rule is replaced by the items which that would move on. This is Leo's (1991)
    shortcut, with sums where the way up is ambiguous. There must be room for MAX_ITEMS more items.
    """
    _, _, parents, starts, edges, _, left, finish = tables
    start, end = first_item[column], first_item[column + 1]
    if end - start > MAX_ITEMS:
        return end
    keys, values, count = np.empty(MAX_ITEMS + 1, np.int64), np.empty(MAX_ITEMS + 1), int64(0)
    symbols, states, zero = predicted.shape[1] + 1, len(left), -np.inf if in_logs else 0.0

    def key(origin: int, symbol: int, state: int) -> int:
        return ((column - origin) * symbols + symbol) * states + state

    for item in range(start, end):
        origin, symbol, state = items[0, item], items[1, item], items[2, item]
        first, stop = first_item[origin], first_item[origin + 1]
        goes_on = edges.offsets[state] < edges.offsets[state + 1]
        if goes_on or origin == 0 or symbol == symbols - 1 or stop - first > MAX_ITEMS:
            count = _add(keys, values, count, key(origin, symbol, state), inners[item], in_logs)
            continue
        for entry in range(parents.offsets[left[state]], parents.offsets[left[state] + 1]):
            parent = parents.columns[entry]
            inner = times(
                inners[item], times(finish[state], parents.values[entry], in_logs), in_logs
            )
            for begun in range(starts.offsets[parent], starts.offsets[parent + 1]):
                if predicted[origin, left[starts.columns[begun]]] != zero:
                    count = _add(
                        keys,
                        values,
                        count,
                        key(origin, symbol, starts.columns[begun]),
                        inner,
                        in_logs,
                    )
            for above in range(first, stop):
                if items[1, above] == parent:
                    through = times(inners[above], inner, in_logs)
                    count = _add(
                        keys,
                        values,
                        count,
                        key(items[0, above], symbol, items[2, above]),
                        through,
                        in_logs,
                    )
    if count > MAX_ITEMS:
        return end
    for place in range(count):
        items[0, start + place] = column - keys[place] // (states * symbols)
        items[1, start + place] = keys[place] // states % symbols
        items[2, start + place], inners[start + place] = keys[place] % states, values[place]
    return start + count


@compiled
def _add(keys: Ints, values: Floats, count: int, key: int, value: float, in_logs: bool) -> int:
    """Add to a sparse vector with sorted keys, unless it is full; returns its new number of entries."""
    if count == len(keys):
        return count
    place = count
    while place and keys[place - 1] > key:
        place -= 1
    if place and keys[place - 1] == key:
        values[place - 1] = plus(values[place - 1], value, in_logs)
        return count
    for later in range(count, place, -1):
        keys[later], values[later] = keys[later - 1], values[later - 1]
    keys[place], values[place] = key, value
    return count + 1
