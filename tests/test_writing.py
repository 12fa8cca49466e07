"""All writing goes one way: the user's files stay, and a refused command changes nothing."""

import ast
import shutil
from pathlib import Path

import pytest
from conftest import ROOT
from test_suites import suite_text

from hf_synlm import load_run
from hf_synlm.io.files import write_atomically
from hf_synlm.io.output_folder import OutputFolder
from hf_synlm.io.overwriting import writing_to
from hf_synlm.reporting.page import Page
from hf_synlm.studies import registry, runner

SAMPLES = ROOT / "tests/samples/format3"
TRAIN = "train --train_file text.txt --do_train --do_eval --use_cpu --disable_tqdm true"
SRN = "--model_type srn --config_overrides hidden_size=3,embedding_size=3"
ONE_FOLD = "--models 2gram --folds 0 --jobs 1"
WORDORDER = "wordorder --grammar sixorders --sentences 30 --orders SOV --folds 0 --jobs 1"
READING = (
    "reading times.csv --response rt --column word --group text --position zone --frequency freq "
    "--jobs 1"
)
ANOTHER_TRAINING = "--resume_from_checkpoint another/checkpoint-3"
# A small run of each command that writes a folder, with every flag that adds a file.
FOLDER_COMMANDS = {
    "wordorder": f"{WORDORDER} --models 2gram --words --save-models --curve 0.5 --pairs 1 --out",
    "memory": "memory --grammars 111 --height 3 --windows 2 --mem T --sentences 20 --jobs 1 --out",
    "impossible": f"impossible --text text.txt --languages even-odd {ONE_FOLD} --out",
    "reading": f"{READING} --model bigram.arpa --out",
    "languages": f"languages svo.conllu.gz --random 1 --ordering mine.csv {ONE_FOLD} --out",
    "generalise": (
        "generalise --grammar roles --withhold /^TVerb/ --sentences 500 --tokenizer word "
        f"--save-models --curve 0.5 --pairs 1 {ONE_FOLD} --out"
    ),
    "report": "report earlier --out",
    "export": "export memory --orders 111 --sentences 10 --out",
    "train": f"{TRAIN} {SRN} --max_steps 1 --output_dir",
}
FAILING_MODEL = "import hf_synlm\nhf_synlm.register_model('bad', lambda train: lambda words: -1)"
pytestmark = pytest.mark.usefixtures("no_report", "short_checks")


@pytest.fixture(autouse=True)
def inputs(tmp_path, write, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("text.txt", "".join(f"a b c d {number}\n" for number in range(40)))
    monkeypatch.setattr(Page, "html", lambda page: "a report without its slow figures")
    write("bad.py", FAILING_MODEL)
    for name in ("svo.conllu.gz", "mine.csv"):
        shutil.copy(SAMPLES / "languages" / name, name)
    for name in ("times.csv", "bigram.arpa"):
        shutil.copy(SAMPLES / "reading" / name, name)


def everything(folder="."):
    """Each file with its content, permissions and time, and each folder."""
    return {
        path: path.is_file() and (path.read_bytes(), path.stat().st_mode, path.stat().st_mtime_ns)
        for path in Path(folder).rglob("*")
    }


def test_every_study_is_among_the_commands_that_are_tried():
    assert set(registry.BUILT_IN) <= set(FOLDER_COMMANDS)


@pytest.mark.parametrize("name", FOLDER_COMMANDS)
def test_the_users_files_stay_under_every_name_that_a_command_writes(name, synlm, request):
    """Each refusal must name a file, which the user then moves away, until the command runs."""
    if name == "report":  # its page decides which files there are
        request.getfixturevalue("whole_report")
        shutil.copytree(SAMPLES / "runs/neural", "earlier")
    command = FOLDER_COMMANDS[name].split()
    synlm(*command, "first")
    names = [path.relative_to("first") for path in Path("first").rglob("*") if path.is_file()]
    theirs = [Path("out", name) for name in names if name.suffix != ".lock"]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("the user's")
    while True:
        before = everything("out")
        result = synlm.run(*command, "out")
        if result.status == 0:
            break
        assert (result.status, everything("out")) == (2, before), result.err
        message = result.err.splitlines()[-1].replace("but no run.json", "")
        named = [
            path for path in before if f"{path.name}:" in message or f"{path.name}," in message
        ]
        named = named or [path for path in before if f" {path.name} " in message.replace("/", " ")]
        named = [path for path in named if path.is_file()] or named
        assert named, message
        for path in named:
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
        theirs = [path for path in theirs if path.exists()]
    assert [path for path in theirs if path.read_text() != "the user's"] == []
    assert len(theirs) >= {"export": 0, "memory": 0, "train": 5}.get(name, 1)


def test_a_users_ordering_stays_and_the_runs_own_goes_beside_it(synlm):
    theirs = Path("run/orderings/random-1.csv")
    theirs.parent.mkdir(parents=True)
    theirs.write_text("the user's")
    said = synlm.run(*FOLDER_COMMANDS["languages"].split(), "run").err
    assert "the new one is orderings/random-1.new.csv" in said
    assert theirs.read_text() == "the user's"
    assert "nsubj" in Path("run/orderings/random-1.new.csv").read_text()


@pytest.mark.parametrize("suffix", ["", ".csv"])
def test_a_new_file_goes_beside_two_of_the_users(suffix):
    for stem in ("notes", "notes.new"):
        Path(stem + suffix).write_text("the user's")
    assert OutputFolder(Path()).name_instead_of(f"notes{suffix}") == f"notes.new.new{suffix}"


@pytest.mark.parametrize("flags", ["exp/config.json", "--config_name exp/config.json"])
def test_train_never_saves_over_a_file_that_it_reads(flags, synlm):
    Path("exp").mkdir()
    Path("exp/config.json").write_text('{"model_type": "gpt2"}')
    before = everything()
    command = f"train {flags} --train_file text.txt --do_train --output_dir exp"
    assert "an input of the command" in synlm.refuses(*command.split(), "--overwrite_output_dir")
    assert everything() == before


def test_trains_results_go_beside_the_users_and_a_copied_checkpoint_stays(synlm):
    Path("model/checkpoint-best").mkdir(parents=True)
    Path("model/all_results.json").write_text("the user's")
    command = f"{TRAIN} {SRN} --max_steps 1 --output_dir model --overwrite_output_dir".split()
    assert "would take this for an old" in synlm.refuses(*command, "--save_total_limit", 1)
    for _ in range(2):
        assert "the new one is all_results.new.json" in synlm.run(*command).err
    assert Path("model/all_results.json").read_text() == "the user's"
    assert "train_loss" in Path("model/all_results.new.json").read_text()
    assert Path("model/checkpoint-best").is_dir()


def test_a_stored_file_that_the_user_has_edited_is_not_replaced(synlm, write):
    study = [*WORDORDER.split(), "--models", "2gram", "--out", "run"]
    synlm(*study)
    Path("run/typology.json").write_text(Path("run/typology.json").read_text() + "\n")
    frequencies = write("f.csv", "order,frequency\nSOV,1\nSVO,2\nVSO,3\nVOS,4\nOVS,5\nOSV,6\n")
    before = everything()
    assert "typology.json: the run needs" in synlm.refuses(*study, "--frequencies", frequencies)
    assert everything() == before


def test_an_older_folders_stored_files_are_still_ours(synlm):
    shutil.copytree(SAMPLES / "reading/run", "run")
    before = Path("run/table.json.gz").read_bytes()
    Path("run/table.json.gz").write_bytes(before[:4] + b"\1" + before[5:])  # another time stamp
    synlm("reading", "--out", "run", "--jobs", 1)
    assert "table.json.gz" in Path("run/.stored.jsonl").read_text()


@pytest.mark.parametrize(
    ("first", "refused"),
    [
        (None, f"{WORDORDER} --models 2gram,bad --plugins bad.py --save-models --out new/run"),
        (
            f"{WORDORDER} --models 2gram --out run",
            f"{WORDORDER} --models 3gram,bad --plugins bad.py --words --out run",
        ),
        (
            f"{READING} --model bigram.arpa --out run",
            f"{READING} --spillover 1 --model ./nosuch --out run",
        ),
        (None, "export wordorder --grammar plain.gr --format blimp --sentences 10 --out new/hub"),
        (None, f"{TRAIN} {SRN} --output_dir new/model {ANOTHER_TRAINING}"),
        (None, "suite s.json --model bigram.arpa --regions old.csv --out old.csv/table.csv"),
    ],
    ids=["new run", "grown run", "reading", "export", "train", "suite"],
)  # fmt: skip
def test_a_refused_command_leaves_everything_as_it_was(first, refused, synlm, write):
    shutil.copytree(SAMPLES / "training/model", "another")
    write("plain.gr", "1\tROOT\ta b\n")
    write("s.json", suite_text())
    write("old.csv", "earlier regions").chmod(0o600)
    if first:
        synlm(*first.split())
    before = everything()
    synlm.refuses(*refused.split())
    assert everything() == before


def test_long_work_before_a_refusal_is_kept_in_a_copy_that_can_go_on(synlm, monkeypatch):
    monkeypatch.setattr(runner, "SECONDS_WORTH_KEEPING", 1e-9)
    study = [*WORDORDER.split(), "--plugins", "bad.py", "--models"]
    synlm(*study, "2gram", "--out", "run")
    before = everything("run")
    said = synlm.run(*study, "3gram,bad", "--out", "run").err
    assert "run-unfinished-1 is a copy with this command's 1 new result" in said
    assert everything("run") == before
    assert "lacks 0 results" in synlm.run(*study, "3gram", "--out", "run-unfinished-1").err
    assert list(load_run("run-unfinished-1")["perplexities"].model) == ["2gram", "3gram"]


@pytest.mark.parametrize(("models", "kept"), [("bad", 0), ("2gram,bad", 1)])
def test_a_crash_keeps_finished_results_and_else_changes_nothing(models, kept, synlm, write):
    write("bad.py", FAILING_MODEL.replace("-1", "1 / 0"))
    with pytest.raises(ZeroDivisionError):
        synlm(*WORDORDER.split(), "--plugins", "bad.py", "--models", models, "--out", "run")
    assert Path("run").exists() == bool(kept)
    assert not kept or len(load_run("run")["perplexities"]) == kept


def test_a_command_cannot_write_straight_into_its_folder():
    with writing_to({"--out": Path("run"), "--plot": Path("run/plot.svg")}):
        write_atomically(Path("run/plot.svg"), "named by the user")
        with pytest.raises(RuntimeError, match="an OutputFolder must write it"):
            write_atomically(Path("run/costs.csv"), "named by us")


WRITING_METHODS = {
    "write_text", "write_bytes", "mkdir", "makedirs", "unlink", "rmdir", "touch", "rmtree",
    "copyfile", "copytree", "symlink_to", "to_excel", "to_parquet", "to_pickle", "tofile",
    "save_pretrained", "savefig", "save_to_json", "savetxt", "savez",
}  # fmt: skip
# Outside io/writing.py, these write only to memory or a draft folder, or move a whole checkpoint.
ALLOWED_WRITES = {
    "compiler.py": {"touch"},  # in the cache of compiled kernels
    "models/base.py": {"save_pretrained"},
    "reporting/figure_files.py": {"savefig"},
    "training/checkpoints.py": {"save_pretrained"},
    "training/run_clm/output.py": {"mkdir", "save_to_json"},
    "training/run_clm/trainer.py": {"unlink"},
}


def writes_in(source):
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Call):
            continue
        called = ast.unparse(node.func)
        name = called.rpartition(".")[2]
        arguments = [*node.args, *(keyword.value for keyword in node.keywords)]
        texts = {argument.value for argument in arguments if isinstance(argument, ast.Constant)}
        opens_to_write = name == "open" and texts & {"w", "wb", "wt", "a", "ab", "x", "xb", "r+"}
        moves = called.startswith(("shutil.move", "shutil.copy", "os.re", "torch.save", "np.save"))
        if name in WRITING_METHODS or opens_to_write or moves or (name == "to_csv" and node.args):
            yield name


def test_no_other_code_writes_a_file():
    assert set(writes_in("frame.to_csv(path); open(path, 'w')")) == {"to_csv", "open"}
    package = ROOT / "hf_synlm"
    found = {}
    for path in package.rglob("*.py"):
        name = path.relative_to(package).as_posix()
        writes = set(writes_in(path.read_text())) - ALLOWED_WRITES.get(name, set())
        if writes and name != "io/writing.py":
            found[name] = writes
    assert found == {}, "write with write_atomically, or through an OutputFolder"
