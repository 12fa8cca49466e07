"""The RNNG's composition function, as a search runs it.

It is a recurrent network that reads a node's label and children, and so gives the node one vector,
called a phrase. A member is one of the models that run as a group.

Many hypotheses of a beam close the same node, or nodes whose first children are the same. Each
distinct sequence of a label and children is therefore read only once.

A step's gates are the sum of two terms, one from its input and one from the state before. Each is
given to `step_cells` as `TableRows`: a table, and the row of it that each step takes.
"""

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints
from hf_synlm.kernels.products import product
from hf_synlm.search.cells import TableRows, step_cells
from hf_synlm.search.states import distinct
from hf_synlm.search.tensor_stepper import TensorStepper


class GateTable:
    """The input's term in a recurrent layer's gates, for each token or phrase that it may read.

    Row `member * vocabulary + token` is that of a token, and is computed once. The rows of composed
    phrases follow, and are replaced at each step.

    Args:
        stepper: The stepper, which has the embeddings.
        weight: The layer's input weights, as [members, gates, hidden].

    Attributes:
        table: The terms, as [rows, gates].
        tokens: The number of rows that belong to tokens.
    """

    def __init__(self, stepper: TensorStepper, weight: Tensor) -> None:
        self.stepper = stepper
        self.weight = weight
        self.table = product(stepper.weights["embedding.weight"], weight.mT).flatten(0, 1)
        self.tokens = len(self.table)

    def followed_by(self, items: Tensor, members: Ints) -> Tensor:
        """Return the table, with rows added for the phrases `items` of these `members`."""
        end = self.tokens + len(items)
        if end > len(self.table):
            spare = self.table.new_empty(2 * len(items), self.table.shape[1])
            self.table = torch.cat([self.table[: self.tokens], spare])
        if len(items):
            self.table[self.tokens : end] = self.stepper.linear(self.weight, items, members)
        return self.table


class Composer:
    """One direction of the composition function, which reads a node's label and its children.

    Args:
        stepper: The stepper, which has the weights.
        suffix: The ending of this direction's weights' names: empty, or `_reverse`.
        labels: The ids of the NTs, which are the actions that open a node with its label.
    """

    def __init__(self, stepper: TensorStepper, suffix: str, labels: range) -> None:
        self.stepper = stepper
        self.labels = labels
        weights = stepper.weights
        self.gates = GateTable(stepper, weights[f"composition.weight_ih_l0{suffix}"])
        self.weight = weights[f"composition.weight_hh_l0{suffix}"]
        input_bias = weights[f"composition.bias_ih_l0{suffix}"]
        self.bias = input_bias + weights[f"composition.bias_hh_l0{suffix}"]

        # The first step depends only on the label, so it is taken once for every label.
        members = np.repeat(stepper.start(), len(labels))  # member i starts in state i
        tokens = np.tile(labels, stepper.members)
        vocabulary = self.gates.tokens // stepper.members
        inputs = TableRows(self.gates.table, members * vocabulary + tokens)
        _, gate_count, size = self.weight.shape
        has_memory = gate_count != size  # an LSTM has four gates for each unit, and tanh cells one
        # The state before is zeros, so its term is just the bias.
        memories = self.bias.new_zeros(stepper.members, 1 if has_memory else 0, size)
        states = step_cells(TableRows(self.bias, members), memories, inputs)
        self.after_labels = self._carried(states, members)

    def read(
        self, members: Ints, labels: Ints, children: Ints, phrases: Tensor, phrase_members: Ints
    ) -> tuple[Tensor, Ints]:
        """Read the children of some nodes.

        Args:
            members: The member that each node belongs to.
            labels: The id of each node's NT.
            children: [nodes, most children + 1]: each child's row of the `GateTable`, in the order
                of reading, and then -1.
            phrases: The children that are composed phrases, as [phrases, hidden].
            phrase_members: The member that each of those belongs to.

        Returns:
            The distinct final hidden states, as [states, hidden], and each node's row of those.
        """
        table = self.gates.followed_by(phrases, phrase_members)
        carried, memories = self.after_labels
        # `nodes` are those that have children left, and `before` is each one's row of `carried`.
        nodes = np.arange(len(labels))
        before = members * len(self.labels) + labels - self.labels.start
        results = []
        result_of = np.empty(len(labels), np.int64)
        results_so_far = 0
        for place in range(children.shape[1] - 1):
            # Nodes that are in the same state and read the same child share one step. `first` has
            # one node of each step, and `which` has each node's step.
            first, which = distinct(before * len(table) + children[nodes, place])
            inputs = TableRows(table, children[nodes[first], place])
            # [steps, 1 or 2, hidden]: the hidden state, and after it an LSTM's memory.
            states = step_cells(TableRows(carried, before[first]), memories, inputs)
            is_done = children[nodes, place + 1] < 0
            if is_done.any():  # keep these nodes' final states, and go on with the others
                done, rows = distinct(which[is_done])
                final_states = self.stepper.indices(which[is_done][done])
                results.append(states[:, 0].index_select(0, final_states))
                result_of[nodes[is_done]] = results_so_far + rows
                results_so_far += len(done)
                if is_done.all():
                    break
                nodes, live_steps = nodes[~is_done], which[~is_done]
                first, which = distinct(live_steps)
                states = states.index_select(0, self.stepper.indices(live_steps[first]))
            carried, memories = self._carried(states, members[nodes[first]])
            before = which
        return torch.cat(results), result_of

    def _carried(self, states: Tensor, members: Ints) -> tuple[Tensor, Tensor]:
        """Return the states' term in the next step's gates, and their memories."""
        return self.stepper.linear(self.weight, states[:, 0], members, self.bias), states[:, 1:]
