"""Linear algebra on nonnegative sparse matrices, in about linear time for long chains and cycles of symbols."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from hf_synlm.arrays import Floats, Ints

_TOLERANCE = 1e-13
_POWER_STEPS = 300
_MAX_FACTORISATIONS = 5_000


def matrix_of(rows: Ints, columns: Ints, values: Floats, size: int) -> sparse.csr_array:
    return sparse.csr_array((values, (rows, columns)), (size, size))


def strong_components(matrix: sparse.csr_array) -> Ints:
    return csgraph.connected_components(matrix, connection="strong")[1]


def perron_root(block: sparse.csr_array) -> float:
    """The spectral radius of one strong component.

    It lies between the least and the greatest row sum, under any scaling of the symbols. Power iteration closes that
    gap where symbols mix well. Long cycles do not mix, but they are cheap to factorise, so there the gap is bisected.
    """
    size = block.shape[0]
    vector = np.ones(size)
    for _ in range(_POWER_STEPS):
        product = block @ vector
        low, high = (product / vector).min(), (product / vector).max()
        if high - low <= _TOLERANCE * high:
            return float(high)
        vector = product + high / 4 * vector  # the shift damps a period
        vector /= vector.max()

    # Scales along a cycle can pass the range of floats, so they are kept as logarithms.
    entries, scales, shift = block.tocoo(), np.zeros(size), (low + high) / 2
    for _ in range(_MAX_FACTORISATIONS):
        scaled = np.exp(np.log(entries.data) + scales[entries.col] - scales[entries.row]) / shift
        factors = _lu_factors(matrix_of(entries.row, entries.col, scaled, size))
        if factors is None or (factors.U.diagonal() <= 0).any():
            low = shift
        elif np.isfinite(vector := factors.solve(np.ones(size))).all():
            scales += np.log(vector)
            low, high = max(low, shift * (1 - 1 / vector.min())), shift * (1 - 1 / vector.max())
        elif shift < high:
            shift = (shift + high) / 2
            continue
        if high - low <= _TOLERANCE * high:
            break
        shift = (low + high) / 2
    return float(high)


def expected_visits(matrix: sparse.csr_array) -> Floats:
    """The first row of the sum of all the matrix's powers."""
    step = np.zeros(matrix.shape[0])
    step[0] = 1
    visits, backward = step.copy(), matrix.T.tocsr()
    # As above: iterate where the symbols mix, since there a factorisation would fill in.
    for _ in range(10 * _POWER_STEPS):
        step = backward @ step
        visits += step
        if (step <= np.finfo(float).eps * visits).all():
            return visits
    return linalg.spsolve(
        sparse.csc_array(sparse.eye_array(len(step)) - backward), np.arange(len(step)) == 0
    )


def closure(rows: Ints, columns: Ints, values: Floats, size: int) -> sparse.csr_array:
    """The sum of all the matrix's powers. Only the symbols that a chain can pass through need solving for."""
    step = matrix_of(rows, columns, values, size)
    total = sparse.eye_array(size) + step
    if len(inner := np.intersect1d(rows, columns)):
        factors = _lu_factors(step[inner][:, inner])
        assert factors is not None
        total += step[:, inner] @ sparse.csr_array(factors.solve(np.eye(len(inner)))) @ step[inner]
    return sparse.csr_array(total)


def _lu_factors(matrix: sparse.csr_array) -> linalg.SuperLU | None:
    """The LU factors of the identity minus the matrix, or None if that is singular.

    Without pivoting, zeros stay exact, and the pivots are all positive just when the spectral radius is under 1.
    """
    difference = sparse.csc_array(sparse.eye_array(matrix.shape[0]) - matrix)
    try:
        return linalg.splu(
            difference, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError:
        return None
