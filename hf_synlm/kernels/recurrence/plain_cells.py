"""One level of recurrent cells in plain PyTorch, for any device and type.

The equations are those of `torch.nn.LSTM` and `torch.nn.RNN`. An LSTM has four gates for each
hidden unit, and its cell states are called memories here. A tanh layer has one gate and no memory.
In a shape, `gates` is thus 4 * hidden or hidden. A member is one of the models that run as a group.

A row is one input, and a slot is a stored state. A level is the run of slots of one time step, or
of one depth of a stack. A row continues the slot that holds its previous state. If a later row
needs its new state, it fills a slot of the next level with that.
"""

from collections.abc import Iterator

import torch
from torch import Tensor

from hf_synlm.kernels.grouped import widened_type
from hf_synlm.kernels.recurrence.levels import Level, Links


def lstm_step(gates: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
    """Compute one step of an LSTM.

    Args:
        gates: [..., 4 * hidden]: the input, forget, cell and output gates, which are activated in
            place.
        memory: [..., hidden]: the cell state before the step.

    Returns:
        The new hidden state and the new memory, each [..., hidden].
    """
    input_gate, forget_gate, cell_gate, output_gate = gates.chunk(4, -1)
    gates[..., : 2 * input_gate.shape[-1]].sigmoid_()  # the input and forget gates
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
    """Run the rows that continue one level, and fill their slots in the next.

    Args:
        gates: [members, rows, gates]: the inputs times their weights. These rows' values are
            replaced by their activated gates.
        bias: [members, gates].
        carried: [members, level's slots, gates]: the level's hidden states times their weights. It
            is None for the first level, whose states are 0.
        output: [members, rows, hidden], which gets these rows' hidden states. For a tanh layer it
            must be `gates` itself, since the activated gate is the hidden state.
        hiddens: [members, slots, hidden]: the hidden states of all slots.
        memories: [members, slots, hidden]: their memories, or None for a tanh layer.
        links: Which rows continue and fill which slots. With None, row i continues slot i, and
            fills the slot at the same place in the next level if there is one.
        level: Its `size` slots begin at the slot `start`. The next level has `following` slots.
    """
    for member, place, row, slot in _rounds(gates, links, level):
        from_state = 0 if carried is None else carried[member, place]
        row_gates = gates[member, row] + bias[member] + from_state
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
    """Compute the gradients of the rows that continue one level, from those of the next level.

    Args:
        gates: [members, rows, gates]: the activated gates that `forward` left.
        memories: [members, slots, hidden], or None for a tanh layer.
        grad_output: [members, rows, hidden]: the gradient of the layer's output.
        grad_next_hidden: [members, next level's slots, hidden]: the gradient of the next level's
            hidden states, or None for the last level.
        grad_next_memory: The same for its memories.
        grad_gates: [members, rows, gates], which gets the gradient of these rows' gates before
            their activation.
        grad_carried: [members, slots, gates], which gets the sum of those over each slot's rows.
            Without links it is the same tensor as `grad_gates`.
        links: As in `forward`.
        level: As in `forward`.

    Returns:
        [members, level's slots, hidden]: the gradient of this level's memories, if it has any.
    """
    stop = level.start + level.size
    wide = widened_type(gates)  # at least float32
    grad_carried[:, level.start : stop] = 0
    grad_memory = None if memories is None else torch.zeros_like(memories[:, level.start : stop])
    for member, place, row, slot in _rounds(gates, links, level):
        fills = slot >= 0
        filled = member[fills], slot[fills] - stop  # the next level starts at the slot `stop`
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
            of_gates = [grad_input_gate, grad_forget_gate, grad_cell_gate, grad_output_gate]
            gradient = torch.cat(of_gates, -1)
            grad_memory[member, place] += grad_cell * forget_gate
        grad_carried[member, level.start + place] += gradient.to(gates.dtype)
        grad_gates[member, row] = gradient.to(gates.dtype)
    return grad_memory


def _rounds(
    gates: Tensor, links: Links | None, level: Level
) -> Iterator[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """Give the rows of a level in rounds: first each slot's first row, then its second, and so on.

    No slot occurs twice in a round, so a round can be computed at once.

    Yields:
        For each row of the round, its member, the place in the level of the slot that it continues,
        the row itself, and the slot that it fills or -1.
    """
    index = torch.arange(len(gates) * level.size, device=gates.device)
    member, place = index // level.size, index % level.size
    continued = level.start + place
    if links is None:  # plain sequences: row i continues slot i, and the longest come first
        filled = torch.where(place < level.following, continued + level.size, -1)
        yield member, place, continued, filled
        return
    row = links.first_row[member, continued]
    exists = row >= 0
    while exists.any():
        member, place, row = member[exists], place[exists], row[exists]
        yield member, place, row, links.slot[member, row]
        row = links.next_row[member, row]
        exists = row >= 0
