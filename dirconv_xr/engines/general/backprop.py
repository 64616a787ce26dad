"""The gradient of a network over samples, by backpropagation. Samples are rows."""

from typing import NamedTuple

import numpy as np

from ...core.jit import kernel, lean, pasted
from ...core.rules import Array
from ...problem.activations import Activation, activate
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


@lean
def forward(
    stack: Stack, activation: Activation, scratch: Scratch, weights: Array, rows: Array
) -> None:
    """Leave the network's output for at most `TILE` samples in the last row of ``values``."""
    (values, slopes), last, below = scratch, stack.widths.size - 2, rows
    for layer in range(last + 1):
        above = _outputs(stack, values, layer, len(rows))
        _product(below, matrix(stack, weights, layer).T, above)
        for i in range(above.size if layer < last else 0):
            values[layer, i], slopes[layer, i] = activate(activation, values[layer, i])
        below = above


@lean
def backward(stack: Stack, scratch: Scratch, weights: Array, rows: Array, out: Array) -> None:
    """Write the gradient, once the last row of ``slopes`` holds that at each sample's output."""
    values, slopes = scratch
    for layer in range(stack.widths.size - 2, -1, -1):
        errors = _outputs(stack, slopes, layer, len(rows))
        below = _outputs(stack, values, layer - 1, len(rows)) if layer else rows
        if layer < stack.trained:
            _product(errors.T, below, matrix(stack, out, layer))
        if layer:
            _product(errors, matrix(stack, weights, layer), below)
            for i in range(below.size):
                slopes[layer - 1, i] *= values[layer - 1, i]
