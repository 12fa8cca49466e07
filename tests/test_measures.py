import math
from collections import Counter
from statistics import fmean, pvariance

import pytest
from references import DictionaryKneserNey

from hf_synlm import load_grammar
from hf_synlm.arrays import Sequences
from hf_synlm.data.folds import Corpus, Fold
from hf_synlm.data.sources.loading import open_source
from hf_synlm.evaluation.corpus_measures import corpus_measures, memory_and_surprisal


def bits_of(model, words):
    return [
        -math.log2(model.probability(words[:place], word))
        for place, word in enumerate([*words, "</s>"])
    ]


def plug_in_entropy(sentences, size):
    pairs = Counter(
        (tuple(words[max(0, place - size) : place]), word)
        for words in sentences
        for place, word in enumerate([*words, None])
    )
    contexts = Counter(context for context, _ in pairs.elements())
    return (
        sum(count * math.log(contexts[context] / count) for (context, _), count in pairs.items())
        / pairs.total()
    )


def test_entropies_equal_the_dictionary_references():
    corpus = Corpus(Fold(load_grammar(), sentences=300), "LRRLRL", "R")
    found = corpus_measures(corpus)
    train, test = corpus.train.word_lists(), corpus.test.word_lists()
    for m in range(2, 6):
        model = DictionaryKneserNey(train, m)
        for name, sentences in (
            (f"local_entropy_{m}", train),
            (f"local_entropy_{m}_held_out", test),
        ):
            expected = fmean(x for words in sentences for x in bits_of(model, words)[m - 1 :])
            assert found[name] == pytest.approx(expected)
    h = [plug_in_entropy(train, size) for size in range(6)]
    assert found["excess_entropy"] == pytest.approx(sum(t * (h[t - 1] - h[t]) for t in range(1, 6)))


def test_the_curve_of_two_sentences_has_its_closed_form():
    memory, surprisal = memory_and_surprisal(Sequences.of([[4, 5], [6, 7]]), 5)
    assert memory == pytest.approx([0, *[math.log(3) + math.log(2) / 3] * 5])
    assert surprisal == pytest.approx([math.log(3) + 2 * math.log(2) / 3, *[math.log(2) / 3] * 5])


def test_a_tiny_grammar_has_the_values_worked_by_hand(write):
    grammar = load_grammar(
        write("g.yaml", "rules: [S -> A B]\nwords: {A: [a, b, c, d, e, f, g, h], B: [x, y]}")
    )
    found = corpus_measures(Corpus(Fold(grammar, sentences=50), "default", "-"))
    assert found["unevenness"] == pytest.approx(pvariance([3, 1]))
    # NT(S) a x REDUCE, and a NT(S) x REDUCE.
    assert (found["stack_depth_td"], found["stack_depth_lc"]) == (1, fmean([1, 1, 2, 1]))
    assert found.keys() >= {"local_entropy_3", "local_entropy_3_held_out"}
    assert not found.keys() & {"local_entropy_4", "dependency_length"}


def test_a_treebank_has_dependency_lengths_and_a_5grams_unevenness(write):
    rows = [("old", 2, "amod"), ("owl{}", 3, "nsubj"), ("sees", 0, "root"), ("mice", 3, "obj")]
    sentence = "".join(
        f"{n}\t{w}\t_\tX\t_\t_\t{head}\t{rel}\t_\t_\n" for n, (w, head, rel) in enumerate(rows, 1)
    )
    source = open_source(
        "orders",
        treebank=[write("t.conllu", "\n".join(sentence.format(n % 7) for n in range(100)))],
    )
    for (order, comp), length in ((("attested", "-"), 3), (("LLLLL", "L"), 4)):
        corpus = Corpus(Fold(source), order, comp)
        found, train = corpus_measures(corpus), corpus.train.word_lists()
        model = DictionaryKneserNey(train, 5)
        assert found["dependency_length"] == 80 * length
        expected = fmean(pvariance(bits_of(model, words)[:-1]) for words in train)
        assert found["unevenness"] == pytest.approx(expected)
