"""One step of GD or SGD in the plane of the target and the weights."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.jit import inline
from ...core.rules import Array
from ..layers import BLOWN_UP, VANISHED, power, step_outer, step_slack

# A run's state: a, and b's coordinates along and across the target, the latter in units of
# e^LOG_UNIT so that it can fall far below underflow. Then the least slack of any step so far, and
# the best direction before the last step.
OUTER, ALONG, ACROSS, LOG_UNIT, SLACK, BEST = range(6)
# In place of the length of a force outside the plane, where the sign across is to be kept.
NO_OUTSIDE = -1.0


class Networks(NamedTuple):
    """Networks that step together, one per row."""

    state: Array
    depth: NDArray[np.int64]
    decay: Array
    schedule: NDArray[np.int64]  # The row of the rates that each run uses.
    c0: float
    recorded: NDArray[np.int64]
    records: Array


@inline
def step(
    networks: Networks,
    run: int,
    rate: float,
    force: tuple[float, float, float],
    scale: float,
    unit_squared: float,
) -> None:
    """Move one network, and stop it if it blows up.

    The negative gradient in w is ``scale`` times ``force``: its parts along the target, across it,
    and the length of what lies outside the plane.
    """
    state, depth, decay = networks.state, networks.depth[run], networks.decay[run]
    outer, along, across = state[run, OUTER], state[run, ALONG], state[run, ACROSS]
    keep, push = 1.0 - rate * decay, rate * power(outer, depth - 1) * scale
    new_along, new_across = keep * along + push * force[0], keep * across + push * force[1]
    overlap = along * new_along + across * new_across * unit_squared
    if force[2] != NO_OUTSIDE:
        new_across = math.sqrt(new_across * new_across + (push * force[2]) ** 2)
    new_norm = math.sqrt(new_along * new_along + new_across * new_across * unit_squared)
    if depth == 1:
        norm = math.sqrt(along * along + across * across * unit_squared)
        slack = step_slack(networks.c0 * rate, along, norm, overlap, new_norm)
        state[run, SLACK] = min(state[run, SLACK], slack)
    alignment = scale * (along * force[0] + across * force[1] * unit_squared)
    outer = step_outer(outer, depth, rate, decay, alignment)
    if not new_norm * abs(power(outer, depth - 1)) < BLOWN_UP:
        outer = new_along = new_across = state[run, SLACK] = math.nan
    elif depth > 1 and new_norm < VANISHED:
        outer = new_along = new_across = 0.0
    state[run, OUTER], state[run, ALONG], state[run, ACROSS] = outer, new_along, new_across


@inline
def keep_record(networks: Networks, steps_taken: int, record: int) -> int:
    """Copy the state if this step is the one numbered ``record``. Return the next record."""
    if record == networks.recorded.size or networks.recorded[record] != steps_taken:
        return record
    for run in range(len(networks.state)):
        for column in range(networks.state.shape[1]):
            networks.records[run, record, column] = networks.state[run, column]
    return record + 1
