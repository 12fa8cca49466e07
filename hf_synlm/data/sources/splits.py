"""The train, validation and test splits of a corpus that is read from files.

Copies of held-out sentences are kept out of training. A grammar's samples repeat by right, and do not come here.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.data.sources.base import SPLITS, Split, TreeSource
from hf_synlm.data.sources.files import TRAIN, VALIDATION, CorpusFiles
from hf_synlm.grammar.switches import Orders
from hf_synlm.io.errors import error_at
from hf_synlm.io.notes import note_at
from hf_synlm.trees.forest import Forest

# Shorter sentences, such as "thank you", recur in any text, and do not count as copies.
FEWEST_WORDS = 5
_PARTS = 10
_RUN_LENGTH = 10
_FEWEST_DOCUMENTS = 50


@dataclass(frozen=True, eq=False)
class Partition:
    """A corpus's sentences in up to ten parts. Fold i tests on part 2i, validates on 2i + 1, and trains on the rest.

    `method` says in words how they were dealt. `first_copies` is None unless some fold has copies to remove.
    """

    part_of_sentence: Ints
    folds: int
    method: str
    first_copies: Ints | None = None

    @classmethod
    def dealt(cls, name: str, documents: Ints, is_marked: Bools) -> "Partition":
        """Deal documents in turn, or runs of sentences where few documents are marked.

        For each sentence, `documents` has its document's number, and `is_marked` whether its file marks that document.
        """
        count = len(documents)
        if count < len(SPLITS):
            raise error_at(
                name,
                None,
                f"{count} sentences are too few for a train, a validation and a test set",
            )
        rows = np.arange(count)
        if len(np.unique(documents[is_marked])) >= _FEWEST_DOCUMENTS:
            is_first = np.diff(documents, prepend=-1) != 0
            row_in_document = rows - np.maximum.accumulate(rows * is_first)
            starts_run = ~is_marked & (row_in_document % _RUN_LENGTH == 0)
            units, unit = np.cumsum(is_first | starts_run) - 1, "documents"
        elif count > (len(SPLITS) - 1) * _RUN_LENGTH:
            units, unit = rows // _RUN_LENGTH, f"runs of {_RUN_LENGTH} sentences"
        else:
            units, unit = rows, "sentences"
        folds = min(int(units[-1]) + 1, _PARTS) // 2
        return cls(
            (units % _PARTS).astype(np.int8), folds, f"{unit} dealt in turn into {_PARTS} parts"
        )

    @classmethod
    def given(cls, name: str, parts: Ints) -> "Partition":
        """One fold, with the splits that the corpus came with."""
        parts = parts.astype(np.int8)
        if VALIDATION not in parts:
            train = np.flatnonzero(parts == TRAIN)
            parts[train[-max(1, len(train) // _PARTS) :]] = VALIDATION
            note_at(
                name,
                None,
                "there is no dev file, so the last tenth of the training sentences stands in for it",
            )
        return cls(parts, 1, "the corpus's own splits")

    def take(self, rows: Ints | Bools) -> "Partition":
        first_copies = None if self.first_copies is None else self.first_copies[rows]
        return replace(
            self, part_of_sentence=self.part_of_sentence[rows], first_copies=first_copies
        )

    def without_copies(self, name: str, trees: Forest) -> "Partition":
        """The same parts, but no fold trains on a copy of a sentence that it holds out."""
        first_copies = _first_copies(name, trees)
        removed = []
        for fold in range(self.folds):
            is_held_out = self.part_of_sentence // 2 == fold
            removed.append(int((~is_held_out & _is_copy_of(first_copies, is_held_out)).sum()))
        if not any(removed):
            return self
        by_fold = f" (by fold: {', '.join(map(str, removed))})" if self.folds > 1 else ""
        note_at(name, None, _removal(sum(removed)) + by_fold)
        return replace(self, first_copies=first_copies)

    def splits(self, name: str, fold: int) -> dict[Split, Ints]:
        if fold >= self.folds:
            there = f"only the folds 0 to {self.folds - 1}" if self.folds > 1 else "only fold 0"
            raise error_at(name, None, f"there is no fold {fold}: {self.method} give {there}")
        is_test, is_validation = (
            self.part_of_sentence == 2 * fold,
            self.part_of_sentence == 2 * fold + 1,
        )
        is_left_out = is_test | is_validation
        if self.first_copies is not None:
            is_left_out = _is_copy_of(self.first_copies, is_left_out)
        splits: dict[Split, Ints] = {
            "train": np.flatnonzero(~is_left_out),
            "validation": np.flatnonzero(is_validation),
            "test": np.flatnonzero(is_test),
        }
        for split, rows in splits.items():
            if not len(rows):
                raise error_at(
                    name,
                    None,
                    f"too few sentences: none is left for the {split} set of fold {fold}",
                )
        return splits


def partitioned(
    files: CorpusFiles, document_starts: Sequence[Sequence[bool]], is_kept: Bools, most: int | None
) -> tuple[Ints, Partition]:
    """The rows to use among the kept sentences, and their partition.

    `document_starts` says, for each sentence of each file, whether it starts a document. `most` takes the first so
    many sentences, or the first so many training sentences if the corpus keeps its splits.
    """
    rows = np.arange(is_kept.sum())
    if most is not None and most > len(rows):
        note_at(files.name, None, f"has {len(rows):,} sentences, fewer than the {most:,} asked for")
    if files.parts:
        parts = np.repeat(files.parts, [len(starts) for starts in document_starts])[is_kept]
        rows = rows[(parts != TRAIN) | (np.cumsum(parts == TRAIN) <= (most or len(rows)))]
        return rows, Partition.given(files.name, parts[rows])
    documents = np.cumsum(
        np.concatenate([np.append(True, starts[1:]) for starts in document_starts])
    )
    is_marked = np.concatenate([np.logical_or.accumulate(starts) for starts in document_starts])
    return rows[:most], Partition.dealt(
        files.name, documents[is_kept][:most], is_marked[is_kept][:most]
    )


@dataclass(frozen=True, eq=False)
class FixedSource(TreeSource):
    """A source whose trees are all in memory. Every fold splits the same trees, whatever its size and seed.

    `origin` has the corpus's `kind` and `name`, and its `licence` where known. Without a `partition` it has no folds.
    """

    trees: Forest
    origin: dict[str, Any]
    partition: Partition | None

    @property
    def name(self) -> str:
        return str(self.origin["name"])

    @property
    def orders(self) -> Orders:
        return Orders(())

    @property
    def folds(self) -> int:
        return self.partition.folds if self.partition else 0

    @property
    def test_over_train(self) -> float:
        folds = [self.splits(fold, len(self.trees)) for fold in range(self.folds)]
        return sum(len(fold["test"]) for fold in folds) / sum(len(fold["train"]) for fold in folds)

    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        return self.trees

    def splits(self, fold: int, trees: int) -> dict[Split, Ints]:
        assert self.partition is not None
        return self.partition.splits(self.name, fold)

    @property
    def description(self) -> dict[str, Any]:
        sizes = {"sentences": len(self.trees), "words": int((self.trees.symbols < 0).sum())}
        return self.origin | sizes | ({"splits": self.partition.method} if self.partition else {})


def rows_to_train_on(name: str, trees: Forest, held_out: Ints) -> Ints:
    """All the rows that are neither held out nor a copy of a held-out sentence."""
    rows = np.flatnonzero(~_is_copy_of(_first_copies(name, trees), held_out))
    if removed := len(trees) - len(held_out) - len(rows):
        note_at(name, None, _removal(removed))
    return rows


def _first_copies(name: str, trees: Forest) -> Ints:
    """For each sentence, the row of the first that has the same words.

    A corpus that is mostly copies is refused: its counts would mislead even with them out of the test set.
    """
    row_of_words: dict[bytes, int] = {}
    is_long = trees.sentences.lengths >= FEWEST_WORDS
    firsts = np.arange(len(trees))
    for row, words in enumerate(trees.sentences):
        if is_long[row]:
            firsts[row] = row_of_words.setdefault(words.tobytes(), row)
    is_repeated = np.bincount(firsts)[firsts] > 1
    if 2 * is_repeated.sum() > is_long.sum():
        example = " ".join(trees.take(np.flatnonzero(is_repeated)[:1]).word_lists()[0][:12])
        cause = f"{is_repeated.sum():,} of its {is_long.sum():,} sentences of {FEWEST_WORDS} or more words"
        cure = "take out the copies, of a file perhaps; or if they are a grammar's samples, give the grammar itself"
        raise error_at(name, None, f"{cause} stand more than once, such as {example!r}; {cure}")
    return firsts


def _is_copy_of(first_copies: Ints, rows: Ints | Bools) -> Bools:
    """For each sentence, whether it is one of these rows or a copy of one."""
    return np.isin(first_copies, first_copies[rows])


def _removal(count: int) -> str:
    return f"{count:,} training sentences of {FEWEST_WORDS} or more words were removed, as copies of held-out ones"
