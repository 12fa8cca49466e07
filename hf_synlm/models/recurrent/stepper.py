"""Running the LSTM or the simple recurrent network one token at a time.

Search and generation do that through the interface of `search.stepper`. There a state is a number
that stands for one prefix under one model, and the `pool` links each state to its parent. A member
is one of the models that run as a group.
"""

from typing import Any

import numpy as np
from torch import Tensor

from hf_synlm.arrays import Ints
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import Weights
from hf_synlm.kernels.products import product
from hf_synlm.search.cells import TableRows, step_layers
from hf_synlm.search.states import NO_STATE
from hf_synlm.search.tensor_stepper import TensorStepper, group_of_one


class RecurrentStepper(TensorStepper):
    """The stepper of a recurrent `model`, or of a group of them that has these `weights`.

    `self.vectors` is [states, layers * parts, hidden], from the bottom layer up. A layer has one
    part, its hidden state, and in an LSTM its cell state is a second part.
    """

    def __init__(self, model: Any, weights: Weights | None = None) -> None:
        self.config = config = model.config
        self.parts = 2 if config.cell == "lstm" else 1
        vectors = config.num_hidden_layers * self.parts
        super().__init__(weights or group_of_one(model), vectors, config.hidden_size)
        # What a token adds to the bottom layer's gates does not depend on its context. So it is
        # computed once, as [members, vocabulary, gates].
        embedding = self.weights["embedding.weight"]
        self.token_gates = product(embedding, self.weights["layers.weight_ih_l0"].mT)
        # Each member's start state is a state of zeros that has read `</s>`. It is all zeros until
        # then, so it can be its own parent.
        self.pool.parent[:] = self.start()
        self._read(self.start(), np.full(self.members, END))

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """Return new states in which `states` have read `tokens`. Those `in_use` are not freed."""
        children = self.push(states, in_use)
        return self._read(children, tokens)

    def logits(self, states: Ints) -> Tensor:
        """Return the [states, vocabulary] logits of the next token."""
        weights, members = self.weights, self.pool.member[states]
        top_hidden = self.vectors[:, -self.parts]  # the first part of the last layer
        hidden = top_hidden.index_select(0, self.indices(states))
        if "projection.weight" in weights:
            bias = weights["projection.bias"]
            hidden = self.linear(weights["projection.weight"], hidden, members, bias)
        head = weights.get("lm_head.weight", weights["embedding.weight"])  # they may be tied
        return self.linear(head, hidden, members)

    def _read(self, new: Ints, tokens: Ints) -> Ints:
        """Compute the vectors of the `new` states from their parents and the `tokens`."""
        table = self.token_gates.flatten(0, 1)  # [members * vocabulary, gates]
        rows = self.pool.member[new] * self.config.vocab_size + tokens
        inputs = TableRows(table, rows)
        weight_names = "layers.{}"  # such as layers.weight_ih_l0
        step_layers(self, weight_names, self.config.num_hidden_layers, new, inputs)
        self.pool.parent[new] = NO_STATE  # nothing reads the earlier states again
        return new
