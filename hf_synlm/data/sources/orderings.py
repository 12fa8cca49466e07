"""A dependency treebank as a source whose languages are ordering grammars.

An ordering grammar gives each dependency relation a side of its head, and a distance from it. A
user may write one in a file, and these need none:

- `attested` keeps the order that each tree has in the treebank.
- `fitted` comes closest to that order, and `reversed` is its mirror image.
- `shortest` is the result of a search for the least dependency length.
- `random-N` places the relations at random, with the seed N.
"""

import os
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

FITTED, REVERSED, SHORTEST = "fitted", "reversed", "shortest"
FROM_THE_TREES = (FITTED, REVERSED, SHORTEST)  # the grammars that are computed from the treebank
# The order of the text itself. It differs from `attested` where dependency arcs cross, because a
# tree keeps the words of each phrase together.
WRITTEN = "written"
_RANDOM = re.compile(r"random-(0|[1-9]\d{0,8})")


def random_number(name: str) -> int | None:
    """Return the N of the name `random-N`, or None for any other name."""
    match = _RANDOM.fullmatch(name)
    return int(match[1]) if match else None


def is_built_in(name: str) -> bool:
    """Return whether a name is that of an ordering grammar that needs no file."""
    return name in (ATTESTED_ORDER, *FROM_THE_TREES) or random_number(name) is not None


def named_orderings(typed: Iterable[str | Path]) -> dict[str, Ordering | None]:
    """Open the ordering grammars that a user names.

    Args:
        typed: Names and files. An item that is no file may be a comma list.

    Returns:
        The grammars by name, in the order given. A built-in one is None, and a file's is named by
        the file's stem. A file such as `fitted.csv` keeps its suffix, since that stem is taken.
    """
    named: dict[str, Ordering | None] = {}
    for item in chain.from_iterable(map(_items_of, typed)):
        path, name = Path(item), str(item).strip().lower()
        if is_built_in(name):
            named[name] = None
            continue
        if not path.is_file():
            names = ", ".join([ATTESTED_ORDER, *FROM_THE_TREES, "random-N"])
            cause = f"an ordering is {names}, or a file, and this is none of them"
            raise error_at(item, None, cause)
        name = path.name if _is_reserved(path.stem) else path.stem
        ordering = Ordering.read(path)
        if _is_reserved(name) or (name in named and named[name] != ordering):
            raise error_at(path, None, f"another grammar is called {name} too; rename this file")
        named.setdefault(name, ordering)
    return named


def _items_of(typed: str | Path) -> list[str | Path]:
    """Split a comma list, unless it is the name of a file."""
    # `Path.exists` would raise an error if the list is too long to be the name of a file.
    if os.path.exists(typed):  # noqa: PTH110
        return [typed]
    return [item.strip() for item in str(typed).strip(", ").split(",")]


def _is_reserved(name: str) -> bool:
    return is_built_in(name.lower()) or name.lower() == WRITTEN


@dataclass(frozen=True, eq=False)
class OrderingSource(TreebankSource):
    """A treebank whose nodes keep their exact relations, so that a grammar can place each.

    A node's role is the number that stands for its relation, in `trees.switches`. Heads and roots
    have -1 there.

    Attributes:
        grammars: Its languages beside `attested`, as `named_orderings` gives them.
        fold: The fold from whose training part `fitted`, `reversed` and `shortest` come. If there
            are no folds, they come from all the trees.
    """

    grammars: Mapping[str, Ordering | None] = field(default_factory=dict)
    fold: int = 0

    def with_grammars(self, grammars: Mapping[str, Ordering | None]) -> "OrderingSource":
        """Return the source with these grammars. A user's grammar must place every relation."""
        used = self.dependents
        for name, ordering in grammars.items():
            if ordering is None:
                continue
            # The row that places `obl:tmod` is its own, or else that of `obl`, or else `OTHERS`.
            rows = {relation: listed_as(relation, ordering.positions) for relation in used}
            unplaced = [relation for relation in used if rows[relation] not in ordering.positions]
            if unplaced:
                cause = f"the grammar {name} has no position for {some(unplaced)}"
                raise error_at(self.name, None, f"{cause}; add them, or a row * for all others")
            known = {OTHERS, *rows.values(), *universal_relations()}
            unknown = sorted(ordering.positions.keys() - known)
            if unknown:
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
        """The names of all its languages. The first is the default."""
        return tuple(dict.fromkeys([*self.grammars, ATTESTED_ORDER]))

    @cached_property
    def trees_digest(self) -> str:
        """A digest of the trees and their folds, whatever the grammars."""
        trees = self.trees
        parts = self.partition.part_of_sentence if self.partition else None
        return digest_of(
            trees.symbols, trees.sizes, trees.switches, trees.labels, trees.words, self.roles, parts
        )

    @cached_property
    def digest(self) -> str:
        given = {name: ordering.positions for name, ordering in self.grammars.items() if ordering}
        return digest_of(self.trees_digest, given, self.fold)

    def language(self, order: str, comp: str | None = None) -> tuple[str, str]:
        """Return the exact name of the grammar `order`, and a placeholder for the `comp`."""
        if comp is not None:
            raise InputError("comp does not apply to an ordering grammar, which has no switches")
        names = {name.casefold(): name for name in self.references}
        name = order if order in self.references else names.get(order.strip().casefold())
        if name is None:
            cure = f"with this ordering, choose from {some(self.references)}"
            raise InputError(f"unknown order {order!r}: {cure}")
        return name, NO_VARIANT

    def ordering(self, name: str) -> Ordering:
        """Return the grammar `name`: one of the source's, or any built-in one but `attested`."""
        given = self.grammars.get(name)
        if given:
            return given
        number = random_number(name)
        if number is not None:
            return Ordering.random(number, map(main_type, self.roles))
        if name == SHORTEST:
            return self._shortest
        return self._fitted.mirrored() if name == REVERSED else self._fitted

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        """Put the `trees` in the order of the grammar `order`."""
        return trees if order == ATTESTED_ORDER else self.ordering(order).applied(trees, self.roles)

    def arranged_rows(self, trees: Forest, rows: Ints, order: str, comp: str) -> Forest:
        """Do as `arranged` does, and also allow `written`. `rows` index the source's own trees."""
        if order == WRITTEN:
            places_in_text = self.places.take(rows)
            return as_written(trees, places_in_text)
        return self.arranged(trees, order, comp)

    @cached_property
    def _counts(self) -> RelationCounts:
        train = self.trees
        if self.partition:
            train = train.take(self.splits(self.fold, len(train))["train"])
        return RelationCounts.of(train, self.roles)

    @cached_property
    def _fitted(self) -> Ordering:
        return fitted_ordering(self._counts)

    @cached_property
    def _shortest(self) -> Ordering:
        return shortest_ordering(self._counts, self._fitted)

    @property
    def description(self) -> dict[str, Any]:
        # `moved` counts the dependents that each switch moves, and there are no switches here.
        facts = {key: value for key, value in super().description.items() if key != "moved"}
        return facts | {"orderings": list(self.grammars)}
