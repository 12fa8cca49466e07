"""What a sublayer does to one panel between its two projections: GELU, or one head's causal attention.

Attention takes `COLUMNS` queries at a time, against the keys up to the last of them. Queries lie along the columns of
the scores, so that the softmax is the same steps for all of them.
"""

import numpy as np

from hf_synlm.arrays import Array, uncounted
from hf_synlm.kernels.exponentials import exponentiate, gelu
from hf_synlm.kernels.tiles import COLUMNS, multiply, transpose

SPARES = 6  # arrays of at least [time, COLUMNS] and [COLUMNS, COLUMNS] that attention works in
_ACROSS, _SHARES, _KEPT, _MASK, _TO_SHARES, _TOTALS = range(SPARES)
_SCALE = np.float32(COLUMNS**-0.5)


@uncounted
def activate(inner: Array, mixed: Array) -> None:
    for row in range(len(inner)):
        for unit in range(inner.shape[1]):
            mixed[row, unit] = gelu(inner[row, unit])[0]


@uncounted
def back_through_activation(inner: Array, to_mixed: Array, mixed: Array, to_inner: Array) -> None:
    for row in range(len(inner)):
        for unit in range(inner.shape[1]):
            mixed[row, unit], slope = gelu(inner[row, unit])
            to_inner[row, unit] = to_mixed[row, unit] * slope


@uncounted
def attend(inner: Array, mask: Array, head: int, mixed: Array, spare: Array) -> None:
    """`inner` holds the queries, keys and values. `mask` is [1, heads, time, time], or empty."""
    for start in range(0, len(mixed), COLUMNS):
        _attend_from(start, inner, mask, head, mixed, spare)


@uncounted
def _attend_from(start: int, inner: Array, mask: Array, head: int, mixed: Array, spare: Array) -> int:
    """Returns the end of these queries, and leaves their shares in `spare`, before and after the mask."""
    stop = min(start + COLUMNS, len(mixed))
    across, shares, kept = spare[_ACROSS, :COLUMNS], spare[_SHARES, :stop], spare[_KEPT, :stop]
    factors, totals = spare[_MASK, :stop], spare[_TOTALS, 1]
    transpose(across, inner[0, start:stop])
    multiply(shares, inner[1, :stop], across, False)
    for key in range(stop):
        for query in range(shares.shape[1]):
            shares[key, query] = shares[key, query] * _SCALE if key <= start + query else -np.float32(np.inf)
    exponentiate(shares, spare[_TOTALS, 0], totals)
    for query in range(len(totals)):
        totals[query] = np.float32(1) / totals[query]
    if len(mask):
        transpose(factors, mask[0, head, start:stop])
    for key in range(stop):
        for query in range(shares.shape[1]):
            shares[key, query] *= totals[query]
            kept[key, query] = shares[key, query] * (factors[key, query] if len(mask) else np.float32(1))
    multiply(mixed[start:stop], kept[:, : stop - start].T, inner[2, :stop], False)
    return stop


@uncounted
def back_through_attention(
    inner: Array, mask: Array, head: int, to_mixed: Array, mixed: Array, to_inner: Array, spare: Array
) -> None:
    # The last queries meet every key, so they go first and set the gradients that the others add to.
    for start in range((len(mixed) - 1) // COLUMNS * COLUMNS, -1, -COLUMNS):
        stop = _attend_from(start, inner, mask, head, mixed, spare)
        across, shares, kept = spare[_ACROSS, :COLUMNS], spare[_SHARES, :stop], spare[_KEPT, :stop]
        to_shares, expected, adds = spare[_TO_SHARES, :stop], spare[_TOTALS, 0], stop < len(mixed)
        transpose(across, to_mixed[start:stop])
        multiply(to_shares, inner[2, :stop], across, False)
        expected[:] = 0
        for key in range(stop):
            for query in range(shares.shape[1]):
                to_shares[key, query] *= kept[key, query]
                expected[query] += to_shares[key, query]
        for key in range(stop):
            for query in range(shares.shape[1]):
                to_shares[key, query] = (to_shares[key, query] - shares[key, query] * expected[query]) * _SCALE
        multiply(to_inner[0, start:stop], to_shares[:, : stop - start].T, inner[1, :stop], False)
        multiply(to_inner[1, :stop], to_shares[:, : stop - start], inner[0, start:stop], adds)
        multiply(to_inner[2, :stop], kept[:, : stop - start], to_mixed[start:stop], adds)
