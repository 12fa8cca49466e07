"""Cutting a corpus into what one update sees."""

import numpy as np

from hf_synlm.arrays import Ints, Sequences, runs_of
from hf_synlm.data.subwords import END, IGNORED, PAD


def blocks(sentences: Sequences, size: int, end: int = END) -> tuple[Ints, Ints]:
    """Inputs and targets [blocks, size] of the stream of ended sentences. Every token is a target exactly once."""
    targets = sentences.ended_by(end).tokens.astype(np.int64)
    inputs = np.concatenate([[end], targets[:-1]])
    padding = (0, -len(targets) % size)
    padded = (
        np.pad(inputs, padding, constant_values=PAD),
        np.pad(targets, padding, constant_values=IGNORED),
    )
    return padded[0].reshape(-1, size), padded[1].reshape(-1, size)


def shuffled_batches(count: int, size: int, random: np.random.RandomState) -> list[Ints]:
    return np.split(random.permutation(count), range(size, count, size))


def in_even_parts(rows: Ints, tokens: Ints, count: int) -> list[Ints]:
    """Cut a list of sentences into at most `count` parts that hold about equally many tokens.

    Args:
        rows: The sentences' rows, in the order in which they are dealt.
        tokens: The number of tokens in each sentence of the corpus.
        count: The number of parts.
    """
    ends = np.cumsum(tokens[rows])
    return [rows[run] for run in runs_of((ends - 1) * count // ends[-1])]
