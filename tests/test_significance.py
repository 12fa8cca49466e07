from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hf_synlm import load_grammar
from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.typology import significance
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.permuted import PermutedScores
from hf_synlm.typology.relabelling import MOST_MAPS, relabellings
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.sources import votes_for
from hf_synlm.typology.tables import score_table, significance_table
from hf_synlm.typology.votes import Votes

ORDERS = load_grammar().orders
VOTES = votes_for(ORDERS)
TARGETS = Targets.of(ORDERS, VOTES)
KINDS = ("noise", "main effects", "interactions")


def plain_maps(sizes):
    orders = list(product(*map(range, sizes)))
    for places in permutations(range(len(sizes))):
        if all(sizes[place] == size for place, size in zip(places, sizes, strict=True)):
            for values in product(*(permutations(range(size)) for size in sizes)):
                yield tuple(orders.index(tuple(values[place][order[place]] for place in places)) for order in orders)


@pytest.mark.parametrize("sizes", [(2, 2, 2), (2, 3, 2), (3, 2, 3), (4,)])
def test_the_maps_are_those_of_the_definition(sizes):
    assert sorted(map(tuple, np.concatenate(list(relabellings(sizes))))) == sorted(plain_maps(sizes))


def test_a_sample_of_the_maps_is_uniform():
    sizes = (2, 5, 2, 2, 3, 2)
    maps = np.concatenate(list(relabellings(sizes)))
    assert len(maps) == MOST_MAPS and list(maps[0]) == list(range(240))
    assert (np.sort(maps[::97]) == np.arange(240)).all()
    # The first order and its neighbour in the last switch go to any order and any neighbour in a switch of two values.
    counts = np.unique(maps[:, 0] * 240 + maps[:, 1], return_counts=True)[1]
    assert len(counts) == 240 * 4 and stats.chisquare(counts).pvalue > 0.001


def test_p_values_equal_a_plain_count_under_mixed_switches():
    values = (("L", "R"), ("a", "b", "c"), ("L", "R"), ("L", "R"))
    orders = Orders(tuple(Switch(name=f"s{place}", values=own) for place, own in enumerate(values)))
    random = np.random.RandomState(0)
    frequency, profiles = random.rand(24), random.rand(2, 2, 24)
    profiles[1, 0, 5] = np.nan
    targets = Targets.of(orders, Votes(frequencies=dict(zip(orders.names, frequency, strict=True))))

    def plain(profile, groups):
        parts = [(row[own], frequency[own]) for row in profile for own in np.split(np.arange(24), groups)]
        return -np.mean([np.corrcoef(x[~np.isnan(x)], y[~np.isnan(x)])[0, 1] for x, y in parts])

    for metric, groups in (("global", 1), ("local", 6)):
        drawn = np.array([[plain(own[:, m], groups) for own in profiles] for m in plain_maps((2, 3, 2, 2))])
        found = significance.relabelled(targets, list(profiles))[metric]
        assert list(found.p_values) == pytest.approx((drawn >= drawn[0] - 1e-12).mean(0))
        assert found.least == 1 / 288
        gaps = np.abs(drawn[:, 0] - drawn[:, 1])
        paired = significance.relabelled_difference(targets, profiles[:1], profiles[1:])[metric]
        assert paired.p_values == pytest.approx([(gaps >= gaps[0] - 1e-12).mean()])


def test_the_fast_scores_equal_the_plain_ones():
    random = np.random.RandomState(0)
    profiles = [random.rand(3, 64).round(1), random.rand(2, 64), np.tile([1.0, 2], (1, 32))]
    profiles[1][0, 7] = np.nan
    shuffles = random.rand(11, 64).argsort(1)
    for maps, share_groups in ((shuffles, False), *((maps[:5], True) for maps in relabellings(TARGETS.sizes))):
        fast = PermutedScores(TARGETS, profiles).under(maps, share_groups)
        for metric, values in TARGETS.shuffled(maps).mean_scores(profiles).items():
            np.testing.assert_allclose(fast[metric], values, atol=1e-11)


def simulated(kind, seed, count, planted=False):
    random, signs = np.random.RandomState(seed), 2.0 * np.array(ORDERS.indices).T - 1
    terms = [*signs, *(one * other for one, other in combinations(signs, 2) if kind == "interactions")]
    values = random.randn(count, 64)
    if kind != "noise":
        values = random.randn(count, len(terms)) @ terms + 0.1 * values
    if planted:
        values = stats.zscore(values, axis=1) - stats.zscore(VOTES.tally(ORDERS).frequency)
    return list(values[:, None])


def rates(tests):
    return [np.mean(test.p_values < 0.05) for test in tests.values()]


def only(*metrics):
    return Targets({metric: TARGETS.values[metric] for metric in metrics}, TARGETS.basic_order, {}, TARGETS.sizes)


@pytest.mark.parametrize("kind", KINDS)
def test_few_meaningless_models_are_significant_and_planted_ones_are(kind):
    assert max(rates(significance.relabelled(only("global", "local"), simulated(kind, 0, 1000)))) <= 0.075
    assert rates(significance.relabelled(only("global"), simulated(kind, 1, 200, planted=True)))[0] >= 0.95


@pytest.mark.parametrize("kind", KINDS)
def test_few_meaningless_pairs_differ_and_a_planted_model_does(kind):
    def rate(count, first, second):
        pair = simulated(kind, 2, count, first), simulated(kind, 3, count, second)
        return rates(significance.relabelled_difference(only("global"), *pair))[0]

    assert rate(1000, False, False) <= 0.075
    assert rate(100, True, True) <= 0.075
    assert rate(300, True, False) >= 0.6


def test_shuffling_is_right_for_noise_alone():
    noise, effects = (significance.shuffled(only("global"), simulated(kind, 0, 300))["global"] for kind in KINDS[:2])
    assert stats.kstest(noise, "uniform").pvalue > 0.01
    assert np.mean(effects < 0.05) > 0.15


def test_holms_correction():
    corrected = significance.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.9])


@pytest.mark.parametrize(("models", "untestable"), [(1, []), (3, ["harmony"]), (4, ["harmony", "left"])])
def test_a_score_that_no_model_could_pass_cannot_be_tested(models, untestable):
    values = 10 + np.char.count(ORDERS.names, "R") + 0.01 * np.random.RandomState(0).rand(64)
    one = pd.DataFrame({"fold": 0, "order": ORDERS.names, "comp": "", "perplexity": values})
    assessment = Assessment(
        pd.concat([one.assign(model=str(n)) for n in range(models)], ignore_index=True), ORDERS, VOTES
    )
    scores = assessment.scores()
    left = scores[scores.metric == "left"]
    assert (set(left.p_value), set(left.p_corrected)) == ({1 / 64}, {models / 64})
    assert list(scores.metric[~scores.testable].unique()) == untestable
    assert ("cannot be tested" in score_table(assessment, scores).caption) == bool(untestable)
    assert significance_table(scores).rows[0][-1] == "0.0156 → " + (
        "cannot be tested" if models > 3 else f"{models / 64:.4f}"
    )
