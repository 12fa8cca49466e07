"""Layer normalisation of a few rows, and its gradients."""

import numpy as np

from hf_synlm.arrays import Array, in_any_order

_EPSILON = np.float32(1e-5)  # torch's


@in_any_order
def normalise(hidden: Array, gain: Array, shift: Array, standard: Array, scales: Array, normal: Array) -> None:
    width = np.float32(len(gain))
    for row in range(len(hidden)):
        total = squares = np.float32(0)
        for unit in range(len(gain)):
            total += hidden[row, unit]
        mean = total / width
        for unit in range(len(gain)):
            squares += (hidden[row, unit] - mean) * (hidden[row, unit] - mean)
        scales[row] = scale = np.float32(1) / np.sqrt(squares / width + _EPSILON)
        for unit in range(len(gain)):
            standard[row, unit] = own = (hidden[row, unit] - mean) * scale
            normal[row, unit] = own * gain[unit] + shift[unit]


@in_any_order
def back_through_norm(
    to_normal: Array, gain: Array, standard: Array, scales: Array, to_output: Array,
    to_hidden: Array, to_gain: Array, to_shift: Array,
) -> None:  # fmt: skip
    """`to_output` reaches `to_hidden` directly too, along the residual."""
    width = np.float32(len(gain))
    for row in range(len(to_hidden)):
        total = along = np.float32(0)
        for unit in range(len(gain)):
            total += to_normal[row, unit] * gain[unit]
            along += to_normal[row, unit] * gain[unit] * standard[row, unit]
        for unit in range(len(gain)):
            to_gain[unit] += to_normal[row, unit] * standard[row, unit]
            to_shift[unit] += to_normal[row, unit]
        mean, slope, scale = total / width, along / width, scales[row]
        for unit in range(len(gain)):
            centred = to_normal[row, unit] * gain[unit] - mean - slope * standard[row, unit]
            to_hidden[row, unit] = to_output[row, unit] + scale * centred
