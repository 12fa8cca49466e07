"""What scoring a test set gives."""

import math
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Measurement:
    """`perplexity` is in the paper's unit for the model. `nats` is the whole cost, ends of sentence included.

    Costly models may score only the first `sentences` of the test set.
    """

    perplexity: float
    nats: float
    sentences: int | None = None
    extras: dict[str, float] = field(default_factory=dict)

    def bits_per_word(self, words: int) -> float:
        return self.nats / math.log(2) / words


def perplexity(nats: float, units: int) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(nats / units))
