"""The shape of each variable within one run, which is the same throughout a sweep."""

from collections.abc import Mapping, Sequence

import numpy as np

from ..problem.setting import Setting
from ..values.errors import BadValueError
from ..values.rules import Array
from . import of_parameters
from .measurements import MEASUREMENTS


def sizes_for(settings: Sequence[Setting], records: int) -> dict[str, dict[str, int]]:
    """Return the variables of a sweep over these settings, each with its dimensions in one run."""
    found: dict[str, dict[str, int]] = {}
    sizes = {"time": records, "coordinate": max(setting.dimension for setting in settings)}
    several = {"neuron": settings[0].neurons, "output": max(s.outputs for s in settings)}
    sizes |= {dim: size for dim, size in several.items() if size > 1}
    norms = (of_parameters.margin_norms(setting) for setting in settings if setting.finite)
    sizes["margin_norm"] = max(map(len, norms), default=0)
    for name, measurement in MEASUREMENTS.items():
        if (all if measurement.all_or_none else any)(map(measurement.applies, settings)):
            found[name] = {dim: sizes[dim] for dim in measurement.dims if dim in sizes}
    record = settings[0].task.record
    for name, function in zip(record.names, record.functions, strict=False):
        trials = {(s.model, s.dimension, s.outputs): s for s in settings}.values()
        shapes = [of_parameters.recorded_shape(name, function, setting) for setting in trials]
        if len(set(map(len, shapes))) > 1:
            raise BadValueError(f"record's {name!r} must return one number of axes; got {shapes}")
        axes = enumerate(map(max, zip(*shapes, strict=True)))
        found[name] = {"time": records} | {f"{name}_dim_{axis}": size for axis, size in axes}
    return found


def padded(name: str, values: Array, sizes: Mapping[str, int]) -> Array:
    """Pad runs' values with NaN to the sweep's sizes, as where its widths or dimensions differ."""
    dims = MEASUREMENTS[name].dims if name in MEASUREMENTS else tuple(sizes)
    shape = (len(values), *(sizes.get(dim, 1) for dim in dims))
    if values.shape == shape:
        return values
    if values.ndim != len(shape) or np.greater(values.shape, shape).any():
        raise BadValueError(
            f"record's {name!r} must always return one shape; got {shape[2:]} in a trial on random "
            f"parameters, and {values.shape[2:]} in a run"
        )
    padding = [(0, wanted - size) for wanted, size in zip(shape, values.shape, strict=True)]
    return np.pad(values, padding, constant_values=np.nan)
