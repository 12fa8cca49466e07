"""The converging recipe: its optimiser, its batches, its plan and its use of validation."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scoring import shortest
from transformers import AutoConfig, AutoModelForCausalLM

from hf_synlm import InputWarning, load_grammar, surprisal, train
from hf_synlm.arrays import Sequences
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.subwords import END
from hf_synlm.devices import seeded_torch
from hf_synlm.io.files import shipped_configs
from hf_synlm.models.configs import fields_named
from hf_synlm.models.converging import CorpusFacts, converging_recipe, rare_share
from hf_synlm.models.registry import Registry
from hf_synlm.training.feeds import SentenceFeed
from hf_synlm.training.group import Group
from hf_synlm.training.loop import Training
from hf_synlm.training.muon import MOMENTUM, Muon, orthogonalised_in_strips
from hf_synlm.training.run_clm import main
from hf_synlm.training.supervisor import Losses, Supervisor

FOLD = Fold(load_grammar(), sentences=40)
CORPORA = [Corpus(FOLD, order, "L") for order in ("LLLLLL", "RRRRRR")]
SMALL = {
    "transformer": {"d_model": 14, "ffn_dim": 19},
    "tiled": {"model_type": "xglm", "d_model": 32, "attention_heads": 2, "ffn_dim": 48},
    "lstm": {"hidden_size": 17, "embedding_size": 13},
    "srnng": {"hidden_size": 11},
    "gpt2": {"model_type": "gpt2", "n_embd": 8, "n_head": 2, "n_layer": 1, "n_positions": 400},
}
SMALL["tiled"]["num_layers"] = 1
FACTS = CorpusFacts(examples=32, tokens=600, rare_share=0.2)


def built(name, size=1, **fields):
    design = Registry(configured=SMALL, papers_dropout=False).design(name)
    family, encoding = design.architecture, FOLD.encoding(design.strategy)
    torch.manual_seed(0)
    fields = family.converging_fields(design.fields | fields, FACTS.rare_share)
    model = family.build(fields, encoding, FOLD.trees("train"))
    family.initialise_to_converge(model)
    return Group(model, size, stock=False), encoding


def recipe_of(**given):
    return converging_recipe(FACTS, 1_000, 16, given)


def by_singular_values(matrices):
    left, values, right = torch.linalg.svd(matrices.double(), full_matrices=False)
    values = values / values.norm(dim=1, keepdim=True)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values[:, None] @ right


@pytest.mark.parametrize("shape", [(9, 9), (5, 31), (31, 5), (300, 256)])
def test_orthogonalising_maps_each_singular_value_and_keeps_the_vectors(shape):
    matrices = torch.randn(2, *shape, generator=torch.Generator().manual_seed(0))
    found = orthogonalised_in_strips(matrices).double()
    torch.testing.assert_close(found, by_singular_values(matrices), atol=2e-3, rtol=0)


def test_a_large_matrix_is_orthogonalised_in_strips_that_cut_its_shorter_side():
    tall = torch.randn(1, 400, 270, generator=torch.Generator().manual_seed(0))
    strips = tall[..., :128], tall[..., 128:256], tall[..., 256:]
    expected = torch.cat([by_singular_values(strip) for strip in strips], 2)
    for found in (orthogonalised_in_strips(tall), orthogonalised_in_strips(tall.mT).mT):
        torch.testing.assert_close(found.double(), expected, atol=2e-3, rtol=0)


def test_each_member_is_updated_as_by_torchs_muon_and_adam():
    """Torch's Muon computes in bfloat16, so the matrices' steps agree only to a few percent."""
    group, _ = built("lstm", 2)
    recipe = recipe_of(weight_decay=3.0, table_decay=0.7, table_epsilon=0.2)
    ours = Muon(group.model, group.weights, recipe, members=2)
    ours.weight_decay[1] = 0.5
    start = {name: weight[1].detach().clone() for name, weight in group.weights.items()}
    alone = {name: weight.clone().requires_grad_() for name, weight in start.items()}
    matrices = [name for name in alone if alone[name].ndim == 2 and "embedding" not in name]
    table = "embedding.weight"
    vectors = alone.keys() - {table, *matrices}
    theirs = [
        torch.optim.Muon(
            [alone[name] for name in matrices], lr=0.02, weight_decay=0.5, momentum=MOMENTUM
        ),
        torch.optim.AdamW([alone[table]], 0.02, (0.9, 0.98), eps=0.2, weight_decay=0.7),
        torch.optim.Adam([alone[name] for name in vectors], 0.02, (0.9, 0.98)),
    ]
    for _ in range(4):
        for name, weight in group.weights.items():
            weight.grad = torch.randn_like(weight)
            alone[name].grad = weight.grad[1].clone()
        for optimiser in (ours, *theirs):
            optimiser.step()
    assert len(matrices) == 5
    for name, weight in group.weights.items():
        error = (weight[1] - alone[name]).norm() / (alone[name] - start[name]).norm()
        assert error < (0.03 if name in matrices else 1e-5), name


@pytest.mark.parametrize("name", ["transformer", "tiled", "lstm", "gpt2"])
def test_sentences_end_to_end_cost_what_each_costs_alone(name):
    group, encoding = built(name)
    sentences = encoding.encode(CORPORA[0].train)
    with seeded_torch(0):
        [found] = group.scored_nats([sentences])
    model, expected = group.member(0), []
    for ids in sentences.started_by(END).ended_by(END):
        ids = torch.from_numpy(ids).long()
        logits = model(ids[None, :-1]).logits[0]
        expected += torch.nn.functional.cross_entropy(logits, ids[1:], reduction="none").tolist()
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_sentence_longer_than_the_models_positions_is_read_in_pieces():
    group, _ = built("gpt2", n_positions=4)
    [found] = group.scored_nats([Sequences.of([[5, 6, 7, 8, 9]])])
    logits = group.member(0)(torch.tensor([[8, 9]])).logits[0]
    expected = torch.nn.functional.cross_entropy(logits, torch.tensor([9, END]), reduction="none")
    assert found[4:] == pytest.approx(expected.tolist(), abs=1e-5)


@pytest.mark.parametrize("name", ["transformer", "lstm", "srnng-lc"])
def test_each_member_ends_as_it_would_alone(name, short_checks):
    def trained(corpora):
        group, encoding = built(name, len(corpora))
        given = {"epochs": 1.5, "batch_tokens": 60}
        recipe = group.architecture.converging_recipe(group.model, FACTS, given)
        to_learn = [encoding.encode(shortest(corpus.train, 16)) for corpus in corpora]
        validation = [encoding.encode(shortest(corpus.validation, 2)) for corpus in corpora]
        training = Training(group, to_learn, recipe, 1, validation=validation, in_blocks=False)
        training.run()
        nats = group.scored_nats(validation)
        return nats, nats.mean(1), training.curve[-1].nats

    together, alone = trained(CORPORA), trained(CORPORA[1:])
    for of_both, of_one in zip(together, alone, strict=True):
        assert of_both[1] == pytest.approx(of_one[0], rel=1e-4)
        assert of_both[0] != pytest.approx(of_one[0], rel=1e-4)


def test_a_padded_model_gets_every_sentence_once_an_epoch_and_little_padding(monkeypatch):
    group, _ = built("gpt2")
    lengths = np.random.RandomState(0).geometric(0.05, 3_000)
    sentences = Sequences.of([5] * length for length in lengths)
    feed = SentenceFeed(group, [sentences], recipe_of(epochs=2, batch_tokens=1_000), seed=0)
    assert (np.bincount(np.concatenate(feed.batches)) == 2).all()

    cells = []

    def counted(parts, dropout):
        cells.append(len(parts[0]) * (parts[0].lengths.max() + 1))
        return torch.zeros(1, 1)

    monkeypatch.setattr(group, "sentence_nats", counted)
    for rows in feed.batches:
        feed.losses(rows, None)
    assert sum(cells) < 1.05 * 2 * (lengths + 1).sum()
    assert all(np.ptp(lengths[rows]) > 10 for rows in feed.batches)


def test_the_plan_follows_the_corpus_and_keeps_what_the_user_gives():
    assert rare_share(Sequences.of([[0, 1, 1], [2, 1]])) == 2 / 5
    grammar, english = CorpusFacts(16_000, 330_000, 0), CorpusFacts(12_500, 470_000, 0.05)
    few, many = (converging_recipe(facts, 460_000, 128, {}) for facts in (grammar, english))
    assert few.epochs < 3 < 7 < many.epochs
    assert few.weight_decay < many.weight_decay / 3
    assert converging_recipe(CorpusFacts(100, 2_000, 0), 460_000, 128, {}).epochs > 20

    characters = CorpusFacts(12_500, 470_000, 0.05, words=200_000, rare_tokens=6_000)
    sparse = converging_recipe(characters, 460_000, 128, {})
    assert few.epochs < sparse.epochs < many.epochs
    assert (many.table_decay, many.table_epsilon) == (0, 0)
    assert CorpusFacts(120, 2_000, 0.2, words=1_200, rare_tokens=40).sparseness == 0
    assert sparse.table_decay > 0 and sparse.table_epsilon > 0

    given = converging_recipe(english, 460_000, 256, {"epochs": 1, "weight_decay": 0.3})
    assert (given.epochs, given.weight_decay, given.decay_for_gap) == (1, 0.3, None)
    factors = [recipe_of(warmup_steps=2).rate_factor(step, 10) for step in range(10)]
    assert factors == pytest.approx([0.5, 1, 1, 1, 6 / 7, 5 / 7, 4 / 7, 3 / 7, 2 / 7, 1 / 7])


def test_a_character_that_training_never_showed_costs_about_what_one_seen_once_does(write):
    """Plain Adam makes it less probable at every update, so its cost shows only their number."""
    random = np.random.RandomState(0)
    characters = [chr(0x4E00 + rank) for rank in range(2_000)]
    zipf = 1 / np.arange(1, 2_001)
    lines = [" ".join(random.choice(characters, 12, p=zipf / zipf.sum())) for _ in range(100)]
    text = write("text.txt", "\n".join(lines))
    folder = text.parent / "model"
    sizes = "hidden_size=16,embedding_size=16,num_hidden_layers=1"
    with pytest.warns(InputWarning, match="no validation data"):
        train(
            train_file=text, model_type="srn", config_overrides=sizes, block_size=16,
            max_steps=200, do_train=True, use_cpu=True, disable_tqdm=True, output_dir=folder,
        )  # fmt: skip

    seen_once = [word for word, count in Counter(" ".join(lines).split()).items() if count == 1]
    with pytest.warns(InputWarning):
        bits = surprisal(["ꀀ", *seen_once], folder, by="sentence").surprisal
    assert 0 < bits[0] - bits[1:].mean() < 2


def test_the_supervisor_judges_each_member_by_its_own_losses():
    """The members keep improving, overfit and later recover, and diverge."""
    group, _ = built("lstm", 3)
    recipe = recipe_of(batch_tokens=10)
    optimiser = Muon(group.model, group.weights, recipe, members=3)
    supervisor, weight = Supervisor(optimiser, recipe), group.weights["embedding.weight"]
    training = [[9, 8, 7, 6, 5, 4], [9, 6, 5, 4, 3, 2], [9, 8, 20, 7, 6, 5]]
    validation = [[9, 8, 7, 6, 5, 4], [9, 8, 8.5, 9, 9, 1], [9, 8, 20, 7, 6, 5]]
    decays = []
    for check in range(6):
        weight.detach().fill_(check)
        supervisor.record_update(done=1)  # so early, the average is the latest weights
        supervisor.review(Losses(np.array(training)[:, check], np.array(validation)[:, check]))
        decays.append(optimiser.weight_decay.tolist())
    with supervisor.averaged():
        assert weight[:, 0, 0].tolist() == [5, 1, 2]
    assert weight[:, 0, 0].tolist() == [5, 5, 5]
    supervisor.finish()
    assert weight[:, 0, 0].tolist() == [5, 1, 2]
    assert supervisor.has_diverged.tolist() == [False, False, True]
    assert supervisor.checks.tolist() == [6, 5, 3]
    # A gap of a quarter asks for the decay that shrinks the weights by e in an epoch of 60 updates.
    assert decays[1][:2] == pytest.approx([recipe.weight_decay, 1 / (0.02 * 60)])
    assert decays[4][1] == pytest.approx(recipe.most_weight_decay)


def test_train_resumes_exactly_and_keeps_its_recipe(synlm, tmp_path, monkeypatch, short_checks):
    monkeypatch.chdir(tmp_path)
    flags = [
        "train", "--dataset_name", "hf_synlm/wordorder", "--dataset_config_name", "LLLLLL",
        "--dataset_options", "sentences=30", "--model_type", "transformer", "--block_size", 32,
        "--config_overrides", "d_model=8,ffn_dim=8,num_layers=1", "--do_train", "--use_cpu",
        "--disable_tqdm", "true", "--learning_rate", 0.002,
    ]  # fmt: skip
    synlm(*flags, "--max_steps", 30, "--save_steps", 20, "--output_dir", "whole")
    resuming = [*flags, "--resume_from_checkpoint", "whole/checkpoint-20", "--output_dir", "again"]
    assert "not started with --training paper" in synlm.refuses(*resuming, "--training", "paper")
    assert "weight_decay_by_validation" in synlm.refuses(*resuming, "--weight_decay", 0.1)
    synlm(*resuming)

    whole, again, last = (
        load_file(f"{name}/model.safetensors") for name in ("whole", "again", "whole/checkpoint-30")
    )
    torch.testing.assert_close(again, whole)
    name = "model.embed_tokens.weight"
    assert not torch.allclose(whole[name], last[name])  # the model is the average
    record = json.loads(Path("again/training_record.json").read_text())
    assert (record["recipe_name"], record["recipe"]["learning_rate"]) == ("converging", 0.002)


@pytest.mark.parametrize("model_type", ["xglm", "gpt_neox"])
def test_a_layer_as_wide_as_the_vocabulary_is_not_taken_for_the_head(model_type):
    sizes = {"hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 12}
    widths = {"ffn_dim": 12, "intermediate_size": 12}
    config = AutoConfig.for_model(model_type, tie_word_embeddings=False, **sizes, **widths)
    model = AutoModelForCausalLM.from_config(config)
    _, tables, _ = Muon(model, dict(model.named_parameters()), recipe_of()).param_groups
    expected = model.get_input_embeddings(), model.get_output_embeddings()
    assert [id(weight) for weight in tables["params"]] == [id(part.weight) for part in expected]


def test_the_first_samples_of_a_text_get_the_recipe_of_a_text_that_holds_only_them(
    write, monkeypatch
):
    """Each line has four tokens, counting its end, and so fills one block."""
    lines = [f"a b word{number}" for number in range(20)]
    recipes, plan = [], main.plan_to_converge
    monkeypatch.setattr(
        main, "plan_to_converge", lambda *given: recipes.append(plan(*given)) or recipes[-1]
    )

    def planned(name, lines, **flags):
        text = write(f"{name}.txt", "\n".join(lines))
        folder = text.parent / name
        train(
            train_file=text, validation_file=write("dev.txt", "b a"), tokenizer_type="word",
            model_type="srn", config_overrides="hidden_size=8,embedding_size=8", block_size=4,
            max_steps=1, do_train=True, use_cpu=True, disable_tqdm=True, output_dir=folder, **flags,
        )  # fmt: skip
        return json.loads((folder / "config.json").read_text())["dropout"], recipes[-1]

    first = lines[:6]
    assert planned("part", first + lines * 20, max_train_samples=6) == planned("short", first)


def test_a_users_config_keeps_its_dropout_under_a_name_of_the_package(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    own = Path("configs/gpt2.json")
    own.parent.mkdir()
    own.write_bytes((shipped_configs() / "gpt2.json").read_bytes())
    assert "resid_pdrop" not in fields_named(str(own), papers_dropout=False)
    own.write_text('{"model_type": "gpt2", "resid_pdrop": 0.4}')
    assert fields_named(str(own), papers_dropout=False)["resid_pdrop"] == 0.4
