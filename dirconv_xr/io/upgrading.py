"""All that is known of earlier file formats. Each group is brought up to date as it is read."""

import itertools
import json
from collections.abc import Callable
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
import xxhash

from .netcdf import walk

# Format 2 keeps a digest of each chunk of each variable in this group.
MANIFEST_GROUP = "/dirconv_manifest"
# The manifest applies only with this unused dimension, which xarray drops when it saves a copy.
_MANIFEST_DIMENSION = "dirconv_sealed"

# A step takes a group and its path ("/" for the runs, "/rates", ...), and returns the group.
Step = Callable[[xr.Dataset, str], xr.Dataset]


def _add_conclusions(data: xr.Dataset, group: str) -> xr.Dataset:
    """Conclude from format 1's verdicts on the noise-free run; its test of the mean was unsound."""
    if group != "/violations" or "conclusion" in data or "n_violations" not in data:
        return data
    verdict = data.get("reference_verdict", xr.DataArray(""))
    dips, decided = data["n_violations"] > 0, data["n_undecided"] == 0
    conclusion = xr.where(~dips & decided & (data["n_runs"] > 0), "holds", "not_tested")
    conclusion = xr.where(dips & decided & (verdict == "holds"), "noise", conclusion)
    conclusion = xr.where(verdict == "violated", "violated", conclusion).transpose(*dips.dims)
    conclusion = conclusion.drop_attrs(deep=False).variable
    why = "the file's summary is of format 1; summarize it again"
    return data.assign(
        uncovered_reason="",
        violated_from=np.nan,
        violated_until=np.nan,
        tested_from=np.nan,
        tested_until=np.nan,
        conclusion=conclusion,
        conclusion_reason=xr.where(conclusion == "not_tested", why, ""),
        beyond_noise=conclusion == "violated",
    )


# By format, the steps that lead to the next one. A step keeps variables lazy, and leaves alone what
# is up to date already: plain xarray can save an upgraded Dataset under its old version number.
_STEPS: dict[int, list[Step]] = {1: [], 2: [_add_conclusions]}


def upgrade(data: xr.Dataset, group: str, version: float) -> xr.Dataset:
    """Return a group of a file of format ``version`` as the present format would hold it."""
    for step in (step for old, steps in _STEPS.items() if old >= version for step in steps):
        data = step(data, group)
    return data


def _digest(values: Any) -> str:
    """Return the 64-bit XXH3 hash of little-endian numbers, or of NUL-joined text."""
    values = np.asarray(values)
    if values.dtype.kind in "OU":
        return xxhash.xxh3_64_hexdigest("\0".join(values.ravel().tolist()).encode())
    return xxhash.xxh3_64_hexdigest(values.astype(values.dtype.newbyteorder("<")).tobytes())


def _header_digest(node: netCDF4.Dataset | netCDF4.Variable) -> str:
    """Hash what HDF5 does not guard: long attributes, and a variable's dimensions."""
    attributes = (np.asarray(value) for _, value in sorted(node.__dict__.items()))
    facts = [_digest(value) for value in attributes if value.nbytes > 2048]
    if isinstance(node, netCDF4.Variable):
        facts += [*node.dimensions, *map(str, node.shape)]
    return _digest(facts)


def _chunk_digests(variable: netCDF4.Variable, chunk: list[int]) -> list[str]:
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    slices = (
        [slice(start, start + length) for start in range(0, size, length)]
        for size, length in zip(variable.shape, chunk, strict=True)
    )
    return [_digest(variable[region or ...]) for region in itertools.product(*slices)]


def _manifest(root: netCDF4.Dataset) -> dict[str, Any]:
    """Return for each group its header's digest, its added attributes, and its variables."""
    if _MANIFEST_DIMENSION not in root.dimensions:
        return {}
    (stored := walk(root)[MANIFEST_GROUP].variables["json"]).set_auto_mask(False)
    return json.loads(stored[...].tobytes())


def listed_variables(root: netCDF4.Dataset, group: str) -> dict[str, bool]:
    """Name in order the variables of a group of format 2, and say which are coordinates."""
    *_, entries = _manifest(root).get(group, [{}])
    return {name: is_coordinate for name, (_, is_coordinate, *_) in entries.items()}


def verify_manifest(root: netCDF4.Dataset) -> bool:
    """Raise OSError if a file of format 2 does not match its digests. Return whether it has any."""
    groups = walk(root)
    try:
        for path, (header, _, entries) in (manifest := _manifest(root)).items():
            if _header_digest(groups[path]) != header:
                raise OSError(f"the group {path} does not match its digest")
            for name, (_, _, header, chunk, digests) in entries.items():
                variable = groups[path].variables[name]
                if _header_digest(variable) != header or _chunk_digests(variable, chunk) != digests:
                    raise OSError(f"{name} does not match its digest; editing does this too")
    except (KeyError, json.JSONDecodeError):
        raise OSError("a part of it is lost") from None
    return bool(manifest)
