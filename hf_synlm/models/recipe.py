"""The parts of a training recipe that a user can set, with the paper's values.

A user chooses between two recipes. `paper` has the values of Kuribayashi et al. (2024).
`converging`, the default, has the same parts, but `converging.py` plans their values from the
corpus. A block is a run of tokens of fixed length, which may cross sentence boundaries.
"""

import math
from typing import Annotated, Literal

from pydantic import Field

from hf_synlm.io.documents import Schema
from hf_synlm.io.notes import note

# `auto` is bfloat16 on a GPU that has it in hardware, and float32 elsewhere.
Precision = Literal["auto", "float32", "bfloat16"]
RecipeName = Literal["converging", "paper"]
CONVERGING: RecipeName = "converging"
PAPER: RecipeName = "paper"
# The warm-up starts from this learning rate.
_FIRST_RATE = 1e-7
# An epoch should have at least this many updates. The paper's recurrent neural network grammars
# (RNNGs) have 43, and its other models have more.
_UPDATES_AN_EPOCH = 30


class Recipe(Schema):
    """The settings of a training run. The defaults are those of the paper's Transformer.

    Attributes:
        epochs: The number of passes over the training set.
        batch_size: The blocks in a batch, or for an RNNG the most sentences in one.
        block_size: The tokens in a block.
        learning_rate: The highest learning rate, which is reached at the end of the warm-up.
        warmup_steps: The number of updates over which the learning rate rises.
        adam_beta2: The decay rate of Adam's mean of squared gradients.
        weight_decay: The weight decay.
        max_grad_norm: The norm to which gradients are clipped, or 0 for no clipping.
        curriculum: The number of epochs, at the start of training, that read the sentences from
            short to long instead of shuffled. None means that there are no such epochs.
    """

    epochs: Annotated[int, Field(ge=1)] = 10
    batch_size: Annotated[int, Field(ge=1)] = 16
    block_size: Annotated[int, Field(ge=2)] = 128
    learning_rate: Annotated[float, Field(gt=0)] = 5e-4
    warmup_steps: Annotated[int, Field(ge=0)] = 400
    adam_beta2: Annotated[float, Field(ge=0, lt=1)] = 0.98
    weight_decay: Annotated[float, Field(ge=0)] = 0.01
    max_grad_norm: Annotated[float, Field(ge=0)] = 0
    curriculum: Annotated[int, Field(ge=1)] | None = None

    def rate(self, step: int) -> float:
        """Return the learning rate of the update `step`, counted from 0.

        It rises linearly during the warm-up, and then falls with the inverse square root of the
        step. Without a warm-up it is constant.
        """
        if not self.warmup_steps:
            return self.learning_rate
        if step < self.warmup_steps:
            return _FIRST_RATE + step * (self.learning_rate - _FIRST_RATE) / self.warmup_steps
        return self.learning_rate * math.sqrt(self.warmup_steps / step)


def suitable_batch(usual: int, examples: int) -> int:
    """Return the `usual` batch size, or less if so few `examples` would give too few updates."""
    return max(1, min(usual, examples // _UPDATES_AN_EPOCH))


def suitable_warm_up(usual: int, updates: int, model: str) -> int:
    """Return the length of the warm-up, and tell the user if it had to be shortened.

    Args:
        usual: The usual number of warm-up updates.
        updates: The number of all updates. The warm-up takes at most half of them.
        model: The model's name, for the note.
    """
    if usual <= updates // 2:
        return usual
    note(
        f"{model} has too few updates for the usual warm-up of {usual}, so it warms up for half of "
        "them"
    )
    return updates // 2
