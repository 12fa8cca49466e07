"""The settings of the beam search."""

from typing import Annotated, Self

from pydantic import Field

from hf_synlm.io.documents import Schema, validated

# Each widening multiplies the sizes and adds to the margin. These bits let in about four times the hypotheses.
_GROWTH, _GROWTH_BITS = 4, 3
_FIXED_SIZE = 100


class Beam(Schema):
    """The sizes of the beam and of the word beam, and how many readers of the next word are fast-tracked.

    `max_nt_run` caps the NT actions in a row of a top-down model; the paper's authors used 8.

    `renormalise` shares the probability of actions that the search forbids among the others, as rnng-pytorch does.
    What is forbidden depends on the words to come, so the totals are then no longer the model's probabilities.

    >>> Method(beam=Beam(size=400, word_size=400, fast_track=40))
    """

    size: Annotated[int, Field(ge=1, le=1_000_000)] = 100
    word_size: Annotated[int, Field(ge=1, le=1_000_000)] = 10
    fast_track: Annotated[int, Field(ge=0)] = 1
    max_nt_run: Annotated[int, Field(ge=1)] | None = None
    renormalise: bool = False

    def narrowed(self) -> Self:
        """The beam of which this is one widening."""
        sizes = ("size", "word_size", "fast_track")
        return self.model_copy(update={name: -(-getattr(self, name) // _GROWTH) for name in sizes})


class WideningBeam(Beam):
    """A beam that is widened until a word's bits move by at most `tolerance`, or `widenings` times.

    Its sizes and its `margin` are those of the widest search. That drops a hypothesis which is more than `margin` bits
    behind the best one after the last subword.

    >>> Method(beam=WideningBeam(size=6_400, word_size=6_400, margin=19, widenings=3))
    """

    size: Annotated[int, Field(ge=1, le=1_000_000)] = 1_600
    word_size: Annotated[int, Field(ge=1, le=1_000_000)] = 1_600
    fast_track: Annotated[int, Field(ge=0)] = 1_600
    margin: Annotated[float, Field(gt=0)] = 16
    widenings: Annotated[int, Field(ge=1, le=10)] = 2
    tolerance: Annotated[float, Field(ge=0)] = 0.1

    def narrowed(self) -> Self:
        return (
            super()
            .narrowed()
            .model_copy(update={"margin": max(self.margin - _GROWTH_BITS, self.margin / 2)})
        )

    def widths(self) -> list[Self]:
        """The beams to try, the narrowest first."""
        widths = [self]
        for _ in range(self.widenings):
            widths.insert(0, widths[0].narrowed())
        return widths


def beam_of(
    size: int | None, word_size: int | None, fast_track: int | None, max_nt_run: int | None
) -> Beam:
    """Return the beam that a command's flags ask for. The arguments are the fields of `Beam`.

    Any of the first three fixes the beam. With none of them, it is widened until it settles.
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
