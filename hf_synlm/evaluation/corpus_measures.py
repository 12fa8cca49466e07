"""Measures of a corpus that need no trained model, and may explain why a language is easy."""

import math

import numpy as np

from hf_synlm.arrays import Floats, Sequences, ended_offsets
from hf_synlm.data.folds import Corpus
from hf_synlm.data.subwords import END, SPECIAL_TOKENS
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.models.counts.counting import count_ngrams
from hf_synlm.models.counts.trie import ROOT, START_NODE, TOKEN_BITS, BackoffModel, walk
from hf_synlm.models.ngram.kneser_ney import fit_kneser_ney
from hf_synlm.trees.actions import mean_stack_depth
from hf_synlm.trees.derivations import derivation_nats
from hf_synlm.trees.forest import Forest

_WINDOWS = (2, 3, 4, 5)  # the m of m-local entropy, which is the order of an n-gram model
_LONGEST_MEMORY = 5  # the most words of context that excess entropy counts
_ROUNDING_NATS = 1e-9  # a smaller ambiguity is only rounding


def corpus_measures(corpus: Corpus) -> dict[str, float]:
    """Measure the training set of a corpus, in whole words.

    docs/reference/methods-word-order.md defines the measures. Those named `_held_out` score the
    test set instead.

    Returns:
        Each measure by its name. One that is undefined for this corpus is left out.
    """
    grammar, train = corpus.grammar, corpus.train
    true_nats = None
    if grammar is not None:
        true_nats = Oracle(grammar).word_nats(train.sentences_over(grammar.words))

    found: dict[str, float | None] = {}
    # A cost per word cannot compare languages that say the same in more or fewer words.
    if not corpus.fold.source.orders.differ_in_length:
        found = _measures_of_words(corpus, true_nats)
    # These are the stacks of a top-down and a left-corner parser.
    found["stack_depth_td"] = mean_stack_depth(train, "td")
    found["stack_depth_lc"] = mean_stack_depth(train, "lc")
    found["dependency_length"] = corpus.dependency_length("train")
    if grammar is not None and true_nats is not None:
        # A sentence's ambiguity is -log P(tree | words) = -log P(tree) + log P(words).
        tree_nats = derivation_nats(grammar, corpus.derivations("train"))
        sentence_nats = train.sentences.ended_by(END).totals(true_nats)
        nats = tree_nats - sentence_nats
        found["ambiguity"] = np.where(nats > _ROUNDING_NATS, nats, 0).mean() / math.log(2)
    return {name: float(value) for name, value in found.items() if value is not None}


def _measures_of_words(corpus: Corpus, true_nats: Floats | None) -> dict[str, float | None]:
    """Return the measures that rest on the cost of each word.

    `true_nats` are the costs of the training set's words under the grammar that made them. Without
    a grammar, a 5-gram model's costs stand in for them.
    """
    train, test = _tokens(corpus.train), _tokens(corpus.test)
    models = dict(zip(_WINDOWS, fit_kneser_ney(train, _WINDOWS), strict=True))
    found: dict[str, float | None] = {}
    for suffix, sentences in (("", train), ("_held_out", test)):
        for window, model in models.items():
            found[f"local_entropy_{window}{suffix}"] = _local_entropy(model, sentences, window)
    memory, _ = memory_and_surprisal(train, _LONGEST_MEMORY)
    found["excess_entropy"] = float(memory[-1])  # in nats, for the longest context
    nats = true_nats
    if nats is None:
        nats = _token_nats(models[5], train.ended_by(END))
    found["unevenness"] = _unevenness(nats / math.log(2), train)
    return found


def memory_and_surprisal(sentences: Sequences, longest: int) -> tuple[Floats, Floats]:
    """Compute the memory-surprisal curve of Hahn, Degen and Futrell (2021), in nats.

    The surprisal h[t] is the plug-in entropy of a token or the end, given the t tokens before it
    in its sentence. The memory that this takes is the sum of s * (h[s - 1] - h[s]) for s up to t.

    Args:
        sentences: The tokens of each sentence, without its end.
        longest: The longest context, in tokens.

    Returns:
        The memory and the surprisal, each [longest + 1], for contexts of 0 to `longest` tokens.
    """
    ended = sentences.ended_by(END)
    # `counts` has an entry for each node of the trie. The first two nodes are the empty n-gram
    # (ROOT) and a sentence's start (START_NODE). The n-grams follow, with the shorter ones first.
    trie, counts = count_ngrams(ended, longest + 1)
    context = trie.key >> TOKEN_BITS  # for each n-gram, the node of all but its last token
    # This is filled in level by level: whether each n-gram begins at the start of a sentence.
    from_start = np.arange(len(counts)) == START_NODE
    entropies = np.empty(longest + 1)
    cut_short = 0.0  # the cost of the tokens that have fewer than `size` tokens before them
    for size in range(longest + 1):
        # These nodes of the trie are the n-grams of a context of `size` tokens and one more.
        level = slice(max(trie.nodes_up_to(size), START_NODE + 1), trie.nodes_up_to(size + 1))
        totals = np.where(context[level] == ROOT, len(ended.tokens), counts[context[level]])
        nats = counts[level] * np.log(totals / counts[level])
        entropies[size] = (cut_short + nats.sum()) / len(ended.tokens)
        # A token whose context reaches the sentence's start costs the same under every longer one.
        from_start[level] = from_start[context[level]]
        cut_short += nats[from_start[level]].sum()
    gains = np.r_[0, -np.diff(entropies)]  # h[s - 1] - h[s], and 0 for s = 0
    return np.cumsum(np.arange(longest + 1) * gains), entropies


def _tokens(forest: Forest) -> Sequences:
    """Return the trees' words as token ids, which start after the special tokens."""
    return Sequences(forest.sentences.tokens + len(SPECIAL_TOKENS), forest.sentences.offsets)


def _local_entropy(model: BackoffModel, sentences: Sequences, window: int) -> float | None:
    """Return the m-local entropy of Someya et al. (2025), where m is `window`.

    It is the mean bits of the words and ends that have at least m - 1 words before them, or None
    if no sentence is that long.
    """
    ended = sentences.ended_by(END)
    words_before = np.arange(len(ended.tokens)) - np.repeat(ended.offsets[:-1], ended.lengths)
    is_scored = words_before >= window - 1
    if not is_scored.any():
        return None
    return _token_nats(model, ended)[is_scored].mean() / math.log(2)


def _token_nats(model: BackoffModel, ended: Sequences) -> Floats:
    """Return each token's cost under an n-gram `model`. Each sentence is already ended by `END`."""
    return walk(model, ended.tokens, END).nats


def _unevenness(bits: Floats, sentences: Sequences) -> float:
    """Return the variance of the words' bits within a sentence, averaged over the sentences.

    `bits` has each sentence's words and then its end, which does not count.
    """
    ends = ended_offsets(sentences.offsets)[1:] - 1
    bits = np.delete(bits, ends)
    means = sentences.totals(bits) / sentences.lengths
    deviations = bits - np.repeat(means, sentences.lengths)
    return float(np.mean(sentences.totals(deviations**2) / sentences.lengths))
