"""The parts of a training recipe that a user can set, with the paper's values."""

import math
from typing import Annotated, Literal

from pydantic import Field

from hf_synlm.io.documents import Schema
from hf_synlm.io.notes import note

Precision = Literal["auto", "float32", "bfloat16"]
RecipeName = Literal["converging", "paper"]
CONVERGING: RecipeName = "converging"
PAPER: RecipeName = "paper"
_FIRST_RATE = 1e-7
_UPDATES_AN_EPOCH = 30  # the paper's RNNGs have 43, and its other models more


class Recipe(Schema):
    """`batch_size` counts blocks of `block_size` tokens, or for RNNGs sentences at most."""

    epochs: Annotated[int, Field(ge=1)] = 10
    batch_size: Annotated[int, Field(ge=1)] = 16
    block_size: Annotated[int, Field(ge=2)] = 128
    learning_rate: Annotated[float, Field(gt=0)] = 5e-4
    warmup_steps: Annotated[int, Field(ge=0)] = 400
    adam_beta2: Annotated[float, Field(ge=0, lt=1)] = 0.98
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    max_grad_norm: Annotated[float, Field(ge=0)] = 0
    curriculum: Annotated[int, Field(ge=1)] | None = (
        None  # so many first epochs go from short sentences to long
    )

    def rate(self, step: int) -> float:
        """Linear warm-up and then inverse square root; constant when there is no warm-up."""
        if not self.warmup_steps:
            return self.learning_rate
        if step < self.warmup_steps:
            return _FIRST_RATE + step * (self.learning_rate - _FIRST_RATE) / self.warmup_steps
        return self.learning_rate * math.sqrt(self.warmup_steps / step)


def suitable_batch(usual: int, examples: int) -> int:
    """The usual batch, or a smaller one where that would leave an epoch too few updates to learn from."""
    return max(1, min(usual, examples // _UPDATES_AN_EPOCH))


def suitable_warm_up(usual: int, updates: int, model: str) -> int:
    """The usual warm-up, but at most half of the training."""
    if usual <= updates // 2:
        return usual
    note(
        f"{model} has too few updates for the usual warm-up of {usual}, so it warms up for half of them"
    )
    return updates // 2
