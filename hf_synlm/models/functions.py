"""A user's Python function as a model of a study.

`register_model` takes the function, which is called with the training sentences and returns a
function that scores a sentence. The model's perplexity is per word, and includes the cost of the
sentences' ends.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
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
from hf_synlm.models.user_models import Fit, Function
from hf_synlm.models.words import WordModel
from hf_synlm.trees.forest import Forest


class FunctionLearner(Learner):
    """Fits a user's model by calling their function on the training sentences."""

    def settings_read(self) -> set[str]:
        """Return the names of the study's settings that matter to this model."""
        return super().settings_read() | {"training_seed"}

    def check(self) -> None:
        self.require_no_fields()  # a function has no config whose fields a user could set

    def fit(self, work: Workload) -> Stages:
        """Call the function at each stage, and yield its model as one line of the study's table."""
        [corpus] = work.corpora  # this learner is given one language at a time
        [seed] = work.seeds
        fit = cast(Function, self.design.architecture).fit
        for stage in self.stages:  # a stage is a share of the training sentences
            train = training_share(corpus.train, stage)
            bits = _seeded(seed, partial(_fit_to, train, fit))
            if not callable(bits):
                cause = f"{self.name} must return a function that scores a sentence"
                raise InputError(f"{cause}, not {bits!r:.80}")
            yield Fitted(stage, [Line(self.name, FunctionModel(self.name, bits, seed))])


class FunctionModel(WordModel):
    """The scoring function that a user's function returned, as a language model.

    Args:
        name: What messages and tables call the model.
        bits: The function. From a list of words, it gives either the sentence's cost in bits, or
            the cost of each word and then of the end.
        seed: The seed of the global generators, in case the function draws random numbers.
    """

    def __init__(self, name: str, bits: Callable[[list[str]], Any], seed: int) -> None:
        self.name = name
        self._bits = bits
        self._seed = seed

    def pieces_needed(self, words: Sequence[str]) -> Floats:
        """Return how many tokens each of the `words` takes. Here each is one known token."""
        return np.ones(len(words))

    def _answers(self, sentences: Forest) -> list[Floats]:
        return [self._as_costs(self._bits(words)) for words in sentences.word_lists()]

    def _as_costs(self, answer: Any) -> Floats:
        """Return what the function gave for one sentence as an array. None becomes NaN."""
        if isinstance(answer, Iterator):
            answer = list(answer)
        try:
            return np.array(answer, np.float64).ravel()
        except (TypeError, ValueError) as error:
            cause = f"{self.name} must give its costs as numbers"
            raise InputError(f"{cause}, not {answer!r:.80}") from error

    def token_scores(self, texts: Texts, method: Method) -> Scores:
        """Return the cost of each word and each end, as the user's function gives them."""
        words = self.words_of(texts, method)
        scoring_seed = self._seed ^ 1  # so that scoring does not repeat the draws of training
        bits = _seeded(scoring_seed, partial(self._answers, words.forest))
        negative = [costs.sum() for costs in bits if costs.size and costs.sum() < -1e-9]
        if negative:
            raise InputError(
                f"{self.name} gave a sentence {negative[0]:.3g} bits, but a cost is never "
                "negative: return minus the log to base 2 of the probability"
            )
        sizes = np.array([len(costs) for costs in bits])
        nats = math.log(2) * np.concatenate(bits)
        # The offsets count each sentence's words and its end.
        by_word = np.array_equal(sizes, np.diff(words.offsets))
        if not by_word:
            if (sizes != 1).any():
                raise InputError(
                    f"{self.name} must give one cost for a sentence, or one for each word and then "
                    "for the end"
                )
            # A sentence's whole cost is put on its end, and its words cost nothing.
            ends = words.offsets[1:] - 1
            nats = np.bincount(ends, weights=nats).astype(float)
        return Scores(nats, words.offsets, partial(self.whole_word_tokens, words), by_word=by_word)


def _fit_to(train: Forest, fit: Fit) -> Any:
    """Call a user's function on new lists of the training words, which it is free to change."""
    return fit(train.word_lists())


def _seeded(seed: int, call: Callable[[], Any]) -> Any:
    """Return the result of `call`, run with the global generators seeded."""
    had_torch = "torch" in sys.modules
    with seeded_globals(seed):
        result = call()
    # If the call itself imported torch, torch's generator was not seeded, so call it again.
    return result if had_torch or "torch" not in sys.modules else _seeded(seed, call)
