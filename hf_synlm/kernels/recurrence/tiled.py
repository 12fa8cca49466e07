"""A narrow recurrent layer on a CPU, with all its levels in one Numba kernel.

Its matrix products are too small to repay a call to BLAS at each level.

A row is one input to the layer, a slot is a stored state, and a level is the slots of one time step
or one depth of a stack. A row continues a slot of one level, and may fill a slot of the next. Links
say which slots those are, in the arrays `first_row`, `next_row` and `slots`. Without links, row i
continues slot i. A memory is an LSTM's cell state.

`numba_cells.forward_level` gives the arrays' shapes. The last argument of `multiply` is always
False here, so each product replaces what its first argument held.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, vectorised
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.kernels.recurrence.numba_cells import (
    arrays_of,
    backward_level,
    forward_level,
    link_arrays,
    spare_rows,
)
from hf_synlm.kernels.tiles import multiply, packed, scratch


class TiledLayer(torch.autograd.Function):
    """One LSTM or plain RNN layer, for the tensors and widths that `tiles.suits_tiles` accepts."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weight_ih: Tensor, bias: Tensor, weight_hh: Tensor, levels: Levels
    ) -> Tensor:
        """Compute the [members, rows, hidden] hidden states.

        Args:
            ctx: Where autograd keeps what `backward` needs.
            inputs: [members, rows, in].
            weight_ih: [members, gates, in].
            bias: [members, gates].
            weight_hh: [members, gates, hidden].
            levels: Which state each row continues.
        """
        members, gate_count, hidden_size = weight_hh.shape
        # An LSTM has four gates for each unit. A plain RNN has one, which is also its output.
        is_lstm = gate_count != hidden_size
        gates = inputs.new_empty(members, inputs.shape[1], gate_count)
        output = gates.new_empty(*gates.shape[:2], hidden_size) if is_lstm else gates
        # `output` has each row's new hidden state, and `hiddens` has the one in each slot.
        hiddens = gates.new_zeros(members, sum(levels.sizes), hidden_size)
        memories = torch.zeros_like(hiddens) if is_lstm else None
        # Numba takes only arrays. Those of `arrays_of` share the tensors' memory; None is empty.
        carried = scratch(1, max(levels.sizes), gate_count)
        _forward(
            *map(packed, (inputs, weight_ih.mT, bias, weight_hh.mT)),
            *arrays_of(gates, output, hiddens, memories),
            *link_arrays(levels.links),  # first_row, next_row and slots
            _sizes(levels),
            carried,
            spare_rows(hiddens),
        )
        ctx.levels = levels
        ctx.save_for_backward(inputs, weight_ih, weight_hh, gates, hiddens, memories)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        """Return the gradient of each argument of `forward`, from `ctx` and `grad_output`."""
        inputs, weight_ih, weight_hh, gates, hiddens, memories = ctx.saved_tensors
        grad_inputs = inputs.new_empty(inputs.shape)
        grad_weight_ih = inputs.new_empty(weight_ih.shape)
        grad_bias = inputs.new_empty(weight_ih.shape[:2])
        grad_weight_hh = inputs.new_empty(weight_hh.shape)
        levels = ctx.levels
        grad_gates = scratch(1, *gates.shape[1:])
        grad_carried = grad_gates  # without links, a slot has one row and there is nothing to sum
        if levels.links is not None:
            grad_carried = scratch(1, hiddens.shape[1], gates.shape[2])
        grad_states = scratch(3, 1, max(levels.sizes), hiddens.shape[2])
        bias_sums = np.zeros((len(inputs), gates.shape[2]))
        _backward(
            *map(packed, (inputs, weight_ih, weight_hh, gates, hiddens, grad_output)),
            *arrays_of(memories, grad_inputs, grad_weight_ih, grad_bias, grad_weight_hh),
            *link_arrays(levels.links),  # first_row, next_row and slots
            _sizes(levels),
            grad_gates,
            grad_carried,
            grad_states,
            bias_sums,
            spare_rows(hiddens),
        )
        return grad_inputs, grad_weight_ih, grad_bias, grad_weight_hh, None


def _sizes(levels: Levels) -> Array:
    """Return the levels' sizes, and then a 0 for the level that follows the last."""
    return np.array([*levels.sizes, 0], np.int64)


@vectorised
def _forward(
    inputs: Array,
    weight_ih: Array,
    bias: Array,
    weight_hh: Array,
    gates: Array,
    output: Array,
    hiddens: Array,
    memories: Array,
    first_row: Array,
    next_row: Array,
    slots: Array,
    sizes: Array,
    carried: Array,
    spare: Array,
) -> None:
    """Run one member after another through all levels. The two weights come transposed.

    `carried` and `spare` are working memory. The first holds a level's states times `weight_hh`,
    and the second takes the memory of a row that fills no slot.
    """
    for member in range(len(inputs)):
        one = slice(member, member + 1)  # the cells take a group, so give them a group of one
        start = 0
        multiply(gates[member], inputs[member], weight_ih[member], False)
        for level in range(len(sizes) - 1):
            size = sizes[level]
            # The first level's states are 0 and carry nothing, which an empty array tells the cell.
            carried_or_empty = carried[:1] if level else carried[:0]
            if level:
                previous = hiddens[member, start : start + size]
                multiply(carried[0, :size], previous, weight_hh[member], False)
            forward_level(
                gates[one],
                bias[one],
                carried_or_empty,
                output[one],
                hiddens[one],
                memories[one],
                first_row[one],
                next_row[one],
                slots[one],
                start,
                size,
                sizes[level + 1],
                spare,
            )
            start += size


@vectorised
def _backward(
    inputs: Array,
    weight_ih: Array,
    weight_hh: Array,
    gates: Array,
    hiddens: Array,
    grad_output: Array,
    memories: Array,
    grad_inputs: Array,
    grad_weight_ih: Array,
    grad_bias: Array,
    grad_weight_hh: Array,
    first_row: Array,
    next_row: Array,
    slots: Array,
    sizes: Array,
    grad_gates: Array,
    grad_carried: Array,
    grad_states: Array,
    bias_sums: Array,
    spare: Array,
) -> None:
    """Compute one member's gradients after another's, from the last level to the first.

    The last five arrays are working memory. `grad_gates` is the gradient of each row's gates, and
    `grad_carried` is its sum over the rows that continue each slot. `grad_states` has three arrays:
    the gradients of the next level's hidden states, this level's memories, and the next level's
    memories. `bias_sums` sums the bias's gradient in float64.
    """
    grad_hidden, grad_memory, grad_next_memory = grad_states[0], grad_states[1], grad_states[2]
    for member in range(len(inputs)):
        one = slice(member, member + 1)
        start = hiddens.shape[1]
        sums = bias_sums[member]
        for level in range(len(sizes) - 2, -1, -1):
            size = sizes[level]
            start -= size
            backward_level(
                gates[one],
                memories[one],
                grad_output[one],
                grad_hidden,
                grad_next_memory,
                grad_gates,
                grad_carried,
                grad_memory,
                first_row[one],
                next_row[one],
                slots[one],
                start,
                size,
                sizes[level + 1],
                spare,
            )
            # This level is the next level of the coming pass, so the two arrays change roles.
            grad_memory, grad_next_memory = grad_next_memory, grad_memory
            if level:
                grad_level = grad_carried[0, start : start + size]
                multiply(grad_hidden[0, :size], grad_level, weight_hh[member], False)
            for slot in range(start, start + size):
                for unit in range(len(sums)):
                    sums[unit] += grad_carried[0, slot, unit]
        for unit in range(len(sums)):
            grad_bias[member, unit] = sums[unit]
        first = sizes[0]  # the first level's states are 0, and add nothing
        multiply(grad_weight_hh[member], grad_carried[0, first:].T, hiddens[member, first:], False)
        multiply(grad_weight_ih[member], grad_gates[0].T, inputs[member], False)
        multiply(grad_inputs[member], grad_gates[0], weight_ih[member], False)
