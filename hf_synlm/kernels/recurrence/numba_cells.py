"""`plain_cells` for float32 on a CPU, in one pass over each row while it is in the cache."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from hf_synlm.arrays import compiled
from hf_synlm.kernels.recurrence.levels import Level, Links

Array = NDArray[Any]
# Fusing a product with a sum is allowed, and nothing else: `_expm1` relies on the order of sums, and NaN must spread.
_vectorised: Any = partial(compiled, fastmath={"contract"})

_ONE, _TWO, _LARGEST, _LOG2_E = map(np.float32, [1, 2, 80, math.log2(math.e)])
_ROUNDER = np.float32(1.5 * 2**23)  # a sum with this is a whole number, which its lowest bits hold
_LN2_HIGH, _LN2_LOW = map(np.float32, [355 / 512, math.log(2) - 355 / 512])  # multiples of the first are exact
_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))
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
    _advance(*_arrays(gates, bias, carried, output, hiddens, memories), *_linked(links), *level)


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
    arrays = _arrays(gates, memories, to_output, to_next_hidden, to_next_memory, to_gates, to_carried, to_memory)
    _retreat(*arrays, *_linked(links), *level)
    return to_memory


def _arrays(*tensors: Tensor | None) -> list[Array]:
    return [_NO_VALUES if tensor is None else tensor.numpy() for tensor in tensors]


def _linked(links: Links | None) -> tuple[Array, ...]:
    return _NO_LINKS if links is None else tuple(link.numpy() for link in links)


@_vectorised
def _expm1(x: np.float32) -> np.float32:
    """exp(x) - 1 by way of 2^k exp(r) with r small. A call to the C library would keep the loops from vectorising."""
    x = _LARGEST if x > _LARGEST else -_LARGEST if x < -_LARGEST else x
    rounded = np.float32(x * _LOG2_E + _ROUNDER)
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = np.float32(0)
    for coefficient in _TAYLOR:
        series = (series + coefficient) * r
    power = np.int32((rounded.view(np.int32) + 127) << 23).view(np.float32)
    return power * series + (power - _ONE)


@_vectorised
def _sigmoid(x: np.float32) -> np.float32:
    return _ONE / (_TWO + _expm1(-x))


@_vectorised
def _tanh(x: np.float32) -> np.float32:
    excess = _expm1(_TWO * x)
    return excess / (excess + _TWO)


@_vectorised
def _add(total: Array, values: Array) -> None:
    for unit in range(len(total)):
        total[unit] += values[unit]


@_vectorised
def _copy(target: Array, values: Array) -> None:
    for unit in range(len(target)):
        target[unit] = values[unit]


@_vectorised
def squash(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = _tanh(values[unit])


@_vectorised
def _open(values: Array) -> None:
    for unit in range(len(values)):
        values[unit] = _sigmoid(values[unit])


@_vectorised
def lstm(gates: Array, memory: Array, hidden: Array, new_memory: Array) -> None:
    size = len(hidden)
    write, keep, content, show = gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]
    _open(gates[: 2 * size])
    squash(content)
    _open(show)
    for unit in range(size):
        cell = keep[unit] * memory[unit] + write[unit] * content[unit]
        new_memory[unit], hidden[unit] = cell, show[unit] * _tanh(cell)


@_vectorised
def _lstm_gradients(gates: Array, memory: Array, to_hidden: Array, to_cell: Array, to_gates: Array) -> None:
    """`to_cell` comes as the gradient of the new memory, and leaves as that of the old."""
    size = len(memory)
    write, keep, content, show = gates[:size], gates[size : 2 * size], gates[2 * size : 3 * size], gates[3 * size :]
    to_keep, to_content, to_show = to_gates[size:], to_gates[2 * size :], to_gates[3 * size :]
    # A loop over too many arrays is not vectorised, since each pair must be checked for overlap.
    for unit in range(size):
        squashed = _tanh(keep[unit] * memory[unit] + write[unit] * content[unit])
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


@_vectorised
def _advance(
    gates: Array, bias: Array, carried: Array, output: Array, hiddens: Array, memories: Array,
    first_row: Array, next_row: Array, slots: Array, start: int, size: int, following: int,
) -> None:  # fmt: skip
    is_linked, unkept = len(slots) > 0, np.empty(output.shape[2], np.float32)
    for member in range(len(gates)):
        for place in range(size):
            row = first_row[member, start + place] if is_linked else start + place
            while row >= 0:
                slot = slots[member, row] if is_linked else row + size if place < following else -1
                own = gates[member, row]
                _add(own, bias[member])
                if len(carried):
                    _add(own, carried[member, place])
                if len(memories):
                    new_memory = memories[member, slot] if slot >= 0 else unkept
                    lstm(own, memories[member, start + place], output[member, row], new_memory)
                else:
                    squash(own)
                if slot >= 0:
                    _copy(hiddens[member, slot], output[member, row])
                row = next_row[member, row] if is_linked else -1


@_vectorised
def _retreat(
    gates: Array, memories: Array, to_output: Array, to_next_hidden: Array, to_next_memory: Array, to_gates: Array,
    to_carried: Array, to_memory: Array, first_row: Array, next_row: Array, slots: Array,
    start: int, size: int, following: int,
) -> None:  # fmt: skip
    is_linked, stop = len(slots) > 0, start + size
    to_hidden, to_cell = np.empty(to_output.shape[2], np.float32), np.empty(to_output.shape[2], np.float32)
    for member in range(len(gates)):
        for place in range(size):
            row = first_row[member, start + place] if is_linked else start + place
            if is_linked:
                to_carried[member, start + place] = 0
            if len(memories):
                to_memory[member, place] = 0
            while row >= 0:
                slot = slots[member, row] if is_linked else row + size if place < following else -1
                own, to_own = gates[member, row], to_gates[member, row]
                _copy(to_hidden, to_output[member, row])
                if slot >= 0:
                    _add(to_hidden, to_next_hidden[member, slot - stop])
                if len(memories):
                    to_cell[:] = 0
                    if slot >= 0:
                        _add(to_cell, to_next_memory[member, slot - stop])
                    _lstm_gradients(own, memories[member, start + place], to_hidden, to_cell, to_own)
                    _add(to_memory[member, place], to_cell)
                else:
                    for unit in range(len(own)):
                        to_own[unit] = to_hidden[unit] * (_ONE - own[unit] * own[unit])
                if is_linked:
                    _add(to_carried[member, start + place], to_own)
                row = next_row[member, row] if is_linked else -1
