"""Layer normalisation of a few rows, and its gradients."""

import numpy as np

from hf_synlm.arrays import Array, subroutine_in_any_order

_EPSILON = np.float32(1e-5)  # torch's


@subroutine_in_any_order
def normalise(
    hidden: Array, gain: Array, shift: Array, standard: Array, scales: Array, normal: Array
) -> None:
    """Normalise each row to mean 0 and variance 1, and then scale and shift it.

    Args:
        hidden: The input, as [rows, width].
        gain: The factor of each unit.
        shift: The bias of each unit.
        standard: Receives the rows before the gain and the shift, for the backward pass.
        scales: Receives the reciprocal of each row's standard deviation, likewise.
        normal: Receives the result, as [rows, width].
    """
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
            standard[row, unit] = value = (hidden[row, unit] - mean) * scale
            normal[row, unit] = value * gain[unit] + shift[unit]


@subroutine_in_any_order
def normalise_backward(
    grad_normal: Array,
    gain: Array,
    standard: Array,
    scales: Array,
    grad_output: Array,
    grad_hidden: Array,
    grad_gain: Array,
    grad_shift: Array,
) -> None:
    """Compute the gradients of `normalise`, and add that of the residual connection.

    Args:
        grad_normal: The gradient of the normalised rows, as [rows, width].
        gain: The factor of each unit.
        standard: What `normalise` wrote there.
        scales: What `normalise` wrote there.
        grad_output: The gradient of the sublayer's output, which reaches its input directly too.
        grad_hidden: Receives the gradient of the input.
        grad_gain: The gain's gradient, which is added to.
        grad_shift: The shift's gradient, which is added to.
    """
    width = np.float32(len(gain))
    for row in range(len(grad_hidden)):
        # Sum the gradient of the standardised row, by itself and times that row.
        total = along = np.float32(0)
        for unit in range(len(gain)):
            total += grad_normal[row, unit] * gain[unit]
            along += grad_normal[row, unit] * gain[unit] * standard[row, unit]
        for unit in range(len(gain)):
            grad_gain[unit] += grad_normal[row, unit] * standard[row, unit]
            grad_shift[unit] += grad_normal[row, unit]
        # Normalising undoes any shift or stretch of a row, so the gradient loses its mean and its
        # part along the standardised row.
        mean, slope, scale = total / width, along / width, scales[row]
        for unit in range(len(gain)):
            centred = grad_normal[row, unit] * gain[unit] - mean - slope * standard[row, unit]
            grad_hidden[row, unit] = grad_output[row, unit] + scale * centred
