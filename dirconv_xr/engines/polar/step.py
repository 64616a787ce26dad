"""One step of GD or SGD in the plane of v and w, for many runs at once.

The state is a structure of arrays: one flat array, with a row of `WIDTH` numbers for each quantity.
The constants below are the rows' offsets. Since they are fixed, each loop over the runs compiles to
SIMD instructions.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiling.jit import aligned, kernel, unfused
from ...values.rules import Array
from ..gradients.risk import POINTS
from ..layers import BLOWN_UP, VANISHED, step_outer, step_slack

WIDTH = POINTS  # GD finds all the runs' forces at once.
_ROW = WIDTH + 8  # Rows that lie a multiple of 4 KiB apart would slow each other.

# What is recorded: a, and b's coordinates along and across the target, the latter in units of
# e^LOG_UNIT so that it can fall far below underflow. Then the least slack of any step so far, and
# the best direction before the last step.
RECORDED = OUTER, ALONG, ACROSS, LOG_UNIT, SLACK, BEST = tuple(range(0, 6 * _ROW, _ROW))
# The negative gradient in w: along the target, across it, and its length outside the plane.
FORCE_ALONG, FORCE_ACROSS, FORCE_OUTSIDE = range(6 * _ROW, 9 * _ROW, _ROW)
# e^(2·LOG_UNIT), and the gain a^(N-1) by which b gives w.
UNIT_SQUARED, GAIN = 9 * _ROW, 10 * _ROW
_NORM, _DEPTH, _DECAY, _RATE, _LOWER_POWER, _BASE, _EXPONENT = range(11 * _ROW, 18 * _ROW, _ROW)
# Rows for the caller's own use.
SPARE = tuple(range(18 * _ROW, 22 * _ROW, _ROW))


class Networks(NamedTuple):
    """Up to `WIDTH` networks that step together."""

    state: Array
    deepest: int
    schedule: NDArray[np.int64]  # The row of the rates that each run uses.
    c0: float
    recorded: NDArray[np.int64]
    records: Array  # Along (run, record, quantity).


def initialize(
    layers: Array, depth: Array, decay: Array, schedule: NDArray[np.int64], c0: float, time: Array
) -> Networks:
    """Set up runs whose starts are the rows of ``layers``: a, and b's two coordinates."""
    (outer, along, across), state = layers.T, aligned(SPARE[-1] // _ROW + 1, _ROW).ravel()
    with np.errstate(over="ignore"):
        norm = np.sqrt(along * along + across * across)
    first = dict(zip(RECORDED, (outer, along, across, 0.0, math.inf, -math.inf), strict=True))
    first |= {UNIT_SQUARED: 1.0, _LOWER_POWER: 1.0, _NORM: norm, _DEPTH: depth, _DECAY: decay}
    for row, values in first.items():
        state[row : row + len(layers)] = values
    records = np.empty((len(layers), time.size, len(RECORDED)))
    records[:, 0] = state.reshape(-1, _ROW)[: len(RECORDED), : len(layers)].T
    networks = Networks(state, int(depth.max()), schedule, c0, time.astype(np.int64), records)
    _update_gains(networks)
    return networks


@kernel
def count_runs(networks: Networks) -> int:
    """Count the runs, with a bound from which the compiler sees that rows cannot overlap."""
    return min(networks.schedule.size, WIDTH)


@unfused
def _move_outer(networks: Networks, scale: float) -> None:
    """Step a, the scale of the outer layers."""
    state = networks.state
    for run in range(count_runs(networks)):
        alignment = scale * (
            state[ALONG + run] * state[FORCE_ALONG + run]
            + state[ACROSS + run] * state[FORCE_ACROSS + run] * state[UNIT_SQUARED + run]
        )
        outer, rate, decay = state[OUTER + run], state[_RATE + run], state[_DECAY + run]
        stepped = step_outer(outer, state[_LOWER_POWER + run], rate, decay, alignment)
        state[OUTER + run] = stepped if state[_DEPTH + run] > 1.0 else outer


@unfused
def _move_inner(networks: Networks, scale: float, leaves_plane: bool) -> None:
    """Step b, and update the least slack in Theorem 3's condition."""
    state = networks.state
    for run in range(count_runs(networks)):
        along, across = state[ALONG + run], state[ACROSS + run]
        rate, unit_squared = state[_RATE + run], state[UNIT_SQUARED + run]
        keep, push = 1.0 - rate * state[_DECAY + run], rate * state[GAIN + run] * scale
        new_along = keep * along + push * state[FORCE_ALONG + run]
        new_across = keep * across + push * state[FORCE_ACROSS + run]
        overlap = along * new_along + across * new_across * unit_squared
        if leaves_plane:
            new_across = math.sqrt(new_across**2 + (push * state[FORCE_OUTSIDE + run]) ** 2)
        new_norm = math.sqrt(new_along**2 + new_across**2 * unit_squared)
        slack = step_slack(networks.c0 * rate, along, state[_NORM + run], overlap, new_norm)
        state[SLACK + run] = slack if slack < state[SLACK + run] else state[SLACK + run]
        state[ALONG + run], state[ACROSS + run] = new_along, new_across
        state[_NORM + run] = new_norm


@kernel
def _power_of_outer(networks: Networks) -> None:
    """Compute a^(N-2) by repeated squaring, one bit of all the exponents at a time."""
    state, largest = networks.state, networks.deepest - 2
    for run in range(count_runs(networks) if largest > 0 else 0):
        state[_LOWER_POWER + run], state[_BASE + run] = 1.0, state[OUTER + run]
        state[_EXPONENT + run] = state[_DEPTH + run] - 2.0 if state[_DEPTH + run] > 2.0 else 0.0
    while largest > 0:
        for run in range(count_runs(networks)):
            base, half = state[_BASE + run], np.floor(0.5 * state[_EXPONENT + run])
            state[_LOWER_POWER + run] *= base if state[_EXPONENT + run] > 2.0 * half else 1.0
            state[_BASE + run], state[_EXPONENT + run] = base * base, half
        largest >>= 1


@kernel
def _update_gains(networks: Networks) -> None:
    """Recompute each run's a^(N-1): NaN if the run has blown up, 0 if its layers underflow."""
    _power_of_outer(networks)
    state, in_range = networks.state, True
    for run in range(count_runs(networks)):
        gain = state[GAIN + run] = state[_LOWER_POWER + run] * state[OUTER + run]
        in_range &= (state[_NORM + run] * abs(gain) < BLOWN_UP) & (state[_NORM + run] >= VANISHED)
    for run in range(0 if in_range else count_runs(networks)):
        norm = state[_NORM + run]
        if not norm * abs(state[GAIN + run]) < BLOWN_UP:
            state[OUTER + run] = state[ALONG + run] = state[ACROSS + run] = math.nan
            state[GAIN + run] = state[SLACK + run] = math.nan
        elif norm < VANISHED and state[_DEPTH + run] > 1.0:
            state[OUTER + run] = state[ALONG + run] = state[ACROSS + run] = state[GAIN + run] = 0.0


@kernel
def _look_up_rates(networks: Networks, rates: Array, column: int) -> None:
    """Give each run its learning rate, if any has changed: this gather does not vectorise."""
    for schedule in range(len(rates)):
        if column == 0 or rates[schedule, column] != rates[schedule, column - 1]:
            for run in range(count_runs(networks)):
                networks.state[_RATE + run] = rates[np.uint64(networks.schedule[run]), column]
            return


@kernel
def step(networks: Networks, rates: Array, column: int, scale: float, leaves_plane: bool) -> None:
    """Step each network along ``scale`` times the negative gradient in the ``FORCE`` rows.

    If the step leaves the plane, the plane turns to follow w, and the coordinate across is then a
    length. Otherwise that coordinate keeps its sign.
    """
    _look_up_rates(networks, rates, column)
    if networks.deepest > 1:
        _move_outer(networks, scale)
    _move_inner(networks, scale, leaves_plane)
    _update_gains(networks)


@kernel
def first_record(networks: Networks, first_step: int) -> int:
    """Return the index of the first record that is due after ``first_step`` steps."""
    return int(np.searchsorted(networks.recorded, first_step + 1))


@kernel
def keep_record(networks: Networks, steps_taken: int, record: int) -> int:
    """Record the state if this record is due now. Return the index of the next record."""
    if record == networks.recorded.size or networks.recorded[record] != steps_taken:
        return record
    for run in range(count_runs(networks)):
        for quantity in range(len(RECORDED)):
            networks.records[run, record, quantity] = networks.state[quantity * _ROW + run]
    return record + 1
