"""The settings of the beam search."""

from typing import Annotated

from pydantic import Field

from hf_synlm.io.documents import Schema


class Beam(Schema):
    """The sizes of the beam and of the word beam, and how many readers of the next word are fast-tracked.

    `max_nt_run` caps the NT actions in a row of a top-down model; the paper's authors used 8.

    `renormalise` shares the probability of actions that the search forbids among the others, as rnng-pytorch does.
    What is forbidden depends on the words to come, so the totals are then no longer the model's probabilities.
    """

    size: Annotated[int, Field(ge=1, le=1_000_000)] = 100
    word_size: Annotated[int, Field(ge=1, le=1_000_000)] = 10
    fast_track: Annotated[int, Field(ge=0)] = 1
    max_nt_run: Annotated[int, Field(ge=1)] | None = None
    renormalise: bool = False


class WideningBeam(Beam):
    """A beam that is widened until a word's bits move by at most `tolerance`. Its sizes are the most that it takes."""

    size: Annotated[int, Field(ge=1, le=1_000_000)] = 1_600
    word_size: Annotated[int, Field(ge=1, le=1_000_000)] = 1_600
    fast_track: Annotated[int, Field(ge=0)] = 160
    tolerance: Annotated[float, Field(ge=0)] = 0.25
