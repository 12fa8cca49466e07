"""The manual's examples run, its links lead somewhere, and its reference is the code's."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

import pytest
from conftest import ROOT

import hf_synlm
from hf_synlm.studies.registry import study_named

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        (
            "docs/tutorials/first-study.md",
            ["sentence_id", "3gram-lc minus 3gram", "Exact KL", "p_corrected", "surprisal\n0 "],
        ),
        (
            "docs/guides/extending.md",
            [
                "Clause=VSO",
                "give --frequencies",
                "easiest orders",
                "add-one",
                "0  my-gru ",
                "cross-entropy",
            ],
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


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[2:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "run_scripts/write_reference.py"))
    assert script["PAGE"].read_text() == script["reference"](), (
        "run python run_scripts/write_reference.py"
    )


@pytest.mark.parametrize("study", ["wordorder", "impossible", "memory", "reading", "languages"])
def test_every_setting_is_a_flag_or_on_the_page_of_models(study):
    flags = (ROOT / "docs/reference/commands.md").read_text()
    models = (ROOT / "docs/reference/models.md").read_text()
    for name, field in study_named(study).schema.model_fields.items():
        is_positional = (
            f"| `{name.upper()}` |" in flags
            or f"| `{name.upper().removesuffix('S')}...` |" in flags
        )
        if not is_positional and f"--{name.replace('_', '-')}" not in flags:
            assert f"| `{name}` |" in models
            parts = getattr(field.annotation, "model_fields", [])
            assert [part for part in parts if f"`{part}:" not in models] == []


def test_the_stored_neural_run_has_the_scores_in_the_manual(tmp_path):
    stored = ROOT / "docs/runs/neural"
    assert {path.name for path in stored.iterdir()} == {
        "run.json",
        "results.jsonl",
        "typology.json",
    }
    tables = hf_synlm.load_run(shutil.copytree(stored, tmp_path / "neural"))
    scores = tables["scores"].pivot(index="model", columns="metric", values="mean")
    manual = (ROOT / "docs/findings/neural.md").read_text()
    assert len(scores)
    for model, values in scores[["global", "local", "mrr", "harmony", "left"]].iterrows():
        assert (
            f"| {model} | ours | {' | '.join(f'{score:.1f}' for score in values)} |"
            in manual.replace("−", "-")
        )
