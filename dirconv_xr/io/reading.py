"""Open result files lazily, through xarray. Opening a file never runs code."""

import functools
import json
import math
import numbers
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from ..dataset import schema
from ..sweep.chunks import RECORDS_PER_BLOCK, fill
from ..values import rules
from ..values.errors import BadValueError
from . import checksum, encoding, netcdf, trial_read, upgrading
from .netcdf import FileVersion
from .paths import PathLike, as_path, is_being_written

_SIGNATURES = (b"\x89HDF\r\n\x1a\n", b"CDF\x01", b"CDF\x02", b"CDF\x05")
_SUMMARY_DIMS = ("claim", "form", "figure", "byte")
_ADDED = {"Conventions": encoding.CONVENTIONS, "history": rf"\S+ {encoding.WRITTEN_BY} \S+"}
# A user's variable with the units "seconds" stays a number.
_DURATIONS = xr.coders.CFTimedeltaCoder(decode_via_units=False)


def is_netcdf(path: Path) -> bool:
    """Tell a netCDF file by its first bytes."""
    with path.open("rb") as file:
        return file.read(8).startswith(_SIGNATURES)


@functools.lru_cache(maxsize=1024)
def _verify(file: FileVersion, status_time: int) -> bool:  # The time only keys the cache.
    if checksum.is_expected(file.path):
        if not checksum.matches(file.path):
            raise netcdf.damaged(file.path, "it does not match its checksum")
        return True
    with netcdf.plain_name(file.path) as name:
        try:
            return trial_read.verify(name)
        except ChildProcessError as error:
            raise netcdf.damaged(file.path, error) from None


def verify(path: Path) -> bool:
    """Refuse a damaged file, and return whether it has a checksum. Each file is read only once."""
    # A copy can keep the time of modification, but not that of the last change of status.
    return _verify(FileVersion.of(path), path.stat().st_ctime_ns)


def groups(path: PathLike) -> list[str]:
    """List a result file's groups, after checking that it is whole and this version can read it."""
    path = as_path("path", path)
    if not path.exists():
        raise FileNotFoundError(f"there is no file {path}")
    if path.is_file() and is_being_written(path):
        raise BadValueError(f"{path} is open for writing; wait for that program, or close it there")
    if not path.is_file() or not is_netcdf(path):
        empty = path.is_file() and path.stat().st_size < 8
        cause = "empty or truncated" if empty else "not a netCDF file, or is damaged"
        raise BadValueError(f"{path} is {cause}")
    verify(path)
    file = FileVersion.of(path)
    with file.reading(), file.manager().acquire_context() as root:
        attributes, found = root.__dict__, list(netcdf.walk(root))
        # xarray drops attributes in some operations, so the variables may show a study too.
        is_study = {"log_gap", "source"} <= root.variables.keys()
    version = attributes.get(schema.VERSION_ATTRIBUTE, 1 if is_study else None)
    if encoding.UNFINISHED_ATTRIBUTE in attributes:
        raise BadValueError(f"{path} is unfinished: the process that was writing it stopped")
    if not isinstance(version, numbers.Real):
        raise BadValueError(f"{path} is a netCDF file, but not a study of dirconv_xr")
    if version > schema.FORMAT_VERSION:  # type: ignore[operator]
        raise BadValueError(
            f"{path} has the newer format version {version}, and this dirconv_xr reads up to "
            f"{schema.FORMAT_VERSION}; upgrade dirconv_xr"
        )
    return [name[1:] for name in found if name not in ("/", trial_read.MANIFEST_GROUP)]


@dataclass(frozen=True, eq=False)
class _Array:
    """A variable on disk, for dask to slice. It names damage, and gives text a fixed width."""

    file: FileVersion
    variable: xr.Variable
    shape: tuple[int, ...]
    ndim: int
    dtype: Any

    def __getitem__(self, key: Any) -> Any:
        with self.file.reading():
            return np.asarray(self.variable[key].values, self.dtype)


def _lazy(array: _Array, lengths: Mapping[str, int]) -> da.Array:
    chunks = tuple(lengths.get(str(dim), -1) for dim in array.variable.dims)
    meta = np.empty((0,) * array.ndim, array.dtype)
    return da.from_array(array, chunks, f"load-{uuid.uuid4().hex}", meta=meta, fancy=False)


def _variable(
    file: FileVersion, stored: xr.Variable, lengths: Mapping[str, int] | None, unedited: bool
) -> xr.Variable:
    """Leave a variable on disk, in blocks of these lengths, or without them read it now."""
    attributes = dict(stored.attrs)
    width = attributes.pop(encoding.WIDTH_ATTRIBUTE, None)
    array = _Array(file, stored, stored.shape, stored.ndim, stored.dtype)
    if stored.dtype.kind in "OS":
        # Without a checksum, an edit may have made the text longer than its stated width.
        array = replace(array, dtype=np.dtype(f"U{width}" if width and unedited else str))
    if lengths is None or not stored.size:
        return xr.Variable(stored.dims, array[...], attributes)
    if not array.dtype.itemsize:  # The width is unknown, so find the longest text.
        regions = da.core.slices_from_chunks(_lazy(array, lengths).chunks)
        array = replace(array, dtype=np.result_type(*{array[region].dtype for region in regions}))
    return xr.Variable(stored.dims, _lazy(array, lengths), attributes)


def _block_lengths(data: xr.Dataset) -> dict[str, int]:
    """Choose blocks of whole runs and bounded size, which follow the chunks on disk."""
    if not (variables := list(data.data_vars.values())):
        return {}
    used = {dim for variable in variables for dim in variable.dims}.difference(_SUMMARY_DIMS)
    sizes = {dim: size for dim, size in data.sizes.items() if dim in used}
    swept = [str(dim) for dim in sizes if dim in schema.sweep_dims(data)]
    on_disk = max(variables, key=lambda v: v.size).encoding.get("preferred_chunks", {})
    order = sorted(swept, key=lambda dim: on_disk.get(dim, 1) / max(sizes[dim], 1))[::-1]
    per_run = max(math.prod(sizes.get(d, 1) for d in v.dims if d not in swept) for v in variables)
    return fill({dim: sizes[dim] for dim in swept}, order, RECORDS_PER_BLOCK // max(per_run, 32))


def _own_attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out what the writer added."""
    return {
        key: value
        for key, value in attributes.items()
        if not (key in _ADDED and re.fullmatch(_ADDED[key], str(value)))
    }


def open_group(path: Path, group: str = "/") -> xr.Dataset:
    """Open a group of a file that is known to be readable. Only its coordinates are read now."""
    file, group = FileVersion.of(path), f"/{group.strip('/')}"
    with file.reading():
        store = file.store(group)
        *_, entries = trial_read.manifest(file.store().ds).get(group, [{}])
        variables, attributes = store.load()
        for variable in variables.values():
            if variable.dtype == object:  # With this, xarray would read all the text at once.
                variable.encoding.pop("dtype", None)
        stored = xr.Dataset(dict(variables), attrs=dict(attributes))
        stored = xr.decode_cf(stored, decode_timedelta=_DURATIONS)
    listed = {name: is_coordinate for name, (_, is_coordinate, *_) in entries.items()}  # Format 2.
    saved = json.loads(stored.attrs.pop(encoding.VARIABLES_ATTRIBUTE, "{}")) or listed
    present = list(map(str, stored.variables))
    names = [name for name in dict.fromkeys([*saved, *present]) if name in present]
    stored = stored.set_coords([n for n in names if saved.get(n) and len(n.split()) > 1])
    lengths, unedited = _block_lengths(stored), checksum.is_expected(path)
    variables = {
        n: _variable(file, stored.variables[n], None if n in stored.coords else lengths, unedited)
        for n in names
    }
    coordinates = {name: variables.pop(name) for name in names if name in stored.coords}
    data = xr.Dataset(variables, coordinates, _own_attributes(stored.attrs))
    data = upgrading.upgrade(data, group)
    data.set_close(store.close)
    return data


def load(path: PathLike, group: str | None = None) -> xr.Dataset:
    """Open a result file as a lazy Dataset.

    Parameters
    ----------
    path : path
        A file from `save`, `summarize` or ``dirconv run``, or runs written by ``to_netcdf``.
    group : str, optional
        A group of `summarize`, such as ``"rates"`` or ``"rates/scaling"``. The default is the runs.

    Returns
    -------
    xarray.Dataset
        Its coordinates are in memory, and its variables are read when they are computed. The first
        ``load`` of a file reads it through once, to find damage. A file from ``to_netcdf`` has no
        checksum, so a damaged number in it goes unnoticed.

    Raises
    ------
    ValueError
        If the file is damaged, is not a study, or has a newer format version.
    """
    available = groups(path)
    name = None if group is None else rules.text("group", group).strip("/")
    if name and name not in available:
        if not available:
            raise BadValueError(f"{path} has runs but no group {name!r}; summarize them to get one")
        raise rules.unknown("group", name, available)
    return open_group(as_path("path", path), name or "/")
