"""What a windowed model reads: whole words between a start and an end, and memory tokens among them."""

from dataclasses import dataclass, replace

import numpy as np

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.subwords import END, UNKNOWN, Subwords
from hf_synlm.grammar.perfect import FIRST_WORD, LAST_WORD
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import Memories, framed, is_framed, memories


@dataclass(frozen=True)
class Symbols:
    """A windowed model's vocabulary. Where sentences have bos and eos (`has_frame`), those are the start and the end.

    A `closed` vocabulary holds every word of the language, so <unk> needs no probability.
    """

    subwords: Subwords
    has_frame: bool
    closed: bool

    @classmethod
    def of(cls, train: Forest, closed: bool) -> "Symbols":
        words = (
            train.words
            if closed
            else [train.words[index] for index in np.unique(train.sentences.tokens)]
        )
        return cls(Subwords.of_words(sorted(words)), is_framed(train), closed)

    @property
    def size(self) -> int:
        """Memory token i has the id `size + i`."""
        return len(self.subwords.pieces)

    @property
    def frame(self) -> list[int] | None:
        return (
            self.subwords.split((FIRST_WORD, LAST_WORD)).tokens.tolist() if self.has_frame else None
        )

    @property
    def outcomes(self) -> Ints:
        """The ids that the token head can give."""
        return np.setdiff1d(
            [*([] if self.closed else [UNKNOWN]), *range(END, self.size)], self.frame or []
        )

    def tokens(self, forest: Forest) -> Sequences:
        """Each sentence without its start, which is given, and with END as its last token."""
        ids = forest.sentences.expanded(self.subwords.split(forest.words))
        if self.has_frame:
            ends = np.concatenate([ids.offsets[:-1], ids.offsets[1:] - 1])
            ids = Sequences(
                np.delete(ids.tokens, ends), ids.offsets - 2 * np.arange(len(ids.offsets))
            )
        return ids.ended_by(END)

    def memories(self, forest: Forest, m: int | None) -> Memories:
        """The gold memory token after each of `tokens`. The start counts as token 1, and none follows it."""
        forest = forest if self.has_frame else framed(forest)
        found = memories(forest, m)
        return replace(found, after=np.delete(found.after, forest.sentences.offsets[:-1]))
