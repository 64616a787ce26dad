"""Write Datasets to netCDF4, streaming lazy ones from a single writer."""

import contextlib
import json
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr
from dask.array.core import normalize_chunks
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from ..core.errors import BadTypeError, BadValueError
from ..dataset import schema
from ..sweep.streaming import Progress, stream
from .paths import PathLike, replacing

UNFINISHED_ATTRIBUTE = "dirconv_unfinished"
# Text is stored as UTF-8 characters, which unlike netCDF's strings can have a checksum.
# Its last dimension has room for the widest characters, and says so by this suffix.
PADDED_SUFFIX, BYTES_PER_CHARACTER = "_padded", 4

_LARGEST_CHUNK = 2**23


@contextlib.contextmanager
def _library(path: Path) -> Iterator[None]:
    """Take xarray's lock, as the C library is not thread-safe, and name what its errors mean."""
    try:
        with NETCDF4_PYTHON_LOCK:
            yield
    except RuntimeError as error:
        raise OSError(f"cannot write in {path.parent}; is the disk full? ({error})") from None


def _attribute(value: Any) -> Any:
    plain = isinstance(value, str) or np.asarray(value).dtype.kind in "iuf"
    return value if plain else json.dumps(value, default=str)


def _encodable(name: Hashable, variable: xr.Variable) -> xr.Variable:
    if not isinstance(name, str) or "/" in name or len(name.split()) != 1:
        raise BadValueError(f"netCDF cannot hold the name {name!r}; rename it without / or spaces")
    variable = variable.to_base_variable()
    if variable.dtype.kind in "biufU":
        return variable
    values = np.asarray(variable.values)
    if not all(isinstance(item, str) for item in values.flat):
        raise BadTypeError(
            f"{name} must hold numbers or text to be saved; got {variable.dtype}. Convert it, "
            "or unstack or reset_index a stacked dimension"
        )
    return variable.copy(data=values.astype(str))


def _encode(values: Any, stored: netCDF4.Variable) -> Any:
    values = np.asarray(values)
    if values.dtype.kind != "U":
        return values.astype(stored.dtype, copy=False)
    distinct, which = np.unique(values, return_inverse=True)
    encoded = np.char.encode(distinct, "utf-8").astype(f"S{stored.shape[-1]}")
    return encoded[which.ravel()].view("S1").reshape(*values.shape, stored.shape[-1])


def _define(group: netCDF4.Group, name: str, variable: xr.Variable) -> netCDF4.Variable:
    dims, dtype, attributes = list(variable.dims), variable.dtype, dict(variable.attrs)
    # Chunks on disk match the blocks, so that each is written and checksummed once.
    blocks = tuple(max(lengths) for lengths in variable.chunks or [[n] for n in variable.shape])
    limited = normalize_chunks("auto", blocks, limit=_LARGEST_CHUNK, dtype=dtype) if dims else ()
    chunk = [max(lengths[0], 1) for lengths in limited]
    is_text = dtype.kind == "U"
    if is_text:
        width = max(dtype.itemsize, BYTES_PER_CHARACTER)
        dims, chunk = [*dims, f"string{width}{PADDED_SUFFIX}"], [*chunk, width]
        if dims[-1] not in group.dimensions:
            group.createDimension(dims[-1], width)
        dtype, attributes["_Encoding"] = np.dtype("S1"), "utf-8"
    elif dtype.kind == "b":
        dtype, attributes["dtype"] = np.dtype("i1"), "bool"
    layout = (
        {"fletcher32": True, "chunksizes": chunk, "zlib": is_text, "complevel": 1} if dims else {}
    )
    stored = group.createVariable(name, dtype, dims, fill_value=False, chunk_cache=2**20, **layout)
    stored.set_auto_maskandscale(False)
    stored.set_auto_chartostring(False)
    stored.setncatts({key: _attribute(value) for key, value in attributes.items()})
    return stored


def _lay_out(group: netCDF4.Group, data: xr.Dataset, variables: Mapping[str, xr.Variable]) -> None:
    auxiliary = " ".join(str(name) for name in data.coords if name not in data.dims)
    attributes = data.attrs | {schema.VERSION_ATTRIBUTE: schema.FORMAT_VERSION}
    attributes |= {"coordinates": auxiliary} if auxiliary else {}
    group.setncatts({key: _attribute(value) for key, value in attributes.items()})
    for dim, size in data.sizes.items():
        group.createDimension(dim, size)
    for name, variable in variables.items():
        stored = _define(group, name, variable)
        if variable.chunks is None and variable.size:
            stored[...] = _encode(variable.data, stored)


def write_groups(
    path: Path, groups: Mapping[str, xr.Dataset], progress: Progress | None = None
) -> None:
    """Add groups to a file, creating it if need be; the root group is ``"/"``.

    Their lazy variables are computed together, so whatever they share is computed once.
    """
    variables = {
        group: {str(name): _encodable(name, v) for name, v in data.variables.items()}
        for group, data in groups.items()
    }
    for found in variables.values():  # Reading a file takes the lock, so it cannot wait until then.
        found |= {name: v.compute() for name, v in found.items() if v.chunks is None}
    with _library(path):
        file = netCDF4.Dataset(path, "a" if path.exists() else "w")
    try:
        with _library(path):
            file.setncattr(UNFINISHED_ATTRIBUTE, 1)
            opened = {name: file if name == "/" else file.createGroup(name) for name in groups}
            for name, data in groups.items():
                _lay_out(opened[name], data, variables[name])
            file.sync()

        def receive(key: Any, region: tuple[slice, ...], values: Any) -> None:
            with _library(path):
                stored = opened[key[0]].variables[key[1]]
                stored[(*region, ...)] = _encode(values, stored)

        lazy: dict[Hashable, xr.Variable] = {
            (group, name): variable
            for group, found in variables.items()
            for name, variable in found.items()
            if variable.chunks is not None
        }
        stream(lazy, receive, progress)
        with _library(path):
            file.delncattr(UNFINISHED_ATTRIBUTE)
            file.close()
    except BaseException:
        with contextlib.suppress(OSError), _library(path):
            file.close()
        raise


def save(runs: xr.Dataset | xr.DataTree, path: PathLike) -> None:
    """Write runs, or any result of the analysis, to a netCDF4 file.

    Lazy data is computed block by block under the active scheduler, and written by this process
    alone, with checksums. The file appears only once it is whole: whatever fails, an existing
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
    elif isinstance(runs, xr.Dataset):
        groups = {"/": runs}
    else:
        raise BadTypeError(f"runs must be a Dataset or a DataTree; got {type(runs).__name__}")
    with replacing(path, sum(data.nbytes for data in groups.values())) as partial:
        write_groups(partial, groups)
