"""One step of an LSTM or a tanh layer for the hypotheses of a beam, which share many of their inputs and states."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, Ints, in_place
from hf_synlm.kernels.recurrence.numba_cells import apply_tanh, lstm
from hf_synlm.kernels.recurrence.plain_cells import lstm_step
from hf_synlm.search.stepper import distinct
from hf_synlm.search.tensor_stepper import TensorStepper


class TableRows(NamedTuple):
    """`table[rows]`, not yet gathered."""

    table: Tensor
    rows: Ints


def step_cells(carried: TableRows, memories: Tensor, inputs: TableRows) -> Tensor:
    """[rows, 1 or 2, hidden]: the hidden states, and an LSTM's memories.

    The gates are the sum of the two terms. `memories`, [table rows, 0 or 1, hidden], are those of `carried`.
    """
    states = memories.new_empty(len(inputs.rows), 1 + memories.shape[1], memories.shape[2])
    if states.is_cpu and states.dtype == torch.float32:
        scratch = np.empty(carried.table.shape[1], np.float32)
        terms = carried.table.numpy(), carried.rows, inputs.table.numpy(), inputs.rows
        _step(*terms, memories.contiguous().numpy(), scratch, states.numpy())
        return states
    carried_rows, input_rows = (
        torch.from_numpy(rows).to(states.device) for rows in (carried.rows, inputs.rows)
    )
    gates = carried.table.index_select(0, carried_rows).add_(
        inputs.table.index_select(0, input_rows)
    )
    if memories.shape[1]:
        states[:, 0], states[:, 1] = lstm_step(gates, memories[carried_rows, 0])
    else:
        states[:, 0] = gates.tanh_()
    return states


def step_layers(
    stepper: TensorStepper, name: str, layers: int, new: Ints, inputs: TableRows
) -> Tensor:
    """Fill in new states from their parents and their inputs' share of the first gates; return the top layer.

    A state's vectors begin with each layer's hidden state, and after it an LSTM's memory. `name` has {} where
    PyTorch's layers say `weight_ih_l0` and the like.
    """
    weights, pool = stepper.weights, stepper.pool
    first = weights[name.format("weight_hh_l0")]
    parts = 1 + (first.shape[1] != first.shape[2])
    # Siblings share their parent, and so its share of the gates.
    firsts, inverse = distinct(pool.parent[new])
    parents = pool.parent[new[firsts]]
    sources, targets = stepper.indices(parents), stepper.indices(new)
    for layer in range(layers):
        vectors = stepper.vectors[:, layer * parts : (layer + 1) * parts]
        before = vectors.index_select(0, sources)
        bias = weights[name.format(f"bias_ih_l{layer}")] + weights[name.format(f"bias_hh_l{layer}")]
        carried = stepper.linear(
            weights[name.format(f"weight_hh_l{layer}")], before[:, 0], pool.member[parents], bias
        )
        after = step_cells(TableRows(carried, inverse), before[:, 1:], inputs)
        vectors.index_copy_(0, targets, after)
        if layer + 1 < layers:
            gates = stepper.linear(
                weights[name.format(f"weight_ih_l{layer + 1}")], after[:, 0], pool.member[new]
            )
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
    for row in range(len(states)):
        gates = scratch if memories.shape[1] else states[row, 0]
        first, second = carried[carried_rows[row]], inputs[input_rows[row]]
        for unit in range(len(gates)):
            gates[unit] = first[unit] + second[unit]
        if memories.shape[1]:
            lstm(gates, memories[carried_rows[row], 0], states[row, 0], states[row, 1])
        else:
            apply_tanh(gates)
