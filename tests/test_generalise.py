"""Withholding a construction: the folds, the datasets and the study."""

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
from conftest import ROOT
from planted import ATTRACTORS, has_attractor
from scipy import stats
from test_patterns import OWL, conllu

import hf_synlm
from hf_synlm import InputError, load_grammar, load_run
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.hub.rows import open_dataset
from hf_synlm.data.pairs import minimal_pairs
from hf_synlm.data.withholding import TRAININGS, Construction, WithheldFold, lost_by_control
from hf_synlm.grammar.pcfg import Word
from hf_synlm.models import plugins
from hf_synlm.reporting.page import Page
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.generalise import figures
from hf_synlm.studies.generalise.page import generalise_page
from hf_synlm.studies.generalise.results import GeneraliseRun
from hf_synlm.studies.generalise.settings import GeneraliseSettings

pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
WITHHOLD = [word for pattern in ATTRACTORS for word in ("--withhold", pattern)]
PLANTED = {
    "rule": planted.knows_the_rule,
    "nearest": planted.takes_the_nearest_noun,
    "memory": planted.memorises,
}


@pytest.fixture(scope="module")
def grammar(tmp_path_factory):
    path = tmp_path_factory.mktemp("planted") / "agreement.cfg"
    path.write_text(planted.GRAMMAR)
    return path


@pytest.fixture
def quick(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Page, "html", lambda page: " ".join([*page.findings, *page.warnings]))


@pytest.fixture(scope="module")
def run(grammar):
    out = grammar.with_name("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plugins, "_OF_THIS_PROGRAM", {})
        for name, fit in PLANTED.items():
            hf_synlm.register_model(name, fit, "1")
        settings = {"sentences": 800, "tokenizer": "word", "pairs": 20, "curve": 0.5, "jobs": 1}
        models = [*PLANTED, "2gram"]
        hf_synlm.generalise(out, grammar=grammar, withhold=ATTRACTORS, models=models, **settings)
    return out


@pytest.fixture(scope="module")
def frames(run):
    return load_run(run)


def test_without_has_no_match_and_the_control_loses_as_much(grammar):
    whole = Fold(load_grammar(grammar), sentences=1_000)
    without, control = (
        WithheldFold(whole, Construction.of(ATTRACTORS), name) for name in TRAININGS
    )
    for split in ("train", "validation"):
        kept = [words for words in whole.trees(split).word_lists() if not has_attractor(words)]
        assert without.trees(split).word_lists() == kept
        of_control = control.trees(split).word_lists()
        assert sorted(map(len, of_control)) == sorted(map(len, kept))
        assert sum(map(has_attractor, of_control)) >= (len(whole.trees(split)) - len(kept)) / 2
    assert without.encoding("words") is control.encoding("words")

    trained = {*without.trees("train").texts(), *control.trees("train").texts()}
    test = whole.trees("test").texts()
    assert trained.intersection(test)
    for name, is_tested in without.tested("default", "-").items():
        is_wanted = [has_attractor(text.split()) == (name == "withheld") for text in test]
        assert np.array_equal(is_tested, is_wanted & ~np.isin(test, list(trained)))
    pairs = [minimal_pairs(Corpus(fold, "default", "-"), 50) for fold in (without, control)]
    assert pairs[0].sentences.texts() == pairs[1].sentences.texts()
    for condition, good in zip(pairs[0].conditions, pairs[0].sentences.texts(), strict=False):
        assert good not in trained
        assert has_attractor(good.split()) == condition.endswith("withheld")


def test_the_control_keeps_the_construction_where_its_length_gives_it_away():
    lengths = np.repeat([2, 4, 6], 100)
    is_lost = lost_by_control(lengths, lengths == 4, np.random.default_rng(0))
    assert np.bincount(lengths[is_lost])[2::2].tolist() == [25, 50, 25]


def test_planted_learners_have_the_known_gaps(frames):
    gaps = frames["gaps"].set_index("model")
    assert gaps.loc["oracle", ["gap", "low", "high", "p_value"]].tolist() == [0, 0, 0, 1]
    assert -0.05 < gaps.low["rule"] < 0 < gaps.high["rule"] < 0.05
    # A shape that it saw about 40 times, or never, costs log2(40 / 0.01) more, over five words.
    assert gaps.gap["memory"] == pytest.approx(np.log2(40 / 0.01) / 5, abs=0.25)
    assert gaps.p_corrected["memory"] < 0.001
    best = gaps.p_value.idxmin()
    assert gaps.p_corrected[best] / gaps.p_value[best] == pytest.approx(len(gaps) - 1)
    assert np.isnan(gaps.p_corrected["oracle"])


def test_withheld_pairs_show_which_rule_was_learnt(frames):
    accuracies = frames["accuracies"].query("condition == 'agreement'")
    found = accuracies.set_index(["test", "model"])["without"]
    assert found["withheld"][["oracle", "rule", "nearest"]].tolist() == [1, 1, 0]
    assert found["withheld", "memory"] == pytest.approx(0.5, abs=0.15)
    assert found["withheld", "2gram"] < 0.5 < found["other", "2gram"]
    assert found["other", "nearest"] == 1


def test_the_gap_is_a_paired_t_test_of_the_costs(frames):
    costs = frames["costs"].query("model == '2gram'")
    bits = costs.pivot(index="fold", columns=["test", "training"], values="bits_per_word")
    extra = {test: bits[test, "without"] - bits[test, "control"] for test in ("withheld", "other")}
    expected = stats.ttest_rel(extra["withheld"], extra["other"])
    found = frames["gaps"].set_index("model").loc["2gram", ["low", "high", "p_value"]]
    assert found.tolist() == pytest.approx([*expected.confidence_interval(), expected.pvalue])
    assert sorted(frames["curves"].query("model == '2gram'")["stage"]) == [0.5, 1]


def test_the_report_opens_with_the_answer_and_shows_what_was_withheld(run, frames):
    page = (run / "report.html").read_text()
    answer = page.index("makes it harder for memory")
    assert answer < page.index("<h2>The gap") < page.index("<h2>What was withheld")
    description = json.loads((run / "run.json").read_text())
    for example in description["examples"]["default"]:
        assert has_attractor(example["sentence"].split())
        assert example["match"].startswith("(NP_")
        assert example["sentence"] in page
    tested = frames["costs"].query("test == 'withheld'")["sentences"].mean()
    assert f"A fold has {tested:,.0f} withheld test sentences" in page
    assert shlex.split(description["commands"][0])[2:6] == WITHHOLD


def test_the_interval_holds_its_level(grammar):
    design = {"is_real": False, "shares_text": False, "sentences": 400}
    estimates = planted.simulated_gaps(load_grammar(grammar), 80, **design)
    assert 0.9 <= planted.coverage(estimates, 0) < 1


def test_a_run_grows_and_searches_each_fold_once(grammar, synlm, write, quick, monkeypatch):
    searched, matches = [], Construction.matches
    monkeypatch.setattr(
        Construction, "matches", lambda self, trees: searched.append(1) or matches(self, trees)
    )
    first = "--grammar", grammar, *WITHHOLD, "--sentences", 800, "--tokenizer", "word", "--jobs", 1
    synlm("generalise", *first, "--folds", 0, "--out", "grown")
    assert "takes two folds" in Path("grown/report.html").read_text()
    write("mine.csv", "good,bad\nn1 v1 a1,n1 vs1 a1\nn1 p1 ns1 v1 a1,n1 p1 ns1 vs1 a1\n")
    more = "--models", "3gram,3gram-td", "--folds", "0,1", "--suite", "mine.csv", "--jobs", 1
    said = synlm.run("generalise", *more, "--out", "grown").err
    assert "3gram-td has no result on the suites" in said
    assert len(searched) == 3
    assert "lacks 0 results" in synlm.run("generalise", *more[:4], "--out", "grown").err
    assert len(searched) == 3
    synlm("generalise", *first[:-2], *more, "--out", "whole")
    for name in ("gaps", "suites"):
        grown, whole = (Path(out, f"{name}.csv").read_text() for out in ("grown", "whole"))
        assert sorted(grown.splitlines()) == sorted(whole.splitlines())
    assert set(load_run("grown")["suites"].query("model == 'oracle'")["correct"]) == {2}

    write("mine.csv", "good,bad\nn1 vs1 a1,n1 v1 a1\n")
    synlm("generalise", "--folds", 0, "--jobs", 1, "--out", "grown")
    assert load_run("grown")["suites"].query("model == 'oracle'")["correct"].tolist() == [0, 0]
    assert "withhold was" in synlm.refuses("generalise", "--withhold", "PP", "--out", "grown")


def test_both_trainings_start_alike_and_workers_need_not_search(grammar, tmp_path, monkeypatch):
    import cloudpickle

    from hf_synlm.studies.generalise.study import GeneraliseStudy
    from hf_synlm.studies.runner import Runner

    orders = ["SVO-none-NRel-Prep", "SOV-case-RelN-Post"]
    settings = {"grammar": "roles", "withhold": "PP", "orders": orders}
    settings |= {"sentences": 1_000, "folds": 0}
    runner = Runner(GeneraliseStudy, tmp_path, None, settings)
    jobs = list(runner.study.jobs(runner.folder, lambda key: False))
    monkeypatch.delattr(Construction, "matches")
    study = cloudpickle.loads(cloudpickle.dumps(runner.study))
    works = [study.workload(job.task, job.task.languages, "cpu") for job in jobs[:4]]
    assert works[0].seeds == works[1].seeds != works[2].seeds == works[3].seeds
    rows = [work.corpora[0].fold.rows("train").tolist() for work in works]
    assert rows[0] == rows[2] != rows[1] == rows[3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "name the construction with --withhold"),
        (["--withhold", "PP < (Prep"], "character 6"),
        (["--withhold", "PP < Prp"], "did you mean Prep"),
        (["--withhold", "S"], "matches 160 of the 160 training sentences of fold 0"),
        (["--withhold", "PP << n1"], "too few test sentences"),
        (["--withhold", "PP", "--text", "a.txt"], "only one of --grammar and --text"),
    ],
)
def test_a_useless_pattern_is_refused_before_any_work(flags, message, grammar, synlm, quick):
    command = "generalise", "--grammar", grammar, "--sentences", 200, "--out", "run"
    assert message in synlm.refuses(*command, *flags)
    assert not Path("run").exists()


@pytest.mark.parametrize("kind", ["text", "trees", "conllu"])
def test_files_of_every_kind_get_an_interval_that_is_widened(kind, grammar, write, synlm, quick):
    lines = hf_synlm.sample(400, grammar=grammar, form="derivation" if kind == "trees" else "text")
    if kind == "text":
        source = "--text", write("a.txt", "\n".join(lines)), "--withhold", "/^p/"
    elif kind == "trees":
        files = write("a.mrg", "\n".join(lines[:150])), write("b.mrg", "\n".join(lines[150:]))
        source = "--treebank", *files, "--withhold", "PP"
    else:
        plain = "The/DET/2/det owl/NOUN/3/nsubj sleeps/VERB/0/root"
        owls = [
            (OWL if " p" in line else plain).replace("owl", line.replace(" ", "")) for line in lines
        ]
        source = "--treebank", write("a.conllu", conllu(*owls)), "--withhold", "/^acl/"
    synlm("generalise", *source, "--folds", "0,1,2", "--jobs", 1, "--out", "run")
    description = json.loads(Path("run/run.json").read_text())
    parts = np.arange(400) // 10 % 10
    matching = sum(" p" in line for line, part in zip(lines, parts, strict=True) if part > 1)
    assert description["withheld"]["0"]["whole"]["matching"] == pytest.approx(matching, abs=1)

    comparisons = "training: without vs control", "test: withheld vs other"
    expected = hf_synlm.contrast("run/costs.csv", *comparisons, value="bits_per_word", over="fold")
    gaps = load_run("run")["gaps"]
    assert description["test_over_train"] == pytest.approx(1 / 8, abs=0.01)
    assert gaps["model"].tolist() == ["3gram"]
    assert gaps[["low", "high"]].to_numpy() == pytest.approx(expected[["low", "high"]].to_numpy())


@pytest.mark.usefixtures("short_checks")
def test_a_model_that_has_not_learnt_is_marked(grammar, synlm, quick):
    model = "--models", "srn", "--set", "architectures={srn: {hidden_size: 4, embedding_size: 4}}"
    untrained = "--training", "paper", "--epochs", 1, "--device", "cpu", "--save-models"
    flags = "--sentences", 800, "--folds", 0, "--pairs", 3, "--jobs", 1, "--out", "run"
    printed = synlm("generalise", "--grammar", grammar, *WITHHOLD, *model, *untrained, *flags)
    assert printed.count("srn ‡") == 3
    assert Path("run/report.html").read_text().startswith("srn has not learnt")
    frames = load_run("run")
    for name in ("costs", "gaps", "pairs", "accuracies"):
        assert set(frames[name].query("model == 'srn'")["learnt"]) == {False}
    assert ATTRACTORS[0] in Path("run/models/srn/fold0/default-control/README.md").read_text()


def test_the_dataset_and_an_export_get_the_split_withheld(grammar, synlm, datasets_cache):
    options = {"grammar": str(grammar), "sentences": 800}
    dataset = hf_synlm.load_dataset("wordorder", withhold=ATTRACTORS, **options)
    command = "export", "wordorder", "--grammar", grammar, "--sentences", 800, *WITHHOLD
    synlm(*command, "--format", "text", "--out", "without")
    synlm(*command, "--format", "text", "--control", "--out", "control")
    for split in ("train", "validation", "test", "withheld"):
        texts = list(dataset[split]["text"])
        assert {has_attractor(text.split()) for text in texts} == {split == "withheld"}
        assert Path(f"without/default/{split}.txt").read_text().splitlines() == texts
        of_control = Path(f"control/default/{split}.txt").read_text().splitlines()
        assert len(of_control) == len(texts)
        assert (of_control == texts) == (split in ("test", "withheld"))
    assert "`withheld`" in Path("without/README.md").read_text()
    assert "withhold" not in open_dataset("wordorder", **options).settings
    with pytest.raises(InputError, match="withhold does not apply to the memory dataset"):
        open_dataset("memory", withhold="S")


def test_an_impossible_language_loses_what_matches_in_the_text_as_written(grammar, write):
    text = write("a.txt", "\n".join(hf_synlm.sample(400, grammar=grammar)))
    rows = open_dataset("impossible", data_files=text, withhold="/^p/ . /^n/")
    assert set(rows.derivations("even-odd", "train").sentences.lengths) == {3}
    assert set(rows.derivations("even-odd", "withheld").sentences.lengths) == {5}


@pytest.mark.parametrize("data", ["dataset", "options", "file"])
def test_train_never_sees_what_is_withheld(data, grammar, write):
    from hf_synlm.training.run_clm.corpus import load_corpus
    from hf_synlm.training.run_clm.options import TrainOptions
    from hf_synlm.training.run_clm.settings import read_command_line

    ours = ["--dataset_name", "hf_synlm/wordorder", "--dataset_options"]
    trees = "\n".join(hf_synlm.sample(200, grammar=grammar, form="derivation"))
    words = {
        "dataset": [*ours, f"grammar={grammar},sentences=800", *WITHHOLD],
        "options": [*ours, f"grammar={grammar},sentences=800,withhold={'; '.join(ATTRACTORS)}"],
        "file": ["--train_file", str(write("trees.mrg", trees)), *WITHHOLD],
    }
    settings = {"dataset_options": {}} | read_command_line(words[data]).settings
    corpus = load_corpus(TrainOptions(**settings), needs_validation=True)
    for forest in corpus.trees.values():
        assert not any(map(has_attractor, forest.word_lists()))
    assert 5 in corpus.trees["train"].sentences.lengths
    assert ATTRACTORS[0] in corpus.provenance.data_settings["withhold"][0]


def test_the_examples_small_grammar_has_the_rules_of_roles():
    def phrase_rules(grammar):
        return [rule for rule in grammar.rules if not isinstance(rule.right[0], Word)]

    small = load_grammar(ROOT / "configs/grammars/few-words.yaml")
    assert phrase_rules(small) == phrase_rules(load_grammar("roles"))


def test_a_refusal_names_only_the_source_that_the_folder_has(tmp_path):
    description = {"format_version": 4, "study": "generalise", "commands": [], "settings": {}}
    description |= {"model_settings": {"3gram": {}}}
    description["config"] = {"grammar": "wordorder", "text": ["a.txt", "b.txt"]}
    (tmp_path / "run.json").write_text(json.dumps(description))
    (tmp_path / "results.jsonl").write_text('{"key":["3gram"],"result":0,"version":"1","corpus":1}')
    with pytest.raises(InputError, match=r"\), on text a\.txt, b\.txt; choose"):
        RunFolder(tmp_path).require_same(GeneraliseSettings, {"seed": 2})


def test_a_model_with_one_fold_does_not_make_the_other_gaps_untested(run):
    results = GeneraliseRun(RunFolder.existing(run))
    costs = results.costs[results.costs.model.isin(["rule", "2gram"])]
    results.costs = costs[(costs.model == "2gram") | (costs.fold == 0)]
    results.frames["gaps"]["p_corrected"] = 1.0
    assert generalise_page(results).findings[0].startswith("Testing the gap of rule takes two")


def test_figures_tell_apart_long_names_that_end_alike():
    models = [f"{size}-transformer-with-rotary-positions-td" for size in ("small", "large")]
    frame = pd.DataFrame({"model": models, "order": "LLLLL", "stage": 1.0})
    frame = frame.assign(gap=1.0, low=0.0, high=2.0)
    [legend] = figures.gap_curves(frame).legends
    [axes] = figures.gaps(frame).axes
    for labels in (legend.get_texts(), axes.get_yticklabels()):
        assert [label.get_text()[:5] for label in labels] == ["small", "large"]
