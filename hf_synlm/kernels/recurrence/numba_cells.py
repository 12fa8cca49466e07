"""`plain_cells` for float32 on a CPU, in one pass over each row while it is in the cache."""

import numpy as np
from torch import Tensor

from hf_synlm.arrays import Array, uncounted
from hf_synlm.kernels.exponentials import sigmoid, tanh
from hf_synlm.kernels.recurrence.levels import Level, Links

_ONE = np.float32(1)
# Stand-ins for what a layer or level lacks, so that each kernel is compiled once.
_NO_VALUES, _NO_LINKS = np.empty((0, 0, 0), np.float32), (np.empty((0, 0), np.int32),) * 3


def advance(
    gates: Tensor,
    bias: Tensor,
    carried: Tensor | None,
    output: Tensor,
    hiddens: Tensor,
    memories: Tensor | None,
    links: Links | None,
    level: Level,
) -> None:
    advance_level(
        *arrays_of(gates, bias, carried, output, hiddens, memories), *linked(links), *level, spare_rows(hiddens)
    )


def retreat(
    gates: Tensor,
    memories: Tensor | None,
    to_output: Tensor,
    to_next_hidden: Tensor | None,
    to_next_memory: Tensor | None,
    to_gates: Tensor,
    to_carried: Tensor,
    links: Links | None,
    level: Level,
) -> Tensor | None:
    to_memory = None if memories is None else memories.new_empty(len(gates), level.size, memories.shape[2])
    arrays = arrays_of(gates, memories, to_output, to_next_hidden, to_next_memory, to_gates, to_carried, to_memory)
    retreat_level(*arrays, *linked(links), *level, spare_rows(to_output))
    return to_memory


def spare_rows(like: Tensor) -> Array:
    return np.empty((2, like.shape[2]), np.float32)


def arrays_of(*tensors: Tensor | None) -> list[Array]:
    return [_NO_VALUES if tensor is None else tensor.numpy() for tensor in tensors]


def linked(links: Links | None) -> tuple[Array, ...]:
    return _NO_LINKS if links is None else tuple(link.numpy() for link in links)


@uncounted
def _add(total: Array, values: Array) -> None:
    for unit in range(len(total)):
        total[unit] += values[unit]


@uncounted
def _clear(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = 0


@uncounted
def squash(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = tanh(values[unit])


@uncounted
def _open(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = sigmoid(values[unit])


@uncounted
def lstm(gates: Array, memory: Array, hidden: Array, new_memory: Array) -> None:
    size = len(hidden)
    write, keep, content, show = gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]
    _open(gates[: 2 * size])
    squash(content)
    _open(show)
    for unit in range(size):
        cell = keep[unit] * memory[unit] + write[unit] * content[unit]
        new_memory[unit], hidden[unit] = cell, show[unit] * tanh(cell)


@uncounted
def _lstm_gradients(gates: Array, memory: Array, to_hidden: Array, to_cell: Array, to_gates: Array) -> None:
    """`to_cell` comes as the gradient of the new memory, and leaves as that of the old."""
    size = len(memory)
    write, keep, content, show = gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]
    to_keep, to_content, to_show = to_gates[size:], to_gates[2 * size :], to_gates[3 * size :]
    # A loop over too many arrays is not vectorised, since each pair must be checked for overlap.
    for unit in range(size):
        squashed = tanh(keep[unit] * memory[unit] + write[unit] * content[unit])
        shown = to_hidden[unit] * show[unit]
        to_show[unit] = shown * squashed * (_ONE - show[unit])
        to_cell[unit] += shown * (_ONE - squashed * squashed)
    for unit in range(size):
        written = to_cell[unit] * write[unit]
        to_gates[unit] = written * content[unit] * (_ONE - write[unit])
        to_content[unit] = written * (_ONE - content[unit] * content[unit])
    for unit in range(size):
        to_cell[unit] *= keep[unit]
        to_keep[unit] = to_cell[unit] * memory[unit] * (_ONE - keep[unit])


@uncounted
def advance_level(
    gates: Array, bias: Array, carried: Array, output: Array, hiddens: Array, memories: Array,
    first_row: Array, next_row: Array, slots: Array, start: int, size: int, following: int, spare: Array,
) -> None:  # fmt: skip
    is_linked, width = len(slots) > 0, output.shape[2]
    for member in range(len(gates)):
        for place in range(size):
            row = first_row[member, start + place] if is_linked else start + place
            while row >= 0:
                slot = slots[member, row] if is_linked else row + size if place < following else -1
                for unit in range(gates.shape[2]):
                    gates[member, row, unit] += bias[member, unit]
                for unit in range(carried.shape[2] if len(carried) else 0):
                    gates[member, row, unit] += carried[member, place, unit]
                if len(memories):
                    new_memory = memories[member, slot] if slot >= 0 else spare[0]
                    lstm(gates[member, row], memories[member, start + place], output[member, row], new_memory)
                else:
                    for unit in range(width):
                        gates[member, row, unit] = tanh(gates[member, row, unit])
                for unit in range(width if slot >= 0 else 0):
                    hiddens[member, slot, unit] = output[member, row, unit]
                row = next_row[member, row] if is_linked else -1


@uncounted
def retreat_level(
    gates: Array, memories: Array, to_output: Array, to_next_hidden: Array, to_next_memory: Array, to_gates: Array,
    to_carried: Array, to_memory: Array, first_row: Array, next_row: Array, slots: Array,
    start: int, size: int, following: int, spare: Array,
) -> None:  # fmt: skip
    is_linked, stop, width = len(slots) > 0, start + size, to_output.shape[2]
    to_hidden, to_cell = spare[0], spare[1]
    for member in range(len(gates)):
        for place in range(size):
            if is_linked:
                _clear(to_carried[member, start + place])
            if len(memories):
                _clear(to_memory[member, place])
            row = first_row[member, start + place] if is_linked else start + place
            while row >= 0:
                slot = slots[member, row] if is_linked else row + size if place < following else -1
                for unit in range(width):
                    to_hidden[unit] = to_output[member, row, unit]
                for unit in range(width if slot >= 0 else 0):
                    to_hidden[unit] += to_next_hidden[member, slot - stop, unit]
                if len(memories):
                    _clear(to_cell)
                    if slot >= 0:
                        _add(to_cell, to_next_memory[member, slot - stop])
                    memory = memories[member, start + place]
                    _lstm_gradients(gates[member, row], memory, to_hidden, to_cell, to_gates[member, row])
                    _add(to_memory[member, place], to_cell)
                else:
                    for unit in range(width):
                        hidden = gates[member, row, unit]
                        to_gates[member, row, unit] = to_hidden[unit] * (_ONE - hidden * hidden)
                for unit in range(gates.shape[2] if is_linked else 0):
                    to_carried[member, start + place, unit] += to_gates[member, row, unit]
                row = next_row[member, row] if is_linked else -1
