"""GELU and one head's causal attention, which are the middle steps of a Transformer's sublayers.

A sublayer projects its input to `inner`. A function here turns that into `mixed`, which the
sublayer then projects back.

Attention takes a block of `COLUMNS` queries at a time, the width that suits `multiply`. Their keys
reach from the start of the first query's sequence to the last query. The scores are
[keys, queries], so that the softmax takes the same steps for all the queries.

A chunk is a few whole sequences, with a row for each token. The last argument of `multiply` says
whether the product is added to its first argument, or replaces it.
"""

import numpy as np

from hf_synlm.arrays import Array, subroutine
from hf_synlm.kernels.exponentials import exponentiate, gelu
from hf_synlm.kernels.tiles import COLUMNS, multiply, transpose

# Attention's working memory `spare` is [SPARES, max(rows, COLUMNS), COLUMNS], with a column for
# each query. Its arrays hold the transposed queries, the attention weights before and after
# dropout, their gradient, two rows for the softmax, and the range of keys that each query sees.
SPARES = 6
_TRANSPOSED, _WEIGHTS, _KEPT, _GRAD_WEIGHTS, _TOTALS, _RANGES = range(SPARES)


@subroutine
def activate(inner: Array, mixed: Array) -> None:
    """Write the GELU of `inner` [rows, units] to `mixed`."""
    for row in range(len(inner)):
        for unit in range(inner.shape[1]):
            mixed[row, unit], _slope = gelu(inner[row, unit])


@subroutine
def activate_backward(inner: Array, grad_mixed: Array, mixed: Array, grad_inner: Array) -> None:
    """Write the GELU of `inner` to `mixed` again, and turn `grad_mixed` into `grad_inner`."""
    for row in range(len(inner)):
        for unit in range(inner.shape[1]):
            mixed[row, unit], slope = gelu(inner[row, unit])
            grad_inner[row, unit] = grad_mixed[row, unit] * slope


@subroutine
def attend(
    start: int,
    inner: Array,
    places: Array,
    mask: Array,
    mask_rows: Array,
    mixed: Array,
    spare: Array,
) -> None:
    """Compute attention for `COLUMNS` queries of a chunk, and leave their weights in `spare`.

    Args:
        start: The first query's row in the chunk.
        inner: [3, rows, width]: the chunk's queries, keys and values.
        places: [rows]: each token's place in its own sequence.
        mask: The flat dropout mask, which is empty if there is no dropout.
        mask_rows: [rows]: where each query's entries start in the mask. It has one for each place
            in its sequence.
        mixed: [rows, width], which receives the result.
        spare: Working memory.
    """
    stop = min(start + COLUMNS, len(places))
    first = start - places[start]  # the row of the block's first key
    keys = stop - first
    width = inner.shape[2]
    scale = np.float32(1 / np.sqrt(width))
    transposed = spare[_TRANSPOSED, :width]
    weights = spare[_WEIGHTS, :keys]
    kept = spare[_KEPT, :keys]
    largest, totals = spare[_TOTALS, 0], spare[_TOTALS, 1]

    # Each query sees the keys from `lowest` to `highest`, counted from the block's first key.
    # Columns past the last query repeat its range, so that their softmax is finite.
    lowest, highest = spare[_RANGES, 0], spare[_RANGES, 1]
    for column in range(COLUMNS):
        query = min(start + column, stop - 1)
        highest[column] = query - first
        lowest[column] = query - first - places[query]

    transpose(transposed, inner[0, start:stop])
    multiply(weights, inner[1, first:stop], transposed, False)
    for key in range(keys):
        key_place = np.float32(key)
        for column in range(weights.shape[1]):
            is_seen = (lowest[column] <= key_place) & (key_place <= highest[column])
            score = weights[key, column] * scale
            weights[key, column] = score if is_seen else -np.float32(np.inf)
    # Each score becomes exp(score - its column's largest), and is then divided by the column's sum.
    exponentiate(weights, largest, totals)
    for column in range(len(totals)):
        totals[column] = np.float32(1) / totals[column]  # multiplying is faster than dividing
    for key in range(keys):
        for column in range(weights.shape[1]):
            weights[key, column] *= totals[column]
            kept[key, column] = weights[key, column]
    if len(mask):
        for query in range(start, stop):
            own_first = query - places[query] - first
            for place in range(places[query] + 1):
                kept[own_first + place, query - start] *= mask[mask_rows[query] + place]
    multiply(mixed[start:stop], kept[:, : stop - start].T, inner[2, first:stop], False)


@subroutine
def attend_backward(
    inner: Array,
    places: Array,
    mask: Array,
    mask_rows: Array,
    grad_mixed: Array,
    mixed: Array,
    grad_inner: Array,
    spare: Array,
) -> None:
    """Compute a whole chunk's attention again, and from that the gradient of its inputs.

    Args:
        inner: As for `attend`.
        places: As for `attend`.
        mask: As for `attend`.
        mask_rows: As for `attend`.
        grad_mixed: [rows, width]: the gradient of the result.
        mixed: [rows, width], which receives the result again.
        grad_inner: [3, rows, width], which receives the gradient of `inner`.
        spare: Working memory.
    """
    rows = len(places)
    width = inner.shape[2]
    scale = np.float32(1 / np.sqrt(width))
    for part in range(1, 3):  # the gradients of the keys and the values are sums
        for row in range(rows):
            for unit in range(width):
                grad_inner[part, row, unit] = 0
    # The order of the blocks matters only to the rounding of those sums.
    for start in range((rows - 1) // COLUMNS * COLUMNS, -1, -COLUMNS):
        attend(start, inner, places, mask, mask_rows, mixed, spare)
        stop = min(start + COLUMNS, rows)
        first = start - places[start]
        keys, queries = stop - first, stop - start
        transposed = spare[_TRANSPOSED, :width]
        weights = spare[_WEIGHTS, :keys]
        kept = spare[_KEPT, :keys]
        grad_weights = spare[_GRAD_WEIGHTS, :keys]
        mean_grad = spare[_TOTALS, 0]

        transpose(transposed, grad_mixed[start:stop])
        multiply(grad_weights, inner[2, first:stop], transposed, False)
        # A score's gradient is its weight times (that weight's gradient minus their weighted mean).
        # `kept` is the weight times the dropout mask, which takes the gradient through dropout.
        for column in range(len(mean_grad)):
            mean_grad[column] = 0
        for key in range(keys):
            for column in range(weights.shape[1]):
                grad_weights[key, column] *= kept[key, column]
                mean_grad[column] += grad_weights[key, column]
        for key in range(keys):
            for column in range(weights.shape[1]):
                centred = grad_weights[key, column] - weights[key, column] * mean_grad[column]
                grad_weights[key, column] = centred * scale
        grad_scores = grad_weights[:, :queries]  # the loops above converted it in place
        multiply(grad_inner[0, start:stop], grad_scores.T, inner[1, first:stop], False)
        multiply(grad_inner[1, first:stop], grad_scores, inner[0, start:stop], True)
        multiply(grad_inner[2, first:stop], kept[:, :queries], grad_mixed[start:stop], True)
