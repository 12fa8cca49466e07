"""Where a study's trees come from."""

from abc import ABC, abstractmethod
from pathlib import PurePath
from typing import Any, Literal

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.grammar.loading import BUILTIN_NAMES
from hf_synlm.grammar.pcfg import Grammar
from hf_synlm.grammar.switches import NO_VARIANT, Orders
from hf_synlm.io import limits
from hf_synlm.io.errors import InputError
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.sampling import sample_trees

Split = Literal["train", "test", "validation"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


class TreeSource(ABC):
    """Gives each fold's trees in one written order, and puts them in any of its languages.

    A subclass needs `digest`, `orders` and `derivations`. If its languages are more than its nodes' switches can
    say, it also overrides `arranged`. It is pickled for worker processes, so it holds no open file.
    """

    grammar: Grammar | None = None
    """The true grammar, where there is one."""
    references: tuple[str, ...] = ()
    """Languages that are measured beside the orders, but never scored."""
    version = 1
    """Raised when a correction gives other corpora from the same trees. Stored results are then computed again."""

    @property
    @abstractmethod
    def digest(self) -> str:
        """Changes whenever the trees do."""

    @property
    @abstractmethod
    def orders(self) -> Orders: ...

    @property
    def folds(self) -> int:
        """How many different folds there are."""
        return limits.FOLDS

    @abstractmethod
    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        """All the trees of a fold, with their tags."""

    def splits(self, fold: int, trees: int) -> dict[Split, Ints]:
        """The rows of each split among a fold's trees: 80% train, then 10% test, then 10% validation."""
        train, test, validation = np.split(np.arange(trees), [trees - 2 * (trees // 10), trees - trees // 10])
        return {"train": train, "test": test, "validation": validation}

    def simplified(self, derivations: Forest) -> Forest:
        """The trees that models see."""
        return derivations.simplified()

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        """Written trees, simplified or not, in one language. Nodes move, whatever their symbols are."""
        return trees.reordered(self.orders.switches, self.orders.setting(order, comp))

    def arranged_rows(self, trees: Forest, rows: Ints, order: str, comp: str) -> Forest:
        """As `arranged`, for a source that must know which of the fold's trees these are."""
        return self.arranged(trees, order, comp)

    def dependency_length(self, trees: Forest) -> int | None:
        """The sum of the distances between each word and its head, where the trees have heads."""
        return None

    def language(self, order: str, comp: str | None = None) -> tuple[str, str]:
        """The order and Comp variant that the user means. A reference language has no variants."""
        if (reference := order.strip().casefold()) in self.references:
            return reference, NO_VARIANT
        try:
            name = self.orders.order(order)
        except InputError as error:
            raise InputError(", or ".join([str(error), *self.references])) from None
        return name, self.orders.variant(comp, name)

    @property
    def description(self) -> dict[str, Any]:
        """For reports: `name`, and where known `kind`, `licence`, `sentences`, `words` and `moved`."""
        return {"name": type(self).__name__}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSource) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


class GrammarSource(TreeSource):
    """Fold i is the trees `sentences * i` onward of the seed's stream."""

    grammar: Grammar

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar

    @property
    def digest(self) -> str:
        return self.grammar.digest

    @property
    def orders(self) -> Orders:
        return self.grammar.orders

    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        return sample_trees(self.grammar, sentences, seed, skip=fold * sentences)

    @property
    def description(self) -> dict[str, Any]:
        is_built_in = self.grammar.source.partition(":")[0] in BUILTIN_NAMES
        return {"kind": "grammar", "name": PurePath(self.grammar.source).name, "built_in": is_built_in}


def as_source(source: TreeSource | Grammar) -> TreeSource:
    return GrammarSource(source) if isinstance(source, Grammar) else source
