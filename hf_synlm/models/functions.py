"""A user's function as a model of a study. Its perplexity is per word, with the ends' cost included."""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from hf_synlm.arrays import Floats
from hf_synlm.data.texts import Texts
from hf_synlm.devices import seeded_globals
from hf_synlm.io.errors import InputError
from hf_synlm.models.language_model import Method
from hf_synlm.models.learner import Fitted, Learner, Line, Stages, Workload, training_share
from hf_synlm.models.scores import Scores
from hf_synlm.models.user_models import Function
from hf_synlm.models.words import WordModel


class FunctionLearner(Learner):
    def reads(self) -> set[str]:
        return super().reads() | {"training_seed"}

    def fit(self, work: Workload) -> Stages:
        [corpus], [seed], fit = (
            work.corpora,
            work.seeds,
            cast(Function, self.design.architecture).fit,
        )
        for stage in self.stages:
            train = training_share(corpus.train, stage)
            bits = _seeded(seed, lambda train=train: fit(train.word_lists()))  # type: ignore[misc]
            yield Fitted(stage, [Line(self.name, FunctionModel(self.name, bits, seed))])


class FunctionModel(WordModel):
    """`bits` gives the cost of a list of words, whole or for each word and the end."""

    def __init__(self, name: str, bits: Callable[[list[str]], Any], seed: int) -> None:
        self.name, self._bits, self._seed = name, bits, seed

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        return np.ones(len(words))

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        words = self.words_of(texts, method)
        answers = _seeded(
            self._seed ^ 1, lambda: [self._bits(sentence) for sentence in words.forest.word_lists()]
        )
        bits = [
            np.array(np.nan if answer is None else answer, np.float64).ravel() for answer in answers
        ]
        if negative := [costs.min() for costs in bits if costs.size and costs.sum() < -1e-9]:
            cause = (
                f"{self.name} gave a sentence {negative[0]:.3g} bits, but a cost is never negative"
            )
            raise InputError(f"{cause}: return minus the log to base 2 of the probability")
        sizes, nats = np.array([len(costs) for costs in bits]), math.log(2) * np.concatenate(bits)
        if not (by_word := np.array_equal(sizes, np.diff(words.offsets))):
            if (sizes != 1).any():
                raise InputError(
                    f"{self.name} must give one cost for a sentence, or one for each word and then for the end"
                )
            nats = np.bincount(words.offsets[1:] - 1, nats).astype(float)  # the end bears it all
        return Scores(nats, words.offsets, partial(self.whole_word_tokens, words), by_word=by_word)


def _seeded(seed: int, call: Callable[[], Any]) -> Any:
    had_torch = "torch" in sys.modules
    with seeded_globals(seed):
        result = call()
    # Code that has only now imported torch drew from it unseeded.
    return result if had_torch or "torch" not in sys.modules else _seeded(seed, call)
