"""Scores and reports of run folders with planted results, whose right answers are known."""

import io
import json
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from test_scores import NAMES, ORDERS, RANDOM_ROW, TALLY, plain_scores

from hf_synlm import InputError, InputWarning, compare, load_run, report, score
from hf_synlm.studies.folder import RUN_FORMAT, RunFolder
from hf_synlm.studies.wordorder.page import wordorder_page
from hf_synlm.studies.wordorder.results import WordOrderRun
from hf_synlm.studies.wordorder.stored_runs import StoredRun, setting_differences
from hf_synlm.typology.partial import partialled
from hf_synlm.typology.scores import Targets
from hf_synlm.typology.sources import votes_for

SAMPLE = json.loads((Path(__file__).parent / "samples/format3/runs/neural/run.json").read_text())
NOISE = np.random.RandomState(1).rand(12, 64)
COSTS = ("perplexity", "bits_per_word", "bits_per_sentence")
VOTES = votes_for(ORDERS).model_dump_json()


def rows(name, values, fold=0, comp=lambda order: "L", **fields):
    return {
        (name, fold, order, comp(order)): [
            {"row": name, "stage": 1, **dict.fromkeys(COSTS, value), **fields}
            | {"trigram_bits_per_word": 1e9}
        ]
        for order, value in zip(NAMES, map(float, values), strict=True)
    }


def folder(path, results, source=None, **settings):
    path.mkdir()
    models = {
        key[0]: {"pairs": 10} | ({} if key[0] in ("3gram", "measures") else {"epochs": 10})
        for key in results
    }
    description = SAMPLE | {
        "settings": SAMPLE["settings"] | {"sentences": 20_000} | settings,
        "model_settings": models,
        "format_version": RUN_FORMAT,
        "config": SAMPLE["config"] | {"unit": "bits"},
    }
    (path / "run.json").write_text(json.dumps(description | ({"source": source} if source else {})))
    (path / "typology.json").write_text(VOTES)
    lines = (
        json.dumps({"key": key, "result": result, "version": "1", "corpus": 1}) + "\n"
        for key, result in results.items()
    )
    (path / "results.jsonl").write_text("".join(lines))
    return path


def opened(*paths):
    return WordOrderRun(*map(RunFolder.existing, paths))


def notes_of(*sources, **options):
    with pytest.warns(InputWarning) as heard:
        score(list(sources), **options)
    return [str(warning.message) for warning in heard]


def global_score(values):
    return plain_scores(values, slice(None))["global"]


@pytest.mark.usefixtures("rough_p_values")
def test_pooled_runs_are_replicates_and_their_spread_is_split_by_source(tmp_path, synlm):
    seeds = [(lexicon, training) for lexicon in (0, 1) for training in (0, 1)]
    values, paths = np.empty((4, 2, 64)), []
    for number, (lexicon, training) in enumerate(seeds):
        values[number] = RANDOM_ROW + 0.2 * NOISE[:2] + NOISE[2 + lexicon]
        values[number] += 0.05 * NOISE[4 + training]
        results = rows("lstm", values[number, 0]) | rows("lstm", values[number, 1], 1)
        settings = {"lexicon_seed": lexicon, "training_seed": training}
        paths.append(folder(tmp_path / f"r{number}", results, **settings))
    expected = np.apply_along_axis(global_score, 2, values).reshape(2, 2, 2)
    run = opened(*paths)
    first = run.frames["scores"].iloc[0]
    assert [first["mean"], first["std"]] == pytest.approx([expected.mean(), expected.std(ddof=1)])
    variances = {
        name: expected.var(axis, ddof=1).mean()
        for axis, name in enumerate(["lexicon seed", "training seed", "fold"])
    }
    printed = synlm("score", *paths, "--spread", "--format", "csv")
    spread = pd.read_csv(io.StringIO(printed)).query("metric == 'global'")
    assert dict(zip(spread.source, spread["std"] ** 2, strict=True)) == pytest.approx(variances)
    wanted = [100 * variances[name] / sum(variances.values()) for name in spread.source]
    assert list(spread.share) == pytest.approx(wanted)
    page = wordorder_page(run)
    assert page.warnings == []
    deviation = variances["lexicon seed"] ** 0.5
    assert f"varies by about {deviation:.1f} with the lexicon seed" in page.findings[-1]
    pd.testing.assert_frame_equal(score(run.frames["perplexities"]), run.frames["scores"])
    by_fold = run.frames["fold_scores"].query("metric == 'global'").sort_values(["run", "fold"])
    assert list(zip(by_fold.run, by_fold.fold, strict=True)) == [
        (path.name, n) for path in paths for n in (0, 1)
    ]
    np.testing.assert_allclose(by_fold.score, expected.ravel())
    np.testing.assert_allclose(
        run.frames["orders"].query("run == 'r2' and fold == 1").perplexity, values[2, 1]
    )


@pytest.mark.usefixtures("rough_p_values")
def test_a_source_that_is_in_two_rows_of_the_spread_leaves_no_shares(tmp_path, synlm):
    paths = []
    for number, (lexicon, training) in enumerate([(1, 1), (1, 2), (2, 3)]):
        results = rows("lstm", RANDOM_ROW + NOISE[number])
        settings = {"lexicon_seed": lexicon, "training_seed": training}
        paths.append(folder(tmp_path / f"r{number}", results, **settings))
    spread = score(paths, spread=True)
    assert set(spread.source) == {"training seed", "lexicon seed and training seed"}
    assert spread["std"].notna().all() and spread.share.isna().all()
    assert "nan" not in synlm("score", *paths, "--spread")


@pytest.mark.usefixtures("rough_p_values")
def test_each_order_has_a_row_with_its_switches_frequency_and_mean_over_comps(tmp_path):
    other = RANDOM_ROW + NOISE[0]
    results = rows("3gram", RANDOM_ROW) | rows("3gram", [1000, *other[1:]], comp=lambda order: "R")
    results |= dict(list(rows("3gram", other, 1).items())[:3])
    orders = load_run(folder(tmp_path / "run", results))["orders"]
    whole, partial = orders[orders.fold == 0], orders[orders.fold == 1]
    spelled = whole[["S", "VP", "PP", "NP", "Rel", "Case"]].agg("".join, axis=1)
    assert list(spelled) == list(whole.order) == NAMES
    np.testing.assert_allclose(whole.frequency, TALLY.frequency)
    # The first order has diverged.
    np.testing.assert_allclose(whole.perplexity, [np.nan, *((RANDOM_ROW + other) / 2)[1:]])
    assert set(whole.comps) == {"L R"}
    assert set(partial.comps) == {"L"}
    assert list(partial.perplexity) == list(other[:3])


@pytest.mark.usefixtures("rough_p_values")
def test_a_comp_that_follows_is_scored_and_never_compared_with_a_mean_over_comps(tmp_path):
    results = rows("3gram", RANDOM_ROW, comp=lambda order: order[1])
    results |= rows("lstm", RANDOM_ROW)
    results |= rows("lstm", RANDOM_ROW + NOISE[0], comp=lambda order: "R")
    path = folder(tmp_path / "run", results)
    with pytest.warns(
        InputWarning, match="3gram: fold 0, comp follows; lstm: fold 0, comp L and R"
    ):
        found = score(path).query("metric == 'global'")["mean"]
    expected = [global_score(RANDOM_ROW), global_score(RANDOM_ROW + NOISE[0] / 2)]
    assert list(found) == pytest.approx(expected)
    for source in (path, load_run(path)["perplexities"]):
        with pytest.raises(InputError, match="different comps"):
            compare(source, "3gram", "lstm")


@pytest.mark.usefixtures("rough_p_values")
def test_pooling_says_what_is_no_replicate(tmp_path):
    results = rows("3gram", RANDOM_ROW) | rows("3gram", RANDOM_ROW + NOISE[0], 1)
    one, other = (
        folder(tmp_path / str(seed), results, training_seed=seed, lexicon_seed="fold")
        for seed in (1, 2)
    )
    run = opened(one, other)
    assert ["Some replicates of 3gram are identical" in said for said in run.notes] == [True]
    shares = run.spread().groupby("source").share.mean().to_dict()
    assert shares == {"fold and lexicon seed": 100, "training seed": 0}
    words = folder(tmp_path / "words", results, tokenizer="word", lexicon_seed="fold")
    assert opened(one, words).notes[:1] == [
        "words is pooled with 1, but they differ in more than seeds: tokenizer."
    ]
    with pytest.warns(InputWarning, match="given twice"):
        assert score([one, f"{one}/."]).equals(score(one))


def test_another_lexicon_seed_does_not_hide_another_grammar(tmp_path):
    results = rows("3gram", RANDOM_ROW)
    paths = {
        "one": folder(tmp_path / "one", results, lexicon_seed=1, grammar_digest="a"),
        "words": folder(tmp_path / "words", results, lexicon_seed=2, grammar_digest="a"),
        "rules": folder(tmp_path / "rules", results, lexicon_seed=2, grammar_digest="b"),
    }
    runs = {name: StoredRun(RunFolder.existing(path)) for name, path in paths.items()}
    assert list(setting_differences(runs)) == [
        "rules is pooled with one, but they differ in more than seeds: grammar_digest."
    ]


@pytest.mark.usefixtures("rough_p_values")
def test_score_says_which_results_are_from_older_code(tmp_path):
    path = folder(tmp_path / "run", rows("3gram", RANDOM_ROW))
    current = shutil.copytree(path, tmp_path / "current")
    (path / "results.jsonl").write_text(
        (path / "results.jsonl").read_text().replace('"version": "1"', '"version": "0"')
    )
    changed, _, outdated = notes_of(current, path)
    assert changed.endswith("the version of 3gram's code.")
    assert "run: 3gram was computed by version 0" in outdated


@pytest.mark.usefixtures("rough_p_values")
def test_a_grammar_given_with_a_folder_is_used_or_refused(tmp_path, write):
    path = folder(tmp_path / "run", rows("3gram", RANDOM_ROW))
    with pytest.raises(InputError, match=r"sixorders: its switches \(Clause\)"):
        score(path, grammar="sixorders")
    assert ["has no effect" in said for said in notes_of(path, grammar="wordorder")] == [True]
    swapped = write(
        "g.yaml", "base: wordorder\nswitches:\n  Case: {database: {L: {51A: 2}, R: {51A: 1}}}\n"
    )
    found = score(path, grammar=swapped)["mean"][0]
    assert found == pytest.approx(global_score(RANDOM_ROW.reshape(32, 2)[:, ::-1].ravel()))


@pytest.mark.parametrize(
    ("folds", "seed", "warned"), [(1, 7, True), (1, "corpus", False), (2, 7, False)]
)
@pytest.mark.usefixtures("rough_p_values")
def test_a_neural_result_from_one_seed_gets_a_warning(tmp_path, folds, seed, warned):
    results = rows("3gram", RANDOM_ROW)
    for fold in range(folds):
        results |= rows("lstm", RANDOM_ROW, fold)
    page = wordorder_page(opened(folder(tmp_path / "run", results, training_seed=seed)))
    said = [text for text in page.warnings if "one seed" in text]
    assert [text[:31] for text in said] == ["The results of lstm rest on one"] * warned


@pytest.fixture(scope="module")
def full_run(tmp_path_factory):
    """Beam, joint and marginal rows, measures, minimal pairs and a reference order."""
    pairs = {"agreement 0": [9, 10], "agreement 3-4": [6, 10], "agreement 1": [8, 10]}
    results = rows("rnng-td", RANDOM_ROW + 0.5, search_error=20.0, parameters=1_234_567)
    results |= rows("3gram", 12 - 20 * TALLY.frequency + NOISE[0] / 9, pairs=pairs)
    results |= rows("rnng-td-marginal", RANDOM_ROW, kept_share=90.0, parameters=1_234_567)
    joint_rows = rows("rnng-td-joint", RANDOM_ROW - 1, parameters=1_234_567)
    for (_, *language), joint in joint_rows.items():
        results["rnng-td", *language] += joint
        results["rnng-td-marginal", *language] += joint
    results["3gram", 0, "attested", "-"] = [
        {"row": "3gram", "stage": 1, "perplexity": 13.0, **dict.fromkeys(COSTS[1:], 7.0)}
    ]
    for order, value in zip(NAMES, RANDOM_ROW + NOISE[1] - 9 * TALLY.frequency, strict=True):
        results["measures", 0, order, "L"] = {"length": value, "flat": 3}
    source = {"name": "UD Toy", "licence": "CC0", "sentences": 6_000, "moved": {"S": 1_200}}
    return opened(
        folder(tmp_path_factory.mktemp("runs") / "full", results, source, training_seed="corpus")
    )


@pytest.fixture(scope="module")
def full_page(full_run):
    return wordorder_page(full_run)


def test_marginal_rows_stand_beside_beam_rows_and_a_joint_row_counts_once(full_run, full_page):
    counts = full_run.perplexities.groupby("model", sort=False).size()
    assert list(counts.items()) == [
        ("rnng-td", 64),
        ("rnng-td-marginal", 64),
        ("rnng-td-joint", 64),
        ("3gram", 65),
    ]
    scores = full_run.frames["scores"].groupby("model", sort=False).parameters.first()
    np.testing.assert_array_equal(scores, [1_234_567] * 3 + [np.nan])
    tables = {section.title: section.tables for section in full_page.sections}
    assert tables["Beam search against the sum over parses"][0].rows[0][3:] == ["0.500", "0.500"]
    assert tables["The attested order"][0].rows[0][:2] == ["3gram", "7.000"]
    assert tables["The corpus"][0].rows == [["S", "1,200"]]
    assert full_page.tables[""].rows[0][-1] == "1,234,567"
    search, parses = full_page.warnings
    assert "rnng-td was searched without guides" in search and "90.0%" in parses
    assert full_page.findings[0].startswith(
        "For 3gram, the easy orders are the common ones, more so than for random preferences "
        "(global score, relabelling test, p < 0.05, corrected"
    )
    assert any(
        finding.startswith("The highest global score is 3gram's 99.")
        for finding in full_page.findings
    )


def test_measures_are_scored_and_partialled_out(full_run):
    frames, measure = full_run.frames, RANDOM_ROW + NOISE[1] - 9 * TALLY.frequency
    assert list(frames["measures"]) == ["measure", "fold", "order", "comp", "value"]
    assert set(frames["measure_scores"].measure) == {"length"}
    expected = [*plain_scores(measure, slice(None)).values()]
    assert list(frames["measure_scores"]["mean"]) == pytest.approx(expected)

    def partial(orders):
        precision = np.linalg.inv(
            np.corrcoef(np.array([RANDOM_ROW, TALLY.frequency, measure])[:, orders])
        )
        return 100 * precision[0, 1] / np.sqrt(precision[0, 0] * precision[1, 1])

    marginal = frames["partial_scores"].query("model == 'rnng-td-marginal'")
    found = marginal.groupby("measure")["mean"].agg(list)
    residuals = RANDOM_ROW - np.polyval(np.polyfit(measure, RANDOM_ROW, 1), measure)
    local = np.mean([partial(block) for block in np.split(np.arange(64), 4)])
    expected = [partial(slice(None)), local, plain_scores(residuals, slice(None))["mrr"]]
    assert found["length"][:3] == pytest.approx(expected)
    assert found["flat"] == pytest.approx([*plain_scores(RANDOM_ROW, slice(None)).values()])


@pytest.mark.parametrize(("control", "fewest"), [([3.0, 1, 4, 2], 4), ([1.0, 1, 1, 1], 3)])
def test_a_partial_score_that_could_only_be_100_or_minus_100_is_undefined(control, fewest):
    targets = Targets({"global": np.array([[5.0, 3, 2, 9]])}, np.zeros((1, 4), int), {}, ())
    costs = np.array([[10.0, 12, 17, 11]] * 2)
    costs[0, fewest:] = costs[1, fewest - 1 :] = np.nan
    enough, too_few = partialled(targets, costs, np.array([control] * 2))["global"]
    assert abs(enough) < 99 and np.isnan(too_few), too_few


def test_measures_alone_make_a_report(tmp_path):
    path = folder(
        tmp_path / "run", {("measures", 0, order, "L"): {"length": 2.0} for order in NAMES[:2]}
    )
    assert list(report(path)) == ["measures"]
    assert "<td>length</td><td>2</td>" in (path / "report.html").read_text()


@pytest.mark.parametrize(
    "name", ["scores", "effects", "against_frequency", "against_frequency_3gram", "minimal_pairs"]
)
def test_no_text_of_a_figure_overlaps_another_or_leaves_it(full_page, name):
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.text import Text

    def has_several_lines(artist):
        return isinstance(artist, Text) and "\n" in artist.get_text()

    [figure] = [section.figure(name) for section in full_page.sections if name in section.figures]
    drawn, renderer = [], FigureCanvasAgg(figure).get_renderer()
    renderer.draw_text = lambda *arguments, mtext, **settings: drawn.append(mtext)
    figure.draw(renderer)
    # Matplotlib does not say which text a line belongs to if that has several.
    drawn = [*filter(None, drawn), *figure.findobj(has_several_lines)]
    boxes = [(text.get_text(), text.get_window_extent(renderer).padded(-0.5)) for text in drawn]
    assert [(one, other) for (one, a), (other, b) in combinations(boxes, 2) if a.overlaps(b)] == []
    assert [text for text, box in boxes if figure.bbox.count_contains(box.corners()) < 4] == []
    if name == "against_frequency_3gram":
        assert {text for text, _ in boxes} & set(NAMES) == set(
            np.array(NAMES)[TALLY.exact_matches.sum(0) > 0]
        )
    if name.startswith("against_frequency"):
        for axes in figure.axes:
            points = np.concatenate([line.get_xydata() for line in axes.lines[:2]])
            radius = 1.5 * figure.dpi / 72
            covered = [text.get_window_extent(renderer).padded(radius) for text in axes.texts]
            assert len(covered) >= 8
            assert not any(box.count_contains(axes.transData.transform(points)) for box in covered)
    if name == "effects":
        cells, bar = figure.axes
        written = [float(text.get_text()) for text in cells.texts]
        assert list(cells.images[0].get_array().ravel()) == pytest.approx(written, abs=0.006)
        assert bar.get_xlabel().startswith("change in bits per sentence, %")
    if name == "minimal_pairs":
        assert list(figure.axes[0].containers[0][0].get_ydata()) == [90, 80, 60]


@pytest.mark.usefixtures("rough_p_values")
def test_score_and_compare_say_that_a_run_is_too_small(tmp_path, synlm):
    results = rows("2gram", RANDOM_ROW) | rows("3gram", RANDOM_ROW + NOISE[0])
    path = folder(tmp_path / "run", results, sentences=500)
    assert "too small to conclude from" in synlm("score", path)
    assert "too small to conclude from" in synlm("compare", path, "2gram", "3gram")
