"""The base class of the steppers of neural models.

A stepper runs a model one token at a time, and a state is the number that it gives to a prefix.
It may run a group of models of one shape, which are its members. A `Pool` hands out the states and
keeps each one's parent, in NumPy. Only the states' vectors are on the device.
"""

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
from hf_synlm.search.states import Pool
from hf_synlm.search.stepper import LogProbabilities, Stepper

# The most hypotheses, and the most logits, that a GPU is given at once.
_GPU_HYPOTHESES = 400_000
_GPU_LOGITS = 2**28
# The pool holds about five states for each hypothesis. Growing it, and taking a step, each double
# the memory that is needed.
_STATES_PER_HYPOTHESIS = 5 * 2 * 2


def group_of_one(model: Any) -> Weights:
    """Return the weights of a `model` as those of a group, with a leading axis of one member."""
    # This package's models have `named_weights`, which also works in DataParallel's replicas.
    if hasattr(model, "named_weights"):
        named = model.named_weights().items()
    else:
        named = model.named_parameters()
    return {name: parameter[None] for name, parameter in named}


class TensorStepper(Stepper):
    """A stepper that keeps one tensor for each state, in `vectors[state]`.

    Args:
        weights: The weights, each with a leading axis of members. They decide the device.
        state_shape: The shape of one state's tensor.
    """

    def __init__(self, weights: Weights, *state_shape: int) -> None:
        self.weights = {name: weight.detach() for name, weight in weights.items()}
        weight = next(iter(self.weights.values()))
        self.members = len(weight)
        self.device = weight.device
        if self.device.type == "cuda":
            self.logits_at_once = _GPU_LOGITS
        self.pool = Pool(self.members)
        self.vectors = weight.new_zeros(self.members, *state_shape)

    @abstractmethod
    def logits(self, states: Ints) -> Tensor:
        """Return the [states, vocabulary] logits of the next token after each of the `states`."""

    def start(self) -> Ints:
        return np.arange(self.members)  # the pool keeps state m for the start of member m

    def log_probabilities(self, states: Ints) -> LogProbabilities:
        return self._log_softmax(states).cpu().numpy()

    def _picked(self, states: Ints, subwords: Ints, first_action: int) -> LogProbabilities:
        """Pick the log probabilities that a search needs, and copy only those from the device.

        Args:
            states: [states] The prefixes.
            subwords: [states] The subword, or the sentence's end, that each has to read next.
            first_action: The id of the first parser action. Lower ids are subwords and the end.

        Returns:
            [states, 2 + actions] Those of the given subword, of any subword, and of each action.
        """
        rows = self._log_softmax(states)
        read = rows.gather(1, self.indices(subwords)[:, None])
        rows[:, END] = -torch.inf  # the end has its id among the subwords, but is none of them
        any_subword = rows[:, :first_action].exp_().sum(1, keepdim=True).log_()
        return torch.cat([read, any_subword, rows[:, first_action:]], 1).cpu().numpy()

    def hypotheses_at_once(self) -> int:
        if self.device.type != "cuda":
            return super().hypotheses_at_once()
        torch.cuda.empty_cache()  # or else the memory that torch has cached would not count as free
        free_bytes, _ = torch.cuda.mem_get_info(self.device)
        bytes_each = max(1, _STATES_PER_HYPOTHESIS * self.vectors[0].nbytes)
        return min(_GPU_HYPOTHESES, 1 + free_bytes // bytes_each)

    def push(self, parents: Ints, *in_use: Ints) -> Ints:
        """Return a new state for each of the `parents`, whose vector the caller must fill in.

        Any state may be freed, except for the `parents`, those `in_use` and their ancestors.
        """
        new = self.pool.push(parents, *in_use)
        if len(self.pool) > len(self.vectors):
            held = self.vectors
            self.vectors = held.new_empty(len(self.pool), *held.shape[1:])
            self.vectors[: len(held)] = held
        return new

    def indices(self, array: Ints) -> Tensor:
        """Return an `array` of indices as a tensor on the device."""
        return torch.from_numpy(np.ascontiguousarray(array, np.int64)).to(self.device)

    def look_up(self, table: Tensor, members: Ints, rows: Ints) -> Tensor:
        """Return `table[members[i], rows[i]]` for each i, from a [members, rows, ...] `table`."""
        return table.flatten(0, 1).index_select(0, self.indices(members * table.shape[1] + rows))

    def by_member(
        self, function: Callable[[Tensor], Tensor], rows: Tensor, members: Ints
    ) -> Tensor:
        """Apply a function of the whole group to rows that each belong to one member.

        Args:
            function: It takes and returns [members, rows, ...], and treats each row on its own.
            rows: [rows, ...] The inputs, in any order. They are sorted by member and padded.
            members: [rows] The member of each.

        Returns:
            [rows, ...] The results, in the order of the inputs.
        """
        if self.members == 1:
            return function(rows[None])[0]
        counts = np.bincount(members, minlength=self.members)
        widest = int(counts.max())
        # Each member gets `widest` slots, and its rows fill the first of them.
        padding_before = np.arange(self.members) * widest - offsets_of(counts)[:-1]
        order = np.argsort(members, kind="stable")
        places = np.empty(len(members), np.int64)
        places[order] = np.arange(len(members)) + np.repeat(padding_before, counts)
        slots = self.indices(places)
        padded = rows.new_zeros(self.members * widest, *rows.shape[1:]).index_copy_(0, slots, rows)
        results = function(padded.unflatten(0, (self.members, widest)))
        return results.flatten(0, 1).index_select(0, slots)

    def linear(
        self, weight: Tensor, rows: Tensor, members: Ints, bias: Tensor | None = None
    ) -> Tensor:
        """Put each row through its member's linear layer, and return the [rows, out] results.

        Args:
            weight: [members, out, in] The layers' weights.
            rows: [rows, in] The inputs.
            members: [rows] The member of each input.
            bias: [members, out] The layers' biases, if they have any.
        """
        return self.by_member(lambda padded: product(padded, weight.mT, bias), rows, members)

    def _log_softmax(self, states: Ints) -> Tensor:
        logits = self.logits(states)
        return logits.to(widened_type(logits)).log_softmax(1)
