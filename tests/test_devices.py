"""What is decided for each kind of device, and the check of its fast paths."""

from functools import partial

import pytest
import torch

from hf_synlm import InputError, InputWarning, devices, load_grammar, surprisal
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.sources.base import GrammarSource
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.kernels.recurrence import numba_cells, tiled
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.models.registry import Registry
from hf_synlm.training import check


def spoilt(kernel, first, *rest):
    kernel(0.9 * first, *rest)


def shorten_the_check(monkeypatch):
    """Give `synlm check` a few short sentences. Its time grows with their length."""
    monkeypatch.setattr(check, "load_grammar", lambda: GrammarSource(load_grammar(), max_length=6))
    monkeypatch.setattr(check, "_SENTENCES", 6)


def test_the_check_passes_here_and_finds_a_wrong_kernel(synlm, monkeypatch):
    shorten_the_check(monkeypatch)
    lines = synlm("check", "--device", "cpu", "--models", "srn,srnng-lc").splitlines()
    paths = ["loss", "gradients", "loss", "gradients", "search"]
    assert [line.split()[1:4:2] for line in lines[1:-2]] == [[path, "yes"] for path in paths]
    assert f"torch {torch.__version__.partition('+')[0]}" in lines[-1]

    # Which of the two runs depends on the CPU.
    monkeypatch.setattr(numba_cells, "backward_level", partial(spoilt, numba_cells.backward_level))
    backward = tiled.TiledLayer.backward
    monkeypatch.setattr(
        tiled.TiledLayer, "backward", lambda ctx, gradient: backward(ctx, 0.9 * gradient)
    )
    result = synlm.run("check", "--device", "cpu", "--models", "srn")
    assert result.status == 1
    assert [line.split()[3] for line in result.out.splitlines()[1:3]] == ["yes", "NO"]
    corpora = [Corpus(Fold(load_grammar(), sentences=30), "LLLLLL", "L")]
    with pytest.raises(InputError, match=r"srn's gradients .* nothing was trained"):
        check.require_agreement(Registry().design("srn"), corpora, "cpu", "float32")


def test_the_check_refuses_a_model_without_fast_code(synlm):
    result = synlm.run("check", "--device", "cpu", "--models", "3gram")
    assert result.status == 2
    assert "3gram has no fast code to check" in result.err


@pytest.mark.parametrize(
    ("capability", "precision"), [((7, 0), "float32"), ((7, 5), "float32"), ((8, 0), "bfloat16")]
)
def test_bfloat16_is_only_for_cards_that_have_it(capability, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    assert devices.usual_precision("cuda:0") == precision
    assert devices.usual_precision("cpu") == "float32"


def test_a_card_that_torch_cannot_use_is_not_chosen(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.warns(InputWarning, match="torch cannot use it.*The CPU is used instead"):
        assert devices.devices_named("auto") == ["cpu"]
    with pytest.raises(InputError, match="cuda:1 is not available: this machine has a GPU, but"):
        devices.devices_named("cuda:1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert devices.devices_named("auto") == ["cuda:0", "cuda:1"]


@pytest.mark.parametrize("missing", ["Triton", "a C compiler", "Python.h", "compute capability 7"])
def test_without_what_triton_needs_the_plain_path_is_taken_and_said_once(
    missing, monkeypatch, tmp_path
):
    monkeypatch.setattr(devices, "find_spec", lambda name: missing != "Triton")
    monkeypatch.setattr(devices.shutil, "which", lambda name: missing != "a C compiler")
    monkeypatch.setattr(devices.sysconfig, "get_path", lambda name, scheme: tmp_path)
    if missing != "Python.h":
        (tmp_path / "Python.h").touch()
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_capability", [(8, 0), (6, 1)].__getitem__)
    monkeypatch.delenv("CC", raising=False)
    devices.can_compile.cache_clear()
    with pytest.warns(InputWarning, match=f"{missing} .*is missing") as heard:
        assert not any(devices.can_compile(kind) for kind in ("cpu", "cuda", "cuda"))
    devices.can_compile.cache_clear()
    assert len(heard) == 1


@pytest.mark.parametrize("users", ["none", "ieee", "tf32"])
def test_float32_is_not_rounded_to_tf32_whatever_the_user_has_set(users, checkpoints, monkeypatch):
    def precisions():
        parts = torch.backends.cudnn.rnn, torch.backends.cuda.matmul
        return {part.fp32_precision for part in parts}

    model, tokenizer, _ = load_checkpoint(str(checkpoints("gpt2")))
    monkeypatch.setattr(torch.backends, "fp32_precision", users)
    before, seen = precisions(), set()
    with devices.seeded_torch(0):
        seen |= precisions()
    model.base_model.register_forward_hook(lambda *arguments: seen.update(precisions()))
    assert seen == {"ieee"}
    seen.clear()
    surprisal(["ba da"], model=(model, tokenizer))
    assert (seen, precisions()) == ({"ieee"}, before)


def test_other_devices_draw_masks_without_64_bit_integers(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "random_", None, raising=False)
    assert Dropout(True).mask((3, 5), 0.3, torch.empty(1, device="meta")).shape == (3, 5)
