import csv
import io
import math
from copy import deepcopy

import pytest
import torch
from test_loading import saved, small_gpt2
from tokenizers import processors
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import hf_synlm
from hf_synlm import InputError, InputWarning, load_grammar, load_run
from hf_synlm.data.texts import Text, Texts
from hf_synlm.models.language_model import Method
from hf_synlm.models.loading import load_checkpoint
from hf_synlm.models.pretrained.fewshot import FewShotModel, prompt_text
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.sampling import sample_trees
from hf_synlm.trees.treebank import bracketed

GPT2, SMOL = "distilbert/distilgpt2", "HuggingFaceTB/SmolLM2-135M"
TREES = sample_trees(load_grammar(), 30).simplified()


@pytest.fixture
def surprisal(synlm, write):
    def rows(text, *flags):
        printed = synlm("surprisal", write("input.txt", text), *flags)
        header, *body = csv.reader(io.StringIO(printed), delimiter="\t")
        assert header == ["sentence_id", "token_id", "token", "surprisal"]
        return [row[2] for row in body], [float(row[3]) for row in body]

    return rows


def fewshot_nats(model, tokenizer, shots, tests, batch_size=16):
    method = Method(batch_size=batch_size, word_ends=False)
    scores = FewShotModel("", model, tokenizer, [shots]).score(tests, method)
    return scores.sentence_nats, len(scores.nats) - len(tests)


@torch.no_grad()
def token_bits(model, ids):
    ids = torch.tensor(ids)
    log_probabilities = model(ids[None]).logits[0, :-1].log_softmax(-1)
    return -log_probabilities.gather(1, ids[1:, None])[:, 0] / math.log(2)


@torch.no_grad()
def next_probabilities(model, ids):
    return model(torch.tensor([ids])).logits[0, -1].softmax(-1)


def word_starts(tokenizer):
    """The ids of a byte-level vocabulary which show that the word before them has ended."""
    spaced = [index for token, index in tokenizer.get_vocab().items() if token[0] in "ĠĊĉč"]
    return [*spaced, tokenizer.eos_token_id]


def plain_fewshot_bits(model, tokenizer, prompt, tests):
    """The bits of each test sentence's tokens, by one plain forward pass a sentence.

    The `prompt` comes without its last line break if the tokenizer gives that no token of its own.
    """
    given = len(tokenizer(prompt).input_ids)
    wholes = [tokenizer(f"{prompt.rstrip()}\n{test} .").input_ids for test in tests]
    return [token_bits(model, ids)[given - 1 :] for ids in wholes]


def total_nats(bits_by_sentence):
    return [math.log(2) * bits.sum().item() for bits in bits_by_sentence]


@pytest.mark.parametrize("name", ["3gram", "transformer", "lstm", "gpt2", "srn-td", "4gram-lc"])
def test_a_saved_models_words_sum_to_the_sentences_cost(checkpoints, surprisal, name):
    model, tokenizer, encoding = load_checkpoint(str(checkpoints(name)))
    trees = TREES.first(3)
    lines = trees.texts() if encoding.strategy == "words" else bracketed(trees)
    words, bits = surprisal("\n".join(lines), "--model", checkpoints(name))
    assert words == [word for sentence in trees.word_lists() for word in [*sentence, "</s>"]]
    texts = action_texts(trees, encoding.strategy)
    expected = [token_bits(model, [*ids, 3]) for ids in tokenizer(texts).input_ids]
    assert sum(bits) == pytest.approx(sum(map(sum, expected)).item(), rel=1e-5)
    ends_a_word = [token.endswith("▁") for token in tokenizer.tokenize(texts[0])]
    first_word = ends_a_word.index(True) + 1
    assert bits[0] == pytest.approx(expected[0][:first_word].sum().item(), rel=1e-5)
    _, one_by_one = surprisal("\n".join(lines), "--model", checkpoints(name), "--batch-size", 1)
    assert one_by_one == pytest.approx(bits, abs=1e-4)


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
def test_the_first_word_is_scored(surprisal, tmp_path, adds_start):
    model, tokenizer = pair = small_gpt2()
    the, end = tokenizer.convert_tokens_to_ids(["The", "<|endoftext|>"])
    if adds_start:
        tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
            single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", end)]
        )
    assert (tokenizer("The").input_ids[0] == end) == adds_start
    _, bits = surprisal("The\nZebra\n", "--model", saved(pair, tmp_path / "model"))
    assert min(bits[0], bits[2], abs(bits[0] - bits[2])) > 0.1
    assert sum(bits[:2]) == pytest.approx(token_bits(model, [end, the, end]).sum().item(), abs=1e-3)


def test_a_words_score_accounts_for_the_boundary_after_it(surprisal, tmp_path):
    model, tokenizer = pair = small_gpt2()
    folder = saved(pair, tmp_path / "model")

    def whole_words(text):
        """The bits of the text, and of its last word ending there."""
        ids = [tokenizer.eos_token_id, *tokenizer(text).input_ids]
        ending = next_probabilities(model, ids)[word_starts(tokenizer)].sum()
        return token_bits(model, ids).sum().item() - math.log2(ending)

    words, bits = surprisal("Banana is a word.\n Banana is a word.\n", "--model", folder)
    assert words == ["Banana", "is", "a", "word.", "</s>"] * 2
    assert bits[:5] == pytest.approx(bits[5:], abs=1e-4)
    assert bits[:2] == pytest.approx(
        [whole_words("Banana"), whole_words("Banana is") - whole_words("Banana")], abs=1e-3
    )
    words, bits = surprisal(" Banana is a word.", "--model", folder, "--prompt", "I said:")
    assert len(words) == 5
    assert bits[0] == pytest.approx(
        whole_words("I said: Banana") - whole_words("I said:"), abs=1e-3
    )


def random_model(model_type, tokenizer, **fields):
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "initializer_range": 0.5} | fields
    config = AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **sizes)
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize(
    ("name", "model_type", "fields"),
    [(GPT2, "gpt2", {}), (SMOL, "llama", {"num_key_value_heads": 2, "intermediate_size": 23})],
    ids=["GPT-2", "SmolLM2"],
)
def test_few_shot_scores_equal_a_plain_forward_pass(
    tiny_pretrained, name, model_type, fields, monkeypatch
):
    _, tokenizer = tiny_pretrained(name)
    model = random_model(model_type, tokenizer, num_attention_heads=4, **fields)
    exact = deepcopy(model).double()
    short = sorted(TREES.texts(), key=len)
    shots, tests = short[:2], short[2:9:3]  # of unequal lengths, in two batches
    expected = plain_fewshot_bits(exact, tokenizer, prompt_text(shots), tests)

    for is_packed in (True, False):
        if not is_packed:
            monkeypatch.setattr("hf_synlm.models.neural.prefixes.PACKABLE", ())
        for scorer in (exact, model):
            nats, count = fewshot_nats(scorer, tokenizer, shots, tests, batch_size=2)
            assert list(nats) == pytest.approx(total_nats(expected), abs=1e-4)
            assert count == sum(map(len, expected))


@pytest.mark.parametrize("model_type", ["mamba", "falcon_mamba", "jamba"])
def test_few_shot_scores_of_a_model_with_a_state_equal_a_plain_pass(model_type, checkpoints):
    tokenizer = AutoTokenizer.from_pretrained(checkpoints("gpt2"))
    fields = {}
    if model_type == "jamba":
        fields |= {"attn_layer_period": 2, "attn_layer_offset": 1}
        fields |= {"num_experts": 1, "intermediate_size": 8, "use_mamba_kernels": False}
        fields |= {"num_attention_heads": 2, "num_key_value_heads": 2}
    model = random_model(model_type, tokenizer, **fields)
    shots, tests = ["ba da"], ["da ba ba", "ba"]
    expected = plain_fewshot_bits(model, tokenizer, prompt_text(shots).rstrip(), tests)
    found, _ = fewshot_nats(model, tokenizer, shots, tests)
    assert list(found) == pytest.approx(total_nats(expected), abs=1e-3)


def test_a_prompt_that_does_not_fit_is_refused_with_the_shots_that_would(tiny_pretrained):
    model, tokenizer = tiny_pretrained(GPT2)
    shots = TREES.texts() * 3
    message = r"has 1024 positions; at most \d+ shots would fit"
    with pytest.raises(InputError, match=message) as refused:
        fewshot_nats(model, tokenizer, shots, ["a b"])
    most = int(str(refused.value).split()[-4])
    lengths = [
        len(tokenizer(prompt_text(shots[:count]) + "a b .").input_ids) for count in (most, most + 1)
    ]
    assert lengths[0] <= 1024 < lengths[1]


def test_the_few_shot_row(synlm, tmp_path):
    flags = ["--models", f"fewshot:{saved(small_gpt2(), tmp_path / 'model')}"]
    flags += ["--sentences", 100, "--folds", 0, "--orders", "LLLLLL", "--jobs", 1]
    flags += ["--set", "fewshot={shots: 2, sentences: 3, prompts: 1}"]
    synlm("wordorder", "--out", tmp_path / "run", *flags)
    runs = load_run(tmp_path / "run")["perplexities"]
    assert list(runs.test_sentences) == [3, 3]
    assert (runs.oracle_distance > 5).all()


def test_accents_match_however_they_are_composed(surprisal, write):
    assert surprisal("cafe\u0301\n", "--grammar", write("g.gr", "1 ROOT caf\u00e9\n"))[1] == [0, 0]


def test_a_pretrained_model_sees_a_trees_brackets(tiny_pretrained):
    model = tiny_pretrained(GPT2)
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
    after = next_probabilities(model, tokenizer(prompt_text(shots) + "wug").input_ids)
    full_stop = after[tokenizer(" .").input_ids[0]] / after[word_starts(tokenizer)].sum()
    assert nats[5] == pytest.approx(-math.log(full_stop), abs=1e-3)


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


def test_a_few_shot_model_reads_a_word_spelt_like_a_special_token_as_text(tiny_pretrained):
    model, tokenizer = tiny_pretrained("distilbert/distilgpt2")
    sentence = "the owl <|endoftext|> sleeps"
    scores = FewShotModel("", model, tokenizer, [["a b"]]).score([sentence])
    as_text = tokenizer(sentence + " .", split_special_tokens=True)["input_ids"]
    assert len(scores.nats) == len(as_text) + 1
    assert (scores.nats[:-1] > 0).all()
