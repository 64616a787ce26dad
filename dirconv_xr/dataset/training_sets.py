"""Keep each `TrainingSet` once in the runs, as two coordinates that are named after its digest.

Every set has dimensions of its own, so that sets of any shapes join without padding.
"""

import json
from collections.abc import Iterable

import numpy as np
import pandas as pd
import xarray as xr

from ..problem.distributions import Distribution
from ..problem.training_set import TrainingSet
from ..values.errors import BadValueError
from .schema import Meaning, is_of_training_set


def _names(data: TrainingSet) -> list[str]:
    parts = ("inputs", "labels", "point", "feature")
    return [f"training_{part}_{data.digest[:8]}" for part in parts]


def _read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.flags.writeable = False
    return view


def coordinates(distributions: Iterable[Distribution]) -> dict[str, xr.Variable]:
    """Return the data of those that are training sets, without copying it."""
    found = {}
    for data in (data for data in distributions if isinstance(data, TrainingSet)):
        inputs, labels, *dims = _names(data)
        meaning = Meaning(f"inputs of {data.label}")._asdict()
        found[inputs] = xr.Variable(dims, _read_only(data.inputs), meaning)
        meaning = Meaning(f"labels of {data.label}: ±1, or indices of classes")._asdict()
        classes = json.dumps(data.classes, default=str)
        found[labels] = xr.Variable(
            dims[0], _read_only(data.labels), meaning | {"classes": classes}
        )
    return found


def named(runs: xr.Dataset) -> list[TrainingSet]:
    """List the sets that the runs' cells name, without reading their data."""
    specs = (
        np.unique(runs["distribution_spec"]).tolist() if "distribution_spec" in runs.coords else []
    )
    tables = (json.loads(spec) for spec in specs if f'"{TrainingSet.kind}"' in str(spec))
    return [TrainingSet.from_data(table) for table in tables if table["kind"] == TrainingSet.kind]


def in_every_cell(runs: xr.Dataset) -> bool:
    """Tell whether all runs are on training sets."""
    return 0 < len(named(runs)) == np.unique(runs.coords.get("distribution_spec", [])).size


def read(runs: xr.Dataset) -> list[TrainingSet]:
    """Return the runs' sets with their data, which their settings can read while these are kept."""
    found = []
    for data in named(runs):
        inputs, labels, *dims = _names(data)
        if data.runnable:
            found.append(data.holding(data.inputs, data.labels))
        elif inputs in runs.variables and labels in runs.variables:
            # A concatenation may have repeated them along its dimension.
            X, y = (runs.variables[name] for name in (inputs, labels))
            X, y = (v.isel({dim: 0 for dim in v.dims if dim not in dims}) for v in (X, y))
            X = X.transpose(*dims, missing_dims="ignore")
            found.append(TrainingSet(X.values, pd.Categorical(y.values)))
            if found[-1] != data:
                raise BadValueError(
                    f"{inputs} or {labels} has changed since these runs were made; select nothing "
                    "along their dimensions, and make a new TrainingSet of other data"
                )
    return found


def held(runs: xr.Dataset) -> dict[str, xr.Variable]:
    """Return the coordinates of the sets that some cell trains on."""
    names = (name for data in named(runs) for name in _names(data)[:2])
    return {name: runs.variables[name] for name in names if name in runs.variables}


def without(runs: xr.Dataset) -> xr.Dataset:
    """Drop the data of all sets."""
    return runs.drop_vars([name for name in runs.variables if is_of_training_set(name)])


def without_unused(runs: xr.Dataset) -> xr.Dataset:
    """Drop the data that a selection has left behind, so that it is not passed on unawares."""
    used = held(runs)
    return runs.drop_vars([n for n in runs.variables if is_of_training_set(n) and n not in used])
