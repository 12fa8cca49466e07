"""A dependency treebank as a source of trees in every word order."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.data.sources.base import Split, TreeSource
from hf_synlm.data.sources.files import Collection, Parts, Paths, digest_of, parts_of
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.errors import error_at, some
from hf_synlm.io.lines import read_lines
from hf_synlm.io.notes import note_at
from hf_synlm.trees.conllu import parse_conllu
from hf_synlm.trees.dependencies import PUNCTUATION, Dependencies, dependency_length, in_word_order
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.relations import ATTESTED_ORDER, OTHERS, Relations, read_relations

# The relations of Universal Dependencies 2 that the built-in table leaves to its row for all others.
_UNLISTED = frozenset({
    "advmod", "appos", "clf", "dep", "det", "dislocated", "list", "orphan", PUNCTUATION, "reparandum", "root"
})  # fmt: skip


@dataclass(frozen=True, eq=False)
class TreebankSource(TreeSource):
    """Every fold splits the same trees, whatever its size and seed. Without `parts` there are no folds."""

    trees: Forest
    relations: Relations
    collection: Collection
    dropped: int
    parts: Parts | None = None
    references = (ATTESTED_ORDER,)
    version = 2

    @cached_property
    def digest(self) -> str:
        trees, parts = self.trees, self.parts and self.parts.of_sentence
        switches = [switch.name for switch in self.orders.switches]
        arrays = trees.symbols, trees.sizes, trees.switches
        return digest_of(*arrays, trees.labels, trees.words, self.relations.roles, switches, parts)

    @property
    def orders(self) -> Orders:
        return self.relations.orders

    @property
    def folds(self) -> int:
        return self.parts.folds if self.parts else 0

    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        return self.trees

    def splits(self, fold: int, trees: int) -> dict[Split, Ints]:
        assert self.parts is not None
        return self.parts.splits(self.collection.name, fold)

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        return (
            trees if order == ATTESTED_ORDER else in_word_order(trees, self.relations, self.orders.setting(order, comp))
        )

    def dependency_length(self, trees: Forest) -> int:
        return dependency_length(trees)

    @cached_property
    def moved(self) -> dict[str, int]:
        """How many dependents change sides with each switch."""
        roles = self.trees.switches[(self.trees.switches >= 0) & (self.trees.symbols >= 0)]
        counts = list(zip(self.relations.roles, np.bincount(roles).tolist(), strict=False))
        names = [switch.name for switch in self.orders.switches]
        return {name: sum(count for role, count in counts if role.switch == name) for name in names}

    @property
    def description(self) -> dict[str, Any]:
        sizes = {"sentences": len(self.trees), "words": len(self.trees.sentences.tokens), "dropped": self.dropped}
        table = {"relations": Path(self.relations.path).name} if self.relations.path else {}
        splits = {"splits": self.parts.how} if self.parts else {}
        return {"kind": "treebank"} | self.collection.description | sizes | table | splits | {"moved": self.moved}


def open_treebank(
    paths: Paths,
    relations: str | Path | None = None,
    keep_splits: bool = False,
    sentences: int | None = None,
    licence: str | None = None,
) -> TreebankSource:
    """CoNLL-U files, gzipped or not, or folders of them, dealt into five folds or split as their names say."""
    collection, table = Collection.at(paths, licence, keep_splits), read_relations(relations)
    read = _read(collection, table, map(read_lines, collection.files))
    rows, parts = parts_of(collection, read.starts, read.is_kept, sentences)
    trees, dropped = read.trees.take(rows), int((~read.is_kept).sum())
    source = TreebankSource(trees, table, collection, dropped, parts.without_copies(collection.name, trees))
    if idle := [name for name, count in source.moved.items() if not count]:
        note_at(collection.name, None, f"no dependent is under the switch {some(idle)}, which so changes nothing")
    return source


def whole_treebank(
    collection: Collection, relations: str | Path | None, contents: Iterable[Iterable[str]]
) -> TreebankSource:
    """For printing, where any number of sentences will do. `contents` are the lines of each file."""
    table = read_relations(relations)
    read = _read(collection, table, contents)
    return TreebankSource(read.trees, table, collection, int((~read.is_kept).sum()))


class _Read(NamedTuple):
    trees: Forest
    is_kept: Bools
    starts: list[list[bool]]


def _read(collection: Collection, table: Relations, contents: Iterable[Iterable[str]]) -> _Read:
    gathered, name = Dependencies(), collection.name
    files = zip(collection.files, contents, strict=True)
    starts = [gathered.add(parse_conllu(lines, file), file) for file, lines in files]
    trees, is_kept = gathered.forest(table)
    if not is_kept.any():
        raise error_at(name, None, "the treebank has nothing but punctuation")
    if not is_kept.all():
        note_at(name, None, f"dropped {(~is_kept).sum():,} of {len(is_kept):,} sentences: they are only punctuation")
    _note_mismatches(name, table, gathered.relation_counts())
    return _Read(trees, is_kept, starts)


def _note_mismatches(name: str, table: Relations, counts: Counter[str]) -> None:
    rows = {relation: table.row_for(relation) for relation in counts}
    if table.path:
        # Treebanks lack many relations, so only a name that Universal Dependencies lacks too looks like a slip.
        known = read_relations().by_name.keys() | _UNLISTED
        if unused := [row for row in table.by_name if row not in known and row not in rows.values()]:
            note_at(table.path, None, f"no word of {name} has the relation {some(unused)}")
    elif foreign := [
        f"{relation} ({count:,})"
        for relation, count in counts.most_common()
        if rows[relation] == OTHERS and relation.partition(":")[0] not in _UNLISTED
    ]:
        cause = f"the relations {some(foreign)} are not those of Universal Dependencies 2, so no switch moves them"
        note_at(name, None, f"{cause}; give a table of relations that names them")
