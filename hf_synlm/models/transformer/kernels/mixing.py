"""GELU and one head's causal attention: what a sublayer does to a panel between its two projections.

Attention takes `COLUMNS` queries at a time, against the keys up to the last of them. Queries lie along the columns of
the scores, so that the softmax is the same steps for all of them.
"""

import numpy as np

from hf_synlm.arrays import Array, subroutine
from hf_synlm.kernels.exponentials import exponentiate, gelu
from hf_synlm.kernels.tiles import COLUMNS, multiply, transpose

SPARES = 6  # arrays of at least [time, COLUMNS] and [COLUMNS, COLUMNS] that attention works in
_TRANSPOSED, _WEIGHTS, _KEPT, _MASK, _TO_WEIGHTS, _TOTALS = range(SPARES)
_SCALE = np.float32(COLUMNS**-0.5)


@subroutine
def activate(inner: Array, mixed: Array) -> None:
    for row in range(len(inner)):
        for unit in range(inner.shape[1]):
            mixed[row, unit] = gelu(inner[row, unit])[0]


@subroutine
def activate_backward(inner: Array, grad_mixed: Array, mixed: Array, grad_inner: Array) -> None:
    for row in range(len(inner)):
        for unit in range(inner.shape[1]):
            mixed[row, unit], slope = gelu(inner[row, unit])
            grad_inner[row, unit] = grad_mixed[row, unit] * slope


@subroutine
def attend(start: int, inner: Array, mask: Array, head: int, mixed: Array, spare: Array) -> int:
    """Attention for the queries from `start`. Returns their end, and leaves their weights in `spare`.

    `inner` holds the queries, keys and values. The dropout `mask` is [1, heads, time, time], or empty.
    """
    stop = min(start + COLUMNS, len(mixed))
    transposed, weights, kept = (
        spare[_TRANSPOSED, :COLUMNS],
        spare[_WEIGHTS, :stop],
        spare[_KEPT, :stop],
    )
    factors, totals = spare[_MASK, :stop], spare[_TOTALS, 1]
    transpose(transposed, inner[0, start:stop])
    multiply(weights, inner[1, :stop], transposed, False)
    for key in range(stop):
        for query in range(weights.shape[1]):
            weights[key, query] = (
                weights[key, query] * _SCALE if key <= start + query else -np.float32(np.inf)
            )
    exponentiate(weights, spare[_TOTALS, 0], totals)
    for query in range(len(totals)):
        totals[query] = np.float32(1) / totals[query]
    if len(mask):
        transpose(factors, mask[0, head, start:stop])
    for key in range(stop):
        for query in range(weights.shape[1]):
            weights[key, query] *= totals[query]
            kept[key, query] = weights[key, query] * (
                factors[key, query] if len(mask) else np.float32(1)
            )
    multiply(mixed[start:stop], kept[:, : stop - start].T, inner[2, :stop], False)
    return stop


@subroutine
def attend_backward(
    inner: Array,
    mask: Array,
    head: int,
    grad_mixed: Array,
    mixed: Array,
    grad_inner: Array,
    spare: Array,
) -> None:
    # The last queries meet every key, so they go first and set the gradients that the others add to.
    for start in range((len(mixed) - 1) // COLUMNS * COLUMNS, -1, -COLUMNS):
        stop = attend(start, inner, mask, head, mixed, spare)
        transposed, weights, kept = (
            spare[_TRANSPOSED, :COLUMNS],
            spare[_WEIGHTS, :stop],
            spare[_KEPT, :stop],
        )
        grad_weights, expected, adds = (
            spare[_TO_WEIGHTS, :stop],
            spare[_TOTALS, 0],
            stop < len(mixed),
        )
        transpose(transposed, grad_mixed[start:stop])
        multiply(grad_weights, inner[2, :stop], transposed, False)
        for query in range(len(expected)):
            expected[query] = 0
        for key in range(stop):
            for query in range(weights.shape[1]):
                grad_weights[key, query] *= kept[key, query]
                expected[query] += grad_weights[key, query]
        for key in range(stop):
            for query in range(weights.shape[1]):
                grad_weights[key, query] = (
                    grad_weights[key, query] - weights[key, query] * expected[query]
                ) * _SCALE
        multiply(
            grad_inner[0, start:stop], grad_weights[:, : stop - start].T, inner[1, :stop], False
        )
        multiply(grad_inner[1, :stop], grad_weights[:, : stop - start], inner[0, start:stop], adds)
        multiply(grad_inner[2, :stop], kept[:, : stop - start], grad_mixed[start:stop], adds)
