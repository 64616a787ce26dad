"""The gradient flow of whole weight vectors, and the turning point where its norm stops falling."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiling.jit import kernel
from ...problem.angles import to_u, u_to_angle
from ...problem.frame import length
from ...problem.setting import Setting
from ...values.rules import Array
from .. import flows
from ..engine import RunBatch
from ..flows import resolution, tolerance
from ..gradients.fields import Force, norm_of
from ..gradients.populations import (
    field_seconds,
    has_exact_gradient,
    mean_radius,
    norm_can_rest,
    norm_can_turn,
    training_force,
)
from ..interrupt import interruptible
from ..layers import BLOWN_UP
from ..ode.solver import Solver
from ..ode.stepping import Solution
from ..trajectory import Trajectory

_TURNING_HORIZON = 1e12
_STATES_AT_ONCE = 2**19
_AT_REST = 1e-10  # A gradient this small, in units of the inputs' length, counts as zero.


class StopCondition(NamedTuple):
    """What ends the search for a turning point."""

    least_force: float = 0.0  # A gradient of this length or less ends it.
    norm: float = 0.0  # To be reached. If 0, the norm has only to stop falling.


@kernel
def _turning_event(flow: Any, growth: float, norm: float) -> float:
    """Return a number that reaches 0 when ``flow.stop`` is met, given r' and r."""
    sought = norm - flow.stop.norm if flow.stop.norm else growth
    return max(sought, flow.stop.least_force - norm_of(flow.force))


class Shallow(NamedTuple):
    """The flow of one layer, w' = -∇L - λw, with the weights as the unknowns."""

    write_force: Force
    decay: float
    weights: Array  # Scratch, as is the force.
    force: Array
    stop: StopCondition = StopCondition()

    def velocity(self, y: Array, out: Array) -> None:
        """Write -∇L - λw."""
        _write_force(self, y, 1.0)
        for i in range(y.size):
            out[i] = self.force.flat[i] - self.decay * y[i]

    def overflow(self, y: Array) -> float:
        """Return a number that reaches 0 when the weights blow up."""
        return norm_of(y) / BLOWN_UP - 1.0

    def turn(self, y: Array) -> float:
        """Return a number that reaches 0 where the search ends."""
        norm = norm_of(y)
        return _turning_event(self, _write_force(self, y, 1.0) / max(norm, 1e-308), norm)


class Deep(NamedTuple):
    """The flow of a balanced deep linear network in (w/r, ln r), accurate even at a tiny norm."""

    write_force: Force
    decay: float
    weights: Array
    force: Array
    depth: int
    stop: StopCondition = StopCondition()

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives, from the tangential and the radial part of -∇L."""
        size = norm_of(y[:-1])
        radial = _write_force(self, y[:-1], math.exp(y[-1]) / size) / size
        speed = math.exp((1.0 - 2.0 / self.depth) * y[-1])
        for i in range(y.size - 1):
            out[i] = speed * (self.force[0, i] - radial * y[i] / size)
        out[-1] = self.depth * (speed * radial - self.decay)

    def overflow(self, y: Array) -> float:
        """Return a number that reaches 0 when the norm blows up."""
        return y[-1] - math.log(BLOWN_UP)

    def turn(self, y: Array) -> float:
        """Return a number that reaches 0 where the search ends."""
        norm = math.exp(y[-1])
        return _turning_event(self, _write_force(self, y[:-1], norm / norm_of(y[:-1])), norm)


@kernel
def _write_force(flow: Any, vector: Array, scale: float) -> float:
    """Write -∇L at ``scale * vector`` into ``flow.force``, and return its dot with ``vector``."""
    for i in range(vector.size):
        flow.weights.flat[i] = scale * vector[i]
    flow.write_force(flow.weights, flow.force)
    total = 0.0
    for i in range(vector.size):
        total += vector[i] * flow.force.flat[i]
    return total


def _solver(setting: Setting, starts: Array, seed: int | None) -> tuple[Solver, Array]:
    """Return the solver of some runs' flows, and their first states."""
    flat, relative = starts.reshape(len(starts), -1), tolerance(setting)
    norms, seconds = length(flat)[:, None], field_seconds(setting)[1]
    parts = (
        training_force(setting, seed),
        setting.weight_decay,
        np.empty(starts.shape[1:]),
        np.empty(starts.shape[1:]),
    )
    if setting.depth == 1:
        absolute = 0.1 * relative * np.where(norms, norms, 1.0).clip(max=1.0)
        return Solver(
            Shallow(*parts), relative, absolute, one_scale=flat.shape[1], seconds=seconds
        ), flat
    solver = Solver(Deep(*parts, setting.depth), relative, 0.1 * relative, seconds=seconds)
    return solver, np.column_stack([flat / norms, np.log(norms)])


def _directions_and_scales(setting: Setting, states: Array) -> tuple[Array, Array]:
    """Split states into two factors, whose product is the weights along (neuron, coordinate)."""
    if setting.depth == 1:
        weights = states.reshape(*states.shape[:-1], setting.neurons, -1)
        return weights, np.ones((*states.shape[:-1], 1, 1))
    directions = states[..., None, :-1]
    with np.errstate(over="ignore"):
        return directions / length(directions)[..., None], np.exp(states[..., None, -1:])


def _integrate_together(
    setting: Setting, starts: Array, seed: int | None, time: Array
) -> Trajectory:
    def directions(states: Array) -> Array:
        return states[..., : starts[0].size].reshape(len(starts), -1, *starts.shape[1:])

    def read(states: Array) -> tuple[Array, Array, Array]:
        return flows.describe(*_directions_and_scales(setting, states))

    equations = flows.Equations(*_solver(setting, starts, seed), read, directions)
    return flows.integrate(setting, equations, starts, time)[0]


def integrate(batch: RunBatch, time: Array) -> Trajectory:
    """Integrate the flows, many to a call unless each has a training set of its own."""
    setting, starts, seeds = batch.setting, batch.weights, batch.seeds
    fit = _STATES_AT_ONCE // (flows.grid(setting, time).times.size * starts[0].size)
    count = 1 if setting.finite else max(fit, 1)
    return Trajectory.concatenate(
        [
            _integrate_together(setting, starts[first : first + count], seeds[first], time)
            for first in interruptible(range(0, len(starts), count))
        ]
    )


def turning_point(setting: Setting, start: Array, seed: int | None) -> tuple[float, float, float]:
    """Return the time T at which a linear flow's norm stops falling, and its angle and norm."""
    if setting.loss_function.kinks and not has_exact_gradient(setting):
        # The held-out sample has a kink for each of its inputs, and the population has none.
        return math.nan, math.nan, math.nan
    solver, first = _solver(setting, start[None], seed)
    flow: Any = solver.system
    least_force, horizon = 0.0, _TURNING_HORIZON if norm_can_turn(setting) else 0.0
    if norm_can_rest(setting):
        c0 = mean_radius(setting)
        least_force = _AT_REST * c0 * min(c0 * float(length(start[0])), 1.0)

    def search(state: Array, goal: float) -> tuple[Solution, Array, float]:
        event = flow._replace(stop=StopCondition(least_force, goal)).turn
        end = solver.search(state, horizon, event)
        direction, scale = (part[0, 0] for part in _directions_and_scales(setting, end.last))
        return end, direction, float(length(direction * scale))

    end, direction, norm = search(first, 0.0)
    time, turned = float(end.last_time[0]), end.found[0]
    if turned and time > 0 and least_force:
        # A norm that only comes to rest has not turned, so see that it then rises.
        end, _, later = search(end.last, norm * (1 + 2 * resolution(setting)))
        turned = end.found[0] and later > norm * (1 + resolution(setting))
    if not turned:
        return math.inf if end.solved[0] else math.nan, math.nan, math.nan
    return time, float(u_to_angle(to_u(direction))), norm
