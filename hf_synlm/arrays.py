"""Ragged integer arrays, and the decorators for compiled loops over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
_SHORT_ROW = 4


def compiled(function: FunctionT, **options: Any) -> FunctionT:
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function)
    except RuntimeError:  # neither the install nor the home folder can hold a cache, so each process compiles
        return numba.njit(nogil=True, error_model="numpy", **options)(function)


# Only fusing a product with a sum is allowed: our exponentials rely on the order of sums, and NaN must spread.
vectorised: Any = partial(compiled, fastmath={"contract"})
# For loops that make no array. Numba would count references, atomically, to each row that they pass on.
uncounted: Any = partial(vectorised, _nrt=False)
# A sum along a row is vectorised only if its terms may be taken in any order.
in_any_order: Any = partial(uncounted, fastmath={"contract", "reassoc"})


def inlined(function: FunctionT) -> FunctionT:
    """For small helpers of a hot loop, where a call's reference counting would cost more than the work."""
    return compiled(function, inline="always")


def offsets_of(lengths: Ints | Sequence[int]) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def select_rows(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """The flat positions of the given rows of a ragged array, and the rows' new offsets."""
    lengths = offsets[rows + 1] - offsets[rows]
    selected = offsets_of(lengths)
    return np.repeat(offsets[rows] - selected[:-1], lengths) + np.arange(selected[-1]), selected


def runs_of(labels: Ints | Floats) -> list[Ints]:
    """The positions of each run of equal labels."""
    return np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1)


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequence i is `tokens[offsets[i]:offsets[i + 1]]`."""

    tokens: Ints
    offsets: Ints

    @classmethod
    def of(cls, rows: Iterable[Sequence[int] | Ints]) -> "Sequences":
        listed = list(rows)
        return cls(np.fromiter(chain.from_iterable(listed), np.int32), offsets_of([len(row) for row in listed]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int | np.integer[Any]) -> Ints:
        return self.tokens[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Ints]:
        return (self[row] for row in range(len(self)))

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    def take(self, rows: Ints) -> "Sequences":
        positions, offsets = select_rows(self.offsets, rows)
        return Sequences(self.tokens[positions], offsets)

    def ended_by(self, token: int) -> "Sequences":
        return Sequences(_inserted(self.tokens, self.offsets[1:], token), self.offsets + np.arange(len(self.offsets)))

    def started_by(self, token: int) -> "Sequences":
        return Sequences(_inserted(self.tokens, self.offsets[:-1], token), self.offsets + np.arange(len(self.offsets)))

    def totals(self, values: Floats) -> Floats:
        """The sum of a value a token over each sequence. No sequence may be empty."""
        return np.add.reduceat(values, self.offsets[:-1])

    def expanded(self, table: "Sequences") -> "Sequences":
        """These sequences with each token t replaced by row t of the table."""
        # Most rows are short, and a loop whose length must be guessed costs more than copying too much.
        padded = np.pad(table.tokens, (0, _SHORT_ROW))
        return Sequences(*_expand(self.tokens, self.offsets, padded, table.offsets, table.lengths))


@compiled
def _expand(tokens: Ints, offsets: Ints, padded: Ints, piece_offsets: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """`np.diff` or `np.concatenate` in here would take longer to compile than all the rest."""
    total, used = 0, 0
    for token in tokens:
        total += lengths[np.uint32(token)]
    expanded = np.empty(total + _SHORT_ROW, np.int32)
    new_offsets = np.zeros(len(offsets), np.int64)
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1]):
            token = np.uint32(tokens[np.uint64(place)])
            first, length = piece_offsets[token], lengths[token]
            for piece in range(_SHORT_ROW):
                expanded[np.uint64(used + piece)] = padded[np.uint64(first + piece)]
            piece = _SHORT_ROW
            while piece < length:  # a range would be set up for vector copies, even when it is empty
                expanded[np.uint64(used + piece)] = padded[np.uint64(first + piece)]
                piece += 1
            used += length
        new_offsets[row + 1] = used
    return expanded[:total], new_offsets


@compiled
def _inserted(tokens: Ints, places: Ints, token: int) -> Ints:
    """np.insert for sorted places, at a fraction of its cost."""
    longer, copied = np.empty(len(tokens) + len(places), tokens.dtype), 0
    for count in range(len(places) + 1):
        stop = places[count] if count < len(places) else len(tokens)
        for position in range(copied, stop):
            longer[np.uint64(position + count)] = tokens[np.uint64(position)]
        if count < len(places):
            longer[stop + count], copied = token, stop
    return longer


@compiled
def grown(array: Array, size: int) -> Array:
    larger = np.empty(size, array.dtype)
    for position in range(len(array)):
        larger[position] = array[position]
    return larger


def perplexity(nats: float, units: int) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(nats / units))
