from functools import cache

import numpy as np
import pytest
import torch
from scoring import group_scores, shortest

from hf_synlm import load_grammar
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.batches import blocks
from hf_synlm.models.recipe import Recipe
from hf_synlm.models.registry import Registry
from hf_synlm.search.beam import Beam
from hf_synlm.training.group import Group
from hf_synlm.training.loop import Training

FOLD = Fold(load_grammar(), sentences=40)
CORPORA = [Corpus(FOLD, order, "L") for order in ("LLLLLL", "RRRRRR", "LRLRRL")]
SMALL = {
    "transformer": {"d_model": 14, "ffn_dim": 19, "attention_dropout": 0.0},
    "lstm": {"hidden_size": 17, "embedding_size": 13},
    "srn": {"hidden_size": 13, "embedding_size": 13},
    "rnng": {"hidden_size": 11},
    "srnng": {"hidden_size": 11},
}
NAMES = ["transformer", "lstm", "srn", "rnng-td", "rnng-lc", "srnng-td", "srnng-lc"]


def started(name, corpora, dropout=0.0, **options):
    """A training of three updates, of which one has a short batch."""
    design = Registry().design(name)
    architecture, encoding = design.architecture, FOLD.encoding(design.strategy)
    torch.manual_seed(0)
    fields = design.fields | SMALL[design.stem] | {"dropout": dropout}
    model = architecture.build(fields, encoding, FOLD.trees("train"))
    recipe = architecture.recipe if design.actions else Recipe(warmup_steps=2, block_size=11)
    recipe = recipe.model_copy(update={"epochs": 1, "batch_size": 6})
    group = Group(model, len(corpora), **options)
    sentences = [encoding.encode(shortest(corpus.train, 16)) for corpus in corpora]
    return group, encoding, Training(group, sentences, recipe, seed=1).updates()


def trained(*arguments, **options):
    group, _, updates = started(*arguments, **options)
    list(updates)
    return group


@cache
def trained_together(name, dropout):
    """The group of all three corpora. Tests share it, and must not change it."""
    return trained(name, CORPORA, dropout)


def encoding_of(name):
    return FOLD.encoding(Registry().design(name).strategy)


def weights_of(group, member):
    # A key's bias cancels in the softmax. Its gradient is rounding alone, which Adam magnifies.
    return {
        name: weight
        for name, weight in group.member(member).state_dict().items()
        if "k_proj.bias" not in name
    }


@pytest.mark.parametrize("dropout", [0.0, 0.3])
@pytest.mark.parametrize("name", NAMES)
def test_each_member_ends_as_it_would_alone(name, dropout):
    """Without dropout, a sequence model alone is the stock class with torch's own layers."""
    group = trained_together(name, dropout)
    for member, corpus in enumerate(CORPORA):
        alone = trained(name, [corpus], dropout, stock=not dropout and "rnng" not in name)
        torch.testing.assert_close(
            weights_of(group, member), weights_of(alone, 0), atol=2e-5, rtol=0
        )
    with pytest.raises(AssertionError):
        torch.testing.assert_close(weights_of(group, 0), weights_of(group, 1), atol=2e-4, rtol=0)


@pytest.mark.parametrize("name", NAMES)
def test_a_member_that_turns_nan_leaves_the_others_untouched(name):
    healthy = trained_together(name, 0.0)
    group, encoding, updates = started(name, CORPORA)
    next(updates)
    with torch.no_grad():
        next(iter(group.weights.values()))[1] = torch.nan
    list(updates)
    assert any(weight.isnan().any() for weight in weights_of(group, 1).values())
    for member in (0, 2):
        torch.testing.assert_close(
            weights_of(group, member), weights_of(healthy, member), atol=0, rtol=0
        )
    if "rnng" in name:
        tests, beam = [shortest(corpus.test, 2) for corpus in CORPORA], Beam(size=5, word_size=2)
        found, expected = (
            group_scores(either, encoding, tests, "search", beam=beam)
            for either in (group, healthy)
        )
        assert np.isnan(found[1].total_nats)
        assert found[2].total_nats == pytest.approx(expected[2].total_nats, rel=1e-5)


@pytest.mark.parametrize("name", NAMES[3:])
def test_searching_together_equals_searching_alone(name):
    group, encoding = trained_together(name, 0.0), encoding_of(name)
    tests, beam = [shortest(corpus.test, 3) for corpus in CORPORA], Beam(size=7, word_size=3)
    for member, together in enumerate(group_scores(group, encoding, tests, "search", beam=beam)):
        single = Group(group.member(member))
        [alone] = group_scores(single, encoding, [tests[member]], "search", beam=beam)
        assert together.total_nats == pytest.approx(alone.total_nats, rel=1e-5)


@pytest.mark.parametrize("name", NAMES[:3])
def test_a_member_scores_as_its_saved_model(name):
    group = trained_together(name, 0.0)
    cut = [blocks(FOLD.encoding("words").encode(corpus.test), 23) for corpus in CORPORA]
    inputs, targets = (np.stack(side) for side in zip(*cut, strict=True))
    logits = group.member(2)(torch.from_numpy(inputs[2])).logits
    expected = torch.nn.functional.cross_entropy(
        logits.mT, torch.from_numpy(targets[2]), reduction="none"
    )
    torch.testing.assert_close(group.block_nats(inputs, targets, Dropout(False))[2], expected)


@pytest.mark.parametrize("name", ["transformer", "lstm", "rnng-lc"])
def test_bfloat16_stays_close_to_float32(name):
    """Much closer than the model of another language is."""
    exact = weights_of(trained_together(name, 0.0), 1)
    group = trained(name, CORPORA, precision="bfloat16")
    reduced = [weights_of(group, member) for member in range(3)]
    assert all(weight.dtype == torch.float32 for weight in reduced[1].values())
    distances = [sum((exact[key] - own[key]).abs().sum() for key in exact) for own in reduced]
    assert 0 < distances[1] < 0.25 * min(distances[0], distances[2])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", NAMES)
def test_a_gpu_trains_as_the_cpu_does(name):
    on_gpu = trained(name, CORPORA, device="cuda", precision="float32")
    on_cpu = trained_together(name, 0.0)
    torch.testing.assert_close(weights_of(on_gpu, 1), weights_of(on_cpu, 1), atol=2e-4, rtol=0)
