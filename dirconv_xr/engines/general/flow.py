"""The gradient flow of a model's own parameters, as equations for the flow driver."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ...compiling.binding import Bound
from ...problem.frame import length
from ...problem.losses import NO_TAIL, Tail
from ...problem.models import Linear
from ...values.rules import Array
from .. import flows
from ..gradients.fields import norm_of
from ..gradients.loss_properties import evaluate_all, tail_of, underflow_margin
from ..gradients.sliding import RAMP_WIDTH, slides
from ..layers import BLOWN_UP
from ..ode.solver import Solver
from ..ode.stepping import Solution
from ..trajectory import Trajectory
from . import graded_flow
from .data import Samples
from .graded_flow import Points
from .gradient import Objective, bind_predictor, sum_tiles
from .network import Network
from .snapshots import join_series, predictors

# An exponential loss may start far beyond a float's range. Slowed to this, the flow takes the same
# path down, and is late by some 1e-100.
_MOST_LOG_SPEED = 250.0


class GradientFlow(NamedTuple):
    """θ' = -∇L - λθ.

    One more unknown, if there is one, is the clock s = ln(1 + t). On separable data the gradient
    falls as 1/t, so by that clock the flow is smooth up to the largest t that a float holds.
    """

    objective: Objective
    samples: Samples
    decay: float
    predictor: Bound
    vectors: Array
    steepness: Array  # Of the ramps over kinks: one number, which follows ‖θ‖.
    ramp_width: float

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives by the clock."""
        size = self.objective.part.size
        if self.ramp_width:
            self.steepness[0] = 1.0 / max(self.ramp_width * norm_of(y[:size]), 1e-308)
        rows, labels = self.samples
        log_speed = sum_tiles(self.objective, y[:size], rows, labels, out[:size])
        log_speed = min(log_speed, _MOST_LOG_SPEED)
        if y.size > size:
            log_speed, out[size] = log_speed + y[size], 1.0
        speed = math.exp(log_speed)
        for i in range(size):
            out[i] = -speed * out[i] - self.decay * y[i]

    def overflow(self, y: Array) -> float:
        """Watch the parameters, and the weight vectors that they give."""
        self.predictor(y[: self.objective.part.size], self.vectors)
        return max(norm_of(y), norm_of(self.vectors)) / BLOWN_UP - 1.0


def _absolute_tolerance(network: Network) -> float:
    """Return the size of a parameter beneath which its error need not be relative."""
    sizes = np.abs(network.params.flat)
    if not network.setting.model.rotation_invariant:  # Each entry may have a scale of its own.
        return float(sizes.min(where=sizes > 0, initial=1.0))
    # Several layers never reach the origin, and keep their direction however near they sink to it.
    return min(float(sizes.max()) or 1.0, 1.0) if len(network.params) == 1 else 1e-290


def _is_final(network: Network, tail: Tail, flat: Array, time: float) -> bool:
    """Tell whether a flow whose gradient is lost in rounding would truly stay where it is.

    It need not if some points, or a weight decay that has yet to act, pull too faintly to be seen,
    since those have all the time they need.
    """
    setting, loss = network.setting, network.setting.loss_function
    if setting.weight_decay:
        return setting.weight_decay * time > 0.01
    if math.isinf(underflow_margin(loss)) and evaluate_all(loss, np.array([1e6]))[1, 0] >= 0:
        return True
    points = Points.of(network, tail) if setting.model.linear and tail.rate > 0 else None
    predictor = predictors(setting, network.params, flat[None], network.dimension)
    return points is not None and points.hold(predictor.ravel())


def integrate(network: Network, time: Array, seconds: float) -> Trajectory:
    """Integrate one run's flow, whose gradient takes about so many seconds."""
    setting, first, samples = network.setting, network.params.flat, network.whole_batch
    tail = tail_of(setting.loss_function) if setting.finite else NO_TAIL
    tail = tail if tail.rate > 0 else NO_TAIL
    log_clock, steepness = tail.rate > 0 and not setting.weight_decay, np.empty(1)
    system = GradientFlow(
        network.objective(tail, len(samples.rows), steepness),
        samples,
        setting.weight_decay,
        bind_predictor(network.record(), network.params.layout),
        network.vectors(),
        steepness,
        RAMP_WIDTH * float(length(samples.rows).mean()) if slides(setting) else 0.0,
    )
    relative = flows.tolerance(setting)
    absolute = np.append(np.full(first.size, _absolute_tolerance(network)), [1.0] * log_clock)
    one_scale = first.size if setting.model.rotation_invariant else 0
    solver = Solver(system, relative, 0.1 * relative * absolute, one_scale, seconds=seconds)

    def solve(y0: Array, clock: Array) -> Solution:
        if log_clock and isinstance(setting.model, Linear) and not slides(setting):
            return graded_flow.solve(network, tail, solver, y0, clock)
        end = solver._replace(settling=first.size * setting.finite).solve(y0, clock)
        flat, when = end.last[0, : first.size], end.last_time[0]
        if end.at_rest[0] and not _is_final(network, tail, flat, when):
            return solver.solve(y0, clock)
        return end

    def weights(states: Array) -> Array:
        return network.weights(states[0, :, : first.size])[None]

    equations = flows.Equations(
        solver,
        np.append(first, [0.0] * log_clock)[None],
        read=lambda states: flows.describe(weights(states)),
        directions=weights,
        log_clock=log_clock,
        to_target=network.axes.to_target,
        solve=solve,
    )
    trajectory, states = flows.integrate(setting, equations, network.start[None], time)
    flats = states[0, np.isfinite(states[0]).all(axis=1), : first.size]
    series = join_series([network.measure(flats)] if network.job.measure else [], time.size)
    return dataclasses.replace(trajectory, series={n: found[None] for n, found in series.items()})
