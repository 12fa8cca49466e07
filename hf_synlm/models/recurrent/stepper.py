"""The LSTM and SRN a token at a time."""

from typing import Any

import numpy as np
from torch import Tensor

from hf_synlm.arrays import Ints
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import Weights
from hf_synlm.kernels.products import product
from hf_synlm.search.cells import TableRows, step_layers
from hf_synlm.search.stepper import NO_STATE
from hf_synlm.search.tensor_stepper import TensorStepper, group_of_one


class RecurrentStepper(TensorStepper):
    def __init__(self, model: Any, weights: Weights | None = None) -> None:
        self.config = config = model.config
        self.parts = 1 + (config.cell == "lstm")
        super().__init__(
            weights or group_of_one(model),
            config.num_hidden_layers * self.parts,
            config.hidden_size,
        )
        self.token_gates = product(
            self.weights["embedding.weight"], self.weights["layers.weight_ih_l0"].mT
        )
        # The start's vectors are still zeros, which is what it is computed from.
        self.pool.parent[:] = self.start()
        self._read(self.start(), np.full(self.members, END))

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        return self._read(self.push(states, in_use), tokens)

    def logits(self, states: Ints) -> Tensor:
        weights, members = self.weights, self.pool.member[states]
        hidden = self.vectors[:, -self.parts].index_select(0, self.indices(states))
        if "projection.weight" in weights:
            hidden = self.linear(
                weights["projection.weight"], hidden, members, weights["projection.bias"]
            )
        return self.linear(
            weights.get("lm_head.weight", weights["embedding.weight"]), hidden, members
        )

    def _read(self, new: Ints, tokens: Ints) -> Ints:
        inputs = TableRows(
            self.token_gates.flatten(0, 1), self.pool.member[new] * self.config.vocab_size + tokens
        )
        step_layers(self, "layers.{}", self.config.num_hidden_layers, new, inputs)
        self.pool.parent[new] = NO_STATE  # nothing reads the earlier states again
        return new
