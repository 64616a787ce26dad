"""A network's weight matrices in one flat array, and the calculus of their product.

The product of the trained layers has a row for each weight vector whose direction is followed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiling.jit import lean, pasted, summing
from ...problem.frame import Frame, Rotation
from ...values.rules import Array
from ..gradients.fields import Force


class Stack(NamedTuple):
    """The shapes of the layers, and scratch for their product."""

    widths: NDArray[np.int64]  # The number of inputs, and then of each layer's outputs.
    offsets: NDArray[np.int64]  # Where each matrix begins in the flat array, and the last ends.
    trained: int  # Any layers after these are fixed.
    to_frame: Rotation  # From the first layer's axes to the target's frame.
    partial: Array  # Along (j, neuron, input of layer j): the product of layer j and those above.
    vectors: Array  # The whole product, in the target's frame.
    force: Array  # Minus the gradient with respect to it.


def stack_of(layers: Sequence[Array], trained: int, frame: Frame) -> Stack:
    """Lay out layers like these. ``frame`` holds the target in their axes."""
    widths = np.array([layers[0].shape[1], *map(len, layers)])
    offsets = np.cumsum([0, *(layer.size for layer in layers)])
    neurons, dimension = widths[trained], widths[0]
    partial = np.zeros((trained + 1, neurons, widths.max()))
    partial[trained, :, :neurons] = np.eye(neurons)
    vectors, force = np.zeros((2, neurons, dimension))
    return Stack(widths, offsets, trained, frame.rotation(dimension), partial, vectors, force)


def flat(layers: Sequence[Array]) -> Array:
    """Put matrices end to end."""
    return np.concatenate([layer.ravel() for layer in layers])


def unflatten(stack: Stack, weights: Array) -> list[Array]:
    """Split flat weights, along their last axis, into matrices."""
    parts = np.split(weights, stack.offsets[1:-1], axis=-1)
    shapes = zip(stack.widths[1:], stack.widths[:-1], strict=True)
    return [p.reshape(*p.shape[:-1], *shape) for p, shape in zip(parts, shapes, strict=True)]


@pasted
def matrix(stack: Stack, weights: Array, layer: int) -> Array:
    """View one layer of flat weights, or of a flat gradient."""
    part = weights[stack.offsets[layer] : stack.offsets[layer + 1]]
    return part.reshape(stack.widths[layer + 1], stack.widths[layer])


@summing
def dot(left: Array, right: Array) -> float:
    """Return the inner product, without a call to BLAS."""
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@lean
def _rotate(rotation: Rotation, direction: float, vector: Array, out: Array) -> None:
    """Enter the target's frame, or with a direction of -1 leave it."""
    cos, sin, normal = rotation.cos, direction * rotation.sin, rotation.normal
    first, second = vector[0], dot(normal, vector[1:])
    out[0], turned = cos * first + sin * second, cos * second - sin * first
    for i in range(normal.size):
        out[i + 1] = (vector[i + 1] - second * normal[i]) + turned * normal[i]


@lean
def multiply(stack: Stack, weights: Array) -> None:
    """Fill ``partial`` and ``vectors``."""
    for neuron in range(len(stack.vectors)):
        for layer in range(stack.trained - 1, -1, -1):
            entries, product = matrix(stack, weights, layer), stack.partial[layer, neuron]
            for column in range(entries.shape[1]):
                product[column] = 0.0
            for row in range(len(entries)):
                factor = stack.partial[layer + 1, neuron, row]
                for column in range(entries.shape[1]):
                    product[column] += factor * entries[row, column]
        _rotate(stack.to_frame, 1.0, stack.partial[0, neuron], stack.vectors[neuron])


@lean
def _chain_rule(stack: Stack, weights: Array, gradient: Array) -> None:
    """Carry ``force`` up through the layers. It takes the place of each partial product used."""
    gradient[:] = 0.0
    for neuron in range(len(stack.force)):
        _rotate(stack.to_frame, -1.0, stack.force[neuron], stack.partial[0, neuron])
        for layer in range(stack.trained):
            below, above = stack.partial[layer, neuron], stack.partial[layer + 1, neuron]
            entries, slopes = matrix(stack, weights, layer), matrix(stack, gradient, layer)
            for row in range(len(entries)):
                factor = above[row]
                for column in range(entries.shape[1]):
                    slopes[row, column] -= factor * below[column]
                if layer + 1 < stack.trained:
                    above[row] = dot(entries[row], below)


@lean
def write_exact_gradient(stack: Stack, write_force: Force, weights: Array, out: Array) -> None:
    """Write the gradient of a loss that depends on the product alone, after `multiply`."""
    write_force(stack.vectors, stack.force)
    _chain_rule(stack, weights, out)
