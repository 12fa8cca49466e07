"""A pre-norm sublayer as one call a member: normalise, project up, mix, project down, drop out and add.

A few hundred rows at a time go through all of it while they are in the cache. The inner width is cut into panels of
`COLUMNS` units that do not meet: a head, with its query, key and value as three parts, or a slice of the feed-forward
units. Only the projections up are kept for the backward pass, which computes the rest again.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, subroutine, vectorised
from hf_synlm.kernels.tiles import COLUMNS, multiply, packed, scratch
from hf_synlm.models.transformer.kernels.mixing import (
    SPARES,
    activate,
    activate_backward,
    attend,
    attend_backward,
)
from hf_synlm.models.transformer.kernels.normalising import normalise, normalise_backward

Affine = tuple[Tensor, Tensor]  # a weight and its bias, each with a leading axis of members
_FEED_FORWARD_ROWS = 192


def attention_sublayer(
    hidden: Tensor,
    norm: Affine,
    projections: list[Affine],
    down: Affine,
    time: int,
    attention_mask: Tensor | None,
    mask: Tensor | None,
) -> Tensor:
    """Causal, in blocks of `time` rows. The projections give the queries, keys and values of heads `COLUMNS` wide."""
    up = [
        torch.stack([part.unflatten(1, (-1, COLUMNS)) for part in kind], 2)
        for kind in zip(*projections, strict=True)
    ]
    return _Sublayer.apply(
        hidden, *norm, *up, *down, _or_empty(mask, 2), _or_empty(attention_mask, 4), time
    )


def feed_forward_sublayer(
    hidden: Tensor, norm: Affine, up: Affine, down: Affine, mask: Tensor | None
) -> Tensor:
    panels = [part.unflatten(1, (-1, 1, COLUMNS)) for part in up]
    return _Sublayer.apply(
        hidden, *norm, *panels, *down, _or_empty(mask, 2), _or_empty(None, 4), _FEED_FORWARD_ROWS
    )


def _or_empty(mask: Tensor | None, axes: int) -> Array:
    return np.empty((0,) * axes, np.float32) if mask is None else packed(mask)


class _Sublayer(torch.autograd.Function):
    """`up` is [members, panels, parts, COLUMNS, width], and `step` rows go together."""

    @staticmethod
    def forward(
        ctx: Any,
        hidden: Tensor,
        gain: Tensor,
        shift: Tensor,
        up: Tensor,
        up_bias: Tensor,
        down: Tensor,
        down_bias: Tensor,
        mask: Array,
        attention_mask: Array,
        step: int,
    ) -> Tensor:
        members, rows, _ = hidden.shape
        output = hidden.new_empty(hidden.shape)
        inner = hidden.new_empty(members, -(-rows // step), *up.shape[1:3], step, COLUMNS)
        tensors = hidden, gain, shift, up.mT, up_bias, _panels(down).mT, down_bias, inner, output
        work = _working_memory(step, gain.shape[1])
        for member in range(members):
            _forward(*(packed(tensor[member]) for tensor in tensors), mask, attention_mask, *work)
        ctx.masks = mask, attention_mask
        ctx.save_for_backward(hidden, gain, shift, up, down, inner)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        hidden, gain, shift, up, down, inner = ctx.saved_tensors
        grad_hidden = hidden.new_empty(hidden.shape)
        grad_gain, grad_shift, grad_up, grad_up_bias, grad_down, grad_down_bias = sums = [
            hidden.new_zeros(shape)
            for shape in (
                gain.shape,
                gain.shape,
                up.shape,
                up.shape[:-1],
                _panels(down).mT.shape,
                gain.shape,
            )
        ]
        tensors = hidden, gain, shift, up, _panels(down), inner, grad_output, grad_hidden, *sums
        work = _working_memory(inner.shape[-2], gain.shape[1])
        for member in range(len(hidden)):
            _backward(*(packed(tensor[member]) for tensor in tensors), *ctx.masks, *work)
        return (
            grad_hidden,
            grad_gain,
            grad_shift,
            grad_up,
            grad_up_bias,
            grad_down.flatten(1, 2).mT,
            grad_down_bias,
            None,
            None,
            None,
        )


def _working_memory(rows: int, width: int) -> tuple[Array, Array, Array, Array]:
    """Four arrays as wide as the model, five as wide as a panel, those of attention, and the rows' scales."""
    return (
        scratch(4, rows, width),
        scratch(5, rows, COLUMNS),
        scratch(SPARES, max(rows, COLUMNS), COLUMNS),
        scratch(rows),
    )


def _panels(down: Tensor) -> Tensor:
    """[members, width, inner] as [members, panels, width, COLUMNS]."""
    return down.unflatten(2, (-1, COLUMNS)).transpose(1, 2)


@vectorised
def _forward(
    hidden: Array,
    gain: Array,
    shift: Array,
    up: Array,
    up_bias: Array,
    down: Array,
    down_bias: Array,
    inner: Array,
    output: Array,
    mask: Array,
    attention_mask: Array,
    wide: Array,
    narrow: Array,
    spare: Array,
    scales: Array,
) -> None:
    chunks, panels, parts, step, _ = inner.shape
    standard, normal, update, dropped, mixed = wide[0], wide[1], wide[2], wide[3], narrow[0]
    for chunk in range(chunks):
        start, count = chunk * step, min(step, len(hidden) - chunk * step)
        rows = slice(start, start + count)
        normalise(hidden[rows], gain, shift, standard, scales, normal)
        for panel in range(panels):
            projected = inner[chunk, panel]
            for part in range(parts):
                multiply(projected[part, :count], normal[:count], up[panel, part], False)
                _add_bias(projected[part, :count], up_bias[panel, part])
            if parts == 1:
                activate(projected[0, :count], mixed)
            else:
                for first in range(0, step, COLUMNS):
                    attend(first, projected, attention_mask[chunk : chunk + 1], panel, mixed, spare)
            multiply(update[:count], mixed[:count], down[panel], panel > 0)
        _add_bias(update[:count], down_bias)
        _drop(dropped, update[:count], mask[rows])
        _add(output[rows], hidden[rows], dropped)


@vectorised
def _backward(
    hidden: Array,
    gain: Array,
    shift: Array,
    up: Array,
    down: Array,
    inner: Array,
    grad_output: Array,
    grad_hidden: Array,
    grad_gain: Array,
    grad_shift: Array,
    grad_up: Array,
    grad_up_bias: Array,
    grad_down: Array,
    grad_down_bias: Array,
    mask: Array,
    attention_mask: Array,
    wide: Array,
    narrow: Array,
    spare: Array,
    scales: Array,
) -> None:
    chunks, panels, parts, step, _ = inner.shape
    standard, normal, grad_normal, grad_update = wide[0], wide[1], wide[2], wide[3]
    mixed, grad_mixed, grad_inner = narrow[0], narrow[1], narrow[2:]
    for chunk in range(chunks):
        start, count = chunk * step, min(step, len(hidden) - chunk * step)
        rows = slice(start, start + count)
        normalise(hidden[rows], gain, shift, standard, scales, normal)
        _drop(grad_update, grad_output[rows], mask[rows])
        _add_rows(grad_down_bias, grad_update[:count])
        for panel in range(panels):
            projected = inner[chunk, panel]
            multiply(grad_mixed[:count], grad_update[:count], down[panel], False)
            if parts == 1:
                activate_backward(projected[0, :count], grad_mixed, mixed, grad_inner[0])
            else:
                attend_backward(
                    projected,
                    attention_mask[chunk : chunk + 1],
                    panel,
                    grad_mixed,
                    mixed,
                    grad_inner,
                    spare,
                )
            multiply(grad_down[panel], mixed[:count].T, grad_update[:count], True)
            for part in range(parts):
                grad_part = grad_inner[part, :count]
                _add_rows(grad_up_bias[panel, part], grad_part)
                multiply(grad_up[panel, part], grad_part.T, normal[:count], True)
                multiply(grad_normal[:count], grad_part, up[panel, part], panel + part > 0)
        normalise_backward(
            grad_normal,
            gain,
            standard,
            scales,
            grad_output[rows],
            grad_hidden[rows],
            grad_gain,
            grad_shift,
        )


@subroutine
def _add_bias(rows: Array, values: Array) -> None:
    for row in range(len(rows)):
        for unit in range(rows.shape[1]):
            rows[row, unit] += values[unit]


@subroutine
def _add_rows(sums: Array, rows: Array) -> None:
    for row in range(len(rows)):
        for unit in range(len(sums)):
            sums[unit] += rows[row, unit]


@subroutine
def _add(result: Array, first: Array, second: Array) -> None:
    for row in range(len(result)):
        for unit in range(result.shape[1]):
            result[row, unit] = first[row, unit] + second[row, unit]


@subroutine
def _drop(result: Array, rows: Array, mask: Array) -> None:
    for row in range(len(rows)):
        for unit in range(rows.shape[1]):
            result[row, unit] = rows[row, unit] * (mask[row, unit] if len(mask) else np.float32(1))
