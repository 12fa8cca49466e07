"""A whole pre-norm sublayer of the Transformer, in one kernel call for each model of a group.

The sublayer normalises its input, projects it up, mixes it by attention or GELU, projects it down,
and adds it to the input. Each token is a row. A chunk of a few hundred rows goes through all those
steps while it is in the processor's cache.

The inner width is cut into panels, which are independent of each other. In attention a panel is one
head, and has three parts: its query, key and value. In the feed-forward sublayer a panel is a slice
of the units, and has one part. A panel's width is a multiple of `NARROWEST` and at most `COLUMNS`,
which suits the product `multiply(result, left, right, adds)`. With `adds`, that adds to its result.

Only the upward projections are kept for the backward pass, which computes the rest again.
The kernels take tensors as `packed` returns them, which is as contiguous NumPy arrays.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, subroutine, vectorised
from hf_synlm.kernels.tiles import COLUMNS, NARROWEST, multiply, packed, scratch
from hf_synlm.models.transformer.kernels.mixing import (
    SPARES,
    activate,
    activate_backward,
    attend,
    attend_backward,
)
from hf_synlm.models.transformer.kernels.normalising import normalise, normalise_backward
from hf_synlm.models.transformer.packing import Packing

_CHUNK_ROWS = 192
_NO_MASK = np.empty((0, 0), np.float32)


class Affine(NamedTuple):
    """A weight and its bias, each with a leading axis of members, the models of the group."""

    weight: Tensor
    bias: Tensor


class _Rows(NamedTuple):
    """What the kernels need to know of a batch's rows.

    Attributes:
        bounds: Where each chunk starts, and where the last one ends.
        mask: [rows, width]: the dropout mask of the sublayer's output, or an empty array.
        places: [rows]: each token's place in its own sequence.
        attention_mask: The flat dropout mask of attention, or an empty array.
        mask_rows: [heads, rows]: where each query's row starts in `attention_mask`.
    """

    bounds: Array
    mask: Array
    places: Array = np.empty(0, np.int64)
    attention_mask: Array = np.empty(0, np.float32)
    mask_rows: Array = np.empty((0, 0), np.int64)


def has_panels(head_width: int, inner_width: int) -> bool:
    """Return whether the kernels can cut a `head_width` and an `inner_width` into panels."""
    return head_width <= COLUMNS and head_width % NARROWEST == 0 and inner_width % NARROWEST == 0


def attention_sublayer(
    hidden: Tensor,
    norm: Affine,
    projections: list[Affine],
    down: Affine,
    packing: Packing,
    attention_mask: Tensor | None,
    mask: Tensor | None,
) -> Tensor:
    """Add causal self-attention to the hidden states.

    Args:
        hidden: [members, rows, width].
        norm: The gain and shift of the layer normalisation.
        projections: The projections that give the queries, the keys and the values.
        down: The projection of the heads' results.
        packing: The sequences that the rows belong to.
        attention_mask: The flat dropout mask of the attention weights, if there is one.
        mask: [rows, width]: the dropout mask of the sublayer's output, if there is one.

    Returns:
        The new hidden states, in the shape of the old.
    """
    by_head = (packing.heads, -1)
    up = torch.stack([part.weight.unflatten(1, by_head) for part in projections], 2)
    up_bias = torch.stack([part.bias.unflatten(1, by_head) for part in projections], 2)
    rows = _Rows(
        packing.chunks(_CHUNK_ROWS),  # A chunk has whole sequences, so it has its queries' keys.
        _NO_MASK if mask is None else packed(mask),
        packing.places,
        _NO_MASK.ravel() if attention_mask is None else packed(attention_mask),
        packing.mask_rows,
    )
    return _Sublayer.apply(hidden, *norm, up, up_bias, *down, rows)


def feed_forward_sublayer(
    hidden: Tensor, norm: Affine, up: Affine, down: Affine, mask: Tensor | None
) -> Tensor:
    """Add a feed-forward layer with GELU to the hidden states.

    Args:
        hidden: [members, rows, width].
        norm: The gain and shift of the layer normalisation.
        up: The projection to the inner width.
        down: The projection back.
        mask: [rows, width]: the dropout mask of the sublayer's output, if there is one.

    Returns:
        The new hidden states, in the shape of the old.
    """
    inner_width = up.weight.shape[1]
    panel_width = max(
        width for width in range(NARROWEST, COLUMNS + 1, NARROWEST) if inner_width % width == 0
    )
    panels = [part.unflatten(1, (-1, 1, panel_width)) for part in up]
    count = hidden.shape[1]
    bounds = np.append(np.arange(0, count, _CHUNK_ROWS), count)
    rows = _Rows(bounds, _NO_MASK if mask is None else packed(mask))
    return _Sublayer.apply(hidden, *norm, *panels, *down, rows)


class _Sublayer(torch.autograd.Function):
    """The sublayer with its gradients. `up` is [members, panels, parts, panel width, width]."""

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
        rows: _Rows,
    ) -> Tensor:
        members, count, _ = hidden.shape
        output = hidden.new_empty(hidden.shape)
        # Each chunk's projections are one contiguous array, inside this one.
        inner = hidden.new_empty(members, count * math.prod(up.shape[1:4]))
        down_panels = _panels(down, up.shape[1])
        tensors = hidden, gain, shift, up.mT, up_bias, down_panels.mT, down_bias, inner, output
        work = _working_memory(rows, up)
        for member in range(members):
            _forward(*(packed(tensor[member]) for tensor in tensors), *rows, *work)
        ctx.rows = rows
        ctx.save_for_backward(hidden, gain, shift, up, down, inner)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        hidden, gain, shift, up, down, inner = ctx.saved_tensors
        down_panels = _panels(down, up.shape[1])
        grad_hidden = hidden.new_empty(hidden.shape)
        # These are the gradients of gain, shift, up, up_bias, down and down_bias.
        shapes = gain.shape, gain.shape, up.shape, up.shape[:-1], down_panels.mT.shape, gain.shape
        sums = [hidden.new_zeros(shape) for shape in shapes]
        tensors = hidden, gain, shift, up, down_panels, inner, grad_output, grad_hidden, *sums
        work = _working_memory(ctx.rows, up)
        for member in range(len(hidden)):
            _backward(*(packed(tensor[member]) for tensor in tensors), *ctx.rows, *work)
        *others, grad_down, grad_down_bias = sums
        return grad_hidden, *others, grad_down.flatten(1, 2).mT, grad_down_bias, None


def _working_memory(rows: _Rows, up: Tensor) -> tuple[Array, Array, Array, Array]:
    """Return the kernels' arrays `wide`, `narrow`, `spare` and `scales`.

    `wide` has four matrices as wide as the model, and `narrow` five as wide as a panel. `spare` has
    the `SPARES` matrices that attention works in, and `scales` the normalisation's factor for each
    row. All have room for the longest chunk, and hold no values yet.
    """
    longest = int(np.diff(rows.bounds).max())
    panel_width, width = up.shape[3:]
    return (
        scratch(4, longest, width),
        scratch(5, longest, panel_width),
        scratch(SPARES, max(longest, COLUMNS), COLUMNS),
        scratch(longest),
    )


def _panels(down: Tensor, panels: int) -> Tensor:
    """View [members, width, inner] as [members, panels, width, panel width]."""
    return down.unflatten(2, (panels, -1)).transpose(1, 2)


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
    bounds: Array,
    mask: Array,
    places: Array,
    attention_mask: Array,
    mask_rows: Array,
    wide: Array,
    narrow: Array,
    spare: Array,
    scales: Array,
) -> None:
    """Run one member's sublayer, and write its `output` and its upward projections `inner`.

    `hidden` is [rows, width], `up` is [panels, parts, width, panel width], and `down` is
    [panels, panel width, width]. After `output` come the fields of `_Rows`, and then the arrays of
    `_working_memory`.
    """
    panels, parts, panel_width = up_bias.shape
    # `standard` is the normalised input before its gain and shift, and `normal` is that after them.
    standard, normal, update, dropped = wide[0], wide[1], wide[2], wide[3]
    mixed = narrow[0]
    for chunk in range(len(bounds) - 1):
        start, stop = bounds[chunk], bounds[chunk + 1]
        rows, count = slice(start, stop), stop - start
        of_chunk = inner[start * up_bias.size : stop * up_bias.size]
        projections = of_chunk.reshape(panels, parts, count, panel_width)
        normalise(hidden[rows], gain, shift, standard, scales, normal)
        for panel in range(panels):
            projected = projections[panel]
            for part in range(parts):
                multiply(projected[part], normal[:count], up[panel, part], False)
                _add_bias(projected[part], up_bias[panel, part])
            if parts == 1:  # the feed-forward sublayer; attention has three parts
                activate(projected[0], mixed)
            else:
                of_head = mask_rows[panel, rows]
                # Each call takes `COLUMNS` queries, from the row `first` on.
                for first in range(0, count, COLUMNS):
                    attend(first, projected, places[rows], attention_mask, of_head, mixed, spare)
            # The first panel overwrites `update`, and the others add to it.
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
    bounds: Array,
    mask: Array,
    places: Array,
    attention_mask: Array,
    mask_rows: Array,
    wide: Array,
    narrow: Array,
    spare: Array,
    scales: Array,
) -> None:
    """Write one member's `grad_hidden`, and add to the gradients of its weights.

    `up` and `down` are the transposes of those that `_forward` takes.
    """
    panels, parts, panel_width = grad_up_bias.shape
    standard, normal, grad_normal, grad_update = wide[0], wide[1], wide[2], wide[3]
    mixed, grad_mixed, grad_inner = narrow[0], narrow[1], narrow[2:]
    for chunk in range(len(bounds) - 1):
        start, stop = bounds[chunk], bounds[chunk + 1]
        rows, count = slice(start, stop), stop - start
        of_chunk = inner[start * grad_up_bias.size : stop * grad_up_bias.size]
        projections = of_chunk.reshape(panels, parts, count, panel_width)
        normalise(hidden[rows], gain, shift, standard, scales, normal)
        _drop(grad_update, grad_output[rows], mask[rows])
        _add_rows(grad_down_bias, grad_update[:count])
        for panel in range(panels):
            projected = projections[panel]
            multiply(grad_mixed[:count], grad_update[:count], down[panel], False)
            # Either branch writes `grad_inner`, and also computes `mixed` again.
            if parts == 1:  # the feed-forward sublayer; attention has three parts
                activate_backward(projected[0], grad_mixed, mixed, grad_inner[0])
            else:
                attend_backward(
                    projected,
                    places[rows],
                    attention_mask,
                    mask_rows[panel, rows],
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
        # This also adds `grad_output`, which reaches the input by the residual connection.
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
    """Add up the `rows`, and add the result to `sums`."""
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
    """Write `rows` times the dropout `mask` to `result`. An empty mask drops nothing."""
    for row in range(len(rows)):
        for unit in range(rows.shape[1]):
            result[row, unit] = rows[row, unit] * (mask[row, unit] if len(mask) else np.float32(1))
