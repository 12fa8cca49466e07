"""Where everything sits on the stack, worked out from the actions before any network runs.

Position p of a token stream stands for the stack after token p, and for the item on its top. `</s>` starts a
new stack. A state depends only on its item and the state beneath it, and a composed item only on its children,
so all nodes of one height can be composed together, and all states of one depth advanced together.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Bools, Ints, in_place, offsets_of
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import on_device
from hf_synlm.kernels.recurrence.levels import Levels, Links
from hf_synlm.models.rnng.configuration import RNNGConfig


class Trace(NamedTuple):
    """The stack at each of [members, positions].

    A REDUCE has a height from 1, the position of its NT, and `arity` children.
    """

    beneath: Ints
    depth: Ints
    open_nodes: Ints
    height: Ints
    opener: Ints
    arity: Ints
    first_child: Ints
    children: Ints


class Tier(NamedTuple):
    """The nodes of one height: their positions, the items that each direction reads, and each one's last row."""

    nodes: Tensor  # [members, nodes]
    items: Tensor  # [members, directions, rows]
    levels: Levels
    last_rows: Tensor  # [members, nodes]


class Plan(NamedTuple):
    tiers: list[Tier]
    levels: Levels  # of the stack, whose rows are the positions
    open_nodes: Tensor  # [members, positions]
    depth: Tensor  # [members, positions]


def make_plan(config: RNNGConfig, streams: Ints, device: torch.device) -> Plan:
    """The plan of [members, positions] ids. Members must hold the same trees, up to the order of children."""
    is_inner = np.zeros(config.vocab_size, bool)
    is_inner[config.inner_subwords or []] = True
    fields = np.zeros((len(streams), len(Trace._fields), streams.shape[1]), np.int32)
    work = np.empty((3, streams.shape[1] + 1), np.int64)
    for stream, member_fields in zip(
        streams.astype(np.int32, order="C", copy=False), fields, strict=True
    ):
        _trace(stream, is_inner, config.num_subwords, config.strategy == "lc", member_fields, work)
    trace = Trace(*fields.swapaxes(0, 1))
    levels = stack_levels(trace.beneath, trace.depth, device)
    tiers = _tiers(trace, 2 if config.cell == "lstm" else 1, device)
    return Plan(
        tiers,
        levels,
        on_device(trace.open_nodes.copy(), device),
        on_device(trace.depth.copy(), device),
    )


def stack_levels(beneath: Ints, depth: Ints, device: torch.device) -> Levels:
    """The levels of stacks in which each of [members, positions] continues the position `beneath` it."""
    beneath, depth = np.ascontiguousarray(beneath), np.ascontiguousarray(depth)
    counts, slot = (
        np.zeros((len(depth), depth.max() + 1), np.int64),
        np.full(depth.shape, -1, np.int32),
    )
    _number_slots(beneath, depth, counts, slot)
    sizes = counts.max(0)
    first_row, next_row = np.full((len(depth), sizes.sum()), -1, np.int32), np.empty_like(slot)
    _link_rows(beneath, depth, np.cumsum(sizes), slot, first_row, next_row)
    return Levels(
        sizes.tolist(), Links(*(on_device(link, device) for link in (first_row, next_row, slot)))
    )


def _tiers(trace: Trace, directions: int, device: torch.device) -> list[Tier]:
    """Each direction reads the label and then the children. Wider nodes come first, so each step is a prefix."""
    nodes = _sorted_nodes(trace.height, trace.arity)
    heights, arities = trace.height[0, nodes[0]], trace.arity[0, nodes[0]]
    if not len(heights):
        return []
    counts = np.bincount(heights)[1:]
    steps, read_nodes, sizes, last_rows = [], [], [], []
    for start, arity in zip(
        offsets_of(counts), np.split(arities, np.cumsum(counts[:-1])), strict=False
    ):
        step, node = np.nonzero(np.arange(arity[0] + 1)[:, None] <= arity)
        steps.append(step)
        read_nodes.append(start + node)
        sizes.append(np.bincount(step))
        last_rows.append(offsets_of(sizes[-1])[arity] + np.arange(len(arity)))
    items = np.empty((len(nodes), directions, sum(map(len, steps))), np.int32)
    _fill_items(trace, nodes, np.concatenate(read_nodes), np.concatenate(steps), items)
    return list(
        map(
            Tier,
            on_device(nodes, device).long().split(counts.tolist(), 1),
            on_device(items, device).long().split([len(step) for step in steps], 2),
            [Levels(size.tolist()) for size in sizes],
            on_device(np.concatenate(last_rows), device)
            .expand(len(nodes), -1)
            .split(counts.tolist(), 1),
        )
    )


def _sorted_nodes(height: Ints, arity: Ints) -> Ints:
    """The positions of each member's nodes, by height and then widest first."""
    members, positions = np.nonzero(height)
    keys = (
        height[members, positions].astype(np.int64) * (int(arity.max()) + 1)
        - arity[members, positions]
    )
    counts = np.bincount(members, minlength=len(height))
    if (counts == counts[0]).all():
        keys = keys.reshape(len(height), -1)
        # NumPy sorts 16-bit keys in linear time.
        order = keys.astype(np.min_scalar_type(keys.max(initial=0))).argsort(1, kind="stable")
        keys = np.take_along_axis(keys, order, 1)
        if (keys == keys[0]).all():
            return np.take_along_axis(positions.reshape(keys.shape), order, 1).astype(np.int32)
    raise ValueError("the members of a group must hold the same trees, up to the order of children")


@in_place
def _fill_items(trace: Trace, nodes: Ints, read_nodes: Ints, steps: Ints, items: Ints) -> None:
    for member in range(len(nodes)):
        for row in range(len(steps)):
            node, step = nodes[member, read_nodes[row]], steps[row]
            for direction in range(items.shape[1]):
                rank = trace.arity[member, node] - step if direction else step - 1
                child = trace.first_child[member, node] + rank
                items[member, direction, row] = (
                    trace.children[member, child] if step else trace.opener[member, node]
                )


@in_place
def _number_slots(beneath: Ints, depth: Ints, counts: Ints, slot: Ints) -> None:
    """Number the slots within each level, and count them. Each empty stack continues a separate zero state."""
    for member in range(len(depth)):
        for row in range(depth.shape[1]):
            level, parent = depth[member, row], beneath[member, row]
            if not level:
                counts[member, 0] += 1
            elif slot[member, parent] < 0:
                slot[member, parent] = counts[member, level]
                counts[member, level] += 1


@in_place
def _link_rows(
    beneath: Ints, depth: Ints, ends: Ints, slot: Ints, first_row: Ints, next_row: Ints
) -> None:
    """Number the slots through all levels, and list the rows that continue each."""
    for member in range(len(depth)):
        empty_stacks = 0
        for row in range(depth.shape[1]):
            level = depth[member, row]
            if slot[member, row] >= 0:
                slot[member, row] += ends[level]
            continued = slot[member, beneath[member, row]] if level else empty_stacks
            empty_stacks += not level
            next_row[member, row], first_row[member, continued] = first_row[member, continued], row


@in_place
def _trace(
    tokens: Ints, is_inner: Bools, subwords: int, left_corner: bool, fields: Ints, work: Ints
) -> None:
    """Fill in one member's `Trace`. An action that the stack does not allow is pushed like a word, so that any
    ids have an answer.
    """
    beneath, depth, open_nodes, height = fields[0], fields[1], fields[2], fields[3]
    opener, arity, first_child, children = fields[4], fields[5], fields[6], fields[7]
    stack, open_at, open_from = work[0], work[1], work[2]
    size = opened = used = 0
    constituent_from = 1  # where on the stack the last word or finished node begins
    for position in range(len(tokens)):
        token = tokens[position]
        if token == END or not position:
            size, opened, constituent_from = 0, 0, 1
        elif token < subwords:
            if not is_inner[tokens[position - 1]]:
                constituent_from = size
        elif token < len(is_inner) - 1:
            open_at[opened], open_from[opened] = (
                size,
                min(constituent_from, size) if left_corner else size,
            )
            opened += 1
            constituent_from = size + 1
        elif opened and size - open_from[opened - 1] > 1:
            opened -= 1
            first_child[position], opener[position] = used, stack[open_at[opened]]
            for place in range(open_from[opened], size):
                if place != open_at[opened]:
                    children[used] = stack[place]
                    if height[stack[place]] >= height[position]:
                        height[position] = height[stack[place]] + 1
                    used += 1
            arity[position] = used - first_child[position]
            size = constituent_from = open_from[opened]
        beneath[position] = stack[size - 1] if size else position
        depth[position], open_nodes[position], stack[size] = size, opened, position
        size += 1
