"""The interface of a source of trees, and the source that samples a grammar.

A switch sets the order of the children in some phrases, such as verb before or after object. A
language is named by an `order`, which is the values of the main switches, and by a `comp`, which is
the values of any others. A fold is one division of trees into training, validation and test sets.
"""

import hashlib
import json
from abc import ABC, abstractmethod
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.data.preparation import Preparation, has_punctuation
from hf_synlm.grammar.loading import BUILTIN_NAMES
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.grammar.switches import NO_VARIANT, Orders
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees

Split = Literal["train", "test", "validation"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
DEFAULT_SENTENCES = 20_000


class TreeSource(ABC):
    """A source of trees, which it gives in one written order and can put in any of its languages.

    The written order is that of the grammar's rules or the treebank's files. A derivation is a tree
    with all its labels and part-of-speech tags, before it is simplified for the models.

    A subclass needs `digest`, `orders` and `derivations`. Each node of a tree may name a switch
    that reorders its children. A source that makes its languages in another way also overrides
    `arranged`. It is pickled for worker processes, so it must hold no open file.

    >>> run_study("wordorder", "run", source=MySource())
    """

    grammar: Grammar | None = None
    """The true grammar, where there is one."""
    references: tuple[str, ...] = ()
    """Reference languages, which no switches give, such as a treebank's own order.

    The scores against typology ignore them.
    """
    version = 1
    """Raise this when the same trees give corrected corpora, to have results computed again."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """A string that changes whenever the trees do."""

    @property
    @abstractmethod
    def orders(self) -> Orders:
        """The switches, and the word orders that they give."""

    @property
    def folds(self) -> int:
        """The number of different folds."""
        return limits.FOLDS

    @property
    def test_over_train(self) -> float:
        """The ratio of test to training sentences if the folds share their text, and otherwise 0.

        Folds that share text are not independent, so this widens a confidence interval over them.
        """
        return 0.0

    @property
    def preparation(self) -> Preparation:
        """How its words were prepared, where known. A trained model does the same to typed text."""
        return Preparation()

    @property
    def default_order(self) -> str:
        """The language to use when the user names none: a reference language, if there is one."""
        return [*self.references, *self.orders.names][0]

    @abstractmethod
    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        """Return all the trees of a fold, with their part-of-speech tags.

        Args:
            fold: The fold's number, from 0.
            sentences: The number of trees, if the source samples them.
            seed: The seed of that sample.
        """

    def splits(self, fold: int, trees: int) -> dict[Split, Ints]:
        """Return the rows of each split: first 80% to train, then 10% to test and 10% to validate.

        Args:
            fold: The fold's number.
            trees: The number of its trees.
        """
        tenth = trees // 10
        train, test, validation = np.split(np.arange(trees), [trees - 2 * tenth, trees - tenth])
        return {"train": train, "test": test, "validation": validation}

    def pattern_trees(self, derivations: Forest) -> Forest:
        """Return all the derivations of a fold as a search pattern in TGrep2's syntax sees them.

        A dependency treebank, for example, gives trees that show its relations instead.
        """
        return derivations

    @property
    def pattern_digest(self) -> str:
        """A string that changes whenever the `pattern_trees` do."""
        return self.digest

    def simplified(self, derivations: Forest) -> Forest:
        """Return some derivations as models see them: without tags, and with NP_S cut to NP."""
        return derivations.simplified()

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        """Put trees in one language.

        The result must not depend on which words the trees hold, since a caller may replace the
        words with numbers to see where each one goes.

        Args:
            trees: Trees in the written order, simplified or not.
            order: The name of the word order.
            comp: The values of the switches that are not part of that name.
        """
        return trees.reordered(self.orders.switches, self.orders.setting(order, comp))

    def arranged_rows(self, trees: Forest, rows: Ints, order: str, comp: str) -> Forest:
        """Put `trees` in the language `order` and `comp`, as `arranged` does.

        `rows` are their places among the fold's trees, for a source that stores each sentence's
        own order.
        """
        return self.arranged(trees, order, comp)

    def dependency_length(self, trees: Forest) -> int | None:
        """Sum the distances from each word to its head. Return None if the trees have no heads."""
        return None

    def language(self, order: str, comp: str | None = None) -> tuple[str, str]:
        """Return the exact names of the `order` and the `comp` that the user typed.

        A reference language has no switches, so its `comp` is the placeholder `NO_VARIANT`. If the
        user gave no `comp`, each of its switches copies the main switch that it is declared to
        follow.
        """
        for reference in self.references:
            if reference.casefold() == order.strip().casefold():
                return reference, NO_VARIANT
        try:
            name = self.orders.order(order)
        except InputError as error:
            raise InputError(", or ".join([str(error), *self.references])) from None
        return name, self.orders.variant(comp, name)

    @property
    def description(self) -> dict[str, Any]:
        """Facts for reports and cards.

        These are `name`, and where they are known `kind`, `licence`, `sentences`, `words`,
        `built_in` (whether the grammar comes with hf_synlm) and `moved` (the number of dependents
        that change sides with each switch).
        """
        return {"name": type(self).__name__}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSource) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


class GrammarSource(TreeSource):
    """A grammar's samples. Fold i is the trees from `sentences * i` onward in the seed's stream.

    Args:
        grammar: The grammar.
        max_length: The most words that a sampled sentence may have.
    """

    grammar: Grammar

    def __init__(self, grammar: Grammar, max_length: int | None = None) -> None:
        self.grammar, self.max_length = grammar, max_length

    @property
    def digest(self) -> str:
        if self.max_length is None:
            return self.grammar.digest
        return digest_of(self.grammar.digest, self.max_length)

    @property
    def orders(self) -> Orders:
        return self.grammar.orders

    @property
    def preparation(self) -> Preparation:
        return Preparation(drop_punctuation=not has_punctuation(self.grammar.words))

    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        return self.sample(sentences, seed, skip=fold * sentences)

    def sample(self, count: int, seed: int, skip: int = 0) -> Forest:
        """Return `count` trees of the stream that `seed` gives, after its first `skip`."""
        return sample_trees(self.grammar, count, seed, skip, max_length=self.max_length)

    @property
    def description(self) -> dict[str, Any]:
        return {
            "kind": "grammar",
            "name": PurePath(self.grammar.source).name,
            "built_in": self.grammar.source in BUILTIN_NAMES,
        }


def digest_of(*contents: Any) -> str:
    """Return the SHA-256 digest of some arrays and JSON values."""
    digest = hashlib.sha256()
    for content in contents:
        if isinstance(content, np.ndarray):
            written = content.tobytes()
        else:
            written = json.dumps(content).encode()
        digest.update(hashlib.sha256(written).digest())
    return digest.hexdigest()
