"""From a user's arguments to coordinates, which alone describe a study completely."""

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..problem.distributions import Distribution
from ..problem.frame import length
from ..problem.methods import Method
from ..problem.models import Model
from ..problem.other_inputs import FiniteSample
from ..problem.record import Record
from ..problem.schedules import Schedule
from ..problem.setting import PARAMETERS
from ..problem.starts import Start, start
from ..problem.task import OWN_TARGET, Task
from ..problem.training_set import TrainingSet
from ..values import limits, rules
from ..values.errors import BadValueError, at
from ..values.grids import grid_size
from ..values.namespaces import is_built_in
from ..values.parameters import Parameter
from ..values.rules import Array, Labelled, complaint, distinct, is_sequence
from ..values.value import DEFINITION, Value, canonical, to_json
from . import training_sets
from .axis import Axis, Coordinates, axis_length, holds_prior
from .decoding import each
from .measurements import MEASUREMENTS
from .schema import COORDINATES, OPTIONAL_COORDINATE, Meaning

_SEEDS = rules.Sweepable(rules.INDEX, limit=limits.SEEDS)
# A user's model may share these with the package's own, as ``depth``.
_FIELDS_OF_MODELS = {n for cls in Model.kinds().values() if is_built_in(cls) for n in cls.declared}


def axes(*parts: Value) -> dict[str, Axis]:
    """Lay out every parameter that a model, a method or a task states."""
    return {name: Axis.of(name, value) for part in parts for name, value in part.stated.items()}


def live_values(*found: Axis) -> dict[str, Value]:
    """Index values by their JSON, which must tell them apart.

    Training sets are left out: settings only name them, so that no task carries their data.
    """
    live: dict[str, Value] = {}
    for axis in found:
        for spec, value in zip(axis.specs, axis.values, strict=True):
            first = live.setdefault(spec, value) if isinstance(value, Value) else value
            if first is not value and first != value:
                raise BadValueError(
                    f"two different {axis.name}s are both {value.label}; rename one"
                )
    return {spec: value for spec, value in live.items() if not isinstance(value, TrainingSet)}


def of_parameter(name: str, parameter: Parameter, value: Any, seeds: Any = None) -> Coordinates:
    """Describe one parameter, from its checked value.

    With a prior, the JSON is that of each seed's draw, so that nothing else needs to know of it.
    """
    axis = Axis.of(name, value)
    named = parameter.by_name and axis.labels == axis.values
    result = axis.coordinates(with_json=bool(parameter.family) and not named)
    if any(axis.has_prior):
        cells, draws = axis.drawn(seeds)
        laws = [
            v.to_json() if has else "" for v, has in zip(axis.values, axis.has_prior, strict=True)
        ]
        result |= draws | {f"{name}_prior": axis.along(laws)}
        if parameter.family:
            result[f"{name}_spec"] = each(to_json, cells, dtype=str)
    result[name].attrs = Meaning(parameter.long_name)._asdict()
    return result


def parameter_coordinates(*parts: Value, seeds: Any = None) -> Coordinates:
    """Describe a task, and a model and a method if they are known."""
    stated = {name: value for part in parts for name, value in part.stated.items()}
    declared = {name: parameter for part in parts for name, parameter in part.declared.items()}
    result: Coordinates = {}
    for name, value in stated.items():
        result |= of_parameter(name, declared[name], value, seeds)
    if optional := sorted(name for name in stated if declared[name].optional):
        result[OPTIONAL_COORDINATE] = " ".join(optional)
    inputs = Axis.of("distribution", stated["distribution"])
    result |= training_sets.coordinates(inputs.values)
    sizes = np.array([item.sample_size for item in inputs.values], dtype=float)
    return result | {"sample_size": inputs.along(sizes)} if np.isfinite(sizes).any() else result


def model_coordinates(model: Model) -> Coordinates:
    """Name the model's class. Its fields become coordinates, so their names must be free."""
    if not model.definition:
        return {"model": model.kind}
    reserved = {*PARAMETERS, *COORDINATES, *MEASUREMENTS} - _FIELDS_OF_MODELS
    if taken := model.declared.keys() & reserved:
        raise BadValueError(
            f"the name {min(taken)!r} is taken in the runs; rename that field of the model"
        )
    spec = canonical({"kind": model.kind, DEFINITION: model.definition})
    return {"model": model.kind, "model_spec": spec}


def require_free_names(record: Record, found: Coordinates) -> None:
    """Refuse to record under a name that the runs use."""
    if taken := {*record.names} & {*found, *COORDINATES, *MEASUREMENTS, "output"}:
        name = min(taken)
        raise BadValueError(
            f"the name {name!r} is taken in the runs; give another, as in "
            f"record={{'my_{name}': function}}"
        )


def clock_coordinates(method: Method, time: Array, seeds: Any = None) -> Coordinates:
    """Describe the times recorded, on the method's own clock and as flow time."""
    if (axis := axes(method).get("learning_rate")) is None:
        return {"time": time, "flow_time": ("time", time)}
    rates = axis.drawn(seeds)[0] if any(axis.has_prior) else axis.along(axis.values)
    limits.RECORDS.require(rates.size * time.size, "flow_time, for all learning rates,")
    elapsed = [Schedule.resolve(rate).elapsed(time) for rate in rates.values.flat]
    flow_time = np.reshape(elapsed, (*rates.shape, time.size))
    return {"time": time, "flow_time": ((*rates.dims, "time"), flow_time)}


def distributions(value: Any, teacher: Any = None) -> Sequence[Distribution]:
    """Check the ``distribution`` argument, and list what it holds. No teacher labels it twice."""
    with at("distribution"):
        checked = Task.declared["distribution"].rule("distribution", value)
    found = Axis.of("distribution", checked).values
    for item in (item for item in found if isinstance(item.population, TrainingSet)):
        if item is not item.population:
            with at("distribution"):
                raise BadValueError(
                    "a FiniteSample would label a TrainingSet's points anew; for a part of it, "
                    "make a TrainingSet of those rows"
                )
        if teacher is not None:
            with at("teacher"):
                raise BadValueError(
                    f"{item.label} has its own labels, so it takes no teacher; for noisy labels, "
                    "flip some of y"
                )
    return found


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


def start_axis(starts: Mapping[str | None, Start]) -> Axis:
    """Lay out the starts. A lone one is labelled just ``start``."""
    axis = Axis.of("initialization", starts.get(None) or Labelled(starts.items()))  # type: ignore[arg-type]
    return axis if axis.swept else axis._replace(labels=["start"])


def unit_target(target: Any) -> tuple[float, ...]:
    """Check and normalise the target."""
    vector = np.array(rules.vector("target", target))
    if not vector.any():
        raise BadValueError(complaint("target", "a direction, so not the zero vector", target))
    return tuple((vector / length(vector)).tolist())


def target_coordinate(target: Sequence[float] | None, inputs: Iterable[Distribution] = ()) -> str:
    """Write a target without trailing zeros. The default is a set's own, or else the first axis."""
    if target is None and any(isinstance(item, TrainingSet) for item in inputs):
        return OWN_TARGET
    target = target or (1.0, 0.0)
    return canonical(list(target[: max(2, int(np.flatnonzero(target)[-1]) + 1)]))


def own_dimensions(inputs: Iterable[Distribution]) -> list[int]:
    """List the dimension of each distribution, if each has its own and they differ."""
    own = [item.population.dimension or 0 for item in inputs]
    return own if all(own) and len(set(own)) > 1 else []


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
    for dimension in np.ravel(checked).tolist():
        if dimension < given:
            wanted = f"at least {given}, the length of {lengths[given]}"
            raise BadValueError(complaint("dimension", wanted, dimension))
        for size in fixed.keys() - {dimension}:
            wanted = f"{size}, as in {fixed[size].label}"
            raise BadValueError(complaint("dimension", wanted, dimension))
    return checked


def require_few_runs(
    parts: Sequence[Value], starts: Iterable[Start], seed: Any, start_seed: Any
) -> None:
    """Refuse a sweep that is too large, before any of it is laid out."""
    stated = [value for part in parts for value in part.stated.values()]
    seeds, start_seeds = (rules.count(s) if is_sequence(s) else 1 for s in (seed, start_seed))
    settings = math.prod(map(axis_length, stated))
    start_count = sum(map(grid_size, starts)) * start_seeds
    limits.SETTINGS.require(settings, "the sweep")
    if any(map(holds_prior, stated)):
        limits.DRAWN_SETTINGS.require(settings * seeds, "the sweep")
    limits.VALUES.require(start_count, "initialization")
    limits.RUNS.require(settings * start_count * seeds, "the sweep")


def random_cells(stochastic: bool, found: Mapping[str, Axis], starts: Axis | None) -> xr.Variable:
    """Mark the cells that depend on the seed. The starts are None if they have their own."""
    inputs = found["distribution"]
    flags = inputs.along([stochastic or isinstance(d, FiniteSample) for d in inputs.values])
    if starts:
        flags = flags | starts.along([item.random for item in starts.values])
    for axis in (axis for axis in found.values() if any(axis.has_prior)):
        flags = flags | squeeze(axis.along(axis.has_prior))
    return squeeze(flags)


def squeeze(flags: xr.Variable) -> xr.Variable:
    """Make flags a scalar if they all agree."""
    return flags.all() if flags.all() or not flags.any() else flags


def seed_labels(name: str, seed: Any) -> Any:
    """Check one seed or several, and return them as int64. None stays None."""
    if seed is None:
        return None
    if is_sequence(seed):
        limits.SEEDS.require(rules.count(seed), name)
    if isinstance(seed, range) and seed:
        first, last = rules.INDEX(name, seed[0]), rules.INDEX(name, seed[-1])
        return first + (seed.step if last != first else 0) * np.arange(len(seed))
    if isinstance(seed, list | tuple) and set(map(type, seed)) == {int}:
        with contextlib.suppress(OverflowError):
            seed = np.array(seed, np.int64)
    if not (
        isinstance(seed, np.ndarray) and seed.ndim == 1 and seed.dtype.kind in "iu" and seed.size
    ):
        return np.array(_SEEDS(name, seed), dtype=np.int64)
    # Checking millions of whole numbers one by one would take many seconds.
    for index in (int(seed.argmin()), int(seed.argmax())):
        with at(index):
            rules.INDEX(name, seed[index])
    ordered = np.sort(seed)
    if (repeated := ordered[1:][ordered[1:] == ordered[:-1]]).size:
        raise rules.repetition(name, repeated[0].item())
    return seed.astype(np.int64)


def seed_coordinate(seed: Any, random: bool, starts_seeded: bool = False) -> Coordinates:
    """Read the ``seed`` argument."""
    if random:
        return {"seed": seed_labels("seed", 0 if seed is None else seed)}
    if seed is None:
        return {}
    if starts_seeded:
        raise BadValueError(
            "seed would change nothing here: start_seed draws the starts, and nothing else is "
            "random. Give only one of them, or use SGD, a FiniteSample or a prior"
        )
    raise BadValueError(
        "seed would change nothing here: the method and the starts are not random, so every "
        "seed would give the same run. Leave seed out, or use SGD, a random start, a "
        "FiniteSample or a prior"
    )


def start_seed_coordinates(start_seed: Any, starts: Axis, found: Coordinates) -> Coordinates:
    """Read the ``start_seed`` argument, and add it to the optional parameters ``found`` so far."""
    if start_seed is None:
        return {}
    if not any(item.random for item in starts.values):
        raise BadValueError(
            "start_seed would change nothing here, since no start is random. Leave it out, or use "
            "a start such as NormalStart()"
        )
    optional = sorted([*found.get(OPTIONAL_COORDINATE, "").split(), "start_seed"])
    labels = seed_labels("start_seed", start_seed)
    return {"start_seed": labels, OPTIONAL_COORDINATE: " ".join(optional)}
