"""What every command shares as it writes: tables by suffix, UTF-8, progress, and figures."""

import json
import os
import re
import subprocess
import sys
import time

import openpyxl
import pandas as pd
import pytest
from matplotlib.image import imread

from hf_synlm import load_grammar
from hf_synlm.io import progress
from hf_synlm.reporting.tables import TextTable


@pytest.fixture
def formulas(write):
    """The flags of a grammar whose one sentence looks like formulas, and a file of it."""
    grammar = write("g.pcfg", "S -> '=2+3' '-ing' '猫' [1]")
    return ["--grammar", grammar], write("s.txt", "=2+3 -ing 猫\n")


def test_surprisal_writes_what_the_name_of_out_says(synlm, formulas, tmp_path):
    grammar, sentences = formulas
    printed = synlm("surprisal", sentences, *grammar)
    assert "\t=2+3\t" in printed
    assert ",=2+3," in synlm("surprisal", sentences, *grammar, "--format", "csv")
    for name in ("x.csv", "x.tsv", "x.xlsx"):
        synlm("surprisal", sentences, *grammar, "--out", tmp_path / name)
    assert (tmp_path / "x.tsv").read_text("utf-8") == printed
    assert pd.read_csv(tmp_path / "x.csv")["token"].tolist() == ["'=2+3", "'-ing", "猫", "</s>"]
    assert pd.read_excel(tmp_path / "x.xlsx")["token"].tolist() == ["=2+3", "-ing", "猫", "</s>"]
    refusal = synlm.refuses(
        "surprisal", sentences, *grammar, "--format", "tsv", "--out", tmp_path / "x.csv"
    )
    assert "cannot hold --format tsv" in refusal


def test_lines_and_a_grammars_summary_become_tables_too(synlm, formulas, tmp_path):
    grammar, _ = formulas
    synlm("sample", "-n", 1, *grammar, "--out", tmp_path / "sample.csv")
    assert (tmp_path / "sample.csv").read_text("utf-8") == "text\n'=2+3 -ing 猫\n"
    synlm("grammar", grammar[1], "--out", tmp_path / "grammar.csv")
    assert list(pd.read_csv(tmp_path / "grammar.csv")) == ["name", "value"]


def test_stimuli_come_from_excel_and_go_back(synlm, formulas, tmp_path):
    grammar, _ = formulas
    stimuli = tmp_path / "stimuli.xlsx"
    synlm("sample", "-n", 1, *grammar, "--out", stimuli)
    assert "--column" in synlm.refuses("surprisal", stimuli, *grammar)
    flags = ["--column", "text", "--by", "sentence", "--out", tmp_path / "x.xlsx"]
    synlm("surprisal", stimuli, *grammar, *flags)
    header, row = openpyxl.load_workbook(tmp_path / "x.xlsx").active.iter_rows()
    cells = {
        name.value: (cell.value, cell.data_type) for name, cell in zip(header, row, strict=True)
    }
    assert (cells["text"], cells["surprisal"]) == (("=2+3 -ing 猫", "s"), (0, "n"))


def test_redirected_messages_are_utf8_under_any_code_page():
    command = [sys.executable, "-m", "hf_synlm", "grammar", "猫.gr"]
    finished = subprocess.run(
        command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "猫" in finished.stderr.decode()


@pytest.fixture
def suite_named(write):
    def written(condition):
        conditions = [
            {"condition_name": name, "regions": [{"region_number": 1, "content": word}]}
            for name, word in (("good", "a"), (condition, "b"))
        ]
        suite = {
            "meta": {"name": "toy", "metric": "sum"},
            "region_meta": {"1": "word"},
            "predictions": [{"type": "formula", "formula": "(1;%good%) < 9"}],
            "items": [{"item_number": 1, "conditions": conditions}],
        }
        return (
            write("toy.json", json.dumps(suite)),
            "--grammar",
            write("g.gr", "3\tROOT\ta\n1\tROOT\tb\n"),
        )

    return written


def test_a_plot_has_the_width_that_is_asked_for(synlm, suite_named, tmp_path):
    command = "suite", *suite_named("bad"), "--plot", tmp_path / "plot.png", "--figure-width"
    synlm(*command, "3.3")
    assert imread(tmp_path / "plot.png").shape[1] == 660  # at 200 dots an inch
    assert "in inches" in synlm.refuses(*command, "84")


def test_a_plot_finds_a_font_for_its_words_or_says_that_there_is_none(synlm, suite_named, tmp_path):
    # The usual font lacks this letter, and STIX, which comes with matplotlib, has it.
    assert "font" not in synlm.run("suite", *suite_named("の"), "--plot", tmp_path / "plot.pdf").err
    assert re.search(
        rb"/BaseFont /(?!\S*(DejaVu|LastResort))", (tmp_path / "plot.pdf").read_bytes()
    )
    rare_letter = "\U00012f90"
    said = synlm.run("suite", *suite_named(rare_letter), "--plot", tmp_path / "none.pdf").err
    assert f"no installed font has {rare_letter}" in said


def test_long_work_writes_plain_lines_to_a_log_and_short_work_nothing(capsys, monkeypatch):
    with progress.progress("Models", 2) as advance:
        advance(2)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(progress, "LOG_PAUSES", (0.01, 0.01))
    said, deadline = "", time.monotonic() + 20
    with (
        progress.progress("Models", 4) as advance,
        progress.progress("Sentences", 2000) as advance_inner,
    ):
        advance()
        advance_inner(1500)
        while "1,500" not in said and time.monotonic() < deadline:
            time.sleep(0.01)
            said += capsys.readouterr().err
    assert re.search(
        r"^Models: 1 of 4; Sentences: 1,500 of 2,000 \(0:00:\d\d so far, about .* left\)$",
        said,
        re.M,
    )
    assert "\r" not in said and "\x1b" not in said


def test_a_tables_text_stays_text_in_markdown_and_latex():
    table = TextTable.of(
        pd.DataFrame({"a_b": [-1.0, 0.5]}, pd.Index(["[x]|<y>", "007"], name="50%")), ".2f"
    )

    def cells(text, mark):
        return [[cell.strip() for cell in re.split(mark, line)] for line in text.splitlines()]

    assert cells(table.text(), "  +") == [["50%", "a_b"], ["[x]|<y>", "-1.00"], ["007", "0.50"]]
    assert ["", r"\[x\]\|\<y\>", "-1.00", ""] in cells(table.markdown(), r"(?<!\\)\|")
    latex = cells(table.latex(), "&")
    assert [r"50\%", r"a\_b \\"] in latex
    assert [r"{[}x{]}\textbar{}\ensuremath{<}y\ensuremath{>}", r"$-$1.00 \\"] in latex


@pytest.mark.parametrize("flags", [[], ["--out", "scores.txt"]])
def test_a_terminal_shows_each_warning_of_score_once(flags, synlm, write, tmp_path, monkeypatch):
    rows = [f"{order},{10 + place / 64}" for place, order in enumerate(load_grammar().orders.names)]
    path = write("p.csv", "\n".join(["order,perplexity", "LLLLLL,900", *rows[1:]]))
    monkeypatch.chdir(tmp_path)
    with (tmp_path / "terminal").open("w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", terminal)
        patch.setattr(sys, "stderr", terminal)
        synlm("score", path, *flags)
    assert (tmp_path / "terminal").read_text("utf-8").count("LLLLLL") == 1


def test_latex_has_a_true_minus_sign_at_the_start_of_an_interval():
    table = TextTable(["model", "interval"], [["gpt-2", "[-1.5, -0.5] (-2)"]], "")
    assert "gpt-2" in table.latex("")
    assert "{[}$-$1.5, $-$0.5{]} ($-$2)" in table.latex("")


def test_long_labels_stay_different():
    from hf_synlm.reporting.drawing import shortened

    ending = "-transformer-with-rotary-positions-td"
    small, large = shortened([f"small{ending}", f"large{ending}"])
    assert small.startswith("small") and large.startswith("large") and len(small) < len(ending)
    assert shortened([f"small{ending}"])[0].startswith("…")
