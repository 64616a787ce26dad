"""Two neurons in the target's plane on spherical inputs, by quadrature in polar coordinates."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba.types import UniTuple, float64, int64, void

from ...compiling.binding import MATRIX, Bound
from ...compiling.jit import kernel
from ...problem.activations import activate
from ...problem.distributions import Spherical
from ...problem.losses import Logistic
from ...problem.setting import Setting
from ...problem.teachers import flip_probability
from ...values.rules import Array
from . import arcs, contours
from .fields import GradientField
from .loss_properties import Roughness, roughness
from .mixtures import margin_is_homogeneous, mixed_logistic
from .networks import Network, add_force, network_of, point_loss, workspace
from .profile import profile
from .radial import Quadrature, compress
from .rings import RingRule, allocate_rule, negligible, radial_law, write_rings
from .risk import OVERFLOW

_QUADRATURE_TOLERANCE = 1e-11
# Rows of the nodes: unit vectors, the same times their masses, the masses, and the flips.
_POINTS, _WEIGHTED, _MASSES, _FLIPS = 0, 2, 4, 5
_ADD_FORCE = void(MATRIX, int64, float64, float64, MATRIX)
_LOSS, _ACTIVATE = float64(MATRIX, int64, float64), UniTuple(float64, 2)(float64)


class Circle(NamedTuple):
    """Buffers for a quadrature rule on the unit circle."""

    roughness: Roughness
    arcs: Array  # The ends of the arcs on the half circle v·x > 0, in quarter turns from v.
    edges: Array
    nodes: Array


@kernel
def _zero(along: float, across: float) -> float:
    """Return where w·x changes sign on the half circle."""
    return math.atan(-along / across) * arcs.QUARTER_TURNS if across != 0.0 else 1.0


@kernel
def _split(circle: Circle, weights: Array) -> int:
    """End the arcs where v·x, w1·x, w2·x or (w1 - w2)·x is 0. Return the count of their ends."""
    (p1, q1), (p2, q2) = (weights[0, 0], weights[0, 1]), (weights[1, 0], weights[1, 1])
    circle.arcs[0], circle.arcs[1], count = -1.0, 1.0, 2
    for end in (_zero(p1, q1), _zero(p2, q2), _zero(p1 - p2, q1 - q2)):
        count = arcs.insert(circle.arcs, count, end)
    return count


@kernel
def _grade(circle: Circle, weights: Array, ends: int, radius: float) -> int:
    """Write a graded mesh that serves rings up to a radius. Return its count of edges.

    The integrand varies fast only at the ends of the arcs, over an angle of 1/(rρ).
    """
    rough = circle.roughness
    norms = math.hypot(weights[0, 0], weights[0, 1]) + math.hypot(weights[1, 0], weights[1, 1])
    sharpness = radius * max(norms * rough.of_loss, rough.of_teacher)
    exponent = radius * norms * rough.of_loss if rough.exponential else 0.0
    circle.edges[0], count = -1.0, 1
    for end in range(1, ends):
        count = arcs.grade(circle.edges, count, circle.arcs[end], sharpness, exponent)
    return count


@kernel
def _write_nodes(circle: Circle, edge_count: int) -> int:
    """Write the rule of the panels and of their opposites, and return its number of nodes."""
    nodes = circle.nodes
    cosine, sine, mass = nodes[_POINTS], nodes[_POINTS + 1], nodes[_MASSES]
    count = arcs.write_nodes(circle.edges, edge_count, cosine, sine, mass)
    for i in range(count):
        cosine[count + i], sine[count + i], mass[count + i] = -cosine[i], -sine[i], mass[i]
    for axis in range(2):
        for i in range(2 * count):
            nodes[_WEIGHTED + axis, i] = nodes[_POINTS + axis, i] * mass[i]
    return 2 * count


@kernel
def _flips(teacher: Any, nodes: Array, count: int, radius: float) -> Array | None:
    if teacher is None:
        return None
    for i in range(count):
        nodes[_FLIPS, i] = flip_probability(teacher, radius * abs(nodes[_POINTS, i]))
    return nodes[_FLIPS]


@kernel
def _scale(weights: Array, radius: float, out: Array) -> None:
    for neuron in range(2):
        for axis in range(2):
            out[neuron, axis] = radius * weights[neuron, axis]


class Integrand(NamedTuple):
    """The expected loss on a ring, at the first so many nodes of a circle."""

    network: Network
    teacher: Any  # None for clean labels.
    nodes: Array
    scaled: Array  # The weights times the ring's radius.
    work: Array

    def add_force(self, weights: Array, count: int, radius: float, mass: float, out: Array) -> None:
        """Add the ring's negative gradient, times its mass."""
        _scale(weights, radius, self.scaled)
        flips, scale = _flips(self.teacher, self.nodes, count, radius), mass * radius
        points, weighted, span = self.nodes[:_WEIGHTED], self.nodes[_WEIGHTED:_MASSES], (0, count)
        add_force(self.network, self.scaled, points, weighted, flips, span, scale, out, self.work)

    def loss(self, weights: Array, count: int, radius: float) -> float:
        """Return the ring's mean loss."""
        _scale(weights, radius, self.scaled)
        flips = _flips(self.teacher, self.nodes, count, radius)
        points, masses = self.nodes[:_WEIGHTED], self.nodes[_MASSES, :count]
        return point_loss(self.network, self.scaled, points, masses, flips, self.work)

    def activate(self, z: float) -> tuple[float, float]:
        """Return σ(z) and σ'(z)."""
        return activate(self.network.activation, z)


class PlaneField(NamedTuple):
    """The field of the logistic loss, by a product of a fixed rule in ρ and one in the angle."""

    circle: Circle
    add_ring: Bound
    ring_loss: Bound
    radii: Array
    masses: Array
    reach: float  # The largest radius of the inputs.

    def write_force(self, weights: Array, out: Array) -> None:
        """Write the negative gradient."""
        out[:] = 0.0
        count = _write_circle_rule(self.circle, weights, self.reach)
        for ring in range(self.radii.size):
            self.add_ring(weights, count, self.radii[ring], self.masses[ring], out)

    def evaluate_loss(self, weights: Array) -> float:
        """Return the loss."""
        count, total = _write_circle_rule(self.circle, weights, self.reach), 0.0
        for ring in range(self.radii.size):
            total += self.masses[ring] * self.ring_loss(weights, count, self.radii[ring])
        return total


@kernel
def _write_circle_rule(circle: Circle, weights: Array, radius: float) -> int:
    return _write_nodes(circle, _grade(circle, weights, _split(circle, weights), radius))


class ContouredField(NamedTuple):
    """Any loss: the rules in ρ and on each ring are split where the output meets a kink of it."""

    circle: Circle
    add_ring: Bound
    ring_loss: Bound
    activate: Bound
    rings: RingRule
    unused: Array

    def write_force(self, weights: Array, out: Array) -> None:
        """Write the negative gradient."""
        _integrate(self, weights, out, True)

    def evaluate_loss(self, weights: Array) -> float:
        """Return the loss."""
        return _integrate(self, weights, self.unused, False)


@kernel
def _integrate(field: ContouredField, weights: Array, out: Array, with_force: bool) -> float:
    circle, rings, levels = field.circle, field.rings, field.circle.roughness.levels
    if not math.isfinite(weights.sum()):
        out[:] = math.nan
        return math.nan
    ends, total = _split(circle, weights), 0.0
    output = contours.PairOutput(field.activate, weights, circle.arcs[:ends], levels)
    out[:] = 0.0
    for ring in range(write_rings(rings, contours.critical_radii(output, rings))):
        radius, mass = rings.radii[ring], rings.masses[ring]
        edge_count = _grade(circle, weights, ends, radius)
        count = _write_nodes(circle, contours.cut(output, radius, circle.edges, edge_count))
        loss = field.ring_loss(weights, count, radius)
        if not loss < OVERFLOW:
            out[:] = math.nan
            return math.inf
        if with_force:
            field.add_ring(weights, count, radius, mass, out)
        total += mass * loss
        if negligible(rings, ring, mass * loss, total):
            break
    return total


@functools.lru_cache(maxsize=256)
def _fixed_rule(distribution: Spherical, dimension: int) -> Quadrature:
    return compress(profile(distribution, dimension).rule, _QUADRATURE_TOLERANCE)


def _sums(ring: Integrand) -> tuple[Bound, Bound]:
    return Bound(ring.add_force, _ADD_FORCE), Bound(ring.loss, _LOSS)


def plane_field(setting: Setting) -> GradientField:
    """Return the field of two neurons on a setting's spherical population."""
    sphere, teacher = setting.distribution.population.spherical, setting.teacher
    assert sphere is not None
    rough = roughness(teacher, setting.loss_function)
    cuts = contours.MOST_PER_LEVEL * rough.levels.size
    edges = np.empty(4 * arcs.ARC_PANELS + cuts + 1)
    nodes = np.empty((_FLIPS + 1, 2 * edges.size * arcs.NODES.size))
    circle = Circle(rough, np.empty(5), edges, nodes)
    labels = teacher.record if setting.noisy else None
    ring = Integrand(network_of(setting), labels, nodes, np.empty((2, 2)), workspace())
    if setting.loss_function != Logistic():
        rings = allocate_rule(radial_law(sphere, setting.dimension), cuts)
        activation = Bound(ring.activate, _ACTIVATE)
        return ContouredField(circle, *_sums(ring), activation, rings, np.empty((2, 2)))
    radii, masses = _fixed_rule(sphere, setting.dimension)
    if radii.size == 1 or not margin_is_homogeneous(setting):
        return PlaneField(circle, *_sums(ring), radii, masses, radii[-1])
    mixed = ring.network._replace(loss=mixed_logistic(sphere, setting.dimension))
    return PlaneField(
        circle, *_sums(ring._replace(network=mixed)), np.ones(1), np.ones(1), radii[-1]
    )
