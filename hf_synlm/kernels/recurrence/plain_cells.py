"""A level of cells in plain PyTorch, for any device and type. `memories` are an LSTM's cells; tanh layers have none."""

from collections.abc import Iterator

import torch
from torch import Tensor

from hf_synlm.kernels.grouped import widened_type
from hf_synlm.kernels.recurrence.levels import Level, Links


def lstm_step(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """The hidden state and the new memory. The gates, in PyTorch's order, are activated in place."""
    write, keep, content, show = gates.chunk(4, -1)
    gates[..., : 2 * write.shape[-1]].sigmoid_()
    memory = (keep * memory).addcmul_(write, content.tanh_())
    return memory.tanh().mul_(show.sigmoid_()).to(gates.dtype), memory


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
    """For the rows that continue the level: activate their `gates`, write their `output`, and fill their slots.

    `carried` is the level's own hidden states times the weights. `hiddens` and `memories` are of all slots.
    """
    for member, place, row, slot in _rounds(gates, links, level):
        own = gates[member, row] + bias[member] + (0 if carried is None else carried[member, place])
        fills = slot >= 0
        if memories is None:
            hidden = own.tanh_()
        else:
            hidden, memory = lstm_step(own, memories[member, level.start + place])
            memories[member[fills], slot[fills]] = memory[fills]
        gates[member, row], output[member, row] = own, hidden
        hiddens[member[fills], slot[fills]] = hidden[fills]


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
    """Write the gradients of those rows' gates, and their sum for each slot. Return that of the level's memories.

    The gradients of the next level's states are given. Without links, `to_carried` is `to_gates`.
    """
    stop, wide = level.start + level.size, widened_type(gates)
    to_carried[:, level.start : stop] = 0
    to_memory = None if memories is None else torch.zeros_like(memories[:, level.start : stop])
    for member, place, row, slot in _rounds(gates, links, level):
        fills = slot >= 0
        filled = member[fills], slot[fills] - stop
        own, to_hidden = gates[member, row].to(wide), to_output[member, row].to(wide)
        if to_next_hidden is not None:
            to_hidden[fills] += to_next_hidden[filled]
        if memories is None or to_memory is None:
            gradient = to_hidden * (1 - own * own)
        else:
            write, keep, content, show = own.chunk(4, -1)
            memory = memories[member, level.start + place]
            squashed = (keep * memory + write * content).tanh()
            total = to_hidden * show * (1 - squashed * squashed)
            if to_next_memory is not None:
                total[fills] += to_next_memory[filled]
            to_write, to_keep = total * content * write * (1 - write), total * memory * keep * (1 - keep)
            to_content, to_show = total * write * (1 - content * content), to_hidden * squashed * show * (1 - show)
            gradient = torch.cat([to_write, to_keep, to_content, to_show], -1)
            to_memory[member, place] += total * keep
        to_carried[member, level.start + place] += gradient.to(gates.dtype)
        to_gates[member, row] = gradient.to(gates.dtype)
    return to_memory


def _rounds(gates: Tensor, links: Links | None, level: Level) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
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
