"""Cutting a corpus into what one update sees."""

import numpy as np

from hf_synlm.arrays import Ints, Sequences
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
