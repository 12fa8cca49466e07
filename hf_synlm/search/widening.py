"""Widening the beam until each word's surprisal changes by at most a tolerance.

A word's width is chosen from that word and those before it. A wider search that a later word calls for starts again
from the first word, but changes no score that has settled.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.search.wordsync import Parse

# A sentence's hypotheses grow about fourfold with a widening.
_EXPECTED_GROWTH = 5


@dataclass
class Settling:
    """One sentence's `nats`, how far the last widening `moved` them, and its `measures`, for each subword and the end.

    `parse` is its widest search so far. The values before the place `settled` are final.
    """

    word_starts: Ints
    parse: Parse
    nats: Floats
    moved: Floats
    measures: Floats
    settled: int = 0

    @classmethod
    def of(cls, ends_word: Bools, parse: Parse) -> "Settling":
        word_starts = np.flatnonzero(np.append(True, ends_word[:-1]))
        return cls(
            word_starts, parse, _nats(parse), np.full(len(ends_word), np.nan), parse.measures
        )

    @property
    def word_gaps(self) -> Floats:
        """The bits by which the last widening moved each word and the end."""
        return np.abs(np.add.reduceat(self.moved, self.word_starts)) / math.log(2)

    def widen(self, wider: Parse, tolerance: float) -> None:
        """Take a wider search's values for all unsettled words, and settle them up to the first that it moves."""
        rest, nats = slice(self.settled, None), _nats(wider)
        with np.errstate(invalid="ignore"):
            self.moved[rest] = (nats - self.nats)[rest]
            moving = self.word_starts[~(self.word_gaps <= tolerance)]
        self.parse, self.nats[rest], self.measures[rest] = wider, nats[rest], wider.measures[rest]
        self.settled = int(moving[0]) if len(moving) else len(nats)


def settle(
    search: Callable[[Ints, Beam, Ints | None], list[Parse]],
    ends_word: Sequence[Bools],
    beam: WideningBeam,
) -> list[Settling]:
    """`ends_word` marks words' last subwords, and sentences' ends.

    `search` takes the rows of some sentences, a beam, and how many hypotheses each is expected to need.
    """
    rows = np.arange(len(ends_word))
    first, *wider = beam.widths()
    sentences = list(map(Settling.of, ends_word, search(rows, first, None)))
    for width in wider:
        peaks = _EXPECTED_GROWTH * np.array([sentences[row].parse.peak for row in rows])
        for row, parse in zip(rows, search(rows, width, peaks), strict=True):
            sentences[row].widen(parse, beam.tolerance)
        if not len(
            rows := np.flatnonzero(
                [sentence.settled < len(sentence.nats) for sentence in sentences]
            )
        ):
            break
    return sentences


def _nats(parse: Parse) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.where(
            parse.log_prefixes == -np.inf,
            np.inf,
            np.maximum(-np.diff(parse.log_prefixes, prepend=0), 0),
        )
