"""The gradient and loss of a network over given points, in any dimension.

Points are the columns of an array, in the target's frame: a clean label is the sign of the first
row, and ``flips`` is each point's chance of the other label, or None if all are clean. Weights have
one row per neuron, and a linear network is one neuron without an activation.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...compiling.compiled import dispatched
from ...compiling.elementary import logistic, split_exp
from ...compiling.jit import PADDING, aligned, kernel, summing
from ...problem.activations import activate
from ...problem.losses import Logistic, evaluate
from ...problem.setting import Setting
from ...values.rules import Array

TILE = 512


class Loss(Protocol):
    """A loss function as these kernels call it.

    The slope is computed in two stages, `prepare` and `negative_slope`, so that each gets a short
    loop of its own, which vectorises.
    """

    def evaluate(self, z: float) -> tuple[float, float]:
        """Return ℓ(z) and ℓ'(z)."""

    def prepare(self, z: float) -> tuple[float, float]:
        """Return two intermediate values at the margin z, for `negative_slope`."""
        return z, 0.0

    def negative_slope(self, first: float, second: float, flip: float) -> float:
        """Return -d/dz of the loss, averaged over a label that is wrong with chance ``flip``."""
        return expected(self, first, flip)[1]


prepare = dispatched(Loss.prepare)
negative_slope = dispatched(Loss.negative_slope)


@kernel
def expected(loss: Any, z: float, flip: float) -> tuple[float, float]:
    """Return the loss and minus its slope, on average over a label that may be flipped."""
    (value, slope), (other, other_slope) = evaluate(loss, z), evaluate(loss, -z)
    # The other label's loss may overflow, even where it has no chance.
    value = value + flip * (other - value) if flip > 0.0 else value
    return value, flip * (other_slope + slope) - slope if flip > 0.0 else -slope


class StagedLogistic(NamedTuple):
    """The logistic loss, whose slope needs a single division."""

    whole: Any

    def evaluate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        return evaluate(self.whole, z)

    def prepare(self, z: float) -> tuple[float, float]:
        """Split e^z into a power of two and the rest."""
        return split_exp(z)

    def negative_slope(self, first: float, second: float, flip: float) -> float:
        """Return 1/(1 + e^z) - flip."""
        return logistic(first, second) - flip


class Network(NamedTuple):
    """The records of an activation and of a loss: all that kernels need of these networks."""

    activation: Any
    loss: Any


def network_of(setting: Setting) -> Network:
    """Return the network that a setting trains."""
    loss = setting.loss_function
    record = StagedLogistic(loss.record) if loss == Logistic() else loss.record
    return Network(setting.model.nonlinearity.record, record)


def workspace() -> Array:
    """Allocate the scratch rows that `add_force` needs."""
    return aligned(4, TILE + PADDING)


@kernel
def _flip(flips: Array | None, index: Any) -> float:
    if flips is None:
        return 0.0
    return flips[index]


@kernel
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


@kernel
def add_force(
    network: Network,
    weights: Array,
    points: Array,
    weighted: Array,
    flips: Array | None,
    span: tuple[int, int],
    scale: float,
    out: Array,
    work: Array,
) -> None:
    """Add ``scale`` times the sum of the negative gradients at the points within ``span``.

    ``weighted`` is the points times their quadrature weights, or the points themselves.
    """
    for start in range(span[0], span[1], TILE):
        first, count = np.uint64(start), np.uint64(min(TILE, span[1] - start))
        _project(weights, points, first, count, work)
        for i in range(count):
            label = 1.0 if points[0, first + i] >= 0.0 else -1.0
            value1, slope1 = activate(network.activation, work[0, i])
            value2, slope2 = activate(network.activation, work[1, i])
            work[0, i], work[1, i] = label * slope1, -label * slope2
            work[2, i], work[3, i] = prepare(network.loss, label * (value1 - value2))
        for i in range(count):
            coefficient = negative_slope(
                network.loss, work[2, i], work[3, i], _flip(flips, first + i)
            )
            work[0, i] *= coefficient
            work[1, i] *= coefficient
        _add_sums(work, weighted, first, count, scale, out)


@summing
def _tile_loss(
    network: Network,
    work: Array,
    points: Array,
    masses: Array,
    flips: Array | None,
    first: Any,
    count: Any,
) -> float:
    total, activation = 0.0, network.activation
    for i in range(count):
        output = activate(activation, work[0, i])[0] - activate(activation, work[1, i])[0]
        margin = output if points[0, first + i] >= 0.0 else -output
        total += masses[first + i] * expected(network.loss, margin, _flip(flips, first + i))[0]
    return total


@kernel
def point_loss(
    network: Network, weights: Array, points: Array, masses: Array, flips: Array | None, work: Array
) -> float:
    """Return the loss summed over the first points, with the given masses."""
    total = 0.0
    for start in range(0, masses.size, TILE):
        first, count = np.uint64(start), np.uint64(min(TILE, masses.size - start))
        _project(weights, points, first, count, work)
        total += _tile_loss(network, work, points, masses, flips, first, count)
    return total if math.isfinite(weights.sum()) else math.nan
