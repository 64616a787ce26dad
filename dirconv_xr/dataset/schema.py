"""The names, dimensions and attributes of everything in a Dataset."""

import functools
import json
import re
from collections.abc import Mapping
from importlib import metadata
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..compiling.fingerprint import numerics
from ..problem.max_margin import NORMS
from ..problem.setting import PARAMETERS, Setting
from ..values.errors import BadTypeError, BadValueError
from .measurements import MEASUREMENTS

FORMAT_VERSION = 3
VERSION_ATTRIBUTE = "dirconv_format_version"
CLOCK_ATTRIBUTE = "time_column"  # The header of an imported table's clock, which words its axis.

# Lists the optional parameters that runs state, so that a selection cannot drop one unnoticed.
OPTIONAL_COORDINATE = "optional_parameters"
FUNCTION_COORDINATE = "training_function"
# Says what the gap is, in runs for which it is not 1 - cos θ.
GAP_COORDINATE = "gap_of"


# The last dimensions of a sweep, in order. Any others come before them.
SWEEP_DIMS = (
    *("distribution", "dimension", "depth", "activation", "learning_rate", "batch_size"),
    *("weight_decay", "initialization", "start_seed", "seed"),
)
# Runs that differ only along other dimensions share their batches.
STREAM_DIMS = ("distribution", "dimension", "batch_size", "seed")
RUN_DIMS = ("neuron", "time", "coordinate")
_OF_TRAINING_SET = re.compile(r"training_(inputs|labels|point|feature)_[0-9a-f]{8}")


class Meaning(NamedTuple):
    """What a name stands for, as its attributes say."""

    long_name: str
    units: str = "1"


COORDINATES = {
    "model": Meaning("kind of network"),
    "method": Meaning("gradient method"),
    "source": Meaning("whether the runs were simulated or imported"),
    "model_spec": Meaning("the user's class of model, as JSON"),
    **{
        name: Meaning(parameter.long_name)
        for name, parameter in PARAMETERS.items()
        if name in (*SWEEP_DIMS, "target", "until", "steps")
    },
    **{f"{n}_spec": Meaning(f"{p.long_name}, as JSON") for n, p in PARAMETERS.items() if p.family},
    **{
        f"{name}_prior": Meaning(f"{PARAMETERS[name].long_name} with its priors, as JSON")
        for name in ("learning_rate", "weight_decay", "optimizer", "teacher")
    },
    OPTIONAL_COORDINATE: Meaning("parameters that the runs state beyond those that all runs have"),
    FUNCTION_COORDINATE: Meaning("the user's function, its fixed parameters and its version"),
    GAP_COORDINATE: Meaning("quantity whose logarithm log_gap is"),
    "sample_size": Meaning("size of the training set; inf for the population"),
    "initialization": Meaning("start"),
    "initialization_spec": Meaning("start, as JSON"),
    "polar_angle": Meaning("signed angle of the start", "rad"),
    "polar_norm": Meaning("norm of the start"),
    "first_angle": Meaning("signed angle of the start of neuron 1", "rad"),
    "first_norm": Meaning("norm of the start of neuron 1"),
    "second_angle": Meaning("signed angle of the start of neuron 2", "rad"),
    "second_norm": Meaning("norm of the start of neuron 2"),
    "start_seed": Meaning("random seed of the start"),
    "seed": Meaning("random seed"),
    "random": Meaning("whether the run depends on the seed"),
    "has_run": Meaning("whether the cell holds a run"),
    "neuron": Meaning("hidden neuron"),
    "time": Meaning("time on the method's own clock: t, or the step n"),
    "flow_time": Meaning("flow time: t, or the sum of the learning rates so far"),
    "margin_norm": Meaning("norm that the margin is measured in"),
    "coordinate": Meaning("index of the weight's coordinate"),
}


def describe(data: xr.Dataset, meanings: Mapping[str, Meaning]) -> xr.Dataset:
    """Give fresh attributes to the variables named, in place; stale ones would mislead."""
    for name in meanings.keys() & data.variables.keys():
        data.variables[name].attrs = meanings[name]._asdict()
    return data


def finish(runs: xr.Dataset, settings: list[Setting]) -> xr.Dataset:
    """Label the dimensions within a run, and describe every variable."""
    labels, inner = {"neuron": [1, 2], "margin_norm": NORMS}, {}
    sizes, swept = runs.sizes, sweep_dims(runs)
    for dim in ("neuron", "output", "coordinate", "margin_norm"):
        if dim in sizes and dim not in swept:
            found = np.array(labels.get(dim, range(sizes[dim])))[: sizes[dim]]
            inner[dim] = dim, found, Meaning(dim)._asdict()
    runs = runs.assign_coords(inner) if inner else runs
    for name in MEASUREMENTS.keys() & runs.data_vars.keys():
        measurement = MEASUREMENTS[name]
        describe(runs, {name: Meaning(measurement.long_name, measurement.units)})
        if comment := max(map(measurement.comment, settings), default=""):
            runs.variables[name].attrs["comment"] = comment
    return describe(runs, COORDINATES)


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


def is_of_training_set(name: object) -> bool:
    """Tell the coordinates that hold a training set, and their dimensions."""
    return bool(_OF_TRAINING_SET.fullmatch(str(name)))


def sweep_dims(data: xr.Dataset | xr.DataArray) -> list[str]:
    """Return the dimensions that tell runs apart, including any that a user added."""
    dims = [str(dim) for dim in data.dims if dim not in RUN_DIMS and not is_of_training_set(dim)]
    if isinstance(data, xr.Dataset) and "status" in data.data_vars:
        # Other variables may have axes of their own, such as margin_norm or those of a record.
        of_runs = {dim for name in {"status", "log_gap"} & set(data) for dim in data[name].dims}
        dims = [dim for dim in dims if dim in of_runs]
    return sorted(dims, key=lambda dim: SWEEP_DIMS.index(dim) if dim in SWEEP_DIMS else -1)


def with_priors(data: xr.Dataset | xr.DataArray) -> list[str]:
    """Name the parameters that are or hold a prior, those of a user's own function too."""
    return [str(name) for name in data.coords if f"{name}_prior" in data.coords]


def field_coordinates(data: xr.Dataset | xr.DataArray, dim: str) -> list[str]:
    """Name the numeric coordinates that hold the sequences and priors inside a parameter."""
    polar = ("polar_", "first_", "second_") if dim == "initialization" else ()
    return [
        name
        for name in map(str, data.coords)
        if (name.startswith(f"{dim}_") or (name.startswith(polar) and name in COORDINATES))
        and data[name].dtype.kind == "f"
    ]


def gap_name(data: xr.Dataset | xr.DataArray) -> str | None:
    """Name what `gap_of` has made the gap; None if that is 1 - cos θ."""
    if GAP_COORDINATE not in data.coords:
        return None
    return " or ".join(dict.fromkeys(np.ravel(data[GAP_COORDINATE]).tolist()))


def goal_words(data: xr.Dataset | xr.DataArray, gap: float) -> str:
    """Word a gap to reach, as the end of a sentence."""
    return f"{name} ≤ {gap:g}" if (name := gap_name(data)) else f"a gap of {gap:g}"


def require_runs(runs: Any, gap: bool = True) -> None:
    """Refuse what is not a Dataset of runs over time; unless ``gap``, they need no ``log_gap``."""
    if not isinstance(runs, xr.Dataset):
        is_tree = isinstance(runs, xr.DataTree)
        hint = "; for the result of summarize, use its .to_dataset()" if is_tree else ""
        raise BadTypeError(f"runs must be a Dataset of runs; got {type(runs).__name__}{hint}")
    series = [name for name, array in runs.items() if "time" in array.dims]
    if gap and series and "flow_time" in runs.coords and not {"log_gap", "angle"} & {*series}:
        raise BadValueError(
            "these runs have no direction, so log_gap is missing; choose a quantity to follow, as "
            f"in gap_of(runs, {series[0]!r})"
        )
    missing = [name for name in ("log_gap", "flow_time") if name not in runs.variables]
    if missing and (gap or "flow_time" in missing):
        raise BadValueError(
            f"runs must come from simulate, load or an import; {missing[0]} is missing"
        )
    if "time" not in runs.dims:
        raise BadValueError("runs must have a time dimension; select with a list, as in time=[5]")
    if empty := [dim for dim, size in runs.sizes.items() if size == 0]:
        raise BadValueError(f"runs must not be empty; nothing is selected along {empty[0]}")
    if not (np.diff(runs["time"].values) > 0).all():
        raise BadValueError("the times of runs must increase; use runs.sortby('time')")
