"""Taking a construction out of a fold's training data, and the control that loses as much text.

This is filtered-corpus training (Misra and Mahowald 2024; Patil et al. 2024). A model is trained
twice: `without` the construction, and as a `control` that loses as many sentences at random. A
difference between the two is then due to the construction, and not to the amount of text.

A fold's `all_derivations` are the trees of all its three parts, with their part-of-speech tags. A
row is an index into them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from hf_synlm.arrays import Bools, Ints
from hf_synlm.data.encoding import Encoding
from hf_synlm.data.folds import Fold
from hf_synlm.data.sources.base import SPLITS, Split, digest_of
from hf_synlm.data.subwords import Subwords
from hf_synlm.io.errors import InputError, listed
from hf_synlm.io.notes import note
from hf_synlm.trees.actions import Strategy
from hf_synlm.trees.forest import Forest

Training = Literal["without", "control"]
WITHOUT: Training = "without"
CONTROL: Training = "control"
TRAININGS = (WITHOUT, CONTROL)
# The two tests: the test sentences that have the construction, and those that do not.
WITHHELD, OTHER = "withheld", "other"
FEWEST_TESTED = 10  # sentences in each of those tests
MOST_WITHHELD = 0.9  # as a share of the training sentences
# The two training sets may differ by this share of their words before the user is told.
_TOLERATED_DIFFERENCE = 0.02


@dataclass(frozen=True)
class Construction:
    """The sentences in which some node matches any of some TGrep2 `patterns`.

    It remembers what it has found, also when it is sent to another process. So a fold is searched
    once, whatever the number of orders and models, and a treebank once for all its folds.
    """

    patterns: tuple[str, ...]
    _found: dict[str, Bools] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def of(cls, patterns: str | Sequence[str]) -> "Construction":
        """Return the construction of one or more patterns, and refuse any with a syntax error."""
        from hf_synlm.data.patterns import Pattern

        texts = [patterns] if isinstance(patterns, str) else patterns
        if not texts:
            raise InputError("the list of patterns is empty")
        return cls(tuple(dict.fromkeys(Pattern(text.strip()).text for text in texts)))

    @property
    def name(self) -> str:
        """The patterns, as a message names them."""
        return listed([f"'{text}'" for text in self.patterns], "or")

    def matches(self, trees: Forest, *, may_be_absent: bool = False) -> Bools:
        """Return whether each tree matches.

        Args:
            trees: The trees, with the labels and the order of children that the patterns refer to.
            may_be_absent: Whether to accept a pattern that matches none of them.
        """
        from hf_synlm.data.patterns import NO_MATCH, Pattern, first_matches

        patterns = [Pattern(text) for text in self.patterns]
        found = first_matches(patterns, trees) != NO_MATCH  # [patterns, trees]
        if not may_be_absent:
            for pattern, its_matches in zip(patterns, found, strict=True):
                pattern.check_against(trees, int(its_matches.sum()))  # refuses 0 matches
        return np.any(found, axis=0)

    def matches_in(self, fold: Fold) -> Bools:
        """Return whether each tree of a `fold` matches, in the order of its `all_derivations`."""
        trees = fold.all_derivations
        # The source may rewrite its trees for a search, and `pattern_digest` changes if those do.
        key = digest_of(fold.source.pattern_digest, trees.symbols, trees.sizes)
        if key not in self._found:
            self._found[key] = self.matches(fold.source.pattern_trees(trees))
        return self._found[key]

    def require_a_minority(self, is_match: Bools, what: str) -> None:
        """Refuse to withhold none of some sentences, or nearly all.

        Args:
            is_match: Whether each sentence matches.
            what: The sentences' name in the message.
        """
        found = f"{self.name} matches {is_match.sum():,} of the {len(is_match):,} {what}"
        if not is_match.any():
            raise InputError(f"{found}; use more sentences, or a wider pattern")
        if is_match.mean() > MOST_WITHHELD:
            raise InputError(f"{found}, which leaves too little to learn from; narrow the pattern")


@dataclass(unsafe_hash=True, init=False)  # folds with equal arguments are equal, also as keys
class WithheldFold(Fold):
    """A fold whose training and validation parts have lost a construction, or as much other text.

    The test part stays whole, and `tested` says which of its sentences count. The trees, the
    tokenizer and the token ids are those of the whole fold, so both trainings read the same tokens.

    Args:
        whole: The fold before anything is taken out.
        construction: What to withhold.
        training: `without` loses every matching sentence. `control` loses as many at random.
    """

    construction: Construction
    training: Training

    def __init__(
        self, whole: Fold, construction: Construction, training: Training = WITHOUT
    ) -> None:
        settings = whole.sentences, whole.seed, whole.tokenizer, whole.max_train_length
        super().__init__(whole.source, whole.index, *settings)
        self.whole, self.construction, self.training = whole, construction, training
        self._tested: dict[tuple[str, str], dict[str, Bools]] = {}

    @cached_property
    def all_derivations(self) -> Forest:
        return self.whole.all_derivations

    @cached_property
    def subwords(self) -> Subwords:
        return self.whole.subwords

    def encoding(self, strategy: Strategy) -> Encoding:
        return self.whole.encoding(strategy)

    @cached_property
    def is_match(self) -> Bools:
        """Whether each tree of `all_derivations` has the construction."""
        return self.construction.matches_in(self.whole)

    def rows(self, split: Split) -> Ints:
        """Return the rows that are left of one part, from which `Fold` takes that part's trees."""
        if split == "test":
            return self.whole.rows(split)
        return self.kept[self.training, split]

    @cached_property
    def kept(self) -> dict[tuple[Training, Split], Ints]:
        """The rows that each of the two trainings keeps of the training and validation parts."""
        kept: dict[tuple[Training, Split], Ints] = {}
        for split in ("train", "validation"):
            rows = self.whole.rows(split)
            lengths = self.all_derivations.sentences.lengths[rows]
            random = np.random.default_rng([self.seed, self.index, SPLITS.index(split)])
            kept[WITHOUT, split] = rows[~self.is_match[rows]]
            kept[CONTROL, split] = rows[~lost_by_control(lengths, self.is_match[rows], random)]
        return kept

    def words_kept(self, training: Training) -> int:
        """Return the number of words in the training set of one training."""
        return int(self.all_derivations.sentences.lengths[self.kept[training, "train"]].sum())

    def trained_on(self, order: str, comp: str) -> Forest:
        """Return the trees of both training sets, in a word `order` and its variant `comp`."""
        rows = np.union1d(self.kept[WITHOUT, "train"], self.kept[CONTROL, "train"])
        return self._arranged(rows, order, comp)

    def tested(self, order: str, comp: str) -> dict[str, Bools]:
        """Split the test part of one language into `withheld` and `other` sentences.

        A sentence that stands in either training set is in neither. That depends on the language,
        since two trees may have the same words in one order and not in another.

        Args:
            order: The language's word order.
            comp: Its variant.

        Returns:
            For each of the two, whether each test sentence belongs to it.
        """
        if (order, comp) not in self._tested:
            seen = {words.tobytes() for words in self.trained_on(order, comp).sentences}
            rows = self.rows("test")
            sentences = self._arranged(rows, order, comp).sentences
            is_new = np.array([words.tobytes() not in seen for words in sentences])
            is_match = self.is_match[rows]
            self._tested[order, comp] = {WITHHELD: is_new & is_match, OTHER: is_new & ~is_match}
        return self._tested[order, comp]

    def check(self, order: str, comp: str, first: int | None = None) -> None:
        """Refuse a construction that leaves too little to train on or to test.

        Args:
            order: The word order of the language that will be tested.
            comp: Its variant.
            first: The number of test sentences that are scored, if not all.
        """
        name, place = self.construction.name, f"of fold {self.index}"
        is_match = self.is_match[self.whole.rows("train")]
        self.construction.require_a_minority(is_match, f"training sentences {place}")
        if not len(self.kept[WITHOUT, "validation"]):
            raise InputError(f"{name} matches every validation sentence {place}; narrow it")
        scored = "test sentences" if first is None else f"first {first:,} test sentences"
        for test, is_tested in self.tested(order, comp).items():
            count = int(is_tested[:first].sum())
            if count < FEWEST_TESTED:
                verb, cure = ("match", "wider") if test == WITHHELD else ("lack", "narrower")
                raise InputError(
                    f"too few test sentences: {count} of the {scored} {place} {verb} {name} and "
                    f"are not in the training data, and at least {FEWEST_TESTED} are needed; use "
                    f"more sentences, or a {cure} pattern"
                )
        excess = self.words_kept(CONTROL) / self.words_kept(WITHOUT) - 1
        if abs(excess) > _TOLERATED_DIFFERENCE:
            note(
                f"few other sentences are as long as those that match {name}, so the control "
                f"has over {_TOLERATED_DIFFERENCE:.0%} {'more' if excess > 0 else 'fewer'} words "
                "in some fold. That tends to shift the columns withheld and other alike, so rely "
                "on the gap, or use a narrower pattern"
            )

    def _arranged(self, rows: Ints, order: str, comp: str) -> Forest:
        """Return the trees of these `rows`, in a word `order` and its variant `comp`."""
        return self.source.arranged_rows(self.all_derivations.take(rows), rows, order, comp)


def lost_by_control(lengths: Ints, is_match: Bools, random: np.random.Generator) -> Bools:
    """Choose at random as many sentences as match, with about as many words.

    Of each length, it takes as many sentences as match. Both trainings then have the same lengths,
    so a model that only finds long sentences rare does equally well after either. But where nearly
    all sentences of a length match, the control would lose the construction too. So it loses at
    most half of the matching sentences, or as many as a blind choice would if that is more. Any
    others are put back, and sentences of similar lengths that do not match are lost instead.

    Args:
        lengths: [sentences] The number of words of each.
        is_match: [sentences] Whether each has the construction.
        random: The source of chance.

    Returns:
        [sentences] Whether the control loses each.
    """
    is_lost = np.zeros(len(lengths), bool)
    for length, count in zip(*np.unique(lengths[is_match], return_counts=True), strict=True):
        is_lost[random.choice(np.flatnonzero(lengths == length), count, replace=False)] = True

    matching = int(is_match.sum())
    # A blind choice draws `matching` sentences, and each matches with the chance matching / all.
    lost_by_blind_choice = math.ceil(matching * matching / len(lengths))
    allowed = max(matching // 2, lost_by_blind_choice)
    put_back = random.permutation(np.flatnonzero(is_lost & is_match))[allowed:]
    spare = random.permutation(np.flatnonzero(~is_lost & ~is_match))
    is_lost[put_back] = False
    is_lost[_of_similar_lengths(lengths, put_back, spare)] = True
    return is_lost


def _of_similar_lengths(lengths: Ints, replaced: Ints, spare: Ints) -> list[int]:
    """Return a spare sentence for each replaced one, with nearly as many words in all."""
    by_length: dict[int, list[int]] = {}
    for row in spare.tolist():
        by_length.setdefault(int(lengths[row]), []).append(row)
    # `owed` is the words replaced so far minus the words chosen. Each choice tries to make it 0.
    chosen, owed = [], 0
    for wanted in lengths[replaced].tolist():
        owed += wanted
        _, nearest = min((abs(length - owed), length) for length in by_length)
        chosen.append(by_length[nearest].pop())
        owed -= nearest
        if not by_length[nearest]:
            del by_length[nearest]
    return chosen
