"""From coordinates back to the settings and starts that they describe."""

import functools
import json
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..problem.methods import Method
from ..problem.models import Model
from ..problem.setting import Setting
from ..problem.starts import Seeded, Start
from ..problem.task import Task
from ..values.errors import BadValueError
from ..values.parameters import Parameter
from ..values.value import DEFINITION, Value
from .schema import OPTIONAL_COORDINATE, gap_name, with_priors

# Values by their JSON, for those that JSON alone cannot rebuild.
Live = Mapping[str, Value]


def _labels(runs: xr.Dataset, name: str) -> list[str]:
    return (
        np.unique(runs.variables[name].values.astype(str)).tolist() if name in runs.coords else []
    )


def _model_classes(runs: xr.Dataset) -> dict[str, type[Model]]:
    own = {s["kind"]: s[DEFINITION] for s in map(json.loads, _labels(runs, "model_spec"))}
    return {
        kind: Model.class_defined_as(kind, own[kind]) if kind in own else Model.class_of(kind)
        for kind in _labels(runs, "model")
    }


def _method_classes(runs: xr.Dataset) -> dict[str, type[Value]]:
    steps = "until" not in runs.coords
    return {kind: Method.class_of(kind).on_clock(steps) for kind in _labels(runs, "method")}


def optional_parameters(runs: xr.Dataset) -> list[str]:
    """Name the optional parameters that runs state. Any other coordinate so named is the user's."""
    return " ".join(_labels(runs, OPTIONAL_COORDINATE)).split()


def _sources(runs: xr.Dataset, cls: type[Value]) -> dict[str, str]:
    """Name the coordinate that each parameter is read from; no default stands in for a lost one."""

    def source(name: str, parameter: Parameter) -> str:
        as_json = parameter.family and (not parameter.by_name or f"{name}_spec" in runs.coords)
        return f"{name}_spec" if as_json else name

    stated = optional_parameters(runs)
    return {n: source(n, p) for n, p in cls.declared.items() if not p.optional or n in stated}


def unstated(runs: xr.Dataset) -> list[str]:
    """Name what the coordinates leave open, as those of imported runs may."""
    if gap_name(runs):  # All that a setting tells is about the direction.
        return ["direction"]
    classes: list[type[Value]] = [
        Task,
        *_model_classes(runs).values(),
        *_method_classes(runs).values(),
    ]
    needed = ["model", "method", *(name for c in classes for name in _sources(runs, c).values())]
    return [name.removesuffix("_spec") for name in dict.fromkeys(needed) if name not in runs.coords]


def other_gap(runs: xr.Dataset) -> str:
    """Say why theory is silent on runs that come from `gap_of`; empty for any others."""
    if not (name := gap_name(runs)):
        return ""
    return (
        f"these runs follow {name}, and claims, predictions and noise-free runs are about the "
        "direction; use the runs from before gap_of"
    )


def _require_own_specs(runs: xr.Dataset) -> None:
    for dim, size in runs.sizes.items():
        spec = runs.variables.get(f"{dim}_spec")
        if size > 1 and spec is not None and dim not in spec.dims:
            raise BadValueError(
                f"{dim} has {size} labels but one {dim}_spec for them all; join runs with "
                "dirconv_xr.merge, or with xarray.concat(..., coords='different', compat='equals')"
            )


def each(function: Callable[..., Any], *cells: xr.Variable, dtype: Any = object) -> xr.Variable:
    """Call a function on each cell of variables that broadcast, such as `settings`."""
    inputs = [variable.to_base_variable().compute() for variable in cells]
    found: xr.Variable = xr.apply_ufunc(
        np.vectorize(function, otypes=[dtype]), *inputs, keep_attrs=False
    )
    return found


def _from_json(runs: xr.Dataset, name: str, family: type[Value], live: Live) -> xr.Variable:
    read = functools.cache(family.from_json)
    return each(lambda spec: live.get(spec) or read(spec), runs.variables[name])


def _values(
    runs: xr.Dataset, kinds: xr.Variable, classes: Mapping[str, type[Value]], live: Live
) -> xr.Variable:
    """Rebuild one part of the settings, along the dimensions that it varies with."""
    arguments = {}
    for cls in classes.values():
        for name, source in _sources(runs, cls).items():
            family = cls.declared[name].family
            arguments[name] = runs.variables[source]
            if family and source != name:
                arguments[name] = _from_json(runs, source, family, live)

    def build(kind: str, *values: Any) -> Value:
        cls, cell = classes[kind], zip(arguments, values, strict=True)
        return cls(**{name: value for name, value in cell if name in cls.declared})

    return each(build, kinds, *arguments.values())


def settings(runs: xr.Dataset, live: Live | None = None) -> xr.Variable:
    """Return each cell's `Setting`, along the dimensions that it varies with."""
    if missing := unstated(runs):
        raise BadValueError(
            other_gap(runs)
            or f"these runs do not say their {', '.join(missing)}. State model, method and "
            "distribution when you import them, and select without drop=True"
        )
    _require_own_specs(runs)
    live = live or {}
    return each(
        Setting,
        _values(runs, runs.variables["model"], _model_classes(runs), live),
        _values(runs, runs.variables["method"], _method_classes(runs), live),
        _values(runs, xr.Variable((), Task.kind), {Task.kind: Task}, live),
    )


def starts(runs: xr.Dataset, live: Live | None = None) -> xr.Variable:
    """Return each cell's `Start`, along the dimensions that it varies with."""
    if "initialization_spec" not in runs.coords:
        raise BadValueError(
            "these runs do not say where they start; import weights from time 0. The product of an "
            "MLP's layers is not enough: state Linear(depth) if they are linear and balanced"
        )
    found = _from_json(runs, "initialization_spec", Start, live or {})
    if "start_seed" not in optional_parameters(runs):
        return found
    if "start_seed" not in runs.coords:
        raise BadValueError("these runs do not say their start_seed; select without drop=True")
    seeds = runs.variables["start_seed"]
    seeded = functools.cache(Seeded)
    return each(lambda start, seed: seeded(start, seed) if start.random else start, found, seeds)


def drawn_cells(runs: xr.Dataset) -> xr.Variable:
    """Mark the cells in which each seed draws a parameter from a prior."""
    flags = (runs.variables[f"{n}_prior"].to_base_variable() != "" for n in with_priors(runs))
    return functools.reduce(operator.or_, flags, xr.Variable((), False))


def model_class(runs: xr.Dataset) -> type[Model]:
    """Return the class of the runs' model."""
    return next(iter(_model_classes(runs).values()))
