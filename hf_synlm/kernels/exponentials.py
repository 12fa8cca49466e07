"""Exponentials in float32, for Numba's loops.

A call to the C library would keep a loop from being vectorised, so they are written out here. Every
constant is a float32, since one float64 would widen the whole computation.
"""

import math

import numpy as np

from hf_synlm.arrays import Array, subroutine

_ZERO, _ONE, _TWO, _LOG2_E = map(np.float32, [0, 1, 2, math.log2(math.e)])
_LARGEST = np.float32(80)  # exp(x) overflows a float32 at about x = 88.7
_NEGLIGIBLE = np.float32(-60)  # below this, exp(x) counts as 0
# A float32 of this size has no bits for a fraction. So adding it rounds a number, and leaves the
# whole number in the sum's lowest bits.
_ROUNDER = np.float32(1.5 * 2**23)
# ln 2 in two parts. The first has so few bits that its multiples are exact.
_LN2_HIGH, _LN2_LOW = map(np.float32, [355 / 512, math.log(2) - 355 / 512])
# The coefficients of the series of exp(r) - 1, from the highest power down, for Horner's rule.
_TAYLOR = tuple(np.float32(1 / math.factorial(power)) for power in range(7, 0, -1))
# The tail of the normal distribution as a series in 1 / (1 + _TAIL_RATE |x|), which is right to
# within 7.5e-8 (Abramowitz and Stegun, formula 26.2.17).
_TAIL = tuple(map(np.float32, [1.330274429, -1.821255978, 1.781477937, -0.356563782, 0.319381530]))
_TAIL_RATE, _NORMAL_PEAK = map(np.float32, [0.2316419, (2 * math.pi) ** -0.5])


@subroutine
def _parts(x: np.float32) -> tuple[np.float32, np.float32]:
    """Return 2^k and exp(r) - 1, where exp(x) = 2^k exp(r), k is whole and r is small.

    The first is made by writing k into a float's exponent, and the second is a Taylor series.
    """
    rounded = np.float32(x * _LOG2_E + _ROUNDER)
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    series = _ZERO
    for coefficient in _TAYLOR:
        series = (series + coefficient) * r
    # A float32 stores its exponent plus 127, above the 23 bits of its fraction. The shift drops
    # the bits of `_ROUNDER`, and leaves only k + 127.
    return np.int32((rounded.view(np.int32) + 127) << 23).view(np.float32), series


@subroutine
def _expm1(x: np.float32) -> np.float32:
    """Return exp(x) - 1, with x clipped so that the result cannot overflow."""
    power, series = _parts(_LARGEST if x > _LARGEST else -_LARGEST if x < -_LARGEST else x)
    return power * series + (power - _ONE)


@subroutine
def exp_of_negative(x: np.float32) -> np.float32:
    """Return exp(x) for x <= 0.

    Very small results become 0, since subnormal numbers slow down every product that meets them.
    """
    power, series = _parts(_NEGLIGIBLE if x < _NEGLIGIBLE else x)
    return _ZERO if x < _NEGLIGIBLE else power * series + power


@subroutine
def sigmoid(x: np.float32) -> np.float32:
    """Return the logistic function of x, which is 1 / (1 + exp(-x))."""
    return _ONE / (_TWO + _expm1(-x))


@subroutine
def tanh(x: np.float32) -> np.float32:
    """Return the hyperbolic tangent of x. Going through exp(2x) - 1 keeps it precise near 0."""
    excess = _expm1(_TWO * x)
    return excess / (excess + _TWO)


@subroutine
def gelu(x: np.float32) -> tuple[np.float32, np.float32]:
    """Return GELU's value and derivative at x. GELU is x times the normal probability below x."""
    density = _NORMAL_PEAK * exp_of_negative(-x * x / _TWO)
    base, series = _ONE / (_ONE + _TAIL_RATE * abs(x)), _ZERO
    for coefficient in _TAIL:
        series = (series + coefficient) * base
    # `density * series` is the normal probability above |x|.
    below = density * series if x < _ZERO else _ONE - density * series
    return x * below, below + x * density


@subroutine
def exponentiate(logits: Array, largest: Array, totals: Array) -> None:
    """Compute a softmax down each column, in place, except for the last division.

    Args:
        logits: [vocabulary, tokens]. Each becomes exp(logit - its column's largest).
        largest: [tokens], which gets each column's largest logit.
        totals: [tokens], which gets each column's sum of exponentials.
    """
    for column in range(len(totals)):
        largest[column], totals[column] = -np.inf, 0
    # The inner loops run along a row, whose values are adjacent, so that they are vectorised.
    for row in range(len(logits)):
        for column in range(logits.shape[1]):
            logit = logits[row, column]
            largest[column] = logit if logit > largest[column] else largest[column]
    for row in range(len(logits)):
        for column in range(logits.shape[1]):
            logits[row, column] = weight = exp_of_negative(logits[row, column] - largest[column])
            totals[column] += weight
