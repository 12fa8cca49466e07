"""Each command is a Python function that gives what the command prints."""

import inspect
import io
import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import jedi
import pandas as pd
import pytest
from conftest import ROOT
from test_scores import RANDOM_ROW, table
from test_suites import GRAMMAR, suite_text
from treebanks import OWL

import hf_synlm
from hf_synlm import InputError
from hf_synlm.studies.languages.settings import LanguagesSettings
from hf_synlm.studies.settings import given_values
from hf_synlm.studies.wordorder.settings import WordOrderSettings

PACKAGES = str(Path(hf_synlm.__file__).parents[1])


def assert_printed(frame, printed):
    pd.testing.assert_frame_equal(
        pd.read_csv(io.StringIO(frame.to_csv(index=False))), pd.read_csv(io.StringIO(printed))
    )


def test_sample(synlm, write):
    printed = synlm("sample", "-n", 3, "--order", "LRRRRL", "--as", "lc", "--seed", 2)
    assert hf_synlm.sample(n=3, order="LRRRRL", form="lc", seed=2) == printed.splitlines()
    path = write("owl.conllu", OWL)
    assert hf_synlm.sample(treebank=path, order="RRRRR") == [
        "has seen mice sleep in barns that the owl old"
    ]
    with pytest.raises(InputError, match="--seed does not apply"):
        hf_synlm.sample(treebank=[path], seed=2)
    with pytest.raises(InputError, match="form is text"):
        hf_synlm.sample(form="trees")


@pytest.mark.parametrize("keyword", ["treebank", "text"])
def test_an_empty_list_of_files_does_not_become_a_grammars_sample(keyword, tmp_path):
    with pytest.raises(InputError, match=f"{keyword} names no file"):
        hf_synlm.sample(**{keyword: []})
    with pytest.raises(InputError, match="names no file"):
        hf_synlm.export("wordorder", out=tmp_path, sentences=20, orders="LLLLLL", **{keyword: []})


def test_suite(synlm, write, checkpoints):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    path, grammar = write("s.json", suite_text()), write("g.gr", GRAMMAR)
    folder = checkpoints("lstm")
    printed = synlm("suite", path, "--model", folder, "--grammar", grammar, "--format", "csv")
    assert_printed(hf_synlm.suite(path, model=folder, grammar=[grammar]), printed)
    pair = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    opened = hf_synlm.suite([path], model=pair, grammar=hf_synlm.load_grammar(grammar))
    assert list(opened.correct) == list(pd.read_csv(io.StringIO(printed)).correct)
    with pytest.raises(InputError, match="would be overwritten"):
        hf_synlm.suite(path, grammar=grammar, regions=str(path))


def test_compare_and_effects(synlm, write):
    path = write("p.csv", table(a=RANDOM_ROW, b=RANDOM_ROW[::-1]))
    printed = synlm("compare", path, "a", "b", "--link", 2, "--format", "csv")
    assert_printed(hf_synlm.compare(pd.read_csv(path), "a", "b", link=2), printed)
    assert_printed(
        hf_synlm.score(path, effects=True), synlm("score", path, "--effects", "--format", "csv")
    )


def test_report(tmp_path, quick_pdfs):
    tables = hf_synlm.run_study(
        "memory", tmp_path, grammars="111", height=3, windows=2, mem="T", sentences=20, jobs=1
    )
    assert hf_synlm.report(tmp_path)["kl"].equals(tables["kl"])
    assert (tmp_path / "table.tex").exists()


@pytest.mark.parametrize("out", [None, ""])
def test_pooled_runs_need_a_folder_for_their_report(tmp_path, out):
    with pytest.raises(hf_synlm.InputError, match="give --out"):
        hf_synlm.report([tmp_path / "a", tmp_path / "b"], out=out)


def test_each_file_of_a_comma_list_is_found_beside_the_config(write, tmp_path):
    config = write("c.yaml", "treebank: a.conllu, ~/b.conllu\nfrequencies: x,y.csv")
    settings = WordOrderSettings(**given_values(WordOrderSettings, config, {}))
    assert settings.treebank == [str(tmp_path / "a.conllu"), str(Path.home() / "b.conllu")]
    assert settings.frequencies == str(tmp_path / "x,y.csv")  # this setting takes only one file


def test_a_study_is_a_function_a_command_and_a_config_file(synlm, write, tmp_path):
    text = write("text.txt", synlm("sample", "-n", 60))
    settings = {"models": "2gram", "languages": ["local-3"], "folds": 0, "curve": 1, "jobs": 1}
    plan = hf_synlm.impossible(text, out=tmp_path / "python", dry_run=True, **settings)
    assert (plan["missing"].models.sum(), list(tmp_path.iterdir())) == (2, [text])
    found = hf_synlm.impossible(text, out=tmp_path / "python", **settings)["perplexities"]
    flags = ["--models", "2gram", "--languages", "local-3", "--folds", 0, "--curve", 1, "--jobs", 1]
    config = write("c.yaml", json.dumps(settings | {"text": "text.txt"}))
    ways = {"a": [text, *flags], "b": ["--text", text, *flags], "c": ["--config", config]}
    for name, words in ways.items():
        synlm("impossible", *words, "--out", tmp_path / name)
        assert hf_synlm.load_run(tmp_path / name)["perplexities"].equals(found)
    with pytest.raises(TypeError, match="modles"):
        hf_synlm.impossible(text, out=tmp_path / "python", modles="2gram")


def test_export_and_train(synlm, tmp_path):
    folder = hf_synlm.export(
        "wordorder", tmp_path / "text", format="text", orders=["LLLLLL"], sentences=50
    )
    lines = (folder / "LLLLLL/train.txt").read_text().splitlines()
    assert lines[:5] == hf_synlm.sample(5, order="LLLLLL")
    found = hf_synlm.train(
        model_type="3gram",
        dataset_name="hf_synlm/wordorder",
        dataset_config_name="LLLLLL",
        dataset_options={"sentences": 50},
        do_train=True,
        do_eval=True,
        push_to_hub=False,
        output_dir=tmp_path / "model",
    )
    assert found == json.loads((tmp_path / "model/all_results.json").read_text())
    assert (found["train_samples"], found["eval_samples"]) == (40, 5)
    with pytest.raises(InputError, match="unknown argument --model_typo"):
        hf_synlm.train(model_typo="lstm")


def test_check():
    found = hf_synlm.check(device="cpu", models=["srn"])
    rows = found[["model", "path", "agrees"]].to_numpy().tolist()
    assert rows == [["srn", "loss", True], ["srn", "gradients", True]]


def test_describe_grammar(synlm):
    printed = json.loads(synlm("grammar", "sixorders", "--format", "json"))
    assert hf_synlm.describe_grammar("sixorders") == printed
    assert hf_synlm.describe_grammar(hf_synlm.load_grammar("sixorders")) == printed


def test_an_editor_completes_every_name_with_its_keywords(tmp_path):
    """One script has a line for each name, since Jedi reads the package anew for each script."""
    lines = [
        "import hf_synlm",
        "hf_synlm.name",
        'hf_synlm.run_study("wordorder", "out", lex)',
        *(f"hf_synlm.{name}()" for name in hf_synlm.__all__),
    ]
    project = jedi.Project(tmp_path, added_sys_path=[PACKAGES])
    script = jedi.Script("\n".join(lines), project=project)

    after_the_dot = script.complete(2, len("hf_synlm."))
    assert {completion.name for completion in after_the_dot} >= set(hf_synlm.__all__)
    assert "lexicon_seed=" in [item.name for item in script.complete(3, len(lines[2]) - 1)]
    for line, name in enumerate(hf_synlm.__all__, 4):
        signatures = script.get_signatures(line, len(f"hf_synlm.{name}("))
        assert signatures, name
        if name.islower() and name != "run_study":
            expected = inspect.signature(getattr(hf_synlm, name)).parameters
            assert [parameter.name for parameter in signatures[0].params] == list(expected), name


def test_the_stub_is_that_of_the_settings():
    """If this fails, run `python run_scripts/write_stub.py`."""
    script = runpy.run_path(ROOT / "run_scripts/write_stub.py")
    assert script["stub"]() == (Path(hf_synlm.__file__).parent / "api/studies.pyi").read_text()


def test_a_type_checker_rejects_a_wrong_keyword_or_type(write, tmp_path):
    pytest.importorskip("mypy")
    program = """import hf_synlm
lines: list[str] = hf_synlm.sample(n=3, order="LLLLLL")
hf_synlm.sample(n="3")
hf_synlm.suite("suites", modle="gpt2")
hf_synlm.surprisal(["a"], by="words")
count: int = hf_synlm.parse(["a"], "rnng")
hf_synlm.samples()
hf_synlm.run_study("wordorder", "out", models=["3gram"], folds=0, beam={"size": 3})
hf_synlm.run_study("wordorder", "out", modles="3gram")
hf_synlm.run_study("wordorder", "out", sentences="many")
hf_synlm.run_study("memory", "out", tokenizer="word")
hf_synlm.impossible("text.txt", out="out", tokens="subwords")
hf_synlm.wordorder("out", tokenizer="words")
"""
    flags = ["--follow-imports=silent", "--no-site-packages", "--ignore-missing-imports"]
    flags += ["--cache-dir", os.devnull]
    (tmp_path / "hf_synlm").symlink_to(Path(hf_synlm.__file__).parent)
    command = [sys.executable, "-m", "mypy", *flags, write("program.py", program).name]
    printed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong_lines = {int(line.split(":")[1]) for line in printed.splitlines() if "error:" in line}
    assert wrong_lines == {3, 4, 5, 6, 7, 9, 10, 11, 13}


def test_a_keyword_that_is_none_leaves_the_config_its_value(write):
    assert given_values(WordOrderSettings, write("c.yaml", "seed: 5"), {"seed": None}) == {
        "seed": 5
    }


def test_the_home_folder_is_found_for_a_named_treebank(tmp_path):
    found = LanguagesSettings.with_paths_from(tmp_path, "treebanks", ["Irish=~/ga", "~/ud"])
    assert found == [f"Irish={Path.home() / 'ga'}", str(Path.home() / "ud")]
