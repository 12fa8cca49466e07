import csv
import io
import math
from copy import deepcopy

import pytest
import torch

import hf_synlm
from hf_synlm import InputError, InputWarning, load_grammar, load_run
from hf_synlm.data.texts import Text, Texts
from hf_synlm.models.language_model import Method
from hf_synlm.models.pretrained.fewshot import FewShotModel, prompt_text
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed

GPT2, SMOL = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"
TREES = sample_trees(load_grammar(), 30).simplified()


@pytest.fixture
def surprisal(synlm, write):
    def rows(text, *flags):
        header, *body = csv.reader(
            io.StringIO(synlm("surprisal", write("input.txt", text), *flags)), delimiter="\t"
        )
        assert header == ["sentence_id", "token_id", "token", "surprisal"]
        return [row[2] for row in body], [float(row[3]) for row in body]

    return rows


def fewshot_nats(model, tokenizer, shots, tests, batch_size=16):
    scores = FewShotModel("", model, tokenizer, [shots]).score(
        tests, Method(batch_size=batch_size, word_ends=False)
    )
    return scores.sentence_nats, len(scores.nats) - len(tests)


@torch.no_grad()
def token_bits(model, ids):
    ids = torch.tensor(ids)
    return -model(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[
        :, 0
    ] / math.log(2)


@pytest.mark.parametrize("name", ["3gram", "transformer", "lstm", "gpt2", "srn-td", "4gram-lc"])
def test_a_saved_models_words_sum_to_the_sentences_cost(checkpoints, surprisal, name):
    from hf_synlm.models.loading import load_checkpoint

    model, tokenizer, encoding = load_checkpoint(str(checkpoints(name)))
    trees = TREES.first(3)
    lines = trees.texts() if encoding.strategy == "words" else bracketed(trees)
    words, bits = surprisal("\n".join(lines), "--model", checkpoints(name))
    assert words == [word for sentence in trees.word_lists() for word in [*sentence, "</s>"]]
    expected = [
        token_bits(model, [*ids, 3])
        for ids in tokenizer(action_texts(trees, encoding.strategy)).input_ids
    ]
    assert sum(bits) == pytest.approx(sum(map(sum, expected)).item(), rel=1e-5)
    first_word = next(
        place
        for place, token in enumerate(
            tokenizer.tokenize(action_texts(trees, encoding.strategy)[0]), 1
        )
        if token.endswith("▁")
    )
    assert bits[0] == pytest.approx(expected[0][:first_word].sum().item(), rel=1e-5)
    assert surprisal("\n".join(lines), "--model", checkpoints(name), "--batch-size", 1)[
        1
    ] == pytest.approx(bits, abs=1e-4)


def test_a_model_of_words_cannot_parse(checkpoints, synlm, write):
    assert "not an RNNG" in synlm.refuses(
        "parse", write("s.txt", "a b"), "--model", checkpoints("3gram")
    )


def test_a_sentence_longer_than_the_models_positions(checkpoints, surprisal):
    words, bits = surprisal(" ".join(TREES.texts()), "--model", checkpoints("gpt2"))
    assert len(words) > 128
    assert all(0 < value < math.inf for value in bits)


def test_a_sentence_file_as_people_save_it(surprisal, write):
    grammar = write("g.gr", '1 ROOT </s> nan\n3 ROOT <script> "\n')
    clean = surprisal('</s> nan\n<script> "\n', "--grammar", grammar)
    assert clean == (
        ["</s>", "nan", "</s>", "<script>", '"', "</s>"],
        pytest.approx([2, 0, 0, math.log2(4 / 3), 0, 0]),
    )
    assert surprisal('\ufeff </s>\tnan \r\n\r\n<script>  "', "--grammar", grammar) == clean


@pytest.mark.parametrize("adds_start", [False, True])
def test_the_first_word_is_scored(tiny_pretrained, surprisal, tmp_path, adds_start):
    from tokenizers import processors

    model, tokenizer = tiny_pretrained(GPT2, shared=False)
    if adds_start:
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 50256)]
        )
    assert (tokenizer("The").input_ids[0] == 50256) == adds_start
    model.save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    _, bits = surprisal("The\nZebra\n", "--model", tmp_path / "model")
    assert min(bits[0], bits[2], abs(bits[0] - bits[2])) > 0.1
    assert sum(bits[:2]) == pytest.approx(
        token_bits(model, [50256, 464, 50256]).sum().item(), abs=1e-3
    )


def test_a_words_score_accounts_for_the_boundary_after_it(pretrained, surprisal):
    model, tokenizer = pretrained(GPT2)
    starts = [
        index
        for token, index in tokenizer.get_vocab().items()
        if token[0] in "ĠĊĉ" or index == 50256
    ]

    @torch.no_grad()
    def whole_words(text):
        """The bits of the text, and of its last word ending there."""
        ids = [50256, *tokenizer(text).input_ids]
        return token_bits(model, ids).sum().item() - math.log2(
            model(torch.tensor([ids])).logits[0, -1].softmax(-1)[starts].sum()
        )

    words, bits = surprisal("Banana is a word.\n Banana is a word.\n", "--model", GPT2)
    assert words == ["Banana", "is", "a", "word.", "</s>"] * 2
    assert bits[:5] == pytest.approx(bits[5:], abs=1e-4)
    assert bits[:2] == pytest.approx(
        [whole_words("Banana"), whole_words("Banana is") - whole_words("Banana")], abs=1e-3
    )
    words, bits = surprisal(" Banana is a word.", "--model", GPT2, "--prompt", "I said:")
    assert len(words) == 5
    assert bits[0] == pytest.approx(
        whole_words("I said: Banana") - whole_words("I said:"), abs=1e-3
    )


@pytest.mark.parametrize("name", [GPT2, SMOL])
def test_few_shot_scores_equal_a_plain_forward_pass(pretrained, name, monkeypatch):
    model, tokenizer = pretrained(name)
    exact = deepcopy(model).double()
    short = sorted(TREES.texts(), key=len)
    shots, tests = short[:2], short[2:9:3]  # of unequal lengths, in two batches
    prompt = len(tokenizer(prompt_text(shots)).input_ids)
    wholes = [tokenizer(f"{prompt_text(shots)}{test} .").input_ids for test in tests]
    expected = [token_bits(exact, ids)[prompt - 1 :] for ids in wholes]
    expected_nats = [math.log(2) * bits.sum().item() for bits in expected]
    with torch.no_grad():
        largest_logit = model(torch.tensor([wholes[-1]])).logits.abs().max().item()
    # A token's cost is the difference of two numbers of that size. Each is a sum over the model's
    # width, in which float32's rounding errors add up like a random walk.
    token_error = 2 * largest_logit * torch.finfo(torch.float32).eps * model.config.hidden_size**0.5
    float32_error = token_error * max(map(len, expected)) ** 0.5

    for is_packed in (True, False):
        if not is_packed:
            monkeypatch.setattr("hf_synlm.models.neural.prefixes.PACKABLE", ())
        for scorer, tolerance in ((exact, 1e-4), (model, float32_error)):
            nats, count = fewshot_nats(scorer, tokenizer, shots, tests, batch_size=2)
            assert list(nats) == pytest.approx(expected_nats, abs=tolerance)
            assert count == sum(map(len, expected))


@pytest.mark.parametrize("model_type", ["mamba", "falcon_mamba", "jamba"])
def test_few_shot_scores_of_a_model_with_a_state_equal_a_plain_pass(model_type, checkpoints):
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(checkpoints("gpt2"))
    sizes = {
        "hidden_size": 16,
        "num_hidden_layers": 2,
        "vocab_size": len(tokenizer),
        "initializer_range": 0.5,
    }
    if model_type == "jamba":
        sizes |= {
            "attn_layer_period": 2,
            "attn_layer_offset": 1,
            "num_experts": 1,
            "intermediate_size": 8,
        }
        sizes |= {"num_attention_heads": 2, "num_key_value_heads": 2, "use_mamba_kernels": False}
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **sizes)).eval()
    shots, tests = ["ba da"], ["da ba ba", "ba"]
    prompt = len(tokenizer(prompt_text(shots).rstrip()).input_ids)
    expected = [
        token_bits(model, tokenizer(f"{prompt_text(shots)}{test} .").input_ids)[prompt - 1 :]
        for test in tests
    ]
    found = fewshot_nats(model, tokenizer, shots, tests)[0]
    assert list(found) == pytest.approx(
        [math.log(2) * bits.sum().item() for bits in expected], abs=1e-3
    )


def test_a_prompt_that_does_not_fit_is_refused_with_the_shots_that_would(pretrained):
    model, tokenizer = pretrained(GPT2)
    shots = TREES.texts() * 3
    with pytest.raises(
        InputError, match=r"has 1024 positions; at most \d+ shots would fit"
    ) as refused:
        fewshot_nats(model, tokenizer, shots, ["a b"])
    most = int(str(refused.value).split()[-4])
    lengths = [
        len(tokenizer(prompt_text(shots[:count]) + "a b .").input_ids) for count in (most, most + 1)
    ]
    assert lengths[0] <= 1024 < lengths[1]


def test_the_few_shot_row(pretrained, synlm, tmp_path):
    pretrained(GPT2)
    flags = [
        "--sentences",
        100,
        "--folds",
        0,
        "--orders",
        "LLLLLL",
        "--set",
        "fewshot={shots: 2, sentences: 3, prompts: 1}",
    ]
    synlm("wordorder", "--out", tmp_path, "--models", f"fewshot:{GPT2}", "--jobs", 1, *flags)
    runs = load_run(tmp_path)["perplexities"]
    assert list(runs.test_sentences) == [3, 3]
    assert (runs.oracle_distance > 5).all()


def test_accents_match_however_they_are_composed(surprisal, write):
    assert surprisal("cafe\u0301\n", "--grammar", write("g.gr", "1 ROOT caf\u00e9\n"))[1] == [0, 0]


def test_a_pretrained_model_sees_a_trees_brackets(pretrained):
    model = pretrained(GPT2)
    tree = hf_synlm.surprisal(["(S (NP (-LRB- -LRB-) (N cats) (-RRB- -RRB-)) (`` ``))"], model)
    assert list(tree.token[:3]) == ["-LRB-", "cats", "-RRB-"]
    assert tree.surprisal.sum() == pytest.approx(
        hf_synlm.surprisal(['(cats) "'], model).surprisal.sum()
    )
    plain = hf_synlm.surprisal(["The cat"], model, word_ends=False, start_token=False).surprisal
    assert math.isnan(plain[0])
    assert list(plain[1:]) == pytest.approx(
        token_bits(model[0], [464, 3797, 50256]).tolist(), abs=1e-3
    )


def test_few_shot_words_sum_to_their_sentences(pretrained):
    model, tokenizer = pretrained(GPT2)
    shots, tests = ["blick wug"], ["wug blicket dax", "wug"]
    texts = Texts([Text.of_cells([test]) for test in tests])
    scores = FewShotModel("", model, tokenizer, [shots]).score(texts)
    nats = scores.sum_spans(texts.words, scores.nats)
    assert [nats[:4].sum(), nats[4:].sum()] == pytest.approx(
        fewshot_nats(model, tokenizer, shots, tests)[0], abs=1e-4
    )
    assert nats[0] == pytest.approx(nats[4], abs=1e-4)
    spaced = [
        index
        for token, index in tokenizer.get_vocab().items()
        if token[0] in "ĠĊĉ" or index == 50256
    ]
    with torch.no_grad():
        after = (
            model(tokenizer(prompt_text(shots) + "wug", return_tensors="pt").input_ids)
            .logits[0, -1]
            .softmax(-1)
        )
    assert nats[5] == pytest.approx(
        -math.log(after[tokenizer(" .").input_ids[0]] / after[spaced].sum()), abs=1e-3
    )


def test_an_action_model_searches_text_and_labels_guided_scores(checkpoints):
    model, trees = checkpoints("srn-td"), TREES.first(2)
    gold = hf_synlm.surprisal(bracketed(trees), model, by="sentence")
    beam = {"beam_size": 2, "word_beam_size": 1, "by": "sentence"}
    with pytest.warns(InputWarning, match="look ahead"):
        guided = hf_synlm.surprisal(trees.texts(), model, guide=bracketed(trees), **beam)
    plain = hf_synlm.surprisal(trees.texts(), model, **beam)
    assert list(guided.looks_ahead) == [1, 1]
    assert "looks_ahead" not in plain
    assert (guided.surprisal <= gold.surprisal.clip(upper=plain.surprisal) + 1e-3).all()
    with pytest.raises(InputError, match="--guide is for"):
        hf_synlm.surprisal(["a"], checkpoints("3gram"), guide="wordorder")
