"""The RNNG's composition in a search, where many hypotheses close the same node or nodes that begin alike."""

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints
from hf_synlm.kernels.products import product
from hf_synlm.search.cells import TableRows, step_cells
from hf_synlm.search.stepper import distinct
from hf_synlm.search.tensor_stepper import TensorStepper


class GateTable:
    """Each stack item's term in a layer's gates. Row m * vocabulary + t is member m's token t, computed once."""

    def __init__(self, stepper: TensorStepper, weight: Tensor) -> None:
        self.stepper, self.weight = stepper, weight
        self.table = product(stepper.weights["embedding.weight"], weight.mT).flatten(0, 1)
        self.tokens = len(self.table)

    def followed_by(self, items: Tensor, members: Ints) -> Tensor:
        """The table, with these items' terms after the tokens'."""
        end = self.tokens + len(items)
        if end > len(self.table):
            spare = self.table.new_empty(2 * len(items), self.table.shape[1])
            self.table = torch.cat([self.table[: self.tokens], spare])
        if len(items):
            self.table[self.tokens : end] = self.stepper.linear(self.weight, items, members)
        return self.table


class Composer:
    """One direction of the composition function. It reads a node's label and then its children."""

    def __init__(self, stepper: TensorStepper, suffix: str, labels: range) -> None:
        self.stepper, self.labels, weights = stepper, labels, stepper.weights
        self.gates = GateTable(stepper, weights[f"composition.weight_ih_l0{suffix}"])
        self.weight = weights[f"composition.weight_hh_l0{suffix}"]
        self.bias = (
            weights[f"composition.bias_ih_l0{suffix}"] + weights[f"composition.bias_hh_l0{suffix}"]
        )
        _, width, size = self.weight.shape
        members, tokens = np.repeat(stepper.start(), len(labels)), np.tile(labels, stepper.members)
        inputs = TableRows(
            self.gates.table, members * (self.gates.tokens // stepper.members) + tokens
        )
        zeros = self.bias.new_zeros(stepper.members, int(width != size), size)
        self.after_labels = self._carried(
            step_cells(TableRows(self.bias, members), zeros, inputs), members
        )

    def read(
        self, members: Ints, labels: Ints, children: Ints, phrases: Tensor, phrase_members: Ints
    ) -> tuple[Tensor, Ints]:
        """The distinct last hidden states, and which is each node's.

        `children` is [nodes, widest], ended by -1. A child is a token's row of `GateTable`; `phrases` follow those.
        """
        table = self.gates.followed_by(phrases, phrase_members)
        (carried, memories), before = (
            self.after_labels,
            members * len(self.labels) + labels - self.labels.start,
        )
        nodes, results, result_of, count = (
            np.arange(len(labels)),
            [],
            np.empty(len(labels), np.int64),
            0,
        )
        for place in range(children.shape[1] - 1):
            first, which = distinct(before * len(table) + children[nodes, place])
            states = step_cells(
                TableRows(carried, before[first]),
                memories,
                TableRows(table, children[nodes[first], place]),
            )
            is_done = children[nodes, place + 1] < 0
            if is_done.any():
                done, rows = distinct(which[is_done])
                results.append(
                    states[:, 0].index_select(0, self.stepper.indices(which[is_done][done]))
                )
                result_of[nodes[is_done]], count = count + rows, count + len(done)
                if is_done.all():
                    break
                nodes, left = nodes[~is_done], which[~is_done]
                first, which = distinct(left)
                states = states.index_select(0, self.stepper.indices(left[first]))
            (carried, memories), before = self._carried(states, members[nodes[first]]), which
        return torch.cat(results), result_of

    def _carried(self, states: Tensor, members: Ints) -> tuple[Tensor, Tensor]:
        return self.stepper.linear(self.weight, states[:, 0], members, self.bias), states[:, 1:]
