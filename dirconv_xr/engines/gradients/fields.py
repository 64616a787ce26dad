"""Exact gradients for runs that carry whole weight vectors."""

import math
from typing import NamedTuple, Protocol

import numpy as np

from ...core.compiled import dispatched
from ...core.elementary import quarter_turn
from ...core.jit import kernel
from ...core.rules import Array
from .interpolants import LOSS, growth_and_drag, lookup
from .networks import Network, add_force, point_loss

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(12)
_GRADING, _FINEST = 3.0, 1e-12
# Four kinks on a half circle give at most eight half arcs, each graded down to the finest panel.
MOST_NODES = 2 * 8 * _NODES.size * (2 + math.ceil(math.log(math.pi / _FINEST, _GRADING)))


class GradientField(Protocol):
    """A NamedTuple that knows the loss and its gradient at any weights, one row per neuron."""

    def write_force(self, weights: Array, out: Array) -> None:
        """Write -∇L."""

    def evaluate_loss(self, weights: Array) -> float:
        """Return L."""


write_force = dispatched(GradientField.write_force)
evaluate_loss = dispatched(GradientField.evaluate_loss)


class SampleField(NamedTuple):
    """The mean over a fixed set of points."""

    network: Network
    points: Array
    masses: Array
    work: Array

    def write_force(self, weights: Array, out: Array) -> None:
        """Write the mean negative gradient."""
        out[:] = 0.0
        size = self.masses.size
        points = self.points
        add_force(self.network, weights, points, points, (0, size), 1.0 / size, out, self.work)

    def evaluate_loss(self, weights: Array) -> float:
        """Return the mean loss."""
        return point_loss(self.network, weights, self.points, self.masses, self.work)


class SphereField(NamedTuple):
    """A linear network on spherical inputs, in any dimension."""

    table: Array
    c0: float

    def write_force(self, weights: Array, out: Array) -> None:
        """Write (c0/π) v - k(r) w, in a form where nothing cancels."""
        norm, gap = _norm_and_gap(weights[0])
        growth, drag = growth_and_drag(self.table, self.c0, math.log(norm))
        out[0, 0] = self.c0 / math.pi * gap + growth * (1.0 - gap)
        for axis in range(1, out.shape[1]):
            out[0, axis] = -drag * weights[0, axis]

    def evaluate_loss(self, weights: Array) -> float:
        """Return the loss of a perfect direction, and what the angle adds."""
        norm, gap = _norm_and_gap(weights[0])
        return lookup(self.table, LOSS, math.log(self.c0 * norm)) + self.c0 / math.pi * norm * gap


@kernel
def _norm_and_gap(vector: Array) -> tuple[float, float]:
    across = 0.0
    for axis in range(1, vector.size):
        across += vector[axis] ** 2
    return _from_parts(vector[0], across)


@kernel
def _from_parts(along: float, across_squared: float) -> tuple[float, float]:
    """Return the norm and 1 - cos θ, which is taken for 1 at the origin."""
    norm = math.sqrt(along * along + across_squared)
    if along > 0.0:
        return norm, across_squared / (norm * (norm + along))
    return norm, 1.0 - along / norm if norm > 0.0 else 1.0


class EllipsoidField(NamedTuple):
    """A linear network on a centred Gaussian, which whitening makes spherical."""

    covariance: Array
    table: Array  # The standard Gaussian's.
    c0: float

    def write_force(self, weights: Array, out: Array) -> None:
        """Write (c0/π) Σv/√(vᵀΣv) - k(q) Σw, with q² = wᵀΣw, in a form where nothing cancels."""
        spread, gap = _whiten(self.covariance, weights[0], out[0])
        growth, drag = growth_and_drag(self.table, self.c0, math.log(spread))
        along = (self.c0 / math.pi * gap + growth * (1.0 - gap)) / math.sqrt(self.covariance[0, 0])
        for axis in range(out.shape[1]):
            out[0, axis] = along * self.covariance[0, axis] - drag * out[0, axis]

    def evaluate_loss(self, weights: Array) -> float:
        """Return the spherical loss of the whitened weights."""
        spread, gap = _whiten(self.covariance, weights[0], np.empty(weights.shape[1]))
        aligned = lookup(self.table, LOSS, math.log(self.c0 * spread))
        return aligned + self.c0 / math.pi * spread * gap


@kernel
def _whiten(covariance: Array, vector: Array, product: Array) -> tuple[float, float]:
    """Return the norm of w and its gap to v in the metric Σ, and write Σe.

    Here w = αv + e, with e orthogonal to v in that metric.
    """
    shift = across = 0.0
    for axis in range(1, vector.size):
        shift += covariance[0, axis] * vector[axis] / covariance[0, 0]
    product[0] = 0.0
    for row in range(1, vector.size):
        product[row] = -covariance[row, 0] * shift
        for column in range(1, vector.size):
            product[row] += covariance[row, column] * vector[column]
        across += product[row] * vector[row]
    return _from_parts((vector[0] + shift) * math.sqrt(covariance[0, 0]), across)


class PlaneField(NamedTuple):
    """Two neurons in the target's plane on spherical inputs, by quadrature in polar coordinates."""

    network: Network
    radii: Array
    radial_masses: Array
    nodes: Array  # Scratch: unit vectors, the same times their masses, and the masses.
    work: Array

    def write_force(self, weights: Array, out: Array) -> None:
        """Write the negative gradient."""
        out[:] = 0.0
        span = (0, _lay_nodes(weights, self.radii[-1], self.nodes))
        points, measured, scaled = self.nodes[:2], self.nodes[2:4], np.empty((2, 2))
        for j in range(self.radii.size):
            _scale(weights, self.radii[j], scaled)
            mass = self.radial_masses[j] * self.radii[j]
            add_force(self.network, scaled, points, measured, span, mass, out, self.work)

    def evaluate_loss(self, weights: Array) -> float:
        """Return the loss."""
        count = _lay_nodes(weights, self.radii[-1], self.nodes)
        points, masses, scaled = self.nodes[:2], self.nodes[4, :count], np.empty((2, 2))
        total = 0.0
        for j in range(self.radii.size):
            _scale(weights, self.radii[j], scaled)
            ring = point_loss(self.network, scaled, points, masses, self.work)
            total += self.radial_masses[j] * ring
        return total


@kernel
def _scale(weights: Array, factor: float, out: Array) -> None:
    for neuron in range(2):
        for axis in range(2):
            out[neuron, axis] = factor * weights[neuron, axis]


@kernel
def _kink(along: float, across: float) -> float:
    """Return where w·x changes sign on the half circle v·x > 0, in quarter turns from v."""
    return math.atan(-along / across) * (2.0 / math.pi) if across != 0.0 else 1.0


@kernel
def _lay_nodes(weights: Array, reach: float, nodes: Array) -> int:
    """Write a rule for the uniform law on the circle, and return its number of nodes.

    The integrand is rough only where v·x, w1·x, w2·x or (w1 - w2)·x is 0, over an angle of
    1/(rρ). So Gauss panels end at those directions, and grow geometrically away from them.
    """
    (p1, q1), (p2, q2) = (weights[0, 0], weights[0, 1]), (weights[1, 0], weights[1, 1])
    kinks = (_kink(p1, q1), _kink(p2, q2), _kink(p1 - p2, q1 - q2), 1.0)
    finest = 1.5 / (reach * (math.hypot(p1, q1) + math.hypot(p2, q2)))
    finest = finest if finest > _FINEST else _FINEST
    count, low = 0, -1.0
    while low < 1.0:
        high = 1.0
        for kink in kinks:
            high = kink if low < kink < high else high
        inner, half = 0.0, 0.5 * (high - low)
        while inner < half:
            outer = min(max(_GRADING * inner, finest), half)
            for i in range(_NODES.size):
                offset = inner + 0.5 * (outer - inner) * (1.0 + _NODES[i])
                nodes[1, count], nodes[1, count + 1] = low + offset, high - offset
                nodes[4, count] = nodes[4, count + 1] = (outer - inner) * _WEIGHTS[i] / 8.0
                count += 2
            inner = outer
        low = high
    cosine, sine, mass = nodes[0], nodes[1], nodes[4]
    for i in range(count):
        cosine[i], sine[i] = quarter_turn(sine[i])
    for i in range(count):
        cosine[count + i], sine[count + i], mass[count + i] = -cosine[i], -sine[i], mass[i]
    for axis in range(2):
        for i in range(2 * count):
            nodes[2 + axis, i] = nodes[axis, i] * mass[i]
    return 2 * count


@kernel
def force(field: GradientField, weights: Array) -> Array:
    """Return -∇L, one row per neuron."""
    out = np.empty_like(weights)
    write_force(field, weights, out)
    return out


@kernel
def losses(field: GradientField, path: Array) -> Array:
    """Return the loss at each of a sequence of weights."""
    out = np.empty(len(path))
    for i in range(len(path)):
        out[i] = evaluate_loss(field, path[i])
    return out
