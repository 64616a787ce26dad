"""The gradient flow of a linear network on spherical inputs, and its turning point."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiling.elementary import full_exp
from ...compiling.jit import kernel
from ...problem.angles import to_u, u_to_angle
from ...problem.frame import length
from ...problem.setting import Setting
from ...values.rules import Array
from .. import flows
from ..gradients.landscapes import (
    DRAG,
    GAP,
    LOG_NORM,
    POINTS,
    RADIAL,
    TOWARD,
    TURNING,
    Landscape,
    forces_at,
    gap_at,
    has_closed_form,
    landscape_of,
)
from ..gradients.populations import field_seconds, norm_can_rest, norm_can_turn
from ..gradients.profile import profile_of
from ..layers import BLOWN_UP
from ..ode.solver import Solver, System
from ..trajectory import Trajectory, from_polar
from .exact import polar, to_polar

# A turn is not sought beyond this time, nor this far beneath ln r's own scale.
_LATEST, _DEEPEST = 1e290, 40.0
_LONGEST_CLOCK = 1e12
_LANES = 64  # With more, the solver's stages would not fit the first-level cache.
_LOG_BLOWN_UP = math.log(BLOWN_UP)


class Shallow(NamedTuple):
    """Depth 1 in (v·w, change of ln‖w⊥‖), regular at the origin. Then the first ln‖w⊥‖."""

    landscape: Landscape
    decay: float

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives by time."""
        points, n = self.landscape.points, _count_runs(out, 2)
        for i in range(n):  # The C library's logarithm would keep the next loop from vectorising.
            points[LOG_NORM + i] = math.log(abs(y[i]))
        for i in range(n):
            found = polar(y[i], points[LOG_NORM + i], y[2 * n + i] + y[n + i])
            _, points[GAP + i], points[LOG_NORM + i] = found
        self.landscape.forces(points, n)
        for i in range(n):
            out[i] = points[TOWARD + i] - self.decay * y[i]
            out[n + i] = -points[DRAG + i] - self.decay if y[2 * n + i] > -math.inf else 0.0

    def overflow(self, y: Array) -> float:
        """Watch both parts of w."""
        return max(abs(y[0]) / BLOWN_UP - 1.0, y[2] + y[1] - _LOG_BLOWN_UP)


class Deep(NamedTuple):
    """Depth 2 or more in (change of u, ln r), which survive a tiny norm. Then the first u."""

    landscape: Landscape
    decay: float
    depth: int

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives by time."""
        points, n, power = self.landscape.points, _count_runs(out, 2), 1.0 - 2.0 / self.depth
        _find_forces(self.landscape, y, y[2 * n :], n)
        for i in range(n):
            speed = full_exp(power * points[LOG_NORM + i])
            out[i] = speed * points[TURNING + i]
            out[n + i] = self.depth * (speed * points[RADIAL + i] - self.decay)

    def overflow(self, y: Array) -> float:
        """Watch the norm."""
        return y[1] - _LOG_BLOWN_UP


class Orbit(NamedTuple):
    """The flow in (change of u, ln r, t), on a clock that keeps it smooth even near π.

    Then the first u, the u and the ln r at which to stop looking, and a ln r to rise to.
    """

    landscape: Landscape
    depth: int
    pull: float  # c0/π, so that in the paper's setting the clock is u.

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives by that clock."""
        points, n, power = self.landscape.points, _count_runs(out, 3), 2.0 / self.depth - 1.0
        _find_forces(self.landscape, y, y[3 * n :], n)
        for i in range(n):
            out[i] = points[TURNING + i] / self.pull
            out[n + i] = self.depth * points[RADIAL + i] / self.pull
            out[2 * n + i] = full_exp(power * points[LOG_NORM + i]) / self.pull

    def turn(self, y: Array) -> float:
        """Return the radial force, unless it is time to stop."""
        _, _, radial = forces_at(self.landscape, gap_at(y[3] + y[0]), y[1])
        return max(radial / self.pull, _overdue(y))

    def rise(self, y: Array) -> float:
        """Return how far ln r has passed its goal, unless it is time to stop."""
        return max(y[1] - y[6], _overdue(y))


@kernel
def _count_runs(out: Array, unknowns: int) -> int:
    """Count the runs at once, with bounds from which the compiler sees that rows cannot overlap."""
    return max(min(out.size // unknowns, POINTS), 0)


@kernel
def _find_forces(landscape: Landscape, y: Array, first_u: Array, n: int) -> None:
    """Find the forces at states that begin with the change of u and with ln r."""
    points = landscape.points
    for i in range(n):
        points[GAP + i], points[LOG_NORM + i] = gap_at(first_u[i] + y[i]), y[n + i]
    landscape.forces(points, n)


@kernel
def _overdue(y: Array) -> float:
    return max(y[3] + y[0] - y[4], y[5] - y[1], y[2] / _LATEST - 1.0)


def _tolerance(setting: Setting) -> float:
    return 1e-13 if has_closed_form(setting.loss_function) else 1e-10


def _solver(
    setting: Setting, system: System, relative: float, absolute: Array, constants: int
) -> Solver:
    # A quadrature fills the vector lanes itself, and would be wasted on runs that have ended.
    lanes = _LANES if has_closed_form(setting.loss_function) else 1
    seconds = field_seconds(setting)[1]
    return Solver(system, relative, absolute, constants=constants, seconds=seconds, lanes=lanes)


def integrate(setting: Setting, starts: Array, time: Array) -> Trajectory:
    """Integrate the gradient flow from each start, of shape (run, neuron, coordinate)."""
    along, across = starts[:, 0].T
    norms, zeros, relative = length(starts[:, 0]), np.zeros(len(starts)), _tolerance(setting)
    landscape, decay = landscape_of(setting), setting.weight_decay
    absolute = np.full((len(starts), 2), 0.1 * relative)
    system: System
    if setting.depth == 1:
        absolute[:, 0] *= np.minimum(np.where(norms, norms, 1.0), 1 / profile_of(setting).c0)
        system = Shallow(landscape, decay)
        with np.errstate(divide="ignore"):
            firsts = np.column_stack([along, zeros, np.log(np.abs(across))])
    else:
        system = Deep(landscape, decay, setting.depth)
        firsts = np.column_stack([zeros, np.log(norms), to_u(starts[:, 0])])

    def read(states: Array) -> tuple[Array, Array, Array]:
        first, second = np.moveaxis(states, -1, 0)
        if setting.depth == 1:
            u, log_norm = to_polar(first, second + firsts[:, 2:])
        else:
            u, log_norm = first + firsts[:, 2:], second
        return from_polar(u, log_norm, np.copysign(1.0, across)[:, None])

    solver = _solver(setting, system, relative, absolute, constants=1)
    return flows.integrate(setting, flows.Equations(solver, firsts, read), starts, time)[0]


def turning_points(setting: Setting, starts: Array) -> Array:
    """Return rows of the time T at which the norm stops falling, and of the angle and norm there.

    T is inf if the norm falls for ever, toward the origin or to where it rests.
    """
    distinct, copies = np.unique(starts[:, 0], axis=0, return_inverse=True)
    points = np.tile([[0.0], [math.nan], [0.0]], len(distinct))
    away = distinct.any(axis=1)
    points[:, away] = _search(setting, to_u(distinct[away]), length(distinct[away]))
    return points[:, copies]


def _search(setting: Setting, u: Array, norm: Array) -> Array:
    c0, depth, relative = profile_of(setting).c0, setting.depth, 10 * _tolerance(setting)
    opposite, log_norm, zeros = u == -math.inf, np.log(norm), np.zeros(u.size)
    # Once the gap is far below 1/r², only a norm that rests can still be falling.
    last_u = np.where(u < math.inf, np.maximum(u, log_norm + math.log(c0)), 0).clip(0) + 20
    lowest = np.where(opposite, np.minimum(log_norm, -math.log(c0)) - _DEEPEST, -math.inf)
    orbit: Any = Orbit(landscape_of(setting), depth, c0 / math.pi)
    with np.errstate(over="ignore"):
        time_scale = (norm ** (2 / depth - 1) / orbit.pull).clip(1e-290, _LATEST)
    absolute = 0.01 * relative * np.column_stack([zeros + 1, zeros + 1, time_scale])
    stops = last_u + 1e3 * np.isposinf(u), lowest
    firsts = np.column_stack([zeros, log_norm, zeros, u.clip(max=1e3), *stops, zeros])
    solver = _solver(setting, orbit, relative, absolute, constants=4)
    horizon = _LONGEST_CLOCK if norm_can_turn(setting) else 0.0
    solution = solver.search(firsts, horizon, orbit.turn)
    turn, last_log_norm, time = solution.last.T
    points = np.array([time, u_to_angle(u + turn), np.where(time > 0, np.exp(last_log_norm), norm)])
    never = ~solution.found | (firsts[:, 3] + turn > firsts[:, 4] - 1e-6) | (time > _LATEST / 2)
    if norm_can_rest(setting):
        # A norm that only comes to rest seems to turn, by the solver's errors. See that it rises.
        firsts[:, :3], firsts[:, 6] = solution.last, last_log_norm + 2e3 * relative
        later = solver.search(firsts, horizon, orbit.rise).last[:, 1]
        never |= (time > 0) & (later < last_log_norm + 1e3 * relative)
    points[:, never] = [[math.inf], [math.nan], [math.nan]]
    # Straight at the origin, which only a single layer passes.
    arrived = last_log_norm < lowest + 1e-6
    points[1:, arrived] = [[math.nan if depth == 1 else math.pi], [0.0]]
    points[0, arrived] = time[arrived] if depth == 1 else math.inf
    return np.where(solution.solved, points, math.nan)
