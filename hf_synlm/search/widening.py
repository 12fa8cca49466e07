"""Widen the beam until the surprisal of each word changes by at most a tolerance.

The width for a word depends only on that word and those before it. If a later word calls for a
wider search, that starts again from the first word, but it changes no score that has settled.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.search.wordsync import Parse

# A sentence's hypotheses grow about fourfold with a widening. This leaves some room beyond that.
_EXPECTED_GROWTH = 5


@dataclass
class Settling:
    """The scores of one sentence, as the beam is widened. A place is a subword, or the end.

    Attributes:
        word_starts: [words + 1] The first place of each word, and the place of the end.
        parse: The result of the widest search so far.
        nats: [places] The cost of each place, in nats.
        nats_changed: [places] How far that cost rose or fell at the last widening before it
            settled. It is NaN until the first widening.
        measures: [places, measures] The parser's measures, which `search.measures.OF_BEAMS` names.
        settled: The values before this place are final.
    """

    word_starts: Ints
    parse: Parse
    nats: Floats
    nats_changed: Floats
    measures: Floats
    settled: int = 0

    @classmethod
    def of(cls, ends_word: Bools, parse: Parse) -> "Settling":
        """Start from the narrowest `parse`. `ends_word` marks the places that end a word."""
        word_starts = np.flatnonzero(np.append(True, ends_word[:-1]))
        changes = np.full(len(ends_word), np.nan)
        return cls(word_starts, parse, _nats(parse), changes, parse.measures)

    @property
    def word_changes(self) -> Floats:
        """[words + 1] The bits by which the last widening changed each word, and the end."""
        return np.abs(np.add.reduceat(self.nats_changed, self.word_starts)) / math.log(2)

    def take_wider(self, wider: Parse, tolerance: float) -> None:
        """Take the values of a `wider` search for all the words that have not settled.

        They then settle, up to the first word that has changed by more than `tolerance` bits.
        """
        rest = slice(self.settled, None)
        nats = _nats(wider)
        with np.errstate(invalid="ignore"):  # two infinite costs differ by NaN
            self.nats_changed[rest] = (nats - self.nats)[rest]
            # Settled words keep their old changes, so they stay steady.
            is_steady = self.word_changes <= tolerance  # False for NaN
        unsettled = self.word_starts[~is_steady]
        self.parse = wider
        self.nats[rest] = nats[rest]
        self.measures[rest] = wider.measures[rest]
        self.settled = int(unsettled[0]) if len(unsettled) else len(nats)


def settle(
    search: Callable[[Ints, Beam, Ints | None], list[Parse]],
    ends_word: Sequence[Bools],
    beam: WideningBeam,
) -> list[Settling]:
    """Search each sentence with ever wider beams, until it settles or the widest is reached.

    Args:
        search: The function that searches. It takes the indices of some sentences, a beam, and the
            number of hypotheses that each sentence is expected to need, if that is known.
        ends_word: For each sentence, which of its subwords end a word, and then True for its end.
        beam: The widest beam, with the tolerance.

    Returns:
        The final scores of each sentence.
    """
    rows = np.arange(len(ends_word))
    first, *wider = beam.widths()
    sentences = list(map(Settling.of, ends_word, search(rows, first, None)))
    for width in wider:
        # `peak` is the most hypotheses that the last search held at once.
        expected = _EXPECTED_GROWTH * np.array([sentences[row].parse.peak for row in rows])
        for row, parse in zip(rows, search(rows, width, expected), strict=True):
            sentences[row].take_wider(parse, beam.tolerance)
        rows = np.flatnonzero([sentence.settled < len(sentence.nats) for sentence in sentences])
        if not len(rows):
            break
    return sentences


def _nats(parse: Parse) -> Floats:
    """Return the cost of each place, which is infinite once a prefix is impossible."""
    # A place costs the fall in the log probability of the prefix that ends there. A longer prefix
    # cannot truly be more probable, so a rise counts as no cost.
    with np.errstate(invalid="ignore"):
        falls = np.maximum(-np.diff(parse.log_prefixes, prepend=0), 0)
    return np.where(parse.log_prefixes == -np.inf, np.inf, falls)
