import io

import evaluate
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hf_synlm import InputError, InputWarning, load_grammar, score
from hf_synlm.io.notes import kept_notes
from hf_synlm.studies.wordorder.scoring import ScoringOptions, assess
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.sources import votes_for

ORDERS = load_grammar().orders
NAMES = ORDERS.names
TALLY = votes_for(ORDERS).tally(ORDERS)
RANDOM_ROW = 10 + np.random.RandomState(0).rand(64)
POSSIBLE = ["LLLLLL", "LLLRRL", "LLLLRL", "LRRRRR", "LRRLRL", "LRRRRL", "RRRRRR", "RRRRRL"]


def table(**models):
    rows = [
        f"{model},{fold},{order},{value!r}"
        for model, folds in models.items()
        for fold, row in enumerate(np.atleast_2d(folds).tolist())
        for order, value in zip(NAMES, row, strict=True)
    ]
    return "\n".join(["model,fold,order,perplexity", *rows]) + "\n"


def csv_of(synlm, *arguments):
    printed = synlm(*arguments, "--format", "csv")
    return pd.read_csv(io.StringIO(printed), keep_default_na=False, na_values=[""])


def scores_of(frame):
    return dict(zip(frame.metric, frame["mean"], strict=True))


def plain_scores(values, kept):
    values, names, frequency = values[kept], np.array(NAMES)[kept], TALLY.frequency[kept]
    left = np.char.count(names, "L")
    blocks = [np.char.startswith(names, start) for start in ("LL", "LR", "RL", "RR")]
    possible = np.isin(names, POSSIBLE)
    within_blocks = [stats.pearsonr(values[block], frequency[block])[0] for block in blocks]
    return {
        "global": -100 * stats.pearsonr(values, frequency)[0],
        "local": -100 * np.mean(within_blocks),
        "mrr": 100 * np.mean(1 / stats.rankdata(values)[possible]),
        "harmony": -100 * stats.pearsonr(values, np.maximum(left, 6 - left))[0],
        "left": -100 * stats.pearsonr(values, left)[0],
    }


def test_the_published_perplexities(shared, synlm):
    path = shared / "data/published-perplexities.csv"
    scores = csv_of(synlm, "score", path, "--keep-diverged").set_index(["model", "metric"])
    expected = pd.read_csv(shared / "expected/scores-of-published-perplexities.csv")
    expected = expected.set_index(["model", "metric"])
    assert len(scores) == len(expected)
    np.testing.assert_allclose(scores.loc[expected.index, ["mean", "std"]], expected, atol=0.01)
    assert list(scores.p_value["4gram-td"][:2]) == pytest.approx([0.0571, 0.0344], abs=5e-5)
    weighted = assess(path, ScoringOptions(weighting="family")).assessment
    by_family = weighted.scores(tests=False).set_index(["model", "metric"])
    assert by_family["mean"]["transformer", "global"] == pytest.approx(22.59, abs=0.005)
    flagged = assess(path, ScoringOptions()).notes
    assert [(line.split()[0], line.split("diverged runs: ")[1][:16]) for line in flagged] == [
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
    nearly_tied = metric.compute(orders=NAMES, perplexities=5 + 1e-9 * np.arange(64, 0, -1))
    assert nearly_tied["top3"][0] == "RRRRRR"
    for orders, perplexities, cause in (
        (NAMES[1:], values[1:], "missing"),
        (NAMES, [np.nan, *values[1:]], "NaN"),
        (NAMES, [3] * 64, "constant"),
    ):
        with pytest.raises(InputError, match=cause):
            metric.compute(orders=orders, perplexities=perplexities)


@pytest.mark.parametrize("diverged", [500.0, np.nan])
@pytest.mark.usefixtures("rough_p_values")
def test_a_diverged_run_is_left_out_unless_it_is_to_be_kept(synlm, write, diverged):
    values = np.append(diverged, RANDOM_ROW[1:])
    path = write("p.csv", table(m=values))
    scores = csv_of(synlm, "score", path)
    assert scores_of(scores) == pytest.approx(plain_scores(values, slice(1, None)))
    assert scores.equals(csv_of(synlm, "score", path, "--exclude-diverged"))
    assert "left out" in synlm("score", path)
    if np.isnan(diverged):
        assert "cannot be kept: LLLLLL" in synlm.refuses("score", path, "--keep-diverged")
    else:
        kept = csv_of(synlm, "score", path, "--keep-diverged")
        assert list(kept["mean"]) == pytest.approx(list(plain_scores(values, slice(None)).values()))
        with pytest.warns(InputWarning, match="left out"):
            found = evaluate.load("hf_synlm/typology").compute(orders=NAMES, perplexities=values)
        assert found["global"] == pytest.approx(scores["mean"][0])


def test_an_order_that_lacks_a_hard_fold_does_not_seem_easy(write):
    costs = np.array([[10], [13]]) + np.arange(64) / 100
    costs[1, -1] = np.nan
    assessment = assess(write("gap.csv", table(m=costs)), ScoringOptions()).assessment
    assert assessment.easiest("m") == NAMES[:3]
    np.testing.assert_allclose(assessment.mean_profile("m"), 11.5 + np.arange(64) / 100)


@pytest.mark.usefixtures("rough_p_values")
def test_an_order_that_is_hard_in_every_fold_has_not_diverged(synlm, write):
    values = np.append(30, RANDOM_ROW[1:])
    path = write("p.csv", table(m=[values, values + 0.1, values + 0.2]))
    assert "on LLLLLL in most folds" in synlm("score", path)
    scores = csv_of(synlm, "score", path)
    assert list(scores["mean"]) == pytest.approx(list(plain_scores(values, slice(None)).values()))


def test_a_reader_gets_one_p_and_no_interval_beside_it(synlm, write):
    path = write("p.csv", table(a=RANDOM_ROW - 7 * TALLY.frequency, b=RANDOM_ROW))
    best = csv_of(synlm, "score", path).iloc[0]
    assert "p_shuffled" not in best
    first_row = synlm("score", path).splitlines()[1].split()
    assert first_row[:3] == ["a", f"{best['mean']:.1f}", f"{best.p_corrected:.3f}*"]
    compared = synlm("compare", path, "a", "b").split()
    assert compared[:6] == ["metric", "a", "b", "difference", "p", "global"]
    by_family = synlm("score", path, "--weighting", "family")
    assert "Weighting by family cannot change a model's mrr, harmony or left" in by_family


@pytest.mark.parametrize(("link", "function"), [("log", np.log), ("2", np.square)])
@pytest.mark.usefixtures("rough_p_values")
def test_linking_functions(synlm, write, link, function):
    scores = csv_of(synlm, "score", write("p.csv", table(m=RANDOM_ROW - 9)), "--link", link)
    expected = list(plain_scores(function(RANDOM_ROW - 9), slice(None)).values())
    assert list(scores["mean"]) == pytest.approx(expected)


@pytest.mark.usefixtures("rough_p_values")
def test_comps_are_averaged_before_scoring(synlm, write):
    rows = [
        f"{order},{comp},{value + sign * place / 99}"
        for place, (order, value) in enumerate(zip(NAMES, RANDOM_ROW, strict=True))
        for comp, sign in (("L", 1), ("R", -1))
    ]
    scores = csv_of(synlm, "score", write("p.csv", "\n".join(["order,comp,perplexity", *rows])))
    expected = list(plain_scores(RANDOM_ROW, slice(None)).values())
    assert list(scores["mean"]) == pytest.approx(expected)
    incomplete = write("p.csv", "\n".join(["order,comp,perplexity", *rows[1:]]))
    assert "a comp is missing" in synlm.refuses("score", incomplete)


def test_the_bootstrap_equals_a_plain_one_over_families(synlm, write):
    random, families = np.random.RandomState(7), len(TALLY.votes)
    draws = []
    for _ in range(4_000):
        votes = TALLY.votes[random.randint(families, size=families)].sum(0)
        draws.append(-100 * np.corrcoef(RANDOM_ROW, votes)[0, 1])
    scores = csv_of(synlm, "score", write("p.csv", table(m=RANDOM_ROW)))
    [row] = scores.query("metric == 'global'").itertuples()
    assert [row.ci_low, row.ci_high] == pytest.approx(np.percentile(draws, [2.5, 97.5]), abs=0.7)


def test_a_paired_comparison(synlm, write):
    lefts = np.char.count(NAMES, "L")
    path = write(
        "p.csv", table(a=RANDOM_ROW, scaled=7 * RANDOM_ROW, leftist=RANDOM_ROW - lefts / 3)
    )
    assert (csv_of(synlm, "compare", path, "a", "scaled").p_value == 1).all()
    left = csv_of(synlm, "compare", path, "leftist", "a").set_index("metric").loc["left"]
    expected = (
        plain_scores(RANDOM_ROW - lefts / 3, slice(None))["left"]
        - plain_scores(RANDOM_ROW, slice(None))["left"]
    )
    assert left.difference == pytest.approx(expected)
    assert left.p_value == pytest.approx(2 / 64)  # the direction of each switch, and the opposite
    assert "no model 'b'" in synlm.refuses("compare", path, "a", "b")


def test_a_planted_effect_and_interaction_are_recovered(synlm, write):
    right = np.array([[letter == "R" for letter in name] for name in NAMES]) - 0.5
    planted = 10 + 0.8 * right[:, 2] - 0.6 * right[:, 0] * right[:, 5]
    noise = 0.01 * np.random.RandomState(0).randn(3, 64)
    path = write("p.csv", table(m=planted + noise))
    effects = csv_of(synlm, "score", path, "--effects").set_index("term").effect
    assert len(effects) == 6 + 15
    found = [effects.pop("PP=R"), effects.pop("S=R × Case=R")]
    assert found == pytest.approx([0.8, -0.6], abs=0.01)
    assert effects.abs().max() < 0.01
    assert "A row with ×" in " ".join(synlm("score", path, "--effects").split())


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
@pytest.mark.usefixtures("rough_p_values")
def test_a_table_as_people_save_it(synlm, write, change):
    clean = table(nan=RANDOM_ROW)
    printed = synlm("score", write("clean.csv", clean))
    assert synlm("score", write("messy.csv", change(clean))) == printed
    assert printed.splitlines()[1].startswith("nan ")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table(m=RANDOM_ROW).replace("LLLLLR", "LLLLLL"), "line 3: the order LLLLLL is repeated"),
        (table(m=RANDOM_ROW).replace("LLLLLR", "LLLXLL"), "line 3: unknown order"),
        (table(m=RANDOM_ROW).rsplit("\n", 2)[0], "orders are missing: RRRRRR"),
        (table(m=np.full(64, np.nan)), "diverged"),
        (table(m=np.full(64, 3.0)), "constant"),
        (table(m=-RANDOM_ROW), "must be positive"),
        ("order,ppl\nLLLLLL,3\n", "no header line with the columns order and perplexity"),
        ("order,perplexity\nLLLLLL,three\n", "line 2: the perplexity 'three' is not a number"),
    ],
    ids=range(8),
)
def test_a_wrong_table_gets_one_message(synlm, write, text, cause):
    assert cause in synlm.refuses("score", write("p.csv", text))


@pytest.mark.usefixtures("rough_p_values")
def test_a_fold_that_diverged_whole_can_be_excluded(synlm, write):
    path = write(
        "p.csv", table(whole=[RANDOM_ROW, RANDOM_ROW], half=[RANDOM_ROW, RANDOM_ROW * np.nan])
    )
    means = csv_of(synlm, "score", path, "--exclude-diverged").groupby("model")["mean"].agg(list)
    assert means["half"] == pytest.approx(means["whole"])
    printed = synlm("score", path, "--exclude-diverged")
    assert "different data (whole: fold 0, 1; half: fold 0)" in printed


def with_cell(text, line, cell):
    lines = text.split("\n")
    lines[line - 1] = lines[line - 1].rpartition(",")[0] + "," + cell
    return "\n".join(lines)


@pytest.mark.parametrize("cell", ["NA", "", "#N/A"])
@pytest.mark.usefixtures("rough_p_values")
def test_a_failed_run_is_missing_with_a_note(synlm, write, cell):
    path = write("p.csv", with_cell(table(m=RANDOM_ROW), 2, cell))
    result = synlm.run("score", path, "--format", "csv")
    found = scores_of(pd.read_csv(io.StringIO(result.out)))
    assert found == pytest.approx(plain_scores(RANDOM_ROW, slice(1, None)))
    [said] = result.err.splitlines()
    assert f"{path}, line 2: the perplexity of LLLLLL is" in said and "missing" in said


def read(write, text):
    with kept_notes(passed_on=False) as notes:
        scoring = assess(write("p.csv", text), ScoringOptions())
    return scoring, notes


def test_a_failed_comp_takes_its_order_out_and_a_failed_fold_goes_whole(write):
    rows = [
        f"{fold},{order},{comp},{'NA' if fold or (order, comp) == ('LLLLLL', 'R') else value}"
        for order, value in zip(NAMES, RANDOM_ROW, strict=True)
        for comp in "LR"
        for fold in (0, 1)
    ]
    scoring, notes = read(write, "\n".join(["fold,order,comp,perplexity", *rows]))
    np.testing.assert_allclose(scoring.assessment.profiles["model"], [[np.nan, *RANDOM_ROW[1:]]])
    assert "(129 such rows)" in notes[0] and "fold 1 of model" in notes[1]
    assert scoring.notes == []


def test_values_that_are_no_perplexities_get_a_note(write):
    scoring, [said] = read(write, with_cell(table(m=RANDOM_ROW), 4, "0.93"))
    assert "line 4: 0.93 is no perplexity" in said
    assert scoring.notes == [
        "m has runs below half their fold's median perplexity: LLLLRL in fold 0 (0.93). "
        "They are kept."
    ]


def test_other_spellings_of_a_name_are_the_same_name(write):
    clean = table(lstm=[RANDOM_ROW, RANDOM_ROW[::-1]])
    messy = clean.replace("lstm,1,", "LSTM.,1,").replace(
        "lstm,0,LLLLLR", "ｌｓｔｍ,0.0,ＬＬＬＬＬＲ."
    )
    scoring, notes = read(write, messy)
    [profile] = scoring.assessment.profiles.values()
    np.testing.assert_array_equal(profile, [RANDOM_ROW, RANDOM_ROW[::-1]])
    assert len(notes) == 2 and "line 3: the fold '0.0' was read as '0'" in notes[0]
    scoring, [said] = read(write, table(lstm=RANDOM_ROW, LSTM=RANDOM_ROW))
    assert scoring.assessment.models == ["lstm", "LSTM"] and "kept apart" in said


@pytest.mark.usefixtures("rough_p_values")
def test_a_fold_in_which_most_runs_diverged(synlm, write):
    values = RANDOM_ROW + 490 * (np.arange(64) % 8 < 5)
    path = write("p.csv", table(a=values, b=RANDOM_ROW))
    scored = synlm.run("score", path, "--exclude-diverged", "--format", "csv")
    frame = pd.read_csv(io.StringIO(scored.out))
    assert scores_of(frame[frame.model == "a"]) == pytest.approx(plain_scores(values, slice(None)))
    assert f"{path}: a has a median over twice its lowest tenth in fold 0 (500" in scored.err
    compared = synlm.run("compare", path, "a", "b")
    assert compared.err == scored.err and "twice its lowest tenth" in compared.out


@pytest.mark.usefixtures("rough_p_values")
def test_the_link_also_holds_for_effects_and_comparisons(synlm, write):
    path = write("p.csv", table(a=np.exp(2 + 0.3 * np.char.endswith(NAMES, "R")), b=RANDOM_ROW - 9))
    flags = ["--effects", "--link", "log", "--weighting", "genus", "--format", "csv"]
    result = synlm.run("score", path, *flags)
    effects = pd.read_csv(io.StringIO(result.out)).set_index(["model", "term"]).effect
    assert effects["a", "Case=R"] == pytest.approx(0.3)
    assert "no effect on --effects" in result.err
    expected = plain_scores(np.log(RANDOM_ROW - 9), slice(None))
    compared = csv_of(synlm, "compare", path, "a", "b", "--link", "log")
    assert list(compared.second) == pytest.approx([*expected.values()])


@pytest.mark.usefixtures("rough_p_values")
def test_score_in_python(synlm, write):
    frame = pd.DataFrame({"Order": NAMES, "Perplexity": RANDOM_ROW})
    path = write("p.csv", frame.to_csv(index=False))
    expected = csv_of(synlm, "score", path, "--weighting", "genus")
    pd.testing.assert_frame_equal(score(frame.set_index("Order"), weighting="genus"), expected)
    frame.loc[0, "Perplexity"] = None
    with pytest.warns(InputWarning, match="row 0 .* is missing"):
        assert scores_of(score(frame)) == pytest.approx(plain_scores(RANDOM_ROW, slice(1, None)))
    for source, settings, cause in (
        (path, {"weighting": "genera"}, "one of language, genus, family"),
        (frame[["Order"]], {}, "no column 'perplexity'"),
        ({"order": NAMES}, {}, "give a data frame"),
    ):
        with pytest.raises(InputError, match=cause):
            score(source, **settings)


def test_a_table_counts_once_however_its_path_is_written(write):
    path = write("costs.csv", table(lstm=RANDOM_ROW))
    again = path.parent / ".." / path.parent.name / path.name
    with pytest.warns(InputWarning, match="given twice"):
        scoring = assess([path, again], ScoringOptions())
    assert len(scoring.assessment.profiles["lstm"]) == 1


def test_a_copy_of_a_table_is_no_replicate(write):
    path, copy = (write(name, table(lstm=RANDOM_ROW)) for name in ("a.csv", "a (1).csv"))
    with pytest.warns(InputWarning, match="has the same runs as"):
        scoring = assess([path, copy], ScoringOptions())
    assert len(scoring.assessment.profiles["lstm"]) == 1
    wider = write("b.csv", table(lstm=RANDOM_ROW, srn=RANDOM_ROW))
    assert "replicates of lstm are identical" in assess([path, wider], ScoringOptions()).notes[0]


def test_two_orders_that_are_left_give_no_correlation():
    targets = Targets({"global": np.array([[5.0, 3, 2, 1]])}, np.zeros((1, 4), int), {}, ())
    costs = np.array([[10, 10.001, np.nan, np.nan], [1, 3, 4, np.nan]])
    of_two, of_three = targets.score(costs)["global"][0]
    assert np.isnan(of_two)
    assert of_three == pytest.approx(100)
