"""The baseline of `synlm reading`: formulas, which never run as code, and frequencies."""

import json

import numpy as np
import pandas as pd
import pytest
from reading_data import FLAGS, READERS, TIMES, changed, expected_numbers, numbers
from reading_data import run as run

from hf_synlm import InputError, InputWarning
from hf_synlm.studies.reading.formula import parse_terms
from hf_synlm.studies.reading.settings import ReadingSettings

GAPS = TIMES.index % 31 == 5
BY_TEXT = TIMES.groupby("text")


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("~ 1 + a + b + a", "a b"),
        ("a * b:c", "a b:c a:b:c"),
        ("(a + b):c + c:a", "a:c b:c"),
        ("(a + b + c)^2 - a:c", "a b c a:b b:c"),
        ("`a (b)` + word.length + 語", "`a(b)` word.length 語"),
        ("I(a + b):lag(c, -1)", "I(a+b):lag(c,-1)"),
    ],
)
def test_a_formula_has_the_terms_that_r_gives_it(formula, terms):
    found = [":".join(part.text for part in term) for term in parse_terms(formula)]
    assert [term.replace(" ", "") for term in found] == terms.split()


@pytest.mark.parametrize(
    ("baseline", "more", "columns"),
    [
        ("Noise, kind", "noise + kind", {}),
        ("~ length:log_frequency + I(noise ** 2)", "length:freq + I(noise ** 2)", {}),
        ("I(place^2)", "I(zone ** 2)", {}),
        ("I(-noise^2 / 2^-1^2 + 3 * place)", "I(noise ** 2)", {}),
        ("poly(noise, 3)", "noise + I(noise ** 2) + I(noise ** 3)", {}),
        ("kind * log(noise)", "kind * y", {"y": np.log(TIMES.noise)}),
        ("kind:length", "kind:length0", {}),
        ("kind:C(noise > 5)", "kind * y", {"y": TIMES.noise > 5}),
        ("I(kind == 'N')", "y", {"y": TIMES.kind == "N"}),
        ("lag(`noise`, 4)", "y", {"y": BY_TEXT.noise.shift(4)}),
        ("lag(noise, -1)", "y", {"y": BY_TEXT.noise.shift(-1)}),
        ("lag(kind, 1)", "y", {"y": BY_TEXT.kind.shift(1)}),
        ("lag(rt)", "y", {"y": BY_TEXT.rt.shift(1)}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore:.*are left out for lack of")
def test_a_baseline_equals_that_of_statsmodels(run, baseline, more, columns):
    expected = expected_numbers(TIMES.assign(**columns), "signal", more=f" + {more}")
    assert numbers(run(predictor="signal", baseline=baseline)) == expected


@pytest.mark.parametrize(
    ("column", "baseline", "more"),
    [
        ("noise", "I(noise > 4)", "I(noise > 4)"),
        ("noise", "I(noise^0 * (noise != 4) * noise)", "noise"),
        ("noise", "scale(noise)", "noise"),
        ("noise", "center(noise)", "noise"),
        ("noise", "C(lag(noise, 0) > 4)", "I(noise > 4)"),
        ("kind", "kind", "kind"),
        ("kind", "I(kind != 'N')", "I(kind != 'N')"),
    ],
)
def test_a_word_that_lacks_a_baselines_value_is_left_out(run, column, baseline, more):
    table = TIMES.assign(**{column: TIMES[column].mask(GAPS)})
    frames = run(table, predictor="signal", baseline=baseline)
    assert numbers(frames) == expected_numbers(table, "signal", more=f" + {more}")
    assert frames["left_out"].reason.iloc[-1] == f"no value of the baseline's {baseline}"


@pytest.mark.filterwarnings("ignore:.*are left out for lack of")
def test_a_reader_with_the_initials_na_has_their_own_lags(run):
    two = READERS.query("reader <= 2")
    named = two.assign(reader=two.reader.map({1: "AB", 2: "NA"}))
    settings = {"predictor": "signal", "reader": "reader", "baseline": "lag(rt)"}
    assert numbers(run(named, **settings)) == pytest.approx(numbers(run(two, **settings)))


def test_none_is_a_label_and_so_are_numbers_inside_c(run):
    expected = numbers(run(predictor="signal", baseline="kind"))
    for labels, baseline in ((["none", "unknown", "-"], "kind"), (["1.1", "1.10", "x"], "C(kind)")):
        table = TIMES.assign(kind=TIMES.kind.map(dict(zip("NVA", labels, strict=True))))
        assert numbers(run(table, predictor="signal", baseline=baseline)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("table", "baseline", "message"),
    [
        (TIMES, "nope + noise", "there is no column 'nope'"),
        (TIMES, "noise + (1 | text)", "only fixed effects"),
        (TIMES, "rt ~ noise", "only fixed effects"),
        (TIMES, "bs(noise, df=3)", "add it to the table as a column"),
        (TIMES, "np.log(noise)", "add it to the table as a column"),
        (TIMES, "{noise ** 2}", "add it to the table as a column"),
        (TIMES, "place^2", r"write a power as I\(place\^2\)"),
        (TIMES, "noise - signal", r"write a difference as I\(noise - signal\)"),
        (TIMES, "noise / 2", r"write arithmetic as I\(noise / 2\)"),
        (TIMES, "noise - 1", "always has an intercept"),
        (TIMES, "I(2 < noise < 5)", "two comparisons in a row"),
        (TIMES, "log(noise", "it ends too early"),
        (TIMES, "log(noise, 2)", "takes one argument"),
        (TIMES, "log(kind)", "kind holds labels"),
        (TIMES, "lag(noise, 1.5)", "a whole number up to 10"),
        (TIMES, "log(zone - 1)", r"row 0.*log\(zone - 1\) is not defined for 0"),
        (TIMES, "(" * 100 + "noise" + ")" * 100, "nested past the limit"),
        (TIMES, "*".join("abcdefghijklmnopqrst"), "limit of 200 terms"),
        (TIMES, "I(" + "+".join(["noise"] * 700) + ")", "past the limit"),
        (changed("noise", 7, "l2"), "noise", "row 7.*'l2' is no number, though other cells are"),
        (READERS, "reader", r"give --reader reader, or write C\(reader\)"),
        (READERS, "lag(rt)", "needs --reader"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_baseline_that_cannot_be_meant_is_refused(run, table, baseline, message):
    with pytest.raises(InputError, match=message):
        run(table, predictor="signal", baseline=baseline)


@pytest.mark.parametrize(
    "formula",
    [
        "I('`' + str(open('ran', 'w')) + '`')",
        "I(\"`\" == open('ran', 'w') == \"`\")",
        "C(kind, open('ran', 'w'))",
        "I(noise.__class__) + `open('ran', 'w')`",
        "I([open('ran', 'w') for x in noise])",
    ],
)
def test_no_formula_runs_from_a_config_file_or_a_run_folder(
    synlm, run, write, tmp_path, monkeypatch, formula
):
    monkeypatch.chdir(tmp_path)
    table = TIMES.assign(**dict.fromkeys(formula.split("`")[1::2], TIMES.noise))
    table.to_csv("t.csv", index=False)
    config = write("c.yaml", json.dumps({"baseline": formula}))
    command = ["reading", "t.csv", *FLAGS, "--predictor", "signal", "--out", "out"]
    assert "the baseline" in synlm.refuses(*command, "--config", config)
    run(table, "out", predictor="signal")
    description = json.loads((tmp_path / "out/run.json").read_text())
    description["config"]["baseline"] = formula
    write("out/run.json", json.dumps(description))
    assert "the baseline" in synlm.refuses("reading", "--out", "out")
    assert not (tmp_path / "ran").exists()


def test_a_config_file_may_name_the_home_folder_and_none_in_any_case(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    file, folder = tmp_path / "a", tmp_path / "configs"
    file.touch()
    assert ReadingSettings.with_paths_from(folder, "table", "~/a") == [str(file)]
    assert ReadingSettings.with_paths_from(folder, "model", "~/a,gpt2") == [str(file), "gpt2"]
    assert ReadingSettings.with_paths_from(folder, "predict", "~/a") == str(file)
    assert ReadingSettings.with_paths_from(folder, "predict", "None") == "None"


def test_frequency_is_never_transformed_and_counts_always_are(run):
    assert run(TIMES.assign(freq=TIMES.freq - 9))["words"].log_frequency.equals(TIMES.freq - 9)
    words = run(frequency=None, counts="freq")["words"]
    assert words.log_frequency.tolist() == pytest.approx(np.log10(TIMES.freq))
    with pytest.warns(InputWarning, match="some of freq are 0, so 1 was added"):
        words = run(TIMES.assign(freq=TIMES.index % 9), frequency=None, counts="freq")["words"]
    assert words.log_frequency.tolist() == pytest.approx(np.log10(TIMES.index % 9 + 1))


@pytest.mark.parametrize(
    "values",
    [
        np.linspace(1.5, 48, 550),
        np.r_[-1, np.geomspace(1, 20_000, 549)],
        np.r_[-1, np.geomspace(0.01, 30, 549)],
        np.geomspace(1e-6, 0.06, 550),
        np.r_[-99, np.linspace(1, 7, 549)],
    ],
    ids=["rates", "counts with -1", "percentages with -1", "proportions", "logs with a code"],
)
def test_a_frequency_column_that_holds_no_logs_is_refused(run, values):
    with pytest.raises(InputError, match="holds no log frequencies; give --counts freq"):
        run(TIMES.assign(freq=values))


def test_a_negative_count_is_named(run):
    with pytest.raises(InputError, match=r"row 3.*the freq '-1' is negative"):
        run(changed("freq", 3, -1), frequency=None, counts="freq")


@pytest.mark.parametrize(
    ("language", "listed_as", "typed", "plain", "floor"),
    [
        ("fr", "fr", "c’est", "c'est", 1.01),
        ("fr", "fr", "L‘homme,", "l'homme", 1.01),
        ("no", "nb", "ikke", "ikke", 1.03),
        ("hr", "sh", "kuća", "kuća", 3.01),
        ("sr-RS", "sh", "кућа", "kuća", 3.01),
    ],
)
def test_wordfreq_looks_words_up(run, language, listed_as, typed, plain, floor):
    from wordfreq import zipf_frequency

    table = TIMES.replace({"owls": "xqzzy", "sleep": typed})
    with pytest.warns(InputWarning, match=f"lowest value, {floor}: .*xqzzy"):
        words = run(table, frequency=None, language=language)["words"]
    found = words.groupby("word").log_frequency.first()
    assert (found[typed], found["xqzzy"]) == (zipf_frequency(plain, listed_as), floor)
    assert found[typed] > 4


def test_the_screen_says_how_many_words_lack_a_frequency(synlm, run, tmp_path):
    table = TIMES.assign(freq=TIMES.freq.mask(TIMES.word == "quietly"))
    table.to_csv(tmp_path / "t.csv", index=False)
    flags = ["--predictor", "signal", "--spillover", 0, "--out", tmp_path / "out"]
    printed = synlm("reading", tmp_path / "t.csv", *FLAGS, *flags)
    lost = (table.freq.isna() & (table.zone > 1)).sum()
    assert f"left out: no frequency {lost}" in " ".join(printed.split())
    assert f"{lost} rows, 1" in printed
    assert pd.read_csv(tmp_path / "out/left_out.csv").rows.iloc[-1] == lost


def test_a_label_that_no_fitted_row_has_is_pointed_out(run):
    with pytest.warns(InputWarning, match="kind has no label 'n'.*it has A, N, V"):
        run(predictor="signal", baseline="I(kind == 'n')")
    # Stimuli need not have every label, and an accent may be typed in either way.
    table = TIMES.assign(kind=TIMES.kind.replace("N", "\u00d1"))
    stimuli = table.assign(kind="V")
    frames = run(table, predictor="signal", baseline="I(kind == 'N\u0303')", predict=stimuli)
    assert numbers(frames) == expected_numbers(TIMES, "signal", more=" + I(kind == 'N')")


def test_a_predictor_called_frequency_does_not_hide_the_gaps_in_frequency(run):
    table = TIMES.assign(freq=TIMES.freq.mask(GAPS), frequency=TIMES.signal)
    with pytest.warns(InputWarning, match="left out for lack of frequency"):
        run(table, predictor="frequency")


def test_a_reader_may_have_the_initials_na(run):
    initials = READERS.assign(reader=READERS.reader.map({1: "NA", 2: "b", 3: "c", 4: "d"}))
    fits = run(initials, reader="reader", baseline="C(reader)", predictor="signal")["fits"]
    numbered = run(READERS, reader="reader", baseline="C(reader)", predictor="signal")["fits"]
    assert fits.rows.tolist() == numbered.rows.tolist()
    assert fits.delta_loglik.tolist() == pytest.approx(numbered.delta_loglik.tolist())


def test_tiny_values_that_differ_between_a_words_rows_are_refused(run):
    probabilities = READERS.assign(signal=READERS.signal * READERS.reader * 1e-12)
    with pytest.raises(InputError, match="differs from that of an earlier row"):
        run(probabilities, reader="reader", predictor="signal")
