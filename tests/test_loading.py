"""Models whose scores would mean nothing are refused, and n-grams open without heavy libraries."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import ROOT
from huggingface_hub.errors import RevisionNotFoundError
from safetensors.numpy import load_file, save_file
from tokenizers.pre_tokenizers import ByteLevel
from transformers import GPT2Config, GPT2LMHeadModel, GPT2Tokenizer

from hf_synlm import InputError, InputWarning, NgramForCausalLM, load_model
from hf_synlm.models.hub_names import locate
from hf_synlm.models.loading import load_checkpoint

SAMPLES = ROOT / "tests/samples/format1"


def small_gpt2():
    """A random GPT-2, and a tokenizer of GPT-2's class. With so few merges, it loads at once."""
    merges = [tuple(pair.split()) for pair in ("T h", "Th e", "a n", "Ġ a", "Ġ i", "Ġi s", "Ġ .")]
    tokens = [*sorted(ByteLevel.alphabet()), *map("".join, merges), "<|endoftext|>"]
    tokenizer = GPT2Tokenizer({token: number for number, token in enumerate(tokens)}, merges)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
    ends = dict.fromkeys(["bos_token_id", "eos_token_id"], tokenizer.eos_token_id)
    torch.manual_seed(0)
    return GPT2LMHeadModel(GPT2Config(vocab_size=len(tokens), **sizes, **ends)).eval(), tokenizer


def saved(pair, folder):
    for part in pair:
        part.save_pretrained(folder)
    return folder


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Makes a folder a revision of lab/model in a cache of the Hub, and turns the network off."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    repository = tmp_path / "hub/models--lab--model"
    (repository / "refs").mkdir(parents=True)

    def published(folder, revision, commit):
        shutil.copytree(folder, repository / "snapshots" / commit, dirs_exist_ok=True)
        (repository / "refs" / revision).write_text(commit)

    return published


def truncate(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-40])


def configure(**fields):
    def change(folder):
        file = folder / "config.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | fields))

    return change


def reweigh(change):
    def damage(folder):
        file = folder / "model.safetensors"
        arrays = {name: array.copy() for name, array in load_file(file).items()}
        save_file(change(arrays), file, {"format": "pt"})

    return damage


def without_first(arrays):
    return dict(sorted(arrays.items())[1:])


def with_one_more(arrays):
    return arrays | {"extra.weight": np.ones(2, np.float32)}


def all_nan(arrays):
    return {name: array * float("nan") for name, array in arrays.items()}


def another_tokenizer(folder):
    NgramForCausalLM.fit(["x y"])[1].save_pretrained(folder)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("3gram", truncate("model.safetensors"), "cannot load the model"),
        ("lstm", truncate("model.safetensors"), "cannot load the model"),
        ("3gram", truncate("tokenizer.json"), "cannot load the tokenizer"),
        ("lstm", truncate("tokenizer.json"), "cannot load the tokenizer"),
        *((name, another_tokenizer, "not the one") for name in ("3gram", "lstm")),
        ("3gram", truncate("config.json"), "cannot load the model"),
        ("3gram", configure(nodes=3), "counts are damaged"),
        ("3gram", reweigh(without_first), "cannot load the model"),
        ("lstm", lambda folder: (folder / "tokenizer.json").unlink(), "cannot load the tokenizer"),
        ("lstm", configure(hidden_size="x"), "cannot load the model"),
        ("lstm", configure(hidden_size=101), "would be random"),
        ("lstm", reweigh(all_nan), "no numbers"),
        ("transformer", reweigh(without_first), "would be random"),
        ("transformer", reweigh(with_one_more), "no place for"),
    ],
)
def test_a_damaged_checkpoint_gets_one_message(synlm, tmp_path, name, damage, message):
    folder = shutil.copytree(SAMPLES / "models" / name, tmp_path / name)
    damage(folder)
    assert message in synlm.refuses("surprisal", SAMPLES / "sentence.txt", "--model", folder)


def test_missing_weights_may_be_trained(tmp_path):
    folder = shutil.copytree(SAMPLES / "models/transformer", tmp_path / "model")
    reweigh(without_first)(folder)
    with pytest.warns(InputWarning, match="start at random"):
        load_checkpoint(str(folder), to_train=True)


@pytest.mark.parametrize(
    ("model_type", "message"),
    [("roberta", "masked"), ("distilbert", "masked"), ("bart", "encoder-decoder")],
)
def test_a_model_that_sees_ahead_is_refused_by_its_config_alone(
    synlm, write, tmp_path, model_type, message
):
    write("config.json", json.dumps({"model_type": model_type}))
    assert message in synlm.refuses("surprisal", SAMPLES / "sentence.txt", "--model", tmp_path)
    flags = ["--sentences", 100, "--folds", 0, "--orders", "LLLLLL"]
    flags += ["--jobs", 1, "--out", tmp_path / "run"]
    assert message in synlm.refuses("wordorder", "--models", f"fewshot:{tmp_path}", *flags)


def test_a_decoder_that_attends_both_ways_is_refused(tmp_path):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=7,
        vocab_size=23,
    )
    LlamaForCausalLM(config).save_pretrained(tmp_path)
    another_tokenizer(tmp_path)
    load_checkpoint(str(tmp_path))
    configure(is_causal=False)(tmp_path)
    with pytest.raises(InputError, match="both directions"):
        load_checkpoint(str(tmp_path))


@pytest.mark.parametrize(("dtype", "hidden_size"), [(torch.float16, 8), (torch.bfloat16, 32)])
def test_half_precision_does_not_hide_that_a_model_attends_both_ways(dtype, hidden_size):
    from transformers import LlamaConfig, LlamaForCausalLM

    from hf_synlm.models.causality import require_causal

    def llama(is_causal):
        torch.manual_seed(0)
        sizes = {"hidden_size": hidden_size, "intermediate_size": 7, "vocab_size": 230}
        config = LlamaConfig(
            num_hidden_layers=2, num_attention_heads=2, is_causal=is_causal, **sizes
        )
        return LlamaForCausalLM(config).to(dtype)

    require_causal("mine", llama(is_causal=True))
    with pytest.raises(InputError, match="both directions"):
        require_causal("mine", llama(is_causal=False))


def test_surprisal_under_an_ngram_imports_nothing_heavy(write):
    arpa = write("m.arpa", "\\data\\\nngram 1=2\n\\1-grams:\n-1 </s>\n-1 <unk>\n\\end\\\n")
    script = f"""
import contextlib, sys
from hf_synlm.cli.main import main
for model in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        main(["surprisal", {str(SAMPLES / "sentence.txt")!r}, "--model", model])
# numba imports its linalg when it first runs compiled code, which takes longer than all the rest.
heavy = {{"torch", "transformers", "pandas", "datasets", "scipy.sparse", "numba.np.linalg"}}
heavy |= {{"scipy.special", "hf_synlm.grammar.loading"}}
print(sorted(heavy & set(sys.modules)))
"""
    command = [sys.executable, "-c", script, SAMPLES / "models/3gram", arpa]
    printed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout
    assert printed.count("sentence_id") == 2
    assert printed.endswith("\n[]\n")


def test_a_roberta_decoder_is_read_as_it_was_trained(synlm, write, tmp_path):
    text = write("text.txt", synlm("sample", "-n", 30))
    sizes = "hidden_size=8,num_hidden_layers=1,num_attention_heads=1,intermediate_size=8"
    sizes += ",initializer_range=1.0"
    flags = ["--model_type", "roberta", "--config_overrides", f"is_decoder=true,{sizes}"]
    flags += ["--max_steps", 1, "--do_train", "--use_cpu"]
    synlm("train", "--train_file", text, *flags, "--output_dir", tmp_path / "model")
    model, tokenizer, _ = load_checkpoint(str(tmp_path / "model"))
    inputs = tokenizer("ba da ba", return_tensors="pt")
    torch.testing.assert_close(
        model(**inputs).logits, model.lm_head(model.roberta(inputs["input_ids"])[0])
    )


def test_loading_leaves_the_programs_progress_bars_as_they_were(checkpoints, synlm, write):
    from transformers.utils import logging

    folder = checkpoints("gpt2")
    logging.enable_progress_bar()
    assert synlm.run("surprisal", write("text.txt", "da\n"), "--model", folder).err == ""
    assert logging.is_progress_bar_enabled() and not logging.tqdm([]).disable


def test_a_branch_on_the_real_hub_names_a_commit(pretrained):
    name = "distilbert/distilgpt2"
    commit = pretrained(name)[0].hub_commit
    assert len(commit) == 40
    assert locate(f"{name}@main").commit == locate(f"{name}@{commit}").commit == commit


def test_a_revision_names_a_commit_of_the_hub_in_every_command(synlm, publish, write, tmp_path):
    name, commit = "lab/model", "1" * 40
    publish(saved(small_gpt2(), tmp_path / "gpt2"), "main", commit)
    assert load_model(f"{name}@main").commit == commit
    assert load_model(f"{name}@{commit}").commit == commit
    text = write("text.txt", "The owl sleeps.\n")
    flags = [
        "--validation_file",
        text,
        "--do_eval",
        "--do_train",
        "--train_file",
        text,
        "--use_cpu",
    ]
    flags += ["--max_steps", 1, "--save_strategy", "no", "--output_dir", tmp_path / "model"]
    synlm("train", "--model_name_or_path", f"{name}@main", *flags)
    assert f"commit on the Hub is `{commit}`" in (tmp_path / "model/README.md").read_text()
    assert "disagrees with --model_revision" in synlm.refuses(
        "train", "--model_name_or_path", f"{name}@main", "--model_revision", "other", *flags
    )


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("someone/model@step7", "someone/model has no revision step7"),
        ("someone/model@", "write a branch, a tag or a commit after the @"),
        (f"{Path(__file__).parent}@step7", "only a model on the Hub has revisions"),
        ("./nosuch", "there is no such folder"),
    ],
)
def test_an_unknown_revision_is_refused_with_its_cause(name, cause):
    unknown = RevisionNotFoundError("404", response=mock.Mock(headers={}))
    with (
        mock.patch("huggingface_hub.hf_hub_download", side_effect=unknown),
        pytest.raises(InputError, match=cause),
    ):
        load_model(name)


def test_a_folder_whose_name_has_an_at_sign_is_a_folder(checkpoints, tmp_path):
    folder = shutil.copytree(checkpoints("lstm"), tmp_path / "lstm@home")
    assert load_model(folder).commit is None
