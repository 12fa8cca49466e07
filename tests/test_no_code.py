"""Nothing in a file runs as code. Only a plugin that the command itself names may run."""

import builtins
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from conftest import ROOT

import hf_synlm
from hf_synlm.reporting import templating

STUDY = ["wordorder", "--grammar", "sixorders", "--sentences", 30, "--folds", 0, "--out", "run"]
ONE_ORDER = [*STUDY, "--orders", "SOV", "--jobs", 1]
LEAVES_A_TRACE = "open('trace', 'w').close()\n"
TRAIN = ["--train_file", "text.txt", "--do_train", "--output_dir", "out"]


@pytest.fixture(autouse=True)
def no_trace(tmp_path, write, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("theirs.py", LEAVES_A_TRACE)
    write("text.txt", "n v\n")
    yield
    assert not Path("trace").exists()


@pytest.fixture
def checkpoint():
    return Path(shutil.copytree(ROOT / "tests/samples/format1/models/transformer", "model"))


def change(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_text()) | fields))


@pytest.mark.parametrize(
    ("setting", "flag"),
    [
        ("plugins: [theirs.py]", "--plugins theirs.py"),
        ("Plugins: theirs", "--plugins theirs"),
        ("scheduler: somewhere", "--scheduler somewhere"),
    ],
)
def test_a_config_file_cannot_ask_for_code(setting, flag, synlm, write):
    write("c.yaml", setting)
    assert f"if you trust that code, add {flag}" in synlm.refuses(*ONE_ORDER, "--config", "c.yaml")


def test_the_commands_plugins_take_the_place_of_a_config_files(synlm, write):
    write("c.yaml", "plugins: theirs.py\nmodels: mine")
    write("mine.py", "import hf_synlm\nhf_synlm.register_model('mine', lambda _: lambda _: 99)")
    assert "mine" in synlm(*ONE_ORDER, "--config", "c.yaml", "--plugins", "mine.py")


@pytest.mark.parametrize("command", [[*ONE_ORDER, "--config"], ["train"], ["grammar"]])
def test_a_yaml_file_makes_no_python_object(command, synlm, write):
    synlm.refuses(*command, write("c.yaml", "seed: !!python/object/apply:open [trace, w]"))


def test_a_checkpoints_own_code_is_never_offered_or_run(checkpoint, synlm, write, monkeypatch):
    monkeypatch.setattr(builtins, "input", lambda *prompt: "y")
    write("model/theirs.py", LEAVES_A_TRACE)
    auto_map = {"AutoConfig": "theirs.Config", "AutoModelForCausalLM": "theirs.Model"}
    change(checkpoint / "config.json", model_type="theirs", auto_map=auto_map)
    assert "custom code" in synlm.refuses("surprisal", "text.txt", "--model", checkpoint)
    write("c.yaml", "architectures: {mine: {config_name: model}}\nmodels: mine")
    assert "custom code" in synlm.refuses(*ONE_ORDER, "--config", "c.yaml")
    write("t.json", '{"model_name_or_path": "model", "trust_remote_code": true}')
    assert "add --trust_remote_code" in synlm.refuses("train", "t.json", *TRAIN)


def test_a_checkpoints_tokenizer_and_generation_code_are_not_run(checkpoint, synlm, write):
    Path("model/custom_generate").mkdir()
    for name in ("theirs.py", "custom_generate/generate.py"):
        write(f"model/{name}", LEAVES_A_TRACE)
    auto_map = {"AutoTokenizer": ["theirs.A", "theirs.A"]}
    change(checkpoint / "tokenizer_config.json", auto_map=auto_map)
    assert "surprisal" in synlm("surprisal", "text.txt", "--model", checkpoint)


@pytest.mark.parametrize(
    "field", ["attn_implementation", "_attn_implementation_internal", "experts_implementation"]
)
def test_a_config_cannot_name_a_kernel_to_download(field, checkpoint, synlm):
    change(checkpoint / "config.json", **{field: "./kernel"})
    assert "names code to download" in synlm.refuses("surprisal", "text.txt", "--model", checkpoint)
    overrides = ["--model_type", "gpt2", "--config_overrides", f"{field}=./kernel"]
    assert "names code to download" in synlm.refuses("train", *overrides, *TRAIN)


class OpensAFile:
    def __reduce__(self):
        return open, ("trace", "w")


def test_pickled_weights_and_tables_are_not_run(checkpoint, synlm, datasets_cache):
    (checkpoint / "model.safetensors").unlink()
    torch.save({"weight": OpensAFile()}, checkpoint / "pytorch_model.bin")
    assert "cannot load" in synlm.refuses("surprisal", "text.txt", "--model", checkpoint)
    flags = ["--dataset_name", "pandas", "--model_type", "2gram", "--do_train"]
    assert "reads pickles" in synlm.refuses("train", *flags, "--output_dir", "out")


def test_text_in_the_syntax_of_a_template_or_a_formula_stays_text(
    synlm, write, monkeypatch, request
):
    names = ["{{6*7}}marked", "${oc.env:HOME}marked", r"$\marked$", "{0.marked}"]
    write("mine.py", "import hf_synlm\n" + "".join(
        f"hf_synlm.register_model({name!r}, lambda _: lambda words: 99 + len(words[0]))\n"
        for name in names
    ))  # fmt: skip
    write("c.yaml", json.dumps({"models": names}))
    synlm(*STUDY, "--config", "c.yaml", "--plugins", "mine.py", "--jobs", 1)
    request.getfixturevalue("real_images")  # once is enough, and that is while we watch
    compiled = []
    templating.template.cache_clear()  # so that the report's template is compiled while we watch

    def watching(function):
        return lambda source, *rest, **more: (
            compiled.append(source) or function(source, *rest, **more)
        )

    monkeypatch.setattr(builtins, "compile", watching(builtins.compile))
    synlm("report", "run")
    hf_synlm.plot("run", "heat_map").savefig("map.png")
    assert compiled and not [source for source in compiled if "marked" in str(source)]
    assert all(name in Path("run/report.html").read_text() for name in names)


UNGUARDED_SCRIPT = """
import os, hf_synlm

WIDTH = 9

def fit(train):
    return lambda words: WIDTH * len(words) * (os.getpid() != PARENT)

PARENT = os.getpid()
hf_synlm.register_model("here", fit)
settings = dict(grammar="sixorders", sentences=20, folds=0, orders="SOV,OSV", models="here", jobs=2)
rows = hf_synlm.run_study("wordorder", "run", **settings)["perplexities"]
print(rows.bits_per_word.round(9).tolist())
"""


def test_workers_run_an_unguarded_scripts_model_and_import_nothing_from_the_working_folder(write):
    for name in ("joblib.py", "argparse.py", "cloudpickle.py"):
        write(name, LEAVES_A_TRACE)
    environment = os.environ | {"PYTHONPATH": str(Path(hf_synlm.__file__).parents[1])}
    del environment["PYTHONSAFEPATH"]
    # As the installed command does, -P leaves the folder off the script's own path.
    command = [sys.executable, "-P", write("script.py", UNGUARDED_SCRIPT)]
    printed = subprocess.check_output(command, text=True, env=environment, timeout=300)
    assert printed == "[9.0, 9.0]\n"
