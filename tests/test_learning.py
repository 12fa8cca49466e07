"""Neural rows learn by default, and one that has not is marked wherever its results are shown."""

import json
import shutil
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from conftest import ROOT

from hf_synlm import InputWarning, load_run, run_study
from hf_synlm.studies.comparison.learning import Learning
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.impossible.results import ImpossibleRun
from hf_synlm.training.loop import Training

GRAMMAR = """
switches: {Head: {}, Side: {}}
rules:
  - S -> Subject Verb @Head
  - Subject -> Noun Of Noun @Side
words: {Noun: [ba, da, ga], Of: [o], Verb: [ki, li]}
"""
TINY = {
    "sentences": 30, "folds": 0, "orders": "LLLLLL,RRRRRR", "comp": "L", "jobs": 1, "epochs": 1,
    "architectures": {"srn": {"hidden_size": 5, "embedding_size": 5}},
}  # fmt: skip


def flags_of(write, **settings):
    return ["wordorder", "--config", write("study.yaml", json.dumps(TINY | settings))]


def test_by_default_a_small_network_beats_the_trigram_and_by_the_papers_recipe_it_does_not(
    tmp_path, real_images
):
    settings = {"sentences": 600, "orders": "LLLLLL", "comp": "L", "folds": 0, "jobs": 1}
    learnt = run_study("wordorder", tmp_path / "new", models="srn,3gram", **settings)
    rows = learnt["perplexities"].set_index("model")
    assert rows.bits_per_word["srn"] < rows.bits_per_word["3gram"] - 0.3
    assert rows.learnt["srn"] and rows.learnt.isna()["3gram"]

    curve = learnt["learning_curves"]
    assert curve.bits_per_word.iloc[0] > curve.trigram[0] > curve.bits_per_word.min()
    assert curve.bits_per_word.min() > curve.oracle[0]
    report = (tmp_path / "new/report.html").read_text()
    assert "Have the neural models learnt?" in report and "‡" not in report

    with pytest.warns(InputWarning, match="warm-up"):
        old = run_study("wordorder", tmp_path / "old", models="srn", training="paper", **settings)
    assert not old["perplexities"].learnt[0]


@pytest.mark.usefixtures("no_figures", "short_checks")
def test_each_row_is_judged_against_the_trigram_on_its_own_tokens(tmp_path):
    """A parser is judged by its words, and its row of gold trees follows."""
    architectures = TINY["architectures"] | {"srnng": {"hidden_size": 5}}
    models = "srn,srn-td,srnng-lc-marginal,3gram,3gram-td"
    settings = TINY | {"architectures": architectures}
    rows = run_study("wordorder", tmp_path, models=models, **settings)["perplexities"]
    bits = rows.set_index(["model", "order"]).bits_per_word
    results = RunFolder(tmp_path).results
    trigrams = {"srn": "3gram", "srn-td": "3gram-td", "srnng-lc-marginal": "3gram"}
    for (model, trigram), order in product(trigrams.items(), ["LLLLLL", "RRRRRR"]):
        stored = results[model, 0, order, "L"][0]["trigram_bits_per_word"]
        assert stored == pytest.approx(bits[trigram, order])
    learnt = rows.groupby("model").learnt.first()
    assert learnt["srnng-lc-joint"] == learnt["srnng-lc-marginal"]
    for model, trigram in trigrams.items():
        assert learnt[model] == (bits[model].mean() <= bits[trigram].mean())


def test_a_row_that_has_not_learnt_is_marked_everywhere(synlm, write, tmp_path, quick_pdfs):
    grammar, out = write("small.yaml", GRAMMAR), tmp_path / "run"
    settings = {"grammar": str(grammar), "orders": None, "comp": None, "folds": "0,1"}
    settings = {name: value for name, value in (TINY | settings).items() if value is not None}
    config = write("study.yaml", json.dumps(settings | {"recipe": {"learning_rate": 1e-6}}))
    printed = synlm("wordorder", "--config", config, "--models", "srn,2gram", "--out", out)
    warning = "srn has not learnt: a trigram predicts the test sentences better"
    for text in (printed, synlm("score", out), synlm("score", out / "perplexities.csv")):
        assert "srn ‡" in text and "2gram ‡" not in text and warning in text
    assert warning in synlm.run("contrast", out, "Head: L vs R").err
    assert warning in synlm.run("explain", out, "--switch", "Head", "--model", "SRN").err
    assert f'<p class="findings">{warning}' in (out / "report.html").read_text()
    synlm("report", out)
    assert r"srn \ddag{}" in (out / "table.tex").read_text()
    for table in ("perplexities", "scores", "orders"):
        learnt = load_run(out)[table].groupby("model").learnt.first()
        assert not learnt["srn"] and learnt.isna()["2gram"]


def test_a_folder_keeps_its_recipe(synlm, tmp_path, no_figures):
    folder = shutil.copytree(ROOT / "tests/samples/format3/runs/neural", tmp_path / "run")
    command = ["wordorder", "--out", folder, "--orders", "LLLLLL", "--comp", "L", "--folds", 0]
    command += ["--models", "srn-lc", "--epochs", 1, "--jobs", 1]
    refusal = synlm.refuses(*command, "--training", "converging")
    assert "training was paper, is now converging" in refusal
    assert 'own are used: training "paper"' in synlm.run(*command).err
    settings = RunFolder(folder).description["model_settings"]["srn-lc"]
    assert (settings["learning_rate"], settings["whole_sentences"]) == (5e-4, False)


@pytest.mark.usefixtures("short_checks")
def test_a_diverged_training_is_reported_and_spares_its_group(synlm, write, tmp_path, monkeypatch):
    def run(name):
        result = synlm.run(*flags_of(write, models="srn"), "--out", tmp_path / name)
        return result.err, load_run(tmp_path / name)["perplexities"].bits_per_word

    _, healthy = run("healthy")
    updates = Training.updates

    def ruined(training):
        training.group.weights["embedding.weight"].detach()[1] = torch.nan
        return updates(training)

    monkeypatch.setattr(Training, "updates", ruined)
    messages, bits = run("ruined")
    assert "the training of srn diverged on RRRRRR L of fold 0" in messages
    assert bits[0] == healthy[0] and np.isnan(bits[1])


@pytest.mark.usefixtures("no_figures", "short_checks")
def test_a_model_that_runs_out_of_memory_loses_no_other_result(synlm, write, tmp_path, monkeypatch):
    updates = Training.updates

    def greedy(training):
        if training.group.config.cell == "lstm":
            torch.empty(2**60, dtype=torch.uint8)
        return updates(training)

    architectures = dict.fromkeys(["lstm", "srn"], TINY["architectures"]["srn"])
    command = flags_of(write, models="lstm,srn", architectures=architectures)
    command += ["--out", tmp_path / "run"]
    with monkeypatch.context() as patch:
        patch.setattr(Training, "updates", greedy)
        result = synlm.run(*command)
    assert result.status == 1
    assert "lstm ran out of memory on LLLLLL L of fold 0" in result.err
    assert list(load_run(tmp_path / "run")["perplexities"].model) == ["srn", "srn"]
    assert "The folder lacks 2 results" in synlm.run(*command).err


def folder_of(bits, trigram):
    """A stand-in for a run folder of one neural model, from its bits by fold and language."""
    results = {}
    for (fold, language), cost in bits.items():
        line = {"row": "lstm", "stage": 1, "perplexity": 2.0**cost, "bits_per_word": cost}
        line |= {"bits_per_sentence": 10 * cost, "trigram_bits_per_word": trigram[language]}
        results["lstm", fold, language, "-"] = [line]
    settings = {"lstm": {"epochs": 1}}
    description = {
        "settings": {"seeds_on_fold": None, "tokens": "words"},
        "languages": {language: {"control": "original"} for language in trigram},
        "model_settings": settings,
    }
    return SimpleNamespace(
        results=results, stored_settings=lambda: settings, description=description
    )


TRIGRAM = {"original": 5.1, "even-odd": 5.1, "shuffle": 7}
BITS = {"original": 5, "even-odd": 5, "shuffle": 8}


@pytest.mark.parametrize("folds", [1, 3])
def test_a_hard_impossible_language_counts_in_whether_a_model_has_learnt(folds):
    bits = {(fold, name): BITS[name] for fold, name in product(range(folds), BITS)}
    verdicts = ImpossibleRun(folder_of(bits, TRIGRAM)).learning.verdicts
    assert list(verdicts.bits_per_word) == [6] * folds and not verdicts.learnt.any()


def test_a_hard_order_counts_in_whether_a_model_has_learnt_and_a_diverged_run_does_not():
    bits = {(fold, name): BITS[name] for fold, name in product(range(3), BITS)}
    assert list(Learning(folder_of(bits, TRIGRAM)).verdicts.bits_per_word) == [6, 6, 6]
    folder = folder_of(dict.fromkeys(bits, 5) | {(1, "shuffle"): 8}, TRIGRAM)
    for learning in (Learning(folder), Learning(folder, True), ImpossibleRun(folder).learning):
        assert list(learning.verdicts.bits_per_word) == [5, 5, 5]
