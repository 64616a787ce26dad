"""From a user's arguments to coordinates, which alone describe a study completely."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core import rules
from ..core.errors import BadTypeError, BadValueError
from ..core.frame import length
from ..core.rules import Array, Labelled, complaint, distinct, is_sequence
from ..core.value import Value, canonical
from ..problem.distributions import Distribution, distribution
from ..problem.methods import Flow, Method
from ..problem.models import Model
from ..problem.schedules import ConstantSchedule, Schedule
from ..problem.starts import GridPoint, Pair, Start, Vector, start

MOST_RUNS = 10**8

Coordinates = dict[str, Any]

_DIMENSION = rules.sweep(rules.number("a whole number, 2 or more", int, ge=2, lt=2**53))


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
        values = list(value) if isinstance(value, tuple) else [value]
        labels = [item.label if isinstance(item, Value) else item for item in values]
        distinct(f"the label of {name}", labels)
        return cls(name, isinstance(value, tuple), labels, values)

    def along(self, items: Any) -> xr.Variable:
        """Lay one item per value along this axis."""
        array = np.asarray(items)
        return xr.Variable(self.name, array) if self.swept else xr.Variable((), array[0])

    def coordinates(self) -> Coordinates:
        """Return the labels, and beside them the JSON of any that stand for more."""
        result = {self.name: self.along(self.labels)}
        if isinstance(self.values[0], Value):
            result[f"{self.name}_spec"] = self.along([value.to_json() for value in self.values])
        return result


def model_coordinates(model: Model) -> Coordinates:
    """Describe a model."""
    if not isinstance(model, Model):
        raise BadTypeError(complaint("model", "a model, such as Linear() or TwoNeuron()", model))
    result: Coordinates = {"model": model.kind}
    for name, value in vars(model).items():
        result |= Axis.of(name, value).coordinates()
    return result


def require_method(method: Method) -> Method:
    """Accept a method."""
    if not isinstance(method, Method):
        wanted = "a method, such as Flow(100), GD(0.1, 1000) or SGD(0.1, 32, 1000)"
        raise BadTypeError(complaint("method", wanted, method))
    return method


def method_coordinates(method: Method, time: Array) -> Coordinates:
    """Describe a method and its clocks."""
    result: Coordinates = {"method": method.kind, "time": time}
    arguments = dict(vars(method))
    rates = arguments.pop("learning_rate", None)
    for name, value in arguments.items():
        result |= Axis.of(name, value).coordinates()
    if isinstance(method, Flow):
        return result | {"flow_time": ("time", time)}
    axis = Axis.of("learning_rate", rates)
    schedules = [v if isinstance(v, Schedule) else ConstantSchedule(v) for v in axis.values]
    if not isinstance(rates, Labelled) and any(isinstance(v, Schedule) for v in axis.values):
        axis = axis._replace(labels=[schedule.label for schedule in schedules])
    elapsed = np.array([schedule.elapsed(time) for schedule in schedules])
    flow_time = (("learning_rate", "time"), elapsed) if axis.swept else ("time", elapsed[0])
    return result | axis._replace(values=schedules).coordinates() | {"flow_time": flow_time}


def distribution_axis(value: Any) -> Axis:
    """Read the ``distribution`` argument."""
    axis = Axis.of("distribution", rules.sweep(distribution, labelled=True)("distribution", value))
    seen: dict[str, Distribution] = {}
    for law in axis.values:
        if seen.setdefault(law.to_json(), law) != law:
            raise BadValueError(f"two different distributions are both {law.label}; rename one")
    return axis


def distribution_coordinates(axis: Axis) -> Coordinates:
    """Describe the laws of the inputs."""
    sizes = np.array([law.sample_size for law in axis.values], dtype=float)
    finite = {"sample_size": axis.along(sizes)} if np.isfinite(sizes).any() else {}
    return axis.coordinates() | finite


def start_axis(value: Any, model: Model) -> tuple[Axis, Coordinates]:
    """Read the ``initialization`` argument; also return the numeric coordinates of any grid."""
    points: list[tuple[str, GridPoint]] = []
    if isinstance(value, Mapping):
        distinct("initialization", list(value))
        for label, item in value.items():
            label = rules.text("a label of initialization", label)
            for point in start(f"initialization {label!r}", item).grid():
                points.append((f"{label}: {point[0].label}" if point[1] else label, point))
    else:
        grid = start("initialization", value).grid()
        points = [(point[0].label if point[1] else "start", point) for point in grid]
    labels, starts = [label for label, _ in points], [point[0] for _, point in points]
    distinct("the label of initialization", labels)
    for item in starts:
        _require_fit(item, model)
    names = dict.fromkeys(name for _, point in points for name in point[1])
    axis = Axis("initialization", isinstance(value, Mapping) or bool(names), labels, starts)
    return axis, {n: axis.along([point[1].get(n, math.nan) for _, point in points]) for n in names}


def _require_fit(item: Start, model: Model) -> None:
    if isinstance(item, Pair) and model.neurons == 1:
        wanted = "a vector, Polar or NormalStart for a linear model"
        raise BadValueError(complaint("initialization", wanted, item))
    if not isinstance(item, Pair) and model.neurons == 2 and not item.random:
        wanted = "Pair(first, second) for two neurons, or a random start that each draws anew"
        raise BadValueError(complaint("initialization", wanted, item))


def unit_target(target: Any) -> tuple[float, ...]:
    """Check and normalise the target."""
    vector = np.array(rules.vector("target", target))
    if not vector.any():
        raise BadValueError(complaint("target", "a direction, so not the zero vector", target))
    return tuple((vector / length(vector)).tolist())


def target_coordinate(target: Sequence[float]) -> str:
    """Write a target without the trailing zeros that make no difference."""
    return canonical(list(target[: max(2, int(np.flatnonzero(target)[-1]) + 1)]))


def dimension_axis(
    value: Any, target: Sequence[float] | None, starts: Sequence[Start], laws: Sequence[Any]
) -> Axis:
    """Read the ``dimension`` argument, or infer it, and check everything else against it."""
    vectors = [part for item in starts for part in item.parts if isinstance(part, Vector)]
    lengths = {len(vector.coordinates): f"initialization {vector.label}" for vector in vectors}
    lengths |= {len(target): "target"} if target else {}
    if len(lengths) > 1:
        found = ", and ".join(f"{name} has {size}" for size, name in lengths.items())
        raise BadValueError(
            f"the target and the starts must have equal lengths; {found} coordinates"
        )
    fixed = {law.population.dimension: law for law in laws if law.population.dimension}
    given = max(lengths, default=2)
    axis = Axis.of(
        "dimension", _DIMENSION("dimension", max([given, *fixed]) if value is None else value)
    )
    for dimension in axis.values:
        if dimension < given:
            wanted = f"at least {given}, the length of {lengths[given]}"
            raise BadValueError(complaint("dimension", wanted, dimension))
        for size in fixed.keys() - {dimension}:
            wanted = f"{size}, as in {fixed[size].label}"
            raise BadValueError(complaint("dimension", wanted, dimension))
    return axis


def random_cells(stochastic: bool, laws: Axis, starts: Axis) -> xr.Variable:
    """Mark the cells that depend on the seed."""
    sampled = laws.along([stochastic or math.isfinite(law.sample_size) for law in laws.values])
    return squeeze(sampled | starts.along([item.random for item in starts.values]))


def squeeze(flags: xr.Variable) -> xr.Variable:
    """Make flags a scalar if they all agree."""
    return flags.all() if flags.all() or not flags.any() else flags


def seed_coordinate(seed: Any, random: bool) -> Coordinates:
    """Read the ``seed`` argument."""
    if not random and seed is not None:
        raise BadValueError(
            "seed would change nothing here: the method and the starts are not random, so every "
            "seed would give the same run. Leave seed out, or use SGD, a random start or a "
            "FiniteSample"
        )
    if not is_sequence(seed):
        return (
            {"seed": np.int64(rules.INDEX("seed", 0 if seed is None else seed))} if random else {}
        )
    if isinstance(seed, range) and seed:
        require_few_runs(abs(seed[-1] - seed[0]) // abs(seed.step) + 1)
        first, last = rules.INDEX("seed", seed[0]), rules.INDEX("seed", seed[-1])
        return {"seed": first + (seed.step if last != first else 0) * np.arange(len(seed))}
    return {"seed": np.array(rules.sweep(rules.INDEX)("seed", seed), dtype=np.int64)}


def require_few_runs(count: int) -> None:
    """Refuse a sweep too large to index."""
    if count > MOST_RUNS:
        raise BadValueError(
            f"the sweep has {count:,} runs, and the limit is {MOST_RUNS:,}; split it into shards"
        )
