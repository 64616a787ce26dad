"""Put the runs of a cell on common records, so that their mean is one curve."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import schema
from ...values.rules import Array
from ..per_run import Group, Output, labelled


def on_common_records(t: Array, curves: Array) -> tuple[Array, Array]:
    """Return a clock, and the curves on it over the times that all of them span.

    ``t`` has a row for each curve. A curve is interpolated in ln t where it has no record of its
    own, or a clock of its own. One that has no record at all is left out.
    """
    present = ~np.isnan(curves).all(axis=1)
    if not present.any():
        return t[0], curves[:1]
    t, curves = t[present], curves[present]
    clock, known = t[t[:, -1].argmin()], np.isfinite(curves)
    same_clock = (t == clock).all(axis=1)
    wanted = known.any(axis=0) if same_clock.all() else clock > 0
    # Where one run is at its limit, so is the mean of the logarithms.
    at_limit = np.isneginf(curves).any(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        for row in np.flatnonzero(~same_clock | (known != wanted).any(axis=1)):
            own = known[row] & (t[row] > 0)
            if own.any():
                x = np.log(t[row, own])
                curves[row] = np.interp(np.log(clock), x, curves[row, own], np.nan, np.nan)
    shared = wanted & np.isfinite(curves).all(axis=0)
    return clock, np.where(shared, curves, np.where(at_limit, -np.inf, np.nan))


def distinct(curves: Array) -> Array | None:
    """Return the curves, unless they are all one run and so tell nothing of the noise."""
    same = np.array_equal(curves, np.broadcast_to(curves[0], curves.shape), equal_nan=True)
    return None if same else curves


def map_cells(
    runs: xr.Dataset,
    dim: str,
    function: Callable[[Group], Sequence[Any]],
    inputs: Sequence[str],
    outputs: Mapping[str, Output],
) -> xr.Dataset:
    """Call ``function`` on the runs along ``dim`` of each cell, for one value of each output.

    As `map_runs`, but the group has no setting, and its ``t`` has a row for each run. Without
    that dimension, each cell has one run.
    """
    names = [name for name in inputs if name in runs.variables]
    arrays = []
    for name in ("flow_time", *names):
        array = runs.variables[name].to_base_variable()
        array = array.set_dims({dim: runs.sizes.get(dim, 1), **array.sizes})
        whole = {d: -1 for d in (dim, "time") if d in array.dims}
        arrays.append(array.chunk(whole) if array.chunks else array)
    cell = functools.partial(Group, None, runs["time"].values, angular=not schema.gap_name(runs))

    def on_cell(t: Array, *values: Array) -> tuple[Any, ...]:
        columns = (v.reshape(len(t), -1) for v in values)
        found = function(cell(t, dict(zip(names, columns, strict=True))))
        return tuple(np.ravel(value)[0] for value in found)

    found = xr.apply_ufunc(
        on_cell,
        *arrays,
        input_core_dims=[[d for d in (dim, "time") if d in array.dims] for array in arrays],
        output_core_dims=[[]] * len(outputs),
        vectorize=True,
        dask="parallelized",
        # NumPy's vectorize cuts text of a fixed width short.
        output_dtypes=[float if o.dtype is float else object for o in outputs.values()],
        keep_attrs=False,
    )
    order = [*runs["log_gap"].dims, ...]
    variables = {
        name: variable.astype(output.dtype).transpose(*order, missing_dims="ignore")
        for (name, output), variable in zip(outputs.items(), found, strict=True)
    }
    return labelled(runs, variables, outputs)
