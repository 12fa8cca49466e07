"""Layers whose weights have a leading axis of members, so that many small models run as one."""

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
    """An array as a tensor on the device. A copy from pinned memory is queued, so the CPU does not wait for it."""
    tensor = torch.from_numpy(array)
    return (
        tensor.pin_memory().to(device, non_blocking=True)
        if device.type == "cuda"
        else tensor.to(device)
    )


def ids_beside(weights: Weights, ids: Ints) -> Tensor:
    """The ids as a tensor on the weights' device."""
    return on_device(np.ascontiguousarray(ids), next(iter(weights.values())).device).long()


def target_nats(logits: Tensor, targets: Tensor) -> Tensor:
    """The cost of each target, in their shape. Ignored targets cost 0."""
    flat = logits.flatten(0, -2).to(widened_type(logits))
    return torch.nn.functional.cross_entropy(flat, targets.flatten(), reduction="none").view(
        targets.shape
    )


def widened_type(like: Tensor) -> torch.dtype:
    """The tensor's type, but at least float32: for sums that 16 bits would round too much."""
    return torch.promote_types(like.dtype, torch.float32)


def linear(inputs: Tensor, weights: Weights, name: str) -> Tensor:
    """[members, rows, in] to [members, rows, out]."""
    return product(inputs, weights[f"{name}.weight"].mT, weights[f"{name}.bias"])


def flat_rows(rows: Tensor, count: int) -> Tensor:
    """[members, ...] places among each member's `count` rows, as places among the rows of all."""
    if len(rows) == 1:
        return rows.flatten()
    return (
        rows.flatten(1) + torch.arange(0, len(rows) * count, count, device=rows.device)[:, None]
    ).flatten()


def rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """Gather each member's rows: [members, n, width] and [members, ...] to [members, ..., width]."""
    return (
        values.flatten(0, 1)
        .index_select(0, flat_rows(rows, values.shape[1]))
        .view(*rows.shape, values.shape[-1])
    )


def embedded(table: Tensor, tokens: Tensor) -> Tensor:
    """Each member's embeddings of its tokens. A common token's gradient has thousands of terms, summed in float32."""
    if not table.is_cuda:
        return rows_of(table.to(widened_type(table)), tokens).to(table.dtype)
    # CUDA's kernel sums in float32.
    return torch.nn.functional.embedding(
        flat_rows(tokens, table.shape[1]).view(tokens.shape), table.flatten(0, 1)
    )


class Dropout:
    """The random noise of training. All members share it, so none depends on its group.

    Args:
        training: Whether to add any noise.
        generator: What draws it, or None for torch's global generator.

    Attributes:
        position_shift: A model with fixed position embeddings starts each sequence at a random
            position from 0 to this.
    """

    def __init__(self, training: bool, generator: torch.Generator | None = None) -> None:
        self.training = training
        self.generator = generator
        self.position_shift = 0

    def __call__(self, values: Tensor, rate: float) -> Tensor:
        mask = self.mask(values.shape[1:], rate, values)
        return values if mask is None else values * mask

    def mask(self, shape: torch.Size | tuple[int, ...], rate: float, like: Tensor) -> Tensor | None:
        if not self.training or not rate:
            return None
        if like.device.type not in ("cpu", "cuda"):  # Apple's MPS cannot draw 64 bits
            return (torch.rand(shape, device=like.device, generator=self.generator) >= rate).to(
                like.dtype
            ) / (1 - rate)
        # Four 16-bit draws from each 64-bit one: `bernoulli_` takes a third of a small model's time on a CPU.
        count = torch.Size(shape).numel()
        bits = torch.empty(-(-count // 4), dtype=torch.int64, device=like.device)
        draws = (
            bits.random_(-(2**63), None, generator=self.generator)
            .view(torch.int16)[:count]
            .view(shape)
        )
        return (draws >= round(rate * 2**16) - 2**15).to(like.dtype).mul_(1 / (1 - rate))


def compiles(like: Tensor) -> bool:
    return can_compile(like.device.type)


@cache
def compiled_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """`torch.compile`, once a function. The first shapes get special kernels, and later ones share a general set."""
    return torch.compile(function)
