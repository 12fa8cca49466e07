"""Switches whose values are orders of roles: `values: all`, `nounphrase`, and relabellings."""

from collections import Counter
from itertools import permutations, product

import numpy as np
import pandas as pd
import pytest

import hf_synlm
from hf_synlm import InputError, Oracle, load_grammar
from hf_synlm.grammar.switches import Orders
from hf_synlm.typology.relabelling import relabellings
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.significance import relabelled_scores, step_down
from hf_synlm.typology.sources import votes_for
from hf_synlm.typology.symmetries import Symmetry, symmetry_of

GRAMMAR = load_grammar("nounphrase")
ORDERS = GRAMMAR.orders
ROLES = ["Dem", "Num", "A", "N"]
RULE = "rules: ['X -> S:s O:o V:v @Clause']\n"


def clause(write, entry):
    return load_grammar(write("g.yaml", f"{RULE}switches:\n  Clause: {entry}\n"))


def test_values_all_gives_every_order_of_the_roles(write):
    grammar = clause(write, "{values: all, roles: [S, O, V]}")
    for order in permutations("SOV"):
        [text] = hf_synlm.sample(n=1, grammar=grammar.source, order="-".join(order).lower())
        assert text == " ".join(order).lower()
    assert len(grammar.orders.names) == 6
    based = write("based.yaml", "base: nounphrase\nswitches: {NP: {database: Mine}}\n")
    assert load_grammar(based).switches[0].database["N-A-Num-Dem"] == {"Mine": ("N-A-Num-Dem",)}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{values: all}", "line 3: the switch Clause has `values: all`, so it needs different"),
        ("{values: all, roles: [S, S, V]}", "needs different roles"),
        ("{values: every, roles: [S, O, V]}", "write a list, a mapping, or all"),
        ("{values: [L, R], roles: [S, O, V]}", "goes only with `values: all`"),
        ("{values: all, roles: [S, O, V, A, B, C, D]}", "7 roles, whose orders are over the limit"),
    ],
)
def test_wrong_uses_of_all_are_refused(write, entry, message):
    with pytest.raises(InputError, match=message):
        clause(write, entry)


@pytest.mark.parametrize(
    ("weighting", "voters"), [("language", 576), ("genus", 230), ("family", 101)]
)
def test_the_built_in_counts_are_dryers(shared, weighting, voters):
    built_in, read = (
        votes_for(ORDERS, path, weighting).tally(ORDERS)
        for path in (None, shared / "data/dryer-cldf")
    )
    assert built_in.votes.sum() == pytest.approx(voters)
    assert built_in.votes.sum(0) == pytest.approx(read.votes.sum(0))
    assert sorted(map(tuple, built_in.exact_matches)) == sorted(map(tuple, read.exact_matches))
    assert built_in.exact_matches.sum(0)[ORDERS.names.index("N-A-Num-Dem")] == 182


def test_nouns_select_adjectives_most_and_demonstratives_least():
    category = {
        rule.right[0].text: rule.left for rule in GRAMMAR.rules if hasattr(rule.right[0], "text")
    }
    pairs, phrase = {"Adj": Counter(), "Num": Counter(), "Dem": Counter()}, []
    for word in " ".join(hf_synlm.sample(n=3_000, grammar="nounphrase")).split():
        kind, _, group = category[word].partition("_")
        if kind == "Noun":
            for modifier, its_group in phrase:
                pairs[modifier][its_group == group] += 1
            phrase = []
        elif kind != "Verb":
            phrase.append((kind, group))
    own_class = [counts[True] / counts.total() for counts in pairs.values()]
    assert own_class == pytest.approx([16 / 19, 4 / 7, 2 / 5], abs=0.02)
    assert [counts.total() for counts in pairs.values()] == pytest.approx([4_000] * 3, rel=0.03)


def test_every_order_costs_the_true_grammar_the_same():
    costs = []
    for order in ("Dem-Num-A-N", "N-Num-Dem-A", "A-N-Dem-Num"):
        oracle = Oracle(GRAMMAR.in_order(order))
        texts = hf_synlm.sample(n=5, grammar="nounphrase", order=order)
        costs.append([oracle.sentence_log_probability(text) for text in texts])
    assert np.ptp(costs, axis=0) == pytest.approx(0, abs=1e-9)


def test_four_roles_give_48_maps():
    expected = []
    for renamed, step in product(permutations(ROLES), (1, -1)):
        names = dict(zip(ROLES, renamed, strict=True))
        images = ["-".join(map(names.get, order.split("-")[::step])) for order in ORDERS.names]
        expected.append(tuple(map(ORDERS.names.index, images)))
    found = np.concatenate(list(relabellings([symmetry_of(ORDERS.named[0])])))
    assert sorted(map(tuple, found)) == sorted(expected)


SIX = ", ".join(f"{''.join(order)}: [{', '.join(order)}]" for order in permutations("SOV"))


@pytest.mark.parametrize(
    ("values", "maps"),
    [
        (SIX, 12),
        (SIX + ", again: [S, O, V]", 2),
        (SIX + ", final: {SOV: 1, OSV: 1}", 2),  # only S and O may change places
        (SIX + ", final: {SOV: 1, OSV: 1}, first: {VSO: 1, VOS: 1}", 4),
        (SIX + ", final: {SOV: 2, OSV: 1}", 1),
        ("SOV: [S, O, V], SVO: [S, V, O], VSO: [V, S, O]", 2),
        ("SOV: [1, 2, 3], SVO: [1, 3, 2], VSO: [3, 1, 2]", 2),
        ("SOV: [S, O, V], SVO: [S, V, O], drop: [S, V]", 1),
        ("whole: [S, O, V], short: [S, V], shortest: [V]", 6),  # no two order the same roles
    ],
)
def test_a_map_is_used_only_if_every_value_has_its_image(write, values, maps):
    [switch] = clause(write, f"{{values: {{{values}}}}}").switches
    every = symmetry_of(switch).every_map()
    assert len(every) == maps
    assert {tuple(np.take(one, other)) for one in every for other in every} == set(every)


def test_free_order_stays_free_and_other_switches_still_change_places():
    orders = load_grammar("roles").orders
    maps = np.concatenate(list(relabellings(list(map(symmetry_of, orders.named)))))
    assert len(np.unique(maps, axis=0)) == len(maps) == 12 * 2**3 * 6
    is_free = np.array([name.startswith("free") for name in orders.names])
    assert (is_free[maps] == is_free).all()


def test_sampled_maps_keep_the_symmetry_too():
    symmetries = [symmetry_of(ORDERS.named[0]), *[Symmetry(2)] * 5]
    maps = np.concatenate([chunk[:, ::32] // 32 for chunk in relabellings(symmetries)])
    assert len(maps) == 50_000
    assert set(map(tuple, maps)) == set(symmetries[0].maps)


def test_too_few_maps_cannot_test_a_score():
    orders = load_grammar("sixorders").orders
    frequency = votes_for(orders).tally(orders).frequency
    table = pd.DataFrame({"order": orders.names, "perplexity": 10 - frequency})
    with pytest.warns(hf_synlm.InputWarning):
        best = hf_synlm.score(table, grammar="sixorders").iloc[0]
    assert [best["mean"], best["p_value"], best["testable"]] == pytest.approx([100, 1 / 12, False])


def random_learners(kind, count, orders):
    """[count, orders] costs of learners with random preferences of one kind, and a little noise."""
    random = np.random.RandomState(0)
    switch = orders.named[0]
    costs = random.randn(count, len(switch.values))
    if kind != "single orders":
        weights = random.randn(count, len(switch.roles), len(switch.roles))
        for value, order in enumerate(switch.permutations):
            places = np.argsort(order)
            if kind == "side by side":
                has = abs(places[:, None] - places) == 1
            else:
                has = places[:, None] < places
            costs[:, value] = 0.01 * costs[:, value] + (weights[:, has].sum(1) if order else 10)
    return costs


def shares_that_pass(targets, costs):
    """By score, with one test for each learner."""
    drawn, observed = relabelled_scores(targets, list(costs[:, None])), targets.score(costs)
    shares = {
        metric: float(((drawn[metric] >= observed[metric] - 1e-10).mean(0) < 0.05).mean())
        for metric in drawn
    }
    print(shares)
    return shares


@pytest.mark.parametrize("kind", ["single orders", "side by side", "before"])
def test_relabelling_roles_holds_its_level(kind):
    """With 48 maps, the exact level is 2 in 48."""
    targets = Targets.of(ORDERS, votes_for(ORDERS))
    shares = shares_that_pass(targets, random_learners(kind, 4_000, ORDERS))
    assert list(shares.values()) == pytest.approx([2 / 48] * 2, abs=0.008)


def test_relabelling_values_would_not():
    switch = ORDERS.named[0].model_copy(update={"roles": (), "permutations": None})
    targets = Targets.of(Orders((switch,)), votes_for(ORDERS))
    assert shares_that_pass(targets, random_learners("side by side", 200, ORDERS))["global"] > 0.1


def learners_of_roles(kind, count):
    """Their costs on `roles`, where free order costs all of them more, and the targets."""
    orders = load_grammar("roles").orders
    indices = np.array(orders.indices)
    effects = np.random.RandomState(1).randn(count, 3) @ indices[:, 1:].T
    costs = random_learners(kind, count, orders)[:, indices[:, 0]] + effects
    return Targets.of(orders, votes_for(orders)), costs


@pytest.mark.parametrize("kind", ["side by side", "before"])
def test_the_level_holds_on_roles(kind):
    shares = shares_that_pass(*learners_of_roles(kind, 2_000))
    assert shares["global"] > 0.035
    assert max(shares.values()) < 0.062


def test_the_correction_over_models_holds_its_level_on_roles():
    targets, costs = learners_of_roles("side by side", 3_000)
    tables = costs.reshape(1_000, 3, -1).cumsum(1)  # so that a table's three models are alike
    profiles = tables.reshape(3_000, 1, -1)
    drawn = relabelled_scores(targets, list(profiles))["global"].reshape(-1, 1_000, 3)
    observed = targets.score(profiles[:, 0])["global"].reshape(1_000, 3)
    tests = [step_down(observed[table], drawn[:, table]) for table in range(1_000)]
    share = np.mean([test.p_corrected.min() < 0.05 for test in tests])
    print(share)
    assert 0.03 < share < 0.065
