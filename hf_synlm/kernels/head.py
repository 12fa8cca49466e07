"""A language model's output layer, or head, together with its loss.

A target's cost is its surprisal in nats. A member is one of the models that run as a group.

The logits of a batch are far larger than a CPU's cache. So there, `COLUMNS` tokens at a time go
from their hidden states to their costs and gradients, and the logits are never stored. That kernel
needs a narrow model in float32, on one thread of an x86 CPU. Anything else is left to torch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, subroutine_in_any_order, vectorised
from hf_synlm.kernels.exponentials import exponentiate
from hf_synlm.kernels.grouped import target_nats
from hf_synlm.kernels.products import product
from hf_synlm.kernels.tiles import COLUMNS, multiply, packed, scratch, suits_tiles, transpose


def head_nats(hidden: Tensor, table: Tensor, bias: Tensor | None, targets: Tensor) -> Tensor:
    """Compute the cost of each target under softmax(hidden @ table.T + bias).

    Args:
        hidden: [members, rows, width] hidden states.
        table: [members, vocabulary, width] output embeddings.
        bias: [members, vocabulary], or None for no bias.
        targets: [members, rows] token ids.

    Returns:
        [members, rows] costs in nats. A target of `IGNORED` (-100) costs 0.
    """
    if not suits_tiles(hidden, hidden.shape[2]):
        return target_nats(product(hidden, table.mT, bias), targets)
    if targets.numel() and targets.max() >= table.shape[1]:
        raise IndexError(f"the target {targets.max()} is outside a vocabulary of {table.shape[1]}")
    bias = table.new_zeros(table.shape[:2]) if bias is None else bias
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (hidden, table, bias)):
        return _Head.apply(hidden, table, bias, targets)
    return _run(hidden, table, bias, targets, None)[0]


class _Head(torch.autograd.Function):
    """The fused head, with its gradients.

    A loss nearly always weighs all tokens alike. So `forward` also computes the gradients of the
    costs' sum, and `backward` need only scale them. With other weights it runs the kernel again.
    """

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, table: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        ones = hidden.new_ones(targets.shape)
        nats, *gradients = _run(hidden, table, bias, targets, ones, ctx.needs_input_grad[2])
        ctx.save_for_backward(hidden, table, bias, targets, *gradients)
        return nats

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_nats: Tensor) -> tuple[Tensor | None, ...]:
        hidden, table, bias, targets, grad_hidden, grad_table, grad_bias = ctx.saved_tensors
        scale = grad_nats[:, :1]  # [members, 1] the weight of each member's first token
        if scale.numel() and (grad_nats == scale).all():
            of_matrices = scale[..., None]
            return grad_hidden * of_matrices, grad_table * of_matrices, grad_bias * scale, None
        _, *gradients = _run(hidden, table, bias, targets, grad_nats, ctx.needs_input_grad[2])
        return *gradients, None


def _run(
    hidden: Tensor,
    table: Tensor,
    bias: Tensor,
    targets: Tensor,
    grad_nats: Tensor | None,
    learns_bias: bool = False,
) -> list[Tensor]:
    """Return the costs, and the gradients of `hidden`, `table` and `bias`.

    `grad_nats` is the gradient of the loss with respect to the costs. If it is None, the three
    gradients are not computed, and have no rows. Without `learns_bias`, that of `bias` stays 0.
    """
    nats = hidden.new_empty(targets.shape)
    learns = grad_nats is not None
    grad_hidden, grad_table, grad_bias = (
        torch.empty(len(like), like.shape[1] if learns else 0, *like.shape[2:], dtype=like.dtype)
        for like in (hidden, table, bias)
    )
    results = [nats, grad_hidden, grad_table.zero_(), grad_bias.zero_()]
    grad_or_placeholder = nats if grad_nats is None else grad_nats  # the kernel needs an array
    arguments = [hidden, table, bias, targets.long(), grad_or_placeholder]
    width, vocabulary = hidden.shape[2], table.shape[1]
    work = scratch(width, COLUMNS), scratch(COLUMNS, width), scratch(vocabulary + 3, COLUMNS)
    for member in range(len(hidden)):
        # The results are contiguous, so their arrays share their memory and the kernel fills them.
        _costs(*(packed(tensor[member]) for tensor in arguments + results), learns_bias, *work)
    return results


@vectorised
def _costs(
    hidden: Array,
    table: Array,
    bias: Array,
    targets: Array,
    grad_nats: Array,
    nats: Array,
    grad_hidden: Array,
    grad_table: Array,
    grad_bias: Array,
    learns_bias: bool,
    transposed: Array,
    scaled: Array,
    work: Array,
) -> None:
    """Compute one member's costs and gradients, for `COLUMNS` tokens at a time.

    The arrays are those of `head_nats`, without the axis of members. The last three are working
    memory: `transposed` is [width, COLUMNS], `scaled` is [COLUMNS, width], and `work` is
    [vocabulary + 3, COLUMNS]: the logits, and three rows that are named below. Tokens lie along the
    columns, so that the softmax takes the same steps for all of them.
    """
    width = hidden.shape[1]
    exps, largest, totals, scales = work[:-3], work[-3], work[-2], work[-1]
    for start in range(0, len(hidden), COLUMNS):
        count = min(COLUMNS, len(hidden) - start)
        transpose(transposed, hidden[start : start + count])
        # Until `exponentiate`, `exps` holds the logits, and `nats` the logit of each target.
        multiply(exps, table, transposed, False)  # False replaces `exps`; True would add to it
        for word in range(len(table)):
            word_bias = bias[word]
            for token in range(exps.shape[1]):
                exps[word, token] += word_bias
        for token in range(count):
            target = targets[start + token]
            nats[start + token] = exps[target, token] if target >= 0 else 0
        # Each token gets its `largest` logit, exp(logit - largest) in `exps`, and their total.
        exponentiate(exps, largest, totals)
        for token in range(count):
            if targets[start + token] >= 0:
                nats[start + token] = largest[token] - nats[start + token] + np.log(totals[token])
        if not len(grad_table):  # no gradients are wanted
            continue
        # The logits' gradient is the softmax, less 1 at the target. The exponentials are not
        # divided by their totals, since it is less work to scale what they are multiplied with.
        for token in range(len(scales)):
            scales[token] = 0
        for token in range(count):
            if targets[start + token] >= 0:
                exps[targets[start + token], token] -= totals[token]
                scales[token] = grad_nats[start + token] / totals[token]
            for unit in range(width):
                scaled[token, unit] = scales[token] * hidden[start + token, unit]
        multiply(grad_table, exps[:, :count], scaled, True)
        multiply(grad_hidden[start : start + count], exps[:, :count].T, table, False)
        for token in range(count):
            for unit in range(width):
                grad_hidden[start + token, unit] *= scales[token]
        if learns_bias:
            _add_weighted(grad_bias, exps, scales)


@subroutine_in_any_order
def _add_weighted(sums: Array, exps: Array, scales: Array) -> None:
    """Add the product `exps @ scales` to `sums`."""
    for word in range(len(exps)):
        total = np.float32(0)
        for token in range(COLUMNS):
            total += exps[word, token] * scales[token]
        sums[word] += total
