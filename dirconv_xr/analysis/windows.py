"""Choose, from each run alone, the records that a rate is fitted to."""

import math
from typing import Any

import numpy as np

from ..spec.rules import Array
from ..theory.laws import FLOOR_CLEARANCE, log_floor
from .per_run import Group

INPUTS = ("log_gap", "norm", "turning_time", "resolution")

_TAIL_SHARE, _SHORTEST_TAIL, _RISES_AT_FLOOR = 0.1, 12, 0.2
_RESOLUTION_CLEARANCE = 100.0


def _last(flags: Any) -> Any:
    """Return the index of each row's last true flag, or -1."""
    return np.where(flags.any(axis=1), flags.shape[1] - 1 - flags[:, ::-1].argmax(axis=1), -1)


def _observed_floor(log_gap: Array) -> Array:
    """Return ln of the mean gap over the last records, if they wander as noise does; else -inf.

    A converging run falls from record to record. At its floor it rises about every other time.
    """
    known = np.isfinite(log_gap)
    from_end = np.cumsum(known[:, ::-1], axis=1)[:, ::-1]
    length = np.maximum(_TAIL_SHARE * from_end[:, :1], _SHORTEST_TAIL).astype(int)
    tail = np.take_along_axis(
        np.where(known & (from_end <= length), log_gap, np.nan),
        np.argsort(~(known & (from_end <= length)), axis=1, kind="stable")[:, : length.max()],
        axis=1,
    )
    steps = np.diff(tail, axis=1)
    enough = _RISES_AT_FLOOR * np.isfinite(steps).sum(axis=1)
    wanders = ((steps > 0).sum(axis=1) > enough) & ((steps < 0).sum(axis=1) > enough)
    level = np.log(np.nansum(np.exp(tail), axis=1) / np.isfinite(tail).sum(axis=1))
    return np.where(wanders, level, -np.inf)[:, None]


def default_window(group: Group) -> tuple[Any, Any]:
    """Return each run's first and last record: [max(2T, t_end/10), t_end].

    t_end is the last record before the gap comes within a factor of 100 of the noise floor, or
    the angle within that factor of the resolution.
    """
    setting, t, variables = group.setting, group.t, group.variables
    log_gap = variables["log_gap"]
    turned = t >= 2 * np.nan_to_num(variables.get("turning_time", np.zeros((1, 1))), posinf=np.inf)
    smallest = _RESOLUTION_CLEARANCE * variables.get("resolution", np.zeros((1, 1)))
    with np.errstate(all="ignore"):
        usable = np.isfinite(log_gap) & np.isfinite(t) & (log_gap > np.log(smallest**2 / 2))
        if setting is None or (setting.stochastic and not setting.reduced):
            usable &= log_gap > _observed_floor(log_gap) + math.log(FLOOR_CLEARANCE)
        elif setting.stochastic:
            floor, _ = log_floor(setting, group.time, variables["norm"])
            floor = (
                np.where(np.isnan(floor), _observed_floor(log_gap), floor)
                if np.isnan(floor).any()
                else floor
            )
            near = log_gap < floor + math.log(FLOOR_CLEARANCE)
            # Early on, a run far from the target can be as noisy as its gap is large.
            clear = np.logical_or.accumulate(turned & ~near, axis=1)
            usable &= clear & ~np.logical_or.accumulate(near & clear, axis=1)
    last = _last(usable)
    decade = np.searchsorted(t, t[last] / 10 * (1 + 1e-12), side="right") - 1
    first = np.maximum(decade, np.where(turned & (t > 0), np.arange(t.size), t.size).min(axis=1))
    # Where no turning time tells when convergence sets in, the largest gap does.
    if setting is None or not setting.reduced:
        candidates = usable & (np.arange(t.size) >= first[:, None])
        highest = np.where(candidates, log_gap, -np.inf).argmax(axis=1)
        first = np.where(candidates.any(axis=1), highest, first)
    return first, last
