"""Apply array functions to runs lazily, a block at a time, whatever the sweep's dimensions."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..dataset import decoding, schema
from ..problem.setting import PARAMETERS, Setting
from ..values.errors import BadValueError
from ..values.rules import Array


class Output(NamedTuple):
    """A result's meaning, type and dimensions within one run."""

    long_name: str
    dims: tuple[str, ...] = ()
    dtype: Any = float


class Group(NamedTuple):
    """Runs of one setting. Arrays have the axes (neuron, run, time), without any that is absent.

    What is constant in time has a last axis of length 1.
    """

    setting: Setting | None
    time: Array
    t: Array
    variables: dict[str, Array]
    angular: bool = True  # Whether the gap is 1 - cos θ, and not what `gap_of` made it.

    @property
    def status(self) -> Any:
        """How each run ended; ``ok`` for all if the runs do not say."""
        return self.variables.get("status", np.array([["ok"]]))[:, 0]


def text(options: Sequence[str]) -> np.dtype[Any]:
    """Return the fixed-width type that holds any of the options."""
    return np.array(options).dtype


def as_floats(values: Any) -> Array:
    """Give a kernel one type of array, read-only and contiguous, so that it is compiled once."""
    view = np.ascontiguousarray(values, float).view()
    view.flags.writeable = False
    return view


def labelled(
    runs: xr.Dataset, variables: Mapping[str, xr.Variable], outputs: Mapping[str, Output]
) -> xr.Dataset:
    """Put results on those coordinates of the runs that still apply, with fresh attributes."""
    dims = {dim for variable in variables.values() for dim in variable.dims}
    kept = {name: c.variable for name, c in runs.coords.items() if set(c.dims) <= dims}
    if taken := kept.keys() & variables.keys():
        name = min(map(str, taken))
        raise BadValueError(f"the result has a variable {name!r}; rename that coordinate of runs")
    words = {k: runs.attrs[k] for k in ("title", schema.CLOCK_ATTRIBUTE) if k in runs.attrs}
    result = xr.Dataset(variables, kept, words)
    return schema.describe(result, {n: schema.Meaning(o.long_name) for n, o in outputs.items()})


def with_coordinates(runs: xr.Dataset) -> xr.Dataset:
    """Undo ``reset_coords``, so that runs do not pass for ones whose setting is unknown."""
    if "source" not in runs.data_vars:
        return runs
    return runs.set_coords(runs.data_vars.keys() & {*schema.COORDINATES, *PARAMETERS})


def _setting_numbers(runs: xr.Dataset) -> tuple[xr.Variable, list[Setting | None]]:
    """Give each cell a number. Imported runs may have no setting, yet differ in their clocks."""
    if not decoding.unstated(runs):
        settings = decoding.settings(runs)
        numbers = np.arange(settings.size).reshape(settings.shape)
        return xr.Variable(settings.dims, numbers), list(settings.values.flat)
    clock = runs.variables["flow_time"].to_base_variable().isel(time=0)
    return xr.Variable(clock.dims, np.arange(clock.size).reshape(clock.shape)), [None] * clock.size


def map_runs(
    runs: xr.Dataset,
    function: Callable[[Group], Sequence[Any]],
    inputs: Sequence[str],
    outputs: Mapping[str, Output],
    *,
    neurons_together: bool = False,
    sizes: Mapping[str, int] | None = None,
) -> xr.Dataset:
    """Call ``function`` on each group of runs that share a setting.

    It gets those of ``inputs`` that the runs have, and returns one array per output, with a first
    axis of runs. Unless ``neurons_together``, each neuron counts as a run.
    """
    schema.require_runs(runs)
    runs = with_coordinates(runs)
    numbers, settings = _setting_numbers(runs)
    names = [name for name in inputs if name in runs.variables]
    core = ("neuron", "time") if neurons_together else ("time",)
    arrays = [runs.variables[name].to_base_variable() for name in (*names, "flow_time")]
    cores = [[dim for dim in core if dim in array.dims] for array in arrays]
    arrays = [
        array.chunk(dict.fromkeys(dims, -1)) if array.chunks else array
        for array, dims in zip(arrays, cores, strict=True)
    ]
    time, angular = runs["time"].values, not schema.gap_name(runs)
    known = {str(dim): size for dim, size in runs.sizes.items()} | dict(sizes or {})
    shapes = [tuple(known[dim] for dim in output.dims) for output in outputs.values()]
    dtypes = [output.dtype for output in outputs.values()]

    def on_block(cell: Any, *blocks: Any) -> Any:
        own = [b.shape[b.ndim - len(dims) :] for b, dims in zip(blocks, cores, strict=True)]
        leading = np.broadcast_shapes(
            cell.shape, *(b.shape[: b.ndim - len(s)] for b, s in zip(blocks, own, strict=True))
        )
        count, cell = math.prod(leading), np.broadcast_to(cell, leading).ravel()
        *flat, clock = (
            np.broadcast_to(b, leading + s).reshape(count, *s)
            for b, s in zip(blocks, own, strict=True)
        )
        results = [np.empty((count, *s), d) for s, d in zip(shapes, dtypes, strict=True)]
        for number in np.unique(cell):
            members, variables = np.flatnonzero(cell == number), {}
            together = members[-1] - members[0] == members.size - 1  # Then nothing is copied.
            rows = slice(members[0], members[-1] + 1) if together else members
            for name, values, dims in zip(names, flat, cores, strict=False):
                chosen = values[rows] if "time" in dims else values[rows][..., None]
                variables[name] = chosen.swapaxes(0, 1) if "neuron" in dims else chosen
            group = Group(settings[number], time, clock[members[0]], variables, angular)
            for result, values in zip(results, function(group), strict=True):
                result[rows] = values
        whole = tuple(r.reshape(leading + s) for r, s in zip(results, shapes, strict=True))
        return whole if len(whole) > 1 else whole[0]

    variables = xr.apply_ufunc(
        on_block,
        numbers,
        *arrays,
        input_core_dims=[[], *cores],
        output_core_dims=[output.dims for output in outputs.values()],
        dask="parallelized",
        output_dtypes=dtypes,
        dask_gufunc_kwargs={"output_sizes": dict(sizes or {})},
        keep_attrs=False,
    )
    order = [*runs["log_gap"].dims, ...]
    found = {}
    for (name, output), variable in zip(
        outputs.items(), variables if len(outputs) > 1 else [variables], strict=True
    ):
        first = [dim for dim in order if dim not in output.dims]
        found[name] = variable.transpose(*first, *output.dims, missing_dims="ignore")
    return labelled(runs, found, outputs)
