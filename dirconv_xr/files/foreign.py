"""Give trajectories from elsewhere the coordinates and constants of simulated runs."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..dynamics import engine
from ..spec import rules
from ..spec.distributions import Distribution
from ..spec.methods import Method
from ..spec.models import Model
from ..spec.setting import Setting
from ..sweep import cells, coordinates, schema
from ..sweep.times import recorded_times

_EPSILON = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23}


def rounding(dtype: Any) -> float:
    """Return a few units of rounding for NumPy's, JAX's, PyTorch's or pandas' type."""
    return 4 * _EPSILON.get(str(dtype).lower().rpartition(".")[2], 2.0**-52)


def _clock(time: Any, method: Method | None) -> dict[str, Any]:
    time = np.asarray(time)
    increasing = (
        time.dtype.kind in "iuf" and np.isfinite(time).all() and (time[1:] > time[:-1]).all()
    )
    if not (increasing and time.size and time[0] >= 0):
        wanted = "numbers that increase from 0 or later, without repeats"
        raise ValueError(rules.complaint("time", wanted, time.tolist()))
    if method is None:
        return {"time": time, "flow_time": ("time", time.astype(float))}
    checked = recorded_times(time, coordinates.require_method(method))
    return coordinates.method_coordinates(method, checked)


def stated(
    data: xr.Dataset, model: Model | None, method: Method | None, distribution: Any, **known: Any
) -> xr.Dataset:
    """Add the coordinates of what the user has stated about runs."""
    found = _clock(data["time"].values, method) | {"source": "imported", "random": True} | known
    if model is not None:
        found |= coordinates.model_coordinates(model)
        if model.neurons != data.sizes.get("neuron", 1):
            raise ValueError(
                f"{model!r} has {model.neurons} weight vector(s) per time, and the data has "
                f"{data.sizes.get('neuron', 1)}; two neurons go along a dimension named neuron"
            )
    if distribution is not None:
        laws = coordinates.distribution_axis(distribution)
        found |= coordinates.distribution_coordinates(laws)
        coordinates.dimension_axis(np.ravel(known["dimension"]).tolist(), None, [], laws.values)
    new = xr.Dataset(coords=found)
    for name in (name for name in schema.SWEEP_DIMS if name in new.coords):
        theirs, ours = (d[name].values.tolist() if name in d.coords else None for d in (data, new))
        if data.sizes.get(name) != new.sizes.get(name) or theirs not in (None, ours):
            raise ValueError(
                f"{name} is stated as {ours}, but in the data it is {theirs or 'not a dimension'}; "
                "state a list for a dimension of the data, with the same labels, and else one value"
            )
    return data.assign_coords(new.coords)


def per_run(
    runs: xr.Dataset, measure: Callable[[Setting | None, tuple[int, ...]], Mapping[str, Any]]
) -> xr.Dataset:
    """Add what ``measure(setting, position)`` returns for each run, in the schema's dimensions."""
    sizes = {dim: runs.sizes[dim] for dim in schema.sweep_dims(runs)}
    settings = xr.Variable((), None) if cells.unstated(runs) else cells.settings(runs)
    settings_array, arrays = settings.set_dims(sizes).values, {}
    for position in np.ndindex(*sizes.values()):
        for name, value in measure(settings_array[position], position).items():
            dims = schema.MEASUREMENTS[name].dims
            own = {dim: runs.sizes[dim] for dim in dims if dim in runs.dims}
            if name not in arrays:
                arrays[name] = xr.Variable(
                    [*sizes, *own], np.empty([*sizes.values(), *own.values()])
                )
            arrays[name].data[position] = np.reshape(value, list(own.values()))
    return runs.assign(arrays)


def constants(setting: Setting, start: Any) -> dict[str, Any]:
    """Compute c0 and the turning point. The user's training set is unknown, but its law is not."""
    population: Distribution = setting.distribution.population
    if not population.runnable:
        raise ValueError(
            "a Sampler cannot be stated for imported runs; leave distribution out, or state the "
            "law that comes closest"
        )
    return engine.constants(dataclasses.replace(setting, distribution=population), start, None)


def finish(runs: xr.Dataset, starts: xr.Variable | None, title: str | None) -> xr.Dataset:
    """Name each run's start, if `population` can run from it, and describe everything."""
    settings = [] if cells.unstated(runs) else list(cells.settings(runs).values.flat)
    fresh = all(math.isinf(setting.distribution.sample_size) for setting in settings)
    if settings and fresh and starts is not None and (starts != "").all():
        runs = runs.assign_coords(initialization_spec=starts)
    runs = runs.transpose(*schema.sweep_dims(runs), *schema.RUN_DIMS, missing_dims="ignore")
    runs.attrs = schema.provenance("Imported runs" if title is None else rules.text("title", title))
    return schema.finish(runs, settings)
