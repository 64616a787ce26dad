"""The gradient of the loss with respect to a model's parameters.

It is carried as a direction and a logarithmic scale, gradient = e^log_scale · direction, because on
separable data it falls as e^-margin and would underflow once the margins pass 700.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ...compiling.binding import MATRIX, VECTOR, Bound
from ...compiling.elementary import exp, log
from ...compiling.jit import kernel, summing
from ...compiling.matrices import Layout, Matrices, view
from ...problem.frame import Rotation
from ...problem.losses import Tail, evaluate
from ...problem.models.model import backward, chain_rule, forward, predictor
from ...problem.setting import Setting
from ...values.rules import Array
from ..gradients.fields import Force

# Of (parameters, rows, labels, out): writes the direction, and returns the logarithmic scale.
_GRADIENT = types.float64(VECTOR, MATRIX, VECTOR, VECTOR)
_PREDICTOR = types.void(VECTOR, MATRIX)
# The rows of `Backpropagation.margins`. With two classes they are the same.
SOFT, HARD = 0, 1
_MOST_ACTIVATIONS = 2**23


def tile_size(setting: Setting) -> int:
    """Count the samples that pass through a model at once, so that no batch is too large.

    A small model's tile stays in the cache. A large one's makes BLAS efficient.
    """
    units = sum(shape[0] for shape in setting.shapes if len(shape) > 1)
    wanted = 256 if setting.parameter_count < 2**16 else 1024
    return max(min(wanted, _MOST_ACTIVATIONS // max(units, 1)), 1)


@kernel
def _class_margins(outputs: Array, labels: Array, margins: Array) -> None:
    """Find the margins of K classes, and replace the outputs by the soft margin's gradient.

    With z_k = f_y - f_k for k ≠ y, the margin is the least z_k. Cross-entropy is the logistic loss
    of the soft margin -ln Σ e^(-z_k).
    """
    for i in range(len(outputs)):
        label, rival, total = int(labels[i]), -math.inf, 0.0
        own, outputs[i, label] = outputs[i, label], -math.inf
        for k in range(outputs.shape[1]):
            rival = max(rival, outputs[i, k])
        for k in range(outputs.shape[1]):
            outputs[i, k] = exp(outputs[i, k] - rival) if outputs[i, k] - rival > -700.0 else 0.0
            total += outputs[i, k]
        for k in range(outputs.shape[1]):
            outputs[i, k] /= -total
        outputs[i, label] = 1.0
        margins[HARD, i], margins[SOFT, i] = own - rival, own - rival - log(total)


class Backpropagation(NamedTuple):
    """The gradient on samples. ``model`` and ``loss`` are records."""

    model: Any
    loss: Any
    tail: Tail
    weight: float  # Of one sample in the mean.
    layout: Layout
    outputs: Array  # Scratch, along (sample, output).
    margins: Array

    def gradient(self, flat: Array, rows: Array, labels: Array, out: Array) -> float:
        """Write the gradient of one tile. If ``out`` is empty, only fill ``margins``."""
        params, margins, count = Matrices(flat, self.layout), self.margins, len(rows)
        outputs = view(self.outputs, 0, count, self.outputs.shape[1])
        forward(self.model, params, rows, outputs)
        if outputs.shape[1] > 1:
            _class_margins(outputs, labels, margins)
        else:
            for i in range(count):
                margins[HARD, i] = margins[SOFT, i] = labels[i] * outputs[i, 0]
        if not out.size:
            return 0.0
        least = math.inf
        for i in range(count if self.tail.high < math.inf else 0):
            least = min(least, margins[SOFT, i])
        shift = least - min(max(least, self.tail.low), self.tail.high) if least < math.inf else 0.0
        if outputs.shape[1] > 1:
            for i in range(count):
                slope = self.weight * evaluate(self.loss, margins[SOFT, i] - shift)[1]
                for k in range(outputs.shape[1]):
                    outputs[i, k] *= slope
        else:
            for i in range(count):
                slope = evaluate(self.loss, margins[SOFT, i] - shift)[1]
                outputs.flat[i] = self.weight * labels[i] * slope
        backward(self.model, params, rows, outputs, Matrices(out, self.layout))
        return -self.tail.rate * shift if shift else 0.0


@summing
def rotate(rotation: Rotation, direction: float, vectors: Array) -> None:
    """Turn each row into the target's frame, or with a direction of -1 out of it."""
    cos, sin, normal = rotation.cos, direction * rotation.sin, rotation.normal
    for row in range(len(vectors) if cos != 1.0 or sin else 0):
        first, second = vectors[row, 0], 0.0
        for i in range(normal.size):
            second += normal[i] * vectors[row, i + 1]
        vectors[row, 0], turned = cos * first + sin * second, cos * second - sin * first
        for i in range(normal.size):
            vectors[row, i + 1] += (turned - second) * normal[i]


class ExactGradient(NamedTuple):
    """The gradient of a population loss that depends only on the model's weight vectors."""

    model: Any
    force: Force
    to_target: Rotation
    layout: Layout
    vectors: Array  # Scratch, as are the slopes.
    slopes: Array

    def gradient(self, flat: Array, rows: Array, labels: Array, out: Array) -> float:
        """Carry the force on the vectors back to the parameters. No samples are read."""
        params = Matrices(flat, self.layout)
        predictor(self.model, params, self.vectors)
        rotate(self.to_target, 1.0, self.vectors)
        self.force(self.vectors, self.slopes)
        rotate(self.to_target, -1.0, self.slopes)
        for i in range(self.slopes.size):
            self.slopes.flat[i] *= -1.0
        chain_rule(self.model, params, self.slopes, Matrices(out, self.layout))
        return 0.0


class Objective(NamedTuple):
    """A gradient as kernels call it, whatever the model and the loss."""

    of_tile: Bound
    tile: int
    part: Array  # Scratch for the gradient of one tile.

    @classmethod
    def of(cls, source: Backpropagation | ExactGradient, tile: int, size: int) -> "Objective":
        """Compile the gradient of ``size`` parameters."""
        return cls(Bound(source.gradient, _GRADIENT, fused=True), tile, np.empty(size))


@kernel
def add_scaled(total: Array, total_scale: float, weight: float, part: Array, scale: float) -> float:
    """Add ``weight * part`` to ``total``, each with its logarithmic scale. Return the sum's."""
    larger, old, new = total_scale, 1.0, weight
    if scale != total_scale:
        # A scale of NaN marks a part that underflowed, and so adds nothing.
        larger = scale if scale > total_scale or math.isnan(total_scale) else total_scale
        old = math.exp(total_scale - larger) if total_scale <= larger else 0.0
        new = weight * math.exp(scale - larger) if scale <= larger else 0.0
    for i in range(total.size):
        total[i] = old * total[i] + new * part[i]
    return larger


@kernel
def sum_tiles(objective: Objective, flat: Array, rows: Array, labels: Array, out: Array) -> float:
    """Write the gradient on any number of samples, and return its logarithmic scale."""
    total, columns = 0.0, rows.shape[1]
    for first in range(0, len(rows), objective.tile):
        tile = view(rows, first * columns, min(objective.tile, len(rows) - first), columns)
        scale = objective.of_tile(flat, tile, labels[first:], objective.part if first else out)
        total = add_scaled(out, total, 1.0, objective.part, scale) if first else scale
    return total


class _Predictor(NamedTuple):
    model: Any
    layout: Layout

    def write(self, flat: Array, out: Array) -> None:
        predictor(self.model, Matrices(flat, self.layout), out)


def bind_predictor(model: Any, layout: Layout) -> Bound:
    """Compile ``write(parameters, out)``, which gives the weight vectors of a model's record."""
    return Bound(_Predictor(model, layout).write, _PREDICTOR, fused=True)


def backpropagation(setting: Setting, layout: Layout, tail: Tail, batch: int) -> Backpropagation:
    """Set up the mean gradient of batches of this size."""
    tile, outputs = tile_size(setting), setting.outputs
    model = setting.model.record_for(setting.dimension, outputs, tile)
    scratch = np.empty((tile, outputs)), np.empty((2, tile))
    return Backpropagation(model, setting.loss_function.record, tail, 1 / batch, layout, *scratch)
