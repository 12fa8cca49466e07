"""The kernels that draw a chart's best simplified trees, and sum each over its derivations.

Trees come lazily, in the order of their best derivations (Huang and Chiang 2005, algorithm 3). Every node of the chart
lists a simplified subtree only once, so the many derivations of one tree never crowd out the other trees.

A shape is a simplified subtree, or its first few children. In a sentence of n words, shapes 0 to n - 1 are the words.
Each later one is a pair: the shape that it extends (~label for none), and its last child. No pair is stored twice.
"""

import heapq

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints, compiled, inlined
from hf_synlm.grammar.chart import Chart, find_node, span_nodes, viterbi_chart
from hf_synlm.grammar.rule_states import RuleStates, SparseRows, columns_of, int32, int64

Shapes = list[tuple[int, int]]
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
    """The best `most` trees of each sentence.

    Returns the trees' symbols, sizes, offsets and log probabilities; how many each sentence has; and whether that
    is all of them.

    `words` are the grammar's indices, and `leaves` those that the trees get. A sentence whose chart is past
    `max_nodes` ends the work, with a count of -1.
    """
    symbols, sizes, tree_offsets, log_probabilities = [int32(0)][:0], [int32(0)][:0], [0], [0.0][:0]
    counts, complete = np.zeros(len(offsets) - 1, np.int64), np.zeros(len(offsets) - 1, np.bool_)
    for sentence in range(len(counts)):
        sentence_words = words[offsets[sentence] : offsets[sentence + 1]]
        chart = viterbi_chart(states, corners, sentence_words, max_nodes)
        if len(chart.keys) > max_nodes:
            counts[sentence] = -1
            break
        # Summing can reorder the trees, so more are drawn than are kept.
        shapes, roots, passed_over = _k_best_shapes(states, labels, chart, 2 * most + 20)
        totals = _sum_over_derivations(states, labels, sentence_words, shapes, roots)
        ranked = [(-totals[rank], rank) for rank in range(len(roots))]
        heapq.heapify(ranked)
        shape_sizes = np.ones(len(shapes), np.int64)
        for shape in range(len(sentence_words), len(shapes)):
            extended, child = shapes[shape]
            shape_sizes[shape] = (1 if extended < 0 else shape_sizes[extended]) + shape_sizes[child]
        counts[sentence], complete[sentence] = (
            min(most, len(roots)),
            len(roots) <= most and not passed_over,
        )
        for _ in range(counts[sentence]):
            rank = heapq.heappop(ranked)[1]
            _write(
                roots[rank],
                shapes,
                shape_sizes,
                leaves[offsets[sentence] : offsets[sentence + 1]],
                symbols,
                sizes,
            )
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
    """Whether a rule that ends here makes a preterminal, which simplifies to its word."""
    return states.before[state] < 0 and states.last_symbol[state] >= nonterminals


@compiled
def _back_pointers(
    states: RuleStates, nonterminals: int, chart: Chart, node: int
) -> list[tuple[float, int, int]]:
    """Each way to make a node: its rule's score, the node that it extends or -1, and its child node or ~word."""
    end = int64(np.searchsorted(chart.first_node, node, "right")) - 1
    key, origin = int64(chart.keys[node]), int64(chart.origins[node])
    ways = [(0.0, 0, 0)][:0]
    if key < nonterminals:
        first, stop = span_nodes(chart, origin, end)
        for child in range(first, stop):
            state = chart.keys[child] - nonterminals
            if state >= 0 and states.left[state] == key and states.finish[state] > -np.inf:
                ways.append((states.finish[state], _NONE, child))
        return ways
    before, symbol = states.before[key - nonterminals], states.last_symbol[key - nonterminals]
    if symbol >= nonterminals:
        ways.append(
            (
                0.0,
                _NONE if before < 0 else find_node(chart, nonterminals + before, origin, end - 1),
                -end,
            )
        )
    elif before < 0:
        ways.append((0.0, _NONE, find_node(chart, symbol, origin, end)))
    else:
        for child in range(chart.first_node[end], node):
            if chart.keys[child] == symbol:
                extended = find_node(
                    chart, nonterminals + before, origin, int64(chart.origins[child])
                )
                if extended >= 0:
                    ways.append((0.0, extended, child))
    return ways


@compiled
def _k_best_shapes(
    states: RuleStates, labels: Ints, chart: Chart, wanted: int
) -> tuple[Shapes, list[int], bool]:
    """All the shapes that were made, those of the best whole trees, and whether any candidate was passed over.

    That happens only where a unary cycle runs through symbols that share a label, and a cell comes to wait for itself.
    """
    length, nonterminals = len(chart.first_node) - 2, len(labels)
    shapes, roots = [(_NONE, _NONE)] * length, [0][:0]
    # A node's subtrees are a linked list of cells, each filled only when asked for. The first cells are the words.
    cell_node, cell_score, cell_shape = [_NONE] * length, [0.0] * length, list(range(length))
    cell_next, first_cell = [_NONE] * length, np.full(len(chart.keys), _NONE, np.int32)
    # A candidate is a cost and two cells. A node's last one is kept until its neighbours have joined the heap.
    heaps, taken, heap_of = (
        [[(0.0, 0, 0)]][:0],
        [(0.0, 0, 0)][:0],
        np.full(len(chart.keys), _NONE, np.int32),
    )
    shape_of, listed, asked = {(_NONE, _NONE): _NONE}, {(_NONE, _NONE): _NONE}, [0][:0]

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

    root, passed_over = find_node(chart, 0, 0, length), False
    if root < 0:
        return shapes, roots, passed_over
    root_cell = best_cell(root)
    must_wait(root_cell)
    while asked:
        cell = asked[-1]
        node = cell_node[cell]
        if heap_of[node] == _NONE:
            heap_of[node] = len(heaps)
            heap = [(0.0, 0, 0)][:0]
            for score, extended, child in _back_pointers(states, nonterminals, chart, node):
                head, tail = (
                    _NONE if extended < 0 else best_cell(extended),
                    ~child if child < 0 else best_cell(child),
                )
                heapq.heappush(
                    heap,
                    (
                        -score - cell_score[tail] - (0.0 if head < 0 else cell_score[head]),
                        head,
                        tail,
                    ),
                )
            heaps.append(heap)
            taken.append((0.0, _NONE, _NONE))
        heap = heaps[heap_of[node]]
        cost, head, tail = taken[heap_of[node]]
        if tail >= 0:
            # The head moves on only beside the best tail, so that each pair of cells is reached once.
            moves_head = head >= 0 and (tail < length or first_cell[cell_node[tail]] == tail)
            next_head, next_tail = next_cell(head) if moves_head else _NONE, next_cell(tail)
            if must_wait(next_head) or must_wait(next_tail):
                continue
            passed_over |= next_tail >= 0 and cell_shape[next_tail] == _ASKED
            if next_head >= 0 and cell_shape[next_head] >= 0:
                heapq.heappush(
                    heap, (cost + cell_score[head] - cell_score[next_head], next_head, tail)
                )
            if next_tail >= 0 and cell_shape[next_tail] >= 0:
                heapq.heappush(
                    heap, (cost + cell_score[tail] - cell_score[next_tail], head, next_tail)
                )
            taken[heap_of[node]] = (0.0, _NONE, _NONE)
        if not heap:
            cell_shape[asked.pop()] = _NONE
            continue
        cost, head, tail = heap[0]
        if must_wait(head) or must_wait(tail):
            continue
        taken[heap_of[node]] = heapq.heappop(heap)
        if chart.keys[node] >= nonterminals:
            label = labels[states.left[chart.keys[node] - nonterminals]]
            shape = shape_for(~label if head < 0 else cell_shape[head], cell_shape[tail])
        elif _is_lexical(states, chart.keys[cell_node[tail]] - nonterminals, nonterminals):
            shape = int64(chart.origins[node])
        else:
            shape = cell_shape[tail]
        if listed.setdefault((node, shape), cell) != cell:
            continue
        cell_shape[asked.pop()], cell_score[cell] = shape, -cost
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
    """The log probability of all the derivations that simplify to each root."""
    starts, edges, _, last_symbol, left, finish = states
    length, nonterminals = len(words), len(labels)
    # Each shape has the states that its children can lead to, with their scores.
    reached, offsets = [(0, 0.0)][:0], np.zeros(len(shapes) + 1, np.int64)
    inside, touched = np.full(len(starts.offsets) - 1, -np.inf), [0][:0]

    def add(symbol: int, score: float) -> None:
        if score > -np.inf:
            if inside[symbol] == -np.inf:
                touched.append(symbol)
                inside[symbol] = score
            else:
                inside[symbol] = np.logaddexp(inside[symbol], score)

    for shape in range(length, len(shapes)):
        extended, child = shapes[shape]
        if child < length:
            add(nonterminals + words[child], 0.0)
            for state in columns_of(starts, nonterminals + words[child]):
                add(left[state], finish[state])
        for entry in range(offsets[child], offsets[child + 1]):
            state, score = reached[entry]
            if not _is_lexical(states, state, nonterminals):
                add(left[state], score + finish[state])
        if extended < 0:
            for symbol in touched:
                for state in columns_of(starts, symbol):
                    if labels[left[state]] == ~extended:
                        reached.append((state, inside[symbol]))
        else:
            for entry in range(offsets[extended], offsets[extended + 1]):
                for state in columns_of(edges, reached[entry][0]):
                    if inside[last_symbol[state]] > -np.inf:
                        reached.append((state, reached[entry][1] + inside[last_symbol[state]]))
        offsets[shape + 1] = len(reached)
        while touched:
            inside[touched.pop()] = -np.inf
    totals = np.full(len(roots), -np.inf)
    for rank, root in enumerate(roots):
        for entry in range(offsets[root], offsets[root + 1]):
            state, score = reached[entry]
            if left[state] == 0:
                totals[rank] = np.logaddexp(totals[rank], score + finish[state])
    return totals


@compiled
def _write(
    root: int, shapes: Shapes, shape_sizes: Ints, leaves: Ints, symbols: list[int], sizes: list[int]
) -> None:
    """Append a tree in preorder."""
    stack = [root]
    while stack:
        shape = stack.pop()
        sizes.append(int32(shape_sizes[shape]))
        if shape < len(leaves):
            symbols.append(int32(~leaves[shape]))
            continue
        while shape >= 0:
            shape, child = shapes[shape]
            stack.append(child)
        symbols.append(int32(~shape))
