"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from conftest import ROOT

import hf_synlm

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("docs/quickstart.md", ["sentence_id", "3gram-lc less 3gram", "Exact KL", "p_corrected", "surprisal\n0 "]),
        (
            "docs/extending.md",
            ["Clause=VSO", "give --frequencies", "easiest orders", "add-one", "0   gru ", "cross-entropy"],
        ),
        ("hf_synlm/typology/metric_card.md", ["'top3': ['LLLLLL'"]),
    ],
)
def test_examples_run(page, printed, synlm, capsys, datasets_cache):
    output = ""
    for language, name, code in re.findall(
        r'```(\w+)(?: title="(.+?)")?\n(.*?)```', (ROOT / page).read_text(), re.DOTALL
    ):
        if name:
            Path(name).write_text(code)
        elif language == "python":
            exec(code, {"__name__": "__main__"})
            output += capsys.readouterr().out
        else:
            for _, *words in map(shlex.split, code.splitlines()):
                output += synlm(*words, *["--jobs", 1] * (words[0] in ("wordorder", "memory")))
    assert [part for part in printed if part not in output] == []
    assert "savefig" not in (ROOT / page).read_text() or list(Path().glob("*.png"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            assert anchor in [
                re.sub(r"[^\w -]", "", title).lower().replace(" ", "-")
                for title in re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            ]


def test_the_reference_lists_the_public_api():
    text = (ROOT / "docs/reference.md").read_text()
    assert [name for name in hf_synlm.__all__ if f"`{name}" not in text] == []


def test_the_stored_neural_run_rebuilds_from_a_copy(synlm, tmp_path):
    stored = ROOT / "docs/runs/neural"
    assert {path.name for path in stored.iterdir()} == {"run.json", "results.jsonl", "typology.json"}
    synlm("report", shutil.copytree(stored, tmp_path / "neural"))
    scores = pd.read_csv(tmp_path / "neural/scores.csv").pivot(index="model", columns="metric", values="mean")
    manual = (ROOT / "docs/neural.md").read_text()
    assert len(scores)
    for model, own in scores[["global", "local", "mrr", "harmony", "left"]].iterrows():
        assert f"| {model} | ours | {' | '.join(f'{score:.1f}' for score in own)} |" in manual.replace("−", "-")
