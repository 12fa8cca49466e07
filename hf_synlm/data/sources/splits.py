"""The train, validation and test splits of a corpus that is read from files.

The corpus is dealt into parts like a pack of cards, a document or a run of sentences at a time.
Neighbouring sentences share names and topics, so they should stay in one split.

Copies of held-out sentences are kept out of training. That is not done for a grammar's samples,
where a likely sentence is meant to recur.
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
_RUN_LENGTH = 10  # sentences that are dealt together, where no document is marked
_FEWEST_DOCUMENTS = 50  # with fewer marked documents than this, runs are dealt instead


@dataclass(frozen=True, eq=False)
class Partition:
    """A corpus's sentences in up to ten parts.

    Fold i tests on part 2i, validates on part 2i + 1, and trains on the rest.

    Attributes:
        part_of_sentence: [sentences] The part that each belongs to.
        folds: The number of folds that the parts give.
        method: How the sentences were dealt, in words.
        first_copies: [sentences] A number that copies of a sentence share: the row that the first
            of them had when they were found. None means that no fold has copies to remove.
    """

    part_of_sentence: Ints
    folds: int
    method: str
    first_copies: Ints | None = None

    @classmethod
    def dealt(cls, name: str, documents: Ints, is_marked: Bools) -> "Partition":
        """Deal documents in turn, or runs of sentences where few documents are marked.

        Args:
            name: The corpus's name, for messages.
            documents: [sentences] The number of each one's document.
            is_marked: [sentences] Whether its file marks where that document starts, as CoNLL-U
                does with `# newdoc`.
        """
        count = len(documents)
        if count < len(SPLITS):
            cause = f"{count} sentences are too few for a train, a validation and a test set"
            raise error_at(name, None, cause)
        rows = np.arange(count)
        # `units` numbers the documents or runs from 0, and has an entry for each sentence.
        if len(np.unique(documents[is_marked])) >= _FEWEST_DOCUMENTS:
            is_first = np.diff(documents, prepend=-1) != 0
            document_start = np.maximum.accumulate(np.where(is_first, rows, 0))
            row_in_document = rows - document_start
            # An unmarked document may be a whole file, so it is still cut into runs.
            starts_run = ~is_marked & (row_in_document % _RUN_LENGTH == 0)
            units, unit_name = np.cumsum(is_first | starts_run) - 1, "documents"
        elif count > (len(SPLITS) - 1) * _RUN_LENGTH:  # there is a run for each split
            units, unit_name = rows // _RUN_LENGTH, f"runs of {_RUN_LENGTH} sentences"
        else:
            units, unit_name = rows, "sentences"
        folds = min(int(units[-1]) + 1, _PARTS) // 2
        method = f"{unit_name} dealt in turn into {_PARTS} parts"
        return cls((units % _PARTS).astype(np.int8), folds, method)

    @classmethod
    def given(cls, name: str, parts: Ints) -> "Partition":
        """Return one fold, from the `parts` that the corpus `name` came with.

        Each sentence's part is `TEST`, `VALIDATION` or `TRAIN`. Those are 0, 1 and 2, so fold 0
        uses each part as its name says.
        """
        parts = parts.astype(np.int8)
        if VALIDATION not in parts:
            train = np.flatnonzero(parts == TRAIN)
            parts[train[-max(1, len(train) // _PARTS) :]] = VALIDATION
            stand_in = "the last tenth of the training sentences stands in for it"
            note_at(name, None, f"there is no dev file, so {stand_in}")
        return cls(parts, 1, "the corpus's own splits")

    def take(self, rows: Ints | Bools) -> "Partition":
        """Return the partition of only the sentences in these rows."""
        first_copies = None if self.first_copies is None else self.first_copies[rows]
        return replace(
            self, part_of_sentence=self.part_of_sentence[rows], first_copies=first_copies
        )

    def without_copies(self, name: str, trees: Forest) -> "Partition":
        """Return the same parts, such that no fold trains on a copy of what it holds out.

        Args:
            name: The corpus's name, for messages.
            trees: Its sentences.
        """
        first_copies = _first_copies(name, trees)
        removed = []
        for fold in range(self.folds):
            is_held_out = np.isin(self.part_of_sentence, (2 * fold, 2 * fold + 1))
            removed.append(int((~is_held_out & _is_copy_of(first_copies, is_held_out)).sum()))
        if not any(removed):
            return self
        by_fold = f" (by fold: {', '.join(map(str, removed))})" if self.folds > 1 else ""
        note_at(name, None, _removal(sum(removed)) + by_fold)
        return replace(self, first_copies=first_copies)

    def splits(self, name: str, fold: int) -> dict[Split, Ints]:
        """Return the rows of each split of a `fold`. Messages call the corpus `name`."""
        if fold >= self.folds:
            there = f"only the folds 0 to {self.folds - 1}" if self.folds > 1 else "only fold 0"
            raise error_at(name, None, f"there is no fold {fold}: {self.method} give {there}")
        is_test = self.part_of_sentence == 2 * fold
        is_validation = self.part_of_sentence == 2 * fold + 1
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
                cause = f"none is left for the {split} set of fold {fold}"
                raise error_at(name, None, f"too few sentences: {cause}")
        return splits


def partitioned(
    files: CorpusFiles, document_starts: Sequence[Sequence[bool]], is_kept: Bools, most: int | None
) -> tuple[Ints, Partition]:
    """Choose the sentences of a corpus to use, and split them.

    Args:
        files: The corpus.
        document_starts: For each sentence of each file, whether it starts a document.
        is_kept: For each sentence of all the files, whether it may be used.
        most: Take only the first so many sentences. If the corpus keeps its own splits, this
            counts only the training sentences.

    Returns:
        The rows to use among the kept sentences, and their partition.
    """
    rows = np.arange(is_kept.sum())
    if files.parts:  # the corpus keeps its own splits, and each file belongs to one
        parts = np.repeat(files.parts, [len(starts) for starts in document_starts])[is_kept]
        _note_if_too_few(files.name, int((parts == TRAIN).sum()), "training sentences", most)
        is_within_most = np.cumsum(parts == TRAIN) <= (most or len(rows))
        rows = rows[(parts != TRAIN) | is_within_most]
        return rows, Partition.given(files.name, parts[rows])
    _note_if_too_few(files.name, len(rows), "sentences", most)
    # Each file starts a document, whether or not it says so.
    is_start = np.concatenate([np.append(True, starts[1:]) for starts in document_starts])
    # A sentence's document is marked if its file has marked a start at or before that sentence.
    is_marked = np.concatenate([np.logical_or.accumulate(starts) for starts in document_starts])
    documents = np.cumsum(is_start)[is_kept][:most]
    return rows[:most], Partition.dealt(files.name, documents, is_marked[is_kept][:most])


def _note_if_too_few(name: str, count: int, what: str, wanted: int | None) -> None:
    if wanted is not None and count < wanted:
        note_at(name, None, f"has {count:,} {what}, fewer than the {wanted:,} asked for")


@dataclass(frozen=True, eq=False)
class FixedSource(TreeSource):
    """A source whose trees are all in memory, and are the same in every fold.

    Attributes:
        trees: The trees, with their tags.
        origin: The corpus's `kind` and `name`, and its `licence` where that is known.
        partition: How the trees are split into folds, or None if they are not.
    """

    trees: Forest
    origin: dict[str, Any]
    partition: Partition | None

    @property
    def name(self) -> str:
        """The corpus's name."""
        return str(self.origin["name"])

    @property
    def orders(self) -> Orders:
        return Orders(())  # these trees have no switches, and so only their own order

    @property
    def folds(self) -> int:
        return self.partition.folds if self.partition else 0

    @property
    def test_over_train(self) -> float:
        """The ratio of test to training sentences, by which intervals over folds are widened."""
        folds = [self.splits(fold, len(self.trees)) for fold in range(self.folds)]
        return sum(len(fold["test"]) for fold in folds) / sum(len(fold["train"]) for fold in folds)

    def derivations(self, fold: int, sentences: int, seed: int) -> Forest:
        """Return all the trees. The arguments matter only to a source that samples its trees."""
        return self.trees

    def splits(self, fold: int, trees: int) -> dict[Split, Ints]:
        """Return the rows of each split of a `fold`. The number of `trees` is not needed here."""
        assert self.partition is not None
        return self.partition.splits(self.name, fold)

    @property
    def description(self) -> dict[str, Any]:
        is_word = self.trees.symbols < 0
        sizes = {"sentences": len(self.trees), "words": int(is_word.sum())}
        return self.origin | sizes | ({"splits": self.partition.method} if self.partition else {})


def rows_to_train_on(name: str, trees: Forest, held_out: Ints) -> Ints:
    """Return the rows that are neither held out nor a copy of a held-out sentence.

    Args:
        name: The corpus's name, for messages.
        trees: Its sentences.
        held_out: The rows that are held out.
    """
    rows = np.flatnonzero(~_is_copy_of(_first_copies(name, trees), held_out))
    removed = len(trees) - len(held_out) - len(rows)
    if removed:
        note_at(name, None, _removal(removed))
    return rows


def _first_copies(name: str, trees: Forest) -> Ints:
    """Return for each sentence the row of the first that has the same words.

    A sentence of fewer than `FEWEST_WORDS` words gets its own row. A corpus that is mostly copies
    is refused, since its counts would mislead even if no held-out sentence were trained on.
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
        cause = (
            f"{is_repeated.sum():,} of its {is_long.sum():,} sentences of {FEWEST_WORDS} or more "
            f"words stand more than once, such as {example!r}; take out the copies, and check that "
            "no file is there twice; or if they are a grammar's samples, give the grammar itself"
        )
        raise error_at(name, None, cause)
    return firsts


def _is_copy_of(first_copies: Ints, rows: Ints | Bools) -> Bools:
    """Return for each sentence whether it is one of these rows or a copy of one."""
    return np.isin(first_copies, first_copies[rows])


def _removal(count: int) -> str:
    sentences = f"{count:,} training sentences of {FEWEST_WORDS} or more words"
    return f"{sentences} were removed, as copies of held-out ones"
