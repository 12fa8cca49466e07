"""The training loop of a group. Loss, clipping and optimiser state are each member's own."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.corpora.subwords import END
from hf_synlm.kernels.devices import keep_freed_memory
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.recipe import Recipe
from hf_synlm.training.architectures import RNNG_TYPE
from hf_synlm.training.batches import blocks, shuffled_batches, similar_length_batches
from hf_synlm.training.group import Group


def train(group: Group, corpora: Sequence[Sequences], recipe: Recipe, seed: int) -> Iterator[tuple[int, int]]:
    """Train member i on corpus i, yielding the updates done and their total after each one.

    The corpora are one set of sentences in different word orders. With one seed, every member sees the batches and
    the dropout masks that it would see alone, so languages differ in their data and in nothing else.
    """
    keep_freed_memory()
    random = np.random.RandomState(seed)
    prepare = _trees if group.config.model_type == RNNG_TYPE else _blocks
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

    def mean_over_tokens(rows: Ints, dropout: Dropout) -> Tensor:
        wanted = targets[:, rows]
        return group.block_nats(inputs[:, rows], wanted, dropout).sum((1, 2)) / int((wanted[0] >= 0).sum())

    epochs = [shuffled_batches(inputs.shape[1], recipe.batch_size, random) for _ in range(recipe.epochs)]
    return [batch for epoch in epochs for batch in epoch], mean_over_tokens


def _trees(group: Group, corpora: Sequence[Sequences], recipe: Recipe, random: np.random.RandomState) -> _Prepared:
    started = [corpus.started_by(END) for corpus in corpora]
    subwords = corpora[0].totals((corpora[0].tokens < group.config.num_subwords).astype(np.int64)).astype(np.int64)

    def mean_over_sentences(rows: Ints, dropout: Dropout) -> Tensor:
        return group.tree_nats(np.stack([corpus.take(rows).tokens for corpus in started]), dropout).sum(1) / len(rows)

    epochs = [similar_length_batches(subwords, recipe.batch_size, random) for _ in range(recipe.epochs)]
    return [batch for epoch in epochs for batch in epoch], mean_over_sentences
