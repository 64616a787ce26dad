"""The population loss (risk) of a linear predictor on spherical inputs, and its gradient.

By symmetry both depend only on the norm r and the angle θ to the target. The logistic and the
squared loss have closed forms, in the m of `flips.label_moment`; any other is integrated.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba.types import UniTuple, float64, int64, void

from ...compiling.binding import VECTOR, Bound
from ...compiling.elementary import full_exp
from ...compiling.jit import aligned, allocating, kernel, summing, unfused
from ...problem.distributions import Spherical
from ...problem.losses import Logistic, LossFunction, Squared
from ...problem.setting import Setting
from ...problem.teachers import Teacher, flip_probability
from ...values.laws import Law
from ...values.rules import Array
from . import arcs, interpolants
from .flips import flipped_share
from .interpolants import locate, log_at
from .loss_properties import Roughness, roughness
from .networks import expected
from .profile import profile
from .rings import RingRule, allocate_rule, negligible, radial_law, write_rings

# The shrinkage is an even function of the angle, so at this angle it equals its limit at 0 to
# ten digits. Any nearer, rounding would cost more.
_LEAST_ANGLE = 1e-5
OVERFLOW = 1e290

Sums = tuple[float, float, float]
_SUMS, _AT_POINTS = UniTuple(float64, 3)(int64, float64, float64, float64), void(VECTOR, int64)

# The offsets of the rows of `Risk.points`. They are fixed, so that loops vectorise.
POINTS = 128
GAP, LOG_NORM, TOWARD, SHRINKAGE, TURNING, RADIAL, LOSS = range(0, 7 * POINTS, POINTS)


class Risk(NamedTuple):
    """The loss and the force f = -∇L, as functions of the gap 1 - cos θ and of ln r.

    Both take the buffer ``points`` and a count, and read its rows `GAP` and `LOG_NORM`. ``loss``
    writes `LOSS`. ``forces`` writes f in two bases, each by a formula free of cancellation. In the
    target's axes, `TOWARD` is v·f, and `SHRINKAGE` is the k of f⊥ = -k·w⊥. In polar coordinates,
    `TURNING` is the component of f that lowers θ, divided by sin θ, and `RADIAL` is w·f/r.
    """

    forces: Bound
    loss: Bound
    points: Array


@unfused
def gap_at(u: float) -> float:
    """Return 1 - cos θ from u = artanh cos θ."""
    return 2.0 / (1.0 + full_exp(2.0 * u))


@kernel
def forces_at(risk: Risk, gap: float, log_norm: float) -> tuple[float, float, float]:
    """Return v·f, the shrinkage k and w·f/r at one point."""
    points = risk.points
    points[GAP], points[LOG_NORM] = gap, log_norm
    risk.forces(points, 1)
    return points[TOWARD], points[SHRINKAGE], points[RADIAL]


@kernel
def loss_at(risk: Risk, gap: float, log_norm: float) -> float:
    """Return the loss at one point."""
    risk.points[GAP], risk.points[LOG_NORM] = gap, log_norm
    risk.loss(risk.points, 1)
    return risk.points[LOSS]


class LogisticRisk(NamedTuple):
    """The logistic loss, where f = m v - (c0/π - g(r)) w/r.

    Look-ups have a loop of their own, since they would keep the rest from vectorising.
    """

    table: Array
    c0: float
    log_c0: float
    deficit: float  # c0/π - m.

    def forces(self, points: Array, count: int) -> None:
        """Look up k(r) at a small norm and g(r) at a large one, and derive the other stably."""
        c0, moment = self.c0, self.c0 / math.pi - self.deficit
        for i in range(min(count, POINTS)):
            scaled = points[LOG_NORM + i] + self.log_c0
            function = interpolants.SHRINKAGE if scaled < 0.0 else interpolants.GROWTH
            points[TURNING + i], points[RADIAL + i] = locate(function, scaled)
        for i in range(count):
            points[SHRINKAGE + i] = log_at(self.table, points[TURNING + i], points[RADIAL + i])
        for i in range(min(count, POINTS)):
            gap, scaled = points[GAP + i], points[LOG_NORM + i] + self.log_c0
            found, small = full_exp(points[SHRINKAGE + i]), full_exp(-abs(scaled))
            excess = moment - c0 * found * small if scaled < 0.0 else c0 * found - self.deficit
            shrinkage = found if scaled < 0.0 else (1.0 / math.pi - found) * small
            points[TOWARD + i] = moment * gap + excess * (1.0 - gap)
            points[SHRINKAGE + i] = c0 * c0 * shrinkage
            points[TURNING + i], points[RADIAL + i] = moment, excess - moment * gap

    def loss(self, points: Array, count: int) -> None:
        """Add the cost of the angle and of label noise to the loss of a perfect direction."""
        for i in range(count):
            scaled = points[LOG_NORM + i] + self.log_c0
            points[LOSS + i] = log_at(self.table, *locate(interpolants.LOSS, scaled))
        for i in range(min(count, POINTS)):
            misclassified = self.c0 / math.pi * points[GAP + i] + self.deficit * (
                1.0 - points[GAP + i]
            )
            points[LOSS + i] = (
                full_exp(points[LOSS + i]) + full_exp(points[LOG_NORM + i]) * misclassified
            )


class SquaredRisk(NamedTuple):
    """The squared loss, where f = 2m v - c2 w."""

    correlation: float  # E[y·x1] = 2m.
    c2: float

    def forces(self, points: Array, count: int) -> None:
        """Use the closed form."""
        for i in range(min(count, POINTS)):
            cosine, shrink = 1.0 - points[GAP + i], self.c2 * full_exp(points[LOG_NORM + i])
            points[TOWARD + i], points[SHRINKAGE + i] = self.correlation - shrink * cosine, self.c2
            points[TURNING + i] = self.correlation
            points[RADIAL + i] = self.correlation * cosine - shrink

    def loss(self, points: Array, count: int) -> None:
        """Use the closed form."""
        for i in range(min(count, POINTS)):
            cosine, norm = 1.0 - points[GAP + i], full_exp(points[LOG_NORM + i])
            points[LOSS + i] = 0.5 + norm * (0.5 * self.c2 * norm - self.correlation * cosine)


class IntegratedRisk(NamedTuple):
    """Any loss, by quadrature in polar coordinates that is split at the loss's kinks."""

    sum_ring: Bound
    roughness: Roughness
    c0: float
    rings: RingRule
    edges: Array
    nodes: Array

    def forces(self, points: Array, count: int) -> None:
        """Integrate, at an angle no smaller than rounding allows."""
        for i in range(count):
            norm, cosine, sine = _norm_cosine_sine(points, i)
            sharpness = min(max(norm * self.c0 * self.roughness.of_loss, 1.0), 1e15)
            angle = max(sine, _LEAST_ANGLE / sharpness)
            _, along, across = _integrate(self, norm, cosine, angle)
            restoring = -across / angle
            points[TOWARD + i] = along
            points[SHRINKAGE + i] = restoring / norm if norm > 1e-300 else 0.0
            points[TURNING + i] = along + restoring * cosine
            points[RADIAL + i] = along * cosine - restoring * sine * sine

    def loss(self, points: Array, count: int) -> None:
        """Integrate."""
        for i in range(count):
            norm, cosine, sine = _norm_cosine_sine(points, i)
            points[LOSS + i] = _integrate(self, norm, cosine, sine)[0]


@kernel
def _norm_cosine_sine(points: Array, i: int) -> tuple[float, float, float]:
    gap = points[GAP + i]
    return math.exp(points[LOG_NORM + i]), 1.0 - gap, math.sqrt(max(gap * (2.0 - gap), 0.0))


@kernel
def _quarter_rule(self: IntegratedRisk, radius: float, amplitude: float, angle: float) -> int:
    """Write a rule on a quarter of a ring, in the angle α from v·x = 0. Return its size.

    At a node and at its mirror image in v, the output is ±amplitude·sin(α ± angle).
    """
    rough, edges = self.roughness, self.edges
    sharpness = max(amplitude * rough.of_loss, radius * rough.of_teacher)
    exponent = amplitude * rough.of_loss if rough.exponential else 0.0
    edges[0] = 0.0
    count = arcs.grade(edges, 1, angle, sharpness, exponent) if angle > 0.0 else 1
    # The integrand is smooth through α = 1, where it meets its mirror image.
    count = arcs.grade(edges, count, 2.0 - angle, sharpness, exponent)
    while count > 2 and edges[count - 2] >= 1.0:
        count -= 1
    edges[count - 1] = 1.0
    for level in rough.levels:
        if level < amplitude:
            crossing = arcs.QUARTER_TURNS * math.asin(level / amplitude)
            for cut in (abs(crossing - angle), crossing + angle, 2.0 - crossing - angle):
                count = arcs.insert(edges, count, cut)
    return arcs.write_nodes(edges, count, self.nodes[1], self.nodes[0], self.nodes[2])


class Integrand(NamedTuple):
    """The expected loss at the nodes of a quarter of a ring."""

    teacher: Any
    loss_function: Any
    unit: float  # Of x1, as a distance for the teacher.
    nodes: Array

    def sum_ring(self, count: int, radius: float, along: float, across: float) -> Sums:
        """Return a ring's mean loss, and its negative gradient along and across the target."""
        return _sum_mirrored(self, count, radius, along, across)


@summing
def _sum_mirrored(self: Integrand, count: int, radius: float, along: float, across: float) -> Sums:
    """Sum over each node paired with its mirror image in v, so that tiny angles survive."""
    loss = force_along = force_across = 0.0
    for i in range(count):
        x1, x2, mass = radius * self.nodes[0, i], radius * self.nodes[1, i], self.nodes[2, i]
        flip = flip_probability(self.teacher, self.unit * x1)
        above, descent_above = expected(self.loss_function, along * x1 + across * x2, flip)
        below, descent_below = expected(self.loss_function, along * x1 - across * x2, flip)
        loss += mass * (above + below)
        force_along += mass * x1 * (descent_above + descent_below)
        force_across += mass * x2 * (descent_above - descent_below)
    return 2.0 * loss, 2.0 * force_along, 2.0 * force_across


@kernel
def _integrate(self: IntegratedRisk, norm: float, cosine: float, sine: float) -> Sums:
    """Return the loss, and the negative gradient along and across the target."""
    rings, cuts = self.rings, self.rings.cuts
    if not math.isfinite(norm + cosine):
        return math.nan, math.nan, math.nan
    # A kink's line first touches a ring, and further out it meets v·x = 0.
    cuts[0], cuts[1], count = 0.0, math.inf, 2
    for level in self.roughness.levels:
        count = arcs.insert(cuts, arcs.insert(cuts, count, level / norm), level / (norm * sine))
    angle = arcs.QUARTER_TURNS * math.atan2(sine, abs(cosine))
    loss = along = across = 0.0
    for ring in range(write_rings(rings, count)):
        radius, mass = rings.radii[ring], rings.masses[ring]
        size = _quarter_rule(self, radius, radius * norm, angle)
        parts = self.sum_ring(size, radius, norm * cosine, norm * sine)
        if not parts[0] < OVERFLOW:
            return math.inf, math.nan, math.nan
        loss, along = loss + mass * parts[0], along + mass * parts[1]
        across += mass * parts[2]
        term = mass * (abs(parts[0]) + abs(parts[1]) / self.c0)
        if negligible(rings, ring, term, abs(loss) + abs(along) / self.c0):
            break
    return loss, along, across


@functools.lru_cache(maxsize=256)
def _second_moment(distribution: Spherical, dimension: int) -> float:
    stretch = distribution.stretch(dimension)
    square = stretch.frozen.moment(2) if isinstance(stretch, Law) else stretch**2
    return float(square if distribution.gaussian_core else square / dimension)


def has_closed_form(loss: LossFunction) -> bool:
    """Tell whether a loss's odd part is linear, so that the labels enter through m alone."""
    return loss in (Logistic(), Squared())


def _risk_record(
    distribution: Spherical, dimension: int, teacher: Teacher, loss: LossFunction, unit: float
) -> LogisticRisk | SquaredRisk | IntegratedRisk:
    inputs = profile(distribution, dimension)
    if has_closed_form(loss):
        deficit = 2 * inputs.c0 / math.pi * flipped_share(inputs, teacher, unit)
        if loss == Logistic():
            return LogisticRisk(inputs.table, inputs.c0, math.log(inputs.c0), deficit)
        correlation = 2 * (inputs.c0 / math.pi - deficit)
        return SquaredRisk(correlation, _second_moment(distribution, dimension))
    rough = roughness(teacher, loss, unit)
    rings = allocate_rule(radial_law(distribution, dimension), 2 * rough.levels.size + 2)
    edges = np.empty(2 * arcs.ARC_PANELS + 3 * rough.levels.size + 1)
    nodes = np.empty((3, edges.size * arcs.NODES.size))
    sum_ring = Bound(Integrand(teacher.record, loss.record, unit, nodes).sum_ring, _SUMS)
    return IntegratedRisk(sum_ring, rough, inputs.c0, rings, edges, nodes)


def spherical_risk(
    distribution: Spherical, dimension: int, teacher: Teacher, loss: LossFunction, unit: float = 1.0
) -> Risk:
    """Compile the risk of a loss function, under a teacher who reads v·x = unit·x1."""
    record = _risk_record(distribution, dimension, teacher, loss, unit)
    points = aligned(1, LOSS + POINTS)[0]
    return Risk(Bound(record.forces, _AT_POINTS), Bound(record.loss, _AT_POINTS), points)


def risk_of(setting: Setting) -> Risk:
    """Compile the risk of a setting's spherical population."""
    sphere = setting.distribution.population.spherical
    assert sphere is not None
    return spherical_risk(sphere, setting.dimension, setting.teacher, setting.loss_function)


@allocating
def losses_at(risk: Risk, u: Array, log_norms: Array) -> Array:
    """Return the loss along flat arrays of u and of ln r."""
    result, points = np.empty(u.size), risk.points
    for first in range(0, result.size, POINTS):
        count = min(result.size - first, POINTS)
        for i in range(count):
            points[LOG_NORM + i] = log_norm = log_norms[np.uint64(first + i)]
            points[GAP + i] = 1.0 if log_norm == -math.inf else gap_at(u[np.uint64(first + i)])
        risk.loss(points, count)
        for i in range(count):
            result[np.uint64(first + i)] = points[LOSS + i]
    return result
