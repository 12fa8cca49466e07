"""The CUDA code, on a pretended card and, where there is one, on a real card."""

from importlib.util import find_spec
from itertools import islice
from unittest import mock

import numpy as np
import pytest
import test_groups
import test_recurrence
import torch
from fake_card import fake_card

from hf_synlm import devices, load_run
from hf_synlm.kernels.recurrence import layer
from hf_synlm.models.tg import network

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setenv(devices.PLAIN_PATH, "1")
    monkeypatch.setattr(layer, "cells_for", layer.cells_for.__wrapped__)
    # A real card's tensors and the pretended card's must not meet in this cache.
    monkeypatch.setattr(network, "_sinusoids", network._sinusoids.__wrapped__)
    devices.can_compile.cache_clear()
    with fake_card() as pretended:
        yield pretended
    devices.can_compile.cache_clear()


class RealCard:
    """A GPU, with the count that a pretended card keeps of its use."""

    def __init__(self):
        torch.cuda.init()
        torch.cuda.reset_accumulated_memory_stats()

    @property
    def calls(self):
        return torch.cuda.memory_stats().get("allocation.all.allocated", 0)


@pytest.fixture
def real_card():
    return RealCard()


needs_gpu = test_recurrence.needs_gpu
on_both_cards = pytest.mark.parametrize(
    "kind", ["card", pytest.param("real_card", marks=needs_gpu)]
)


def test_the_pretended_card_refuses_what_a_real_one_would(card):
    there = torch.ones(3, device="cuda")
    assert (there * torch.tensor(2))[torch.tensor([0])].is_cuda
    assert there.cpu().numpy().sum() == 3
    assert card.waits == ["cpu"]
    for mistake in (
        lambda: there + torch.ones(3),
        lambda: torch.ones(3)[there.long()],
        there[1:].numpy,
    ):
        with pytest.raises((RuntimeError, TypeError), match="on the card"):
            mistake()


def test_the_check_passes_on_a_pretended_card(card, synlm, monkeypatch):
    # Timing would run each path twice.
    monkeypatch.setattr("hf_synlm.training.check._timed", lambda call: (call(), 1.0))
    lines = synlm(
        "check", "--device", "cuda", "--models", "transformer,srn,srnng-lc,tg-td"
    ).splitlines()
    assert {tuple(line.split()[2:4]) for line in lines[1:-2]} == {
        ("float32", "yes"),
        ("bfloat16", "yes"),
    }
    assert "a pretended card" in lines[-1]


@needs_gpu
def test_the_check_passes_on_a_real_card(synlm):
    lines = synlm("check", "--device", "cuda").splitlines()
    assert {line.split()[3] for line in lines[1:-2]} == {"yes"}
    assert torch.cuda.get_device_name() in lines[-1]


@on_both_cards
def test_a_study_leaves_no_tensor_behind(kind, request, synlm, write, tmp_path):
    """Without dropout, whose masks differ, a card must give the CPU's numbers."""
    card = request.getfixturevalue(kind)
    small = {name: fields | {"dropout": 0.0} for name, fields in test_groups.SMALL.items()}
    small["tg"] = {"hidden_size": 16, "intermediate_size": 23, "dropout": 0.0}
    settings = {
        "models": "transformer,lstm,srn-lc-marginal,rnng-td,srnng-lc,srnng-lc-marginal,tg-td",
        "architectures": small, "orders": "LLLLLL,RRRRRR", "comp": "L", "folds": "0",
        "tokenizer": "word", "sentences": 40, "epochs": 1, "rnng_recipe": {"batch_size": 16},
        "recipe": {"warmup_steps": 0, "block_size": 29, "batch_size": 16},
        "beam": {"size": 4, "word_size": 2, "max_nt_run": 4}, "search_sentences": 2, "jobs": 1,
        "precision": "float32", "training_seed": "corpus", "save_models": True, "words": True,
    }  # fmt: skip
    found = {}
    for device in ("cpu", "cuda"):
        assert not card.calls
        synlm(
            "wordorder",
            "--config",
            write("study.yaml", str(settings)),
            "--device",
            device,
            "--out",
            tmp_path / device,
        )
        found[device] = (
            load_run(tmp_path / device)["perplexities"].set_index(["model", "order"]).perplexity
        )
    assert card.calls
    np.testing.assert_allclose(
        found["cuda"], found["cpu"][found["cuda"].index], rtol=1e-3, equal_nan=False
    )


@pytest.mark.parametrize("name", [
    "3gram", "3gram-td", "lstm", "lstm-lc", "srn-bu", "transformer", "transformer-td",
    "transformer-lc", "transformer-bu", "rnng-td", "srnng-lc", "tg-td", "gpt2", "gpt2-td",
])  # fmt: skip
@on_both_cards
def test_a_saved_model_reads_on_a_card_as_on_the_cpu(
    kind, name, checkpoints, request, synlm, write
):
    stimuli, model = write("stimuli.txt", "ba da\nda ba ba\n"), checkpoints(name)
    card = request.getfixturevalue(kind)
    flags = [stimuli, "--model", model, "--beam-size", 6, "--word-beam-size", 3, "--device"]
    found, expected = (synlm("surprisal", *flags, device) for device in ("cuda", "cpu"))
    assert card.calls or "gram" in name
    assert "-" not in name or synlm("parse", *flags, "cuda") == synlm("parse", *flags, "cpu")
    found, expected = (
        [float(line.split()[3]) for line in text.splitlines()[1:]] for text in (found, expected)
    )
    assert found == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", ["transformer", "srn", "srnng-td"])
def test_an_update_never_waits_for_the_card(card, name, monkeypatch):
    """But in the plain cells, which Triton's replace."""
    monkeypatch.setattr(layer, "cells_for", lambda *arguments: mock.Mock())
    *_, updates = test_groups.started(name, test_groups.CORPORA, 0.3, device="cuda")
    next(updates)
    card.waits.clear()
    assert len(list(islice(updates, 2))) == 2
    assert card.waits == []


@needs_gpu
@pytest.mark.parametrize("name", ["transformer", "lstm", "rnng-td", "srnng-lc"])
def test_an_update_never_waits_for_a_real_card(name):
    *_, updates = test_groups.started(name, test_groups.CORPORA, 0.3, device="cuda")
    next(updates)
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert len(list(islice(updates, 2))) == 2
    finally:
        torch.cuda.set_sync_debug_mode("default")


@needs_triton
@pytest.mark.parametrize(
    ("capability", "dtype"), [(90, torch.bfloat16), (75, torch.float32)], ids=["H100", "T4"]
)
def test_every_launch_of_the_cells_compiles_for_a_card(capability, dtype, monkeypatch, tmp_path):
    from triton.backends.compiler import GPUTarget
    from triton.runtime import driver

    from hf_synlm.kernels.recurrence import triton_cells

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    stub = mock.Mock(
        get_current_device=lambda: capability,
        get_current_target=lambda: GPUTarget("cuda", capability, 32),
    )
    monkeypatch.setattr(driver, "_active", stub)
    monkeypatch.setattr(layer, "cells_for", lambda *arguments: triton_cells)
    built = set()
    for kernel in (triton_cells.forward_kernel, triton_cells.backward_kernel):

        def build(*arguments, run=kernel.run, **options):
            built.add(run(*arguments, **options | {"warmup": True}))

        monkeypatch.setattr(kernel, "run", build)
    for cell, shape in test_recurrence.LAYERS:
        beneath, levels = shape("cpu")
        weights = {
            name: value.expand(len(beneath), *value.shape).to(dtype)
            for name, value in cell(5, 64).named_parameters()
        }
        layer.recurrent_layer(
            torch.zeros(*beneath.shape, 5, dtype=dtype), weights, "{}", levels
        ).sum().backward()
    assert all(
        f".target sm_{capability}" in binary.asm["ptx"] and binary.asm["cubin"] for binary in built
    )
    # For each layer and direction, the level at one end and all the others. Any more would stall a
    # first update.
    assert len(built) == 4 * len(test_recurrence.LAYERS)


def test_inductor_trains_the_transformer_alike_in_one_graph(monkeypatch, tmp_path):
    """The last batch of the epoch is short."""
    from torch._inductor import config

    from hf_synlm.kernels import grouped
    from hf_synlm.training import feeds

    def weights():
        return test_groups.weights_of(
            test_groups.trained("transformer", test_groups.CORPORA, 0.3), 1
        )

    expected, counters = weights(), torch._dynamo.utils.counters
    for module in (grouped, feeds):
        monkeypatch.setattr(module, "can_compile", lambda kind: True)
    torch.compiler.reset()
    counters.clear()
    # A card never runs vectorised C++, and trying out each instruction set takes long.
    with config.patch({"cpp.vec_isa_ok": False, "compile_threads": 1}):
        torch.testing.assert_close(weights(), expected, atol=2e-5, rtol=0)
    assert (counters["stats"]["unique_graphs"], dict(counters["graph_break"])) == (1, {})
