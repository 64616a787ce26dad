"""Give trajectories from elsewhere the coordinates and constants of simulated runs."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core import rules
from ..core.errors import BadTypeError, BadValueError
from ..core.frame import Frame
from ..core.rules import Array
from ..core.value import Value
from ..dataset import coordinates, decoding, schema
from ..dataset.measurements import MEASUREMENTS, Outcome, measure, to_status
from ..dataset.times import recorded_times
from ..engines.track import Track
from ..problem.distributions import Sphere
from ..problem.methods import Flow, Method
from ..problem.models import Model
from ..problem.setting import Setting
from ..problem.starts import Start
from ..problem.task import Task

# Names that the Dataset gives a meaning of its own, and so cannot tell a user's runs apart.
RESERVED = {*schema.COORDINATES, *MEASUREMENTS} - {*schema.SWEEP_DIMS, *schema.RUN_DIMS}

_HALF_PRECISIONS = {"bfloat16": 2.0**-7, "float16": 2.0**-10}


class Imported(NamedTuple):
    """One run's variables, and its start if a simulation could begin from it."""

    variables: Mapping[str, Any]
    start: Start | None = None


def rounding(values: Array, dtype: Any = float) -> float:
    """Return a few units of the rounding in values that came as any framework's ``dtype``."""
    # Logs often hold float64 copies of float32 numbers, so the values decide between those two.
    with np.errstate(over="ignore"):
        single = np.array_equal(values.astype(np.float32), values, equal_nan=True)
    name = str(dtype).lower().rpartition(".")[2]
    return 4 * _HALF_PRECISIONS.get(name, 2.0**-23 if single else 2.0**-52)


def require_free_names(dims: Iterable[Hashable]) -> None:
    """Refuse to tell runs apart by a name that means something else."""
    for dim in dims:
        if dim in RESERVED:
            raise BadValueError(
                f"{dim!r} has its own meaning in a Dataset of runs, so it cannot tell your runs "
                f"apart; rename it, for example to 'my_{dim}'"
            )


def _clock(time: Array, method: Method | None) -> coordinates.Coordinates:
    wanted = "numbers that increase from 0 or later, without repeats"
    if time.dtype.kind not in "iuf":
        raise BadTypeError(rules.complaint("time", wanted, time.tolist()))
    valid = np.isfinite(time) & np.append(time[0] >= 0, time[1:] > time[:-1])
    if not valid.all():
        first = int(valid.argmin())
        raise BadValueError(
            rules.complaint("time", wanted, time[max(first - 1, 0) : first + 1].tolist())
        )
    if method is None:
        return {"time": time, "flow_time": ("time", time.astype(float))}
    return coordinates.clock_coordinates(method, recorded_times(time, method))


def _align(data: xr.Dataset, labels: xr.DataArray) -> xr.Dataset:
    """Order the data along a stated parameter, which must have the same labels in both."""
    name, stated = labels.name, np.ravel(labels).tolist()
    if name not in data.dims and not labels.ndim:
        return data
    found = data[name].values.tolist() if name in data.dims else []
    if set(found) != set(stated):
        raise BadValueError(
            f"{name} is stated as {stated}, but the data has {found or 'no such dimension'}; "
            "state one value for all runs, or a list or dict with the data's labels"
        )
    return data.sel({name: labels.values}, drop=True)


def stated(
    data: xr.Dataset,
    model: Model | None,
    method: Method | None,
    distribution: Any,
    target: tuple[float, ...],
    dimension: Any,
) -> tuple[xr.Dataset, xr.Variable | None]:
    """Add what the user has stated as coordinates; also return the settings, if that was all."""
    inputs = [] if distribution is None else coordinates.distributions(distribution)
    task = Task(
        Sphere() if distribution is None else distribution,
        coordinates.dimensions(dimension, None, [], inputs),
        coordinates.target_coordinate(target),
    )
    found: coordinates.Coordinates = {"source": "imported", "random": True}
    parts: list[Value] = [task]
    for name, family, part in (("model", Model, model), ("method", Method, method)):
        if part is not None:
            parts.append(family.accept(name, part))
            found[name] = part.kind
    if model is not None and model.neurons != (neurons := data.sizes.get("neuron", 1)):
        raise BadValueError(
            f"{model!r} has {model.neurons} weight vector(s) per time, and the data has "
            f"{neurons}; two neurons go along a dimension named neuron"
        )
    found |= _clock(data["time"].values, method) | coordinates.parameter_coordinates(*parts)
    if distribution is None:
        del found["distribution"], found["distribution_spec"]
    new = xr.Dataset(coords=found)
    for dim in new.coords.keys() & set(schema.SWEEP_DIMS):
        data = _align(data, new[dim])
    runs = data.assign_coords(new.coords)
    runs = runs.transpose(*schema.sweep_dims(runs), *schema.RUN_DIMS, missing_dims="ignore")
    live = coordinates.live_values(*coordinates.axes(*parts).values())
    return runs, None if decoding.unstated(runs) else decoding.settings(runs, live)


def measure_track(track: Track, frame: Frame, setting: Setting | None) -> dict[str, Any]:
    """Measure a run. The user's training set is unknown, but what it was drawn from is not."""
    known = setting and setting.replace(distribution=setting.distribution.population)
    return measure(Outcome(track, frame, known))


def _spec(setting: Setting | None, start: Start | None) -> str:
    """Return the JSON of a start from which `population` can repeat the run, or else nothing."""
    if setting is None or start is None or setting.finite:
        return ""
    return "" if setting.following(Flow).place(start, None) is None else start.to_json()


def measure_each(
    data: xr.Dataset,
    settings: xr.Variable | None,
    measure_one: Callable[..., Imported],
    title: str | None,
) -> xr.Dataset:
    """Replace the data by ``measure_one(setting, **arrays)`` of each run, and describe it."""
    attributes = schema.provenance("Imported runs" if title is None else rules.text("title", title))
    sizes = {dim: data.sizes[dim] for dim in schema.sweep_dims(data)}
    shape = tuple(sizes.values())
    cell = np.full(shape, None) if settings is None else settings.set_dims(sizes).values
    arrays = {str(name): array.values for name, array in data.items()}
    results = [
        measure_one(cell[index], **{name: array[index] for name, array in arrays.items()})
        for index in np.ndindex(shape)
    ]
    runs = data.coords.to_dataset().drop_vars("coordinate", errors="ignore")
    for name in (name for name in MEASUREMENTS if name in results[0].variables):
        own = {dim: data.sizes[dim] for dim in MEASUREMENTS[name].dims if dim in data.dims}
        values = np.reshape([r.variables[name] for r in results], (*shape, *own.values()))
        runs[name] = ([*sizes, *own], to_status(values) if name == "status" else values)
    specs = [_spec(setting, r.start) for setting, r in zip(cell.flat, results, strict=True)]
    if all(specs):
        runs.coords["initialization_spec"] = (list(sizes), np.reshape(specs, shape))
    for dim in (dim for dim in sizes if runs[dim].dtype == object):
        runs.coords[dim] = np.array(runs[dim].values.tolist())
    runs.attrs = attributes
    return schema.finish(runs, [] if settings is None else list(settings.values.flat))
