"""Kernels that read a chart's best simplified trees, and sum each one over its derivations.

`parses.grammar_parses` is the caller. A simplified tree has shorter labels and no preterminals, as
in `Forest.simplified`.

A state is the beginning of a rule, such as `S -> NP`. `left` is its left side, `last_symbol` its
last symbol, `before` the state one symbol shorter (negative if there is none), and `finish` the log
probability of the rule that ends there. As symbols, words are numbered after the nonterminals.

A node of the chart is a nonterminal or a state over a span. Its key says which, with the states
numbered after the nonterminals. The span starts at the node's origin. Nodes are sorted by their
ends, and those that end after j words begin at `first_node[j]`.

Trees are found lazily, in the order of their best derivations (Huang and Chiang 2005, algorithm 3).
Each node of the chart lists a simplified subtree only once, so that the many derivations of one
tree never crowd out the other trees.

A shape is a simplified subtree, or a node with just its first few children. In a sentence of n
words, shapes 0 to n - 1 are the words. Each later shape is a pair of the shape that it extends and
its last child. A shape with one child extends `~label`. No pair is stored twice.
"""

import heapq

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, compiled, inlined
from hf_synlm.grammar.chart import Chart, find_node, span_nodes, viterbi_chart
from hf_synlm.grammar.rule_states import RuleStates, SparseRows, columns_of, int32, int64

Shapes = list[tuple[int, int]]
# These stand in place of an index: there is none, it has not been asked for, or it is being found.
_NONE, _UNASKED, _ASKED = -1, -2, -3


@compiled
def best_trees(
    states: RuleStates,
    corners: SparseRows,
    labels: Ints,
    words: Ints,
    leaves: Ints,
    offsets: Ints,
    most: int,
    max_nodes: int,
) -> tuple[Ints, Ints, Ints, Floats, Ints, Bools]:
    """Find the most probable simplified trees of each sentence.

    They are chosen among the `2 * most + 20` trees with the best single derivations. So a tree
    that has very many weak derivations can be missed.

    Args:
        states: The grammar's rules, with `finish` in logarithms.
        corners: For each nonterminal, the nonterminals that begin its rules.
        labels: [nonterminals] The simplified label of each nonterminal.
        words: [words] All the sentences, end to end, as indices into the grammar's words.
        leaves: [words] The same words, numbered as the trees are to have them.
        offsets: [sentences + 1] Where each sentence begins.
        most: How many trees to keep for each sentence.
        max_nodes: The work stops at the first sentence whose chart has more nodes than this.

    Returns:
        The trees' symbols, sizes and offsets, as in a `Forest`. Then their [trees] log
        probabilities, the [sentences] number of trees, and [sentences] whether those are all its
        trees. The number is -1 for a sentence whose chart was too large.
    """
    # `[example][:0]` is an empty list whose type Numba can infer.
    symbols = [int32(0)][:0]
    sizes = [int32(0)][:0]
    tree_offsets = [0]
    log_probabilities = [0.0][:0]
    counts = np.zeros(len(offsets) - 1, np.int64)
    complete = np.zeros(len(offsets) - 1, np.bool_)
    for sentence in range(len(counts)):
        sentence_words = words[offsets[sentence] : offsets[sentence + 1]]
        sentence_leaves = leaves[offsets[sentence] : offsets[sentence + 1]]
        chart = viterbi_chart(states, corners, sentence_words, max_nodes)
        if len(chart.keys) > max_nodes:
            counts[sentence] = -1
            break
        # Summing can reorder the trees, so more are found than are kept.
        shapes, roots, passed_over = _k_best_shapes(states, labels, chart, 2 * most + 20)
        totals = _sum_over_derivations(states, labels, sentence_words, shapes, roots)
        ranked = [(-totals[rank], rank) for rank in range(len(roots))]
        heapq.heapify(ranked)
        # A shape comes after its parts, so one pass counts the nodes of all shapes.
        shape_sizes = np.ones(len(shapes), np.int64)
        for shape in range(len(sentence_words), len(shapes)):
            extended, child = shapes[shape]
            shape_sizes[shape] = (1 if extended < 0 else shape_sizes[extended]) + shape_sizes[child]
        counts[sentence] = min(most, len(roots))
        complete[sentence] = len(roots) <= most and not passed_over
        for _ in range(counts[sentence]):
            _, rank = heapq.heappop(ranked)
            _write(roots[rank], shapes, shape_sizes, sentence_leaves, symbols, sizes)
            tree_offsets.append(len(symbols))
            log_probabilities.append(totals[rank])
    return (
        np.array(symbols),
        np.array(sizes),
        np.array(tree_offsets),
        np.array(log_probabilities),
        counts,
        complete,
    )


@inlined
def _is_lexical(states: RuleStates, state: int, nonterminals: int) -> bool:
    """Return whether this state's rule makes a preterminal, which simplifies to its word."""
    return states.before[state] < 0 and states.last_symbol[state] >= nonterminals


@compiled
def _back_pointers(
    states: RuleStates, nonterminals: int, chart: Chart, node: int
) -> list[tuple[float, int, int]]:
    """Return every way to make a node of the chart.

    A way is the score of its rule, the node that it extends (or `_NONE`), and its last child. That
    child is a node, or `~i` for the word at position i.
    """
    end = int64(np.searchsorted(chart.first_node, node, "right")) - 1
    key, origin = int64(chart.keys[node]), int64(chart.origins[node])
    ways = [(0.0, 0, 0)][:0]
    if key < nonterminals:  # a phrase comes from a state over the same span that finishes a rule
        first, stop = span_nodes(chart, origin, end)
        for child in range(first, stop):
            state = chart.keys[child] - nonterminals
            if state >= 0 and states.left[state] == key and states.finish[state] > -np.inf:
                ways.append((states.finish[state], _NONE, child))
        return ways
    before = states.before[key - nonterminals]
    symbol = states.last_symbol[key - nonterminals]
    if symbol >= nonterminals:  # the state ends in a word
        extended = _NONE if before < 0 else find_node(chart, nonterminals + before, origin, end - 1)
        ways.append((0.0, extended, ~(end - 1)))
    elif before < 0:  # it has just one phrase
        ways.append((0.0, _NONE, find_node(chart, symbol, origin, end)))
    else:  # its last phrase may begin anywhere
        for child in range(chart.first_node[end], node):
            if chart.keys[child] == symbol:
                middle = int64(chart.origins[child])
                extended = find_node(chart, nonterminals + before, origin, middle)
                if extended >= 0:
                    ways.append((0.0, extended, child))
    return ways


@compiled
def _k_best_shapes(
    states: RuleStates, labels: Ints, chart: Chart, wanted: int
) -> tuple[Shapes, list[int], bool]:
    """Find up to `wanted` different simplified trees, in the order of their best derivations.

    A cell holds a node's k-th best subtree. The algorithm is recursive: a node's next subtree may
    need the next subtree of a child. Here the stack `asked` holds the cells that are waiting to be
    filled, in place of the recursion.

    Returns:
        All the shapes that were made, the shapes of the whole trees, and whether any candidate was
        passed over. That happens only where a cycle of unary rules runs through symbols that share
        a label, so that a cell comes to wait for itself.
    """
    length = len(chart.first_node) - 2  # of the sentence
    nonterminals = len(labels)
    shapes = [(_NONE, _NONE)] * length
    shape_of = {(_NONE, _NONE): _NONE}  # the first entry only tells Numba the types
    roots = [0][:0]
    # A node's subtrees are a linked list of cells, from the best down. A cell is filled only when
    # it is asked for. The first cells are the words. A cell's shape is _NONE if its node has no
    # more subtrees.
    cell_node = [_NONE] * length
    cell_score = [0.0] * length
    cell_shape = list(range(length))
    cell_next = [_NONE] * length
    first_cell = np.full(len(chart.keys), _NONE, np.int32)
    listed = {(_NONE, _NONE): _NONE}  # the cell in which each node has each shape
    asked = [0][:0]
    # Each node has a heap of candidates. A candidate is a cost (minus its score), a head (the cell
    # that it extends) and a tail (the cell of its last child). The last candidate that a node took
    # stays in `taken` until its successors have joined the heap. Then its tail there is _NONE.
    heaps = [[(0.0, 0, 0)]][:0]
    taken = [(0.0, 0, 0)][:0]
    heap_of = np.full(len(chart.keys), _NONE, np.int32)

    def new_cell(node: int) -> int:
        cell_node.append(node)
        cell_score.append(chart.scores[node])
        cell_shape.append(_UNASKED)
        cell_next.append(_UNASKED)
        return len(cell_node) - 1

    def best_cell(node: int) -> int:
        if first_cell[node] == _NONE:
            first_cell[node] = new_cell(node)
        return int64(first_cell[node])

    def next_cell(cell: int) -> int:
        if cell_next[cell] == _UNASKED:
            cell_next[cell] = new_cell(cell_node[cell])
        return cell_next[cell]

    def must_wait(cell: int) -> bool:
        """Ask for a cell if nobody has yet, and return whether it had to be asked for."""
        waits = cell >= 0 and cell_shape[cell] == _UNASKED
        if waits:
            cell_shape[cell] = _ASKED
            asked.append(cell)
        return waits

    def shape_for(extended: int, child: int) -> int:
        shape = shape_of.setdefault((extended, child), len(shapes))
        if shape == len(shapes):
            shapes.append((extended, child))
        return shape

    root = find_node(chart, 0, 0, length)  # the start symbol, 0, over the whole sentence
    passed_over = False
    if root < 0:
        return shapes, roots, passed_over
    root_cell = best_cell(root)
    must_wait(root_cell)
    while asked:
        cell = asked[-1]
        node = cell_node[cell]

        # On a node's first visit, each way to make it gives one candidate, from the best parts.
        if heap_of[node] == _NONE:
            heap_of[node] = len(heaps)
            heap = [(0.0, 0, 0)][:0]
            for score, extended, child in _back_pointers(states, nonterminals, chart, node):
                head = _NONE if extended < 0 else best_cell(extended)
                tail = ~child if child < 0 else best_cell(child)
                head_score = 0.0 if head < 0 else cell_score[head]
                heapq.heappush(heap, (-score - cell_score[tail] - head_score, head, tail))
            heaps.append(heap)
            taken.append((0.0, _NONE, _NONE))
        heap = heaps[heap_of[node]]

        # Add the successors of the last candidate, which have the next best head or tail.
        cost, head, tail = taken[heap_of[node]]
        if tail >= 0:
            # The head moves on only beside the best tail, so that each pair is reached just once.
            # A cell below `length` is a word, which is always the best tail.
            moves_head = head >= 0 and (tail < length or first_cell[cell_node[tail]] == tail)
            next_head = next_cell(head) if moves_head else _NONE
            next_tail = next_cell(tail)
            if must_wait(next_head) or must_wait(next_tail):
                continue
            passed_over |= next_tail >= 0 and cell_shape[next_tail] == _ASKED
            if next_head >= 0 and cell_shape[next_head] >= 0:
                next_cost = cost + cell_score[head] - cell_score[next_head]
                heapq.heappush(heap, (next_cost, next_head, tail))
            if next_tail >= 0 and cell_shape[next_tail] >= 0:
                next_cost = cost + cell_score[tail] - cell_score[next_tail]
                heapq.heappush(heap, (next_cost, head, next_tail))
            taken[heap_of[node]] = (0.0, _NONE, _NONE)

        # Take the best candidate, and fill the cell with it unless the node has its shape already.
        if not heap:
            cell_shape[asked.pop()] = _NONE
            continue
        cost, head, tail = heap[0]
        if must_wait(head) or must_wait(tail):
            continue
        taken[heap_of[node]] = heapq.heappop(heap)
        if chart.keys[node] >= nonterminals:  # a state adds its last child to the shape
            label = labels[states.left[chart.keys[node] - nonterminals]]
            shape = shape_for(~label if head < 0 else cell_shape[head], cell_shape[tail])
        elif _is_lexical(states, chart.keys[cell_node[tail]] - nonterminals, nonterminals):
            shape = int64(chart.origins[node])  # a preterminal becomes its word
        else:  # a phrase has the shape of the state that finishes it
            shape = cell_shape[tail]
        if listed.setdefault((node, shape), cell) != cell:
            continue
        cell_shape[asked.pop()] = shape
        cell_score[cell] = -cost

        if cell == root_cell:
            # The root stays even above a single word, where it may equal a tree already found.
            whole = shape if shape >= length else shape_for(~labels[0], shape)
            if length > 1 or whole not in roots:
                roots.append(whole)
            if len(roots) < wanted:
                root_cell = next_cell(root_cell)
                must_wait(root_cell)
    return shapes, roots, passed_over


@compiled
def _sum_over_derivations(
    states: RuleStates, labels: Ints, words: Ints, shapes: Shapes, roots: list[int]
) -> Floats:
    """Return, for each root, the log of the total probability of the derivations that give it.

    This is the inside algorithm, run over the shapes in place of the spans.
    """
    # `starts` leads from a symbol to the states that consist of it alone, and `edges` from a state
    # to those that are one symbol longer.
    starts, edges, _, last_symbol, left, finish = states
    length = len(words)
    nonterminals = len(labels)
    # For each shape, the states to which its children can lead, with their scores. A shape's
    # entries run from `offsets[shape]` to `offsets[shape + 1]`.
    reached = [(0, 0.0)][:0]
    offsets = np.zeros(len(shapes) + 1, np.int64)
    # The score with which each symbol can be the current shape's last child.
    inside = np.full(len(starts.offsets) - 1, -np.inf)
    touched = [0][:0]  # the symbols whose score is above -inf

    def add(symbol: int, score: float) -> None:
        if score > -np.inf:
            if inside[symbol] == -np.inf:
                touched.append(symbol)
                inside[symbol] = score
            else:
                inside[symbol] = np.logaddexp(inside[symbol], score)

    for shape in range(length, len(shapes)):
        extended, child = shapes[shape]
        # Score the symbols that the last child can be: a word, its preterminals, or phrases.
        if child < length:
            add(nonterminals + words[child], 0.0)
            for state in columns_of(starts, nonterminals + words[child]):
                add(left[state], finish[state])
        for entry in range(offsets[child], offsets[child + 1]):
            state, score = reached[entry]
            if not _is_lexical(states, state, nonterminals):
                add(left[state], score + finish[state])
        # A first child starts the rules that have the shape's label. A later one continues rules.
        if extended < 0:
            for symbol in touched:
                for state in columns_of(starts, symbol):
                    if labels[left[state]] == ~extended:
                        reached.append((state, inside[symbol]))
        else:
            for entry in range(offsets[extended], offsets[extended + 1]):
                shorter, score = reached[entry]
                for state in columns_of(edges, shorter):
                    if inside[last_symbol[state]] > -np.inf:
                        reached.append((state, score + inside[last_symbol[state]]))
        offsets[shape + 1] = len(reached)
        while touched:
            inside[touched.pop()] = -np.inf
    totals = np.full(len(roots), -np.inf)
    for rank, root in enumerate(roots):
        for entry in range(offsets[root], offsets[root + 1]):
            state, score = reached[entry]
            if left[state] == 0:  # a rule of the start symbol
                totals[rank] = np.logaddexp(totals[rank], score + finish[state])
    return totals


@compiled
def _write(
    root: int, shapes: Shapes, shape_sizes: Ints, leaves: Ints, symbols: list[int], sizes: list[int]
) -> None:
    """Append the tree of the shape `root` to `symbols` and `sizes`, in preorder.

    As in a `Forest`, a word's symbol is `~number`, and any other node's is its label.
    """
    stack = [root]
    while stack:
        shape = stack.pop()
        sizes.append(int32(shape_sizes[shape]))
        if shape < len(leaves):
            symbols.append(int32(~leaves[shape]))
            continue
        while shape >= 0:  # stack the children from the last to the first, until `~label` is left
            shape, child = shapes[shape]
            stack.append(child)
        symbols.append(int32(~shape))
