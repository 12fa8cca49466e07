"""Attention over each query's own list of keys, for float32 on a CPU. A stack is much shorter than its sentence."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hf_synlm.arrays import Ints, compiled

Array = NDArray[np.float32]
# Sums may be reordered, so that they vectorise. NaN must still spread.
_vectorised: Any = partial(compiled, fastmath={"contract", "reassoc"})
_NO_DROPOUT = np.empty((0, 0), np.float32)


class Pairs(NamedTuple):
    """Query i has the pairs `offsets[i]:offsets[i + 1]`. Rows count through all members."""

    offsets: Ints
    keys: Ints  # rows of the keys and values
    distances: Ints  # rows of the tables of distances


def applies_to(like: Tensor) -> bool:
    return like.is_cpu and like.dtype == torch.float32


def sparse_attention(
    pairs: Pairs, kept: Array | None, queries: Tensor, keys_values: Tensor, relative: Tensor, bias: Tensor
) -> Tensor:
    """As `attention.dense_attention`, with [members, rows, ...] tensors and a dropout mask of [pairs, heads]."""
    return _Attention.apply(pairs, _NO_DROPOUT if kept is None else kept, queries, keys_values, relative, bias)


def _rows(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().contiguous().flatten(0, -2).numpy() for tensor in tensors]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pairs: Pairs, kept: Array, *inputs: Tensor) -> Tensor:
        mixed = inputs[0].new_zeros(inputs[0].shape)
        shares = np.empty((len(pairs.keys), inputs[-1].shape[-1]), np.float32)
        _mix(*pairs, kept, shares, *_rows(*inputs, mixed))
        ctx.arrays = *pairs, kept, shares
        ctx.save_for_backward(*inputs)
        return mixed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, to_mixed: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        gradients = [tensor.new_zeros(tensor.shape) for tensor in inputs]
        _unmix(*ctx.arrays, *_rows(*inputs[:3], to_mixed, *gradients))
        return None, None, *gradients


# Columns are unsigned, which spares the check for negative indices that keeps a loop from vectorising.
@_vectorised
def _mix(
    offsets: Ints, keys: Ints, distances: Ints, kept: Array, shares: Array,
    queries: Array, keys_values: Array, relative: Array, bias: Array, mixed: Array,
) -> None:  # fmt: skip
    width, heads = np.uint64(queries.shape[1]), bias.shape[1]
    size = np.uint64(queries.shape[1] // heads)
    scale = np.float32(size**-0.5)
    for query in range(len(queries)):
        start, stop = offsets[query], offsets[query + 1]
        for head in range(heads):
            first, largest, total = np.uint64(head) * size, np.float32(-np.inf), np.float32(0)
            for pair in range(start, stop):
                key, distance, score = keys[pair], distances[pair], np.float32(0)
                for column in range(first, first + size):
                    score += queries[query, column] * (keys_values[key, column] + relative[distance, column])
                shares[pair, head] = (score + bias[distance, head]) * scale
                largest = max(largest, shares[pair, head])
            for pair in range(start, stop):
                shares[pair, head] = np.exp(shares[pair, head] - largest)
                total += shares[pair, head]
            for pair in range(start, stop):
                shares[pair, head] /= total
                key, share = keys[pair], shares[pair, head] * kept[pair, head] if len(kept) else shares[pair, head]
                for column in range(first, first + size):
                    mixed[query, column] += share * keys_values[key, width + column]


@_vectorised
def _unmix(
    offsets: Ints, keys: Ints, distances: Ints, kept: Array, shares: Array,
    queries: Array, keys_values: Array, relative: Array, to_mixed: Array,
    to_queries: Array, to_keys_values: Array, to_relative: Array, to_bias: Array,
) -> None:  # fmt: skip
    width, heads = np.uint64(queries.shape[1]), shares.shape[1]
    size = np.uint64(queries.shape[1] // heads)
    scale = np.float32(size**-0.5)
    to_shares = np.empty(len(keys), np.float32)
    for query in range(len(queries)):
        start, stop = offsets[query], offsets[query + 1]
        for head in range(heads):
            first, mean = np.uint64(head) * size, np.float32(0)
            for pair in range(start, stop):
                key, factor, to_share = keys[pair], kept[pair, head] if len(kept) else np.float32(1), np.float32(0)
                share = shares[pair, head] * factor
                for column in range(first, first + size):
                    to_share += to_mixed[query, column] * keys_values[key, width + column]
                    to_keys_values[key, width + column] += share * to_mixed[query, column]
                to_shares[pair] = to_share * factor
                mean += to_share * share
            for pair in range(start, stop):
                key, distance = keys[pair], distances[pair]
                to_score = shares[pair, head] * (to_shares[pair] - mean) * scale
                to_bias[distance, head] += to_score
                for column in range(first, first + size):
                    to_queries[query, column] += to_score * (keys_values[key, column] + relative[distance, column])
                for column in range(first, first + size):
                    to_key = to_score * queries[query, column]
                    to_keys_values[key, column] += to_key
                    to_relative[distance, column] += to_key
