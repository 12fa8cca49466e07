"""One LSTM or tanh layer for a group of models, computed a level at a time.

A level is a time step of sequences, or a depth of a stack, as `levels` explains. The members are
the group's models, and an LSTM's cell states are called memories. A row is one input. A slot stores
a state that a later row starts from, or continues, and several rows may continue the same slot.

The backward pass is written out, because autograd would add up a gradient of the weights at every
level. Here that gradient is one matrix product.
"""

from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from hf_synlm.devices import can_compile
from hf_synlm.kernels.grouped import Weights, widened_type
from hf_synlm.kernels.panels import multiplier
from hf_synlm.kernels.products import product
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.kernels.recurrence.tiled import TiledLayer
from hf_synlm.kernels.tiles import suits_tiles


def recurrent_layer(inputs: Tensor, weights: Weights, name: str, levels: Levels) -> Tensor:
    """Run each member's recurrent layer. The weights' shapes tell an LSTM from a tanh layer.

    Args:
        inputs: [members, rows, in].
        weights: The group's weights.
        name: The name of the layer's weights, with `{}` in place of PyTorch's `weight_ih`,
            `weight_hh`, `bias_ih` and `bias_hh`.
        levels: Which state each row continues.

    Returns:
        [members, rows, hidden]: the hidden state after each row.
    """
    bias = weights[name.format("bias_ih")] + weights[name.format("bias_hh")]
    weight_ih, weight_hh = weights[name.format("weight_ih")], weights[name.format("weight_hh")]
    if suits_tiles(inputs, weight_ih.shape[2], weight_hh.shape[2]):
        # On a CPU, a narrow layer is faster with all its levels in one kernel.
        return TiledLayer.apply(inputs, weight_ih, bias, weight_hh, levels)
    return _Recurrence.apply(product(inputs, weight_ih.mT), bias, weight_hh, levels)


@cache
def cells_for(device_type: str, dtype: torch.dtype) -> ModuleType:
    """Return the module whose cells suit a device type and a dtype.

    Each such module has `forward` and `backward`, which `plain_cells` describes.
    """
    if device_type == "cpu" and dtype == torch.float32:
        kind = "numba"
    else:
        kind = "triton" if dtype != torch.float64 and can_compile(device_type) else "plain"
    return import_module(f"{__package__}.{kind}_cells")


class _Recurrence(torch.autograd.Function):
    """The layer after its inputs have been multiplied by their weights, which gives `gates`.

    `gates` is [members, rows, width], where the width is 4 * hidden for an LSTM and hidden for a
    tanh layer. `weight` is the recurrent one, [members, width, hidden]. `hiddens` and `memories`
    hold the slots' states, and `carried` is one level's hidden states times `weight`.
    """

    @staticmethod
    def forward(ctx: Any, gates: Tensor, bias: Tensor, weight: Tensor, levels: Levels) -> Tensor:
        # Nothing else reads `gates`, so the cells may overwrite it with the activated gates.
        gates, bias = gates.detach().contiguous(), bias.detach().contiguous()
        members, width, hidden_size = weight.shape
        is_lstm = width != hidden_size  # an LSTM has four gates for each unit, and tanh has one
        # A tanh layer's activated gate is its output.
        output = gates.new_empty(*gates.shape[:2], hidden_size) if is_lstm else gates
        hiddens = gates.new_zeros(members, sum(levels.sizes), hidden_size)
        memories = torch.zeros_like(hiddens, dtype=widened_type(gates)) if is_lstm else None
        cells = cells_for(gates.device.type, gates.dtype)
        times_weight = multiplier(weight.detach().mT)
        hiddens_of_levels = hiddens.split(list(levels.sizes), 1)
        with torch.cuda.device_of(gates):
            for level, previous in zip(levels.each(), hiddens_of_levels, strict=True):
                is_first = level.start == 0  # its states are 0, so it carries nothing
                carried = None if is_first else times_weight(previous)
                cells.forward(gates, bias, carried, output, hiddens, memories, levels.links, level)
        ctx.levels = levels
        ctx.save_for_backward(weight, gates, hiddens, memories)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        weight, gates, hiddens, memories = ctx.saved_tensors
        weight, gates = weight.detach(), gates.detach()
        levels = ctx.levels
        cells = cells_for(gates.device.type, gates.dtype)
        grad_output = grad_output.detach().contiguous()
        grad_gates = torch.empty_like(gates)
        # A slot's gradient is the sum over the rows that continue it, which `levels.links` lists.
        # With no links, row i alone continues slot i.
        grad_carried = grad_gates
        if levels.links is not None:
            grad_carried = gates.new_empty(*hiddens.shape[:2], gates.shape[2])
        grad_levels = grad_carried.split(list(levels.sizes), 1)
        times_weight = multiplier(weight)
        grad_hidden = grad_memory = None
        for level, grad_level in zip(levels.each()[::-1], grad_levels[::-1], strict=True):
            grad_memory = cells.backward(
                gates,
                memories,
                grad_output,
                grad_hidden,
                grad_memory,
                grad_gates,
                grad_carried,
                levels.links,
                level,
            )
            is_first = level.start == 0
            grad_hidden = None if is_first else times_weight(grad_level)
        grad_bias = grad_carried.sum(1)  # each row continues one slot, so this sums over the rows
        first = levels.sizes[0]  # the first level's states are 0, and add nothing
        grad_weight = product(grad_carried[:, first:].mT, hiddens[:, first:])
        return grad_gates, grad_bias, grad_weight, None
