"""Keeping copies of held-out sentences out of training. A grammar's samples repeat by right, and do not come here."""

from dataclasses import dataclass

import numpy as np

from hf_synlm.arrays import Ints
from hf_synlm.io.errors import error_at
from hf_synlm.trees.forest import Forest

# Shorter sentences, such as "thank you", recur in any text.
FEWEST_WORDS = 5


@dataclass(frozen=True, eq=False)
class Copies:
    """For each sentence, the row of the first with the same words. A short sentence is a copy of none."""

    firsts: Ints

    @classmethod
    def among(cls, name: str, trees: Forest) -> "Copies":
        """A corpus that is mostly copies is refused: its counts would mislead even with them out of the test set."""
        rows: dict[bytes, int] = {}
        is_long = trees.sentences.lengths >= FEWEST_WORDS
        firsts = np.arange(len(trees))
        for row, words in enumerate(trees.sentences):
            if is_long[row]:
                firsts[row] = rows.setdefault(words.tobytes(), row)
        is_repeated = np.bincount(firsts)[firsts] > 1
        if 2 * is_repeated.sum() > is_long.sum():
            example = " ".join(trees.take(np.flatnonzero(is_repeated)[:1]).word_lists()[0][:12])
            cause = f"{is_repeated.sum():,} of its {is_long.sum():,} sentences of {FEWEST_WORDS} or more words"
            cure = "take out the copies, of a file perhaps; or if they are a grammar's samples, give the grammar itself"
            raise error_at(name, None, f"{cause} stand more than once, such as {example!r}; {cure}")
        return cls(firsts)

    def not_held_out(self, train: Ints, held_out: Ints) -> Ints:
        """The rows of `train` that are no copy of one of `held_out`."""
        return train[~np.isin(self.firsts[train], self.firsts[held_out])]


def removal(count: int) -> str:
    return f"{count:,} training sentences of {FEWEST_WORDS} or more words were removed, as copies of held-out ones"
