"""The stepper for any causal language model: it reads each prefix again at every step.

A stepper runs a model one token at a time, for search and generation. See `search/stepper.py`.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints
from hf_synlm.data.subwords import END
from hf_synlm.models.configs import context_size
from hf_synlm.search.states import NO_STATE, padded_to
from hf_synlm.search.tensor_stepper import TensorStepper

_TOKENS_AT_ONCE = 8_192


def window_starts(lengths: Ints, size: int | None) -> Ints:
    """Return where the window starts through which a model sees each prefix.

    As in scoring, a text that is too long is read in windows that overlap by half.

    Args:
        lengths: The length of each prefix.
        size: The most tokens that the model reads at once, or None if it has no limit.
    """
    if size is None:
        return np.zeros_like(lengths)
    stride = size - size // 2
    excess = np.maximum(lengths - size, 0)
    strides = (excess + stride - 1) // stride
    return strides * stride


class RereadingStepper(TensorStepper):
    """A stepper for any causal language `model`, which needs no cache.

    A state is a number that stands for a prefix. Only its last token is stored, and `pool` has its
    parent, the state before that token. Following the parents gives the whole prefix.
    """

    def __init__(self, model: Any) -> None:
        # The base class takes only its device, its type and its number of members from this weight.
        # The 0 is the size of the vector that it keeps for each state, which is not needed here.
        some_weight = next(model.parameters())
        super().__init__({"any": some_weight[None]}, 0)
        self.model = model.eval()
        self.tokens = np.array([END])  # by state; the first state has read the start token, `END`

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        """Return each state's child after its token. Old states not `in_use` may be freed."""
        new = self.push(states, in_use)
        self.tokens = padded_to(self.tokens, len(self.pool))
        self.tokens[new] = tokens
        return new

    @torch.no_grad()
    def logits(self, states: Ints) -> Tensor:
        # [states, longest prefix] Each row has a state, its parent and so on, and then `NO_STATE`.
        chains = self.pool.chains(states)
        lengths = (chains != NO_STATE).sum(1)
        lengths -= window_starts(lengths, context_size(self.model.config))
        parts, order = [], []
        # Prefixes of one length need no padding, which not every model can ignore.
        for length in np.unique(lengths).tolist():
            rows = np.flatnonzero(lengths == length)
            # A chain lists the last token first, so it is read backwards.
            prefixes = self.indices(self.tokens[chains[rows, length - 1 :: -1]])
            for inputs in prefixes.split(1 + _TOKENS_AT_ONCE // length):
                mask = torch.ones_like(inputs)
                output = self.model(input_ids=inputs, attention_mask=mask, use_cache=False)
                parts.append(output.logits[:, -1].clone())  # a view would keep all the logits
            order.append(rows)
        place_of_states = np.concatenate(order).argsort()  # undoes the grouping by length
        return torch.cat(parts)[self.indices(place_of_states)]
