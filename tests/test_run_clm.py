import json
import math
import socket
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
from conftest import ROOT
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM, AutoTokenizer

from hf_synlm import load_grammar
from hf_synlm.training.clm.main import main
from hf_synlm.trees.sampling import sample_trees

DATA = ["--dataset_name", "hf_synlm/wordorder", "--dataset_config_name", "LLLLLL", "--dataset_options", "sentences=100"]
TINY_LSTM = ["--model_type", "lstm", "--config_overrides", "hidden_size=8,embedding_size=8"]


def results(folder):
    return json.loads((folder / "all_results.json").read_text())


def run(out, *flags):
    main([*map(str, flags), "--output_dir", str(out), "--disable_tqdm", "true", "--use_cpu"])
    return results(out)


def launch(processes, out, *flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # `--cpu --num_processes 2` would silently start one process.
    several = ["--multi_gpu", "--main_process_ip", "127.0.0.1", "--main_process_port", port] if processes > 1 else []
    command = [
        Path(sys.executable).with_name("accelerate"),
        "launch",
        "--num_processes",
        processes,
        *several,
        ROOT / "run_scripts/run_clm.py",
    ]
    subprocess.run([*map(str, command), *map(str, flags), "--output_dir", out, "--use_cpu"], check=True, cwd=out.parent)
    return results(out)


@pytest.fixture
def sentences(write):
    words = " ".join(sample_trees(load_grammar(), 30).texts()).split()
    return write("sentences.txt", "\n".join(" ".join(words[length : 2 * length]) for length in (1, 2, 3, 20, 40)))


def test_accelerate_trains_on_two_processes_and_evaluates_alike_on_one_and_two(tmp_path, sentences):
    evaluation = ["--validation_file", sentences, "--do_eval", "--block_size", 16]
    trained = launch(
        2,
        tmp_path / "model",
        *TINY_LSTM,
        "--train_file",
        sentences,
        "--do_train",
        "--max_steps",
        3,
        *evaluation,
        "--per_device_eval_batch_size",
        2,
    )
    assert "| world_size | `2` |" in (tmp_path / "model/README.md").read_text()
    alone = launch(
        1,
        tmp_path / "alone",
        "--model_name_or_path",
        tmp_path / "model",
        *evaluation,
        "--per_device_eval_batch_size",
        5,
    )
    assert trained["eval_samples"] % 4
    assert trained["eval_tokens"] == alone["eval_tokens"]
    assert trained["perplexity"] == pytest.approx(alone["perplexity"], rel=1e-6)


@pytest.mark.parametrize("name", ["transformer", "lstm", "3gram"])
def test_every_batch_size_gives_the_perplexity_of_a_plain_loop(checkpoints, tmp_path, sentences, name):
    folder = checkpoints(name)
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    rows = [[*ids, 3] for ids in tokenizer(sentences.read_text().splitlines()).input_ids]
    if name != "3gram":
        stream = [3, *(token for row in rows for token in row[1:])]
        rows = [stream[start : start + 33] for start in range(0, len(stream) - 1, 32)]
    nats = sum(model(torch.tensor([row]), labels=torch.tensor([row])).loss.item() * (len(row) - 1) for row in rows)
    for size in (1, 2, 5):
        found = run(
            tmp_path / str(size),
            "--model_name_or_path",
            folder,
            "--validation_file",
            sentences,
            "--do_eval",
            "--block_size",
            32,
            "--per_device_eval_batch_size",
            size,
        )
        assert found["perplexity"] == pytest.approx(math.exp(nats / sum(len(row) - 1 for row in rows)), rel=1e-5)


def test_a_pad_token_that_is_the_end_token_keeps_one_end_label_a_sentence(pretrained, tmp_path, sentences):
    _, tokenizer = pretrained("distilbert/distilgpt2")
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    found = run(
        tmp_path / "out",
        *TINY_LSTM,
        "--tokenizer_name",
        tmp_path / "tokenizer",
        "--train_file",
        sentences,
        "--validation_file",
        sentences,
        "--do_eval",
        "--block_size",
        16,
    )
    assert found["eval_tokens"] == sum(len(ids) + 1 for ids in tokenizer(sentences.read_text().splitlines()).input_ids)


def test_resuming_ends_with_the_weights_of_an_unbroken_run(tmp_path):
    flags = [
        *DATA,
        *TINY_LSTM,
        "--do_train",
        "--max_steps",
        6,
        "--save_steps",
        3,
        "--warmup_steps",
        2,
        "--per_device_train_batch_size",
        4,
    ]
    run(tmp_path / "whole", *flags)
    run(tmp_path / "resumed", *flags, "--resume_from_checkpoint", tmp_path / "whole/checkpoint-3")
    whole, resumed, halfway = (
        load_file(tmp_path / name / "model.safetensors") for name in ("whole", "resumed", "whole/checkpoint-3")
    )
    torch.testing.assert_close(resumed, whole)
    assert not torch.allclose(halfway["embedding.weight"], whole["embedding.weight"])
    assert not (tmp_path / "resumed/checkpoint-3").exists()
    assert (tmp_path / "whole/checkpoint-3/README.md").exists()


@pytest.mark.parametrize("name", ["settings.json", "settings.yaml"])
def test_a_file_of_settings_writes_the_stock_result_files(tmp_path, write, name):
    settings = {
        "dataset_name": "hf_synlm/memory", "dataset_config_name": "010", "dataset_options": "sentences=50",
        "do_train": True, "do_eval": True, "config_name": str(ROOT / "configs/gpt2.json"), "learning_rate": "1e-3",
        "max_steps": 1, "save_strategy": "no", "report_to": [],
    }  # fmt: skip
    text = (
        json.dumps(settings)
        if name.endswith("json")
        else "".join(f"{key}: {value}\n" for key, value in settings.items())
    )
    found = run(tmp_path / "out", write(name, text))
    assert found["perplexity"] == pytest.approx(math.exp(found["eval_loss"]))
    assert {"train_results.json", "eval_results.json", "trainer_state.json"} <= {
        path.name for path in (tmp_path / "out").iterdir()
    }


def test_pushing_uses_the_librarys_own_calls(tmp_path):
    with (
        mock.patch("huggingface_hub.HfApi.create_repo") as create,
        mock.patch("huggingface_hub.HfApi.upload_folder") as upload,
    ):
        create.return_value.repo_id = "someone/model"
        run(
            tmp_path,
            *DATA,
            "--model_type",
            "3gram",
            "--do_train",
            "--do_eval",
            "--push_to_hub",
            "--hub_model_id",
            "someone/model",
        )
    assert create.call_args.args[0] == "someone/model"
    assert (upload.call_args.kwargs["repo_id"], upload.call_args.kwargs["folder_path"]) == (
        "someone/model",
        str(tmp_path),
    )
    assert "model-index" in (tmp_path / "README.md").read_text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([*DATA, "--model_type", "lstmm"], "'lstmm' is not a causal language model"),
        ([*DATA, "--model_type", "lstm", "--config_overrides", "size=3"], "no field 'size'"),
        ([*DATA, "--model_type", "lstm", "--epochs", 3], "unknown argument --epochs"),
        (["--train_file", __file__, "--model_type", "rnng-lc"], "learns from trees"),
        (["--train_file", "absent.txt", "--model_type", "3gram"], "absent.txt: cannot be read"),
    ],
)
def test_wrong_flags_get_one_message(tmp_path, capsys, flags, cause):
    with pytest.raises(SystemExit, match="2"):
        run(tmp_path, *flags, "--do_train")
    assert cause in capsys.readouterr().err


def test_training_and_evaluation_read_the_same_form_of_a_tree(tmp_path, write):
    """The tags here are phrase labels too."""
    trees = write("t.trees", "(S (S a) (S (S a) (S b)))\n(S (S b) (S a))\n" * 25)
    for tags, tokens in (([], 5 + 8), (["--tags", "false"], 9 + 14)):
        flags = [
            "--train_file",
            trees,
            "--validation_file",
            trees,
            "--model_type",
            "5gram-td",
            "--do_train",
            "--do_eval",
        ]
        found = run(tmp_path / str(tokens), *flags, *tags)
        assert found["eval_tokens"] == 25 * tokens
        assert found["perplexity"] < 1.5


def test_a_new_model_gets_its_familys_recipe(checkpoints):
    from hf_synlm.training.clm.arguments import parse_arguments

    def recipe(*flags):
        training = parse_arguments([*DATA, "--do_train", *map(str, flags)])[1]
        return training.learning_rate, training.per_device_train_batch_size, training.max_grad_norm

    assert recipe("--model_type", "srn", "--tokenizer_name", checkpoints("3gram")) == (5e-4, 16, 0)
    assert recipe("--config_name", checkpoints("rnng-td")) == (1e-3, 512, 5)
    assert recipe("--model_type", "rnng-lc", "--learning_rate", 0.5) == (0.5, 512, 5)
