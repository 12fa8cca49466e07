"""Two shortcuts that let the Earley parser handle right recursion in linear time.

Without them, each word of `S -> a S | a` finishes every S that is open. `mark_endings` spares the
parser the phrases that the next word cannot follow, and `shorten_chains` lets it finish a chain of
open phrases in one step. Neither changes a probability. They pay only on long sentences, so the
parser is compiled without them for the rest.

The chart has a column for each position between words, which holds the items that end there. An
item is a rule that is partly read, and its origin is the column where that rule began. The
attribute `columns` of a table is something else: the indices of the entries in a sparse row.
"""

from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Floats, Ints, compiled, inlined
from hf_synlm.grammar.rule_states import EarleyTables, SparseRows, int64, plus, times

# The shortcuts are taken in sentences of more words than this.
LONG_SENTENCE = 300
# Chains are shortened only in columns of at most this many items.
MAX_ITEMS = 256


class Neighbours(NamedTuple):
    """The tables that say which nonterminals can end just before which symbols.

    Attributes:
        preceding: For each symbol, the nonterminals that stand just before it in some rule.
        last_children: For each nonterminal, the nonterminals that end its rules.
    """

    preceding: SparseRows
    last_children: SparseRows


@compiled
def mark_endings(
    neighbours: Neighbours, can_begin_at: Ints, word: int, can_end_at: Ints, column: int
) -> None:
    """Mark the nonterminals that can end just before a word. No other is worth finishing there.

    Args:
        neighbours: The grammar's tables.
        can_begin_at: [symbols] `column` for the symbols that can begin with the word.
        word: The word, numbered after the nonterminals.
        can_end_at: [nonterminals] The marks, which are written here.
        column: The current column, whose number serves as the mark.
    """
    preceding, last_children = neighbours
    nonterminals = len(can_end_at)
    marked = np.empty(nonterminals, np.int64)
    count = 0
    # The loop's last turn is for the word itself.
    for symbol in range(nonterminals + 1):
        if symbol == nonterminals or can_begin_at[symbol] == column:
            row = word if symbol == nonterminals else symbol
            count = _mark_row(preceding, row, can_end_at, column, marked, count)
    # Where a phrase can end, so can its last child.
    done = 0
    while done < count:
        count = _mark_row(last_children, marked[done], can_end_at, column, marked, count)
        done += 1


@inlined
def _mark_row(
    rows: SparseRows, index: int, can_end_at: Ints, column: int, marked: Ints, count: int
) -> int:
    """Mark the symbols of one row, append the new ones to `marked`, and return its new count."""
    for entry in range(rows.offsets[index], rows.offsets[index + 1]):
        symbol = rows.columns[entry]
        if can_end_at[symbol] != column:
            can_end_at[symbol] = column
            marked[count] = symbol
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
    """Replace each item of the last column that can only finish its rule by the items above it.

    Those are the items that its finished phrase would begin or continue. They now wait for its
    symbol instead. This is Leo's (1991) shortcut, with sums where there is more than one way up.
    The column is left as it is if it has, or would get, more than `MAX_ITEMS` items.

    Args:
        tables: The grammar.
        items: [3, capacity] The rows hold each item's origin, awaited symbol and next state. There
            must be room for `MAX_ITEMS` more.
        inners: [capacity] Each item's inner probability.
        first_item: [words + 2] Where the items of each column begin.
        predicted: [words + 1, nonterminals] The forward probability of each prediction.
        column: The last column, which is rewritten in `items` and `inners`.
        in_logs: Whether the probabilities are logarithms.

    Returns:
        The index after the column's last item.
    """
    # A state is a rule's `left` side and its first few symbols. `starts` leads from a symbol to the
    # states that it begins, and `edges` from a state to longer ones. `finish` is the probability of
    # the rule that ends in a state.
    starts, edges, left, finish = tables.starts, tables.edges, tables.left, tables.finish
    parents = tables.unary_parents  # for each nonterminal, itself and those above it
    origins, awaited, next_states = items[0], items[1], items[2]
    start, end = first_item[column], first_item[column + 1]
    if end - start > MAX_ITEMS:
        return end
    # The new items are gathered in a sparse vector, so that equal ones are summed. Its one spare
    # place shows when there are too many.
    keys = np.empty(MAX_ITEMS + 1, np.int64)
    values = np.empty(MAX_ITEMS + 1)
    count = int64(0)  # to Numba, a plain 0 is a type of its own
    symbols = predicted.shape[1] + 1  # the nonterminals, and one number for any word
    states = len(left)
    zero = -np.inf if in_logs else 0.0

    def key(origin: int, symbol: int, state: int) -> int:
        """Pack an item into one number, such that later origins sort first."""
        return ((column - origin) * symbols + symbol) * states + state

    for item in range(start, end):
        origin, symbol, state = origins[item], awaited[item], next_states[item]
        origin_start, origin_end = first_item[origin], first_item[origin + 1]
        goes_on = edges.offsets[state] < edges.offsets[state + 1]
        awaits_word = symbol == symbols - 1
        # An item from column 0 stays too, since its phrase may be the whole sentence.
        if goes_on or origin == 0 or awaits_word or origin_end - origin_start > MAX_ITEMS:
            count = _add(keys, values, count, key(origin, symbol, state), inners[item], in_logs)
            continue
        for entry in range(parents.offsets[left[state]], parents.offsets[left[state] + 1]):
            parent = parents.columns[entry]
            to_parent = times(finish[state], parents.values[entry], in_logs)
            inner = times(inners[item], to_parent, in_logs)
            # The finished phrase may begin a rule that is predicted at its origin.
            for begun in range(starts.offsets[parent], starts.offsets[parent + 1]):
                if predicted[origin, left[starts.columns[begun]]] != zero:
                    new_key = key(origin, symbol, starts.columns[begun])
                    count = _add(keys, values, count, new_key, inner, in_logs)
            # Or it may continue an item that waits for it there.
            for above in range(origin_start, origin_end):
                if awaited[above] == parent:
                    through = times(inners[above], inner, in_logs)
                    new_key = key(origins[above], symbol, next_states[above])
                    count = _add(keys, values, count, new_key, through, in_logs)
    if count > MAX_ITEMS:
        return end
    # Unpack the keys into the column.
    for place in range(count):
        origins[start + place] = column - keys[place] // (states * symbols)
        awaited[start + place] = keys[place] // states % symbols
        next_states[start + place] = keys[place] % states
        inners[start + place] = values[place]
    return start + count


@compiled
def _add(keys: Ints, values: Floats, count: int, key: int, value: float, in_logs: bool) -> int:
    """Add to a sparse vector with sorted keys, unless it is full, and return its new count."""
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
