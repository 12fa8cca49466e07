"""A checkpoint prepares typed text as its source prepared the training text."""

import json
from pathlib import Path

import pytest
from treebanks import conllu

from hf_synlm import InputError, surprisal
from hf_synlm.data.preparation import Preparation, split_word

TYPED, AS_IN_TRAINING = "The city grew, they said.", "the city grew they said"
TRAIN = ["train", "--do_train", "--output_dir", "model", "--model_type"]
OF_THE_TREEBANK = [
    "--dataset_name", "hf_synlm/wordorder", "--dataset_config_name", "attested",
    "--dataset_options", "treebank=bank.conllu",
]  # fmt: skip
pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")


@pytest.fixture(autouse=True)
def treebank(write, datasets_cache):
    """Every third sentence has a comma as a conjunction, which therefore stays a word."""
    sentences = []
    for number in range(60):
        comma = ", CCONJ 3 cc" if number % 3 == 0 else ", PUNCT 3 punct"
        words = ["The DET 2 det", "city NOUN 3 nsubj", "grew VERB 6 ccomp", comma]
        words += ["they PRON 6 nsubj", "said VERB 0 root"]
        words += [f"n{number} NUM 6 obl", ". PUNCT 6 punct"]
        sentences.append(conllu(*words))
    write("bank.conllu", "".join(sentences))


@pytest.mark.parametrize(
    ("typed", "tokens"),
    [
        ('She said,"Hi there"', "She said , “ Hi there ”"),
        ('"Hi there,"she said', "“ Hi there , ” she said"),
        ('"Hi,"she said', "“ Hi , ” she said"),
        ('"yes","no"', "“ yes ” , “ no ”"),
    ],
)
def test_a_quote_between_a_mark_and_a_letter_opens_unless_one_is_open(typed, tokens):
    found = []
    for word in typed.split():
        is_quoted = found.count("“") > found.count("”")
        found += split_word(word, is_last=False, is_quoted=is_quoted, clitics=True, full_stops=True)
    assert found == tokens.split()


def bits(text, model, **flags):
    return surprisal([text], model, by="sentence", **flags).surprisal.item()


@pytest.mark.parametrize(
    "commands",
    [
        [[*TRAIN, "3gram", *OF_THE_TREEBANK]],
        [[*TRAIN, "windowed", *OF_THE_TREEBANK]],
        [
            ["export", "wordorder", "--treebank", "bank.conllu", "--orders", "attested"],
            [*TRAIN, "3gram", "--dataset_name", "hub", "--dataset_config_name", "attested"],
        ],
        [
            ["export", "wordorder", "--treebank", "bank.conllu", "--format", "text"],
            [*TRAIN, "3gram", "--train_file", "hub/attested/train.txt"],
        ],
    ],
    ids=["dataset", "windowed", "export", "text export"],
)
def test_a_treebanks_model_drops_punctuation_though_some_marks_are_words(synlm, commands):
    for command in commands:
        synlm(*command, *(["--out", "hub"] if command[0] == "export" else []))
    assert bits(TYPED, "model") == pytest.approx(bits(AS_IN_TRAINING, "model"))
    assert bits(TYPED, "model") < bits(TYPED, "model", drop_punctuation=False)


def test_a_studys_checkpoint_records_what_its_source_says(synlm):
    study = ["wordorder", "--treebank", "bank.conllu", "--orders", "LRRLR", "--comp", "R"]
    synlm(*study, "--models", "3gram", "--folds", 0, "--save-models", "--jobs", 1, "--out", "run")
    config = json.loads(Path("run/models/3gram/fold0/LRRLR-R/config.json").read_text())
    assert config["synlm"]["preparation"]["drop_punctuation"] is True


def test_a_grammar_with_a_rare_comma_keeps_it(synlm, write):
    write("g.gr", "200\tROOT\tthe city grew they said\n1\tROOT\tthe city grew , they said\n")
    options = ["--dataset_options", "grammar=g.gr,sentences=2000"]
    synlm(*TRAIN, "3gram", "--dataset_name", "hf_synlm/wordorder", *options)
    assert bits("The city grew, they said", "model") > bits(AS_IN_TRAINING, "model") + 5


def test_text_that_does_not_show_whether_its_punctuation_was_dropped_leads_to_a_question(
    synlm, write
):
    write("few.txt", f"{AS_IN_TRAINING}\n" * 50 + "yes , no\n")
    synlm(*TRAIN, "3gram", "--train_file", "few.txt")
    with pytest.raises(InputError, match=r"very few punctuation marks.*give --drop-punctuation"):
        bits(TYPED, "model")
    assert bits(TYPED, "model", drop_punctuation=True) == bits(AS_IN_TRAINING, "model")


@pytest.mark.parametrize(
    ("text", "tokenize", "drops"),
    [
        ("no marks at all", True, True),
        ("Marks , apart .", True, False),
        ("Marks, attached.", False, False),
        ("我昨天看了一本书。", False, False),
        ("ሰላም ነው ።", True, False),
    ],
)
def test_a_text_shows_its_preparation_in_any_script(text, tokenize, drops):
    found = Preparation().completed_by(dict.fromkeys(text.split(), 1))
    assert (found.tokenize, found.drop_punctuation) == (tokenize, drops)
