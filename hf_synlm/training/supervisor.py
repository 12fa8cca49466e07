"""What the default training recipe (`models.converging`) does with the validation loss.

A `Supervisor` keeps a moving average of the weights, which scores better than the latest ones do.
At each of ten checks, the training loop measures the losses of that average. The supervisor then
acts for each of the models that train together, which are called members:

- it sets the weight decay in proportion to the gap between the validation and the training loss;
- it keeps the average if its validation loss is the best so far;
- it stops the member if the last few checks were all worse than the best.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hf_synlm.arrays import Bools, Floats, Ints, Sequences
from hf_synlm.models.converging import ConvergingRecipe
from hf_synlm.training.muon import Muon

CHECKS = 10
# A member stops after this many checks in a row that did not beat its best.
_PATIENCE = 3
# The average covers about this last share of the updates so far.
_AVERAGED_SHARE = 0.1
# A training loss that rises by this factor over its lowest value means divergence.
_DIVERGED_RISE = 1.5
# A check reads this share of the tokens of all epochs, so checks add only a few percent of time.
_CHECKED_SHARE = 1 / 160
_FEWEST_CHECKED_TOKENS = 4_000


class Losses(NamedTuple):
    """Each member's loss in nats per token, on samples of the training and the validation set."""

    training: Floats
    validation: Floats


def check_steps(updates: int) -> set[int]:
    """Return the numbers of the updates after which the losses are measured."""
    return {math.ceil(updates * check / CHECKS) for check in range(1, CHECKS + 1)}


def checked_rows(sentences: Sequences, trained_tokens: float) -> Ints:
    """Choose the sentences that a check reads, at even steps through a set.

    Args:
        sentences: A training or validation set.
        trained_tokens: The number of tokens in all the updates of the training.
    """
    wanted = max(_FEWEST_CHECKED_TOKENS, _CHECKED_SHARE * trained_tokens)
    tokens_and_ends = len(sentences.tokens) + len(sentences)
    share = min(1, wanted / tokens_and_ends)
    count = math.ceil(share * len(sentences))
    return np.arange(count) * len(sentences) // count


class Supervisor:
    """The average and the best weights of a training, and its decisions about each member.

    Args:
        optimiser: What trains the weights. Its weight decay is adjusted.
        recipe: The training's recipe.

    Attributes:
        checks: [members]: the number of checks that the member has had while it was running.
        has_stopped: [members]: whether the member has stopped improving, or has diverged. It may
            still be updated with its group, but that no longer changes its result.
        has_diverged: [members]: whether its training loss has risen steeply, or is not a number.
    """

    def __init__(self, optimiser: Muon, recipe: ConvergingRecipe) -> None:
        self._optimiser, self._recipe = optimiser, recipe
        self._weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        self._average = [weight.detach().clone() for weight in self._weights]
        self._best = [weight.detach().clone() for weight in self._weights]
        members = len(optimiser.weight_decay)  # each member has its own
        self._lowest = Losses(np.full(members, np.inf), np.full(members, np.inf))
        self._checks_since_best = np.zeros(members, np.int64)
        self.checks = np.zeros(members, np.int64)
        self.has_stopped = np.zeros(members, bool)
        self.has_diverged = np.zeros(members, bool)

    @torch.no_grad()
    def record_update(self, done: int) -> None:
        """Add the latest weights to the average. `done` is the number of updates so far."""
        # An average that gives the latest value a share of 1/n covers about the last n values.
        share_of_latest = min(1, 1 / (_AVERAGED_SHARE * done))
        torch._foreach_lerp_(self._average, self._weights, share_of_latest)

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the averaged weights in the model for a while. A stopped member gets its best."""
        latest = [weight.detach().clone() for weight in self._weights]
        self._copy(self._average, self._weights)
        self._copy(self._best, self._weights, self.has_stopped)
        try:
            yield
        finally:
            self._copy(latest, self._weights)

    def review(self, losses: Losses) -> None:
        """Act on the losses that were measured on the averaged weights."""
        is_running = ~self.has_stopped
        self.checks += is_running
        is_steady = losses.training < _DIVERGED_RISE * self._lowest.training  # false for NaN
        has_just_diverged = is_running & ~is_steady
        has_improved = is_running & (losses.validation < self._lowest.validation)
        # A diverged member keeps its ruined weights, or its early ones would pass for a result.
        self._copy(self._average, self._best, has_improved | has_just_diverged)

        self._lowest = Losses(*np.fmin(self._lowest, losses))
        self._checks_since_best = np.where(has_improved, 0, self._checks_since_best + 1)
        self.has_diverged |= has_just_diverged
        self.has_stopped |= has_just_diverged | (self._checks_since_best >= _PATIENCE)

        if self._recipe.decay_for_gap is not None:  # None if the user has set the weight decay
            with np.errstate(all="ignore"):  # a diverged member's losses may be infinite or NaN
                gap = np.nan_to_num(1 - losses.training / losses.validation)
            initial, most = self._recipe.weight_decay, self._recipe.most_weight_decay
            decay = np.clip(self._recipe.decay_for_gap * gap, initial, most)
            self._optimiser.weight_decay.copy_(torch.from_numpy(decay))

    def finish(self) -> None:
        """Leave each member with its best weights, or with its average if none was checked."""
        self._copy(self._average, self._weights)
        self._copy(self._best, self._weights, self.checks > 0)

    def state_dict(self) -> dict[str, Any]:
        """Return all that resuming needs, as tensors and lists of them."""
        return {
            "average": self._average,
            "best": self._best,
            "weight_decay": self._optimiser.weight_decay,
            "lowest": torch.from_numpy(np.stack(self._lowest)),
            "checks_since_best": torch.from_numpy(self._checks_since_best),
            "checks": torch.from_numpy(self.checks),
            "has_stopped": torch.from_numpy(self.has_stopped),
            "has_diverged": torch.from_numpy(self.has_diverged),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state` that `state_dict` returned."""
        self._copy(state["average"], self._average)
        self._copy(state["best"], self._best)
        self._optimiser.weight_decay.copy_(state["weight_decay"])
        self._lowest = Losses(*state["lowest"].cpu().numpy())
        self._checks_since_best = state["checks_since_best"].cpu().numpy()
        self.checks = state["checks"].cpu().numpy()
        self.has_stopped = state["has_stopped"].cpu().numpy()
        self.has_diverged = state["has_diverged"].cpu().numpy()

    @torch.no_grad()
    def _copy(
        self, sources: Sequence[Tensor], targets: Sequence[Tensor], mask: Bools | None = None
    ) -> None:
        """Copy weights: those of all members, or of the members for which `mask` is true."""
        count = len(self.has_stopped)
        chosen = range(count) if mask is None else np.flatnonzero(mask).tolist()
        for source, target in zip(sources, targets, strict=True):
            if len(chosen) == count:
                target.copy_(source)
            else:
                for member in chosen:
                    target[member].copy_(source[member])
