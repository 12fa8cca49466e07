"""The narrow Transformer's kernels for one CPU thread, against autograd in float64."""

import copy

import numba
import numpy as np
import pytest
import torch
from test_recurrence import needs_tiles
from transformers import XGLMConfig, XGLMForCausalLM

from hf_synlm.devices import torch_threads
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.transformer import grouped
from hf_synlm.models.transformer.kernels.mixing import activate_backward
from hf_synlm.training.group import Group

pytestmark = needs_tiles
VOCABULARY = 23


def random_group(heads, ffn, dropout, scale=0.1, head_width=64):
    """Two members, whose biases and gains are as random as their other weights."""
    torch.manual_seed(0)
    config = XGLMConfig(
        vocab_size=VOCABULARY,
        d_model=head_width * heads,
        attention_heads=heads,
        ffn_dim=ffn,
        num_layers=2,
        dropout=dropout,
        attention_dropout=dropout / 2,
    )
    group = Group(XGLMForCausalLM(config), 2)
    with torch.no_grad():
        for name, weight in group.weights.items():
            weight.add_(torch.randn_like(weight), alpha=scale if "q_proj" in name else 0.1)
    return group


def costs_and_gradients(group, lengths):
    inputs, targets = np.random.RandomState(0).randint(2, VOCABULARY, (2, 2, sum(lengths)))
    dropout = Dropout(True, torch.Generator().manual_seed(1))
    with torch_threads(1):
        nats = group.nats(inputs, targets, np.array(lengths), dropout)
        gradients = torch.autograd.grad(nats.sum(), list(group.weights.values()))
    return {"nats": nats.detach(), **dict(zip(group.weights, gradients, strict=True))}


@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize(
    ("heads", "head_width", "ffn", "lengths", "scale"),
    [
        (2, 64, 512, [128] * 3, 0.1),
        (1, 64, 64, [150] * 3, 0.1),
        (2, 64, 192, [29] * 2, 0.1),
        (1, 64, 128, [2], 0.1),
        (1, 64, 64, [65] * 2, 3),
        (2, 64, 128, [1, 70, 3, 64, 200, 9, 63, 2], 0.1),
        (3, 16, 96, [5, 40, 1, 130, 17], 0.1),
        (2, 48, 80, [33, 2, 90], 0.1),
    ],
)
def test_the_kernels_equal_the_plain_layer(
    monkeypatch, heads, head_width, ffn, lengths, scale, dropout
):
    """The largest scale gives scores whose exponentials overflow float32."""
    group = random_group(heads, ffn, dropout, scale, head_width)
    exact = copy.copy(group)
    exact.weights = {name: weight.double() for name, weight in group.weights.items()}
    expected = costs_and_gradients(exact, lengths)
    monkeypatch.delattr(grouped, "linear")
    for name, found in costs_and_gradients(group, lengths).items():
        # A key's bias cancels in the softmax, so its gradient is rounding alone.
        size = expected[name.replace("k_proj.bias", "k_proj.weight")].abs().max().item()
        torch.testing.assert_close(
            found.double(), expected[name], rtol=0, atol=2e-4 * scale * size, msg=name
        )


def test_a_member_that_turns_nan_shows_it_and_leaves_the_other_untouched():
    group = random_group(2, 128, 0.3)
    expected = costs_and_gradients(group, [70, 70])
    with torch.no_grad():
        group.weights["model.layers.0.self_attn.k_proj.weight"][0, 5, 7] = torch.nan
    found = costs_and_gradients(group, [70, 70])
    assert found["nats"][0].isnan().all()
    assert all(torch.equal(found[name][1], expected[name][1]) for name in found)


@pytest.mark.parametrize(
    ("heads", "head_width", "ffn"), [(4, 24, 64), (1, 128, 64), (2, 64, 100), (3, 64, 64)]
)
def test_other_shapes_take_the_plain_layer(monkeypatch, heads, head_width, ffn):
    monkeypatch.delattr(grouped, "attention_sublayer")
    group = random_group(heads, ffn, 0.3, head_width=head_width)
    assert costs_and_gradients(group, [9, 9])["nats"].isfinite().all()


def test_gelu_and_its_slope_are_right_to_rounding():
    extremes = torch.tensor([0, 1e-30, -1e18, 1e18])
    points = torch.cat([torch.linspace(-15, 15, 6_396), extremes]).view(-1, 64)
    values, slopes = np.empty((2, *points.shape), np.float32)
    compiled = numba.njit(lambda *arrays: activate_backward(*arrays))
    compiled(points.numpy(), np.ones_like(values), values, slopes)
    exact = points.double().requires_grad_()
    expected = torch.nn.functional.gelu(exact)
    [expected_slopes] = torch.autograd.grad(expected.sum(), exact)
    np.testing.assert_allclose(values, expected.detach(), rtol=2e-7, atol=5e-7)
    np.testing.assert_allclose(slopes, expected_slopes, rtol=0, atol=5e-7)
