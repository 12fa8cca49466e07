"""What earlier releases stored must open, whole.

Add a folder of samples for each new format, and never make an old one again.
"""

import io
import json
import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import datasets
import pandas as pd
import pytest

from hf_synlm import InputWarning, load_run, run_study
from hf_synlm.studies.folder import RunFolder

SAMPLES = Path(__file__).parent / "samples"


def each(pattern):
    return pytest.mark.parametrize(
        "folder", sorted(SAMPLES.glob(pattern)), ids=lambda path: path.name
    )


@cache
def tables_of(sample):
    """What `load_run` gives for a sample. Several tests share this, so none may change it."""
    return load_run(sample)


@each("format*/runs/*")
def test_a_run_folder_opens_whole_and_lacks_nothing(folder, synlm, tmp_path):
    frames = tables_of(folder)
    assert set(frames) >= {path.stem for path in folder.glob("*.csv")} != set()
    corrected = []
    if {"format1", "format2"} & set(folder.parts):
        corrected += ["p_corrected", "p_shuffled", "testable", "low", "high"]
    if "format1" in folder.parts:
        corrected += ["p_value"]
    for path in folder.glob("*.csv"):
        stored = pd.read_csv(path).drop(columns=corrected, errors="ignore")
        now = pd.read_csv(io.StringIO(frames[path.stem].to_csv(index=False)))
        pd.testing.assert_frame_equal(now[stored.columns], stored)
    command = RunFolder(folder).description["commands"][-1]
    copy = shutil.copytree(folder, tmp_path / "run")
    said = synlm.run(*shlex.split(command)[1:], "--out", copy, "--jobs", 1)
    assert said.status == 0
    assert "The folder lacks 0 results." in said.err
    warnings = [line for line in said.err.splitlines() if "warning" in line]
    harmless = "own are used|keeps that|warm-up|hold training sentences"
    assert [line for line in warnings if not re.search(harmless, line)] == []
    assert RunFolder(copy).results == RunFolder(folder).results
    assert {path.name for path in copy.glob("*.csv")} == {f"{name}.csv" for name in frames}


@pytest.mark.parametrize(
    ("name", "more", "table", "count"),
    [
        ("wordorder", {"models": ["2gram", "3gram-td"], "folds": [0, 1]}, "perplexities", 18),
        (
            "every_family",
            {"models": ["srn", "gpt2", "srnng-lc"], "folds": 1, "orders": "LLLLLL", "comp": "L"},
            "perplexities",
            4,
        ),
        (
            "both_models",
            {"models": "count,neural", "grammars": "010", "windows": 4, "mem": 3},
            "kl",
            2,
        ),
    ],
)
@pytest.mark.usefixtures("no_report", "no_figures")
def test_a_folder_of_the_first_release_grows_as_a_new_one_would(
    name, more, table, count, synlm, tmp_path
):
    folder = SAMPLES / "format1/runs" / name
    description, old = RunFolder(folder).description, tables_of(folder)[table]
    copy = shutil.copytree(folder, tmp_path / "old")
    with pytest.warns(InputWarning, match="the command left out some settings"):
        grown = run_study(description["study"], copy, jobs=1, **more)[table]
    # New folds and rows may tell of old rows whether they have learnt.
    old, grown = (frame.drop(columns="learnt", errors="ignore") for frame in (old, grown))
    assert len(grown) == len(old) + count == len(grown.merge(old)) + count
    settings = description["config"] | more | ({"guide": False} if name == "every_family" else {})
    fresh = run_study(description["study"], tmp_path / "new", jobs=1, **settings)[table]
    fresh = fresh.drop(columns=["bits_per_sentence", "learnt"], errors="ignore")
    assert len(fresh.merge(grown)) >= count  # the old rows may differ by rounding
    matched = fresh.select_dtypes(exclude=float).merge(grown, how="left")[fresh.columns]
    pd.testing.assert_frame_equal(matched, fresh, rtol=1e-13, atol=0)


@each("format*/models/*")
def test_a_checkpoint_gives_the_same_surprisals(folder, synlm):
    sentence = folder.parents[1] / "sentence.txt"
    printed = synlm("surprisal", sentence, "--model", folder, "--word-beam-size", 10)
    found = pd.read_table(io.StringIO(printed)).drop(columns="search_gap", errors="ignore")
    pd.testing.assert_frame_equal(found, pd.read_table(folder / "surprisal.tsv"), atol=1e-4)


@each("format*/export")
def test_an_export_loads_and_has_todays_rows(folder, datasets_cache):
    settings = json.loads((folder / "export.json").read_text())["settings"]
    stored = datasets.load_dataset(str(folder), "111")
    now = datasets.load_dataset("hf_synlm/memory", "111", **settings)
    assert stored.keys() == now.keys()
    for split, rows in stored.items():
        assert list(rows) == list(now[split])


@pytest.mark.parametrize(
    "name", ["runs/memory/run.json", "models/lstm/config.json", "models/transformer/config.json"]
)
def test_a_newer_format_is_refused(name, synlm, tmp_path):
    source = SAMPLES / "format1" / name
    copy = shutil.copytree(source.parent, tmp_path / "copy")
    newer = source.read_text().replace('"format_version": 1', '"format_version": 99')
    (copy / source.name).write_text(newer)
    command = ["surprisal", SAMPLES / "format1/sentence.txt", "--model", copy]
    if source.name == "run.json":
        command = ["report", copy]
    assert "format 99" in synlm.refuses(*command)


def flags_of_the_changelog(folder):
    """The upgrade steps that give a sample's results again, where the defaults have changed."""
    flags = []
    is_of_first_release = folder.parts[-3] in ("format1", "format2")
    if is_of_first_release and RunFolder(folder).description["study"] != "memory":
        flags += ["--training-seed", 1, "--keep-diverged"]
    if RunFolder(folder).description["config"].get("unit") == "paper":
        flags += ["--unit", "paper"]
    if RunFolder(folder).description["config"].get("training") == "paper":
        flags += ["--training", "paper"]
    if folder.name == "every_family":
        flags += ["--no-guide"]
    if folder.name == "fewshot":
        flags += ["--set", "fewshot.prompts=1"]
    return flags


@each("format*/runs/*")
@pytest.mark.usefixtures("no_report", "no_figures")
def test_a_folders_command_and_the_upgrade_steps_give_its_results_afresh(
    folder, synlm, tmp_path, pretrained
):
    if folder.name == "fewshot":
        pretrained("distilbert/distilgpt2")
    [command] = RunFolder(folder).description["commands"]
    if folder.name == "every_family":  # its pairs are slow to search, and are not compared
        command = command.replace(" --pairs 1", "")
    steps = flags_of_the_changelog(folder)
    synlm(*shlex.split(command)[1:], *steps, "--out", tmp_path, "--jobs", 1)
    then, now = dict(tables_of(folder)), load_run(tmp_path)
    for table in then.keys() & {"perplexities", "curves", "learning_curves", "kl"}:
        if "format4" not in folder.parts:  # the older ones do not know it of every row
            then[table] = then[table].drop(columns="learnt", errors="ignore")
        is_counted = then[table].model.str.contains("gram|oracle|count")
        for rows, tolerance in ((is_counted, 1e-13), (~is_counted, 1e-4)):
            found = now[table].loc[rows, then[table].columns]
            pd.testing.assert_frame_equal(found, then[table][rows], rtol=tolerance, atol=1e-13)


@pytest.fixture
def wrong_treebank_run(tmp_path, monkeypatch):
    """Two models on two orders, from the release that misplaced dependents."""
    monkeypatch.chdir(shutil.copytree(SAMPLES / "format2/treebank", tmp_path / "copy"))
    return Path("run")


def test_wrong_treebank_results_are_pointed_out_and_renewed_and_never_mixed_with_right_ones(
    wrong_treebank_run, synlm
):
    def bits(folder):
        runs = load_run(folder)["perplexities"]
        return runs.set_index(["model", "order"]).bits_per_word.to_dict()

    with pytest.warns(InputWarning, match="computed on this treebank are wrong"):
        old = bits(wrong_treebank_run)
    assert "are wrong" in synlm.run("report", wrong_treebank_run).err
    assert "are wrong" in (wrong_treebank_run / "report.html").read_text()
    flags = shlex.split("wordorder --treebank bank.conllu --folds 0 --orders LLLLL,RRRRR --comp L")
    synlm(*flags, "--models", "2gram,3gram", "--out", "fresh", "--jobs", 1)
    right = bits("fresh")
    assert old.keys() == right.keys() and old["2gram", "LLLLL"] != right["2gram", "LLLLL"]
    refusal = synlm.refuses("report", "fresh", wrong_treebank_run, "--out", "pooled")
    assert "before and after a correction" in refusal

    synlm(*flags, "--models", "2gram", "--out", wrong_treebank_run, "--jobs", 1)
    with pytest.warns(InputWarning, match="results of 3gram are from before a correction"):
        assert bits(wrong_treebank_run) == {
            key: value for key, value in right.items() if key[0] == "2gram"
        }
    synlm(*flags, "--models", "2gram,3gram", "--out", wrong_treebank_run, "--jobs", 1)
    assert bits(wrong_treebank_run) == right
    assert "wrong" not in (wrong_treebank_run / "report.html").read_text()
    assert len((wrong_treebank_run / "superseded.jsonl").read_text().splitlines()) == len(old)


def test_every_reader_of_wrong_treebank_results_says_so(wrong_treebank_run, synlm):
    for command in (["score", "run/perplexities.csv"], ["explain", "run", "LLLLL", "RRRRR"]):
        assert "on this treebank are wrong" in synlm.run(*command).err


@pytest.mark.usefixtures("no_figures")
def test_a_report_says_that_its_commands_were_run_under_other_defaults(synlm, tmp_path):
    folder = shutil.copytree(SAMPLES / "format1/runs/memory", tmp_path / "run")
    synlm("memory", "--grammars", 111, "--windows", 3, "--mem", "T", "--out", folder, "--jobs", 1)
    assert "The first command was run with a release" in (folder / "report.html").read_text()


@pytest.mark.usefixtures("no_report")
def test_a_stored_model_that_saw_ahead_is_pointed_out_for_good(synlm, tmp_path):
    folder = shutil.copytree(SAMPLES / "format1/runs/every_family", tmp_path / "run")
    stored = folder / "run.json"
    stored.write_text(stored.read_text().replace('"model_type": "gpt2"', '"model_type": "bert"'))
    flags = shlex.split("--models 2gram --folds 1 --orders RRRRRR --jobs 1")
    synlm("wordorder", *flags, "--out", folder)
    warning = "The results of gpt2 are wrong: it attends in both directions"
    with pytest.warns(InputWarning, match=warning):
        load_run(folder)


def test_a_checkpoint_keeps_the_grammar_that_wordorder_named_when_it_was_trained(synlm, tmp_path):
    data = shlex.split("--dataset_name hf_synlm/wordorder --dataset_config_name LLLLLL --do_eval")
    data += ["--dataset_options"]
    old, new, card = tmp_path / "old", tmp_path / "new", tmp_path / "old/README.md"
    training = ["--model_type", "3gram", "--do_train", "--output_dir", old]
    synlm("train", *data, "sentences=99,grammar=unmarked", *training)
    card.write_text(card.read_text().replace("unmarked", "wordorder"))
    synlm("train", *data, "sentences=99", "--model_name_or_path", old, "--output_dir", new)
    then, now = (
        json.loads((folder / "eval_results.json").read_text())["perplexity"]
        for folder in (old, new)
    )
    assert now == pytest.approx(then)


def test_a_reading_run_of_a_pretrained_model_says_which_scores_were_wrong(tmp_path):
    folder = shutil.copytree(SAMPLES / "format3/reading/run", tmp_path / "run")
    for name in ("run.json", "results.jsonl"):
        (folder / name).write_text((folder / name).read_text().replace("bigram.arpa", "some/chat"))
    with pytest.warns(InputWarning, match="wrong surprisals under a chat model"):
        load_run(folder)
