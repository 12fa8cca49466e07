"""Each kind of cell kernel, the matrix products and the softmax, against autograd in float64."""

import itertools
from functools import partial
from importlib import import_module

import numpy as np
import pytest
import torch
from llvmlite.binding import get_host_cpu_name

from hf_synlm.devices import torch_threads
from hf_synlm.kernels import head, panels, products, tiles
from hf_synlm.kernels.recurrence import layer
from hf_synlm.kernels.recurrence.levels import Levels
from hf_synlm.models.rnng.plan import stack_levels

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
KERNELS = [("plain", "cpu"), ("numba", "cpu"), pytest.param("triton", "cuda", marks=needs_gpu)]
MEMBERS, INPUTS = 3, 5
needs_amd = pytest.mark.skipif(
    not get_host_cpu_name().startswith("znver"), reason="needs an AMD processor"
)
needs_tiles = pytest.mark.skipif(
    not torch.backends.cpu.get_cpu_capability().startswith("AVX"), reason="needs AVX2"
)


@pytest.fixture
def one_thread():
    with torch_threads(1):
        yield


def sequences(device):
    """Four sequences of unequal lengths, in time order. The row that each row continues, or -1."""
    return np.tile([-1, -1, -1, -1, 0, 1, 2, 4, 5, 6, 7], (MEMBERS, 1)), Levels([4, 3, 3, 1])


def stacks(device):
    random, rows = np.random.RandomState(0), 40
    beneath = [[random.randint(-1, row) for row in range(rows)] for _ in range(MEMBERS)]
    return with_stack_levels(beneath, device)


def with_stack_levels(beneath, device):
    beneath = np.array(beneath, np.int32)
    depth = np.zeros_like(beneath)
    for member, row in np.argwhere(beneath >= 0):
        depth[member, row] = depth[member, beneath[member, row]] + 1
    return beneath, stack_levels(beneath, depth, torch.device(device))


LAYERS = list(itertools.product([torch.nn.LSTMCell, torch.nn.RNNCell], [sequences, stacks]))


def one_row_at_a_time(cell, inputs, weights, beneath):
    outputs = []
    for member in range(len(beneath)):
        member_weights = {name: weight[member] for name, weight in weights.items()}
        states = {-1: None}
        for row, continued in enumerate(beneath[member]):
            states[row] = torch.func.functional_call(
                cell, member_weights, (inputs[member, row], states[continued])
            )
            outputs.append(states[row][0] if isinstance(states[row], tuple) else states[row])
    return torch.stack(outputs).view(*beneath.shape, -1)


@pytest.mark.parametrize("shape", [sequences, stacks])
@pytest.mark.parametrize("cell_class", [torch.nn.LSTMCell, torch.nn.RNNCell])
@pytest.mark.parametrize(
    ("width", "scale"), [(7, 1), (150, 1), (7, 200)], ids=["narrow", "wide", "saturated"]
)
@pytest.mark.parametrize(("kind", "device"), KERNELS)
def test_cells_and_their_gradients_equal_torchs_own(
    monkeypatch, kind, device, width, scale, cell_class, shape
):
    cells = import_module(f"hf_synlm.kernels.recurrence.{kind}_cells")
    monkeypatch.setattr(layer, "cells_for", lambda *arguments: cells)
    assert_layer_equals(cell_class(INPUTS, width), shape, device, scale)


@needs_tiles
@pytest.mark.parametrize("shape", [sequences, stacks])
@pytest.mark.parametrize("cell_class", [torch.nn.LSTMCell, torch.nn.RNNCell])
@pytest.mark.parametrize("widths", [(64, 64), (128, 64), (64, 128), (32, 48)])
def test_a_tiled_layer_equals_torchs_own(one_thread, monkeypatch, widths, cell_class, shape):
    monkeypatch.delattr(layer, "cells_for")
    assert_layer_equals(cell_class(*widths), shape, "cpu", 1)


@needs_tiles
@pytest.mark.parametrize("shape", [sequences, stacks])
@pytest.mark.parametrize("cell_class", [torch.nn.LSTMCell, torch.nn.RNNCell])
def test_a_wide_layer_in_panels_equals_torchs_own(one_thread, monkeypatch, cell_class, shape):
    monkeypatch.delattr(panels, "product")
    assert_layer_equals(cell_class(INPUTS, 192), shape, "cpu", 1)


def assert_layer_equals(cell, shape, device, scale):
    torch.manual_seed(0)
    width, (beneath, levels) = cell.hidden_size, shape(device)
    leaves = {
        name: torch.randn(len(beneath), *weight.shape) / width**0.5
        for name, weight in cell.named_parameters()
    }
    leaves["inputs"] = scale * torch.randn(*beneath.shape, cell.input_size)
    to_output = torch.randn(*beneath.shape, width)

    def with_gradients(function, **conversion):
        copies = {
            name: leaf.to(**conversion).detach().requires_grad_() for name, leaf in leaves.items()
        }
        weights = {name: copies[name] for name in copies if name != "inputs"}
        output = function(copies["inputs"], weights)
        gradients = torch.autograd.grad(output, list(copies.values()), to_output.to(**conversion))
        return [result.cpu().double() for result in (output, *gradients)]

    found = with_gradients(partial(layer.recurrent_layer, name="{}", levels=levels), device=device)
    slowly = partial(one_row_at_a_time, cell, beneath=beneath)
    expected = with_gradients(slowly, dtype=torch.float64)
    for value, reference in zip(found, expected, strict=True):
        size = max(1, reference.abs().max().item())
        torch.testing.assert_close(value, reference, rtol=0, atol=5e-6 * scale * size)


@pytest.mark.parametrize(
    ("path", "rows", "inner", "columns"),
    [
        pytest.param("Numpy", 300, 130, 140, marks=needs_amd),
        pytest.param("Tiled", 517, 128, 64, marks=needs_tiles),
    ],
)
def test_a_large_product_on_one_thread_equals_torchs_own(one_thread, path, rows, inner, columns):
    torch.manual_seed(0)
    shapes = [(2, rows, inner), (2, columns, inner), (2, columns)]
    leaves = [torch.randn(shape, requires_grad=True) for shape in shapes]
    left, weight, bias = leaves
    assert path in products.product(left, weight.mT).grad_fn.name()
    to_output = torch.randn(2, rows, columns)
    found, expected = (
        (output, *torch.autograd.grad(output, leaves, to_output))
        for output in (products.product(left, weight.mT, bias), left @ weight.mT + bias[:, None])
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=2e-4)


def test_tiles_are_exact_on_whole_numbers():
    random = np.random.RandomState(0)
    cases = itertools.product(range(15), [0, 1, 128, 131], [16, 96, 112, 192], [False, True])
    for rows, depth, columns, adds in cases:
        shapes = [(rows + 2, columns), (depth, rows), (depth, columns)]
        result, left, right = (random.randint(-9, 9, shape).astype(np.float32) for shape in shapes)
        expected = result.copy()
        expected[1:-1] = left.T @ right + adds * result[1:-1]
        tiles.multiply(result[1:-1], left.T, right, adds)
        np.testing.assert_array_equal(result, expected)


@needs_tiles
@pytest.mark.parametrize("weighs_alike", [True, False])
@pytest.mark.parametrize(
    ("rows", "width", "scale"), [(150, 64, 0.3), (64, 128, 0.3), (1, 64, 0.3), (70, 64, 10)]
)
def test_the_fused_softmax_equals_cross_entropy(
    one_thread, monkeypatch, rows, width, scale, weighs_alike
):
    monkeypatch.delattr(head, "target_nats")
    torch.manual_seed(0)
    leaves = [scale * torch.randn(2, rows, width), torch.randn(2, 141, width), torch.randn(2, 141)]
    leaves[2][:, :2] = -torch.inf
    leaves = [leaf.requires_grad_() for leaf in leaves]
    targets = torch.randint(2, 141, (2, rows))
    targets[1, 3::5] = -100
    to_nats = torch.randn(2, 1 if weighs_alike else rows).expand(2, rows)
    hidden, table, bias = (leaf.double() for leaf in leaves)
    logits = table @ hidden.mT + bias[..., None]
    plain = torch.nn.functional.cross_entropy(logits, targets, reduction="none").float()
    found, expected = (
        (nats, *torch.autograd.grad(nats, leaves, to_nats))
        for nats in (head.head_nats(*leaves, targets), plain)
    )
    for value, reference in zip(found, expected, strict=True):
        size = reference.abs().max().item()
        torch.testing.assert_close(value, reference, rtol=0, atol=2e-6 * max(1, scale) * size)
    assert not found[2][:, :2].any()
    with torch.no_grad():
        assert torch.equal(head.head_nats(*leaves, targets), found[0])


@needs_tiles
def test_the_fused_softmax_hides_no_fault(one_thread):
    hidden, table, targets = torch.ones(1, 3, 64), torch.ones(1, 5, 64), torch.tensor([[0, 1, 2]])
    with pytest.raises(IndexError, match="outside a vocabulary of 5"):
        head.head_nats(hidden, table, None, targets + 3)
    table[0, 4, 0] = torch.nan
    assert head.head_nats(hidden, table, None, targets).isnan().all()
