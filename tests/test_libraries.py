"""Pretrained models, adapters and the Hub are treated as their libraries mean them."""

import json
import re
import shutil
from copy import deepcopy
from pathlib import Path

import datasets
import numpy as np
import peft
import pytest
import torch
from huggingface_hub import ModelCard
from test_loading import publish as publish
from test_loading import saved, small_gpt2
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast
from treebanks import owls

from hf_synlm import InputError, Method, load_model, run_study
from hf_synlm.arrays import Sequences
from hf_synlm.models import user_models
from hf_synlm.models.configs import fields_named, make_config, position_limit
from hf_synlm.models.neural import head_slices
from hf_synlm.models.neural.prefixes import shared_costs
from hf_synlm.reporting.page import Page
from hf_synlm.studies.folder import RunFolder

WORDS = ["▁a", "▁b", "▁c", "č", "Ġ", "<unk>"]
SMALL = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.5,
}
OF_LLAMAS_KIND = {"num_key_value_heads": 2, "head_dim": 8}
PLAIN = Method(word_ends=False, ends=False)


def tokenizer_with(*special, adds=None, **roles):
    vocabulary = {token: index for index, token in enumerate([*special, *WORDS])}
    backend = Tokenizer(models.WordLevel(vocabulary, "<unk>"))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.add_special_tokens(list(special))
    if adds:
        start = [(adds, vocabulary[adds])]
        backend.post_processor = processors.TemplateProcessing(f"{adds} $A", special_tokens=start)
    return PreTrainedTokenizerFast(tokenizer_object=backend, **roles)


def model_of(model_type, vocab_size=12, **fields):
    torch.manual_seed(0)
    ids = {"bos_token_id": 0, "eos_token_id": 0, "pad_token_id": 1}
    config = AutoConfig.for_model(model_type, vocab_size=vocab_size, **ids | SMALL | fields)
    return AutoModelForCausalLM.from_config(config).eval()


@torch.no_grad()
def plain_nats(model, ids):
    """The cost of each token but the first, by one plain forward pass."""
    logits = model(input_ids=torch.tensor([ids[:-1]])).logits[0]
    return -logits.log_softmax(-1)[range(len(ids) - 1), ids[1:]].numpy()


@pytest.mark.parametrize(
    ("special", "roles", "start"),
    [
        (["<|endoftext|>", "<|im_start|>"], {"bos_token": "<|im_start|>"}, "<|endoftext|>"),
        (["<|im_end|>", "<|endoftext|>"], {"eos_token": "<|im_end|>"}, "<|endoftext|>"),
        (["[T]", "<bos>"], {"bos_token": "[T]", "chat_template": "[T]{{ text }}"}, "<bos>"),
        (["<|endoftext|>", "<s>"], {"bos_token": "<s>", "chat_template": "<s>{{ text }}"}, "<s>"),
        (["<|endoftext|>", "[B]"], {"bos_token": "[B]"}, "[B]"),
    ],
    ids=["SmolLM", "Qwen", "marker in the template", "start in the template", "no chat model"],
)
def test_a_text_starts_with_the_token_that_began_a_document(special, roles, start):
    model, tokenizer = model_of("gpt2"), tokenizer_with(*special, **roles)
    ids = tokenizer.convert_tokens_to_ids([start, "▁a", "▁b"])
    found = load_model((model, tokenizer)).score(["a b"], PLAIN).nats[:2]
    assert found == pytest.approx(plain_nats(model, ids), rel=1e-5)


def test_a_start_that_cannot_be_told_is_asked_for():
    model = model_of("gpt2")
    tokenizer = tokenizer_with("<|im_start|>", "[DOC]", bos_token="<|im_start|>")
    opened = load_model((model, tokenizer))
    with pytest.raises(InputError, match=r"give that one as --start-with TOKEN.*\[DOC\]"):
        opened.score(["a"])
    with pytest.raises(InputError, match="has no such token"):
        opened.score(["a"], Method(start_with="[doc]"))
    found = opened.score(["a"], Method(start_with="[DOC]", word_ends=False)).nats[0]
    assert found == pytest.approx(plain_nats(model, [1, 2])[0], rel=1e-5)


@pytest.mark.parametrize(
    "command",
    [
        "surprisal text.txt",
        "suite pairs.csv",
        "reading times.csv --response rt --column word --group text --position zone --out run "
        "--frequency freq --spillover 0 --jobs 1",
    ],
    ids=lambda command: command.split()[0],
)
def test_every_command_that_scores_takes_the_start_token(
    command, synlm, write, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Page, "html", lambda page: "a report without its slow figures")
    write("text.txt", "a b")
    write("pairs.csv", "good,bad\na b,b a\n")
    shutil.copy(Path(__file__).parent / "samples/format3/reading/times.csv", ".")
    model_of("gpt2").save_pretrained("chat")
    tokenizer_with("<|im_start|>", "[DOC]", bos_token="<|im_start|>").save_pretrained("chat")
    assert "--start-with TOKEN" in synlm.refuses(*command.split(), "--model", "chat")
    assert synlm(*command.split(), "--model", "chat", "--start-with", "[DOC]")


def test_only_a_byte_level_vocabulary_spells_white_space_as_letters(tiny_pretrained):
    tokenizer = tokenizer_with("<s>", bos_token="<s>")
    starts = load_model((model_of("gpt2"), tokenizer)).word_starts
    assert tokenizer.convert_ids_to_tokens(np.flatnonzero(starts).tolist()) == ["▁a", "▁b", "▁c"]
    model, in_bytes = tiny_pretrained("distilbert/distilgpt2")
    starts = load_model((model, in_bytes)).word_starts
    assert starts[in_bytes.convert_tokens_to_ids(["Ġa", "Ċ", "ĉ", "č"])].all()


@pytest.mark.parametrize("adds", ["<s>", None])
def test_later_windows_have_the_start_token_if_the_tokenizer_always_adds_it(adds):
    model = model_of("gpt2", n_positions=8)
    tokenizer = tokenizer_with("<s>", adds=adds, bos_token="<s>")
    text = "a b c c b a a c b b a c"
    ids = [0, *tokenizer(text, add_special_tokens=False).input_ids]
    second = [0, *ids[5:]] if adds else ids[4:]
    expected = [*plain_nats(model, ids[:9]), *plain_nats(model, second)[4:]]
    found = load_model((model, tokenizer)).score([text], PLAIN).nats[:-1]
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("model_type", "fields"),
    [
        ("qwen2", OF_LLAMAS_KIND),
        ("gemma2", OF_LLAMAS_KIND | {"final_logit_softcapping": 1.5}),
        ("cohere", OF_LLAMAS_KIND | {"logit_scale": 3.0}),
        ("roberta", {"is_decoder": True}),
    ],
)
def test_the_head_is_applied_in_slices_with_what_the_model_does_after_it(
    model_type, fields, monkeypatch
):
    model = model_of(model_type, **fields)
    rows = [[2 + place * step % 10 for place in range(size)] for size, step in ((30, 3), (17, 7))]
    expected = [cost for row in rows for cost in (0, *plain_nats(model, row))]
    monkeypatch.setattr(head_slices, "LOGITS_AT_ONCE", 5 * 12)
    sizes = []
    head = model.get_output_embeddings()
    head.register_forward_hook(lambda module, states, logits: sizes.append(logits.numel()))
    assert shared_costs(model, Sequences.of(rows)).nats == pytest.approx(expected, rel=1e-4)
    assert max(sizes) == 5 * 12


@pytest.mark.parametrize(
    ("model_type", "fields", "limit"),
    [
        ("mpt", {"max_seq_len": 16}, 16),
        ("roberta", {"is_decoder": True, "max_position_embeddings": 18}, 16),
        ("xlm-roberta", {"is_decoder": True, "max_position_embeddings": 16, "pad_token_id": 0}, 15),
        ("bert", {"is_decoder": True, "max_position_embeddings": 16}, 16),
    ],
)
def test_a_long_text_is_read_within_the_models_true_limit(model_type, fields, limit):
    model = model_of(model_type, **fields)
    ids = [2 + place * 3 % 10 for place in range(50)]
    assert position_limit(model.config) == limit
    with pytest.raises((RuntimeError, IndexError)):
        plain_nats(model, ids[: limit + 2])
    found = shared_costs(model, Sequences.of([ids])).nats
    assert found[1 : limit + 1] == pytest.approx(plain_nats(model, ids[: limit + 1]), rel=1e-4)
    assert (found[1:] > 0).all()


@pytest.fixture
def base(tmp_path):
    model_of("llama", **OF_LLAMAS_KIND).save_pretrained(tmp_path / "base")
    tokenizer_with("<s>", bos_token="<s>").save_pretrained(tmp_path / "base")
    return AutoModelForCausalLM.from_pretrained(tmp_path / "base")


@pytest.mark.parametrize(
    "config",
    [
        peft.LoraConfig(init_lora_weights=False, task_type="CAUSAL_LM"),
        peft.LoraConfig(init_lora_weights=False, use_dora=True),
        peft.IA3Config(init_ia3_weights=False, task_type="CAUSAL_LM"),
    ],
    ids=["LoRA", "DoRA", "IA3"],
)
def test_an_adapters_folder_scores_as_peft_runs_it(config, base, tmp_path):
    ids = [0, 1, 2, 3]
    without = plain_nats(base, ids)
    adapted = peft.get_peft_model(base, deepcopy(config)).eval()
    adapted.save_pretrained(tmp_path / "adapter")
    found = load_model(tmp_path / "adapter").score(["a b c"], PLAIN).nats[:3]
    assert found == pytest.approx(plain_nats(adapted, ids), rel=1e-4)
    assert found != pytest.approx(without, rel=1e-3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"base_model_name_or_path": "./gone"}, "base of .*gone: there is no such folder"),
        ({"target_modules": ["q_proj", "k_proj"]}, "missing adapter keys"),
        ({"megatron_config": {"a": 1}, "megatron_core": "this"}, "adapter for Megatron"),
    ],
)
def test_an_adapter_that_cannot_be_applied_is_refused(change, cause, base, tmp_path):
    peft.get_peft_model(base, peft.LoraConfig()).save_pretrained(tmp_path / "adapter")
    file = tmp_path / "adapter/adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(InputError, match=cause):
        load_model(tmp_path / "adapter")


@pytest.mark.parametrize("kind", [peft.PromptTuningConfig, peft.PrefixTuningConfig])
def test_a_model_with_virtual_tokens_is_refused(kind, base, tmp_path):
    tuned = peft.get_peft_model(base, kind(task_type="CAUSAL_LM", num_virtual_tokens=3))
    tuned.save_pretrained(tmp_path / "adapter")
    for model in (tmp_path / "adapter", (tuned, tokenizer_with("<s>"))):
        with pytest.raises(InputError, match="puts virtual tokens in front"):
            load_model(model)


def test_logits_that_are_not_as_long_as_the_input_are_refused(base):
    base.lm_head.register_forward_hook(lambda module, states, logits: logits.repeat(1, 2, 1))
    with pytest.raises(InputError, match="24 rows of logits for 12 tokens"):
        load_model((base, tokenizer_with("<s>")))


PLUGIN = """
import hf_synlm, torch, transformers

class MyConfig(transformers.PreTrainedConfig):
    model_type = "my_bigram"
    vocab_size: int = 512

class MyBigram(transformers.PreTrainedModel):
    config_class = MyConfig

    def __init__(self, config):
        super().__init__(config)
        self.table = torch.nn.Embedding(config.vocab_size, config.vocab_size)
        self.post_init()

    def forward(self, input_ids, **unused):
        return transformers.modeling_outputs.CausalLMOutput(logits=self.table(input_ids))

class SharperGPT2(transformers.GPT2LMHeadModel):
    def forward(self, input_ids, **unused):
        logits = super().forward(input_ids).logits
        return transformers.modeling_outputs.CausalLMOutput(logits=9 * logits)

hf_synlm.register_model("bigram", MyBigram)
hf_synlm.register_model("sharper", SharperGPT2, config={"n_embd": 4, "n_layer": 1, "n_head": 1})
"""


@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
@pytest.mark.parametrize("name", ["bigram", "sharper"])
@pytest.mark.usefixtures("short_checks")
def test_a_plugins_checkpoint_opens_given_the_plugin(name, synlm, write, tmp_path, monkeypatch):
    plugin = write("mine.py", PLUGIN)
    small = {"grammar": "sixorders", "orders": "SOV", "folds": 0, "sentences": 30, "jobs": 1}
    training = {"epochs": 1, "whole_sentences": True, "save_models": True}
    run = run_study("wordorder", tmp_path / "run", models=name, plugins=plugin, **small, **training)
    folder = tmp_path / f"run/models/{name}/fold0/SOV"
    sentences = synlm("sample", "--grammar", "sixorders", "--order", "SOV", "-n", 27).splitlines()
    test_set = write("test.txt", "\n".join(sentences[24:]))
    user_models.USER_CLASSES.clear()
    scoring = ["surprisal", test_set, "--model", folder, "--by", "sentence"]
    assert "add --plugins FILE" in synlm.refuses(*scoring)

    header, *rows = (row.split("\t") for row in synlm(*scoring, "--plugins", plugin).splitlines())
    bits = sum(float(row[header.index("surprisal")]) for row in rows)
    words = len(test_set.read_text().split())
    assert bits / words == pytest.approx(run["perplexities"].bits_per_word[0], rel=1e-3)
    user_models.USER_CLASSES.clear()
    pairs = write("pairs.csv", f"good,bad\n{sentences[0]},{sentences[1]}\n")
    assert "pairs" in synlm("suite", pairs, "--model", folder, "--plugins", plugin)
    monkeypatch.chdir(folder)
    [snippet] = re.findall(r"```python\n(.*?)```", Path("README.md").read_text(), re.DOTALL)
    exec(snippet, {})


@pytest.mark.parametrize("name", ["my corpus.txt", "корпус.txt", "a+b (1).txt", "plain-1.txt"])
def test_a_card_names_its_data_as_the_hub_demands(name, synlm, write, tmp_path):
    text = write(name, "a b\nb a\na a\n")
    flags = ["--model_type", "2gram", "--do_train", "--do_eval", "--output_dir", tmp_path / "out"]
    synlm("train", "--train_file", text, *flags)
    result = ModelCard.load(tmp_path / "out/README.md").data.eval_results[0]
    assert re.fullmatch(r"(?:[\w-]+/)?[\w.-]+", result.dataset_type, re.ASCII)
    assert result.dataset_name == name


def test_an_export_loads_whatever_its_orderings_are_called(synlm, write, datasets_cache):
    saved_as = {"my order [v2]": "my order _v2_", "a*": "a_", "why?": "why_", "a b+c": "a b+c"}
    flags = ["export", "wordorder", "--treebank", write("bank.conllu", owls(40)), "--out", "hub"]
    for name in saved_as:
        shutil.copy(Path(__file__).parent / "samples/format3/languages/mine.csv", f"{name}.csv")
        flags += ["--ordering", f"{name}.csv"]
    assert "my order [v2] is saved as my order _v2_" in synlm.run(*flags).err
    for name in saved_as.values():
        assert len(datasets.load_dataset("hub", name)["train"]) == 20
    shutil.copy("a*.csv", "a?.csv")
    assert "would both be saved as a_" in synlm.refuses(*flags, "--ordering", "a?.csv")


@pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning")
def test_a_few_shot_row_records_its_commit_and_keeps_to_it(publish, tmp_path):
    name, commit, out = "fewshot:lab/model@main", "1" * 40, tmp_path / "run"
    publish(saved(small_gpt2(), tmp_path / "gpt2"), "main", commit)
    small = {"grammar": "sixorders", "folds": 0, "sentences": 10, "jobs": 1, "models": name}
    run_study("wordorder", out, orders="SOV", fewshot={"shots": 1}, **small)
    assert RunFolder(out).description["model_settings"][name]["commit"] == commit
    with pytest.MonkeyPatch.context() as patch:
        moved = {"main": "f" * 40, commit: commit}
        patch.setattr("hf_synlm.models.hub_names._commit_of", lambda _, asked, *rest: moved[asked])
        run_study("wordorder", out, orders="SVO", **small)
    assert RunFolder(out).description["model_settings"][name]["commit"] == commit


def test_a_config_keeps_a_head_size_that_only_its_model_knows_of(tmp_path):
    sizes = SMALL | {"num_key_value_heads": 2, "head_dim": 32, "vocab_size": 9}
    AutoConfig.for_model("qwen2", **sizes).save_pretrained(tmp_path)
    model = AutoModelForCausalLM.from_config(make_config(fields_named(str(tmp_path))))
    assert model.model.layers[0].self_attn.q_proj.out_features == 2 * 32
    with pytest.raises(InputError, match="has no field 'head_dim'"):
        make_config({"model_type": "gpt_neox", "head_dim": 32})  # only its positions would use it
