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

from hf_synlm import InputError, InputWarning, NgramForCausalLM, load_model
from hf_synlm.models.loading import load_checkpoint

SAMPLES = ROOT / "tests/samples/format1"


def truncate(name):
    return lambda folder: (folder / name).write_bytes((folder / name).read_bytes()[:-40])


def configure(**fields):
    def change(folder):
        (folder / "config.json").write_text(
            json.dumps(json.loads((folder / "config.json").read_text()) | fields)
        )

    return change


def reweigh(change):
    def damage(folder):
        arrays = {
            name: array.copy() for name, array in load_file(folder / "model.safetensors").items()
        }
        save_file(change(arrays), folder / "model.safetensors", {"format": "pt"})

    return damage


def without_first(arrays):
    return dict(sorted(arrays.items())[1:])


def another_tokenizer(folder):
    NgramForCausalLM.fit(["x y"])[1].save_pretrained(folder)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        *(
            (name, truncate("model.safetensors"), "cannot load the model")
            for name in ("3gram", "lstm")
        ),
        *(
            (name, truncate("tokenizer.json"), "cannot load the tokenizer")
            for name in ("3gram", "lstm")
        ),
        *((name, another_tokenizer, "not the one") for name in ("3gram", "lstm")),
        ("3gram", truncate("config.json"), "cannot load the model"),
        ("3gram", configure(nodes=3), "counts are damaged"),
        ("3gram", reweigh(without_first), "cannot load the model"),
        ("lstm", lambda folder: (folder / "tokenizer.json").unlink(), "cannot load the tokenizer"),
        ("lstm", configure(hidden_size="x"), "cannot load the model"),
        ("lstm", configure(hidden_size=101), "would be random"),
        (
            "lstm",
            reweigh(lambda arrays: {name: array * float("nan") for name, array in arrays.items()}),
            "no numbers",
        ),
        ("transformer", reweigh(without_first), "would be random"),
        (
            "transformer",
            reweigh(lambda arrays: arrays | {"extra.weight": np.ones(2, np.float32)}),
            "no place for",
        ),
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
    flags = [
        "--sentences",
        100,
        "--folds",
        0,
        "--orders",
        "LLLLLL",
        "--jobs",
        1,
        "--out",
        tmp_path / "run",
    ]
    assert message in synlm.refuses("wordorder", "--models", f"fewshot:{tmp_path}", *flags)


def test_a_decoder_that_attends_both_ways_is_refused(tmp_path):
    import torch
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


def test_surprisal_under_an_ngram_imports_nothing_heavy(write):
    arpa = write("m.arpa", "\\data\\\nngram 1=2\n\\1-grams:\n-1 </s>\n-1 <unk>\n\\end\\\n")
    script = f"""
import contextlib, sys
from hf_synlm.cli.main import main
for model in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        main(["surprisal", {str(SAMPLES / "sentence.txt")!r}, "--model", model])
# numba imports the last when it first runs compiled code, which takes longer than all the rest.
heavy = {{"torch", "transformers", "pandas", "datasets", "scipy.sparse", "numba.np.linalg"}}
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
    flags = [
        "--model_type",
        "roberta",
        "--config_overrides",
        f"is_decoder=true,{sizes}",
        "--max_steps",
        1,
    ]
    synlm(
        "train",
        "--train_file",
        text,
        *flags,
        "--do_train",
        "--use_cpu",
        "--output_dir",
        tmp_path / "model",
    )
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


def test_a_revision_names_a_commit_of_the_hub_in_every_command(synlm, pretrained, write, tmp_path):
    name = "distilbert/distilgpt2"
    pretrained(name)
    commit = load_model(f"{name}@main").commit
    assert len(commit) == 40
    assert load_model(f"{name}@{commit}").commit == commit
    text = write("text.txt", "The owl sleeps.\n")
    flags = ["--validation_file", text, "--do_eval", "--do_train", "--train_file", text]
    flags += ["--max_steps", 1, "--save_strategy", "no", "--output_dir", tmp_path / "model"]
    with (
        mock.patch("transformers.Trainer.train", return_value=mock.Mock(metrics={})),
        mock.patch("transformers.Trainer.save_model"),
    ):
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
