"""How names, attributes and variables are laid out in a netCDF file."""

import json
import numbers
import re
import unicodedata
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import netCDF4
import numpy as np
import pandas as pd
import xarray as xr

from ..dataset import schema
from ..sweep.chunks import RECORDS_PER_BLOCK, fill
from ..sweep.streaming import Region
from ..values.errors import BadTypeError, BadValueError

# The default would keep 64 MB of each variable, which is written only once.
CACHE_BYTES = 2**20
_NETCDF_NAME = re.compile(r"[\w\x80-\U0010ffff][^/\x00-\x1f\x7f]*(?<! )")
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")
_KINDS = "biufUMm"
_TIME_UNITS = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def require_names(data: xr.Dataset) -> None:
    """Refuse a name that netCDF would reject or change."""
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
    for name in data.sizes.keys() & data.variables.keys():
        if data.variables[name].dims[0] != name:  # The library loses its shape, or crashes.
            raise BadValueError(
                f"{name} names both a dimension and a variable along {data.variables[name].dims}; "
                "rename one of them to save it"
            )


def _utf8(name: str, text: str) -> bytes:
    """Encode text, unless netCDF would cut it short or it is no Unicode."""
    if found := _NOT_TEXT.search(text):
        raise BadValueError(f"netCDF cannot hold the character {found[0]!r} in {name}; remove it")
    return text.encode()


def _is_number(value: Any) -> bool:
    return np.isscalar(value) and np.asarray(value).dtype.kind in "iuf"


def set_attributes(node: netCDF4.Dataset | netCDF4.Variable, attributes: Mapping[str, Any]) -> None:
    """Write text and flat numbers as they are, and anything else as JSON."""
    for key, value in attributes.items():
        items = np.asarray(value, object)
        if not isinstance(value, str) and (items.ndim > 1 or not all(map(_is_number, items.flat))):
            value = json.dumps(items.tolist(), default=str)
        try:
            # Bytes stay in the header, under its checksum, where text beyond ASCII would not.
            node.setncattr(key, _utf8(key, value) if isinstance(value, str) else value)
        except AttributeError as error:
            if "name in use" not in str(error):
                raise
            raise BadValueError(f"netCDF reserves the attribute {key!r}; rename it") from None


def encodable(name: Hashable, variable: xr.Variable) -> xr.Variable:
    """Turn objects, as `where` and `reindex` leave them, into text or numbers."""
    variable = variable.to_base_variable()
    if variable.chunks is not None and variable.dtype.kind in f"{_KINDS}O":
        return variable
    values = np.asarray(variable.values)
    if values.dtype.kind in "OT":
        values = values.astype(object)
        missing = np.asarray(pd.isna(values))
        if all(isinstance(item, str) for item in values[~missing]):
            values = np.where(missing, "", values).astype(str)
        elif all(isinstance(item, numbers.Real | np.bool_) for item in values[~missing]):
            values = np.array(np.where(missing, np.nan, values).tolist())
    if values.dtype.kind not in _KINDS:
        raise BadTypeError(
            f"{name} must hold numbers, text or dates to be saved; got {variable.dtype}. Convert "
            "it, or unstack or reset_index a stacked dimension"
        )
    return xr.Variable(variable.dims, values, variable.attrs)


def _disk_chunk(variable: xr.Variable) -> list[int]:
    """Follow the blocks, so that a chunk is written once, but keep it small enough to verify."""
    block = {dim: max(lengths) for dim, lengths in variable.chunksizes.items()} or variable.sizes
    sizes = {str(dim): size for dim, size in block.items()}
    order = sorted(sizes, key=lambda dim: dim in schema.RUN_DIMS)[::-1]
    lengths = fill(sizes, order, RECORDS_PER_BLOCK)
    return [lengths[dim] for dim in sizes]


def _time_attributes(dtype: np.dtype[Any]) -> dict[str, str]:
    """Say what the ticks of dates or durations are, as xarray does."""
    units = _TIME_UNITS[np.datetime_data(dtype)[0]]
    if dtype.kind == "m":
        return {"units": units, "dtype": dtype.name}
    return {"units": f"{units} since 1970-01-01", "calendar": "proleptic_gregorian"}


def create_strings(path: Path, groups: Mapping[str, Mapping[str, xr.Variable]]) -> None:
    """Create the arrays of text among these variables, in a closed file that has their dimensions.

    The netCDF library would give each a fill value. HDF5 reads that through freed memory, and
    often crashes, when a process opens a file again after closing one of two handles on it.
    """
    # The version is the netCDF library's own, whose headers have checksums.
    with h5netcdf.File(path, "a", libver="v108") as file:
        for group, variables in groups.items():
            for name, variable in variables.items():
                if variable.dtype.kind == "U" and variable.ndim:
                    chunks, dtype = tuple(_disk_chunk(variable)), h5py.string_dtype()
                    node = file if group == "/" else file[group]
                    node.create_variable(name, variable.dims, dtype, chunks=chunks)


def _characters(group: netCDF4.Dataset, size: int) -> str:
    """Name the dimension for scalar text of this size, creating it if need be."""
    name = f"string{size}"
    while name in group.dimensions and group.dimensions[name].size != size:
        name += "_"
    if name not in group.dimensions:
        group.createDimension(name, size)
    return name


def define(group: netCDF4.Dataset, name: str, variable: xr.Variable) -> None:
    """Create a variable, or take it from `create_strings`, and write it unless it is lazy."""
    dims = tuple(map(str, variable.dims))
    chunk, attributes = _disk_chunk(variable), dict(variable.attrs)
    values, dtype = variable.data, variable.dtype.newbyteorder("=")
    if dtype.kind == "U" and not dims:
        values = np.frombuffer(_utf8(name, values.item()) or b"\0", "S1")
        dims, chunk, dtype = (_characters(group, values.size),), [values.size], values.dtype
        attributes["_Encoding"] = "utf-8"
    elif dtype.kind == "b":
        dtype, attributes["dtype"] = np.dtype("i1"), "bool"
    elif dtype.kind in "Mm":
        dtype, attributes = np.dtype("i8"), attributes | _time_attributes(dtype)
    elif dtype == np.float16:
        dtype = np.dtype("f4")
    fill_value = attributes.pop("_FillValue", False)
    if dtype.kind == "U":
        stored = group.variables[name]
    else:
        layout: dict[str, Any] = {"chunksizes": chunk, "chunk_cache": CACHE_BYTES} if dims else {}
        stored = group.createVariable(
            name, dtype, dims, fill_value=fill_value, fletcher32=bool(dims), **layout
        )
    stored.set_auto_maskandscale(False)
    stored.set_auto_chartostring(False)
    set_attributes(stored, attributes)
    if variable.chunks is None and variable.size:
        put(stored, (), values)


def put(stored: netCDF4.Variable, region: Region, values: Any) -> Any:
    """Write a block, and return it as it is stored. The empty region is the whole."""
    values = np.asarray(values, object if stored.dtype is str else stored.dtype)
    if stored.dtype is str:
        _utf8(stored.name, "".join(values.flat))
    stored[(*region, ...)] = values
    return values
