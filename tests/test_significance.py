from functools import cache
from itertools import combinations, permutations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hf_synlm import load_grammar, score
from hf_synlm.grammar.switches import Orders, Switch
from hf_synlm.typology import significance
from hf_synlm.typology.assessment import Assessment
from hf_synlm.typology.relabelling import MOST_MAPS, PermutedScores, relabellings
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.sources import votes_for
from hf_synlm.typology.symmetries import Symmetry
from hf_synlm.typology.tables import score_table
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
                yield tuple(
                    orders.index(tuple(values[place][order[place]] for place in places))
                    for order in orders
                )


@pytest.mark.parametrize("sizes", [(2, 2, 2), (2, 3, 2), (3, 2, 3), (4,)])
def test_the_maps_are_those_of_the_definition(sizes):
    maps = np.concatenate(list(relabellings([Symmetry(size) for size in sizes])))
    assert sorted(map(tuple, maps)) == sorted(plain_maps(sizes))


def test_a_sample_of_the_maps_is_uniform():
    sizes = (2, 5, 2, 2, 3, 2)
    maps = np.concatenate(list(relabellings([Symmetry(size) for size in sizes])))
    assert len(maps) == MOST_MAPS and list(maps[0]) == list(range(240))
    assert (np.sort(maps[::97]) == np.arange(240)).all()
    # The first order and its neighbour in the last switch go to any order, and to any of its
    # neighbours in a switch of two values.
    counts = np.unique(maps[:, 0] * 240 + maps[:, 1], return_counts=True)[1]
    assert len(counts) == 240 * 4 and stats.chisquare(counts).pvalue > 0.001


def plain_step_down(drawn):
    """The first map is the identity."""
    p = [[np.mean(column >= value - 1e-12) for value in column] for column in drawn.T]
    ranked, corrected = sorted(range(len(p)), key=lambda model: p[model][0]), {}
    for place, model in enumerate(ranked):
        least = np.array(
            [min(p[other][row] for other in ranked[place:]) for row in range(len(drawn))]
        )
        corrected[model] = max([np.mean(least <= p[model][0]), *corrected.values()])
    return [corrected[model] for model in range(len(p))]


@pytest.mark.parametrize("seed", range(12))
def test_the_step_down_equals_its_definition_and_its_thresholds_decide_alike(seed):
    random = np.random.RandomState(seed)
    drawn = random.randn(300, 1) + random.randn(300, 5)
    drawn[0] = random.uniform(1, 4.5, 5)
    drawn = drawn.round(1)  # ties
    found = significance.step_down(drawn[0], drawn)
    assert list(found.p_corrected) == pytest.approx(plain_step_down(drawn))
    assert list(drawn[0] > found.thresholds) == list(found.p_corrected < 0.05)


def test_a_model_without_a_score_costs_the_others_nothing_and_nor_does_a_copy():
    drawn = np.random.RandomState(0).randn(500, 1)
    alone = significance.step_down(drawn[0], drawn)
    drawn = np.hstack([drawn, np.full_like(drawn, np.nan), drawn])
    found = significance.step_down(drawn[0], drawn)
    np.testing.assert_array_equal(found.p_corrected, [alone.p_values[0], np.nan, alone.p_values[0]])


def test_the_published_ngrams_get_the_expected_correction(shared):
    published = pd.read_csv(shared / "data/published-perplexities.csv")
    ngrams = published[published.model.str.fullmatch(r"\dgram(-td|-lc)?")]
    scores = score(ngrams).query("metric == 'local'")
    best = scores.set_index("model").loc[["3gram-lc", "5gram-td", "4gram-lc", "5gram-lc"]]
    assert list(best.p_value) == pytest.approx([0.0035, 0.0087, 0.0139, 0.0235], abs=5e-5)
    assert list(best.p_corrected) == pytest.approx([0.0159, 0.0325, 0.0445, 0.0686], abs=5e-5)


def test_p_values_equal_a_plain_count_under_mixed_switches():
    values = (("L", "R"), ("a", "b", "c"), ("L", "R"), ("L", "R"))
    orders = Orders(
        tuple(Switch(name=f"s{place}", values=names) for place, names in enumerate(values))
    )
    random = np.random.RandomState(0)
    frequency, profiles = random.rand(24), random.rand(2, 2, 24)
    profiles[1, 0, 5] = np.nan
    targets = Targets.of(orders, Votes(frequencies=dict(zip(orders.names, frequency, strict=True))))

    def plain(profile, groups):
        parts = [
            (row[group], frequency[group])
            for row in profile
            for group in np.split(np.arange(24), groups)
        ]
        return -np.mean([np.corrcoef(x[~np.isnan(x)], y[~np.isnan(x)])[0, 1] for x, y in parts])

    for metric, groups in (("global", 1), ("local", 6)):
        maps = plain_maps((2, 3, 2, 2))
        drawn = np.array([[plain(profile[:, m], groups) for profile in profiles] for m in maps])
        found = significance.relabelled(targets, list(profiles))[metric]
        assert list(found.p_values) == pytest.approx((drawn >= drawn[0] - 1e-12).mean(0))
        assert list(found.p_corrected) == pytest.approx(plain_step_down(drawn))
        gaps = np.abs(drawn[:, 0] - drawn[:, 1])
        paired = significance.relabelled_difference(targets, *profiles)[metric]
        assert paired.p_values == pytest.approx([(gaps >= gaps[0] - 1e-12).mean()])


def test_the_fast_scores_equal_the_plain_ones():
    random = np.random.RandomState(0)
    profiles = [random.rand(3, 64).round(1), random.rand(2, 64), np.tile([1.0, 2], (1, 32))]
    profiles[1][0, 7] = np.nan
    for maps in (maps[:5] for maps in relabellings(TARGETS.symmetries)):
        fast = PermutedScores(TARGETS, profiles).under(maps)
        for metric, values in TARGETS.shuffled(maps).mean_scores(profiles).items():
            np.testing.assert_allclose(fast[metric], values, atol=1e-11)


def simulated(kind, seed, count, planted=False):
    random, signs = np.random.RandomState(seed), 2.0 * np.array(ORDERS.indices).T - 1
    terms = [
        *signs,
        *(one * other for one, other in combinations(signs, 2) if kind == "interactions"),
    ]
    values = random.randn(count, 64)
    if kind != "noise":
        values = random.randn(count, len(terms)) @ terms + 0.1 * values
    if planted:
        values = stats.zscore(values, axis=1) - stats.zscore(VOTES.tally(ORDERS).frequency)
    return list(values[:, None])


def rate(metric, models, others=None):
    """How often p is under 0.05, for each model alone or for its difference from another."""

    def scores(profiles):
        return significance.relabelled_scores(only(metric), profiles)[metric]

    drawn = scores(models) if others is None else abs(scores(models) - scores(others))
    return np.mean((drawn >= drawn[identity()] - 1e-12).mean(0) < 0.05)


@cache
def identity():
    return (np.concatenate(list(relabellings(TARGETS.symmetries))) == np.arange(64)).all(1)


def only(*metrics):
    return Targets(
        {metric: TARGETS.values[metric] for metric in metrics},
        TARGETS.basic_order,
        {},
        TARGETS.symmetries,
    )


# The number of simulated models.
COUNTS = [300, pytest.param(1000, marks=pytest.mark.reproduction)]


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("kind", KINDS)
def test_few_meaningless_models_are_significant_and_planted_ones_are(kind, count):
    assert max(rate(metric, simulated(kind, 0, count)) for metric in ("global", "local")) <= 0.075
    assert rate("global", simulated(kind, 1, count // 5, planted=True)) >= 0.95


@pytest.mark.parametrize("count", COUNTS)
@pytest.mark.parametrize("kind", KINDS)
def test_few_meaningless_pairs_differ_and_a_planted_model_does(kind, count):
    def differ(count, first, second):
        return rate("global", simulated(kind, 2, count, first), simulated(kind, 3, count, second))

    assert differ(count, False, False) <= 0.075
    assert differ(100, True, True) <= 0.075
    assert differ(3 * count // 10, True, False) >= 0.6


def holm(p_values):
    order = np.argsort(p_values)
    return np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))[np.argsort(order)]


def passing_rates(tables, planted, likeness):
    """How often the step-down and Holm pass some planted model of 12, and some other model.

    `likeness` is a correlation.
    """
    pull = (
        0.4 * stats.zscore(VOTES.tally(ORDERS).frequency) * (np.arange(12) < planted)[:, None, None]
    )
    passed = []
    for seed in range(tables):
        common, *others = simulated("interactions", seed, 13)
        models = (
            stats.zscore(likeness**0.5 * common + (1 - likeness) ** 0.5 * np.array(others), axis=2)
            - pull
        )
        test = significance.relabelled(only("global"), list(models))["global"]
        passed.append([test.p_corrected < 0.05, holm(test.p_values) < 0.05])
    return [part.any(2).mean(0) for part in np.split(np.array(passed), [planted], axis=2)]


@pytest.mark.reproduction
@pytest.mark.parametrize(("planted", "likeness"), [(0, 0.8), (0, 0), (12, 0.8), (6, 0.8)])
def test_the_step_down_keeps_its_level_and_finds_more_than_holm(planted, likeness, capsys):
    power, level = passing_rates(2000, planted, likeness)
    with capsys.disabled():
        print(f"\n{planted} planted, likeness {likeness}, step-down and Holm: ", end="")
        print(f"power {power}, level {level}")
    assert level[0] <= 0.05 + 2.33 * (0.05 * 0.95 / 2000) ** 0.5
    assert power[0] > power[1] + 0.05 or not planted


def assessed(*profiles):
    rows = pd.DataFrame({"fold": 0, "order": ORDERS.names, "comp": ""})
    runs = [
        rows.assign(model=str(number), perplexity=values) for number, values in enumerate(profiles)
    ]
    return Assessment(pd.concat(runs, ignore_index=True), ORDERS, VOTES)


def test_like_models_pass_together_and_a_score_that_none_could_pass_has_no_p():
    random, signs = np.random.RandomState(0), np.array(ORDERS.indices).T
    alike = assessed(*(10 + signs.sum(0) + 0.01 * random.rand(64) for _ in range(6)))
    scores = alike.scores()
    assert set(scores.query("metric == 'left'").p_corrected) == {1 / 64}
    assert score_table(alike, scores).header[-3:] == ["left", "p", "easiest orders"]

    unlike = assessed(
        *(10 + random.randn(6) @ signs / 3 + 0.01 * random.rand(64) for _ in range(12))
    )
    scores = unlike.scores()
    table = score_table(unlike, scores)
    assert list(scores.metric[~scores.testable].unique()) == ["harmony", "left"]
    tested = ["global", "p", "local", "p", "mrr", "p"]
    assert table.header == ["model", *tested, "harmony", "left", "easiest orders"]
    assert "The harmony and left scores cannot be tested" in table.caption
