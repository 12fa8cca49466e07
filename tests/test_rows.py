"""The study's settings for neural and syntactic rows."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from transformers import AutoModelForCausalLM

from hf_synlm import InputWarning, load_grammar, run_study, surprisal
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.subwords import END, IGNORED
from hf_synlm.models.architecture import Neural
from hf_synlm.models.batches import blocks
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.models.neural.learner import NeuralLearner
from hf_synlm.training.group import Group
from hf_synlm.training.sizing import sized_fields

SMALL = {
    "sentences": 40, "folds": 0, "orders": "LLLLLL,RRLRRL", "comp": "L", "jobs": 1, "epochs": 1,
    "recipe": {"warmup_steps": 0, "learning_rate": 0.05, "batch_size": 3, "block_size": 29},
    "rnng_recipe": {"batch_size": 7, "learning_rate": 0.05}, "beam": {"size": 3, "word_size": 1},
    "architectures": {"srn": {"hidden_size": 7, "embedding_size": 7}, "srnng": {"hidden_size": 5}},
}  # fmt: skip
pytestmark = [
    pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning"),
    pytest.mark.usefixtures("no_report", "no_figures", "short_checks"),
]


def rows(folder, **settings):
    tables = run_study("wordorder", folder, **(SMALL | settings))
    return tables["perplexities"].set_index(["model", "order"])


def test_each_language_is_scored_by_its_own_model_and_on_its_validation_set(tmp_path):
    found = rows(tmp_path, models="srn", save_models=True, whole_sentences=False).loc["srn"]
    for order in found.index:
        model, _, encoding = load_checkpoint(str(tmp_path / f"models/srn/fold0/{order}-L"))
        corpus, losses = Corpus(Fold(load_grammar(), sentences=40), order, "L"), []
        for trees in (corpus.test, corpus.validation):
            inputs, targets = map(torch.from_numpy, blocks(encoding.encode(trees), 29))
            loss = torch.nn.functional.cross_entropy(model(inputs).logits.mT, targets)
            losses.append(loss.item())
        reported = [math.log(found.perplexity[order]), found.validation_loss[order]]
        assert reported == pytest.approx(losses, rel=1e-5)
        assert found.parameters[order] == model.num_parameters()
    assert found.perplexity.iloc[0] != pytest.approx(found.perplexity.iloc[1], rel=1e-3)


@pytest.mark.usefixtures("whole_report")
def test_rows_of_one_model_share_a_training_and_a_sum_alone_runs_no_beam(tmp_path, monkeypatch):
    trainings, start = [], NeuralLearner.fit
    monkeypatch.setattr(
        NeuralLearner, "fit", lambda self, work: trainings.append(1) or start(self, work)
    )
    both = rows(tmp_path / "both", models="srnng-td,srnng-td-marginal", guide=True)
    assert len(trainings) == 1
    assert (both.search_error["srnng-td"] == 0).all()
    bits = both.bits_per_word
    assert (bits["srnng-td"] <= bits["srnng-td-marginal"] + 1e-5).all()
    assert (bits["srnng-td-marginal"] <= bits["srnng-td-joint"] + 1e-5).all()
    np.testing.assert_allclose(both.perplexity["srnng-td-marginal"], 2 ** bits["srnng-td-marginal"])
    monkeypatch.delattr("hf_synlm.models.syntactic.search")
    alone = rows(tmp_path / "alone", models="srnng-td-marginal").bits_per_word
    assert alone.to_dict() == pytest.approx(bits.sort_index().drop("srnng-td").to_dict())


def test_a_sum_added_later_is_of_the_folders_own_model(tmp_path):
    first = rows(tmp_path, models="srnng-lc").bits_per_word
    later = {name: SMALL[name] for name in ("folds", "orders", "comp", "jobs")}
    tables = run_study("wordorder", tmp_path, models="srnng-lc-marginal", **later)
    bits = tables["perplexities"].set_index(["model", "order"]).bits_per_word
    assert len(bits) == 6
    np.testing.assert_allclose(bits["srnng-lc-marginal"], first["srnng-lc-joint"], rtol=0.02)


@pytest.mark.parametrize("model", ["srn", "srnng-lc-marginal"])
def test_a_seed_for_each_corpus_does_not_depend_on_the_group(model, tmp_path):
    settings = {"models": model, "training_seed": "corpus"}
    together = rows(tmp_path / "together", group_size=2, **settings)
    alone = rows(tmp_path / "alone", group_size=1, **settings)
    np.testing.assert_allclose(together.perplexity, alone.perplexity, rtol=1e-4)


def test_training_seeds_change_the_weights_and_not_the_data(tmp_path):
    still = {"models": "srn,2gram", "save_models": False, "recipe": {"learning_rate": 1e-30}}
    usual, same, other = (
        rows(tmp_path / str(seed), training_seed=seed, **still).perplexity
        for seed in (None, "corpus", 2)
    )
    assert usual.equals(same)
    assert usual["2gram"].equals(other["2gram"])
    assert (usual["srn"] != other["srn"]).all()
    saving = still | {"models": "srn", "save_models": True}
    rows(tmp_path / "own", training_seed="corpus", **saving)
    models = map(AutoModelForCausalLM.from_pretrained, tmp_path.glob("own/models/srn/fold0/*"))
    first, second = (model.embedding.weight.detach().flatten() for model in models)
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.2


def test_each_fold_can_have_its_own_lexicon(tmp_path):
    def bits(seed):
        settings = {"sentences": 40, "folds": "0,1", "orders": "LLLLLL", "comp": "L", "jobs": 1}
        settings |= {"models": "2gram", "lexicon_seed": seed}
        tables = run_study("wordorder", tmp_path / str(seed), **settings)
        return tables["perplexities"].bits_per_word

    usual, second, own = bits(None), bits(2), bits("fold")
    assert own.tolist() == [usual[0], second[1]] != usual.tolist()


def test_a_model_is_sized_to_a_count(tmp_path):
    models = "lstm,transformer,srnng-td-marginal"
    found = rows(tmp_path, models=models, parameters=20_000, orders="LLLLLL")
    assert found.parameters.between(17_000, 23_000).all()


def test_sizing_keeps_the_width_of_a_rotary_head_even():
    fields = {
        "model_type": "llama", "hidden_size": 96, "head_dim": 16, "num_attention_heads": 4,
        "num_hidden_layers": 1, "intermediate_size": 192,
    }  # fmt: skip
    encoding = SimpleNamespace(tokens=range(100))
    sized = sized_fields(Neural(), fields, encoding, None, 35_000, "llama")
    assert (sized["hidden_size"], sized["head_dim"]) == (56, 10)


@pytest.mark.parametrize(
    ("model", "training"),
    [("srn", "paper"), ("srn", "converging"), ("srnng-td-marginal", "paper")],
)
def test_a_curriculum_goes_from_short_to_long_and_then_shuffles(
    model, training, tmp_path, monkeypatch
):
    seen, nats = [], Group.nats

    def watched(self, inputs, targets, lengths, dropout):
        if dropout.training:
            seen.extend(targets[0][targets[0] != IGNORED].tolist())
        return nats(self, inputs, targets, lengths, dropout)

    monkeypatch.setattr(Group, "nats", watched)
    gentle = {"curriculum": 1, "learning_rate": 1e-3}  # or overfitting would stop it early
    recipes = {name: SMALL[name] | gentle for name in ("recipe", "rnng_recipe")}
    rows(tmp_path, models=model, epochs=2, orders="LLLLLL", training=training, **recipes)
    first, second = np.array(seen).reshape(2, -1)
    lengths, later = (
        np.diff(np.flatnonzero(own == END), prepend=-1).tolist() for own in (first, second)
    )
    assert len(lengths) == 32
    assert lengths == sorted(lengths)
    assert later != sorted(later)
    assert sorted(first) == sorted(second)


@pytest.mark.parametrize("model", ["srn", "transformer"])
def test_a_neural_model_trains_on_whole_sentences_by_default(model, tmp_path, monkeypatch):
    seen, nats = [], Group.nats

    def watched(self, inputs, targets, lengths, dropout):
        seen.extend(np.split(targets[0], lengths.cumsum()[:-1]) if dropout.training else ())
        return nats(self, inputs, targets, lengths, dropout)

    monkeypatch.setattr(Group, "nats", watched)
    small = SMALL["architectures"] | {"transformer": {"d_model": 16, "ffn_dim": 23}}
    settings = {"architectures": small, "save_models": True, "group_size": 2}
    found = rows(tmp_path, models=model, **settings).loc[model]
    assert len(seen) == 32
    assert all(sentence[sentence != IGNORED][-1] == END for sentence in seen)
    assert all((sentence == END).sum() == 1 for sentence in seen)
    for order in found.index:
        test = Corpus(Fold(load_grammar(), sentences=40), order, "L").test
        saved = tmp_path / f"models/{model}/fold0/{order}-L"
        with pytest.warns(InputWarning, match="reads each sentence alone"):
            bits = surprisal(test.texts(), saved, context=True).surprisal
        bits_per_word = bits.sum() / len(test.sentences.tokens)
        assert found.bits_per_word[order] == pytest.approx(bits_per_word, rel=1e-4)


@pytest.mark.usefixtures("whole_report")
def test_a_curve_over_data_trains_anew_on_each_share(tmp_path, monkeypatch):
    ends, nats = [], Group.nats

    def watched(self, inputs, targets, lengths, dropout):
        ends.append(int((targets[0] == END).sum()) * dropout.training)
        return nats(self, inputs, targets, lengths, dropout)

    settings = SMALL | {"models": "srn", "orders": "LLLLLL", "curve_over": "data"}
    with pytest.warns(InputWarning, match="curve_over changes nothing"):
        whole = run_study("wordorder", tmp_path / "whole", **settings)["perplexities"]
    monkeypatch.setattr(Group, "nats", watched)
    curve = run_study("wordorder", tmp_path / "curve", curve=[0.25], **settings)["curves"]
    assert sum(ends) == 8 + 32
    assert list(curve.stage) == [0.25, 1]
    assert curve.perplexity.iloc[1] == whole.perplexity.item() != curve.perplexity.iloc[0]
    report = (tmp_path / "curve/report.html").read_text()
    assert "For srn, a stage is a share of the training set" in report
