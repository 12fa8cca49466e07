"""Linear algebra on the nonnegative sparse matrices of large grammars.

A matrix has a row and a column for each nonterminal. `analysis` needs its spectral radius and the
expected counts of the symbols, and the parsers need `closure`. The work takes about linear time
even where the symbols form long chains or cycles.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from hf_synlm.arrays import Floats, Ints

_TOLERANCE = 1e-13  # the relative width at which the bounds on a spectral radius count as equal
_POWER_STEPS = 300
_MAX_FACTORISATIONS = 5_000


def matrix_of(rows: Ints, columns: Ints, values: Floats, size: int) -> sparse.csr_array:
    """Build a square matrix of this `size`, with the sum of `values` at (`rows`, `columns`)."""
    return sparse.csr_array((values, (rows, columns)), (size, size))


def strong_components(matrix: sparse.csr_array) -> Ints:
    """Return a label for each row of `matrix`, which names its strongly connected component."""
    return csgraph.connected_components(matrix, connection="strong")[1]


def perron_root(block: sparse.csr_array) -> float:
    """Return the spectral radius of a `block` that is one strongly connected component.

    For any positive vector, the radius lies between the least and the greatest entry of
    `block @ vector / vector`. Power iteration soon closes that gap where all symbols lead to each
    other in a few steps. It is slow on long cycles, but those are cheap to factorise, so there the
    gap is closed by bisection.
    """
    size = block.shape[0]
    vector = np.ones(size)
    for _ in range(_POWER_STEPS):
        product = block @ vector
        ratios = product / vector
        low, high = ratios.min(), ratios.max()
        if high - low <= _TOLERANCE * high:
            return float(high)
        # Keeping some of the old vector damps the oscillation that a periodic matrix causes.
        vector = product + high / 4 * vector
        vector /= vector.max()
    return _bisected_root(block, low, high)


def _bisected_root(block: sparse.csr_array, low: float, high: float) -> float:
    """Find a spectral radius that lies between `low` and `high`.

    The radius is under a guess just when the identity minus `block` / guess has positive pivots.
    Solving that system for a vector of ones then gives a better vector for the bounds of
    `perron_root`. Its ratios are guess * (1 - 1 / solution).
    """
    size = block.shape[0]
    entries = block.tocoo()
    # Entry (i, j) is multiplied by vector[j] / vector[i], which leaves the radius as it is. Along a
    # cycle that vector can pass the range of floats, so it is kept as logarithms.
    logs = np.zeros(size)
    guess = (low + high) / 2
    for _ in range(_MAX_FACTORISATIONS):
        scaled = np.exp(np.log(entries.data) + logs[entries.col] - logs[entries.row]) / guess
        factors = _lu_factors(matrix_of(entries.row, entries.col, scaled, size))
        if factors is None or (factors.U.diagonal() <= 0).any():
            low = guess
        else:
            solution = factors.solve(np.ones(size))
            if np.isfinite(solution).all():
                logs += np.log(solution)
                low = max(low, guess * (1 - 1 / solution.min()))
                high = guess * (1 - 1 / solution.max())
            elif guess < high:  # the solution overflowed, which a larger guess prevents
                guess = (guess + high) / 2
                continue
        if high - low <= _TOLERANCE * high:
            break
        guess = (low + high) / 2
    return float(high)


def expected_visits(matrix: sparse.csr_array) -> Floats:
    """Return how often each symbol is expected in a tree, given the expectation `matrix`.

    An entry says how many children of its column's symbol its row's symbol has, on average. The
    start symbol is 0, so the result is the first row of the sum of all the matrix's powers.
    """
    step = np.zeros(matrix.shape[0])
    step[0] = 1
    visits = step.copy()
    backward = matrix.T.tocsr()
    # Iteration is tried first. It suits symbols that lead to each other in a few steps, which is
    # just where a direct solution is slow, because the factors of the matrix are dense.
    for _ in range(10 * _POWER_STEPS):
        step = backward @ step
        visits += step
        if (step <= np.finfo(float).eps * visits).all():
            return visits
    difference = sparse.csc_array(sparse.eye_array(len(step)) - backward)
    is_start = np.arange(len(step)) == 0
    return linalg.spsolve(difference, is_start)


def closure(rows: Ints, columns: Ints, values: Floats, size: int) -> sparse.csr_array:
    """Sum the probabilities of all chains of steps, of any length from 0, between two symbols.

    Args:
        rows: [steps] The symbol from which each step leads.
        columns: [steps] The symbol to which it leads.
        values: [steps] Its probability.
        size: The number of symbols.

    Returns:
        [size, size] The sum of all powers of the matrix of single steps.
    """
    step = matrix_of(rows, columns, values, size)
    total = sparse.eye_array(size) + step
    # Only the symbols that a chain can pass through need to be solved for.
    inner = np.intersect1d(rows, columns)
    if len(inner):
        factors = _lu_factors(step[inner][:, inner])
        assert factors is not None  # in a grammar whose trees are finite, every chain ends
        inner_chains = sparse.csr_array(factors.solve(np.eye(len(inner))))
        total += step[:, inner] @ inner_chains @ step[inner]
    return sparse.csr_array(total)


def _lu_factors(matrix: sparse.csr_array) -> linalg.SuperLU | None:
    """Return the LU factors of the identity minus the matrix, or None if that is singular.

    There is no pivoting. So zeros stay exact, and the pivots are all positive just when the
    spectral radius is under 1.
    """
    difference = sparse.csc_array(sparse.eye_array(matrix.shape[0]) - matrix)
    try:
        # Rows and columns are reordered alike, by minimum degree, to keep the factors sparse.
        return linalg.splu(
            difference, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )
    except RuntimeError:
        return None
