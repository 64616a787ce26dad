"""Measure imported runs, from their weights or their directions, as simulated ones are."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..dataset import schema
from ..dataset.evaluation import measure, to_words
from ..dataset.measurements import MEASUREMENTS
from ..dataset.outcome import Outcome
from ..engines import sides
from ..engines.gradients.populations import mean_radius
from ..engines.layers import step_slack
from ..engines.trajectory import Trajectory
from ..problem.angles import toward_goal, u_to_angle
from ..problem.frame import UNTURNED, Frame, length
from ..problem.methods import Flow
from ..problem.models import Linear
from ..problem.setting import Setting
from ..problem.starts import Pair, Polar, Start, Vector
from ..values.rules import Array
from .directions import Direction


class Imported(NamedTuple):
    """One run's variables, and its start if a simulation could begin from it."""

    variables: Mapping[str, Any]
    start: Start | None = None


def _measure_trajectory(
    trajectory: Trajectory, frame: Frame, setting: Setting | None
) -> dict[str, Any]:
    """Measure a run. The points of a `FiniteSample` are unknown, but not the law they came from."""
    known = setting and setting.replace(distribution=setting.distribution.population)
    return {name: values[0] for name, values in measure(Outcome(trajectory, frame, known)).items()}


def measure_direction(
    time: Array,
    kind: Direction,
    resolution: float,
    setting: Setting | None,
    direction: Array,
    status: Any,
    norm: Array | None = None,
) -> Imported:
    """Measure one run, from arrays over (neuron,) time."""
    values = np.atleast_2d(direction)
    norm = np.full(values.shape, np.nan) if norm is None else np.atleast_2d(norm)
    with np.errstate(divide="ignore"):
        u = kind.to_u(values)
    u = toward_goal(u) if kind.to_goal else u
    start_angle, start_norm = np.where(time[0] == 0, [u_to_angle(u[:, 0]), norm[:, 0]], np.nan)
    start, weights = None, np.full((len(u), 2), np.nan)
    # An angle and a norm are the whole state only of a linear network on spherical inputs.
    if setting and setting.reduced and np.isfinite([start_angle, start_norm]).all():
        start = Polar(start_angle[0], start_norm[0])
        weights = start.place(None, setting.frame, 2, whole=False)[None]
    trajectory = Trajectory.of_one(
        u, norm, None, start=weights, diverged=bool(np.any(status)), resolution=resolution
    )
    found = _measure_trajectory(trajectory, UNTURNED, setting)
    return Imported(found | {"start_angle": start_angle, "start_norm": start_norm}, start)


def _crossing_time(setting: Setting, time: Array, path: Array, resolution: float) -> float:
    """Find the first crossing, if every step up to it was recorded, in the plane."""
    if setting.continuous or setting.dimension > 2 or setting.neurons == 1:
        return math.nan
    side = sides.clear_sides(path, max(resolution, sides.RESOLUTION))
    steps = [step for column in side.T if (step := sides.first_switch(column)) is not None]
    last = min(steps, default=time.size - 1)
    if time[last] != last:
        return math.nan
    return float(setting.flow_time(last)) if steps else math.inf


def _step_slack(setting: Setting, time: Array, path: Array) -> Array:
    """Follow Theorem 3's condition, as far as every step was recorded."""
    known, slack = time == np.arange(time.size), np.full(time.size, np.nan)
    if setting.schedule is not None and setting.depth == setting.neurons == 1 and known[0]:
        vectors = path[known, 0]
        norms, overlaps = length(vectors), (vectors[:-1] * vectors[1:]).sum(axis=1)
        rates = mean_radius(setting) * setting.schedule.rates(np.arange(overlaps.size))
        each = map(step_slack, rates, vectors[:, 0], norms, overlaps, norms[1:])
        slack[known] = np.minimum.accumulate([math.inf, *each])
    return slack


def measure_weights(
    frame: Frame,
    time: Array,
    resolution: float,
    setting: Setting | None,
    weight: Array,
) -> Imported:
    """Measure one run, from weights of shape (time, coordinate) or (neuron, time, coordinate)."""
    weight = weight.reshape(-1, *weight.shape[-2:])
    broken = np.logical_or.accumulate(~np.isfinite(weight).all(axis=(0, 2)))
    weight = np.where(broken[:, None], np.nan, weight)
    path = frame.enter(weight.swapaxes(0, 1))
    has_start = time[0] == 0 and not broken[0]
    start = np.where(has_start, path[0], np.nan)
    trajectory = Trajectory.from_weights(
        path, start=start, diverged=bool(broken.any()), resolution=resolution
    )
    if setting is not None and setting.has_population:
        trajectory = dataclasses.replace(
            trajectory,
            slack=_step_slack(setting, time, path)[None],
            crossing_time=_crossing_time(setting, time, path, resolution),
        )
    found = _measure_trajectory(trajectory, frame, setting)
    if setting and not setting.has_population and setting.model.linear and "loss" not in found:
        # The predictor does not give such a model's parameters back, but has their loss and margin.
        plain = dataclasses.replace(setting, model=Linear())
        found |= _measure_trajectory(trajectory, frame, plain)
        del found["parameter_norm"], found["alignment"]
    if "weight" in found:  # As given, not rotated there and back.
        found["weight"] = weight.reshape(*weight.shape[:2], setting.outputs if setting else 1, -1)
    if not has_start:
        return Imported(found)
    starts = [Vector(tuple(row)) for row in weight[:, 0]]
    return Imported(found, Pair(*starts) if len(starts) > 1 else starts[0])


def _spec(setting: Setting | None, start: Start | None) -> str:
    """Return the JSON of a start from which `population` can repeat the run, or else nothing."""
    if (
        setting is None
        or start is None
        or (setting.finite and setting.has_population)
        or setting.outputs > 1
        or not setting.model.starts_from_vectors
    ):
        return ""
    return "" if setting.following(Flow).place(start, None) is None else start.to_json()


def measure_each(
    data: xr.Dataset,
    settings: xr.Variable | None,
    measure_one: Callable[..., Imported],
) -> xr.Dataset:
    """Replace the data by ``measure_one(setting, **arrays)`` of each run."""
    sizes = {dim: data.sizes[dim] for dim in schema.sweep_dims(data)}
    shape = tuple(sizes.values())
    cell = np.full(shape, None) if settings is None else settings.set_dims(sizes).values
    arrays = {str(name): array.values for name, array in data.items()}
    results = [
        measure_one(cell[index], **{name: array[index] for name, array in arrays.items()})
        for index in np.ndindex(shape)
    ]
    runs = data.coords.to_dataset().drop_vars("coordinate", errors="ignore")
    for name in MEASUREMENTS:
        if not (known := [r.variables[name] for r in results if name in r.variables]):
            continue
        # A measurement has all its axes, but the runs have none of these where there is only one.
        lengths = zip(MEASUREMENTS[name].dims[::-1], np.shape(known[0])[::-1], strict=False)
        own = {dim: n for dim, n in list(lengths)[::-1] if n > 1 or dim not in ("neuron", "output")}
        lacking = np.full(np.shape(known[0]), np.nan)
        values = np.reshape(
            [r.variables.get(name, lacking) for r in results], (*shape, *own.values())
        )
        runs[name] = ([*sizes, *own], to_words(name, values))
    specs = [_spec(setting, r.start) for setting, r in zip(cell.flat, results, strict=True)]
    if all(specs):
        runs.coords["initialization_spec"] = (list(sizes), np.reshape(specs, shape))
    return runs
