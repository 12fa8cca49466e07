import hashlib
import json
import math
import re
from collections import Counter

import numpy as np
import pytest

from hf_synlm import InputError, Oracle, load_grammar
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.grammar.analysis import analyse
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.trees.actions import mean_stack_depth
from hf_synlm.trees.sampling import sample_trees

CLEAN = (
    "1\tROOT\tS\n1\tS\tNP VP\t1\n2\tNP\tshe\n1\tNP\tthe cat\n1\tVP\tsleeps\n0.5\tVP\tNP sees\t2\n"
)


def test_the_authors_corpus_is_regenerated_bit_for_bit(shared, synlm):
    text = synlm(
        "sample",
        "-n",
        20_000,
        "--order",
        "LLLLLL",
        "--comp",
        "L",
        "--grammar",
        shared / "data/basic-grammar.gr",
    )
    assert (
        hashlib.sha256(text.encode()).hexdigest()
        == "aacd1071e6117e398b0176b29b70090df6f606c7fd116183beb01d69120b29ef"
    )


def test_stack_depths_of_the_authors_corpus(shared):
    fold = Fold(load_grammar(shared / "data/basic-grammar.gr"))
    depths = np.array(
        [
            [mean_stack_depth(Corpus(fold, "LLLLLL", comp).test, kind) for kind in ("td", "lc")]
            for comp in "LR"
        ]
    )
    assert depths[0] == pytest.approx([7.22550, 2.32293], abs=1e-5)
    assert depths.mean(0) == pytest.approx([7.21304, 2.70344], abs=1e-5)


def test_exact_values_of_the_authors_grammar(shared, synlm):
    summary = json.loads(synlm("grammar", shared / "data/basic-grammar.gr", "--format", "json"))
    assert summary["entropy_bits"] == pytest.approx(53.80, abs=0.005)
    assert summary["words"] == 1_254
    assert summary["switches"] == ["S", "VP", "Comp", "PP", "NP", "Rel", "Case"]


def test_the_built_in_grammar_has_the_papers_shape():
    grammar = load_grammar()
    assert analyse(grammar).expected_length == pytest.approx(10.7669, abs=5e-5)
    assert analyse(grammar).spectral_radius == pytest.approx(0.8812, abs=5e-5)
    lexical = Counter(rule.left for rule in grammar.rules if not isinstance(rule.right[0], str))
    sizes = {
        "Noun_S": 162,
        "IVerb_Past_P": 113,
        "TVerb_Pres_S": 113,
        "Verb_Comp_Pres_P": 22,
        "Adj": 42,
        "Prep": 4,
    }
    assert {name: lexical[name] for name in sizes} == sizes


def test_the_built_in_lexicon_never_changes():
    assert load_grammar() == load_grammar("wordorder") == load_grammar("marked")
    assert (
        load_grammar().digest == "985a99d34f2e15f4b66dba39ceac7f3a5ca00becee0fc54eadedee8999c8a912"
    )
    assert (
        load_grammar("unmarked").digest
        == "39d1ea9b13d1d3b6eaae9112d1d44ea91d96622485370f02f5996f2ae7b684cf"
    )


@pytest.mark.parametrize(("p", "length"), [(0.4, 3), (0.25, 1.5)])
def test_a_subcritical_grammar_samples(write, p, length):
    grammar = load_grammar(write("g.pcfg", f"S -> S S [{p}] | 'a' [{1 - p}]"))
    assert analyse(grammar).expected_length == pytest.approx(length)
    assert analyse(grammar).entropy_bits == pytest.approx(
        -(p * math.log2(p) + (1 - p) * math.log2(1 - p)) / (1 - 2 * p)
    )
    assert sample_trees(grammar, 50_000).sentences.lengths.mean() == pytest.approx(length, rel=0.03)


@pytest.mark.parametrize("p", [0.5, 0.6])
def test_an_infinite_expected_length_is_described_but_not_sampled_or_scored(write, synlm, p):
    path = write("g.pcfg", f"S -> S S [{p}] | 'a' [{1 - p}]")
    assert re.search(
        r"length of S is infinite.*--max-length", synlm.refuses("sample", "--grammar", path)
    )
    with pytest.raises(InputError, match="length of S is infinite"):
        Oracle(load_grammar(path))
    result = synlm.run("grammar", path, "--format", "json")
    summary = json.loads(result.out)
    assert (result.status, summary["expected_length"], summary["entropy_bits"]) == (0, None, None)
    assert (summary["spectral_radius"], set(summary["sample"].split())) == (
        pytest.approx(2 * p),
        {"a"},
    )
    assert "length of S is infinite" in result.err
    assert "expected length   infinite" in synlm("grammar", path)


@pytest.mark.parametrize("p", [0.3, 0.5, 0.8])
def test_a_maximum_length_gives_the_conditional_distribution(write, p):
    grammar = load_grammar(write("g.pcfg", f"S -> S S [{p}] | 'a' 'b' [{1 - p}]"))
    trees = sample_trees(grammar, 40_000, max_length=9)
    shares = np.array(
        [catalan * p**n * (1 - p) ** (n + 1) for n, catalan in enumerate([1, 1, 2, 5])]
    )
    assert np.bincount(trees.sentences.lengths)[2::2] / 40_000 == pytest.approx(
        shares / shares.sum(), abs=0.007
    )
    assert (
        sample_trees(grammar, 9, skip=500, max_length=9).texts()
        == trees.take(np.arange(500, 509)).texts()
    )


def test_a_maximum_length_that_almost_nothing_meets_is_refused(write):
    grammar = load_grammar(write("g.gr", "1e-12 ROOT a a\n1 ROOT a a a a\n"))
    with pytest.raises(InputError, match="no sentence has at most 1 words: the shortest has 2"):
        sample_trees(grammar, 1, max_length=1)
    with pytest.raises(InputError, match="almost no sentence has at most 3 words"):
        sample_trees(grammar, 1, max_length=3)


@pytest.mark.parametrize("shape", ["even", "halves", "random", "certain"])
def test_a_cycle_of_4999_symbols_has_its_closed_form_without_dense_algebra(monkeypatch, shape):
    for name in ("eigvals", "solve", "inv"):
        monkeypatch.delattr(np.linalg, name)
    count = 4_999
    going_on = {
        "even": np.full(count, 0.5),
        "halves": np.where(np.arange(count) < 2_500, 0.99, 0.1),
        "random": np.random.RandomState(0).uniform(0.1, 0.9, count),
        "certain": np.where(np.arange(count) < count - 1, 1, 0.5),
    }[shape]
    rules = [Rule(f"N{n}", (Word("a"), f"N{(n + 1) % count}"), p) for n, p in enumerate(going_on)]
    grammar = Grammar(
        "N0",
        (*rules, *(Rule(f"N{n}", (Word("b"),), 1 - p) for n, p in enumerate(going_on) if p < 1)),
    )
    reached = np.cumprod([1, *going_on])
    assert analyse(grammar).spectral_radius == pytest.approx(
        np.exp(np.log(going_on).mean()), rel=1e-10
    )
    assert analyse(grammar).expected_length == pytest.approx(
        reached[:-1].sum() / (1 - reached[-1]), rel=1e-10
    )
    assert Oracle(grammar).prefix_log_probability("a a a") == pytest.approx(math.log(reached[3]))


@pytest.mark.parametrize("reach", [3, 300])
def test_a_large_grammar_has_the_values_of_dense_algebra(reach):
    random, count = np.random.RandomState(reach), 300
    below = (
        np.arange(count)[:, None]
        + [[1, 0, 0]]
        + random.randint(reach, size=(count, 3)) * [[0, 1, -1]]
    ) % count
    going_on, matrix = random.uniform(0.2, 0.33, count), np.zeros((count, count))
    np.add.at(matrix, (np.arange(count)[:, None], below), going_on[:, None])
    rules = [
        Rule(f"N{n}", tuple(f"N{child}" for child in below[n]), p) for n, p in enumerate(going_on)
    ]
    analysis = analyse(
        Grammar(
            "N0", (*rules, *(Rule(f"N{n}", (Word("a"),), 1 - p) for n, p in enumerate(going_on)))
        )
    )
    assert analysis.spectral_radius == pytest.approx(abs(np.linalg.eigvals(matrix)).max(), rel=1e-9)
    assert analysis.expected_length == pytest.approx(
        np.linalg.solve(np.eye(count) - matrix, 1 - going_on)[0]
    )


@pytest.mark.parametrize("suffix", [".gr", ".pcfg"])
def test_a_grammar_written_out_and_read_back_gives_the_same_probabilities(
    write, synlm, tmp_path, suffix
):
    path = write(
        "g.pcfg",
        "S -> S 'and' S [0.2] | A [0.8]\nA -> A 'b' [0.3] | B [0.2] | 'a' [0.5]\n"
        "B -> 'c' 'a' A [1]",
    )
    synlm("grammar", path, "--save", tmp_path / f"copy{suffix}")
    first, second = Oracle(load_grammar(path)), Oracle(load_grammar(tmp_path / f"copy{suffix}"))
    for sentence in sample_trees(load_grammar(path), 20).texts():
        assert second.sentence_log_probability(sentence) == pytest.approx(
            first.sentence_log_probability(sentence), abs=1e-12
        )


def test_a_declared_start_symbol_may_come_last(write):
    grammar = load_grammar(write("g.pcfg", "%start TOP\nA -> 'a' [1]\nTOP -> A A [1]"))
    assert sample_trees(grammar, 1).texts() == ["a a"]


@pytest.mark.parametrize(
    ("name", "text"), [("g.pcfg", "S -> A 'a' [1]\nA -> [1]"), ("g.gr", "1\tROOT\tA a\n1\tA\n")]
)
def test_an_empty_right_side_is_refused_with_its_line(write, name, text):
    with pytest.raises(InputError, match=r"line 2.*empty right-hand side"):
        load_grammar(write(name, text))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "  # a comment\n\n"),
        "# My grammar\n" + CLEAN.replace("0.5", "0,5"),
        CLEAN.replace("\t", "  ")
        .replace("NP sees  2", "NP sees\t2")
        .replace("0.5  VP  ", "0.5\tVP\t"),
    ],
)
def test_a_gr_file_as_people_save_it(write, text):
    assert load_grammar(write("messy.gr", text)) == load_grammar(write("clean.gr", CLEAN))


def test_the_authors_grammar_with_spaces_for_tabs(shared, write):
    path = shared / "data/basic-grammar.gr"
    assert load_grammar(write("spaces.gr", path.read_text().replace("\t", " "))) == load_grammar(
        path
    )


def test_useless_symbols_are_named(write, synlm):
    summary = json.loads(
        synlm("grammar", write("g.gr", "1 ROOT a\n1 Lost b\n1 Loop Loop c\n"), "--format", "json")
    )
    assert (summary["unreachable"], summary["unproductive"]) == (["Lost", "Loop"], ["Loop"])
    assert "unproductive: Loop" in synlm.refuses(
        "grammar", write("g.gr", "1 ROOT a\n1 ROOT Loop\n1 Loop Loop c\n")
    )


def test_one_switch_gives_all_six_orders(synlm):
    samples = json.loads(synlm("grammar", "sixorders", "--format", "json"))["samples"]["Clause"]
    subject, _, thing, _, verb = samples["SOV"].split()
    phrases = {"S": f"{subject} sub", "O": f"{thing} ob", "V": verb}
    assert len(samples) == 6
    assert samples == {order: " ".join(phrases[letter] for letter in order) for order in samples}


@pytest.mark.parametrize(
    ("name", "order"), [("wordorder", "RLRRLR"), ("sixorders", "VOS"), ("memory", "101")]
)
def test_reordered_trees_are_derivations_of_the_reordered_grammar(name, order):
    grammar = load_grammar(name)
    trees = sample_trees(grammar, 50).reordered(grammar.switches, grammar.orders.setting(order))
    spelt = [
        trees.labels[symbol] if symbol >= 0 else trees.words[~symbol] for symbol in trees.symbols
    ]
    used = {
        (spelt[node], *(spelt[child] for child in trees.children(node)))
        for node in np.flatnonzero(trees.symbols >= 0)
    }
    rules = {
        (rule.left, *(getattr(item, "text", item) for item in rule.right))
        for rule in grammar.in_order(order).rules
    }
    assert used <= rules
