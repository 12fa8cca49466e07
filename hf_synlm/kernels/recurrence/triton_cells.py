"""`plain_cells` on CUDA, as one kernel a level. Each program takes one slot, so no sum depends on their order."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from hf_synlm.kernels.recurrence.levels import Level, Links

# These change from launch to launch. Triton would compile again whenever one became 1 or a multiple of 16.
_kernel = triton.jit(do_not_specialize=["rows", "slot_count", "start", "size", "following"])
_UNITS_PER_WARP, _MOST_WARPS = 128, 16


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
    _launch(_advance, (gates, bias, carried, output, hiddens, memories), output, hiddens, links, level)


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
    tensors = gates, memories, to_output, to_next_hidden, to_next_memory, to_gates, to_carried, to_memory
    _launch(_retreat, tensors, to_output, to_carried, links, level)
    return to_memory


def _launch(
    kernel: Any, tensors: tuple[Tensor | None, ...], by_row: Tensor, by_slot: Tensor, links: Links | None, level: Level
) -> None:
    members, rows, width = by_row.shape
    block = 1 << (width - 1).bit_length()
    kernel[level.size, members](
        *tensors, *(links or (None,) * 3), rows, by_slot.shape[1], *level, width, block,
        num_warps=min(max(block // _UNITS_PER_WARP, 1), _MOST_WARPS),
    )  # fmt: skip


@triton.jit
def _read(pointers: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return tl.load(pointers, mask, 0).to(tl.float32)


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _read_four(pointers: tl.tensor, mask: tl.tensor, width: tl.constexpr) -> tuple:
    first, second = _read(pointers, mask), _read(pointers + width, mask)
    return first, second, _read(pointers + 2 * width, mask), _read(pointers + 3 * width, mask)


@triton.jit
def _write_four(
    pointers: tl.tensor, first: tl.tensor, second: tl.tensor, third: tl.tensor, fourth: tl.tensor, mask: tl.tensor,
    width: tl.constexpr,
) -> None:  # fmt: skip
    tl.store(pointers, first, mask)
    tl.store(pointers + width, second, mask)
    tl.store(pointers + 2 * width, third, mask)
    tl.store(pointers + 3 * width, fourth, mask)


@_kernel
def _advance(
    gates: tl.tensor, bias: tl.tensor, carried: tl.tensor, output: tl.tensor, hiddens: tl.tensor, memories: tl.tensor,
    first_row: tl.tensor, next_row: tl.tensor, slots: tl.tensor, rows: tl.tensor, slot_count: tl.tensor,
    start: tl.tensor, size: tl.tensor, following: tl.tensor, width: tl.constexpr, block: tl.constexpr,
) -> None:  # fmt: skip
    place, member, units = tl.program_id(0), tl.program_id(1).to(tl.int64), tl.arange(0, block)
    real, own_slot = units < width, member * slot_count + start + place
    row = start + place if slots is None else tl.load(first_row + own_slot)
    while row >= 0:
        own_row = member * rows + row
        slot = tl.where(place < following, row + size, -1) if slots is None else tl.load(slots + own_row)
        filled, fills = (member * slot_count + slot) * width + units, real & (slot >= 0)
        if memories is None:
            hidden = _read(gates + own_row * width + units, real) + _read(bias + member * width + units, real)
            if carried is not None:
                hidden += _read(carried + (member * size + place) * width + units, real)
            hidden = _tanh(hidden)
        else:
            own = gates + own_row * 4 * width + units
            write, keep, content, show = _read_four(own, real, width)
            a, b, c, d = _read_four(bias + member * 4 * width + units, real, width)
            write, keep, content, show = write + a, keep + b, content + c, show + d
            if carried is not None:
                a, b, c, d = _read_four(carried + (member * size + place) * 4 * width + units, real, width)
                write, keep, content, show = write + a, keep + b, content + c, show + d
            write, keep, content, show = tl.sigmoid(write), tl.sigmoid(keep), _tanh(content), tl.sigmoid(show)
            _write_four(own, write, keep, content, show, real, width)
            memory = keep * _read(memories + own_slot * width + units, real) + write * content
            tl.store(memories + filled, memory, fills)
            hidden = show * _tanh(memory)
        tl.store(output + own_row * width + units, hidden, real)
        tl.store(hiddens + filled, hidden, fills)
        row = -1 - row if slots is None else tl.load(next_row + own_row)


@_kernel
def _retreat(
    gates: tl.tensor, memories: tl.tensor, to_output: tl.tensor, to_next_hidden: tl.tensor, to_next_memory: tl.tensor,
    to_gates: tl.tensor, to_carried: tl.tensor, to_memory: tl.tensor, first_row: tl.tensor, next_row: tl.tensor,
    slots: tl.tensor, rows: tl.tensor, slot_count: tl.tensor, start: tl.tensor, size: tl.tensor, following: tl.tensor,
    width: tl.constexpr, block: tl.constexpr,
) -> None:  # fmt: skip
    place, member, units = tl.program_id(0), tl.program_id(1).to(tl.int64), tl.arange(0, block)
    real, own_slot = units < width, member * slot_count + start + place
    zeros = tl.zeros([block], tl.float32)
    first, second, third, fourth, to_old_memory = zeros, zeros, zeros, zeros, zeros
    row = start + place if slots is None else tl.load(first_row + own_slot)
    while row >= 0:
        own_row = member * rows + row
        slot = tl.where(place < following, row + size, -1) if slots is None else tl.load(slots + own_row)
        filled, fills = (member * following + slot - start - size) * width + units, real & (slot >= 0)
        to_hidden = _read(to_output + own_row * width + units, real)
        if to_next_hidden is not None:
            to_hidden += _read(to_next_hidden + filled, fills)
        if memories is None:
            hidden = _read(gates + own_row * width + units, real)
            to_own = to_hidden * (1 - hidden * hidden)
            tl.store(to_gates + own_row * width + units, to_own, real)
            first += to_own
        else:
            write, keep, content, show = _read_four(gates + own_row * 4 * width + units, real, width)
            memory = _read(memories + own_slot * width + units, real)
            squashed = _tanh(keep * memory + write * content)
            total = to_hidden * show * (1 - squashed * squashed)
            if to_next_memory is not None:
                total += _read(to_next_memory + filled, fills)
            to_write, to_keep = total * content * write * (1 - write), total * memory * keep * (1 - keep)
            to_content, to_show = total * write * (1 - content * content), to_hidden * squashed * show * (1 - show)
            _write_four(to_gates + own_row * 4 * width + units, to_write, to_keep, to_content, to_show, real, width)
            first, second, third, fourth = first + to_write, second + to_keep, third + to_content, fourth + to_show
            to_old_memory += total * keep
        row = -1 - row if slots is None else tl.load(next_row + own_row)
    if memories is not None:
        tl.store(to_memory + (member * size + place) * width + units, to_old_memory, real)
    if slots is not None:
        if memories is None:
            tl.store(to_carried + own_slot * width + units, first, real)
        else:
            _write_four(to_carried + own_slot * 4 * width + units, first, second, third, fourth, real, width)
