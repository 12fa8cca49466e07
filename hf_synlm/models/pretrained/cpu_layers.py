"""Faster CPU versions of a pretrained model's layers, whose results differ only by rounding."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation
from transformers.pytorch_utils import Conv1D

from hf_synlm.kernels.products import IS_AMD

# Below this many weights, setting up oneDNN's product costs more than it saves.
_LARGE_LAYER = 100_000


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """Compute `torch.nn.functional.linear`, with oneDNN if that is faster."""
    if not _suits_onednn(weight) or inputs.dtype != weight.dtype:
        return nn.functional.linear(inputs, weight, bias)
    # The last three arguments say that no activation follows the product.
    return torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], "")


def _suits_onednn(weight: Tensor) -> bool:
    """Return whether oneDNN multiplies by this weight faster than MKL, torch's default.

    That is so for large layers on AMD's processors. On Intel's, MKL is faster.
    """
    is_plain = type(weight) in (Tensor, nn.Parameter)  # not a subclass, as quantised weights are
    if not (IS_AMD and is_plain and weight.is_cpu and weight.dtype == torch.float32):
        return False
    return weight.numel() >= _LARGE_LAYER and torch.backends.mkldnn.is_available()


@contextmanager
def fast_cpu_layers(model: Any) -> Iterator[None]:
    """Use the faster layers in a `model` within the block, which must not compute gradients."""
    candidates = {module: _faster_forward(module) for module in model.modules()}
    forwards = {module: forward for module, forward in candidates.items() if forward}
    for module, forward in forwards.items():
        module.forward = forward
    try:
        yield
    finally:
        for module in forwards:
            del module.forward  # its class's own `forward` then applies again


def _faster_forward(module: Any) -> Any:
    """Return a faster replacement for a module's `forward`, or None if there is none."""
    if "forward" in vars(module):  # another library, such as accelerate, has wrapped it
        return None
    if type(module) is nn.Linear and _suits_onednn(module.weight):
        return partial(_linear, weight=module.weight, bias=module.bias)
    # Conv1D is GPT-2's linear layer, whose weight is stored transposed.
    if type(module) is Conv1D and _suits_onednn(module.weight):
        return partial(_linear, weight=module.weight.T, bias=module.bias)
    if type(module) is NewGELUActivation:  # GPT-2's, which makes eight passes over its input
        return partial(nn.functional.gelu, approximate="tanh")
    return None
