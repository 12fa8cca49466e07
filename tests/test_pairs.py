import json
import math

import nltk
import pytest
from references import DictionaryKneserNey

from hf_synlm import load_grammar, load_run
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
    assert {f"switch {switch.name}" for switch in corpus.fold.grammar.switches} | {
        "agreement 3-4"
    } <= set(pairs.conditions)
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
rules: ["S -> NP_{x} VP_{x}", "NP_{x} -> the Noun_{x}", "VP_{x} -> Verb_{x}", "VP_{x} -> often VP_{x}"]
words: {Noun_S: [cat], Noun_P: [cats], Verb_S: [naps], Verb_P: [nap]}
""")  # fmt: skip
    pairs = minimal_pairs(Corpus(Fold(load_grammar(grammar), sentences=500), "default", "-"), 3)
    between = {"0": [0], "1": [1], "2": [2], "3-4": [3, 4], "5-8": [5, 6, 7, 8]}
    assert len(pairs.conditions) >= 12
    for condition, words in zip(pairs.conditions, pairs.sentences.word_lists(), strict=False):
        assert words.count("often") in between[condition.split()[1]]


def test_accuracy_in_a_study(synlm, tmp_path):
    flags = [
        "--sentences",
        1_000,
        "--folds",
        0,
        "--orders",
        "LRRRRL",
        "--comp",
        "R",
        "--tokenizer",
        "word",
    ]
    synlm(
        "wordorder",
        "--out",
        tmp_path,
        "--models",
        "2gram,oracle",
        "--pairs",
        10,
        "--jobs",
        1,
        *flags,
    )
    accuracy = load_run(tmp_path)["pairs"].set_index(["model", "condition"]).accuracy
    assert (accuracy["oracle"] == 1).all()
    corpus = Corpus(Fold(load_grammar(), sentences=1_000), "LRRRRL", "R")
    model, pairs = DictionaryKneserNey(corpus.train.word_lists(), 2), minimal_pairs(corpus, 10)
    scores = [
        round(
            sum(
                math.log(model.probability(words[:place], word))
                for place, word in enumerate([*words, "</s>"])
            ),
            8,
        )
        for words in pairs.sentences.word_lists()
    ]
    for name, found in accuracy["2gram"].items():
        compared = [
            (scores[row], scores[row + len(pairs.conditions)])
            for row, own in enumerate(pairs.conditions)
            if own == name
        ]
        assert found == pytest.approx(
            sum((good > bad) + (good == bad) / 2 for good, bad in compared) / len(compared)
        )


def test_pairs_are_exported_in_blimps_format(synlm, tmp_path):
    flags = [
        "--format",
        "blimp",
        "--orders",
        "LRRRRL",
        "--sentences",
        1_000,
        "--pairs",
        3,
        "--out",
        tmp_path,
    ]
    synlm("export", "wordorder", *flags)
    pairs = minimal_pairs(Corpus(Fold(load_grammar(), sentences=1_000), "LRRRRL", "R"), 3)
    texts = pairs.sentences.texts()
    for condition, name in (("agreement 1", "agreement_1"), ("switch VP", "switch_VP")):
        rows = [
            json.loads(line)
            for line in (tmp_path / f"LRRRRL/{name}.jsonl").read_text().splitlines()
        ]
        places = [place for place, own in enumerate(pairs.conditions) if own == condition]
        assert [
            (row["sentence_good"], row["sentence_bad"], row["UID"], row["pairID"]) for row in rows
        ] == [
            (texts[place], texts[place + len(texts) // 2], f"LRRRRL_{name}", str(rank))
            for rank, place in enumerate(places)
        ]
        assert [row["lexically_identical"] for row in rows] == [name == "switch_VP"] * 3
    assert "need a true grammar" in synlm.refuses("export", "memory", *flags[:2], *flags[4:])
