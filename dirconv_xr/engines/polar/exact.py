"""Flow and GD of a linear network on spherical inputs, in two numbers whatever the dimension."""

import math

import numpy as np

from ...core.elementary import LN2
from ...core.jit import callback, inline, kernel
from ...core.rules import Array
from ..gradients.interpolants import growth_and_drag
from ..layers import power
from .step import ACROSS, ALONG, BEST, LOG_UNIT, NO_OUTSIDE, OUTER, Networks, keep_record, step


@inline
def _gap(u: float) -> float:
    """Return 1 - cos θ from u = artanh cos θ."""
    return 2.0 / (1.0 + math.exp(2.0 * u))


@inline
def _polar(along: float, log_across: float) -> tuple[float, float]:
    """Return u and ln r from v·w and ln‖w⊥‖. At the origin u is NaN."""
    log_along = math.log(abs(along))
    excess = log_along - log_across
    u = excess + LN2 if excess > 20.0 else math.asinh(math.exp(excess))
    larger = max(log_along, log_across)
    if larger == -math.inf:
        return math.nan, larger
    return math.copysign(u, along), larger + 0.5 * math.log1p(math.exp(-2.0 * abs(excess)))


@kernel
def to_polar(along: Array, log_across: Array) -> tuple[Array, Array]:
    """Return u and ln r along flat arrays of v·w and ln‖w⊥‖."""
    u, log_norm = np.empty(along.size), np.empty(along.size)
    for i in range(along.size):
        u[i], log_norm[i] = _polar(along[i], log_across[i])
    return u, log_norm


@inline
def _force_along(pull: float, growth: float, u: float) -> float:
    """Return v·f. Written with the gap, it keeps its digits when it is tiny."""
    gap = 1.0 if math.isnan(u) else _gap(u)
    return pull * gap + growth * (1.0 - gap)


@callback
def shallow_velocity(
    y: Array, t: float, table: Array, c0: float, decay: float, first_log_across: float
) -> tuple[float, float]:
    """Return the flow at depth 1 in (v·w, change of ln‖w⊥‖), which are regular at the origin."""
    u, log_norm = _polar(y[0], first_log_across + y[1])
    growth, drag = growth_and_drag(table, c0, log_norm)
    return _force_along(c0 / math.pi, growth, u) - decay * y[0], -drag - decay


@callback
def deep_velocity(
    y: Array, t: float, table: Array, c0: float, decay: float, first_u: float, depth: int
) -> tuple[float, float]:
    """Return the flow at depth 2 or more in (change of u, ln r), which survive a tiny norm."""
    growth, _ = growth_and_drag(table, c0, y[1])
    pull, speed = c0 / math.pi, math.exp((1.0 - 2.0 / depth) * y[1])
    return pull * speed, depth * (speed * (growth - pull * _gap(first_u + y[0])) - decay)


@callback
def orbit_velocity(
    y: Array, turn: float, table: Array, c0: float, first_u: float, depth: int
) -> tuple[float, float]:
    """Return the derivatives of (ln r, t) by the change of u, which is smooth even near π."""
    growth, _ = growth_and_drag(table, c0, y[0])
    pull, u = c0 / math.pi, first_u + turn
    return depth * (growth / pull - _gap(u)), math.exp((2.0 / depth - 1.0) * y[0]) / pull


@kernel
def descend(networks: Networks, table: Array, first_step: int, rates: Array) -> None:
    """Take a GD step for each column of ``rates``, recording the state where asked.

    The force across the target is proportional to b⊥, so that can serve as its own unit.
    """
    state, c0 = networks.state, networks.c0
    record = int(np.searchsorted(networks.recorded, first_step + 1))
    for n in range(rates.shape[1]):
        for run in range(len(state)):
            if math.isnan(state[run, OUTER]):
                continue
            log_unit = state[run, LOG_UNIT] = state[run, LOG_UNIT] + math.log(
                abs(state[run, ACROSS])
            )
            side = state[run, ACROSS] = math.copysign(1.0, state[run, ACROSS])
            gain = power(state[run, OUTER], networks.depth[run] - 1)
            u, log_inner = _polar(state[run, ALONG], log_unit)
            u = u if gain > 0.0 else -u
            if u > state[run, BEST]:
                state[run, BEST] = u
            growth, drag = growth_and_drag(table, c0, log_inner + math.log(abs(gain)))
            force = (_force_along(c0 / math.pi, growth, u), -drag * gain * side, NO_OUTSIDE)
            step(
                networks,
                run,
                rates[networks.schedule[run], n],
                force,
                1.0,
                math.exp(2.0 * log_unit),
            )
        record = keep_record(networks, first_step + n + 1, record)
