"""Handles on netCDF files."""

import tempfile
from pathlib import Path
from typing import Any, Literal

import netCDF4

from ..core.errors import BadValueError
from .xarray_internals import SharedFile


def open_netcdf(path: Path, mode: Literal["r", "w", "a"] = "r") -> netCDF4.Dataset:
    """Open a file of any name, under the caller's lock."""
    if "\\" not in path.as_posix() and str(path).isprintable():
        return netCDF4.Dataset(path, mode)
    # The library takes a backslash for a slash, and needs names in UTF-8.
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, "link.nc")).symlink_to(path.absolute())
        return netCDF4.Dataset(link, mode)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _open_unchanged(path: Path, identity: tuple[int, int]) -> netCDF4.Dataset:
    if _identity(path) != identity:
        raise BadValueError(f"{path} has changed since it was loaded; load it again")
    return open_netcdf(path)


def for_reading(path: Path) -> SharedFile:
    """Return the one handle on a file as it is now: several may crash HDF5 if it has strings."""
    return SharedFile(_open_unchanged, path.resolve(), _identity(path))


def walk(group: netCDF4.Dataset) -> dict[str, netCDF4.Dataset]:
    """Return a group and all below it, by their paths."""
    below = (walk(child) for child in group.groups.values())
    return {group.path: group} | {path: node for found in below for path, node in found.items()}


def read_raw(stored: netCDF4.Variable, region: Any = ...) -> Any:
    """Read values as they are on disk."""
    stored.set_auto_maskandscale(False)
    stored.set_auto_chartostring(False)
    return stored[region]
