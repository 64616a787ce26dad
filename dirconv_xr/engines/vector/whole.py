"""Runs that carry whole weight vectors: two neurons, and inputs that are not spherical."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from ...core.frame import length
from ...core.interrupt import interruptible
from ...core.rules import Array
from ...problem.methods import Flow
from ...problem.setting import Setting
from ..batches import sample_slices
from ..gradients import fields
from ..gradients.networks import NETWORKS, workspace
from ..gradients.populations import mean_radius, training_field
from ..ode import System
from ..track import Track, to_u, u_to_angle
from . import motion

RESOLUTION = 1e-8
_SLIDING_RESOLUTION = 1e-5
_STEPS_PER_SLICE = 256
_TURNING_HORIZON = 1e12


def resolution(setting: Setting) -> float:
    """Return the angle beneath which the solver's errors may decide what a run does."""
    finite = np.isfinite(setting.distribution.sample_size)
    rounded = finite and setting.continuous and NETWORKS[setting.activation, True].rounded
    return _SLIDING_RESOLUTION if rounded else RESOLUTION


def _system(setting: Setting, field: fields.Field, start: Array) -> tuple[System, Array]:
    """Return the flow's equation and its first state."""
    norm = float(length(start.ravel()))
    relative = 1e-4 * resolution(setting)
    if setting.depth == 1:
        arguments = (field, setting.neurons, setting.weight_decay)
        absolute = 0.1 * relative * min(norm or 1.0, 1.0)
        system = System(motion.shallow_velocity, arguments, relative, absolute, one_scale=True)
        return system, start.ravel()
    arguments = (field, setting.depth, setting.weight_decay)
    system = System(motion.deep_velocity, arguments, relative, 0.1 * relative, one_scale=True)
    return system, np.append(start[0] / norm, math.log(norm))


def _weights(setting: Setting, states: Array) -> Array:
    """Turn the flow's states into weights of shape (time, neuron, coordinate)."""
    if setting.depth > 1:
        directions = states[:, :-1] / length(states[:, :-1])[:, None]
        states = directions * np.exp(states[:, -1:])
    return states.reshape(len(states), setting.neurons, -1)


def clear_sides(path: Array, smallest_angle: float) -> Array:
    """Return, along (time, neuron), the side of the target in the plane: ±1, or 0 if too close."""
    across = path[..., 1]
    scale = length(path.reshape(len(path), -1))[:, None]
    return np.where(np.abs(across) > smallest_angle * scale, np.sign(across), 0.0)


def first_switch(sides: Array) -> int | None:
    """Return the first index at which a neuron is clearly on the side that it did not begin on."""
    clear = np.flatnonzero(sides)
    switched = clear[sides[clear] != sides[clear[:1]]] if clear.size else clear
    return int(switched[0]) if switched.size else None


def _crossing_time(setting: Setting, system: System, times: Array, states: Array) -> float:
    path, earliest = _weights(setting, states), math.inf
    for neuron, sides in enumerate(clear_sides(path, resolution(setting)).T):
        if (after := first_switch(sides)) is not None:
            # Beneath the resolution the sign may flicker, so take the last change before it clears.
            beyond = sides[after] * path[:after, neuron, 1]
            before, index = np.flatnonzero(beyond < 0)[-1], 2 * neuron + 1

            def event(y: Array, t: float, sign: float = sides[after], index: int = index) -> float:
                return sign * y[index]

            time, _ = system.root(event, states[before], times[before], times[before + 1])
            earliest = min(earliest, time)
    return earliest


def _has_sides(setting: Setting) -> bool:
    return setting.neurons == 2 and setting.planar


def flow(setting: Setting, start: Array, seed: int | None, time: Array) -> Track:
    """Integrate the gradient flow."""
    system, first = _system(setting, training_field(setting, seed), start)
    recorded, end = setting.flow_time(time), min(float(setting.flow_time(setting.end)), 1e300)
    # Crossings are sought on a grid of their own, so that they do not depend on what is recorded.
    watched = np.array([end])
    if _has_sides(setting):
        watched = np.union1d(np.linspace(0, end, 1025), np.geomspace(1e-9 * min(end, 1), end, 1025))
    times = np.union1d(recorded, watched)
    states = system.solve(first, times)
    path = _weights(setting, states[np.searchsorted(times, recorded)])
    crossing = math.nan
    if _has_sides(setting):
        crossing = _crossing_time(setting, system, watched, states[np.searchsorted(times, watched)])
    return Track.from_weights(path, bool(np.isnan(states).any()), crossing_time=crossing)


def _begin(setting: Setting, start: Array, time: Array, c0: float) -> motion.Descent:
    outer = float(length(start[0])) ** (1 / setting.depth) if setting.depth > 1 else 1.0
    sides = clear_sides(start[None], RESOLUTION)[0]
    weight_records = np.full((time.size, *start.shape), np.nan)
    weight_records[time == 0] = start
    return motion.Descent(
        setting.depth,
        setting.weight_decay,
        c0,
        RESOLUTION,
        inner=start / outer ** (setting.depth - 1),
        weights=start.copy(),
        force=np.zeros(start.shape),
        scalars=np.array([outer, math.inf, math.inf, *sides]),
        recorded=time.astype(np.int64),
        weight_records=weight_records,
        slack_records=np.where(time == 0, math.inf, math.nan),
    )


def _finish(setting: Setting, run: motion.Descent) -> Track:
    crossing = run.scalars[motion.CROSSING] if _has_sides(setting) else math.nan
    if math.isfinite(crossing):
        crossing = float(setting.flow_time(int(crossing)))
    slack = run.slack_records if setting.depth == setting.neurons == 1 else None
    diverged = math.isnan(run.scalars[motion.OUTER])
    return Track.from_weights(run.weight_records, diverged, slack, crossing)


def descend(setting: Setting, start: Array, seed: int | None, time: Array) -> Track:
    """Run GD."""
    assert setting.schedule is not None
    run = _begin(setting, start, time, mean_radius(setting.distribution.population, setting))
    field, end = training_field(setting, seed), int(setting.end)
    for first in interruptible(range(0, end, _STEPS_PER_SLICE)):
        rates = setting.schedule.rates(np.arange(first, min(first + _STEPS_PER_SLICE, end)))
        motion.descend(run, field, first, rates)
    return _finish(setting, run)


def descend_together(
    settings: Sequence[Setting], starts: Sequence[Array], seed: int, time: Array
) -> list[Track]:
    """Run SGD for settings that share their batches."""
    shared, work, size = settings[0], workspace(), settings[0].batch_size
    assert size is not None
    c0 = mean_radius(shared.distribution.population, shared)
    runs = [_begin(*run, time, c0) for run in zip(settings, starts, strict=True)]
    schedules = {setting.schedule for setting in settings if setting.schedule}
    for span, points in interruptible(sample_slices(shared, seed)):
        steps = np.arange(span[0] // size, span[1] // size)
        rates = {schedule: schedule.rates(steps) for schedule in schedules}
        for setting, run in zip(settings, runs, strict=True):
            assert setting.schedule is not None
            network = NETWORKS[setting.activation, False]
            motion.consume(run, network, points, span, size, rates[setting.schedule], work)
    return [_finish(*pair) for pair in zip(settings, runs, strict=True)]


def turning(setting: Setting, start: Array, seed: int | None) -> tuple[float, float, float]:
    """Return the time T at which a linear flow's norm stops falling, and its angle and norm."""
    setting = dataclasses.replace(setting, method=Flow.kind, weight_decay=0.0)
    field = training_field(setting, seed)
    system, state = _system(setting, field, start)

    def growth(y: Array, t: float) -> float:
        weights = _weights(setting, y[None])[0]
        return float((weights * fields.force(field, weights)).sum())

    time, until = 0.0, 1e-3
    while not growth(state, time) >= 0:
        following = system.solve(state, np.array([until]), time)[0]
        if growth(following, until) >= 0:
            time, state = system.root(growth, state, time, until)
            break
        if until > _TURNING_HORIZON or np.isnan(following).any():
            return math.inf, math.nan, math.nan
        time, state, until = until, following, 3 * until
    weights = _weights(setting, state[None])[0, 0]
    return time, float(u_to_angle(to_u(weights))), float(length(weights))
