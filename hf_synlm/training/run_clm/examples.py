"""The examples that the Trainer learns from, and their batches."""

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.subwords import IGNORED
from hf_synlm.models.batches import blocks

Example = dict[str, Ints]


def examples(sentences: Sequences, end: int, block_size: int | None) -> list[Example]:
    """Return blocks of the stream of sentences, or whole sentences.

    Args:
        sentences: Each sentence's token ids, without a start or an end.
        end: The id that starts and ends a sentence.
        block_size: The tokens in a block, or None for whole sentences.

    Returns:
        Each example's `input_ids`. Its first token is given, and not predicted.
    """
    if block_size is None:
        return [{"input_ids": ids} for ids in sentences.started_by(end).ended_by(end)]
    inputs, targets = blocks(sentences, block_size, end)  # each is [blocks, block_size]
    # An example is a block's first input and then its targets, without the last block's padding.
    return [
        {"input_ids": np.append(given[0], wanted[wanted != IGNORED])}
        for given, wanted in zip(inputs, targets, strict=True)
    ]


def collate(batch: list[Example]) -> dict[str, Tensor]:
    """Return the examples of `batch` as tensors of shape [examples, time], padded on the right."""
    rows = [torch.from_numpy(example["input_ids"]).long() for example in batch]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=IGNORED)
    return {
        "input_ids": labels.clamp(min=0),  # padding needs a valid id, and IGNORED is negative
        "attention_mask": (labels != IGNORED).long(),
        "labels": labels,
    }
