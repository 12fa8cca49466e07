"""Prefix probabilities by a probabilistic Earley parser (Stolcke 1995).

Chains of left corners and of unary rules are summed beforehand. Inner probabilities are divided by the
probabilities of their words, so they stay near 1. Should a reading still drift towards underflow, the same code
runs again on logarithms.
"""

import numpy as np

from hf_synlm.arrays import Floats, Ints, compiled, inlined
from hf_synlm.grammar.right_recursion import MAX_ITEMS, Neighbours, mark_endings, shorten_chains
from hf_synlm.grammar.rule_states import EarleyTables, plus, times

DONE, CHART_FULL, OUT_OF_RANGE = range(3)
NO_WORD, ANY_WORD = -1, -2
SMALLEST_PARAMETER = 1e-40
_SMALLEST, _LARGEST = 1e-100, 1e100
_BLOCK = 64


@inlined
def _accumulate(
    values: Floats, touched: Ints, count: int, index: int, value: float, in_logs: bool
) -> int:
    """Add to a sparse vector. Returns its new number of entries."""
    if values[index] == (-np.inf if in_logs else 0.0):
        values[index], touched[count] = value, index
        return count + 1
    values[index] = plus(values[index], value, in_logs)
    return count


@compiled
def parse_words(
    tables: EarleyTables,
    neighbours: Neighbours | None,
    words: Ints,
    after: int,
    capacity: int,
    in_logs: bool,
) -> tuple[int, Floats, Floats, Floats, int]:
    """Parse one sentence, or one prefix.

    Returns the status; the nats of each word and of the end; which symbols are awaited and predicted after them; and
    the number of spans visited, which measures the work.

    A word outside the grammar is NO_WORD. The symbols are complete only when `after` is ANY_WORD. With
    `neighbours`, the shortcuts for right recursion are taken.
    """
    corners, above_word, unary_parents, starts, edges, last_symbol, left, finish = tables
    zero, one = (-np.inf, 0.0) if in_logs else (0.0, 1.0)
    length, nonterminals = len(words), len(corners.offsets) - 1
    symbols, states = len(starts.offsets) - 1, len(left)
    nats = np.full(length + 1, np.inf)
    predicted = np.full((length + 1, nonterminals), zero)
    inside = np.full(
        (length + 1, nonterminals + 1), zero
    )  # of spans to the current column; the last is the word
    awaited, reached, finished = (
        np.full(symbols, zero),
        np.full(states, zero),
        np.full(nonterminals, zero),
    )
    awaited_list, reached_list = np.empty(symbols, np.int64), np.empty(states, np.int64)
    finished_list, inside_list = np.empty(nonterminals, np.int64), np.empty(nonterminals, np.int64)
    can_begin_at = np.full(symbols, -1, np.int64)
    # An item waits in a column for one symbol. A column's items are in descending order of origin.
    all_items = np.empty((3, capacity), np.int32)
    item_origin, item_symbol, item_state = all_items[0], all_items[1], all_items[2]
    item_inner = np.empty(capacity)
    first_item = np.full(length + 2, 0, np.int64)
    cursor, next_column = np.empty(length + 1, np.int64), np.empty(length + 1, np.int64)
    spans = np.empty(length + 1, np.int64)
    columns_at = np.full(
        length + 1, -1, np.int64
    )  # linked lists of the columns whose next item has this origin
    if neighbours is not None:
        can_end_at = np.full(nonterminals, -1, np.int64)
        queued_at = np.full(
            length // _BLOCK + 1, -1, np.int64
        )  # lets the search for those lists skip whole blocks
    items = span_count = work = 0
    awaited_count = _accumulate(awaited, awaited_list, 0, 0, one, in_logs)

    for column in range(length + 1):
        expected = predicted[column]
        for symbol in awaited_list[:awaited_count]:
            if symbol < nonterminals:
                for entry in range(corners.offsets[symbol], corners.offsets[symbol + 1]):
                    mass = times(awaited[symbol], corners.values[entry], in_logs)
                    expected[corners.columns[entry]] = plus(
                        expected[corners.columns[entry]], mass, in_logs
                    )
        if column == length:
            nats[length] = -inside[0, 0] if in_logs else -np.log(inside[0, 0])
            break
        if words[column] == NO_WORD:
            break
        word = nonterminals + words[column]
        probability = awaited[word]
        for entry in range(starts.offsets[word], starts.offsets[word + 1]):
            probability = plus(
                probability,
                times(expected[left[starts.columns[entry]]], starts.values[entry], in_logs),
                in_logs,
            )
        if probability == zero:
            break
        nats[column] = -probability if in_logs else -np.log(probability)

        for symbol in awaited_list[:awaited_count]:
            awaited[symbol] = zero
        for origin in spans[:span_count]:
            inside[origin] = zero
        awaited_count = span_count = 0
        following = words[column + 1] if column + 1 < length else after
        if following == ANY_WORD:
            can_begin_at[:] = column
        elif following != NO_WORD:
            can_begin_at[nonterminals + following] = column
            for entry in range(above_word.offsets[following], above_word.offsets[following + 1]):
                can_begin_at[above_word.columns[entry]] = column
        if neighbours is not None and following >= 0:
            mark_endings(neighbours, can_begin_at, nonterminals + following, can_end_at, column)

        origin = column + 1
        while origin > 0:
            origin -= 1
            if origin < column and columns_at[origin] < 0:
                if neighbours is not None and queued_at[origin // _BLOCK] != column:
                    origin -= origin % _BLOCK
                continue
            work += 1
            here, spanned = predicted[origin], inside[origin]
            reached_count = finished_count = inside_count = 0
            if origin == column:
                spanned[nonterminals] = -probability if in_logs else 1 / probability
                for state in starts.columns[starts.offsets[word] : starts.offsets[word + 1]]:
                    if here[left[state]] != zero:
                        reached_count = _accumulate(
                            reached,
                            reached_list,
                            reached_count,
                            state,
                            spanned[nonterminals],
                            in_logs,
                        )
            while columns_at[origin] >= 0:
                middle = columns_at[origin]
                columns_at[origin], item, stop = (
                    next_column[middle],
                    cursor[middle],
                    first_item[middle + 1],
                )
                while item < stop and item_origin[item] == origin:
                    child = inside[middle, item_symbol[item]]
                    if child != zero:
                        inner = times(item_inner[item], child, in_logs)
                        reached_count = _accumulate(
                            reached, reached_list, reached_count, item_state[item], inner, in_logs
                        )
                    item += 1
                if item < stop:
                    cursor[middle], next_column[middle] = item, columns_at[item_origin[item]]
                    columns_at[item_origin[item]] = middle
                    if neighbours is not None:
                        queued_at[item_origin[item] // _BLOCK] = column

            for state in reached_list[:reached_count]:
                if neighbours is not None and following >= 0 and can_end_at[left[state]] != column:
                    continue
                if finish[state] != zero:
                    inner = times(reached[state], finish[state], in_logs)
                    finished_count = _accumulate(
                        finished, finished_list, finished_count, left[state], inner, in_logs
                    )
            for symbol in finished_list[:finished_count]:
                for entry in range(
                    unary_parents.offsets[symbol], unary_parents.offsets[symbol + 1]
                ):
                    if here[unary_parents.columns[entry]] != zero:
                        inner = times(finished[symbol], unary_parents.values[entry], in_logs)
                        inside_count = _accumulate(
                            spanned,
                            inside_list,
                            inside_count,
                            unary_parents.columns[entry],
                            inner,
                            in_logs,
                        )
                finished[symbol] = zero
            for symbol in inside_list[:inside_count]:
                if not in_logs and not _SMALLEST < spanned[symbol] < _LARGEST:
                    return OUT_OF_RANGE, nats, awaited, expected, work
                for state in starts.columns[starts.offsets[symbol] : starts.offsets[symbol + 1]]:
                    if here[left[state]] != zero:
                        reached_count = _accumulate(
                            reached, reached_list, reached_count, state, spanned[symbol], in_logs
                        )

            for state in reached_list[:reached_count]:
                inner, reached[state] = reached[state], zero
                for entry in range(edges.offsets[state], edges.offsets[state + 1]):
                    symbol = last_symbol[edges.columns[entry]]
                    if can_begin_at[symbol] != column:
                        continue
                    forward = times(
                        times(here[left[state]], inner, in_logs), edges.values[entry], in_logs
                    )
                    if not in_logs and not (forward > _SMALLEST and _SMALLEST < inner < _LARGEST):
                        return OUT_OF_RANGE, nats, awaited, expected, work
                    if items == capacity:
                        return CHART_FULL, nats, awaited, expected, work
                    awaited_count = _accumulate(
                        awaited, awaited_list, awaited_count, symbol, forward, in_logs
                    )
                    item_origin[items], item_symbol[items] = origin, min(symbol, nonterminals)
                    item_state[items], item_inner[items] = edges.columns[entry], inner
                    items += 1

            if inside_count or origin == column:
                spans[span_count] = origin
                span_count += 1
                item = first_item[origin]
                if item < first_item[origin + 1]:
                    cursor[origin], next_column[origin] = item, columns_at[item_origin[item]]
                    columns_at[item_origin[item]] = origin
                    if neighbours is not None:
                        queued_at[item_origin[item] // _BLOCK] = column
        first_item[column + 2] = items

        if neighbours is not None and following >= 0 and items + MAX_ITEMS <= capacity:
            items = shorten_chains(
                tables, all_items, item_inner, first_item, predicted, column + 1, in_logs
            )
            first_item[column + 2] = items
            for item in range(first_item[column + 1], items):
                if not in_logs and not _SMALLEST < item_inner[item] < _LARGEST:
                    return OUT_OF_RANGE, nats, awaited, expected, work
    return DONE, nats, awaited, predicted[length], work
