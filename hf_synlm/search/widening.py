"""Searches of growing width, of which each word takes the first that hardly moves its bits."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hf_synlm.arrays import Bools, Floats, Ints
from hf_synlm.search.beam import Beam, WideningBeam
from hf_synlm.search.wordsync import Parse

_GROWTH, _WIDENINGS = 4, 3


class Settled(NamedTuple):
    """One sentence. For each subword and the end: its cost, how far the last widening moved that, and its measures."""

    nats: Floats
    moved: Floats
    measures: Floats
    parse: Parse


def settle(search: Callable[[Ints, Beam], list[Parse]], ends_word: list[Bools], beam: Beam) -> list[Settled]:
    """`search` takes the rows of some sentences. A fixed beam counts as one widening, from a quarter of its width."""
    widenings, tolerance = (_WIDENINGS, beam.tolerance) if isinstance(beam, WideningBeam) else (1, math.inf)
    rows, firsts = np.arange(len(ends_word)), np.zeros(len(ends_word), int)
    narrower = dict(enumerate(search(rows, _narrowed(beam, _GROWTH**widenings))))
    found = [
        Settled(*np.empty((2, len(ends))), narrower[row].measures, narrower[row]) for row, ends in enumerate(ends_word)
    ]
    for left in reversed(range(widenings)):
        for row, parse in zip(rows.tolist(), search(rows, _narrowed(beam, _GROWTH**left)), strict=True):
            nats, first, ends = _nats(parse.log_prefixes), firsts[row], ends_word[row]
            with np.errstate(invalid="ignore"):
                moved = nats - _nats(narrower[row].log_prefixes)
            for kept, new in zip(found[row], (nats, moved, parse.measures), strict=False):
                kept[first:] = new[first:]
            starts = np.flatnonzero(np.append(True, ends[:-1]))
            moves = ~(np.abs(np.add.reduceat(moved, starts)) <= tolerance * math.log(2)) & (starts >= first)
            firsts[row] = starts[moves][0] if moves.any() else len(ends)
            narrower[row], found[row] = parse, found[row]._replace(parse=parse)
        if not len(rows := np.flatnonzero(firsts < [len(ends) for ends in ends_word])):
            break
    return found


def _narrowed(beam: Beam, times: int) -> Beam:
    return beam.model_copy(
        update={name: -(-getattr(beam, name) // times) for name in ("size", "word_size", "fast_track")}
    )


def _nats(log_prefixes: Floats) -> Floats:
    with np.errstate(invalid="ignore"):
        return np.where(log_prefixes == -np.inf, np.inf, np.maximum(-np.diff(log_prefixes, prepend=0), 0))
