"""Ragged integer arrays, and the decorators that compile a function with Numba into a kernel.

A ragged array has rows of different lengths. They are stored end to end, and an array of offsets
says where each starts. Kernels cast their indices to unsigned types, since Numba would otherwise
check each one for being negative.
"""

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
# Loading the first kernel takes a second, which a few stimuli should not have to wait for.
# So arrays that are shorter than this are left to NumPy.
WORTH_A_KERNEL = 10_000
_SHORT_ROW = 4  # for speed, `_expand` copies this many items even of a shorter row


def compiled(function: FunctionT, signature: str | None = None, **options: Any) -> FunctionT:
    """Make a function a Numba kernel, which is compiled at its first call and cached on disk.

    Each NumPy function, `min`, `max` or slice assignment in a kernel compiles a helper of its own,
    which often takes longer than the kernel. So prefer `in_place`, with plain loops.

    Args:
        function: The function to compile.
        signature: A Numba signature. If it is given, arguments are converted to these types.
        **options: Options of `numba.njit`.
    """
    # Kernels release the GIL, divide by zero as NumPy does, and are never called from C.
    usual = {"nopython": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    # Without that wrapper for CPython, only other kernels can call the compiled code.
    kind = Subroutine if options.get("no_cpython_wrapper") else Kernel
    kernel = kind(function, locals={}, targetoptions=usual | options)
    kernel.signature = signature
    return kernel


# This is for a kernel that makes no array, because its caller passes the outputs. Numba then need
# not count references.
in_place: Any = partial(compiled, _nrt=False, fastmath=False)
# This lets the compiler fuse a multiplication with an addition. Full fast math would hide NaN, and
# break the exponential functions in `kernels`, which rely on the order of their sums.
vectorised: Any = partial(in_place, fastmath={"contract"})
# A sum along a row is vectorised only if its terms may be taken in any order.
in_any_order: Any = partial(in_place, fastmath={"contract", "reassoc"})
# These are `vectorised` and `in_any_order` for functions that only other kernels call.
subroutine: Any = partial(vectorised, no_cpython_wrapper=True)
subroutine_in_any_order: Any = partial(in_any_order, no_cpython_wrapper=True)
# This is for a small helper of a hot loop. LLVM inlines it, which compiles far faster than letting
# Numba do so.
inlined: Any = partial(in_place, no_cpython_wrapper=True, forceinline=True)


def offsets_of(lengths: Ints | Bools | Sequence[int]) -> Ints:
    """Return where each row of these `lengths` starts, and then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, dtype=np.int64, out=offsets[1:])
    return offsets


def ended_offsets(offsets: Ints) -> Ints:
    """Return the `offsets` of texts as they are once each text also has an entry for its end.

    For example, texts of two words and of one word have the offsets [0, 2, 3]. Their costs are
    listed as [w1, w2, END, w1, END], which has the offsets [0, 3, 5].
    """
    return offsets + np.arange(len(offsets))


def select_rows(offsets: Ints, rows: Ints) -> tuple[Ints, Ints]:
    """Find some rows of a ragged array in its flat data.

    Args:
        offsets: [all rows + 1] where each row starts, and where the last one ends.
        rows: [chosen rows] the numbers of the rows to find, in any order.

    Returns:
        The flat positions of the chosen rows' items, and the offsets of the rows among those.
    """
    lengths = offsets[rows + 1] - offsets[rows]
    selected = offsets_of(lengths)
    # An item's shift is where its row starts in all the data, less where it does among the chosen.
    shifts = np.repeat(offsets[rows] - selected[:-1], lengths)
    return shifts + np.arange(selected[-1]), selected


def runs_of(labels: Ints | Floats) -> list[Ints]:
    """Return the positions of each run of equal `labels`."""
    return np.split(np.arange(len(labels)), np.flatnonzero(np.diff(labels)) + 1)


@dataclass(frozen=True, eq=False)
class Sequences:
    """Sequences of integers, stored end to end in one array.

    Attributes:
        tokens: [tokens] the items of all sequences.
        offsets: [sequences + 1] boundaries. Sequence i is `tokens[offsets[i]:offsets[i + 1]]`.
    """

    tokens: Ints
    offsets: Ints

    @classmethod
    def of(cls, rows: Iterable[Sequence[int] | Ints]) -> "Sequences":
        """Build the sequences from their `rows`."""
        listed = list(rows)
        tokens = np.fromiter(chain.from_iterable(listed), np.int32)
        return cls(tokens, offsets_of([len(row) for row in listed]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int | np.integer[Any]) -> Ints:
        return self.tokens[self.offsets[row] : self.offsets[row + 1]]

    def __iter__(self) -> Iterator[Ints]:
        return (self[row] for row in range(len(self)))

    @property
    def lengths(self) -> Ints:
        """The length of each sequence."""
        return np.diff(self.offsets)

    def take(self, rows: Ints) -> "Sequences":
        """Return the sequences with the numbers `rows`, in that order."""
        positions, offsets = select_rows(self.offsets, rows)
        return Sequences(self.tokens[positions], offsets)

    def ended_by(self, token: int) -> "Sequences":
        """Return the sequences with a `token` after each."""
        return self._with_token(token, self.offsets[1:])

    def started_by(self, token: int) -> "Sequences":
        """Return the sequences with a `token` before each."""
        return self._with_token(token, self.offsets[:-1])

    def _with_token(self, token: int, places: Ints) -> "Sequences":
        """Insert a `token` into each sequence, at its entry of the flat positions `places`."""
        if len(self.tokens) < WORTH_A_KERNEL:
            tokens = np.insert(self.tokens, places, token)
        else:
            tokens = np.empty(len(self.tokens) + len(places), self.tokens.dtype)
            _insert(self.tokens, places, token, tokens)
        # Sequence i now starts i places later, since each one before it has grown by one.
        return Sequences(tokens, ended_offsets(self.offsets))

    def totals(self, values: Floats) -> Floats:
        """Sum `values`, one for each token, over each sequence. No sequence may be empty."""
        return np.add.reduceat(values, self.offsets[:-1])

    def expanded(self, table: "Sequences") -> "Sequences":
        """Return the sequences with each token t replaced by row t of the `table`."""
        if len(self.tokens) < WORTH_A_KERNEL:
            rows = table.take(self.tokens)
            return Sequences(rows.tokens.astype(np.int32), rows.offsets[self.offsets])
        # Most rows are short, and copying a fixed number of items is faster than a loop whose
        # length the processor must guess. So both arrays have room for copying too much.
        padded = np.pad(table.tokens, (0, _SHORT_ROW))
        tokens = np.empty(_total(table.lengths, self.tokens) + _SHORT_ROW, np.int32)
        offsets = np.zeros(len(self.offsets), np.int64)
        _expand(self.tokens, self.offsets, padded, table.offsets, table.lengths, tokens, offsets)
        return Sequences(tokens[: offsets[-1]], offsets)


@in_place
def _total(values: Ints, indices: Ints) -> int:
    """Return `values[indices].sum()`, without making the copy."""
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
    """Fill `expanded` and `new_offsets` with each token's row of `pieces`.

    `offsets` divides the `tokens` into sequences. `piece_offsets` and `lengths` give the start and
    the length of each row of `pieces`.
    """
    used = 0
    for row in range(len(offsets) - 1):
        for place in range(offsets[row], offsets[row + 1]):
            token = np.uint32(tokens[np.uint64(place)])
            first, length = piece_offsets[token], lengths[token]
            for piece in range(_SHORT_ROW):
                expanded[np.uint64(used + piece)] = pieces[np.uint64(first + piece)]
            piece = _SHORT_ROW
            # A `for` loop would be set up for vector copies, even when its range is empty.
            while piece < length:
                expanded[np.uint64(used + piece)] = pieces[np.uint64(first + piece)]
                piece += 1
            used += length
        new_offsets[row + 1] = used


@in_place
def _insert(tokens: Ints, places: Ints, token: int, longer: Ints) -> None:
    """Do as `np.insert` for sorted places, at a fraction of its cost, and write into `longer`."""
    copied = 0
    for inserted in range(len(places) + 1):  # the last round copies what follows the last place
        stop = places[inserted] if inserted < len(places) else len(tokens)
        for position in range(copied, stop):
            longer[np.uint64(position + inserted)] = tokens[np.uint64(position)]
        if inserted < len(places):
            longer[stop + inserted] = token
            copied = stop


def perplexity(nats: float, units: int) -> float:
    """Return the perplexity of a total cost in `nats` over so many `units`, such as words."""
    with np.errstate(over="ignore"):
        return float(np.exp(nats / units))
