import json
import math
import shlex

import nltk
import pytest
from references import DictionaryKneserNey
from test_roles import CATS

from hf_synlm import InputWarning, export, load_grammar, load_run, sample
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.pairs import minimal_pairs


def recogniser(grammar):
    rules = [
        nltk.Production(
            nltk.Nonterminal(rule.left),
            [nltk.Nonterminal(item) if isinstance(item, str) else item.text for item in rule.right],
        )
        for rule in grammar.rules
    ]
    start = nltk.Nonterminal(grammar.start)
    parser = nltk.LeftCornerChartParser(nltk.CFG(start, rules))
    return lambda words: any(
        parser.chart_parse(words).select(start=0, end=len(words), lhs=start, is_complete=True)
    )


@pytest.mark.parametrize(
    ("name", "order", "comp"),
    [("wordorder", "LLLLLL", "L"), ("wordorder", "RLRRLR", "R"), ("sixorders", "VOS", "-")],
)
def test_nltk_accepts_the_good_and_rejects_the_bad_string(name, order, comp):
    corpus = Corpus(Fold(load_grammar(name), sentences=2_000), order, comp)
    pairs, accepts = minimal_pairs(corpus, 4), recogniser(corpus.grammar)
    sentences, count = pairs.sentences.word_lists(), len(pairs.conditions)
    switches = {f"switch {switch.name}" for switch in corpus.fold.grammar.switches}
    assert switches | {"agreement 3-4"} <= set(pairs.conditions)
    for condition, good, bad in zip(
        pairs.conditions, sentences[:count], sentences[count:], strict=True
    ):
        assert accepts(good)
        assert not accepts(bad)
        if condition.startswith("switch"):
            assert sorted(good) == sorted(bad)
        else:
            [(verb, other)] = [pair for pair in zip(good, bad, strict=True) if pair[0] != pair[1]]
            assert max(verb, other, key=len).startswith(min(verb, other, key=len))


def test_distance_is_the_words_between_subject_and_verb(write):
    grammar = write("g.yaml", """
variables: {x: [S, P]}
rules:
  - S -> NP_{x} VP_{x}
  - NP_{x} -> the Noun_{x}
  - VP_{x} -> Verb_{x}
  - VP_{x} -> often VP_{x}
words: {Verb_S: [naps], Verb_P: [nap]}
pseudowords: {noun: {stems: 200, forms: {Noun_S: "", Noun_P: s}}}
""")  # fmt: skip
    pairs = minimal_pairs(Corpus(Fold(load_grammar(grammar), sentences=500), "default", "-"), 3)
    between = {"0": [0], "1": [1], "2": [2], "3-4": [3, 4], "5-8": [5, 6, 7, 8]}
    assert len(pairs.conditions) >= 12
    for condition, words in zip(pairs.conditions, pairs.sentences.word_lists(), strict=False):
        assert words.count("often") in between[condition.split()[1]]


def test_accuracy_in_a_study(synlm, tmp_path):
    flags = shlex.split("--sentences 1000 --folds 0 --orders LRRRRL --comp R --tokenizer word")
    flags += shlex.split("--models 2gram,oracle --pairs 10 --jobs 1")
    synlm("wordorder", "--out", tmp_path, *flags)
    accuracy = load_run(tmp_path)["pairs"].set_index(["model", "condition"]).accuracy
    assert (accuracy["oracle"] == 1).all()
    corpus = Corpus(Fold(load_grammar(), sentences=1_000), "LRRRRL", "R")
    model, pairs = DictionaryKneserNey(corpus.train.word_lists(), 2), minimal_pairs(corpus, 10)
    scores = []
    for words in pairs.sentences.word_lists():
        steps = [(words[:place], word) for place, word in enumerate([*words, "</s>"])]
        scores.append(round(sum(math.log(model.probability(*step)) for step in steps), 8))
    for name, found in accuracy["2gram"].items():
        compared = [
            (scores[row], scores[row + len(pairs.conditions)])
            for row, own in enumerate(pairs.conditions)
            if own == name
        ]
        expected = sum((good > bad) + (good == bad) / 2 for good, bad in compared) / len(compared)
        assert found == pytest.approx(expected)


def test_pairs_are_exported_in_blimps_format(synlm, tmp_path):
    flags = shlex.split("--format blimp --orders LRRRRL --sentences 1000 --pairs 3")
    flags += ["--out", tmp_path]
    synlm("export", "wordorder", *flags)
    pairs = minimal_pairs(Corpus(Fold(load_grammar(), sentences=1_000), "LRRRRL", "R"), 3)
    texts = pairs.sentences.texts()
    for condition, name in (("agreement 1", "agreement_1"), ("switch VP", "switch_VP")):
        lines = (tmp_path / f"LRRRRL/{name}.jsonl").read_text().splitlines()
        rows = [json.loads(line) for line in lines]
        places = [place for place, own in enumerate(pairs.conditions) if own == condition]
        assert [
            (row["sentence_good"], row["sentence_bad"], row["UID"], row["pairID"]) for row in rows
        ] == [
            (texts[place], texts[place + len(texts) // 2], f"LRRRRL_{name}", str(rank))
            for rank, place in enumerate(places)
        ]
        assert [row["lexically_identical"] for row in rows] == [name == "switch_VP"] * 3
    assert "need a true grammar" in synlm.refuses("export", "memory", *flags[:2], *flags[4:])


LOOKUP = """
import hf_synlm

def fit(train):
    seen = set(map(tuple, train))
    return lambda words: 500.0 if tuple(words) in seen else 600.0

hf_synlm.register_model("lookup", fit)
"""


@pytest.mark.usefixtures("no_figures")
def test_a_model_that_looks_sentences_up_is_at_chance(synlm, write, tmp_path):
    flags = ["--grammar", "roles", "--orders", "SOV-none-RelN-Post", "--sentences", 1_500]
    flags += ["--models", "lookup,2gram-lc", "--plugins", write("lookup.py", LOOKUP)]
    printed = synlm(
        "wordorder", *flags, "--folds", 0, "--pairs", 30, "--jobs", 1, "--out", tmp_path
    )
    pairs = load_run(tmp_path)["pairs"].query("model == 'lookup' and pairs > 0")
    pairs = pairs.set_index("condition")
    assert pairs.loc["agreement 0", "pairs"] == 30
    assert (pairs["accuracy"] == 0.5).all()
    fewest = pairs["pairs"].idxmin()
    assert f"{fewest} has {pairs.loc[fewest, 'pairs']}" in printed
    assert "Action models (2gram-lc) are given both trees" in (tmp_path / "report.html").read_text()


def test_exported_pairs_are_unseen_and_all_different(tmp_path):
    language = {"grammar": "roles", "orders": "SVO-none-NRel-Prep", "sentences": 2_000}
    with pytest.warns(InputWarning, match=r"fewer than 150 minimal pairs.* agreement 2 has \d+"):
        export("wordorder", out=tmp_path, format="blimp", pairs=150, **language)
    texts = sample(n=2_000, grammar="roles", order=language["orders"])
    train, held_out = set(texts[:1_600]), set(texts[1_600:])
    assert train & held_out
    files = list(tmp_path.glob("*/*.jsonl"))
    assert len(files) > 3
    for file in files:
        good = [json.loads(line)["sentence_good"] for line in file.read_text().splitlines()]
        assert len(set(good)) == len(good)
        assert set(good) <= held_out - train


def test_a_grammar_whose_sentences_are_all_seen_has_no_pairs(synlm, write, tmp_path):
    flags = ["--grammar", write("cats.yaml", CATS), "--orders", "SOV-case", "--sentences", 500]
    flags += ["--out", tmp_path / "out", "--pairs", 5]
    refusal = synlm.refuses("export", "wordorder", *flags, "--format", "blimp")
    assert "not in the training set" in refusal
    printed = synlm("wordorder", *flags, "--models", "2gram", "--folds", 0, "--jobs", 1)
    assert "switch Clause has 0" in printed
