"""Transformer-XL's relative attention, on differences of depth, over what a layout lets each position see."""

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

# From queries, keys beside values, each distance's addition to a key, and its bias for each head.
Attend = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]
_LONGEST_BLOCK = 64


def attention_over(
    layout: AttentionLayout, query_positions: Ints | None, kept: Tensor | None, like: Tensor
) -> Attend:
    """The attention function for queries at the [members, rows] positions `query_positions`, or at all.

    `kept` is a dropout mask of [pairs, heads] for every pair that a plain causal mask allows, in order of the query
    and then nearest key first. How many pairs a stack allows depends on the member, and the masks must not.
    """
    if not sparse.applies_to(like):
        return partial(_banded_attention, layout, query_positions, kept)
    if query_positions is None:
        query_positions = np.indices(layout.depth.shape, np.int32)[1]
    *pairs, causal = _pairs(
        query_positions,
        layout.depth,
        layout.first_seen,
        layout.last_query,
        offsets_of(layout.places + 1),
    )
    return partial(
        sparse.sparse_attention,
        sparse.Pairs(*pairs),
        None if kept is None else kept.numpy().take(causal, 0),
    )


def dense_attention(
    queries: Tensor,
    keys_values: Tensor,
    relative: Tensor,
    bias: Tensor,
    distances: Tensor,
    visible: Tensor,
    kept: Tensor | None = None,
) -> Tensor:
    """A pair's score is query · (key + relative[distance]) + bias[distance], scaled.

    The first two are [members, blocks, rows, ...], the next two [members, distances, ...], and the next two [members,
    blocks, queries, keys]. `kept` is [blocks, heads, queries, keys].
    """
    heads = bias.shape[-1]
    queries, keys, values, relative = (
        part.unflatten(-1, (heads, -1)).transpose(2, 3)
        for part in (queries, *keys_values.chunk(2, -1), relative[:, None])
    )
    by_distance = (
        torch.einsum("mbhqd,mhrd->mbhqr", queries, relative[:, 0]) + bias.mT[:, None, :, None]
    )
    scores = queries @ keys.mT + by_distance.gather(
        -1, distances[:, :, None].expand(-1, -1, heads, -1, -1)
    )
    scores = (scores * queries.shape[-1] ** -0.5).masked_fill(~visible[:, :, None], -math.inf)
    weights = scores.softmax(-1, dtype=widened_type(scores)).to(values.dtype)
    return ((weights if kept is None else weights * kept) @ values).transpose(2, 3).flatten(3)


def _banded_attention(
    layout: AttentionLayout,
    query_positions: Ints | None,
    kept: Tensor | None,
    queries: Tensor,
    keys_values: Tensor,
    relative: Tensor,
    bias: Tensor,
) -> Tensor:
    """Each block of queries meets the block's keys and the longest sentence's worth before them."""
    device, (members, positions), places = queries.device, layout.depth.shape, layout.places
    reach = int(places.max())
    block = min(reach + 1, _LONGEST_BLOCK)
    starts = torch.arange(0, positions, block, device=device)[:, None]
    # Queries past the end repeat the last, and keys past either end are hidden.
    query_at = (starts + torch.arange(block, device=device)).clamp(max=positions - 1)[:, :, None]
    unclamped = (starts + torch.arange(-reach, block, device=device))[:, None]
    key_at = unclamped.clamp(0, positions - 1)
    depth, first_seen, last_query = (on_device(array, device) for array in layout[1:4])
    visible = (
        (first_seen[:, query_at] <= unclamped)
        & (unclamped <= query_at)
        & (query_at <= last_query[:, key_at])
    )
    distances = distance_rows(depth[:, query_at], depth[:, key_at]).long()
    if kept is not None:
        causal = on_device(offsets_of(places + 1), device)[query_at] + query_at - key_at
        kept = kept[causal.clamp(0, len(kept) - 1)].permute(0, 3, 1, 2)
    rows = None if query_positions is None else on_device(query_positions, device).long()
    if rows is not None:
        spread = queries.new_zeros(members * positions, queries.shape[-1])
        queries = spread.index_copy(0, flat_rows(rows, positions), queries.flatten(0, 1)).view(
            members, positions, -1
        )
    beyond = -positions % block
    in_blocks = pad(queries, (0, 0, 0, beyond)).unflatten(1, (-1, block))
    in_reach = pad(keys_values, (0, 0, reach, beyond)).unfold(1, reach + block, block).mT
    mixed = dense_attention(in_blocks, in_reach, relative, bias, distances, visible, kept).flatten(
        1, 2
    )
    return mixed[:, :positions] if rows is None else rows_of(mixed, rows)


@compiled
def _pairs(
    query_positions: Ints, depth: Ints, first_seen: Ints, last_query: Ints, causal_offsets: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """The fields of `sparse.Pairs`, and each pair's row in a dropout mask."""
    members, positions = depth.shape
    total = 0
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
                    distance = min(
                        max(depth[member, query] - depth[member, key], LEAST_DISTANCE),
                        GREATEST_DISTANCE,
                    )
                    keys[pair], causal[pair] = (
                        member * positions + key,
                        causal_offsets[query] + query - key,
                    )
                    distances[pair] = member * DISTANCES + distance - LEAST_DISTANCE
                    pair += 1
            offsets[member * query_positions.shape[1] + row + 1] = pair
    return offsets, keys, distances, causal
