"""Join the shards of one study."""

import math
import reprlib
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..spec.value import to_label
from ..sweep import coordinates, schema
from .paths import PathLike
from .reading import load

_SHARED = ("model", "method", "source", "until", "steps", "target", "time", "neuron")


def _labels(shard: xr.Dataset, name: str) -> list[Any] | None:
    return np.atleast_1d(shard[name].values).tolist() if name in shard.coords else None


def _difference(name: str, first: Any, second: Any, hint: str = "") -> ValueError:
    one, other = (
        reprlib.repr(v[0] if isinstance(v, list) and len(v) == 1 else v) for v in (first, second)
    )
    return ValueError(
        f"these are not shards of one study: {name} is {one} in one and {other} in another{hint}"
    )


def _require_same_meaning(shards: Sequence[xr.Dataset]) -> None:
    for name in _SHARED:
        for shard in shards[1:]:
            if _labels(shard, name) != _labels(shards[0], name):
                raise _difference(name, _labels(shards[0], name), _labels(shard, name))
    for dim in schema.SWEEP_DIMS:
        meanings: dict[Any, str] = {}
        for shard in (shard for shard in shards if f"{dim}_spec" in shard.coords):
            if set(shard[f"{dim}_spec"].dims) <= {dim}:
                pairs = zip(
                    _labels(shard, dim) or [], _labels(shard, f"{dim}_spec") or [], strict=False
                )
                for label, spec in pairs:
                    if meanings.setdefault(label, spec) != spec:
                        raise ValueError(
                            f"these are not shards of one study: the {dim} {label!r} is "
                            f"{meanings[label]} in one and {spec} in another"
                        )


def _differing_dims(shards: Sequence[xr.Dataset]) -> list[str]:
    swept = {dim: None for shard in shards for dim in schema.sweep_dims(shard)}
    differing = []
    for dim in dict.fromkeys([*schema.SWEEP_DIMS, *swept]):
        found = [_labels(shard, dim) for shard in shards]
        other = next((f for f in found if set(f or []) != set(found[0] or [])), found[0])
        if other is found[0]:
            continue
        if None in found:
            raise _difference(dim, found[0] or "absent", other or "absent")
        if dim not in swept and dim != "seed":
            hint = f". To join along {dim}, give it as a list in each shard, even of one item"
            raise _difference(dim, found[0], other, hint)
        differing.append(dim)
    return differing


def _concatenate(shards: Sequence[xr.Dataset], dim: str) -> xr.Dataset:
    """Join along one dimension, variable by variable, so that labels widen and nothing is cast."""
    variables: dict[Hashable, xr.Variable] = {}
    for name in {name: None for shard in shards for name in shard.variables}:
        parts = [
            shard.variables[name].to_base_variable() for shard in shards if name in shard.variables
        ]
        is_coordinate = any(name in shard.coords for shard in shards)
        if len(parts) < len(shards) and name in ("weight", "coordinate"):
            continue  # As in one sweep, which has weights only if every run is in the plane.
        everywhere = is_coordinate and len(parts) == len(shards)
        if everywhere and all(dim not in p.dims and p.equals(parts[0]) for p in parts):
            variables[name] = parts[0]
            continue
        widest = max(parts, key=lambda part: part.ndim)
        dims = widest.dims if dim in widest.dims else (dim, *widest.dims)
        absent = xr.Variable((), math.inf if name == "sample_size" else math.nan)
        pieces = []
        for shard in shards:
            part = shard.variables[name].to_base_variable() if name in shard.variables else absent
            pieces.append(part.set_dims({d: shard.sizes.get(d, 1) for d in dims}))
        variables[name] = xr.Variable.concat(pieces, dim)
        variables[name].attrs = {k: v for part in parts for k, v in part.attrs.items()}
    names = {name for shard in shards for name in shard.coords}
    kept = {name: variables.pop(name) for name in list(variables) if name in names}
    joined = xr.Dataset(variables, kept)
    return joined.transpose(*schema.sweep_dims(joined), *schema.RUN_DIMS, missing_dims="ignore")


def _join(shards: list[xr.Dataset], dims: list[str]) -> xr.Dataset:
    if not dims:
        if len(shards) > 1:
            seeds = reprlib.repr(_labels(shards[0], "seed"))
            raise ValueError(f"two shards hold the same runs (seed {seeds}); give each run once")
        return shards[0]
    dim = dims[0]
    slabs: dict[frozenset[Any], list[xr.Dataset]] = {}
    for shard in shards:
        slabs.setdefault(frozenset(_labels(shard, dim) or []), []).append(shard)
    parts = [_join(slab, dims[1:]) for slab in slabs.values()]
    if len(parts) == 1:
        return parts[0]
    if uneven := [other for other in _differing_dims(parts) if other != dim]:
        raise ValueError(
            f"the shards leave holes in the grid: they differ in both {dim} and {uneven[0]}; "
            "add the missing shards, or select the labels that all have"
        )
    labels, counts = np.unique([x for slab in slabs for x in slab], return_counts=True)
    if (counts > 1).any():
        repeated = reprlib.repr(labels[counts > 1].tolist())
        raise ValueError(
            f"the shards overlap: {dim} {repeated} is in more than one; give each once"
        )
    if labels.dtype.kind != "U":
        parts.sort(key=lambda part: part[dim].min().item())
    others = {
        d: parts[0][d].values
        for d in schema.sweep_dims(parts[0])
        if d != dim and d in parts[0].coords
    }
    aligned = [
        part.sel(
            {d: v for d, v in others.items() if d in part.dims and (part[d].values != v).any()}
        )
        for part in parts
    ]
    return _concatenate(aligned, dim)


def merge(datasets: Iterable[xr.Dataset | PathLike]) -> xr.Dataset:
    """Join shards of one study, along ``seed`` or any other swept dimensions.

    Parameters
    ----------
    datasets : sequence of xarray.Dataset or path
        Runs, or result files. Together they must fill a grid, with each run once.

    Returns
    -------
    xarray.Dataset
        The runs, as lazy as the shards. Summaries are not carried over: `summarize` anew.

    Raises
    ------
    ValueError
        If the studies differ; it names the difference.

    Examples
    --------
    >>> shards = [dc.simulate(dc.Linear(), dc.Flow(1), seed=seeds) for seeds in ([0, 1], [2])]
    >>> dc.merge(shards).seed.values.tolist()
    [0, 1, 2]
    """
    if isinstance(datasets, xr.Dataset | str) or not isinstance(datasets, Iterable):
        raise TypeError(f"datasets must be a list of runs or files; got {type(datasets).__name__}")
    shards = [item if isinstance(item, xr.Dataset) else load(item) for item in datasets]
    if not shards:
        raise ValueError("datasets is empty; give at least one")
    for shard in shards:
        schema.require_runs(shard)
    _require_same_meaning(shards)
    rates = [shard["learning_rate"] for shard in shards if "learning_rate" in shard.coords]
    if len({rate.dtype.kind == "f" for rate in rates}) > 1:  # Constants beside schedules.
        as_text = [(r.dims, np.vectorize(to_label)(r.values.astype(object))) for r in rates]
        shards = [s.assign_coords(learning_rate=r) for s, r in zip(shards, as_text, strict=True)]
    result = _join(shards, _differing_dims(shards)).drop_encoding()
    if "random" in result.coords:
        result = result.assign_coords(random=coordinates.squeeze(result.variables["random"]))
    origins = {
        key: "; ".join(dict.fromkeys(str(s.attrs[key]) for s in shards if key in s.attrs))
        for key in ("numerics", "package_versions")
    }
    return schema.describe(result, schema.COORDINATES).assign_attrs(shards[0].attrs | origins)
