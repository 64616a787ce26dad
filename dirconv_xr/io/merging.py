"""Join the shards of one study into the Dataset that a single sweep would have given."""

import reprlib
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import xarray as xr

from ..dataset import coordinates, schema
from ..values.errors import BadTypeError, BadValueError
from .paths import PathLike
from .reading import load
from .shards import SWEEPABLE, Shards, aligned, labels_of


def _select(shard: xr.Dataset, dim: str, labels: list[Any]) -> xr.Dataset:
    return shard if len(labels) == shard[dim].size else shard.sel({dim: labels})


def _join(shards: Shards, dims: list[str]) -> xr.Dataset:
    """Join shards that tile a grid in any way.

    Labels of the first dimension are grouped by the shards that hold them. Each group is joined
    along the other dimensions, and the groups are concatenated.
    """
    if not dims:
        if len(shards) > 1:
            names = [name for name in SWEEPABLE if name in shards[0].coords]
            run = ", ".join(f"{name}={labels_of(shards[0], name)[0]}" for name in names)
            raise BadValueError(f"the shards overlap: two hold the run {run}; give each run once")
        return shards[0]
    dim, holders, groups = dims[0], defaultdict(list), defaultdict(list)
    for index, shard in enumerate(shards):
        for label in labels_of(shard, dim):
            holders[label].append(index)
    for label, indices in holders.items():
        groups[tuple(indices)].append(label)
    parts = [
        _join([_select(shards[index], dim, labels) for index in indices], dims[1:])
        for indices, labels in groups.items()
    ]
    if len(parts) == 1:
        return parts[0]
    for other in dims[1:]:
        found = [set(labels_of(part, other)) for part in parts]
        for part, labels in zip(parts, found, strict=True):
            if missing := set.union(*found) - labels:
                raise BadValueError(
                    f"the shards leave holes in the grid: {dim} {labels_of(part, dim)[0]!r} lacks "
                    f"{other} {reprlib.repr(sorted(missing))}; add the missing shards, or select "
                    "the labels that all have"
                )
    joined = xr.concat(
        parts, dim, "all", "different", "equals", join="inner", combine_attrs="drop_conflicts"
    )
    index = joined.indexes[dim]
    in_order = joined[dim].dtype.kind not in "iuf" or index.is_monotonic_increasing
    return joined if in_order else joined.sortby(dim)


def _attributes(shards: Shards) -> dict[Any, Any]:
    """Keep the first shard's attributes, but name every version that computed a part."""
    result = dict(shards[0].attrs)
    for key in ("numerics", "package_versions"):
        versions = [v for s in shards if key in s.attrs for v in str(s.attrs[key]).split("; ")]
        result |= {key: "; ".join(dict.fromkeys(versions))} if versions else {}
    return result


def merge(datasets: Iterable[xr.Dataset | PathLike]) -> xr.Dataset:
    """Join shards of one study, along ``seed`` or any other swept dimensions.

    The result is that of one direct sweep. Shards may be tiles of any shape. To shard a parameter,
    give it as a list even where it has one item: two different single values are taken for
    different studies. A shard in which nothing is random serves every seed of the others.

    Parameters
    ----------
    datasets : sequence of xarray.Dataset or path
        Runs, or result files. Together they must fill a grid, with each run once.

    Returns
    -------
    xarray.Dataset
        The runs, as lazy as the shards, with joined numbers in increasing order and text labels in
        the order given. Each training set is kept once, and a recorded array that is shorter in
        some shards is padded with NaN. The attributes ``numerics`` and ``package_versions`` list
        each shard's. Summaries are not carried over: `summarize` anew.

    Raises
    ------
    ValueError
        For an overlap, a hole, a label with two meanings, or another model, method, prior, target,
        end or list of times. It names the difference.

    Examples
    --------
    >>> shards = [dc.simulate(dc.Linear(), dc.Flow(1), seed=seeds) for seeds in ([0, 1], [2])]
    >>> dc.merge(shards).seed.values.tolist()
    [0, 1, 2]
    """
    if isinstance(datasets, xr.Dataset | str) or not isinstance(datasets, Iterable):
        raise BadTypeError(
            f"datasets must be a list of runs or files; got {type(datasets).__name__}"
        )
    shards: Shards = [item if isinstance(item, xr.Dataset) else load(item) for item in datasets]
    if not shards:
        raise BadValueError("datasets is empty; give at least one")
    for shard in shards:
        schema.require_runs(shard, gap=False)
    shards, dims, data = aligned(shards)
    runs = _join(shards, dims).drop_encoding()
    runs = runs.transpose(*schema.sweep_dims(runs), ...).assign_coords(data)
    if "random" in runs.coords:
        runs.coords["random"] = coordinates.squeeze(runs.variables["random"])
    runs.attrs = _attributes(shards)
    return schema.describe(runs, schema.COORDINATES)
