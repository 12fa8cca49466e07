"""What a command does with no flag, and that the paper's settings undo it."""

import json
import shutil
from shlex import split

import numpy as np
import pytest
from conftest import ROOT

from hf_synlm import InputError, Method, load_grammar, run_study
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.models.pretrained.fewshot import FewShotModel
from hf_synlm.studies.folder import RunFolder

pytestmark = [
    pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning"),
    pytest.mark.usefixtures("no_report", "short_checks"),
]
SMALL = {"sentences": 60, "folds": 0, "orders": "LLLLLL", "comp": "L", "jobs": 1}
SRNNG = {"models": "srnng-td", "epochs": 1, "architectures": {"srnng": {"hidden_size": 7}}}


@pytest.fixture
def short_sentences(write):
    """Settings for a corpus of a few words a sentence, on which a parser's updates are quick.

    Its noun phrases branch to the left, so a top-down beam of one must guess their depth.
    """
    rules = ["ROOT\tS", "S\tNP V", "NP\tN", "NP\tNP N", "N\tcats", "N\tdogs", "V\tsleep"]
    grammar = write("short.gr", "".join(f"1\t{rule}\n" for rule in rules))
    return {"grammar": grammar, "sentences": 40, "folds": 0, "jobs": 1}


def test_the_default_lexicon_gives_the_published_word_trigram(tmp_path):
    """The published local score is 17.5. Without class endings it is near 6."""
    tables = run_study("wordorder", tmp_path, models="3gram", folds=0, jobs=1)
    scores = tables["paper_scores"].set_index("metric")["mean"]
    assert [scores["global"], scores["local"]] == pytest.approx([8.8, 17.5], abs=3)
    assert scores["local"] == pytest.approx(18.1, abs=0.05)
    assert tables["scores"].set_index("metric")["mean"]["local"] == pytest.approx(28.8, abs=0.05)


def searched(folder, **settings):
    """The search's row by default, with guides and without."""
    narrow = SRNNG | {"beam": {"size": 1, "word_size": 1}}
    narrow |= {"rnng_recipe": {"learning_rate": 0.05, "batch_size": 32}} | settings
    return [
        run_study("wordorder", folder / str(guide), guide=guide, **narrow)["perplexities"].iloc[0]
        for guide in (None, True, False)
    ]


def test_a_studys_search_is_guided_and_the_papers_is_not(tmp_path, short_sentences):
    # The model must learn enough to prefer the gold trees to those that its beam finds.
    learning = {"sentences": 100, "epochs": 2, "rnng_recipe": {"learning_rate": 0.3}}
    usual, guided, plain = searched(tmp_path, **short_sentences | learning)
    assert usual.bits_per_word == guided.bits_per_word < plain.bits_per_word
    assert usual.bracket_f1 == plain.bracket_f1  # the gold tree is no parse of the model's

    paper = {"config": "paper", "tokenizer": "bpe", "search_sentences": 1}
    run_study("wordorder", tmp_path / "paper", **paper, **SRNNG, **short_sentences)
    stored = RunFolder(tmp_path / "paper").description
    search = stored["model_settings"]["srnng-td"]
    assert search["guide"] is False
    assert (search["beam"]["size"], search["beam"]["word_size"]) == (100, 10)
    assert stored["settings"]["training_seed"] == 1
    assert stored["config"]["keep_diverged"] is True
    assert stored["config"]["fewshot"]["prompts"] == 1


def test_a_treebanks_search_is_guided_by_its_own_trees(tmp_path):
    bank = ROOT / "tests/samples/format2/treebank/bank.conllu"
    corpus = {"treebank": bank, "folds": 0, "orders": "LLLLL", "comp": "L", "jobs": 1}
    usual, guided, plain = searched(tmp_path, **corpus)
    assert usual.bits_per_word == guided.bits_per_word < plain.bits_per_word


def test_an_older_folder_grows_on_its_own_grammar_seed_and_search(tmp_path):
    folder = shutil.copytree(ROOT / "tests/samples/format1/runs/every_family", tmp_path / "run")
    more = {"models": "tg-td", "epochs": 1, "search_sentences": 1}
    more["architectures"] = {"tg": {"hidden_size": 8}}
    run_study("wordorder", folder, folds=1, orders="LRLLRL", comp="R", jobs=1, **more)
    stored = json.loads((folder / "run.json").read_text())
    assert stored["settings"]["grammar_digest"] == load_grammar("unmarked").digest
    assert (stored["format_version"], stored["settings"]["training_seed"]) == (4, 1)
    added = stored["model_settings"]["tg-td"]
    assert (added["guide"], added["beam"]["size"]) == (False, 5)
    assert stored["config"]["keep_diverged"] is True
    with pytest.raises(InputError, match=r"made with other settings.*on grammar unmarked"):
        run_study("wordorder", folder, models="2gram", grammar="wordorder")
    with pytest.raises(InputError, match="training_seed was 1, is now corpus"):
        run_study("wordorder", folder, models="2gram", training_seed="corpus")


def test_five_prompts_are_dealt_over_the_test_sentences(checkpoints, tmp_path):
    folder = checkpoints("llama")
    model, tokenizer, _ = load_checkpoint(str(folder))
    settings = SMALL | {"models": f"fewshot:{folder}", "fewshot": {"shots": 1}}
    found = run_study("wordorder", tmp_path, **settings)["perplexities"]
    corpus = Corpus(Fold(load_grammar(), sentences=60), "LLLLLL", "L")
    train, test = corpus.train.texts(), corpus.test.texts()
    prompted = [FewShotModel("", model, tokenizer, [[shot]]) for shot in train[:5]]
    nats = sum(
        prompted[row % 5].score([text], Method(word_ends=False)).total_nats
        for row, text in enumerate(test)
    )
    bits_per_word = nats / np.log(2) / len(corpus.test.sentences.tokens)
    assert found.bits_per_word[0] == pytest.approx(bits_per_word, rel=1e-5)


def test_the_papers_batch_suits_a_small_corpus(synlm, write, tmp_path, short_sentences):
    sample = synlm("sample", "--grammar", short_sentences["grammar"], "-n", 90, "--as", "tree")
    flags = ["--train_file", write("a.trees", sample), "--do_train", "--use_cpu"]
    flags += split("--model_type srnng-td --config_overrides hidden_size=7")
    flags += split("--num_train_epochs 1 --training paper")
    synlm("train", *flags, "--output_dir", tmp_path / "model")
    assert json.loads((tmp_path / "model/trainer_state.json").read_text())["global_step"] == 30

    def loss(name, **recipe):
        settings = SRNNG | short_sentences | {"training": "paper", "search_sentences": 1}
        tables = run_study("wordorder", tmp_path / name, rnng_recipe=recipe, **settings)
        return tables["perplexities"].validation_loss[0]

    assert loss("default") == loss("one", batch_size=1) < loss("paper", batch_size=512)
