"""The stepper for any causal language model: it reads each prefix again at every step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints
from hf_synlm.data.subwords import END
from hf_synlm.models.configs import context_size
from hf_synlm.search.stepper import padded_to
from hf_synlm.search.tensor_stepper import TensorStepper

_TOKENS_AT_ONCE = 8_192


def window_starts(lengths: Ints, size: int | None) -> Ints:
    """The first token that a model sees of prefixes so long. As in scoring, its windows overlap by half."""
    if size is None:
        return np.zeros_like(lengths)
    stride = size - size // 2
    return -(-np.maximum(lengths - size, 0) // stride) * stride


class RereadingStepper(TensorStepper):
    """A state is its last token, on top of the state before."""

    def __init__(self, model: Any) -> None:
        super().__init__({"any": next(model.parameters())[None]}, 0)
        self.model, self.tokens = model.eval(), np.array([END])

    def advance(self, states: Ints, tokens: Ints, in_use: Ints) -> Ints:
        new = self.push(states, in_use)
        self.tokens = padded_to(self.tokens, len(self.pool))
        self.tokens[new] = tokens
        return new

    @torch.no_grad()
    def logits(self, states: Ints) -> Tensor:
        chains = self.pool.chains(states)
        lengths = (chains >= 0).sum(1)
        lengths -= window_starts(lengths, context_size(self.model.config))
        parts, order = [], []
        # Prefixes of one length need no padding, which not every model can ignore.
        for length in np.unique(lengths).tolist():
            rows = np.flatnonzero(lengths == length)
            for inputs in self.indices(self.tokens[chains[rows, length - 1 :: -1]]).split(
                1 + _TOKENS_AT_ONCE // length
            ):
                output = self.model(
                    input_ids=inputs, attention_mask=torch.ones_like(inputs), use_cache=False
                )
                parts.append(output.logits[:, -1].clone())
            order.append(rows)
        return torch.cat(parts)[self.indices(np.concatenate(order).argsort())]
