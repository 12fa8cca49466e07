"""Masked language models, by pseudo-log-likelihood."""

import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from fake_card import fake_card

import hf_synlm
from hf_synlm.arrays import Sequences
from hf_synlm.models.pretrained.masked import AFTER_LAST_ATTENTION, pseudo_costs

START, END, MASK = 2, 3, 4


def tiny_model(model_type, **fields):
    from transformers import AutoConfig, AutoModelForMaskedLM

    sizes = {"hidden_size": 16, "embedding_size": 16, "intermediate_size": 24, "hidden_dim": 24}
    sizes |= {"num_hidden_layers": 2, "num_attention_heads": 2}
    sizes |= {"vocab_size": 7_000, "max_position_embeddings": 12}
    config = AutoConfig.for_model(model_type, pad_token_id=1, **sizes | fields)
    torch.manual_seed(0)
    model = AutoModelForMaskedLM.from_config(config)
    with torch.no_grad():
        for weights in model.parameters():
            weights.normal_(std=0.5)
    return model.eval()


@torch.no_grad()
def plain_nats(model, tokens, hidden, mask=MASK):
    """Of the first hidden token, by a whole pass."""
    inputs = torch.tensor([tokens])
    inputs[0, hidden] = mask
    return -model(input_ids=inputs).logits[0, hidden[0]].log_softmax(0)[tokens[hidden[0]]].item()


def plain_costs(model, tokens, words, masking, mask=MASK):
    def hidden(place):
        later = [other for other in range(place + 1, len(tokens)) if words[other] == words[place]]
        return [place, *later] if masking == "word-l2r" else [place]

    return [
        0 if word < 0 else plain_nats(model, tokens, hidden(place), mask)
        for place, word in enumerate(words)
    ]


@pytest.mark.parametrize("model_type", [*AFTER_LAST_ATTENTION, "mpnet", "xlm"])
def test_costs_are_those_of_a_whole_pass_for_each_token(model_type):
    model = tiny_model(model_type)
    texts = [[2, 5, 6, 7, 8, 3], [2, 9, 3], [2, 5, 6, 9, 8, 3], [2, 3], [2, 7, 7, 5, 6, 8, 9, 3]]
    words = [
        [-1, 0, 1, 1, 1, -1],
        [-1, 0, -1],
        [-1, 0, 1, 1, 2, -1],
        [-1, -1],
        [-1, 0, 0, 1, 2, 2, 3, -1],
    ]
    for masking, batch_size in (("original", 1), ("word-l2r", 32)):
        options = {"mask_token": MASK, "masking": masking, "batch_size": batch_size}
        found = pseudo_costs(model, Sequences.of(texts), np.concatenate(words), **options)
        expected = [plain_costs(model, *text, masking) for text in zip(texts, words, strict=True)]
        np.testing.assert_allclose(found, np.concatenate(expected), atol=2e-5)


def test_the_last_layer_reads_one_place_and_a_pair_shares_an_input():
    model, shapes = tiny_model("bert"), []
    model.bert.encoder.layer[-1].intermediate.register_forward_hook(
        lambda *call: shapes.append(call[2].shape[:2])
    )
    pair = Sequences.of([[2, 5, 6, 7, 3], [2, 5, 9, 7, 3]])
    pseudo_costs(model, pair, np.array([-1, 0, 1, 2, -1] * 2), mask_token=MASK)
    assert shapes == [(5, 1)]


@pytest.mark.parametrize(("model_type", "width"), [("bert", 10), ("roberta", 8)])
def test_a_long_text_is_read_in_a_window_around_each_token(model_type, width):
    model, text = tiny_model(model_type), list(range(10, 35))
    words = np.array([-1, *range(25), -1])
    found = pseudo_costs(model, Sequences.of([[START, *text, END]]), words, mask_token=MASK)[1:-1]
    for place, start in [(0, 0), (3, 0), (12, 12 - width // 2), (24, 25 - width)]:
        window = [START, *text[start : start + width], END]
        assert found[place] == pytest.approx(
            plain_nats(model, window, [1 + place - start]), abs=2e-5
        )


VOCABULARY = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "[MASK]"]
VOCABULARY += ["the", "owl", "##s", "##et", "sleep", ".", "[", "]", "mask"]
# Of "the owlets sleep."
TOKENS, WORDS = [2, 5, 6, 8, 7, 9, 10, 3], [-1, 0, 1, 1, 1, 2, 3, -1]


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """A model, its tokenizer, and their folder."""
    from transformers import BertTokenizer

    model, folder = tiny_model("bert"), tmp_path_factory.mktemp("bert")
    tokenizer = BertTokenizer({token: number for number, token in enumerate(VOCABULARY)})
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer, folder


def plain_bits(model, masking, tokens=TOKENS, words=WORDS):
    return np.array(plain_costs(model, tokens, words, masking))[1:-1] / math.log(2)


@pytest.mark.filterwarnings("error::hf_synlm.InputWarning")
@pytest.mark.parametrize("masking", [None, "original"])
def test_pseudo_surprisal_by_each_unit(bert, masking):
    expected = plain_bits(bert[0], masking or "word-l2r")
    for model in (bert[2], bert[:2]):
        for by, starts in {"token": range(6), "word": [0, 1, 4], "sentence": [0]}.items():
            found = hf_synlm.surprisal(["the owlets sleep."], model, by=by, masking=masking)
            assert [column for column in found if "surprisal" in column] == ["pseudo_surprisal"]
            np.testing.assert_allclose(
                found.pseudo_surprisal, np.add.reduceat(expected, starts), atol=1e-4
            )
    assert not any("forward" in vars(module) for module in bert[0].modules())


def test_a_pretended_gpu_gives_the_same_values(bert):
    with fake_card():
        found = hf_synlm.surprisal(["the owlets sleep."], bert[2], by="token", device="cuda")
    np.testing.assert_allclose(found.pseudo_surprisal, plain_bits(bert[0], "word-l2r"), atol=1e-4)


def test_a_context_is_one_text_and_a_typed_mask_is_text(bert):
    found = hf_synlm.surprisal(["the owlets", "sleep."], bert[:2], by="token", context=True)
    np.testing.assert_allclose(found.pseudo_surprisal, plain_bits(bert[0], "word-l2r"), atol=1e-4)
    assert list(hf_synlm.surprisal(["[MASK]"], bert[:2], by="token").token) == ["[", "mask", "]"]
    assert hf_synlm.surprisal(["the owl " * 20], bert[:2]).pseudo_surprisal.gt(0).sum() == 40


def test_a_sentence_that_is_one_word_gets_a_note(bert):
    with pytest.warns(hf_synlm.InputWarning, match="--masking original"):
        hf_synlm.surprisal(["owl" + "et" * 8], bert[:2])


def test_a_suite_says_that_it_used_pseudo_log_likelihood(bert, synlm, write, tmp_path):
    pairs = write("p.csv", "good,bad\nthe owlets sleep.,the owl\nthe owl,the owlets sleep.\n")
    grammar = write("g.gr", "1 ROOT the owl\n")
    flags = ["--model", bert[2], "--grammar", grammar, "--masking", "original"]
    printed = synlm("suite", pairs, *flags, "--regions", tmp_path / "r.csv")
    method = "was given the text as typed, and scored it by pseudo-log-likelihood (original)"
    assert f"{bert[2]} {method}" in printed
    regions = pd.read_csv(tmp_path / "r.csv")
    assert regions.pseudo_surprisal[0] == pytest.approx(
        plain_bits(bert[0], "original").sum(), abs=1e-4
    )
    assert list(regions.correct[:4:2]) == [0, 1]
    assert list(regions.surprisal.isna()) == [True] * 4 + [False] * 4
    found = hf_synlm.suite(pairs, bert[:2])
    methods = found[["quantity", "masking"]].to_numpy().tolist()
    assert methods == [["pseudo_surprisal", "word-l2r"]] * 2


def test_what_a_masked_model_cannot_do_is_refused(bert, synlm, write, tmp_path):
    text, folder = write("text.txt", "the owl\n"), bert[2]
    for flags, message in {
        "--no-start-token": "for pretrained causal models",
        "--context-words 2": "--context-words is for",
        "--measures entropy": "cannot give the measure entropy",
    }.items():
        assert message in synlm.refuses("surprisal", text, "--model", folder, *flags.split())
    assert "is not one" in synlm.refuses(
        "surprisal", text, "--grammar", "wordorder", "--masking", "original"
    )
    training = ["--train_file", text, "--do_train", "--use_cpu", "--output_dir", tmp_path / "out"]
    assert "is a masked language model" in synlm.refuses(
        "train", "--model_name_or_path", folder, *training
    )
    with pytest.raises(
        hf_synlm.InputError, match="BertModel; open a masked model with AutoModelForMaskedLM"
    ):
        hf_synlm.surprisal(["the owl"], (bert[0].bert, bert[1]))
    with pytest.raises(hf_synlm.InputError, match="word-l2r or original"):
        hf_synlm.surprisal(["the owl"], bert[:2], masking="l2r")
    write("config.json", json.dumps({"model_type": "t5"}))
    assert "scores text only given other text" in synlm.refuses(
        "surprisal", text, "--model", tmp_path
    )


@pytest.mark.reproduction
@pytest.mark.parametrize(
    ("name", "paradigm", "published"),
    [
        ("google-bert/bert-base-cased", "anaphor_number_agreement", [95.1, 95.2]),
        ("google-bert/bert-base-cased", "causative", [80.4, 76.6]),
        ("FacebookAI/roberta-base", "anaphor_number_agreement", [96.8, 97.0]),
        ("FacebookAI/roberta-base", "causative", [86.1, 85.3]),
    ],
)
def test_the_published_accuracies_on_blimp(shared, name, paradigm, published):
    """Kauf and Ivanova (2023), `original` and `word-l2r`.

    The first is the second with each token as a word. So one call gives both, and they share most
    of their inputs.
    """
    from transformers import AutoModelForMaskedLM, AutoTokenizer

    model = AutoModelForMaskedLM.from_pretrained(name)
    tokenizer = AutoTokenizer.from_pretrained(name)
    pairs = map(json.loads, (shared / f"data/blimp-{paradigm}.jsonl").read_text().splitlines())
    tokens, words = [], []
    for encoded in (
        tokenizer(pair[key]) for pair in pairs for key in ("sentence_good", "sentence_bad")
    ):
        tokens += [encoded.input_ids] * 2
        words += [-1, *range(len(encoded.input_ids) - 2), -1, -1, *encoded.word_ids()[1:-1], -1]
    sequences = Sequences.of(tokens)
    nats = pseudo_costs(model, sequences, np.array(words), mask_token=tokenizer.mask_token_id)
    good, bad = sequences.totals(nats).reshape(-1, 2, 2).transpose(1, 0, 2)
    accuracies = 100 * (good < bad).mean(0)
    print(name, paradigm, accuracies)
    assert accuracies == pytest.approx(published, abs=0.3 + 1e-9)


def test_the_products_for_amd_give_the_same_values(monkeypatch):
    from transformers import GPT2Config, GPT2LMHeadModel

    from hf_synlm.models.pretrained import cpu_layers

    monkeypatch.setattr(cpu_layers, "IS_AMD", True)
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(vocab_size=600, n_embd=192, n_layer=1)).eval()
    ids = torch.arange(9)[None]
    with torch.no_grad():
        model.transformer.h[0].mlp.c_fc.bias.normal_()  # a new model's biases are 0
        expected = model(ids).logits
        with cpu_layers.fast_cpu_layers(model):
            assert "forward" in vars(model.lm_head).keys() & vars(model.transformer.h[0].mlp.c_fc)
            torch.testing.assert_close(model(ids).logits, expected, atol=1e-4, rtol=0)
