"""The mean gap at which the noise of SGD's batches balances the drift.

Near the target, the part of the direction across it is an Ornstein–Uhlenbeck process: the gradient
pulls it back at a rate that the norm sets, and each batch scatters it. The floor is its variance.
"""

import math
from typing import Any

import numpy as np

from ..compiling.jit import allocating
from ..engines.gradients.profile import profile_of
from ..problem.models import Linear
from ..problem.schedules import ConstantSchedule
from ..problem.scope import Scope
from ..problem.setting import Setting
from ..values.rules import Array
from .stretches import stretches

FLOOR_KNOWN = Scope([Linear], allows=["weight_decay"])
# A gap this many times SGD's noise floor is taken to be unaffected by it.
FLOOR_CLEARANCE = 100.0
# Past this value of the effective step or of (r·θ)², the floor's formula is over 20% too low.
_SMALL = 0.25
_STRETCHES_AT_ONCE = 1024


def _stationary(setting: Setting, rate: Array, norm: Array) -> tuple[Array, Array, Any]:
    """Return the stationary mean gap at a fixed learning rate and norm.

    Also return the rate in flow time at which the angle contracts, and where the linearisation
    holds: the step and r·θ must be small.
    """
    assert setting.batch_size is not None
    profile = profile_of(setting)
    speed = profile.c0 / math.pi * norm ** (1 - 2 / setting.depth)
    spread = (setting.dimension - 1) * math.pi**2 / (4 * setting.batch_size * profile.c0**2)
    step = rate * speed
    gap = spread * step * profile.noise(norm)
    squared_r_theta = 2 * gap * np.maximum(profile.c0 * norm, 1) ** 2
    return gap, speed, (step < _SMALL / math.pi) & (squared_r_theta < _SMALL)


@allocating
def _relax(state: Array, goal: Array, kept: Array) -> Array:
    """Follow V ← goal + (V - goal)·kept along each row, and leave the last V in ``state``."""
    path = np.empty_like(goal)
    for row in range(len(goal)):
        for i in range(goal.shape[1]):
            if kept[row, i] < 1.0:
                state[row] = goal[row, i] * (1.0 - kept[row, i]) + state[row] * kept[row, i]
            path[row, i] = state[row]
    return path


def _under_schedule(setting: Setting, time: Array, norm: Array) -> tuple[Array, Array]:
    """Return the gap that noise has built up, and the part of it from steps that were not small.

    Each step moves it toward that step's stationary value. The difference shrinks by the square of
    the factor by which the angle does.
    """
    assert setting.schedule is not None
    cut = stretches(setting.schedule, time)
    records, spans = np.searchsorted(cut.step, time), np.diff(cut.flow_time, prepend=0.0)
    position = np.nan_to_num(np.interp(cut.flow_time, cut.flow_time[records], range(time.size)))
    state, found = np.zeros((2, len(norm))), np.empty((2, *norm.shape))
    for start in range(0, spans.size, _STRETCHES_AT_ONCE):
        part = slice(start, start + _STRETCHES_AT_ONCE)
        before, after = (norm[:, edge(position[part]).astype(int)] for edge in (np.floor, np.ceil))
        between = np.ascontiguousarray(before + position[part] % 1 * (after - before))
        gap, speed, small = _stationary(setting, cut.rate[part], between)
        kept = np.exp(-2 * speed * spans[part])
        inside = (part.start <= records) & (records < part.stop)
        for which, goal in enumerate((gap, np.where(small, 0.0, gap))):
            found[which][:, inside] = _relax(state[which], goal, kept)[:, records[inside] - start]
    # What happened where the norm is missing is not known, and would be remembered.
    return np.where(np.logical_or.accumulate(np.isnan(norm), axis=1), np.nan, found[0]), found[1]


def log_floor(setting: Setting, time: Array, norm: Array) -> tuple[Array, Any]:
    """Return ln E[1 - cos θ] of SGD on spherical inputs at its floor, and where that is valid.

    Under a constant rate the floor is the balance of noise and drift. A rate that falls freezes
    earlier noise in. For two neurons this is the formula of depth 1, which is only a guide.
    """
    assert setting.schedule is not None
    with np.errstate(all="ignore"):
        if isinstance(setting.schedule, ConstantSchedule):
            gap, _, valid = _stationary(setting, setting.schedule.rates(0), norm)
            return np.log(gap), valid
        gap, from_large_steps = _under_schedule(setting, time, norm.reshape(-1, time.size))
        return np.log(gap).reshape(norm.shape), (from_large_steps <= _SMALL * gap).reshape(
            norm.shape
        )
