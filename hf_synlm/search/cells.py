"""One step of a recurrent layer, LSTM or tanh, for all the hypotheses of a beam.

Hypotheses share many of their inputs and previous states. So the matrix products are made once for
each different input or state, and each hypothesis adds up two rows of the results.
The steppers of the recurrent models call this. An LSTM's memory is its cell state.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, Ints, in_place
from hf_synlm.kernels.recurrence.numba_cells import apply_tanh, lstm
from hf_synlm.kernels.recurrence.plain_cells import lstm_step
from hf_synlm.search.states import distinct
from hf_synlm.search.tensor_stepper import TensorStepper


class TableRows(NamedTuple):
    """The rows `table[rows]`, before they have been copied out of their table."""

    table: Tensor
    rows: Ints


def step_cells(carried: TableRows, memories: Tensor, inputs: TableRows) -> Tensor:
    """Compute a layer's new states.

    A state's gates, before their activation, are the sum of two terms. Each is a vector of
    4 * hidden numbers in an LSTM, and of hidden numbers in a tanh layer.

    Args:
        carried: For each new state, the term that comes from its previous hidden state.
        memories: [rows of `carried.table`, 1, hidden] The LSTM's previous memories. For a tanh
            layer, the second axis has length 0.
        inputs: For each new state, the term that comes from its input.

    Returns:
        [new states, 1 or 2, hidden] Each hidden state, and after it an LSTM's memory.
    """
    states = memories.new_empty(len(inputs.rows), 1 + memories.shape[1], memories.shape[2])
    if states.is_cpu and states.dtype == torch.float32:
        scratch = np.empty(carried.table.shape[1], np.float32)
        terms = carried.table.numpy(), carried.rows, inputs.table.numpy(), inputs.rows
        _step(*terms, memories.contiguous().numpy(), scratch, states.numpy())
        return states
    carried_rows = torch.from_numpy(carried.rows).to(states.device)
    input_rows = torch.from_numpy(inputs.rows).to(states.device)
    gates = carried.table.index_select(0, carried_rows)
    gates.add_(inputs.table.index_select(0, input_rows))
    if memories.shape[1]:
        states[:, 0], states[:, 1] = lstm_step(gates, memories[carried_rows, 0])
    else:
        states[:, 0] = gates.tanh_()
    return states


def step_layers(
    stepper: TensorStepper, name: str, layers: int, new: Ints, inputs: TableRows
) -> Tensor:
    """Fill in the vectors of new states, by one step of a stack of layers from their parents.

    Args:
        stepper: The owner of the weights and the states. Its `vectors` are [all states, vectors,
            hidden]. A state's vectors begin with each layer's hidden state, and in an LSTM each of
            those is followed by its memory.
        name: The pattern of the weights' names, such as `layers.{}` for `layers.weight_ih_l0`.
        layers: The number of layers.
        new: [states] The states to fill in.
        inputs: For each of them, its input's term in the gates of the first layer.

    Returns:
        [states, hidden] The hidden states of the top layer.
    """
    pool = stepper.pool  # it knows each state's parent, and which model of a group it belongs to

    def weight(kind: str, layer: int) -> Tensor:
        return stepper.weights[name.format(f"{kind}_l{layer}")]

    _members, gate_count, hidden = weight("weight_hh", 0).shape
    parts = 1 if gate_count == hidden else 2  # an LSTM has four gates a unit, and a memory
    # Siblings share their parent, and so its term in the gates.
    first_siblings, parent_rows = distinct(pool.parent[new])
    parents = pool.parent[new[first_siblings]]  # `new[i]` comes from `parents[parent_rows[i]]`
    sources, targets = stepper.indices(parents), stepper.indices(new)
    for layer in range(layers):
        vectors = stepper.vectors[:, layer * parts : (layer + 1) * parts]
        before = vectors.index_select(0, sources)  # [parents, parts, hidden]
        bias = weight("bias_ih", layer) + weight("bias_hh", layer)
        recurrent = weight("weight_hh", layer)
        carried = stepper.linear(recurrent, before[:, 0], pool.member[parents], bias)
        after = step_cells(TableRows(carried, parent_rows), before[:, 1:], inputs)
        vectors.index_copy_(0, targets, after)
        if layer + 1 < layers:
            gates = stepper.linear(weight("weight_ih", layer + 1), after[:, 0], pool.member[new])
            inputs = TableRows(gates, np.arange(len(new)))
    return after[:, 0]


@in_place
def _step(
    carried: Array,
    carried_rows: Ints,
    inputs: Array,
    input_rows: Ints,
    memories: Array,
    scratch: Array,
    states: Array,
) -> None:
    """Do the work of `step_cells` on a CPU, without gathering the rows first."""
    for row in range(len(states)):
        # A tanh layer has no memories, and its gates become its new state in place.
        gates = scratch if memories.shape[1] else states[row, 0]
        first, second = carried[carried_rows[row]], inputs[input_rows[row]]
        for unit in range(len(gates)):
            gates[unit] = first[unit] + second[unit]
        if memories.shape[1]:
            lstm(gates, memories[carried_rows[row], 0], states[row, 0], states[row, 1])
        else:
            apply_tanh(gates)
