"""`synlm reading`, against published data, statsmodels, and `surprisal`."""

import json
import runpy
import shlex
import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT

import hf_synlm
from hf_synlm import InputError, InputWarning
from hf_synlm.io.table_formats import frame_rows, write_table

COLUMNS = {
    "column": "word",
    "group": "text",
    "position": "zone",
    "response": "rt",
    "frequency": "freq",
}
FLAGS = [part for name, value in COLUMNS.items() for part in (f"--{name}", value)]
VOCABULARY = ["a", "of", "the", "owls", "sleep", "really", "quietly", "night,", "=end."]
SAMPLE = Path(__file__).parent / "samples/format3/reading"
NUMBERS = ["delta_loglik", "low", "high", "in_sample"]


def made_up_times(lengths=(130, 120, 70, 60, 40, 30, 20, 20, 20, 20, 20)):
    """Times depend on `signal`, at the word and at the one before, and not on `noise`."""
    random, count = np.random.RandomState(0), sum(lengths)
    words = random.randint(len(VOCABULARY), size=count)
    table = pd.DataFrame(
        {
            "text": np.repeat(np.arange(len(lengths)) + 1, lengths),
            "word": np.take(VOCABULARY, words),
        }
    )
    table["zone"] = table.groupby("text").cumcount() + 1
    table["freq"] = random.uniform(1, 7, len(VOCABULARY)).round(2)[words]
    table["signal"], table["noise"] = random.gamma(3, 2, (2, count)).round(4)
    effects = (
        4 * table.signal + 2 * table.groupby("text").signal.shift(fill_value=6) - 5 * table.freq
    )
    return table.assign(
        rt=(300 + effects + random.normal(0, 20, count)).round(2),
        kind=random.choice([*"NVA"], count),
    )


TIMES = made_up_times()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """The study in a new folder. Only the tests of the report draw it, which takes most of a run's time."""
    monkeypatch.setattr("hf_synlm.reporting.page.Page.html", lambda page: "")
    folders = (tmp_path / f"run{number}" for number in range(100))

    def ran(table=TIMES, out=None, **settings):
        given = COLUMNS | {"predictor": "signal,noise"} | settings
        return hf_synlm.reading(table, out=out or next(folders), **given)

    return ran


def by_statsmodels(table, predictor, spillover=2, more=""):
    """Each word's held-out gain and block, and the gain in sample."""
    import statsmodels.formula.api as smf
    from scipy.stats import norm

    table = table.assign(length=table.word.str.len(), x=table[predictor])
    table["block"] = table.groupby(["text", (table.zone - 1) // 50]).ngroup()
    lags = range(spillover + 1)
    for name in ("length", "freq", "x"):
        table = table.assign(
            **{f"{name}{lag}": table.groupby("text")[name].shift(lag) for lag in lags}
        )
    table = table[(table.zone > 1) & ~table.word.str.contains("[,.]$")].dropna()
    baseline = "rt ~ zone" + more + "".join(f" + length{lag} + freq{lag}" for lag in lags)
    densities, likelihoods = [], []
    for formula in (baseline + "".join(f" + x{lag}" for lag in lags), baseline):
        model, density = smf.ols(formula, table), np.empty(len(table))
        for test in (table.block.to_numpy() % 10 == fold for fold in range(10)):
            fit = type(model)(model.endog[~test], model.exog[~test]).fit()
            density[test] = norm.logpdf(
                model.endog[test], fit.predict(model.exog[test]), np.sqrt(fit.ssr / fit.nobs)
            )
        densities.append(density)
        likelihoods.append(model.fit().llf)
    return densities[0] - densities[1], table.block.to_numpy(), likelihoods[0] - likelihoods[1]


def clustered(values, blocks):
    """The mean, its interval and its p-value."""
    from statsmodels.regression.linear_model import OLS

    fit = OLS(values, np.ones(len(values))).fit(
        cov_type="cluster", cov_kwds={"groups": blocks}, use_t=True
    )
    return [fit.params[0], *fit.conf_int()[0], fit.pvalues[0]]


def test_the_ucl_corpus_gives_the_reference_values(run, shared):
    expected = pd.read_csv(shared / "expected/reading-ucl.csv")
    fits = run(
        shared / "data/reading/ucl.csv",
        group="sent_id",
        position="position",
        response=expected.response.unique(),
        predictor=expected.model.unique(),
        frequency="Subtlex_log10",
    )["fits"]
    found = expected[["response", "model"]].merge(fits)[expected.columns]
    pd.testing.assert_frame_equal(found, expected, rtol=1e-7, atol=0)


def test_gains_and_their_differences_equal_statsmodels(run):
    from statsmodels.stats.multitest import multipletests

    table = TIMES.assign(weak=TIMES.signal + 2 * TIMES.noise)
    frames = run(table, predictor="noise,weak,signal", spillover=[0, 2])
    for spillover in (0, 2):
        fits = frames["fits"].query(f"spillover == {spillover}").set_index("model")
        assert list(fits.index) == ["signal", "weak", "noise"]
        gains = {}
        for name, row in fits.iterrows():
            gains[name], blocks, in_sample = by_statsmodels(table, name, spillover)
            assert row[[*NUMBERS[:3], "p_value"]].tolist() == pytest.approx(
                clustered(gains[name], blocks)
            )
            assert (row.words, row.in_sample) == (len(blocks), pytest.approx(in_sample))
        pairs = frames["comparisons"].query(f"spillover == {spillover}")
        expected = np.array(
            [clustered(gains[a] - gains[b], blocks) for a, b in zip(pairs.a, pairs.b, strict=True)]
        )
        assert pairs[["difference", "low", "high", "p_value"]].to_numpy() == pytest.approx(expected)
        assert pairs.p_corrected.tolist() == pytest.approx(
            multipletests(expected[:, 3], method="holm")[1]
        )
        assert fits.p_corrected.tolist() == pytest.approx(
            multipletests(fits.p_value, method="holm")[1]
        )
    assert fits.slope["signal"] == pytest.approx(4 + 2, abs=1)


@pytest.mark.parametrize(
    ("baseline", "more"),
    [
        ("Noise, kind", "noise + kind"),
        (
            "~ length:log_frequency + I(noise ** 2) + lag(`noise`, 4)",
            "length:freq + I(noise ** 2) + before",
        ),
    ],
)
def test_the_baseline_takes_columns_or_a_formula(run, baseline, more):
    table = (
        TIMES.assign(before=TIMES.groupby("text").noise.shift(4)) if "lag" in baseline else TIMES
    )
    gains, blocks, in_sample = by_statsmodels(table, "signal", more=f" + {more}")
    [row] = run(predictor="signal", baseline=baseline)["fits"][NUMBERS].to_numpy()
    assert row == pytest.approx([*clustered(gains, blocks)[:3], in_sample])


def test_single_readers_in_any_order_and_format_give_their_means_result(run, tmp_path):
    shifts = {"ann": 7.5, "bo": -7.5, "cy": np.nan}
    readers = pd.concat(
        TIMES.assign(reader=name, rt=TIMES.rt + shift) for name, shift in shifts.items()
    )
    readers = readers.sample(frac=1, random_state=0)
    readers.to_csv(tmp_path / "t.csv", sep=";", decimal=",", na_rep="NA", index=False)
    write_table(tmp_path / "t.xlsx", *frame_rows(TIMES.iloc[::-1]))
    expected = run()["fits"]
    pd.testing.assert_frame_equal(run(tmp_path / "t.xlsx")["fits"], expected)
    with pytest.warns(InputWarning, match="1,650 rows were averaged into 550 words"):
        pd.testing.assert_frame_equal(run(readers)["fits"], expected)
    frames = run(tmp_path / "t.csv", reader="reader")
    pd.testing.assert_frame_equal(frames["fits"], expected)
    # The user's rows come back as they were, each with its word's lags.
    words = frames["words"]
    pd.testing.assert_frame_equal(
        words[readers.columns], readers.reset_index(drop=True), check_dtype=False
    )
    in_order = words[words.reader == "cy"].sort_values(["text", "zone"])
    np.testing.assert_array_equal(in_order.signal_lag2, TIMES.groupby("text").signal.shift(2))
    assert in_order.used_rt.sum() == expected.words[0]
    assert all(name.isidentifier() for name in words.columns)


def test_counts_are_turned_into_logs_and_wordfreq_looks_words_up(run):
    from wordfreq import zipf_frequency

    with pytest.warns(InputWarning, match="holds frequencies and not logs"):
        pd.testing.assert_frame_equal(run(TIMES.assign(freq=10**TIMES.freq))["fits"], run()["fits"])
    with pytest.warns(InputWarning, match="lacks 1 of 9 different words.*: xqzzy"):
        words = run(TIMES.replace("owls", "xqzzy"), frequency=None, language="en")["words"]
    assert words.log_frequency.tolist() == [
        zipf_frequency(word.strip("=,."), "en") for word in words.word
    ]


def test_percentages_are_turned_into_logs_too(run):
    counts = TIMES.word.map(
        dict(zip(VOCABULARY, [5, 0.9, 0.3, 0.1, 0.03, 0.02, 0.01, 0.004, 0.001], strict=True))
    )
    with pytest.warns(InputWarning, match="holds frequencies and not logs"):
        assert run(TIMES.assign(freq=counts))["words"].log_frequency.tolist() == pytest.approx(
            np.log10(counts).tolist()
        )


@pytest.mark.parametrize("term", ["C(code)", "scale(code)", "center(code)", "C(lag(code, 0))"])
def test_a_word_that_lacks_a_baselines_value_is_left_out(run, term):
    table = TIMES.assign(code=(TIMES.kind == "N").where(TIMES.index % 5 > 0).astype(float))
    found, plain = (run(table, baseline=baseline)["fits"] for baseline in (term, "code"))
    pd.testing.assert_frame_equal(found, plain)


def test_a_folder_keeps_its_predictors_names_and_its_labels(run, tmp_path):
    table = TIMES.assign(item=np.where(TIMES.index % 2, "1.1", "1.10"))
    first = run(table.rename(columns={"signal": "Signal"}), tmp_path / "out")
    assert set(first["words"]["item"]) == {"1.1", "1.10"}
    pd.testing.assert_frame_equal(run(table, tmp_path / "out")["fits"], first["fits"])


def test_lags_do_not_cross_a_gap(run):
    with pytest.warns(InputWarning, match="the zone jumps from 10 to 12"):
        words = run(TIMES.drop(index=10))["words"]
    assert words.signal_lag2[9:13].isna().tolist() == [False, False, True, False]
    assert words.signal_lag2[10] == TIMES.signal[9]


def changed(column, row, value):
    table = TIMES.astype({column: object})
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (changed("rt", 5, "slow"), {}, "row 5.*the rt 'slow' is not a number"),
        (changed("rt", 5, np.inf), {}, "row 5.*is infinite"),
        (changed("word", 5, None), {}, "row 5.*the word is empty"),
        (changed("zone", 5, 5.5), {}, "row 5.*not a whole number"),
        (
            TIMES,
            {"group": None},
            "the zone . is repeated in this text, with the word .* does --group lack",
        ),
        (
            pd.concat([TIMES, TIMES[7:8]]),
            {},
            "row 550.*the zone 8 is repeated in this text, though most",
        ),
        (pd.concat([TIMES] * 2), {"reader": "kind"}, "row 550.*repeated in this text for the kind"),
        (pd.concat([TIMES, changed("noise", 3, 99)]), {}, "row 553.*the noise '99' differs"),
        (TIMES[:260], {}, "too few words for rt: .* in 7 blocks"),
        (TIMES.assign(noise=np.nan), {}, "too few words.*no finite value of noise"),
        (TIMES.assign(noise=3), {}, "the predictor noise is constant"),
        (TIMES.assign(rt=3), {}, "the response rt is constant"),
        (TIMES.assign(noise=TIMES.word.str.len()), {}, "noise follows exactly from the baseline"),
        (TIMES, {"predictor": "rt"}, "the predictor rt is the response"),
        (TIMES, {"predictor": "nope"}, "there is no column 'nope'"),
        (TIMES, {"predictor": None}, "give a --model"),
        (TIMES, {"frequency": None}, "give either --frequency COLUMN, or --language"),
        (TIMES, {"frequency": None, "language": "gsw"}, "wordfreq has no language 'gsw'"),
        (TIMES, {"baseline": "nope + noise"}, "there is no column 'nope'"),
        (TIMES, {"baseline": "noise + (1 | text)"}, "only fixed effects"),
        (TIMES, {"baseline": "I(open(noise))"}, "add it to the table as a column"),
        (TIMES, {"baseline": "I(noise.shift(1))"}, "add it to the table as a column"),
        (TIMES, {"baseline": "log(zone - 1)"}, "is not defined for 0"),
        (
            TIMES.drop(index=10),
            {"model": "any"},
            "the zone jumps from 10 to 12; a model must read every word",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_bad_input_is_named_before_anything_is_written(run, tmp_path, table, settings, message):
    with pytest.raises(InputError, match=message):
        run(table, **settings)
    assert not list(tmp_path.iterdir())


def arpa(path, skew=1.0):
    """A bigram model over the vocabulary."""
    random = np.random.RandomState(1)
    unigrams = [f"{-skew} {word} 0" for word in [*VOCABULARY, "<s>", "</s>", "<unk>"]]
    bigrams = [
        f"{-skew * random.uniform(0.3, 2):.3f} {a} {b}" for a in VOCABULARY for b in VOCABULARY
    ]
    counts = [f"ngram 1={len(unigrams)}", f"ngram 2={len(bigrams)}"]
    path.write_text(
        "\n".join(
            ["\\data\\", *counts, "\\1-grams:", *unigrams, "\\2-grams:", *bigrams, "\\end\\", ""]
        )
    )
    return str(path)


def test_a_model_is_scored_as_surprisal_scores_it_and_a_folder_grows(run, tmp_path, monkeypatch):
    model, out = arpa(tmp_path / "bigram.arpa"), tmp_path / "out"
    # An n-gram model reads each sentence alone.
    sentences = TIMES.assign(part=(TIMES.word.shift() == "=end.").cumsum())
    bits = hf_synlm.surprisal(
        sentences, model, column="word", group="text,part", by="region"
    ).surprisal.to_numpy()
    expected = run(TIMES.assign(bits=bits), predictor="bits,signal")["fits"]
    with pytest.warns(InputWarning, match="read each sentence alone"):
        frames = run(TIMES.iloc[::-1], out, model=model, predictor=None)
    assert frames["words"].bigram_arpa_surprisal.tolist() == pytest.approx(bits[::-1])
    used = frames["words"].query("used_rt == 1")
    assert frames["fits"].perplexity[0] == pytest.approx(2 ** used.bigram_arpa_surprisal.mean())
    with warnings.catch_warnings(action="ignore", category=InputWarning):
        with monkeypatch.context() as patch:
            patch.setattr(
                hf_synlm, "surprisal", None
            )  # neither the model nor the table is needed again
            grown = hf_synlm.reading(out=out, model=model, predictor="signal")["fits"]
        assert grown[NUMBERS].to_numpy() == pytest.approx(expected[NUMBERS].to_numpy())
        arpa(tmp_path / "bigram.arpa", skew=2)
        assert (
            hf_synlm.reading(out=out, model=model)["fits"].perplexity[1] > 2 * grown.perplexity[1]
        )
        with pytest.raises(InputError, match=r"made with other settings \(words_digest"):
            run(TIMES.replace("owls", "owl"), out)
        with pytest.raises(InputError, match="is constant"):
            hf_synlm.reading(out=out, model=arpa(tmp_path / "flat.arpa", skew=0))
    assert len(hf_synlm.load_run(out)["fits"]) == 2


def test_a_model_that_is_made_again_loses_its_old_warnings(run, tmp_path):
    mended, other = (Path(arpa(tmp_path / name)) for name in ("mended.arpa", "other.arpa"))
    for model in (mended, other):
        model.write_text(model.read_text().replace("owls", "cats"))
    with pytest.warns(InputWarning):
        run(out=tmp_path / "out", model=[mended, other])
    with pytest.warns(InputWarning) as said:
        run(out=tmp_path / "out", model=arpa(mended))
    notes = " ".join(str(warning.message) for warning in said)
    assert "other.arpa does not know" in notes and "mended.arpa does not know" not in notes


def test_an_infinite_predictor_is_named_wherever_the_results_are_read(run, tmp_path):
    said = (
        rf"noise is infinite at 1 of the words \({TIMES.word[20]}\).*left out for every predictor"
    )
    with pytest.warns(InputWarning, match=said):
        frames = run(changed("noise", 20, np.inf), tmp_path / "out")
    assert (
        frames["words"].used_rt[20:23].sum()
        == 0
        < frames["words"].used_rt.sum()
        == frames["fits"].words[0]
    )
    with pytest.warns(InputWarning, match=said):
        hf_synlm.load_run(tmp_path / "out")


def test_the_report_names_the_best_predictor_first(synlm, tmp_path):
    table, out = tmp_path / "t.csv", tmp_path / "out"
    changed("noise", 20, np.inf).rename(columns={"signal": "<b>"}).to_csv(table, index=False)
    printed = synlm("reading", table, *FLAGS, "--predictor", "noise,<b>", "--out", out)
    assert [line.split()[0] for line in printed.splitlines()[:4]] == ["rt", "model", "<b>", "noise"]
    report = (out / "report.html").read_text()
    assert (
        '"findings">&lt;b&gt; predicts rt best' in report
        and "reliably better than every other" in report
    )
    assert "noise is infinite" in report and report.count("<img") == 2
    assert ",'=end.," in (out / "words.csv").read_text()


def grammars_times():
    """Random times for sentences that the `checkpoints` know, seven to a text."""
    known = hf_synlm.sample(n=70, order="LLLLLL")
    sentences = pd.DataFrame(
        {"text": np.arange(70) // 7, "part": range(70), "word": [line.split() for line in known]}
    )
    table = sentences.explode("word", ignore_index=True)
    table["zone"] = table.groupby("text").cumcount()
    table["rt"], table["freq"] = np.random.RandomState(0).uniform(1, 7, (2, len(table)))
    return table


def test_each_context_and_measure_is_a_predictor_and_a_figure(run, tmp_path, checkpoints):
    table, model, out = grammars_times(), checkpoints("lstm"), tmp_path / "out"
    frames = run(
        table,
        out,
        model=model,
        predictor=None,
        sentence="part",
        measures="entropy",
        context_words="2,sentence,all",
    )
    assert len(frames["fits"]) == 6 and len(frames["comparisons"]) == 15
    for suffix, options in {
        "": {"story": "text"},
        "_sentence": {},
        "_k2": {"story": "text", "context_words": 2},
    }.items():
        scored = hf_synlm.surprisal(
            table, model, column="word", group="part", by="region", measures="entropy", **options
        )
        for measure in ("surprisal", "entropy"):
            assert frames["words"][f"lstm_{measure}{suffix}"].tolist() == pytest.approx(
                scored[measure].tolist()
            )
    [panel] = hf_synlm.plot(out, "context").axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["2", "sentence", "all"]
    [panel] = hf_synlm.plot(out, "perplexity", figure_width=3.3).axes
    expected = (
        frames["fits"]
        .dropna(subset="perplexity")
        .sort_values("perplexity")[["perplexity", "delta_loglik"]]
    )
    assert panel.containers[0].lines[0].get_xydata() == pytest.approx(expected.to_numpy())


def test_among_several_models_each_gives_what_it_can(run, tmp_path, checkpoints):
    table, lstm, parser = grammars_times(), checkpoints("lstm"), checkpoints("3gram-lc")
    settings = {
        "predictor": None,
        "sentence": "part",
        "measures": "entropy",
        "context_words": "2,sentence",
    }
    with pytest.warns(InputWarning) as said:
        frames = run(
            table,
            tmp_path / "out",
            model=[lstm, parser],
            beam_size=10,
            word_beam_size=5,
            **settings,
        )
    notes = " ".join(str(warning.message) for warning in said)
    assert (
        "3gram-lc reads only whole sentences" in notes and "3gram-lc cannot give entropy" in notes
    )
    fits = frames["fits"].set_index("source")[["measure", "context_words"]]
    assert (
        fits.loc[[str(parser)]].to_numpy().tolist() == [["surprisal", "sentence"]]
        and len(fits) == 5
    )
    pd.testing.assert_frame_equal(hf_synlm.load_run(tmp_path / "out")["fits"], frames["fits"])
    with pytest.raises(InputError, match="cannot give the measure entropy"):
        run(table, model=parser, **settings | {"context_words": "all"})
    with pytest.raises(InputError, match="3gram-lc does not"):
        run(table, model=[parser, lstm], **settings | {"context_words": 2})


def test_a_parsers_measures_are_predictors(run, checkpoints):
    table, model, measures = (
        grammars_times(),
        checkpoints("3gram-lc"),
        ["beam_entropy", "actions", "stack_depth"],
    )
    beam = {"beam_size": 10, "word_beam_size": 5}
    frames = run(table, model=model, predictor=None, sentence="part", measures=measures, **beam)
    scored = hf_synlm.surprisal(
        table, model, column="word", group="part", by="region", measures=measures, **beam
    )
    columns = frames["fits"].set_index("measure").column
    for measure in ("surprisal", *measures):
        assert frames["words"][columns[measure]].tolist() == pytest.approx(scored[measure].tolist())


@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_the_stored_sample_opens_and_its_command_gives_it_again(synlm, run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLE, tmp_path / "copy"))
    [command] = json.loads(Path("run/run.json").read_text())["commands"]
    synlm(*shlex.split(command)[1:], "--out", "again")
    opened = hf_synlm.load_run("run")
    assert (
        "lacks 0 results"
        in synlm.run(*shlex.split(command)[1:], "--out", shutil.copytree("run", "grown")).err
    )
    for frames in (opened, hf_synlm.load_run("again")):
        for name in ("fits", "comparisons"):
            stored = pd.read_csv(f"run/{name}.csv")
            pd.testing.assert_frame_equal(
                frames[name][stored.columns].fillna(np.nan), stored, check_dtype=False
            )
        kept = opened["words"].filter(regex="^(?!baseline_)")
        pd.testing.assert_frame_equal(frames["words"][kept.columns], kept)


def test_without_a_column_sentences_end_at_punctuation(run):
    sentences = [
        ["Mr.", "Li", "left."],
        ['"Why?"', "he", "asked", "!", "”"],
        ["猫", "。"],
        ["Yes."],
    ]
    table = TIMES.copy()
    table.loc[:10, "word"] = [word for sentence in sentences for word in sentence]
    assert run(table)["words"].sentence_id[:11].tolist() == [1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 4]


def test_the_examples_garden_path_effect_is_over_three_words_from_the_disambiguating_one(tmp_path):
    garden_paths = runpy.run_path(str(ROOT / "run_scripts/reading_and_typology.py"))["garden_paths"]
    model, items, readers = (
        arpa(tmp_path / "lm.arpa"),
        tmp_path / "items.csv",
        tmp_path / "readers.csv",
    )
    sentences = {
        "ambiguous": "the owls sleep really quietly a",
        "unambiguous": "the owls of sleep really quietly the",
    }
    rows = [
        {
            "item": item,
            "condition": f"NPS_{kind}",
            "ambiguity": kind,
            "Sentence": text,
            "disambPosition_0idx": place,
        }
        for item in (1, 2)
        for place, (kind, text) in enumerate(sentences.items(), 2)
    ]
    pd.DataFrame(rows).to_csv(items)
    pd.DataFrame(
        {"item": [1, 1, 1, 2, 2, 2], "coef": "GPE_NPS", "mean": [1, 2, 3, 2, 3, 3]}
    ).to_csv(readers)
    fits = pd.DataFrame({"slope": {("self_paced_reading_time", "lm.arpa"): 10}})
    # Under a bigram, only the cost of "sleep" differs.
    logs = {
        tuple(line.split()[1:]): line.split()[0] for line in Path(model).read_text().splitlines()
    }
    bits = (float(logs["of", "sleep"]) - float(logs["owls", "sleep"])) * np.log2(10)
    found = garden_paths(items, readers, [model], fits)["NPS"].tolist()
    assert found == ["7.0 ± 12.7", f"{bits:.1f} ± 0.0", f"{10 * bits:.1f} ± 0.0"]
