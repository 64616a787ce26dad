"""Write Datasets to netCDF4, streaming lazy ones from a single writer."""

import contextlib
import datetime
import json
import numbers
import re
import unicodedata
from collections.abc import Hashable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from ..core.errors import BadTypeError, BadValueError
from ..dataset import schema
from ..sweep.chunks import RECORDS_PER_BLOCK, fill
from ..sweep.streaming import Progress, stream
from . import manifest
from .handles import open_netcdf
from .paths import PathLike, replacing
from .xarray_internals import LOCK

UNFINISHED_ATTRIBUTE = "dirconv_unfinished"

_NETCDF_NAME = re.compile(r"[\w\x80-\U0010ffff][^/\x00-\x1f\x7f]*(?<! )")


@contextlib.contextmanager
def _library(path: Path) -> Iterator[None]:
    """Take the lock on the C library, and name what its failure to write means."""
    try:
        with LOCK:
            yield
    except RuntimeError as error:
        if not str(error).startswith("NetCDF: HDF error"):
            raise
        raise OSError(f"cannot write in {path.parent}; is the disk full? ({error})") from None


def _require_names(data: xr.Dataset) -> None:
    keys = (key for variable in data.variables.values() for key in variable.attrs)
    for name in (*data.dims, *data.variables, *data.attrs, *keys):
        if not (
            isinstance(name, str)
            and _NETCDF_NAME.fullmatch(name)
            and len(name.encode()) < 256
            and unicodedata.is_normalized("NFC", name)
        ):
            raise BadValueError(
                f"netCDF cannot hold the name {name!r}; rename it to at most 255 bytes of composed "
                "(NFC) text that starts with a letter, a digit or _, and has no / or final space"
            )


def _set_attributes(
    node: netCDF4.Dataset | netCDF4.Variable, attributes: Mapping[str, Any]
) -> None:
    for key, value in attributes.items():
        if not isinstance(value, str) and np.asarray(value).dtype.kind not in "iuf":
            value = json.dumps(value, default=str)
        # Bytes stay in the header, under its checksum, where text beyond ASCII would not.
        node.setncattr(key, value.encode() if isinstance(value, str) else value)


def _encodable(name: Hashable, variable: xr.Variable) -> xr.Variable:
    """Turn objects, as `where` and `reindex` leave them, into text or numbers."""
    variable = variable.to_base_variable()
    if variable.chunks is not None and variable.dtype.kind in "biufUO":
        return variable
    values = np.asarray(variable.values)
    if values.dtype.kind in "OT":
        values = values.astype(object)
        missing = np.asarray(pd.isna(values))
        if all(isinstance(item, str) for item in values[~missing]):
            values = np.where(missing, "", values).astype(str)
        elif all(isinstance(item, numbers.Real | np.bool_) for item in values[~missing]):
            values = np.array(np.where(missing, np.nan, values).tolist())
    if values.dtype.kind not in "biufU":
        raise BadTypeError(
            f"{name} must hold numbers or text to be saved; got {variable.dtype}. Convert it, "
            "or unstack or reset_index a stacked dimension"
        )
    return xr.Variable(variable.dims, values, variable.attrs)


def _disk_chunk(variable: xr.Variable) -> list[int]:
    """Follow the blocks, so that a chunk is written once, but keep it small enough to verify."""
    block = {dim: max(lengths) for dim, lengths in variable.chunksizes.items()} or variable.sizes
    sizes = {str(dim): size for dim, size in block.items()}
    order = sorted(sizes, key=lambda dim: dim in schema.RUN_DIMS)[::-1]
    lengths = fill(sizes, order, RECORDS_PER_BLOCK)
    return [lengths[dim] for dim in sizes]


def _define(group: netCDF4.Dataset, name: str, variable: xr.Variable) -> None:
    """Create a variable, and write it unless it is lazy."""
    dims = tuple(map(str, variable.dims))
    chunk, attributes = _disk_chunk(variable), dict(variable.attrs)
    values, dtype = variable.data, variable.dtype
    if dtype.kind == "U" and not dims:
        # As a scalar string, it would crash a reader that opens the file twice.
        values = np.frombuffer(values.item().encode() or b"\0", "S1")
        dims, chunk, dtype = (f"string{values.size}",), [values.size], values.dtype
        attributes["_Encoding"] = "utf-8"
        if dims[0] not in group.dimensions:
            group.createDimension(dims[0], values.size)
    elif dtype.kind == "b":
        dtype, attributes["dtype"] = np.dtype("i1"), "bool"
    layout: dict[str, Any] = {"chunksizes": chunk, "chunk_cache": 2**20} if dims else {}
    stored: netCDF4.Variable
    if dtype.kind == "U":
        stored = group.createVariable(name, str, dims, **layout)
    else:
        stored = group.createVariable(
            name, dtype, dims, fill_value=False, fletcher32=bool(dims), **layout
        )
    stored.set_auto_maskandscale(False)
    stored.set_auto_chartostring(False)
    _set_attributes(stored, attributes)
    if variable.chunks is None and variable.size:
        _put(stored, (), values)


def _put(stored: netCDF4.Variable, region: tuple[slice, ...], values: Any) -> None:
    stored[(*region, ...)] = np.asarray(values, object if stored.dtype is str else stored.dtype)


def _with_cf_attributes(data: xr.Dataset) -> xr.Dataset:
    """List on each variable its coordinates, and on the group those of no variable."""
    data = data.copy()
    # A list is separated by spaces, so only the manifest can tell of a name that has one.
    auxiliary = [str(n) for n in data.coords if n not in data.dims and len(str(n).split()) == 1]
    unlisted = set(auxiliary)
    for name in data.data_vars:
        variable = data.variables[name]
        if its := [n for n in auxiliary if set(data.variables[n].dims) <= set(variable.dims)]:
            variable.attrs["coordinates"] = " ".join(its)
            unlisted -= set(its)
    if unlisted:
        data.attrs["coordinates"] = " ".join(sorted(unlisted))
    data.attrs.pop(UNFINISHED_ATTRIBUTE, None)
    return data.assign_attrs({schema.VERSION_ATTRIBUTE: schema.FORMAT_VERSION})


class _GroupWriter:
    """One group on its way to disk. Lazy variables arrive block by block."""

    def __init__(self, data: xr.Dataset) -> None:
        _require_names(data)
        self.data = _with_cf_attributes(data)
        self.variables = {str(n): _encodable(n, v) for n, v in self.data.variables.items()}
        self.lazy = {name: v for name, v in self.variables.items() if v.chunks is not None}
        # How objects and scalar text are stored depends on their values, so they are gathered.
        self.gathered: dict[str, Any] = {
            name: np.empty(v.shape, object)
            for name, v in self.lazy.items()
            if v.dtype.kind == "O" or (v.dtype.kind == "U" and not v.ndim)
        }

    def start(self, group: netCDF4.Dataset) -> None:
        self.group, now = group, datetime.datetime.now(datetime.UTC)
        history = f"{now:%Y-%m-%dT%H:%M:%SZ} written by dirconv_xr {metadata.version('dirconv_xr')}"
        defaults = {"Conventions": "CF-1.11", "history": history} if group.path == "/" else {}
        self.added = [key for key in defaults if key not in self.data.attrs]
        _set_attributes(group, defaults | self.data.attrs)
        for dim, size in self.data.sizes.items():
            group.createDimension(str(dim), size)
        for name, variable in self.variables.items():
            if name not in self.gathered:
                _define(group, name, variable)

    def receive(self, name: str, region: tuple[slice, ...], values: Any) -> None:
        if name in self.gathered:
            self.gathered[name][(*region, ...)] = values
        else:
            _put(self.group.variables[name], region, values)

    def finish(self) -> manifest.Section:
        for name, values in self.gathered.items():
            lazy = self.lazy[name]
            whole = xr.Variable(lazy.dims, values.astype(lazy.dtype), lazy.attrs)
            self.variables[name] = _encodable(name, whole)
            _define(self.group, name, self.variables[name])
        entries = {
            name: manifest.entry(self.group.variables[name], v.dtype, name in self.data.coords)
            for name, v in self.variables.items()
        }
        return manifest.Section(manifest.header_digest(self.group), self.added, entries)


def write_groups(
    path: Path,
    groups: Mapping[str, xr.Dataset],
    progress: Progress | None = None,
    *,
    last: bool = True,
) -> None:
    """Add groups to a file, which may be empty; the root group is ``"/"``.

    Their lazy variables are computed together, so whatever they share is computed once.
    The file is marked as unfinished until the ``last`` groups are written.
    """
    writers = {name: _GroupWriter(data) for name, data in groups.items()}
    with _library(path):
        file = open_netcdf(path, "a" if path.stat().st_size else "w")
    try:
        with _library(path):
            file.setncattr(UNFINISHED_ATTRIBUTE, 1)
            for name, writer in writers.items():
                writer.start(file if name == "/" else file.createGroup(name))
            file.sync()

        def receive(key: Any, region: tuple[slice, ...], values: Any) -> None:
            with _library(path):
                writers[key[0]].receive(key[1], region, values)

        lazy: dict[Hashable, xr.Variable] = {
            (group, name): variable
            for group, writer in writers.items()
            for name, variable in writer.lazy.items()
        }
        stream(lazy, receive, progress)
        with _library(path):
            manifest.extend(file, {w.group.path: w.finish() for w in writers.values()})
            if last:
                file.delncattr(UNFINISHED_ATTRIBUTE)
            file.close()
    except BaseException:
        with contextlib.suppress(RuntimeError), LOCK:  # The first error is the one that matters.
            file.close()
        raise


def save(runs: xr.Dataset | xr.DataTree, path: PathLike) -> None:
    """Write runs, or any result of the analysis, to a netCDF4 file.

    Lazy data is computed block by block under the active scheduler, and written by this process
    alone, with digests. The file appears only once it is whole: whatever fails, an existing
    file at ``path`` stays as it was. It opens with plain xarray or ``ncdump``.

    Parameters
    ----------
    runs : xarray.Dataset or xarray.DataTree
        What to save.
    path : path
        The file, in a folder that exists.

    Raises
    ------
    ValueError
        Before anything runs, if the folder is missing or the disk too small.
    """
    if isinstance(runs, xr.DataTree):
        groups = {node.path: node.to_dataset() for node in runs.subtree}
        groups.pop(f"/{manifest.GROUP}", None)  # From plain xarray, and stale.
    elif isinstance(runs, xr.Dataset):
        groups = {"/": runs}
    else:
        raise BadTypeError(f"runs must be a Dataset or a DataTree; got {type(runs).__name__}")
    with replacing(path, sum(data.nbytes for data in groups.values())) as partial:
        write_groups(partial, groups)
