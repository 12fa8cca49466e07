"""The settings of the beam search."""

import math
from typing import Annotated, Self

from pydantic import Field

from hf_synlm.io.documents import Schema, validated

# Each widening multiplies the sizes by 4, and adds 3 bits to the margin. That many bits let in
# about four times as many hypotheses.
_GROWTH, _GROWTH_BITS = 4, 3
# The size, or word size, of a fixed beam whose flags leave that out. `Beam`'s own default for the
# word size is smaller, and is that of the studies.
_FIXED_SIZE = 100


class Beam(Schema):
    """The sizes of a word-synchronous beam search (Stern, Fried and Klein 2017).

    A hypothesis is a partial parse of the words so far.

    Attributes:
        size: How many hypotheses are kept after each parser action.
        word_size: How many are kept after each word, or after each subword if words are split.
        fast_track: How many of those that read the next word are kept after each action, even if
            they are not among the best `size`.
        max_nt_run: The most phrases that a top-down model may open in a row. Kuribayashi et al.
            (2024) used 8.
        renormalise: Whether the probability of the actions that the search forbids is shared among
            the other actions, as rnng-pytorch does. What is forbidden depends on the words to come,
            so the results are then no longer the model's own probabilities.

    Example:
        A model's `score` takes the beam in a `Method`, which holds the options for scoring.

        >>> Method(beam=Beam(size=400, word_size=400, fast_track=40))
    """

    size: Annotated[int, Field(ge=1, le=1_000_000)] = 100
    word_size: Annotated[int, Field(ge=1, le=1_000_000)] = 10
    fast_track: Annotated[int, Field(ge=0)] = 1
    max_nt_run: Annotated[int, Field(ge=1)] | None = None
    renormalise: bool = False

    def narrowed(self) -> Self:
        """Return the beam that is one widening narrower than this one."""
        names = ("size", "word_size", "fast_track")
        sizes = {name: math.ceil(getattr(self, name) / _GROWTH) for name in names}
        return self.model_copy(update=sizes)


class WideningBeam(Beam):
    """A beam that starts narrow, and is widened until the surprisal of each word settles.

    Each widening makes it four times as large. Its sizes and margin are those of the widest search.

    Attributes:
        margin: A hypothesis is dropped if it is more than this many bits behind the one that was
            best after the last subword.
        widenings: The most times that the beam is widened.
        tolerance: A word has settled once a widening changes it by at most this many bits.

    Example:
        >>> Method(beam=WideningBeam(size=6_400, word_size=6_400, margin=19, widenings=3))
    """

    size: Annotated[int, Field(ge=1, le=1_000_000)] = 1_600
    word_size: Annotated[int, Field(ge=1, le=1_000_000)] = 1_600
    fast_track: Annotated[int, Field(ge=0)] = 1_600
    margin: Annotated[float, Field(gt=0)] = 16
    widenings: Annotated[int, Field(ge=1, le=10)] = 2
    tolerance: Annotated[float, Field(ge=0)] = 0.1

    def narrowed(self) -> Self:
        margin = max(self.margin - _GROWTH_BITS, self.margin / 2)  # the half keeps it above 0
        return super().narrowed().model_copy(update={"margin": margin})

    def widths(self) -> list[Self]:
        """Return the beams to try, from the narrowest to this one."""
        widths = [self]
        for _ in range(self.widenings):
            widths.insert(0, widths[0].narrowed())
        return widths


def beam_of(
    size: int | None, word_size: int | None, fast_track: int | None, max_nt_run: int | None
) -> Beam:
    """Return the beam that a command's flags ask for, where None is a flag that was not given.

    Any of `size`, `word_size` and `fast_track` fixes the beam. With none of them, it is widened
    until it settles. `max_nt_run` applies to both kinds. `Beam` explains all four.
    """
    fields = {"max_nt_run": max_nt_run}
    if size is None and word_size is None and fast_track is None:
        return validated(WideningBeam, fields, "the beam")
    word_size = _FIXED_SIZE if word_size is None else word_size
    fields["size"] = _FIXED_SIZE if size is None else size
    fields["word_size"] = word_size
    # A wide word beam gains little unless its fast track grows with it.
    fields["fast_track"] = max(1, word_size // 10) if fast_track is None else fast_track
    return validated(Beam, fields, "the beam")
