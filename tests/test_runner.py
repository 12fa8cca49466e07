"""Run folders as users keep them: grown, edited, damaged and shared with their own files."""

import json
import math
import random
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT

import hf_synlm
from hf_synlm import InputError, InputWarning, load_run, run_study
from hf_synlm.data.texts import Text, Texts
from hf_synlm.models import plugins
from hf_synlm.models.functions import FunctionModel
from hf_synlm.models.language_model import Method
from hf_synlm.models.ngram.architecture import Ngram
from hf_synlm.studies.folder import RunFolder

# One order has no scores, and so no figures to draw.
ONE = {"grammar": "sixorders", "sentences": 30, "folds": 0, "orders": "SOV", "jobs": 1}
FLAGS = [word for name, value in ONE.items() for word in (f"--{name}", value)]
ANY_ORDERS = ["--grammar", "sixorders", "--sentences", 30, "--folds", 0, "--orders"]
TINY_SRN = {"srn": {"hidden_size": 5, "embedding_size": 5}}
CONSTANT = """import hf_synlm
hf_synlm.register_model('mine', lambda train: lambda words: {} * len(words))
"""
pytestmark = [
    pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning"),
    pytest.mark.usefixtures("no_report", "short_checks"),
]


def perplexities(folder):
    return load_run(folder)["perplexities"].set_index(["model", "order"]).perplexity.to_dict()


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("sentences: 20.000", "20.000 could mean 20 or 20000"),
        ("beam: {size: 1.000}", "1.000 could mean 1 or 1000"),
        ("folds: 1:2", "(got '1:2')"),
        ("seed: yes", "does not take yes or no"),
        ("recipe: {seed: 3}", "unknown setting 'recipe.seed'"),
        ("rnng_recipe: {epochs: 0}", "rnng_recipe.epochs"),
    ],
)
def test_a_setting_that_yaml_would_misread_is_refused(setting, cause, synlm, write, tmp_path):
    study = ["wordorder", "--out", tmp_path / "run"]
    assert cause in synlm.refuses(*study, "--config", write("c.yaml", setting))
    assert cause in synlm.refuses(*study, "--set", setting.replace(": ", "=", 1))


def test_numbers_and_names_with_zeros_are_read_as_typed(write, tmp_path, no_figures):
    typed = "seed: 010\ngrammars: [010, 111]\nheight: 3\nwindows: 2\nmem: T\nsentences: 2e1\n"
    tables = run_study("memory", tmp_path / "run", config=write("c.yaml", typed), jobs=1)
    assert list(tables["kl"].grammar) == ["010", "111"]
    settings = RunFolder(tmp_path / "run").description["settings"]
    assert (settings["seed"], settings["sentences"]) == (10, 20)


@pytest.mark.parametrize(
    "setting",
    [
        "epochs=3",
        "beam.size=5",
        "fewshot.shots=2",
        "architectures.lstm.dropout=0.1",
        "keep_splits=true",
    ],
)
def test_a_setting_that_changes_nothing_is_noted(setting, synlm, tmp_path):
    flags = [*FLAGS, "--models", "2gram", "--set", setting, "--dry-run"]
    printed = synlm.run("wordorder", "--out", tmp_path, *flags).err
    assert "changes nothing here" in printed
    assert any(part in printed for part in setting.partition("=")[0].split(".")[:2])


def test_left_out_settings_come_from_the_folder_but_not_what_to_run(tmp_path):
    first = {"tokenizer": "word", "seed": 5, "epochs": 1}
    first |= {"architectures": TINY_SRN, "recipe": {"warmup_steps": 0}}
    run_study("wordorder", tmp_path / "grown", models="srn,2gram", **ONE, **first)
    with pytest.warns(InputWarning, match='the command left out some settings.*tokenizer "word"'):
        run_study("wordorder", tmp_path / "grown", models="srn", folds=0, orders="OSV", jobs=1)
    whole = ONE | first | {"orders": "SOV,OSV"}
    run_study("wordorder", tmp_path / "whole", models="srn,2gram", **whole)
    expected = perplexities(tmp_path / "whole")
    del expected["2gram", "OSV"]
    assert perplexities(tmp_path / "grown") == pytest.approx(expected, rel=1e-6)
    with pytest.raises(InputError, match="seed was 5, is now 1"):
        run_study("wordorder", tmp_path / "grown", models="2gram", seed=1)


def test_a_new_model_keeps_its_defaults_unless_it_is_named_with_one_that_takes_from_the_folder(
    tmp_path,
):
    run_study("wordorder", tmp_path, models="2gram", curve=0.5, **ONE)
    run_study("wordorder", tmp_path, models="3gram", **ONE)
    tables = run_study("wordorder", tmp_path, models="2gram,4gram", **ONE)
    assert set(tables["curves"].model) == {"2gram", "4gram"}


def test_a_setting_that_a_folder_does_not_mention_has_its_default(tmp_path):
    run_study("wordorder", tmp_path, models="2gram", **ONE)
    description = json.loads((tmp_path / "run.json").read_text())
    for part in (description["settings"], description["config"]):
        del part["tokenizer"]
    del description["model_settings"]["2gram"]["pairs"]
    (tmp_path / "run.json").write_text(json.dumps(description))
    with pytest.raises(InputError, match="tokenizer was bpe, is now word"):
        run_study("wordorder", tmp_path, models="2gram", tokenizer="word", **ONE)
    with pytest.raises(InputError, match="2gram: pairs was 0, is now 1"):
        run_study("wordorder", tmp_path, models="2gram", pairs=1, **ONE)
    tables = run_study("wordorder", tmp_path, models="2gram,3gram", tokenizer="bpe", **ONE)
    assert len(tables["perplexities"]) == 2


@pytest.mark.usefixtures("whole_report")
def test_a_correction_flags_and_then_renews_only_its_models_results(tmp_path, monkeypatch):
    both = ONE | {"orders": "SOV,OSV", "models": "2gram,oracle"}
    run_study("wordorder", tmp_path, **both)
    monkeypatch.setattr(Ngram, "version", "2")
    warning = "2gram was computed by version 1 of its code, which is now 2"
    with pytest.warns(InputWarning, match=warning) as heard:
        assert len(perplexities(tmp_path)) == 4
    assert len(heard) == 1
    with pytest.warns(InputWarning, match=r"results of 2gram are from another version.* \(1\)"):
        run_study("wordorder", tmp_path, **(both | {"orders": "SOV"}))
    assert set(perplexities(tmp_path)) == {("2gram", "SOV"), ("oracle", "SOV"), ("oracle", "OSV")}
    assert "another version" in (tmp_path / "report.html").read_text()
    run_study("wordorder", tmp_path, **both)
    versions = {(key[0], entry.version) for key, entry in RunFolder(tmp_path).entries.items()}
    assert versions == {("2gram", "2"), ("oracle", "1")}
    assert (tmp_path / "superseded.jsonl").read_text().count('"version": "1"') == 2


def test_an_edited_plugin_is_computed_again_and_an_unchanged_one_is_not(write, tmp_path):
    out, plugin = tmp_path / "run", write("mine.py", CONSTANT.format(8))
    run_study("wordorder", out, models="mine", plugins=plugin, **(ONE | {"orders": "SOV,OSV"}))
    run_study("wordorder", out, models="mine", plugins=plugin, **ONE)
    assert perplexities(out) == pytest.approx({("mine", "SOV"): 256, ("mine", "OSV"): 256})
    write("mine.py", CONSTANT.format(8) + "# a comment\n")
    run_study("wordorder", out, models="mine", plugins=plugin, **ONE)
    assert perplexities(out) == pytest.approx({("mine", "SOV"): 256})
    write("mine.py", CONSTANT.format(9))
    run_study("wordorder", out, models="mine", plugins=plugin, **ONE)
    assert perplexities(out) == pytest.approx({("mine", "SOV"): 512})
    # The models of a file belong to its own study.
    with pytest.raises(InputError, match="unknown model 'mine'"):
        run_study("wordorder", tmp_path / "other", models="mine", **ONE)


@pytest.mark.usefixtures("whole_report")
def test_frequencies_are_kept_and_every_file_is_renewed(synlm, write, tmp_path, quick_pdfs):
    orders, out = ["SOV", "SVO", "VSO", "VOS", "OVS", "OSV"], tmp_path / "run"
    lines = "".join(f"{order},{place}\n" for place, order in enumerate(orders))
    table = write("mine.csv", "order,frequency\n" + lines)
    flags = ["wordorder", "--out", out, *ANY_ORDERS, ",".join(orders), "--jobs", 1]
    synlm(*flags, "--models", "2gram", "--frequencies", table)
    synlm("report", out)
    figure = (out / "figures/heat_map.pdf").read_bytes()
    table.unlink()
    synlm(*flags, "--models", "3gram-td")
    runs, scores = (
        pd.read_csv(out / f"{name}.csv").query("model == '3gram-td'")
        for name in ("perplexities", "scores")
    )
    correlation = np.corrcoef(runs.bits_per_sentence, range(6))[0, 1]
    assert scores["mean"].iloc[0] == pytest.approx(-100 * correlation)
    assert all("3gram-td" in (out / name).read_text() for name in ("table.md", "table.tex"))
    assert (out / "figures/heat_map.pdf").read_bytes() != figure


NOISY = """
import random, numpy, torch, hf_synlm

def fit(train):
    base = random.random() + numpy.random.rand() + torch.rand(()).item()
    return lambda words: 9 * len(words) + base + random.random()

hf_synlm.register_model("noisy", fit)
"""


def test_a_plugin_that_draws_gives_the_same_result_and_leaves_the_generators_alone(write, tmp_path):
    def generators():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    settings = ONE | {"folds": "0,1", "models": "noisy", "plugins": write("noisy.py", NOISY)}
    found = []
    for seed in (1, 2):
        random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
        before = generators()
        run_study("wordorder", tmp_path / str(seed), **settings)
        assert generators() == before
        found.append(load_run(tmp_path / str(seed))["perplexities"].bits_per_word.tolist())
    assert found[0] == found[1]


@pytest.mark.usefixtures("whole_report")
def test_a_training_inside_its_warm_up_is_noted_everywhere_and_leaves_torch_alone(synlm, tmp_path):
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    recipe = {"epochs": 1, "warmup_steps": 400}
    torch.set_num_threads(2)
    with pytest.warns(InputWarning, match="every update of srn is inside its warm-up of 400"):
        run_study("wordorder", tmp_path, models="srn", architectures=TINY_SRN, recipe=recipe, **ONE)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == (2, state.tolist())
    torch.set_num_threads(threads)
    assert "inside its warm-up" in (tmp_path / "report.html").read_text()
    assert "warning: every update of srn" in synlm.run("report", tmp_path).err


@pytest.mark.parametrize("sample", [None, "format1/runs/every_family"])
def test_the_users_files_are_kept(sample, synlm, tmp_path, quick_pdfs):
    if sample:
        shutil.copytree(ROOT / "tests/samples" / sample, tmp_path, dirs_exist_ok=True)
    else:
        synlm("wordorder", "--out", tmp_path, *FLAGS, "--models", "2gram")
    theirs = ["curves.csv", "kl.csv", "report.html", "table.md", "figures/mine.pdf"]
    for name in theirs:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    flags = ["--folds", 0, "--orders", "LLLLLL" if sample else "SOV", "--jobs", 1]
    flags += ["--models", "5gram", "--curve", 0.5]
    for _ in range(2):
        said = synlm.run("wordorder", "--out", tmp_path, *flags).err
        assert "the new one is curves.new.csv" in said
    assert [(tmp_path / name).read_text() for name in theirs] == ["mine"] * len(theirs)
    beside = sorted(path.name for path in tmp_path.glob("*.new.*"))
    assert beside == ["curves.new.csv", "report.new.html"]
    for name in ("curves.new.csv", "perplexities.csv"):
        assert "5gram" in set(pd.read_csv(tmp_path / name).model)


def test_out_stays_a_link_and_keeps_its_permissions(synlm, write, tmp_path):
    target = write("target.txt", "old")
    target.chmod(0o600)
    (tmp_path / "link.txt").symlink_to(target)
    synlm("sample", "-n", 2, "--out", tmp_path / "link.txt")
    assert (tmp_path / "link.txt").is_symlink()
    assert (target.read_text(), target.stat().st_mode & 0o777) == (synlm("sample", "-n", 2), 0o600)
    assert "link.txt" in synlm.refuses("wordorder", "--out", tmp_path / "link.txt", *FLAGS)


@pytest.mark.usefixtures("whole_report")
def test_a_model_named_like_a_formula_is_text(write, tmp_path):
    plugin = write("formula.py", CONSTANT.format(8).replace("mine", "=1+1"))
    tables = run_study("wordorder", tmp_path / "run", models="=1+1", plugins=plugin, **ONE)
    assert tables["perplexities"].model[0] == "=1+1"
    assert (tmp_path / "run/perplexities.csv").read_text().splitlines()[1].startswith("'=1+1,")


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text + b"\n\r\n",
        lambda text: text + b"\0" * 512,
        lambda text: text[:-20] + b"\0" * 19 + b"\n",
        lambda text: text.replace(b"\n", b"\r\n").rstrip(),
    ],
)
def test_a_damaged_journal_goes_on(damage, tmp_path):
    run_study("wordorder", tmp_path, models="2gram,3gram", **ONE)
    whole = (tmp_path / "results.jsonl").read_bytes()
    (tmp_path / "results.jsonl").write_bytes(damage(whole))
    run_study("wordorder", tmp_path, models="2gram,3gram", **ONE)
    assert (tmp_path / "results.jsonl").read_bytes() == whole


@pytest.mark.parametrize("line", ["{", '{"key": 3}', '{"key": ["other"], "result": []}'])
def test_a_foreign_line_in_a_journal_is_named(line, synlm, tmp_path):
    folder = shutil.copytree(ROOT / "tests/samples/format1/runs/memory", tmp_path / "run")
    (folder / "results.jsonl").write_text(f"{line}\n" + (folder / "results.jsonl").read_text())
    assert "results.jsonl, line 1" in synlm.refuses("report", folder)


def test_a_killed_worker_gives_one_message(synlm, write, tmp_path):
    fatal = "hf_synlm.register_model('fatal', lambda train: os.kill(os.getpid(), 9))"
    plugin = write("fatal.py", f"import os, hf_synlm\n{fatal}")
    flags = [*ANY_ORDERS, "SOV,OSV", "--jobs", 2, "--plugins", plugin, "--models", "fatal"]
    result = synlm.run("wordorder", "--out", tmp_path / "run", *flags)
    assert result.status == 1
    assert result.err.splitlines()[-1].startswith("synlm: a worker process was killed")


@pytest.mark.parametrize("name", ["lstm-td", "TG-td", "2gram-td-marginal", "measures"])
def test_a_users_model_cannot_pass_for_a_built_in_one(name):
    with pytest.raises(InputError, match="name of a built-in model"):
        hf_synlm.register_model(name, math.log)


def test_a_plugin_that_returns_log_probabilities_is_refused(write, tmp_path):
    plugin = write("p.py", CONSTANT.format(-2))
    with pytest.raises(InputError, match="a cost is never negative"):
        run_study("wordorder", tmp_path / "run", models="mine", plugins=plugin, **ONE)


def test_the_refusal_of_negative_costs_gives_the_sentences_total():
    model = FunctionModel("mine", lambda words: [-1, -2, -4], seed=0)
    with pytest.raises(InputError, match="gave a sentence -7 bits"):
        model.token_scores(Texts([Text.of_cells(["a b"])]), Method())


@pytest.fixture
def costs(monkeypatch):
    """A dictionary that a model reads. What the test registers is forgotten afterwards."""
    monkeypatch.setattr(plugins, "_OF_THIS_PROGRAM", {})
    return {"bits": 8}


@pytest.mark.parametrize("registers_again", [False, True])
def test_a_model_of_the_running_program_without_a_version_is_computed_again(
    costs, registers_again, tmp_path
):
    def fit(train):
        return lambda words: costs["bits"] * len(words)

    hf_synlm.register_model("mine", fit)
    run_study("wordorder", tmp_path, models="mine", **ONE)
    costs["bits"] = 9
    if registers_again:
        hf_synlm.register_model("mine", fit)
    with pytest.warns(InputWarning, match="mine was registered without a version"):
        run_study("wordorder", tmp_path, models="mine", **ONE)
    assert perplexities(tmp_path) == pytest.approx({("mine", "SOV"): 512})


def test_a_model_with_a_version_is_computed_again_only_when_that_changes(costs, tmp_path):
    for bits, version, expected in ((8, "a", 256), (9, "a", 256), (9, "b", 512)):
        costs["bits"] = bits
        hf_synlm.register_model("mine", lambda _: lambda words: costs["bits"] * len(words), version)
        run_study("wordorder", tmp_path, models="mine", **ONE)
        assert perplexities(tmp_path) == pytest.approx({("mine", "SOV"): expected})


def test_a_plugin_module_counts_as_changed_when_its_file_does(costs, write, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for bits, is_renewed in ((8, False), (8, False), (10, True)):
        write("my_module.py", CONSTANT.format(bits))
        monkeypatch.delitem(sys.modules, "my_module", raising=False)  # as in a new process
        run_study("wordorder", tmp_path / "run", models="mine", plugins="my_module", **ONE)
        assert perplexities(tmp_path / "run") == pytest.approx({("mine", "SOV"): 2**bits})
        assert (tmp_path / "run/superseded.jsonl").exists() == is_renewed


@pytest.mark.usefixtures("whole_report")
def test_a_folders_plugin_runs_only_if_the_command_names_it(synlm, write, tmp_path):
    plugin, trace = write("theirs.py", CONSTANT.format(8)), tmp_path / "trace"
    synlm("wordorder", "--out", tmp_path / "run", *FLAGS, "--models", "mine", "--plugins", plugin)
    write("theirs.py", f"open({str(trace)!r}, 'w')\n" + CONSTANT.format(8))
    refusal = synlm.refuses("wordorder", "--out", tmp_path / "run", "--models", "mine")
    assert f"add --plugins {plugin}" in refusal
    synlm("wordorder", "--out", tmp_path / "run", *FLAGS, "--models", "2gram")
    synlm("report", tmp_path / "run")
    assert not trace.exists()


def test_a_new_model_takes_no_batch_from_a_model_that_counts_other_things(tmp_path):
    tiny = ONE | {"sentences": 10, "architectures": TINY_SRN | {"srnng": {"hidden_size": 5}}}
    tiny |= {"search_sentences": 1, "beam": {"size": 2, "word_size": 1}}
    recipe = {"epochs": 1, "rnng_recipe": {"batch_size": 256}}
    run_study("wordorder", tmp_path, models="srnng-td", **recipe, **tiny)
    run_study("wordorder", tmp_path, models="srnng-td,srn,srnng-lc", **tiny)
    stored = RunFolder(tmp_path).description["model_settings"]
    assert (stored["srn"]["batch_size"], stored["srn"]["epochs"]) == (None, 1)
    assert (stored["srnng-lc"]["batch_size"], stored["srnng-lc"]["epochs"]) == (256, 1)
