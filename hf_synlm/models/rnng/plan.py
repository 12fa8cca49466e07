"""Where everything lies on an RNNG's stack, worked out before any network runs.

Position p of a stream of tokens stands for the stack after token p, and also for the item on top of
that stack. `</s>` starts a new stack. A subword pushes its embedding as an item, and so does an NT,
the action that opens a node with its label. REDUCE composes a node's NT and children into one item.
A member is one of the models that run as a group.

A composed item depends only on its children, so all the nodes of one height can be composed
together. A state depends only on its item and the state beneath it, so all the states of one depth
can be computed together. With known trees, the network therefore needs no loop over actions.

Take the top-down stream `</s> NT(S) NT(NP) owls REDUCE sleep REDUCE`. Its seven positions have the
depths 0, 1, 2, 3, 2, 3 and 1. The first REDUCE has the height 1, and composes NT(NP) and `owls`.
The second has the height 2, and composes NT(S), that phrase and `sleep`.

Both computations are recurrent layers, so both are described by `Levels`, whose rows are a layer's
inputs. In composing, a row is one item of one node, and a level is one step along the children. On
the stack, a row is a position, and a level is one depth.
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
    """The stack after each token. Every array is [members, positions].

    Attributes:
        beneath: The position of the item beneath the top one, or its own if there is none.
        depth: The number of items beneath the top one.
        open_nodes: The number of nodes that are open.
        height: For a REDUCE, the height of its node, from 1. It is 0 for any other token.
        opener: For a REDUCE, the position of its NT.
        arity: For a REDUCE, the number of its children.
        first_child: For a REDUCE, the index in `children` at which its own children start.
        children: The positions of all the nodes' children, one node after another.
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
    """All the nodes of one height, which are composed together.

    The composition function is recurrent. It reads a node's NT and then one child at each step. An
    LSTM does so in two directions, from the left and from the right. A row is one step for one
    node. The rows of step 0 come first, then those of step 1, and so on.

    Attributes:
        nodes: The nodes' positions, as [members, nodes].
        items: The position of the item that each row reads, as [members, directions, rows].
        levels: The number of rows in each step.
        last_rows: The row of each node's last step, as [members, nodes].
    """

    nodes: Tensor
    items: Tensor
    levels: Levels
    last_rows: Tensor


class Plan(NamedTuple):
    """The order in which the network computes a batch.

    Attributes:
        tiers: The nodes to compose, from the lowest to the highest.
        levels: Which state each position continues, as `stack_levels` gives it.
        open_nodes: As in `Trace`, on the device.
        depth: As in `Trace`, on the device.
    """

    tiers: list[Tier]
    levels: Levels
    open_nodes: Tensor
    depth: Tensor


def make_plan(config: RNNGConfig, streams: Ints, device: torch.device) -> Plan:
    """Plan the computation of a batch of derivations.

    Args:
        config: The models' config.
        streams: The ids, as [members, positions], with sentences end to end. All members must hold
            the same trees, apart from the order of each node's children.
        device: Where the plan's tensors go.
    """
    is_inner = np.zeros(config.vocab_size, bool)  # the subwords that do not end a word
    is_inner[config.inner_subwords or []] = True
    fields = np.zeros((len(streams), len(Trace._fields), streams.shape[1]), np.int32)
    work = np.empty((3, streams.shape[1] + 1), np.int64)  # scratch space for `_trace`
    streams = streams.astype(np.int32, order="C", copy=False)
    left_corner = config.strategy == "lc"
    for stream, member_fields in zip(streams, fields, strict=True):
        _trace(stream, is_inner, config.num_subwords, left_corner, member_fields, work)
    trace = Trace(*fields.swapaxes(0, 1))
    levels = stack_levels(trace.beneath, trace.depth, device)
    directions = 2 if config.cell == "lstm" else 1  # in which a node's children are read
    tiers = _tiers(trace, directions, device)
    open_nodes = on_device(trace.open_nodes.copy(), device)
    return Plan(tiers, levels, open_nodes, on_device(trace.depth.copy(), device))


def stack_levels(beneath: Ints, depth: Ints, device: torch.device) -> Levels:
    """Arrange the states of stacks by depth, so that those of one depth are computed together.

    A state that some position continues is kept in a slot. Level d has the slots that positions of
    depth d continue, so level 0 has a state of zeros for each new stack, and the state of a
    position of depth d is kept in level d + 1.

    Args:
        beneath: The position whose state each position continues, as [members, positions].
        depth: Each position's depth on its stack, in the same shape.
        device: Where the links between the levels go.
    """
    beneath, depth = np.ascontiguousarray(beneath), np.ascontiguousarray(depth)
    counts = np.zeros((len(depth), depth.max() + 1), np.int64)  # of slots, as [members, levels]
    slot = np.full(depth.shape, -1, np.int32)  # where each row's state is kept, or -1 for nowhere
    _number_slots(beneath, depth, counts, slot)
    sizes = counts.max(0)
    # The rows that continue a slot form a linked list, which ends with -1.
    first_row = np.full((len(depth), sizes.sum()), -1, np.int32)
    next_row = np.empty_like(slot)
    _link_rows(beneath, depth, np.cumsum(sizes), slot, first_row, next_row)
    links = Links(*(on_device(link, device) for link in (first_row, next_row, slot)))
    return Levels(sizes.tolist(), links)


def _tiers(trace: Trace, directions: int, device: torch.device) -> list[Tier]:
    """Group the nodes by height, and list the items that their composition reads.

    Within a tier, nodes with more children come first, so the nodes that are still being read at
    any step are the first ones.
    """
    nodes = _sorted_nodes(trace.height, trace.arity)
    # All members have the same heights and arities, so the first stands for them all.
    heights, arities = trace.height[0, nodes[0]], trace.arity[0, nodes[0]]
    if not len(heights):
        return []
    counts = np.bincount(heights)[1:]
    steps, read_nodes, sizes, last_rows = [], [], [], []
    tier_arities = np.split(arities, np.cumsum(counts[:-1]))
    for start, arity in zip(offsets_of(counts), tier_arities, strict=False):
        # A node takes a step for its label and one for each child. The first node has the most.
        is_read = np.arange(arity[0] + 1)[:, None] <= arity  # [steps, nodes]
        step, node = np.nonzero(is_read)  # of each row
        steps.append(step)
        read_nodes.append(start + node)
        sizes.append(np.bincount(step))
        # Node i ends at the step numbered as its arity, and has row i of that step.
        last_rows.append(offsets_of(sizes[-1])[arity] + np.arange(len(arity)))
    items = np.empty((len(nodes), directions, sum(map(len, steps))), np.int32)
    _fill_items(trace, nodes, np.concatenate(read_nodes), np.concatenate(steps), items)
    # Each array goes to the device in one copy, and is cut into its tiers there.
    tier_nodes = on_device(nodes, device).long().split(counts.tolist(), 1)
    tier_items = on_device(items, device).long().split([len(step) for step in steps], 2)
    tier_levels = [Levels(size.tolist()) for size in sizes]
    all_last_rows = on_device(np.concatenate(last_rows), device).expand(len(nodes), -1)
    tier_last_rows = all_last_rows.split(counts.tolist(), 1)
    return list(map(Tier, tier_nodes, tier_items, tier_levels, tier_last_rows))


def _sorted_nodes(height: Ints, arity: Ints) -> Ints:
    """Return the positions of each member's nodes, by height and then with the widest first."""
    members, positions = np.nonzero(height)
    heights = height[members, positions].astype(np.int64)
    keys = heights * (int(arity.max()) + 1) - arity[members, positions]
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
    """Write the position of the item that each row reads. Step 0 reads the node's label."""
    for member in range(len(nodes)):
        for row in range(len(steps)):
            node, step = nodes[member, read_nodes[row]], steps[row]
            for direction in range(items.shape[1]):
                # The second direction reads the children from the right.
                rank = trace.arity[member, node] - step if direction else step - 1
                child = trace.first_child[member, node] + rank
                item = trace.children[member, child] if step else trace.opener[member, node]
                items[member, direction, row] = item


@in_place
def _number_slots(beneath: Ints, depth: Ints, counts: Ints, slot: Ints) -> None:
    """Number the slots within each level, and count them."""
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
    """Renumber the slots through all levels, and make a linked list of each slot's rows.

    A state of depth d has its slot in level d + 1, which begins at the slot `ends[d]`.
    """
    for member in range(len(depth)):
        empty_stacks = 0
        for row in range(depth.shape[1]):
            level = depth[member, row]
            if slot[member, row] >= 0:
                slot[member, row] += ends[level]
            continued = slot[member, beneath[member, row]] if level else empty_stacks
            empty_stacks += not level
            next_row[member, row] = first_row[member, continued]
            first_row[member, continued] = row


@in_place
def _trace(
    tokens: Ints, is_inner: Bools, subwords: int, left_corner: bool, fields: Ints, work: Ints
) -> None:
    """Follow the stack through one member's tokens, and write the `fields` of its `Trace`.

    The vocabulary has the `subwords` first, then the NTs, and REDUCE last. Even ids that form no
    tree get a trace: an action that the stack does not allow is pushed like a word.
    """
    beneath, depth, open_nodes, height = fields[0], fields[1], fields[2], fields[3]
    opener, arity, first_child, children = fields[4], fields[5], fields[6], fields[7]
    # `stack` holds the positions of the `size` items. For each of the `opened` nodes, `open_at` is
    # the place of its NT on the stack, and `open_from` is the place where the node begins. In
    # left-corner order the node begins earlier than its NT, at its first child.
    stack, open_at, open_from = work[0], work[1], work[2]
    size = opened = used = 0
    # This is where on the stack the last word or finished node begins. Just after `</s>` or an NT
    # there is none, and it is the next free place.
    constituent_from = 1
    for position in range(len(tokens)):
        token = tokens[position]
        if token == END or not position:
            size, opened, constituent_from = 0, 0, 1
        elif token < subwords:  # a subword
            if not is_inner[tokens[position - 1]]:
                constituent_from = size
        elif token < len(is_inner) - 1:  # an NT
            open_at[opened] = size
            open_from[opened] = min(constituent_from, size) if left_corner else size
            opened += 1
            constituent_from = size + 1
        elif opened and size - open_from[opened - 1] > 1:  # a REDUCE of a node with children
            opened -= 1
            first_child[position] = used
            opener[position] = stack[open_at[opened]]
            for place in range(open_from[opened], size):
                if place != open_at[opened]:
                    children[used] = stack[place]
                    if height[stack[place]] >= height[position]:
                        height[position] = height[stack[place]] + 1
                    used += 1
            arity[position] = used - first_child[position]
            size = constituent_from = open_from[opened]
        beneath[position] = stack[size - 1] if size else position
        depth[position] = size
        open_nodes[position] = opened
        stack[size] = position
        size += 1
