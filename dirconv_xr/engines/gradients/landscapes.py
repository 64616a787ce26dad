"""The loss of a linear network on spherical inputs, and its gradient, by the norm and the angle."""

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
from .interpolants import log_lookup
from .networks import expected
from .profile import profile
from .rings import LaidRings, lay_rings, negligible, rings_of, with_room
from .shapes import Roughness, roughness

# The drag is an even function of the angle, so this near the target's line it has its limit to
# ten digits. Any nearer, rounding would cost more.
_LEAST_TILT = 1e-5
OVERFLOW = 1e290

Sums = tuple[float, float, float]
_SUMS, _AT_POINTS = UniTuple(float64, 3)(int64, float64, float64, float64), void(VECTOR, int64)

# The rows of a landscape's points. They lie at fixed distances, so that loops vectorise.
POINTS = 128
GAP, LOG_NORM, TOWARD, DRAG, TURNING, RADIAL, LOSS = range(0, 7 * POINTS, POINTS)


class Landscape(NamedTuple):
    """The loss and its gradient, as functions of the gap 1 - cos θ and of ln r.

    Both take ``points`` and a count, read those two rows and write the others. ``forces``
    describes f = -∇L twice over, each part in a form where nothing cancels. First come v·f and the
    drag k, where f⊥ = -k w⊥. Then the turning force, which is the part of f that lowers θ over
    sin θ, and the radial force w·f/r.
    """

    forces: Bound
    loss: Bound
    points: Array


@unfused
def gap_at(u: float) -> float:
    """Return 1 - cos θ from u = artanh cos θ."""
    return 2.0 / (1.0 + full_exp(2.0 * u))


@kernel
def forces_at(landscape: Landscape, gap: float, log_norm: float) -> tuple[float, float, float]:
    """Return v·f, the drag and the radial force at one point."""
    points = landscape.points
    points[GAP], points[LOG_NORM] = gap, log_norm
    landscape.forces(points, 1)
    return points[TOWARD], points[DRAG], points[RADIAL]


@kernel
def loss_at(landscape: Landscape, gap: float, log_norm: float) -> float:
    """Return the loss at one point."""
    landscape.points[GAP], landscape.points[LOG_NORM] = gap, log_norm
    landscape.loss(landscape.points, 1)
    return landscape.points[LOSS]


class LogisticLandscape(NamedTuple):
    """The logistic loss, where f = m v - (c0/π - g(r)) w/r.

    Look-ups have a loop of their own, since they would keep the rest from vectorising.
    """

    table: Array
    c0: float
    log_c0: float
    deficit: float  # c0/π - m.

    def forces(self, points: Array, count: int) -> None:
        """Find g(r) - deficit and k(r), each from the other where nothing cancels."""
        c0, moment = self.c0, self.c0 / math.pi - self.deficit
        for i in range(count):
            scaled = points[LOG_NORM + i] + self.log_c0
            function = interpolants.DRAG if scaled < 0.0 else interpolants.GROWTH
            points[DRAG + i] = log_lookup(self.table, function, scaled)
        for i in range(min(count, POINTS)):
            gap, scaled = points[GAP + i], points[LOG_NORM + i] + self.log_c0
            found, small = full_exp(points[DRAG + i]), full_exp(-abs(scaled))
            excess = moment - c0 * found * small if scaled < 0.0 else c0 * found - self.deficit
            drag = found if scaled < 0.0 else (1.0 / math.pi - found) * small
            points[TOWARD + i], points[DRAG + i] = (
                moment * gap + excess * (1.0 - gap),
                c0 * c0 * drag,
            )
            points[TURNING + i], points[RADIAL + i] = moment, excess - moment * gap

    def loss(self, points: Array, count: int) -> None:
        """Add up the loss of a perfect direction on clean labels, and what each fault adds."""
        for i in range(count):
            scaled = points[LOG_NORM + i] + self.log_c0
            points[LOSS + i] = log_lookup(self.table, interpolants.LOSS, scaled)
        for i in range(min(count, POINTS)):
            faults = self.c0 / math.pi * points[GAP + i] + self.deficit * (1.0 - points[GAP + i])
            points[LOSS + i] = full_exp(points[LOSS + i]) + full_exp(points[LOG_NORM + i]) * faults


class SquaredLandscape(NamedTuple):
    """The squared loss, where f = 2m v - c2 w."""

    pull: float  # 2m.
    c2: float

    def forces(self, points: Array, count: int) -> None:
        """Use the closed form."""
        for i in range(min(count, POINTS)):
            cosine, shrink = 1.0 - points[GAP + i], self.c2 * full_exp(points[LOG_NORM + i])
            points[TOWARD + i], points[DRAG + i] = self.pull - shrink * cosine, self.c2
            points[TURNING + i], points[RADIAL + i] = self.pull, self.pull * cosine - shrink

    def loss(self, points: Array, count: int) -> None:
        """Use the closed form."""
        for i in range(min(count, POINTS)):
            cosine, norm = 1.0 - points[GAP + i], full_exp(points[LOG_NORM + i])
            points[LOSS + i] = 0.5 + norm * (0.5 * self.c2 * norm - self.pull * cosine)


class IntegratedLandscape(NamedTuple):
    """Any loss, by quadrature in polar coordinates that is split at the loss's kinks."""

    sum_ring: Bound
    roughness: Roughness
    c0: float
    rings: LaidRings
    edges: Array
    nodes: Array

    def forces(self, points: Array, count: int) -> None:
        """Integrate, at an angle no smaller than rounding allows."""
        for i in range(count):
            norm, cosine, sine = _norm_cosine_sine(points, i)
            sharpness = min(max(norm * self.c0 * self.roughness.of_loss, 1.0), 1e15)
            tilt = max(sine, _LEAST_TILT / sharpness)
            _, along, across = _integrate(self, norm, cosine, tilt)
            brake = -across / tilt
            points[TOWARD + i], points[DRAG + i] = along, brake / norm if norm > 1e-300 else 0.0
            points[TURNING + i] = along + brake * cosine
            points[RADIAL + i] = along * cosine - brake * sine * sine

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
def _lay_quarter(self: IntegratedLandscape, radius: float, reach: float, tilt: float) -> int:
    """Write a rule on a quarter of a ring, in the angle α from v·x = 0. Return its size.

    The output there is ±reach·sin(α ± tilt), at the two mirror images of a point.
    """
    rough, edges = self.roughness, self.edges
    sharpness = max(reach * rough.of_loss, radius * rough.of_teacher)
    exponent = reach * rough.of_loss if rough.exponential else 0.0
    edges[0] = 0.0
    count = arcs.grade(edges, 1, tilt, sharpness, exponent) if tilt > 0.0 else 1
    # The integrand is smooth through α = 1, where it meets its mirror image.
    count = arcs.grade(edges, count, 2.0 - tilt, sharpness, exponent)
    while count > 2 and edges[count - 2] >= 1.0:
        count -= 1
    edges[count - 1] = 1.0
    for level in rough.levels:
        if level < reach:
            angle = arcs.QUARTER_TURNS * math.asin(level / reach)
            for cut in (abs(angle - tilt), angle + tilt, 2.0 - angle - tilt):
                count = arcs.insert(edges, count, cut)
    return arcs.lay_nodes(edges, count, self.nodes[1], self.nodes[0], self.nodes[2])


class Integrand(NamedTuple):
    """The expected loss at the nodes of a quarter of a ring."""

    teacher: Any
    loss_function: Any
    unit: float  # Of x1, as a distance for the teacher.
    nodes: Array

    def sum_ring(self, count: int, radius: float, along: float, across: float) -> Sums:
        """Return the loss on a ring, and the force along the target and across it."""
        return _sum_mirrored(self, count, radius, along, across)


@summing
def _sum_mirrored(self: Integrand, count: int, radius: float, along: float, across: float) -> Sums:
    """Pair each node with its mirror image, so that tiny angles survive."""
    loss = force_along = force_across = 0.0
    for i in range(count):
        x1, x2, mass = radius * self.nodes[0, i], radius * self.nodes[1, i], self.nodes[2, i]
        flip = flip_probability(self.teacher, self.unit * x1)
        above, pull_above = expected(self.loss_function, along * x1 + across * x2, flip)
        below, pull_below = expected(self.loss_function, along * x1 - across * x2, flip)
        loss += mass * (above + below)
        force_along += mass * x1 * (pull_above + pull_below)
        force_across += mass * x2 * (pull_above - pull_below)
    return 2.0 * loss, 2.0 * force_along, 2.0 * force_across


@kernel
def _integrate(self: IntegratedLandscape, norm: float, cosine: float, sine: float) -> Sums:
    """Return the loss, and the force along the target and across it."""
    rings, cuts = self.rings, self.rings.cuts
    if not math.isfinite(norm + cosine):
        return math.nan, math.nan, math.nan
    # A kink's line first touches a ring, and further out it meets v·x = 0.
    cuts[0], cuts[1], count = 0.0, math.inf, 2
    for level in self.roughness.levels:
        count = arcs.insert(cuts, arcs.insert(cuts, count, level / norm), level / (norm * sine))
    tilt = arcs.QUARTER_TURNS * math.atan2(sine, abs(cosine))
    loss = along = across = 0.0
    for ring in range(lay_rings(rings, count)):
        radius, mass = rings.radii[ring], rings.masses[ring]
        size = _lay_quarter(self, radius, radius * norm, tilt)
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


def _shape(
    distribution: Spherical, dimension: int, teacher: Teacher, loss: LossFunction, unit: float
) -> LogisticLandscape | SquaredLandscape | IntegratedLandscape:
    inputs = profile(distribution, dimension)
    if has_closed_form(loss):
        deficit = 2 * inputs.c0 / math.pi * flipped_share(inputs, teacher, unit)
        if loss == Logistic():
            return LogisticLandscape(inputs.table, inputs.c0, math.log(inputs.c0), deficit)
        pull = 2 * (inputs.c0 / math.pi - deficit)
        return SquaredLandscape(pull, _second_moment(distribution, dimension))
    rough = roughness(teacher, loss, unit)
    rings = with_room(rings_of(distribution, dimension), 2 * rough.levels.size + 2)
    edges = np.empty(2 * arcs.ARC_PANELS + 3 * rough.levels.size + 1)
    nodes = np.empty((3, edges.size * arcs.NODES.size))
    sum_ring = Bound(Integrand(teacher.record, loss.record, unit, nodes).sum_ring, _SUMS)
    return IntegratedLandscape(sum_ring, rough, inputs.c0, rings, edges, nodes)


def landscape(
    distribution: Spherical, dimension: int, teacher: Teacher, loss: LossFunction, unit: float = 1.0
) -> Landscape:
    """Return the landscape of a loss, under a teacher who reads v·x = unit·x1."""
    shape = _shape(distribution, dimension, teacher, loss, unit)
    points = aligned(1, LOSS + POINTS)[0]
    return Landscape(Bound(shape.forces, _AT_POINTS), Bound(shape.loss, _AT_POINTS), points)


def landscape_of(setting: Setting) -> Landscape:
    """Return the landscape of a setting's spherical population."""
    sphere = setting.distribution.population.spherical
    assert sphere is not None
    return landscape(sphere, setting.dimension, setting.teacher, setting.loss_function)


@allocating
def losses_at(landscape: Landscape, u: Array, log_norms: Array) -> Array:
    """Return the loss along flat arrays of u and of ln r."""
    result, points = np.empty(u.size), landscape.points
    for first in range(0, result.size, POINTS):
        count = min(result.size - first, POINTS)
        for i in range(count):
            points[LOG_NORM + i] = log_norm = log_norms[np.uint64(first + i)]
            points[GAP + i] = 1.0 if log_norm == -math.inf else gap_at(u[np.uint64(first + i)])
        landscape.loss(points, count)
        for i in range(count):
            result[np.uint64(first + i)] = points[LOSS + i]
    return result
