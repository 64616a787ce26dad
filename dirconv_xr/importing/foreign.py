"""Give imported trajectories the coordinates and attributes of simulated runs."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..dataset import coordinates, decoding, schema
from ..dataset.measurements import MEASUREMENTS
from ..dataset.times import recorded_times
from ..problem.distributions import Distribution, Sphere
from ..problem.methods import Method
from ..problem.models import Model
from ..problem.task import Task
from ..values import rules
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array
from ..values.value import Value

_RESOLUTION = rules.number("an angle from 0 to π", lambda angle: 0 <= angle <= math.pi)


def given_resolution(resolution: Any) -> float | None:
    """Check the argument ``resolution``."""
    return None if resolution is None else _RESOLUTION("resolution", resolution)


def clock(time: Array, method: Method | None) -> coordinates.Coordinates:
    """Check the recorded times, and return the coordinates ``time`` and ``flow_time``."""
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
            "state one value for all runs, or a list or dict with the data's labels. A table's "
            "dimensions are chosen with dims="
        )
    return data.sel({name: labels.values}, drop=True)


class StatedSetting(NamedTuple):
    """What a user says of how runs were made. None leaves a part open, or at its default."""

    model: Model | None = None
    method: Method | None = None
    distribution: Any = None
    teacher: Any = None
    loss_function: Any = None

    @property
    def inputs(self) -> Sequence[Distribution]:
        """The distributions that are stated."""
        given = self.distribution
        return [] if given is None else coordinates.distributions(given, self.teacher)

    def _parts(self, target: tuple[float, ...] | None, dimension: Any) -> list[Value]:
        inputs = self.inputs
        optional = {"teacher": self.teacher, "loss_function": self.loss_function}
        task = Task(
            Sphere() if self.distribution is None else self.distribution,
            coordinates.dimensions(dimension, None, [], inputs),
            coordinates.target_coordinate(target, inputs),
            **{name: value for name, value in optional.items() if value is not None},
        )
        given = (("model", Model, self.model), ("method", Method, self.method))
        return [task, *(family.accept(n, part) for n, family, part in given if part is not None)]

    @property
    def swept(self) -> list[str]:
        """The parameters that are stated as sequences, each of which the data must have."""
        axes = coordinates.axes(*self._parts(None, None))
        return [name for name, axis in axes.items() if axis.swept]

    def added_to(
        self,
        data: xr.Dataset,
        target: tuple[float, ...] | None,
        dimension: Any,
        directed: bool = True,
    ) -> tuple[xr.Dataset, xr.Variable | None]:
        """Add what is stated as coordinates. Also return the settings, if it determines them."""
        parts, model = self._parts(target, dimension), self.model
        found: coordinates.Coordinates = {"source": "imported", "random": True}
        found |= coordinates.model_coordinates(model) if model else {}
        found |= {"method": self.method.kind} if self.method else {}
        if directed and model and model.neurons != (neurons := data.sizes.get("neuron", 1)):
            raise BadValueError(
                f"{model!r} has {model.neurons} weight vector(s) per time, and the data has "
                f"{neurons}; two neurons go along a dimension named neuron"
            )
        found |= clock(data["time"].values, self.method) | coordinates.parameter_coordinates(*parts)
        if self.distribution is None:
            del found["distribution"], found["distribution_spec"]
        new, axes = xr.Dataset(coords=found), coordinates.axes(*parts)
        declared = {name: p for part in parts for name, p in part.declared.items()}
        for dim in (name for name in axes if name in found and declared[name].sweepable):
            data = _align(data, new[dim])
        runs = data.assign_coords(new.coords)
        runs = runs.transpose(
            *schema.sweep_dims(runs), *schema.RUN_DIMS, ..., missing_dims="ignore"
        )
        live = coordinates.live_values(*axes.values())
        return runs, None if decoding.unstated(runs) else decoding.settings(runs, live)


def attributes(title: str | None) -> dict[str, Any]:
    """Return the attributes of imported runs."""
    return schema.provenance("Imported runs" if title is None else rules.text("title", title))


def finish(runs: xr.Dataset, settings: xr.Variable | None, title: str | None) -> xr.Dataset:
    """Put the variables in their usual order, and add their attributes and the Dataset's."""
    runs = runs.drop_vars(list(runs)).assign(
        {n: runs.variables[n] for n in MEASUREMENTS if n in runs.data_vars}
    )
    for dim in (dim for dim in schema.sweep_dims(runs) if runs[dim].dtype == object):
        runs.coords[dim] = np.array(runs[dim].values.tolist())
    runs.attrs = attributes(title)
    return schema.finish(runs, [] if settings is None else list(settings.values.flat))
