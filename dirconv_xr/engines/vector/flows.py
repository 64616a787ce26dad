"""The gradient flow of whole weight vectors, with its turning point and crossings."""

import math

import numpy as np

from ...core.angles import to_u, toward_goal, u_to_angle
from ...core.frame import length
from ...core.jit import callback
from ...core.rules import Array
from ...problem.setting import Setting
from ..gradients import fields
from ..gradients.fields import GradientField, write_force
from ..gradients.networks import Rounded, network_of
from ..gradients.populations import training_field
from ..ode import System
from ..sides import RESOLUTION, clear_sides, first_switch, has_sides
from ..track import Track

_SLIDING_RESOLUTION = 1e-5
_TURNING_HORIZON = 1e12


@callback
def _shallow_velocity(
    y: Array, t: float, field: GradientField, neurons: int, decay: float
) -> Array:
    """Return the flow of one layer, in its own coordinates."""
    out = np.empty(y.size)
    write_force(field, y.reshape(neurons, -1), out.reshape(neurons, -1))
    for i in range(y.size):
        out[i] -= decay * y[i]
    return out


@callback
def _deep_velocity(y: Array, t: float, field: GradientField, depth: int, decay: float) -> Array:
    """Return the flow of a deep linear network in (w/r, ln r), which survive a tiny norm."""
    dimension, square = y.size - 1, 0.0
    for i in range(dimension):
        square += y[i] * y[i]
    weights, out = np.empty((1, dimension)), np.empty(y.size)
    for i in range(dimension):
        weights[0, i] = y[i] * math.exp(y[-1]) / math.sqrt(square)
    write_force(field, weights, out[:dimension].reshape(1, dimension))
    speed, radial = math.exp((1.0 - 2.0 / depth) * y[-1]), 0.0
    for i in range(dimension):
        radial += y[i] * out[i] / square
    for i in range(dimension):
        out[i] = speed * (out[i] - radial * y[i])
    out[-1] = depth * (speed * radial * math.sqrt(square) - decay)
    return out


def resolution(setting: Setting) -> float:
    """Return the angle beneath which the solver's errors may decide what a flow does."""
    return _SLIDING_RESOLUTION if isinstance(network_of(setting), Rounded) else RESOLUTION


def _system(setting: Setting, field: GradientField, start: Array) -> tuple[System, Array]:
    """Return the flow's equation and its first state."""
    norm = float(length(start.ravel()))
    relative = 1e-4 * resolution(setting)
    if setting.depth == 1:
        arguments = (field, setting.neurons, setting.weight_decay)
        absolute = 0.1 * relative * min(norm or 1.0, 1.0)
        system = System(_shallow_velocity, arguments, relative, absolute, one_scale=True)
        return system, start.ravel()
    arguments = (field, setting.depth, setting.weight_decay)
    system = System(_deep_velocity, arguments, relative, 0.1 * relative, one_scale=True)
    return system, np.append(start[0] / norm, math.log(norm))


def _weights(setting: Setting, states: Array) -> Array:
    """Turn the flow's states into weights of shape (time, neuron, coordinate)."""
    if setting.depth > 1:
        directions = states[:, :-1] / length(states[:, :-1])[:, None]
        states = directions * np.exp(states[:, -1:])
    return states.reshape(len(states), setting.neurons, -1)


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


def integrate(setting: Setting, start: Array, seed: int | None, time: Array) -> Track:
    """Integrate the gradient flow."""
    system, first = _system(setting, training_field(setting, seed), start)
    recorded, end = setting.flow_time(time), min(float(setting.flow_time(setting.end)), 1e300)
    # Crossings and the best direction are sought on a grid that does not depend on the records.
    watched = np.union1d(np.linspace(0, end, 1025), np.geomspace(1e-9 * min(end, 1), end, 1025))
    times = np.union1d(recorded, watched)
    states, records = system.solve(first, times), np.searchsorted(times, recorded)
    path, crossing = _weights(setting, states), math.nan
    if has_sides(setting):
        crossing = _crossing_time(setting, system, watched, states[np.searchsorted(times, watched)])
    return Track.from_weights(
        path[records],
        start=start,
        diverged=bool(np.isnan(states).any()),
        resolution=resolution(setting),
        best_u=np.fmax.accumulate(toward_goal(to_u(path).T), axis=1)[:, records],
        crossing_time=crossing,
    )


def turning_point(setting: Setting, start: Array, seed: int | None) -> tuple[float, float, float]:
    """Return the time T at which a linear flow's norm stops falling, and its angle and norm."""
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
