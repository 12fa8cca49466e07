"""One job of the memory study: fit windowed models to one language with one m, and score them."""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.data.sources.base import GrammarSource, TreeSource
from hf_synlm.data.texts import CorpusTexts
from hf_synlm.grammar.analysis import analyse
from hf_synlm.models.language_model import Method
from hf_synlm.models.loading import grammar_model
from hf_synlm.models.windowed.language_model import Windows
from hf_synlm.models.windowed.symbols import Symbols
from hf_synlm.studies.folder import Key
from hf_synlm.studies.memory.settings import TEXT_ONLY, MemorySettings
from hf_synlm.trees.enumeration import all_perfect_trees

# The next height has 2^31 strings.
HIGHEST_EXACT = 6


def is_perfect(config: MemorySettings) -> bool:
    """Whether the trees are the paper's perfect binary ones."""
    return not (config.grammar or config.treebank)


def is_exact(config: MemorySettings) -> bool:
    """Whether the test set is every string of the language."""
    return is_perfect(config) and config.height <= HIGHEST_EXACT


@dataclass(frozen=True)
class Task:
    model: str
    language: str
    order: str
    m: int | str
    windows: tuple[int, ...]


class Language:
    """The training and the test trees, with their costs under the grammar."""

    def __init__(
        self,
        source: TreeSource,
        order: str,
        config: MemorySettings,
        treebank_rows: tuple[Ints, Ints] | None,
    ) -> None:
        """`treebank_rows` are a treebank's training and test trees."""
        self.order, self.config, language = order, config, source.language(order)
        self.grammar = source.grammar and source.grammar.with_setting(
            source.orders.setting(*language)
        )
        trees = source.arranged(source.derivations(0, config.sentences, config.seed), *language)
        if not isinstance(source, GrammarSource):
            self.train, self.test = map(trees.take, treebank_rows or ())
        elif self.grammar and is_exact(config):
            self.train, self.test = trees, all_perfect_trees(self.grammar)
        else:
            held_out = source.sample(config.held_out, config.seed, skip=config.sentences)
            self.train, self.test = trees, source.arranged(held_out, *language)
        self.symbols = Symbols.of(self.train, closed=self.grammar is not None)
        self.ids = cache(self.symbols.tokens)

    @cached_property
    def true_nats(self) -> tuple[Any, Any]:
        """Of each training and each test sentence. A perfect grammar's strings are all equally likely."""
        if self.grammar is None:
            return math.nan, math.nan
        if is_perfect(self.config):
            return (analyse(self.grammar).entropy_bits * math.log(2),) * 2
        oracle = grammar_model(self.grammar)
        train, test = (
            oracle.token_scores(CorpusTexts(trees), Method()) for trees in (self.train, self.test)
        )
        return train.sentence_nats, test.sentence_nats


def run_task(language: Language, task: Task) -> dict[Key, dict[str, float]]:
    """The results of each of the task's windows."""
    config, results = language.config, {}
    windows = Windows(
        language.symbols, language.ids, language.train, None if task.m == TEXT_ONLY else int(task.m)
    )
    is_counted = task.model == "count"
    models = (
        windows.counted(task.windows)
        if is_counted
        else windows.neural(task.windows, config.steps, config.seed)
    )
    true_train, true_test = language.true_nats
    for window, model in zip(task.windows, models, strict=True):
        train = model.token_scores(CorpusTexts(language.train), Method())
        test = model.token_scores(
            CorpusTexts(language.test), Method(measures=("structure_accuracy",))
        )
        costs = test.sentence_nats
        varying = costs if language.grammar is None else costs - true_test
        results[task.model, task.language, window, task.m] = {
            "kl": float(np.mean(costs - true_test)),
            "kl_corpus": float(train.total_nats / len(language.train) - np.mean(true_train)),
            "structure_accuracy": float(test.measures["structure_accuracy"].mean()),
            "standard_error": 0.0
            if is_exact(config)
            else float(np.std(varying, ddof=1) / math.sqrt(len(costs))),
            "cross_entropy": float(costs.mean()),
        }
    return results
