"""Decide where each dimension of a sweep goes in a figure."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from ..dataset import schema, user_names
from ..sweep.local import computed
from ..values import rules
from ..values.errors import BadTypeError, BadValueError
from . import labels

_OF_CHECKS = ("claim", "form", "citation")


@dataclass(frozen=True)
class Facets:
    """The dimension in each role (``hue``, ``col``, ``row``, ``x``, ``y``, ``style``)."""

    dims: Mapping[str, str]
    coordinates: xr.Dataset

    def size(self, role: str) -> int:
        """Count the labels in a role; 1 if it is not used."""
        return self.coordinates.sizes[self.dims[role]] if role in self.dims else 1

    def labels(self, role: str) -> list[str]:
        """Return the labels in a role."""
        return labels.of(self.coordinates, self.dims[role]) if role in self.dims else [""]

    def names(self, role: str) -> list[str]:
        """Return the labels in a role, worded to stand alone."""
        return labels.named(self.coordinates, self.dims[role]) if role in self.dims else [""]

    def select(self, data: xr.Dataset, **positions: int) -> xr.Dataset:
        """Take one position in each of some roles."""
        chosen = {self.dims[role]: at for role, at in positions.items() if role in self.dims}
        return data.isel(chosen, missing_dims="ignore")

    @property
    def seeds(self) -> int:
        """The number of seeds that are reduced."""
        return 1 if "seed" in self.dims.values() else self.coordinates.sizes.get("seed", 1)


def unstack_grid(data: xr.Dataset, dim: str) -> xr.Dataset:
    """Turn a grid of values into one dimension for each field that varies."""
    fields: Any = labels.grid(data, dim)
    return data.set_index({dim: fields}).unstack(dim)


def _not_swept(data: xr.Dataset) -> tuple[str, ...]:
    of_sets = filter(schema.is_of_training_set, map(str, data.dims))
    return ("time", "coordinate", *of_sets, *(_OF_CHECKS if "covered" in data else ()))


def _as_dimension(data: xr.Dataset, role: str, name: Any) -> xr.Dataset:
    if not isinstance(name, str):
        raise BadTypeError(rules.complaint(role, "the name of a dimension", name))
    grids = {field: str(dim) for dim in data.dims for field in labels.grid(data, str(dim))}
    if name in grids and len(labels.grid(data, grids[name])) > 1:
        return unstack_grid(data, grids[name])
    if name in data.coords and not data[name].dims:
        return data.expand_dims(name)
    if name in data.coords and len(data[name].dims) == 1 and name not in data.dims:
        (dim,) = data[name].dims
        if dim not in _not_swept(data) and len(set(data[name].values)) == data.sizes[dim]:
            return data.swap_dims({dim: name})
    swept = [str(dim) for dim in data.dims if dim not in _not_swept(data)]
    if name not in swept:
        raise rules.unknown(f"dimension for {role}", name, [*swept, *grids])
    return data


def arrange(data: xr.Dataset, **roles: str | None) -> tuple[xr.Dataset, Facets]:
    """Check that every dimension has a place, and drop those that have just one label.

    The role ``x``, where a figure has it, defaults to the first dimension that is left over. The
    user's own names end in an underscore afterwards, so that no result can clash with them.
    """
    dims = {
        role: f"{name}_" if f"{name}_" in data.dims else name  # An analysis has renamed it.
        for role, name in roles.items()
        if name is not None
    }
    for role, name in dims.items():
        data = _as_dimension(data, role, name)
    if len(set(dims.values())) < len(dims):
        raise BadValueError(f"give each dimension one role; got {dims}")
    if data.sizes.get("neuron", 1) > 1 and "neuron" not in dims.values():
        dims["style"] = "neuron"
    fixed = _not_swept(data)
    placed = {*dims.values(), *fixed, "seed"}
    unplaced = set(schema.sweep_dims(data)) - placed
    left = [str(dim) for dim, size in data.sizes.items() if dim in unplaced and size > 1]
    if left and "x" in roles and "x" not in dims:
        dims["x"] = left.pop(0)
    if left:
        free = [role for role in roles if role not in dims]
        name = f"pass {free[0]}={left[0]!r}, or " if free else ""
        raise BadValueError(
            f"{labels.listing(f'{dim} ({data.sizes[dim]} labels)' for dim in left)} would be "
            f"pooled; {name}select first, as in .isel({left[0]}=0)"
        )
    data = data.isel({dim: 0 for dim in data.dims if dim not in {*placed, *dims.values()}})
    renames = {old: new for old, new in user_names.suffixed(data).items() if old not in fixed}
    data, dims = user_names.rename(data, renames), {r: renames.get(d, d) for r, d in dims.items()}
    return data, Facets(dims, data.coords.to_dataset())


def compute(variables: Mapping[str, xr.Variable]) -> xr.Dataset:
    """Compute everything that a figure needs at once, so that no run is simulated twice."""
    return computed(xr.Dataset(variables))
