"""The batches from which `training.loop` trains a group of models.

Each model of the group is a member, and has the same sentences in its own word order. A batch holds
either whole sentences, or blocks: runs of equally many tokens, cut from all the sentences joined
end to end. Under a curriculum, the first epochs go from short sentences to long ones, unshuffled.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints, Sequences, runs_of
from hf_synlm.devices import can_compile
from hf_synlm.kernels.grouped import Dropout, on_device
from hf_synlm.models.batches import blocks, in_even_parts
from hf_synlm.models.converging import ConvergingRecipe
from hf_synlm.models.recipe import Recipe
from hf_synlm.training.group import Group

# A model that needs padding reads a batch in this many parts, each of sentences of similar length.
_PADDED_PARTS = 3


class Feed(ABC):
    """All the batches of one training, and the loss of each.

    Attributes:
        batches: For each update, the rows of the corpus that it learns from. A row is a block or a
            sentence, and each subclass says how its rows are laid out.
    """

    batches: list[Ints]

    @abstractmethod
    def losses(self, rows: Ints, dropout: Dropout) -> Tensor:
        """Compute the [members] losses on `rows`, which is one of the `batches`, with `dropout`."""


class BlockFeed(Feed):
    """Blocks of the stream of all sentences. A batch's rows are numbers of blocks.

    They are [members, batch size], or [1, batch size] if all members read the same rows.

    Args:
        group: The models.
        corpora: Each member's sentences.
        recipe: The epochs, the sizes of blocks and batches, and the curriculum.
        seeds: One seed that shuffles the blocks for all members, or one for each member.
    """

    def __init__(
        self, group: Group, corpora: Sequence[Sequences], recipe: Recipe, seeds: Sequence[int]
    ) -> None:
        self._group, self._batch_size = group, recipe.batch_size
        epochs = math.ceil(recipe.epochs)
        ordered_epochs = min(recipe.curriculum or 0, epochs)

        # A curriculum's blocks, of the sentences sorted by length, are kept after the usual ones.
        by_length = np.argsort(corpora[0].lengths, kind="stable")
        inputs, targets = [], []
        for corpus in corpora:
            streams = [corpus, corpus.take(by_length)] if ordered_epochs else [corpus]
            cut = [blocks(stream, recipe.block_size) for stream in streams]
            stream_inputs, stream_targets = zip(*cut, strict=True)
            inputs.append(np.concatenate(stream_inputs))
            targets.append(np.concatenate(stream_targets))
        # Both are [members, blocks, block size].
        self._inputs, self._targets = np.stack(inputs), np.stack(targets)
        copies = 2 if ordered_epochs else 1
        count = self._inputs.shape[1] // copies  # the blocks of one epoch

        generators = [np.random.RandomState(seed) for seed in seeds]
        starts = range(recipe.batch_size, count, recipe.batch_size)
        batches = []
        for epoch in range(epochs):
            if epoch < ordered_epochs:
                order = count + np.arange(count)[None]  # the sorted blocks, for all members
            else:
                order = np.stack([generator.permutation(count) for generator in generators])
            batches += np.split(order, starts, axis=1)
        self.batches = _shortened(batches, recipe.epochs)

    def losses(self, rows: Ints, dropout: Dropout) -> Tensor:
        group, blocks_in_batch = self._group, rows.shape[1]
        members = np.arange(group.size)[:, None]
        targets = self._targets[members, rows]
        with _uncompiled(group, is_odd_shape=blocks_in_batch < self._batch_size):
            nats = group.block_nats(self._inputs[members, rows], targets, dropout).sum((1, 2))
        tokens = on_device((targets >= 0).sum((1, 2)), group.device)  # padding is negative
        return group.architecture.loss(nats, tokens, blocks_in_batch)


class SentenceFeed(Feed):
    """Whole sentences. All members get the same sentences, each in its own word order.

    So a batch is just [batch size] numbers of sentences.

    Args:
        group: The models.
        corpora: Each member's sentences.
        recipe: The epochs, the batch size and the curriculum.
        seed: What shuffles the sentences.
    """

    def __init__(
        self, group: Group, corpora: Sequence[Sequences], recipe: Recipe, seed: int
    ) -> None:
        self._group, self._corpora, self._recipe = group, corpora, recipe
        self._lengths = corpora[0].lengths
        # A stock group is one model that runs through its Hugging Face `forward`. If its family
        # is made for blocks, sentences of different lengths must be padded for it.
        self._needs_padding = group.stock and not group.architecture.whole_sentences
        random = np.random.RandomState(seed)
        batches = []
        for epoch in range(math.ceil(recipe.epochs)):
            usual = self._epoch(random)  # a curriculum takes only the number of these batches
            if epoch < (recipe.curriculum or 0):
                batches += _short_to_long(self._lengths, len(usual))
            else:
                batches += usual
        self.batches = _shortened(batches, recipe.epochs)

    def losses(self, rows: Ints, dropout: Dropout) -> Tensor:
        group = self._group
        parts = [rows]
        if self._needs_padding:
            by_length = rows[np.argsort(self._lengths[rows], kind="stable")]
            parts = _cut_at_widest_gaps(by_length, self._lengths[by_length])
        with _uncompiled(group, is_odd_shape=True):  # batches of sentences all differ in shape
            costs = [
                group.sentence_nats([corpus.take(part) for corpus in self._corpora], dropout)
                for part in parts
            ]
        nats = torch.cat(costs, 1)  # [members, tokens and ends]
        # A converging recipe, which hf_synlm plans for each corpus, takes the mean over tokens.
        # Any other recipe takes the loss that the architecture's authors used.
        if isinstance(self._recipe, ConvergingRecipe):
            return nats.mean(1)
        return group.architecture.loss(nats.sum(1), nats.shape[1], len(rows))

    def _epoch(self, random: np.random.RandomState) -> list[Ints]:
        """Deal all the sentences into batches."""
        group, recipe = self._group, self._recipe
        tokens = self._lengths + 1  # with each sentence's end
        if not isinstance(recipe, ConvergingRecipe):
            sentences = self._corpora[0]
            return group.architecture.sentence_batches(group.config, sentences, recipe, random)

        count = max(1, round(tokens.sum() / recipe.batch_tokens))
        shuffled = random.permutation(len(tokens))
        if not self._needs_padding:
            return in_even_parts(shuffled, tokens, count)
        # Each batch gets one part of short sentences, one of middling and one of long ones. It is
        # then nearly as varied as a random batch, and its parts need almost no padding.
        by_length = shuffled[np.argsort(tokens[shuffled], kind="stable")]
        parts = in_even_parts(by_length, tokens, count * _PADDED_PARTS)
        strata = np.array_split(np.arange(len(parts)), _PADDED_PARTS)
        batches: list[list[Ints]] = [[] for _ in strata[0]]
        for stratum in strata:
            for batch, part in zip(batches, random.permutation(stratum), strict=False):
                batch.append(parts[part])
        return [np.concatenate(batch) for batch in batches]


def _shortened(batches: list[Ints], epochs: float) -> list[Ints]:
    """Leave out the end of the last epoch, if `epochs` is not a whole number."""
    return batches[: math.ceil(len(batches) * epochs / math.ceil(epochs))]


def _cut_at_widest_gaps(rows: Ints, lengths: Ints) -> list[Ints]:
    """Cut rows that are sorted by length into a few parts, so that they need the least padding.

    Each cut is the one that saves the most padding, given the cuts before it.
    """
    is_last = np.arange(len(rows)) == len(rows) - 1  # whether each row is the last of its part
    for _ in range(_PADDED_PARTS - 1):
        ends = np.flatnonzero(is_last)
        part = np.searchsorted(ends, np.arange(len(rows)))
        # After a cut behind a row, its part's rows up to it are padded only to its own length.
        rows_so_far = np.arange(len(rows)) - np.append(-1, ends)[part]
        savings = rows_so_far * (lengths[ends[part]] - lengths)
        if savings.max() > 0:
            is_last[savings.argmax()] = True
    return np.split(rows, np.flatnonzero(is_last)[:-1] + 1)


def _uncompiled(group: Group, is_odd_shape: bool) -> AbstractContextManager[object]:
    """Turn compiling off for a batch of an unusual shape, where it costs more than it saves."""
    is_eager = is_odd_shape and can_compile(group.device.type)
    return torch.compiler.set_stance("force_eager") if is_eager else nullcontext()


def _short_to_long(lengths: Ints, count: int) -> list[Ints]:
    """Sort the sentences by length, into at most `count` batches of about equally many tokens."""
    by_length = np.argsort(lengths, kind="stable")
    tokens_before = np.cumsum(lengths[by_length]) - lengths[by_length]
    batch_of_sentence = tokens_before * count // lengths.sum()
    return [by_length[run] for run in runs_of(batch_of_sentence)]
