"""The sums over every step that the paper's bounds on descent are made of."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..compiling.jit import allocating
from ..problem.schedules import Schedule
from ..values.rules import Array


@allocating
def _accumulate(
    steps: Any, rates: Array, increments: Array, since: Array, state: Array, time: Any, sums: Array
) -> None:
    """Advance each run's two running sums over some steps, and store S_n at the records."""
    squares, totals, record = state[0], state[1], np.searchsorted(time, steps[0] + 1)
    for n in range(steps.size):
        step, rate, increment = float(steps[n]), rates[n], increments[n]
        for run in range(since.size):
            squares[run] += increment if step >= since[run] else 0.0
            term = rate / math.sqrt(squares[run])
            totals[run] += term if step >= since[run] else 0.0
        if record < time.size and time[record] == steps[n] + 1:
            for run in range(since.size):
                sums[run, record] = totals[run]
            record += 1


def step_sums(
    schedule: Schedule, increment: Callable[[Array], Array], starts: Array, time: Any
) -> Array:
    """Return `Run.step_sum` along (run, record), from each run's offset and first step."""
    offset, since = starts.T
    first, sums = np.trunc(since, dtype=float), np.zeros((offset.size, time.size))
    state = np.array([offset, np.zeros(offset.size)], float)
    for start, rates in schedule.slices(int(first.min()), int(time[-1])):
        increments = np.array(np.broadcast_to(increment(rates), rates.shape), float)
        steps = start + np.arange(rates.size)
        _accumulate(steps, rates, increments, first, state, time.astype(np.int64), sums)
    sums[time < since[:, None]] = np.nan
    return sums
