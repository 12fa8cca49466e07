"""The cards of the checkpoints that studies save."""

import re

import pytest
from huggingface_hub import ModelCard

from hf_synlm import load_run

TREE = "1\tcats\t_\tNOUN\t_\t_\t2\tnsubj\t_\t_\n2\tsleep\t_\tVERB\t_\t_\t0\troot\t_\t_\n\n"
SAVED = ["--folds", 0, "--save-models", "--jobs", 1]
pytestmark = pytest.mark.usefixtures("no_figures", "short_checks")


def card_in(out, model):
    return ModelCard.load(next(out.glob(f"models/{model}/fold0/*/README.md")))


def units(card):
    return dict(re.findall(r"^- (\w+): \S+ per (.*)", card.text, re.MULTILINE))


def test_each_perplexity_has_its_unit(synlm, tmp_path, write):
    settings = "architectures:\n  srnng: {hidden_size: 5}\nsearch_sentences: 1\nbeam: {size: 3}\n"
    flags = ["--config", write("tiny.yaml", settings), "--sentences", 30, *SAVED]
    flags += ["--models", "2gram,2gram-lc-marginal,srnng-td", "--epochs", 1]
    flags += ["--orders", "LLLLLL", "--comp", "L"]
    synlm("wordorder", "--out", tmp_path / "run", *flags)
    counted, summed, searched = (
        card_in(tmp_path / "run", name) for name in ("2gram", "2gram-lc", "srnng-td")
    )
    assert units(counted)["perplexity"] == "subword, ends not scored, each sentence alone"
    assert units(summed)["marginal_perplexity"].endswith("ends included, summed over parses")
    assert units(searched)["perplexity"] == "word, ends not scored, by beam search"
    assert "with a SHIFT for each subword" in units(searched)["joint_perplexity"]
    [result] = [
        result for result in counted.data.eval_results if result.metric_type == "perplexity"
    ]
    table = load_run(tmp_path / "run")["perplexities"].set_index("model")
    assert result.dataset_type == "hf_synlm/wordorder"
    assert result.metric_value == pytest.approx(table.perplexity["2gram"])


def test_a_treebank_is_named_and_is_no_artificial_language(synlm, tmp_path, write):
    treebank = ["--treebank", write("en.conllu", TREE * 30), "--orders", "LRRLR"]
    synlm("wordorder", "--out", tmp_path / "run", *treebank, "--models", "2gram", *SAVED)
    card = card_in(tmp_path / "run", "2gram")
    assert (card.data.language, card.data.eval_results[0].dataset_type) == (None, "en.conllu")
    assert "the treebank `en.conllu`" in card.text
    assert "grammar digest" not in card.text
    assert "| sentences |" not in card.text
