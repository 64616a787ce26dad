"""Keep the names that users give to parameters and columns apart from the names of results.

No name of this package ends in an underscore. So a user's names get one while results are added,
and afterwards lose it again unless a result has the same name. No list of result names is needed.
"""

import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import Any, ParamSpec

import numpy as np
import xarray as xr

from ..problem.setting import PARAMETERS
from . import schema

Renames = Mapping[str, str]
_P = ParamSpec("_P")

# Dimensions of results whose labels are themselves the names of dimensions or coordinates.
_LABELLED_BY_NAMES = ("factor", "parameter")


def unused(name: str, taken: Collection[Hashable]) -> str:
    """Append underscores to a name until it is not taken."""
    while name in taken:
        name += "_"
    return name


def _names(data: xr.Dataset) -> set[str]:
    return {str(name) for name in (*data.dims, *data.variables)}


def _of_users(runs: xr.Dataset) -> list[str]:
    """List the dimensions and coordinates that the schema does not define."""
    priors = {f"{name}_prior" for name in schema.with_priors(runs)}
    fields = {field for name in PARAMETERS for field in schema.field_coordinates(runs, name)}
    known = {*schema.COORDINATES, *PARAMETERS, *priors, *fields}
    names = {str(name) for name in (*runs.dims, *runs.coords)} - known
    return sorted(name for name in names if not schema.is_of_training_set(name))


def suffixed(runs: xr.Dataset, names: Iterable[str] | None = None) -> dict[str, str]:
    """Map names, by default all the user's coordinates, to names that no result can have."""
    taken, names = _names(runs), _of_users(runs) if names is None else names
    return {n: unused(n, taken) for n in names if n in taken and not n.endswith("_")}


def restored(renames: Renames, *results: xr.Dataset, groups: Iterable[str] = ()) -> dict[str, str]:
    """Invert `suffixed`, for the names that no result uses, nor the path of any of the groups."""
    taken = {name for result in results for name in _names(result)}
    taken |= {part for path in groups for part in path.split("/")}
    return {new: old for old, new in renames.items() if old not in taken}


def clashes(runs: xr.Dataset, *results: xr.Dataset) -> dict[str, str]:
    """Return the part of `suffixed` that results of these runs have kept."""
    present, renames = {name for result in results for name in _names(result)}, suffixed(runs)
    return {old: new for old, new in renames.items() if new in present}


def rename(data: xr.Dataset, renames: Renames) -> xr.Dataset:
    """Rename those of the names that the data has, with their priors and where they are labels."""
    priors = {f"{old}_prior": f"{new}_prior" for old, new in renames.items()}
    wanted = priors | dict(renames)
    present = {name: wanted[name] for name in _names(data) & wanted.keys()}
    data = data.rename(present) if present else data
    for dim in _LABELLED_BY_NAMES:
        if renames and dim in data.indexes and dim not in renames.values():
            labels = np.array([renames.get(label, label) for label in data[dim].values.tolist()])
            data = data.assign_coords({dim: (dim, labels, data[dim].attrs)})
    return data


def kept_apart(function: Callable[_P, xr.Dataset]) -> Callable[_P, xr.Dataset]:
    """Decorate a function of runs, so that its results may have the names of their coordinates.

    A keyword ``dim`` that names a renamed dimension follows it.
    """
    first = function.__code__.co_varnames[0]

    @functools.wraps(function)
    def wrapper(*args: Any, **keywords: Any) -> xr.Dataset:
        call: Callable[..., xr.Dataset] = function
        runs = args[0] if args else keywords.get(first)
        if not isinstance(runs, xr.Dataset) or not (renames := suffixed(runs)):
            return call(*args, **keywords)
        if not args:
            del keywords[first]
        if isinstance(dim := keywords.get("dim"), str):
            keywords["dim"] = renames.get(dim, dim)
        result = call(rename(runs, renames), *args[1:], **keywords)
        return rename(result, restored(renames, result))

    return wrapper
