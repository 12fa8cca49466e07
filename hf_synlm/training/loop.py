"""The training loop of a group. Loss, clipping and optimiser state are each member's own."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.batches import blocks, shuffled_batches
from hf_synlm.models.recipe import Recipe
from hf_synlm.training.group import Group


def train(group: Group, corpora: Sequence[Sequences], recipe: Recipe, seed: int) -> Iterator[tuple[int, int]]:
    """Train member i on corpus i, yielding the updates done and their total after each one.

    The corpora are one set of sentences in different word orders. With one seed, every member sees the batches and
    the dropout masks that it would see alone, so languages differ in their data and in nothing else.
    """
    random = np.random.RandomState(seed)
    prepare = _sentences if group.architecture.whole_sentences else _blocks
    batches, losses = prepare(group, corpora, recipe, random)
    dropout = Dropout(True, torch.Generator(group.device).manual_seed(seed))
    optimiser = torch.optim.AdamW(
        group.weights.values(), betas=(0.9, recipe.adam_beta2), weight_decay=recipe.weight_decay, fused=True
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


def _blocks(group: Group, corpora: Sequence[Sequences], recipe: Recipe, random: np.random.RandomState) -> _Prepared:
    inputs, targets = map(np.stack, zip(*(blocks(corpus, recipe.block_size) for corpus in corpora), strict=True))

    def losses(rows: Ints, dropout: Dropout) -> Tensor:
        wanted = targets[:, rows]
        nats = group.block_nats(inputs[:, rows], wanted, dropout).sum((1, 2))
        return group.architecture.loss(nats, int((wanted[0] >= 0).sum()), len(rows))

    epochs = [shuffled_batches(inputs.shape[1], recipe.batch_size, random) for _ in range(recipe.epochs)]
    return [batch for epoch in epochs for batch in epoch], losses


def _sentences(group: Group, corpora: Sequence[Sequences], recipe: Recipe, random: np.random.RandomState) -> _Prepared:
    def losses(rows: Ints, dropout: Dropout) -> Tensor:
        nats = group.sentence_nats([corpus.take(rows) for corpus in corpora], dropout)
        return group.architecture.loss(nats.sum(1), nats.shape[1], len(rows))

    epochs = [
        group.architecture.sentence_batches(group.config, corpora[0], recipe, random) for _ in range(recipe.epochs)
    ]
    return [batch for epoch in epochs for batch in epoch], losses
