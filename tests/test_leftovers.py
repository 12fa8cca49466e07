"""Tests of small faults. The comment above each names the file in which it belongs."""

import json
import shutil
from itertools import product
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from reading_data import COLUMNS, changed
from treebanks import planted

import hf_synlm
from hf_synlm import InputError
from hf_synlm.data import perturbations
from hf_synlm.grammar.loading import load_grammar
from hf_synlm.models.language_model import Method
from hf_synlm.models.oracle.language_model import GrammarModel
from hf_synlm.studies.comparison.learning import Learning
from hf_synlm.studies.folder import RunFolder
from hf_synlm.studies.impossible.results import ImpossibleRun
from hf_synlm.studies.wordorder import page
from hf_synlm.studies.wordorder.study import WordOrderStudy

pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")

GRAMMAR = "S -> A B\nA -> 'a' | 'b'\nB -> 'c' | 'd'\n"
ONE_CORPUS = {"sentences": 30, "folds": 0, "orders": "LLLLLL", "comp": "L"}


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("hf_synlm.reporting.page.Page.html", lambda page: "")


# test_surprisal.py
def test_a_few_shot_model_reads_a_word_spelt_like_a_special_token_as_text(tiny_pretrained):
    from hf_synlm.models.pretrained.fewshot import FewShotModel

    model, tokenizer = tiny_pretrained("distilbert/distilgpt2")
    sentence = "the owl <|endoftext|> sleeps"
    scores = FewShotModel("", model, tokenizer, [["a b"]]).score([sentence])
    as_text = tokenizer(sentence + " .", split_special_tokens=True)["input_ids"]
    assert len(scores.nats) == len(as_text) + 1
    assert (scores.nats[:-1] > 0).all()


def folder_of(bits, trigram):
    """A stand-in for a run folder of one neural model, from its bits by fold and language."""
    results = {}
    for (fold, language), cost in bits.items():
        line = {"row": "lstm", "stage": 1, "perplexity": 2.0**cost, "bits_per_word": cost}
        line |= {"bits_per_sentence": 10 * cost, "trigram_bits_per_word": trigram[language]}
        results["lstm", fold, language, "-"] = [line]
    settings = {"lstm": {"epochs": 1}}
    description = {
        "settings": {"seeds_on_fold": None, "tokens": "words"},
        "languages": {language: {"control": "original"} for language in trigram},
        "model_settings": settings,
    }
    return SimpleNamespace(
        results=results, stored_settings=lambda: settings, description=description
    )


TRIGRAM = {"original": 5.1, "even-odd": 5.1, "shuffle": 7}
BITS = {"original": 5, "even-odd": 5, "shuffle": 8}


# test_learning.py
@pytest.mark.parametrize("folds", [1, 3])
def test_a_hard_impossible_language_counts_in_whether_a_model_has_learnt(folds):
    bits = {(fold, name): BITS[name] for fold, name in product(range(folds), BITS)}
    verdicts = ImpossibleRun(folder_of(bits, TRIGRAM)).learning.verdicts
    assert list(verdicts.bits_per_word) == [6] * folds and not verdicts.learnt.any()


# test_learning.py
def test_a_hard_order_counts_in_whether_a_model_has_learnt_and_a_diverged_run_does_not():
    bits = {(fold, name): BITS[name] for fold, name in product(range(3), BITS)}
    assert list(Learning(folder_of(bits, TRIGRAM)).verdicts.bits_per_word) == [6, 6, 6]
    folder = folder_of(dict.fromkeys(bits, 5) | {(1, "shuffle"): 8}, TRIGRAM)
    for learning in (Learning(folder), Learning(folder, True), ImpossibleRun(folder).learning):
        assert list(learning.verdicts.bits_per_word) == [5, 5, 5]


# test_report.py
def test_a_diverged_run_does_not_shift_the_means_of_the_report(tmp_path):
    """A cost is the sum of its fold's part and its order's, so the lost one is known."""
    folder = shutil.copytree(ROOT / "tests/samples/format1/runs/wordorder", tmp_path / "run")
    entries = []
    orders = ["SOV", "SVO", "VSO", "VOS", "OVS", "OSV"]
    for fold, (place, order) in product(range(2), enumerate(orders)):
        cost = 1000 if (fold, place) == (1, 5) else 10 + 10 * fold + place
        line = {"row": "2gram", "perplexity": cost, "bits_per_word": cost}
        result = [line | {"stage": stage} for stage in (0.5, 1)]
        entries.append(json.dumps({"key": ["2gram", fold, order, "-"], "result": result}) + "\n")
    (folder / "results.jsonl").write_text("".join(entries))
    opened = RunFolder.existing(folder)
    opened.description["config"]["keep_diverged"] = False
    sections = WordOrderStudy.results(opened).page().sections
    tables = {section.title: section.tables for section in sections}
    [costs], [during] = tables["Costs"], tables["Scores during training"]
    shown = dict(zip(costs.header, costs.rows[0], strict=True))
    assert (shown["runs"], shown["perplexity"]) == ("11", "17.5")
    assert during.rows == [["2gram", "17.5", "17.5"]]


# test_report.py
def test_a_kept_run_without_a_cost_shows_in_the_means_of_the_report():
    runs = {"fold": [0, 0, 1], "order": ["L", "R", "L"], "perplexity": [2, np.nan, 3]}
    table = page.mean_table(pd.DataFrame(runs).assign(model="srn", comp="-"))
    assert table.rows == [["srn", "3", "–"]]


# test_languages_study.py
def test_a_folder_resumes_a_language_whose_name_has_an_equals_sign(write, tmp_path, no_report):
    treebank = write("size=60.conllu", planted({"det": -0.4, "obj": 0.2}, 60))
    settings = {"out": tmp_path / "run", "models": "1gram", "random": 1, "forms": "upos"}
    hf_synlm.languages([treebank], folds=0, **settings)
    rows = hf_synlm.languages(folds=1, **settings)["perplexities"]
    assert set(zip(rows.language, rows.fold, strict=True)) == {("size=60", 0), ("size=60", 1)}


def study_of(fit, write, tmp_path, **settings):
    source = f"import hf_synlm\nhf_synlm.register_model('mine', {fit})\n"
    settings = ONE_CORPUS | {"models": "mine", "plugins": write("mine.py", source)} | settings
    return hf_synlm.run_study("wordorder", tmp_path / "run", **settings)["perplexities"]


# test_extending.py
def test_a_users_scorer_may_yield_its_costs(write, tmp_path, no_report):
    fit = "lambda train: lambda words: (20 for _ in [*words, 'end'])"
    [row] = study_of(fit, write, tmp_path).itertuples()
    words_in_a_sentence = row.bits_per_sentence / row.bits_per_word
    assert row.bits_per_sentence == pytest.approx(20 * (words_in_a_sentence + 1))


# test_extending.py
@pytest.mark.parametrize(
    ("fit", "message"),
    [
        ("lambda train: None", "mine must return a function that scores a sentence, not None"),
        ("lambda train: lambda words: {'bits': 1}", "mine must give its costs as numbers"),
    ],
)
def test_a_users_function_that_returns_the_wrong_thing_is_refused(fit, message, write, tmp_path):
    with pytest.raises(InputError, match=message):
        study_of(fit, write, tmp_path)


# test_extending.py
@pytest.mark.parametrize("model", ["oracle", "mine"])
def test_a_model_without_a_config_refuses_fields(model, write, tmp_path, no_report):
    settings = {"models": model, "architectures": {model: {"hidden_size": 5}}}
    with pytest.raises(InputError, match=f"{model} has no config fields"):
        study_of("lambda train: lambda words: 900", write, tmp_path, **settings)


# test_language_model.py
def test_a_method_takes_its_measures_as_one_string(write):
    model = GrammarModel("grammar", load_grammar(str(write("small.cfg", GRAMMAR))))
    scores = model.score(["a c"], Method(measures="entropy"))
    assert scores.measures["entropy"] == pytest.approx([1, 1, 0])


# test_perturbations.py
def test_a_users_perturbation_may_take_its_generator_by_keyword_only():
    def drawn(tokens, *, random):
        return [str(random.integers(10**6))]

    with perturbations.separate_registrations():
        hf_synlm.register_perturbation("drawn", drawn)
        language = perturbations.perturbation_named("drawn")
    [tokens] = language.applied([perturbations.Line(["a"])], seed=3)
    assert language.is_random and tokens == [str(np.random.default_rng(3).integers(10**6))]


# test_suites.py
@pytest.mark.parametrize("name", ["overall", "mean of suites"])
def test_a_suite_is_not_named_like_a_total(name, write):
    own = write(f"{name}.csv", "good,bad\na c,c a\n")
    other = write("other.csv", "good,bad\nc b,b c\nd b,b d\n")
    rows = hf_synlm.suite([own, other], grammar=write("small.cfg", GRAMMAR))
    assert list(rows.suite) == [f"{name} ({own})", "other", "overall", "mean of suites"]


# test_reading.py
def test_a_time_that_dwarfs_all_others_is_refused_with_its_cure(tmp_path, no_report):
    table = changed("rt", [20], 1.5e9).assign(word=lambda table: table.word.str.strip("=,."))
    settings = COLUMNS | {"predictor": "signal", "range": "-inf,inf"}
    with pytest.raises(InputError, match=r"rt varies only in one fold.* 1\.5e\+09.*--range"):
        hf_synlm.reading(table, out=tmp_path / "run", **settings)


# test_roles_study.py
def test_an_order_that_lacks_a_hard_fold_keeps_its_height_against_ambiguity():
    """A cost is the sum of its fold's part and its order's, so the lost one is known."""
    from hf_synlm.studies.wordorder.by_order import ambiguity_points

    runs = {"fold": [0, 0, 1], "order": ["SVO", "OSV", "SVO"], "cost": [10, 11, 20]}
    points = ambiguity_points(pd.DataFrame(runs).assign(model="srn", value=0.5), "cost")
    assert points.to_numpy().tolist() == [["srn", "SVO", 0.5, 15], ["srn", "OSV", 0.5, 16]]
