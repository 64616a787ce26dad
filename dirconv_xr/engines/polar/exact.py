"""Flow and GD of a linear network on spherical inputs, in two numbers whatever the dimension."""

import math

import numpy as np
from numpy.typing import NDArray

from ...core.elementary import LN2
from ...core.jit import callback, inline, kernel
from ...core.rules import Array
from ..gradients.interpolants import growth_and_drag
from ..layers import BLOWN_UP, VANISHED, power, step_outer, step_slack

OUTER, ALONG, LOG_ACROSS, SIDE, SLACK = range(5)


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
def polar(along: Array, log_across: Array) -> tuple[Array, Array]:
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
def descend(
    state: Array,
    table: Array,
    c0: float,
    depth: int,
    decay: float,
    first_step: int,
    rates: Array,
    recorded: NDArray[np.int64],
    records: Array,
) -> None:
    """Take a GD step for each rate, copying the state to ``records`` at the steps recorded.

    A step multiplies b⊥ by a scalar, so its logarithm and sign carry it far below underflow.
    """
    outer, along, log_across = state[OUTER], state[ALONG], state[LOG_ACROSS]
    side, slack = state[SIDE], state[SLACK]
    pull, record = c0 / math.pi, np.searchsorted(recorded, first_step + 1)
    for n in range(rates.size):
        rate, gain = rates[n], power(outer, depth - 1)
        u, log_inner = _polar(along, log_across)
        growth, drag = growth_and_drag(table, c0, log_inner + math.log(abs(gain)))
        force = _force_along(pull, growth, u if gain > 0.0 else -u)
        shrink = rate * (gain * gain * drag + decay)
        across_squared = math.exp(2.0 * log_across)
        new_along = along + rate * (gain * force - decay * along)
        new_norm = math.sqrt(new_along**2 + across_squared * (1.0 - shrink) ** 2)
        if depth == 1:
            overlap = along * new_along + across_squared * (1.0 - shrink)
            norm = math.exp(log_inner)
            slack = min(slack, step_slack(c0 * rate, along, norm, overlap, new_norm))
        outer = step_outer(outer, depth, rate, decay, along * force - gain * drag * across_squared)
        along = new_along
        if shrink < 1.0:
            log_across += math.log1p(-shrink)
        else:
            log_across, side = log_across + math.log(shrink - 1.0), -side
        if not new_norm * abs(power(outer, depth - 1)) < BLOWN_UP:
            outer = along = math.nan
            break
        if depth > 1 and new_norm < VANISHED:
            outer, along, log_across = 0.0, 0.0, -math.inf
        if record < recorded.size and recorded[record] == first_step + n + 1:
            records[record, OUTER], records[record, ALONG] = outer, along
            records[record, LOG_ACROSS], records[record, SIDE] = log_across, side
            records[record, SLACK] = slack
            record += 1
    state[OUTER], state[ALONG], state[LOG_ACROSS] = outer, along, log_across
    state[SIDE], state[SLACK] = side, slack
