"""Exponentials in float32 for Numba's loops. A call to the C library would keep a loop from vectorising."""

import math

import numpy as np

from hf_synlm.arrays import Array, subroutine

_ZERO, _ONE, _TWO, _LARGEST, _LOG2_E = map(np.float32, [0, 1, 2, 80, math.log2(math.e)])
_NEGLIGIBLE = np.float32(-60)
_ROUNDER = np.float32(1.5 * 2**23)  # a sum with this is a whole number, which its lowest bits hold
_LN2_HIGH, _LN2_LOW = map(
    np.float32, [355 / 512, math.log(2) - 355 / 512]
)  # multiples of the first are exact
_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))
# The normal tail as a series in 1 / (1 + _TAIL_RATE |x|), within 7.5e-8: Abramowitz and Stegun, 26.2.17.
_TAIL = tuple(map(np.float32, [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530]))
_TAIL_RATE, _NORMAL_PEAK = map(np.float32, [0.2316419, (2 * math.pi) ** -0.5])


@subroutine
def _parts(x: np.float32) -> tuple[np.float32, np.float32]:
    """2^k and exp(r) - 1, where exp(x) is 2^k exp(r) and r is small."""
    rounded = np.float32(x * _LOG2_E + _ROUNDER)
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = _ZERO
    for coefficient in _TAYLOR:
        series = (series + coefficient) * r
    return np.int32((rounded.view(np.int32) + 127) << 23).view(np.float32), series


@subroutine
def _expm1(x: np.float32) -> np.float32:
    power, series = _parts(_LARGEST if x > _LARGEST else -_LARGEST if x < -_LARGEST else x)
    return power * series + (power - _ONE)


@subroutine
def exp_of_negative(x: np.float32) -> np.float32:
    """exp(x) for x <= 0. The smallest are zero, since subnormal numbers slow every product that meets them."""
    power, series = _parts(_NEGLIGIBLE if x < _NEGLIGIBLE else x)
    return _ZERO if x < _NEGLIGIBLE else power * series + power


@subroutine
def sigmoid(x: np.float32) -> np.float32:
    return _ONE / (_TWO + _expm1(-x))


@subroutine
def tanh(x: np.float32) -> np.float32:
    excess = _expm1(_TWO * x)
    return excess / (excess + _TWO)


@subroutine
def gelu(x: np.float32) -> tuple[np.float32, np.float32]:
    """GELU's value and its derivative."""
    density = _NORMAL_PEAK * exp_of_negative(-x * x / _TWO)
    step, series = _ONE / (_ONE + _TAIL_RATE * abs(x)), _ZERO
    for coefficient in _TAIL:
        series = (series + coefficient) * step
    below = density * series if x < _ZERO else _ONE - density * series
    return x * below, below + x * density


@subroutine
def exponentiate(logits: Array, largest: Array, totals: Array) -> None:
    """A softmax down each column, in place, but for the division by `totals`."""
    for column in range(len(totals)):
        largest[column], totals[column] = -np.inf, 0
    for row in range(len(logits)):
        for column in range(logits.shape[1]):
            logit = logits[row, column]
            largest[column] = logit if logit > largest[column] else largest[column]
    for row in range(len(logits)):
        for column in range(logits.shape[1]):
            logits[row, column] = weight = exp_of_negative(logits[row, column] - largest[column])
            totals[column] += weight
