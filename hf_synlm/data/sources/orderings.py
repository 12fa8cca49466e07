"""A dependency treebank as a source whose languages are ordering grammars."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.data.sources.base import digest_of
from hf_synlm.data.sources.treebank import TreebankSource, universal_relations
from hf_synlm.grammar.switches import NO_VARIANT
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.trees.dependencies import as_written
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.ordering_search import RelationCounts, fitted_ordering, shortest_ordering
from hf_synlm.trees.orderings import Ordering, main_type
from hf_synlm.trees.relations import ATTESTED_ORDER, OTHERS, listed_as

FITTED, REVERSED, SHORTEST = FROM_THE_TREES = "fitted", "reversed", "shortest"
WRITTEN = "written"  # the text itself, which no tree can give where arcs cross
_RANDOM = re.compile(r"random-(0|[1-9]\d{0,8})")


def random_number(name: str) -> int | None:
    """The N of `random-N`, or None for any other name."""
    return int(match[1]) if (match := _RANDOM.fullmatch(name)) else None


def is_built_in(name: str) -> bool:
    return name in (ATTESTED_ORDER, *FROM_THE_TREES) or random_number(name) is not None


def named_orderings(typed: Iterable[str | Path]) -> dict[str, Ordering | None]:
    """The grammars that a user names, in order. A built-in one is None. A file's is named by its stem.

    An item that is no file may be a comma list.
    """
    named: dict[str, Ordering | None] = {}
    lists = (
        [item] if Path(item).exists() else map(str.strip, str(item).strip(", ").split(","))
        for item in typed
    )
    for item in chain.from_iterable(lists):
        path, name = Path(item), str(item).strip().lower()
        if is_built_in(name):
            named[name] = None
            continue
        if not path.is_file():
            raise error_at(
                item,
                None,
                f"an ordering is {some(FROM_THE_TREES)}, random-N, or a file, and this is none",
            )
        is_taken = is_built_in(path.stem.lower()) or path.stem.lower() == WRITTEN
        name, ordering = path.name if is_taken else path.stem, Ordering.read(path)
        is_taken = is_built_in(name.lower()) or name.lower() == WRITTEN
        if is_taken or named.setdefault(name, ordering) != ordering:
            raise error_at(path, None, f"another grammar is called {name} too; rename this file")
    return named


@dataclass(frozen=True, eq=False)
class OrderingSource(TreebankSource):
    """A treebank in which each relation is a role. Its languages are `attested` and its `grammars`.

    `fitted`, `reversed` and `shortest` come from the training part of `fold`, or from all trees if there are no folds.
    """

    grammars: Mapping[str, Ordering | None] = field(default_factory=dict)
    fold: int = 0

    def with_grammars(self, grammars: Mapping[str, Ordering | None]) -> "OrderingSource":
        """The source with these languages. A user's grammar must place every relation."""
        used = self.dependents
        for name, ordering in grammars.items():
            if ordering is None:
                continue
            rows = {relation: listed_as(relation, ordering.positions) for relation in used}
            if unplaced := [
                relation for relation in used if rows[relation] not in ordering.positions
            ]:
                cause = f"the grammar {name} has no position for {some(unplaced)}; add them, or a row * for all others"
                raise error_at(self.name, None, cause)
            if unknown := sorted(
                ordering.positions.keys() - {OTHERS, *rows.values(), *universal_relations()}
            ):
                note_at(name, None, f"no word of {self.name} has the relation {some(unknown)}")
        return replace(self, grammars=grammars)

    @cached_property
    def roles(self) -> list[str]:
        """The relation that each role stands for."""
        return list(self.relations.by_name)

    @property
    def dependents(self) -> list[str]:
        """The relations that some dependent has."""
        return [self.roles[role] for role in np.unique(self.trees.switches) if role >= 0]

    @property
    def references(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(dict.fromkeys([*self.grammars, ATTESTED_ORDER]))

    @cached_property
    def trees_digest(self) -> str:
        """A digest of the trees and their folds, whatever the grammars."""
        trees, parts = self.trees, self.partition and self.partition.part_of_sentence
        return digest_of(
            trees.symbols, trees.sizes, trees.switches, trees.labels, trees.words, self.roles, parts
        )

    @cached_property
    def digest(self) -> str:
        given = {name: ordering.positions for name, ordering in self.grammars.items() if ordering}
        return digest_of(self.trees_digest, given, self.fold)

    def language(self, order: str, comp: str | None = None) -> tuple[str, str]:
        if comp is not None:
            raise InputError("comp does not apply to an ordering grammar, which has no switches")
        names = {name.casefold(): name for name in self.references}
        if (
            name := order if order in self.references else names.get(order.strip().casefold())
        ) is None:
            raise InputError(
                f"unknown order {order!r}: with this ordering, choose from {some(self.references)}"
            )
        return name, NO_VARIANT

    def ordering(self, name: str) -> Ordering:
        """One of the source's grammars, or any built-in one but `attested`."""
        if given := self.grammars.get(name):
            return given
        if (number := random_number(name)) is not None:
            return Ordering.random(number, map(main_type, self.roles))
        if name == SHORTEST:
            return self._shortest
        return self._fitted.mirrored() if name == REVERSED else self._fitted

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        return trees if order == ATTESTED_ORDER else self.ordering(order).applied(trees, self.roles)

    def arranged_rows(self, trees: Forest, rows: Ints, order: str, comp: str) -> Forest:
        if order == WRITTEN:
            return as_written(trees, self.places.take(rows))
        return self.arranged(trees, order, comp)

    @cached_property
    def _counts(self) -> RelationCounts:
        train = (
            self.trees.take(self.splits(self.fold, len(self.trees))["train"])
            if self.partition
            else self.trees
        )
        return RelationCounts.of(train, self.roles)

    @cached_property
    def _fitted(self) -> Ordering:
        return fitted_ordering(self._counts)

    @cached_property
    def _shortest(self) -> Ordering:
        return shortest_ordering(self._counts, self._fitted)

    @property
    def description(self) -> dict[str, Any]:
        facts = {key: value for key, value in super().description.items() if key != "moved"}
        return facts | {"orderings": list(self.grammars)}
