"""The gradient and loss of a network over given points, in any dimension.

Points are the columns of an array, in the target's frame: a label is the sign of the first row.
Weights have one row per neuron, and a linear network is one neuron without an activation.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...core.elementary import LOG2_E, exp, log, logistic, split2
from ...core.jit import PADDING, aligned, inline, lean, summing
from ...core.rules import Array
from ...problem.activations import activate
from ...problem.setting import Setting

# The flow on a finite sample can slide along a kink, where no ODE solver can step. There the jump
# in the slope is spread over this width of w·x; as it shrinks, the path tends to the sliding one.
KINK_WIDTH = 1e-6
TILE = 512


class Network(Protocol):
    """An activation's record, which is all that kernels need to know of these networks."""

    def activate(self, z: float) -> tuple[float, float]:
        """Return σ(z) and σ'(z)."""


class Rounded(NamedTuple):
    """An activation whose slope takes its jump at 0 gradually."""

    sharp: Network
    jump: float

    def activate(self, z: float) -> tuple[float, float]:
        """Return σ(z), and a slope that is continuous."""
        value, slope = activate(self.sharp, z)
        ramp = min(max(z / KINK_WIDTH + 0.5, 0.0), 1.0)
        return value, slope + self.jump * (ramp - (1.0 if z > 0.0 else 0.0))


def network_of(setting: Setting) -> Network:
    """Return the network that a setting trains."""
    activation = setting.model.nonlinearity
    jump = round(activation.activate(1e-300)[1] - activation.activate(-1e-300)[1], 12)
    sliding = jump and setting.continuous and setting.finite
    return Rounded(activation.record, float(jump)) if sliding else activation.record


def workspace() -> Array:
    """Allocate the scratch rows that `add_force` needs."""
    return aligned(4, TILE + PADDING)


@inline
def _project(weights: Array, points: Array, first: Any, count: Any, out: Array) -> None:
    """Write w·x for each neuron; a linear network's missing second neuron gives 0."""
    p1, q1 = weights[0, 0], weights[0, 1]
    p2, q2 = (weights[1, 0], weights[1, 1]) if len(weights) == 2 else (0.0, 0.0)
    for i in range(count):
        along, across = points[0, first + i], points[1, first + i]
        out[0, i], out[1, i] = p1 * along + q1 * across, p2 * along + q2 * across
    for neuron in range(len(weights)):
        for axis in range(2, weights.shape[1]):
            weight = weights[neuron, axis]
            for i in range(count):
                out[neuron, i] += weight * points[axis, first + i]


@summing
def _add_sums(work: Array, points: Array, first: Any, count: Any, scale: float, out: Array) -> None:
    for axis in range(out.shape[1]):
        total1 = total2 = 0.0
        for i in range(count):
            total1 += work[0, i] * points[axis, first + i]
            total2 += work[1, i] * points[axis, first + i]
        out[0, axis] += scale * total1
        if len(out) == 2:
            out[1, axis] += scale * total2


@lean
def add_force(
    network: Network,
    weights: Array,
    points: Array,
    measured: Array,
    span: tuple[int, int],
    scale: float,
    out: Array,
    work: Array,
) -> None:
    """Add ``scale`` times the sum of the negative gradients at the points within ``span``.

    ``measured`` is the points times their quadrature weights, or the points themselves.
    """
    for start in range(span[0], span[1], TILE):
        first, count = np.uint64(start), np.uint64(min(TILE, span[1] - start))
        _project(weights, points, first, count, work)
        for i in range(count):
            label = 1.0 if points[0, first + i] >= 0.0 else -1.0
            value1, slope1 = activate(network, work[0, i])
            value2, slope2 = activate(network, work[1, i])
            work[0, i], work[1, i] = label * slope1, -label * slope2
            work[2, i], work[3, i] = split2(label * LOG2_E * (value1 - value2))
        for i in range(count):
            coefficient = logistic(work[2, i], work[3, i])
            work[0, i] *= coefficient
            work[1, i] *= coefficient
        _add_sums(work, measured, first, count, scale, out)


@summing
def _tile_loss(
    network: Network, work: Array, points: Array, masses: Array, first: Any, count: Any
) -> float:
    total = 0.0
    for i in range(count):
        output = activate(network, work[0, i])[0] - activate(network, work[1, i])[0]
        margin = output if points[0, first + i] >= 0.0 else -output
        total += masses[first + i] * (log(1.0 + exp(-abs(margin))) + 0.5 * (abs(margin) - margin))
    return total


@lean
def point_loss(
    network: Network, weights: Array, points: Array, masses: Array, work: Array
) -> float:
    """Return the logistic loss summed over the first points, with the given masses."""
    total = 0.0
    for start in range(0, masses.size, TILE):
        first, count = np.uint64(start), np.uint64(min(TILE, masses.size - start))
        _project(weights, points, first, count, work)
        total += _tile_loss(network, work, points, masses, first, count)
    return total if math.isfinite(weights.sum()) else math.nan
