"""What every model that the package saves must do."""

import copy
import inspect
import json
import math
import pickle
import re
import runpy
import sys
from functools import cache
from pathlib import Path
from types import FunctionType
from unittest import mock

import pytest
import torch
from conftest import ROOT
from huggingface_hub import ModelCard
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from transformers import (
    AutoConfig,
    AutoModel,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoModelForTokenClassification,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerFast,
    TextGenerationPipeline,
    XGLMForCausalLM,
    pipeline,
)

from hf_synlm import InputError, load_grammar
from hf_synlm.data.hub.rows import open_dataset
from hf_synlm.data.subwords import END
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.trees.sampling import sample_trees

# The logits of these are log probabilities.
NORMALISED = ["3gram", "4gram-lc", "windowed", "neural_windowed", "rnng-td", "srnng-lc"]
MODELS = [*NORMALISED, "transformer", "lstm", "srn-td", "tg-td", "gpt2", "llama"]
FORMAT_1 = ROOT / "tests/samples/format1/models"


@pytest.fixture(params=MODELS, scope="module")
def folder(request, checkpoints):
    return checkpoints(request.param)


@pytest.fixture(scope="module")
def model(folder):
    return AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)


@pytest.fixture(scope="module")
def rows(folder):
    return rows_for(folder)


def rows_for(folder):
    """Three sequences of different lengths, as the model reads them."""
    grammar = load_grammar("memory:111" if "windowed" in folder.name else "wordorder")
    sequences = encoding_of(folder).encode(sample_trees(grammar, 3).simplified())
    return [
        torch.tensor([END, *ids[:most]]) for ids, most in zip(sequences, (5, 31, 11), strict=True)
    ]


@cache
def encoding_of(folder):
    return load_checkpoint(str(folder))[2]


def probabilities(model, ids, mask=None):
    return model(input_ids=ids, attention_mask=mask).logits.softmax(-1)


def padded(rows, side):
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)
    return ids, (ids > 0).long()


def test_saving_and_loading_changes_nothing_and_asks_nothing(model, rows, tmp_path):
    model.save_pretrained(tmp_path)
    with mock.patch("builtins.input") as ask:
        loaded = AutoModelForCausalLM.from_pretrained(tmp_path)
    assert (type(loaded), ask.called) == (type(model), False)
    assert torch.equal(probabilities(loaded, rows[1][None]), probabilities(model, rows[1][None]))
    if type(model).__module__.startswith("hf_synlm"):
        config = json.loads((tmp_path / "config.json").read_text())
        module, name = config["auto_map"]["AutoConfig"].split(".")
        assert runpy.run_path(tmp_path / f"{module}.py")[name] is type(model.config)


@pytest.mark.parametrize("name", NORMALISED)
def test_log_probabilities_sum_to_one(checkpoints, name):
    model = AutoModelForCausalLM.from_pretrained(checkpoints(name))
    sums = model(input_ids=rows_for(checkpoints(name))[1][None]).logits.exp().sum(-1)
    torch.testing.assert_close(sums, torch.ones_like(sums), atol=1e-5, rtol=0)


def test_the_saved_model_is_the_one_that_was_evaluated(folder, model):
    """A model that lost its weights, or ignores its input, would pass the tests of equivalence."""
    reported = json.loads((folder / "all_results.json").read_text())
    name, language = ("memory", "111") if "windowed" in folder.name else ("wordorder", "LLLLLL")
    trees = open_dataset(name, sentences=200).derivations(language, "validation").simplified()
    pieces = [torch.tensor([END, *ids, END]) for ids in encoding_of(folder).encode(trees)]
    size = model.config.synlm["block_size"]
    if size:
        stream = torch.cat([pieces[0][:1], *(piece[1:] for piece in pieces)])
        pieces = [stream[start : start + size + 1] for start in range(0, len(stream) - 1, size)]
    ids, mask = padded(pieces, "right")
    predicted = probabilities(model, ids[:, :-1], mask[:, 1:])
    chosen = predicted.gather(2, ids[:, 1:, None])[mask[:, 1:] > 0]
    assert math.exp(-chosen.log().mean()) == pytest.approx(reported["perplexity"], rel=1e-4)
    assert reported["perplexity"] < 0.8 * model.config.vocab_size


def test_the_future_does_not_change_the_past(model, rows):
    whole = probabilities(model, rows[1][None])
    for length in (1, 2, 7, 13):
        torch.testing.assert_close(probabilities(model, rows[1][None, :length]), whole[:, :length])
    assert not torch.allclose(whole[0, :1], whole[0, 1:], rtol=1e-3)


@pytest.mark.parametrize("side", ["left", "right"])
def test_padding_and_batching_change_no_score(model, rows, side):
    ids, mask = padded(rows, side)
    together = probabilities(model, ids, mask)
    for row, alone in enumerate(rows):
        torch.testing.assert_close(
            together[row, ids[row] > 0], probabilities(model, alone[None])[0]
        )
    loss = model(input_ids=ids, attention_mask=mask, labels=ids.masked_fill(ids == 0, -100)).loss
    costs = [
        -probabilities(model, row[None])[0, :-1].gather(1, row[1:, None]).log() for row in rows
    ]
    assert loss.item() == pytest.approx(torch.cat(costs).mean().item(), rel=1e-5)


@pytest.mark.parametrize(
    ("auto_class", "labels"),
    [(AutoModelForSequenceClassification, [0]), (AutoModelForTokenClassification, [[1, 0, 0]])],
)
def test_a_classifier_on_a_stock_checkpoint_keeps_all_its_labels(auto_class, labels):
    sizes = {"vocab_size": 9, "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = AutoConfig.for_model("gpt2", **sizes, bos_token_id=1, eos_token_id=1, synlm={})
    classifier = auto_class.from_config(config).eval()
    inputs = {"input_ids": torch.tensor([[1, 2, 3]]), "labels": torch.tensor(labels)}
    with_mask = classifier(**inputs, attention_mask=torch.ones(1, 3)).loss
    assert with_mask.item() == pytest.approx(classifier(**inputs).loss.item())


@pytest.mark.parametrize("beams", [1, 3])
def test_generation_reads_each_token_once_and_scores_as_the_whole_sequence_does(model, rows, beams):
    ids, mask = padded([rows[0], rows[2]], "left")
    with mock.patch.object(model, "forward", wraps=model.forward) as forward:
        forward.__signature__ = inspect.signature(type(model).forward)
        made = model.generate(
            ids,
            attention_mask=mask,
            max_new_tokens=5,
            num_beams=beams,
            output_logits=True,
            output_scores=True,
            return_dict_in_generate=True,
        )
    widths = [call.kwargs["input_ids"].shape[1] for call in forward.call_args_list[1:]]
    assert widths == [1] * (len(made.logits) - 1)
    for row, sequence in enumerate(made.sequences):
        prompt_length = mask[row].sum()
        unpadded = sequence[ids.shape[1] - prompt_length :]
        whole = probabilities(model, unpadded[None])[0, prompt_length - 1 :]
        for step, token in enumerate(sequence[ids.shape[1] :]):
            source_row = made.beam_indices[row, step] if beams > 1 else row
            stepped = made.logits[step][source_row].softmax(-1)
            # A model of trees generates only what can continue a tree.
            legal = whole[step] * (stepped > 0)
            torch.testing.assert_close(stepped, (legal / legal.sum()).float())
            if token == END:
                break


def continuations(folder, prompt):
    """What the pipeline gives whole and alone, and the decoding of its tokens."""
    generator = pipeline("text-generation", model=str(folder), device="cpu")
    options = {
        "do_sample": False,
        "min_new_tokens": 2,
        "max_new_tokens": 3,
        "suppress_tokens": [0, 1, 2],
    }
    [ids] = generator(prompt, return_tensors=True, **options)
    texts = [
        generator(prompt, return_full_text=whole, **options)[0]["generated_text"]
        for whole in (True, False)
    ]
    return *texts, generator.tokenizer.decode(ids["generated_token_ids"], skip_special_tokens=True)


def test_the_pipeline_puts_a_space_after_the_prompt(folder, rows):
    prompt = AutoTokenizer.from_pretrained(folder).decode(rows[1][1:2])
    whole, new, decoded = continuations(folder, prompt)
    assert whole == prompt + new == decoded
    assert re.match(r" \S", new)


def test_a_transformer_of_format_1_may_be_padded_left_and_prompted():
    model = AutoModelForCausalLM.from_pretrained(FORMAT_1 / "transformer")
    ids, mask = padded([torch.tensor([END, 5, 6]), torch.tensor([END, 4, 5, 6, 7, 8])], "left")
    torch.testing.assert_close(model(ids, mask).logits[0, 3:], model(ids[:1, 3:]).logits[0])
    prompt = AutoTokenizer.from_pretrained(FORMAT_1 / "transformer").decode([5])
    whole, _, decoded = continuations(FORMAT_1 / "transformer", prompt)
    assert whole == decoded != prompt

    assert type(model) is XGLMForCausalLM
    for copied in (
        pickle.loads(pickle.dumps(model)),
        AutoModelForCausalLM.from_config(model.config).eval(),
    ):
        torch.testing.assert_close(copied(ids, mask).logits[0, 3:], copied(ids[:1, 3:]).logits[0])
    generator = copy.copy(pipeline("text-generation", model=str(FORMAT_1 / "transformer")))
    outputs = generator.forward(
        generator.preprocess(prompt), min_new_tokens=2, max_new_tokens=2, suppress_tokens=[0, 1, 2]
    )
    [continued] = generator.postprocess(model_outputs=outputs)
    assert continued["generated_text"].startswith(prompt + " ")


def test_other_peoples_models_get_stock_transformers(tmp_path):
    for method in (PreTrainedModel.post_init, TextGenerationPipeline.postprocess):
        assert type(method) is FunctionType
        assert "hf_synlm" not in Path(method.__code__.co_filename).parts[-3:]
    config = AutoConfig.from_pretrained(FORMAT_1 / "transformer")
    del config.synlm
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    words = Tokenizer(WordLevel({word: index for index, word in enumerate("abcdefghi")}, "a"))
    PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(tmp_path)
    generator = pipeline("text-generation", model=str(tmp_path), device="cpu")
    assert (type(generator), type(generator.model)) == (TextGenerationPipeline, XGLMForCausalLM)
    assert re.fullmatch("f[a-i]", generator("f", max_new_tokens=1)[0]["generated_text"])
    ids, mask = padded([torch.tensor([END, 5, 6]), torch.tensor([END, 4, 5, 6, 7, 8])], "left")
    # No hook changes the logits.
    assert torch.equal(generator.model(ids, mask).logits, generator.model.forward(ids, mask).logits)


def test_the_card_has_the_results_and_its_snippet_runs(folder, monkeypatch, capsys):
    card = ModelCard.load(folder / "README.md")
    results = {result.metric_type: result.metric_value for result in card.data.eval_results}
    reported = json.loads((folder / "all_results.json").read_text())
    assert results["perplexity"] == reported["perplexity"]
    assert load_grammar("memory" if "windowed" in folder.name else "wordorder").digest in card.text
    assert re.search(r"- perplexity: [\d.]+ per (sub)?word", card.text)
    suffixes = {path.suffix for path in folder.glob("[!.]*")}
    assert suffixes - {".py"} == {".json", ".md", ".safetensors"}
    monkeypatch.chdir(folder)
    torch.manual_seed(4)  # with most seeds, a barely trained parser draws a very long tree
    capsys.readouterr()
    exec(re.search(r"```python\n(.*?)```", card.text, re.DOTALL)[1], {})
    assert capsys.readouterr().out.strip()


def test_outputs_as_a_tuple_and_hidden_states(model, rows):
    assert torch.equal(model(rows[0][None], return_dict=False)[0], model(rows[0][None]).logits)
    if hasattr(model.config, "num_hidden_layers"):
        states = model(rows[0][None], output_hidden_states=True).hidden_states
        assert states[-1].shape[:2] == (1, len(rows[0]))


def test_the_keywords_of_stock_models_are_taken(model, rows):
    ids = rows[0][None]
    plain = model(ids, labels=ids)
    others = {
        "position_ids": torch.arange(ids.shape[1])[None],
        "past_key_values": None,
        "inputs_embeds": None,
    }
    assert torch.equal(model(ids, output_attentions=False, **others).logits, plain.logits)
    torch.testing.assert_close(model(ids, logits_to_keep=2).logits, plain.logits[:, -2:])
    torch.testing.assert_close(
        model(ids, labels=ids, num_items_in_batch=2 * (len(rows[0]) - 1)).loss, plain.loss / 2
    )


def test_auto_model_gives_the_last_hidden_state(folder, model, rows):
    output = model(rows[0][None], output_hidden_states=True)
    expected = output.hidden_states[-1] if output.hidden_states else output.logits
    torch.testing.assert_close(
        AutoModel.from_pretrained(folder)(rows[0][None]).last_hidden_state, expected
    )


@pytest.mark.parametrize("name", ["lstm", "neural_windowed"])
def test_a_cache_goes_by_either_name(checkpoints, name):
    model = AutoModelForCausalLM.from_pretrained(checkpoints(name))
    ids = rows_for(checkpoints(name))[1][None]
    for keyword in ("cache", "past_key_values"):
        past = model(ids[:, :7], use_cache=True).past_key_values
        continued = model(ids[:, 7:], **{keyword: past})
        torch.testing.assert_close(continued.logits, model(ids).logits[:, 7:])
    with pytest.raises(InputError, match="takes no inputs_embeds"):
        model(ids, inputs_embeds=torch.zeros(1))


@pytest.mark.parametrize("name", ["neural_windowed", "lstm", "rnng-td", "tg-td"])
def test_a_replica_of_data_parallel_scores_as_the_model_does(checkpoints, name):
    model = AutoModelForCausalLM.from_pretrained(checkpoints(name))
    ids = rows_for(checkpoints(name))[1][None]

    def copies(tensors, devices, detach=False):
        return [[tensor.clone() for tensor in tensors]]

    # Only the copying to a GPU is left out.
    with mock.patch.object(
        sys.modules["torch.nn.parallel.replicate"], "_broadcast_coalesced_reshape", copies
    ):
        [replica] = torch.nn.parallel.replicate(model, [0])
    assert not list(replica.parameters())
    torch.testing.assert_close(replica(ids, labels=ids).loss, model(ids, labels=ids).loss)
