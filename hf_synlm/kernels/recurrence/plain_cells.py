"""A level of cells in plain PyTorch, for any device and type.

`memories` are an LSTM's cell states; tanh layers have none.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from hf_synlm.kernels.grouped import widened_type
from hf_synlm.kernels.recurrence.levels import Level, Links


def lstm_step(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """The hidden state and the new memory. The gates, in PyTorch's order, are activated in place."""
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, -1)
    gates[..., : 2 * input_gate.shape[-1]].sigmoid_()
    memory = (forget_gate * memory).addcmul_(input_gate, cell_gate.tanh_())
    return memory.tanh().mul_(output_gate.sigmoid_()).to(gates.dtype), memory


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
    """Run the rows that continue a level: activate their `gates`, set their `output`, and fill their slots.

    `carried` is the level's hidden states times the weights. `hiddens` and `memories` are of all slots.
    """
    for member, place, row, slot in _rounds(gates, links, level):
        row_gates = (
            gates[member, row] + bias[member] + (0 if carried is None else carried[member, place])
        )
        fills = slot >= 0
        if memories is None:
            hidden = row_gates.tanh_()
        else:
            hidden, memory = lstm_step(row_gates, memories[member, level.start + place])
            memories[member[fills], slot[fills]] = memory[fills]
        gates[member, row], output[member, row] = row_gates, hidden
        hiddens[member[fills], slot[fills]] = hidden[fills]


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
    """Write the gradients of those rows' gates, and their sum for each slot. Return that of the level's memories.

    The gradients of the next level's states are given. Without links, `grad_carried` is `grad_gates`.
    """
    stop, wide = level.start + level.size, widened_type(gates)
    grad_carried[:, level.start : stop] = 0
    grad_memory = None if memories is None else torch.zeros_like(memories[:, level.start : stop])
    for member, place, row, slot in _rounds(gates, links, level):
        fills = slot >= 0
        filled = member[fills], slot[fills] - stop
        row_gates, grad_hidden = gates[member, row].to(wide), grad_output[member, row].to(wide)
        if grad_next_hidden is not None:
            grad_hidden[fills] += grad_next_hidden[filled]
        if memories is None or grad_memory is None:
            gradient = grad_hidden * (1 - row_gates * row_gates)
        else:
            input_gate, forget_gate, cell_gate, output_gate = row_gates.chunk(4, -1)
            memory = memories[member, level.start + place]
            squashed = (forget_gate * memory + input_gate * cell_gate).tanh()
            grad_cell = grad_hidden * output_gate * (1 - squashed * squashed)
            if grad_next_memory is not None:
                grad_cell[fills] += grad_next_memory[filled]
            grad_input_gate = grad_cell * cell_gate * input_gate * (1 - input_gate)
            grad_forget_gate = grad_cell * memory * forget_gate * (1 - forget_gate)
            grad_cell_gate = grad_cell * input_gate * (1 - cell_gate * cell_gate)
            grad_output_gate = grad_hidden * squashed * output_gate * (1 - output_gate)
            gradient = torch.cat(
                [grad_input_gate, grad_forget_gate, grad_cell_gate, grad_output_gate], -1
            )
            grad_memory[member, place] += grad_cell * forget_gate
        grad_carried[member, level.start + place] += gradient.to(gates.dtype)
        grad_gates[member, row] = gradient.to(gates.dtype)
    return grad_memory


def _rounds(
    gates: Tensor, links: Links | None, level: Level
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """The member, the place in the level, the row and the row's slot: for each slot's first row, its second, ..."""
    index = torch.arange(len(gates) * level.size, device=gates.device)
    member, place = index // level.size, index % level.size
    row = level.start + place
    if links is None:
        yield member, place, row, torch.where(place < level.following, row + level.size, -1)
        return
    row = links.first_row[member, row]
    while (exists := row >= 0).any():
        member, place, row = member[exists], place[exists], row[exists]
        yield member, place, row, links.slot[member, row]
        row = links.next_row[member, row]
