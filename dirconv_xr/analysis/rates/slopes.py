"""The slope of a run's gap."""

import functools
from typing import Any

import numpy as np
import xarray as xr

from ...problem.angles import log_gap_to_u
from ...values.rules import Array
from ..per_run import Group, Output, map_runs
from ..sparse import on_own_records
from .windows import log_resolution

_HALF_WIDTH = 0.05


def _first(values: Array) -> Array:
    return np.take_along_axis(values, np.isfinite(values).argmax(axis=1)[:, None], axis=1)


def _local_exponent(group: Group) -> list[Any]:
    log_gap, t = group.variables["log_gap"], group.t
    with np.errstate(all="ignore"):
        resolved = np.where(log_gap > log_resolution(group), log_gap, np.nan)
        u = log_gap_to_u(resolved) if group.angular else _first(log_gap) - resolved
        index, log_t, log_u = np.arange(t.size), np.log(t), np.log(np.where(u > 0, u, np.nan))
        # A difference across close records would be mostly noise, so it spans at least 10% in t.
        before = np.minimum(np.searchsorted(log_t, log_t - _HALF_WIDTH), index - 1)
        after = np.maximum(np.searchsorted(log_t, log_t + _HALF_WIDTH) - 1, index + 1)
        before, after = np.maximum(before, int(t[0] == 0)), np.minimum(after, t.size - 1)
        before = np.minimum(before, index)
        slope = (log_u[:, after] - log_u[:, before]) / (log_t[after] - log_t[before])
    return [np.where(np.isfinite(slope) & (t > 0), slope, np.nan)]


def local_exponent(runs: xr.Dataset) -> xr.Dataset:
    """Return d ln u/d ln t over time, which tends to the stretched law's exponent.

    Here u = artanh cos θ, which is about -log_gap/2 once the gap is small. After `gap_of`, u
    is how far log_gap has fallen since the first record.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.

    Returns
    -------
    xarray.Dataset
        ``exponent`` over time, lazy: a difference across the records within 5% of each time, or
        else its neighbours. It is NaN while the angle is over 90°, and beneath the resolution.
    """
    output = {"exponent": Output("local exponent d ln u / d ln t", ("time",))}
    function = functools.partial(on_own_records, _local_exponent)
    return map_runs(runs, function, ["log_gap", "resolution"], output)
