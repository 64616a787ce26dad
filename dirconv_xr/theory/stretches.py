"""A piecewise constant approximation of a schedule. A stretch is one of its pieces."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ..problem.schedules import ConstantSchedule, Schedule
from ..values.rules import Array

# Within a stretch the logarithm of the rate changes by less than this.
_WIDTH = 0.05


class Stretches(NamedTuple):
    """Where each stretch ends, and its rate. The first is empty, and ends at step 0."""

    step: Any
    flow_time: Array
    rate: Array


@functools.lru_cache(maxsize=64)
def _stretches(schedule: Schedule, records: bytes) -> Stretches:
    ends = [np.zeros(1, np.int64), np.frombuffer(records, np.int64)]
    if not isinstance(schedule, ConstantSchedule):
        for start, rates in schedule.slices(0, int(ends[1][-1])):
            with np.errstate(divide="ignore"):
                level = np.floor(np.log(rates) / _WIDTH)
            ends.append(start + np.flatnonzero(np.append(True, level[1:] != level[:-1])))
    step = np.unique(np.concatenate(ends))
    middle = (step + np.append(1, step[:-1]) - 1) // 2
    return Stretches(step, schedule.elapsed(step), schedule.rates(middle))


def stretches(schedule: Schedule, time: Array) -> Stretches:
    """Cut the steps up to the last of ``time``, so that each of those ends a stretch."""
    return _stretches(schedule, np.asarray(time, np.int64).tobytes())
