"""The attention of the Transformer Grammar (Sartran et al. 2022).

It is the relative attention of Transformer-XL, in which the distance between two positions is the
difference of their depths in the tree. The members are the models that train together as a
group.

A layout says that position q sees position k if `first_seen[q] <= k <= q <= last_query[k]`. Those
two arrays and its `depth` are [members, positions]. Its `places` are [positions], and say how far
each position is from the start of its sentence.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from hf_synlm.arrays import Ints, compiled, offsets_of
from hf_synlm.kernels.grouped import flat_rows, on_device, rows_of, widened_type
from hf_synlm.models.tg import sparse
from hf_synlm.models.tg.layout import (
    DISTANCES,
    GREATEST_DISTANCE,
    LEAST_DISTANCE,
    AttentionLayout,
    distance_rows,
)

# An attention function takes the arguments of `sparse.sparse_attention` that follow its mask:
# `queries`, `keys_values`, `relative` and `bias`.
Attend = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
_LONGEST_BLOCK = 64  # the most queries in a block of `_banded_attention`


def attention_over(
    layout: AttentionLayout, query_positions: Ints | None, kept: Tensor | None, like: Tensor
) -> Attend:
    """Return the function that attends as a layout allows.

    Args:
        layout: What each position sees.
        query_positions: The positions that have a query, as [members, rows], or None for all.
        kept: A dropout mask of [pairs, heads], or None. It covers every pair that a plain causal
            mask allows, query by query and with the nearest key first. Hidden pairs are included so
            that all members can share the mask, although their layouts hide different pairs.
        like: A tensor with the device and type of the inputs, which decide the implementation.
    """
    if not sparse.applies_to(like):
        return partial(_banded_attention, layout, query_positions, kept)
    if query_positions is None:
        query_positions = np.indices(layout.depth.shape, np.int32)[1]  # 0, 1, 2, … in each row
    # Where each query's rows begin in `kept`. It has one for each key of its sentence so far.
    causal_offsets = offsets_of(layout.places + 1)
    *pairs, causal = _pairs(
        query_positions, layout.depth, layout.first_seen, layout.last_query, causal_offsets
    )
    mask = None if kept is None else kept.numpy().take(causal, 0)
    return partial(sparse.sparse_attention, sparse.Pairs(*pairs), mask)


def dense_attention(
    queries: Tensor,
    keys_values: Tensor,
    relative: Tensor,
    bias: Tensor,
    distances: Tensor,
    visible: Tensor,
    kept: Tensor | None = None,
) -> Tensor:
    """Compute relative attention within blocks of queries and keys.

    In each head, a pair's score is query · (key + relative[distance]) + bias[distance], divided by
    the square root of the head's width.

    Args:
        queries: [members, blocks, queries, width].
        keys_values: Each key beside its value, as [members, blocks, keys, 2 * width].
        relative: What each distance adds to a key, as [members, distances, width].
        bias: What each distance adds to a score, as [members, distances, heads].
        distances: Each pair's row of those two tables, as [members, blocks, queries, keys].
        visible: Whether the query sees the key, in the same shape.
        kept: The dropout mask of the weights, as [blocks, heads, queries, keys], or None.

    Returns:
        Each query's weighted sum of values, in the shape of `queries`.
    """
    heads = bias.shape[-1]
    # Each of these becomes [members, blocks, heads, rows, head width].
    queries, keys, values, relative = (
        part.unflatten(-1, (heads, -1)).transpose(2, 3)
        for part in (queries, *keys_values.chunk(2, -1), relative[:, None])
    )
    # Score each query against every distance, and then pick the distance of each pair.
    by_distance = torch.einsum("mbhqd,mhrd->mbhqr", queries, relative[:, 0])
    by_distance = by_distance + bias.mT[:, None, :, None]
    distances = distances[:, :, None].expand(-1, -1, heads, -1, -1)
    scores = queries @ keys.mT + by_distance.gather(-1, distances)
    scores = (scores * queries.shape[-1] ** -0.5).masked_fill(~visible[:, :, None], -math.inf)
    weights = scores.softmax(-1, dtype=widened_type(scores)).to(values.dtype)
    if kept is not None:
        weights = weights * kept
    return (weights @ values).transpose(2, 3).flatten(3)


def _banded_attention(
    layout: AttentionLayout,
    query_positions: Ints | None,
    kept: Tensor | None,
    queries: Tensor,
    keys_values: Tensor,
    relative: Tensor,
    bias: Tensor,
) -> Tensor:
    """Attend with dense products, on a device or in a type that the sparse kernels lack.

    No query sees past its own sentence. So each block of queries needs only its own keys and the
    `reach` keys before them, where `reach` comes from the longest sentence.
    """
    device = queries.device
    members, positions = layout.depth.shape
    places = layout.places
    reach = int(places.max())
    block = min(reach + 1, _LONGEST_BLOCK)
    starts = torch.arange(0, positions, block, device=device)[:, None]
    # Queries past the end repeat the last, and keys past either end are hidden.
    # `query_at` is [blocks, block, 1], and the keys' positions are [blocks, 1, reach + block].
    query_at = (starts + torch.arange(block, device=device)).clamp(max=positions - 1)[:, :, None]
    unclamped = (starts + torch.arange(-reach, block, device=device))[:, None]
    key_at = unclamped.clamp(0, positions - 1)
    depth = on_device(layout.depth, device)
    first_seen = on_device(layout.first_seen, device)
    last_query = on_device(layout.last_query, device)
    visible = (
        (first_seen[:, query_at] <= unclamped)
        & (unclamped <= query_at)
        & (query_at <= last_query[:, key_at])
    )
    distances = distance_rows(depth[:, query_at], depth[:, key_at]).long()
    if kept is not None:
        # This is each pair's row of the dropout mask, in the order that `attention_over` describes.
        causal = on_device(offsets_of(places + 1), device)[query_at] + query_at - key_at
        kept = kept[causal.clamp(0, len(kept) - 1)].permute(0, 3, 1, 2)
    rows = None if query_positions is None else on_device(query_positions, device).long()
    if rows is not None:
        # Give every position a query, of zeros where none is wanted.
        spread = queries.new_zeros(members * positions, queries.shape[-1])
        spread = spread.index_copy(0, flat_rows(rows, positions), queries.flatten(0, 1))
        queries = spread.view(members, positions, -1)
    beyond = -positions % block  # the padding that fills the last block
    in_blocks = pad(queries, (0, 0, 0, beyond)).unflatten(1, (-1, block))
    # Each block's keys overlap the last block's: [members, blocks, reach + block, 2 * width].
    in_reach = pad(keys_values, (0, 0, reach, beyond)).unfold(1, reach + block, block).mT
    mixed = dense_attention(in_blocks, in_reach, relative, bias, distances, visible, kept)
    mixed = mixed.flatten(1, 2)
    return mixed[:, :positions] if rows is None else rows_of(mixed, rows)


@compiled
def _pairs(
    query_positions: Ints, depth: Ints, first_seen: Ints, last_query: Ints, causal_offsets: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """List the pairs of a query and a key that it sees, member by member and query by query.

    Returns:
        Where each query's pairs begin, and then for each pair its key, its distance and its row of
        the dropout mask. Keys and distances are rows of tables that hold the members end to end.
    """
    members, positions = depth.shape
    total = 0  # the pairs are counted first, and then listed
    for member in range(members):
        for query in query_positions[member]:
            for key in range(first_seen[member, query], query + 1):
                total += query <= last_query[member, key]
    offsets, causal = np.zeros(query_positions.size + 1, np.int64), np.empty(total, np.int64)
    keys, distances = np.empty(total, np.uint32), np.empty(total, np.uint32)
    pair = 0
    for member in range(members):
        for row, query in enumerate(query_positions[member]):
            for key in range(first_seen[member, query], query + 1):
                if query <= last_query[member, key]:
                    difference = depth[member, query] - depth[member, key]
                    distance = min(max(difference, LEAST_DISTANCE), GREATEST_DISTANCE)
                    keys[pair] = member * positions + key
                    causal[pair] = causal_offsets[query] + query - key
                    distances[pair] = member * DISTANCES + distance - LEAST_DISTANCE
                    pair += 1
            offsets[member * query_positions.shape[1] + row + 1] = pair
    return offsets, keys, distances, causal
