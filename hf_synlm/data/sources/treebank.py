"""Treebanks as sources: dependency trees, which can take any word order, and bracketed trees, which cannot."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.preparation import Preparation
from hf_synlm.data.sources.base import digest_of
from hf_synlm.data.sources.files import TRAIN, CorpusFiles
from hf_synlm.data.sources.splits import FixedSource, partitioned
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.errors import InputError, error_at, some
from hf_synlm.io.notes import note_at
from hf_synlm.trees.conllu import parse_conllu
from hf_synlm.trees.dependencies import (
    PUNCTUATION,
    Dependencies,
    Forms,
    dependency_length,
    in_word_order,
)
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.relations import ATTESTED_ORDER, OTHERS, Relations, read_relations
from hf_synlm.trees.treebank import bracketed

# The relations of Universal Dependencies 2 that the built-in table leaves to its row for all others.
_UNLISTED = frozenset(
    {
        "advmod",
        "appos",
        "clf",
        "dep",
        "det",
        "dislocated",
        "list",
        "orphan",
        PUNCTUATION,
        "reparandum",
        "root",
    }
)


@dataclass(frozen=True, eq=False)
class BracketedSource(FixedSource):
    """Trees in Penn bracket form, in the one order in which they are written."""

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256("\n".join(bracketed(self.trees)).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class TreebankSource(FixedSource):
    """A dependency treebank.

    Attributes:
        dropped: The number of its sentences that were only punctuation.
        places: For each word of each tree, its place in the text, as in `Phrases`.
    """

    relations: Relations
    dropped: int
    places: Sequences
    references = (ATTESTED_ORDER,)
    version = 2

    @classmethod
    def read(
        cls,
        files: CorpusFiles,
        contents: Iterable[Iterable[str]],
        *,
        relations: Relations | None,
        in_folds: bool,
        sentences: int | None = None,
        words: int | None = None,
        forms: Forms = "word",
    ) -> Self:
        """Parse CoNLL-U. `contents` are the lines of each file. Without a table, each relation is a role.

        Only the first `sentences` go into folds, or those that have at most `words` words in all.
        In folds, `forms` says what stands for a word.
        """
        dependencies, name = Dependencies(forms), files.name
        document_starts = [
            dependencies.add(parse_conllu(lines, path), path)
            for path, lines in zip(files.paths, contents, strict=True)
        ]
        counts = dependencies.relation_counts()
        table = relations or Relations.one_role_each(counts, name)
        trees, is_kept, places = dependencies.phrases(table)
        if not is_kept.any():
            raise error_at(name, None, "the treebank has nothing but punctuation")
        if dropped := int((~is_kept).sum()):
            note_at(
                name,
                None,
                f"dropped {dropped:,} of {len(is_kept):,} sentences: they are only punctuation",
            )
        if relations:
            _note_mismatches(name, relations, counts)
        source = cls(trees, files.origin("treebank"), None, table, dropped, places)
        if not in_folds:
            return source
        if words:
            parts = np.repeat(
                files.parts or TRAIN,
                list(map(len, document_starts)) if files.parts else len(is_kept),
            )
            sentences = _sentences_within(
                words, trees.sentences.lengths[parts[is_kept] == TRAIN], name
            )
        rows, partition = partitioned(files, document_starts, is_kept, sentences)
        trees, places = trees.take(rows), places.take(rows)
        # Sentences are copies if their own words agree. Their tags agree far more often.
        partition = partition.without_copies(name, trees)
        trees = dependencies.with_stand_ins(trees, places, name)
        source = replace(source, trees=trees, places=places, partition=partition)
        if idle := [switch for switch, count in source.moved.items() if not count]:
            note_at(
                name,
                None,
                f"no dependent is under the switch {some(idle)}, which so changes nothing",
            )
        return source

    @cached_property
    def digest(self) -> str:
        trees, parts = self.trees, self.partition and self.partition.part_of_sentence
        switches = [switch.name for switch in self.orders.switches]
        arrays = trees.symbols, trees.sizes, trees.switches
        return digest_of(*arrays, trees.labels, trees.words, self.relations.roles, switches, parts)

    @property
    def orders(self) -> Orders:
        return self.relations.orders

    @property
    def preparation(self) -> Preparation:
        """Typed marks are dropped, although a mark that is not `punct` stays a word in training."""
        return Preparation(tokenize=True, lowercase=True, drop_punctuation=True)

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        if order == ATTESTED_ORDER:
            return trees
        return in_word_order(
            trees, self.relations.layers, self.relations.sides(self.orders.setting(order, comp))
        )

    def language(self, order: str, comp: str | None = None) -> tuple[str, str]:
        if order.strip().lower().startswith(("fitted", "reversed", "shortest", "random-")):
            raise InputError(
                f"{order} is an ordering grammar, and no order of switches: give it as the ordering"
            )
        return super().language(order, comp)

    def dependency_length(self, trees: Forest) -> int:
        return dependency_length(trees)

    @cached_property
    def moved(self) -> dict[str, int]:
        """The number of dependents that change sides with each switch."""
        roles = self.trees.switches[(self.trees.switches >= 0) & (self.trees.symbols >= 0)]
        counts = list(zip(self.relations.roles, np.bincount(roles).tolist(), strict=False))
        names = [switch.name for switch in self.orders.switches]
        return {name: sum(count for role, count in counts if role.switch == name) for name in names}

    @property
    def description(self) -> dict[str, Any]:
        table = {"relations": Path(self.relations.path).name} if self.relations.path else {}
        return super().description | {"dropped": self.dropped} | table | {"moved": self.moved}


def universal_relations() -> set[str]:
    """The relations of Universal Dependencies 2."""
    return (read_relations().by_name.keys() - {OTHERS}) | _UNLISTED


def _sentences_within(words: int, lengths: Ints, name: str) -> int:
    if lengths.sum() < words:
        raise error_at(
            name,
            None,
            f"too small: it has {lengths.sum():,} words, fewer than the {words:,} asked for",
        )
    return max(1, int(np.searchsorted(lengths.cumsum(), words, "right")))


def _note_mismatches(name: str, table: Relations, counts: Counter[str]) -> None:
    rows = {relation: table.row_for(relation) for relation in counts}
    if table.path:
        # Treebanks lack many relations, so only a name that Universal Dependencies lacks too looks like a slip.
        known = {OTHERS, *universal_relations()}
        if unused := [
            row for row in table.by_name if row not in known and row not in rows.values()
        ]:
            note_at(table.path, None, f"no word of {name} has the relation {some(unused)}")
    elif foreign := [
        f"{relation} ({count:,})"
        for relation, count in counts.most_common()
        if rows[relation] == OTHERS and relation.partition(":")[0] not in _UNLISTED
    ]:
        cause = f"the relations {some(foreign)} are not those of Universal Dependencies 2, so no switch moves them"
        note_at(name, None, f"{cause}; give a table of relations that names them")
