"""One job of the memory study, which fits and scores some models on one language and one m.

A model sees a window of the last k tokens, and gets a memory token about every m words. "The
paper" is that of Ishii and Miyao, whose grammar makes perfect binary trees: all their words are at
the same depth.
"""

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

# Up to this height of the perfect trees, the test set is the whole language. One level higher, the
# language has 2^31 strings, which are too many to sum over.
HIGHEST_EXACT = 6


def is_perfect(config: MemorySettings) -> bool:
    """Return whether `config` asks for the paper's perfect binary trees."""
    return not (config.grammar or config.treebank)


def is_exact(config: MemorySettings) -> bool:
    """Return whether the test set under `config` is every string of the language."""
    return is_perfect(config) and config.height <= HIGHEST_EXACT


@dataclass(frozen=True)
class Task:
    """The models that one job fits.

    Attributes:
        model: `count` or `neural`.
        language: The language's name in the results.
        order: Its word order.
        m: The interval between memory tokens, or `T` for none.
        windows: The values of k, each of which gives one result.
    """

    model: str
    language: str
    order: str
    m: int | str
    windows: tuple[int, ...]


class Language:
    """The training and the test trees of one language, with their costs under its grammar.

    Args:
        source: The grammar or treebank.
        order: The word order.
        config: The study's settings.
        treebank_rows: For a treebank, the numbers of its training and its test trees.
    """

    def __init__(
        self,
        source: TreeSource,
        order: str,
        config: MemorySettings,
        treebank_rows: tuple[Ints, Ints] | None,
    ) -> None:
        self.order = order
        self.config = config
        # A variant gives values to any switches that the order's name leaves out.
        exact_order, variant = source.language(order)
        self.grammar = None
        if source.grammar:
            switch_values = source.orders.setting(exact_order, variant)
            self.grammar = source.grammar.with_setting(switch_values)
        # A grammar samples this many trees, but a treebank gives all that it has.
        derivations = source.derivations(fold=0, sentences=config.sentences, seed=config.seed)
        trees = source.arranged(derivations, exact_order, variant)
        if not isinstance(source, GrammarSource):
            assert treebank_rows is not None
            train_rows, test_rows = treebank_rows
            self.train, self.test = trees.take(train_rows), trees.take(test_rows)
        elif self.grammar and is_exact(config):
            self.train, self.test = trees, all_perfect_trees(self.grammar)
        else:
            held_out = source.sample(config.held_out, config.seed, skip=config.sentences)
            self.train, self.test = trees, source.arranged(held_out, exact_order, variant)
        # The vocabulary is closed if a grammar lists every word, so that none can be unknown.
        self.symbols = Symbols.of(self.train, closed=self.grammar is not None)
        self.ids = cache(self.symbols.tokens)  # all models share the ids of a set of trees

    @cached_property
    def true_nats(self) -> tuple[Any, Any]:
        """The grammar's costs of the training and of the test sentences, or NaN without a grammar.

        Each is an array over the sentences, or one number if all sentences cost the same.
        """
        if self.grammar is None:
            return math.nan, math.nan
        if is_perfect(self.config):
            # All strings of a perfect grammar are equally likely, so each costs the entropy.
            nats = analyse(self.grammar).entropy_bits * math.log(2)
            return nats, nats
        oracle = grammar_model(self.grammar)
        default_options = Method()
        train = oracle.token_scores(CorpusTexts(self.train), default_options)
        test = oracle.token_scores(CorpusTexts(self.test), default_options)
        return train.sentence_nats, test.sentence_nats


def run_task(language: Language, task: Task) -> dict[Key, dict[str, float]]:
    """Fit and score a `task`'s models on a `language`, as in the study of Ishii and Miyao.

    KL(grammar ‖ model) is the mean over the test sentences of the model's cost minus the
    grammar's. It is exact if the test set is the whole language, whose strings are equally likely.
    Otherwise the test set is a sample, and the mean is an estimate. A treebank has no grammar, so
    its KL is NaN, and the standard error is that of the cross-entropy.

    Returns:
        The numbers of a row of kl.csv for each of the task's windows, by the result's key.
    """
    config = language.config
    interval = None if task.m == TEXT_ONLY else int(task.m)
    windows = Windows(language.symbols, language.ids, language.train, interval)
    if task.model == "count":
        models = windows.counted(task.windows)
    else:
        models = windows.neural(task.windows, config.steps, config.seed)
    true_train, true_test = language.true_nats
    # This measure says for each token whether the model put the right memory token, or rightly
    # none, after it.
    with_accuracy = Method(measures=("structure_accuracy",))
    results = {}
    for window, model in zip(task.windows, models, strict=True):
        train = model.token_scores(CorpusTexts(language.train), Method())
        test = model.token_scores(CorpusTexts(language.test), with_accuracy)
        costs = test.sentence_nats
        standard_error = 0.0
        if not is_exact(config):
            averaged = costs if language.grammar is None else costs - true_test
            standard_error = float(np.std(averaged, ddof=1) / math.sqrt(len(costs)))
        results[task.model, task.language, window, task.m] = {
            "kl": float(np.mean(costs - true_test)),
            # This is the paper's estimate of KL, which is made on the training sentences.
            "kl_corpus": float(train.total_nats / len(language.train) - np.mean(true_train)),
            "structure_accuracy": float(test.measures["structure_accuracy"].mean()),
            "standard_error": standard_error,
            "cross_entropy": float(costs.mean()),
        }
    return results
