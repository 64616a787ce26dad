"""One parameter of a sweep, with the sequences and priors inside its values."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..values import limits
from ..values.errors import BadValueError
from ..values.grids import FieldPath, grid_items, grid_size, substitute, within
from ..values.priors import Prior
from ..values.rules import Array, Labelled, distinct
from ..values.value import Value
from .grid_points import Points
from .schema import Meaning

Coordinates = dict[str, Any]


def _field_name(dimension: str, value: Any, path: FieldPath) -> str:
    """Name the coordinate of a sequence or a prior. A bare prior takes its parameter's name."""
    name: str = value.coordinate_name(dimension, path)
    if name in (f"{dimension}_spec", f"{dimension}_prior"):
        raise BadValueError(f"the coordinate {name} is taken; rename the field {path[-1]}")
    return name


def _items(value: Any) -> Sequence[tuple[str | None, Any]]:
    """List what a checked argument holds, each with the label that the user gave it, if any."""
    if isinstance(value, Labelled):
        return value
    return [(None, item) for item in (value if isinstance(value, tuple) else [value])]


def axis_length(value: Any) -> int:
    """Count the values of a checked argument, without laying them out."""
    return sum(grid_size(item) for _, item in _items(value))


def holds_prior(value: Any) -> bool:
    """Tell whether any of a checked argument is drawn from a prior."""
    return any(within(item, Prior) for _, item in _items(value))


class Axis(NamedTuple):
    """One parameter: a dimension if it is swept, and otherwise a scalar coordinate."""

    name: str
    swept: bool
    labels: Sequence[Any]
    values: Sequence[Any]
    specs: Sequence[str]  # The JSON of each value.
    # By coordinate, each value's item of a sequence that was inside it; NaN if it had none.
    fields: Mapping[str, Array]

    @classmethod
    def of(cls, name: str, value: Any) -> "Axis":
        """Read a checked argument (one value, a tuple of them, or labelled ones) into its grid."""
        limits.VALUES.require(size := axis_length(value), name)
        as_text = any(isinstance(item, Value) for _, item in _items(value))
        values: list[Any] = []
        labels: list[Any] = []
        specs: list[str] = []
        fields: dict[str, Array] = {}
        for given, item in _items(value):
            points, items = Points.of(item), grid_items(item)
            for path, column in items.items():
                field = _field_name(name, item, path)
                if field not in fields:
                    fields[field] = np.full(size, math.nan)
                fields[field][len(values) : len(values) + len(column)] = column
            values += points.values
            specs += points.specs
            if given is None:
                labels += points.labels if as_text else points.values
            else:
                labels += [f"{given}: {label}" for label in points.labels] if items else [given]
        distinct(f"the label of {name}", labels)
        return cls(name, isinstance(value, tuple) or bool(fields), labels, values, specs, fields)

    def along(self, items: Any) -> xr.Variable:
        """Lay one item per value along this axis."""
        array = np.asarray(items)
        return xr.Variable(self.name, array) if self.swept else xr.Variable((), array[0])

    def coordinates(self, with_json: bool) -> Coordinates:
        """Return the labels, the fields, and if ``with_json`` the JSON of each value."""
        result = {self.name: self.along(self.labels)}
        if with_json:
            result[f"{self.name}_spec"] = self.along(self.specs)
        return result | {name: _described(name, self.along(x)) for name, x in self.fields.items()}

    @property
    def has_prior(self) -> list[bool]:
        """For each value, whether it is a prior or holds one."""
        return list(map(holds_prior, self.values))

    def drawn(self, seeds: Any) -> tuple[xr.Variable, Coordinates]:
        """Return the values that each seed draws, and the coordinates that hold the draws."""
        if seeds is None:
            raise BadValueError(
                f"{self.name} has a prior, which only simulate draws; state the values themselves"
            )
        shape = (len(self.values), np.size(seeds))
        cells = np.empty(shape, object)
        draws: dict[str, Array] = {}
        for row, value in enumerate(self.values):
            columns = {}
            for path, prior in within(value, Prior).items():
                name = _field_name(self.name, value, path)
                columns[path] = prior.draws(name, np.ravel(seeds))
                draws.setdefault(name, np.full(shape, math.nan))[row] = columns[path]
            for seed in range(shape[1]):
                cells[row, seed] = substitute(value, {p: x[seed] for p, x in columns.items()})
        # A field may be a sequence in one value, and a prior in another.
        for name in draws.keys() & self.fields.keys():
            draws[name] = np.fmax(draws[name], self.fields[name][:, None])
        scalar = {self.name: not self.swept, "seed": not np.ndim(seeds)}

        def laid_out(array: Any) -> xr.Variable:
            return xr.Variable(list(scalar), array).isel({dim: 0 for dim in scalar if scalar[dim]})

        return laid_out(cells), {name: _described(name, laid_out(x)) for name, x in draws.items()}


def _described(name: str, variable: xr.Variable) -> xr.Variable:
    variable.attrs = Meaning(name.replace("_", " "))._asdict()
    return variable
