"""One fold of sampled trees, and its corpus in each language."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.corpora.encoding import Encoding
from hf_synlm.corpora.subwords import Subwords, TokenizerKind, train_subwords
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.inputs import limits
from hf_synlm.inputs.errors import InputError
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees

Split = Literal["train", "test", "validation"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
DEFAULT_SENTENCES = 20_000
FEWEST_SENTENCES = 10


@dataclass(frozen=True)
class Fold:
    """Trees `sentences * index` onward of the seed's stream: 80% train, then 10% test, then 10% validation.

    With `max_train_length`, train and validation keep the sentences of at most that many words, test the others.
    """

    grammar: Grammar
    index: int = 0
    sentences: int = DEFAULT_SENTENCES
    seed: int = 1
    tokenizer: TokenizerKind = "bpe"
    max_train_length: int | None = None

    def __post_init__(self) -> None:
        if self.sentences < FEWEST_SENTENCES:
            raise InputError(f"a fold needs at least {FEWEST_SENTENCES} sentences, not {self.sentences}")
        if not 0 <= self.index < limits.FOLDS:
            raise InputError(f"the fold must be from 0 to {limits.FOLDS - 1}, not {self.index}")

    @property
    def training_seed(self) -> int:
        """One for all languages of the fold, so that their models differ in their data and in nothing else."""
        return (self.seed + 1_000_003 * self.index) % 2**32

    def derivations(self, split: Split) -> Forest:
        return self._derivations.take(self._rows(split))

    def trees(self, split: Split) -> Forest:
        """Simplified, in the grammar's written order."""
        if split not in self._trees:
            self._trees[split] = self.derivations(split).simplified()
        return self._trees[split]

    @cached_property
    def subwords(self) -> Subwords:
        return train_subwords(self.tokenizer, self.trees("train"))

    def encoding(self, strategy: Strategy) -> Encoding:
        """One vocabulary for every language and split of the fold."""
        if strategy not in self._encodings:
            self._encodings[strategy] = Encoding.covering(self.subwords, strategy, *map(self.trees, SPLITS))
        return self._encodings[strategy]

    @cached_property
    def _derivations(self) -> Forest:
        return sample_trees(self.grammar, self.sentences, self.seed, skip=self.index * self.sentences)

    @cached_property
    def _trees(self) -> dict[Split, Forest]:
        return {}

    @cached_property
    def _encodings(self) -> dict[Strategy, Encoding]:
        return {}

    def _rows(self, split: Split) -> Ints:
        held_out = self.sentences // 10
        train, test, validation = np.split(np.arange(self.sentences), [-2 * held_out, -held_out])
        rows = {"train": train, "test": test, "validation": validation}[split]
        if self.max_train_length is None:
            return rows
        is_long = self._derivations.sentences.lengths[rows] > self.max_train_length
        rows = rows[is_long if split == "test" else ~is_long]
        if not len(rows):
            raise InputError(
                f"max_train_length {self.max_train_length} leaves no {split} sentence in fold {self.index}"
            )
        return rows


@dataclass(frozen=True)
class Corpus:
    """A fold in one language."""

    fold: Fold
    order: str
    comp: str

    @cached_property
    def setting(self) -> dict[str, str]:
        return self.fold.grammar.orders.setting(self.order, self.comp)

    def reorder(self, forest: Forest) -> Forest:
        return forest.reordered(self.fold.grammar.switches, self.setting)

    @cached_property
    def train(self) -> Forest:
        return self.reorder(self.fold.trees("train"))

    @cached_property
    def test(self) -> Forest:
        return self.reorder(self.fold.trees("test"))

    @cached_property
    def grammar(self) -> Grammar:
        return self.fold.grammar.with_setting(self.setting)
