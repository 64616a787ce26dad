"""Import weight vectors from PyTorch, JAX or anything else."""

import dataclasses
import math
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..dynamics import engine, whole
from ..dynamics.kernels.layers import step_slack
from ..dynamics.track import Track
from ..spec import rules
from ..spec.distributions import Distribution
from ..spec.frame import Frame, length
from ..spec.methods import SGD, Method
from ..spec.models import Model
from ..spec.rules import Array
from ..spec.setting import Setting
from ..spec.starts import Pair, Vector
from ..sweep import coordinates, schema
from . import foreign


def _numbers(weights: Any) -> tuple[Array, float]:
    """Convert any framework's array, or a list of them, and tell how coarsely it was rounded."""
    if isinstance(weights, list | tuple) and weights and hasattr(weights[0], "dtype"):
        parts = [_numbers(item) for item in weights]
        return np.stack([values for values, _ in parts]), max(coarse for _, coarse in parts)
    rounding = foreign.rounding(getattr(weights, "dtype", float))
    if hasattr(weights, "detach"):
        weights = weights.detach().cpu().double()
    try:
        return np.asarray(weights, dtype=float), rounding
    except (TypeError, ValueError):
        wanted = "an array of numbers with the axes (time, coordinate)"
        raise TypeError(rules.complaint("weights", wanted, weights)) from None


def _as_array(weights: Any, time: Any, model: Model | None) -> tuple[xr.DataArray, float]:
    values, rounding = _numbers(weights.data if isinstance(weights, xr.DataArray) else weights)
    if isinstance(weights, xr.DataArray):
        array = weights.copy(data=values)
        if not {"time", "coordinate"} <= set(array.dims):
            raise ValueError(
                f"weights must have the dimensions time and coordinate; got {array.dims}"
            )
    else:
        two = isinstance(model, Model) and model.neurons == 2
        dims = ("time", "neuron", "coordinate") if two else ("time", "coordinate")
        if values.ndim != len(dims):
            raise ValueError(
                f"weights must have the axes {dims}; got the shape {values.shape}. For more axes, "
                "such as seed, pass a DataArray that names them"
            )
        array = xr.DataArray(values, dims=dims)
    if time is not None and np.shape(time) != (array.sizes["time"],):
        raise ValueError(
            rules.complaint("time", f"{array.sizes['time']} times, as in weights", time)
        )
    if array.sizes.get("neuron", 2) != 2 or not array.size:
        raise ValueError(
            f"weights must not be empty, and any neuron axis has 2; got {dict(array.sizes)}"
        )
    labels = {dim: np.arange(n) for dim, n in array.sizes.items() if dim not in array.coords}
    return array.assign_coords(
        labels | ({} if time is None else {"time": np.asarray(time)})
    ), rounding


def _every_step(
    setting: Setting, time: Array, path: Array, c0: float, rounding: float
) -> dict[str, Any]:
    """Measure what binds every step, as far as every step was recorded."""
    known = np.logical_and.accumulate(time == np.arange(time.size)) & (not setting.continuous)
    if setting.neurons == 2:
        if not known.all() or path.shape[-1] > 2:
            return {"crossing_time": math.nan}
        sides = whole.clear_sides(path, max(rounding, whole.RESOLUTION))
        steps = [step for column in sides.T if (step := whole.first_switch(column)) is not None]
        return {"crossing_time": setting.flow_time(min(steps)) if steps else math.inf}
    slack, vectors = np.full(time.size, np.nan), path[known, 0]
    if setting.schedule is not None and setting.depth == 1 and known[0]:
        norms, overlaps = length(vectors), (vectors[:-1] * vectors[1:]).sum(axis=1)
        rates = c0 * setting.schedule.rates(np.arange(overlaps.size))
        each = map(step_slack, rates, vectors[:, 0], norms, overlaps, norms[1:])
        slack[known] = np.minimum.accumulate([math.inf, *each])
    return {} if setting.continuous else {"step_slack": slack}


def _start_spec(start: Array) -> str:
    if not np.isfinite(start).all():
        return ""
    vectors = [Vector(tuple(row)) for row in start]
    return (Pair(*vectors) if len(vectors) == 2 else vectors[0]).to_json()


def from_weights(
    weights: ArrayLike | xr.DataArray,
    target: ArrayLike,
    *,
    time: ArrayLike | None = None,
    model: Model | None = None,
    method: Method | None = None,
    distribution: Distribution | None = None,
    title: str | None = None,
) -> xr.Dataset:
    """Turn your own weight vectors into runs, for the same fits, checks and plots.

    Parameters
    ----------
    weights : array_like or xarray.DataArray
        An array of shape (time, coordinate) from NumPy, PyTorch or JAX: for a deep network the
        product of its layers, and for `TwoNeuron` (time, neuron, coordinate). A DataArray has
        dimensions with those names, and any others, such as ``seed``.
    target : array_like
        The direction that the weights should reach.
    time : array_like, optional
        The step or time of each record. The default is the ``time`` coordinate, else 0, 1, 2, ...
    model, method, distribution : optional
        What produced the weights, as in `simulate`. The method gives ``flow_time``, which is
        otherwise ``time``. `check` and `population` need all three, and a record at time 0.
    title : str, optional
        The title of files and reports.

    Returns
    -------
    xarray.Dataset
        As from `simulate`, in memory. ``resolution`` reflects the weights' precision, and a run
        with values that are not finite is ``diverged``.

    Examples
    --------
    >>> dc.from_weights([[0, 1], [1, 1], [2, 0]], target=[1, 0]).angle.values.round(4)
    array([1.5708, 0.7854, 0.    ])
    """
    array, rounding = _as_array(weights, time, model)
    unit, dimension = coordinates.unit_target(target), array.sizes["coordinate"]
    if len(unit) != dimension:
        raise ValueError(
            f"target must have {dimension} coordinates, as the weights do; got {len(unit)}"
        )
    own = [name for name in array.coords if name in array.dims or name not in schema.COORDINATES]
    data = xr.Dataset(coords={name: array[name].variable for name in own})
    known = {"dimension": dimension, "target": coordinates.target_coordinate(unit)}
    runs = foreign.stated(data, model, method, distribution, **known)
    dims, times = schema.sweep_dims(runs), runs["time"].values
    paths = (
        (array if "neuron" in array.dims else array.expand_dims("neuron"))
        .transpose(*dims, "time", "neuron", "coordinate")
        .values
    )
    broken = np.logical_or.accumulate(~np.isfinite(paths).all(axis=(-2, -1)), axis=-1)
    paths = np.where(broken[..., None, None], np.nan, paths)

    def measure(setting: Setting | None, position: tuple[int, ...]) -> dict[str, Any]:
        path = Frame(unit).enter(paths[position])
        track = Track.from_weights(path, bool(broken[position].any()))
        result: dict[str, Any] = engine.observe(track) | {"resolution": rounding}
        first = 1.0 if times[0] == 0 else math.nan
        result |= {f"start_{name}": first * result[name][:, 0] for name in ("angle", "norm")}
        if dimension == 2:
            result["weight"] = paths[position].swapaxes(0, 1)
        if setting is None:
            return result
        result |= foreign.constants(setting, first * path[0])
        # Unlike the flow's, these weights need not share a plane with the target.
        result["loss"] = engine.loss(dataclasses.replace(setting, method=SGD.kind), track)
        return result | _every_step(setting, times, path, result["c0"], rounding)

    runs = foreign.per_run(runs, measure)
    runs["status"] = (dims, schema.status(runs["status"].values != 0))
    starts = None
    if times[0] == 0 and None not in (model, method, distribution):
        starts = xr.Variable(
            dims,
            np.vectorize(_start_spec, signature="(n,d)->()", otypes=[object])(
                paths[..., 0, :, :]
            ).astype(str),
        )
    return foreign.finish(runs if dimension == 2 else runs.drop_vars("coordinate"), starts, title)
