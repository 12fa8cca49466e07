"""Attention over each query's list of keys, for float32 on a CPU. A stack is much shorter than its sentence."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hf_synlm.arrays import Ints, in_any_order

Array = NDArray[np.float32]
_NO_DROPOUT = np.empty((0, 0), np.float32)


class Pairs(NamedTuple):
    """Query i has the pairs `offsets[i]:offsets[i + 1]`. Rows count through all members."""

    offsets: Ints
    keys: Ints  # rows of the keys and values
    distances: Ints  # rows of the tables of distances


def applies_to(like: Tensor) -> bool:
    return like.is_cpu and like.dtype == torch.float32


def sparse_attention(
    pairs: Pairs,
    kept: Array | None,
    queries: Tensor,
    keys_values: Tensor,
    relative: Tensor,
    bias: Tensor,
) -> Tensor:
    """Relative attention, as in `attention.dense_attention`, with [members, rows, ...] tensors.

    `kept` is a dropout mask of [pairs, heads].
    """
    return _Attention.apply(
        pairs, _NO_DROPOUT if kept is None else kept, queries, keys_values, relative, bias
    )


def _rows(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().contiguous().flatten(0, -2).numpy() for tensor in tensors]


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, pairs: Pairs, kept: Array, *inputs: Tensor) -> Tensor:
        mixed = inputs[0].new_zeros(inputs[0].shape)
        weights = np.empty((len(pairs.keys), inputs[-1].shape[-1]), np.float32)
        _forward(*pairs, kept, weights, *_rows(*inputs, mixed))
        ctx.arrays = *pairs, kept, weights
        ctx.save_for_backward(*inputs)
        return mixed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_mixed: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        gradients = [tensor.new_zeros(tensor.shape) for tensor in inputs]
        _backward(
            *ctx.arrays,
            *_rows(*inputs[:3], grad_mixed, *gradients),
            np.empty(len(ctx.arrays[1]), np.float32),
        )
        return None, None, *gradients


# Columns are unsigned, which spares the check for negative indices that keeps a loop from vectorising.
@in_any_order
def _forward(
    offsets: Ints,
    keys: Ints,
    distances: Ints,
    kept: Array,
    weights: Array,
    queries: Array,
    keys_values: Array,
    relative: Array,
    bias: Array,
    mixed: Array,
) -> None:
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
                    score += queries[query, column] * (
                        keys_values[key, column] + relative[distance, column]
                    )
                weights[pair, head] = (score + bias[distance, head]) * scale
                largest = max(largest, weights[pair, head])
            for pair in range(start, stop):
                weights[pair, head] = np.exp(weights[pair, head] - largest)
                total += weights[pair, head]
            for pair in range(start, stop):
                weights[pair, head] /= total
                key, weight = (
                    keys[pair],
                    weights[pair, head] * kept[pair, head] if len(kept) else weights[pair, head],
                )
                for column in range(first, first + size):
                    mixed[query, column] += weight * keys_values[key, width + column]


@in_any_order
def _backward(
    offsets: Ints,
    keys: Ints,
    distances: Ints,
    kept: Array,
    weights: Array,
    queries: Array,
    keys_values: Array,
    relative: Array,
    grad_mixed: Array,
    grad_queries: Array,
    grad_keys_values: Array,
    grad_relative: Array,
    grad_bias: Array,
    grad_weights: Array,
) -> None:
    width, heads = np.uint64(queries.shape[1]), weights.shape[1]
    size = np.uint64(queries.shape[1] // heads)
    scale = np.float32(size**-0.5)
    for query in range(len(queries)):
        start, stop = offsets[query], offsets[query + 1]
        for head in range(heads):
            first, mean = np.uint64(head) * size, np.float32(0)
            for pair in range(start, stop):
                key, factor, grad_weight = (
                    keys[pair],
                    kept[pair, head] if len(kept) else np.float32(1),
                    np.float32(0),
                )
                weight = weights[pair, head] * factor
                for column in range(first, first + size):
                    grad_weight += grad_mixed[query, column] * keys_values[key, width + column]
                    grad_keys_values[key, width + column] += weight * grad_mixed[query, column]
                grad_weights[pair] = grad_weight * factor
                mean += grad_weight * weight
            for pair in range(start, stop):
                key, distance = keys[pair], distances[pair]
                grad_score = weights[pair, head] * (grad_weights[pair] - mean) * scale
                grad_bias[distance, head] += grad_score
                for column in range(first, first + size):
                    grad_queries[query, column] += grad_score * (
                        keys_values[key, column] + relative[distance, column]
                    )
                for column in range(first, first + size):
                    grad_key = grad_score * queries[query, column]
                    grad_keys_values[key, column] += grad_key
                    grad_relative[distance, column] += grad_key
