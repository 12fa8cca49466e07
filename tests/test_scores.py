import io

import evaluate
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hf_synlm import InputError, load_grammar
from hf_synlm.typology import significance
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.sources import votes_for

ORDERS = load_grammar().orders
NAMES = ORDERS.names
TALLY = votes_for(ORDERS).tally(ORDERS)
TARGETS = Targets.of(ORDERS, votes_for(ORDERS))
RANDOM_ROW = 10 + np.random.RandomState(0).rand(64)


def table(**models):
    rows = [
        f"{model},{fold},{order},{value!r}"
        for model, folds in models.items()
        for fold, row in enumerate(np.atleast_2d(folds).tolist())
        for order, value in zip(NAMES, row, strict=True)
    ]
    return "\n".join(["model,fold,order,perplexity", *rows]) + "\n"


def csv_of(synlm, *arguments):
    return pd.read_csv(io.StringIO(synlm(*arguments, "--format", "csv")), keep_default_na=False, na_values=[""])


def plain_scores(values, kept):
    values, names, frequency = values[kept], np.array(NAMES)[kept], TALLY.frequency[kept]
    left = np.char.count(names, "L")
    blocks = [np.char.startswith(names, start) for start in ("LL", "LR", "RL", "RR")]
    possible = np.isin(names, ["LLLLLL", "LLLRRL", "LLLLRL", "LRRRRR", "LRRLRL", "LRRRRL", "RRRRRR", "RRRRRL"])
    return {
        "global": -100 * stats.pearsonr(values, frequency)[0],
        "local": -100 * np.mean([stats.pearsonr(values[block], frequency[block])[0] for block in blocks]),
        "mrr": 100 * np.mean(1 / stats.rankdata(values)[possible]),
        "harmony": -100 * stats.pearsonr(values, np.maximum(left, 6 - left))[0],
        "left": -100 * stats.pearsonr(values, left)[0],
    }


def test_the_published_perplexities(shared, synlm):
    path = shared / "data/published-perplexities.csv"
    scores = csv_of(synlm, "score", path).set_index(["model", "metric"])
    expected = pd.read_csv(shared / "expected/scores-of-published-perplexities.csv").set_index(["model", "metric"])
    assert len(scores) == len(expected)
    np.testing.assert_allclose(scores.loc[expected.index, ["mean", "std"]], expected, atol=0.01)
    p_values = [scores.p_value[model, "global"] for model in ("4gram-td", "3gram-lc", "transformer", "3gram")]
    assert p_values == pytest.approx([0.009, 0.079, 0.168, 0.248], abs=0.01)
    by_family = csv_of(synlm, "score", path, "--weighting", "family").set_index(["model", "metric"])
    assert by_family["mean"]["transformer", "global"] == pytest.approx(22.59, abs=0.005)
    flagged = [line for line in synlm("score", path).splitlines() if "above twice" in line]
    assert [(line.split()[0], line.split("finite: ")[1][:16]) for line in flagged] == [
        ("lstm", "LLLLRL in fold 0"),
        ("srn", "LLLLLR in fold 0"),
    ]


def test_the_metric():
    metric = evaluate.load("hf_synlm/typology")
    values = np.round(RANDOM_ROW, 1)  # with ties
    found = metric.compute(orders=NAMES[::-1], perplexities=values[::-1])
    assert len(found.pop("top3")) == 3
    assert found == pytest.approx(plain_scores(values, slice(None)))
    natural = metric.compute(orders=NAMES, perplexities=2 - TALLY.frequency)
    assert natural.pop("top3") == ["LRRRRL", "LRRRRR", "LLLRRL"]
    assert list(natural.values()) == pytest.approx([100, 100, 31.8, 36.8, 10.5], abs=0.05)
    assert metric.compute(orders=NAMES, perplexities=5 + 1e-9 * np.arange(64, 0, -1))["top3"][0] == "RRRRRR"
    for orders, perplexities, cause in (
        (NAMES[1:], values[1:], "missing"),
        (NAMES, [np.nan, *values[1:]], "NaN"),
        (NAMES, [3] * 64, "constant"),
    ):
        with pytest.raises(InputError, match=cause):
            metric.compute(orders=orders, perplexities=perplexities)


@pytest.mark.parametrize("diverged", [99.0, np.nan])
def test_excluding_a_diverged_run(synlm, write, diverged):
    values = np.append(diverged, RANDOM_ROW[1:])
    scores = csv_of(synlm, "score", write("p.csv", table(m=values)), "--exclude-diverged")
    assert dict(zip(scores.metric, scores["mean"], strict=True)) == pytest.approx(plain_scores(values, slice(1, None)))


@pytest.mark.parametrize(("link", "function"), [("log", np.log), ("2", np.square)])
def test_linking_functions(synlm, write, link, function):
    scores = csv_of(synlm, "score", write("p.csv", table(m=RANDOM_ROW - 9)), "--link", link)
    assert list(scores["mean"]) == pytest.approx(list(plain_scores(function(RANDOM_ROW - 9), slice(None)).values()))


def test_comps_are_averaged_before_scoring(synlm, write):
    rows = [
        f"{order},{comp},{value + sign * place / 99}"
        for place, (order, value) in enumerate(zip(NAMES, RANDOM_ROW, strict=True))
        for comp, sign in (("L", 1), ("R", -1))
    ]
    scores = csv_of(synlm, "score", write("p.csv", "\n".join(["order,comp,perplexity", *rows])))
    assert list(scores["mean"]) == pytest.approx(list(plain_scores(RANDOM_ROW, slice(None)).values()))
    assert "a comp is missing" in synlm.refuses(
        "score", write("p.csv", "\n".join(["order,comp,perplexity", *rows[1:]]))
    )


def test_p_values_are_uniform_on_random_perplexities_with_dependent_folds():
    random = np.random.RandomState(1)
    profiles = list(random.randn(150, 1, 64) + 0.3 * random.randn(150, 2, 64))
    for metric, values in significance.p_values(TARGETS, profiles).items():
        assert stats.kstest(values, "uniform").pvalue > 0.01, metric


def test_holms_correction():
    corrected = significance.holm(np.array([0.04, np.nan, 0.01, 0.03, 0.9]))
    np.testing.assert_allclose(corrected, [0.09, np.nan, 0.04, 0.09, 0.9])


def test_the_bootstrap_equals_a_plain_one_over_families(synlm, write):
    random, families = np.random.RandomState(7), len(TALLY.votes)
    draws = [
        -100 * np.corrcoef(RANDOM_ROW, TALLY.votes[random.randint(families, size=families)].sum(0))[0, 1]
        for _ in range(4_000)
    ]
    [row] = csv_of(synlm, "score", write("p.csv", table(m=RANDOM_ROW))).query("metric == 'global'").itertuples()
    assert [row.ci_low, row.ci_high] == pytest.approx(np.percentile(draws, [2.5, 97.5]), abs=0.7)


def test_a_paired_comparison(synlm, write):
    lefts = np.char.count(NAMES, "L")
    path = write("p.csv", table(a=RANDOM_ROW, scaled=7 * RANDOM_ROW, leftist=RANDOM_ROW - lefts / 3))
    assert (csv_of(synlm, "compare", path, "a", "scaled").p_value == 1).all()
    left = csv_of(synlm, "compare", path, "leftist", "a").set_index("metric").loc["left"]
    assert left.difference == pytest.approx(
        plain_scores(RANDOM_ROW - lefts / 3, slice(None))["left"] - plain_scores(RANDOM_ROW, slice(None))["left"]
    )
    assert left.p_value < 0.001
    assert "no model 'b'" in synlm.refuses("compare", path, "a", "b")


def test_a_planted_effect_and_interaction_are_recovered(synlm, write):
    right = np.array([[letter == "R" for letter in name] for name in NAMES]) - 0.5
    planted = 10 + 0.8 * right[:, 2] - 0.6 * right[:, 0] * right[:, 5] + 0.01 * np.random.RandomState(0).randn(3, 64)
    effects = csv_of(synlm, "score", write("p.csv", table(m=planted)), "--effects").set_index("term").effect
    assert len(effects) == 6 + 15
    assert [effects.pop("PP=R"), effects.pop("S=R × Case=R")] == pytest.approx([0.8, -0.6], abs=0.01)
    assert effects.abs().max() < 0.01


def test_scores_that_make_no_sense_are_left_out_with_the_reason(synlm, write):
    path = write("p.csv", "order,perplexity\nSOV,1\nSVO,1.1\nVSO,1.2\nVOS,1.3\nOVS,1.4\nOSV,1.5\n")
    assert list(csv_of(synlm, "score", path, "--grammar", "sixorders").metric) == ["global"]
    printed = synlm("score", path, "--grammar", "sixorders")
    assert all(f"No {name} score: " in printed for name in ("local", "mrr", "harmony or left"))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").swapcase().replace("NAN", "nan"),
        lambda text: "Results, December\n\n" + text.replace("\n", "\n,,,\n"),
    ],
)
def test_a_table_as_people_save_it(synlm, write, change):
    clean = table(nan=RANDOM_ROW)
    assert synlm("score", write("messy.csv", change(clean))) == synlm("score", write("clean.csv", clean))
    assert synlm("score", write("clean.csv", clean)).splitlines()[1].startswith("nan ")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table(m=RANDOM_ROW).replace("LLLLLR", "LLLLLL"), "line 3: the order LLLLLL is repeated"),
        (table(m=RANDOM_ROW).replace("LLLLLR", "LLLXLL"), "line 3: unknown order"),
        (table(m=RANDOM_ROW).rsplit("\n", 2)[0], "orders are missing: RRRRRR"),
        (table(m=np.append(np.nan, RANDOM_ROW[1:])), "diverged runs have no finite perplexity: LLLLLL"),
        (table(m=np.full(64, 3.0)), "constant"),
        (table(m=-RANDOM_ROW), "must be positive"),
        ("order,ppl\nLLLLLL,3\n", "no header line with the columns order and perplexity"),
        ("order,perplexity\nLLLLLL,three\n", "line 2: the perplexity 'three' is not a number"),
    ],
    ids=range(8),
)
def test_a_wrong_table_gets_one_message(synlm, write, text, cause):
    assert cause in synlm.refuses("score", write("p.csv", text))


def test_a_fold_that_diverged_whole_can_be_excluded(synlm, write):
    path = write("p.csv", table(whole=[RANDOM_ROW, RANDOM_ROW], half=[RANDOM_ROW, RANDOM_ROW * np.nan]))
    means = csv_of(synlm, "score", path, "--exclude-diverged").groupby("model")["mean"].agg(list)
    assert means["half"] == pytest.approx(means["whole"])
    assert "different data (whole: fold 0, 1; half: fold 0)" in synlm("score", path, "--exclude-diverged")
