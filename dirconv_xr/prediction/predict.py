"""`predict`: the closure for every cell of a sweep, and where it is not to be trusted."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..analysis.per_run import Output, labelled, text, with_coordinates
from ..dataset import decoding, schema
from ..engines.interrupt import interruptible
from ..problem.methods import SGD
from ..problem.models import Linear
from ..problem.schedules import Schedule
from ..problem.scope import Scope
from ..problem.setting import Setting
from ..problem.starts import NormalStart, Start
from ..values import rules
from ..values.errors import BadValueError
from ..values.rules import Array
from .closure import A, Mixture, Q, Training, advance
from .moments import INPUTS, TEACHERS, Table, empty_table
from .quantiles import OUTERMOST, angle_and_norm, initial_laws

_SCOPE = Scope([Linear], [SGD], allows=["weight_decay", "teacher"])
_LARGEST_ERROR = 0.04
_FEWEST_SAMPLES = 100

_TOO_EARLY = f"the first {_FEWEST_SAMPLES} samples are too few for their noise to be nearly normal"
_TOO_ROUGH = (
    "the runs spread too widely or too unevenly for two moments to describe them; use a smaller "
    "learning rate or a larger batch, or simulate"
)
_NO_DIRECTION = "the start is the origin, which has no direction"
_OUT_OF_RANGE = "the norm blows up, or the network collapses to the origin"
_QUANTILES = rules.Sweepable(
    rules.number(
        f"a probability from {OUTERMOST} to {1 - OUTERMOST}",
        lambda p: OUTERMOST <= round(p, 12) <= 1 - OUTERMOST,
    )
)
_OUTPUTS = {
    "log_gap": Output("predicted quantile of ln(1 - cosine to the target)"),
    "angle": Output("predicted quantile of the angle to the target"),
    "norm": Output("predicted quantile of the norm of the weights"),
    "reason": Output("why nothing is predicted"),
}


def _why_out_of_scope(setting: Setting, start: Start | None) -> str:
    """Say what puts a cell outside the closure's scope; nothing if it lies inside."""
    excluded = _SCOPE.excluded(setting)
    if not excluded and type(setting.distribution) not in INPUTS:
        excluded.append(f"the inputs {setting.distribution.label}")
    if not excluded and type(setting.teacher) not in TEACHERS:
        excluded.append(f"the teacher {setting.teacher.label}")
    if excluded:
        return f"nothing is predicted for {' or '.join(excluded)}"
    if start is None:
        return "these runs do not say where they start; import their weights from time 0"
    if start.random and type(start) is not NormalStart:
        return f"nothing is predicted for the random start {start.label}; fix it with start_seed"
    return ""


def _rates_between(schedule: Schedule, time: Array) -> Iterator[Array]:
    """Yield the rates up to the last record in pieces, one of which ends at each record."""
    if time[0] == 0:
        yield np.empty(0)
    for first, rates in schedule.slices(0, int(time[-1])):
        inside = time[(first < time) & (time < first + rates.size)]
        yield from np.split(rates, (inside - first).tolist())


def _propagate(setting: Setting, law: Mixture, table: Table, time: Array) -> list[Array]:
    """Return the components' means and covariances, and the estimated error, at each record."""
    assert setting.schedule is not None
    assert setting.batch_size is not None
    # Inputs that are u times as long act as a rate that is u^(2/N) times as large.
    speed = table.unit ** (2 / setting.depth)
    training = Training(setting.depth, float(setting.batch_size), setting.weight_decay / speed)
    means, covariances = (np.zeros((time.size, *m.shape)) for m in (law.mean, law.covariance))
    errors, step, record = np.full(time.size, math.inf), 0, 0
    for rates in interruptible(_rates_between(setting.schedule, time)):
        for part in range(len(law.mean)):
            advance(table, training, speed * rates, law, part)
        if (error := law.error.mean()) == math.inf:
            break
        if (step := step + rates.size) == time[record]:
            means[record], covariances[record], errors[record] = law.mean, law.covariance, error
            record += 1
    return [means, covariances, errors]


def _predict_cell(setting: Setting, start: Start, time: Array, levels: Array) -> tuple[Any, ...]:
    """Return quantiles of the angle and of the norm along (level, record), and the reasons."""
    found = np.full((2, levels.size, time.size), np.nan)
    if reason := _why_out_of_scope(setting, start):
        return *found, np.full(time.size, reason)
    assert setting.batch_size is not None
    table, reasons = empty_table(setting), np.full(time.size, _TOO_ROUGH, object)
    reasons[(time > 0) & (time * setting.batch_size <= _FEWEST_SAMPLES)] = _TOO_EARLY
    for law in initial_laws(setting, start, table.unit):
        if not law.mean[:, [Q, A]].any():
            reasons[time == 0] = _NO_DIRECTION
        left = np.flatnonzero(reasons == _TOO_ROUGH)
        if not left.size:
            break
        means, covariances, errors = _propagate(setting, law, table, time[left])
        good = errors <= _LARGEST_ERROR
        found[..., left[good]] = angle_and_norm(means[good], covariances[good], setting, levels)
        reasons[left[good]], reasons[left[np.isinf(errors)]] = "", _OUT_OF_RANGE
    return found[0], found[1] / table.unit, reasons


def _predict_cells(runs: xr.Dataset, levels: Array) -> tuple[xr.Variable, ...]:
    """Apply `_predict_cell` lazily, with one task for each setting and start."""
    time = runs["time"].values
    if missing := decoding.unstated(runs):
        reason = decoding.other_gap(runs) or f"these runs do not say their {', '.join(missing)}"
        nothing = xr.Variable(("quantile", "time"), np.full((levels.size, time.size), np.nan))
        return nothing, nothing, xr.Variable("time", np.full(time.size, reason))
    settings = decoding.settings(runs)
    starts = (
        decoding.starts(runs) if "initialization_spec" in runs.coords else xr.Variable((), None)
    )
    outside = decoding.each(_why_out_of_scope, settings, starts)
    if (outside == "").any() and (time % 1).any():
        raise BadValueError(rules.complaint("time", "whole steps", time[time % 1 > 0][0].item()))
    reasons = text([_NO_DIRECTION, _TOO_EARLY, _TOO_ROUGH, _OUT_OF_RANGE, *outside.values.flat])
    cells = [v.set_dims(outside.sizes).values.ravel() for v in (settings, starts)]
    predict_cell = functools.partial(_predict_cell, time=time.astype(np.int64), levels=levels)
    numbers = xr.Variable(outside.dims, np.arange(outside.size).reshape(outside.shape))
    angle, norm, reason = xr.apply_ufunc(
        lambda number: predict_cell(cells[0][number], cells[1][number]),
        numbers.chunk(1),
        output_core_dims=[["quantile", "time"], ["quantile", "time"], ["time"]],
        vectorize=True,
        dask="parallelized",
        output_dtypes=[float, float, object],
        dask_gufunc_kwargs={"output_sizes": {"quantile": levels.size, "time": time.size}},
    )
    return angle, norm, reason.astype(reasons)


def _log_gap(angle: Array) -> Array:
    with np.errstate(divide="ignore"):
        return math.log(2) + 2 * np.log(np.sin(angle / 2))


def predict(runs: xr.Dataset, quantile: float | Sequence[float] = (0.05, 0.5, 0.95)) -> xr.Dataset:
    """Predict where SGD's runs will lie, as quantiles over seeds, without simulating any.

    The mean and covariance of the weights are carried from step to step by a moment closure. A step
    takes microseconds, whatever the batch size and the dimension.

    It covers plain `SGD` of `Linear` at any depth, under the logistic loss, with any schedule and
    weight decay; `Sphere`, `Ball` and `Gaussian` inputs; `SignTeacher` and `LogisticTeacher`; and
    a fixed start, `NormalStart`, or any random start that ``start_seed`` fixes. A
    `NormalStart` can take 64 times as long as a fixed start, and does so under 100 dimensions.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs. Only their coordinates are read, and their number of
        seeds does not matter.
    quantile : float or sequence of float, default (0.05, 0.5, 0.95)
        Probabilities from 0.001 to 0.999. A sequence makes a dimension.

    Returns
    -------
    xarray.Dataset
        Lazy ``log_gap``, ``angle`` and ``norm`` along the sweep's dimensions, ``quantile`` and
        ``time``. They are NaN outside the scope, in the first 100 samples, and wherever the
        closure estimates its own Kolmogorov distance at over 0.04; each record's ``reason`` says
        which. There is no ``seed``, unless each seed has a setting of its own, as under a prior:
        then each gets the quantiles for the values that it drew.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 4096, 1000), initialization=dc.Polar(2))
    >>> dc.predict(runs).norm.sel(time=1000).values.round(3)
    array([5.519, 5.52 , 5.521])
    """
    schema.require_runs(runs)
    runs, asked = with_coordinates(runs), np.array(_QUANTILES("quantile", quantile))
    if "quantile" in runs.variables:
        raise BadValueError("predict takes runs, not quantiles; or rename the runs' 'quantile'")
    angle, norm, reason = _predict_cells(runs, asked.ravel())
    log_gap = xr.apply_ufunc(_log_gap, angle, dask="parallelized", output_dtypes=[float])
    cells = {
        dim: runs.sizes[dim]
        for dim in schema.sweep_dims(runs["log_gap"])
        if dim != "seed" or dim in reason.dims
    }
    found = {"log_gap": log_gap, "angle": angle, "norm": norm, "reason": reason}
    result = labelled(
        runs, {n: v.set_dims(cells | dict(v.sizes)) for n, v in found.items()}, _OUTPUTS
    )
    result["angle"].attrs["units"] = "rad"
    result = result.assign_coords(quantile=asked.ravel())
    return result if asked.ndim else result.squeeze("quantile")
