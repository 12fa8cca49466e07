"""Each kind of cell kernel, and the matrix product, against autograd in float64."""

from importlib import import_module

import numpy as np
import pytest
import torch

from hf_synlm.kernels import products
from hf_synlm.kernels.recurrence import layer
from hf_synlm.kernels.recurrence.levels import Levels, Links
from hf_synlm.models.rnng.plan import _stack_links

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
KERNELS = [("plain", "cpu"), ("numba", "cpu"), pytest.param("triton", "cuda", marks=needs_gpu)]
MEMBERS, INPUTS = 3, 5


def sequences(device):
    """Four sequences of unequal lengths, in time order. The row that each row continues, or -1."""
    return np.tile([-1, -1, -1, -1, 0, 1, 2, 4, 5, 6, 7], (MEMBERS, 1)), Levels([4, 3, 3, 1])


def stacks(device):
    random, rows = np.random.RandomState(0), 40
    beneath = np.array([[random.randint(-1, row) for row in range(rows)] for _ in range(MEMBERS)], np.int32)
    depth = np.zeros_like(beneath)
    for member, row in np.argwhere(beneath >= 0):
        depth[member, row] = depth[member, beneath[member, row]] + 1
    sizes, *links = _stack_links(beneath, depth)
    return beneath, Levels(sizes.tolist(), Links(*(torch.from_numpy(link).to(device) for link in links)))


def one_row_at_a_time(cell, inputs, weights, beneath):
    outputs = []
    for member in range(MEMBERS):
        own, states = {name: weight[member] for name, weight in weights.items()}, {-1: None}
        for row, continued in enumerate(beneath[member]):
            states[row] = torch.func.functional_call(cell, own, (inputs[member, row], states[continued]))
            outputs.append(states[row][0] if isinstance(states[row], tuple) else states[row])
    return torch.stack(outputs).view(*beneath.shape, -1)


@pytest.mark.parametrize("shape", [sequences, stacks])
@pytest.mark.parametrize("cell_class", [torch.nn.LSTMCell, torch.nn.RNNCell])
@pytest.mark.parametrize(("width", "scale"), [(7, 1), (150, 1), (7, 200)], ids=["narrow", "wide", "saturated"])
@pytest.mark.parametrize(("kind", "device"), KERNELS)
def test_cells_and_their_gradients_equal_torchs_own(monkeypatch, kind, device, width, scale, cell_class, shape):
    cells = import_module(f"hf_synlm.kernels.recurrence.{kind}_cells")
    monkeypatch.setattr(layer, "cells_for", lambda *arguments: cells)
    torch.manual_seed(0)
    cell, (beneath, levels) = cell_class(INPUTS, width), shape(device)
    leaves = {name: torch.randn(MEMBERS, *weight.shape) / width**0.5 for name, weight in cell.named_parameters()}
    leaves["inputs"] = scale * torch.randn(*beneath.shape, INPUTS)
    to_output = torch.randn(*beneath.shape, width)

    def with_gradients(function, **conversion):
        own = {name: leaf.to(**conversion).detach().requires_grad_() for name, leaf in leaves.items()}
        output = function(own["inputs"], {name: own[name] for name in own if name != "inputs"})
        gradients = torch.autograd.grad(output, list(own.values()), to_output.to(**conversion))
        return [result.cpu().double() for result in (output, *gradients)]

    found = with_gradients(lambda inputs, weights: layer.recur(inputs, weights, "{}", levels), device=device)
    expected = with_gradients(lambda *both: one_row_at_a_time(cell, *both, beneath), dtype=torch.float64)
    for own, reference in zip(found, expected, strict=True):
        torch.testing.assert_close(own, reference, rtol=0, atol=5e-6 * scale * max(1, reference.abs().max().item()))


def test_a_large_product_on_one_thread_equals_torchs_own(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    torch.manual_seed(0)
    leaves = [torch.randn(shape, requires_grad=True) for shape in [(2, 300, 130), (2, 140, 130), (2, 140)]]
    left, weight, bias = leaves
    assert products._goes_to_numpy(left, weight.mT)
    to_output = torch.randn(2, 300, 140)
    found, expected = (
        (output, *torch.autograd.grad(output, leaves, to_output))
        for output in (products.product(left, weight.mT, bias), left @ weight.mT + bias[:, None])
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=2e-4)
