"""The CUDA code, on a pretended card and, where there is one, on a real card."""

from functools import partial
from importlib.util import find_spec
from itertools import islice
from unittest import mock

import numpy as np
import pytest
import test_groups
import test_recurrence
import torch
from fake_card import fake_card
from scoring import forest_of
from test_devices import shorten_the_check
from test_search import built

from hf_synlm import devices, load_run
from hf_synlm.kernels.recurrence import layer
from hf_synlm.models.tg import attention, network

needs_triton = pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
# The sentences are short, because a search takes many steps for each word. Some have two parses.
GRAMMAR = """
switches: {Clause: {}, Phrase: {}}
rules:
  - S -> NP VP @Clause
  - VP -> Verb [2]
  - VP -> Verb NP @Phrase
  - VP -> VP PP [0.5] @Phrase
  - NP -> Noun [6]
  - NP -> NP PP @Phrase
  - PP -> Of Noun @Phrase
words: {Noun: [ba, da, ga], Of: [o], Verb: [ki, li]}
"""


@pytest.fixture
def card(monkeypatch):
    monkeypatch.setenv(devices.PLAIN_PATH, "1")
    monkeypatch.setattr(layer, "cells_for", layer.cells_for.__wrapped__)
    # A real card's tensors and the pretended card's must not meet in this cache.
    monkeypatch.setattr(network, "_sinusoids", network._sinusoids.__wrapped__)
    monkeypatch.setattr(attention, "_LONGEST_BLOCK", 8)  # so that short sentences fill several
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
    shorten_the_check(monkeypatch)
    models = "transformer,srn,srnng-lc,tg-td"
    lines = synlm("check", "--device", "cuda", "--models", models).splitlines()
    verdicts = {tuple(line.split()[2:4]) for line in lines[1:-2]}
    assert verdicts == {("float32", "yes"), ("bfloat16", "yes")}
    assert "a pretended card" in lines[-1]


@needs_gpu
def test_the_check_passes_on_a_real_card(synlm):
    lines = synlm("check", "--device", "cuda").splitlines()
    assert {line.split()[3] for line in lines[1:-2]} == {"yes"}
    assert torch.cuda.get_device_name() in lines[-1]


@on_both_cards
@pytest.mark.usefixtures("no_figures", "short_checks")
def test_a_study_leaves_no_tensor_behind(kind, request, synlm, write, tmp_path):
    """Without dropout, whose masks differ, a card must give the CPU's numbers."""
    card = request.getfixturevalue(kind)
    small = test_groups.SMALL | {"tg": {"hidden_size": 16, "intermediate_size": 23}}
    settings = {
        "models": "transformer,lstm,srn-lc-marginal,rnng-td,srnng-lc,srnng-lc-marginal,tg-td",
        "architectures": {name: fields | {"dropout": 0.0} for name, fields in small.items()},
        "grammar": str(write("short.yaml", GRAMMAR)), "orders": "LL,RR", "folds": "0",
        "tokenizer": "word", "sentences": 30, "epochs": 1, "rnng_recipe": {"batch_size": 16},
        "recipe": {"warmup_steps": 0, "block_size": 29, "batch_size": 16},
        "beam": {"size": 4, "word_size": 2, "max_nt_run": 4}, "search_sentences": 2, "jobs": 1,
        "precision": "float32", "training_seed": "corpus", "save_models": True, "words": True,
    }  # fmt: skip
    config = write("study.yaml", str(settings))

    def perplexities(device):
        synlm("wordorder", "--config", config, "--device", device, "--out", tmp_path / device)
        rows = load_run(tmp_path / device)["perplexities"]
        return rows.set_index(["model", "order"]).perplexity

    expected = perplexities("cpu")
    assert not card.calls
    found = perplexities("cuda")
    assert card.calls
    np.testing.assert_allclose(found, expected[found.index], rtol=1e-3, equal_nan=False)


def random_checkpoint(name, folder):
    """Save an untrained parser. Its weights are large, so that its context matters."""
    trees = ["(S ba da)", "(S da (X ba ba))", "(S (X ba da) (Y dab))", "(S ba (Y da) ba)"]
    model, encoding = built(name, forest_of(trees))
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.5 * torch.randn_like(weight)
    model.save_pretrained(folder)
    encoding.hf_tokenizer().save_pretrained(folder)
    return folder


# Other tests need the first ones too. The rest would be trained only for this one.
TRAINED = ["3gram", "3gram-td", "lstm", "transformer", "rnng-td", "srnng-lc", "tg-td", "gpt2"]
RANDOM = ["lstm-lc", "srn-bu", "transformer-td", "transformer-lc", "transformer-bu", "gpt2-td"]


@pytest.mark.parametrize("name", TRAINED + RANDOM)
@on_both_cards
def test_a_saved_model_reads_on_a_card_as_on_the_cpu(
    kind, name, checkpoints, request, synlm, write, tmp_path
):
    model = checkpoints(name) if name in TRAINED else random_checkpoint(name, tmp_path / "model")
    stimuli = write("stimuli.txt", "ba da\nda ba ba\n")
    card = request.getfixturevalue(kind)
    flags = [stimuli, "--model", model, "--beam-size", 4, "--word-beam-size", 2]

    def surprisals(device):
        lines = synlm("surprisal", *flags, "--device", device).splitlines()
        return [float(line.split()[3]) for line in lines[1:]]

    assert surprisals("cuda") == pytest.approx(surprisals("cpu"), abs=2e-3)
    assert card.calls or "gram" in name
    if "-" in name:
        trees = synlm("parse", *flags, "--device", "cuda")
        assert trees == synlm("parse", *flags, "--device", "cpu")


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
    binaries = set()
    for kernel in (triton_cells.forward_kernel, triton_cells.backward_kernel):

        def build(*arguments, run=kernel.run, **options):
            binaries.add(run(*arguments, **options | {"warmup": True}))

        monkeypatch.setattr(kernel, "run", build)
    for cell, shape in test_recurrence.LAYERS:
        beneath, levels = shape("cpu")
        weights = {
            name: value.expand(len(beneath), *value.shape).to(dtype)
            for name, value in cell(5, 64).named_parameters()
        }
        inputs = torch.zeros(*beneath.shape, 5, dtype=dtype)
        layer.recurrent_layer(inputs, weights, "{}", levels).sum().backward()
    for binary in binaries:
        assert f".target sm_{capability}" in binary.asm["ptx"] and binary.asm["cubin"]
    # For each layer and direction, the level at one end and all the others. Any more would stall a
    # first update.
    assert len(binaries) == 4 * len(test_recurrence.LAYERS)


# The first backend traces and decomposes the graph as Inductor does, but runs it without compiling
# C++, which takes half a minute. `.ci/run` runs the second too.
@pytest.mark.parametrize(
    "backend",
    ["aot_eager_decomp_partition", pytest.param("inductor", marks=pytest.mark.reproduction)],
)
def test_a_compiled_transformer_trains_alike_in_one_graph(backend, monkeypatch):
    """The last batch of the epoch is short."""
    from torch._inductor import config

    from hf_synlm.kernels import grouped
    from hf_synlm.training import feeds

    def weights():
        group = test_groups.trained("transformer", test_groups.CORPORA, 0.3)
        return test_groups.weights_of(group, 1)

    expected, counters = weights(), torch._dynamo.utils.counters
    for module in (grouped, feeds):
        monkeypatch.setattr(module, "can_compile", lambda kind: True)
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend))
    grouped.compiled_step.cache_clear()
    torch.compiler.reset()
    counters.clear()
    # A card never runs vectorised C++, and trying out each instruction set takes long.
    with config.patch({"cpp.vec_isa_ok": False, "compile_threads": 1}):
        torch.testing.assert_close(weights(), expected, atol=2e-5, rtol=0)
    grouped.compiled_step.cache_clear()  # so that a real card's tests get Inductor
    assert (counters["stats"]["unique_graphs"], dict(counters["graph_break"])) == (1, {})
