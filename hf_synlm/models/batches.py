"""Cutting a corpus into blocks and batches for training."""

import numpy as np

from hf_synlm.arrays import Ints, Sequences, runs_of
from hf_synlm.data.subwords import END, IGNORED, PAD


def blocks(sentences: Sequences, size: int, end: int = END) -> tuple[Ints, Ints]:
    """Join sentences into one stream, and cut that into blocks of equal length.

    Every token is a target exactly once. The last block is padded with ignored targets.

    Args:
        sentences: The encoded sentences, without their ends.
        size: The number of tokens in a block.
        end: The id that ends each sentence, and that also starts the stream.

    Returns:
        The inputs and the targets, each as [blocks, size].
    """
    targets = sentences.ended_by(end).tokens.astype(np.int64)
    inputs = np.concatenate([[end], targets[:-1]])
    padding = (0, -len(targets) % size)
    inputs = np.pad(inputs, padding, constant_values=PAD)
    targets = np.pad(targets, padding, constant_values=IGNORED)
    return inputs.reshape(-1, size), targets.reshape(-1, size)


def shuffled_batches(count: int, size: int, random: np.random.RandomState) -> list[Ints]:
    """Shuffle `count` row numbers with `random`, and cut them into batches of at most `size`."""
    return np.split(random.permutation(count), range(size, count, size))


def in_even_parts(rows: Ints, tokens: Ints, count: int) -> list[Ints]:
    """Cut a list of sentences into at most `count` parts that hold about equally many tokens.

    Args:
        rows: The sentences' rows in the corpus. The parts keep this order.
        tokens: The number of tokens in each sentence of the corpus.
        count: The number of parts.
    """
    ends = np.cumsum(tokens[rows])
    # Cut all the tokens into `count` equal parts. A sentence goes where its last token falls.
    part_of_sentence = (ends - 1) * count // ends[-1]
    return [rows[run] for run in runs_of(part_of_sentence)]
