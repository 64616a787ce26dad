"""Give the shards of a study the same coordinates and variables, as a single sweep would have.

Shards that differ in more than their labels are refused, with the difference named.
"""

import functools
import math
import reprlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..dataset import coordinates, decoding, schema
from ..dataset.measurements import MEASUREMENTS
from ..problem.setting import PARAMETERS
from ..values.errors import BadValueError
from ..values.value import canonical, to_label

Shards = Sequence[xr.Dataset]

_SEEDS = ("start_seed", "seed")
_FIXED = (name for name, parameter in PARAMETERS.items() if not parameter.sweepable)
SWEEPABLE = (*(n for n, p in PARAMETERS.items() if p.sweepable), "initialization", *_SEEDS)
_SHARED = (
    "model",
    "method",
    "source",
    schema.FUNCTION_COORDINATE,
    schema.GAP_COORDINATE,
    *_FIXED,
    "time",
    "neuron",
)
_INNER_DIMS = ("coordinate", "output", "margin_norm")
# One sweep has these only if every run does.
_ALL_OR_NONE = (
    *(name for name, measurement in MEASUREMENTS.items() if measurement.all_or_none),
    "initialization_spec",
)


def labels_of(shard: xr.Dataset, name: str) -> list[Any]:
    """List a coordinate's values, or nothing if the shard lacks it."""
    return np.ravel(shard[name]).tolist() if name in shard.coords else []


def _different(what: str, one: Any, other: Any, hint: str = "") -> ValueError:
    return BadValueError(
        f"these are not shards of one study: {what} is {one} in one and {other} in another{hint}"
    )


def _require_equal(shards: Shards, name: str, hint: str = "") -> None:
    first = labels_of(shards[0], name)
    for other in (labels_of(shard, name) for shard in shards):
        if other != first:
            # Long lists are shown from their first difference.
            skip = next(
                (i for i, (a, b) in enumerate(zip(first, other, strict=False)) if a != b), 0
            )
            shown = (
                v[0] if len(v) == 1 else reprlib.repr(v[skip:]) if v else "absent"
                for v in (first, other)
            )
            what = f"{name}, after {skip} equal values," if skip else name
            raise _different(what, next(shown), next(shown), hint)


def _definitions(shard: xr.Dataset, dim: str) -> list[str]:
    """Return the JSON of each label's prior, or else of its value. Imported starts have none."""
    spec, prior = (shard.coords.get(f"{dim}_{part}") for part in ("spec", "prior"))
    if spec is None or not set(spec.dims) <= ({dim} if prior is None else {dim, "seed"}):
        return []
    spec = spec.isel(seed=0, missing_dims="ignore")
    return np.ravel(spec if prior is None else prior.where(prior != "", spec)).tolist()  # type: ignore[no-any-return]


def _is_drawn(shard: xr.Dataset, name: str) -> bool:
    """Tell whether a parameter's own coordinate holds the draws of a prior, and no labels."""
    return name in schema.with_priors(shard) and shard[name].dtype.kind == "f"


def _require_same_definitions(shards: Shards, dim: str) -> None:
    """Refuse a label that stands for different values, or a number for different priors."""
    if any(_is_drawn(shard, dim) for shard in shards):
        _require_equal(shards, f"{dim}_prior")
        return
    seen: dict[Any, str] = {}
    for shard in shards:
        for label, definition in zip(labels_of(shard, dim), _definitions(shard, dim), strict=False):
            if seen.setdefault(label, definition) != definition:
                raise _different(f"the {dim} {label!r}", seen[label], definition)


def _with_common_parameters(shards: Shards) -> Shards:
    """State an optional parameter, at its default, in the shards that leave it out."""
    stated = sorted({name for shard in shards for name in decoding.optional_parameters(shard)})

    def completed(shard: xr.Dataset) -> xr.Dataset:
        absent = set(stated) - {*decoding.optional_parameters(shard), *shard.coords}
        for name in absent & PARAMETERS.keys():
            shard = shard.assign_coords(
                coordinates.of_parameter(name, PARAMETERS[name], PARAMETERS[name].default)
            )
        return shard.assign_coords({schema.OPTIONAL_COORDINATE: " ".join(stated)})

    return [completed(shard) for shard in shards] if stated else shards


def _with_text_labels(shard: xr.Dataset, name: str) -> xr.Dataset:
    """Give a shard a parameter's labels as text, with their JSON, as a mixed sweep has them."""
    labels = shard.variables[name]
    found = {name: decoding.each(to_label, labels.astype(object), dtype=str)}
    if f"{name}_spec" not in shard.coords:
        found[f"{name}_spec"] = decoding.each(canonical, labels, dtype=str)
    return shard.assign_coords(found)


def _with_common_labels(shards: Shards) -> Shards:
    """Label a parameter with text in all shards, unless they all label it in the same way."""
    for name in (name for name, parameter in PARAMETERS.items() if parameter.family):
        if all(name in shard.coords for shard in shards):
            ways = {(s[name].dtype.kind == "f", f"{name}_spec" in s.coords) for s in shards}
            shards = (
                [_with_text_labels(shard, name) for shard in shards] if len(ways) > 1 else shards
            )
    return shards


def _depends_on(shard: xr.Dataset, name: str) -> bool:
    """Tell whether runs would differ along ``seed`` or ``start_seed``."""
    if name == "seed":
        return any(labels_of(shard, "random"))
    if "initialization_spec" not in shard.coords:
        return True
    return any(start.random for start in decoding.starts(shard).values.flat)


def _with_common_seeds(shards: Shards, name: str) -> Shards:
    """Repeat a shard in which nothing is random for each seed that the other shards have."""
    seeds = sorted({seed for shard in shards for seed in labels_of(shard, name)})

    def seeded(shard: xr.Dataset) -> xr.Dataset:
        if not seeds or name in shard.coords or _depends_on(shard, name):
            return shard
        swept = len(seeds) > 1 or any(name in other.dims for other in shards)
        return shard.expand_dims({name: seeds}) if swept else shard.assign_coords({name: seeds[0]})

    return [seeded(shard) for shard in shards]


def _fill_values(shards: Shards) -> dict[str, tuple[str, Any]]:
    """List the coordinates that only some shards may have: each one's dimension and fill value."""
    found: dict[str, tuple[str, Any]] = {"sample_size": ("distribution", math.inf)}
    for dim in SWEEPABLE:
        fields = (name for shard in shards for name in schema.field_coordinates(shard, dim))
        found |= {f"{dim}_prior": (dim, "")} | dict.fromkeys(fields, (dim, math.nan))
    return found


def _applies(name: str, shard: xr.Dataset) -> bool:
    """Tell whether a shard should have a measurement. If not, it is NaN there."""
    if decoding.unstated(shard):
        return True
    return any(map(MEASUREMENTS[name].applies, decoding.settings(shard).values.flat))


def _with_common_variables(shards: Shards) -> Shards:
    """Fill in or drop what only some shards have, as one sweep would. Refuse anything else."""
    everywhere = set.intersection(*(set(shard.variables) for shard in shards))
    partial = {name for shard in shards for name in shard.variables} - everywhere
    fill_values = _fill_values(shards)
    for shard in shards:
        for name in partial - {*_ALL_OR_NONE, *fill_values, *_INNER_DIMS, *shard.variables}:
            if name not in MEASUREMENTS or _applies(str(name), shard):
                hint = "; select the variables that all have"
                raise _different(str(name), "present", "absent", hint)
    dropped = partial & {*_ALL_OR_NONE, "coordinate"}

    def completed(shard: xr.Dataset) -> xr.Dataset:
        filled = {
            name: (shard[dim].dims, np.full(shard[dim].shape, value))
            for name, (dim, value) in fill_values.items()
            if name in partial and name not in shard.variables
        }
        if "margin_reason" in partial - {*shard.variables}:  # Text has no NaN.
            blank = xr.full_like(shard["status"], "").drop_attrs()
            shard = shard.assign(margin_reason=blank)
        return shard.assign_coords(filled).drop_vars(dropped, errors="ignore")

    return [completed(shard) for shard in shards]


def _data_coordinates(shard: xr.Dataset) -> list[Hashable]:
    """Name the coordinates whose dimensions no variable has, such as those of a training set."""
    used = {*schema.RUN_DIMS, *(dim for variable in shard.values() for dim in variable.dims)}
    return [name for name, c in shard.coords.items() if c.dims and used.isdisjoint(c.dims)]


def _merged_data_coordinates(shards: Shards) -> dict[Hashable, xr.Variable]:
    found: dict[Hashable, xr.Variable] = {}
    for shard in shards:
        for name in _data_coordinates(shard):
            if not found.setdefault(name, shard.variables[name]).equals(shard.variables[name]):
                raise BadValueError(f"these are not shards of one study: their {name} differ")
    return found


def _with_common_shapes(shards: Shards) -> Shards:
    """Pad with NaN the dimensions within a run, such as the coordinates of the weights."""
    swept = {dim for shard in shards for dim in schema.sweep_dims(shard)}
    within = {dim for shard in shards for dim in shard.dims} - swept
    for dim in (dim for dim in within if not any(dim in shard.indexes for shard in shards)):
        size = max(shard.sizes.get(dim, 0) for shard in shards)
        shards = [
            s.pad({dim: (0, size - s.sizes[dim])}, keep_attrs=True)
            if s.sizes.get(dim, size) < size
            else s
            for s in shards
        ]
    return xr.align(*shards, join="outer", exclude=swept, copy=False)


def _has_fixed_dimensions(shard: xr.Dataset) -> bool:
    """Tell whether each distribution has a dimension of its own, as a training set does."""
    if decoding.unstated(shard) or "dimension" in shard.dims:
        return False
    return all(s.distribution.population.dimension for s in decoding.settings(shard).values.flat)


def _differing_dims(shards: Shards) -> list[str]:
    """Name the dimensions to join along, and refuse any other difference in the parameters."""
    swept = [dim for shard in shards for dim in schema.sweep_dims(shard)]
    differing = []
    labelled = [name for name in SWEEPABLE if not _is_drawn(shards[0], name)]
    if "distribution" in swept and all(map(_has_fixed_dimensions, shards)):
        labelled.remove("dimension")
    for dim in dict.fromkeys([*labelled, *swept]):
        found = {frozenset(labels_of(shard, dim)) for shard in shards}
        if frozenset() in found:
            _require_equal(shards, dim)
        elif dim not in (*swept, *_SEEDS):
            hint = f". To join along {dim}, give it as a list in each shard, even of one item"
            _require_equal(shards, dim, hint)
        elif len(found) > 1:
            differing.append(dim)
    return differing


def aligned(shards: Shards) -> tuple[Shards, list[str], dict[Hashable, xr.Variable]]:
    """Return shards that can be concatenated, the dimensions to join along, and shared data.

    The data is what `_data_coordinates` names. It is taken out of the shards, to be added once.
    """
    for name in _SHARED:
        _require_equal(shards, name)
    data = _merged_data_coordinates(shards)
    rest: Shards = [shard.drop_vars(_data_coordinates(shard)) for shard in shards]
    seeded = functools.reduce(_with_common_seeds, _SEEDS, rest)
    labelled = _with_common_labels(_with_common_parameters(seeded))
    for dim in SWEEPABLE:
        _require_same_definitions(labelled, dim)
    dims = _differing_dims(labelled)
    return _with_common_shapes(_with_common_variables(labelled)), dims, data
