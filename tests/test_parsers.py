"""Parsers for real text: any size of vocabulary, a pretrained tokenizer, and bracket F1."""

from collections import Counter

import pytest
import torch
from nltk import Tree
from tokenizers import ByteLevelBPETokenizer, SentencePieceBPETokenizer, Tokenizer, models
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

import hf_synlm
from hf_synlm import InputError

pytestmark = [
    pytest.mark.filterwarnings("ignore::hf_synlm.InputWarning"),
    pytest.mark.usefixtures("short_checks"),
]
NOUNS = ["owl", "café", "baker", "thinker", "barns"]
TREES = [
    # The first is held out, and is unlike those that are trained on.
    "(S (NP The baker) (VP sees) (NP the thinker) .)",
    *(
        f"(S (NP The {first}) (VP sees (NP the {second})) .)"
        for first in NOUNS
        for second in NOUNS[:3]
    ),
    *(f"(S (NP The {noun}) (VP sleeps (PRN -LRB- here -RRB-)) .)" for noun in NOUNS),
    "(S (NP The heron) (VP sleeps) .)",
]
OTHER_TEXT = [
    'The bakers think (in the café) of "thinking" owls; he sees her sleeping in barns.',
    "RB-L xyz",
] * 3
SMALL = {"rnng": {"hidden_size": 16}, "tg": {"hidden_size": 16, "intermediate_size": 16}}


def train(folder, model_type, **options):
    trees = folder.with_suffix(".trees")
    trees.write_text("\n".join(TREES), encoding="utf-8")
    overrides = SMALL.get(model_type.partition("-")[0])
    defaults = {"max_steps": 40, "learning_rate": 0.03, "warmup_steps": 0}
    defaults |= {"do_eval": True, "tags": False}
    return hf_synlm.train(
        model_type=model_type,
        config_overrides=overrides,
        train_file=trees,
        validation_split_percentage=15,
        do_train=True,
        output_dir=folder,
        per_device_train_batch_size=6,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
        **defaults | options,
    )


def saved_tokenizer(kind, folder):
    """A small tokenizer like GPT-2's or LLaMA's, learnt from another text."""
    tokenizer = kind()
    tokenizer.train_from_iterator(
        OTHER_TEXT, vocab_size=400, special_tokens=["<unk>"], show_progress=False
    )
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(tokenizer.to_str()), eos_token="<unk>"
    )
    wrapped.save_pretrained(folder)
    return wrapped


def pieces(tokenizer, word):
    texts = (piece.strip("␣▁Ġ") for piece in tokenizer.tokenize(word))
    return [text for text in texts if text]


def brackets(text):
    tree = Tree.fromstring(text)
    for place, leaf in enumerate(tree.treepositions("leaves")):
        tree[leaf] = place
    phrases = tree.subtrees(lambda phrase: phrase.label() != "ROOT")
    return Counter((phrase.label(), phrase.leaves()[0], phrase.leaves()[-1]) for phrase in phrases)


@pytest.mark.parametrize(
    ("model_type", "kind"),
    [("rnng-lc", ByteLevelBPETokenizer), ("tg-td", SentencePieceBPETokenizer)],
)
def test_a_parser_with_pretrained_pieces_scores_parses_and_generates(tmp_path, model_type, kind):
    theirs, folder = saved_tokenizer(kind, tmp_path / "theirs"), tmp_path / "parser"
    results = train(folder, model_type, tokenizer_name=tmp_path / "theirs", training="paper")
    ours = AutoTokenizer.from_pretrained(folder)
    for word in ("thinking", "bakers", "heron", "sleeps", "The"):
        assert pieces(ours, word) == pieces(theirs, " " + word)

    narrow = {"model": folder, "beam_size": 10, "word_beam_size": 5}
    table = hf_synlm.surprisal(
        ["The café sleeps (here).", "The thinking owls sleep."], by="token", **narrow
    )
    assert table.surprisal.between(0, 100).all()
    typed = "The café sleeps -LRB- here -RRB- . </s> The thinking owls sleep . </s>"
    expected = [token for token in ours.tokenize(typed) if token != "</s>"]
    assert [token for token in table.token if token != "</s>"] == expected

    held_out = TREES[: results["parsed_samples"]]
    best = hf_synlm.parse(
        [Tree.fromstring(tree).leaves() for tree in held_out], folder, word_beam_size=10
    )
    pairs = [(brackets(gold), brackets(found)) for gold, found in zip(held_out, best, strict=True)]
    f1 = 200 * sum((a & b).total() for a, b in pairs) / sum(a.total() + b.total() for a, b in pairs)
    assert (len(held_out), results["bracket_f1"]) == (3, pytest.approx(f1))
    assert 50 < f1 < 100
    card = (folder / "README.md").read_text(encoding="utf-8")
    assert "labelled brackets of the first 3 sentences" in card

    torch.manual_seed(1)
    sampled = AutoModelForCausalLM.from_pretrained(folder).sample(ours, count=5, max_tokens=100)
    words = {word for tree in sampled for word in Tree.fromstring(tree).leaves()}
    assert "The" in words
    assert not {"␣", "▁"} & set("".join(words))


@pytest.mark.parametrize("model_type", ["rnng-td", "3gram-lc"])
def test_gpt2s_pieces_are_kept_and_the_saved_tokenizer_reads_actions(
    tiny_pretrained, tmp_path, model_type
):
    name = "distilbert/distilgpt2"
    _, theirs = tiny_pretrained(name)
    train(tmp_path / "m", model_type, tokenizer_name=name, max_steps=1, do_eval=False)
    ours = AutoTokenizer.from_pretrained(tmp_path / "m")
    for word in ["unbelievably", "Pickwick", "n't", "1,000", "U.S.", "REDUCED", "baker"]:
        assert pieces(ours, word) == pieces(theirs, " " + word)
    actions = "NT(S) NT(NP) The naïve café" if model_type == "rnng-td" else "The naïve café"
    assert ours.decode(ours(actions).input_ids, skip_special_tokens=True) == actions
    assert ours.tokenize(actions)[-3:] == ["␣naïve", "▁", "␣café▁"]


def test_a_tokenizer_that_marks_no_spaces_is_refused(tmp_path):
    word_pieces = Tokenizer(models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2}, unk_token="[UNK]"))
    PreTrainedTokenizerFast(tokenizer_object=word_pieces).save_pretrained(tmp_path / "bert")
    with pytest.raises(InputError, match="no BPE that marks the space"):
        train(tmp_path / "m", "rnng-td", tokenizer_name=tmp_path / "bert")


def test_the_vocabulary_has_the_size_that_is_asked_for(tmp_path):
    results = train(tmp_path / "bpe", "rnng-td", vocab_size=40, max_steps=1, max_parsed_samples=0)
    assert AutoModelForCausalLM.from_pretrained(tmp_path / "bpe").config.num_subwords == 40
    assert "bracket_f1" not in results
    train(tmp_path / "word", "2gram", tokenizer_type="word", vocab_size=8, do_eval=False)
    words = AutoTokenizer.from_pretrained(tmp_path / "word").tokenize("The heron sees the owl .")
    assert words == ["The▁", "<unk>", "sees▁", "the▁", "<unk>", ".▁"]
