"""The gradient flow of whole weight vectors, with its turning point and crossings."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...core.angles import to_u, toward_goal, u_to_angle
from ...core.frame import length
from ...core.jit import inline
from ...core.rules import Array
from ...problem.setting import Setting
from ..gradients.fields import Force, magnitude
from ..gradients.populations import field_seconds, has_exact_gradient, norm_can_rest, training_force
from ..gradients.sliding import slides
from ..layers import BLOWN_UP
from ..ode.solver import Solver
from ..sides import RESOLUTION, clear_sides, first_switch, has_sides
from ..track import Track

_SLIDING_RESOLUTION = 1e-5
_TURNING_HORIZON = 1e12


class Shallow(NamedTuple):
    """The flow of one layer, in its own coordinates."""

    write_force: Force
    decay: float
    weights: Array  # Scratch, as is the force.
    force: Array

    def velocity(self, y: Array, out: Array) -> None:
        """Write the force, less the decay."""
        _feel(self, y, 1.0)
        for i in range(y.size):
            out[i] = self.force.flat[i] - self.decay * y[i]

    def growth(self, y: Array) -> float:
        """Return a number with the sign of the radial force."""
        return _feel(self, y, 1.0)


class Deep(NamedTuple):
    """The flow of a deep linear network in (w/r, ln r), which survive a tiny norm."""

    write_force: Force
    decay: float
    weights: Array
    force: Array
    depth: int

    def velocity(self, y: Array, out: Array) -> None:
        """Split the force into its radial part and the rest."""
        size = _length(y[:-1])
        radial = _feel(self, y[:-1], math.exp(y[-1]) / size) / size
        speed = math.exp((1.0 - 2.0 / self.depth) * y[-1])
        for i in range(y.size - 1):
            out[i] = speed * (self.force[0, i] - radial * y[i] / size)
        out[-1] = self.depth * (speed * radial - self.decay)

    def growth(self, y: Array) -> float:
        """Return the radial force."""
        return _feel(self, y[:-1], math.exp(y[-1]) / _length(y[:-1]))


class Goal(NamedTuple):
    """What else a search may wait for."""

    level: float
    entry: int = -1
    sign: float = 1.0

    def entry_passes(self, y: Array) -> float:
        """Return how far one entry of the state has passed the level, in the sign's direction."""
        return self.sign * (y[self.entry] - self.level)

    def length_passes(self, y: Array) -> float:
        """Return how far the length of the state is above the level."""
        return _length(y) - self.level


@inline
def _length(vector: Array) -> float:
    unit, square = magnitude(vector), 0.0
    for entry in vector:
        square += (entry / unit) ** 2
    return unit * math.sqrt(square)


@inline
def _feel(flow: Any, vector: Array, scale: float) -> float:
    """Write the force at a multiple of a flat vector, and return the product of the two."""
    for i in range(vector.size):
        flow.weights.flat[i] = scale * vector[i]
    flow.write_force(flow.weights, flow.force)
    total = 0.0
    for i in range(vector.size):
        total += vector[i] * flow.force.flat[i]
    return total


def resolution(setting: Setting) -> float:
    """Return the angle beneath which the solver's errors may decide what a flow does."""
    return _SLIDING_RESOLUTION if slides(setting) else RESOLUTION


def _solver(setting: Setting, start: Array, seed: int | None) -> tuple[Solver, Array]:
    """Return the flow's solver and its first state."""
    norm, relative = float(length(start.ravel())), 1e-4 * resolution(setting)
    parts = (
        training_force(setting, seed),
        setting.weight_decay,
        np.empty(start.shape),
        np.empty(start.shape),
    )
    seconds = field_seconds(setting)[1]
    if setting.depth == 1:
        absolute = 0.1 * relative * min(norm or 1.0, 1.0)
        solver = Solver(Shallow(*parts), relative, absolute, one_scale=True, seconds=seconds)
        return solver, start.ravel()
    solver = Solver(Deep(*parts, setting.depth), relative, 0.1 * relative, seconds=seconds)
    return solver, np.append(start[0] / norm, math.log(norm))


def _shapes_and_scales(setting: Setting, states: Array) -> tuple[Array, Array]:
    """Turn states into weights of shape (time, neuron, coordinate), as a product of two factors."""
    if setting.depth == 1:
        return states.reshape(len(states), setting.neurons, -1), np.ones((len(states), 1, 1))
    directions = states[:, None, :-1]
    with np.errstate(over="ignore"):
        return directions / length(directions)[..., None], np.exp(states[:, None, -1:])


def _crossing_time(setting: Setting, solver: Solver, times: Array, states: Array) -> float:
    path, earliest = _shapes_and_scales(setting, states)[0], math.inf
    for neuron, sides in enumerate(clear_sides(path, resolution(setting)).T):
        if (after := first_switch(sides)) is not None:
            # Beneath the resolution the sign may flicker, so take the last change before it clears.
            before = np.flatnonzero(sides[after] * path[:after, neuron, 1] < 0)[-1]
            span = times[before + 1] - times[before]
            crossed = Goal(0.0, 2 * neuron + 1, float(sides[after])).entry_passes
            found = solver.search(states[before][None], span, crossed).last_time[0]
            earliest = min(earliest, times[before] + min(found, span))
    return earliest


def integrate(setting: Setting, start: Array, seed: int | None, time: Array) -> Track:
    """Integrate the gradient flow."""
    solver, first = _solver(setting, start, seed)
    recorded, end = setting.flow_time(time), min(float(setting.flow_time(setting.end)), 1e300)
    # Crossings and the best direction are sought on a grid that does not depend on the records.
    watched = np.union1d(np.linspace(0, end, 1025), np.geomspace(1e-9 * min(end, 1), end, 1025))
    times = np.union1d(recorded, watched)
    solution, records = solver.solve(first[None], times), np.searchsorted(times, recorded)
    states, crossing = solution.states[0], math.nan
    shapes, scales = _shapes_and_scales(setting, states)
    u, weights = to_u(shapes).T, (shapes[records] * scales[records]).swapaxes(0, 1)
    failed = bool(np.isnan(states[-1]).any())
    huge = np.abs(np.multiply(*_shapes_and_scales(setting, solution.last))).max() > BLOWN_UP
    if has_sides(setting):
        crossing = _crossing_time(setting, solver, watched, states[np.searchsorted(times, watched)])
    return Track.of_one(
        u[:, records],
        length(weights),
        weights,
        start=start,
        diverged=failed and huge,
        unsolved=failed and not huge,
        resolution=resolution(setting),
        best_u=np.fmax.accumulate(toward_goal(u), axis=1)[:, records],
        crossing_time=math.nan if failed and not huge and math.isinf(crossing) else crossing,
    )


def turning_point(setting: Setting, start: Array, seed: int | None) -> tuple[float, float, float]:
    """Return the time T at which a linear flow's norm stops falling, and its angle and norm."""
    if setting.loss_function.kinks and not has_exact_gradient(setting):
        # The held-out sample has a kink for each of its inputs, and the population has none.
        return math.nan, math.nan, math.nan
    solver, first = _solver(setting, start, seed)
    flow: Any = solver.system
    turn = outcome = solver.search(first[None], _TURNING_HORIZON, flow.growth)
    shape, scale = (part[0, 0] for part in _shapes_and_scales(setting, turn.last))
    time, norm = float(turn.last_time[0]), float(length(shape * scale))
    if turn.found[0] and time > 0 and norm_can_rest(setting):
        # Rounding makes a norm that only comes to rest seem to turn, so see that it then rises.
        higher, deep = norm * (1 + resolution(setting)), setting.depth > 1
        risen = Goal(float(turn.last[0, -1]) + resolution(setting)).entry_passes
        event = risen if deep else Goal(higher).length_passes
        outcome = solver.search(turn.last, _TURNING_HORIZON, event)
    if not outcome.found[0]:
        return math.inf if outcome.solved[0] else math.nan, math.nan, math.nan
    return time, float(u_to_angle(to_u(shape))), norm
