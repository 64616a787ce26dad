"""Turn a Dataset into one that netCDF can hold and xarray reads back unchanged."""

import json
import numbers
import re
import unicodedata
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..dataset import schema
from ..sweep.chunks import RECORDS_PER_BLOCK, fill
from ..values.errors import BadTypeError, BadValueError

# On the root group, while the file is being written.
UNFINISHED_ATTRIBUTE = "dirconv_unfinished"
# On a text variable: its width in characters, so that it can be opened without being read.
WIDTH_ATTRIBUTE = "dirconv_width"
# On each group, as JSON: its variables' names in order, and whether each is a coordinate. netCDF
# lists text first, and CF's list of coordinates cannot hold a name with a space.
VARIABLES_ATTRIBUTE = "dirconv_variables"
CONVENTIONS, WRITTEN_BY = "CF-1.11", "written by dirconv_xr"

_NETCDF_NAME = re.compile(r"[\w\x80-\U0010ffff][^/\x00-\x1f\x7f]*(?<! )")
_NOT_TEXT = re.compile(r"[\x00\ud800-\udfff]")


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


def require_text(name: Hashable, text: str) -> None:
    """Refuse text that netCDF would cut short, or that is no Unicode."""
    if found := _NOT_TEXT.search(text):
        raise BadValueError(f"netCDF cannot hold the character {found[0]!r} in {name}; remove it")


def _is_number(value: Any) -> bool:
    return np.isscalar(value) and np.asarray(value).dtype.kind in "iuf"


def _attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Keep text and flat numbers as they are, and write anything else as JSON."""
    result = dict(attributes)
    for key, value in attributes.items():
        items = np.asarray(value, object)
        if isinstance(value, str):
            require_text(key, value)
        elif items.ndim > 1 or not all(map(_is_number, items.flat)):
            result[key] = json.dumps(items.tolist(), default=str)
        else:
            result[key] = np.asarray(value)
    return result


def can_stream(variable: xr.Variable) -> bool:
    """Tell whether a variable is lazy, and its type on disk does not depend on its values."""
    return variable.chunks is not None and variable.dtype.kind in "biufU"


def _plain_values(name: Hashable, variable: xr.Variable) -> Any:
    """Turn objects, as `where` and `reindex` leave them, into text or numbers."""
    values = np.asarray(variable.values)
    if values.dtype.kind in "OT":
        values = values.astype(object)
        missing = np.asarray(pd.isna(values))
        if all(isinstance(item, str) for item in values[~missing]):
            values = np.where(missing, "", values).astype(str)
        elif all(isinstance(item, numbers.Real | np.bool_) for item in values[~missing]):
            values = np.array(np.where(missing, np.nan, values).tolist())
    if values.dtype.kind not in "biufUMm":
        raise BadTypeError(
            f"{name} must hold numbers, text or dates to be saved; got {variable.dtype}. Convert "
            "it, or unstack or reset_index a stacked dimension"
        )
    if values.dtype.kind == "U":
        require_text(name, "".join(values.flat))
    return values


def disk_chunk(variable: xr.Variable) -> tuple[int, ...]:
    """Follow dask's blocks, so that a chunk is written once, up to a size that is quick to read."""
    block = {dim: max(lengths) for dim, lengths in variable.chunksizes.items()} or variable.sizes
    sizes = {str(dim): size for dim, size in block.items()}
    order = sorted(sizes, key=lambda dim: dim in schema.RUN_DIMS)[::-1]
    lengths = fill(sizes, order, RECORDS_PER_BLOCK)
    return tuple(lengths[dim] for dim in sizes)


def encode_variable(name: Hashable, variable: xr.Variable) -> xr.Variable:
    """Return a variable as it is to be stored. It stays lazy if it `can_stream`."""
    values = variable.data if can_stream(variable) else _plain_values(name, variable)
    dtype = np.dtype("f4") if values.dtype == np.float16 else values.dtype.newbyteorder("=")
    result = xr.Variable(variable.dims, values.astype(dtype, copy=False))
    result.attrs = _attributes(variable.attrs)
    if "_FillValue" not in result.attrs:
        result.encoding["_FillValue"] = None
    if dtype.kind == "U":
        result.attrs[WIDTH_ATTRIBUTE] = dtype.itemsize // 4
    elif result.ndim:
        # Any reader verifies Fletcher-32, and it outlasts an edit of the file.
        result.encoding |= {"chunksizes": disk_chunk(result), "fletcher32": True}
    return result


def with_file_attributes(data: xr.Dataset) -> xr.Dataset:
    """Add the attributes that describe a group, and tell its coordinates from its variables."""
    roles = {name: name in data.coords for name in data.variables}
    auxiliary = [str(n) for n in data.coords if n not in data.dims and len(str(n).split()) == 1]
    data, unlisted = data.copy(), set(auxiliary)
    # CF lists on each variable its coordinates, and on the group those of no variable.
    for variable in data.data_vars.variables.values():
        if its := [n for n in auxiliary if set(data.variables[n].dims) <= set(variable.dims)]:
            variable.attrs["coordinates"] = " ".join(its)
            unlisted -= set(its)
    data.attrs = _attributes(data.attrs) | {
        schema.VERSION_ATTRIBUTE: schema.FORMAT_VERSION,
        VARIABLES_ATTRIBUTE: json.dumps(roles),
    }
    data.attrs.pop(UNFINISHED_ATTRIBUTE, None)
    return data.assign_attrs(coordinates=" ".join(sorted(unlisted))) if unlisted else data
