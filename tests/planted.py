"""A small grammar of agreement, learners whose gaps are known, and a simulation of the interval."""

import math
from collections import Counter

import numpy as np

from hf_synlm.data.folds import Fold
from hf_synlm.data.sources.base import GrammarSource
from hf_synlm.data.sources.splits import Partition
from hf_synlm.data.sources.treebank import BracketedSource
from hf_synlm.data.withholding import TRAININGS, Construction, WithheldFold
from hf_synlm.intervals import student_mean

SIZES = {"n": 8, "ns": 8, "v": 8, "vs": 8, "p": 3, "a": 30}
TAGS = {"n": "Noun_S", "ns": "Noun_P", "v": "Verb_S", "vs": "Verb_P", "p": "Prep", "a": "Adv"}
# Its sentences are `n v a` and `n p n v a`, in both numbers. A word is its class and a number.
GRAMMAR = """
S -> NP_S VP_S | NP_P VP_P
NP_S -> Noun_S | Noun_S PP
NP_P -> Noun_P | Noun_P PP
PP -> Prep Noun_S | Prep Noun_P
VP_S -> Verb_S Adv
VP_P -> Verb_P Adv
""" + "".join(
    f"{TAGS[kind]} -> {' | '.join(repr(f'{kind}{number}') for number in range(size))}\n"
    for kind, size in SIZES.items()
)
ATTRACTORS = ["NP_S << Noun_P", "NP_P << Noun_S"]


def shape(words):
    return tuple(word.rstrip("0123456789") for word in words)


def has_attractor(words):
    return {"n", "ns"} <= set(shape(words))


def _word_bits(train):
    """Learn how common each word is in its class, and return a function of a sentence."""
    words = Counter(word for sentence in train for word in sentence)
    kinds = Counter(kind for sentence in train for kind in shape(sentence))
    return lambda sentence: sum(
        math.log2((kinds[kind] + SIZES[kind]) / (words[word] + 1))
        for word, kind in zip(sentence, shape(sentence), strict=True)
    )


def _agreeing_with(noun):
    def fit(train):
        word_bits = _word_bits(train)

        def bits(words):
            kinds = shape(words)
            agrees = kinds[noun].endswith("s") == kinds[-2].endswith("s")
            return word_bits(words) + (2 if len(words) == 3 else 3) + (0 if agrees else 10)

        return bits

    return fit


knows_the_rule = _agreeing_with(0)
takes_the_nearest_noun = _agreeing_with(-3)


def memorises(train):
    """It expects only the sequences of word classes that it has seen."""
    word_bits, seen = _word_bits(train), Counter(map(shape, train))
    return lambda words: (
        word_bits(words) + math.log2((len(train) + 1) / (seen[shape(words)] + 0.01))
    )


class _ByWords(Construction):
    """Finds attractors from the words alone, which is far quicker than a search of the trees."""

    def matches(self, trees):
        kinds = np.array(shape(trees.words))[trees.sentences.tokens]
        singular, plural = (trees.sentences.totals(1.0 * (kinds == kind)) for kind in ("n", "ns"))
        return (singular > 0) & (plural > 0)


class _ByChance(Construction):
    """A construction that has nothing to do with the words, so that the true gap is 0."""

    def matches(self, trees):
        return np.random.default_rng(trees.sentences.tokens[:20]).random(len(trees)) < 0.25


def _bigram_gap(whole, construction):
    size = len(whole.all_derivations.words) + 1
    folds = [WithheldFold(whole, construction, training) for training in TRAININGS]
    tests = folds[0].tested("default", "-").values()
    test = whole.derivations("test").sentences
    lengths, test = test.lengths, test.started_by(size - 1)
    costs = []
    for fold in folds:
        train = fold.derivations("train").sentences.started_by(size - 1).tokens
        counts = np.full((size, size), 0.1)
        np.add.at(counts, (train[:-1], train[1:]), 1)
        bits = -np.log2(counts / counts.sum(1, keepdims=True))
        costs.append(test.totals(bits[test.tokens, np.roll(test.tokens, -1)]))
    withheld, other = ((costs[0] - costs[1])[rows].sum() / lengths[rows].sum() for rows in tests)
    return withheld - other


def simulated_gaps(grammar, runs, *, is_real, shares_text, sentences=800):
    """Return the estimate of a bigram's gap over five folds, for each of many seeds.

    Args:
        grammar: GRAMMAR, loaded.
        runs: The number of seeds.
        is_real: Whether attractors are withheld, and not sentences at random.
        shares_text: Whether the folds split one corpus, as those of a treebank do.
        sentences: The size of a fold.
    """
    estimates = []
    for seed in range(runs):
        source = GrammarSource(grammar)
        if shares_text:
            unmarked = np.zeros(sentences, int), np.zeros(sentences, bool)
            partition = Partition.dealt("sample", *unmarked)
            source = BracketedSource(source.sample(sentences, seed), {"name": "sample"}, partition)
        construction = (_ByWords if is_real else _ByChance)(("planted",))
        gaps = [_bigram_gap(Fold(source, fold, sentences, seed), construction) for fold in range(5)]
        estimates.append(student_mean(np.array(gaps), source.test_over_train))
    return estimates


def coverage(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])
