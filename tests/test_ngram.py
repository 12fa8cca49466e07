import gzip
import math
import random

import numpy as np
import pytest
import torch
from references import DictionaryKneserNey

from hf_synlm import InputError, InputWarning, NgramForCausalLM, load_grammar, run_study
from hf_synlm.arrays import Sequences
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.subwords import END
from hf_synlm.models.counts.trie import walk
from hf_synlm.models.ngram.arpa import read_arpa
from hf_synlm.models.ngram.held_out import fits_a_key, held_out
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney


def next_tokens(model, tokenizer, prefix):
    return model(**tokenizer(prefix, return_tensors="pt")).logits[0, -1].exp()


def arpa_entries(path):
    rows = [line.split("\t") for line in path.read_text().splitlines() if "\t" in line]
    return {
        words: (float(probability), float(rest[0]) if rest else 0)
        for probability, words, *rest in rows
    }


@pytest.mark.parametrize("seed", range(6))
def test_every_order_from_one_count_equals_a_dictionary_model(seed):
    generator = random.Random(seed)
    words, weights = range(4, 40), [1 / rank**1.3 for rank in range(1, 37)]
    sentences = [
        generator.choices(words, weights, k=generator.randint(1, 9)) for _ in range(20 + 90 * seed)
    ]
    tests = [[*generator.choices(words, weights, k=6), 99, 4] for _ in range(10)]
    orders = [1, 2, 3, 5]
    for order, model in zip(orders, fit_kneser_ney(Sequences.of(sentences), orders), strict=True):
        reference = DictionaryKneserNey(sentences, order)
        expected = [
            reference.probability(test[:place], word)
            for test in tests
            for place, word in enumerate([*test, "</s>"])
        ]
        np.testing.assert_allclose(
            np.exp(-walk(model, Sequences.of(tests).ended_by(END).tokens, END).nats),
            expected,
            rtol=1e-10,
        )


def test_a_discount_of_zero_leaves_no_word_impossible():
    """Two bigrams occur once, two twice and four three times, so the second discount is 0."""
    sentences = [[4], [5], [5], [6], [6], [6], [7], [7], [7]]
    [model] = fit_kneser_ney(Sequences.of(sentences), [2])
    assert walk(model, Sequences.of([[5, 4]]).ended_by(END).tokens, END).nats.max() < 10


@pytest.mark.parametrize(
    ("seed", "orders"), list(enumerate([[1], [2], [1, 2, 3, 5], [3, 4, 5], [9, 2], [4]]))
)
def test_costs_straight_from_the_counts_equal_a_dictionary_models(seed, orders):
    generator = random.Random(seed)
    words, weights = range(4, 40), [1 / rank**1.3 for rank in range(1, 37)]
    sentences = [
        generator.choices(words, weights, k=generator.randint(0, 11)) for _ in range(20 + 90 * seed)
    ]
    tests = [
        *sentences[:7],
        *([*generator.choices(words, weights, k=6), 126, 4] for _ in range(10)),
        [],
        [126],
    ]
    found = held_out(Sequences.of(sentences), Sequences.of(tests), orders, vocabulary=127)
    is_token = np.array([place < len(test) for test in tests for place in range(len(test) + 1)])
    for order in orders:
        reference = DictionaryKneserNey(sentences, order)
        expected = -np.log(
            [
                reference.probability(test[:place], word)
                for test in tests
                for place, word in enumerate([*test, "</s>"])
            ]
        )
        np.testing.assert_allclose(found.token_nats(order), expected, rtol=1e-10)
        assert found.totals(order) == pytest.approx(
            (expected[is_token].sum(), expected.sum()), rel=1e-12
        )
        assert found.totals(order) == held_out(
            Sequences.of(sentences), Sequences.of(tests), [order], 127
        ).totals(order)


def test_an_order_too_long_for_one_key_is_scored_by_its_trie(tmp_path):
    """Orders on both sides of the limit, in one job."""
    settings = {"sentences": 200, "folds": 0, "orders": "LRLRLR", "comp": "L", "jobs": 1}
    found = run_study("wordorder", tmp_path, models="6gram-td,9gram-td", **settings)[
        "perplexities"
    ].set_index("model")
    corpus = Corpus(Fold(load_grammar(), sentences=200), "LRLRLR", "L")
    encoding = corpus.fold.encoding("td")
    assert fits_a_key(len(encoding.tokens), 6) and not fits_a_key(len(encoding.tokens), 9)
    train, test = (
        [row.tolist() for row in encoding.encode(trees)] for trees in (corpus.train, corpus.test)
    )
    for order in (6, 9):
        reference = DictionaryKneserNey(train, order)
        costs = -np.log(
            [
                reference.probability(row[:place], token)
                for row in test
                for place, token in enumerate(row)
            ]
        )
        assert found.perplexity[f"{order}gram-td"] == pytest.approx(np.exp(costs.mean()), rel=1e-12)


def test_the_toy_model_is_kenlms(shared, tmp_path):
    model, tokenizer = NgramForCausalLM.fit(["a a b a", "b a a b"], order=3)
    model.write_arpa(tmp_path / "ours.arpa", tokenizer)
    ours, kenlm = (
        arpa_entries(tmp_path / "ours.arpa"),
        arpa_entries(shared / "data/kenlm_toy0.arpa"),
    )
    assert ours.keys() == kenlm.keys()
    assert ours.pop("<s>")[1] == pytest.approx(kenlm["<s>"][1], abs=1e-6)
    for words, values in ours.items():
        assert values == pytest.approx(kenlm[words], abs=1e-6)
    read, read_tokenizer = NgramForCausalLM.from_arpa(shared / "data/kenlm_toy0.arpa")
    for prefix in ("", "a", "b", "a a", "a b", "b a", "b b", "c a"):
        assert next_tokens(model, tokenizer, prefix).sum().item() == pytest.approx(1, abs=1e-12)
        torch.testing.assert_close(
            next_tokens(read, read_tokenizer, prefix),
            next_tokens(model, tokenizer, prefix),
            atol=1e-6,
            rtol=0,
        )


@pytest.mark.parametrize("kind", ["word", "bpe"])
def test_arpa_round_trip_with_words_spelt_like_special_tokens(tmp_path, kind):
    model, tokenizer = NgramForCausalLM.fit(
        ["a </s> b", "<unk> a a <s>", "nan b a"], order=3, tokenizer=kind
    )
    model.write_arpa(tmp_path / "m.arpa", tokenizer)
    read, _ = NgramForCausalLM.from_arpa(tmp_path / "m.arpa", tokenizer)
    ids = torch.arange(3, len(tokenizer))[None]
    seen = model.key[(model.key > 2) & (model.key < len(tokenizer))]
    torch.testing.assert_close(read(ids).logits[..., seen], model(ids).logits[..., seen])


@pytest.mark.parametrize("kind", ["word", "bpe"])
def test_an_arpa_file_of_subwords_gets_a_warning(synlm, write, tmp_path, kind):
    # There are too many words for each to be one subword.
    sentences = ["a cat </s> <unk>", *map(str, range(2000))]
    model, tokenizer = NgramForCausalLM.fit(sentences, tokenizer=kind)
    model.write_arpa(tmp_path / "m.arpa", tokenizer)
    result = synlm.run("surprisal", write("s.txt", "a cat"), "--model", tmp_path / "m.arpa")
    assert result.status == 0
    assert ("seems to hold subwords" in result.err) == (kind == "bpe")


def test_an_unknown_word_that_only_a_bigram_lists_has_a_finite_cost(write):
    text = "\\data\\\nngram 1=3\nngram 2=1\n\\1-grams:\n-99 <s> -0.5\n-1 </s>\n-0.5 a\n"
    text += "\\2-grams:\n-0.3 a <unk>\n\\end\\\n"
    with pytest.warns(InputWarning, match="almost no probability"):
        table, ids = read_arpa(write("m.arpa", text))
    tokens = np.array([ids[word] for word in ["<unk>", "a", "<unk>", "</s>"]])
    assert table.nats(tokens, len(ids)) / np.log(10) == pytest.approx([100.5, 0.5, 0.3, 1])


def test_a_pruned_arpa_file_backs_off(write):
    text = "\\data\\\nngram 1=4\nngram 2=1\nngram 3=1\n"
    text += "\\1-grams:\n-99 <s> -0.1\n-0.5 a -0.2\n-0.6 b\n-0.7 </s>\n"
    text += "\\2-grams:\n-0.3 <s> a -0.4\n\\3-grams:\n-0.05 <s> a b\n\\end\\\n"
    model, tokenizer = NgramForCausalLM.from_arpa(write("m.arpa", text))
    b = tokenizer.convert_tokens_to_ids("b▁")
    assert next_tokens(model, tokenizer, "a")[[b, END]].log10().tolist() == pytest.approx(
        [-0.05, -0.4 - 0.2 - 0.7]
    )
    assert next_tokens(model, tokenizer, "b a")[b].log10().item() == pytest.approx(-0.2 - 0.6)
    with pytest.raises(InputError, match="promises"):
        NgramForCausalLM.from_arpa(write("m.arpa", text.replace("-0.6 b\n", "")))


def test_the_end_of_a_repeated_sentence_costs_almost_nothing(tmp_path, write, synlm):
    model, tokenizer = NgramForCausalLM.fit(["a b ."] * 100)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    bits = [
        float(line.split("\t")[3])
        for line in synlm("surprisal", write("s.txt", "a b .\n"), "--model", tmp_path).splitlines()[
            1:
        ]
    ]
    reference = DictionaryKneserNey([["a", "b", "."]] * 100, 3)
    probability = math.prod(
        reference.probability("ab."[:place], word) for place, word in enumerate([*"ab.", "</s>"])
    )
    assert bits[-1] < 0.02
    assert sum(bits) == pytest.approx(-math.log2(probability), abs=1e-12)


def test_a_lower_precision_does_not_round_the_counts():
    model, tokenizer = NgramForCausalLM.fit(["a a b a", "b a a b"])
    before = next_tokens(model, tokenizer, "a")
    assert torch.equal(next_tokens(model.half(), tokenizer, "a"), before)


# This model is pruned: the 1-grams sum to 0.71, and `a b` is missing under `<s> a b`. A no-break
# space joins New York.
ARPA = """\\data\\
ngram 1=8
ngram 2=2
ngram 3=1

\\1-grams:
-2\t<unk>
-99\t<s>\t-0.1
-0.7\t</s>
-0.8\ta\t-0.2
-0.9\tb\t-0.25
-1.1\tNew\u00a0York
-1.2\tcaf\u00e9
-1.3\tcafe\u0301

\\2-grams:
-0.3\t<s> a\t-0.4
-0.35\t<unk> b

\\3-grams:
-0.05\t<s> a b

\\end\\
"""
SENTENCES = "a b New\u00a0York\ncafe\u0301 caf\u00e9 zed b\n"
LOGS = [-0.3, -0.05, -0.25 - 1.1, -0.7, -0.1 - 1.3, -1.2, -2, -0.35, -0.25 - 0.7]


def printed_logs(text):
    return [-float(line.split("\t")[3]) * math.log10(2) for line in text.split("\n")[1:-1]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("lm.arpa", ARPA),
        ("lm.arpa", "Made with\nngram 4=9\n\\2-grams: were pruned\n\n" + ARPA),
        ("lm.arpa.gz", gzip.compress(ARPA.encode())),
        (
            "lm.txt",
            ARPA.replace("<unk>", "<UNK>")
            .replace("s>", "S>")
            .replace("\n", " \r\n")
            .replace("\t", "  "),
        ),
    ],
    ids=range(4),
)
def test_an_arpa_file_gives_its_own_probabilities(synlm, write, name, content):
    printed = synlm("surprisal", write("s.txt", SENTENCES), "--model", write(name, content))
    assert printed_logs(printed) == pytest.approx(LOGS, abs=1e-12)


def test_a_pruned_model_keeps_its_probabilities_as_a_checkpoint(synlm, write, tmp_path):
    with pytest.warns(InputWarning, match="York"):
        model, tokenizer = NgramForCausalLM.from_arpa(write("lm.arpa", ARPA))
    ids = tokenizer("a", return_tensors="pt").input_ids
    assert model(ids, labels=ids).loss.item() == pytest.approx(0.3 * math.log(10), rel=1e-6)
    model.save_pretrained(tmp_path / "lm")
    tokenizer.save_pretrained(tmp_path / "lm")
    printed = synlm("surprisal", write("s.txt", "a b zed"), "--model", tmp_path / "lm")
    assert printed_logs(printed) == pytest.approx([-0.3, -0.05, -0.25 - 2, -0.7])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("<unk> b", "<s> a", "line 18: this 2-gram is also on line 17"),
        ("\tb\t", "\ta\t", "is not among the 1-grams"),
        ("caf\u00e9", "a", "line 13: this 1-gram is also on line 10"),
        ("\\end\\", "", "not a whole ARPA file"),
        ("-0.7", "nan", "line 9: expected a log probability"),
        ("\\data\\", "iARPA\n\\data\\", "IRSTLM"),
    ],
)
def test_a_faulty_arpa_file_is_refused(synlm, write, old, new, message):
    assert message in synlm.refuses(
        "surprisal", write("s.txt", "a"), "--model", write("m", ARPA.replace(old, new))
    )


@pytest.mark.parametrize(
    ("name", "fields"),
    [("3gram", {"order": 1}), ("3gram", {"ordr": 2}), ("mine", {"model_type": "synlm_ngram"})],
)
def test_only_its_name_sets_the_order_of_a_studys_ngram(tmp_path, name, fields):
    """A folder would give a changed 3gram the stored results of the real one."""
    small = {"sentences": 60, "folds": 0, "orders": "LLLLLL", "comp": "L", "jobs": 1}
    with pytest.raises(InputError, match="whose name sets its order"):
        run_study("wordorder", tmp_path, models=name, architectures={name: fields}, **small)


def test_a_model_that_has_been_used_follows_the_counts_that_are_loaded_into_it():
    used, _ = NgramForCausalLM.fit(["a b c", "a b a", "c c b"])
    other, _ = NgramForCausalLM.fit(["a b c", "a b a", "c b b"])
    inputs = torch.cartesian_prod(*[torch.arange(used.config.vocab_size)] * 3)
    used(inputs)
    used.load_state_dict(other.state_dict())
    used.config.unseen = other.config.unseen
    torch.testing.assert_close(used(inputs).logits, other(inputs).logits)


def test_two_models_in_one_arpa_file_are_refused(write):
    text = "\\data\\\nngram 1=3\n\\1-grams:\n-99 <s>\n-1 </s>\n-0.5 <unk>\n\\end\\\n"
    with pytest.raises(InputError, match="give each model a file of its own"):
        read_arpa(write("m.arpa", text + text))


def test_lists_of_words_are_refused_with_the_form_that_is_needed():
    with pytest.raises(InputError, match="each a string of words"):
        NgramForCausalLM.fit([["a", "b"]])
