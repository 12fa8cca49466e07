"""A pre-norm sublayer as one call a member: normalise, project up, mix, project down, drop out and add.

A few hundred rows at a time go through all of it while they are in the cache. The inner width is cut into panels of
`COLUMNS` units that do not meet: a head, with its query, key and value as three parts, or a slice of the feed-forward
units. Only the projections up are kept for the backward pass, which computes the rest again.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, uncounted, vectorised
from hf_synlm.kernels.tiles import COLUMNS, multiply, packed, scratch
from hf_synlm.models.transformer.kernels.mixing import (
    SPARES,
    activate,
    attend,
    back_through_activation,
    back_through_attention,
)
from hf_synlm.models.transformer.kernels.normalising import back_through_norm, normalise

Affine = tuple[Tensor, Tensor]  # a weight and its bias, each with a leading axis of members
_FEED_FORWARD_ROWS = 192


def attention_sublayer(
    hidden: Tensor, norm: Affine, projections: list[Affine], down: Affine, time: int,
    attention_mask: Tensor | None, mask: Tensor | None,
) -> Tensor:  # fmt: skip
    """Causal, in blocks of `time` rows. The projections give the queries, keys and values of heads `COLUMNS` wide."""
    up = [torch.stack([own.unflatten(1, (-1, COLUMNS)) for own in kind], 2) for kind in zip(*projections, strict=True)]
    return _Sublayer.apply(hidden, *norm, *up, *down, _or_empty(mask, 2), _or_empty(attention_mask, 4), time)


def feed_forward_sublayer(hidden: Tensor, norm: Affine, up: Affine, down: Affine, mask: Tensor | None) -> Tensor:
    panels = [own.unflatten(1, (-1, 1, COLUMNS)) for own in up]
    return _Sublayer.apply(hidden, *norm, *panels, *down, _or_empty(mask, 2), _or_empty(None, 4), _FEED_FORWARD_ROWS)


def _or_empty(mask: Tensor | None, axes: int) -> Array:
    return np.empty((0,) * axes, np.float32) if mask is None else packed(mask)


class _Sublayer(torch.autograd.Function):
    """`up` is [members, panels, parts, COLUMNS, width], and `step` rows go together."""

    @staticmethod
    def forward(
        ctx: Any, hidden: Tensor, gain: Tensor, shift: Tensor, up: Tensor, up_bias: Tensor, down: Tensor,
        down_bias: Tensor, mask: Array, attention_mask: Array, step: int,
    ) -> Tensor:  # fmt: skip
        members, rows, _ = hidden.shape
        output = hidden.new_empty(hidden.shape)
        inner = hidden.new_empty(members, -(-rows // step), *up.shape[1:3], step, COLUMNS)
        tensors = hidden, gain, shift, up.mT, up_bias, _panels(down).mT, down_bias, inner, output
        for member in range(members):
            _forward(*(packed(tensor[member]) for tensor in tensors), mask, attention_mask)
        ctx.masks = mask, attention_mask
        ctx.save_for_backward(hidden, gain, shift, up, down, inner)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, to_output: Tensor) -> tuple[Tensor | None, ...]:
        hidden, gain, shift, up, down, inner = ctx.saved_tensors
        to_hidden = hidden.new_empty(hidden.shape)
        to_gain, to_shift, to_up, to_up_bias, to_down, to_down_bias = sums = [
            hidden.new_zeros(shape)
            for shape in (gain.shape, gain.shape, up.shape, up.shape[:-1], _panels(down).mT.shape, gain.shape)
        ]
        tensors = hidden, gain, shift, up, _panels(down), inner, to_output, to_hidden, *sums
        for member in range(len(hidden)):
            _backward(*(packed(tensor[member]) for tensor in tensors), *ctx.masks)
        return to_hidden, to_gain, to_shift, to_up, to_up_bias, to_down.flatten(1, 2).mT, to_down_bias, None, None, None


def _panels(down: Tensor) -> Tensor:
    """[members, width, inner] as [members, panels, width, COLUMNS]."""
    return down.unflatten(2, (-1, COLUMNS)).transpose(1, 2)


@vectorised
def _forward(
    hidden: Array, gain: Array, shift: Array, up: Array, up_bias: Array, down: Array, down_bias: Array,
    inner: Array, output: Array, mask: Array, attention_mask: Array,
) -> None:  # fmt: skip
    chunks, panels, parts, step, _ = inner.shape
    wide = scratch(4, step, len(gain))  # unpacked, its arrays would not be known as contiguous
    standard, normal, update, dropped = wide[0], wide[1], wide[2], wide[3]
    mixed, spare = scratch(1, step, COLUMNS)[0], scratch(SPARES, max(step, COLUMNS), COLUMNS)
    scales = np.empty(step, np.float32)
    for chunk in range(chunks):
        start, count = chunk * step, min(step, len(hidden) - chunk * step)
        rows = slice(start, start + count)
        normalise(hidden[rows], gain, shift, standard, scales, normal)
        for panel in range(panels):
            own = inner[chunk, panel]
            for part in range(parts):
                multiply(own[part, :count], normal[:count], up[panel, part], False)
                _add_bias(own[part, :count], up_bias[panel, part])
            if parts == 1:
                activate(own[0, :count], mixed)
            else:
                attend(own, attention_mask[chunk : chunk + 1], panel, mixed, spare)
            multiply(update[:count], mixed[:count], down[panel], panel > 0)
        _add_bias(update[:count], down_bias)
        _drop(dropped, update[:count], mask[rows])
        _add(output[rows], hidden[rows], dropped)


@vectorised
def _backward(
    hidden: Array, gain: Array, shift: Array, up: Array, down: Array, inner: Array, to_output: Array, to_hidden: Array,
    to_gain: Array, to_shift: Array, to_up: Array, to_up_bias: Array, to_down: Array, to_down_bias: Array,
    mask: Array, attention_mask: Array,
) -> None:  # fmt: skip
    chunks, panels, parts, step, _ = inner.shape
    wide, narrow = scratch(4, step, len(gain)), scratch(2, step, COLUMNS)
    standard, normal, to_normal, to_update, mixed, to_mixed = wide[0], wide[1], wide[2], wide[3], narrow[0], narrow[1]
    to_inner, spare = scratch(parts, step, COLUMNS), scratch(SPARES, max(step, COLUMNS), COLUMNS)
    scales = np.empty(step, np.float32)
    for chunk in range(chunks):
        start, count = chunk * step, min(step, len(hidden) - chunk * step)
        rows = slice(start, start + count)
        normalise(hidden[rows], gain, shift, standard, scales, normal)
        _drop(to_update, to_output[rows], mask[rows])
        _add_rows(to_down_bias, to_update[:count])
        for panel in range(panels):
            own = inner[chunk, panel]
            multiply(to_mixed[:count], to_update[:count], down[panel], False)
            if parts == 1:
                back_through_activation(own[0, :count], to_mixed, mixed, to_inner[0])
            else:
                back_through_attention(own, attention_mask[chunk : chunk + 1], panel, to_mixed, mixed, to_inner, spare)
            multiply(to_down[panel], mixed[:count].T, to_update[:count], True)
            for part in range(parts):
                to_part = to_inner[part, :count]
                _add_rows(to_up_bias[panel, part], to_part)
                multiply(to_up[panel, part], to_part.T, normal[:count], True)
                multiply(to_normal[:count], to_part, up[panel, part], panel + part > 0)
        back_through_norm(to_normal, gain, standard, scales, to_output[rows], to_hidden[rows], to_gain, to_shift)


@uncounted
def _add_bias(rows: Array, values: Array) -> None:
    for row in range(len(rows)):
        for unit in range(rows.shape[1]):
            rows[row, unit] += values[unit]


@uncounted
def _add_rows(sums: Array, rows: Array) -> None:
    for row in range(len(rows)):
        for unit in range(len(sums)):
            sums[unit] += rows[row, unit]


@uncounted
def _add(result: Array, first: Array, second: Array) -> None:
    for row in range(len(result)):
        for unit in range(result.shape[1]):
            result[row, unit] = first[row, unit] + second[row, unit]


@uncounted
def _drop(result: Array, rows: Array, mask: Array) -> None:
    for row in range(len(rows)):
        for unit in range(rows.shape[1]):
            result[row, unit] = rows[row, unit] * (mask[row, unit] if len(mask) else np.float32(1))
