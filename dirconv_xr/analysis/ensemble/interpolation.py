"""Read runs at common values of a clock, so that they can be compared at one budget."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ...dataset import schema
from ...values import rules
from ...values.errors import BadTypeError, BadValueError
from ...values.rules import Array

CLOCKS = {
    "time": schema.COORDINATES["time"],
    "flow_time": schema.COORDINATES["flow_time"],
    "samples": schema.Meaning("samples used: steps times batch size"),
}
_READINGS = rules.Sweepable(rules.NON_NEGATIVE)
# A sum of learning rates misses a round number by rounding, and its last record must still count.
_ROUNDING = 1e-9


def _read(values: Array, clock: Array, *, at: Array) -> Array:
    """Interpolate one run between the records that it has."""
    known = ~(np.isnan(values) | np.isnan(clock))
    if not known.any():
        return np.full(at.shape, np.nan)
    values, clock = values[known], clock[known]
    inside = (at >= clock[0] * (1 - _ROUNDING)) & (at <= clock[-1] * (1 + _ROUNDING))
    return np.where(inside, np.interp(at, clock, values), np.nan)


def clock_of(runs: xr.Dataset, name: str) -> xr.Variable:
    """Return what one of the `CLOCKS` reads at each record."""
    if name in runs.variables and "time" in runs[name].dims:
        return runs.variables[name].to_base_variable()
    if name != "samples" or "batch_size" not in runs.coords:
        needed = "a batch_size, which only SGD has" if name == "samples" else f"a {name}"
        raise BadValueError(f"the clock {name!r} needs runs with {needed}; use another clock")
    return clock_of(runs, "time").astype(float) * runs.variables["batch_size"].to_base_variable()


def interpolate(runs: xr.Dataset, clock: str, at: ArrayLike) -> xr.Dataset:
    """Read every run at the same values of a clock, such as one budget of samples.

    Each variable is interpolated linearly between the run's own records, on its own.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs, or a result over ``time``.
    clock : {"time", "flow_time", "samples"}
        ``samples`` is the number of steps times the batch size.
    at : float or sequence of float
        Where to read them. A sequence makes a dimension, in rising order, with the clock's name.

    Returns
    -------
    xarray.Dataset
        As lazy as ``runs``. It is NaN before a run's first record and after its last, so after a
        run has diverged too. ``time`` and ``flow_time`` say where each run was read.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(), dc.SGD(0.1, batch_size=[10, 100], steps=100))
    >>> dc.interpolate(runs, "samples", 500).time.values
    array([50.,  5.])
    """
    if not isinstance(runs, xr.Dataset):
        raise BadTypeError(f"runs must be a Dataset of runs; got {type(runs).__name__}")
    if "time" not in runs.indexes or not (np.diff(runs["time"].values) > 0).all():
        raise BadValueError("runs must have a time dimension whose labels increase")
    clock, readings = rules.choose("clock", clock, CLOCKS), _READINGS("at", at)
    own, points = clock_of(runs, clock), np.sort(np.atleast_1d(readings))
    if clock != "time" and clock in runs.dims:
        raise BadValueError(f"runs have a dimension {clock!r} already; rename it first")

    def whole(variable: xr.Variable) -> xr.Variable:
        variable = variable.to_base_variable().astype(float)
        return variable.chunk({"time": -1}) if variable.chunks else variable

    def read(variable: xr.Variable) -> Any:
        return xr.apply_ufunc(
            np.vectorize(lambda *run: _read(*run, at=points), [float], signature="(t),(t)->(n)"),
            whole(variable),
            whole(own),
            input_core_dims=[["time"], ["time"]],
            output_core_dims=[[clock]],
            exclude_dims={"time"},
            dask="parallelized",
            output_dtypes=[float],
            dask_gufunc_kwargs={"output_sizes": {clock: points.size}},
            keep_attrs=True,
        )

    found = {
        name: read(variable)
        for name, variable in runs.variables.items()
        if "time" in variable.dims and name != clock and variable.dtype.kind in "biuf"
    }
    result = runs.drop_dims("time").drop_vars(clock, errors="ignore")
    result = result.assign_coords({clock: (clock, points, CLOCKS[clock]._asdict())})
    result = result.assign(found).set_coords([name for name in found if name in runs.coords])
    return result if isinstance(readings, tuple) else result.isel({clock: 0})
