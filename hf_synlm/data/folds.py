"""One fold of a source's trees, and its corpus in each language."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from hf_synlm.arrays import Bools, Ints, Sequences
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.sources.base import DEFAULT_SENTENCES, SPLITS, GrammarSource, Split, TreeSource
from hf_synlm.data.subwords import UNKNOWN, Subwords, TokenizerKind, train_subwords
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.grammar.switches import NO_VARIANT
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest

FEWEST_SENTENCES = 10


@dataclass(unsafe_hash=True)
class Fold:
    """The train, validation and test trees that a source gives for one index, and their tokenizer.

    With `max_train_length`, train and validation keep the sentences of at most that many words, test the others.
    Words are counted before any is dropped, so every language has the same trees.
    """

    source: TreeSource
    index: int
    sentences: int
    seed: int
    tokenizer: TokenizerKind
    max_train_length: int | None

    def __init__(
        self,
        source: TreeSource | Grammar,
        index: int = 0,
        sentences: int = DEFAULT_SENTENCES,
        seed: int = 1,
        tokenizer: TokenizerKind = "bpe",
        max_train_length: int | None = None,
    ) -> None:
        if sentences < FEWEST_SENTENCES:
            raise InputError(f"a fold needs at least {FEWEST_SENTENCES} sentences, not {sentences}")
        if not 0 <= index < limits.FOLDS:
            raise InputError(f"the fold must be from 0 to {limits.FOLDS - 1}, not {index}")
        self.source = GrammarSource(source) if isinstance(source, Grammar) else source
        self.index, self.sentences, self.seed = index, sentences, seed
        self.tokenizer, self.max_train_length = tokenizer, max_train_length
        self._trees: dict[Split, Forest] = {}
        self._encodings: dict[Strategy, Encoding] = {}

    @property
    def grammar(self) -> Grammar | None:
        return self.source.grammar

    def derivations(self, split: Split) -> Forest:
        """The split's trees with their tags, in the source's written order."""
        return self._derivations.take(self.rows(split))

    def trees(self, split: Split) -> Forest:
        """The split's simplified trees, in the source's written order."""
        if split not in self._trees:
            self._trees[split] = self.source.simplified(self.derivations(split))
        return self._trees[split]

    def rows(self, split: Split) -> Ints:
        """The split's places among all the trees that the source gives for this fold."""
        rows = self._splits[split]
        if self.max_train_length is None:
            return rows
        is_long = self._derivations.sentences.lengths[rows] > self.max_train_length
        rows = rows[is_long if split == "test" else ~is_long]
        if not len(rows):
            raise InputError(
                f"max_train_length {self.max_train_length} leaves no {split} sentence in fold {self.index}"
            )
        return rows

    @cached_property
    def subwords(self) -> Subwords:
        subwords = train_subwords(self.tokenizer, self.trees("train"))
        return subwords.prepared_as(self.source.preparation)

    def encoding(self, strategy: Strategy) -> Encoding:
        """One vocabulary for every language and split of the fold."""
        if strategy not in self._encodings:
            self._encodings[strategy] = Encoding.covering(
                self.subwords, strategy, *self._every_shape
            )
        return self._encodings[strategy]

    @cached_property
    def _every_shape(self) -> list[Forest]:
        """Simplified trees with all the actions of all the languages. Only dropping words changes those."""
        orders = self.source.orders
        if not orders.differ_in_length:
            return [self.trees(split) for split in SPLITS]
        groups = orders.same_length_groups(product(orders.names, orders.variants))
        return [Corpus(self, *group[0]).trees(split) for group in groups for split in SPLITS]

    def unknown_words(self, split: Split) -> int:
        """How many of the split's words the tokenizer cannot spell. They are the same in every language."""
        return int(self._is_unknown[self.trees(split).sentences.tokens].sum())

    @cached_property
    def _is_unknown(self) -> Bools:
        pieces = self.subwords.split(self._derivations.words)
        return pieces.totals((pieces.tokens == UNKNOWN) * 1.0) > 0

    @cached_property
    def _splits(self) -> dict[Split, Ints]:
        return self.source.splits(self.index, len(self._derivations))

    @cached_property
    def _derivations(self) -> Forest:
        return self.source.derivations(self.index, self.sentences, self.seed)


@dataclass(frozen=True)
class Corpus:
    """A fold in one language."""

    fold: Fold
    order: str
    comp: str

    @property
    def name(self) -> str:
        """The language and the fold, as a message names them."""
        variant = "" if self.comp == NO_VARIANT else f" {self.comp}"
        return f"{self.order}{variant} of fold {self.fold.index}"

    @cached_property
    def setting(self) -> dict[str, str]:
        """Every switch's value. A reference language has none."""
        source = self.fold.source
        return (
            {} if self.order in source.references else source.orders.setting(self.order, self.comp)
        )

    def reorder(self, forest: Forest) -> Forest:
        return self.fold.source.arranged(forest, self.order, self.comp)

    def trees(self, split: Split) -> Forest:
        """The split's simplified trees. They are not cached: a group of many languages would hold them all."""
        source = self.fold.source
        if source.orders.differ_in_length:  # what is dropped decides which nodes are merged
            return source.simplified(self.derivations(split))
        return self._arranged(self.fold.trees(split), split)

    def derivations(self, split: Split) -> Forest:
        """The split's trees with their tags."""
        return self._arranged(self.fold.derivations(split), split)

    def word_ids(self, split: Split) -> Sequences:
        """For each word, in this language's order, its place among the split's words in the written order."""
        written = self.fold.trees(split)
        is_word = written.symbols < 0
        numbered = np.where(is_word, -np.cumsum(is_word, dtype=np.int32), written.symbols)
        return self._arranged(replace(written, symbols=numbered), split).sentences

    def dependency_length(self, split: Split) -> int | None:
        """The split's total dependency length, or None if the source's trees have no heads."""
        return self.fold.source.dependency_length(self.trees(split))

    def _arranged(self, written: Forest, split: Split) -> Forest:
        return self.fold.source.arranged_rows(written, self.fold.rows(split), self.order, self.comp)

    @cached_property
    def train(self) -> Forest:
        return self.trees("train")

    @cached_property
    def validation(self) -> Forest:
        return self.trees("validation")

    @cached_property
    def test(self) -> Forest:
        return self.trees("test")

    @cached_property
    def grammar(self) -> Grammar | None:
        """The true grammar of this language, where there is one."""
        grammar = self.fold.source.grammar
        return None if grammar is None else grammar.with_setting(self.setting)
