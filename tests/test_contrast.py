"""`synlm contrast`, against SciPy's paired t test and closed forms."""

import json
import shutil
from itertools import product

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from scipy import stats
from test_roles import CATS

import hf_synlm
from hf_synlm import InputError, InputWarning, contrast, load_grammar
from hf_synlm.evaluation.contrasts.estimates import min_f
from hf_synlm.evaluation.contrasts.figure import within_unit_margins
from hf_synlm.intervals import student_mean

THREE_ITEMS = "item,cond,rt\n1,a,12\n1,b,10\n2,a,24\n2,b,20\n3,a,39\n3,b,30\n"
BY_ITEM = {"value": "rt", "over": "item"}
FLAGS = ["--value", "rt", "--over", "item"]


def crossed(seed=0, **factors):
    """A table with a random `rt` for every combination of these levels."""
    frame = pd.DataFrame(product(*factors.values()), columns=list(factors))
    return frame.assign(rt=np.random.default_rng(seed).normal(300, 30, len(frame)))


def assert_is_paired_test(row, first, second):
    expected = stats.ttest_rel(first, second)
    assert row["difference"] == pytest.approx(np.mean(first - second))
    assert (row["low"], row["high"]) == pytest.approx(expected.confidence_interval())
    assert (row["t"], row["p_value"]) == pytest.approx((expected.statistic, expected.pvalue))
    assert (row["units"], row["df"]) == (len(first), expected.df)


def test_differences_of_2_4_and_9(synlm, write):
    path = write("t.csv", THREE_ITEMS)
    [row] = contrast(path, "cond: a vs b", **BY_ITEM).to_dict("records")
    found = [row[name] for name in ("difference", "low", "high", "p_value", "p_corrected")]
    assert found == pytest.approx([5, -3.957, 13.957, 0.138, 0.138], abs=5e-4)
    printed = synlm("contrast", path, "COND:A VS. B", *FLAGS).splitlines()
    assert printed[1].split() == ["item", "3", "25.0", "20.0", "5.0", "-4.0", "to", "14.0", "0.138"]
    assert printed[2] == "The difference in rt: a minus b (cond)."


def test_the_caption_counts_no_group_that_has_no_test(synlm, write):
    frame = crossed(model="xyz", item=range(3), cond="ab")
    printed = synlm("contrast", write("all.csv", frame.to_csv(index=False)), "cond: a vs b", *FLAGS)
    assert "corrects p for the 3 tests." in printed
    path = write("few.csv", frame[:-4].to_csv(index=False))  # The model z has only one item.
    assert "for the tests that could be made." in synlm("contrast", path, "cond: a vs b", *FLAGS)


def test_levels_count_alike_however_many_rows_they_have():
    frame = crossed(item=range(9), cond="abcd", trial=range(4)).sample(120, random_state=0)
    means = frame.pivot_table("rt", "item", "cond")
    [(_, row)] = contrast(frame, "cond: a,b vs d", **BY_ITEM).iterrows()
    assert_is_paired_test(row, (means["a"] + means["b"]) / 2, means["d"])


def test_two_comparisons_give_the_difference_of_the_differences():
    frame = crossed(item=range(7), verb="ab", comma="xyz")
    means = frame.pivot_table("rt", "item", ["verb", "comma"])
    effects = means["a"] - means["b"]
    [(_, row)] = contrast(frame, "verb: a vs b", "comma: z,x vs y", **BY_ITEM).iterrows()
    assert_is_paired_test(row, (effects["x"] + effects["z"]) / 2, effects["y"])


def test_each_model_has_a_row_and_holm_corrects_over_them():
    from statsmodels.stats.multitest import multipletests

    frame = crossed(model=["z", "m", "a"], region=[1, 2], item=range(8), cond="ab")
    result = contrast(frame, "cond: a vs b", where="region: 2", **BY_ITEM)
    assert list(result["model"]) == ["z", "m", "a"]
    for _, row in result.iterrows():
        means = frame[frame["model"] == row["model"]].pivot_table("rt", "item", ["region", "cond"])
        assert_is_paired_test(row, means[2, "a"], means[2, "b"])
    corrected = multipletests(result["p_value"], method="holm")[1]
    assert list(result["p_corrected"]) == pytest.approx(corrected)
    assert len(contrast(frame, "cond: a vs b", by="model,region", **BY_ITEM)) == 6
    assert "model" not in contrast(frame, "model: z vs a", **BY_ITEM)
    with pytest.warns(InputWarning, match="3 models are averaged"):
        assert len(contrast(frame, "cond: a vs b", by="region", **BY_ITEM)) == 2


def test_readers_and_items_give_clarks_min_f():
    frame = crossed(reader=range(6), item=range(9), cond="ab").sample(95, random_state=1)
    frame["rt"] += 25 * (frame["cond"] == "a")
    result = contrast(frame, "cond: a vs b", value="rt", over=["reader", "item"]).set_index("over")
    for unit in ("reader", "item"):
        means = frame.pivot_table("rt", unit, "cond")
        assert_is_paired_test(result.loc[unit], means["a"], means["b"])
    f1, f2 = result["t"][:2] ** 2
    freedom = (f1 + f2) ** 2 / (f1**2 / 8 + f2**2 / 5)
    expected = stats.f.sf(f1 * f2 / (f1 + f2), 1, freedom)
    assert result.loc["min F'", ["df", "p_value"]].tolist() == pytest.approx([freedom, expected])
    assert list(result["p_corrected"]) == list(result["p_value"])


def test_a_unit_that_lacks_a_condition_is_left_out_and_counted(write):
    path = write("t.csv", THREE_ITEMS + "4,a,100\n5,a,7\n5,b,NA\n6,filler,1\n")
    with pytest.warns(InputWarning) as caught:
        result = contrast(path, "cond: a vs b", **BY_ITEM)
    assert result[["units", "left_out", "difference"]].to_numpy().tolist() == [[3, 2, 5]]
    notes = " ".join(str(warning.message) for warning in caught)
    assert "1 of the 9 compared rows have no rt" in notes
    assert "left out 2 of the values of item" in notes


def test_a_group_with_too_few_units_or_no_variation_has_no_test():
    frame = crossed(model=["good", "one", "flat"], item=range(3), cond="ab")
    frame = frame[(frame["model"] != "one") | (frame["item"] == 0)].copy()
    frame.loc[frame["model"] == "flat", "rt"] = [3, 1, 4, 2, 5, 3]
    with pytest.warns(InputWarning) as caught:
        result = contrast(frame, "cond: a vs b", **BY_ITEM)
    assert list(result["p_corrected"].isna()) == [False, True, True]
    assert result["p_corrected"][0] == result["p_value"][0]
    assert result["difference"][2] == 2
    assert "for flat: the difference is the same" in str(caught[0].message)
    assert "for one: fewer than two" in str(caught[1].message)


def test_true_and_false_count_as_1_and_0():
    frame = crossed(item=range(9), cond="ab")
    truths = contrast(frame.assign(rt=frame["rt"] > 300), "cond: a vs b", **BY_ITEM)
    numbers = contrast(frame.assign(rt=1 * (frame["rt"] > 300)), "cond: a vs b", **BY_ITEM)
    pd.testing.assert_frame_equal(truths, numbers)


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (THREE_ITEMS, ["kind: a vs b", *FLAGS], "no column 'kind'; there are item, cond, rt"),
        (THREE_ITEMS, ["cond: a vs c", *FLAGS], "cond has no level 'c'; it has a, b"),
        (THREE_ITEMS, ["cond: a vs A", *FLAGS], "level a of cond is named twice"),
        (THREE_ITEMS, ["cond a vs b", *FLAGS], "is no comparison"),
        (THREE_ITEMS, ["cond: a vs b", "cond: b vs a", *FLAGS], "cond is named twice"),
        (THREE_ITEMS, ["cond: a vs b"], "--over; the columns are item, cond, rt"),
        (THREE_ITEMS, ["cond: a vs b", *FLAGS, "--where", "item: 1"], "and there is 1"),
        (THREE_ITEMS, ["cond: a vs b", *FLAGS, "--where=item: 1", "--where=Item: 2,3"], "twice"),
        ("item,cond,rt\n1,a,1\n2,b,2\n", ["cond: a vs b", *FLAGS], "and there are none"),
        (THREE_ITEMS + ",a,3\n", ["cond: a vs b", *FLAGS], "line 8: this row is compared, but"),
        (THREE_ITEMS + "#N/A,a,3\n", ["cond: a vs b", *FLAGS], "line 8: this row is compared"),
        (THREE_ITEMS + "NaN,a,3\n", ["cond: a vs b", *FLAGS], "line 8: this row is compared"),
        (THREE_ITEMS + "3,a,inf\n", ["cond: a vs b", *FLAGS], "line 8: the rt is infinite"),
    ],
)
def test_refusals(table, arguments, message, synlm, write):
    assert message in synlm.refuses("contrast", write("t.csv", table), *arguments)


def test_the_paired_test_holds_its_level_where_items_differ_in_their_effect():
    """Each of 2,000 groups is one experiment, with four trials in each item and condition."""
    random = np.random.default_rng(0)
    frame = crossed(run=range(2000), item=range(5), cond="ab", trial=range(4))
    frame["rt"] += random.normal(0, 50, len(frame) // 4).repeat(4)
    result = contrast(frame, "cond: a vs b", by="run", **BY_ITEM)
    print((result["p_value"] < 0.05).mean())
    assert 0.04 < (result["p_value"] < 0.05).mean() < 0.06
    assert (result["p_corrected"] < 0.05).sum() <= 1


def test_min_f_holds_its_level_where_readers_alone_do_not():
    random, passed = np.random.default_rng(0), []
    for _ in range(2000):
        effects = random.normal(size=(12, 8)) + random.normal(size=(12, 1)) + random.normal(size=8)
        readers, items = student_mean(effects.mean(1)), student_mean(effects.mean(0))
        passed.append([readers.p_value < 0.05, min_f(readers, items).p_value < 0.05])
    by_readers, by_both = np.mean(passed, axis=0)
    print(by_readers, by_both)
    assert by_readers > 0.15
    assert 0.03 < by_both < 0.06


def test_a_taste_for_subjects_before_objects_has_a_size_though_relabelling_misses_it():
    orders = load_grammar("roles").orders
    frame = crossed(fold=range(5), order=orders.names)
    frame["Clause"] = frame["order"].str.partition("-")[0]
    is_subject_first = frame["Clause"].isin(["SOV", "SVO", "VSO"])
    frame["bits"] = frame["rt"] / 300 + 500 - 100 * is_subject_first
    result = contrast(frame, "Clause: VOS,OVS,OSV vs SOV,SVO,VSO", value="bits", over="fold")
    assert 99.9 < result["low"][0] < 100 < result["high"][0] < 100.1
    assert result["p_value"][0] < 1e-9


def test_the_figure_has_paired_intervals(synlm, tmp_path):
    means = crossed(item=range(6), cond="ab").pivot_table("rt", "item", "cond").to_numpy()
    low, high = stats.ttest_rel(*means.T).confidence_interval()
    assert within_unit_margins(means, 0) == pytest.approx((high - low) / 2 / np.sqrt(2))
    crossed(reader=range(3), item=range(3), verb="ab", comma="xy").to_csv(tmp_path / "t.csv")
    design = ["verb: a vs b", "comma: x vs y", "--value", "rt", "--over", "reader,item"]
    synlm("contrast", tmp_path / "t.csv", *design, "--plot", tmp_path / "c.svg")
    picture = (tmp_path / "c.svg").read_text()
    assert all(label in picture for label in ("comma: x", "min F'", "where comma is x"))


@pytest.fixture(scope="module")
def cats(tmp_path_factory):
    folder = tmp_path_factory.mktemp("contrast")
    (folder / "cats.yaml").write_text(CATS)
    options = {"sentences": 200, "jobs": 1, "tokenizer": "word", "folds": [0, 1, 2]}
    hf_synlm.wordorder(out=folder / "run", grammar=folder / "cats.yaml", models="2gram", **options)
    return folder / "run"


def bits_of(run):
    runs = hf_synlm.load_run(run)["perplexities"]
    return runs.pivot_table("bits_per_sentence", "fold", "order")


def test_a_run_folder_is_compared_in_bits_a_sentence_over_folds(cats):
    bits = bits_of(cats)
    [(_, row)] = contrast(cats, "clause: osv vs sov").iterrows()
    assert (row["model"], row["over"]) == ("2gram", "fold")
    assert_is_paired_test(
        row, bits.filter(like="OSV").mean(axis=1), bits.filter(like="SOV").mean(axis=1)
    )
    [(_, row)] = contrast(cats, "order: free-none vs SOV-case").iterrows()
    assert_is_paired_test(row, bits["free-none"], bits["SOV-case"])


def test_a_runs_own_table_is_not_overwritten(cats, synlm):
    message = synlm.refuses("contrast", cats, "Clause: OSV vs SOV", "--out", cats / "orders.csv")
    assert "overwritten" in message


def test_a_missing_order_takes_its_partner_with_it(cats, tmp_path):
    bits, run = bits_of(cats), shutil.copytree(cats, tmp_path / "run")
    lines = (run / "results.jsonl").read_text().splitlines(keepends=True)
    kept = [line for line in lines if json.loads(line)["key"][2] != "OSV-none"]
    (run / "results.jsonl").write_text("".join(kept))
    with pytest.warns(InputWarning, match="3 rows are left out, .* the same Case"):
        [(_, row)] = contrast(run, "Clause: OSV vs SOV").iterrows()
    assert_is_paired_test(row, bits["OSV-case"], bits["SOV-case"])


def test_folds_of_a_real_text_get_a_wider_interval(tmp_path):
    run, bank = tmp_path / "run", ROOT / "tests/samples/format2/treebank/bank.conllu"
    options = {"models": "2gram", "orders": "LLLLL,LRLLL", "comp": "L", "tokenizer": "word"}
    orders = hf_synlm.wordorder(out=run, treebank=bank, jobs=1, **options)["orders"]
    design = {"value": "bits_per_word", "over": "fold"}
    plain = contrast(orders, "VP: R vs L", **design).iloc[0]
    share = json.loads((run / "run.json").read_text())["test_over_train"]
    assert 1 / 9 < share <= 1
    for source in (run, run / "orders.csv"):
        widened = contrast(source, "VP: R vs L", **design).iloc[0]
        assert plain["t"] / widened["t"] == pytest.approx(np.sqrt(1 + plain["units"] * share))


def test_another_studys_folder_is_refused():
    with pytest.raises(InputError, match="name one of its CSV files"):
        contrast(ROOT / "tests/samples/format2/runs/impossible", "language: a vs b")


def test_ready_differences_are_compared_with_0(synlm, write):
    path = write("t.csv", "item,effect,rt\n1,a,2\n2,a,4\n3,a,9\n1,0,70\n1,,80\n")
    [row] = contrast(path, "effect: a = 0", **BY_ITEM).to_dict("records")
    assert_is_paired_test(row, np.array([2, 4, 9]), np.zeros(3))
    printed = synlm("contrast", path, "effect: a=0", *FLAGS).splitlines()
    assert printed[1].split() == ["item", "3", "5.0", "-4.0", "to", "14.0", "0.138"]


def test_a_level_named_like_a_printed_column_hides_nothing(synlm, write):
    path = write("t.csv", "item,effect,rt\n1,difference,2\n2,difference,4\n3,difference,9\n")
    printed = synlm("contrast", path, "effect: difference = 0", *FLAGS).splitlines()
    assert printed[1].split() == ["item", "3", "5.0", "-4.0", "to", "14.0", "0.138"]


@pytest.mark.parametrize(("level", "retyped"), [("1", "1.0"), ("a", "A")])
def test_a_level_with_two_spellings_is_pointed_out(write, level, retyped):
    table = THREE_ITEMS.replace(",a,", f",{level},") + f"1,{retyped},99\n"
    with pytest.warns(InputWarning, match=f"{level!r} and {retyped!r} were kept apart"):
        contrast(write("t.csv", table), f"cond: {level} vs b", **BY_ITEM)


def test_an_interval_that_just_crosses_zero_shows_it(synlm, write):
    # With two items, the interval is the mean plus or minus 12.706 times half their distance.
    rows = ["item,side,value", "1,a,0.1511", "1,b,0", "2,a,0.1289", "2,b,0"]
    table = write("t.csv", "\n".join(rows))
    printed = synlm("contrast", table, "side: a vs b", "--value", "value", "--over", "item")
    assert "-0.001 to 0.281" in printed


@pytest.mark.usefixtures("no_report")
def test_a_run_warns_that_it_is_small_and_that_comp_differs_too(synlm, tmp_path):
    flags = "--models 2gram --sentences 30 --folds 0,1 --comp follows --orders LLLLLL,LRLLLL,RLLLLL"
    synlm("wordorder", *flags.split(), "--out", tmp_path)
    of_verb, of_subject = (synlm.run("contrast", tmp_path, f"{s}: R vs L").err for s in ("VP", "S"))
    assert "too small to conclude from" in of_verb
    assert "can also differ in Comp" in of_verb
    assert "Comp" not in of_subject


def test_a_punctuation_mark_is_not_the_level_of_empty_cells(write):
    path = write("t.csv", "item,token,rt\n1,a,1\n1,,2\n2,a,1\n2,,4\n")
    with pytest.raises(InputError, match=r"token has no level '\.'"):
        contrast(path, "token: . vs a", **BY_ITEM)
