"""One job of the memory study: fit windowed models to one language with one m, and score them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from hf_synlm.arrays import Floats, Ints, Sequences
from hf_synlm.data.subwords import END
from hf_synlm.devices import seeded_torch
from hf_synlm.grammar.analysis import analyse
from hf_synlm.grammar.oracle import Oracle
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.models.counts.trie import NO_CHOICE, BackoffModel, walk
from hf_synlm.models.windowed.symbols import Symbols
from hf_synlm.models.windowed.witten_bell import fit_windowed
from hf_synlm.studies.folder import Key
from hf_synlm.studies.memory.settings import TEXT_ONLY, MemorySettings
from hf_synlm.trees.enumeration import all_perfect_trees
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import NO_MEMORY, Memories
from hf_synlm.trees.sampling import sample_trees

# The next height has 2^31 strings.
HIGHEST_EXACT = 6
# From plain tokens alone to each token's cost and the model's own choice after it.
Scorer = Callable[[Sequences], tuple[Floats, Ints]]


@dataclass(frozen=True, eq=False)
class Source:
    """Where trees come from."""

    digest: str
    config: MemorySettings
    trees: Grammar | Forest
    rows: tuple[Ints, Ints] | None = None  # a treebank's training and test trees

    @property
    def is_perfect(self) -> bool:
        return not (self.config.grammar or self.config.treebank)

    @property
    def is_exact(self) -> bool:
        return self.is_perfect and self.config.height <= HIGHEST_EXACT


@dataclass(frozen=True)
class Task:
    model: str
    language: str
    order: str | None
    m: int | str
    windows: tuple[int, ...]


class Language:
    """The training and the test trees, with their plain tokens and their costs under the grammar."""

    def __init__(self, source: Source, order: str | None) -> None:
        self.source, self.order, trees, config = source, order, source.trees, source.config
        if isinstance(trees, Forest):
            self.grammar, (self.train, self.test) = None, map(trees.take, source.rows or ())
        else:
            setting = trees.orders.setting(order or trees.orders.names[0])
            self.grammar = trees.with_setting(setting)
            self.train = sample_trees(trees, config.sentences, config.seed).reordered(trees.switches, setting)
            if source.is_exact:
                self.test = all_perfect_trees(self.grammar)
            else:
                self.test = sample_trees(trees, config.held_out, config.seed, config.sentences).reordered(
                    trees.switches, setting
                )
        self.symbols = Symbols.of(self.train, closed=self.grammar is not None)
        self.train_tokens, self.test_tokens = self.symbols.tokens(self.train), self.symbols.tokens(self.test)

    @cached_property
    def true_nats(self) -> tuple[Any, Any]:
        """Of each training and each test sentence. A perfect grammar's strings are all equally likely."""
        if self.grammar is None:
            return math.nan, math.nan
        if self.source.is_perfect:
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
            if language.source.is_exact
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

    config = language.source.config
    for window in task.windows:
        with seeded_torch(config.seed):
            model = train_windowed(language.symbols, language.train_tokens, gold, config.steps, window=window, mem=m)
        yield partial(run_windowed, model), tuple(model.config.memory_tokens)


def _walked(model: BackoffModel, sentences: Sequences) -> tuple[Floats, Ints]:
    nats, choices, _ = walk(model, sentences.tokens, END)
    return nats, choices
