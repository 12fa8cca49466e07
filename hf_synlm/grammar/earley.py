"""Prefix probabilities by a probabilistic Earley parser (Stolcke 1995).

An item is a rule that has been begun at some position, its origin. Its inner probability is that of
deriving the words since then from its children so far. Its forward probability also counts the ways
in which the start symbol leads to it, over the words before its origin. A state is a rule's
left side with its first few children, so rules that begin alike share their items.

`oracle.Oracle` is the caller. It sums the chains of left corners (first children) and of unary
rules beforehand. Inner probabilities are divided by the probabilities of their words, so that they
stay near 1. If one still drifts towards underflow, the parser gives up, and the caller runs it
again on logarithms.
"""

import numpy as np

from hf_synlm.arrays import Floats, Ints, compiled, inlined
from hf_synlm.grammar.right_recursion import MAX_ITEMS, Neighbours, mark_endings, shorten_chains
from hf_synlm.grammar.rule_states import EarleyTables, plus, times

# How a parse ended. After `CHART_FULL`, the caller tries again with a larger chart.
DONE, CHART_FULL, OUT_OF_RANGE = range(3)
# These stand in place of a word's index.
NO_WORD, ANY_WORD = -1, -2
# A grammar with a smaller probability than this is parsed in logarithms from the start.
SMALLEST_PARAMETER = 1e-40
_ROUNDING_NATS = 1e-14  # a surprisal below this is only rounding error
# A parse is `OUT_OF_RANGE` once a rescaled probability leaves these bounds.
_SMALLEST, _LARGEST = 1e-100, 1e100
# In a long sentence, the search for the next origin skips this many empty origins at once.
_BLOCK = 64


@inlined
def _accumulate(
    values: Floats, touched: Ints, count: int, index: int, value: float, in_logs: bool
) -> int:
    """Add `value` at `index` of a sparse vector, and return its new number of entries.

    The vector is the dense array `values`, with its nonzero places listed in `touched[:count]`.
    """
    if values[index] == (-np.inf if in_logs else 0.0):
        values[index] = value
        touched[count] = index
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
    """Compute the probability of each word of a sentence or prefix, given the words before it.

    Column j of the chart stands before word j, and holds the items that wait there for their next
    symbol. The nonterminals are numbered first, with the start symbol as 0, and the words after
    them. The function is one piece because it is the inner loop of every exact score.

    Args:
        tables: The grammar, in logarithms if `in_logs` is set.
        neighbours: If given, the shortcuts of `right_recursion` are taken.
        words: [words] Indices into the grammar's words. An unknown word is `NO_WORD`.
        after: `NO_WORD` if nothing follows the words, or `ANY_WORD` to ask what can follow.
        capacity: The most items that the chart may hold.
        in_logs: Whether to compute with the logarithms of probabilities.

    Returns:
        Five things, of which the third and fourth are complete only if `after` is `ANY_WORD`.

        1. `DONE`, `CHART_FULL` or `OUT_OF_RANGE`.
        2. [words + 1] The surprisal in nats of each word, and then of the sentence's end.
        3. [symbols] The forward probability of the items that wait for each symbol at the end.
        4. [nonterminals] The forward probability with which each nonterminal is predicted there.
        5. The number of spans visited, which measures the work done.
    """
    # The first five are sparse matrices. Row i has the `columns` and `values` from `offsets[i]` on.
    #   corners: a nonterminal -> itself and its left corners, at any depth
    #   above_word: a word -> the nonterminals that can begin with it
    #   unary_parents: a nonterminal -> itself and those that derive it by unary rules
    #   starts: a symbol -> the states that have it as their only child so far
    #   edges: a state -> the states with one more child
    # A value is the total probability of those chains, or of the rules that pass through the state.
    # The rest give each state's last child, its left side, and the probability of its whole rule,
    # which is zero if no rule ends there.
    corners, above_word, unary_parents, starts, edges, last_symbol, left, finish = tables
    zero, one = (-np.inf, 0.0) if in_logs else (0.0, 1.0)
    length = len(words)
    nonterminals = len(corners.offsets) - 1
    symbols = len(starts.offsets) - 1
    states = len(left)
    nats = np.full(length + 1, np.inf)
    # Row i has the forward probability with which each nonterminal is predicted in column i.
    predicted = np.full((length + 1, nonterminals), zero)
    # Row i has the inner probability of each nonterminal from column i to the latest word.
    # Its last entry is for the word.
    inside = np.full((length + 1, nonterminals + 1), zero)
    inside_list = np.empty(nonterminals, np.int64)  # the nonterminals found in the current row
    # Three sparse vectors for `_accumulate`: the symbols that the column's items wait for, the
    # states that span from one origin to the word, and the left sides that those finish.
    awaited, awaited_list = np.full(symbols, zero), np.empty(symbols, np.int64)
    reached, reached_list = np.full(states, zero), np.empty(states, np.int64)
    finished, finished_list = np.full(nonterminals, zero), np.empty(nonterminals, np.int64)
    # A symbol can begin with the word after word j if its entry here is j. So none needs clearing.
    can_begin_at = np.full(symbols, -1, np.int64)
    # Column i has the items from `first_item[i]` on, in descending order of origin. An item has the
    # symbol that it waits for (`nonterminals` for a word), and the state that it will reach.
    all_items = np.empty((3, capacity), np.int32)
    item_origin, item_symbol, item_state = all_items[0], all_items[1], all_items[2]
    item_inner = np.empty(capacity)
    first_item = np.full(length + 2, 0, np.int64)
    # Completion merges the items of many columns by origin. `cursor` has each column's next item.
    # `columns_at` and `next_column` are linked lists of the columns, by that item's origin.
    cursor = np.empty(length + 1, np.int64)
    next_column = np.empty(length + 1, np.int64)
    columns_at = np.full(length + 1, -1, np.int64)
    origins_used = np.empty(length + 1, np.int64)  # the rows of `inside` that must be cleared
    if neighbours is not None:
        # A nonterminal is worth finishing with word j only if its entry here is j.
        can_end_at = np.full(nonterminals, -1, np.int64)
        # `_BLOCK` origins in a row share an entry, which is j if word j queued a column at any.
        queued_at = np.full(length // _BLOCK + 1, -1, np.int64)
    items = used_count = work = 0
    # At first, only the start symbol is awaited.
    awaited_count = _accumulate(awaited, awaited_list, 0, 0, one, in_logs)

    for column in range(length + 1):
        # Predict the left corners of every awaited nonterminal.
        expected = predicted[column]
        for symbol in awaited_list[:awaited_count]:
            if symbol < nonterminals:
                for entry in range(corners.offsets[symbol], corners.offsets[symbol + 1]):
                    corner = corners.columns[entry]
                    mass = times(awaited[symbol], corners.values[entry], in_logs)
                    expected[corner] = plus(expected[corner], mass, in_logs)
        if column == length:
            # Divided by the words' probability, that of the whole sentence is that of its end.
            nats[length] = _surprisal(inside[0, 0], in_logs)
            break
        if words[column] == NO_WORD:
            break

        # The word either continues an item or begins the rule of a predicted nonterminal.
        word = nonterminals + words[column]
        probability = awaited[word]
        for entry in range(starts.offsets[word], starts.offsets[word + 1]):
            mass = times(expected[left[starts.columns[entry]]], starts.values[entry], in_logs)
            probability = plus(probability, mass, in_logs)
        if probability == zero:
            break
        nats[column] = _surprisal(probability, in_logs)

        for symbol in awaited_list[:awaited_count]:
            awaited[symbol] = zero
        for origin in origins_used[:used_count]:
            for symbol in range(nonterminals + 1):
                inside[origin, symbol] = zero
        awaited_count = used_count = 0

        # Look one word ahead, so as to make only the items that it can continue.
        following = words[column + 1] if column + 1 < length else after
        is_word_next = following >= 0
        if following == ANY_WORD:
            for symbol in range(symbols):
                can_begin_at[symbol] = column
        elif is_word_next:
            can_begin_at[nonterminals + following] = column
            for entry in range(above_word.offsets[following], above_word.offsets[following + 1]):
                can_begin_at[above_word.columns[entry]] = column
        if neighbours is not None and is_word_next:
            mark_endings(neighbours, can_begin_at, nonterminals + following, can_end_at, column)

        # Visit the spans that end with the word, from the shortest to the longest.
        origin = column + 1
        while origin > 0:
            origin -= 1
            if origin < column and columns_at[origin] < 0:
                if neighbours is not None and queued_at[origin // _BLOCK] != column:
                    origin -= origin % _BLOCK  # the rest of this block is empty too
                continue
            work += 1
            at_origin = predicted[origin]
            spanned = inside[origin]
            reached_count = finished_count = inside_count = 0

            # Scan: the word begins rules. Its inner probability carries the rescaling.
            if origin == column:
                inner = -probability if in_logs else 1 / probability
                spanned[nonterminals] = inner
                for state in starts.columns[starts.offsets[word] : starts.offsets[word + 1]]:
                    if at_origin[left[state]] != zero:
                        reached_count = _accumulate(
                            reached, reached_list, reached_count, state, inner, in_logs
                        )

            # Complete: items from this origin move past the shorter spans that were just found.
            while columns_at[origin] >= 0:
                middle = columns_at[origin]
                columns_at[origin] = next_column[middle]
                item = cursor[middle]
                stop = first_item[middle + 1]
                while item < stop and item_origin[item] == origin:
                    child = inside[middle, item_symbol[item]]
                    if child != zero:
                        inner = times(item_inner[item], child, in_logs)
                        reached_count = _accumulate(
                            reached, reached_list, reached_count, item_state[item], inner, in_logs
                        )
                    item += 1
                if item < stop:
                    cursor[middle] = item
                    next_column[middle] = columns_at[item_origin[item]]
                    columns_at[item_origin[item]] = middle
                    if neighbours is not None:
                        queued_at[item_origin[item] // _BLOCK] = column

            # Finish the rules that can end here, and then the unary chains above them.
            for state in reached_list[:reached_count]:
                if neighbours is not None and is_word_next and can_end_at[left[state]] != column:
                    continue
                if finish[state] != zero:
                    inner = times(reached[state], finish[state], in_logs)
                    finished_count = _accumulate(
                        finished, finished_list, finished_count, left[state], inner, in_logs
                    )
            for symbol in finished_list[:finished_count]:
                first, stop = unary_parents.offsets[symbol], unary_parents.offsets[symbol + 1]
                for entry in range(first, stop):
                    parent = unary_parents.columns[entry]
                    if at_origin[parent] != zero:
                        inner = times(finished[symbol], unary_parents.values[entry], in_logs)
                        inside_count = _accumulate(
                            spanned, inside_list, inside_count, parent, inner, in_logs
                        )
                finished[symbol] = zero

            # Each phrase of this span begins the rules that have it as their first child.
            for symbol in inside_list[:inside_count]:
                if not in_logs and not _SMALLEST < spanned[symbol] < _LARGEST:
                    return OUT_OF_RANGE, nats, awaited, expected, work
                for state in starts.columns[starts.offsets[symbol] : starts.offsets[symbol + 1]]:
                    if at_origin[left[state]] != zero:
                        reached_count = _accumulate(
                            reached, reached_list, reached_count, state, spanned[symbol], in_logs
                        )

            # The states that can go on become items of the next column.
            for state in reached_list[:reached_count]:
                inner = reached[state]
                reached[state] = zero
                for entry in range(edges.offsets[state], edges.offsets[state + 1]):
                    symbol = last_symbol[edges.columns[entry]]
                    if can_begin_at[symbol] != column:
                        continue
                    forward = times(at_origin[left[state]], inner, in_logs)
                    forward = times(forward, edges.values[entry], in_logs)
                    if not in_logs and not (forward > _SMALLEST and _SMALLEST < inner < _LARGEST):
                        return OUT_OF_RANGE, nats, awaited, expected, work
                    if items == capacity:
                        return CHART_FULL, nats, awaited, expected, work
                    awaited_count = _accumulate(
                        awaited, awaited_list, awaited_count, symbol, forward, in_logs
                    )
                    item_origin[items] = origin
                    item_symbol[items] = min(symbol, nonterminals)
                    item_state[items] = edges.columns[entry]
                    item_inner[items] = inner
                    items += 1

            # If the span holds a phrase or the word, queue the items that wait at its origin.
            if inside_count or origin == column:
                origins_used[used_count] = origin
                used_count += 1
                item = first_item[origin]
                if item < first_item[origin + 1]:
                    cursor[origin] = item
                    next_column[origin] = columns_at[item_origin[item]]
                    columns_at[item_origin[item]] = origin
                    if neighbours is not None:
                        queued_at[item_origin[item] // _BLOCK] = column
        first_item[column + 2] = items

        # Let the next column finish each chain of open phrases in one step.
        if neighbours is not None and is_word_next and items + MAX_ITEMS <= capacity:
            items = shorten_chains(
                tables, all_items, item_inner, first_item, predicted, column + 1, in_logs
            )
            first_item[column + 2] = items
            for item in range(first_item[column + 1], items):
                if not in_logs and not _SMALLEST < item_inner[item] < _LARGEST:
                    return OUT_OF_RANGE, nats, awaited, expected, work
    return DONE, nats, awaited, predicted[length], work


@inlined
def _surprisal(probability: float, in_logs: bool) -> float:
    """Return a probability's surprisal in nats, which is exactly 0 for a word that is certain."""
    nats = -probability if in_logs else -np.log(probability)
    return 0.0 if nats < _ROUNDING_NATS else nats
