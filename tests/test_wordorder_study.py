import errno
import json
import math
import os
import re
import runpy
import subprocess
import sys
from shlex import split
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from conftest import ROOT
from references import DictionaryKneserNey

from hf_synlm import InputError, Oracle, load_grammar, load_run
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.models.neural.learner import NeuralLearner
from hf_synlm.studies import executors, runner
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.runner import Runner
from hf_synlm.studies.wordorder.study import WordOrderStudy

TWO_ORDERS = ["--sentences", 40, "--orders", "LLLLLL,RRLRRL"]
SMALL = [*TWO_ORDERS, "--folds", 0, "--jobs", 1]
TINY_MODELS = [
    "--epochs", 1, "--search-sentences", 3,
    "--set", "beam={size: 5, word_size: 2}",
    "--set", "recipe.batch_size=16",
    "--set", "rnng_recipe.batch_size=64",
    "--set", "architectures={rnng: {hidden_size: 8}, srnng: {hidden_size: 8}, "
    "lstm: {hidden_size: 16, embedding_size: 8}, srn: {hidden_size: 8, embedding_size: 8}, "
    "transformer: {d_model: 8, ffn_dim: 8}}",
]  # fmt: skip


def files(folder):
    return {
        path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".hf_synlm.lock"
    }


def test_the_authors_perplexities_of_some_orders(shared, synlm, tmp_path, no_report):
    flags = ["--grammar", shared / "data/basic-grammar.gr", "--tokenizer", "sentencepiece"]
    flags += ["--folds", 0, "--orders", "LLLLLL,RLRRLL,LRRRRL", "--jobs", 1]
    synlm("wordorder", "--out", tmp_path, *flags)
    both = pd.read_csv(tmp_path / "perplexities.csv").merge(
        pd.read_csv(shared / "expected/ngram-perplexities-fold0.csv"),
        on=["model", "fold", "order", "comp"],
    )
    assert len(both) == 72
    np.testing.assert_allclose(both.perplexity_x, both.perplexity_y, rtol=1e-12)


def test_units_curves_and_distance_from_the_oracle(synlm, tmp_path):
    flags = split("--models 2gram,oracle --tokenizer word --curve 0.5 --max-train-length 6")
    printed = synlm("wordorder", "--out", tmp_path, *SMALL, *flags)
    assert "No scores for 2gram, oracle: scores compare all 64 orders" in printed
    assert not (tmp_path / "scores.csv").exists()
    corpus = Corpus(Fold(load_grammar(), sentences=40), "RRLRRL", "R")
    train = [words for words in corpus.train.word_lists() if len(words) <= 6]
    test = [words for words in corpus.test.word_lists() if len(words) > 6]
    count = sum(map(len, test))

    def bits(sentences, ends):
        model = DictionaryKneserNey(sentences, 2)
        probabilities = [
            model.probability(words[:place], word)
            for words in test
            for place, word in enumerate([*words, *ends])
        ]
        return -sum(map(math.log2, probabilities)) / count

    frames = load_run(tmp_path)
    ngram, oracle = frames["perplexities"].query("order == 'RRLRRL' and comp == 'R'").itertuples()
    floor = sum(Oracle(corpus.grammar).surprisals(words).sum() for words in test) / count
    assert (ngram.perplexity, ngram.bits_per_word) == pytest.approx(
        (2 ** bits(train, []), bits(train, ["</s>"]))
    )
    assert (oracle.bits_per_word, ngram.oracle_distance) == pytest.approx(
        (floor, (bits(train, ["</s>"]) - floor) * count / len(test))
    )
    curve = frames["curves"].query("order == 'RRLRRL' and comp == 'R'")
    [halfway] = curve.query("stage == 0.5").perplexity
    assert halfway == pytest.approx(2 ** bits(train[: round(len(train) / 2)], []))


def journal_lines(folder):
    journal = folder / "results.jsonl"
    return journal.read_text().count("\n") if journal.exists() else 0


# This is the command `synlm`, but it is killed as soon as it has stored seven results or more.
KILLED_COMMAND = """
import os, signal
from hf_synlm.cli.main import main
from hf_synlm.studies.folder import RunFolder

def add_and_die(folder, entries, add=RunFolder.add):
    add(folder, entries)
    if len(folder.entries) >= 7:
        os.kill(os.getpid(), signal.SIGKILL)

RunFolder.add = add_and_die
main()
"""


def test_a_killed_run_does_only_what_is_missing_and_any_jobs_give_the_same_files(
    synlm, tmp_path, monkeypatch, no_figures
):
    study = split("wordorder --grammar sixorders --sentences 50 --folds 0,1")
    study += ["--models", "3gram,4gram-lc"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    subprocess.run([sys.executable, "-c", KILLED_COMMAND, *study, "--out", killed, "--jobs", "2"])
    done = journal_lines(killed)
    assert 7 <= done < 24
    with (killed / "results.jsonl").open("a") as journal:
        journal.write('{"key": ["3gram", 1, "OS')
    ran, work = [], WordOrderStudy.work

    def watched(self, job, device):
        ran.extend(job.keys)
        return work(self, job, device)

    monkeypatch.setattr(WordOrderStudy, "work", watched)
    synlm(*study, "--out", killed, "--jobs", 1)
    assert len(ran) == 24 - done
    synlm(*study, "--out", whole, "--jobs", 1)
    assert files(killed) == files(whole)


def test_models_and_folds_can_be_added_but_settings_not_mixed(synlm, tmp_path, no_report):
    study = ["wordorder", "--out", tmp_path]
    synlm(*study, *SMALL, "--models", "3gram")
    before = files(tmp_path)
    assert "tokenizer was bpe, is now word" in synlm.refuses(*study, *SMALL, "--tokenizer", "word")
    assert "study was wordorder, is now memory" in synlm.refuses("memory", "--out", tmp_path)
    assert files(tmp_path) == before
    synlm(*study, *TWO_ORDERS, "--models", "4GRAM-td", "--folds", "0,3", "--jobs", 1)
    runs = load_run(tmp_path)["perplexities"].groupby("model").size()
    assert runs.to_dict() == {"3gram": 4, "4gram-td": 8}


def test_a_second_run_in_the_same_folder_is_refused(synlm, tmp_path):
    with RunFolder(tmp_path).locked():
        assert "another run" in synlm.refuses("wordorder", "--out", tmp_path, *SMALL)
    assert files(tmp_path) == {}


@pytest.mark.parametrize("writes_left", [1, 4, 8])
def test_a_full_disk_damages_nothing(synlm, tmp_path, monkeypatch, writes_left):
    flags, budget = [*SMALL, "--models", "3gram"], iter(range(writes_left))

    def half_written(descriptor):
        if next(budget, None) is None:
            os.ftruncate(descriptor, max(0, os.fstat(descriptor).st_size - 9))
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patched:
        patched.setattr(os, "fsync", half_written)
        result = synlm.run("wordorder", "--out", tmp_path / "full", *flags)
    assert result.status == 1
    message = result.err.splitlines()[-1]
    assert re.fullmatch(r"synlm: .*full/[\w.]+: No space left on device", message)
    for name in ("full", "whole"):
        synlm("wordorder", "--out", tmp_path / name, *flags)
    assert files(tmp_path / "full") == files(tmp_path / "whole")


def test_a_dry_run_summarises_what_is_missing_and_writes_nothing(synlm, tmp_path, no_report):
    study = ["wordorder", "--out", tmp_path, *SMALL]
    synlm(*study, "--models", "3gram")
    before = files(tmp_path)
    printed = synlm(*study, *TINY_MODELS, "--models", "3gram,oracle,srnng-lc", "--dry-run")
    [oracle] = [line for line in printed.splitlines() if "oracle" in line]
    assert oracle.split()[:3] == ["oracle", "4", "4"]
    assert "3gram" not in printed
    assert printed.splitlines()[-2].split()[:3] == ["all", "5", "8"]
    assert files(tmp_path) == before


def test_every_neural_family_is_a_row_and_saves_its_members(
    synlm, tmp_path, write, short_checks, no_figures
):
    study = ["wordorder", "--out", tmp_path, "--grammar", "sixorders", "--orders", "SOV,VSO"]
    study += ["--sentences", 40, "--folds", 0, "--jobs", 1]
    flags = ["--models", "transformer-td,lstm,srn-bu,rnng-td,srnng-lc,3gram", *TINY_MODELS]
    synlm(*study, *flags, "--save-models", "--curve", 0.5, "--pairs", 1)
    frames = load_run(tmp_path)
    runs = frames["perplexities"].set_index(["order", "model"]).loc["VSO"]
    rows = "transformer-td lstm srn-bu rnng-td rnng-td-joint srnng-lc srnng-lc-joint 3gram"
    assert list(runs.index) == rows.split()
    assert np.isfinite(runs.perplexity).all()
    assert runs.loc["rnng-td", ["bracket_f1", "search_error"]].between(0, 100).all()
    assert set(frames["pairs"].model) == set(frames["curves"].model) == set(runs.index)

    test = Corpus(Fold(load_grammar("sixorders"), sentences=40), "VSO", "-").test.first(3)
    text = write("s.txt", "\n".join(test.texts()))
    saved = ["--model", tmp_path / "models/rnng-td/fold0/VSO"]
    printed = synlm("surprisal", text, *saved, "--beam-size", 5, "--word-beam-size", 2)
    bits = sum(float(line.split("\t")[3]) for line in printed.splitlines()[1:])
    bits_per_word = bits / len(test.sentences.tokens)
    assert bits_per_word == pytest.approx(runs.bits_per_word["rnng-td"], rel=1e-5)
    assert len(list(tmp_path.glob("models/*/fold0/*/model.safetensors"))) == 12
    refusal = synlm.refuses(*study, "--models", "lstm", "--epochs", 2)
    assert "lstm: epochs was 1, is now 2" in refusal


def test_neural_results_are_identical_for_any_jobs(synlm, tmp_path, monkeypatch, no_figures):
    """A worker gets the jobs in the other order. A second one would only import torch again."""
    pool, run_locally = executors.worker_pool, executors.run_locally

    def backwards_in_a_pool(study, jobs, devices):
        return run_locally(study, jobs if len(devices) == 1 else jobs[::-1], devices)

    monkeypatch.setattr(executors, "worker_pool", lambda count, **options: pool(1, **options))
    monkeypatch.setattr(runner, "run_locally", backwards_in_a_pool)
    flags = ["--config", ROOT / "configs/stock.yaml", "--models", "gpt2,llama-lc,srn"]
    flags += split("--sentences 10 --orders LLLLLL,RRLRRL --folds 0 --comp L --epochs 1")
    for jobs in (1, 2):
        synlm("wordorder", "--out", tmp_path / str(jobs), *flags, "--jobs", jobs)
    assert files(tmp_path / "1") == files(tmp_path / "2")
    settings = json.loads((tmp_path / "1/run.json").read_text())["model_settings"]
    assert settings["gpt2"]["architecture"]["n_embd"] == 128


def test_a_group_shrinks_when_memory_runs_out(
    synlm, tmp_path, monkeypatch, short_checks, no_report
):
    flags = [*SMALL, "--models", "srn", "--epochs", 1]
    flags += ["--set", "architectures.srn={hidden_size: 8, embedding_size: 8}"]
    synlm("wordorder", "--out", tmp_path / "roomy", *flags)
    sizes, start = [], NeuralLearner.fit

    def fit_two_at_most(self, work):
        sizes.append(len(work.corpora))
        if len(work.corpora) > 2:
            raise torch.OutOfMemoryError
        return start(self, work)

    monkeypatch.setattr(NeuralLearner, "fit", fit_two_at_most)
    synlm("wordorder", "--out", tmp_path / "cramped", *flags)
    assert sizes == [4, 2, 2]
    roomy, cramped = (load_run(tmp_path / name)["perplexities"] for name in ("roomy", "cramped"))
    np.testing.assert_allclose(roomy.perplexity, cramped.perplexity, rtol=1e-6)


def test_a_diverged_run_is_flagged_and_the_other_rows_are_scored(synlm, tmp_path, write):
    plugin = write("broken.py", """
import hf_synlm
def fit(train):
    return lambda words: float("nan") if train[0][-1] == "sub" else 9 * len(words) + len(words[0])
hf_synlm.register_model("broken", fit)
""")  # fmt: skip
    flags = split("--grammar sixorders --sentences 50 --folds 0 --jobs 1")
    flags += ["--plugins", plugin, "--models", "broken,1gram,2gram"]
    printed = synlm("wordorder", "--out", tmp_path / "run", *flags)
    assert "broken †" in printed
    assert "broken has diverged runs" in printed and "left out" in printed
    assert "1gram has no scores: the values of fold 0 are constant" in printed
    assert set(load_run(tmp_path / "run")["scores"].model) == {"2gram", "broken"}


def test_a_config_as_people_save_it_and_flags_win(synlm, tmp_path, write):
    config = write(
        "c.yaml",
        "\ufeff# mine\r\n\r\nModels: [3gram]\r\nOrders: llllll\r\nsentences: "
        "70\r\nFolds: 0\r\nTokenizer: Word\r\nmax-train-length: 3\r\n",
    )
    flags = ["--config", config, "--sentences", 50, "--jobs", 1]
    synlm("wordorder", "--out", tmp_path / "run", *flags)
    [command] = json.loads((tmp_path / "run/run.json").read_text())["commands"]
    assert "--tokenizer word --sentences 50 --max-train-length 3" in command
    synlm(*command.split()[1:], "--out", tmp_path / "again", "--jobs", 1)
    assert files(tmp_path / "again") == files(tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "models", "training"),
    [
        ("ngrams", 13, "converging"),
        ("paper", 20, "paper"),
        ("acl", 6, "paper"),
        ("matched", 19, "converging"),
        ("trial", 20, "converging"),
        ("stock", 2, "converging"),
        ("generalisation", 12, "converging"),
    ],
)
def test_the_shipped_configs_are_valid(name, models, training, tmp_path, monkeypatch):
    on_the_hub = SimpleNamespace(commit="0" * 40)  # LLaMA 2 is gated
    monkeypatch.setattr("hf_synlm.models.pretrained.learner.locate", lambda name: on_the_hub)
    study = Runner(WordOrderStudy, tmp_path, name, {}).study
    assert (len(study.model_settings), study.config.training) == (models, training)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--orders", "LLL"], "unknown order 'LLL'"),
        (["--models", "3grams"], "unknown model '3grams'"),
        (["--models", "rnng-bu"], "top-down or left-corner"),
        (["--grammar", "absent.gr"], "absent.gr: no such file"),
        (["--config", "absent.yaml"], "absent.yaml: cannot be read"),
        (["--set", "epoch=3"], "unknown setting 'epoch'"),
        (["--models", "lstm", "--set", "architectures.lstm.hiden_size=3"], "no field 'hiden_size'"),
        (["--models", "lstm", "--device", "tpu"], "unknown device"),
        (["--folds", "one"], "folds.0"),
    ],
)
def test_wrong_settings_get_one_message_and_write_nothing(synlm, tmp_path, flags, cause):
    assert cause in synlm.refuses("wordorder", "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()


def test_rows_of_different_comps_are_marked(synlm, tmp_path, no_figures):
    study = ["wordorder", "--out", tmp_path, "--sentences", 20, "--folds", 0, "--jobs", 1]
    synlm(*study, "--models", "3gram", "--comp", "L")
    printed = synlm(*study, "--models", "4gram")
    assert "(3gram: fold 0, comp L; 4gram: fold 0, comp L and R)" in printed
    assert "different comps" in synlm.refuses("compare", tmp_path, "3gram", "4gram")


def test_a_grammar_without_switches_is_told_why_it_has_no_scores(synlm, write, tmp_path):
    grammar = write("g.gr", "1\tROOT\ta b\n1\tROOT\tb\n")
    flags = ["--models", "3gram,oracle", "--sentences", 50, "--jobs", 1]
    printed = synlm("wordorder", "--grammar", grammar, *flags, "--out", tmp_path / "run")
    assert "the grammar has no switches" in printed and "diverged" not in printed


def test_the_search_script_samples_the_words_that_a_run_was_trained_on():
    fold_of = runpy.run_path(ROOT / "run_scripts/search_limit.py")["fold_of"]
    config = {"grammar": "nounphrase", "lexicon_seed": "fold", "sentences": 10, "seed": 1}
    config |= {"tokenizer": "bpe", "max_train_length": None}
    description = {"config": config, "grammar_digest": load_grammar("nounphrase").digest}
    folder = SimpleNamespace(path="run", description=description)
    assert fold_of(folder, 2).grammar.words == load_grammar("nounphrase", lexicon_seed=3).words
    description["grammar_digest"] = "that of a treebank, or of the file before it changed"
    with pytest.raises(InputError, match="not those of the grammar nounphrase"):
        fold_of(folder, 2)
