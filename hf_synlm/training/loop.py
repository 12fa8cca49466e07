"""The training loop of a group. Each member has a separate loss, clipping and optimiser state."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints, Sequences, runs_of
from hf_synlm.devices import can_compile
from hf_synlm.kernels.grouped import Dropout, on_device
from hf_synlm.models.batches import blocks
from hf_synlm.models.recipe import Recipe
from hf_synlm.training.group import Group

_PADDED_PARTS = 3


def train(
    group: Group,
    corpora: Sequence[Sequences],
    recipe: Recipe,
    seed: int,
    member_seeds: Sequence[int] | None = None,
    *,
    in_blocks: bool = True,
) -> Iterator[tuple[int, int]]:
    """Train member i on corpus i, yielding the updates done and their total after each one.

    The corpora are one set of sentences in different word orders. Every member sees the batches and the dropout masks
    that it would see alone. With `member_seeds`, each shuffles its blocks differently; whole sentences stay in step.
    Without `in_blocks`, any model trains on whole sentences.
    """
    if group.architecture.whole_sentences or not in_blocks:
        batches, losses = _sentences(group, corpora, recipe, np.random.RandomState(seed))
    else:
        batches, losses = _blocks(group, corpora, recipe, member_seeds or [seed])
    dropout = Dropout(True, torch.Generator(group.device).manual_seed(seed))
    optimiser = torch.optim.AdamW(
        group.weights.values(),
        betas=(0.9, recipe.adam_beta2),
        weight_decay=recipe.weight_decay,
        fused=True,
    )
    for step, rows in enumerate(batches):
        optimiser.param_groups[0]["lr"] = recipe.rate(step)
        losses(rows, dropout).sum().backward()
        if recipe.max_grad_norm:
            group.clip_gradients(recipe.max_grad_norm)
        optimiser.step()
        optimiser.zero_grad()
        yield step + 1, len(batches)


_Prepared = tuple[list[Ints], Callable[[Ints, Dropout], Tensor]]


def _blocks(
    group: Group, corpora: Sequence[Sequences], recipe: Recipe, seeds: Sequence[int]
) -> _Prepared:
    """A batch is [seeds, blocks]. A curriculum's blocks, of the sentences sorted by length, follow the usual ones."""
    by_length, ordered = (
        np.argsort(corpora[0].lengths, kind="stable"),
        min(recipe.curriculum or 0, recipe.epochs),
    )
    streams = [[corpus, corpus.take(by_length)] if ordered else [corpus] for corpus in corpora]
    cut = np.array([[blocks(stream, recipe.block_size) for stream in member] for member in streams])
    count, members = cut.shape[3], np.arange(len(corpora))[:, None]
    inputs, targets = (
        cut[:, :, side].reshape(len(corpora), -1, recipe.block_size) for side in (0, 1)
    )

    def losses(rows: Ints, dropout: Dropout) -> Tensor:
        wanted = targets[members, rows]
        with _uncompiled(group, rows.shape[1] < recipe.batch_size):
            nats = group.block_nats(inputs[members, rows], wanted, dropout).sum((1, 2))
        return group.architecture.loss(
            nats, on_device((wanted >= 0).sum((1, 2)), group.device), rows.shape[1]
        )

    randoms = [np.random.RandomState(seed) for seed in seeds]
    epochs = [count + np.arange(count)[None]] * ordered
    epochs += [
        np.stack([random.permutation(count) for random in randoms])
        for _ in range(ordered, recipe.epochs)
    ]
    starts = range(recipe.batch_size, count, recipe.batch_size)
    return [batch for epoch in epochs for batch in np.split(epoch, starts, axis=1)], losses


def _sentences(
    group: Group, corpora: Sequence[Sequences], recipe: Recipe, random: np.random.RandomState
) -> _Prepared:
    def losses(rows: Ints, dropout: Dropout) -> Tensor:
        parts = [rows]
        is_padded = not group.architecture.whole_sentences
        if is_padded:  # so sentences of like length go together
            parts = np.array_split(
                rows[np.argsort(corpora[0].lengths[rows])], min(len(rows), _PADDED_PARTS)
            )
        with _uncompiled(group, is_padded):
            costs = [
                group.sentence_nats([corpus.take(part) for corpus in corpora], dropout)
                for part in parts
            ]
        nats = torch.cat(costs, 1) if is_padded else costs[0]
        return group.architecture.loss(nats.sum(1), nats.shape[1], len(rows))

    batches = []
    for epoch in range(recipe.epochs):
        usual = group.architecture.sentence_batches(group.config, corpora[0], recipe, random)
        batches += (
            _short_to_long(corpora[0].lengths, len(usual))
            if epoch < (recipe.curriculum or 0)
            else usual
        )
    return batches, losses


def _uncompiled(group: Group, is_odd_shape: bool) -> AbstractContextManager[object]:
    """To compile again for a batch of another shape would take longer than it could ever save."""
    is_eager = is_odd_shape and can_compile(group.device.type)
    return torch.compiler.set_stance("force_eager") if is_eager else nullcontext()


def _short_to_long(lengths: Ints, count: int) -> list[Ints]:
    """At most `count` batches, of about equally many tokens."""
    by_length = np.argsort(lengths, kind="stable")
    before = np.cumsum(lengths[by_length]) - lengths[by_length]
    return [by_length[run] for run in runs_of(before * count // lengths.sum())]
