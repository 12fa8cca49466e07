"""What earlier releases stored must open, whole. Add a folder of samples for each new format; never remake one."""

import io
import json
import shlex
import shutil
from pathlib import Path

import datasets
import pandas as pd
import pytest

from hf_synlm import InputWarning, load_run, run_study
from hf_synlm.runs import executors
from hf_synlm.runs.store import RunFolder

SAMPLES = Path(__file__).parent / "samples"


def each(pattern):
    return pytest.mark.parametrize("folder", sorted(SAMPLES.glob(pattern)), ids=lambda path: path.name)


@each("format*/runs/*")
def test_a_run_folder_opens_whole_and_lacks_nothing(folder, synlm, tmp_path, monkeypatch):
    frames = load_run(folder)
    assert set(frames) >= {path.stem for path in folder.glob("*.csv")} != set()
    for path in folder.glob("*.csv"):
        stored, now = pd.read_csv(path), pd.read_csv(io.StringIO(frames[path.stem].to_csv(index=False)))
        if "p_value" in stored and "p_shuffled" in now and "p_shuffled" not in stored:  # format 1 shuffled the orders
            stored = stored.drop(columns="p_corrected").rename(columns={"p_value": "p_shuffled"})
        pd.testing.assert_frame_equal(now[stored.columns], stored)
    command = json.loads((folder / "run.json").read_text())["commands"][-1]
    copy = shutil.copytree(folder, tmp_path / "run")
    monkeypatch.setattr(executors, "_work", None)  # nothing is computed again
    assert "warning" not in synlm.run(*shlex.split(command)[1:], "--out", copy, "--jobs", 1).err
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
        ("both_models", {"models": "count,neural", "grammars": "010", "windows": 4, "mem": 3}, "kl", 2),
    ],
)
def test_a_folder_of_the_first_release_grows_as_a_new_one_would(name, more, table, count, synlm, tmp_path):
    folder = SAMPLES / "format1/runs" / name
    description, old = json.loads((folder / "run.json").read_text()), load_run(folder)[table]
    with pytest.warns(InputWarning, match="took what the command left out"):
        grown = run_study(description["study"], shutil.copytree(folder, tmp_path / "old"), jobs=1, **more)[table]
    assert len(grown) == len(old) + count == len(grown.merge(old)) + count
    fresh = run_study(description["study"], tmp_path / "new", jobs=1, **(description["config"] | more))[table]
    assert len(fresh.merge(grown)) >= count  # the old rows may differ by rounding
    matched = fresh.select_dtypes(exclude=float).merge(grown, how="left")[fresh.columns]
    pd.testing.assert_frame_equal(matched, fresh, rtol=1e-13, atol=0)


@each("format*/models/*")
def test_a_checkpoint_gives_the_same_surprisals(folder, synlm):
    printed = synlm("surprisal", folder.parents[1] / "sentence.txt", "--model", folder)
    pd.testing.assert_frame_equal(
        pd.read_table(io.StringIO(printed)), pd.read_table(folder / "surprisal.tsv"), atol=1e-4
    )


@each("format*/export")
def test_an_export_loads_and_has_todays_rows(folder, datasets_cache):
    settings = json.loads((folder / "export.json").read_text())["settings"]
    stored, now = datasets.load_dataset(str(folder), "111"), datasets.load_dataset("hf_synlm/memory", "111", **settings)
    assert {split: list(rows) for split, rows in stored.items()} == {split: list(rows) for split, rows in now.items()}


@pytest.mark.parametrize("name", ["runs/memory/run.json", "models/lstm/config.json", "models/transformer/config.json"])
def test_a_newer_format_is_refused(name, synlm, tmp_path):
    source = SAMPLES / "format1" / name
    copy = shutil.copytree(source.parent, tmp_path / "copy")
    (copy / source.name).write_text(source.read_text().replace('"format_version": 1', '"format_version": 99'))
    command = (
        ["report", copy]
        if source.name == "run.json"
        else ["surprisal", SAMPLES / "format1/sentence.txt", "--model", copy]
    )
    assert "format 99" in synlm.refuses(*command)


@pytest.mark.parametrize("name", ["wordorder", "memory", "every_family", "both_models", "fewshot"])
def test_the_first_releases_commands_give_its_results(name, synlm, tmp_path, pretrained):
    folder = SAMPLES / "format1/runs" / name
    if name == "fewshot":
        pretrained("distilbert/distilgpt2")
    [command] = json.loads((folder / "run.json").read_text())["commands"]
    synlm(*shlex.split(command)[1:], "--out", tmp_path, "--jobs", 1)
    then, now = load_run(folder), load_run(tmp_path)
    for table in then.keys() & {"perplexities", "curves", "pairs", "kl"}:
        is_counted = then[table].model.str.contains("gram|oracle|count")
        for rows, tolerance in ((is_counted, 1e-13), (~is_counted, 1e-4)):
            found = now[table].loc[rows, then[table].columns]
            pd.testing.assert_frame_equal(found, then[table][rows], rtol=tolerance, atol=0)
