"""The noise floor that theory predicts for each run of SGD."""

import functools
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding, schema
from ...problem.methods import GD, Flow
from ...problem.models import Linear, TwoNeuron
from ...problem.scope import Scope
from ...problem.setting import Setting
from ...theory.asymptotics import unpredicted
from ...theory.noise_floor import FLOOR_KNOWN, log_floor
from ..per_run import Group, Output, map_runs, text

# Where a run has no floor.
_NOISE_FREE = Scope(
    [Linear, TwoNeuron],
    [Flow, GD],
    allows=["weight_decay", "distribution", "activation", "teacher"],
)
_NO_NORM = "the floor depends on the norm, which is missing from some records"
_NOT_SMALL = (
    "at some records the step, or the noise in r·θ, is too large for the formula; use a smaller "
    "learning rate or a larger batch"
)


def _without_floor(setting: Setting) -> str:
    """Say why no floor is predicted. Even on exact gradients, other optimizers may have one."""
    return "" if setting in _NOISE_FREE else unpredicted(FLOOR_KNOWN, setting)


def _noise_floor(other_gap: str, group: Group) -> list[Any]:
    setting, norm = group.setting, group.variables.get("norm")
    if setting is None:
        return [np.nan, other_gap]
    if reason := _without_floor(setting):
        return [np.nan, reason]
    if not setting.stochastic:
        return [-np.inf, ""]
    if norm is None:
        return [np.nan, _NO_NORM]
    floor, valid = log_floor(setting, group.time, norm)
    why = np.select([np.isnan(norm).any(axis=1), ~valid.all(axis=1)], [_NO_NORM, _NOT_SMALL], "")
    return [np.where(valid, floor, np.nan), why]


def noise_floor(runs: xr.Dataset) -> xr.Dataset:
    """Predict the mean gap at which the noise of SGD's batches balances the drift.

    Under a constant rate it is F = (d - 1)·π·η·r^(1-2/N)·E[x2² s(r|x1|)²]/(4·B·c0), at each
    run's own norm r. Under a schedule it follows F with a lag, so a falling rate freezes noise in.
    Compare it with the mean of the gap over seeds, not with the mean of ``log_gap``. On
    Gaussian inputs it is within 20% of that mean in dimensions 2 and 100, and on the circle within
    25% under a stepwise and a geometric decay. It errs low, most of all near the limits below, and
    under a rate that falls as fast as 1/n.

    The floor is the level that noise alone would hold a run at, also before the run gets there.
    For the gap itself, and its spread, use `predict`. The floor needs no start, holds for any
    spherical inputs, and under a constant rate costs the same for any number of steps.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.

    Returns
    -------
    xarray.Dataset
        ``log_gap`` over time, lazy; -inf for the plain `Flow` and `GD`, which have no floor. It is
        predicted for plain SGD on linear networks in the paper's setting, with any weight decay,
        while the step c0·η·r^(1-2/N) and (c0·r·θ)² are under 0.25. Elsewhere it is NaN, and each
        run's ``reason`` says why.
    """
    schema.require_runs(runs)
    reason = decoding.other_gap(runs)
    settings = [] if reason else list(decoding.settings(runs).values.flat)
    reasons = [reason, _NO_NORM, _NOT_SMALL, *map(_without_floor, settings)]
    outputs = {
        "log_gap": Output("ln of SGD's predicted mean gap at its noise floor", ("time",)),
        "reason": Output("why the floor is NaN at some or all records", dtype=text(reasons)),
    }
    return map_runs(runs, functools.partial(_noise_floor, reason), ["log_gap", "norm"], outputs)
