"""What every model that the package saves must do."""

import json
import re

import pytest
import torch
from huggingface_hub import ModelCard
from transformers import AutoModelForCausalLM, AutoTokenizer, pipeline

from hf_synlm import load_grammar
from hf_synlm.corpora.subwords import END
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.trees.sampling import sample_trees

MODELS = [
    "3gram",
    "4gram-lc",
    "windowed",
    "neural_windowed",
    "transformer",
    "lstm",
    "srn-td",
    "rnng-td",
    "srnng-lc",
    "gpt2",
    "llama",
]


@pytest.fixture(params=MODELS, scope="module")
def folder(request, checkpoints):
    return checkpoints(request.param)


@pytest.fixture(scope="module")
def model(folder):
    return AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


@pytest.fixture(scope="module")
def rows(folder):
    """Three sequences of different lengths, as the model reads them."""
    trees = sample_trees(load_grammar("memory:111" if "windowed" in folder.name else "wordorder"), 3).simplified()
    sequences = load_checkpoint(str(folder))[2].encode(trees)
    return [torch.tensor([END, *ids[:most]]) for ids, most in zip(sequences, (5, 31, 11), strict=True)]


def probabilities(model, ids, mask=None):
    positions = {}
    if mask is not None and not model.config.model_type.startswith("synlm"):
        positions["position_ids"] = (mask.cumsum(1) - 1).clamp(min=0)  # stock models ask this of left padding
    return model(input_ids=ids, attention_mask=mask, **positions).logits.softmax(-1)


def test_saving_and_loading_changes_nothing(model, rows, tmp_path):
    model.save_pretrained(tmp_path)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert type(loaded) is type(model)
    assert torch.equal(probabilities(loaded, rows[1][None]), probabilities(model, rows[1][None]))


def test_distributions_sum_to_one(model, rows):
    logits = model(input_ids=rows[1][None]).logits
    # These give log probabilities, so their sums are not 1 by construction.
    is_normalised = model.config.model_type.startswith("synlm") and model.config.model_type != "synlm_recurrent"
    sums = (logits.exp() if is_normalised else logits.softmax(-1)).sum(-1)
    torch.testing.assert_close(sums, torch.ones_like(sums), atol=1e-5, rtol=0)


def test_the_future_does_not_change_the_past(model, rows):
    whole = probabilities(model, rows[1][None])
    for length in (1, 2, 7, 13):
        torch.testing.assert_close(probabilities(model, rows[1][None, :length]), whole[:, :length])


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_and_batching_change_no_score(model, rows, side):
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)
    together = probabilities(model, ids, (ids > 0).long())
    for row, alone in enumerate(rows):
        torch.testing.assert_close(together[row, ids[row] > 0], probabilities(model, alone[None])[0])


def test_the_loss_is_the_mean_cost_of_the_labels(model, rows):
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    loss = model(input_ids=ids, attention_mask=(ids > 0).long(), labels=ids.masked_fill(ids == 0, -100)).loss
    costs = [-probabilities(model, row[None])[0, :-1].gather(1, row[1:, None]).log() for row in rows]
    assert loss.item() == pytest.approx(torch.cat(costs).mean().item(), rel=1e-5)


@pytest.mark.parametrize("beams", [1, 3])
def test_cached_generation_equals_uncached(model, rows, beams):
    ids = torch.nn.utils.rnn.pad_sequence([rows[0], rows[2]], batch_first=True, padding_side="left")
    cached, uncached = (
        model.generate(
            ids, attention_mask=(ids > 0).long(), max_new_tokens=7, num_beams=beams, use_cache=use_cache,
            output_logits=True, return_dict_in_generate=True,
        )
        for use_cache in (True, False)
    )  # fmt: skip
    assert torch.equal(cached.sequences, uncached.sequences)
    torch.testing.assert_close(cached.logits[-1].softmax(-1), uncached.logits[-1].softmax(-1))


def test_the_pipeline_continues_a_prompt(folder, rows):
    prompt = AutoTokenizer.from_pretrained(folder).decode(rows[1][1:2])
    [result] = pipeline("text-generation", model=str(folder), device="cpu")(prompt, min_new_tokens=2, max_new_tokens=5)
    assert result["generated_text"].startswith(prompt)
    assert len(result["generated_text"]) > len(prompt)


def test_the_card_has_the_results_and_its_snippet_runs(folder, monkeypatch, capsys):
    card = ModelCard.load(folder / "README.md")
    results = {result.metric_type: result.metric_value for result in card.data.eval_results}
    assert results["perplexity"] == json.loads((folder / "all_results.json").read_text())["perplexity"]
    assert load_grammar("memory" if "windowed" in folder.name else "wordorder").digest in card.text
    assert {path.suffix for path in folder.iterdir()} == {".json", ".md", ".safetensors"}
    monkeypatch.chdir(folder)
    torch.manual_seed(0)
    capsys.readouterr()
    exec(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1], {})
    assert capsys.readouterr().out.strip()


def test_outputs_as_a_tuple_and_hidden_states(model, rows):
    assert torch.equal(model(rows[0][None], return_dict=False)[0], model(rows[0][None]).logits)
    if hasattr(model.config, "num_hidden_layers"):
        assert model(rows[0][None], output_hidden_states=True).hidden_states[-1].shape[:2] == (1, len(rows[0]))
