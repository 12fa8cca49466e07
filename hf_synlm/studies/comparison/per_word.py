"""The true grammar and users' functions as rows. Their perplexity is per word, with the ends' cost included."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from hf_synlm.arrays import Floats, perplexity
from hf_synlm.devices import seeded_globals
from hf_synlm.evaluation.measurement import Measurement
from hf_synlm.io.errors import InputError
from hf_synlm.models.given import Function
from hf_synlm.models.registry import Design
from hf_synlm.studies.comparison.learner import Fitted, Learner, Stages, Workload, training_share
from hf_synlm.trees.forest import Forest

# Each sentence's nats, and a way to get those of each word and end if there is one.
_Costs = Callable[[Forest], tuple[Floats, Callable[[], Floats] | None]]


def _fitted(work: Workload, stage: float, costs: _Costs) -> Fitted:
    [row], [corpus] = work.rows, work.corpora

    def measure() -> list[dict[str, Measurement]]:
        nats, by_word = costs(corpus.test)
        total, words = float(nats.sum()), len(corpus.test.sentences.tokens)
        return [{row.name: Measurement(perplexity(total, words), total, word_nats=by_word)}]

    return Fitted(stage, measure, lambda member, sentences: {row.name: costs(sentences)[0]})


class Exact(Learner):
    could_cheat = False

    def reads(self, design: Design) -> set[str]:
        return {"pairs"}

    def fit(self, work: Workload) -> Stages:
        from hf_synlm.grammar.oracle import Oracle

        grammar = cast(Any, work.corpora[0].grammar)
        oracle = Oracle(grammar)

        def costs(forest: Forest) -> tuple[Floats, Callable[[], Floats]]:
            sentences = forest.sentences_over(grammar.words)
            return oracle.sentence_nats(sentences), partial(oracle.word_nats, sentences)

        yield _fitted(work, 1.0, costs)


class UsersFunction(Learner):
    def reads(self, design: Design) -> set[str]:
        return super().reads(design) | {"training_seed"}

    def fit(self, work: Workload) -> Stages:
        [row], [corpus], [seed] = work.rows, work.corpora, work.seeds
        for stage in row.stages:
            train = training_share(corpus, stage).word_lists
            bits = _seeded(seed, lambda train=train: cast(Function, row.design.architecture).fit(train()))  # type: ignore[misc]
            yield _fitted(work, stage, partial(_costs, row.name, bits, seed))


def _seeded(seed: int, call: Callable[[], Any]) -> Any:
    had_torch = "torch" in sys.modules
    with seeded_globals(seed):
        result = call()
    # Code that has only now imported torch drew from it unseeded.
    return result if had_torch or "torch" not in sys.modules else _seeded(seed, call)


def _costs(name: str, bits: Callable[[list[str]], Any], seed: int, sentences: Forest) -> Any:
    answers = _seeded(seed ^ 1, lambda: [bits(words) for words in sentences.word_lists()])
    nats = [math.log(2) * np.array(np.nan if answer is None else answer, np.float64).ravel() for answer in answers]
    if negative := [own.min() for own in nats if own.size and own.sum() < -1e-9]:
        cause = f"{name} gave a sentence {negative[0] / math.log(2):.3g} bits, but a cost is never negative"
        raise InputError(f"{cause}: return minus the log to base 2 of the probability")
    sizes = np.array([len(own) for own in nats])
    by_word = bool((sizes == sentences.sentences.lengths + 1).all())
    if not by_word and (sizes != 1).any():
        raise InputError(f"{name} must give one cost for a sentence, or one for each word and then for the end")
    return np.array([own.sum() for own in nats]), partial(np.concatenate, nats) if by_word else None
