import math
import random

import numpy as np
import pytest
import torch
from references import DictionaryKneserNey

from hf_synlm import InputError, NgramForCausalLM
from hf_synlm.arrays import Sequences
from hf_synlm.corpora.subwords import END
from hf_synlm.kernels.trie import walk
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney


def next_tokens(model, tokenizer, prefix):
    return model(**tokenizer(prefix, return_tensors="pt")).logits[0, -1].exp()


def arpa_entries(path):
    rows = [line.split("\t") for line in path.read_text().splitlines() if "\t" in line]
    return {words: (float(probability), float(rest[0]) if rest else 0) for probability, words, *rest in rows}


@pytest.mark.parametrize("seed", range(6))
def test_every_order_from_one_count_equals_a_dictionary_model(seed):
    generator = random.Random(seed)
    words, weights = range(4, 40), [1 / rank**1.3 for rank in range(1, 37)]
    sentences = [generator.choices(words, weights, k=generator.randint(1, 9)) for _ in range(20 + 90 * seed)]
    tests = [[*generator.choices(words, weights, k=6), 99, 4] for _ in range(10)]
    orders = [1, 2, 3, 5]
    for order, model in zip(orders, fit_kneser_ney(Sequences.of(sentences), orders), strict=True):
        reference = DictionaryKneserNey(sentences, order)
        expected = [
            reference.probability(test[:place], word) for test in tests for place, word in enumerate([*test, "</s>"])
        ]
        np.testing.assert_allclose(
            np.exp(-walk(model, Sequences.of(tests).ended_by(END).tokens, END).nats), expected, rtol=1e-10
        )


def test_the_toy_model_is_kenlms(shared, tmp_path):
    model, tokenizer = NgramForCausalLM.fit(["a a b a", "b a a b"], order=3)
    model.write_arpa(tmp_path / "ours.arpa", tokenizer)
    ours, kenlm = arpa_entries(tmp_path / "ours.arpa"), arpa_entries(shared / "data/kenlm_toy0.arpa")
    assert ours.keys() == kenlm.keys()
    assert ours.pop("<s>")[1] == pytest.approx(kenlm["<s>"][1], abs=1e-6)
    for words, values in ours.items():
        assert values == pytest.approx(kenlm[words], abs=1e-6)
    read, read_tokenizer = NgramForCausalLM.from_arpa(shared / "data/kenlm_toy0.arpa")
    for prefix in ("", "a", "b", "a a", "a b", "b a", "b b", "c a"):
        assert next_tokens(model, tokenizer, prefix).sum().item() == pytest.approx(1, abs=1e-12)
        torch.testing.assert_close(
            next_tokens(read, read_tokenizer, prefix), next_tokens(model, tokenizer, prefix), atol=1e-6, rtol=0
        )


@pytest.mark.parametrize("kind", ["word", "bpe"])
def test_arpa_round_trip_with_words_spelt_like_special_tokens(tmp_path, kind):
    model, tokenizer = NgramForCausalLM.fit(["a </s> b", "<unk> a a <s>", "nan b a"], order=3, tokenizer=kind)
    model.write_arpa(tmp_path / "m.arpa", tokenizer)
    read, _ = NgramForCausalLM.from_arpa(tmp_path / "m.arpa", tokenizer)
    ids = torch.arange(3, len(tokenizer))[None]
    seen = model.key[(model.key > 2) & (model.key < len(tokenizer))]
    torch.testing.assert_close(read(ids).logits[..., seen], model(ids).logits[..., seen])


def test_a_pruned_arpa_file_backs_off(write):
    text = "\\data\\\nngram 1=4\nngram 2=1\nngram 3=1\n\\1-grams:\n-99 <s> -0.1\n-0.5 a -0.2\n-0.6 b\n-0.7 </s>\n"
    text += "\\2-grams:\n-0.3 <s> a -0.4\n\\3-grams:\n-0.05 <s> a b\n\\end\\\n"
    model, tokenizer = NgramForCausalLM.from_arpa(write("m.arpa", text))
    b = tokenizer.convert_tokens_to_ids("b▁")
    assert next_tokens(model, tokenizer, "a")[[b, END]].log10().tolist() == pytest.approx([-0.05, -0.4 - 0.2 - 0.7])
    assert next_tokens(model, tokenizer, "b a")[b].log10().item() == pytest.approx(-0.2 - 0.6)
    with pytest.raises(InputError, match="promises"):
        NgramForCausalLM.from_arpa(write("m.arpa", text.replace("-0.6 b\n", "")))


def test_the_end_of_a_repeated_sentence_costs_almost_nothing(tmp_path, write, synlm):
    model, tokenizer = NgramForCausalLM.fit(["a b ."] * 100)
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    bits = [
        float(line.split("\t")[3])
        for line in synlm("surprisal", write("s.txt", "a b .\n"), "--model", tmp_path).splitlines()[1:]
    ]
    reference = DictionaryKneserNey([["a", "b", "."]] * 100, 3)
    probability = math.prod(reference.probability("ab."[:place], word) for place, word in enumerate([*"ab.", "</s>"]))
    assert bits[-1] < 0.02
    assert sum(bits) == pytest.approx(-math.log2(probability), abs=1e-12)


def test_a_lower_precision_does_not_round_the_counts():
    model, tokenizer = NgramForCausalLM.fit(["a a b a", "b a a b"])
    before = next_tokens(model, tokenizer, "a")
    assert torch.equal(next_tokens(model.half(), tokenizer, "a"), before)
