"""`synlm reading` on a lab's raw trials: codes, lapses, single rows, items and predictions."""

import shutil
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reading_data import (
    COLUMNS,
    FLAGS,
    NUMBERS,
    READERS,
    TIMES,
    arpa,
    changed,
    contents,
    expected_numbers,
    numbers,
    ols_models,
    study,
    with_lags,
)
from reading_data import run as run

import hf_synlm
from hf_synlm import InputError, InputWarning
from hf_synlm.io.tables import frame_table
from hf_synlm.studies.reading.predictors import Predictor
from hf_synlm.studies.reading.regression import Regression
from hf_synlm.studies.reading.results import Analysis
from hf_synlm.studies.reading.settings import ReadingSettings
from hf_synlm.studies.reading.table import TrialReader, open_stimuli
from hf_synlm.studies.reading.word_rows import Columns

SKIPPED = READERS.index % 7 == 3
ONE = {"predictor": "signal", "reader": "reader"}
LAGS = ("", "_lag1", "_lag2")


def means_of(readers):
    return TIMES.assign(rt=readers.groupby(["text", "zone"]).rt.mean().to_numpy())


@cache
def expected_without(*rows):
    """The numbers of the words' mean times, when these rows of READERS are left out."""
    return expected_numbers(means_of(READERS.drop(index=list(rows))), "signal")


@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_the_ucl_readers_give_the_reference_values(run, shared):
    table = pd.read_csv(
        shared / "data/reading/ucl-readers.csv.gz", keep_default_na=False, na_values=""
    )
    columns = {"group": "sent_id", "position": "position", "frequency": "Subtlex_log10"}
    columns |= {"response": "RTfirstpass", "reader": "reader", "predictor": "trigram,s_GPT2"}
    cases = pd.read_csv(shared / "expected/reading-readers.csv", keep_default_na=False)
    for (log, baseline), expected in cases.groupby(["log", "baseline"]):
        terms = baseline.replace(" ", "+") or None
        fits = run(table, missing=0, log=bool(log), baseline=terms, **columns)["fits"]
        found = fits.set_index("model").loc[expected.model, ["rows", *NUMBERS]].to_numpy()
        assert found == pytest.approx(expected[["rows", *NUMBERS]].to_numpy(), rel=1e-7)


@pytest.mark.parametrize("code", [0, -99, -1, 9999, 999.9])
def test_a_code_is_refused_until_the_user_chooses(run, code):
    table = READERS.assign(rt=READERS.rt.mask(SKIPPED, code))
    with pytest.raises(InputError, match=f"row 3.*give --missing {code} .* or --missing none"):
        run(table, **ONE)
    frames = run(table, missing=[code, "skipped"], **ONE)
    assert numbers(frames) == expected_without(*READERS.index[SKIPPED])
    assert frames["left_out"].rows[0] == SKIPPED.sum()
    assert not frames["words"].used_rt[SKIPPED].any()


def test_a_code_can_be_a_word_or_be_kept_and_two_values_are_no_codes(run):
    expected = expected_without(*READERS.index[SKIPPED])
    assert numbers(run(changed("rt", SKIPPED, "skip", READERS), missing="skip", **ONE)) == expected
    zeros = READERS.assign(rt=READERS.rt.mask(SKIPPED, 0))
    assert numbers(run(zeros, range=(80, 2000), **ONE)) == expected
    assert numbers(run(zeros, missing="none", **ONE)) == expected_numbers(means_of(zeros), "signal")
    with pytest.warns(InputWarning, match="was fitted; --missing -99,0 leaves it out"):
        run(zeros, missing=-99, **ONE)
    for rare in (READERS.rt > 400, READERS.rt > 330):
        binary = READERS.assign(rt=rare.astype(int))
        assert numbers(run(binary, **ONE)) == expected_numbers(means_of(binary), "signal")


@pytest.mark.parametrize("lapse", [60_000, 1_500_000_000, -5_000])
def test_a_lapse_is_left_out_and_counted(run, lapse):
    row = READERS.query("word == 'owls' and zone > 3").index[0]
    table = READERS.assign(rt=READERS.rt.mask(READERS.index == row, lapse))
    with pytest.warns(InputWarning, match=f"row {row} .*left out as a lapse"):
        frames = run(table, **ONE)
    assert numbers(frames) == expected_without(row)
    assert frames["left_out"].query("reason.str.contains('lapse')").rows.tolist() == [1]
    assert frames["left_out"].rows.sum() + frames["words"].used_rt.sum() == len(table)
    if lapse < 1e9:  # beside a larger one, the other times cannot be fitted, and are refused
        assert run(table, range="-inf,inf", **ONE)["words"].used_rt[row] == 1


def test_logs_are_taken_before_the_mean(run):
    logs = means_of(READERS.assign(rt=np.log(READERS.rt)))
    assert numbers(run(READERS, log=True, **ONE)) == expected_numbers(logs, "signal")


def test_words_before_punctuation_can_be_kept(run):
    found = numbers(run(predictor="signal", keep_punctuation=True))
    assert found == expected_numbers(TIMES, "signal", punctuation=True)


@pytest.mark.parametrize(
    ("baseline", "more"),
    [
        ("reader", "C(reader)"),
        ("trial", "trial"),
        ("C(reader) * trial + kind", "C(reader) * trial + kind"),
        ("reader + log(lag(rt, 1))", "C(reader) + before"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*are left out for lack of")
def test_single_rows_equal_statsmodels(run, baseline, more):
    table = READERS.assign(rt=READERS.rt.mask(SKIPPED))
    before = np.log(table.groupby(["reader", "text"]).rt.shift()) if "lag" in baseline else 0
    expected = expected_numbers(table.assign(before=before), "signal", more=f" + {more}")
    frames = run(table.sample(frac=1, random_state=0), baseline=baseline, **ONE)
    assert numbers(frames) == expected
    assert frames["fits"].rows[0] == frames["words"].used_rt.sum() > 2 * frames["fits"].words[0]


@pytest.mark.parametrize("table", [TIMES, READERS], ids=["words", "single rows"])
def test_coefficients_equal_statsmodels_with_clusters(run, table):
    names = {"intercept": "Intercept", "place": "zone", "noise": "noise"}
    for ours, theirs in (("length", "length"), ("log_frequency", "freq"), ("signal", "x")):
        names |= {ours + suffix: f"{theirs}{lag}" for lag, suffix in enumerate(LAGS)}
    for level in "NV":
        names |= {f"kind[{level}]": f"kind[T.{level}]"}
        names |= {f"kind:noise[{level}]": f"kind[T.{level}]:noise"}
    settings = {"predictor": "signal", "baseline": "kind * noise"}
    if "reader" in table:
        settings = ONE | {"baseline": "kind * noise + C(reader)"}
        names |= {f"C(reader)[{number}]": f"C(reader)[T.{number}]" for number in (2, 3, 4)}
    frames = run(table, **settings)
    rows, model, _ = ols_models(table, "signal", more=f" + {settings['baseline']}")
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": rows.block}, use_t=True)
    expected = pd.concat([fit.params, fit.conf_int(), fit.pvalues], axis=1)
    found = frames["coefficients"].set_index("term").rename(names)
    assert sorted(found.index) == sorted(expected.index)
    found = found.loc[expected.index, ["estimate", "low", "high", "p_value"]]
    assert found.to_numpy() == pytest.approx(expected.to_numpy())
    slope = frames["fits"][["slope_low", "slope_high"]].to_numpy()
    assert slope == pytest.approx(fit.t_test("x0 + x1 + x2").conf_int())


def test_a_level_that_one_fold_holds_alone_does_not_depend_on_the_levels_names(run):
    renamed = TIMES.assign(story=TIMES.text.map(lambda text: f"s{text * 5 % 13}"))
    by_number = numbers(run(predictor="signal", baseline="C(text)"))
    assert numbers(run(renamed, predictor="signal", baseline="story")) == pytest.approx(by_number)


def test_files_of_single_readers_are_one_table(synlm, run, tmp_path):
    for reader, rows in READERS.groupby("reader"):
        rows = rows.drop(columns="reader")
        columns = rows.columns[::-1] if reader == 2 else rows.columns
        separator = ";" if reader == 3 else ","
        rows[columns].to_csv(tmp_path / f"p{reader}.csv", sep=separator, index=False)
    files = sorted(tmp_path.glob("p*.csv"))
    flags = [*FLAGS, "--predictor", "signal", "--reader", "file", "--baseline", "file"]
    synlm("reading", *files, files[0], *flags, "--out", tmp_path / "out")
    frames = hf_synlm.load_run(tmp_path / "out")
    assert numbers(frames) == expected_numbers(READERS, "signal", more=" + C(reader)")
    assert list(frames["words"].file.unique()) == list(map(str, files))


def latin_square(random, items=40, conditions=4, length=12):
    """Items whose versions differ in one word, with two equally noisy copies of one predictor.

    A word that the versions share has the same predictors in each, and the same quirk in its time.
    """
    table = pd.MultiIndex.from_product(
        [range(items), range(conditions), range(1, length + 1)], names=["item", "condition", "zone"]
    ).to_frame(index=False)
    version = np.where(table.zone == 6, table.condition, 0)
    word = (table["item"] * (length + 1) + table.zone) * conditions + version
    count = word.max() + 1
    truth, first, second, noise, quirk, freq = random.normal(size=(6, count))[:, word]
    letters = random.randint(2, 9, count)[word]
    return table.assign(
        word=[f"{number}{'x' * size}" for number, size in zip(word, letters, strict=True)],
        text=table["item"] * conditions + table.condition,
        freq=4 + freq,
        first=truth + first / 2,
        second=truth + second / 2,
        noise=noise,
        rt=300 + 15 * truth + 20 * quirk + random.normal(0, 10, len(table)),
    )


def test_an_items_versions_share_their_blocks(run):
    table = latin_square(np.random.RandomState(0), items=10, conditions=2, length=60)
    expected = expected_numbers(table, "first", item="item")
    assert numbers(run(table, group="item,condition", predictor="first")) == expected
    assert numbers(run(table, item="item", predictor="first")) == expected


@pytest.mark.parametrize("group", ["text", "condition,item"])
def test_near_copies_under_another_item_are_refused(run, group):
    table = latin_square(np.random.RandomState(0))
    with pytest.raises(InputError, match=r"100% of the texts have a near copy.*with --item"):
        run(table, group=group, predictor="first")
    with pytest.warns(InputWarning, match="the intervals are too narrow"):
        run(table, group=group, item="text", predictor="first")
    with pytest.raises(InputError, match="the zone changes within this text"):
        run(table, group=group, item="zone", predictor="first")


@pytest.mark.parametrize(
    ("simulations", "items", "length"),
    [(100, 15, 8), pytest.param(4_000, 40, 12, marks=pytest.mark.reproduction)],
)
def test_the_tests_hold_their_level_in_a_latin_square(simulations, items, length, monkeypatch):
    monkeypatch.setattr("hf_synlm.studies.reading.items._TEXTS_SEEN", 1)
    random = np.random.RandomState(0)
    names = ["first", "second", "noise"]
    settings = ReadingSettings(**COLUMNS | {"group": "item,condition", "predictor": names})
    differ = passes = 0
    for _ in range(simulations):
        table = frame_table(latin_square(random, items, length=length))
        trials = TrialReader(table, settings, [], is_scored=False).trials
        regression = Regression(trials, "rt", 2, trials.words.predictors, keep_punctuation=False)
        fits = {Predictor(name): regression.fit(name, name) for name in names}
        analysis = Analysis(regression, fits, "rt", "rt")
        [copies] = [pair for pair in analysis.pairs.itertuples() if "noise" not in (pair.a, pair.b)]
        differ += copies.p_value < 0.05
        passes += analysis.gains.set_index("model").p_value["noise"] < 0.05
    print(f"{differ / simulations:.1%} differ, and noise passes in {passes / simulations:.1%}")
    assert differ <= 0.08 * simulations
    assert passes <= 0.05 * simulations


STIMULI = TIMES[TIMES.text > 8].assign(signal=TIMES.noise + 3, noise=2 * TIMES.signal)


@pytest.mark.parametrize("log", [False, True])
def test_predicted_times_equal_statsmodels(run, log):
    stimuli = STIMULI[STIMULI.kind.notna()].assign(kind=STIMULI.kind.replace("A", "V"))
    baseline = "kind + I(center(noise)^2)"
    found = run(predictor="signal", baseline=baseline, log=log, predict=stimuli)["predicted"]
    table = TIMES.assign(rt=np.log(TIMES.rt)) if log else TIMES
    more = f" + kind + I((noise - {TIMES.noise.mean()}) ** 2)"
    _, *models = ols_models(table, "signal", more=more)
    for column, model in zip(("predicted_rt", "baseline_rt"), models, strict=True):
        expected = model.fit().predict(with_lags(stimuli, "signal"))
        np.testing.assert_allclose(found[column], np.exp(expected) if log else expected)
    assert found.predicted_rt.isna().sum() == 2 * 3


def test_the_stimulis_own_times_lose_their_codes(run):
    is_skipped = STIMULI.zone % 4 == 0
    stimuli = STIMULI.assign(rt=STIMULI.rt.mask(is_skipped, -99))
    found = run(predictor="signal", missing=-99, log=True, predict=stimuli)["predicted"]
    np.testing.assert_allclose(found.observed_rt, STIMULI.rt.mask(is_skipped))


def test_stimuli_without_readers_get_the_average_readers_time(run):
    with pytest.warns(InputWarning, match="the average reader's"):
        average = run(READERS, baseline="reader", predict=STIMULI, **ONE)["predicted"]
    with_readers = pd.concat(STIMULI.assign(reader=reader + 1) for reader in range(4))
    each = run(READERS, baseline="reader", predict=with_readers, **ONE)["predicted"]
    assert each.groupby("reader").predicted_rt.mean().std() > 10
    np.testing.assert_allclose(
        average.predicted_rt, each.groupby(["text", "zone"]).predicted_rt.mean()
    )


@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_every_fitted_model_predicts_a_table_of_sentences(run, tmp_path):
    first, second, out = arpa(tmp_path / "a.arpa"), arpa(tmp_path / "b.arpa", 2), tmp_path / "out"
    run(out=out, model=first, predictor="signal", frequency=None, language="en")
    texts = ["the owls sleep really quietly", "a owls of sleep really"]
    sentences = pd.DataFrame({"item": 1, "version": ["x", "y"], "Text": texts, "verb": [2, 3]})
    hf_synlm.reading(out=out, predict=sentences, predict_sentences="text", critical="verb+1")
    predicted = hf_synlm.reading(out=out, model=second)["predicted"]
    assert list(predicted.model.unique()) == [first, second]
    assert set(predicted.query("distance == 0").word) == {"sleep"}
    for model, rows in predicted.groupby("model"):
        bits = hf_synlm.surprisal(texts, model).query("token != '</s>'").surprisal
        assert rows.predictor.tolist() == pytest.approx(bits.tolist())
    pd.testing.assert_frame_equal(hf_synlm.load_run(out)["predicted"], predicted)
    assert "predicted" not in hf_synlm.reading(out=out, predict="none")
    assert not (out / "predicted.csv").exists()


def test_a_column_that_only_flags_the_critical_word_is_refused():
    words = pd.DataFrame({"text": 1, "zone": [1, 2, 3, 4], "word": list("abcd")})
    columns = Columns("word", ["text"], "zone")

    def distances(at, critical):
        settings = ReadingSettings(predict=words.assign(at=at), critical=critical)
        return open_stimuli(settings, columns)[0].texts("distance")

    assert distances([2, 2, 4, 4], "at") == ["-1", "0", "-1", "0"]
    with pytest.raises(InputError, match="give its position, not a flag"):
        distances([0, 0, 1, 0], "at+1")


@pytest.fixture(scope="module")
def finished_run(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished") / "out"
    study(TIMES, out, baseline="kind")
    return out


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (TIMES.assign(rt=TIMES.rt[::-1].to_numpy()), {"model": "./nosuch"}, "no such folder"),
        (TIMES.assign(rt=TIMES.rt[::-1].to_numpy()), {"model": "flat.arpa"}, "is constant"),
        (None, {"model": "good.arpa,flat.arpa", "spillover": 1}, "is constant"),
        (changed("rt", 5, 0), {"log": True}, "row 5.*'0' is not positive, so it has no log"),
        (None, {"predict": STIMULI.drop(columns="kind")}, "--predict needs the baseline's kind"),
        (None, {"predict": STIMULI.drop(columns="freq")}, "no column freq, which the baseline"),
        (None, {"predict": STIMULI.drop(columns="zone")}, "give --predict-group for other"),
        (None, {"predict": STIMULI.drop(columns=["signal", "noise"])}, "nothing can be predicted"),
        (None, {"predict": STIMULI.assign(kind="Q")}, "kind 'Q', which no fitted word has"),
        (None, {"predict": STIMULI.assign(kind=STIMULI.zone)}, "labels in only one of the two"),
        (None, {"predict": STIMULI.assign(at=0), "critical": "at"}, r"write --critical at\+1"),
        (None, {"critical": "at"}, "need --predict"),
        (None, {"range": "3000,80"}, "the lowest and the highest"),
        (None, {"missing": "0,none"}, "either codes or none"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_a_refused_command_changes_nothing(
    finished_run, tmp_path, monkeypatch, table, settings, message
):
    monkeypatch.chdir(tmp_path)
    arpa(Path("good.arpa"))
    arpa(Path("flat.arpa"), skew=0)
    shutil.copytree(finished_run, "out")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        hf_synlm.reading(table, out="out", **settings)
    assert contents(tmp_path) == before


@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_our_own_old_columns_are_replaced(run, tmp_path):
    model = arpa(tmp_path / "lm.arpa")
    table = TIMES.assign(length=1, used_by="me", block="practice")
    run(table, tmp_path / "first", model=model, spillover="1,3", baseline="kind")
    again = shutil.copy(tmp_path / "first/words.csv", tmp_path / "words.csv")
    fresh = run(table, model=model, spillover=0, predictor="signal")["words"]
    found = run(again, model=model, spillover=0, predictor="signal")["words"]
    pd.testing.assert_frame_equal(found[fresh.columns], fresh)
    assert all(name.startswith(("signal_lag", "noise_lag")) for name in {*found} - {*fresh})
    # An earlier model's columns stay, as a predictor or in the baseline.
    found = run(again, predictor="lm_arpa_surprisal", baseline="noise_lag3")["words"]
    assert {"lm_arpa_surprisal", "lm_arpa_surprisal_lag3", "used_rt"} <= {*found}
    assert not [name for name in found if name.startswith(("synlm_lm", "synlm_synlm", "used_rt_"))]


def test_a_users_own_lag_outlasts_a_second_run_on_our_table(run):
    first = run(TIMES.assign(signal_lag1=7), predictor="signal")["words"]
    second = run(first, predictor="signal")["words"]
    assert (second.signal_lag1 == 7).all()
    assert list(second) == list(first)


def test_a_baseline_column_that_the_user_appends_to_our_table_stays(run):
    first = TIMES.assign(synlm_place=1, baseline_kind=1, block=0, fold=0, used_rt=1)
    second = run(first.assign(baseline_speed=7), predictor="signal")["words"]
    assert [name for name in second if name.startswith("baseline_")] == ["baseline_speed"]


def test_a_responses_name_stays_text_in_latex_and_markdown(run, tmp_path):
    name = "rt\n\\input{x} <b>"
    run(TIMES.rename(columns={"rt": name}), tmp_path / "out", response=[name], predictor="signal")
    hf_synlm.report(tmp_path / "out")
    lines = (tmp_path / "out/table.tex").read_text().splitlines()
    assert {line[0] for line in lines if "\\input{" in line} == {"%"}
    assert "<b>" not in (tmp_path / "out/table.md").read_text()


def test_a_long_code_is_suggested_with_all_its_digits(run):
    with pytest.raises(InputError, match=r"is -9999999 in .* give --missing -9999999 to"):
        run(changed("rt", TIMES.index % 20 == 7, -9999999))


def test_responses_with_nearly_the_same_name_are_both_predicted(run):
    table = TIMES.assign(**{"rt%": TIMES.rt / 100})
    found = run(table, response="rt,rt%", predictor="signal", predict=STIMULI)["predicted"]
    np.testing.assert_allclose(found.predicted_rt, 100 * found.synlm_predicted_rt)
