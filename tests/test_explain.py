"""Word surprisals, and the explanations that are made of them."""

import io
import shlex

import numpy as np
import pandas as pd
import pytest

from hf_synlm import (
    InputError,
    InputWarning,
    Oracle,
    explain,
    load_grammar,
    load_run,
    load_words,
    plot,
    run_study,
)
from hf_synlm.studies.wordorder.explanation import Explanation

pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
# A 2-gram can tell a noun from the word before it, but not from the one before that. Only R puts
# `of` in between.
TOY = """
variables: {n: [a, b, c, d]}
switches: {Link: {}, Mark: {}}
rules:
  - S -> Hint_{n} Rest_{n}
  - Rest_{n} -> Phrase_{n} Tail
  - Phrase_{n} -> Noun_{n} Of @Link
  - Noun_{n} -> noun{n}
  - Hint_{n} -> hint{n}
  - Tail -> Verb Mark @Mark
words: {Of: [of], Verb: [sleeps], Mark: [ne]}
"""
EVERY_KIND = (
    "3gram,3gram-bu,2gram-lc-marginal,oracle,srn,srn-td-marginal,srnng-td,srnng-td-marginal,"
    "tg-td-marginal,by-word"
)
BY_WORD = """import hf_synlm
hf_synlm.register_model('by-word', lambda train: lambda words: [*map(len, words), 1])
"""


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    root = tmp_path_factory.mktemp("toy")
    (root / "toy.yaml").write_text(TOY)
    (root / "common.csv").write_text("order,frequency\nLL,7\nLR,4\nRL,2\nRR,0\n")
    settings = {"grammar": root / "toy.yaml", "frequencies": root / "common.csv", "jobs": 1}
    settings |= {"tokenizer": "word", "sentences": 400, "folds": [0, 1], "words": True}
    run_study("wordorder", root / "run", models="2gram", **settings)
    return root / "run"


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    root = tmp_path_factory.mktemp("every_kind")
    (root / "plugin.py").write_text(BY_WORD)
    sizes = {
        "srn": {"hidden_size": 5},
        "srnng": {"hidden_size": 5},
        "tg": {"hidden_size": 8, "intermediate_size": 7},
    }
    run_study(
        "wordorder",
        root / "run",
        models=EVERY_KIND,
        plugins=root / "plugin.py",
        sentences=50,
        folds=0,
        epochs=1,
        orders="LLLLLL,RLRRRL",
        words=True,
        jobs=1,
        architectures=sizes,
        search_sentences=2,
        beam={"size": 4},
        recipe={"batch_size": 16},
        rnng_recipe={"batch_size": 64},
    )
    return root / "run"


@pytest.fixture(scope="module")
def runs(every_kind):
    return load_run(every_kind)["perplexities"]


def bits_per_word(words):
    return words.surprisal.sum() / (words.token != "</s>").sum()


def test_the_words_of_every_kind_of_model_sum_to_its_bits(every_kind, runs):
    assert runs.model.nunique() == 12
    for run in runs.query("comp == 'R'").itertuples():
        words = load_words(every_kind, run.model, run.order, run.comp)
        assert bits_per_word(words) == pytest.approx(run.bits_per_word, rel=1e-6)


@pytest.mark.usefixtures("no_figures")
def test_a_prompted_models_words_sum_to_its_bits(tiny_pretrained, tmp_path):
    for part in tiny_pretrained("distilbert/distilgpt2"):
        part.save_pretrained(tmp_path / "tiny")
    settings = {"sentences": 70, "folds": 0, "orders": "LLLLLL", "comp": "L", "words": True}
    settings |= {"models": f"fewshot:{tmp_path / 'tiny'}", "fewshot": {"shots": 2, "prompts": 2}}
    row = run_study("wordorder", tmp_path / "run", **settings)["perplexities"].iloc[0]
    words = load_words(tmp_path / "run", row.model, "LLLLLL")
    assert bits_per_word(words) == pytest.approx(row.bits_per_word, rel=1e-5)


def test_each_surprisal_stands_beside_its_own_word(every_kind):
    words = load_words(every_kind, "by-word", "rlrrrl", "r")
    assert words.surprisal.tolist() == [
        1 if token == "</s>" else len(token) for token in words.token
    ]
    oracle = Oracle(load_grammar().in_order("RLRRRL", "R"))
    for _, sentence in words.groupby("sentence_id"):
        assert sentence.token_id.tolist() == list(range(1, len(sentence) + 1))
        np.testing.assert_allclose(
            sentence.oracle, oracle.surprisals(sentence.token.tolist()[:-1]), atol=1e-5
        )


def test_a_word_can_be_followed_from_order_to_order(every_kind):
    one, other = (
        load_words(every_kind, "3gram", order).set_index("word_id")
        for order in ("LLLLLL", "RLRRRL")
    )
    assert one.index.is_unique
    assert one.token.tolist() != other.token.tolist()
    same = ["sentence_id", "token", "category", "parent", "depth"]
    pd.testing.assert_frame_equal(one[same], other.loc[one.index, same])


def test_a_words_place_in_its_tree(toy):
    sentence = load_words(toy, "2gram", "RL").query("sentence_id == 1")
    assert sentence[["category", "parent", "depth"]].to_numpy().tolist() == [
        ["Hint", "S", 1],
        ["Of", "PHRASE", 3],
        ["Noun", "PHRASE", 3],
        ["Verb", "TAIL", 3],
        ["Mark", "TAIL", 3],
        ["</s>", "</s>", 0],
    ]


@pytest.mark.parametrize("contrast", [["LL", "RL"], ["--switch", "link"]])
def test_the_one_harder_category_is_named(toy, contrast, synlm):
    parts = pd.read_csv(io.StringIO(synlm("explain", toy, *contrast, "--format", "csv")))
    assert parts.group[0] == "Noun"
    assert parts.difference[0] == pytest.approx(2, abs=0.1)  # one noun of four
    assert parts.difference[1:].abs().max() < 0.1
    assert parts.oracle_difference.abs().max() < 1e-6


@pytest.mark.parametrize("by", ["category", "parent", "depth", "position", "length"])
def test_the_parts_sum_to_the_difference(every_kind, runs, by):
    bits = runs.groupby(["model", "order"]).bits_per_sentence.mean()
    parts = explain(every_kind, "LLLLLL", "RLRRRL", model="3gram-bu", by=by)
    found = [parts.bits_a.sum(), parts.bits_b.sum()]
    assert found == pytest.approx(bits["3gram-bu"].tolist(), rel=1e-6)
    assert parts.difference.sum() == pytest.approx(bits["3gram-bu"].diff().iloc[1], abs=1e-6)
    expected = (bits["3gram-bu"] - bits["oracle"]).diff().iloc[1]
    assert parts.excess_difference.sum() == pytest.approx(expected, abs=1e-6)


def test_a_switch_outside_the_name_and_a_score_are_split_too(every_kind, runs, toy):
    bits = runs.query("model == '3gram'").groupby("comp").bits_per_sentence.mean()
    found = explain(every_kind, switch="Comp", model="3gram").difference.sum()
    assert found == pytest.approx(bits.R - bits.L, abs=1e-6)
    folds = load_run(toy)["perplexities"].groupby("fold").bits_per_sentence
    expected = np.mean([-100 * np.corrcoef(bits, [7, 4, 2, 0])[0, 1] for _, bits in folds])
    assert explain(toy, score="global").score.sum() == pytest.approx(expected, rel=1e-5)


def test_a_split_score_averages_over_a_switch_that_the_frequencies_lack(write, tmp_path):
    switches = (
        "{Link: {database: {L: {85A: 1}, R: {85A: 2}}}, Mark: {database: {L: {83A: 1}, "
        "R: {83A: 2}}}, Hint: {database: {L: {82A: 1}, R: {82A: 2}}}}"
    )
    grammar = TOY.replace("{Link: {}, Mark: {}}", switches)
    grammar = grammar.replace("Hint_{n} Rest_{n}", "Hint_{n} Rest_{n} @Hint")
    settings = {
        "grammar": write("g.yaml", grammar),
        "frequencies": write("wals.csv", "id,85A,83A\na,1,1\nb,1,1\nc,1,2\nd,2,2\n"),
        "tokenizer": "word",
        "jobs": 1,
    }
    run = tmp_path / "run"
    run_study("wordorder", run, models="2gram", sentences=100, folds=0, words=True, **settings)
    expected = load_run(run)["scores"].set_index("metric")["mean"]["global"]
    assert explain(run, score="global").score.sum() == pytest.approx(expected, rel=1e-4)


@pytest.mark.usefixtures("no_figures")
def test_a_switch_outside_the_name_can_follow_another(write, synlm, tmp_path):
    text = TOY.replace("Mark: {}}", "Mark: {}, Hint: {in_name: false, follows: Link}}")
    grammar = write("g.yaml", text.replace("Hint_{n} Rest_{n}", "Hint_{n} Rest_{n} @Hint"))
    common = write("common.csv", "order,frequency\nLL,7\nLR,4\nRL,2\nRR,0\n")
    flags = ["--grammar", grammar, "--frequencies", common]
    flags += shlex.split("--tokenizer word --sentences 400 --folds 0")
    flags += ["--models", "2gram", "--words", "--jobs", 1, "--out", tmp_path / "run"]
    planned = synlm.run("wordorder", *flags, "--dry-run").err
    assert "1 model on 8 languages" in planned
    assert "4 orders is the mean of 2 languages, which differ in Hint" in planned
    said = synlm.run("wordorder", *flags, "--comp", "follows").err
    assert said.startswith("This run trains 1 model on 4 languages")
    frames = load_run(tmp_path / "run")
    runs = frames["perplexities"].set_index("order")
    assert runs.comp.to_dict() == {"LL": "L", "LR": "L", "RL": "R", "RR": "R"}
    wanted = -100 * np.corrcoef(runs.bits_per_sentence, [7, 4, 2, 0])[0, 1]
    assert frames["scores"]["mean"][0] == pytest.approx(wanted)
    bits = runs.bits_per_sentence
    found = explain(tmp_path / "run", "LL", "RL").difference.sum()
    assert found == pytest.approx(bits.RL - bits.LL, abs=1e-6)
    across = (bits.RL + bits.RR - bits.LL - bits.LR) / 2
    found = explain(tmp_path / "run", switch="Link").difference.sum()
    assert found == pytest.approx(across, abs=1e-6)
    expected = -100 * np.corrcoef(bits, [7, 4, 2, 0])[0, 1]
    found = explain(tmp_path / "run", score="global").score.sum()
    assert found == pytest.approx(expected, rel=1e-5)


@pytest.mark.usefixtures("no_figures")
def test_a_split_score_leaves_out_a_fold_that_lacks_a_comp(write, tmp_path):
    text = TOY.replace("Mark: {}}", "Mark: {}, Hint: {in_name: false, follows: Link}}")
    grammar = write("g.yaml", text.replace("Hint_{n} Rest_{n}", "Hint_{n} Rest_{n} @Hint"))
    common = write("common.csv", "order,frequency\nLL,7\nLR,4\nRL,2\nRR,0\n")
    settings = {"grammar": grammar, "frequencies": common, "tokenizer": "word", "jobs": 1}
    settings |= {"models": "2gram", "sentences": 100, "words": True}
    run = tmp_path / "run"
    run_study("wordorder", run, folds=0, **settings)
    expected = explain(run, score="global")
    frames = run_study("wordorder", run, folds=1, comp="L", **settings)
    assert set(frames["perplexities"].fold) == {0, 1} and set(frames["fold_scores"].fold) == {0}
    pd.testing.assert_frame_equal(explain(run, score="global"), expected)


def test_the_figure_and_the_reports_section(toy, synlm, tmp_path):
    printed = synlm("explain", toy, "LL", "RL", "--plot", tmp_path / "parts.png")
    assert printed.splitlines()[-2].split()[:2] == ["all", "240"]
    assert (tmp_path / "parts.png").read_bytes()[1:4] == b"PNG"
    assert plot(toy, "explanation").axes[0].get_yticklabels()[0].get_text() == "Noun"
    assert "Where the bits go" in (toy / "report.html").read_text()


@pytest.mark.usefixtures("no_figures")
def test_what_is_missing_is_named(every_kind, tmp_path):
    run_study("wordorder", tmp_path, models="2gram", sentences=20, folds=0, orders="LLLLLL", jobs=1)
    for call, cause in [
        (lambda: load_words(tmp_path, "2gram", "LLLLLL"), "run the study again with --words"),
        (lambda: load_words(every_kind, "3gram", "LLLLLL", fold=3), "no words of LLLLLL in fold 3"),
        (lambda: explain(every_kind, "LLLLLL", "RLRRRL"), "name a model"),
        (
            lambda: explain(every_kind, "LLLLLL", "RRRRRR", model="3gram"),
            "no fold and comp with the words of both",
        ),
        (
            lambda: explain(every_kind, score="local", model="3gram"),
            "no fold with the words of every order",
        ),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    run_study("wordorder", tmp_path, models="2gram", folds=0, orders="LLLLLL", words=True, jobs=1)
    assert len(load_words(tmp_path, "2gram", "LLLLLL").query("token == '</s>'")) == 2


def test_a_split_score_says_when_it_is_not_in_the_unit_of_its_run(toy, tmp_path, no_report):
    settings = {"grammar": toy.parent / "toy.yaml", "frequencies": toy.parent / "common.csv"}
    settings |= {"models": "2gram", "tokenizer": "word", "sentences": 40, "folds": 0}
    run_study("wordorder", tmp_path, words=True, unit="paper", **settings)
    with pytest.warns(InputWarning, match="do not add up to this run's own score"):
        explain(tmp_path, score="global")


def test_a_score_is_not_split_if_all_orders_cost_the_same(toy, tmp_path, no_report):
    settings = {"grammar": toy.parent / "toy.yaml", "frequencies": toy.parent / "common.csv"}
    settings |= {"models": "1gram", "tokenizer": "word", "sentences": 40, "folds": 0, "jobs": 1}
    run_study("wordorder", tmp_path, words=True, **settings)
    with pytest.raises(InputError, match="1gram gives the same cost to all the orders"):
        explain(tmp_path, score="global")


def test_a_category_called_all_stays_beside_the_totals():
    frame = pd.DataFrame({"group": ["all", "Noun"], "words": [1, 2], "score": [10.0, 20.0]})
    rows = Explanation(frame, "", "score").table().rows
    assert rows == [["all", "1", "10.0"], ["Noun", "2", "20.0"], ["all", "3", "30.0"]]
