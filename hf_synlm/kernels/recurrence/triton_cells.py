"""The cells of `plain_cells` on CUDA, with one Triton kernel for each level.

A row is one input, a slot is a stored state, and a level is one time step or one depth of a stack
(see levels.py). A row continues the slot whose state it reads, and may fill a slot of the next
level. A member is one of the models that run as a group, and a memory is an LSTM's cell state.

Triton runs many copies of a kernel at once, and calls each a program. Here a program takes one slot
of one member, so no sum depends on the order in which the programs run.
"""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from hf_synlm.kernels.recurrence.levels import Level, Links

# These arguments change from launch to launch. Triton would compile the kernel again whenever one
# became 1 or a multiple of 16.
_kernel = triton.jit(do_not_specialize=["rows", "slot_count", "start", "size", "following"])
_UNITS_PER_WARP, _MOST_WARPS = 128, 16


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
    """Run the rows that continue one level, in one launch of `forward_kernel`.

    `gates`, `bias`, `carried`, `output`, `hiddens`, `memories`, `links` and `level` are as
    `plain_cells.forward` describes them.
    """
    tensors = gates, bias, carried, output, hiddens, memories
    _launch(forward_kernel, tensors, output, hiddens, links, level)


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
    """Compute the gradients of the rows that continue one level, by `backward_kernel`.

    `gates`, `memories`, `grad_output`, `grad_next_hidden`, `grad_next_memory`, `grad_gates`,
    `grad_carried`, `links`, `level` and the result are as `plain_cells.backward` describes them.
    """
    grad_memory = None
    if memories is not None:
        grad_memory = memories.new_empty(len(gates), level.size, memories.shape[2])
    tensors = (
        gates,
        memories,
        grad_output,
        grad_next_hidden,
        grad_next_memory,
        grad_gates,
        grad_carried,
        grad_memory,
    )
    _launch(backward_kernel, tensors, grad_output, grad_carried, links, level)
    return grad_memory


def _launch(
    kernel: Any,
    tensors: tuple[Tensor | None, ...],
    by_row: Tensor,
    by_slot: Tensor,
    links: Links | None,
    level: Level,
) -> None:
    """Launch a program for each slot and member. `by_row` and `by_slot` give only their shapes."""
    members, rows, width = by_row.shape
    block = 1 << (width - 1).bit_length()
    warps = min(max(block // _UNITS_PER_WARP, 1), _MOST_WARPS)
    sizes = rows, by_slot.shape[1], *level, width, block
    link_tensors = links or (None, None, None)
    kernel[level.size, members](*tensors, *link_tensors, *sizes, num_warps=warps)


@triton.jit
def _read(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(pointers, mask, 0).to(tl.float32)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _read_four(pointers: tl.tensor, mask: tl.tensor, width: tl.constexpr) -> tuple:
    """Read the values of an LSTM's four gates, which lie `width` apart."""
    first, second = _read(pointers, mask), _read(pointers + width, mask)
    return first, second, _read(pointers + 2 * width, mask), _read(pointers + 3 * width, mask)


@triton.jit
def _write_four(
    pointers: tl.tensor,
    first: tl.tensor,
    second: tl.tensor,
    third: tl.tensor,
    fourth: tl.tensor,
    mask: tl.tensor,
    width: tl.constexpr,
) -> None:
    tl.store(pointers, first, mask)
    tl.store(pointers + width, second, mask)
    tl.store(pointers + 2 * width, third, mask)
    tl.store(pointers + 3 * width, fourth, mask)


@_kernel
def forward_kernel(
    gates: tl.tensor,
    bias: tl.tensor,
    carried: tl.tensor,
    output: tl.tensor,
    hiddens: tl.tensor,
    memories: tl.tensor,
    first_row: tl.tensor,
    next_row: tl.tensor,
    slots: tl.tensor,
    rows: tl.tensor,
    slot_count: tl.tensor,
    start: tl.tensor,
    size: tl.tensor,
    following: tl.tensor,
    width: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Run the rows that continue one slot of one member, on all hidden units at once.

    `gates`, `bias`, `carried`, `output`, `hiddens` and `memories` point to the contiguous tensors
    of `plain_cells.forward`. `gates` holds the inputs times their weights, and gets the activated
    gates. `carried` holds the level's states times their weights, or is None for the first level.

    `first_row` and `next_row` link each slot's rows into a list, and `slots` has the slot that each
    row fills. All three are None for plain sequences, where row i continues slot i. The level has
    `size` slots from `start` on, and the next has `following`. A member has `rows` rows and
    `slot_count` slots. `width` is the number of hidden units, and `block` is that rounded up to a
    power of 2.

    `real` masks the units that this rounding adds. A row reads the state in the program's slot,
    and writes its own at `filled`, in the next level's `slot`, which is -1 if nothing continues it.
    """
    place, member, units = tl.program_id(0), tl.program_id(1).to(tl.int64), tl.arange(0, block)
    real, flat_slot = units < width, member * slot_count + start + place
    row = start + place if slots is None else tl.load(first_row + flat_slot)
    while row >= 0:
        flat_row = member * rows + row
        if slots is None:
            slot = tl.where(place < following, row + size, -1)
        else:
            slot = tl.load(slots + flat_row)
        filled = (member * slot_count + slot) * width + units
        fills = real & (slot >= 0)
        if memories is None:  # a plain RNN, and not an LSTM
            hidden = _read(gates + flat_row * width + units, real)
            hidden += _read(bias + member * width + units, real)
            if carried is not None:
                hidden += _read(carried + (member * size + place) * width + units, real)
            hidden = _tanh(hidden)
        else:
            row_gates = gates + flat_row * 4 * width + units
            first, second, third, fourth = _read_four(row_gates, real, width)
            a, b, c, d = _read_four(bias + member * 4 * width + units, real, width)
            first, second, third, fourth = first + a, second + b, third + c, fourth + d
            if carried is not None:
                slot_carried = carried + (member * size + place) * 4 * width + units
                a, b, c, d = _read_four(slot_carried, real, width)
                first, second, third, fourth = first + a, second + b, third + c, fourth + d
            input_gate, forget_gate = tl.sigmoid(first), tl.sigmoid(second)
            cell_gate, output_gate = _tanh(third), tl.sigmoid(fourth)
            _write_four(row_gates, input_gate, forget_gate, cell_gate, output_gate, real, width)
            old_memory = _read(memories + flat_slot * width + units, real)
            memory = forget_gate * old_memory + input_gate * cell_gate
            tl.store(memories + filled, memory, fills)
            hidden = output_gate * _tanh(memory)
        tl.store(output + flat_row * width + units, hidden, real)
        tl.store(hiddens + filled, hidden, fills)
        # Without links a slot has one row. `-1 - row` is always negative, so the loop ends.
        row = -1 - row if slots is None else tl.load(next_row + flat_row)


@_kernel
def backward_kernel(
    gates: tl.tensor,
    memories: tl.tensor,
    grad_output: tl.tensor,
    grad_next_hidden: tl.tensor,
    grad_next_memory: tl.tensor,
    grad_gates: tl.tensor,
    grad_carried: tl.tensor,
    grad_memory: tl.tensor,
    first_row: tl.tensor,
    next_row: tl.tensor,
    slots: tl.tensor,
    rows: tl.tensor,
    slot_count: tl.tensor,
    start: tl.tensor,
    size: tl.tensor,
    following: tl.tensor,
    width: tl.constexpr,
    block: tl.constexpr,
) -> None:
    """Compute the gradients of the rows that continue one slot of one member.

    `gates`, `memories`, `grad_output`, `grad_next_hidden`, `grad_next_memory`, `grad_gates` and
    `grad_carried` point to the contiguous tensors of `plain_cells.backward`, and `grad_memory` gets
    its result. `first_row`, `next_row`, `slots`, `rows`, `slot_count`, `start`, `size`,
    `following`, `width` and `block` are as in `forward_kernel`.
    """
    place, member, units = tl.program_id(0), tl.program_id(1).to(tl.int64), tl.arange(0, block)
    real, flat_slot = units < width, member * slot_count + start + place
    zeros = tl.zeros([block], tl.float32)
    # These add up, over the slot's rows, the gradients of the four gates and of its memory.
    first, second, third, fourth, grad_old_memory = zeros, zeros, zeros, zeros, zeros
    row = start + place if slots is None else tl.load(first_row + flat_slot)
    while row >= 0:
        flat_row = member * rows + row
        if slots is None:
            slot = tl.where(place < following, row + size, -1)
        else:
            slot = tl.load(slots + flat_row)
        # The gradients of the next level hold only its slots, which begin at `start + size`.
        filled = (member * following + slot - start - size) * width + units
        fills = real & (slot >= 0)
        grad_hidden = _read(grad_output + flat_row * width + units, real)
        if grad_next_hidden is not None:
            grad_hidden += _read(grad_next_hidden + filled, fills)
        if memories is None:  # a plain RNN, whose `output` is the same tensor as its `gates`
            hidden = _read(gates + flat_row * width + units, real)
            grad_gate = grad_hidden * (1 - hidden * hidden)
            tl.store(grad_gates + flat_row * width + units, grad_gate, real)
            first += grad_gate
        else:
            row_gates = gates + flat_row * 4 * width + units
            input_gate, forget_gate, cell_gate, output_gate = _read_four(row_gates, real, width)
            memory = _read(memories + flat_slot * width + units, real)
            squashed = _tanh(forget_gate * memory + input_gate * cell_gate)
            grad_cell = grad_hidden * output_gate * (1 - squashed * squashed)
            if grad_next_memory is not None:
                grad_cell += _read(grad_next_memory + filled, fills)
            grad_input_gate = grad_cell * cell_gate * input_gate * (1 - input_gate)
            grad_forget_gate = grad_cell * memory * forget_gate * (1 - forget_gate)
            grad_cell_gate = grad_cell * input_gate * (1 - cell_gate * cell_gate)
            grad_output_gate = grad_hidden * squashed * output_gate * (1 - output_gate)
            target = grad_gates + flat_row * 4 * width + units
            _write_four(
                target,
                grad_input_gate,
                grad_forget_gate,
                grad_cell_gate,
                grad_output_gate,
                real,
                width,
            )
            first, second = first + grad_input_gate, second + grad_forget_gate
            third, fourth = third + grad_cell_gate, fourth + grad_output_gate
            grad_old_memory += grad_cell * forget_gate
        # Without links a slot has one row. `-1 - row` is always negative, so the loop ends.
        row = -1 - row if slots is None else tl.load(next_row + flat_row)
    if memories is not None:
        tl.store(grad_memory + (member * size + place) * width + units, grad_old_memory, real)
    if slots is not None:  # otherwise `grad_carried` is `grad_gates`, which is already written
        if memories is None:
            tl.store(grad_carried + flat_slot * width + units, first, real)
        else:
            slot_sums = grad_carried + flat_slot * 4 * width + units
            _write_four(slot_sums, first, second, third, fourth, real, width)
