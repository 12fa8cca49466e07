"""Scores are of bits a sentence, ends included, and the paper's unit is there to compare."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from test_results import folder, global_score, rows
from test_scores import NAMES, RANDOM_ROW

import hf_synlm
from hf_synlm import InputError, InputWarning

MIRROR_IMAGES = """
switches: {Dem: {}}
rules: [NP -> Noun, NP -> Dem Noun @Dem]
words: {Noun: [cat, dog], Dem: [this]}
"""
OTHER_ROW = 50 + np.random.RandomState(5).rand(64)


@pytest.mark.usefixtures("no_figures")
def test_mirror_images_cost_the_same_unless_the_end_is_left_out(write, tmp_path):
    options = {"models": "2gram", "tokenizer": "word", "sentences": 5_000, "folds": [0], "jobs": 1}
    options |= {"grammar": write("g.yaml", MIRROR_IMAGES), "out": tmp_path / "run"}
    tables = hf_synlm.wordorder(**options)
    assert list(tables["orders"]["bits_per_sentence"]) == pytest.approx([2, 2], abs=0.01)
    assert tables["effects"]["percent"].item() == pytest.approx(0, abs=0.02)

    in_paper = hf_synlm.wordorder(unit="paper", **options)
    assert list(in_paper["orders"]["perplexity"]) == pytest.approx([2.51, 2.00], abs=0.03)
    assert in_paper["effects"]["percent"].item() == pytest.approx(-22.5, abs=1)
    with pytest.warns(InputWarning, match='own are used: unit "paper"'):
        assert hf_synlm.wordorder(**options)["effects"].equals(in_paper["effects"])


@pytest.fixture
def run(tmp_path):
    """Two models, whose bits and perplexities rank the orders differently."""
    results = rows("3gram", RANDOM_ROW) | rows("4gram", RANDOM_ROW[::-1])
    for (_, _, order, _), [line] in results.items():
        line["bits_per_sentence"] = OTHER_ROW[NAMES.index(order)]
    return folder(tmp_path / "run", results)


@pytest.mark.usefixtures("rough_p_values")
def test_every_command_takes_the_unit(run, tmp_path):
    in_bits, in_paper = global_score(OTHER_ROW), global_score(RANDOM_ROW)
    table = hf_synlm.load_run(run)["perplexities"]
    for source in (run, table):
        assert hf_synlm.score(source)["mean"][0] == pytest.approx(in_bits)
        assert hf_synlm.score(source, unit="Paper")["mean"][0] == pytest.approx(in_paper)
    assert hf_synlm.compare(run, "3gram", "4gram")["first"][0] == pytest.approx(in_bits)
    compared = hf_synlm.compare(run, "3gram", "4gram", unit="paper")
    assert compared["first"][0] == pytest.approx(in_paper)

    only_perplexities = table.drop(columns="bits_per_sentence")
    assert hf_synlm.score(only_perplexities)["mean"][0] == pytest.approx(in_paper)
    with pytest.raises(InputError, match="no column 'bits_per_sentence'"):
        hf_synlm.score(only_perplexities, unit="bits")
    with pytest.raises(InputError, match="bits or paper, not 'nats'"):
        hf_synlm.score(run, unit="nats")


@pytest.mark.usefixtures("rough_p_values")
def test_the_report_has_the_papers_unit_beside_the_published_scores(run):
    from hf_synlm.studies.folder import RunFolder
    from hf_synlm.studies.wordorder.study import WordOrderStudy

    results = WordOrderStudy.results(RunFolder(run))
    [section] = [part for part in results.page().sections if "published" in part.title]
    expected = ["3gram", f"{global_score(RANDOM_ROW):.1f}", "8.8 ± 0.7"]
    assert section.tables[0].rows[0][:3] == expected
    assert results.frames()["scores"]["mean"][0] == pytest.approx(global_score(OTHER_ROW))


def test_an_older_folder_keeps_its_unit_and_can_be_scored_in_bits(tmp_path, quick_pdfs):
    run = shutil.copytree(ROOT / "tests/samples/format1/runs/wordorder", tmp_path / "run")
    stored = pd.read_csv(run / "scores.csv")
    with pytest.warns(InputWarning) as heard:
        assert list(hf_synlm.score(run)["mean"]) == pytest.approx(list(stored["mean"]))
    notes = " ".join(str(warning.message) for warning in heard)
    assert "scored in the paper's unit" in notes
    assert "hold training sentences" in notes

    with pytest.warns(InputWarning):
        tables = hf_synlm.report(run, unit="bits")
    orders = tables["orders"].query("model == @stored.model[0]")
    by_fold = [
        -100 * part["bits_per_word"].corr(part["frequency"]) for _, part in orders.groupby("fold")
    ]
    assert tables["scores"]["mean"][0] == pytest.approx(np.mean(by_fold))
    assert "unit" not in json.loads((run / "run.json").read_text())["config"]
    assert "synlm report repeated --unit bits" in (run / "report.html").read_text()


@pytest.mark.reproduction
def test_fold_0_of_the_default_study(tmp_path):
    tables = hf_synlm.wordorder(out=tmp_path, folds=[0])
    bits, paper = (
        tables[name].pivot(index="model", columns="metric", values="mean")[["global", "local"]]
        for name in ("scores", "paper_scores")
    )
    words = ["3gram", "4gram", "5gram"]
    assert list(bits.loc[words, "local"]) == pytest.approx([28.8, 25.8, 24.9], abs=0.05)
    assert list(paper.loc[words, "local"]) == pytest.approx([18.1, 16.3, 15.6], abs=0.05)
    moved = (bits - paper).abs()
    assert max(moved["global"].max(), moved["local"].drop(words).max()) < 2
