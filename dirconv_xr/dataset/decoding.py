"""From coordinates back to the settings and starts that they describe."""

import dataclasses
import functools
import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ..core.errors import BadValueError
from ..core.frame import Frame
from ..problem import other_inputs  # noqa: F401  (so that their kinds are known)
from ..problem.distributions import Distribution
from ..problem.methods import SGD
from ..problem.models import Model
from ..problem.schedules import Schedule
from ..problem.setting import Setting
from ..problem.starts import Start

_MOST_RECORDED_NUMBERS = 2**27


@functools.lru_cache(maxsize=4096)
def parse_start(spec: str) -> Start:
    """Rebuild a start from its JSON."""
    return Start.from_json(spec)


@functools.lru_cache(maxsize=256)
def _frame(spec: str) -> Frame:
    return Frame(tuple(json.loads(spec)))


# For each coordinate, the field of `Setting` that it fills and how to read it.
_FIELDS: dict[str, tuple[str, Any]] = {
    "method": ("method", str),
    "until": ("end", float),
    "steps": ("end", int),
    "distribution_spec": ("distribution", functools.lru_cache(256)(Distribution.from_json)),
    "dimension": ("dimension", int),
    "target": ("frame", _frame),
    "depth": ("depth", int),
    "activation": ("activation", str),
    "learning_rate_spec": ("schedule", functools.lru_cache(256)(Schedule.from_json)),
    "batch_size": ("batch_size", int),
    "weight_decay": ("weight_decay", float),
}


def _model(runs: xr.Dataset) -> type[Model]:
    return type(Model.from_data(str(runs["model"].values.flat[0])))


def _needed(runs: xr.Dataset) -> list[str]:
    """Name the coordinates that describe these runs; no default may stand in for a dropped one."""
    names = ["model", "method", "distribution_spec", "dimension", "target"]
    if "model" in runs.coords:
        names += [field.name for field in dataclasses.fields(_model(runs))]
    if "method" in runs.coords:
        names += ["weight_decay", *["batch_size"] * bool((runs["method"] == SGD.kind).any())]
        names += ["until"] if "until" in runs.coords else ["steps", "learning_rate_spec"]
    return names


def unstated(runs: xr.Dataset) -> list[str]:
    """Name what the coordinates leave open, as those of imported runs may."""
    missing = [name for name in _needed(runs) if name not in runs.coords]
    return [name.removesuffix("_spec") for name in missing]


def _require_own_specs(runs: xr.Dataset) -> None:
    for dim, size in runs.sizes.items():
        spec = runs.coords.get(f"{dim}_spec")
        if size > 1 and spec is not None and dim not in spec.dims:
            raise BadValueError(
                f"{dim} has {size} labels but one {dim}_spec for them all; join runs with "
                "dirconv_xr.merge, or with xarray.concat(..., coords='different', compat='equals')"
            )


def settings(runs: xr.Dataset, live: Mapping[str, Distribution] | None = None) -> xr.Variable:
    """Return each cell's `Setting`, along the dimensions that it varies with.

    ``live`` has distributions by their JSON, for those that JSON alone cannot rebuild.
    """
    if missing := unstated(runs):
        raise BadValueError(
            f"these runs do not say their {', '.join(missing)}. State model, method and "
            "distribution when you import them, and select without drop=True"
        )
    _require_own_specs(runs)
    names = [name for name in _FIELDS if name in runs.coords]

    def build(*values: Any) -> Setting:
        cell = dict(zip(names, values, strict=True))
        fields = {_FIELDS[name][0]: _FIELDS[name][1](value) for name, value in cell.items()}
        fields["distribution"] = (live or {}).get(cell["distribution_spec"], fields["distribution"])
        if fields["method"] != SGD.kind:
            fields.pop("batch_size", None)
        return Setting(**fields)

    inputs = [runs.variables[name].to_base_variable().compute() for name in names]
    return xr.apply_ufunc(np.vectorize(build, otypes=[object]), *inputs, keep_attrs=False)


def obstacle(setting: Setting) -> str | None:
    """Say why a setting cannot be simulated, if it cannot."""
    law = setting.distribution
    if not setting.stochastic and not law.has_gradient(setting.neurons):
        return (
            f"distribution {law.label} has no exact gradient for this model, which the method "
            f"{setting.method} needs; use SGD, or a FiniteSample of it"
        )
    if not law.population.runnable:
        return (
            f"distribution {law.label} needs its function, which runs and files do not "
            "keep; call simulate with the Sampler itself"
        )
    return None


def _start_obstacle(setting: Setting, start: Start) -> str | None:
    weights = setting.place(start, 0)
    if weights is None:
        return (
            "its neurons and the target do not lie in one plane, which Flow and GD need (the "
            "paper's Assumption 3); use SGD, or Polar starts"
        )
    if not np.abs(weights).max() < 1e100:
        return "its norm is beyond 1e100; use a smaller one"
    if weights.any(axis=1).all():
        return None
    if setting.depth > 1:
        return (
            f"at depth {setting.depth} the origin is a saddle where every layer's gradient is "
            "zero, so nothing would ever move; use depth 1, or a small start that is not zero"
        )
    if setting.neurons == 2:
        return "a neuron at zero has no direction and sits on the kink; use a small vector instead"
    return None


def require_runnable(coordinates: xr.Dataset, cells: xr.Variable) -> None:
    """Refuse, before anything runs, what no engine can simulate."""
    distinct = {}
    for setting in cells.values.flat:
        if reason := obstacle(setting):
            raise BadValueError(reason)
        numbers = coordinates.sizes["time"] * setting.neurons * setting.dimension
        if not setting.planar and numbers > _MOST_RECORDED_NUMBERS:
            raise BadValueError(
                f"a run in dimension {setting.dimension} would record {numbers:,} weights, and "
                f"the limit is {_MOST_RECORDED_NUMBERS:,}; pass a shorter list as time"
            )
        distinct[setting.dimension, setting.planar, setting.reduced, setting.depth > 1] = setting
    for spec in np.unique(coordinates["initialization_spec"]):
        start = parse_start(str(spec))
        for setting in distinct.values():
            if reason := _start_obstacle(setting, start):
                raise BadValueError(f"initialization {start.label} cannot be run: {reason}")
