"""Which state each row of a recurrent layer continues.

A row is one input to the layer. A state that some row continues has a slot, and slots are arranged
in levels: the time steps of sequences, or the depths of a stack. The first level holds zero states.
A row that continues a slot of one level may fill a slot of the next. Several rows can continue one
slot, and then share its product with the weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor


class Links(NamedTuple):
    """Each slot's rows as a linked list, in arrays of int32 with -1 for none.

    Slots are numbered through all the levels. A member is one of the models that train together.
    One that needs fewer slots than another leaves some unused.
    """

    first_row: Tensor  # [members, slots]: a row that continues the slot
    next_row: Tensor  # [members, rows]: the next that continues the same slot
    slot: Tensor  # [members, rows]: the slot that the row fills


class Level(NamedTuple):
    """One level, which has `size` slots from the slot `start`. The next has `following` slots."""

    start: int
    size: int
    following: int


class Levels(NamedTuple):
    """All the levels of a batch.

    Attributes:
        sizes: The number of slots in each level.
        links: Which rows continue and fill which slots. With None, row i continues slot i, and
            fills the slot at the same place in the next level if there is one.
    """

    sizes: Sequence[int]
    links: Links | None = None

    def each(self) -> list[Level]:
        """Return the levels, from the first to the last."""
        levels = []
        start = 0
        for size, following in zip(self.sizes, [*self.sizes[1:], 0], strict=True):
            levels.append(Level(start, size, following))
            start += size
        return levels
