"""The gradient of the loss with respect to a model's parameters.

It is carried as a direction and a logarithmic scale, gradient = e^log_scale · direction, because on
separable data it falls as e^-margin and would underflow once the margins pass 700.

Each function takes several runs on the same samples, with a row of flat parameters for each.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ...compiling.binding import MATRIX, VECTOR, Bound
from ...compiling.elementary import exp, log
from ...compiling.jit import aligned, kernel, padded, summing
from ...compiling.matrices import Layout, Matrices, Shape, view
from ...compiling.register_blocks import rows_times, rows_times_transpose
from ...problem.frame import Rotation
from ...problem.losses import Tail, evaluate
from ...problem.models.model import LinearModel, backward, chain_rule, forward, predictor
from ...problem.setting import Setting
from ...values.rules import Array
from ..gradients.fields import Force

# Of (parameters, rows, labels, directions, logarithmic scales). It writes the last two.
_GRADIENT = types.void(MATRIX, MATRIX, VECTOR, MATRIX, VECTOR)
_PREDICTOR = types.void(VECTOR, MATRIX)
# The rows of `Backpropagation.margins`. With two classes they are the same, and may be one row.
SOFT, HARD = 0, -1
_MOST_ACTIVATIONS = 2**23


def tile_size(setting: Setting) -> int:
    """Count the samples that pass through a model at once, so that no batch is too large.

    A small model's tile stays in the cache. A large one's makes BLAS efficient.
    """
    units = sum(shape[0] for shape in setting.shapes if len(shape) > 1)
    wanted = 128 if setting.parameter_count < 2**16 else 1024
    return max(min(wanted, _MOST_ACTIVATIONS // max(units, 1)), 1)


@kernel
def _class_margins(outputs: Array, labels: Array, soft: Array, hard: Array) -> None:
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
        hard[i], soft[i] = own - rival, own - rival - log(total)


@kernel
def shift_margins(tail: Tail, margins: Array) -> float:
    """Move the margins to where the least one's slope keeps its digits. Return the scale's log."""
    count, above, below = margins.size, 0, 0
    for i in range(count):  # Unlike a minimum, these vectorise.
        above, below = above + (margins[i] > tail.high), below + (margins[i] < tail.low)
    if above < count and not below:
        return 0.0
    least = math.inf
    for i in range(count):
        least = min(least, margins[i])
    shift = least - min(max(least, tail.low), tail.high) if least < math.inf else 0.0
    for i in range(count):
        margins[i] -= shift
    return -tail.rate * shift if shift else 0.0


class Backpropagation(NamedTuple):
    """The gradient on samples. ``model`` and ``loss`` are records."""

    model: Any
    loss: Any
    tail: Tail
    weight: float  # Of one sample in the mean.
    layout: Layout
    tile: int
    dimension: int
    outputs: Array  # Scratch, along (sample, output); or for the runs' gradients in w.
    predictors: Array  # Scratch for the runs' w.
    slopes: Array  # Scratch, along run and sample.
    margins: Array  # Of the latest tile, along (kind, run and sample).

    def gradient(self, flats: Array, rows: Array, labels: Array, out: Array, scales: Array) -> None:
        """Write the gradients of one tile. If ``out`` is empty, only fill ``margins``."""
        count, slopes = len(rows), self.slopes
        outputs = view(self.outputs, 0, count, self.outputs.shape[1])
        for run in range(len(flats)):
            params = Matrices(flats[run], self.layout)
            soft, hard = self.margins[SOFT, run * count :], self.margins[HARD, run * count :]
            forward(self.model, params, rows, outputs)
            if outputs.shape[1] > 1:
                _class_margins(outputs, labels, soft, hard)
            else:
                for i in range(count):
                    soft[i] = hard[i] = labels[i] * outputs.flat[i]
                    outputs.flat[i] = labels[i]
            if not out.size:
                continue
            for i in range(count):
                slopes[i] = soft[i]
            scales[run] = shift_margins(self.tail, slopes[:count])
            _to_slopes(self, count)
            if outputs.shape[1] > 1:
                for i in range(count):
                    for k in range(outputs.shape[1]):
                        outputs[i, k] *= slopes[i]
            else:
                for i in range(count):
                    outputs.flat[i] *= slopes[i]
            backward(self.model, params, rows, outputs, Matrices(out[run], self.layout))


class LinearBackpropagation(Backpropagation):
    """The same for an output w·x. The runs' predictors make one matrix, so x is read once."""

    def gradient(self, flats: Array, rows: Array, labels: Array, out: Array, scales: Array) -> None:
        """Write the gradients of one tile. If ``out`` is empty, only fill ``margins``."""
        runs, count, dimension = len(flats), len(rows), self.dimension
        weights, slopes = self.predictors, view(self.slopes, 0, runs, count)
        margins = view(self.margins, 0, runs, count)
        for run in range(runs):
            own = view(weights[run], 0, 1, dimension)
            predictor(self.model, Matrices(flats[run], self.layout), own)
        rows_times_transpose(weights, rows, margins)
        for run in range(runs):
            for i in range(count):
                slopes[run, i] = margins[run, i] = labels[i] * margins[run, i]
            scales[run] = shift_margins(self.tail, slopes[run])
        if not out.size:
            return
        _to_slopes(self, runs * count)
        for run in range(runs):
            for i in range(count):
                slopes[run, i] *= labels[i]
        rows_times(slopes, rows, self.outputs)
        for run in range(runs):
            params = Matrices(flats[run], self.layout)
            own = view(self.outputs[run], 0, 1, dimension)
            chain_rule(self.model, params, own, Matrices(out[run], self.layout))


@kernel
def _to_slopes(source: Backpropagation, count: int) -> None:
    """Replace shifted margins by the loss's slopes, in whole vectors: a remainder is slow."""
    slopes = source.slopes
    for i in range(count + -count % 8):
        slopes[i] = source.weight * evaluate(source.loss, slopes[i] if i < count else 0.0)[1]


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

    def gradient(self, flats: Array, rows: Array, labels: Array, out: Array, scales: Array) -> None:
        """Carry the force on one run's vectors back to its parameters. No samples are read."""
        params, scales[0] = Matrices(flats[0], self.layout), 0.0
        predictor(self.model, params, self.vectors)
        rotate(self.to_target, 1.0, self.vectors)
        self.force(self.vectors, self.slopes)
        rotate(self.to_target, -1.0, self.slopes)
        for i in range(self.slopes.size):
            self.slopes.flat[i] *= -1.0
        chain_rule(self.model, params, self.slopes, Matrices(out[0], self.layout))


class Objective(NamedTuple):
    """The gradients of some runs as kernels call them, whatever the model and the loss."""

    of_tile: Bound
    tile: int
    part: Array  # Scratch for the gradients of one tile,
    part_scales: Array  # and for their scales.
    scales: Array  # Those of the latest gradients.

    @classmethod
    def of(cls, source: Backpropagation | ExactGradient, tile: int, shape: Shape) -> "Objective":
        """Compile the gradient of parameters along (run, parameter)."""
        bound = Bound(source.gradient, _GRADIENT, fused=True)
        return cls(bound, tile, np.empty(shape), np.zeros(shape[0]), np.zeros(shape[0]))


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
def add_tile(objective: Objective, flats: Array, samples: Any, first: int, out: Array) -> int:
    """Add the tile that begins at a sample to the gradients, which begin at 0. Return its size."""
    (rows, labels), part, scales = samples, objective.part, objective.scales
    count = min(objective.tile, len(rows) - first)
    tile = view(rows, first * rows.shape[1], count, rows.shape[1])
    if not (first and out.size):
        objective.of_tile(flats, tile, labels[first:], out, scales)
        return count
    objective.of_tile(flats, tile, labels[first:], part, objective.part_scales)
    for run in range(len(flats)):
        scales[run] = add_scaled(out[run], scales[run], 1.0, part[run], objective.part_scales[run])
    return count


@kernel
def gradients(objective: Objective, flats: Array, rows: Array, labels: Array, out: Array) -> None:
    """Write the gradients on any number of samples, and ``objective.scales``."""
    for first in range(0, len(rows), objective.tile):
        add_tile(objective, flats, (rows, labels), first, out)


@kernel
def sum_tiles(objective: Objective, flat: Array, rows: Array, labels: Array, out: Array) -> float:
    """Write a lone run's gradient, and return its logarithmic scale."""
    gradients(objective, view(flat, 0, 1, flat.size), rows, labels, view(out, 0, 1, flat.size))
    return objective.scales[0]


class _Predictor(NamedTuple):
    model: Any
    layout: Layout

    def write(self, flat: Array, out: Array) -> None:
        predictor(self.model, Matrices(flat, self.layout), out)


def bind_predictor(model: Any, layout: Layout) -> Bound:
    """Compile ``write(parameters, out)``, which gives the weight vectors of a model's record."""
    return Bound(_Predictor(model, layout).write, _PREDICTOR, fused=True)


def shares_products(setting: Setting) -> bool:
    """Tell whether runs on the same samples are quicker together than one by one."""
    on_samples = setting.stochastic or setting.finite
    return on_samples and setting.outputs == 1 and isinstance(setting.model, LinearModel)


def backpropagation(
    setting: Setting, layout: Layout, tail: Tail, batch: int, runs: int
) -> Backpropagation:
    """Set up the mean gradient of batches of this size, for so many runs."""
    tile, dimension = min(tile_size(setting), batch), setting.dimension
    model = setting.model.record_for(dimension, setting.outputs, tile)
    parts = model, setting.loss_function.record, tail, 1 / batch, layout, tile, dimension
    slopes = aligned(1, runs * tile + 8)[0]
    if shares_products(setting):
        weights = np.zeros((runs, dimension))
        scratch = padded(weights), padded(weights), slopes
        return LinearBackpropagation(*parts, *scratch, np.empty((1, runs * tile)))
    scratch = np.empty((tile, setting.outputs)), np.empty((0, 0)), slopes
    return Backpropagation(*parts, *scratch, np.empty((2, runs * tile)))
