import math
import random
from collections import defaultdict
from functools import cache
from itertools import combinations, pairwise, product

import numpy as np
import pytest

from hf_synlm import InputError, Oracle, load_grammar
from hf_synlm.grammar.analysis import analyse
from hf_synlm.grammar.pcfg import Grammar, Rule, Word
from hf_synlm.io import limits
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.parses import grammar_parses
from hf_synlm.trees.sampling import sample_trees

NAMES = ("S", "A_1", "a_2", "B")


def random_grammar(seed, cycles):
    """It has left recursion, long and repeated rules, ambiguity, and two symbols of one label."""
    generator = random.Random(seed)
    while True:
        rules = []
        for place, left in enumerate(NAMES):
            words = [Word("x"), Word("y")]
            rights = [
                generator.choices([*NAMES, *words], k=generator.choice([2, 2, 3, 4]))
                for _ in range(2)
            ]
            rights += [
                [generator.choice([*NAMES[0 if cycles else place + 1 :], *words])] for _ in range(2)
            ]
            rules += [
                Rule(left, tuple(right), generator.random() + 0.1)
                for right in [*rights, [words[place % 2]]]
            ]
        grammar = Grammar("S", tuple(rules))
        if analyse(grammar).spectral_radius < 0.9:
            return grammar


def enumerated(grammar, words, floor=0.0):
    """The probability of each simplified tree, from all the derivations above the floor."""

    @cache
    def derivations(symbol, span, at_most=1.0):
        if isinstance(symbol, Word):
            return [(symbol.text, 1.0)] * (span == (symbol.text,))
        found = []
        for rule, p in zip(grammar.rules, grammar.arrays.probability, strict=True):
            if rule.left == symbol and p * at_most > floor:
                for cuts in combinations(range(1, len(span)), len(rule.right) - 1):
                    parts = zip(rule.right, pairwise([0, *cuts, len(span)]), strict=True)
                    options = [
                        derivations(child, span[a:b], 1.0 if cuts else p * at_most)
                        for child, (a, b) in parts
                    ]
                    for children in product(*options):
                        trees, ps = zip(*children, strict=True)
                        found.append(((symbol[0].upper(), *trees), p * math.prod(ps)))
        return found

    def simplified(tree, is_root=False):
        if isinstance(tree, str):
            return tree
        while len(tree) == 2 and not isinstance(tree[1], str) and tree[1][0] == tree[0]:
            tree = tree[1]
        if len(tree) == 2 and isinstance(tree[1], str) and not is_root:
            return tree[1]
        return (tree[0], *map(simplified, tree[1:]))

    totals = defaultdict(float)
    for tree, p in derivations(grammar.start, tuple(words)):
        totals[simplified(tree, is_root=True)] += p
    return totals


def nested(forest, node):
    symbol = forest.symbols[node]
    if symbol < 0:
        return forest.words[~symbol]
    return (forest.labels[symbol], *(nested(forest, child) for child in forest.children(node)))


def listed(parses, sentence):
    rows = range(*parses.offsets[sentence : sentence + 2])
    found = {
        nested(parses.trees, parses.trees.offsets[row]): math.exp(parses.log_probabilities[row])
        for row in rows
    }
    assert len(found) == len(rows)
    return found


@pytest.mark.parametrize("seed", range(15))
def test_parses_equal_enumeration_and_sum_to_the_oracles_probability(seed):
    grammar = random_grammar(seed, cycles=False)
    sentences = [
        *(words for length in (1, 2, 3) for words in product("yx", repeat=length)),
        [*"xyxx"],
        [*"yyxy"],
    ]
    parses, capped = (grammar_parses(grammar, Forest.flat(sentences), most) for most in (10_000, 3))
    oracle = Oracle(grammar)
    for row, words in enumerate(sentences):
        found, expected = listed(parses, row), enumerated(grammar, words)
        assert found == pytest.approx(expected, rel=1e-9)
        assert sum(found.values()) == pytest.approx(
            math.exp(oracle.sentence_log_probability(words)), rel=1e-9
        )
        assert parses.kept[row] == pytest.approx(float(bool(expected)))
        best = sorted(expected.values(), reverse=True)[:3]
        assert list(listed(capped, row).values()) == pytest.approx(best, rel=1e-9)
        assert capped.kept[row] * sum(expected.values()) == pytest.approx(sum(best), rel=1e-9)


@pytest.mark.parametrize("seed", range(15))
def test_unary_cycles_give_their_likeliest_trees(seed):
    grammar = random_grammar(seed, cycles=True)
    for words in (["x"], ["y"]):
        parses, expected = (
            grammar_parses(grammar, Forest.flat([words]), 100),
            enumerated(grammar, words, floor=1e-8),
        )
        found = listed(parses, 0)
        likely = {tree: p for tree, p in expected.items() if p > 1e-3}
        assert {tree: found.get(tree) for tree in likely} == pytest.approx(likely, abs=1e-5)
        assert parses.kept[0] == pytest.approx(float(bool(expected)), abs=1e-3)


def test_countless_derivations_of_one_tree_do_not_crowd_out_another(write):
    text = f"9 ROOT {'X ' * 40}\n1 ROOT Y\n1 Y {'w ' * 40}\n1 X A\n1 X B\n1 A w\n1 B w\n"
    parses = grammar_parses(
        load_grammar(write("g.gr", text.replace("1 ROOT", "1e-20 ROOT"))), Forest.flat(["w" * 40])
    )
    assert parses.log_probabilities == pytest.approx([0, math.log(1e-20 / 9)], abs=1e-9)


def test_a_capped_sentence_reports_its_share_of_the_catalan_number(write):
    grammar = load_grammar(write("g.pcfg", "S -> S S [0.01] | 'a' [0.99]"))
    parses = grammar_parses(grammar, Forest.flat(["a" * 200, "ab", "aaaa"]), 7)
    assert parses.offsets.tolist() == [0, 7, 7, 12]
    assert parses.log_probabilities[:7] == pytest.approx(
        [199 * math.log(0.01) + 200 * math.log(0.99)] * 7
    )
    assert parses.kept == pytest.approx([7 / (math.comb(398, 199) // 200), 0, 1], rel=1e-8, abs=0)


@pytest.mark.parametrize("order", ["LLLLLL", "RLRRLR"])
def test_a_sampled_tree_is_among_its_sentences_parses(order):
    grammar = load_grammar(f"wordorder:{order}")
    gold = sample_trees(grammar, 200).simplified()
    parses = grammar_parses(grammar, gold)
    assert parses.trees.labels == gold.labels
    assert parses.kept.mean() > 0.99
    for row in np.flatnonzero(np.diff(parses.offsets) < 100):
        assert nested(gold, gold.offsets[row]) in listed(parses, row)


def test_a_chart_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "CHART_ITEMS", 1_000)
    with pytest.raises(InputError, match=r"50 words .* 1,000 chart items"):
        grammar_parses(
            load_grammar(write("g.pcfg", "S -> S S [0.1] | 'a' [0.9]")),
            Forest.flat(["aa", "a" * 50]),
        )
