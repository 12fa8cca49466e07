"""One step of recurrent cells whose rows share their terms, as the hypotheses of a beam do."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Array, Ints, compiled
from hf_synlm.kernels.recurrence.numba_cells import lstm, squash
from hf_synlm.kernels.recurrence.plain_cells import lstm_step
from hf_synlm.search.sharing import distinct
from hf_synlm.search.tensors import TensorStepper


class Rows(NamedTuple):
    """`table[rows]`, not yet gathered."""

    table: Tensor
    rows: Ints


def step_cells(carried: Rows, memories: Tensor, inputs: Rows) -> Tensor:
    """[rows, 1 or 2, hidden]: the hidden states, and an LSTM's memories.

    The gates are the sum of the two terms. `memories`, [table rows, 0 or 1, hidden], are those of `carried`.
    """
    states = memories.new_empty(len(inputs.rows), 1 + memories.shape[1], memories.shape[2])
    if states.is_cpu and states.dtype == torch.float32:
        _step(
            carried.table.numpy(), carried.rows, memories.contiguous().numpy(),
            inputs.table.numpy(), inputs.rows, states.numpy(),
        )  # fmt: skip
        return states
    before, given = (torch.from_numpy(rows).to(states.device) for rows in (carried.rows, inputs.rows))
    gates = carried.table.index_select(0, before).add_(inputs.table.index_select(0, given))
    if memories.shape[1]:
        states[:, 0], states[:, 1] = lstm_step(gates, memories[before, 0])
    else:
        states[:, 0] = gates.tanh_()
    return states


def step_layers(stepper: TensorStepper, name: str, layers: int, new: Ints, inputs: Rows) -> Tensor:
    """Fill in new states from those beneath them and their inputs' share of the first gates; return the top layer.

    A state's vectors begin with each layer's hidden state, and after it an LSTM's memory. `name` has {} where
    PyTorch's layers say `weight_ih_l0` and the like.
    """
    weights, pool = stepper.weights, stepper.pool
    first = weights[name.format("weight_hh_l0")]
    parts = 1 + (first.shape[1] != first.shape[2])
    # Siblings share the state beneath them, and so its share of the gates.
    firsts, which = distinct(pool.beneath[new])
    beneath = pool.beneath[new[firsts]]
    sources, targets = stepper.ids(beneath), stepper.ids(new)
    for layer in range(layers):
        vectors = stepper.vectors[:, layer * parts : (layer + 1) * parts]
        before = vectors.index_select(0, sources)
        bias = weights[name.format(f"bias_ih_l{layer}")] + weights[name.format(f"bias_hh_l{layer}")]
        carried = stepper.times(weights[name.format(f"weight_hh_l{layer}")], before[:, 0], pool.member[beneath], bias)
        after = step_cells(Rows(carried, which), before[:, 1:], inputs)
        vectors.index_copy_(0, targets, after)
        if layer + 1 < layers:
            gates = stepper.times(weights[name.format(f"weight_ih_l{layer + 1}")], after[:, 0], pool.member[new])
            inputs = Rows(gates, np.arange(len(new)))
    return after[:, 0]


@compiled
def _step(carried: Array, before: Ints, memories: Array, inputs: Array, given: Ints, states: Array) -> None:
    lstm_gates = np.empty(carried.shape[1], np.float32)
    for row in range(len(states)):
        gates = lstm_gates if memories.shape[1] else states[row, 0]
        first, second = carried[before[row]], inputs[given[row]]
        for unit in range(len(gates)):
            gates[unit] = first[unit] + second[unit]
        if memories.shape[1]:
            lstm(gates, memories[before[row], 0], states[row, 0], states[row, 1])
        else:
            squash(gates)
