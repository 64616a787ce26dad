"""The loss of a linear network on spherical inputs, and its gradient, by the norm and the angle."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numba.types import UniTuple, float64, int64

from ...core.binding import Bound
from ...core.jit import inline, kernel, lean, summing
from ...core.laws import Law
from ...core.rules import Array
from ...problem.distributions import Spherical
from ...problem.losses import Logistic, LossFunction, Squared
from ...problem.setting import Setting
from ...problem.teachers import Teacher, flip_probability
from . import arcs
from .flips import flipped_share
from .interpolants import LOSS, growth_and_drag, lookup
from .networks import expected
from .profile import profile
from .rings import LaidRings, lay_rings, negligible, rings_of, with_room
from .shapes import Roughness, roughness

# The drag is an even function of the angle, so this near the target's line it has its limit to
# ten digits. Any nearer, rounding would cost more.
_LEAST_TILT = 1e-5
OVERFLOW = 1e290

Forces = tuple[float, float, float, float]
Sums = tuple[float, float, float]
_FORCES, _LOSS = UniTuple(float64, 4)(float64, float64), float64(float64, float64)
_SUMS = UniTuple(float64, 3)(int64, float64, float64, float64)


class Landscape(NamedTuple):
    """The loss and its gradient, as functions of the gap 1 - cos θ and of ln r.

    ``forces`` describes f = -∇L twice over, each part in a form where nothing cancels. First come
    v·f and the drag k, where f⊥ = -k w⊥. Then the turning force, which is the part of f that
    lowers θ over sin θ, and the radial force w·f/r.
    """

    forces: Bound
    loss: Bound


class LogisticLandscape(NamedTuple):
    """The logistic loss, where f = m v - (c0/π - g(r)) w/r."""

    table: Array
    c0: float
    log_c0: float
    deficit: float  # c0/π - m.

    def forces(self, gap: float, log_norm: float) -> Forces:
        """Look up g(r)."""
        excess, drag = growth_and_drag(self.table, self.c0, log_norm + self.log_c0, self.deficit)
        moment = self.c0 / math.pi - self.deficit
        return moment * gap + excess * (1.0 - gap), drag, moment, excess - moment * gap

    def loss(self, gap: float, log_norm: float) -> float:
        """Return the loss of a perfect direction on clean labels, and what each fault adds."""
        aligned = lookup(self.table, LOSS, log_norm + self.log_c0)
        return aligned + math.exp(log_norm) * (self.c0 / math.pi * gap + self.deficit * (1.0 - gap))


class SquaredLandscape(NamedTuple):
    """The squared loss, where f = 2m v - c2 w."""

    pull: float  # 2m.
    c2: float

    def forces(self, gap: float, log_norm: float) -> Forces:
        """Use the closed form."""
        cosine, shrink = 1.0 - gap, self.c2 * math.exp(log_norm)
        return self.pull - shrink * cosine, self.c2, self.pull, self.pull * cosine - shrink

    def loss(self, gap: float, log_norm: float) -> float:
        """Use the closed form."""
        norm = math.exp(log_norm)
        return 0.5 + norm * (0.5 * self.c2 * norm - self.pull * (1.0 - gap))


class IntegratedLandscape(NamedTuple):
    """Any loss, by quadrature in polar coordinates that is split at the loss's kinks."""

    sum_ring: Bound
    roughness: Roughness
    c0: float
    rings: LaidRings
    edges: Array
    nodes: Array

    def forces(self, gap: float, log_norm: float) -> Forces:
        """Integrate, at an angle no smaller than rounding allows."""
        norm, cosine, sine = math.exp(log_norm), 1.0 - gap, math.sqrt(max(gap * (2.0 - gap), 0.0))
        sharpness = min(max(norm * self.c0 * self.roughness.of_loss, 1.0), 1e15)
        tilt = max(sine, _LEAST_TILT / sharpness)
        _, along, across = _integrate(self, norm, cosine, tilt)
        brake = -across / tilt
        drag = brake / norm if norm > 1e-300 else 0.0
        return along, drag, along + brake * cosine, along * cosine - brake * sine * sine

    def loss(self, gap: float, log_norm: float) -> float:
        """Integrate."""
        sine = math.sqrt(max(gap * (2.0 - gap), 0.0))
        return _integrate(self, math.exp(log_norm), 1.0 - gap, sine)[0]


@inline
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


@lean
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
    return Landscape(Bound(shape.forces, _FORCES), Bound(shape.loss, _LOSS))


def landscape_of(setting: Setting) -> Landscape:
    """Return the landscape of a setting's spherical population."""
    sphere = setting.distribution.population.spherical
    assert sphere is not None
    return landscape(sphere, setting.dimension, setting.teacher, setting.loss_function)


@kernel
def losses_at(landscape: Landscape, u: Array, norms: Array) -> Array:
    """Return the loss along flat arrays of u and of r."""
    result = np.empty(u.size)
    for i in range(result.size):
        gap = 2.0 / (1.0 + math.exp(2.0 * u[i])) if norms[i] != 0.0 else 1.0
        result[i] = landscape.loss(gap, math.log(norms[i]))
    return result
