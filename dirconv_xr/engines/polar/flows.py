"""The gradient flow of a linear network on spherical inputs, as an ODE in two unknowns.

Each system's state is its unknowns followed by constants of the run. The solver integrates several
runs at once: entry i of run k of n is ``y[i * n + k]``. The turning point is where the norm stops
falling and begins to grow.
"""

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
from ..gradients.populations import field_seconds, norm_can_rest, norm_can_turn
from ..gradients.profile import profile_of
from ..gradients.risk import (
    GAP,
    LOG_NORM,
    POINTS,
    RADIAL,
    SHRINKAGE,
    TOWARD,
    TURNING,
    Risk,
    forces_at,
    gap_at,
    has_closed_form,
    risk_of,
)
from ..layers import BLOWN_UP
from ..ode.solver import Solver, System
from ..trajectory import PolarTrajectory, Trajectory
from .exact import polar, to_polar

# The search for a turn ends at this time, or once ln r has fallen this far below its start and
# below -ln c0.
_LATEST, _DEEPEST = 1e290, 40.0
_LONGEST_CLOCK = 1e12
_LANES = 64  # With more, the solver's stages would not fit the first-level cache.
_LOG_BLOWN_UP = math.log(BLOWN_UP)


class Shallow(NamedTuple):
    """The flow at depth 1, in coordinates that stay regular at the origin.

    The unknowns are v·w and the change in ln‖w⊥‖ since the start. The constant is the initial
    ln‖w⊥‖, which is -inf for a start on the target's line.
    """

    risk: Risk
    decay: float

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives by time."""
        points, n = self.risk.points, _count_runs(out, 2)
        for i in range(n):  # The C library's logarithm would keep the next loop from vectorising.
            points[LOG_NORM + i] = math.log(abs(y[i]))
        for i in range(n):
            found = polar(y[i], points[LOG_NORM + i], y[2 * n + i] + y[n + i])
            _, points[GAP + i], points[LOG_NORM + i] = found
        self.risk.forces(points, n)
        for i in range(n):
            out[i] = points[TOWARD + i] - self.decay * y[i]
            out[n + i] = -points[SHRINKAGE + i] - self.decay if y[2 * n + i] > -math.inf else 0.0

    def overflow(self, y: Array) -> float:
        """Return a number that reaches 0 when v·w or ‖w⊥‖ blows up."""
        return max(abs(y[0]) / BLOWN_UP - 1.0, y[2] + y[1] - _LOG_BLOWN_UP)


class Deep(NamedTuple):
    """The flow at depth 2 or more, in coordinates that keep their accuracy at a tiny norm.

    The unknowns are the change in u since the start, and ln r. The constant is the initial u.
    """

    risk: Risk
    decay: float
    depth: int

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives by time."""
        points, n, power = self.risk.points, _count_runs(out, 2), 1.0 - 2.0 / self.depth
        _find_forces(self.risk, y, y[2 * n :], n)
        for i in range(n):
            speed = full_exp(power * points[LOG_NORM + i])
            out[i] = speed * points[TURNING + i]
            out[n + i] = self.depth * (speed * points[RADIAL + i] - self.decay)

    def overflow(self, y: Array) -> float:
        """Return a number that reaches 0 when the norm blows up."""
        return y[1] - _LOG_BLOWN_UP


class TurningSearch(NamedTuple):
    """The flow with time reparametrised, for finding the turning point.

    From a start near θ = π the norm gets tiny and t spans many decades. So the independent variable
    is s, with ds/dt = (c0/π)·r^(1-2/N), in which the path is smooth. The unknowns are the change in
    u, ln r and t. The constants are the initial u, the largest u and the least ln r to search, and
    the ln r that `rise` waits for.
    """

    risk: Risk
    depth: int
    clock_speed: float  # c0/π, so that in the paper's setting s is the change in u.

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives by s."""
        points, n, power = self.risk.points, _count_runs(out, 3), 2.0 / self.depth - 1.0
        _find_forces(self.risk, y, y[3 * n :], n)
        for i in range(n):
            out[i] = points[TURNING + i] / self.clock_speed
            out[n + i] = self.depth * points[RADIAL + i] / self.clock_speed
            out[2 * n + i] = full_exp(power * points[LOG_NORM + i]) / self.clock_speed

    def turn(self, y: Array) -> float:
        """Return a number that reaches 0 when the norm stops falling, or the search ends."""
        _, _, radial = forces_at(self.risk, gap_at(y[3] + y[0]), y[1])
        return max(radial / self.clock_speed, _out_of_range(y))

    def rise(self, y: Array) -> float:
        """Return a number that reaches 0 when ln r rises to its goal, or the search ends."""
        return max(y[1] - y[6], _out_of_range(y))


@kernel
def _count_runs(out: Array, unknowns: int) -> int:
    """Count the runs in a state. The bounds show the compiler that rows cannot overlap."""
    return max(min(out.size // unknowns, POINTS), 0)


@kernel
def _find_forces(risk: Risk, y: Array, first_u: Array, n: int) -> None:
    """Evaluate the negative gradient at states of (change in u, ln r), into ``risk.points``."""
    points = risk.points
    for i in range(n):
        points[GAP + i], points[LOG_NORM + i] = gap_at(first_u[i] + y[i]), y[n + i]
    risk.forces(points, n)


@kernel
def _out_of_range(y: Array) -> float:
    """Return a number that reaches 0 when u, ln r or t passes the search's limit."""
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
    risk, decay = risk_of(setting), setting.weight_decay
    absolute = np.full((len(starts), 2), 0.1 * relative)
    system: System
    if setting.depth == 1:
        absolute[:, 0] *= np.minimum(np.where(norms, norms, 1.0), 1 / profile_of(setting).c0)
        system = Shallow(risk, decay)
        with np.errstate(divide="ignore"):
            y0 = np.column_stack([along, zeros, np.log(np.abs(across))])
    else:
        system = Deep(risk, decay, setting.depth)
        y0 = np.column_stack([zeros, np.log(norms), to_u(starts[:, 0])])

    def read(states: Array) -> tuple[Array, Array, Array]:
        first, second = np.moveaxis(states, -1, 0)
        if setting.depth == 1:
            u, log_norm = to_polar(first, second + y0[:, 2:])
        else:
            u, log_norm = first + y0[:, 2:], second
        return u[:, None], log_norm[:, None], np.copysign(1.0, across)[:, None, None]

    solver = _solver(setting, system, relative, absolute, constants=1)
    found, _ = flows.integrate(setting, flows.Equations(solver, y0, read), starts, time)
    return PolarTrajectory(**vars(found))


def turning_points(setting: Setting, starts: Array) -> Array:
    """Return rows of the time T at which the norm stops falling, and of the angle and norm there.

    T is inf if the norm falls for ever, toward the origin or to where it rests.
    """
    distinct, copies = np.unique(starts[:, 0], axis=0, return_inverse=True)
    points = np.tile([[0.0], [math.nan], [0.0]], len(distinct))
    away = distinct.any(axis=1)
    points[:, away] = _find_turns(setting, to_u(distinct[away]), length(distinct[away]))
    return points[:, copies]


def _find_turns(setting: Setting, u: Array, norm: Array) -> Array:
    """Return rows of T, the angle and the norm, for starts away from the origin."""
    c0, depth, relative = profile_of(setting).c0, setting.depth, 10 * _tolerance(setting)
    opposite, log_norm, zeros = u == -math.inf, np.log(norm), np.zeros(u.size)
    # Once the gap is far below 1/r², only a norm that rests can still be falling.
    last_u = np.where(u < math.inf, np.maximum(u, log_norm + math.log(c0)), 0).clip(0) + 20
    lowest = np.where(opposite, np.minimum(log_norm, -math.log(c0)) - _DEEPEST, -math.inf)
    search: Any = TurningSearch(risk_of(setting), depth, c0 / math.pi)
    with np.errstate(over="ignore"):
        time_scale = (norm ** (2 / depth - 1) / search.clock_speed).clip(1e-290, _LATEST)
    absolute = 0.01 * relative * np.column_stack([zeros + 1, zeros + 1, time_scale])
    stops = last_u + 1e3 * np.isposinf(u), lowest
    y0 = np.column_stack([zeros, log_norm, zeros, u.clip(max=1e3), *stops, zeros])
    solver = _solver(setting, search, relative, absolute, constants=4)
    horizon = _LONGEST_CLOCK if norm_can_turn(setting) else 0.0
    solution = solver.search(y0, horizon, search.turn)
    turn, last_log_norm, time = solution.last.T
    points = np.array([time, u_to_angle(u + turn), np.where(time > 0, np.exp(last_log_norm), norm)])
    never = ~solution.found | (y0[:, 3] + turn > y0[:, 4] - 1e-6) | (time > _LATEST / 2)
    if norm_can_rest(setting):
        # A norm that only comes to rest seems to turn, by the solver's errors. See that it rises.
        y0[:, :3], y0[:, 6] = solution.last, last_log_norm + 2e3 * relative
        later = solver.search(y0, horizon, search.rise).last[:, 1]
        never |= (time > 0) & (later < last_log_norm + 1e3 * relative)
    points[:, never] = [[math.inf], [math.nan], [math.nan]]
    # A start opposite the target heads straight for the origin, which only depth 1 passes through.
    arrived = last_log_norm < lowest + 1e-6
    points[1:, arrived] = [[math.nan if depth == 1 else math.pi], [0.0]]
    points[0, arrived] = time[arrived] if depth == 1 else math.inf
    return np.where(solution.solved, points, math.nan)
