import gc
import os
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
import typer
from filelock import FileLock
from hypothesis import settings

from hf_synlm.cli.main import app, main
from hf_synlm.compiler import NOTICE
from hf_synlm.grammar import loading
from hf_synlm.grammar.pseudowords import LexiconChanges
from hf_synlm.io.notes import kept_notes
from hf_synlm.reporting import figure_files
from hf_synlm.reporting.page import Page
from hf_synlm.studies import runner
from hf_synlm.studies.wordorder import page
from hf_synlm.typology import significance, sources

os.environ.setdefault("OMP_NUM_THREADS", "1")  # tests run one to a core
# Without this, a child process imports the checkout, and compiles every kernel again.
os.environ["PYTHONSAFEPATH"] = "1"
# Imports, compiling and figures make many objects, and little garbage. `cheap_collections` collects
# it between modules.
gc.disable()
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=150
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]
RENDER_FIGURE = figure_files.data_address
WHOLE_PAGE = page.wordorder_page


def pytest_collection_finish():
    """The libraries' objects are never garbage, so no collection needs to walk them."""
    gc.freeze()


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """`synlm`, run in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def run(self, *arguments):
        self.capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        out, err = self.capsys.readouterr()
        err = err.replace(NOTICE + "\n", "")  # any test may be the first to compile
        return Result(stopped.value.code, out, err)

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert result.status == 0, result.err
        return result.out

    def refuses(self, *arguments):
        """The one message of a refusal."""
        result = self.run(*arguments)
        assert result.status == 2
        assert "Traceback" not in result.err
        [message] = [line for line in result.err.splitlines() if line.startswith("synlm: ")]
        return message


@pytest.fixture(scope="module", autouse=True)
def cheap_collections():
    """Each `Trainer` asks for a full collection, which need not walk every library's objects."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def one_job_by_default():
    """Tests run one to a core, so a study starts workers only where its test gives `jobs`."""
    with mock.patch.object(runner, "core_count", lambda: 1):
        yield


@pytest.fixture(scope="session", autouse=True)
def no_waiting_for_the_disk():
    """No test can cut the power, and the studies would wait for thousands of small files."""
    with mock.patch.object(os, "fsync", lambda descriptor: None):
        yield


@pytest.fixture(scope="session", autouse=True)
def flags_built_once():
    """Typer builds the flags of all commands at each call, and the tests make thousands."""
    build, built = typer.main.get_command, typer.main.get_command(app)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", lambda own: built if own is app else build(own))
        yield


@pytest.fixture(scope="session", autouse=True)
def built_in_grammars_read_once():
    """Most commands read one, and draw its thousand pseudo-words. A grammar never changes."""
    read, kept = loading.read_yaml_grammar, {}
    built_in = Path(loading.__file__).parent / "builtin"

    def read_once(path, source, load_base, changes):
        if path.parent != built_in or changes != LexiconChanges():
            return read(path, source, load_base, changes)
        if source in kept:
            return kept[source]
        with kept_notes() as notes:
            grammar = read(path, source, load_base, changes)
        if not notes:  # a test must hear them every time
            kept[source] = grammar
        return grammar

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "read_yaml_grammar", read_once)
        yield


@pytest.fixture(scope="session", autouse=True)
def built_in_votes_counted_once():
    """Every study of word order counts the same thousands of languages."""
    count, kept = sources._built_in, {}

    def count_once(orders, weighting):
        if weighting != "language":  # the others can give notes, which a test must hear
            return count(orders, weighting)
        if repr(orders) not in kept:
            kept[repr(orders)] = count(orders, weighting)
        return kept[repr(orders)]

    with mock.patch.object(sources, "_built_in", count_once):
        yield


@pytest.fixture(scope="module", autouse=True)
def empty_images():
    """A report's figures are made but not rendered, which would be most of a small run's time.

    A test gets real images from `real_images`, and a module by overriding this fixture.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figure_files, "data_address", lambda figure: "")
        yield


@pytest.fixture
def no_figures(monkeypatch):
    """For a test of a run's files or numbers: its report's figures are not even made."""
    html = Page.html

    def without_figures(report):
        sections = [replace(section, figures={}) for section in report.sections]
        return html(replace(report, sections=sections))

    monkeypatch.setattr(Page, "html", without_figures)


@pytest.fixture
def no_report(monkeypatch):
    """For a test that reads neither the report nor the printed tables: the page is left empty."""
    monkeypatch.setattr(page, "wordorder_page", lambda run: Page("", [], {}, [], run.description))


@pytest.fixture
def whole_report(no_report, monkeypatch):
    """For a test that does read them, in a module whose other tests use `no_report`."""
    monkeypatch.setattr(page, "wordorder_page", WHOLE_PAGE)


@pytest.fixture
def rough_p_values(monkeypatch):
    """For a test that reads no p-value or interval: few relabellings and resamples are drawn."""
    relabellings, family_counts = significance.relabellings, significance._family_counts

    def few_relabellings(symmetries):
        chunks = list(relabellings(symmetries))
        identity = np.arange(chunks[0].shape[1])[None]
        return [identity, chunks[-1][::10]]

    monkeypatch.setattr(significance, "relabellings", few_relabellings)
    monkeypatch.setattr(significance, "_family_counts", lambda count: family_counts(count)[:50])


@pytest.fixture
def short_checks(monkeypatch):
    """For a tiny training, whose checks of the loss would cost more than its updates."""
    monkeypatch.setattr("hf_synlm.training.supervisor._FEWEST_CHECKED_TOKENS", 100)


@pytest.fixture
def real_images(monkeypatch):
    monkeypatch.setattr(figure_files, "data_address", RENDER_FIGURE)


@pytest.fixture
def quick_pdfs(monkeypatch):
    """For a test of which files are written: a figure's file holds only the figure's texts."""
    from matplotlib.text import Text

    def texts(figure, kind):
        return "\n".join(text.get_text() for text in figure.findobj(Text)).encode()

    monkeypatch.setattr(figure_files, "saved", texts)


@pytest.fixture
def synlm(capsys):
    return Command(capsys)


@pytest.fixture(scope="session")
def shared():
    folder = ROOT.parent / "shared"
    if not (folder / "expected").is_dir():
        pytest.skip("the reference data in ../shared is absent")
    return folder


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return written


@pytest.fixture
def datasets_cache(tmp_path, monkeypatch):
    import datasets

    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def pretrained():
    """Loads a model from the Hub, or skips where it cannot be had."""
    from hf_synlm import InputError
    from hf_synlm.models import causality
    from hf_synlm.models.loading import load_checkpoint

    require_causal, causal_commits = causality.require_causal, set()

    @cache
    def load(name):
        try:
            model, tokenizer, _ = load_checkpoint(name)
        except InputError as error:
            pytest.skip(str(error))
        causal_commits.add(model.hub_commit)
        return model, tokenizer

    def require_causal_once(name, model):
        """The trial takes half a second, and commands load the same weights dozens of times."""
        commit = getattr(model, "hub_commit", None)
        if commit is None or commit not in causal_commits:
            require_causal(name, model)

    with mock.patch.object(causality, "require_causal", require_causal_once):
        yield load


@pytest.fixture(scope="session")
def checkpoints(tmp_path_factory, worker_id):
    """The folder of a small model of any family, trained by run_clm.py when first asked for."""
    from hf_synlm.training.run_clm.main import main as run_clm

    # Each of xdist's workers has a temporary folder, and they share the one above those.
    base = tmp_path_factory.getbasetemp()
    root = (base if worker_id == "master" else base.parent) / "checkpoints"
    root.mkdir(exist_ok=True)
    overrides = {
        "transformer": "d_model=16,ffn_dim=23",
        "lstm": "hidden_size=19,embedding_size=13",
        "srn": "hidden_size=13,embedding_size=13",
        "rnng": "hidden_size=17",
        "srnng": "hidden_size=17",
        "tg": "hidden_size=16,intermediate_size=23",
        "gpt2": "n_embd=16,n_layer=1,n_head=2,n_positions=128",
        "llama": "hidden_size=16,num_hidden_layers=1,num_attention_heads=2,intermediate_size=23",
    }

    # The checks of the loss would read the whole corpus ten times, and take longer than training.
    @mock.patch("hf_synlm.training.supervisor._FEWEST_CHECKED_TOKENS", 100)
    def train(name):
        dataset, language = ("memory", "111") if "windowed" in name else ("wordorder", "LLLLLL")
        run_clm([
            "--dataset_name", f"hf_synlm/{dataset}", "--dataset_config_name", language,
            "--dataset_options", "sentences=200", "--model_type", name,
            "--config_overrides", overrides.get(name.partition("-")[0], ""),
            "--do_train", "--do_eval", "--output_dir", str(root / name), "--max_steps", "40",
            "--warmup_steps", "0", "--learning_rate", "0.02", "--lr_scheduler_type", "constant",
            "--per_device_train_batch_size", "4", "--max_parsed_samples", "0",
            "--save_strategy", "no", "--disable_tqdm", "true", "--use_cpu",
        ])  # fmt: skip

    def trained(name):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                train(name)
        return root / name

    return trained


@pytest.fixture(scope="session")
def tiny_pretrained():
    """A small random GPT-2 with a tokenizer from the Hub. It skips where that cannot be had."""
    import torch
    from transformers import AutoTokenizer, GPT2Config, GPT2LMHeadModel

    @cache
    def build(name):
        try:
            tokenizer = AutoTokenizer.from_pretrained(name)
        except OSError as error:
            pytest.skip(str(error))
        torch.manual_seed(0)
        sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "initializer_range": 0.5}
        return GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), **sizes)).eval(), tokenizer

    return build
