"""The Transformer Grammar's attention over each query's own list of keys, for float32 on a CPU.

A query cannot see inside a closed phrase, so it sees only a small part of its sentence. These
kernels therefore do far less work than a masked product of all queries and keys. They compute the
same as `attention.dense_attention`, which gives the formula. A distance is a difference of depths
in the tree, and a member is one of the models that run as a group.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from hf_synlm.arrays import Ints, in_any_order

Array = NDArray[np.float32]
# The kernels take an empty mask in place of None, so that they are compiled only once.
_NO_DROPOUT = np.empty((0, 0), np.float32)


class Pairs(NamedTuple):
    """The pairs of a query and a key that it sees. Row numbers count on through all members.

    Attributes:
        offsets: Query i has the pairs from `offsets[i]` up to `offsets[i + 1]`.
        keys: Each pair's row of the keys and values.
        distances: Each pair's row of `relative` and `bias`, which `sparse_attention` describes.
    """

    offsets: Ints
    keys: Ints
    distances: Ints


def applies_to(like: Tensor) -> bool:
    """Return whether these kernels can work on tensors with the device and type of `like`."""
    return like.is_cpu and like.dtype == torch.float32


def sparse_attention(
    pairs: Pairs,
    kept: Array | None,
    queries: Tensor,
    keys_values: Tensor,
    relative: Tensor,
    bias: Tensor,
) -> Tensor:
    """Compute relative attention over the listed pairs, with gradients.

    Args:
        pairs: The keys that each query sees.
        kept: The dropout mask of the attention weights, as [pairs, heads], or None.
        queries: [members, queries, width].
        keys_values: Each key beside its value, as [members, keys, 2 * width].
        relative: What each distance adds to a key, as [members, distances, width].
        bias: What each distance adds to a score, as [members, distances, heads].

    Returns:
        Each query's weighted sum of values, in the shape of `queries`.
    """
    mask = _NO_DROPOUT if kept is None else kept
    return _Attention.apply(pairs, mask, queries, keys_values, relative, bias)


def _rows(*tensors: Tensor) -> list[Array]:
    """Return each tensor as a NumPy matrix, with its leading axes flattened into rows."""
    return [tensor.detach().contiguous().flatten(0, -2).numpy() for tensor in tensors]


class _Attention(torch.autograd.Function):
    """Connects the kernels to autograd. `inputs` are the four tensors of `sparse_attention`."""

    @staticmethod
    def forward(ctx: Any, pairs: Pairs, kept: Array, *inputs: Tensor) -> Tensor:
        queries, _, _, bias = inputs
        mixed = queries.new_zeros(queries.shape)
        weights = np.empty((len(pairs.keys), bias.shape[-1]), np.float32)
        _forward(*pairs, kept, weights, *_rows(*inputs, mixed))
        ctx.arrays = pairs, kept, weights
        ctx.save_for_backward(*inputs)
        return mixed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_mixed: Tensor) -> tuple[Tensor | None, ...]:
        pairs, kept, weights = ctx.arrays
        inputs = ctx.saved_tensors
        queries, keys_values, relative, _ = inputs
        gradients = [tensor.new_zeros(tensor.shape) for tensor in inputs]
        matrices = _rows(queries, keys_values, relative, grad_mixed, *gradients)
        grad_weights = np.empty(len(pairs.keys), np.float32)
        _backward(*pairs, kept, weights, *matrices, grad_weights)
        return None, None, *gradients


# In both kernels the columns are unsigned. That spares Numba's check for negative indices, which
# would keep the loops from being vectorised.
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
    """Fill `weights` with each pair's softmax weight, and add the weighted values to `mixed`.

    Each head has `size` columns, from `first` on. The mask `kept` also rescales what it keeps.
    """
    width, heads = np.uint64(queries.shape[1]), bias.shape[1]
    size = np.uint64(queries.shape[1] // heads)
    scale = np.float32(size**-0.5)
    for query in range(len(queries)):
        start, stop = offsets[query], offsets[query + 1]
        for head in range(heads):
            first = np.uint64(head) * size
            largest = np.float32(-np.inf)
            total = np.float32(0)
            for pair in range(start, stop):
                key, distance = keys[pair], distances[pair]
                score = np.float32(0)
                for column in range(first, first + size):
                    shifted_key = keys_values[key, column] + relative[distance, column]
                    score += queries[query, column] * shifted_key
                weights[pair, head] = (score + bias[distance, head]) * scale
                largest = max(largest, weights[pair, head])
            for pair in range(start, stop):
                weights[pair, head] = np.exp(weights[pair, head] - largest)
                total += weights[pair, head]
            for pair in range(start, stop):
                weights[pair, head] /= total
                key = keys[pair]
                weight = weights[pair, head]
                if len(kept):
                    weight *= kept[pair, head]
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
    """Add the gradients of the four inputs to their arrays. `grad_weights` is scratch space.

    Through the softmax, a score's gradient is its weight times the difference between that weight's
    gradient and the weighted `mean` of those gradients.
    """
    width, heads = np.uint64(queries.shape[1]), weights.shape[1]
    size = np.uint64(queries.shape[1] // heads)
    scale = np.float32(size**-0.5)
    for query in range(len(queries)):
        start, stop = offsets[query], offsets[query + 1]
        for head in range(heads):
            first = np.uint64(head) * size
            mean = np.float32(0)
            for pair in range(start, stop):
                key = keys[pair]
                factor = kept[pair, head] if len(kept) else np.float32(1)
                grad_weight = np.float32(0)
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
                    shifted_key = keys_values[key, column] + relative[distance, column]
                    grad_queries[query, column] += grad_score * shifted_key
                for column in range(first, first + size):
                    grad_key = grad_score * queries[query, column]
                    grad_keys_values[key, column] += grad_key
                    grad_relative[distance, column] += grad_key
