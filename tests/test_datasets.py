import json
import runpy
import sys

import datasets
import pytest
from conftest import ROOT
from nltk import Tree

import hf_synlm
from hf_synlm import InputError, load_grammar
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Fold
from hf_synlm.data.subwords import END, train_subwords
from hf_synlm.trees.actions import action_texts
from hf_synlm.trees.forest import Forest

pytestmark = pytest.mark.usefixtures("datasets_cache")
TEXT_EXPORT = ["export", "memory", "--sentences", 10, "--format", "text"]


def load(order="LLLLLL", **options):
    return datasets.load_dataset("hf_synlm/wordorder", order, **{"sentences": 100} | options)


def test_the_default_dataset():
    dataset = datasets.load_dataset("hf_synlm/wordorder", "LLLLLL")
    assert dataset.num_rows == {"train": 16_000, "validation": 2_000, "test": 2_000}
    assert dataset["train"].column_names == ["text", "tree"]
    assert all(
        Tree.fromstring(row["tree"]).leaves() == row["text"].split() for row in dataset["test"]
    )
    assert len(datasets.get_dataset_config_names("hf_synlm/wordorder")) == 64
    assert len(datasets.get_dataset_config_names("hf_synlm/memory")) == 8


def test_a_fold_is_train_then_test_then_validation(synlm):
    dataset = load("LRRRRL", fold=2, comp="L", actions="lc", mem=4, seed=5)
    sample = ["sample", "-n", 300, "--order", "LRRRRL", "--comp", "L", "--seed", 5]
    forms = {"text": "", "actions": "--as lc", "memory": "--mem 4", "tree": "--as tree"}
    splits = [dataset[split] for split in ("train", "test", "validation")]
    for column, flags in forms.items():
        stream = synlm(*sample, *flags.split()).splitlines()
        assert [line for split in splits for line in split[column]] == stream[200:]


def test_comp_follows_the_vp_switch():
    default, left, right = (
        list(load("LRLLLL", comp=comp, split="train")["text"]) for comp in (None, "L", "R")
    )
    assert default == right != left


def test_streaming_slicing_and_the_public_loader_agree():
    rows = list(load(split="test"))
    assert list(load(split="test", streaming=True)) == rows
    assert list(load(split="test[2:5]")) == rows[2:5]
    public = hf_synlm.load_dataset("wordorder", "llllll", sentences=100, num_proc=2)
    assert list(public["test"]) == rows


def test_the_memory_dataset():
    dataset = datasets.load_dataset("hf_synlm/memory", "111", mem=4, sentences=50)
    assert dataset.num_rows == {"train": 50, "validation": 5, "test": 5}
    tokens = dataset["train"][0]["memory"].split()
    assert [token for token in tokens if token[0] != "["] == dataset["train"][0]["text"].split()
    places = [place for place, token in enumerate(tokens) if token.startswith("[B,")]
    assert places == list(range(4, 41, 4))


def test_length_generalisation():
    lengths = {
        split: [len(text.split()) for text in rows["text"]]
        for split, rows in load(max_train_length=6).items()
    }
    assert max(lengths["train"] + lengths["validation"]) <= 6 < min(lengths["test"])


def test_the_cache_follows_a_grammar_files_content(write):
    for word in ("old", "new"):
        assert load(None, grammar=str(write("g.gr", f"1 ROOT {word}")))["train"][0]["text"] == word


def test_another_grammar_has_its_own_orders():
    verbs = {rule.right[0].text for rule in load_grammar("sixorders").rules if "Verb" in rule.left}
    assert {text.split()[0] for text in load("VSO", grammar="sixorders")["train"]["text"]} <= verbs


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"order": "LLLLLX"}, "unknown order"), ({"order": None}, "name an order"),
     ({"action": "td"}, "unknown setting"),
     ({"actions": "xx"}, "actions"), ({"mem": 1}, "mem"), ({"comp": "X"}, "unknown comp"),
     ({"max_train_length": 1}, "leaves no"), ({"height": 3}, "height does not apply"),
     ({"data_files": "a.txt"}, "data_files does not apply"),
     ({"data_dir": "a"}, "unknown setting 'data_dir'"),
     ({"relations": "a.csv"}, "relations does not apply")],
)  # fmt: skip
def test_wrong_options_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        load(**options)


def test_a_rewritten_export_gives_the_new_rows(synlm, tmp_path):
    export = ["export", "wordorder", "--out", tmp_path / "hub", "--sentences", 100]
    for seed in (1, 2):
        synlm(*export, "--orders", "LLLLLL,RRRRRR", "--seed", seed)
        exported = datasets.load_dataset(str(tmp_path / "hub"), "RRRRRR")
        assert list(exported["test"]) == list(load("RRRRRR", seed=seed)["test"])
    synlm(*export, "--orders", "LLLLLL", "--format", "text", "--actions", "td")
    lines = (tmp_path / "hub/LLLLLL/train.txt").read_text().splitlines()
    assert lines == list(load(actions="td")["train"]["actions"])
    assert not list(tmp_path.glob("hub/*/*.parquet"))


def test_an_export_does_not_overwrite_other_files(synlm, write, tmp_path):
    readme = write("README.md", "mine")
    assert "README.md that no export wrote" in synlm.refuses(
        "export", "memory", "--out", tmp_path, "--sentences", 10
    )
    assert readme.read_text() == "mine"


def test_an_export_keeps_what_the_user_changed_and_what_a_failed_one_would_replace(
    synlm, write, tmp_path
):
    def files():
        return {path: path.read_bytes() for path in (tmp_path / "hub").rglob("*") if path.is_file()}

    export = [*TEXT_EXPORT, "--out", tmp_path / "hub", "--orders"]
    synlm(*export, "111,000")
    mine = [write("hub/111/test.txt", "corrected"), write("hub/111/train.csv", "notes")]
    before = files()
    assert "111/test.txt that no export wrote, or that was changed" in synlm.refuses(
        *export, "000,111", "--seed", 2
    )
    assert files() == before
    synlm(*export, "001")
    assert [path.read_text() for path in mine] == ["corrected", "notes"]
    assert {path.parent.name for path in files().keys() - mine} == {"hub", "001"}
    write("hub/export.json", '{"files": ["111/train.csv"]}')
    assert "not written by hf_synlm" in synlm.refuses(*export, "001")


def test_a_card_says_whose_grammar_it_was(synlm, write, tmp_path):
    def card(*flags):
        synlm(*TEXT_EXPORT, "--out", tmp_path / "hub", *flags)
        return (tmp_path / "hub/README.md").read_text()

    built_in, own = card("--orders", "111"), card("--grammar", write("mine.gr", "1 ROOT a b c"))
    for fact in ("perfect and binary", "its built-in grammar `memory`", "| height |", "Miyao"):
        assert fact in built_in
        assert fact not in own
    assert "from the grammar file `mine.gr`" in own
    assert "`tree`" not in own


def test_no_option_is_taken_and_then_ignored(synlm, write, tmp_path):
    export = ["export", "memory", "--out", tmp_path / "hub", "--sentences", 10]
    assert "height does not apply" in synlm.refuses(
        *export, "--grammar", write("a.gr", "1 ROOT a"), "--height", 3
    )
    assert "--pairs applies only" in synlm.refuses(*export, "--pairs", 3)
    assert "--tags does not apply" in synlm.refuses("sample", "--tags")
    assert "--tokens does not apply" in synlm.refuses("sample", "--tokens", "subwords")
    assert "--order" in synlm.refuses(
        "sample", "--treebank", write("a.mrg", "(S a b)"), "--order", "LLLLL"
    )
    low = hf_synlm.load_dataset("memory", "111", grammar="memory", height=2, sentences=10)
    usual = hf_synlm.load_dataset("memory", "111", sentences=10)
    assert len(low["test"][0]["text"].split()) < len(usual["test"][0]["text"].split())


def test_a_grammar_of_infinite_expected_length_is_sampled_up_to_a_length(synlm, write):
    grammar = write("a.pcfg", "S -> S S [0.6] | 'a' [0.4]")
    assert "infinite" in synlm.refuses("sample", "--grammar", grammar)
    lines = synlm("sample", "--grammar", grammar, "--max-length", 2, "-n", 2_000).splitlines()
    assert set(lines) == {"a", "a a"}
    assert lines.count("a") / 2_000 == pytest.approx(0.4 / (0.4 + 0.6 * 0.4**2), abs=0.03)


def pieces_of(subwords, words):
    return [[subwords.pieces[piece] for piece in row] for row in subwords.split(words)]


def test_sentencepiece_learns_from_long_lines_and_from_words_as_they_are_spelt():
    subwords = train_subwords("sentencepiece", Forest.flat([["ﬁnal", "ｶｷ"] * 1_000]))
    assert pieces_of(subwords, ("ﬁnal", "ｶｷ")) == [["ﬁnal▁"], ["ｶｷ▁"]]


def test_the_dataset_script_writes_every_config(tmp_path, monkeypatch):
    script, out = str(ROOT / "dataset_scripts/memory.py"), tmp_path / "hub"
    monkeypatch.setattr(sys, "argv", [script, "--out", str(out), "--sentences", "10"])
    with pytest.raises(SystemExit, match=r"^0$"):
        runpy.run_path(script, run_name="__main__")
    assert len(datasets.get_dataset_config_names(str(out))) == 8
    record = json.loads((out / "export.json").read_text())
    assert record["grammar_digest"] == load_grammar("memory").digest


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece", "word"])
@pytest.mark.parametrize("strategy", ["words", "bu"])
def test_the_saved_tokenizer_gives_the_studys_ids(kind, strategy, tmp_path):
    from transformers import AutoTokenizer

    fold = Fold(load_grammar(), sentences=500, tokenizer=kind)
    encoding, trees = fold.encoding(strategy), fold.trees("train").first(30)
    encoding.hf_tokenizer().save_pretrained(tmp_path / "tokenizer")
    tokenizer = AutoTokenizer.from_pretrained(tmp_path / "tokenizer")
    texts = action_texts(trees, strategy)
    ids = tokenizer(texts).input_ids
    assert ids == [[END, *row] for row in encoding.encode(trees)]
    assert tokenizer.batch_decode(ids, skip_special_tokens=True) == texts
    assert kind == "word" or len(encoding.subwords.pieces) == 512


def test_sentencepiece_splits_as_the_library_does():
    import io

    import sentencepiece

    fold, written = Fold(load_grammar(), sentences=2_000, tokenizer="sentencepiece"), io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(fold.trees("train").texts()), model_writer=written, model_type="bpe",
        vocab_size=512, treat_whitespace_as_suffix=True, pad_id=0, unk_id=1, bos_id=2, eos_id=3,
        minloglevel=2,
    )  # fmt: skip
    processor = sentencepiece.SentencePieceProcessor(model_proto=written.getvalue())
    words = fold.grammar.words
    assert pieces_of(fold.subwords, words) == processor.encode(list(words), out_type=str)


@pytest.mark.parametrize("kind", ["bpe", "sentencepiece", "word"])
def test_words_spelt_like_special_tokens_or_actions_get_ordinary_ids(kind):
    trees = Forest.flat([["REDUCE", "NT(S)", "</s>", "nan", "<script>", "<pad>"]] * 20)
    encoding = Encoding.covering(train_subwords(kind, trees), "rnng-td", trees)
    spelt = "".join(encoding.tokens[token] for token in encoding.encode(trees)[0][1:-1])
    assert spelt == "REDUCE▁NT(S)▁</s>▁nan▁<script>▁<pad>▁"
    assert all(
        END < token < len(encoding.subwords.pieces) for token in encoding.encode(trees)[0][1:-1]
    )


def test_a_dataset_has_its_citation_and_licence(datasets_cache):
    info = datasets.load_dataset("hf_synlm/wordorder", "LLLLLL", sentences=20, split="test").info
    assert "Kuribayashi" in info.citation and info.license == "MIT"
