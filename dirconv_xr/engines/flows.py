"""The flow driver: solve a flow's equations, and watch its direction between the records.

Each engine writes the equations in coordinates of its own.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiling.jit import allocating
from ..problem.angles import UNDERFLOWING, to_u
from ..problem.frame import UNTURNED, Frame, length
from ..problem.setting import Setting
from ..values.rules import Array
from .gradients.fields import norm_of
from .gradients.sliding import slides
from .ode.solver import Solver
from .ode.stepping import Solution
from .sides import RESOLUTION, has_sides
from .trajectory import Trajectory

_SLIDING_RESOLUTION = 1e-5
_POINTS = 1025


def resolution(setting: Setting) -> float:
    """Return the angle beneath which the solver's errors may decide what a flow does."""
    return _SLIDING_RESOLUTION if slides(setting) else RESOLUTION


def tolerance(setting: Setting) -> float:
    """Return the relative error allowed in one step."""
    return 1e-4 * resolution(setting)


class Checkpoints(NamedTuple):
    """The flow times at which the solution is evaluated."""

    times: Array
    records: NDArray[np.intp]  # The indices of those recorded.
    watched: NDArray[np.intp]  # Of those at which crossings and the best direction are sought.


@functools.lru_cache(maxsize=16)
def _grid(end: float, recorded_bytes: bytes) -> Checkpoints:
    recorded, early = np.frombuffer(recorded_bytes), np.geomspace(1e-9 * min(end, 1), end, _POINTS)
    watched = np.union1d(np.linspace(0, end, _POINTS), early)
    times = np.union1d(recorded, watched)
    return Checkpoints(times, np.searchsorted(times, recorded), np.searchsorted(times, watched))


def grid(setting: Setting, time: Array) -> Checkpoints:
    """Add to the records some times that do not depend on them, spread both evenly and by ratio."""
    end = min(float(setting.flow_time(setting.end)), 1e300)
    return _grid(end, np.asarray(setting.flow_time(time), float).tobytes())


@allocating
def _best_cotangents(path: Array) -> Array:
    best = np.empty((path.shape[1], len(path)))
    for neuron in range(len(best)):
        so_far = -math.inf
        for n in range(len(path)):
            along, across = (1 - 2 * neuron) * path[n, neuron, 0], norm_of(path[n, neuron, 1:])
            if abs(along) + across >= UNDERFLOWING and along / across > so_far:
                so_far = along / across
            best[neuron, n] = so_far
    return best


def _best_so_far(path: Array, records: NDArray[np.intp]) -> Array:
    """Return the largest u toward each neuron's goal up to each record, along (neuron, record).

    The path has the axes (time, neuron, coordinate), and any lengths.
    """
    return np.arcsinh(_best_cotangents(np.ascontiguousarray(path))[:, records])


@allocating
def _before_crossing(path: Array, neuron: int, smallest_angle: float) -> int:
    """Return the index just before a neuron first crosses clearly to the other side; else -1.

    Beneath the smallest angle the sign may flicker, so this is the last change before it clears.
    """
    side, before = 0.0, -1
    for n in range(len(path)):
        across = path[n, neuron, 1]
        clear = abs(across) > smallest_angle * norm_of(path[n])
        if clear and not side:
            side = math.copysign(1.0, across)
        if side * across > 0.0:
            before = n
        elif clear:
            return before
    return -1


class Equations(NamedTuple):
    """The ODEs of some runs, and how to read their states along (run, time, unknown)."""

    solver: Solver
    y0: Array
    read: Callable[[Array], tuple[Array, Array, Array]]  # Gives u, the norm and the weights.
    # Gives any multiples of the weights, along (run, time, neuron, coordinate). None for a flow
    # that only ever turns toward the target, and so need not be watched.
    directions: Callable[[Array], Array] | None = None
    log_clock: bool = False  # Whether the equations are by s = ln(1 + t).
    to_target: Frame = UNTURNED  # From the axes of the unknowns.
    solve: Callable[[Array, Array], Solution] | None = None  # In place of the solver's own.


def describe(directions: Array, scales: Any = 1.0) -> tuple[Array, Array, Array]:
    """Return u, the norm and the weights, from two factors along (run, time, neuron, ...)."""
    weights = (directions * scales).swapaxes(1, 2)
    return to_u(directions).swapaxes(1, 2), length(weights), weights


class _Side(NamedTuple):
    """A side of the target's line, for the neuron whose two coordinates begin at ``entry``."""

    entry: int
    normal: Array

    def reached(self, y: Array) -> float:
        return self.normal[0] * y[self.entry] + self.normal[1] * y[self.entry + 1]


def _crossing_time(
    equations: Equations, run: int, clock: Array, states: Array, path: Array, angle: float
) -> float:
    """Refine the first crossing that a run's path shows at the watched times."""
    absolute = np.broadcast_to(equations.solver.absolute, equations.y0.shape)[run]
    solver, earliest = equations.solver._replace(absolute=absolute), math.inf
    for neuron in range(path.shape[1]):
        if (before := _before_crossing(path, neuron, angle)) >= 0:
            span, side = clock[before + 1] - clock[before], np.sign(path[before, neuron, 1])
            other = _Side(2 * neuron, equations.to_target.leave(np.array([0.0, -side])))
            found = solver.search(states[before, None], span, other.reached).last_time[0]
            earliest = min(earliest, clock[before] + min(found, span))
    return math.expm1(earliest) if equations.log_clock else earliest


def integrate(
    setting: Setting, equations: Equations, starts: Array, time: Array
) -> tuple[Trajectory, Array]:
    """Return the trajectories from these weight vectors, and the states at the records."""
    if equations.directions is None:
        # The end tells whether the run is ok, even if it is not recorded.
        solution = equations.solver.solve(
            equations.y0, setting.flow_time(np.append(time, setting.end))
        )
        u, norm, weights = equations.read(recorded := solution.states[:, :-1])
        watch: dict[str, Any] = {"best_u": u}
    else:
        times, records, watched = grid(setting, time)
        clock = np.log1p(times) if equations.log_clock else times
        solution = (equations.solve or equations.solver.solve)(equations.y0, clock)
        angle = resolution(setting)
        u, norm, weights = equations.read(recorded := solution.states[:, records])
        paths, crossings = equations.directions(solution.states), np.full(len(starts), math.nan)
        for run in range(len(starts) if has_sides(setting) else 0):
            seen = clock[watched], solution.states[run, watched], paths[run, watched]
            crossings[run] = _crossing_time(equations, run, *seen, angle)
        watch = {
            "resolution": np.full(len(starts), angle),
            "best_u": np.array([_best_so_far(path, records) for path in paths]),
            "crossing_time": np.where(solution.unfinished & np.isinf(crossings), np.nan, crossings),
        }
    ends: dict[str, Any] = {"diverged": solution.found, "unsolved": solution.unfinished}
    return Trajectory(u, norm, weights, start=starts, **ends, **watch), recorded
