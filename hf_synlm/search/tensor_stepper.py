"""The base class of neural models' steppers. Links between states are in NumPy, and only vectors are on the device."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints, offsets_of
from hf_synlm.data.subwords import END
from hf_synlm.kernels.grouped import Weights, widened_type
from hf_synlm.kernels.products import product
from hf_synlm.search.stepper import LogProbabilities, Pool, Stepper

_GPU_HYPOTHESES, _GPU_LOGITS = 400_000, 2**28
# The pool holds about five states a hypothesis, and growing it and stepping need as much again, twice.
_STATES_PER_HYPOTHESIS = 20


def group_of_one(model: Any) -> Weights:
    """A model's weights, with a leading axis of one member."""
    named = (
        model.named_weights().items()
        if hasattr(model, "named_weights")
        else model.named_parameters()
    )
    return {name: parameter[None] for name, parameter in named}


class TensorStepper(Stepper):
    """A stepper that keeps a tensor of `state_shape` for each state, in `vectors[state]`.

    `weights` have a leading axis of members.
    """

    def __init__(self, weights: Weights, *state_shape: int) -> None:
        self.weights = {name: weight.detach() for name, weight in weights.items()}
        weight = next(iter(self.weights.values()))
        self.members, self.device = len(weight), weight.device
        if self.device.type == "cuda":
            self.logits_at_once = _GPU_LOGITS
        self.pool = Pool(self.members)
        self.vectors = weight.new_zeros(self.members, *state_shape)

    @abstractmethod
    def logits(self, states: Ints) -> Tensor:
        """[states, vocabulary], of the next token."""

    def start(self) -> Ints:
        return np.arange(self.members)

    def log_probabilities(self, states: Ints) -> LogProbabilities:
        return self._log_softmax(states).cpu().numpy()

    def _picked(self, states: Ints, subwords: Ints, first_action: int) -> LogProbabilities:
        rows = self._log_softmax(states)
        read, actions = rows.gather(1, self.indices(subwords)[:, None]), rows[:, first_action:]
        rows[:, END] = -torch.inf
        return (
            torch.cat([read, rows[:, :first_action].exp_().sum(1, keepdim=True).log_(), actions], 1)
            .cpu()
            .numpy()
        )

    def hypotheses_at_once(self) -> int:
        if self.device.type != "cuda":
            return super().hypotheses_at_once()
        torch.cuda.empty_cache()
        room = torch.cuda.mem_get_info(self.device)[0] // max(
            1, _STATES_PER_HYPOTHESIS * self.vectors[0].nbytes
        )
        return min(_GPU_HYPOTHESES, 1 + room)

    def push(self, parents: Ints, *in_use: Ints) -> Ints:
        """`Pool.push`, which also makes room in `vectors`."""
        new = self.pool.push(parents, *in_use)
        if len(self.pool) > len(self.vectors):
            held, self.vectors = (
                self.vectors,
                self.vectors.new_empty(len(self.pool), *self.vectors.shape[1:]),
            )
            self.vectors[: len(held)] = held
        return new

    def indices(self, array: Ints) -> Tensor:
        """The array as a tensor on the device."""
        return torch.from_numpy(np.ascontiguousarray(array, np.int64)).to(self.device)

    def look_up(self, table: Tensor, members: Ints, rows: Ints) -> Tensor:
        """`table[members, rows]`, for a table of [members, rows, ...]."""
        return table.flatten(0, 1).index_select(0, self.indices(members * table.shape[1] + rows))

    def by_member(
        self, function: Callable[[Tensor], Tensor], rows: Tensor, members: Ints
    ) -> Tensor:
        """Apply a function of [members, rows, ...] to rows of the given members, in any order."""
        if self.members == 1:
            return function(rows[None])[0]
        counts, order = (
            np.bincount(members, minlength=self.members),
            np.argsort(members, kind="stable"),
        )
        widest = int(counts.max())
        places = np.empty(len(members), np.int64)
        places[order] = np.arange(len(members)) + np.repeat(
            np.arange(self.members) * widest - offsets_of(counts)[:-1], counts
        )
        slots = self.indices(places)
        padded = rows.new_zeros(self.members * widest, *rows.shape[1:]).index_copy_(0, slots, rows)
        return (
            function(padded.unflatten(0, (self.members, widest)))
            .flatten(0, 1)
            .index_select(0, slots)
        )

    def linear(
        self, weight: Tensor, rows: Tensor, members: Ints, bias: Tensor | None = None
    ) -> Tensor:
        """Each row through its member's linear map, [members, out, in]."""
        return self.by_member(lambda padded: product(padded, weight.mT, bias), rows, members)

    def _log_softmax(self, states: Ints) -> Tensor:
        logits = self.logits(states)
        return logits.to(widened_type(logits)).log_softmax(1)
