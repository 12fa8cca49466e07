"""No command loses a file of the user's."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from test_scores import NAMES, RANDOM_ROW, table
from test_suites import suite_text
from treebanks import owls

from hf_synlm.io.writing import locked
from hf_synlm.reporting import figure_files
from hf_synlm.reporting.page import Section
from hf_synlm.training.run_clm import trainer

ARPA = "\\data\\\nngram 1=3\n\\1-grams:\n-1 <s>\n-1 </s>\n-1 <unk>\n\\end\\\n"
STUDY = ["wordorder", "--sentences", 40, "--folds", 0, "--models", "2gram", "--jobs", 1]
TRAIN = ["train", "--train_file", "text.txt", "--do_train", "--use_cpu", "--disable_tqdm", "true"]
LSTM = [*TRAIN, "--model_type", "lstm", "--config_overrides", "hidden_size=5,embedding_size=5"]
LSTM += ["--warmup_steps", 0]
pytestmark = pytest.mark.usefixtures("no_figures", "short_checks")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("[!.]*") if path.is_file()}


@pytest.fixture(autouse=True)
def files(tmp_path, write, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("suites").mkdir()
    write("p.csv", table(a=RANDOM_ROW, b=RANDOM_ROW[::-1]))
    frequencies = "".join(f"{order},{place}\n" for place, order in enumerate(NAMES))
    write("f.csv", "order,frequency\n" + frequencies)
    write("bank.conllu", owls(3))
    write("text.txt", "".join(f"a b c d {number}\n" for number in range(40)))
    write("base.gr", "1\tROOT\ta b\n")
    write("g.yaml", "base: base.gr\n")
    write("LICENSE.txt", "CC0")
    write("lm.arpa", ARPA)
    write("suites/s.json", suite_text())
    Path("link").symlink_to("p.csv")
    os.link("p.csv", "hard")


@pytest.fixture
def numbered_pdfs(monkeypatch):
    """No figure is drawn, and no two figures' files are alike, so a replaced one always shows."""
    numbers = itertools.count()
    monkeypatch.setattr(Section, "figure", lambda section, name, width: None)
    monkeypatch.setattr(figure_files, "saved", lambda figure, kind: b"%d" % next(numbers))


@pytest.mark.parametrize(
    "command",
    [
        "score p.csv --out p.csv",
        "score p.csv --out link",
        "score p.csv --out hard",
        "score p.csv --frequencies f.csv --out suites/../f.csv",
        "compare p.csv a b --out p.csv",
        "sample --treebank bank.conllu --out bank.conllu",
        "sample --treebank . --out LICENSE.txt",
        "sample --text text.txt --perturb shuffle --out text.txt",
        "sample --grammar g.yaml --out base.gr",
        "grammar g.yaml --save base.gr",
        "surprisal text.txt --model lm.arpa --out lm.arpa",
        "surprisal text.txt --grammar base.gr --out base.gr",
        "suite suites --model lm.arpa --out suites/s.json",
        "suite suites --model lm.arpa --regions suites/s.json",
    ],
)
def test_an_output_that_is_an_input_is_refused(command, synlm):
    before = contents()
    assert "would be overwritten" in synlm.refuses(*command.split())
    assert contents() == before


def test_an_earlier_output_is_replaced_and_a_runs_own_results_are_not(synlm):
    for count in (1, 2):
        synlm("sample", "-n", count, "--out", "sample.txt")
    assert len(Path("sample.txt").read_text().splitlines()) == 2
    synlm(*STUDY, "--orders", "LLLLLL", "--comp", "L", "--words", "--out", "run")
    # A name that ends in .parquet is refused by itself, so a link leads to that file.
    Path("run/words.csv").symlink_to("words/fold0/LLLLLL-L.parquet")
    for name in ("results.jsonl", "run.json", "words.csv"):
        assert "would be overwritten" in synlm.refuses("score", "run", "--out", f"run/{name}")


def test_files_that_look_like_ours_stay_in_a_new_folder(synlm, numbered_pdfs):
    study = [*STUDY, "--grammar", "sixorders"]
    synlm(*study, "--out", "first")
    synlm("report", "first")
    synlm(*study, "--seed", 2, "--out", "second")
    names = ("scores.csv", "table.md", "figures/scores.pdf")
    theirs = {name: Path("first", name).read_bytes() for name in names}
    for out, command in (("run", [*study, "--seed", 3]), ("pooled", ["report", "first", "second"])):
        Path(out, "figures").mkdir(parents=True)
        for name, content in theirs.items():
            Path(out, name).write_bytes(content)
        synlm(*command, "--out", out)
        assert {name: Path(out, name).read_bytes() for name in theirs} == theirs
        assert Path(out, "scores.new.csv").exists()


def test_an_export_that_is_cut_short_between_two_files_can_be_run_again(synlm, monkeypatch):
    def move_one(source, target):
        monkeypatch.setattr(shutil, "move", interrupt)
        source.rename(target)

    def interrupt(source, target):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    export = ["export", "memory", "--sentences", 10, "--format", "text", "--orders"]
    move = shutil.move
    synlm(*export, "111,000", "--out", "hub")
    monkeypatch.setattr(shutil, "move", move_one)
    assert synlm.run(*export, "111", "--seed", 2, "--out", "hub").status == 1
    monkeypatch.setattr(shutil, "move", move)
    for out in ("hub", "fresh"):
        synlm(*export, "111", "--seed", 3, "--out", out)
    hub, fresh = (
        {path.parts[1:]: content for path, content in contents().items() if path.parts[0] == out}
        for out in ("hub", "fresh")
    )
    assert hub == fresh


def test_a_model_card_that_the_user_edited_or_linked_stays(synlm):
    flags = [*TRAIN, "--model_type", "2gram", "--output_dir", "model", "--overwrite_output_dir"]
    synlm(*flags)
    card = Path("model/README.md")
    edited = card.read_text() + "My findings"
    card.write_text(edited)
    assert "the card is model_card.md" in synlm.run(*flags).err
    assert card.read_text() == edited
    Path("model/model_card.md").rename("linked.md")
    Path("model/model_card.md").symlink_to("../linked.md")
    linked = Path("linked.md").read_text()
    synlm(*flags, "--do_eval")
    assert Path("model/model_card.md").is_symlink()
    assert Path("linked.md").read_text() == linked
    assert "model-index" in Path("model/model_card.new.md").read_text()


def test_a_format_1_folders_own_files_are_renewed(synlm, numbered_pdfs):
    folder = Path(shutil.copytree(ROOT / "tests/samples/format1/runs/wordorder", "old"))
    synlm("report", folder)
    assert "threshold" in (folder / "scores.csv").read_text()
    assert not list(folder.glob("*.new.*"))


def test_train_replaces_a_model_only_if_told_to(synlm, write):
    synlm(*TRAIN, "--model_type", "2gram", "--output_dir", "model")
    Path("notes").mkdir()
    write("notes/config.json", "{}")
    before = contents()
    for folder in ("model", "notes"):
        refusal = synlm.refuses(*TRAIN, "--model_type", "3gram", "--output_dir", folder)
        assert "--overwrite_output_dir" in refusal
    with locked(Path("model")):
        refusal = synlm.refuses(*LSTM, "--output_dir", "model", "--overwrite_output_dir")
    assert "another run" in refusal
    assert contents() == before
    synlm(*LSTM, "--max_steps", 1, "--output_dir", "model", "--overwrite_output_dir")
    assert json.loads(Path("model/config.json").read_text())["hidden_size"] == 5


def test_a_disk_that_fills_while_train_saves_leaves_the_old_model(synlm, monkeypatch):
    def full(path, text):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(path))

    synlm(*TRAIN, "--model_type", "2gram", "--output_dir", "model")
    before = synlm("surprisal", "text.txt", "--model", "model")
    monkeypatch.setattr(trainer, "write_atomically", full)
    flags = ["--model_type", "3gram", "--output_dir", "model", "--overwrite_output_dir"]
    result = synlm.run(*TRAIN, *flags)
    assert result.status == 1
    message = result.err.splitlines()[-1]
    assert message.startswith("synlm: model/README.md: cannot be saved (No space left")
    assert synlm("surprisal", "text.txt", "--model", "model") == before


def test_train_resumes_only_its_own_training(synlm, write):
    flags = [*LSTM, "--save_steps", 1, "--output_dir", "model"]
    synlm(*flags, "--max_steps", 1)
    flags += ["--resume_from_checkpoint", "latest"]
    refusal = synlm.refuses(*flags, "--max_steps", 2, "--seed", 7)
    assert "its seed is 42, and these flags give 7" in refusal
    text = Path("text.txt").read_text()
    write("text.txt", "".join(reversed(text.splitlines(keepends=True))))
    assert "is of another training" in synlm.refuses(*flags, "--max_steps", 2)
    write("text.txt", text)
    synlm(*flags, "--max_steps", 2)
    assert json.loads(Path("model/trainer_state.json").read_text())["global_step"] == 2


def test_a_training_that_was_replaced_is_kept_but_never_resumed(synlm):
    flags = [*LSTM, "--do_eval", "--save_steps", 1, "--output_dir", "model"]
    synlm(*flags, "--max_steps", 3, "--learning_rate", 0.5)
    synlm(*flags, "--max_steps", 1, "--overwrite_output_dir")
    said = synlm.run(*flags, "--max_steps", 2, "--resume_from_checkpoint", "latest").err
    assert "warning" not in said
    assert len(list(Path("model").glob("checkpoint-*"))) == 2
    assert len(list(Path("model/replaced-1").glob("checkpoint-*"))) == 3
