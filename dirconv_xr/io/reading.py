"""Open result files lazily. Opening a file never runs code."""

import contextlib
import numbers
import uuid
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import netCDF4
import numpy as np
import xarray as xr
from xarray.backends import CachingFileManager, NetCDF4DataStore
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from ..core import rules
from ..core.errors import BadValueError
from ..dataset import schema
from ..sweep.chunks import RECORDS_PER_BLOCK, fill
from .paths import PathLike, as_path
from .writing import BYTES_PER_CHARACTER, PADDED_SUFFIX, UNFINISHED_ATTRIBUTE

_SIGNATURES = (b"\x89HDF\r\n\x1a\n", b"CDF\x01", b"CDF\x02", b"CDF\x05")
_SUMMARY_DIMS = ("claim", "form", "figure", "byte")


def is_netcdf(path: Path) -> bool:
    """Tell a netCDF file by its first bytes."""
    with path.open("rb") as file:
        return file.read(8).startswith(_SIGNATURES)


@contextlib.contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    """Turn the netCDF library's many errors for a damaged file into one."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except (OSError, RuntimeError, AttributeError, UnicodeError) as error:
        message = f"{path} is truncated or damaged; copy it or run it again ({error})"
        raise BadValueError(message) from None


def groups(path: PathLike) -> list[str]:
    """List a result file's groups, after checking that this version can read it."""
    file = as_path("path", path)
    if not file.exists():
        raise FileNotFoundError(f"there is no file {file}")
    if not file.is_file() or not is_netcdf(file):
        empty = file.is_file() and file.stat().st_size < 8
        raise BadValueError(f"{file} is {'empty or truncated' if empty else 'not a netCDF file'}")
    with _naming_damage(file), NETCDF4_PYTHON_LOCK, netCDF4.Dataset(file) as root:
        attributes, names, found = root.__dict__, set(root.variables), list(root.groups)
    if UNFINISHED_ATTRIBUTE in attributes:
        raise BadValueError(f"{file} is unfinished: the process that was writing it stopped")
    # xarray drops attributes in some operations, so the variables may vouch for a study too.
    version = attributes.get(
        schema.VERSION_ATTRIBUTE, 1 if {"log_gap", "source"} <= names else None
    )
    if not isinstance(version, numbers.Real):
        raise BadValueError(f"{file} is a netCDF file, but not a study of dirconv_xr")
    if version > schema.FORMAT_VERSION:  # type: ignore[operator]
        raise BadValueError(
            f"{file} has the newer format version {version}, and this dirconv_xr reads up to "
            f"{schema.FORMAT_VERSION}; upgrade dirconv_xr"
        )
    return found


@dataclass(frozen=True)
class _Stored:
    """A variable on disk, as dask reads it: text has a fixed width, and damage is named."""

    path: Path
    variable: xr.Variable
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    ndim: int

    def __getitem__(self, key: Any) -> Any:
        with _naming_damage(self.path):
            return np.asarray(self.variable[key].values, self.dtype)


def _dtype(variable: xr.Variable, lazy: bool) -> np.dtype[Any]:
    """Return a variable's type, with a fixed width for text."""
    if variable.dtype.kind not in "OS":
        return variable.dtype
    encoding = variable.encoding
    if lazy and encoding.get("char_dim_name", "").endswith(PADDED_SUFFIX):
        return np.dtype(f"U{encoding['original_shape'][-1] // BYTES_PER_CHARACTER}")
    return np.asarray(variable.values).astype(str).dtype


def _chunks(data: xr.Dataset) -> dict[Any, int]:
    """Choose blocks of whole runs and bounded size, which follow the chunks on disk."""
    dims = [dim for dim in schema.sweep_dims(data) if dim not in _SUMMARY_DIMS]
    sizes = {dim: data.sizes[dim] for dim in dims}
    largest = max(data.data_vars.values(), key=lambda variable: variable.size, default=None)
    on_disk = largest.encoding.get("preferred_chunks", {}) if largest is not None else {}
    order = sorted(dims, key=lambda dim: on_disk.get(dim, 1) / max(sizes[dim], 1))[::-1]
    per_run = data.sizes.get("time", 1) * data.sizes.get("neuron", 1)
    return fill(sizes, order, RECORDS_PER_BLOCK // max(per_run, 32))


def _lazy(path: Path, raw: xr.Dataset) -> xr.Dataset:
    """Read the coordinates now, and leave the data on disk."""
    lengths = _chunks(raw)

    def read(name: Hashable) -> xr.Variable:
        base = raw.variables[name].to_base_variable()
        stored = _Stored(path, base, _dtype(base, name not in raw.coords), base.shape, base.ndim)
        if name in raw.coords or not base.size:
            return xr.Variable(base.dims, stored[...], base.attrs)
        chunks = tuple(lengths.get(dim, -1) for dim in base.dims)
        meta = np.empty((0,) * base.ndim, stored.dtype)
        data = da.from_array(stored, chunks, f"load-{uuid.uuid4().hex}", meta=meta, fancy=False)
        return xr.Variable(base.dims, data, base.attrs)

    return xr.Dataset({n: read(n) for n in raw}, {n: read(n) for n in raw.coords}, raw.attrs)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _open_unchanged(path: Path, identity: tuple[int, int]) -> netCDF4.Dataset:
    """Open a file, now or whenever xarray needs it again, unless another has taken its place."""
    if _identity(path) != identity:
        raise BadValueError(f"{path} has changed since it was loaded; load it again")
    root = netCDF4.Dataset(path)
    if root.disk_format == "HDF5":
        # The default would keep 64 MB of each variable, which is read only once.
        for group in (root, *root.groups.values()):
            for variable in (v for v in group.variables.values() if v.chunking() != "contiguous"):
                variable.set_var_chunk_cache(size=2**22)
    return root


def open_group(path: Path, group: str | None = None) -> xr.Dataset:
    """Open a group of a file that is known to be readable."""
    options: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}
    with _naming_damage(path), contextlib.ExitStack() as on_failure:
        file = CachingFileManager(_open_unchanged, path, _identity(path), lock=NETCDF4_PYTHON_LOCK)
        on_failure.callback(file.close)
        raw = xr.open_dataset(NetCDF4DataStore(file, group=group, mode="r"), **options)
        result = _lazy(path, raw)
        on_failure.pop_all()
    result.set_close(raw.close)
    return result


def load(path: PathLike, group: str | None = None) -> xr.Dataset:
    """Open a result file as a lazy Dataset.

    Parameters
    ----------
    path : path
        A file from `save`, `summarize` or ``dirconv run``, or runs written by ``to_netcdf``.
    group : {"rates", "claims", "violations", "figures"}, optional
        A group of the summaries. The default is the runs.

    Returns
    -------
    xarray.Dataset
        Its data is read, and its checksums verified, when it is computed.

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
    return open_group(as_path("path", path).absolute(), name or None)
