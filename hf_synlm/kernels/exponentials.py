"""Exponentials in float32 for Numba's loops. A call to the C library would keep a loop from vectorising."""

import math
from functools import partial
from typing import Any

import numpy as np

from hf_synlm.arrays import compiled

# Fusing a product with a sum is allowed, and nothing else: `_parts` relies on the order of sums, and NaN must spread.
vectorised: Any = partial(compiled, fastmath={"contract"})
# For loops that make no array. Numba would count references, atomically, to each row that they pass on.
uncounted: Any = partial(vectorised, _nrt=False)

_ZERO, _ONE, _TWO, _LARGEST, _LOG2_E = map(np.float32, [0, 1, 2, 80, math.log2(math.e)])
_NEGLIGIBLE = np.float32(-60)
_ROUNDER = np.float32(1.5 * 2**23)  # a sum with this is a whole number, which its lowest bits hold
_LN2_HIGH, _LN2_LOW = map(np.float32, [355 / 512, math.log(2) - 355 / 512])  # multiples of the first are exact
_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))


@vectorised
def _parts(x: np.float32) -> tuple[np.float32, np.float32]:
    """2^k and exp(r) - 1, where exp(x) is 2^k exp(r) and r is small."""
    rounded = np.float32(x * _LOG2_E + _ROUNDER)
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = _ZERO
    for coefficient in _TAYLOR:
        series = (series + coefficient) * r
    return np.int32((rounded.view(np.int32) + 127) << 23).view(np.float32), series


@vectorised
def _expm1(x: np.float32) -> np.float32:
    power, series = _parts(_LARGEST if x > _LARGEST else -_LARGEST if x < -_LARGEST else x)
    return power * series + (power - _ONE)


@vectorised
def share(x: np.float32) -> np.float32:
    """exp(x) for x <= 0. The smallest are zero, since subnormal numbers slow every product that meets them."""
    power, series = _parts(_NEGLIGIBLE if x < _NEGLIGIBLE else x)
    return _ZERO if x < _NEGLIGIBLE else power * series + power


@vectorised
def sigmoid(x: np.float32) -> np.float32:
    return _ONE / (_TWO + _expm1(-x))


@vectorised
def tanh(x: np.float32) -> np.float32:
    excess = _expm1(_TWO * x)
    return excess / (excess + _TWO)
