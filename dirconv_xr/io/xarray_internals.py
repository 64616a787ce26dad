"""All that is used of xarray's internals: its lock on the netCDF library, and its open files."""

from collections.abc import Callable, Hashable
from typing import Any

from xarray.backends import CachingFileManager
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

# The C library is not thread-safe, even across files, and xarray may be using it too.
LOCK = NETCDF4_PYTHON_LOCK


class SharedFile:
    """The result of ``opener(*args)``: one per process, opened on demand, closed when unused."""

    def __init__(self, opener: Callable[..., Any], *args: Hashable) -> None:
        self._manager = CachingFileManager(opener, *args, lock=LOCK, manager_id="dirconv_xr")
        self._arguments = (opener, *args)

    def __reduce__(self) -> Any:
        # An unpickled manager forgets that it was given no mode, and passes one to the opener.
        return SharedFile, self._arguments

    def acquire(self) -> Any:
        """Return the open file, to a caller that holds `LOCK`."""
        return self._manager.acquire(needs_lock=False)

    def close(self, needs_lock: bool = True) -> None:
        """Close the file, until anyone needs it again."""
        self._manager.close(needs_lock=needs_lock)
