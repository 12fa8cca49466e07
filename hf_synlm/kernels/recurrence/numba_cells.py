"""The cells of `plain_cells` for float32 on a CPU, which finish a row while it is in the cache.

A row is one input to the layer, a slot is a stored state, and a level is the slots of one time step
or one depth of a stack. A row continues a slot of one level, and may fill a slot of the next. Links
say which slots those are. Without links, row i continues slot i (see levels.py).

A memory is an LSTM's cell state. A layer without memories is a simple RNN, whose one gate is a
tanh. A member is one of the models that run as a group.
"""

import numpy as np
from torch import Tensor

from hf_synlm.arrays import Array, inlined, subroutine, vectorised
from hf_synlm.kernels.exponentials import sigmoid, tanh
from hf_synlm.kernels.recurrence.levels import Level, Links

_ONE = np.float32(1)  # a plain 1 would make Numba compute in float64
# Stand-ins for what a layer or level lacks, so that each kernel is compiled once.
_NO_VALUES = np.empty((0, 0, 0), np.float32)
_NO_LINKS = (np.empty((0, 0), np.int32),) * 3


def forward(
    gates: Tensor,
    bias: Tensor,
    carried: Tensor | None,
    output: Tensor,
    hiddens: Tensor,
    memories: Tensor | None,
    links: Links | None,
    level: Level,
) -> None:
    """Run the rows that continue one level, in one Numba kernel.

    `gates`, `bias`, `carried`, `output`, `hiddens`, `memories`, `links` and `level` are as
    `plain_cells.forward` describes them.
    """
    arrays = arrays_of(gates, bias, carried, output, hiddens, memories)
    forward_level(*arrays, *link_arrays(links), *level, spare_rows(hiddens))


def backward(
    gates: Tensor,
    memories: Tensor | None,
    grad_output: Tensor,
    grad_next_hidden: Tensor | None,
    grad_next_memory: Tensor | None,
    grad_gates: Tensor,
    grad_carried: Tensor,
    links: Links | None,
    level: Level,
) -> Tensor | None:
    """Compute the gradients of the rows that continue one level, in one Numba kernel.

    `gates`, `memories`, `grad_output`, `grad_next_hidden`, `grad_next_memory`, `grad_gates`,
    `grad_carried`, `links`, `level` and the result are as `plain_cells.backward` describes them.
    """
    grad_memory = None
    if memories is not None:
        grad_memory = memories.new_empty(len(gates), level.size, memories.shape[2])
    arrays = arrays_of(
        gates,
        memories,
        grad_output,
        grad_next_hidden,
        grad_next_memory,
        grad_gates,
        grad_carried,
        grad_memory,
    )
    backward_level(*arrays, *link_arrays(links), *level, spare_rows(grad_output))
    return grad_memory


def spare_rows(like: Tensor) -> Array:
    """Return two rows of working memory, as wide as the hidden states of the tensor `like`."""
    return np.empty((2, like.shape[2]), np.float32)


def arrays_of(*tensors: Tensor | None) -> list[Array]:
    """Return tensors as arrays that share their memory, with an empty array for None."""
    return [_NO_VALUES if tensor is None else tensor.numpy() for tensor in tensors]


def link_arrays(links: Links | None) -> tuple[Array, ...]:
    """Return the three arrays of the links, which are empty if there are no links."""
    return _NO_LINKS if links is None else tuple(link.numpy() for link in links)


@subroutine
def _add(total: Array, values: Array) -> None:
    for unit in range(len(total)):
        total[unit] += values[unit]


@subroutine
def _clear(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = 0


@subroutine
def apply_tanh(values: Array) -> None:
    """Replace each of the values by its tanh."""
    for unit in range(len(values)):
        values[unit] = tanh(values[unit])


@subroutine
def _apply_sigmoid(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = sigmoid(values[unit])


@subroutine
def lstm(gates: Array, memory: Array, hidden: Array, new_memory: Array) -> None:
    """Compute one step of an LSTM for one row.

    Args:
        gates: [4 * hidden]: the input, forget, cell and output gates. They are activated in place.
        memory: [hidden]: the cell state before the step.
        hidden: [hidden], which gets the new hidden state.
        new_memory: [hidden], which gets the new cell state.
    """
    size = len(hidden)
    input_gate, forget_gate = gates[:size], gates[size : 2 * size]
    cell_gate, output_gate = gates[2 * size : 3 * size], gates[3 * size :]
    _apply_sigmoid(gates[: 2 * size])
    apply_tanh(cell_gate)
    _apply_sigmoid(output_gate)
    for unit in range(size):
        cell = forget_gate[unit] * memory[unit] + input_gate[unit] * cell_gate[unit]
        new_memory[unit], hidden[unit] = cell, output_gate[unit] * tanh(cell)


@subroutine
def _lstm_gradients(
    gates: Array, memory: Array, grad_hidden: Array, grad_cell: Array, grad_gates: Array
) -> None:
    """Write the gradient of one row's gates, as they were before their activation.

    `grad_cell` comes in as the gradient of the new memory, and leaves as that of the old one.
    """
    size = len(memory)
    input_gate, forget_gate = gates[:size], gates[size : 2 * size]
    cell_gate, output_gate = gates[2 * size : 3 * size], gates[3 * size :]
    grad_input_gate, grad_forget_gate = grad_gates[:size], grad_gates[size : 2 * size]
    grad_cell_gate, grad_output_gate = grad_gates[2 * size : 3 * size], grad_gates[3 * size :]
    # There are three loops, since one over so many arrays would not be vectorised. A sigmoid s has
    # the derivative s (1 - s), and each `grad_` that is multiplied by (1 - s) already has the s.
    for unit in range(size):
        squashed = tanh(forget_gate[unit] * memory[unit] + input_gate[unit] * cell_gate[unit])
        grad_squashed = grad_hidden[unit] * output_gate[unit]
        grad_output_gate[unit] = grad_squashed * squashed * (_ONE - output_gate[unit])
        grad_cell[unit] += grad_squashed * (_ONE - squashed * squashed)
    for unit in range(size):
        grad_candidate = grad_cell[unit] * input_gate[unit]  # of the activated cell gate
        grad_input_gate[unit] = grad_candidate * cell_gate[unit] * (_ONE - input_gate[unit])
        grad_cell_gate[unit] = grad_candidate * (_ONE - cell_gate[unit] * cell_gate[unit])
    for unit in range(size):
        grad_cell[unit] *= forget_gate[unit]
        grad_forget_gate[unit] = grad_cell[unit] * memory[unit] * (_ONE - forget_gate[unit])


@inlined
def _slot_filled_by(slots: Array, member: int, row: int, size: int, is_continued: bool) -> int:
    """Return the slot that gets a row's new state, or -1 if no later row needs that state.

    `slots` is [members, rows], or empty without links. In that case the other two arguments
    decide: the `size` of the row's level, and whether its sequence goes on into the next.
    """
    if len(slots):
        return slots[member, row]
    # A sequence has the same place in every level that it reaches, so its next slot is `size` on.
    return row + size if is_continued else -1


@vectorised
def forward_level(
    gates: Array,
    bias: Array,
    carried: Array,
    output: Array,
    hiddens: Array,
    memories: Array,
    first_row: Array,
    next_row: Array,
    slots: Array,
    start: int,
    size: int,
    following: int,
    spare: Array,
) -> None:
    """Do the work of `forward` on arrays, of which an empty one stands for None.

    Args:
        gates: [members, rows, gates]: the inputs times their weights. They are activated in place.
        bias: [members, gates].
        carried: [members, size, gates]: the level's hidden states times their weights. It is empty
            for the first level, whose states are 0.
        output: [members, rows, hidden], which gets the rows' hidden states.
        hiddens: [members, slots, hidden]: the hidden states of all slots.
        memories: [members, slots, hidden]: their memories.
        first_row: [members, slots]: a row that continues each slot, or -1.
        next_row: [members, rows]: the next row that continues the same slot, or -1.
        slots: [members, rows]: the slot that each row fills, or -1.
        start: The level's first slot.
        size: The number of its slots.
        following: The number of the next level's slots. Without links the longest sequences come
            first, so the first `following` of them go on.
        spare: [2, hidden], which takes the memory of a row that fills no slot.
    """
    is_linked, width = len(slots) > 0, output.shape[2]
    for member in range(len(gates)):
        for place in range(size):
            row = first_row[member, start + place] if is_linked else start + place
            while row >= 0:
                slot = _slot_filled_by(slots, member, row, size, place < following)
                for unit in range(gates.shape[2]):
                    gates[member, row, unit] += bias[member, unit]
                if len(carried):
                    for unit in range(carried.shape[2]):
                        gates[member, row, unit] += carried[member, place, unit]
                if len(memories):
                    new_memory = memories[member, slot] if slot >= 0 else spare[0]
                    lstm(
                        gates[member, row],
                        memories[member, start + place],
                        output[member, row],
                        new_memory,
                    )
                else:  # `output` is `gates` here
                    for unit in range(width):
                        gates[member, row, unit] = tanh(gates[member, row, unit])
                if slot >= 0:
                    for unit in range(width):
                        hiddens[member, slot, unit] = output[member, row, unit]
                row = next_row[member, row] if is_linked else -1


@vectorised
def backward_level(
    gates: Array,
    memories: Array,
    grad_output: Array,
    grad_next_hidden: Array,
    grad_next_memory: Array,
    grad_gates: Array,
    grad_carried: Array,
    grad_memory: Array,
    first_row: Array,
    next_row: Array,
    slots: Array,
    start: int,
    size: int,
    following: int,
    spare: Array,
) -> None:
    """Do the work of `backward` on arrays, of which an empty one stands for None.

    `gates`, `memories`, `first_row`, `next_row`, `slots`, `start`, `size` and `following` are as
    `forward_level` left them. `grad_output` is the gradient of its `output`, `grad_next_hidden` and
    `grad_next_memory` are those of the next level's slots, and `spare` is working memory.

    `grad_gates` gets the gradient of each row's gates before their activation, and `grad_carried`
    gets its sum over each slot's rows. Without links a slot has one row, and the two are the same
    array. `grad_memory`, which is [members, size, hidden], gets that of this level's memories.
    """
    # The next level's slots begin at `stop`, and the two `grad_next` arrays count from there.
    is_linked, stop, width = len(slots) > 0, start + size, grad_output.shape[2]
    grad_hidden, grad_cell = spare[0], spare[1]
    for member in range(len(gates)):
        for place in range(size):
            if is_linked:
                _clear(grad_carried[member, start + place])
            if len(memories):
                _clear(grad_memory[member, place])
            row = first_row[member, start + place] if is_linked else start + place
            while row >= 0:
                slot = _slot_filled_by(slots, member, row, size, place < following)
                for unit in range(width):
                    grad_hidden[unit] = grad_output[member, row, unit]
                if slot >= 0:
                    for unit in range(width):
                        grad_hidden[unit] += grad_next_hidden[member, slot - stop, unit]
                if len(memories):
                    _clear(grad_cell)
                    if slot >= 0:
                        _add(grad_cell, grad_next_memory[member, slot - stop])
                    memory = memories[member, start + place]
                    _lstm_gradients(
                        gates[member, row], memory, grad_hidden, grad_cell, grad_gates[member, row]
                    )
                    _add(grad_memory[member, place], grad_cell)
                else:
                    for unit in range(width):
                        hidden = gates[member, row, unit]
                        grad_gates[member, row, unit] = grad_hidden[unit] * (_ONE - hidden * hidden)
                if is_linked:
                    for unit in range(gates.shape[2]):
                        grad_carried[member, start + place, unit] += grad_gates[member, row, unit]
                row = next_row[member, row] if is_linked else -1
