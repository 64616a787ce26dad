"""Fields: the force, or negative gradient -∇L, as a function of whole weight vectors."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types

from ...compiling.binding import MATRIX, Bound
from ...compiling.jit import allocating, kernel
from ...values.rules import Array
from .networks import Network, add_force, point_loss
from .risk import Risk, forces_at, loss_at


class GradientField(Protocol):
    """A NamedTuple that knows the gradient at any weights, one row per neuron."""

    def write_force(self, weights: Array, out: Array) -> None:
        """Write -∇L."""


# What kernels get of a field: its `write_force`.
Force = Bound
_FORCE, _LOSS = types.void(MATRIX, MATRIX), types.float64(MATRIX)


def force_of(field: GradientField) -> Force:
    """Compile a field's negative gradient, for kernels to call."""
    return Bound(field.write_force, _FORCE)


class SampleField(NamedTuple):
    """The mean over a fixed set of points."""

    network: Network
    points: Array
    masses: Array
    flips: Any  # Each point's chance of a wrong label: 0 or 1 once drawn. None for clean labels.
    work: Array

    def write_force(self, weights: Array, out: Array) -> None:
        """Write the mean negative gradient."""
        points, size = self.points, self.masses.size
        out[:] = 0.0
        add_force(
            self.network, weights, points, points, self.flips, (0, size), 1.0 / size, out, self.work
        )

    def evaluate_loss(self, weights: Array) -> float:
        """Return the mean loss."""
        return point_loss(self.network, weights, self.points, self.masses, self.flips, self.work)


class SphereField(NamedTuple):
    """A linear network on spherical inputs, in any dimension."""

    risk: Risk

    def write_force(self, weights: Array, out: Array) -> None:
        """Write -∇L: its component along the target, and -k·w⊥ across it."""
        log_norm, gap = _log_norm_and_gap(weights[0])
        out[0, 0], shrinkage, _ = forces_at(self.risk, gap, log_norm)
        for axis in range(1, out.shape[1]):
            out[0, axis] = -shrinkage * weights[0, axis]


@kernel
def magnitude(vector: Array) -> float:
    """Return a power of two near a vector's length, in whose units no square underflows."""
    largest = 0.0
    for entry in vector.flat:
        largest = max(largest, abs(entry))
    return 1.0 if 1e-50 < largest < 1e50 else math.ldexp(1.0, max(math.frexp(largest)[1], -1000))


@kernel
def norm_of(vector: Array) -> float:
    """Return the length of all the entries together, without overflow or underflow."""
    unit, square = magnitude(vector), 0.0
    for entry in vector.flat:
        square += (entry / unit) ** 2
    return unit * math.sqrt(square)


@kernel
def _log_norm_and_gap(vector: Array) -> tuple[float, float]:
    unit, across = magnitude(vector), 0.0
    for axis in range(1, vector.size):
        across += (vector[axis] / unit) ** 2
    return _from_parts(vector[0] / unit, across, unit)


@kernel
def _from_parts(along: float, across_squared: float, unit: float) -> tuple[float, float]:
    """Return ln r and 1 - cos θ, which is taken for 1 at the origin."""
    norm = math.sqrt(along * along + across_squared)
    if along > 0.0:
        return math.log(norm * unit), across_squared / (norm * (norm + along))
    return math.log(norm * unit), 1.0 - along / norm if norm > 0.0 else 1.0


class EllipsoidField(NamedTuple):
    """A linear network on a centred Gaussian, which whitening makes spherical."""

    covariance: Array
    risk: Risk  # The standard Gaussian's.
    work: Array

    def write_force(self, weights: Array, out: Array) -> None:
        """Write -∇L, a combination of Σv and Σw whose coefficients are the whitened problem's."""
        log_spread, gap = _whiten(self.covariance, weights[0], out[0])
        along, shrinkage, _ = forces_at(self.risk, gap, log_spread)
        along /= math.sqrt(self.covariance[0, 0])
        for axis in range(out.shape[1]):
            out[0, axis] = along * self.covariance[0, axis] - shrinkage * out[0, axis]

    def evaluate_loss(self, weights: Array) -> float:
        """Return the spherical loss of the whitened weights."""
        log_spread, gap = _whiten(self.covariance, weights[0], self.work)
        return loss_at(self.risk, gap, log_spread)


@kernel
def _whiten(covariance: Array, vector: Array, product: Array) -> tuple[float, float]:
    """Return ln‖w‖ and 1 - cos θ in the inner product of Σ, and write Σe into ``product``.

    Here w = αv + e, with e orthogonal to v in that inner product.
    """
    unit, shift, across = magnitude(vector), 0.0, 0.0
    for axis in range(1, vector.size):
        shift += covariance[0, axis] * vector[axis] / covariance[0, 0]
    product[0] = 0.0
    for row in range(1, vector.size):
        product[row] = -covariance[row, 0] * shift
        for column in range(1, vector.size):
            product[row] += covariance[row, column] * vector[column]
        across += (product[row] / unit) * (vector[row] / unit)
    along = (vector[0] + shift) / unit * math.sqrt(covariance[0, 0])
    return _from_parts(along, across, unit)


@allocating
def _evaluate_along(loss: Bound, path: Array) -> Array:
    out = np.empty(len(path))
    for i in range(len(path)):
        out[i] = loss(path[i])
    return out


def losses(field: Any, path: Array) -> Array:
    """Return a field's `evaluate_loss` at each of a sequence of weights."""
    return _evaluate_along(Bound(field.evaluate_loss, _LOSS), np.ascontiguousarray(path))
