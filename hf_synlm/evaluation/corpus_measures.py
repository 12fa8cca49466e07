"""Measures of a corpus that need no trained model, and may explain why a language is easy."""

import math

import numpy as np

from hf_synlm.arrays import Floats, Sequences
from hf_synlm.data.folds import Corpus
from hf_synlm.data.subwords import END, SPECIAL_TOKENS
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.models.counts.counting import count_ngrams
from hf_synlm.models.counts.trie import ROOT, START_NODE, TOKEN_BITS, BackoffModel, walk
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.trees.actions import mean_stack_depth
from hf_synlm.trees.derivations import derivation_nats
from hf_synlm.trees.forest import Forest

_WINDOWS = (2, 3, 4, 5)
_LONGEST_MEMORY = 5
_ROUNDING_NATS = 1e-9


def corpus_measures(corpus: Corpus) -> dict[str, float]:
    """The measures of a training set, in whole words, as docs/guides/explain.md defines them. Undefined ones are absent."""
    grammar, train = corpus.grammar, corpus.train
    true_nats = (
        None if grammar is None else Oracle(grammar).word_nats(train.sentences_over(grammar.words))
    )
    # A cost for each word says nothing across languages that spread one message over more or fewer words.
    found = (
        {} if corpus.fold.source.orders.differ_in_length else _measures_of_words(corpus, true_nats)
    )
    found["stack_depth_td"] = mean_stack_depth(train, "td")
    found["stack_depth_lc"] = mean_stack_depth(train, "lc")
    found["dependency_length"] = corpus.dependency_length("train")
    if grammar is not None and true_nats is not None:
        nats = derivation_nats(grammar, corpus.derivations("train")) - train.sentences.ended_by(
            END
        ).totals(true_nats)
        found["ambiguity"] = np.where(nats > _ROUNDING_NATS, nats, 0).mean() / math.log(2)
    return {name: float(value) for name, value in found.items() if value is not None}


def _measures_of_words(corpus: Corpus, true_nats: Floats | None) -> dict[str, float | None]:
    """The measures that rest on each word's cost. `true_nats` are the oracle's, on the training set."""
    train, test = _tokens(corpus.train), _tokens(corpus.test)
    models = dict(zip(_WINDOWS, fit_kneser_ney(train, _WINDOWS), strict=True))
    found: dict[str, float | None] = {
        f"local_entropy_{window}{suffix}": _local_entropy(model, sentences, window)
        for suffix, sentences in (("", train), ("_held_out", test))
        for window, model in models.items()
    }
    found["excess_entropy"] = float(memory_and_surprisal(train, _LONGEST_MEMORY)[0][-1])
    nats = walk(models[5], train.ended_by(END).tokens, END).nats if true_nats is None else true_nats
    found["unevenness"] = _unevenness(nats / math.log(2), train)
    return found


def memory_and_surprisal(sentences: Sequences, longest: int) -> tuple[Floats, Floats]:
    """The curve of Hahn, Degen and Futrell (2021) in nats, for contexts of 0 to `longest` tokens."""
    ended = sentences.ended_by(END)
    trie, counts = count_ngrams(ended, longest + 1)
    context = trie.key >> TOKEN_BITS
    from_start = np.arange(len(counts)) == START_NODE
    entropies, cut_short = np.empty(longest + 1), 0.0
    for size in range(longest + 1):
        level = slice(max(trie.nodes_up_to(size), START_NODE + 1), trie.nodes_up_to(size + 1))
        totals = np.where(context[level] == ROOT, len(ended.tokens), counts[context[level]])
        nats = counts[level] * np.log(totals / counts[level])
        entropies[size] = (cut_short + nats.sum()) / len(ended.tokens)
        # A token whose context reaches the sentence's start costs the same under every longer one.
        from_start[level] = from_start[context[level]]
        cut_short += nats[from_start[level]].sum()
    return np.cumsum(np.arange(longest + 1) * -np.diff(entropies, prepend=0)), entropies


def _tokens(forest: Forest) -> Sequences:
    return Sequences(forest.sentences.tokens + len(SPECIAL_TOKENS), forest.sentences.offsets)


def _local_entropy(model: BackoffModel, sentences: Sequences, window: int) -> float | None:
    """The mean bits of the words and ends that have a full window before them (Someya et al. 2025)."""
    ended = sentences.ended_by(END)
    scored = (
        np.arange(len(ended.tokens)) - np.repeat(ended.offsets[:-1], ended.lengths) >= window - 1
    )
    return (
        walk(model, ended.tokens, END).nats[scored].mean() / math.log(2) if scored.any() else None
    )


def _unevenness(bits: Floats, sentences: Sequences) -> float:
    """`bits` has each sentence's words and then its end, which does not count."""
    bits = np.delete(bits, sentences.offsets[1:] + np.arange(len(sentences)))
    deviations = bits - np.repeat(sentences.totals(bits) / sentences.lengths, sentences.lengths)
    return float(np.mean(sentences.totals(deviations**2) / sentences.lengths))
