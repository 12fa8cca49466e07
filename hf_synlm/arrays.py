"""Ragged integer arrays, and the decorators for compiled loops over them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hf_synlm.compiler import Kernel, Subroutine

Array = NDArray[Any]
Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])
# Loading a first kernel takes a second, which a few stimuli should not wait for. Shorter arrays are left to NumPy.
WORTH_A_KERNEL = 10_000
_SHORT_ROW = 4


def compiled(function: FunctionT, signature: str | None = None, **options: Any) -> FunctionT:
    """Make a function a Numba kernel. `options` are those of `numba.njit`.

    Each NumPy function, `min`, `max` or slice assignment in a kernel compiles a helper of its own, which often takes
    longer than the kernel. So prefer `in_place`, with plain loops.
    """
    usual = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    kernel = (Subroutine if options.get("no_cpython_wrapper") else Kernel)(
        function, {}, usual | options
    )
    kernel.signature = signature
    return kernel


# A kernel that makes no array: its caller passes the outputs. Numba then need not count references.
in_place: Any = partial(compiled, _nrt=False, fastmath=False)
# Only fusing a product with a sum is allowed: our exponentials rely on the order of sums, and NaN must spread.
vectorised: Any = partial(in_place, fastmath={"contract"})
# A sum along a row is vectorised only if its terms may be taken in any order.
in_any_order: Any = partial(in_place, fastmath={"contract", "reassoc"})
# The last two, for functions that only other kernels call.
subroutine: Any = partial(vectorised, no_cpython_wrapper=True)
subroutine_in_any_order: Any = partial(in_any_order, no_cpython_wrapper=True)
# A small helper of a hot loop. LLVM inlines it, which takes far less time to compile than when Numba does.
inlined: Any = partial(in_place, no_cpython_wrapper=True, forceinline=True)


def offsets_of(lengths: Ints | Bools | Sequence[int]) -> Ints:
    """Where each row of these lengths starts, and where the last one ends."""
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
    """Sequences of integers, end to end in one array. Sequence i is `tokens[offsets[i]:offsets[i + 1]]`."""

    tokens: Ints
    offsets: Ints

    @classmethod
    def of(cls, rows: Iterable[Sequence[int] | Ints]) -> "Sequences":
        listed = list(rows)
        return cls(
            np.fromiter(chain.from_iterable(listed), np.int32),
            offsets_of([len(row) for row in listed]),
        )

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
        return self._with_token(token, self.offsets[1:])

    def started_by(self, token: int) -> "Sequences":
        return self._with_token(token, self.offsets[:-1])

    def _with_token(self, token: int, places: Ints) -> "Sequences":
        if len(self.tokens) < WORTH_A_KERNEL:
            tokens = np.insert(self.tokens, places, token)
        else:
            tokens = np.empty(len(self.tokens) + len(places), self.tokens.dtype)
            _insert(self.tokens, places, token, tokens)
        return Sequences(tokens, self.offsets + np.arange(len(self.offsets)))

    def totals(self, values: Floats) -> Floats:
        """Each sequence's sum, of `values` that have an entry for each token. No sequence may be empty."""
        return np.add.reduceat(values, self.offsets[:-1])

    def expanded(self, table: "Sequences") -> "Sequences":
        """These sequences with each token t replaced by row t of the table."""
        if len(self.tokens) < WORTH_A_KERNEL:
            rows = table.take(self.tokens)
            return Sequences(rows.tokens.astype(np.int32), rows.offsets[self.offsets])
        # Most rows are short, and a loop whose length must be guessed costs more than copying too much.
        padded = np.pad(table.tokens, (0, _SHORT_ROW))
        tokens = np.empty(_total(table.lengths, self.tokens) + _SHORT_ROW, np.int32)
        offsets = np.zeros(len(self.offsets), np.int64)
        _expand(self.tokens, self.offsets, padded, table.offsets, table.lengths, tokens, offsets)
        return Sequences(tokens[: offsets[-1]], offsets)


@in_place
def _total(values: Ints, indices: Ints) -> int:
    """`values[indices].sum()`, without the copy."""
    total = 0
    for index in indices:
        total += values[np.uint32(index)]
    return total


@in_place
def _expand(
    tokens: Ints,
    offsets: Ints,
    pieces: Ints,
    piece_offsets: Ints,
    lengths: Ints,
    expanded: Ints,
    new_offsets: Ints,
) -> None:
    used = 0
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1]):
            token = np.uint32(tokens[np.uint64(place)])
            first, length = piece_offsets[token], lengths[token]
            for piece in range(_SHORT_ROW):
                expanded[np.uint64(used + piece)] = pieces[np.uint64(first + piece)]
            piece = _SHORT_ROW
            while (
                piece < length
            ):  # a range would be set up for vector copies, even when it is empty
                expanded[np.uint64(used + piece)] = pieces[np.uint64(first + piece)]
                piece += 1
            used += length
        new_offsets[row + 1] = used


@in_place
def _insert(tokens: Ints, places: Ints, token: int, longer: Ints) -> None:
    """np.insert for sorted places, at a fraction of its cost."""
    copied = 0
    for count in range(len(places) + 1):
        stop = places[count] if count < len(places) else len(tokens)
        for position in range(copied, stop):
            longer[np.uint64(position + count)] = tokens[np.uint64(position)]
        if count < len(places):
            longer[stop + count], copied = token, stop


def perplexity(nats: float, units: int) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(nats / units))
