"""The names, dimensions and attributes of everything in a Dataset."""

import functools
import json
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core.errors import BadTypeError, BadValueError
from ..core.fingerprint import numerics
from ..problem.setting import Setting

FORMAT_VERSION = 1
VERSION_ATTRIBUTE = "dirconv_format_version"

SWEEP_DIMS = (
    "distribution",
    "dimension",
    "depth",
    "activation",
    "learning_rate",
    "batch_size",
    "weight_decay",
    "initialization",
    "seed",
)
# Runs that differ only along other dimensions share their batches.
STREAM_DIMS = ("distribution", "dimension", "batch_size", "seed")
RUN_DIMS = ("neuron", "time", "coordinate")


class Field(NamedTuple):
    """A name's meaning and units, and for a measurement its dimensions within one run."""

    long_name: str
    units: str = "1"
    dims: tuple[str, ...] = ()


COORDINATES = {
    "model": Field("kind of network"),
    "method": Field("gradient method"),
    "source": Field("whether the runs were simulated or imported"),
    "target": Field("target direction v, as JSON"),
    "until": Field("final time of the flow"),
    "steps": Field("number of steps"),
    "distribution": Field("law of the inputs"),
    "distribution_spec": Field("law of the inputs, as JSON"),
    "sample_size": Field("size of the training set; inf for the population"),
    "dimension": Field("dimension of the inputs"),
    "depth": Field("number of layers"),
    "activation": Field("activation function"),
    "learning_rate": Field("learning rate"),
    "learning_rate_spec": Field("learning rate, as JSON"),
    "batch_size": Field("batch size"),
    "weight_decay": Field("weight decay"),
    "initialization": Field("start"),
    "initialization_spec": Field("start, as JSON"),
    "polar_angle": Field("signed angle of the start", "rad"),
    "polar_norm": Field("norm of the start"),
    "first_angle": Field("signed angle of the start of neuron 1", "rad"),
    "first_norm": Field("norm of the start of neuron 1"),
    "second_angle": Field("signed angle of the start of neuron 2", "rad"),
    "second_norm": Field("norm of the start of neuron 2"),
    "seed": Field("random seed"),
    "random": Field("whether the run depends on the seed"),
    "neuron": Field("hidden neuron"),
    "time": Field("time on the method's own clock: t, or the step n"),
    "flow_time": Field("flow time: t, or the sum of the learning rates so far"),
    "coordinate": Field("index of the weight's coordinate"),
}

MEASUREMENTS = {
    "angle": Field("angle to the target", "rad", ("neuron", "time")),
    "log_gap": Field("ln(1 - cosine to the neuron's goal)", dims=("neuron", "time")),
    "norm": Field("norm of the weights", dims=("neuron", "time")),
    "loss": Field("population loss", dims=("time",)),
    "weight": Field("weight vector", dims=("neuron", "time", "coordinate")),
    "start_angle": Field("angle to the target at the start", "rad", ("neuron",)),
    "start_norm": Field("norm at the start", dims=("neuron",)),
    "start_side": Field("side of the target at the start: 1, -1, or 0 on it", dims=("neuron",)),
    "turning_time": Field("flow time T at which the flow's norm stops falling"),
    "turning_angle": Field("the flow's angle at T", "rad"),
    "turning_norm": Field("the flow's norm at T"),
    "crossing_time": Field("flow time at which a neuron first crosses the line of the target"),
    "step_slack": Field("largest delta that has met Theorem 3's condition so far", dims=("time",)),
    "max_margin_angle": Field("angle to the training set's max-margin direction", "rad", ("time",)),
    "max_margin_offset": Field("angle from the max-margin direction to the target", "rad"),
    "c0": Field("mean length of the inputs' first two coordinates"),
    "resolution": Field("smallest angle that is trusted", "rad"),
    "status": Field("whether the run is ok or diverged"),
}

_HELD_OUT_NOTE = (
    "Where the population loss has no quadrature (a Sampler, or two neurons on anisotropic inputs "
    "or outside the target's plane) it is estimated on a fixed held-out sample of 16384 inputs."
)


def describe(data: xr.Dataset, fields: dict[str, Field]) -> xr.Dataset:
    """Give fresh attributes to the variables in ``fields``, in place; stale ones would mislead."""
    for name in fields.keys() & data.variables.keys():
        data.variables[name].attrs = {"long_name": fields[name][0], "units": fields[name][1]}
    return data


def status(diverged: Any) -> Any:
    """Word whether runs diverged."""
    return np.where(diverged, "diverged", "ok")


def dtype(name: str) -> np.dtype[Any]:
    """Return the type of a measurement."""
    return status(False).dtype if name == "status" else np.dtype(float)


def finish(runs: xr.Dataset, settings: list[Setting]) -> xr.Dataset:
    """Label the dimensions within a run, and describe every variable."""
    labels = {"neuron": [1, 2], "coordinate": [0, 1]}
    runs = runs.assign_coords({dim: labels[dim] for dim in labels.keys() & runs.sizes.keys()})
    describe(runs, COORDINATES | MEASUREMENTS)
    exact = all(s.distribution.population.has_loss(s.neurons, s.planar) for s in settings)
    if "loss" in runs and not exact:
        runs.variables["loss"].attrs["comment"] = _HELD_OUT_NOTE
    return runs


@functools.cache
def _versions() -> str:
    packages = ("dirconv_xr", "numpy", "scipy", "numba", "xarray", "dask")
    return json.dumps({name: metadata.version(name) for name in packages})


def provenance(title: str | None = None) -> dict[str, Any]:
    """Return the attributes of a new Dataset. Analysis never reads them."""
    return {
        "title": title or "Directional convergence study",
        VERSION_ATTRIBUTE: FORMAT_VERSION,
        "package_versions": _versions(),
        "numerics": numerics(),
    }


def sweep_dims(data: xr.Dataset | xr.DataArray) -> list[str]:
    """Return the dimensions that tell runs apart, including any that a user added."""
    dims = [str(dim) for dim in data.dims if dim not in RUN_DIMS]
    return sorted(dims, key=lambda dim: SWEEP_DIMS.index(dim) if dim in SWEEP_DIMS else -1)


def require_runs(runs: Any) -> None:
    """Refuse what is not a Dataset of runs over time."""
    if not isinstance(runs, xr.Dataset):
        hint = "; for the result of summarize, use its .to_dataset()" * isinstance(
            runs, xr.DataTree
        )
        raise BadTypeError(f"runs must be a Dataset of runs; got {type(runs).__name__}{hint}")
    for name in ("log_gap", "flow_time"):
        if name not in runs.variables:
            raise BadValueError(
                f"runs must come from simulate, load or an import; {name} is missing"
            )
    if "time" not in runs.dims:
        raise BadValueError("runs must have a time dimension; select with a list, as in time=[5]")
    for dim in (dim for dim, size in runs.sizes.items() if size == 0):
        raise BadValueError(f"runs must not be empty; nothing is selected along {dim}")
    if not (np.diff(runs["time"].values) > 0).all():
        raise BadValueError("the times of runs must increase; use runs.sortby('time')")
