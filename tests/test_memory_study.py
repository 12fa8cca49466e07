import math
import shlex
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import references
import torch
from references import DictionaryWindowed

from hf_synlm import Oracle, WindowedForCausalLM, load_grammar, load_run
from hf_synlm.grammar.perfect import perfect_grammar
from hf_synlm.trees.enumeration import all_perfect_trees
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed

with_memory = cache(references.with_memory)


def study(synlm, out, *flags):
    synlm("memory", "--out", out, "--jobs", 1, *flags)
    return load_run(out)["kl"]


@pytest.mark.parametrize(("k", "m"), [(1, 2), (2, 2), (2, 3), (3, 5), (4, 3), (5, 7), (3, None)])
@pytest.mark.parametrize("sentences", [7, 40])
def test_plain_tokens_score_as_under_a_dictionary_model(k, m, sentences):
    """Seven sentences leave many ties and unseen contexts."""
    grammar = load_grammar("memory:101")
    trees = bracketed(sample_trees(grammar, sentences))
    model, tokenizer = WindowedForCausalLM.fit(trees, window=k, mem=m)
    reference = DictionaryWindowed([with_memory(tree, m) for tree in trees], k, 4)
    for text in sample_trees(grammar, 20, seed=2).texts():
        ids = tokenizer(text, return_tensors="pt").input_ids
        nats = -model(ids).logits[0, :-1].gather(1, ids[0, 1:, None])[:, 0]
        np.testing.assert_allclose(
            nats, [0, *reference.run(text.split())[0]], rtol=1e-9, atol=1e-12
        )


@pytest.mark.usefixtures("no_figures")
def test_the_grid_equals_a_dictionary_model_summed_over_all_strings(synlm, tmp_path):
    flags = shlex.split("--grammars 011 --height 5 --sentences 60 --windows 2,4 --mem 3,5,t")
    kl = study(synlm, tmp_path, *flags)
    grammar = perfect_grammar(5)
    setting = grammar.orders.setting("011")
    train = bracketed(sample_trees(grammar, 60).reordered(grammar.switches, setting))
    every = bracketed(all_perfect_trees(grammar.in_order("011")))
    assert len(set(every)) == 128
    assert len(kl) == 6
    for cell in kl.itertuples():
        m = None if cell.m == "T" else int(cell.m)
        reference = DictionaryWindowed([with_memory(tree, m) for tree in train], cell.k, 4)
        runs = {tree: reference.run(with_memory(tree, None)) for tree in every}
        for found, trees in ((cell.kl, every), (cell.kl_corpus, train)):
            nats = np.mean([sum(runs[tree][0]) for tree in trees])
            assert found == pytest.approx(nats - math.log(128))
        right = []
        for tree in every:
            gold = with_memory(tree, m)
            wanted = [
                after if isinstance(after, tuple) else ()
                for word, after in pairwise(gold)
                if isinstance(word, str)
            ]
            right += [choice == gold for choice, gold in zip(runs[tree][1], wanted, strict=True)]
        assert cell.structure_accuracy == pytest.approx(np.mean(right))


@pytest.mark.parametrize(
    "flags", [["--grammars", "111"], pytest.param([], marks=pytest.mark.reproduction)], ids=str
)
def test_the_papers_findings(synlm, tmp_path, flags):
    kl, grammars = study(synlm, tmp_path, *flags), 1 if flags else 8
    enough = kl[kl.m.replace("T", "99").astype(int) <= kl.k]
    assert (len(kl), len(enough)) == (grammars * 56, grammars * 28)
    assert enough.kl.between(0, 0.01).all()
    assert (enough.structure_accuracy == 1).all()
    assert np.isfinite(kl[["kl", "kl_corpus"]]).all(axis=None)
    text_only = kl[(kl.grammar == "111") & (kl.m == "T")].kl
    expected = [17.1588, 15.3698, 8.5704, 7.4547, 7.4547, 4.6821, 4.1589]
    assert list(text_only) == pytest.approx(expected, abs=0.02)


def test_every_string_of_a_perfect_grammar_has_fifteen_bits():
    grammar = load_grammar("memory:110")
    texts = all_perfect_trees(grammar).texts()
    assert len(set(texts)) == 32_768
    oracle = Oracle(grammar)
    assert [oracle.surprisals(text).sum() for text in texts[::4_099]] == pytest.approx([15] * 8)


def test_a_large_height_is_estimated_and_says_so(synlm, tmp_path):
    flags = shlex.split("--height 7 --grammars 111 --windows 2 --mem 2,T --sentences 3000")
    printed = synlm("memory", "--out", tmp_path, "--jobs", 1, *flags)
    kl = load_run(tmp_path)["kl"]
    assert "an estimate" in printed
    assert not kl.exact.any()
    assert abs(kl.kl[0]) < 0.1 < 10 < kl.kl[1]


@pytest.mark.usefixtures("no_figures")
def test_an_estimate_on_any_grammar_agrees_with_the_exact_sum(synlm, tmp_path):
    flags = ["--windows", 3, "--mem", "2,T", "--sentences", 500]
    exact = study(synlm, tmp_path / "exact", "--grammars", "111", *flags)
    estimate = study(synlm, tmp_path / "estimate", "--grammar", "memory:111", *flags)
    assert (estimate.standard_error > 0).all()
    assert (abs(estimate.kl - exact.kl) < 4 * estimate.standard_error).all()
    assert list(estimate.kl_corpus) == pytest.approx(list(exact.kl_corpus))


@pytest.mark.usefixtures("no_figures")
def test_a_grammar_without_bos_and_eos_is_framed(synlm, tmp_path, write):
    """Only memory can carry the first word across the three between. A guess costs one bit."""
    grammar = write("g.gr", "1 ROOT A x y z c\n1 ROOT B x y z d\n1 A a\n1 B b\n")
    flags = shlex.split("--windows 3 --mem 2,T --sentences 5000")
    kl = study(synlm, tmp_path / "run", "--grammar", grammar, *flags)
    assert list(kl.kl) == pytest.approx([0, math.log(2)], abs=0.02)


def test_a_treebank_gives_cross_entropy(synlm, shared, tmp_path):
    treebank = shared / "data/dickens_valid.trees"
    kl = study(synlm, tmp_path, "--treebank", treebank, "--windows", 2, "--mem", "2,T")
    assert kl.kl.isna().all()
    assert np.isfinite(kl.cross_entropy).all()
    assert "cross-entropy" in (tmp_path / "report.html").read_text()


def test_the_neural_model_also_lets_structure_stand_in_for_memory(synlm, tmp_path):
    flags = shlex.split("--models neural --grammars 111 --height 5 --windows 3 --mem 3,T")
    kl = study(synlm, tmp_path, *flags, "--sentences", 2_000, "--steps", 300)
    assert kl.structure_accuracy[0] == 1
    assert 0 < kl.kl[0] < 0.1 < 3 < kl.kl[1]


def test_the_neural_models_two_ways_of_scoring_agree(checkpoints):
    from hf_synlm.models.loading import load_checkpoint
    from hf_synlm.models.windowed.neural import run_windowed
    from hf_synlm.models.windowed.symbols import Symbols

    model, tokenizer, _ = load_checkpoint(str(checkpoints("neural_windowed")))
    trees = sample_trees(load_grammar("memory:111"), 5, seed=4)
    ids = torch.tensor(tokenizer(trees.texts()).input_ids)
    by_forward = -model(ids).logits[:, 1:-1].gather(2, ids[:, 2:, None]).flatten().detach()
    by_steps = run_windowed(model, Symbols.of(trees, closed=True).tokens(trees))[0]
    np.testing.assert_allclose(by_steps, by_forward, atol=1e-5)


@pytest.mark.usefixtures("no_figures")
def test_cells_can_be_added_but_settings_not_mixed(synlm, tmp_path):
    flags = ["--grammars", "000", "--height", 4, "--sentences", 50]
    study(synlm, tmp_path / "grown", *flags, "--windows", 3, "--mem", 2)
    flags += ["--windows", "2,3,4", "--mem", "2,3,T"]
    study(synlm, tmp_path / "grown", *flags)
    synlm("memory", "--out", tmp_path / "whole", "--jobs", 2, *flags)
    assert (tmp_path / "grown/kl.csv").read_bytes() == (tmp_path / "whole/kl.csv").read_bytes()
    refusal = synlm.refuses("memory", "--out", tmp_path / "whole", *flags, "--seed", 2)
    assert "seed was 1, is now 2" in refusal


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--mem", "1"], "m must be at least 2"),
        (["--windows", "0"], "greater than or equal to 1"),
        (["--height", "40"], "height must be from 2 to 10"),
        (["--grammars", "112"], "unknown order '112'"),
    ],
)
def test_wrong_settings_are_refused(synlm, tmp_path, flags, cause):
    assert cause in synlm.refuses("memory", "--out", tmp_path / "run", *flags)
    assert not (tmp_path / "run").exists()
