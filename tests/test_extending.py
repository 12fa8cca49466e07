"""A new model, source or study is one file, which need not be in the package."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from conftest import ROOT

import hf_synlm
from hf_synlm import InputError, load_grammar, load_run, load_words, run_study
from hf_synlm.data.sources.base import GrammarSource
from hf_synlm.models.plugins import Plugin
from hf_synlm.studies import registry

OUTSIDE = ROOT / "tests/outside"
pytestmark = pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")


def test_a_syntactic_model_gets_every_kind_of_score(tmp_path):
    def bits(rate):
        frames = run_study(
            "wordorder",
            tmp_path / str(rate),
            plugins=OUTSIDE / "toy_model.py",
            models="depth-td,depth-td-marginal",
            grammar="sixorders",
            orders="SOV",
            folds=0,
            sentences=40,
            jobs=1,
            epochs=3,
            guide=True,
            search_sentences=4,
            recipe={"warmup_steps": 0, "learning_rate": rate},
            beam={"size": 3, "word_size": 2},
            tokenizer="word",
        )
        return frames["perplexities"].set_index("model").bits_per_word

    trained = bits(0.3)
    assert (
        trained["depth-td"]
        <= trained["depth-td-marginal"] + 1e-5
        <= trained["depth-td-joint"] + 2e-5
    )
    assert trained["depth-td-joint"] < 0.7 * bits(1e-9)["depth-td-joint"]


def test_a_source_of_trees_enters_the_word_order_study(tmp_path):
    source = runpy.run_path(OUTSIDE / "toy_source.py")["Counting"]()
    settings = {
        "source": source,
        "sentences": 200,
        "folds": 0,
        "tokenizer": "word",
        "words": True,
        "jobs": 1,
    }
    runs = run_study("wordorder", tmp_path, models="2gram,2gram-lc,oracle", **settings)[
        "perplexities"
    ]
    assert runs[["model", "order"]].agg(" ".join, axis=1).tolist() == [
        "2gram L",
        "2gram R",
        "2gram-lc L",
        "2gram-lc R",
    ]
    assert "No row for oracle: it needs a true grammar" in (tmp_path / "report.html").read_text()
    # Counting down, only the first word is a surprise: one of four.
    words = load_words(tmp_path, "2gram", "R")
    assert words.query("token_id == 1").surprisal.mean() == pytest.approx(2, abs=0.15)
    assert words.query("token_id > 1").surprisal.max() < 0.1


def test_a_source_may_number_its_words_unlike_its_grammar(tmp_path):
    class Backwards(GrammarSource):
        def derivations(self, fold, sentences, seed):
            trees = super().derivations(fold, sentences, seed)
            symbols = np.where(
                trees.symbols < 0, -len(trees.words) - 1 - trees.symbols, trees.symbols
            )
            return replace(trees, symbols=symbols, words=trees.words[::-1])

    settings = {
        "models": "oracle",
        "sentences": 50,
        "folds": 0,
        "orders": "LRLRLR",
        "words": True,
        "jobs": 1,
    }
    custom = run_study("wordorder", tmp_path / "own", source=Backwards(load_grammar()), **settings)[
        "perplexities"
    ]
    assert custom.equals(run_study("wordorder", tmp_path / "usual", **settings)["perplexities"])
    assert load_words(tmp_path / "own", "oracle", "LRLRLR").equals(
        load_words(tmp_path / "usual", "oracle", "LRLRLR")
    )


def test_a_study_is_run_resumed_and_reported(synlm, tmp_path):
    runpy.run_path(OUTSIDE / "toy_study.py")
    assert run_study("lengths", tmp_path, seed=3, jobs=1)["lengths"].to_numpy().tolist() == [
        ["memory", 34]
    ]
    run_study("lengths", tmp_path, grammars="memory,sixorders", jobs=1)
    assert list(load_run(tmp_path)["lengths"].grammar) == ["memory", "sixorders"]
    assert "34.0" in synlm("report", tmp_path)
    with pytest.raises(InputError, match="seed was 3, is now 4"):
        run_study("lengths", tmp_path, seed=4)


def test_a_study_may_have_capitals_in_its_name(monkeypatch):
    monkeypatch.setattr(registry, "_REGISTERED", {})
    study = type("Mine", (), {"name": "MyStudy"})
    registry.register_study(study)
    assert registry.study_named("MyStudy") is registry.study_named("mystudy") is study


def study_of(fit, write, tmp_path, **settings):
    source = f"import hf_synlm\nhf_synlm.register_model('mine', {fit})\n"
    corpus = {"sentences": 30, "folds": 0, "orders": "LLLLLL", "comp": "L"}
    settings = corpus | {"models": "mine", "plugins": write("mine.py", source)} | settings
    return hf_synlm.run_study("wordorder", tmp_path / "run", **settings)["perplexities"]


def test_a_users_scorer_may_yield_its_costs(write, tmp_path, no_figures):
    fit = "lambda train: lambda words: (20 for _ in [*words, 'end'])"
    [row] = study_of(fit, write, tmp_path).itertuples()
    words_in_a_sentence = row.bits_per_sentence / row.bits_per_word
    assert row.bits_per_sentence == pytest.approx(20 * (words_in_a_sentence + 1))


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


@pytest.mark.parametrize("model", ["oracle", "mine"])
def test_a_model_without_a_config_refuses_fields(model, write, tmp_path, no_figures):
    settings = {"models": model, "architectures": {model: {"hidden_size": 5}}}
    with pytest.raises(InputError, match=f"{model} has no config fields"):
        study_of("lambda train: lambda words: 900", write, tmp_path, **settings)


def test_a_plugins_path_without_its_suffix_is_refused():
    with pytest.raises(InputError, match=r"a file that ends in \.py"):
        Plugin.named("./my_models").load()


def test_a_plugin_file_keeps_the_models_of_a_module_that_it_imports(write, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write("imported_once.py", "import hf_synlm\nhf_synlm.register_model('mine', len)")
    plugin = Plugin.named(str(write("plugin.py", "import imported_once")))
    assert [list(plugin.load()) for _ in range(2)] == [["mine"], ["mine"]]


def test_a_plugin_module_that_is_not_valid_python_is_refused(write, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    write("mistyped.py", "\ndef (")
    with pytest.raises(InputError, match=r"mistyped\.py, line 2: not valid Python"):
        Plugin.named("mistyped").load()


def test_a_reference_language_is_found_in_any_letter_case():
    class WithEnglish(GrammarSource):
        references = ("English",)

    source = WithEnglish(load_grammar("sixorders"))
    assert source.language("ENGLISH") == source.language("English") == ("English", "-")
