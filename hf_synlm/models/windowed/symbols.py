"""What a windowed model reads: whole words between a start and an end, and memory tokens.

Such a model sees only the last few tokens. A memory token makes up for that, by naming the finished
subtrees that cover the sentence so far. A sentence of some artificial languages has a frame: it
begins with the word `bos`, and ends with the word `eos`.
"""

from dataclasses import dataclass, replace

import numpy as np

from hf_synlm.arrays import Ints, Sequences
from hf_synlm.data.subwords import END, UNKNOWN, Subwords
from hf_synlm.grammar.perfect import FIRST_WORD, LAST_WORD
from hf_synlm.trees.forest import Forest
from hf_synlm.trees.memory import Memories, framed, is_framed, memories


@dataclass(frozen=True)
class Symbols:
    """The vocabulary of a windowed model.

    Attributes:
        subwords: The ids of the words, each of which is one token.
        has_frame: Whether sentences have the words `bos` and `eos`, which then act as the start and
            the end.
        closed: Whether it holds every word of the language, so that `<unk>` needs no probability.
    """

    subwords: Subwords
    has_frame: bool
    closed: bool

    @classmethod
    def of(cls, train: Forest, closed: bool) -> "Symbols":
        """Make the vocabulary of the trees in `train`.

        If it is `closed`, it has all the forest's words, even those that no tree uses.
        """
        words = list(train.words)
        if not closed:
            words = [words[index] for index in np.unique(train.sentences.tokens)]
        return cls(Subwords.of_words(sorted(words)), is_framed(train), closed)

    @property
    def size(self) -> int:
        """The number of ids without the memory tokens. Memory token i has the id `size + i`."""
        return len(self.subwords.pieces)

    @property
    def frame(self) -> list[int] | None:
        """The ids of `bos` and `eos`, or None if the sentences do not have them."""
        if not self.has_frame:
            return None
        return self.subwords.split((FIRST_WORD, LAST_WORD)).tokens.tolist()

    @property
    def outcomes(self) -> Ints:
        """The ids that the model can predict as the next token."""
        # The ids are padding, UNKNOWN, the start, END, and then the words. `bos` and `eos` are
        # never predicted as words.
        unknown = [] if self.closed else [UNKNOWN]
        return np.setdiff1d([*unknown, *range(END, self.size)], self.frame or [])

    def tokens(self, forest: Forest) -> Sequences:
        """Return the ids of each sentence of a `forest`, with no start, and with END at its end."""
        ids_of_words = self.subwords.split(forest.words)
        ids = forest.sentences.expanded(ids_of_words)  # in place of the forest's own word numbers
        if self.has_frame:  # drop each sentence's `bos` and `eos`
            ends = np.concatenate([ids.offsets[:-1], ids.offsets[1:] - 1])
            offsets = ids.offsets - 2 * np.arange(len(ids.offsets))
            ids = Sequences(np.delete(ids.tokens, ends), offsets)
        return ids.ended_by(END)

    def memories(self, forest: Forest, m: int | None) -> Memories:
        """Return the memory token, if any, that the trees put after each id of `tokens(forest)`.

        Args:
            forest: The trees.
            m: The spacing. Counting the start as token 1, a memory token follows token m and every
                further m - 1 tokens, but never END. None means that there are none at all.
        """
        forest = forest if self.has_frame else framed(forest)
        found = memories(forest, m)
        # `after` has an entry for every word of `forest`, but `tokens` leaves out each `bos`.
        return replace(found, after=np.delete(found.after, forest.sentences.offsets[:-1]))
