"""Batched matrix products, each sent to the library that is fastest for it.

On one CPU thread, products with many rows and few columns go to our own kernels in `tiles`, and on
AMD processors large ones go to NumPy. PyTorch's x86 builds call MKL, which is slower than NumPy's
OpenBLAS on AMD processors, and faster on Intel's. With several threads, the two libraries' pools
would compete for the cores.

The left factor is usually a layer's inputs, and the right one its weight, transposed.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_name
from threadpoolctl import ThreadpoolController
from torch import Tensor

from hf_synlm.kernels.tiles import multiply, packed, suits_tiles

IS_AMD = get_host_cpu_name().startswith("znver")  # LLVM's name for the Zen processors
# A call outside PyTorch has a fixed cost. NumPy repays it from this many multiplications a matrix,
# and `tiles` from this many rows.
_LARGE = 2**22
_TALL = 512


def product(left: Tensor, right: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `left @ right + bias` for each member of a group of models.

    Args:
        left: [members, rows, inner].
        right: [members, inner, columns].
        bias: [members, columns], or None.

    Returns:
        [members, rows, columns].
    """
    if left.shape[1] >= _TALL and left.is_contiguous() and suits_tiles(left, *right.shape[1:]):
        result = _TiledProduct.apply(left, right)
    elif _goes_to_numpy(left, right):
        result = _NumpyProduct.apply(left, right)
    else:
        return torch.bmm(left, right) if bias is None else torch.baddbmm(bias[:, None], left, right)
    return result if bias is None else result.add_(bias[:, None])


def _goes_to_numpy(left: Tensor, right: Tensor) -> bool:
    is_amd_float32 = IS_AMD and left.is_cpu and left.dtype == torch.float32
    if not is_amd_float32 or torch.compiler.is_compiling():
        return False
    multiplications = left.shape[1] * right.shape[1] * right.shape[2]
    return multiplications >= _LARGE and torch.get_num_threads() == 1


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _NumpyProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        with _blas().limit(limits=1), np.errstate(all="ignore"):
            return torch.from_numpy(left.detach().numpy() @ right.detach().numpy())

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right = ctx.saved_tensors
        gradient = gradient.contiguous()
        # `right` is a transposed weight, whose gradient should be laid out as it is.
        return product(gradient, right.mT), product(gradient.mT, left).mT


class _TiledProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _tiled(left, right)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        left, right = ctx.saved_tensors
        gradient = gradient.contiguous()
        # As in `_NumpyProduct`, the gradient of `right` is laid out as a transposed weight.
        return _tiled(gradient, right.mT), _tiled(gradient.mT, left).mT


def _tiled(left: Tensor, right: Tensor) -> Tensor:
    result = left.new_empty(*left.shape[:2], right.shape[2])
    contiguous_right = packed(right)
    for arrays in zip(result.numpy(), left.detach().numpy(), contiguous_right, strict=True):
        multiply(*arrays, False)  # False: replace the empty result, and do not add to it
    return result
