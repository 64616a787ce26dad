"""Linear networks on spherical inputs, whose whole state is a norm and an angle."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy.integrate import quad

from ...core.interrupt import interruptible
from ...core.jit import PADDING, aligned
from ...core.rules import Array
from ...problem.distributions import Spherical
from ...problem.schedules import Schedule
from ...problem.setting import Setting
from .. import sampling
from ..batches import batch_streams, draw_stretch
from ..gradients.profile import Profile, profile
from ..ode import System
from ..track import Track, to_u, u_to_angle
from . import exact, sgd

_RELATIVE, _ABSOLUTE = 1e-13, 1e-14
_TILE = 1024
_SAMPLES_PER_SLICE = 2**19
_MOST_STEPS_PER_SLICE = 2**16


def law_of(setting: Setting) -> Profile:
    """Return the profile of a setting's spherical population."""
    assert isinstance(setting.distribution.population, Spherical)
    return profile(setting.distribution.population, setting.dimension)


def _log(value: Array | float) -> Array:
    with np.errstate(divide="ignore"):
        return np.log(np.abs(value))


def flow(setting: Setting, start: Array, time: Array) -> Track:
    """Integrate the gradient flow."""
    law, (along, across) = law_of(setting), start[0]
    norm, shared = math.hypot(along, across), (law.table, law.c0, setting.weight_decay)
    times = setting.flow_time(np.append(time, setting.end))
    if setting.depth == 1:
        absolute = _ABSOLUTE * np.array([min(norm or 1.0, 1 / law.c0), 1.0])
        arguments = (*shared, float(_log(across)))
        system = System(exact.shallow_velocity, arguments, _RELATIVE, absolute)
        y = system.solve(np.array([along, 0.0]), times)
        u, log_norm = exact.polar(y[:-1, 0].copy(), _log(across) + y[:-1, 1])
    else:
        first_u = float(to_u(start[0]))
        deep = (*shared, first_u, setting.depth)
        system = System(exact.deep_velocity, deep, _RELATIVE, _ABSOLUTE)
        y = system.solve(np.array([0.0, math.log(norm)]), times)
        u, log_norm = first_u + y[:-1, 0], y[:-1, 1]
    diverged = bool(np.isnan(y[-1]).any())
    return Track.from_polar(u, log_norm, math.copysign(1.0, across), diverged, None)


def _layers(setting: Setting, start: Array) -> tuple[float, float, float]:
    """Split the end-to-end start into a and the two coordinates of b."""
    outer = math.hypot(*start[0]) ** (1 / setting.depth) if setting.depth > 1 else 1.0
    along, across = start[0] / outer ** (setting.depth - 1)
    return outer, along, across


def _records(state: Array, time: Array) -> Array:
    records = np.full((*state.shape[:-1], time.size, state.shape[-1]), np.nan)
    records[..., time == 0, :] = state[..., None, :]
    return records


def _track(depth: int, records: Sequence[Array], diverged: bool) -> Track:
    outer, along, log_across, side, slack = records
    u, log_inner = exact.polar(np.array(along), np.array(log_across))
    if depth == 1:
        return Track.from_polar(u, log_inner, side, diverged, slack)
    sign = np.sign(outer) ** (depth - 1)
    u = np.where(outer == 0, np.nan, u) * sign
    return Track.from_polar(u, log_inner + (depth - 1) * _log(outer), side * sign, diverged, None)


def descend(setting: Setting, start: Array, time: Array) -> Track:
    """Run GD."""
    assert setting.schedule is not None
    law, (outer, along, across) = law_of(setting), _layers(setting, start)
    state = np.array([outer, along, _log(across), math.copysign(1.0, across), math.inf])
    records, steps = _records(state, time), time.astype(np.int64)
    parameters = (law.table, law.c0, setting.depth, setting.weight_decay)
    for first, rates in interruptible(setting.schedule.slices(0, int(setting.end))):
        exact.descend(state, *parameters, first, rates, steps, records)
    return _track(setting.depth, list(records.T), math.isnan(state[exact.OUTER]))


def descend_together(
    settings: Sequence[Setting], starts: Sequence[Array], seed: int, time: Array
) -> list[Track]:
    """Run SGD for settings that share their batches."""
    shared = settings[0]
    schedules: dict[Schedule | None, int] = {}
    distribution, size = shared.distribution, shared.batch_size
    assert isinstance(distribution, Spherical)
    assert size is not None
    state = np.array([[*_layers(*run), math.inf] for run in zip(settings, starts, strict=True)])
    runs = sgd.Runs(
        state,
        np.array([setting.depth for setting in settings]),
        np.array([setting.weight_decay for setting in settings]),
        np.array([schedules.setdefault(s.schedule, len(schedules)) for s in settings]),
        time.astype(np.int64),
        _records(state, time),
    )
    lanes, rng = batch_streams(shared, seed)
    gaussian, dimension = distribution.gaussian_core, shared.dimension
    source = functools.partial(sgd.Source, lanes, gaussian, dimension, size, law_of(shared).c0)
    work = aligned(sgd.WORK_ROWS, sampling.whole_lanes(max(_TILE // size, 1) * size) + PADDING)
    end, per_slice = int(shared.end), min(-(-_SAMPLES_PER_SLICE // size), _MOST_STEPS_PER_SLICE)
    for first in interruptible(range(0, end, per_slice)):
        steps = np.arange(first, min(first + per_slice, end))
        rates = np.array([schedule.rates(steps) for schedule in schedules if schedule])
        scale, stretch = draw_stretch(distribution, dimension, rng, steps.size * size)
        chi_square = np.empty(0)
        if gaussian and dimension > 2:
            chi_square = rng.chisquare(dimension - 2, steps.size)
        sgd.descend(source(scale, stretch, chi_square), runs, first, rates, work)
    tracks = []
    for setting, final, records in zip(settings, state, runs.records, strict=True):
        outer, along, across, slack = records.T
        columns = [outer, along, _log(across), np.copysign(1.0, across), slack]
        tracks.append(_track(setting.depth, columns, math.isnan(final[sgd.OUTER])))
    return tracks


@functools.lru_cache(maxsize=4096)
def turning(law: Profile, depth: int, u: float, norm: float) -> tuple[float, float, float]:
    """Return the time T at which the flow's norm stops falling, and its angle and norm there."""
    pull = law.c0 / math.pi
    if norm == 0:
        return 0.0, math.nan, 0.0
    if u == -math.inf:  # Straight at the origin, which only a single layer passes.
        if depth > 1:
            return math.inf, math.pi, 0.0
        return quad(lambda r: 1 / (2 * pull - law.growth(r)), 0, norm)[0], math.nan, 0.0
    # The norm falls until the turn, so g only rises: the turn comes before this u.
    latest = 0.5 * math.log(2 * pull / float(law.growth(norm)) - 1)
    if u >= latest:
        return 0.0, float(u_to_angle(np.array(u))), norm
    arguments = (law.table, law.c0, u, depth)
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
