"""The cost of targets under a softmax over the vocabulary.

The logits of a batch are far larger than the cache. On a CPU, a few dozen tokens at a time go from their hidden
states to their costs and gradients, and the logits are never stored.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, in_any_order, vectorised
from hf_synlm.kernels.exponentials import exponentiate
from hf_synlm.kernels.grouped import target_nats
from hf_synlm.kernels.products import product
from hf_synlm.kernels.tiles import COLUMNS, multiply, packed, scratch, suits_tiles, transpose


def head_nats(hidden: Tensor, table: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
    """[members, rows, width], [members, vocabulary, width] and [members, vocabulary]. Ignored targets are free."""
    if not suits_tiles(hidden, hidden.shape[2]):
        return target_nats(product(hidden, table.mT, bias), targets)
    if targets.numel() and targets.max() >= table.shape[1]:
        raise IndexError(f"the target {targets.max()} is outside a vocabulary of {table.shape[1]}")
    bias = table.new_zeros(table.shape[:2]) if bias is None else bias
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (hidden, table, bias)):
        return _Head.apply(hidden, table, bias, targets)
    return _run(hidden, table, bias, targets, None)[0]


class _Head(torch.autograd.Function):
    """A loss nearly always weighs a member's tokens alike, so the gradients of their sum are taken at once."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, table: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        nats, *gradients = _run(hidden, table, bias, targets, hidden.new_ones(targets.shape), ctx.needs_input_grad[2])
        ctx.save_for_backward(hidden, table, bias, targets, *gradients)
        return nats

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, to_nats: Tensor) -> tuple[Tensor | None, ...]:
        hidden, table, bias, targets, to_hidden, to_table, to_bias = ctx.saved_tensors
        scale = to_nats[:, :1]
        if scale.numel() and (to_nats == scale).all():
            return to_hidden * scale[..., None], to_table * scale[..., None], to_bias * scale, None
        return *_run(hidden, table, bias, targets, to_nats, ctx.needs_input_grad[2])[1:], None


def _run(
    hidden: Tensor, table: Tensor, bias: Tensor, targets: Tensor, to_nats: Tensor | None, learns_bias: bool = False
) -> list[Tensor]:
    """The costs and, given their gradient, those of the first three arguments."""
    nats, learns = hidden.new_empty(targets.shape), to_nats is not None
    to_hidden, to_table, to_bias = (
        torch.empty(len(like), like.shape[1] * learns, *like.shape[2:], dtype=like.dtype)
        for like in (hidden, table, bias)
    )
    results = [nats, to_hidden, to_table.zero_(), to_bias.zero_()]
    given = [hidden, table, bias, targets.long(), nats if to_nats is None else to_nats]
    for member in range(len(hidden)):
        _costs(*(packed(tensor[member]) for tensor in given + results), learns_bias)
    return results


@vectorised
def _costs(
    hidden: Array, table: Array, bias: Array, targets: Array, to_nats: Array,
    nats: Array, to_hidden: Array, to_table: Array, to_bias: Array, learns_bias: bool,
) -> None:  # fmt: skip
    """Tokens lie along the columns of `shares`, so that the softmax is the same steps for all of them."""
    width = hidden.shape[1]
    across, scaled = scratch(1, width, COLUMNS)[0], scratch(1, COLUMNS, width)[0]
    shares = scratch(1, len(table), COLUMNS)[0]
    largest, totals = np.empty(COLUMNS, np.float32), np.empty(COLUMNS, np.float32)
    scales = np.empty(COLUMNS, np.float32)
    for start in range(0, len(hidden), COLUMNS):
        count = min(COLUMNS, len(hidden) - start)
        transpose(across, hidden[start : start + count])
        multiply(shares, table, across, False)
        for word in range(len(table)):
            own = bias[word]
            for token in range(shares.shape[1]):
                shares[word, token] += own
        for token in range(count):
            target = targets[start + token]
            nats[start + token] = shares[target, token] if target >= 0 else 0
        exponentiate(shares, largest, totals)
        for token in range(count):
            if targets[start + token] >= 0:
                nats[start + token] = largest[token] - nats[start + token] + np.log(totals[token])
        if not len(to_table):
            continue
        # The shares stay unnormalised: it is less work to scale what they are multiplied with.
        scales[:] = 0
        for token in range(count):
            if targets[start + token] >= 0:
                shares[targets[start + token], token] -= totals[token]
                scales[token] = to_nats[start + token] / totals[token]
            for unit in range(width):
                scaled[token, unit] = scales[token] * hidden[start + token, unit]
        multiply(to_table, shares[:, :count], scaled, True)
        multiply(to_hidden[start : start + count], shares[:, :count].T, table, False)
        for token in range(count):
            for unit in range(width):
                to_hidden[start + token, unit] *= scales[token]
        if learns_bias:
            _add_weighted(to_bias, shares, scales)


@in_any_order
def _add_weighted(sums: Array, shares: Array, scales: Array) -> None:
    for word in range(len(shares)):
        total = np.float32(0)
        for token in range(COLUMNS):
            total += shares[word, token] * scales[token]
        sums[word] += total
