"""Treebanks as sources. Dependency trees can take any word order, and bracketed trees cannot.

A table of relations says how a dependency tree is reordered. It gives each relation a role: how
near its head the dependent stands, and which switch of the word order chooses its side.
"""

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
from hf_synlm.data.sources.relation_trees import relation_trees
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
from hf_synlm.trees.treebank import bracketed, looks_tagged

# The built-in table leaves these relations of Universal Dependencies 2 to `OTHERS`, which is its
# row for every relation that it does not name.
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
    """Trees in Penn bracket form, in the one order in which they are written.

    As in any `FixedSource`, `partition` divides the `trees` into folds, and is None without folds.
    """

    @cached_property
    def digest(self) -> str:
        of_trees = hashlib.sha256("\n".join(bracketed(self.trees)).encode()).hexdigest()
        if self.partition is None:
            return of_trees
        return digest_of(of_trees, self.partition.part_of_sentence)

    @cached_property
    def has_tags(self) -> bool:
        """Whether the lowest labels are part-of-speech tags."""
        return looks_tagged(self.trees)

    @property
    def preparation(self) -> Preparation:
        """Typed text has its punctuation and clitics split off, as the trees' leaves do."""
        return Preparation(tokenize=True)

    def simplified(self, derivations: Forest) -> Forest:
        """Return trees as models see them. Tagged ones lose their tags and get plainer labels."""
        return derivations.simplified() if self.has_tags else derivations


@dataclass(frozen=True, eq=False)
class TreebankSource(FixedSource):
    """A dependency treebank.

    Attributes:
        relations: The table that says how each relation is placed.
        dropped: The number of its sentences that were only punctuation.
        places: For each word of each tree, its place among all the words of the treebank.
        dependencies: The sentences as they were read, which TGrep2 patterns search.
    """

    relations: Relations
    dropped: int
    places: Sequences
    dependencies: Dependencies
    references = (ATTESTED_ORDER,)  # the orders that no switches give: here only the written one
    version = 2  # run folders compute the results of an earlier version again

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
        """Read a treebank from CoNLL-U.

        Args:
            files: The files.
            contents: The lines of each file.
            relations: The table of relations. Without one, each relation is a role.
            in_folds: Whether to split the sentences into folds. The next three apply only then.
            sentences: Take only the first so many sentences.
            words: Take only the first sentences, with at most so many words in all.
            forms: Whether models read each word itself, its lemma or its part of speech.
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
        dropped = int((~is_kept).sum())
        if dropped:
            count = f"{dropped:,} of {len(is_kept):,} sentences"
            note_at(name, None, f"dropped {count}: they are only punctuation")
        if relations:
            _note_mismatches(name, relations, counts)
        source = cls(
            trees,
            origin=files.origin("treebank"),
            partition=None,
            relations=table,
            dropped=dropped,
            places=places,
            dependencies=dependencies,
        )
        if not in_folds:
            return source
        if words:
            lengths = trees.sentences.lengths
            if files.parts:  # each file has a split of its own, so only training words count
                parts = np.repeat(files.parts, [len(starts) for starts in document_starts])
                lengths = lengths[parts[is_kept] == TRAIN]
            sentences = _sentences_within(words, lengths, name)
        rows, partition = partitioned(files, document_starts, is_kept, sentences)
        trees, places = trees.take(rows), places.take(rows)
        # No fold may train on a copy of a held-out sentence. Copies are found before lemmas or tags
        # stand in for the words, since many different sentences have the same tags.
        partition = partition.without_copies(name, trees)
        trees = dependencies.with_stand_ins(trees, places, name)
        source = replace(source, trees=trees, places=places, partition=partition)
        idle = [switch for switch, count in source.moved.items() if not count]
        if idle:
            cause = f"no dependent is under the switch {some(idle)}"
            note_at(name, None, f"{cause}, which so changes nothing")
        return source

    @cached_property
    def digest(self) -> str:
        trees = self.trees
        parts = self.partition.part_of_sentence if self.partition else None
        switches = [switch.name for switch in self.orders.switches]
        arrays = trees.symbols, trees.sizes, trees.switches
        return digest_of(*arrays, trees.labels, trees.words, self.relations.roles, switches, parts)

    def pattern_trees(self, derivations: Forest) -> Forest:
        """Return the trees that TGrep2 patterns search, for all of this source's sentences.

        They show the relations, which the `derivations` lack, so they come from the dependencies.
        """
        first_words = self.places.tokens[self.places.offsets[:-1]]
        return relation_trees(self.dependencies, first_words)

    @cached_property
    def pattern_digest(self) -> str:
        """A string that changes whenever the `pattern_trees` do."""
        read = self.dependencies
        names = list(read.forms), list(read.tags), list(read.relations)
        return digest_of(self.digest, *names, *map(np.array, read.columns))

    @property
    def orders(self) -> Orders:
        return self.relations.orders

    @property
    def preparation(self) -> Preparation:
        """What is done to typed text before a model that was trained here scores it.

        Such text has no relations, so it loses all punctuation. The trees lost only `punct` words.
        """
        return Preparation(tokenize=True, lowercase=True, drop_punctuation=True)

    def arranged(self, trees: Forest, order: str, comp: str) -> Forest:
        """Put the `trees` into the language that `order` and `comp` name."""
        if order == ATTESTED_ORDER:
            return trees
        sides = self.relations.sides(self.orders.setting(order, comp))
        return in_word_order(trees, self.relations.layers, sides)

    def language(self, order: str, comp: str | None = None) -> tuple[str, str]:
        """Return the exact names of the `order` and the `comp` that the user typed.

        An ordering grammar places each relation without switches, so its name is refused here.
        """
        if order.strip().lower().startswith(("fitted", "reversed", "shortest", "random-")):
            cause = f"{order} is an ordering grammar, and no order of switches"
            raise InputError(f"{cause}: give it as the ordering")
        return super().language(order, comp)

    def dependency_length(self, trees: Forest) -> int:
        return dependency_length(trees)

    @cached_property
    def moved(self) -> dict[str, int]:
        """The number of dependents that change sides with each switch."""
        # Here `switches` holds each node's role, or -1. A word, whose symbol is negative, can
        # repeat the role of its tag, and is not counted again. `bincount` may omit the last roles.
        roles = self.trees.switches[(self.trees.switches >= 0) & (self.trees.symbols >= 0)]
        counts = list(zip(self.relations.roles, np.bincount(roles).tolist(), strict=False))
        names = [switch.name for switch in self.orders.switches]
        return {name: sum(count for role, count in counts if role.switch == name) for name in names}

    @property
    def description(self) -> dict[str, Any]:
        table = {"relations": Path(self.relations.path).name} if self.relations.path else {}
        return super().description | {"dropped": self.dropped} | table | {"moved": self.moved}


def universal_relations() -> set[str]:
    """Return the relations of Universal Dependencies 2."""
    return (read_relations().by_name.keys() - {OTHERS}) | _UNLISTED


def _sentences_within(words: int, lengths: Ints, name: str) -> int:
    """Return how many of the first sentences have at most so many words in all."""
    if lengths.sum() < words:
        cause = f"it has {lengths.sum():,} words, fewer than the {words:,} asked for"
        raise error_at(name, None, f"too small: {cause}")
    return max(1, int(np.searchsorted(lengths.cumsum(), words, "right")))


def _note_mismatches(name: str, table: Relations, counts: Counter[str]) -> None:
    """Warn if the treebank's relations and the table's do not fit each other."""
    rows = {relation: table.row_for(relation) for relation in counts}
    if table.path:  # the user's table, as the built-in one has no path
        # Every treebank lacks some relations, so only a name that Universal Dependencies lacks
        # too looks like a slip.
        known = {OTHERS, *universal_relations(), *rows.values()}
        unused = [row for row in table.by_name if row not in known]
        if unused:
            note_at(table.path, None, f"no word of {name} has the relation {some(unused)}")
        return
    foreign = [
        f"{relation} ({count:,})"
        for relation, count in counts.most_common()
        if rows[relation] == OTHERS and relation.partition(":")[0] not in _UNLISTED
    ]
    if foreign:
        cause = f"the relations {some(foreign)} are not those of Universal Dependencies 2"
        cure = "give a table of relations that names them"
        note_at(name, None, f"{cause}, so no switch moves them; {cure}")
