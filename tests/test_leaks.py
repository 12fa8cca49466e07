"""No model may see what it is scored on, either ahead in its input or in its training set."""

import json

import pytest
from treebanks import conllu, owls, random_sentences, written

from hf_synlm import InputError, InputWarning, load_dataset, load_run, run_study
from hf_synlm.data.folds import Fold
from hf_synlm.data.sources.loading import open_source

ONE = {"grammar": "sixorders", "sentences": 200, "folds": 0, "orders": "SOV", "jobs": 1}
BERT = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
SEEING = {
    "bert": BERT,
    "roberta": BERT,
    "xlnet": {"d_model": 8, "n_layer": 1, "n_head": 1, "d_head": 8, "d_inner": 8},
}
LINES = [f"the owl number {number} sleeps here" for number in range(200)]
TRAIN_AND_EVALUATE = ["train", "--do_train", "--do_eval", "--model_type"]
pytestmark = pytest.mark.usefixtures("short_checks")


@pytest.mark.parametrize("model_type", SEEING)
def test_a_model_that_sees_ahead_is_refused_before_it_trains(model_type, synlm, write, tmp_path):
    fields = SEEING[model_type]
    mine = {"mine": {"model_type": model_type} | fields}
    with pytest.raises(InputError, match="mine attends in both directions"):
        run_study("wordorder", tmp_path / "run", models="mine", architectures=mine, **ONE)
    overrides = ",".join(f"{name}={value}" for name, value in fields.items())
    flags = ["--model_type", model_type, "--config_overrides", overrides, "--do_train", "--use_cpu"]
    flags += ["--train_file", write("text.txt", "\n".join(LINES))]
    assert "both directions" in synlm.refuses("train", *flags, "--output_dir", tmp_path / "model")
    assert not (tmp_path / "model/config.json").exists()


def test_the_same_model_as_a_decoder_is_taken(tmp_path):
    decoder = {"mine": {"model_type": "bert", "is_decoder": True} | BERT}
    found = run_study(
        "wordorder", tmp_path, models="mine,oracle", architectures=decoder, epochs=1, **ONE
    )
    assert found["perplexities"].set_index("model").oracle_distance["mine"] > 1


def test_a_row_under_the_oracle_is_an_error_and_the_oracle_itself_is_not(write, tmp_path):
    plugin = write("peek.py", """
import math, hf_synlm
oracle = hf_synlm.Oracle(hf_synlm.load_grammar("sixorders:SOV"))
def bits(words):
    return -oracle.sentence_log_probability(" ".join(words)) / math.log(2)
for name, share in (("true", 1), ("peek", 0.9)):
    cost = lambda words, share=share: share * bits(words)
    hf_synlm.register_model(name, lambda train, cost=cost: cost)
""")  # fmt: skip
    found = run_study("wordorder", tmp_path / "run", models="true,oracle", plugins=plugin, **ONE)
    bits = found["perplexities"].bits_per_word
    assert bits[0] == pytest.approx(bits[1])
    with pytest.raises(InputError, match=r"peek takes .* where the true grammar takes"):
        run_study("wordorder", tmp_path / "run", models="peek", plugins=plugin, **ONE)
    assert set(load_run(tmp_path / "run")["perplexities"].model) == {"true", "oracle"}


def test_a_corpus_that_is_mostly_copies_is_refused_by_every_reader(synlm, write, tmp_path):
    (tmp_path / "UD").mkdir()
    for name in ("dev.conllu", "dev (1).conllu"):
        write(f"UD/{name}", written(random_sentences(60)))
    text, out = write("text.txt", "\n".join(LINES * 2)), ["--out", tmp_path / "run"]
    trees = write("trees.mrg", "\n".join(f"(S {line})" for line in LINES * 2))
    for command in (
        ["wordorder", "--treebank", tmp_path / "UD", *out],
        ["impossible", text, *out],
        ["memory", "--treebank", trees, *out],
        ["export", "impossible", "--text", text, *out],
        [*TRAIN_AND_EVALUATE, "2gram", "--train_file", text, "--output_dir", tmp_path / "run"],
    ):
        assert "stand more than once" in synlm.refuses(*command)


def test_copies_of_held_out_sentences_leave_the_training_set_of_each_fold(write):
    thanks = conllu("thank VERB 0 root", "you PRON 1 obj")
    path = write("a.conllu", owls(100) + thanks * 50 + owls(3) + thanks * 47)
    with pytest.warns(
        InputWarning, match=r"6 training sentences .* removed.*by fold: 3, 0, 3, 0, 0"
    ):
        source = open_source("orders", treebank=path)
    for index in range(5):
        train, validation, test = (
            Fold(source, index).trees(split).texts() for split in ("train", "validation", "test")
        )
        assert set(train) & {*test, *validation} <= {"thank you"}
        assert (len(validation), len(test)) == (20, 20)
    assert "thank you" in train


def test_a_text_with_some_copies_scores_as_if_training_had_none(write, tmp_path, datasets_cache):
    """Fold 0 tests on the first ten lines of every hundred."""
    path = write("text.txt", "\n".join([*LINES[:150], *LINES[:7]]))
    with pytest.warns(InputWarning, match="training sentences of 5 or more words were removed"):
        train = load_dataset("impossible", "original", data_files=path, split="train")
    assert not set(train["text"]) & {*LINES[:10]}
    settings = {"models": "3gram", "folds": 0, "languages": "even-odd", "curve": 1, "jobs": 1}
    with pytest.warns(InputWarning, match="were removed"):
        found = run_study("impossible", tmp_path / "copies", text=path, **settings)
    without_copies = write("clean.txt", "\n".join(LINES[:150]))
    clean = run_study("impossible", tmp_path / "clean", text=without_copies, **settings)
    assert list(found["perplexities"].bits_per_word) == list(clean["perplexities"].bits_per_word)


def test_train_holds_out_no_copy_of_what_it_trains_on(synlm, write, tmp_path):
    def perplexity(name, lines):
        text = write(f"{name}.txt", "\n".join(lines))
        synlm(*TRAIN_AND_EVALUATE, "3gram", "--train_file", text, "--output_dir", tmp_path / name)
        return json.loads((tmp_path / name / "all_results.json").read_text())["perplexity"]

    assert perplexity("copies", LINES + LINES[:5]) == perplexity("clean", LINES)


def test_a_validation_file_of_training_sentences_is_refused_and_a_grammars_samples_are_not(
    synlm, write, tmp_path
):
    def command(train, validation):
        flags = ["--train_file", write("a.txt", "\n".join(train))]
        flags += ["--validation_file", write("b.txt", "\n".join(validation))]
        return [*TRAIN_AND_EVALUATE, "3gram", *flags, "--output_dir", tmp_path / "model"]

    assert "far more than by chance" in synlm.refuses(*command(LINES, LINES[:50]))
    synlm(*command(LINES[:20] * 10, LINES[:20]))
    assert "20 of the 20 validation sentences" in (tmp_path / "model/README.md").read_text()
