"""The manual's examples run, its links lead somewhere, and its reference is the code's."""

import base64
import re
import runpy
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import pytest
from conftest import ROOT

import hf_synlm
from hf_synlm.studies.registry import study_named

MANUAL = sorted((ROOT / "docs").rglob("*.md"))
NOTEBOOK = ROOT / "docs/tutorials/notebook.ipynb"
METRIC_CARD = "hf_synlm/typology/metric_card.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / METRIC_CARD, *MANUAL]
BLOCK = re.compile(r'```(\w+)(?: title="(.+?)")?\n(.*?)```', re.DOTALL)
DECIMAL = re.compile(r"\d+\.\d+")


class Examples(NamedTuple):
    printed: str  # what a page's examples print when they run
    shown: str  # what the page says that they print


@pytest.fixture
def run_examples(synlm, capsys, datasets_cache):
    """Run a page's blocks in turn. A block with a title is a file, and `text` is output."""

    def run(page):
        printed, shown = "", ""
        for language, name, code in BLOCK.findall((ROOT / page).read_text()):
            if name:
                Path(name).write_text(code)
            elif language == "text":
                shown += code
            elif language == "python":
                exec(code, {"__name__": "__main__"})
                printed += capsys.readouterr().out
            else:
                for line in code.replace("\\\n", "").splitlines():
                    _, command, *flags = shlex.split(line, comments=True)
                    if command in ("wordorder", "memory"):
                        flags += ["--jobs", 1]
                    printed += synlm(command, *flags)
        return Examples(printed, shown)

    return run


def rounded_lines(text):
    """Return the lines without their spacing, and with decimals rounded to two places."""
    text = DECIMAL.sub(lambda number: f"{float(number[0]):.2f}", text)
    return [" ".join(line.split()) for line in text.splitlines()]


def lines_not_printed(examples):
    printed = {"", "…", *rounded_lines(examples.printed)}
    return [line for line in rounded_lines(examples.shown) if line not in printed]


@pytest.mark.parametrize(
    ("page", "printed"),
    [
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
        ("docs/reference/python.md", ["'actions':", "surprisal\n0 "]),
        (METRIC_CARD, ["'top3': ['LLLLLL'"]),
    ],
)
@pytest.mark.usefixtures("short_checks")
def test_examples_run(page, printed, run_examples):
    output = run_examples(page).printed
    assert [part for part in printed if part not in output] == []
    assert "savefig" not in (ROOT / page).read_text() or list(Path().glob("*.png"))


def test_the_first_tutorial_prints_what_it_shows(run_examples):
    examples = run_examples("docs/tutorials/first-study.md")
    parts = ["sentence_id", "3gram-lc minus 3gram", "Exact KL", "p_corrected"]
    assert [part for part in parts if part not in examples.printed] == []
    assert "easiest orders" in examples.shown
    assert lines_not_printed(examples) == []
    assert Path("heat_map.png").exists()


@pytest.mark.reproduction
def test_the_second_tutorial_prints_what_it_shows(run_examples, pretrained):
    pretrained("distilbert/distilgpt2")  # it skips the test if the model cannot be had
    examples = run_examples("docs/tutorials/own-sentences.md")
    assert "surprisal" in examples.shown
    assert lines_not_printed(examples) == []


@pytest.mark.reproduction
def test_the_notebook_runs_in_a_fresh_kernel(tmp_path, monkeypatch):
    import nbformat
    from nbclient import NotebookClient

    monkeypatch.setenv("HF_DATASETS_CACHE", str(tmp_path / "cache"))
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=None).execute(cwd=str(tmp_path))

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    printed = "".join(output.get("text", "") for output in outputs)
    pictures = [
        output.data["image/png"] for output in outputs if "image/png" in output.get("data", {})
    ]
    assert "'global':" in printed
    assert "perplexity" in (tmp_path / "my-lstm/README.md").read_text()
    assert [base64.b64decode(picture)[:4] for picture in pictures] == [b"\x89PNG"]


def test_a_notebook_can_show_a_figure_without_pyplot(tmp_path):
    from IPython.core.formatters import DisplayFormatter

    folder = shutil.copytree(ROOT / "docs/runs/neural", tmp_path / "neural")
    data, _ = DisplayFormatter().format(hf_synlm.plot(folder, "frequencies"))
    assert data["image/png"].startswith(b"\x89PNG")


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    titles = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    pages = [page.relative_to(ROOT) for page in [*MANUAL, NOTEBOOK]]
    assert [page for page in pages if f"({page})" not in readme] == []


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "run_scripts/write_reference.py"))
    cure = "run python run_scripts/write_reference.py"
    assert script["PAGE"].read_text() == script["reference"](), cure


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


@pytest.mark.parametrize("name", ["neural", "gpu"])
def test_a_stored_neural_run_has_the_scores_in_the_manual(name, tmp_path):
    stored = ROOT / "docs/runs" / name
    files = {path.name for path in stored.iterdir()}
    assert files == {"run.json", "results.jsonl", "typology.json"}
    tables = hf_synlm.load_run(shutil.copytree(stored, tmp_path / "neural"))
    scores = tables["scores"].pivot(index="model", columns="metric", values="mean")
    manual = (ROOT / "docs/findings/neural.md").read_text().replace("−", "-")
    assert len(scores)
    for model, values in scores[["global", "local", "mrr", "harmony", "left"]].iterrows():
        cells = " | ".join(f"{score:.1f}" for score in values)
        assert f"| {model} | ours | {cells} |" in manual


def test_the_matched_run_has_the_figures_in_the_manual(tmp_path):
    tables = hf_synlm.load_run(shutil.copytree(ROOT / "docs/runs/matched", tmp_path / "matched"))
    scores = tables["scores"].pivot(index="model", columns="metric", values="mean")
    runs = tables["perplexities"].dropna(subset="parameters")
    runs = runs[~runs.model.str.endswith("-joint")]
    manual = (ROOT / "docs/findings/neural.md").read_text().replace("−", "-")
    assert runs.model.nunique() == 7
    assert runs.learnt.all()
    for model, rows in runs.groupby("model"):
        losses, own = rows.bits_per_word, scores.loc[model]
        assert (
            f"| {model} | {rows.parameters.max():,.0f} | {losses.mean():.2f} | {losses.std():.3f} "
            f"| {own['global']:.1f} | {own['local']:.1f} |"
        ) in manual
