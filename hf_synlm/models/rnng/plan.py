"""Where everything sits on the stack, worked out from the actions before any network runs.

Position p of a token stream stands for the stack after token p, and for the item on its top. `</s>` starts a
new stack. A state depends only on its item and the state beneath it, and a composed item only on its children,
so all nodes of one height can be composed together, and all states of one depth advanced together.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Bools, Ints, compiled, offsets_of
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import on_device
from hf_synlm.kernels.recurrence.levels import Levels, Links
from hf_synlm.models.rnng.configuration import RNNGConfig


class Trace(NamedTuple):
    """For each of [members, positions]. A REDUCE has a height from 1, the position of its NT, and `arity` children."""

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
    levels: Levels
    last_rows: Tensor  # [members, nodes]


class Plan(NamedTuple):
    storeys: list[Storey]
    levels: Levels  # of the stack, whose rows are the positions
    open_nodes: Tensor  # [members, positions]
    depth: Tensor  # [members, positions]


def make_plan(config: RNNGConfig, streams: Ints, device: torch.device) -> Plan:
    """The plan of [members, positions] ids. Members must hold the same trees, up to the order of children."""
    is_inner = np.zeros(config.vocab_size, bool)
    is_inner[config.inner_subwords or []] = True
    fields = np.zeros((len(streams), len(Trace._fields), streams.shape[1]), np.int32)
    for stream, own in zip(streams.astype(np.int32, order="C", copy=False), fields, strict=True):
        _trace(stream, is_inner, config.num_subwords, config.strategy == "lc", own)
    trace = Trace(*fields.swapaxes(0, 1))
    sizes, *links = _stack_links(trace.beneath, trace.depth)
    levels = Levels(sizes.tolist(), Links(*(on_device(link, device) for link in links)))
    storeys = _storeys(trace, 2 if config.cell == "lstm" else 1, device)
    return Plan(storeys, levels, on_device(trace.open_nodes.copy(), device), on_device(trace.depth.copy(), device))


def _storeys(trace: Trace, directions: int, device: torch.device) -> list[Storey]:
    """Each direction reads the label and then the children. Wider nodes come first, so each step is a prefix."""
    nodes = _sorted_nodes(trace.height, trace.arity)
    heights, arities = trace.height[0, nodes[0]], trace.arity[0, nodes[0]]
    if not len(heights):
        return []
    counts = np.bincount(heights)[1:]
    steps, read_nodes, sizes, last_rows = [], [], [], []
    for start, arity in zip(offsets_of(counts), np.split(arities, np.cumsum(counts[:-1])), strict=False):
        step, node = np.nonzero(np.arange(arity[0] + 1)[:, None] <= arity)
        steps.append(step)
        read_nodes.append(start + node)
        sizes.append(np.bincount(step))
        last_rows.append(offsets_of(sizes[-1])[arity] + np.arange(len(arity)))
    items = _items(trace, nodes, np.concatenate(read_nodes), np.concatenate(steps), directions)
    return list(
        map(
            Storey,
            on_device(nodes, device).long().split(counts.tolist(), 1),
            on_device(items, device).long().split([len(step) for step in steps], 2),
            [Levels(own.tolist()) for own in sizes],
            on_device(np.concatenate(last_rows), device).expand(len(nodes), -1).split(counts.tolist(), 1),
        )
    )


@compiled
def _sorted_nodes(height: Ints, arity: Ints) -> Ints:
    """The positions of each member's nodes, by height and then widest first."""
    # No array is as large as the greatest height times the greatest arity, which one long sentence can make huge.
    widest = np.zeros(height.max() + 1, np.int64)
    for member in range(len(height)):
        for position in np.flatnonzero(height[member]):
            widest[height[member, position]] = max(widest[height[member, position]], arity[member, position])
    ends = np.cumsum(widest)
    counts = np.zeros((len(height), ends[-1] + 1), np.int64)
    for member in range(len(height)):
        for position in np.flatnonzero(height[member]):
            counts[member, ends[height[member, position]] - arity[member, position] + 1] += 1
    if (counts != counts[0]).any():
        raise ValueError("the members of a group must hold the same trees, up to the order of children")
    nodes = np.empty((len(height), counts[0].sum()), np.int32)
    for member in range(len(height)):
        places = np.cumsum(counts[0])
        for position in np.flatnonzero(height[member]):
            shape = ends[height[member, position]] - arity[member, position]
            nodes[member, places[shape]] = position
            places[shape] += 1
    return nodes


@compiled
def _items(trace: Trace, nodes: Ints, read_nodes: Ints, steps: Ints, directions: int) -> Ints:
    items = np.empty((len(nodes), directions, len(steps)), np.int32)
    for member in range(len(nodes)):
        for row, step in enumerate(steps):
            node = nodes[member, read_nodes[row]]
            for direction in range(directions):
                rank = trace.arity[member, node] - step if direction else step - 1
                child = trace.first_child[member, node] + rank
                items[member, direction, row] = trace.children[member, child] if step else trace.opener[member, node]
    return items


@compiled
def _stack_links(beneath: Ints, depth: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The sizes of the levels, and their `Links`. Each empty stack continues a zero state of its own."""
    members, positions = depth.shape
    counts = np.zeros((members, depth.max() + 1), np.int64)
    slot = np.full((members, positions), -1, np.int32)
    for member in range(members):
        for row in range(positions):
            if not depth[member, row]:
                counts[member, 0] += 1
            elif slot[member, beneath[member, row]] < 0:
                slot[member, beneath[member, row]] = counts[member, depth[member, row]]
                counts[member, depth[member, row]] += 1
    sizes = np.array([counts[:, level].max() for level in range(counts.shape[1])])
    starts = np.cumsum(sizes)
    first_row, next_row = np.full((members, starts[-1]), -1, np.int32), np.empty_like(slot)
    for member in range(members):
        empty_stacks = 0
        for row in range(positions):
            if slot[member, row] >= 0:
                slot[member, row] += starts[depth[member, row]]
            continued = slot[member, beneath[member, row]] if depth[member, row] else empty_stacks
            empty_stacks += not depth[member, row]
            next_row[member, row], first_row[member, continued] = first_row[member, continued], row
    return sizes, first_row, next_row, slot


@compiled
def _trace(tokens: Ints, is_inner: Bools, subwords: int, left_corner: bool, zeros: Ints) -> None:
    """Fill in one member's `Trace`. An action that the stack does not allow is pushed like a word, so that any
    ids have an answer.
    """
    beneath, depth, open_nodes, height, opener, arity, first_child, children = zeros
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
