"""What scoring a test set gives."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from hf_synlm.arrays import Floats


@dataclass(frozen=True)
class Measurement:
    """`perplexity` is in the paper's unit for the model. `nats` is the whole cost, ends of sentence included.

    Costly models may score only the first `sentences` of the test set. `word_nats` gives, when it is
    called, the cost of each word and each end of those sentences; it is None if the model cannot tell.
    """

    perplexity: float
    nats: float
    sentences: int | None = None
    extras: dict[str, float] = field(default_factory=dict)
    word_nats: Callable[[], Floats] | None = None

    def bits_per_word(self, words: int) -> float:
        return self.nats / math.log(2) / words
