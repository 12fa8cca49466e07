"""A narrow layer on a CPU, as one call a member: its products are too small to repay a call to BLAS at each level."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, vectorised
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.kernels.recurrence.numba_cells import advance_level, arrays_of, linked, retreat_level
from hf_synlm.kernels.tiles import multiply, packed, scratch


class TiledLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, reading: Tensor, bias: Tensor, carrying: Tensor, levels: Levels) -> Tensor:
        members, width, hidden_size = carrying.shape
        is_lstm = width != hidden_size
        gates = inputs.new_empty(members, inputs.shape[1], width)
        output = gates.new_empty(*gates.shape[:2], hidden_size) if is_lstm else gates
        hiddens = gates.new_zeros(members, sum(levels.sizes), hidden_size)
        memories = torch.zeros_like(hiddens) if is_lstm else None
        given = map(packed, (inputs, reading.mT, bias, carrying.mT))
        _forward(*given, *arrays_of(gates, output, hiddens, memories), *linked(levels.links), _sizes(levels))
        ctx.levels = levels
        ctx.save_for_backward(inputs, reading, carrying, gates, hiddens, memories)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, to_output: Tensor) -> tuple[Tensor | None, ...]:
        *given, memories = ctx.saved_tensors
        inputs, reading, carrying = given[:3]
        results = [
            inputs.new_empty(shape) for shape in (inputs.shape, reading.shape, reading.shape[:2], carrying.shape)
        ]
        arrays = *map(packed, (*given, to_output)), *arrays_of(memories, *results)
        _backward(*arrays, *linked(ctx.levels.links), _sizes(ctx.levels))
        return *results, None


def _sizes(levels: Levels) -> Array:
    return np.array([*levels.sizes, 0], np.int64)


@vectorised
def _forward(
    inputs: Array, reading: Array, bias: Array, carrying: Array, gates: Array, output: Array, hiddens: Array,
    memories: Array, first_row: Array, next_row: Array, slots: Array, sizes: Array,
) -> None:  # fmt: skip
    carried = scratch(1, sizes.max(), gates.shape[2])
    spare = np.empty((2, hiddens.shape[2]), np.float32)
    for member in range(len(inputs)):
        own, start = slice(member, member + 1), 0
        multiply(gates[member], inputs[member], reading[member], False)
        for level in range(len(sizes) - 1):
            size = sizes[level]
            if level:
                multiply(carried[0, :size], hiddens[member, start : start + size], carrying[member], False)
            advance_level(
                gates[own], bias[own], carried[: min(level, 1)], output[own], hiddens[own], memories[own],
                first_row[own], next_row[own], slots[own], start, size, sizes[level + 1], spare,
            )  # fmt: skip
            start += size


@vectorised
def _backward(
    inputs: Array, reading: Array, carrying: Array, gates: Array, hiddens: Array, to_output: Array, memories: Array,
    to_inputs: Array, to_reading: Array, to_bias: Array, to_carrying: Array,
    first_row: Array, next_row: Array, slots: Array, sizes: Array,
) -> None:  # fmt: skip
    to_gates = scratch(1, gates.shape[1], gates.shape[2])
    to_carried = scratch(1, hiddens.shape[1], gates.shape[2]) if len(slots) else to_gates
    to_hidden = scratch(1, sizes.max(), hiddens.shape[2])
    to_memory, to_next_memory = np.empty_like(to_hidden), np.empty_like(to_hidden)
    sums, spare = np.empty(gates.shape[2]), np.empty((2, hiddens.shape[2]), np.float32)
    for member in range(len(inputs)):
        own, start = slice(member, member + 1), hiddens.shape[1]
        sums[:] = 0
        for level in range(len(sizes) - 2, -1, -1):
            size = sizes[level]
            start -= size
            retreat_level(
                gates[own], memories[own], to_output[own], to_hidden, to_next_memory, to_gates, to_carried, to_memory,
                first_row[own], next_row[own], slots[own], start, size, sizes[level + 1], spare,
            )  # fmt: skip
            to_memory, to_next_memory = to_next_memory, to_memory
            if level:
                multiply(to_hidden[0, :size], to_carried[0, start : start + size], carrying[member], False)
            for slot in range(start, start + size):
                for unit in range(len(sums)):
                    sums[unit] += to_carried[0, slot, unit]
        for unit in range(len(sums)):
            to_bias[member, unit] = sums[unit]
        multiply(to_carrying[member], to_carried[0, sizes[0] :].T, hiddens[member, sizes[0] :], False)
        multiply(to_reading[member], to_gates[0].T, inputs[member], False)
        multiply(to_inputs[member], to_gates[0], reading[member], False)
