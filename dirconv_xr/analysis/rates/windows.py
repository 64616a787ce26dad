"""Choose, from each run alone, the records that a rate is fitted to."""

import math
from typing import Any

import numpy as np

from ...core.jit import kernel
from ...core.rules import Array
from ...theory.asymptotics import FLOOR_CLEARANCE, PREDICTED, log_floor
from ..per_run import Group

INPUTS = ("log_gap", "norm", "turning_time", "resolution")

_RESOLUTION_CLEARANCE = 100.0
# Noise is sought among records that differ by 3% in time or by 0.3 in log_gap, so that it matters
# little how densely a run was logged.
_SPACING, _MOVE = 1.03, 0.3
# At its floor a run changes direction at half of those records or more, and before it at none.
# A cumulative sum, run backwards, finds the change; a steady fall over 30% in time ends it.
_TURN_SHARE, _EVIDENCE, _CALM = 0.25, 2.0, 1.3


def log_resolution(group: Group, clearance: float = 1.0) -> Array:
    """Return the log_gap of an angle ``clearance`` times the smallest that is trusted."""
    resolution = group.variables.get("resolution", np.zeros((1, 1)))
    # Numbers with few digits would have no record left, so beyond 0.1 the clearance falls to 10.
    angle = np.minimum(clearance * resolution, np.maximum(10 * resolution, 0.1))
    with np.errstate(divide="ignore"):
        return np.log(angle**2 / 2)


@kernel
def _onset_of_noise(t: Array, values: Array) -> float:
    """Return the time at which a final stretch of ups and downs begins; inf if there is none."""
    onset, score, best, highest = math.inf, 0.0, 0.0, -math.inf
    for i in range(values.size - 2, 0, -1):
        score += ((values[i + 1] - values[i]) * (values[i] - values[i - 1]) < 0) - _TURN_SHARE
        highest = max(highest, values[i + 1])
        if score > best:
            onset, best = t[i], score
        elif score < best - _EVIDENCE and _CALM * t[i] < min(onset, t[-1]) and values[i] > highest:
            break
    return onset if best >= _EVIDENCE else math.inf


@kernel
def _clear_of_observed_floor(t: Array, log_gap: Array, axes: float, clearance: float) -> Any:
    """Flag the records that come before a run's own noise, and lie well above it.

    The floor sinks with time, so it is measured soon after the noise sets in, not at the end.
    Noise along ``axes`` directions gives log_gap a variance of about 2/axes at the floor. Where it
    has less, only that share of the gap is noise.
    """
    clear, kept = np.ones(log_gap.shape, np.bool_), np.empty(t.size, np.int64)
    for run, gaps in enumerate(log_gap):
        count = 0
        for i in range(t.size):
            j = kept[count - 1] if count else i
            apart = t[i] > _SPACING * t[j] or abs(gaps[i] - gaps[j]) > _MOVE
            if math.isfinite(gaps[i]) and (count == 0 or apart):
                kept[count], count = i, count + 1
        onset = _onset_of_noise(t[kept[:count]], gaps[kept[:count]])
        if onset < math.inf:
            stretch = gaps[(onset <= t) & (t <= 2 * onset) & np.isfinite(gaps)]
            stretch = stretch[stretch.size // 2 :]
            share = axes * stretch.var() / 2
            level = np.log(clearance * np.exp(stretch).mean() * (share if share < 1 else 1.0))
            clear[run] = (t < onset) & (gaps > level)
    return clear


def _clear_of_floor(group: Group, turned: Any) -> Any:
    """Flag the records before the noise floor: the predicted one, or else the one observed."""
    setting, log_gap = group.setting, np.ascontiguousarray(group.variables["log_gap"], float)
    if setting is not None and not setting.stochastic:
        return True
    predicted: Any = False
    known: Any = np.False_
    if setting is not None and setting in PREDICTED and "norm" in group.variables:
        floor, _ = log_floor(setting, group.time, group.variables["norm"])
        near = log_gap < floor + math.log(FLOOR_CLEARANCE)
        # Near the origin the floor is high, so an approach counts only once the run was clear.
        begun = np.logical_or.accumulate(turned & ~near, axis=1)
        predicted = begun & ~np.logical_or.accumulate(near & begun, axis=1)
        known = ~(np.isnan(floor) & np.isfinite(log_gap)).any(axis=1, keepdims=True)
    if known.all():
        return predicted
    axes = math.inf if setting is None else setting.dimension - 1.0
    observed = _clear_of_observed_floor(np.array(group.t, float), log_gap, axes, FLOOR_CLEARANCE)
    return np.where(known, predicted, observed)


def default_window(group: Group) -> tuple[Any, Any]:
    """Return each run's first and last record: [max(2T, t_end/10), t_end].

    t_end is the last record before the gap comes within a factor of 100 of the noise floor, or
    the angle within that factor of the resolution. Where no turning time T tells when convergence
    sets in, the window begins at its largest gap.
    """
    t, log_gap, index = group.t, group.variables["log_gap"], np.arange(group.t.size)
    turning = group.variables.get("turning_time", np.full((1, 1), np.nan))
    turned = (t > 0) & ~(t < 2 * turning)
    usable = turned & np.isfinite(t) & (log_gap > log_resolution(group, _RESOLUTION_CLEARANCE))
    usable &= _clear_of_floor(group, turned)
    last = np.where(usable, index, -1).max(axis=1)
    decade = np.searchsorted(t, t[last] / 10 * (1 + 1e-12), side="right") - 1
    usable &= index >= decade[:, None]
    highest = np.where(usable, log_gap, -np.inf).argmax(axis=1)
    return np.where(np.isnan(turning[:, 0]), highest, usable.argmax(axis=1)), last
