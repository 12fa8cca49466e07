"""The table of a corpus's test words, which a run with `--words` stores for all its models."""

import math

import numpy as np
import pyarrow

from hf_synlm.arrays import Floats, Ints, compiled
from hf_synlm.data.folds import Corpus
from hf_synlm.studies.comparison.files import parquet_bytes
from hf_synlm.trees.forest import Forest

END_WORD = "</s>"


def words_bytes(corpus: Corpus) -> bytes:
    """Return a Parquet file with a row for each test word of a `corpus`, and each sentence's end.

    `oracle` is the true grammar's surprisal in bits. `category`, `parent` and `depth` give the
    word's place in its tree. Each model stores its own surprisals in another file.
    """
    # Derivations still have a part-of-speech tag above each word, which `test` has lost.
    test, tagged = corpus.test, corpus.derivations("test")
    lengths, ends = test.sentences.lengths, test.sentences.offsets[1:]
    sentences = np.repeat(np.arange(len(test), dtype=np.int32), lengths + 1)  # of each row
    first_rows = ends - lengths + np.arange(len(test))
    places = np.arange(len(sentences), dtype=np.int32) - first_rows[sentences]

    def spelt(codes: Ints, names: list[str]) -> pyarrow.Array:
        """Return the name of each word's code, with `END_WORD` after each sentence."""
        return pyarrow.array([*names, END_WORD]).take(np.insert(codes, ends, len(names)))

    tags, _ = _parents_and_depths(tagged)
    # A category is a tag without its ending, as Noun is of Noun_S.
    categories = [label.partition("_")[0] or label for label in tagged.labels]
    parents, depths = _parents_and_depths(test)
    # A language may move or drop words. They are numbered as the source wrote them, so that a word
    # has one number in all languages. The numbers start from 1, and each end takes one too.
    written_ends = corpus.fold.trees("test").sentences.offsets[1:]
    word_ids = np.insert(corpus.word_ids("test").tokens, ends, written_ends) + sentences + 1
    columns = {
        "sentence_id": sentences + 1,
        "token_id": (places + 1).astype(np.int32),
        "token": spelt(test.sentences.tokens, list(test.words)),
        "oracle": _true_bits(corpus, len(sentences)).astype(np.float32),
        "category": spelt(tags, categories),
        "parent": spelt(parents, list(test.labels)),
        "depth": np.insert(depths, ends, 0),
        "word_id": word_ids.astype(np.int32),
    }
    # Parquet packs the ids as differences, and the other columns by a dictionary of their values.
    rising = dict.fromkeys(["sentence_id", "token_id", "word_id"], "DELTA_BINARY_PACKED")
    repeating = [name for name in columns if name not in rising]
    return parquet_bytes(columns, use_dictionary=repeating, column_encoding=rising)


def _true_bits(corpus: Corpus, rows: int) -> Floats:
    """Return each row's surprisal under the true grammar, or NaN if the corpus has none."""
    if not corpus.grammar:
        return np.full(rows, np.nan)
    from hf_synlm.grammar.oracle import Oracle

    sentences = corpus.test.sentences_over(corpus.grammar.words)  # in the grammar's word ids
    return Oracle(corpus.grammar).word_nats(sentences) / math.log(2)


def _parents_and_depths(trees: Forest) -> tuple[Ints, Ints]:
    """Return the label of each word's parent, and the number of nodes above each word."""
    parents, depths = _climb(trees.sizes)
    is_word = trees.symbols < 0  # other nodes have the index of their label
    return trees.symbols[parents[is_word]], depths[is_word]


@compiled
def _climb(sizes: Ints) -> tuple[Ints, Ints]:
    """Return each node's parent and depth, from the [nodes] sizes of the subtrees in preorder."""
    parents = np.zeros(len(sizes), np.int64)
    depths = np.zeros(len(sizes), np.int32)
    for node in range(len(sizes)):
        child = node + 1
        while child < node + sizes[node]:
            parents[child] = node
            depths[child] = depths[node] + 1
            child += sizes[child]
    return parents, depths
