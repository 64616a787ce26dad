"""Handles on netCDF files."""

import contextlib
import tempfile
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import netCDF4

from ..values.errors import BadValueError
from .xarray_internals import SharedFile


def open_netcdf(path: Path, mode: Literal["r", "w", "a"] = "r") -> netCDF4.Dataset:
    """Open a file of any name, under the caller's lock."""
    if "\\" not in path.as_posix() and str(path).isprintable():
        return netCDF4.Dataset(path, mode)
    # The library takes a backslash for a slash, and needs names in UTF-8.
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, "link.nc")).symlink_to(path.absolute())
        return netCDF4.Dataset(link, mode)


@dataclass(frozen=True)
class _Snapshot:
    """A file as it was at one moment. Like HDF5, this knows a file by its inode, not its name."""

    path: Path = field(compare=False)
    inode: Hashable
    size_and_time: tuple[int, int]

    @classmethod
    def of(cls, path: Path) -> "_Snapshot":
        status = path.stat()
        inode = (status.st_dev, status.st_ino) if status.st_ino else path  # Some disks have none.
        return cls(path, inode, (status.st_size, status.st_mtime_ns))

    def require_unchanged(self, now: "_Snapshot") -> None:
        if now.size_and_time != self.size_and_time:
            raise BadValueError(f"{self.path} has changed since it was loaded; load it again")


_last_opened: dict[Hashable, _Snapshot] = {}


def _open_unchanged(loaded: _Snapshot) -> netCDF4.Dataset:
    # Inodes are not compared, as another host may number them differently.
    loaded.require_unchanged(now := _Snapshot.of(loaded.path))
    # While an earlier handle is open, HDF5 would answer from what the file held then.
    if earlier := _last_opened.get(now.inode):
        SharedFile(_open_unchanged, earlier).close(needs_lock=False)
    _last_opened[now.inode] = loaded
    return open_netcdf(loaded.path)


class Handle:
    """The one handle on a file as it is now: several may crash HDF5 if it has strings."""

    def __init__(self, path: Path) -> None:
        self._loaded = _Snapshot.of(path.resolve())
        self._file = SharedFile(_open_unchanged, self._loaded)

    def acquire(self) -> netCDF4.Dataset:
        """Return the open file, to a caller that holds the lock, unless it was overwritten."""
        with contextlib.suppress(OSError):  # An open file outlives its name.
            if (now := _Snapshot.of(self._loaded.path)).inode == self._loaded.inode:
                self._loaded.require_unchanged(now)
        return self._file.acquire()

    def close(self) -> None:
        """Close the file, until anyone needs it again."""
        self._file.close()


def walk(group: netCDF4.Dataset) -> dict[str, netCDF4.Dataset]:
    """Return a group and all below it, by their paths."""
    below = (walk(child) for child in group.groups.values())
    return {group.path: group} | {path: node for found in below for path, node in found.items()}


def read_raw(stored: netCDF4.Variable, region: Any = ...) -> Any:
    """Read values as they are on disk."""
    stored.set_auto_maskandscale(False)
    stored.set_auto_chartostring(False)
    return stored[region]
