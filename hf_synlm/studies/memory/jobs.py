"""One job of the memory study: fit windowed models to one language with one m, and score them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.sources.base import GrammarSource, TreeSource
from hf_synlm.data.subwords import END
from hf_synlm.devices import seeded_torch
from hf_synlm.grammar.analysis import analyse
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.models.counts.trie import NO_CHOICE, BackoffModel, walk
from hf_synlm.models.windowed.symbols import Symbols
from hf_synlm.models.windowed.witten_bell import fit_windowed
from hf_synlm.studies.folder import Key
from hf_synlm.studies.memory.settings import TEXT_ONLY, MemorySettings
from hf_synlm.trees.enumeration import all_perfect_trees
from hf_synlm.trees.memory import NO_MEMORY, Memories

# The next height has 2^31 strings.
HIGHEST_EXACT = 6
# From plain tokens alone to each token's cost and the model's own choice after it.
Scorer = Callable[[Sequences], tuple[Floats, Ints]]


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
    """The training and the test trees, with their plain tokens and their costs under the grammar."""

    def __init__(
        self, source: TreeSource, order: str, config: MemorySettings, treebank_rows: tuple[Ints, Ints] | None
    ) -> None:
        """`treebank_rows` are a treebank's training and test trees."""
        self.order, self.config, language = order, config, source.language(order)
        self.grammar = source.grammar and source.grammar.with_setting(source.orders.setting(*language))
        trees = source.arranged(source.derivations(0, config.sentences, config.seed), *language)
        if not isinstance(source, GrammarSource):
            self.train, self.test = map(trees.take, treebank_rows or ())
        elif self.grammar and is_exact(config):
            self.train, self.test = trees, all_perfect_trees(self.grammar)
        else:
            held_out = source.sample(config.held_out, config.seed, skip=config.sentences)
            self.train, self.test = trees, source.arranged(held_out, *language)
        self.symbols = Symbols.of(self.train, closed=self.grammar is not None)
        self.train_tokens, self.test_tokens = self.symbols.tokens(self.train), self.symbols.tokens(self.test)

    @cached_property
    def true_nats(self) -> tuple[Any, Any]:
        """Of each training and each test sentence. A perfect grammar's strings are all equally likely."""
        if self.grammar is None:
            return math.nan, math.nan
        if is_perfect(self.config):
            return (analyse(self.grammar).entropy_bits * math.log(2),) * 2
        oracle = Oracle(self.grammar)
        return oracle.sentence_nats(self.train.sentences), oracle.sentence_nats(self.test.sentences)


def run_task(language: Language, task: Task) -> dict[Key, dict[str, float]]:
    symbols, m = language.symbols, None if task.m == TEXT_ONLY else int(task.m)
    gold, test_gold = symbols.memories(language.train, m), symbols.memories(language.test, m)
    true_train, true_test = language.true_nats
    results = {}
    for window, (scorer, names) in zip(task.windows, _fitted(language, task, gold, m), strict=True):
        nats, choices = scorer(language.test_tokens)
        costs = language.test_tokens.totals(nats)
        wanted = test_gold.named_as(names)
        # No choice follows the end, so its entry stands for the choice after the start, which is always NOP.
        right = np.count_nonzero(choices == np.where(wanted == NO_MEMORY, NO_CHOICE, symbols.size + wanted))
        varying = costs if language.grammar is None else costs - true_test
        results[task.model, task.language, window, task.m] = {
            "kl": float(np.mean(costs - true_test)),
            "kl_corpus": float(scorer(language.train_tokens)[0].sum() / len(language.train) - np.mean(true_train)),
            "structure_accuracy": right / len(choices),
            "standard_error": 0.0
            if is_exact(language.config)
            else float(np.std(varying, ddof=1) / math.sqrt(len(costs))),
            "cross_entropy": float(costs.mean()),
        }
    return results


def _fitted(language: Language, task: Task, gold: Memories, m: int | None) -> Iterator[tuple[Scorer, tuple[str, ...]]]:
    """For each window, the model and the names of its memory tokens."""
    if task.model == "count":
        for counted in fit_windowed(language.symbols, language.train_tokens, gold, task.windows):
            yield partial(_walked, counted), gold.names
        return
    from hf_synlm.models.windowed.neural import run_windowed, train_windowed

    config = language.config
    for window in task.windows:
        with seeded_torch(config.seed):
            model = train_windowed(language.symbols, language.train_tokens, gold, config.steps, window=window, mem=m)
        yield partial(run_windowed, model), tuple(model.config.memory_tokens)


def _walked(model: BackoffModel, sentences: Sequences) -> tuple[Floats, Ints]:
    nats, choices, _ = walk(model, sentences.tokens, END)
    return nats, choices
