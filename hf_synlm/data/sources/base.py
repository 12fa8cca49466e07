"""The interface of a source of trees, and the source that samples a grammar."""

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
    """A source of trees. It gives each fold's trees in one written order, and puts them in any of its languages.

    A subclass needs `digest`, `orders` and `derivations`. If its nodes' switches cannot express its languages, it also
    overrides `arranged`. It is pickled for worker processes, so it holds no open file.

    >>> run_study("wordorder", "run", source=MySource())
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
        """The test sentences over the training sentences, where folds share their text; else 0.

        A confidence interval over folds is widened by this.
        """
        return 0.0

    @property
    def preparation(self) -> Preparation:
        """What it knows of how its words were prepared. A checkpoint treats typed text alike."""
        return Preparation()

    @property
    def default_order(self) -> str:
        """The language to use when the user names none."""
        return [*self.references, *self.orders.names][0]

    @abstractmethod
    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        """All the trees of a fold, with their part-of-speech tags."""

    def splits(self, fold: int, trees: int) -> dict[Split, Ints]:
        """The rows of each split among a fold's trees: 80% train, then 10% test, then 10% validation."""
        train, test, validation = np.split(
            np.arange(trees), [trees - 2 * (trees // 10), trees - trees // 10]
        )
        return {"train": train, "test": test, "validation": validation}

    def simplified(self, derivations: Forest) -> Forest:
        """The trees as models see them, without tags."""
        return derivations.simplified()

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        """Trees in the written order, simplified or not, put in one language. Nodes move, whatever their symbols."""
        return trees.reordered(self.orders.switches, self.orders.setting(order, comp))

    def arranged_rows(self, trees: Forest, rows: Ints, order: str, comp: str) -> Forest:
        """Like `arranged`, for a source that must know which of the fold's trees these are."""
        return self.arranged(trees, order, comp)

    def dependency_length(self, trees: Forest) -> int | None:
        """The sum of the distances between each word and its head, or None if the trees have no heads."""
        return None

    def language(self, order: str, comp: str | None = None) -> tuple[str, str]:
        """The exact names of the order and Comp variant that the user typed. A reference language has no variants."""
        if (reference := order.strip().casefold()) in self.references:
            return reference, NO_VARIANT
        try:
            name = self.orders.order(order)
        except InputError as error:
            raise InputError(", or ".join([str(error), *self.references])) from None
        return name, self.orders.variant(comp, name)

    @property
    def description(self) -> dict[str, Any]:
        """Facts for reports and cards: `name`, and where known `kind`, `licence`, `sentences`, `words` and `moved`."""
        return {"name": type(self).__name__}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TreeSource) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)


class GrammarSource(TreeSource):
    """A grammar's samples. Fold i is the trees from `sentences * i` onward in the seed's stream."""

    grammar: Grammar

    def __init__(self, grammar: Grammar, max_length: int | None = None) -> None:
        self.grammar, self.max_length = grammar, max_length

    @property
    def digest(self) -> str:
        return (
            self.grammar.digest
            if self.max_length is None
            else digest_of(self.grammar.digest, self.max_length)
        )

    @property
    def orders(self) -> Orders:
        return self.grammar.orders

    @property
    def preparation(self) -> Preparation:
        return Preparation(drop_punctuation=not has_punctuation(self.grammar.words))

    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        return self.sample(sentences, seed, skip=fold * sentences)

    def sample(self, count: int, seed: int, skip: int = 0) -> Forest:
        """The trees `skip` to `skip + count` of the seed's stream."""
        return sample_trees(self.grammar, count, seed, skip, max_length=self.max_length)

    @property
    def description(self) -> dict[str, Any]:
        is_built_in = self.grammar.source.partition(":")[0] in BUILTIN_NAMES
        return {
            "kind": "grammar",
            "name": PurePath(self.grammar.source).name,
            "built_in": is_built_in,
        }


def digest_of(*contents: Any) -> str:
    """The SHA-256 of some arrays and JSON values."""
    digest = hashlib.sha256()
    for content in contents:
        written = (
            content.tobytes() if isinstance(content, np.ndarray) else json.dumps(content).encode()
        )
        digest.update(hashlib.sha256(written).digest())
    return digest.hexdigest()
