"""Layers that run a group of small models as one.

The models are called members, and each weight has a leading axis with an entry for each member.
`Weights` holds those tensors, under the names that a single model gives its parameters.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints
from hf_synlm.devices import can_compile
from hf_synlm.kernels.products import product

Weights = Mapping[str, Tensor]


def on_device(array: Ints, device: torch.device) -> Tensor:
    """Return an array as a tensor on a device."""
    tensor = torch.from_numpy(array)
    if device.type == "cuda":
        # A copy from pinned memory is queued, so the CPU does not wait for it.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def ids_beside(weights: Weights, ids: Ints) -> Tensor:
    """Return the ids as a tensor of int64, on the same device as the weights."""
    return on_device(np.ascontiguousarray(ids), next(iter(weights.values())).device).long()


def target_nats(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the surprisal of [...] targets under [..., vocabulary] logits.

    A target of -100, which is torch's mark for a place that is not scored, gets 0.
    """
    flat = logits.flatten(0, -2).to(widened_type(logits))
    nats = torch.nn.functional.cross_entropy(flat, targets.flatten(), reduction="none")
    return nats.view(targets.shape)


def widened_type(like: Tensor) -> torch.dtype:
    """Return the type of `like`, but at least float32, for sums that 16 bits would spoil."""
    return torch.promote_types(like.dtype, torch.float32)


def linear(inputs: Tensor, weights: Weights, name: str) -> Tensor:
    """Apply each member's linear layer.

    Args:
        inputs: [members, rows, in].
        weights: The group's weights.
        name: The layer's name among them, before `.weight` and `.bias`.

    Returns:
        [members, rows, out].
    """
    return product(inputs, weights[f"{name}.weight"].mT, weights[f"{name}.bias"])


def flat_rows(rows: Tensor, count: int) -> Tensor:
    """Turn places among each member's own rows into places among the rows of all members.

    Args:
        rows: [members, ...] places.
        count: The number of rows that each member has.

    Returns:
        The places, along one axis.
    """
    if len(rows) == 1:
        return rows.flatten()
    firsts = torch.arange(0, len(rows) * count, count, device=rows.device)
    return (rows.flatten(1) + firsts[:, None]).flatten()


def rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """Take [members, ...] `rows` of [members, n, width] `values`, as [members, ..., width]."""
    chosen = values.flatten(0, 1).index_select(0, flat_rows(rows, values.shape[1]))
    return chosen.view(*rows.shape, values.shape[-1])


def embedded(table: Tensor, tokens: Tensor) -> Tensor:
    """Look up [members, ...] tokens in a [members, vocabulary, width] table of embeddings.

    A common token's gradient has thousands of terms, so it is always summed in float32 or wider.
    """
    if not table.is_cuda:
        return rows_of(table.to(widened_type(table)), tokens).to(table.dtype)
    # CUDA's kernel sums in float32.
    places = flat_rows(tokens, table.shape[1]).view(tokens.shape)
    return torch.nn.functional.embedding(places, table.flatten(0, 1))


class Dropout:
    """The random noise of training.

    All members get the same noise, so a member's noise does not depend on its place in the group.

    Args:
        training: Whether to add any noise.
        generator: What draws it, or None for torch's global generator.

    Attributes:
        position_shift: Another kind of noise, which the training loop sets. A model with fixed
            position embeddings starts each sequence at a random position from 0 to this.
    """

    def __init__(self, training: bool, generator: torch.Generator | None = None) -> None:
        self.training = training
        self.generator = generator
        self.position_shift = 0

    def __call__(self, values: Tensor, rate: float) -> Tensor:
        """Drop the share `rate` of [members, ...] `values`, the same ones for every member."""
        mask = self.mask(values.shape[1:], rate, values)
        return values if mask is None else values * mask

    def mask(self, shape: torch.Size | tuple[int, ...], rate: float, like: Tensor) -> Tensor | None:
        """Draw a mask that is 0 for a dropped value, and 1 / (1 - rate) for a kept one.

        Args:
            shape: The mask's shape, which has no axis of members.
            rate: The share of the values to drop.
            like: A tensor with the type and the device that the mask should have.

        Returns:
            The mask, or None if nothing is to be dropped.
        """
        if not self.training or not rate:
            return None
        if like.device.type not in ("cpu", "cuda"):  # Apple's MPS cannot draw 64 bits
            is_kept = torch.rand(shape, device=like.device, generator=self.generator) >= rate
            return is_kept.to(like.dtype) / (1 - rate)
        # Each 64-bit draw is cut into four of 16 bits, because `bernoulli_` would take a third of a
        # small model's time on a CPU.
        count = torch.Size(shape).numel()
        bits = torch.empty((count + 3) // 4, dtype=torch.int64, device=like.device)
        bits.random_(-(2**63), None, generator=self.generator)
        draws = bits.view(torch.int16)[:count].view(shape)
        is_kept = draws >= round(rate * 2**16) - 2**15  # the draws are signed, so start at -2**15
        return is_kept.to(like.dtype).mul_(1 / (1 - rate))


def compiles(like: Tensor) -> bool:
    """Say whether `torch.compile` is used on the device of the tensor `like`."""
    return can_compile(like.device.type)


@cache
def compiled_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a `function` of a model, such as a layer, with `torch.compile`, and only once.

    The first shapes that it meets get special kernels, and later ones share a general set.
    """
    return torch.compile(function)
