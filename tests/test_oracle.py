import math
import random
from itertools import product

import numpy as np
import pytest
from genlm_peer import genlm_model, genlm_surprisals
from references import string_probabilities

from hf_synlm import Oracle, load_grammar, surprisal
from hf_synlm.grammar import earley
from hf_synlm.grammar.analysis import analyse
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.grammar.right_recursion import LONG_SENTENCE
from hf_synlm.trees.sampling import sample_trees


def random_grammar(seed, recursive=True):
    """It has left recursion, unary cycles, long rules and ambiguity. Weights are probabilities."""
    generator = random.Random(seed)
    while True:
        rules = []
        for place, left in enumerate("SAB"):
            symbols = [*("SAB" if recursive else "SAB"[place + 1 :]), "a", "b"]
            lengths = [1, 1, 2, 2, 3, 4] if recursive else [1, 2]
            rights = [generator.choices(symbols, k=generator.choice(lengths)) for _ in range(3)]
            weights = [generator.random() + 0.1 for _ in range(4)]
            rules += [
                (left, tuple(right), weight / sum(weights))
                for right, weight in zip([*rights, "ab"[place % 2]], weights, strict=True)
            ]
        grammar = Grammar(
            "S",
            tuple(
                Rule(left, tuple(Word(item) if item.islower() else item for item in right), p)
                for left, right, p in rules
            ),
        )
        if analyse(grammar).spectral_radius < 0.9:
            return rules, grammar


@pytest.mark.parametrize("seed", range(25))
def test_sentence_probabilities_equal_enumeration(seed):
    rules, grammar = random_grammar(seed)
    oracle, expected = Oracle(grammar), string_probabilities(rules, "S", 4)
    for words in (words for length in range(1, 5) for words in product("ab", repeat=length)):
        found = math.exp(oracle.sentence_log_probability(words))
        assert found == pytest.approx(expected.get(words, 0), rel=1e-9)
        prefix = oracle.prefix_log_probability(words)
        if math.isfinite(prefix):
            following = oracle.next_word_probabilities(words)
            assert sum(following.values()) == pytest.approx(1, abs=1e-10)
            found = math.exp(oracle.prefix_log_probability([*words, "a"]) - prefix)
            assert found == pytest.approx(following.get("a", 0))


@pytest.mark.parametrize("seed", range(10))
def test_prefix_probabilities_equal_sums_over_a_finite_language(seed):
    rules, grammar = random_grammar(seed, recursive=False)
    oracle, language = Oracle(grammar), string_probabilities(rules, "S", 8)
    assert sum(language.values()) == pytest.approx(1)
    for prefix in (words for length in range(5) for words in product("ab", repeat=length)):
        expected = sum(p for words, p in language.items() if words[: len(prefix)] == prefix)
        assert math.exp(oracle.prefix_log_probability(prefix)) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("p", "longest"), [(0.4, 500), (0.01, 300)])
def test_the_catalan_closed_form_holds_without_underflow(write, p, longest):
    oracle = Oracle(load_grammar(write("g.pcfg", f"S -> S S [{p}] | 'a' [{1 - p}]")))

    def log_probability(n):
        trees = math.comb(2 * n - 2, n - 1) // n
        return math.log(trees) + (n - 1) * math.log(p) + n * math.log(1 - p)

    for n in (1, 2, 3, 10, longest):
        found = oracle.sentence_log_probability(["a"] * n)
        assert found == pytest.approx(log_probability(n), abs=1e-8)
    shorter = sum(math.exp(log_probability(n)) for n in range(1, 4))
    found = math.exp(oracle.prefix_log_probability("a a a a"))
    assert found == pytest.approx(1 - shorter, abs=1e-12)


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("S -> 'a' S [0.9] | 'a' [0.1]", lambda n: (n - 1) * math.log(0.9) + math.log(0.1)),
        (
            "S -> 'a' S [0.5] | 'a' S 'b' [0.2] | 'a' [0.3]",
            lambda n: (n - 1) * math.log(0.5) + math.log(0.3),
        ),
        (
            "S -> N [0.5] | 'b' N 'a' [0.5]\nN -> 'a' P [0.6] | 'a' [0.4]\nP -> N [1]",
            lambda n: math.log(0.5) + (n - 1) * math.log(0.6) + math.log(0.4),
        ),
        (
            "S -> X [0.5] | 'b' X 'a' [0.5]\nX -> 'a' X [0.3] | 'a' Y [0.5] | 'a' [0.2]\n"
            "Y -> 'a' X [0.7] | 'a' Y [0.1] | 'a' [0.2]",
            lambda n: math.log(0.5) + (n - 1) * math.log(0.8) + math.log(0.2),
        ),
    ],
    ids=["plain", "dangling", "through a unary rule", "ambiguous"],
)
def test_right_recursion_takes_linear_work(write, monkeypatch, rules, expected):
    oracle = Oracle(load_grammar(write("g.pcfg", rules)))
    calls, parse = [], earley.parse_words
    monkeypatch.setattr(
        earley, "parse_words", lambda *arguments: calls.append(parse(*arguments)) or calls[-1]
    )
    for length in (500, 5_000):
        found = oracle.sentence_log_probability(["a"] * length)
        assert found == pytest.approx(expected(length), rel=1e-11)
        assert length <= calls[-1][-1] <= 5 * length


@pytest.mark.parametrize("seed", range(25))
def test_the_shortcuts_for_long_sentences_change_no_surprisal(seed):
    _, grammar = random_grammar(seed)
    oracle, generator, words = Oracle(grammar), random.Random(seed), []
    while len(words) < 40:
        following = sorted(filter(None, oracle.next_word_probabilities(words)))
        if not following:
            break
        words.append(generator.choice(following))
    padded = oracle.surprisals([*words, *["unknown"] * LONG_SENTENCE])
    assert padded[: len(words)] == pytest.approx(oracle.surprisals(words)[:-1], abs=1e-9)


def test_a_reading_far_below_float_range_can_still_win(write):
    text = "1 ROOT A x\n1 ROOT B y\n1 A a A\n1 A a\n0.001 B a B\n0.999 B a\n"
    expected = math.log(0.5) + 399 * math.log(0.001) + math.log(0.999)
    oracle = Oracle(load_grammar(write("g.gr", text)))
    assert oracle.sentence_log_probability(["a"] * 400 + ["y"]) == pytest.approx(expected, abs=1e-8)


def with_few_words(grammar, sentences):
    """The grammar with all its phrase rules, the words of `sentences`, and one more of each kind.

    The peer takes seconds to prepare a grammar with a thousand words.
    """
    used = {word for words in sentences for word in words}
    rules, has_unused_word = [], set()
    for rule, probability in zip(grammar.rules, grammar.arrays.probability.tolist(), strict=True):
        first, *others = rule.right
        if isinstance(first, Word) and not others and first.text not in used:
            if rule.left in has_unused_word:
                continue
            has_unused_word.add(rule.left)
        rules.append(Rule(rule.left, rule.right, probability))
    return Grammar(grammar.start, tuple(rules))


@pytest.mark.parametrize("name", ["spanish2.pcfg", "wordorder:LLLLLL", "wordorder:RLRRLR"])
def test_surprisals_equal_genlms(request, name):
    is_file = name.endswith(".pcfg")
    grammar = load_grammar(request.getfixturevalue("shared") / "data" / name if is_file else name)
    sentences = sample_trees(grammar, 8, seed=3).word_lists()
    if not is_file:
        grammar = with_few_words(grammar, sentences)
    oracle, peer = Oracle(grammar), genlm_model(grammar)
    for words in sentences:
        expected = genlm_surprisals(peer, words)
        np.testing.assert_allclose(oracle.surprisals(words), expected, rtol=0, atol=1e-8)


def test_a_sentence_outside_the_grammar_is_infinite_from_the_first_impossible_word(write, synlm):
    grammar = write("g.pcfg", "S -> 'a' 'b' 'c' [0.25] | 'b' [0.75]")
    result = synlm.run("surprisal", write("s.txt", "a c b\na b\nz\n"), "--grammar", grammar)
    assert result.status == 0
    bits = [line.split("\t")[3] for line in result.out.splitlines()[1:8]]
    assert bits == ["2.0", "inf", "inf", "inf", "2.0", "0.0", "inf"]
    assert "sentence 1 is outside the grammar: word 2, 'c'" in result.err
    assert "cannot end after 'b'" in result.err
    assert "'z', is not one of its words" in result.err


def test_a_sentence_of_another_order_is_told_how_to_choose_one(write, synlm):
    sentences = write("s.txt", "a b\n")
    assert "No word order" in synlm.run("surprisal", sentences, "--grammar", "sixorders").err
    assert (
        "No word order" not in synlm.run("surprisal", sentences, "--grammar", "sixorders:SOV").err
    )


def test_a_certain_word_costs_exactly_nothing(write):
    rules = """S -> NP VP [1]
        NP -> 'the' N [0.95] | 'the' N 'raced' 'past' NP [0.05]
        VP -> 'raced' 'past' NP [0.5] | 'fell' [0.5]
        N -> 'horse' [0.5] | 'barn' [0.5]"""
    sentences = [
        "the horse raced past the barn raced past the horse" + end for end in ("", " fell")
    ]
    found = surprisal(sentences, grammar=write("g.pcfg", rules), measures="entropy")
    certain = found[found.token.isin(["the", "past"])]
    assert set(certain.surprisal) == set(certain.entropy) == {0}
