"""Where everything sits on the stack, worked out from the actions before any network runs.

Position p of a token stream stands for the stack after token p, and for the item on its top. `</s>` starts a
new stack. A state depends only on its item and the state beneath it, and a composed item only on its children,
so all nodes of one height can be composed together, and all states of one depth advanced together.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Bools, Ints, compiled, offsets_of
from hf_synlm.corpora.subwords import END
from hf_synlm.models.recurrence import Level
from hf_synlm.models.rnng.configuration import RNNGConfig


class Trace(NamedTuple):
    """For each position. A REDUCE has a height from 1, the position of its NT, and `arity` children."""

    beneath: Ints
    depth: Ints
    open_nodes: Ints
    height: Ints
    opener: Ints
    arity: Ints
    first_child: Ints
    children: Ints


class Storey(NamedTuple):
    """The nodes of one height: their positions, the items that each direction reads, and each one's last row."""

    nodes: Tensor  # [members, nodes]
    items: Tensor  # [members, directions, rows]
    levels: list[Level]
    last_rows: Tensor  # [members, nodes]


class Plan(NamedTuple):
    storeys: list[Storey]
    levels: list[Level]
    position_of_row: Tensor  # [members, rows]; padding rows repeat position 0
    row_of_position: Tensor  # [members, positions]
    open_nodes: Tensor  # [members, positions]
    depth: Tensor  # [members, positions]


def make_plan(config: RNNGConfig, streams: Ints, device: torch.device) -> Plan:
    """The plan of [members, positions] ids. Members must hold the same trees, up to the order of children."""
    is_inner = np.zeros(config.vocab_size, bool)
    is_inner[config.inner_subwords or []] = True
    traces = [Trace(*_trace(stream, is_inner, config.num_subwords, config.strategy == "lc")) for stream in streams]

    def tensor(array: Ints | Sequence[Ints]) -> Tensor:
        return torch.from_numpy(np.asarray(array, np.int64)).to(device)

    members, positions = streams.shape
    depths = np.stack([trace.depth for trace in traces])
    counts = np.stack([np.bincount(depth, minlength=depths.max() + 1) for depth in depths])
    sizes = counts.max(0)
    first_rows = offsets_of(sizes)
    row_of_position = np.empty((members, positions), np.int64)
    position_of_row = np.zeros((members, first_rows[-1]), np.int64)
    parent = np.zeros_like(position_of_row)
    for member, trace in enumerate(traces):
        rank = np.empty(positions, np.int64)
        rank[np.argsort(trace.depth, kind="stable")] = np.arange(positions)
        rank -= offsets_of(counts[member])[trace.depth]
        rows = row_of_position[member] = first_rows[trace.depth] + rank
        position_of_row[member, rows] = np.arange(positions)
        parent[member, rows] = rank[trace.beneath]
    parent[:, sizes[0] :] += np.arange(members)[:, None] * np.repeat(sizes[:-1], sizes[1:])
    parents = tensor(parent).split(sizes.tolist(), 1)
    levels = [Level(int(size), rows.flatten()) for size, rows in zip(sizes, parents, strict=True)]

    storeys = [
        Storey(
            tensor(nodes), tensor(items), [Level(int(size)) for size in steps], tensor(last_rows).expand(members, -1)
        )
        for nodes, items, steps, last_rows in _storeys(traces, 2 if config.cell == "lstm" else 1)
    ]
    open_nodes = tensor([trace.open_nodes for trace in traces])
    return Plan(storeys, levels, tensor(position_of_row), tensor(row_of_position), open_nodes, tensor(depths))


def _storeys(traces: Sequence[Trace], directions: int) -> list[tuple[Ints, Ints, Ints, Ints]]:
    """Each direction reads the label and then the children. Wider nodes come first, so each step is a prefix."""
    ordered, shapes = [], []
    for trace in traces:
        nodes = np.flatnonzero(trace.height)
        ordered.append(nodes[np.lexsort((-trace.arity[nodes], trace.height[nodes]))])
        shapes.append(np.stack([trace.height[ordered[-1]], trace.arity[ordered[-1]]]))
    if not all(np.array_equal(shape, shapes[0]) for shape in shapes):
        raise ValueError("the members of a group must hold the same trees, up to the order of children")
    heights, arities = shapes[0]
    nodes = np.stack(ordered)
    openers = np.stack([trace.opener[own] for trace, own in zip(traces, ordered, strict=True)])
    firsts = np.stack([trace.first_child[own] for trace, own in zip(traces, ordered, strict=True)])
    children = np.stack([trace.children for trace in traces])

    storeys: list[tuple[Ints, Ints, Ints, Ints]] = []
    bounds = offsets_of(np.bincount(heights)[1:])
    for start, stop in zip(bounds[:-1], bounds[1:], strict=True):  # noqa: RUF007
        arity = arities[start:stop]
        step, node = np.nonzero(np.arange(arity[0] + 1)[:, None] <= arity)
        ranks = np.stack([step - 1, arity[node] - step][:directions]).clip(0, arity[node] - 1)
        places = firsts[:, None, start + node] + ranks
        items = np.where(step > 0, np.take_along_axis(children[:, None], places, 2), openers[:, None, start + node])
        steps = np.bincount(step)
        storeys.append((nodes[:, start:stop], items, steps, offsets_of(steps)[arity] + np.arange(len(arity))))
    return storeys


@compiled
def _trace(tokens: Ints, is_inner: Bools, subwords: int, left_corner: bool) -> tuple[Ints, ...]:
    """An action that the stack does not allow is pushed like a word, so that any ids have an answer."""
    beneath, depth, open_nodes, height, opener, arity, first_child, children = np.zeros((8, len(tokens)), np.int64)
    stack, open_at, open_from = np.empty((3, len(tokens) + 1), np.int64)
    size = opened = used = 0
    constituent_from = 1  # where on the stack the last word or finished node begins
    for position, token in enumerate(tokens):
        if token == END or not position:
            size, opened, constituent_from = 0, 0, 1
        elif token < subwords:
            if not is_inner[tokens[position - 1]]:
                constituent_from = size
        elif token < len(is_inner) - 1:
            open_at[opened], open_from[opened] = size, min(constituent_from, size) if left_corner else size
            opened += 1
            constituent_from = size + 1
        elif opened and size - open_from[opened - 1] > 1:
            opened -= 1
            first_child[position], opener[position] = used, stack[open_at[opened]]
            for place in range(open_from[opened], size):
                if place != open_at[opened]:
                    children[used] = stack[place]
                    height[position] = max(height[position], height[stack[place]] + 1)
                    used += 1
            arity[position] = used - first_child[position]
            size = constituent_from = open_from[opened]
        beneath[position] = stack[size - 1] if size else position
        depth[position], open_nodes[position], stack[size] = size, opened, position
        size += 1
    return beneath, depth, open_nodes, height, opener, arity, first_child, children
