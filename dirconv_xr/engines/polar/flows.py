"""The gradient flow of a linear network on spherical inputs, and its turning point."""

import functools
import math

import numpy as np
from scipy.integrate import quad

from ...core.angles import to_u, u_to_angle
from ...core.frame import length
from ...core.rules import Array
from ...problem.setting import Setting
from ..gradients.profile import Profile, profile_of
from ..ode import System
from ..track import Track
from . import exact

_RELATIVE, _ABSOLUTE = 1e-13, 1e-14


def integrate(setting: Setting, start: Array, time: Array) -> Track:
    """Integrate the gradient flow."""
    profile, (along, across) = profile_of(setting), start[0]
    norm, shared = math.hypot(along, across), (profile.table, profile.c0, setting.weight_decay)
    times, first_u = setting.flow_time(np.append(time, setting.end)), float(to_u(start[0]))
    if setting.depth == 1:
        absolute = _ABSOLUTE * np.array([min(norm or 1.0, 1 / profile.c0), 1.0])
        log_across = math.log(abs(across)) if across else -math.inf
        system = System(exact.shallow_velocity, (*shared, log_across), _RELATIVE, absolute)
        y = system.solve(np.array([along, 0.0]), times)
        u, log_norm = exact.to_polar(y[:-1, 0].copy(), log_across + y[:-1, 1])
    else:
        deep = (*shared, first_u, setting.depth)
        system = System(exact.deep_velocity, deep, _RELATIVE, _ABSOLUTE)
        y = system.solve(np.array([0.0, math.log(norm)]), times)
        u, log_norm = first_u + y[:-1, 0], y[:-1, 1]
    diverged, side = bool(np.isnan(y[-1]).any()), math.copysign(1.0, across)
    # This flow only ever turns toward the target.
    return Track.from_polar(u, log_norm, side, start=start, diverged=diverged, best_u=u[None])


def turning_point(setting: Setting, start: Array) -> tuple[float, float, float]:
    """Return the time T at which the flow's norm stops falling, and its angle and norm there."""
    u, norm = float(to_u(start[0])), float(length(start[0]))
    return _turning_point(profile_of(setting), setting.depth, u, norm)


@functools.lru_cache(maxsize=4096)
def _turning_point(
    profile: Profile, depth: int, u: float, norm: float
) -> tuple[float, float, float]:
    pull = profile.c0 / math.pi
    if norm == 0:
        return 0.0, math.nan, 0.0
    if u == -math.inf:  # Straight at the origin, which only a single layer passes.
        if depth > 1:
            return math.inf, math.pi, 0.0
        return quad(lambda r: 1 / (2 * pull - profile.growth(r)), 0, norm)[0], math.nan, 0.0
    # The norm falls until the turn, so g only rises: the turn comes before this u.
    latest = 0.5 * math.log(2 * pull / float(profile.growth(norm)) - 1)
    if u >= latest:
        return 0.0, float(u_to_angle(np.array(u))), norm
    arguments = (profile.table, profile.c0, u, depth)
    absolute = _ABSOLUTE * np.array([1.0, norm ** (2 / depth - 1) / pull])
    system = System(exact.orbit_velocity, arguments, 1e-12, absolute)

    def growth(y: Array, turn: float) -> float:
        return exact.orbit_velocity(y, turn, *arguments)[0]

    grid = np.linspace(0, latest - u + 0.1, 24)
    path = system.solve(np.array([math.log(norm), 0.0]), grid)
    turned = [growth(y, point) >= 0 for y, point in zip(path, grid, strict=True)]
    if not any(turned):  # The time has overflowed.
        return math.inf, math.nan, math.nan
    last = max(turned.index(True) - 1, 0)
    turn, (log_norm, time) = system.root(growth, path[last], grid[last], grid[last + 1])
    return float(time), float(u_to_angle(np.array(u + turn))), math.exp(log_norm)
