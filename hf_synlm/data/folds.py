"""One fold of a source's trees, and its corpus in each language.

A source, such as a grammar or a treebank, gives its trees in one word order, the written order.
Each language reorders those same trees. A derivation is a tree as the source gives it, with its
part-of-speech tags. A simplified tree is what models see: no tags, and each label cut at its
first `_`, so that NP_S (a singular NP) becomes NP.
"""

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


@dataclass(unsafe_hash=True)  # folds with equal arguments are equal, also as keys
class Fold:
    """The training, validation and test trees that a source gives for one index.

    `withholding.WithheldFold` is a fold from which a construction has been taken out.

    Args:
        source: Where the trees come from.
        index: The fold's number, from 0.
        sentences: The number of trees in all three splits, if they are sampled.
        seed: The seed of that sample.
        tokenizer: The kind of tokenizer to train on the training split.
        max_train_length: If given, training and validation keep only the sentences of at most so
            many words, and the test split only the longer ones. Words are counted before a
            language drops any, so every language has the same trees.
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
        """The true grammar, if the source has one."""
        return self.source.grammar

    @cached_property
    def all_derivations(self) -> Forest:
        """All the trees that the source gives for this fold, with their tags."""
        return self.source.derivations(self.index, self.sentences, self.seed)

    def derivations(self, split: Split) -> Forest:
        """Return a split's trees with their tags, in the source's written order."""
        return self.all_derivations.take(self.rows(split))

    def trees(self, split: Split) -> Forest:
        """Return a split's simplified trees, in the source's written order."""
        if split not in self._trees:
            self._trees[split] = self.source.simplified(self.derivations(split))
        return self._trees[split]

    def rows(self, split: Split) -> Ints:
        """Return the places of a split's trees in `all_derivations`."""
        rows = self._splits[split]
        if self.max_train_length is None:
            return rows
        is_long = self.all_derivations.sentences.lengths[rows] > self.max_train_length
        rows = rows[is_long if split == "test" else ~is_long]
        if not len(rows):
            cause = f"max_train_length {self.max_train_length} leaves no {split} sentence"
            raise InputError(f"{cause} in fold {self.index}")
        return rows

    @cached_property
    def subwords(self) -> Subwords:
        """The tokenizer, which is trained on the training split."""
        subwords = train_subwords(self.tokenizer, self.trees("train"))
        return subwords.prepared_as(self.source.preparation)

    def encoding(self, strategy: Strategy) -> Encoding:
        """Return the one vocabulary that serves every language and split.

        The `strategy` says what a model reads: words alone, or some kind of parser actions too.
        """
        if strategy not in self._encodings:
            encoding = Encoding.covering(self.subwords, strategy, *self._trees_with_every_action)
            self._encodings[strategy] = encoding
        return self._encodings[strategy]

    @cached_property
    def _trees_with_every_action(self) -> list[Forest]:
        """Simplified trees that hold every parser action of every language.

        Only a language that drops words has other actions than the written order has.
        """
        orders = self.source.orders
        if not orders.differ_in_length:
            return [self.trees(split) for split in SPLITS]
        # A group lists the languages that drop the same words, each as (order, comp).
        groups = orders.same_length_groups(product(orders.names, orders.variants))
        one_of_each = [Corpus(self, *group[0]) for group in groups]
        return [corpus.trees(split) for corpus in one_of_each for split in SPLITS]

    def unknown_words(self, split: Split) -> int:
        """Count the words of a split that the tokenizer cannot spell, in any language."""
        return int(self._is_unknown[self.trees(split).sentences.tokens].sum())

    @cached_property
    def _is_unknown(self) -> Bools:
        """For each word of the vocabulary, whether any of its pieces is `<unk>`."""
        pieces = self.subwords.split(self.all_derivations.words)
        unknown_pieces_of_word = pieces.totals((pieces.tokens == UNKNOWN) * 1.0)
        return unknown_pieces_of_word > 0

    @cached_property
    def _splits(self) -> dict[Split, Ints]:
        return self.source.splits(self.index, len(self.all_derivations))


@dataclass(frozen=True)
class Corpus:
    """A fold in one language.

    Attributes:
        fold: The trees, in the source's written order.
        order: The name of the word order.
        comp: The values of the switches that are not part of that name.
    """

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
        """Every switch's value. It is empty if no switches make the order, as a treebank's own."""
        source = self.fold.source
        if self.order in source.references:
            return {}
        return source.orders.setting(self.order, self.comp)

    def reorder(self, forest: Forest) -> Forest:
        """Put a `forest` of the source's trees, such as new samples, into this language's order."""
        return self.fold.source.arranged(forest, self.order, self.comp)

    def trees(self, split: Split) -> Forest:
        """Return a split's simplified trees.

        They are not cached, since a group of many languages would then hold them all.
        """
        source = self.fold.source
        # Simplifying merges a node with an only child of its label, so words must be dropped first.
        if source.orders.differ_in_length:
            return source.simplified(self.derivations(split))
        return self._arranged(self.fold.trees(split), split)

    def derivations(self, split: Split) -> Forest:
        """Return a split's trees with their tags."""
        return self._arranged(self.fold.derivations(split), split)

    def word_ids(self, split: Split) -> Sequences:
        """Return a split's sentences with a number for each word, the same in every language.

        The numbers count the split's words from 0, in the source's written order.
        """
        written = self.fold.trees(split)
        is_word = written.symbols < 0
        # Word i has the symbol ~i, or -(i + 1). So this makes each word's place its identity.
        numbered = np.where(is_word, -np.cumsum(is_word, dtype=np.int32), written.symbols)
        return self._arranged(replace(written, symbols=numbered), split).sentences

    def dependency_length(self, split: Split) -> int | None:
        """Return a split's total dependency length, or None if the trees have no heads."""
        return self.fold.source.dependency_length(self.trees(split))

    def _arranged(self, written: Forest, split: Split) -> Forest:
        """Reorder a whole split. Some sources store each sentence's order, and so need its row."""
        return self.fold.source.arranged_rows(written, self.fold.rows(split), self.order, self.comp)

    @cached_property
    def train(self) -> Forest:
        """The simplified training trees."""
        return self.trees("train")

    @cached_property
    def validation(self) -> Forest:
        """The simplified validation trees."""
        return self.trees("validation")

    @cached_property
    def test(self) -> Forest:
        """The simplified test trees."""
        return self.trees("test")

    @cached_property
    def grammar(self) -> Grammar | None:
        """The true grammar of this language, where there is one."""
        grammar = self.fold.source.grammar
        return None if grammar is None else grammar.with_setting(self.setting)
