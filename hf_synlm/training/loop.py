"""The loop that trains a study's neural models, a group at a time.

Each model of the group is a member, and has its own loss, gradient clipping and optimiser state.
Under the recipe of Kuribayashi et al. (2024), "the paper", the optimiser is AdamW. Under the
default recipe of `models.converging` it is Muon, and a `Supervisor` watches the validation loss.
"""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import numpy as np
import torch

from hf_synlm.arrays import Bools, Floats, Ints, Sequences
from hf_synlm.kernels.grouped import Dropout
from hf_synlm.models.converging import ConvergingRecipe
from hf_synlm.models.recipe import Recipe
from hf_synlm.training.feeds import BlockFeed, Feed, SentenceFeed
from hf_synlm.training.group import Group
from hf_synlm.training.muon import Muon
from hf_synlm.training.supervisor import Losses, Supervisor, check_steps, checked_rows


class CurvePoint(NamedTuple):
    """Each member's total nats on the checked validation sentences, after a share of updates."""

    share: float
    nats: Floats


class Training:
    """One training of a group, in which member i learns corpus i.

    The corpora are one set of sentences in different word orders. Every member sees the batches
    and the dropout masks that it would see alone, so its result does not depend on its group.

    Args:
        group: The models.
        corpora: Each member's training sentences.
        recipe: The paper's recipe, or a `ConvergingRecipe`.
        seed: What draws the batches and the dropout masks.
        member_seeds: With these, each member shuffles its blocks differently. Batches of whole
            sentences are always the same for all members.
        validation: Each member's validation sentences. Without them no loss is checked.
        in_blocks: Whether to train on blocks, if the model can. A block is a run of a fixed number
            of tokens, which may cross sentences.

    Attributes:
        total: The number of planned updates.
        checked_rows: The validation sentences that each check reads.
        curve: The validation loss at each check so far. The checks are evenly spaced.
        supervisor: What averages the weights and stops each member, or None under the paper's
            recipe.
    """

    def __init__(
        self,
        group: Group,
        corpora: Sequence[Sequences],
        recipe: Recipe,
        seed: int,
        *,
        member_seeds: Sequence[int] | None = None,
        validation: Sequence[Sequences] = (),
        in_blocks: bool = True,
    ) -> None:
        self.group, self.recipe = group, recipe
        self._feed: Feed
        self._block_size: int | None = None  # None means whole sentences
        if in_blocks and not group.architecture.whole_sentences:
            self._feed = BlockFeed(group, corpora, recipe, member_seeds or [seed])
            self._block_size = recipe.block_size
        else:
            self._feed = SentenceFeed(group, corpora, recipe, seed)
        self.total = len(self._feed.batches)
        generator = torch.Generator(group.device).manual_seed(seed)
        self._dropout = Dropout(training=True, generator=generator)

        self._optimiser: torch.optim.Optimizer
        self.supervisor: Supervisor | None = None
        if isinstance(recipe, ConvergingRecipe):
            self._optimiser = Muon(group.model, group.weights, recipe, group.size)
            self.supervisor = Supervisor(self._optimiser, recipe)
            # As further noise, a sentence may start at a random position, up to this one.
            self._dropout.position_shift = recipe.position_shift
        else:
            self._optimiser = torch.optim.AdamW(
                group.weights.values(),
                betas=(0.9, recipe.adam_beta2),
                weight_decay=recipe.weight_decay,
                fused=True,
            )
        # Only Muon's rates are used. The paper's recipe computes its rate anew at each update.
        self._highest_rates = [part["lr"] for part in self._optimiser.param_groups]

        # Each sentence also has a token for its end. The checks read more in a longer training.
        trained_tokens = recipe.epochs * (len(corpora[0].tokens) + len(corpora[0]))
        # The supervisor compares the loss on some training sentences with the validation loss.
        training_rows = checked_rows(corpora[0], trained_tokens)
        self._training_sample = [corpus.take(training_rows) for corpus in corpora]
        self.checked_rows: Ints = np.zeros(0, np.int64)
        if validation:
            self.checked_rows = checked_rows(validation[0], trained_tokens)
        self._validation_sample = [part.take(self.checked_rows) for part in validation]
        self.curve: list[CurvePoint] = []

    def updates(self) -> Iterator[int]:
        """Train, and yield the number of updates done after each one.

        The last number is `total`, even if every member has stopped early. By then the group holds
        its final weights.
        """
        checks = check_steps(self.total) if self._validation_sample else set()
        supervisor = self.supervisor
        for step, rows in enumerate(self._feed.batches):
            self._set_learning_rates(step)
            self._feed.losses(rows, self._dropout).sum().backward()
            if self.recipe.max_grad_norm:
                self.group.clip_gradients(self.recipe.max_grad_norm)
            self._optimiser.step()
            self._optimiser.zero_grad()

            done = step + 1
            if supervisor:
                supervisor.record_update(done)  # adds the new weights to their moving average
            if done in checks:
                self._check(done)
            if done == self.total or (supervisor and supervisor.has_stopped.all()):
                break
            yield done
        if supervisor:
            supervisor.finish()
        yield self.total

    def run(self) -> None:
        """Do all the updates."""
        for _ in self.updates():
            pass

    @property
    def has_diverged(self) -> Bools:
        """[members]: whether a check found that the member's training had gone wrong."""
        if self.supervisor:
            return self.supervisor.has_diverged
        return ~np.isfinite(self.curve[-1].nats) if self.curve else np.zeros(self.group.size, bool)

    def checks_made(self, member: int) -> int:
        """Return how many points of the curve there were when a member stopped."""
        return int(self.supervisor.checks[member]) if self.supervisor else len(self.curve)

    def as_scored(self) -> AbstractContextManager[None]:
        """Put the weights that are to be scored in the group, for the length of a `with` block.

        Under the converging recipe those are the moving average, and otherwise the latest ones.
        """
        return self.supervisor.averaged() if self.supervisor else nullcontext()

    def _set_learning_rates(self, step: int) -> None:
        for part, highest in zip(self._optimiser.param_groups, self._highest_rates, strict=True):
            if isinstance(self.recipe, ConvergingRecipe):
                part["lr"] = highest * self.recipe.rate_factor(step, self.total)
            else:
                part["lr"] = self.recipe.rate(step)

    def _check(self, done: int) -> None:
        """Measure the losses after `done` updates, for the curve and for the supervisor."""
        # Both arrays of costs are [members, tokens and ends].
        with self.as_scored():
            validation = self.group.scored_nats(self._validation_sample, self._block_size)
            if self.supervisor:
                training = self.group.scored_nats(self._training_sample, self._block_size)
        self.curve.append(CurvePoint(done / self.total, validation.sum(1)))
        if self.supervisor:
            self.supervisor.review(Losses(training.mean(1), validation.mean(1)))
