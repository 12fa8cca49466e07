"""The word-order study on languages that differ in length, and on a few orders."""

import json
import math
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from test_roles import CATS

import hf_synlm
from hf_synlm import InputWarning, Oracle, load_grammar
from hf_synlm.studies.wordorder.by_order import ambiguity_points, order_table
from hf_synlm.typology.sources import votes_for

ROLES = load_grammar("roles").orders
FREQUENCIES = {"SOV-case": 9, "SOV-none": 4, "OSV-case": 1, "OSV-none": 0}
FREQUENCIES |= {"free-case": 3, "free-none": 2}
SMALL = {"sentences": 200, "jobs": 1, "tokenizer": "word"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cats")
    (folder / "cats.yaml").write_text(CATS)
    pd.Series(FREQUENCIES, name="frequency").rename_axis("order").to_csv(folder / "frequencies.csv")
    files = {"grammar": folder / "cats.yaml", "frequencies": folder / "frequencies.csv"}
    models = ["2gram", "3gram-lc", "3gram-lc-marginal", "oracle"]
    options = {"folds": [0, 1], "words": True, "measures": True, "curve": [0.25], **SMALL}
    hf_synlm.run_study("wordorder", folder / "run", models=models, **files, **options)
    return folder


@pytest.fixture(scope="module")
def tables(folder):
    return hf_synlm.load_run(folder / "run")


def bits_of(tables, model):
    """Folds by orders."""
    runs = tables["perplexities"].query("model == @model")
    return runs.pivot(index="fold", columns="order", values="bits_per_sentence")[list(FREQUENCIES)]


def test_bits_a_sentence_are_the_mean_cost_of_the_test_sentences(folder, tables):
    for order in FREQUENCIES:
        test = hf_synlm.sample(n=200, grammar=folder / "cats.yaml", order=order)[160:180]
        oracle = Oracle(load_grammar(f"{folder / 'cats.yaml'}:{order}"))
        bits = -np.mean([oracle.sentence_log_probability(text) for text in test]) / math.log(2)
        assert bits_of(tables, "oracle").loc[0, order] == pytest.approx(bits)
    bigrams = tables["perplexities"].query("model == '2gram'")
    distance = bigrams.set_index(["fold", "order"])["oracle_distance"]
    expected = (bits_of(tables, "2gram") - bits_of(tables, "oracle")).stack()
    assert distance.to_dict() == pytest.approx(expected.to_dict())


def test_summing_over_parses_gains_only_where_simplified_trees_are_ambiguous(tables):
    gain = bits_of(tables, "3gram-lc") - bits_of(tables, "3gram-lc-marginal")
    assert (gain["free-none"] > 0.1).all()
    assert gain.drop(columns="free-none").to_numpy() == pytest.approx(0, abs=1e-9)


def test_every_comparison_is_of_bits_a_sentence(folder, tables):
    expected = {
        model: -100 * bits_of(tables, model).corrwith(pd.Series(FREQUENCIES), axis=1).mean()
        for model in ("2gram", "oracle")
    }
    files = {"grammar": folder / "cats.yaml", "frequencies": folder / "frequencies.csv"}
    bare = tables["perplexities"].drop(columns=["perplexity", "bits_per_word"])
    for scores in (
        tables["scores"],
        tables["curve_scores"].query("stage == 1").assign(model="2gram").iloc[:1],
        hf_synlm.score(folder / "run/perplexities.csv", frequencies=files["frequencies"]),
        hf_synlm.score(bare, **files),
    ):
        row = scores.query("model == '2gram' and metric == 'global'")
        assert row["mean"].item() == pytest.approx(expected["2gram"])
    difference = hf_synlm.compare(folder / "run", "2gram", "oracle")["difference"][0]
    assert difference == pytest.approx(expected["2gram"] - expected["oracle"])
    bits = bits_of(tables, "2gram").mean()
    effect = tables["effects"].query("model == '2gram' and term == 'Case=none'")["effect"].item()
    wanted = bits.filter(like="none").mean() - bits.filter(like="case").mean()
    assert effect == pytest.approx(wanted)
    assert set(tables["measures"]["measure"]) == {"ambiguity", "stack_depth_td", "stack_depth_lc"}
    with pytest.warns(InputWarning, match="differ in length.*Score bits_per_sentence instead"):
        hf_synlm.score(tables["perplexities"].drop(columns="bits_per_sentence"), **files)


@pytest.mark.parametrize("by", ["category", "length"])
def test_an_explanation_adds_up_to_the_difference_in_bits_a_sentence(folder, tables, by):
    bits = bits_of(tables, "2gram").mean()
    parts = hf_synlm.explain(folder / "run", "free-none", "free-case", model="2gram", by=by)
    expected = bits["free-case"] - bits["free-none"]
    assert parts["difference"].sum() == pytest.approx(expected, abs=1e-5)
    assert by != "length" or list(parts["group"]) == ["2", "4"]
    score = hf_synlm.explain(folder / "run", score="global", model="2gram", by=by)["score"].sum()
    expected = tables["scores"].query("model == '2gram'")["mean"].iloc[0]
    assert score == pytest.approx(expected, abs=1e-3)


def test_a_word_keeps_its_id_where_others_are_dropped(folder):
    marked, plain = (
        hf_synlm.load_words(folder / "run", "oracle", order) for order in ("SOV-case", "free-none")
    )
    kept = marked.query("token != 'ob'").set_index("word_id")["token"]
    assert plain.set_index("word_id")["token"].sort_index().equals(kept.sort_index())


def test_the_report_has_each_order_and_ambiguity(folder, tables):
    page = (folder / "run/report.html").read_text()
    bits = bits_of(tables, "2gram")["free-case"]
    assert f"{bits.mean():.3f} ± {bits.std():.3f}" in page
    assert "diverged" not in page
    panel = hf_synlm.plot(folder / "run", "against_ambiguity").axes[0]
    ambiguity = tables["measures"].query("measure == 'ambiguity'").groupby("order")["value"].mean()
    expected = sorted(
        zip(ambiguity[list(FREQUENCIES)], bits_of(tables, "2gram").mean(), strict=True)
    )
    np.testing.assert_allclose(
        sorted(tuple(point) for line in panel.lines for point in line.get_xydata()), expected
    )
    stages = tables["curves"].query("model == '2gram'")
    curves = stages.groupby(["order", "stage"])["bits_per_sentence"].mean()
    lines = hf_synlm.plot(folder / "run", "order_curves").axes[0].lines
    np.testing.assert_allclose([line.get_ydata() for line in lines], curves.unstack())


@pytest.mark.usefixtures("no_figures")
def test_a_few_orders_are_compared_on_the_folds_that_they_share(synlm, tmp_path):
    flags = ["--models", "2gram", "--sentences", 200, "--comp", "L", "--jobs", 1, "--out", tmp_path]
    synlm("wordorder", "--orders", "LLLLLL", "--folds", "0,1", *flags)
    assert "† has no such fold" in synlm("wordorder", "--orders", "RRRRRR", "--folds", 2, *flags)
    printed = synlm("wordorder", "--orders", "RRRRRR", "--folds", 1, *flags)
    for row in hf_synlm.load_run(tmp_path)["perplexities"].query("fold == 1").itertuples():
        assert [row.order, f"{row.bits_per_sentence:.3f}"] in map(str.split, printed.splitlines())


@pytest.mark.usefixtures("no_figures", "short_checks")
def test_a_search_of_the_first_sentences_has_their_bits_and_their_distance(write, tmp_path):
    grammar = write("g.yaml", CATS)
    options = {"orders": ["SOV-case", "OSV-case", "free-none"], "folds": [0], "epochs": 1, **SMALL}
    options |= {"models": ["srnng-lc", "oracle"], "search_sentences": 10, "group_size": 3}
    options |= {"architectures": {"srnng": {"hidden_size": 7}}, "beam": {"size": 4, "word_size": 2}}
    frames = hf_synlm.run_study("wordorder", tmp_path / "run", grammar=grammar, **options)
    runs = frames["perplexities"]
    searched = runs.query("model == 'srnng-lc'").set_index("order")
    for order in options["orders"]:
        test = hf_synlm.sample(n=200, grammar=grammar, order=order)[160:170]
        row = searched.loc[order]
        oracle = Oracle(load_grammar(f"{grammar}:{order}"))
        floor = -np.mean([oracle.sentence_log_probability(text) for text in test]) / math.log(2)
        expected = row["bits_per_word"] * len(" ".join(test).split()) / 10
        assert row["bits_per_sentence"] == pytest.approx(expected)
        assert row["oracle_distance"] == pytest.approx(row["bits_per_sentence"] - floor)


@pytest.mark.usefixtures("no_figures", "short_checks")
def test_the_search_allows_the_chains_that_dropping_words_makes(write, tmp_path):
    rules = [
        f"{parent} -> N:{child} K:ob @Case"
        for parent, child in pairwise(["ROOT", "A", "B", "C", "Noun"])
    ]
    switches = "switches: {Case: {values: {case: [N, K], none: [N]}}}"
    grammar = write("g.yaml", f"{switches}\nrules: {rules}\nwords: {{Noun: [cat, dog]}}")
    options = {"models": "srnng-td", "folds": [0], "guide": False, "save_models": True, **SMALL}
    options |= {"epochs": 1, "architectures": {"srnng": {"hidden_size": 7}}}
    frames = hf_synlm.run_study("wordorder", tmp_path / "run", grammar=grammar, **options)
    runs = frames["perplexities"]
    assert list(runs["search_error"].dropna()) == [0, 0]
    configs = sorted(tmp_path.glob("run/models/srnng-td/fold0/*/config.json"))
    assert [json.loads(path.read_text())["unary_chain"] for path in configs] == [1, 4]


def test_free_order_has_not_diverged_but_half_as_many_bits_again_has():
    bits = pd.Series(30 + np.random.RandomState(0).rand(56), ROLES.names)
    bits[bits.index.str.startswith("free")] += 7
    bits["SVO-none-NRel-Prep"] = 46
    with pytest.warns(
        InputWarning,
        match=r"SVO-none-NRel-Prep in fold 0 \(46 bits\)\. They are left out\. .* over twice",
    ):
        scores = hf_synlm.score(
            bits.rename_axis("order").reset_index(name="bits_per_sentence"), grammar="roles"
        )
    frequency = pd.Series(votes_for(ROLES).tally(ROLES).frequency, ROLES.names)
    assert scores["mean"][0] == pytest.approx(-100 * bits[bits < 46].corr(frequency))


def test_the_built_in_counts_have_the_totals_of_wals():
    """The totals are those of the chapters 81, 51, 90 and 85."""
    ballots = votes_for(ROLES).ballots
    totals = [
        [
            sum(ballot.languages for ballot in ballots if ballot.values[place] == value)
            for value in range(size)
        ]
        for place, size in enumerate((7, 2, 2, 2))
    ]
    assert totals == [[564, 488, 95, 25, 11, 4, 189], [652, 379], [141, 579], [511, 577]]


def test_an_order_that_lacks_a_hard_fold_keeps_its_height_against_ambiguity():
    """A cost is the sum of its fold's part and its order's, so the lost one is known."""
    runs = {"fold": [0, 0, 1], "order": ["SVO", "OSV", "SVO"], "cost": [10, 11, 20]}
    points = ambiguity_points(pd.DataFrame(runs).assign(model="srn", value=0.5), "cost")
    assert points.to_numpy().tolist() == [["srn", "SVO", 0.5, 15], ["srn", "OSV", 0.5, 16]]


def test_the_table_of_orders_leaves_out_a_fold_in_which_an_order_lacks_a_variant():
    """Both orders cost the same, but an interrupted run lacks one's harder variant in fold 1."""
    rows = [
        ("2gram", fold, order, comp, bits)
        for fold in (0, 1)
        for order in ("SOV", "SVO")
        for comp, bits in (("L", 10.0), ("R", 12.0))
    ]
    runs = pd.DataFrame(rows[:-1], columns=["model", "fold", "order", "comp", "bits_per_sentence"])
    run = SimpleNamespace(
        perplexities=runs, frames={}, bits_column="bits_per_sentence", keep_diverged=False
    )
    assert order_table(run).rows == [["SOV", "11.000"], ["SVO", "11.000"]]
