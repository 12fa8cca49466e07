"""One LSTM or tanh layer over rows arranged in levels, each row continuing a row of the level before.

Time steps of sequences are such levels, and so are the depths of a stack. The backward pass is written out
because autograd would add up a weight gradient at every level; here it is one matrix product.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hf_synlm.models.grouped import Weights, compiled_step, compiles


class Level(NamedTuple):
    """`rows` a member. Row i continues row `parents[i]` of the flattened level before, or by default its row i."""

    rows: int
    parents: Tensor | None = None


def recur(inputs: Tensor, weights: Weights, name: str, levels: Sequence[Level]) -> Tensor:
    """Hidden states [members, rows, hidden]. `name` has {} where PyTorch's layers say `weight_ih` and the like."""
    bias = weights[name.format("bias_ih")] + weights[name.format("bias_hh")]
    projected = torch.baddbmm(bias[:, None], inputs, weights[name.format("weight_ih")].mT)
    return _Recurrence.apply(projected, weights[name.format("weight_hh")], levels)


def lstm_step(gates: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """The hidden state, the cell and its tanh. The gates, in PyTorch's order, are activated in place."""
    write, keep, content, show = gates.chunk(4, -1)
    gates[..., : 2 * write.shape[-1]].sigmoid_()
    content.tanh_()
    show.sigmoid_()
    cell = write.to(torch.promote_types(gates.dtype, torch.float32)) * content
    if memory is not None:
        cell.addcmul_(keep, memory)
    squashed = cell.tanh().to(gates.dtype)
    return show * squashed, cell, squashed


def _lstm_gradients(
    gates: Tensor, memory: Tensor | None, squashed: Tensor, to_hidden: Tensor, to_cell: Tensor | None, to_gates: Tensor
) -> Tensor:
    """Write the gradient of the gates before activation into `to_gates`, and return that of the previous cell."""
    aten = torch.ops.aten
    write, keep, content, show = gates.chunk(4, -1)
    total = aten.tanh_backward(to_hidden * show, squashed)
    if to_cell is not None:
        total += to_cell
    steps = (
        (aten.sigmoid_backward, total * content, write),
        (aten.sigmoid_backward, total * (0 if memory is None else memory.to(total.dtype)), keep),
        (aten.tanh_backward, total * write, content),
        (aten.sigmoid_backward, to_hidden * squashed, show),
    )
    for (backward, to_gate, gate), place in zip(steps, to_gates.chunk(4, -1), strict=True):
        if torch.compiler.is_compiling():
            place.copy_(backward(to_gate, gate))  # the compiler fuses the copy, and cannot trace `grad_input`
        else:
            backward(to_gate, gate, grad_input=place)
    return total.mul_(keep)


def _new_gradients(
    gates: Tensor, memory: Tensor, squashed: Tensor, to_hidden: Tensor, to_cell: Tensor
) -> tuple[Tensor, Tensor]:
    to_gates = torch.empty_like(gates)
    return to_gates, _lstm_gradients(gates, memory, squashed, to_hidden, to_cell, to_gates)


def _activated(gates: Tensor, memory: Tensor) -> tuple[Tensor, ...]:
    gates = gates.clone()
    return gates, *lstm_step(gates, memory)


def _or_zeros(cell: Tensor | None, gates: Tensor) -> Tensor:
    dtype = torch.promote_types(gates.dtype, torch.float32)
    return gates.new_zeros(*gates.shape[:2], gates.shape[2] // 4, dtype=dtype) if cell is None else cell.to(dtype)


def _fused(step: Callable[..., Any], *arguments: Tensor) -> tuple[Tensor, ...]:
    """The compiled step. It gets dense matrices alone, since each other layout would be compiled anew."""
    matrices = [argument.contiguous().flatten(0, 1).detach() for argument in arguments]
    results = (compiled_step(step) if len(matrices[0]) > 1 else step)(*matrices)
    return tuple(result.unflatten(0, arguments[0].shape[:2]) for result in results)


def _inherit(values: Tensor, level: Level) -> Tensor:
    if level.parents is None:
        return values[:, : level.rows]
    return values.flatten(0, 1).index_select(0, level.parents).view(len(values), level.rows, -1)


def _hand_back(gradient: Tensor, level: Level, parent_rows: int) -> Tensor:
    if level.parents is None:
        return (
            gradient
            if level.rows == parent_rows
            else torch.nn.functional.pad(gradient, (0, 0, 0, parent_rows - level.rows))
        )
    total = gradient.new_zeros(len(gradient) * parent_rows, gradient.shape[-1])
    return total.index_add_(0, level.parents, gradient.flatten(0, 1)).view(len(gradient), parent_rows, -1)


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, weight: Tensor, levels: Sequence[Level]) -> Tensor:
        is_lstm = weight.shape[1] != weight.shape[2]
        is_compiled = compiles(projected) and any(ctx.needs_input_grad)
        hiddens: list[Tensor] = []
        previous, kept = [], []
        cell: Tensor | None = None
        # Nothing else reads the projection, so it becomes the gates in place.
        by_level = projected.detach().unsafe_split_with_sizes([level.rows for level in levels], 1)
        for level, gates in zip(levels, by_level, strict=True):
            if hiddens:
                previous.append(_inherit(hiddens[-1], level))
                gates = gates.contiguous().baddbmm_(previous[-1], weight.mT)
            if is_lstm:
                memory = None if cell is None else _inherit(cell, level)
                if is_compiled:
                    gates, hidden, cell, squashed = _fused(_activated, gates, _or_zeros(memory, gates))
                else:
                    hidden, cell, squashed = lstm_step(gates, memory)
                if any(ctx.needs_input_grad):
                    kept.append((gates, memory, squashed))
            else:
                hidden = gates.tanh_()
            hiddens.append(hidden)
        output = torch.cat(hiddens, 1)
        ctx.levels, ctx.is_lstm = levels, is_lstm
        ctx.save_for_backward(weight, output, *previous, *(tensor for tensors in kept for tensor in tensors))
        return output

    @staticmethod
    def backward(ctx: Any, to_output: Tensor) -> tuple[Tensor, Tensor, None]:
        levels = ctx.levels
        weight, output, *rest = ctx.saved_tensors
        previous, kept = rest[: len(levels) - 1], rest[len(levels) - 1 :]
        sizes = [level.rows for level in levels]
        hiddens, to_hiddens = output.split(sizes, 1), to_output.split(sizes, 1)
        to_projected = output.new_empty(len(output), sum(sizes), weight.shape[1])
        to_gates = to_projected.split(sizes, 1)
        from_above = to_cell = None
        for index in reversed(range(len(levels))):
            to_hidden = to_hiddens[index] if from_above is None else to_hiddens[index] + from_above
            if ctx.is_lstm:
                gates, memory, squashed = kept[3 * index : 3 * index + 3]
                if compiles(gates):
                    arguments = gates, _or_zeros(memory, gates), squashed, to_hidden, _or_zeros(to_cell, gates)
                    gradient, to_cell = _fused(_new_gradients, *arguments)
                    to_gates[index].copy_(gradient)
                else:
                    to_cell = _lstm_gradients(gates, memory, squashed, to_hidden, to_cell, to_gates[index])
            else:
                torch.ops.aten.tanh_backward(to_hidden, hiddens[index], grad_input=to_gates[index])
            if index:
                from_above = _hand_back(torch.bmm(to_gates[index], weight), levels[index], sizes[index - 1])
                to_cell = None if to_cell is None else _hand_back(to_cell, levels[index], sizes[index - 1])
        if not previous:
            return to_projected, torch.zeros_like(weight), None
        return to_projected, torch.bmm(to_projected[:, sizes[0] :].mT, torch.cat(previous, 1)), None
