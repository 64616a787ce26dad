"""Runs that were each recorded at times of their own, and are NaN at the others'."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..values.rules import Array
from .per_run import Group, Output, map_runs


def _has_holes(known: Any) -> Any:
    """Flag the curves, along the last axis, that have a NaN between two records."""
    return (np.diff(known, axis=-1, prepend=False, append=False).sum(axis=-1)) > 2


def on_own_records(function: Callable[[Group], Sequence[Array]], group: Group) -> list[Array]:
    """Call a function whose results lie along time, showing it only each run's own records."""
    known, results = ~np.isnan(group.variables["log_gap"]), list(function(group))
    for run in np.flatnonzero(_has_holes(known)):
        own = known[run]
        variables = {
            name: values[[run]][:, own if values.shape[1] == own.size else slice(None)]
            for name, values in group.variables.items()
        }
        found = function(group._replace(time=group.time[own], t=group.t[own], variables=variables))
        for result, values in zip(results, found, strict=True):
            result[run], result[run, own] = np.nan, values[0]
    return results


def bridged(curves: Array, time: Array) -> Array:
    """Interpolate runs, along the axes (..., run, time), linearly between their own records.

    A median over runs would jump wherever one drops out. So near either end, at times where a run
    is missing only because it is recorded less often, all runs are made NaN.
    """
    known = ~np.isnan(curves)
    holes = _has_holes(known)
    if not holes.any():
        return curves
    curves = curves.copy()
    incomplete = np.zeros((*curves.shape[:-2], time.size), bool)
    for index in map(tuple, np.argwhere(holes)):
        own, (first, last) = time[known[index]], time[known[index[:-1]].any(axis=0)][[0, -1]]
        curves[index] = np.interp(time, own, curves[index][known[index]], np.nan, np.nan)
        longest_gap = 2 * np.diff(own).max()
        incomplete[index[:-1]] |= (time < own[0]) & (own[0] - first < longest_gap)
        incomplete[index[:-1]] |= (time > own[-1]) & (last - own[-1] < longest_gap)
    return np.where(incomplete[..., None, :], np.nan, curves)


def _final(group: Group) -> list[Array]:
    log_gap = group.variables["log_gap"]
    last = (np.arange(group.t.size) * ~np.isnan(log_gap)).argmax(axis=1)
    return [log_gap[np.arange(len(last)), np.where(group.status != "ok", -1, last)]]


def final_log_gap(runs: xr.Dataset) -> xr.Variable:
    """Return ``log_gap`` at each run's own last record; NaN if the run broke off."""
    output = {"final": Output("log_gap at the last record")}
    return map_runs(runs, _final, ["log_gap", "status"], output)["final"].variable
