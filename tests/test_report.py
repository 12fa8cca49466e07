import json
import os
import shutil
from itertools import product
from shlex import split
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from matplotlib.text import Text

from hf_synlm import load_run, plot
from hf_synlm.cli.main import app
from hf_synlm.reporting.page import Page
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.wordorder import page
from hf_synlm.studies.wordorder.study import WordOrderStudy

ODD_NAME = "<script>alert(1)</script>$_&"


@pytest.fixture(scope="module")
def empty_images():
    """These tests read the images, so this takes the place of conftest.py's fixture."""


def run(*arguments):
    """Run `synlm` for a module's fixture, which cannot use the fixture of that name."""
    app([str(argument) for argument in arguments], standalone_mode=False)


def without_html():
    """For a command whose report.html is not read, so that its images are not rendered."""
    return mock.patch.object(Page, "html", lambda page: "")


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    (root / "plugin.py").write_text(
        "import hf_synlm\n"
        f"hf_synlm.register_model({ODD_NAME!r}, lambda train: lambda w: 9 * len(w) + len(w[0]))"
    )
    small = ["--sentences", 50, "--jobs", 1]
    wordorder = ["wordorder", "--out", root / "wordorder", *small, "--folds", 0, "--comp", "L"]
    wordorder += ["--plugins", root / "plugin.py"]
    with without_html():
        run(*wordorder, "--models", f"3gram,{ODD_NAME},oracle", "--curve", 0.5)
    run(*wordorder, "--models", "4gram", "--orders", "LLLLLL", "--pairs", 2)
    memory = split("--grammars 111 --height 5 --windows 2,3 --mem 2,3,T")
    run("memory", "--out", root / "memory", *small, *memory)
    return root


@pytest.fixture(scope="module")
def rebuilt(runs, tmp_path_factory):
    """The runs without their tables and reports, after `synlm report` for a journal's column."""
    root = tmp_path_factory.mktemp("rebuilt")
    derived = shutil.ignore_patterns("*.csv", "*.html")
    for study in ("wordorder", "memory"):
        shutil.copytree(runs / study, root / study, ignore=derived)
    run("report", root / "wordorder", "--figure-width", 3.3)
    with without_html():
        run("report", root / "memory", "--figure-width", 3.3)
    return root


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = ["--headless", "--disable-gpu", f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]
    flags += ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    flags += ["--disable-quic", "--no-first-run"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += ["--no-sandbox"]
    for flag in flags:
        options.add_argument(flag)
    phone = {"deviceMetrics": {"width": 375, "height": 700}}
    options.add_experimental_option("mobileEmulation", phone)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.mark.parametrize(("study", "images"), [("wordorder", 7), ("memory", 2)])
def test_the_report_opens_offline_on_a_phone(runs, browser, study, images):
    address = (runs / study / "report.html").as_uri()
    browser.get(address)
    assert browser.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [
        event["params"] for event in events if event["method"] == "Network.requestWillBeSent"
    ]
    urls = [request["request"]["url"] for request in requests if request["documentURL"] == address]
    assert {url.partition(":")[0] for url in urls} == {"file", "data"}
    assert browser.execute_script("return document.scripts.length") == 0
    are_shown = "return [...document.images].map(image => image.naturalWidth > 0)"
    assert browser.execute_script(are_shown) == [True] * images
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
    text = browser.execute_script("return document.body.innerText")
    assert f"synlm {study} " in text
    if study == "wordorder":
        for part in (ODD_NAME, "Findings", "too small to conclude from", "published", "8.8 ± 0.7"):
            assert part in text


def test_the_report_command_rebuilds_everything_and_adds_files_for_a_paper(
    runs, rebuilt, synlm, tmp_path
):
    folder = rebuilt / "wordorder"
    for name in ("report.html", "scores.csv", "perplexities.csv"):
        assert (folder / name).read_bytes() == (runs / "wordorder" / name).read_bytes()
    starts = {path.stem: path.read_bytes()[:4] for path in folder.glob("figures/*")}
    assert set(starts.values()) == {b"%PDF"} and len(starts) == 9
    assert {"scores", "effects", "minimal_pairs", "curves", "against_frequency_3gram"} < set(starts)
    assert r"\ensuremath{<}/script\ensuremath{>}\$\_\& " in (folder / "table.tex").read_text()
    assert r"| \<script\>alert(1)\</script\>\$\_\& " in (folder / "table.md").read_text()
    assert "not a run folder" in synlm.refuses("report", tmp_path / "nothing")


@pytest.mark.parametrize("study", ["wordorder", "memory"])
def test_figures_at_a_columns_width_stay_legible_and_whole(rebuilt, study):
    folder = rebuilt / study
    for path in (folder / "figures").iterdir():
        assert b"/MediaBox [ 0 0 237.6 " in path.read_bytes()  # in points
    figure = plot(folder, "scores" if study == "wordorder" else "chains", figure_width=3.3)
    box = figure.get_tightbbox()
    assert box.x0 >= 0 and box.x1 <= 3.3
    assert {text.get_fontsize() for text in figure.findobj(Text)} <= {6, 7}


def test_load_run_gives_the_csv_files_and_score_agrees(runs, synlm):
    folder = runs / "wordorder"
    frames = load_run(folder)
    assert {f"{name}.csv" for name in frames} == {path.name for path in folder.glob("*.csv")}
    pd.testing.assert_frame_equal(frames["perplexities"], pd.read_csv(folder / "perplexities.csv"))
    assert set(frames["distance_scores"].model) == {"3gram", ODD_NAME}
    with_oracle = frames["perplexities"].query("model != '4gram'")
    with_oracle.to_csv(runs / "with_oracle.csv")
    with_oracle.query("model != 'oracle'").to_csv(runs / "without_oracle.csv")
    refusal = synlm.refuses("score", runs / "with_oracle.csv")
    assert "oracle: the values of fold 0 are constant" in refusal
    for source in (folder, runs / "without_oracle.csv"):
        assert synlm("score", source, "--format", "csv") == (folder / "scores.csv").read_text()


def test_a_diverged_run_does_not_shift_the_means_of_the_report(tmp_path):
    """A cost is the sum of its fold's part and its order's, so the lost one is known."""
    folder = shutil.copytree(ROOT / "tests/samples/format1/runs/wordorder", tmp_path / "run")
    entries = []
    orders = ["SOV", "SVO", "VSO", "VOS", "OVS", "OSV"]
    for fold, (place, order) in product(range(2), enumerate(orders)):
        cost = 1000 if (fold, place) == (1, 5) else 10 + 10 * fold + place
        line = {"row": "2gram", "perplexity": cost, "bits_per_word": cost}
        result = [line | {"stage": stage} for stage in (0.5, 1)]
        entries.append(json.dumps({"key": ["2gram", fold, order, "-"], "result": result}) + "\n")
    (folder / "results.jsonl").write_text("".join(entries))
    opened = RunFolder.existing(folder)
    opened.description["config"]["keep_diverged"] = False
    sections = WordOrderStudy.results(opened).page().sections
    tables = {section.title: section.tables for section in sections}
    [costs], [during] = tables["Costs"], tables["Scores during training"]
    shown = dict(zip(costs.header, costs.rows[0], strict=True))
    assert (shown["runs"], shown["perplexity"]) == ("11", "17.5")
    assert during.rows == [["2gram", "17.5", "17.5"]]


def test_a_kept_run_without_a_cost_shows_in_the_means_of_the_report():
    runs = {"fold": [0, 0, 1], "order": ["L", "R", "L"], "perplexity": [2, np.nan, 3]}
    table = page.mean_table(pd.DataFrame(runs).assign(model="srn", comp="-"))
    assert table.rows == [["srn", "3", "–"]]
