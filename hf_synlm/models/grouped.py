"""Layers whose weights have a leading axis of members, so that many small models run as one."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import torch
from torch import Tensor

Weights = Mapping[str, Tensor]


def linear(inputs: Tensor, weights: Weights, name: str) -> Tensor:
    """[members, rows, in] to [members, rows, out]."""
    return torch.baddbmm(weights[f"{name}.bias"][:, None], inputs, weights[f"{name}.weight"].mT)


def rows_of(values: Tensor, rows: Tensor) -> Tensor:
    """Each member's own rows: [members, n, width] and [members, ...] to [members, ..., width]."""
    first_rows = torch.arange(len(values), device=rows.device) * values.shape[1]
    flat = rows.flatten(1) + first_rows[:, None]
    return values.flatten(0, 1).index_select(0, flat.flatten()).view(*rows.shape, values.shape[-1])


def embedded(table: Tensor, tokens: Tensor) -> Tensor:
    """A common token's gradient is a sum of thousands, which a GPU would round after each term in bfloat16."""
    return rows_of(table.to(torch.promote_types(table.dtype, torch.float32)), tokens).to(table.dtype)


class Dropout:
    """Dropout with one mask for all members, so that a member's training does not depend on its group."""

    def __init__(self, training: bool, generator: torch.Generator | None = None) -> None:
        self.training = training
        self.generator = generator

    def __call__(self, values: Tensor, rate: float) -> Tensor:
        mask = self.mask(values.shape[1:], rate, values)
        return values if mask is None else values * mask

    def mask(self, shape: torch.Size | tuple[int, ...], rate: float, like: Tensor) -> Tensor | None:
        if not self.training or not rate:
            return None
        # Four 16-bit draws from each 64-bit one: `bernoulli_` takes a third of a small model's time on a CPU.
        count = torch.Size(shape).numel()
        bits = torch.empty(-(-count // 4), dtype=torch.int64, device=like.device)
        draws = bits.random_(-(2**63), None, generator=self.generator).view(torch.int16)[:count].view(shape)
        return (draws >= round(rate * 2**16) - 2**15).to(like.dtype).mul_(1 / (1 - rate))


def compiles(like: Tensor) -> bool:
    """Steps are compiled on CUDA, where their many small kernels would each cost a trip to memory."""
    return like.is_cuda


@cache
def compiled_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """The first shapes get kernels of their own, and all later ones share a general set."""
    return torch.compile(function)
