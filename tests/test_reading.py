"""`synlm reading`, against published data, statsmodels, and `surprisal`."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from reading_data import COLUMNS, FLAGS, NUMBERS, TIMES, arpa, by_statsmodels, changed, clustered
from reading_data import run as run

import hf_synlm
from hf_synlm import InputError, InputWarning
from hf_synlm.io.table_formats import frame_rows, write_table

SAMPLES = Path(__file__).parent / "samples"
BEAM = {"beam_size": 10, "word_beam_size": 5}


@pytest.mark.filterwarnings("ignore:.*for lack of frequency")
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
            *interval, two_sided = clustered(gains[name], blocks)
            assert row[NUMBERS[:3]].tolist() == pytest.approx(interval)
            one_sided = two_sided / 2 if row.delta_loglik > 0 else 1 - two_sided / 2
            assert row.p_value == pytest.approx(one_sided)
            assert (row.words, row.in_sample) == (len(blocks), pytest.approx(in_sample))
        pairs = frames["comparisons"].query(f"spillover == {spillover}")
        expected = np.array(
            [clustered(gains[a] - gains[b], blocks) for a, b in zip(pairs.a, pairs.b, strict=True)]
        )
        assert pairs[["difference", "low", "high", "p_value"]].to_numpy() == pytest.approx(expected)
        for frame, p_values in ((pairs, expected[:, 3]), (fits, fits.p_value)):
            corrected = multipletests(p_values, method="holm")[1]
            assert frame.p_corrected.tolist() == pytest.approx(corrected)
    assert fits.slope["signal"] == pytest.approx(4 + 2, abs=1)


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
    in_order = words[words.reader == "bo"].sort_values(["text", "zone"])
    np.testing.assert_array_equal(in_order.signal_lag2, TIMES.groupby("text").signal.shift(2))
    assert in_order.used_rt.sum() == expected.words[0]
    assert not words.used_rt[words.reader == "cy"].any()
    assert all(name.isidentifier() for name in words.columns)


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
        (TIMES, {"frequency": None}, "needs one source of frequencies"),
        (TIMES, {"frequency": None, "language": "gsw"}, "wordfreq has no language 'gsw'"),
        (changed("word", 5, "owls%2C"), {}, "row 5.*how Ibex"),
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
        run(table, tmp_path / "out", **settings)
    assert not list(tmp_path.iterdir())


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
            # Neither the model nor the table is needed again.
            patch.setattr("hf_synlm.studies.reading.study.load_model", None)
            grown = hf_synlm.reading(out=out, model=model, predictor="signal")["fits"]
        assert grown[NUMBERS].to_numpy() == pytest.approx(expected[NUMBERS].to_numpy())
        arpa(tmp_path / "bigram.arpa", skew=2)
        changed_fits = hf_synlm.reading(out=out, model=model)["fits"]
        assert changed_fits.perplexity[1] > 2 * grown.perplexity[1]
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
    is_used = frames["words"].used_rt
    assert is_used[20:23].sum() == 0
    assert 0 < is_used.sum() == frames["fits"].words[0]
    with pytest.warns(InputWarning, match=said):
        hf_synlm.load_run(tmp_path / "out")


def test_the_report_names_the_best_predictor_first(synlm, tmp_path, real_images):
    table, out = tmp_path / "t.csv", tmp_path / "out"
    changed("noise", 20, np.inf).rename(columns={"signal": "<b>"}).to_csv(table, index=False)
    printed = synlm("reading", table, *FLAGS, "--predictor", "noise,<b>", "--out", out)
    assert [line.split()[0] for line in printed.splitlines()[:4]] == ["rt", "model", "<b>", "noise"]
    report = (out / "report.html").read_text()
    assert '"findings">&lt;b&gt; predicts rt best' in report
    assert "reliably better than every other" in report
    assert "noise is infinite" in report and report.count("<img") == 2
    assert ",'=end.," in (out / "words.csv").read_text()


def test_the_report_counts_the_terms_of_the_baseline_that_it_does_not_name(tmp_path, monkeypatch):
    monkeypatch.setattr("hf_synlm.reporting.page.Page.html", lambda page: page.sections[0].text)
    names = [f"x{number}" for number in range(10)]
    extra = pd.DataFrame(np.random.RandomState(0).rand(len(TIMES), 10), columns=names)
    settings = COLUMNS | {"predictor": "signal", "baseline": " + ".join(names)}
    hf_synlm.reading(TIMES.join(extra), out=tmp_path / "out", **settings)
    assert "x6, x7 and 2 more." in (tmp_path / "out" / "report.html").read_text()


def grammars_times():
    """Random times for short sentences that the `checkpoints` know, three to a text."""
    known = [line.split() for line in hf_synlm.sample(n=200, order="LLLLLL")]
    short = [words for words in known if 7 <= len(words) <= 10][:30]
    sentences = pd.DataFrame({"text": np.arange(30) // 3, "part": range(30), "word": short})
    table = sentences.explode("word", ignore_index=True)
    table["zone"] = table.groupby("text").cumcount()
    table["rt"], table["freq"] = np.random.RandomState(0).uniform(1, 7, (2, len(table)))
    return table


def test_each_context_and_measure_is_a_predictor_and_a_figure(run, tmp_path, checkpoints):
    table, model, out = grammars_times(), checkpoints("lstm"), tmp_path / "out"
    settings = {"sentence": "part", "measures": "entropy", "context_words": "2,sentence,all"}
    frames = run(table, out, model=model, predictor=None, **settings)
    assert len(frames["fits"]) == 6 and len(frames["comparisons"]) == 15
    contexts = {
        "": {"story": "text"},
        "_sentence": {},
        "_k2": {"story": "text", "context_words": 2},
    }
    for suffix, options in contexts.items():
        scored = hf_synlm.surprisal(
            table, model, column="word", group="part", by="region", measures="entropy", **options
        )
        for measure in ("surprisal", "entropy"):
            found = frames["words"][f"lstm_{measure}{suffix}"].tolist()
            assert found == pytest.approx(scored[measure].tolist())
    [panel] = hf_synlm.plot(out, "context").axes
    assert [label.get_text() for label in panel.get_xticklabels()] == ["2", "sentence", "all"]
    [panel] = hf_synlm.plot(out, "perplexity", figure_width=3.3).axes
    fits = frames["fits"].dropna(subset="perplexity").sort_values("perplexity")
    expected = fits[["perplexity", "delta_loglik"]]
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
        frames = run(table, tmp_path / "out", model=[lstm, parser], **BEAM, **settings)
    notes = " ".join(str(warning.message) for warning in said)
    assert "3gram-lc reads only whole sentences" in notes
    assert "3gram-lc cannot give entropy" in notes
    fits = frames["fits"].set_index("source")[["measure", "context_words"]]
    assert fits.loc[[str(parser)]].to_numpy().tolist() == [["surprisal", "sentence"]]
    assert len(fits) == 5
    pd.testing.assert_frame_equal(hf_synlm.load_run(tmp_path / "out")["fits"], frames["fits"])
    with pytest.raises(InputError, match="cannot give the measure entropy"):
        run(table, model=parser, **settings | {"context_words": "all"})
    with pytest.raises(InputError, match="3gram-lc does not"):
        run(table, model=[parser, lstm], **settings | {"context_words": 2})


def test_a_parsers_measures_are_predictors(run, checkpoints):
    table, model = grammars_times(), checkpoints("3gram-lc")
    measures = ["beam_entropy", "actions", "stack_depth"]
    frames = run(table, model=model, predictor=None, sentence="part", measures=measures, **BEAM)
    scored = hf_synlm.surprisal(
        table, model, column="word", group="part", by="region", measures=measures, **BEAM
    )
    columns = frames["fits"].set_index("measure").column
    for measure in ("surprisal", *measures):
        assert frames["words"][columns[measure]].tolist() == pytest.approx(scored[measure].tolist())


@pytest.mark.parametrize(
    "sample", sorted(SAMPLES.glob("*/reading*")), ids=lambda path: path.parts[-2]
)
@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_a_stored_sample_opens_and_grows(synlm, run, tmp_path, monkeypatch, sample):
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "copy"))
    opened = hf_synlm.load_run("run")
    # The folder's own settings give its results again, from its own copy of the table.
    said = synlm.run("reading", "--model", "bigram.arpa", "--out", shutil.copytree("run", "grown"))
    assert "lacks 0 results" in said.err
    for frames in (opened, hf_synlm.load_run("grown")):
        for path in Path("run").glob("*.csv"):
            stored = pd.read_csv(path)
            if "format3" in sample.parts and path.stem == "fits":  # its p was two-sided
                stored = stored.drop(columns=["p_value", "p_corrected"])
            found = frames[path.stem][stored.columns].fillna(np.nan)
            if "word" in stored:
                stored["word"] = stored["word"].str.removeprefix("'")
            pd.testing.assert_frame_equal(found, stored, check_dtype=False)
        assert len(frames["words"]) == len(pd.read_csv("times.csv"))


def test_without_a_column_sentences_end_at_punctuation(run):
    sentences = [
        ["Mr.", "Li", "left."],
        ['"Why?"', "he", "asked", "!", "”"],
        ["猫", "。"],
        ["(", "Yes.", ")"],
        ["No."],
    ]
    table = TIMES.copy()
    table.loc[:13, "word"] = [word for sentence in sentences for word in sentence]
    expected = [number for number, sentence in enumerate(sentences, 1) for _ in sentence]
    table.loc[129:131, "word"] = ["End.", '"', "Hello"]  # the second text starts at the quote
    found = run(table)["words"].sentence_id
    assert found[:14].tolist() == expected
    assert found[130] == found[131]


def test_a_time_that_dwarfs_all_others_is_refused_with_its_cure(tmp_path, no_figures):
    table = changed("rt", [20], 1.5e9).assign(word=lambda table: table.word.str.strip("=,."))
    settings = COLUMNS | {"predictor": "signal", "range": "-inf,inf"}
    with pytest.raises(InputError, match=r"rt varies only in one fold.* 1\.5e\+09.*--range"):
        hf_synlm.reading(table, out=tmp_path / "run", **settings)
