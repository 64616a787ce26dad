"""The gradient of a network over samples, by backpropagation. Samples are rows."""

from typing import NamedTuple

import numpy as np

from ...compiling.jit import inline, kernel, lean, pasted, summing
from ...problem.activations import Activation, activate
from ...values.rules import Array
from .stack import Stack, matrix

# Samples pass through the layers this many at a time, so that memory is free of the batch size.
TILE = 256


class Scratch(NamedTuple):
    """What each layer keeps of the samples between the two passes, one row for each layer."""

    values: Array  # Its outputs; on the way back, the gradient with respect to them.
    slopes: Array  # Its activation's; on the way back, the gradient before the activation.


def scratch_for(stack: Stack) -> Scratch:
    """Allocate for the widest layer."""
    return Scratch(*np.empty((2, stack.widths.size - 1, TILE * stack.widths[1:].max())))


@pasted
def _outputs(stack: Stack, kept: Array, layer: int, count: int) -> Array:
    return kept[layer, : count * stack.widths[layer + 1]].reshape(count, stack.widths[layer + 1])


@kernel
def _product(left: Array, right: Array, out: Array) -> None:
    """Call BLAS, which a lean kernel cannot do itself."""
    np.dot(left, right, out)


# The last layer has one output, for which a call of BLAS would cost more than its work. These two
# take four rows at a time, so that the loop over a short row is set up less often.
@summing
def _weigh(rows: Array, weights: Array, out: Array) -> None:
    """Write ``rows @ weights``."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        first = second = third = fourth = 0.0
        for axis in range(weights.size):
            first += rows[i, axis] * weights[axis]
            second += rows[j, axis] * weights[axis]
            third += rows[k, axis] * weights[axis]
            fourth += rows[m, axis] * weights[axis]
        out[m], out[k], out[j], out[i] = fourth, third, second, first


@inline
def _add_rows(factors: Array, rows: Array, out: Array) -> None:
    """Write ``factors @ rows``."""
    out[:], whole = 0.0, len(rows) - len(rows) % 4
    for i in range(0, whole, 4):
        a, b, c, d = factors[i], factors[i + 1], factors[i + 2], factors[i + 3]
        for axis in range(out.size):
            pair = a * rows[i, axis] + b * rows[i + 1, axis]
            out[axis] += pair + (c * rows[i + 2, axis] + d * rows[i + 3, axis])
    for i in range(whole, len(rows)):
        for axis in range(out.size):
            out[axis] += factors[i] * rows[i, axis]


@lean
def forward(
    stack: Stack, activation: Activation, scratch: Scratch, weights: Array, rows: Array
) -> None:
    """Leave the network's output for at most `TILE` samples in the last row of ``values``."""
    (values, slopes), last, below = scratch, stack.widths.size - 2, rows
    for layer in range(last):
        above = _outputs(stack, values, layer, len(rows))
        _product(below, matrix(stack, weights, layer).T, above)
        for i in range(above.size):
            values[layer, i], slopes[layer, i] = activate(activation, values[layer, i])
        below = above
    _weigh(below, matrix(stack, weights, last)[0], values[last])


@lean
def backward(stack: Stack, scratch: Scratch, weights: Array, rows: Array, out: Array) -> None:
    """Write the gradient, once the last row of ``slopes`` holds that at each sample's output."""
    (values, slopes), last = scratch, stack.widths.size - 2
    below = _outputs(stack, values, last - 1, len(rows)) if last else rows
    if last < stack.trained:
        _add_rows(slopes[last], below, matrix(stack, out, last)[0])
    top = matrix(stack, weights, last)[0]
    for row in range(len(rows) if last else 0):
        error, errors = slopes[last, row], _outputs(stack, slopes, last - 1, len(rows))[row]
        for unit in range(top.size):
            errors[unit] *= error * top[unit]
    for layer in range(last - 1, -1, -1):
        errors = _outputs(stack, slopes, layer, len(rows))
        below = _outputs(stack, values, layer - 1, len(rows)) if layer else rows
        _product(errors.T, below, matrix(stack, out, layer))
        if layer:
            _product(errors, matrix(stack, weights, layer), below)
            for i in range(below.size):
                slopes[layer - 1, i] *= values[layer - 1, i]
