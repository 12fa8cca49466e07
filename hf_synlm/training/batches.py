"""Cutting a corpus into what one update sees."""

import numpy as np

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.corpora.subwords import END, IGNORED, PAD

# rnng-pytorch's limits on a batch, which give the paper's 43 or so updates an epoch.
_PADDED_SUBWORDS = 15_000
_LENGTH_SPREAD = 20
_SHUFFLED_TOGETHER = 1_024


def blocks(sentences: Sequences, size: int, end: int = END) -> tuple[Ints, Ints]:
    """Inputs and targets [blocks, size] of the stream of ended sentences. Every token is a target exactly once."""
    targets = sentences.ended_by(end).tokens.astype(np.int64)
    inputs = np.concatenate([[end], targets[:-1]])
    padding = (0, -len(targets) % size)
    padded = np.pad(inputs, padding, constant_values=PAD), np.pad(targets, padding, constant_values=IGNORED)
    return padded[0].reshape(-1, size), padded[1].reshape(-1, size)


def shuffled_batches(count: int, size: int, random: np.random.RandomState) -> list[Ints]:
    return np.split(random.permutation(count), range(size, count, size))


def similar_length_batches(lengths: Ints, size: int, random: np.random.RandomState) -> list[Ints]:
    """Sentences shuffled among their neighbours in length, cut into batches, and those shuffled."""
    by_length = np.argsort(lengths, kind="stable")
    batches = []
    while len(by_length):
        near = np.searchsorted(lengths[by_length[:_SHUFFLED_TOGETHER]], lengths[by_length[0]] + _LENGTH_SPREAD)
        group, by_length = by_length[:near], by_length[near:]
        most = max(1, min(size, _PADDED_SUBWORDS // int(lengths[group[-1]])))
        batches += [group[rows] for rows in shuffled_batches(len(group), most, random)]
    return [batches[index] for index in random.permutation(len(batches))]
