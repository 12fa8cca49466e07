import json
import os
import shutil

import pandas as pd
import pytest
from matplotlib.text import Text

from hf_synlm import load_run, plot
from hf_synlm.cli.main import app

ODD_NAME = "<script>alert(1)</script>$_&"


@pytest.fixture(scope="module")
def empty_images():
    """These tests read the images, so this takes the place of conftest.py's fixture."""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    (root / "plugin.py").write_text(
        "import hf_synlm\n"
        f"hf_synlm.register_model({ODD_NAME!r}, lambda train: lambda w: 9 * len(w) + len(w[0]))"
    )
    common = ["--plugins", f"{root}/plugin.py", "--folds", "0", "--comp", "L"]
    for study, flags in (
        ("wordorder", [*common, "--models", f"3gram,{ODD_NAME},oracle", "--curve", "0.5"]),
        ("wordorder", [*common, "--models", "4gram", "--orders", "LLLLLL", "--pairs", "2"]),
        ("memory", ["--grammars", "111", "--height", "5", "--windows", "2,3", "--mem", "2,3,T"]),
    ):
        app(
            [study, "--out", str(root / study), "--sentences", "50", "--jobs", "1", *flags],
            standalone_mode=False,
        )
    return root


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    from selenium import webdriver

    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--disable-quic",
        "--no-first-run",
    ]
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    for flag in [
        "--headless",
        "--disable-gpu",
        f"--user-data-dir={tmp_path_factory.mktemp('profile')}",
        *quiet,
        *as_root,
    ]:
        options.add_argument(flag)
    options.add_experimental_option(
        "mobileEmulation", {"deviceMetrics": {"width": 375, "height": 700}}
    )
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
    assert {
        request["request"]["url"].partition(":")[0]
        for request in requests
        if request["documentURL"] == address
    } == {"file", "data"}
    assert browser.execute_script("return document.scripts.length") == 0
    assert (
        browser.execute_script("return [...document.images].map(image => image.naturalWidth > 0)")
        == [True] * images
    )
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 375
    text = browser.execute_script("return document.body.innerText")
    assert f"synlm {study} " in text
    if study == "wordorder":
        assert all(
            part in text
            for part in (
                ODD_NAME,
                "Findings",
                "too small to conclude from",
                "published",
                "8.8 ± 0.7",
            )
        )


def test_the_report_command_rebuilds_everything_and_adds_files_for_a_paper(runs, synlm, tmp_path):
    folder = shutil.copytree(
        runs / "wordorder", tmp_path / "run", ignore=shutil.ignore_patterns("*.csv", "*.html")
    )
    synlm("report", folder)
    for name in ("report.html", "scores.csv", "perplexities.csv"):
        assert (folder / name).read_bytes() == (runs / "wordorder" / name).read_bytes()
    starts = {path.stem: path.read_bytes()[:4] for path in folder.glob("figures/*")}
    assert set(starts.values()) == {b"%PDF"} and len(starts) == 9
    assert {"scores", "effects", "minimal_pairs", "curves", "against_frequency_3gram"} < set(starts)
    assert r"\ensuremath{<}/script\ensuremath{>}\$\_\& " in (folder / "table.tex").read_text()
    assert r"| \<script\>alert(1)\</script\>\$\_\& " in (folder / "table.md").read_text()
    assert "not a run folder" in synlm.refuses("report", tmp_path / "nothing")


@pytest.mark.parametrize("study", ["wordorder", "memory"])
def test_figures_at_a_columns_width_stay_legible_and_whole(runs, synlm, tmp_path, study):
    folder = shutil.copytree(runs / study, tmp_path / study)
    synlm("report", folder, "--figure-width", 3.3)
    for path in (folder / "figures").iterdir():
        assert b"/MediaBox [ 0 0 237.6 " in path.read_bytes()  # in points
    figure = plot(folder, "scores" if study == "wordorder" else "chains", figure_width=3.3)
    box = figure.get_tightbbox()
    assert box.x0 >= 0 and box.x1 <= 3.3
    assert {text.get_fontsize() for text in figure.findobj(Text)} <= {6, 7}


def test_load_run_gives_the_csv_files_and_score_agrees(runs, synlm):
    frames = load_run(runs / "wordorder")
    assert {f"{name}.csv" for name in frames} == {
        path.name for path in runs.glob("wordorder/*.csv")
    }
    pd.testing.assert_frame_equal(
        frames["perplexities"], pd.read_csv(runs / "wordorder/perplexities.csv")
    )
    assert set(frames["distance_scores"].model) == {"3gram", ODD_NAME}
    frames["perplexities"].query("model not in ('oracle', '4gram')").to_csv(
        runs / "without_oracle.csv"
    )
    frames["perplexities"].query("model != '4gram'").to_csv(runs / "with_oracle.csv")
    assert "oracle: the values of fold 0 are constant" in synlm.refuses(
        "score", runs / "with_oracle.csv"
    )
    for source in ("wordorder", "without_oracle.csv"):
        assert (
            synlm("score", runs / source, "--format", "csv")
            == (runs / "wordorder/scores.csv").read_text()
        )
