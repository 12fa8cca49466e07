import hashlib
import json
import math
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from conftest import ROOT
from huggingface_hub import HfApi, ModelCard
from huggingface_hub.utils import filter_repo_objects
from safetensors.torch import load_file
from test_loading import small_gpt2
from transformers import AutoModelForCausalLM, AutoTokenizer, TrainingArguments

from hf_synlm import InputError, InputWarning, load_grammar
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.hub.rows import open_dataset
from hf_synlm.data.sources.tables import read_split
from hf_synlm.data.subwords import END, Subwords
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.batches import blocks
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.models.registry import architecture_of
from hf_synlm.training.group import Group
from hf_synlm.training.run_clm.corpus import load_corpus
from hf_synlm.training.run_clm.examples import examples
from hf_synlm.training.run_clm.flags import checked_flags
from hf_synlm.training.run_clm.main import main
from hf_synlm.training.run_clm.options import TrainOptions
from hf_synlm.training.run_clm.settings import read_command_line
from hf_synlm.training.run_clm.trainer import ExactTrainer
from hf_synlm.trees.memory import memories
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import parse_trees

DATA = ["--dataset_name", "hf_synlm/wordorder", "--dataset_config_name", "LLLLLL"]
DATA += ["--dataset_options", "sentences=100"]
TINY_LSTM = ["--model_type", "lstm", "--config_overrides", "hidden_size=8,embedding_size=8"]
TINY_GPT2 = ["--model_type", "gpt2"]
TINY_GPT2 += ["--config_overrides", "n_embd=8,n_layer=1,n_head=1,n_positions=128"]
BRIEFLY = ["--do_train", "--do_eval", "--max_steps", 1, "--save_strategy", "no"]
# This is the command `accelerate`, in an interpreter that has made the script's imports already.
ACCELERATE = """
import gc
gc.disable()
import hf_synlm.training.run_clm.main
from accelerate.commands.accelerate_cli import main
gc.freeze()
main()
"""
# With these, torch forks its workers from the launcher, so they do not each import everything.
FORKED_WORKERS = {"PET_RUN_PATH": "1", "PET_START_METHOD": "fork"}


def parse_flags(words):
    return checked_flags(read_command_line(words))


def own_data(options="", name="memory", language="111"):
    dataset = ["--dataset_name", f"hf_synlm/{name}", "--dataset_config_name", language]
    return [*dataset, "--dataset_options", options]


def overriding(model_type, overrides):
    return ["--model_type", model_type, "--config_overrides", overrides]


def card(folder):
    return (folder / "README.md").read_text()


def results(folder):
    return json.loads((folder / "all_results.json").read_text())


def run(out, *flags):
    main([*map(str, flags), "--output_dir", str(out), "--disable_tqdm", "true", "--use_cpu"])
    return results(out)


def launch_two(out, *flags):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # `--cpu --num_processes 2` would silently start one process.
    several = ["--multi_gpu", "--main_process_ip", "127.0.0.1", "--main_process_port", port]
    command = [sys.executable, "-c", ACCELERATE, "launch", "--num_processes", 2, *several]
    command += [ROOT / "run_scripts/run_clm.py", *flags, "--output_dir", out, "--use_cpu"]
    subprocess.run(
        [*map(str, command)], check=True, cwd=out.parent, env=os.environ | FORKED_WORKERS
    )
    return results(out)


@pytest.fixture
def sentences(write):
    words = " ".join(sample_trees(load_grammar(), 30).texts()).split()
    lines = [" ".join(words[length : 2 * length]) for length in (1, 2, 3, 20, 40)]
    return write("sentences.txt", "\n".join(lines))


def test_accelerate_trains_on_two_processes_and_evaluates_alike_on_one_and_two(tmp_path, sentences):
    evaluation = ["--validation_file", sentences, "--do_eval", "--block_size", 16]
    training = [*TINY_LSTM, "--train_file", sentences, "--do_train", "--max_steps", 3]
    folder = tmp_path / "model"
    trained = launch_two(folder, *training, *evaluation, "--per_device_eval_batch_size", 2)
    assert "| world_size | `2` |" in card(folder)
    opened = ["--model_name_or_path", folder]
    alone = run(tmp_path / "alone", *opened, *evaluation, "--per_device_eval_batch_size", 5)
    assert trained["eval_samples"] % 4
    assert trained["eval_tokens"] == alone["eval_tokens"]
    assert trained["perplexity"] == pytest.approx(alone["perplexity"], rel=1e-6)


@pytest.mark.parametrize("name", ["transformer", "lstm", "3gram"])
def test_every_batch_size_gives_the_perplexity_of_a_plain_loop(
    checkpoints, tmp_path, sentences, name
):
    folder = checkpoints(name)
    model = AutoModelForCausalLM.from_pretrained(folder)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    rows = [[*ids, 3] for ids in tokenizer(sentences.read_text().splitlines()).input_ids]
    if name != "3gram":
        stream = [3, *(token for row in rows for token in row[1:])]
        rows = [stream[start : start + 33] for start in range(0, len(stream) - 1, 32)]
    nats = sum(
        model(torch.tensor([row]), labels=torch.tensor([row])).loss.item() * (len(row) - 1)
        for row in rows
    )
    expected = math.exp(nats / sum(len(row) - 1 for row in rows))
    flags = ["--model_name_or_path", folder, "--validation_file", sentences]
    flags += ["--do_eval", "--block_size", 32]
    for size in (1, 2, 5):
        found = run(tmp_path / str(size), *flags, "--per_device_eval_batch_size", size)
        assert found["perplexity"] == pytest.approx(expected, rel=1e-5)


def test_a_pad_token_that_is_the_end_token_keeps_one_end_label_a_sentence(tmp_path, sentences):
    _, tokenizer = small_gpt2()
    tokenizer.pad_token = tokenizer.eos_token
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    flags = [*TINY_LSTM, "--tokenizer_name", tmp_path / "tokenizer", "--block_size", 16]
    flags += ["--train_file", sentences, "--validation_file", sentences, "--do_eval"]
    found = run(tmp_path / "out", *flags)
    rows = tokenizer(sentences.read_text().splitlines()).input_ids
    assert found["eval_tokens"] == sum(len(ids) + 1 for ids in rows)


RESUMABLE = [*DATA, *TINY_LSTM, "--do_train"]
RESUMABLE += ["--max_steps", 6, "--save_steps", 2, "--warmup_steps", 2]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    run(folder, *RESUMABLE)
    return folder


def test_resuming_ends_with_the_weights_of_an_unbroken_run(tmp_path, unbroken):
    run(tmp_path, *RESUMABLE, "--resume_from_checkpoint", unbroken / "checkpoint-2")
    whole, resumed, early = (
        load_file(folder / "model.safetensors")
        for folder in (unbroken, tmp_path, unbroken / "checkpoint-2")
    )
    torch.testing.assert_close(resumed, whole)
    assert not torch.allclose(early["embedding.weight"], whole["embedding.weight"])
    assert not (tmp_path / "checkpoint-2").exists()
    assert (unbroken / "checkpoint-2/README.md").exists()


@pytest.mark.parametrize(
    "name", ["model.safetensors", "optimizer.pt", "rng_state.pth", "trainer_state.json"]
)
def test_a_damaged_checkpoint_is_named_or_passed_over(synlm, tmp_path, unbroken, name):
    for step in (2, 4):
        shutil.copytree(unbroken / f"checkpoint-{step}", tmp_path / f"checkpoint-{step}")
    damaged = tmp_path / "checkpoint-4" / name
    damaged.write_bytes(damaged.read_bytes()[:-40])
    flags = ["train", *RESUMABLE, "--output_dir", tmp_path, "--use_cpu", "--resume_from_checkpoint"]
    assert f"{damaged} is damaged" in synlm.refuses(*flags, damaged.parent)
    if name == "optimizer.pt":
        assert "resuming from checkpoint-2 instead" in synlm.run(*flags, "latest").err
        torch.testing.assert_close(
            *(load_file(folder / "model.safetensors") for folder in (tmp_path, unbroken))
        )


def test_another_models_checkpoint_is_not_resumed(synlm, tmp_path, unbroken):
    flags = ["train", *DATA, "--do_train", "--output_dir", tmp_path]
    flags += ["--resume_from_checkpoint", unbroken / "checkpoint-2"]
    message = synlm.refuses(*flags, *TINY_GPT2)
    assert "its model_type is synlm_recurrent, and these flags give gpt2" in message
    assert "its cell is lstm" in synlm.refuses(*flags, "--model_type", "srn", *TINY_LSTM[2:])


@pytest.mark.parametrize("name", ["settings.json", "settings.yaml"])
def test_a_file_of_settings_writes_the_stock_result_files(tmp_path, write, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    settings = {
        "dataset_name": "hf_synlm/memory", "dataset_config_name": "010",
        "dataset_options": {"sentences": 50}, "do_train": True, "do_eval": True,
        "config_name": "gpt2.json", "learning_rate": "1e-3", "max_steps": 1, "save_strategy": "no",
        "report_to": [],
    }  # fmt: skip
    if name.endswith("json"):
        text = json.dumps(settings, indent="\t")
    else:
        text = "".join(f"{key}: {value}\n" for key, value in settings.items())
    found = run(tmp_path / "out", write(name, text))
    assert found["perplexity"] == pytest.approx(math.exp(found["eval_loss"]))
    assert "language `010`" in card(tmp_path / "out")
    assert "| sentences | `50` |" in card(tmp_path / "out")
    assert json.loads((tmp_path / "out/config.json").read_text())["n_inner"] == 512
    written = {path.name for path in (tmp_path / "out").iterdir()}
    assert {"train_results.json", "eval_results.json", "trainer_state.json"} <= written


@pytest.mark.parametrize("strategy", ["every_save", "all_checkpoints"])
@pytest.mark.usefixtures("short_checks")
def test_pushing_uploads_the_model_and_no_token_pickle_or_file_of_the_users(
    tmp_path, write, checkpoints, strategy
):
    uploads, tokens = [], set()

    def upload_folder(self, *, repo_id, folder_path, path_in_repo, token, **others):
        paths = [path for path in Path(folder_path).rglob("*") if path.is_file()]
        names = [path.relative_to(folder_path).as_posix() for path in paths]
        patterns = {key: others[key] for key in ("allow_patterns", "ignore_patterns")}
        kept = filter_repo_objects(names, **patterns)
        files = {name: Path(folder_path, name).read_bytes() for name in kept}
        uploads.append((repo_id, path_in_repo, files))
        tokens.add(token)

    secrets = {"hub_token": "not-for-others", "token": "nor-for-others"}
    settings = write("settings.json", json.dumps(secrets))
    write("corpus.txt", "private")
    flags = [*DATA, "--model_name_or_path", checkpoints("lstm"), "--do_train", "--do_eval"]
    flags += ["--max_steps", 2, "--save_steps", 1]
    flags += ["--push_to_hub", "--hub_model_id", "model", "--hub_strategy", strategy]
    repository = SimpleNamespace(repo_id="someone/model")
    with (
        mock.patch.object(HfApi, "create_repo", return_value=repository) as create,
        mock.patch.object(HfApi, "upload_folder", upload_folder),
    ):
        run(tmp_path, settings, *flags)
    assert (create.call_args.args[0], tokens) == ("model", {"not-for-others"})
    if strategy == "all_checkpoints":
        places = [None, "checkpoint-1", None, "checkpoint-2", None]
    else:
        places = [None] * 3
    assert [upload[:2] for upload in uploads] == [("someone/model", place) for place in places]
    needed = {"config.json", "model.safetensors", "tokenizer.json"}
    needed |= {"README.md", "import_hf_synlm.py"}
    for _, _, files in uploads:
        assert needed <= set(files)
        assert {Path(name).suffix for name in files} == {".json", ".safetensors", ".md", ".py"}
        assert not any(b"for-others" in content for content in files.values())
    assert b"model-index" in uploads[-1][2]["README.md"]
    assert b"starting from `lstm`" in uploads[-1][2]["README.md"]
    with_a_token = [path for path in tmp_path.rglob("*.*") if b"for-others" in path.read_bytes()]
    assert with_a_token == [settings]
    assert not list(tmp_path.rglob("training_args.bin"))


def test_a_refusal_of_the_hub_is_one_message_before_any_training(synlm, tmp_path):
    with mock.patch.object(HfApi, "create_repo", side_effect=OSError("401 for not-for-others")):
        flags = [*DATA, *TINY_LSTM, "--do_train", "--push_to_hub", "--hub_token", "not-for-others"]
        assert synlm.refuses("train", *flags, "--output_dir", tmp_path / "m").endswith(
            "upload to m: 401 for TOKEN"
        )
    assert not list(tmp_path.rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ([*DATA, "--model_type", "lstmm"], "'lstmm' is not a causal language model"),
        ([*DATA, *overriding("lstm", "size=3")], "no field 'size'"),
        ([*DATA, "--model_type", "lstm", "--epochs", 3], "unknown argument --epochs"),
        (["--train_file", __file__, "--model_type", "rnng-lc"], "learns from trees"),
        (["--train_file", "absent.txt", "--model_type", "3gram"], "absent.txt: cannot be read"),
        ([*DATA, "--model_type", "rnng-td-marginal"], "a row of a study"),
        ([*DATA, *overriding("lstm", "hidden_size=010")], "not '010'"),
        ([*DATA, *overriding("lstm", "tie_word_embeddings=flase")], "true or false"),
        ([*DATA, *overriding("srn", "vocab_size=77")], "vocab_size=77 cannot be used"),
        ([*DATA, *overriding("srnng-td", "strategy=lc")], "strategy=lc cannot be used"),
        ([*DATA, "--model_type", "lstm", "--warmup_steps", "4.000"], "could mean 4 or 4000"),
        ([*DATA, "--model_type", "lstm", "--learning_rate", "0,001"], "--learning_rate"),
        ([*own_data("sentences=20.000"), "--model_type", "3gram"], "could mean 20 or 20000"),
        ([*own_data("seed=1,seed=2"), "--model_type", "3gram"], "seed is given twice"),
        (
            [*own_data("sentences=20,mem=3"), "--model_type", "rnng-td"],
            "cannot take the memory tokens",
        ),
        (
            [*own_data("sentences=20,actions=lc"), "--model_type", "lstm-td"],
            "disagrees with the actions lc",
        ),
        ([*own_data("sentences=20,actions=lc"), "--model_type", "windowed"], "write windowed"),
        ([*own_data("sentences=20,mem=3"), *overriding("windowed", "mem=5")], "mem=5 cannot"),
        (
            ["--train_file", __file__, "--dataset_options", "fold=1", "--model_type", "3gram"],
            "only mem and actions",
        ),
    ],
)
def test_wrong_flags_get_one_message(synlm, tmp_path, flags, cause):
    assert cause in synlm.refuses("train", *flags, "--do_train", "--output_dir", tmp_path)


def test_the_script_reports_a_refusal_too(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["--do_train"])
    assert capsys.readouterr().err.startswith("run_clm.py: name a model")


def test_help_lists_the_flags(synlm):
    assert "--dataset_options" in synlm("train", "--help")
    assert "--adam_epsilon" in synlm("train", "--help_all")


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ([*TINY_LSTM, "--max_steps", 2, "--training", "paper"], "so it warms up for half of them"),
        (
            [*TINY_LSTM, "--max_steps", 2, "--warmup_steps", 400],
            "all 2 updates are inside the warm-up of 400",
        ),
        ([*TINY_LSTM, "--max_steps", 2, "--warmup_steps", 1], None),
        (
            [*TINY_LSTM, "--max_steps", 2, "--warmup_steps", 1, "--optim", "sgd"],
            "so the model gets the paper's recipe",
        ),
        (
            [*TINY_LSTM, "--max_steps", 1, "--warmup_steps", 9, "--lr_scheduler_type", "constant"],
            "--warmup_steps had",
        ),
        (
            ["--model_type", "2gram", "--learning_rate", 1, "--max_steps", 9],
            "--max_steps, --learning_rate had no",
        ),
        (["--model_type", "2gram", "--block_size", 9], "--block_size had no effect"),
        (["--model_type", "2gram", "--streaming"], "--streaming had no effect"),
        (["--model_type", "neural_windowed", "--max_steps", 2], None),
    ],
)
@pytest.mark.usefixtures("short_checks")
def test_flags_that_do_not_do_what_they_say_get_a_warning(synlm, tmp_path, flags, warning):
    command = ["train", *own_data("sentences=20"), "--do_train", "--use_cpu"]
    result = synlm.run(*command, *flags, "--output_dir", tmp_path)
    warnings = [line for line in result.err.replace("\r", "\n").splitlines() if "warning: " in line]
    assert (result.status, len(warnings)) == (0, bool(warning))
    assert not warning or warning in warnings[0]


@pytest.mark.parametrize(
    ("option", "column", "model"),
    [
        ("mem=4", "memory", TINY_GPT2),
        ("actions=lc", "actions", TINY_GPT2),
        ("mem=3", "memory", ["--model_type", "2gram"]),
    ],
)
@pytest.mark.usefixtures("short_checks")
def test_a_datasets_memory_tokens_or_actions_are_what_the_model_reads(
    synlm, tmp_path, option, column, model
):
    data = own_data(f"sentences=050,seed=010,{option}", "wordorder", "LRRRRL")
    found = run(tmp_path, *data, *model, *BRIEFLY, "--tokenizer_type", "word")
    rows = open_dataset("wordorder", sentences=50, seed=10, **dict([option.split("=")]))
    trees = rows.derivations("LRRRRL", "validation")
    lines, words = rows.column(trees, column), len(trees.sentences.tokens)
    assert found["eval_tokens"] == sum(len(line.split()) + 1 for line in lines) > words + len(lines)
    assert found["bits_per_word"] == pytest.approx(
        found["eval_tokens"] * math.log2(found["perplexity"]) / words
    )
    described = "gold memory token" if column == "memory" else "left-corner parser actions"
    assert described in card(tmp_path)
    _, tokenizer, encoding = load_checkpoint(str(tmp_path))
    train = rows.derivations("LRRRRL", "train")
    encoded = encoding.encode(train if encoding.mem else train.simplified())
    for ids, line in zip(encoded, rows.column(train, column), strict=True):
        assert (tokenizer.decode(ids), tokenizer(line).input_ids) == (line, [END, *ids])

    opened = ["--model_name_or_path", tmp_path, "--do_eval"]
    again = run(
        tmp_path / "again", *opened, *own_data("sentences=50,seed=10", "wordorder", "LRRRRL")
    )
    assert again["perplexity"] == pytest.approx(found["perplexity"], rel=1e-6)
    assert "cannot take mem=2" in synlm.refuses("train", *opened, *own_data("sentences=20,mem=2"))


def test_a_windowed_model_takes_the_datasets_mem(tmp_path):
    run(tmp_path, *own_data("sentences=20,mem=3"), "--model_type", "windowed", "--do_train")
    assert json.loads((tmp_path / "config.json").read_text())["mem"] == 3


def test_an_export_trains_as_the_dataset_that_it_came_from(synlm, tmp_path, datasets_cache):
    """Its trees have lost the tags that its memory tokens name."""
    model = ["--model_type", "3gram", "--do_train", "--do_eval"]
    model += ["--overwrite_output_dir", "--use_cpu"]
    expected = {}
    export = ["export", "wordorder", "--orders", "LLLLLL", "--sentences", 50, "--mem", 3]
    synlm(*export, "--actions", "td", "--out", "hub")
    synlm(*export, "--format", "text", "--out", "text")
    hub = ["--dataset_name", "hub", "--dataset_config_name", "LLLLLL"]
    for option in ("mem=3", "actions=td", ""):
        expected[option] = run(
            tmp_path / "out", *own_data(f"sentences=50,{option}", "wordorder", "LLLLLL"), *model
        )
        result = synlm.run(
            "train", *hub, *model, "--dataset_options", option, "--output_dir", "out"
        )
        assert results(tmp_path / "out")["perplexity"] == expected[option]["perplexity"]
        assert ("the column memory was not read" in result.err) == (not option)
        assert ("| mem |" in card(tmp_path / "out")) == (option == "mem=3")
    files = ["--train_file", "text/LLLLLL/train.txt"]
    files += ["--validation_file", "text/LLLLLL/validation.txt"]
    found = run(tmp_path / "out", *files, *model, "--dataset_options", "mem=3")
    for measure in ("perplexity", "bits_per_word"):
        assert found[measure] == expected["mem=3"][measure]
    assert "the first follows word 3" in synlm.refuses(
        "train", *hub, *model, "--dataset_options", "mem=4"
    )


def test_memory_tokens_that_a_model_lacks_are_counted_or_refused():
    trees = parse_trees(
        ["(S (A a) (B b) (C c))", "(S (A a) (C c) (C c))", "(S (a a) (b b) (c c))"], "trees"
    )
    encoding = Encoding.of_memories(Subwords.of_words("abc"), 2, memories(trees.first(1), 2))
    with pytest.warns(InputWarning, match=r"1 of the 2 memory tokens, such as \[A,C\]"):
        ids = encoding.encode(trees.first(2))
    assert [encoding.tokens[token] for token in ids.tokens[[2, 6]]] == ["[A,B]", "[other]"]
    with pytest.raises(InputError, match="2 of the 3"):
        encoding.encode(trees)


def test_a_card_says_where_the_data_came_from(tmp_path, write, sentences):
    bigram = ["--model_type", "2gram", "--do_train", "--do_eval", "--overwrite_output_dir"]

    def card_of(*flags):
        run(tmp_path / "out", *flags, *bigram)
        assert str(tmp_path) not in card(tmp_path / "out")
        return ModelCard.load(tmp_path / "out/README.md")

    own = card_of("--train_file", sentences, "--tokenizer_type", "word")
    assert hashlib.sha256(sentences.read_bytes()).hexdigest() in own.text
    assert "the first 1 of 5 training sentences" in own.text
    assert " per word, ends included, each sentence alone" in own.text
    grammar = write("mine.gr", "1\tROOT\tS\n1\tS\tN V\n1\tN\tcats\n1\tN\tdogs\n1\tV\tsleep\n")
    options = f"grammar={grammar},sentences=20"
    sampled = card_of("--dataset_name", "hf_synlm/wordorder", "--dataset_options", options)
    assert "the grammar `mine.gr`, which does not come with hf_synlm" in sampled.text
    assert sampled.data.eval_results[0].dataset_type == "mine.gr"
    assert sampled.data.language == ["art"]
    text = write("novel.txt", "".join(f"a b c d {number}\n" for number in range(30)))
    perturbed = card_of(*own_data(f"data_files={text},licence=CC0-1.0", "impossible", "local-3"))
    assert "The text `novel.txt`, rewritten as the language `local-3`" in perturbed.text
    assert "| licence of the data | `CC0-1.0` |" in perturbed.text
    tree = "1\tcats\t_\tNOUN\t_\t_\t2\tnsubj\t_\t_\n2\tsleep\t_\tVERB\t_\t_\t0\troot\t_\t_\n\n"
    treebank = card_of(
        *own_data(f"treebank={write('en.conllu', tree * 30)},actions=lc", "wordorder", "LRRLR")
    )
    assert "the treebank `en.conllu`" in treebank.text
    assert own.data.language is perturbed.data.language is treebank.data.language is None


def test_a_second_run_keeps_the_users_readme_and_none_of_the_first_runs_results(
    tmp_path, write, sentences
):
    flags = ["--train_file", sentences, "--model_type", "2gram", "--do_train"]
    assert "perplexity" in run(tmp_path, *flags, "--do_eval")
    write("README.md", "My notes")
    assert "perplexity" not in run(tmp_path, *flags, "--overwrite_output_dir")
    assert not (tmp_path / "eval_results.json").exists()
    assert card(tmp_path) == "My notes"
    assert "Not measured" in (tmp_path / "model_card.md").read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "Stimuli\r\nID;Text\r\n1;é b\r\n\r\n2;c\r\n"),
        (
            "a.jsonl",
            '\ufeff{"id": 1, "Text": "e\\u0301 b"}\n\n'
            '{"id": 2, "text": null}\n{"id": 3, "text": "c"}',
        ),
        ("a.json", '[{"id": "x", "sentence": "é b"}, {"id": "y", "sentence": "c"}]'),
        ("a.json", '{"data": [{"text": ["é", "b"]}, {"text": ["c"]}]}'),
        ("a.json", '{"id": [1, 2], "text": ["é b", "c"]}'),
        ("a.json", '["é b", "c"]'),
    ],
)
@pytest.mark.filterwarnings(
    "ignore:.*those of 'sentence'", "ignore:.*line 3. left out 1 of the rows"
)
def test_a_training_file_gives_its_sentences_however_it_was_saved(write, name, content):
    assert read_split(str(write(name, content))).trees.texts() == ["é b", "c"]


@pytest.mark.parametrize("name", ["transformer", "lstm", "gpt2", "rnng-td", "srnng-lc", "tg-td"])
def test_the_trainers_loss_is_the_studys(checkpoints, tmp_path, name):
    model, _, encoding = load_checkpoint(str(checkpoints(name)))
    family = architecture_of(model.config.model_type)
    sentences = encoding.encode(sample_trees(load_grammar(), 5).simplified())
    block_size = None if family.whole_sentences else 23
    trainer = ExactTrainer(model, TrainingArguments(tmp_path, use_cpu=True))
    batch = trainer.data_collator(examples(sentences, END, block_size))
    loss = trainer.compute_loss(model, batch).item()
    group = Group(model, stock=False)
    if block_size is None:
        nats = group.sentence_nats([sentences], Dropout(False))
    else:
        stacked = [np.stack([ids]) for ids in blocks(sentences, block_size)]
        nats = group.block_nats(*stacked, Dropout(False))
    tokens = len(sentences.tokens) + len(sentences)
    assert loss == pytest.approx(family.loss(nats.sum(), tokens, len(sentences)).item(), rel=1e-5)
    assert loss == pytest.approx(
        nats.sum().item() / (len(sentences) if "rnng" in name else tokens), rel=1e-5
    )


def test_the_trainers_ways_of_gathering_change_no_result(checkpoints, tmp_path, sentences):
    flags = ["--model_name_or_path", checkpoints("lstm"), "--validation_file", sentences]
    flags += ["--do_eval", "--block_size", 9]
    expected = run(tmp_path, *flags)["perplexity"]
    assert run(tmp_path, *flags, "--eval_do_concat_batches", "false")["perplexity"] == expected
    with mock.patch("hf_synlm.training.run_clm.trainer.widest_float", return_value=torch.float32):
        assert run(tmp_path, *flags)["perplexity"] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("name", "gpus"), [("rnng-td", 1), ("neural_windowed", 1), ("lstm", 2)])
@pytest.mark.filterwarnings("ignore:this model runs on one of the 2 GPUs")
def test_models_of_whole_sentences_keep_out_of_data_parallel(checkpoints, tmp_path, name, gpus):
    training = TrainingArguments(tmp_path, use_cpu=True)
    training._n_gpu = 2
    assert ExactTrainer(load_checkpoint(str(checkpoints(name)))[0], training).args.n_gpu == gpus


def test_training_and_evaluation_read_the_same_form_of_a_tree(tmp_path, write):
    """The tags here are phrase labels too."""
    trees = write("t.trees", "(S (S a) (S (S a) (S b)))\n(S (S b) (S a))\n" * 25)
    flags = ["--train_file", trees, "--validation_file", trees]
    flags += ["--model_type", "5gram-td", "--do_train", "--do_eval"]
    for tags, tokens in (([], 5 + 8), (["--tags", "false"], 9 + 14)):
        found = run(tmp_path / str(tokens), *flags, *tags)
        assert found["eval_tokens"] == 25 * tokens
        assert found["perplexity"] < 1.5


def test_splits_that_differ_in_tags_are_refused_for_a_model_of_trees(write):
    files = {
        "tagged": str(write("a.trees", "(S (NP (D the) (N dog)) (VP (V sleeps)))\n")),
        "untagged": str(write("b.trees", "(S (NP the cat) (VP sleeps))\n")),
    }
    for train, validation in (("tagged", "untagged"), ("untagged", "tagged")):
        options = TrainOptions(
            train_file=files[train], validation_file=files[validation], dataset_options={}
        )
        corpus = load_corpus(options, needs_validation=True)
        with pytest.raises(InputError, match="only one of the training and validation files"):
            corpus.require_trees()


def test_the_papers_recipe_is_that_of_the_models_family(checkpoints):
    paper = [*DATA, "--do_train", "--training", "paper"]

    def recipe(*flags):
        training = parse_flags([*paper, *map(str, flags)]).training
        return training.learning_rate, training.per_device_train_batch_size, training.max_grad_norm

    assert recipe("--model_type", "srn", "--tokenizer_name", checkpoints("3gram")) == (5e-4, 16, 0)
    assert recipe("--config_name", checkpoints("rnng-td")) == (1e-3, 512, 5)
    assert recipe("--model_type", "rnng-lc", "--learning_rate", 0.5) == (0.5, 512, 5)
    warming = parse_flags([*paper, "--model_type", "rnng", "--warmup_steps", "9"])
    assert warming.training.lr_scheduler_type == "inverse_sqrt"


def test_a_card_cites_its_family_and_files_a_result_under_the_file_that_it_is_of(
    checkpoints, write, tmp_path, sentences
):
    assert ["Dyer" in card(checkpoints(name)) for name in ("rnng-td", "lstm")] == [True, False]
    assert "Sartran" in card(checkpoints("tg-td"))
    files = ["--train_file", sentences, "--validation_file", write("held.txt", "a b\n")]
    run(tmp_path / "out", *files, "--model_type", "2gram", "--do_train", "--do_eval")
    listed = ModelCard.load(tmp_path / "out/README.md").data.eval_results
    assert {result.dataset_name for result in listed} == {"held.txt"}
