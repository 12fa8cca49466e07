"""`train` goes on as it was started, and reads each setting alike wherever it is given."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file

import hf_synlm
from hf_synlm import InputError
from hf_synlm.training.run_clm.settings import read_command_line, read_keywords

MODEL_AND_DATA = [
    "train", "--train_file", "text.txt", "--model_type", "srn", "--tokenizer_type", "word",
    "--config_overrides", "hidden_size=3,embedding_size=3,num_hidden_layers=1",
    "--do_train", "--do_eval", "--use_cpu", "--disable_tqdm", "true",
]  # fmt: skip
RESUMING = [*MODEL_AND_DATA, "--output_dir", "model", "--resume_from_checkpoint", "latest"]


@pytest.fixture
def earlier_release(tmp_path, monkeypatch):
    """Release 0.2 trained `model` for 6 updates with the seed 7, and checkpoint-3 is left."""
    sample = ROOT / "tests/samples/format3/training"
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "copy"))
    return sample / "model"


def test_a_training_of_the_last_release_ends_as_it_ended_then(synlm, earlier_release):
    assert "warning" not in synlm.run(*RESUMING).err
    then = load_file(earlier_release / "model.safetensors")
    torch.testing.assert_close(load_file("model/model.safetensors"), then)
    early = load_file("model/checkpoint-3/model.safetensors")
    assert not torch.allclose(early["embedding.weight"], then["embedding.weight"], atol=1e-5)
    assert not list(Path("model").glob("*.new.*"))
    record = json.loads(Path("model/checkpoint-6/training_record.json").read_text())
    assert record["recipe_name"] == "paper"
    assert (record["recipe"]["seed"], record["recipe"]["warmup_steps"]) == (7, 3)


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    """Release 0.3 trained `model` by the converging recipe, with the same length and seed."""
    sample = ROOT / "tests/samples/format4/training"
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "copy"))
    return sample / "model"


def test_a_training_with_a_record_ends_as_it_ended_then(synlm, recorded):
    Path("model/checkpoint-3/README.md").unlink()
    assert "its seed is 7, and these flags give 8" in synlm.refuses(*RESUMING, "--seed", 8)
    assert "warning" not in synlm.run(*RESUMING).err
    then = load_file(recorded / "model.safetensors")
    torch.testing.assert_close(load_file("model/model.safetensors"), then)
    early = load_file("model/checkpoint-3/model.safetensors")
    assert not torch.allclose(early["embedding.weight"], then["embedding.weight"], atol=1e-5)
    assert not list(Path("model").glob("*.new.*"))
    stored = json.loads((recorded / "training_record.json").read_text())
    assert json.loads(Path("model/checkpoint-6/training_record.json").read_text()) == stored
    assert stored["recipe_name"] == "converging"


def test_a_record_of_a_newer_format_is_refused(synlm, recorded):
    record = Path("model/checkpoint-3/training_record.json")
    record.write_text(record.read_text().replace('"format_version": 1', '"format_version": 99'))
    resuming = [*MODEL_AND_DATA, "--resume_from_checkpoint", record.parent, "--output_dir", "new"]
    assert "format 99" in synlm.refuses(*resuming)


def test_a_training_of_the_last_release_refuses_other_flags_and_data(synlm, earlier_release):
    assert "its seed is 7, and these flags give 8" in synlm.refuses(*RESUMING, "--seed", 8)
    lines = Path("text.txt").read_text().splitlines(keepends=True)
    Path("text.txt").write_text("".join([lines[0], *reversed(lines[1:])]))
    assert "is of another training: its train file's SHA-256" in synlm.refuses(*RESUMING)


def test_resuming_needs_no_card_and_no_flag_of_the_recipe(synlm, earlier_release):
    recipe = ["--seed", 3, "--adam_epsilon", 0.1, "--block_size", 5, "--learning_rate", 0.1]
    synlm(*MODEL_AND_DATA, *recipe, "--max_steps", 4, "--save_steps", 2, "--output_dir", "whole")
    Path("whole/checkpoint-2/README.md").write_text("| seed | `9` |")
    resuming = [*MODEL_AND_DATA, "--resume_from_checkpoint", "whole/checkpoint-2"]
    assert "its adam_epsilon is 0.1" in synlm.refuses(*resuming, "--adam_epsilon", 0.2)
    synlm(*resuming, "--output_dir", "resumed")
    whole, resumed = (load_file(f"{name}/model.safetensors") for name in ("whole", "resumed"))
    torch.testing.assert_close(resumed, whole)


def test_a_checkpoint_whose_pickle_holds_more_than_data_is_not_loaded(synlm, earlier_release):
    torch.save({"base_lrs": [Path("x")]}, "model/checkpoint-3/scheduler.pt")
    assert "scheduler.pt is damaged" in synlm.refuses(*RESUMING)


def test_a_command_line_a_file_and_keywords_give_the_same_settings(write):
    expected = {
        "dataset_config_name": "010",
        "dataset_options": {"fold": 1, "comp": "R"},
        "learning_rate": 1e-5,
        "seed": 10,
        "save_strategy": "no",
        "use_fast_tokenizer": False,
        "do_train": True,
        "output_dir": "1.10",
        "include_for_metrics": ["loss"],
    }
    typed = (
        "--dataset_config_name 010 --dataset-options fold=1,comp=R --learning_rate=1e-5 --seed 010 "
        "--save_strategy no --no_use_fast_tokenizer --do_train --output_dir 1.10 "
        "--include_for_metrics loss"
    )
    in_yaml = (
        "dataset_config_name: 010\ndataset-options: {fold: 1, comp: R}\nlearning_rate: 1e-5\n"
        "seed: 010\nsave_strategy: no\nuse_fast_tokenizer: no\ndo_train: true\noutput_dir: 1.10\n"
        "include_for_metrics: loss\nblock_size: null\n"
    )
    requests = [
        read_command_line(typed.split()),
        read_command_line([str(write("a.yaml", in_yaml))]),
        read_command_line([str(write("a.json", json.dumps(expected)))]),
        read_keywords(None, expected | {"output_dir": Path("1.10"), "block_size": None}),
    ]
    assert [request.settings for request in requests] == [expected] * 4


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"seed": True}, "--seed: this setting takes no true or false"),
        ({"max_steps": 2.5}, "--max_steps: Input should be a valid integer"),
        ({"tokenizer_type": "letters"}, "choose from bpe, sentencepiece, word"),
        ({"epochs": 3}, "unknown argument --epochs"),
        ({"seed": 1, "trainer": {"seed": 2}}, "seed is given twice"),
    ],
)
def test_a_wrong_keyword_is_named(keywords, cause):
    with pytest.raises(InputError, match=cause):
        hf_synlm.train(model_type="3gram", **keywords)


def test_a_value_with_a_comma_reaches_the_model_as_it_was_given():
    options = {"licence": "CC BY 4.0, see: [here]", "grammar": Path("a,b=c.gr")}
    assert read_keywords(None, {"dataset_options": options}).settings["dataset_options"] == options


def test_brackets_nest_in_an_override():
    typed = ["--config_overrides", "a=[[1,2],[3,4]],b={c: [5,6], d: {e: 7, f: 8}},g=9"]
    expected = {"a": [[1, 2], [3, 4]], "b": {"c": [5, 6], "d": {"e": 7, "f": 8}}, "g": 9}
    assert read_command_line(typed).settings["config_overrides"] == expected


def test_null_on_the_command_line_takes_back_a_setting_of_the_file(write):
    file = write("a.yaml", "block_size: 8\nseed: 3\n")
    assert read_command_line([str(file), "--block_size", "null"]).settings == {"seed": 3}
    assert read_keywords(file, {"block_size": None}).settings == {"block_size": 8, "seed": 3}
