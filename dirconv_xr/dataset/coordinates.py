"""From a user's arguments to coordinates, which alone describe a study completely."""

import math
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core import limits, rules
from ..core.errors import BadValueError, at
from ..core.frame import length
from ..core.rules import Array, Labelled, complaint, distinct, is_sequence
from ..core.value import Value, canonical, to_data, to_label
from ..problem.distributions import Distribution
from ..problem.methods import Method
from ..problem.models import Model
from ..problem.schedules import Schedule
from ..problem.setting import PARAMETERS
from ..problem.starts import GridPoint, Start, start
from ..problem.task import Task
from .schema import OPTIONAL_COORDINATE, Meaning

Coordinates = dict[str, Any]

_SEEDS = rules.Sweepable(rules.INDEX, limit=limits.RUNS)


class Axis(NamedTuple):
    """One parameter: a dimension if it is swept, and otherwise a scalar coordinate."""

    name: str
    swept: bool
    labels: Sequence[Any]
    values: Sequence[Any]

    @classmethod
    def of(cls, name: str, value: Any) -> "Axis":
        """Read a checked argument: one value, a tuple of them, or labelled ones."""
        if isinstance(value, Labelled):
            return cls(name, True, [label for label, _ in value], [item for _, item in value])
        values = labels = list(value) if isinstance(value, tuple) else [value]
        if any(isinstance(item, Value) for item in values):
            labels = [to_label(item) for item in values]
        distinct(f"the label of {name}", labels)
        return cls(name, isinstance(value, tuple), labels, values)

    def along(self, items: Any) -> xr.Variable:
        """Lay one item per value along this axis."""
        array = np.asarray(items)
        return xr.Variable(self.name, array) if self.swept else xr.Variable((), array[0])

    def coordinates(self, spelt: bool) -> Coordinates:
        """Return the labels, and if ``spelt`` the JSON of what each stands for."""
        result = {self.name: self.along(self.labels)}
        if spelt:
            result[f"{self.name}_spec"] = self.along([canonical(to_data(v)) for v in self.values])
        return result


def axes(*parts: Value) -> dict[str, Axis]:
    """Lay out every parameter that a model, a method or a task states."""
    return {name: Axis.of(name, value) for part in parts for name, value in part.stated.items()}


def live_values(*found: Axis) -> dict[str, Value]:
    """Index values by their JSON, which must tell them apart."""
    live: dict[str, Value] = {}
    for axis in found:
        for value in (value for value in axis.values if isinstance(value, Value)):
            if value.outdated:
                warnings.warn(
                    f"a variable that the {axis.name} {value.label} reads has changed since it was "
                    "made, which stores and compiled code do not notice; call its class again",
                    stacklevel=4,
                )
            if live.setdefault(value.to_json(), value) != value:
                raise BadValueError(
                    f"two different {axis.name}s are both {value.label}; rename one"
                )
    return live


def of_parameter(name: str, value: Any) -> Coordinates:
    """Describe one parameter, from its checked value."""
    parameter, axis = PARAMETERS[name], Axis.of(name, value)
    named = parameter.by_name and axis.labels == axis.values
    result = axis.coordinates(spelt=bool(parameter.family) and not named)
    result[name].attrs = Meaning(parameter.long_name)._asdict()
    return result


def parameter_coordinates(*parts: Value) -> Coordinates:
    """Describe a task, and a model and a method if they are known."""
    stated = {name: value for part in parts for name, value in part.stated.items()}
    result = {k: v for name in stated for k, v in of_parameter(name, stated[name]).items()}
    if optional := sorted(name for name in stated if PARAMETERS[name].optional):
        result[OPTIONAL_COORDINATE] = " ".join(optional)
    inputs = Axis.of("distribution", stated["distribution"])
    sizes = np.array([item.sample_size for item in inputs.values], dtype=float)
    return result | {"sample_size": inputs.along(sizes)} if np.isfinite(sizes).any() else result


def clock_coordinates(method: Method, time: Array) -> Coordinates:
    """Describe the times recorded, on the method's own clock and as flow time."""
    if (rates := axes(method).get("learning_rate")) is None:
        return {"time": time, "flow_time": ("time", time)}
    limits.RECORDS.require(len(rates.values) * time.size, "flow_time, for all learning rates,")
    elapsed = np.array([Schedule.resolve(rate).elapsed(time) for rate in rates.values])
    flow_time = (("learning_rate", "time"), elapsed) if rates.swept else ("time", elapsed[0])
    return {"time": time, "flow_time": flow_time}


def distributions(value: Any) -> Sequence[Distribution]:
    """Check the ``distribution`` argument, and list what it holds."""
    with at("distribution"):
        checked = Task.declared["distribution"].rule("distribution", value)
    return Axis.of("distribution", checked).values


def named_starts(value: Any, model: Model) -> dict[str | None, Start]:
    """Check the ``initialization`` argument, without expanding its grids. None is no label."""
    found: dict[str | None, Start] = {}
    if not isinstance(value, Mapping):
        found[None] = start("initialization", model.default_start if value is None else value)
        model.require_fit(found[None])
        return found
    distinct("initialization", list(value))
    for label, item in value.items():
        with at(label):
            label = rules.text("a label of initialization", label)
            found[label] = start(f"initialization {label!r}", item)
            model.require_fit(found[label])
    return found


def start_axis(starts: Mapping[str | None, Start]) -> tuple[Axis, Coordinates]:
    """Expand the grids of starts; also return their numeric coordinates."""

    def label(given: str | None, point: GridPoint) -> str:
        if not point.values:
            return given or "start"
        return f"{given}: {point.start.label}" if given else point.start.label

    pairs = [(given, point) for given, item in starts.items() for point in item.grid()]
    labels, points = [label(*pair) for pair in pairs], [point for _, point in pairs]
    distinct("the label of initialization", labels)
    names = dict.fromkeys(name for point in points for name in point.values)
    swept = None not in starts or bool(names)
    axis = Axis("initialization", swept, labels, [point.start for point in points])
    return axis, {n: axis.along([point.values.get(n, math.nan) for point in points]) for n in names}


def unit_target(target: Any) -> tuple[float, ...]:
    """Check and normalise the target."""
    vector = np.array(rules.vector("target", target))
    if not vector.any():
        raise BadValueError(complaint("target", "a direction, so not the zero vector", target))
    return tuple((vector / length(vector)).tolist())


def target_coordinate(target: Sequence[float]) -> str:
    """Write a target without the trailing zeros that make no difference."""
    return canonical(list(target[: max(2, int(np.flatnonzero(target)[-1]) + 1)]))


def dimensions(
    value: Any,
    target: Sequence[float] | None,
    starts: Iterable[Start],
    inputs: Iterable[Distribution],
) -> Any:
    """Check the ``dimension`` argument, or infer it, against everything else that has one."""
    lengths = {size: name for item in starts for size, name in item.lengths.items()}
    lengths |= {len(target): "target"} if target else {}
    if len(lengths) > 1:
        found = ", and ".join(f"{name} has {size}" for size, name in lengths.items())
        with at("target" if target else "initialization"):
            raise BadValueError(
                f"the target and the starts must have equal lengths; {found} coordinates"
            )
    fixed = {item.population.dimension: item for item in inputs if item.population.dimension}
    with at("dimension"):
        return _fitting_dimensions(value, lengths, fixed)


def _fitting_dimensions(
    value: Any, lengths: Mapping[int, str], fixed: Mapping[Any, Distribution]
) -> Any:
    given = max(lengths, default=2)
    value = max([given, *fixed]) if value is None else value
    checked = Task.declared["dimension"].rule("dimension", value)
    for dimension in Axis.of("dimension", checked).values:
        if dimension < given:
            wanted = f"at least {given}, the length of {lengths[given]}"
            raise BadValueError(complaint("dimension", wanted, dimension))
        for size in fixed.keys() - {dimension}:
            wanted = f"{size}, as in {fixed[size].label}"
            raise BadValueError(complaint("dimension", wanted, dimension))
    return checked


def require_few_runs(parts: Sequence[Value], starts: Iterable[Start], seed: Any) -> None:
    """Refuse a sweep that is too large, before any of it is laid out."""
    settings = math.prod(len(axis.values) for axis in axes(*parts).values())
    start_count = sum(item.grid_size for item in starts)
    limits.SETTINGS.require(settings, "the sweep")
    limits.VALUES.require(start_count, "initialization")
    seeds = rules.count(seed) if is_sequence(seed) else 1
    limits.RUNS.require(settings * start_count * seeds, "the sweep")


def random_cells(stochastic: bool, inputs: Axis, starts: Axis) -> xr.Variable:
    """Mark the cells that depend on the seed."""
    sampled = inputs.along([stochastic or math.isfinite(d.sample_size) for d in inputs.values])
    return squeeze(sampled | starts.along([item.random for item in starts.values]))


def squeeze(flags: xr.Variable) -> xr.Variable:
    """Make flags a scalar if they all agree."""
    return flags.all() if flags.all() or not flags.any() else flags


def seed_coordinate(seed: Any, random: bool) -> Coordinates:
    """Read the ``seed`` argument."""
    if not random:
        if seed is None:
            return {}
        raise BadValueError(
            "seed would change nothing here: the method and the starts are not random, so every "
            "seed would give the same run. Leave seed out, or use SGD, a random start or a "
            "FiniteSample"
        )
    if isinstance(seed, range) and seed:
        first, last = rules.INDEX("seed", seed[0]), rules.INDEX("seed", seed[-1])
        return {"seed": first + (seed.step if last != first else 0) * np.arange(len(seed))}
    return {"seed": np.array(_SEEDS("seed", 0 if seed is None else seed), dtype=np.int64)}
