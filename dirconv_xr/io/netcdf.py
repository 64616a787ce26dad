"""Safe use of the netCDF C library: one lock, and one handle on each file."""

import contextlib
import tempfile
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import netCDF4
from xarray.backends import CachingFileManager, NetCDF4DataStore
from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from ..values.errors import BadValueError

# The library would keep up to 64 MB of each variable, though a chunk is used only once.
_CACHE_BYTES = 2**22


class _ReentrantLock:
    """xarray's lock on the library, which a thread may take again while it holds it.

    The library is not thread-safe, even across files. xarray locks only its reads and writes of
    values, so we hold the lock around whole calls of xarray, which then takes it too.
    """

    def __init__(self) -> None:
        self._owner, self._depth = threading.RLock(), 0

    def acquire(self, blocking: bool = True) -> bool:
        if not self._owner.acquire(blocking):
            return False
        held = False
        try:
            held = self._depth > 0 or NETCDF4_PYTHON_LOCK.acquire(blocking)
        finally:  # Ctrl-C may come while we wait.
            if held:
                self._depth += 1
            else:
                self._owner.release()
        return held

    def release(self, *exception: object) -> None:
        self._depth -= 1
        if not self._depth:
            NETCDF4_PYTHON_LOCK.release()
        self._owner.release()

    __enter__, __exit__ = acquire, release

    def __reduce__(self) -> str:
        return "LOCK"  # Each process has its own.


LOCK: Any = _ReentrantLock()


def walk(group: netCDF4.Dataset) -> dict[str, netCDF4.Dataset]:
    """Return a group and all below it, by their paths."""
    below = (walk(child) for child in group.groups.values())
    return {group.path: group} | {path: node for found in below for path, node in found.items()}


def limit_caches(root: netCDF4.Dataset) -> None:
    """Bound the memory that the library keeps for each large variable."""
    for group in walk(root).values():
        for variable in group.variables.values():
            if 8 * variable.size > _CACHE_BYTES and isinstance(variable.chunking(), list):
                variable.set_var_chunk_cache(size=_CACHE_BYTES)


@contextlib.contextmanager
def plain_name(path: Path) -> Iterator[Path]:
    """Lend a name for a file that the library can take: in UTF-8, and without a backslash."""
    if "\\" not in path.as_posix() and str(path).isprintable():
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        (link := Path(folder, "link.nc")).symlink_to(path.absolute())
        yield link


def open_file(path: Path, mode: Any) -> netCDF4.Dataset:
    """Open a file of any name. The caller holds `LOCK`."""
    with plain_name(path) as name:
        return netCDF4.Dataset(name, mode)


@dataclass(frozen=True)
class FileVersion:
    """A file as it was at one moment. Like HDF5, this knows a file by its inode, not its name."""

    path: Path = field(compare=False)
    inode: Hashable
    size_and_time: tuple[int, int]

    @classmethod
    def of(cls, path: Path) -> "FileVersion":
        """Describe a file as it is now."""
        status = path.stat()
        inode = (status.st_dev, status.st_ino) if status.st_ino else path  # Some disks have none.
        return cls(path.resolve(), inode, (status.st_size, status.st_mtime_ns))

    def manager(self) -> CachingFileManager:
        """Return the process's one handle on the file: several can crash HDF5 on its strings."""
        return CachingFileManager(_open_unchanged, self, mode="r", lock=LOCK, manager_id=__name__)

    def store(self, group: str = "/") -> NetCDF4DataStore:
        """Return a group for xarray to read. The file stays open until closed or unused."""
        return NetCDF4DataStore(self.manager(), group, mode="r", lock=LOCK)

    def require_unchanged(self, now: "FileVersion") -> None:
        """Refuse to read other contents than those that were loaded."""
        if now.size_and_time != self.size_and_time:
            raise BadValueError(f"{self.path} has changed since it was loaded; load it again")

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Hold the lock for reading, and say what the library's errors mean."""
        with contextlib.suppress(OSError):  # An open file outlives its name.
            if (now := FileVersion.of(self.path)).inode == self.inode:
                self.require_unchanged(now)
        try:
            with LOCK:
                yield
        except UnicodeDecodeError as error:
            raise damaged(self.path, error) from None
        except OSError as error:
            if (error.errno or 0) > 0:  # The system's, such as too many open files.
                raise
            raise damaged(self.path, error.strerror or error) from None
        except (RuntimeError, AttributeError) as error:
            if not str(error).startswith("NetCDF:"):
                raise
            raise damaged(self.path, error) from None


_last_opened: dict[Hashable, FileVersion] = {}


def _open_unchanged(loaded: FileVersion, mode: str) -> netCDF4.Dataset:
    # Inodes are not compared, as another host may number them differently.
    loaded.require_unchanged(now := FileVersion.of(loaded.path))
    # While a handle from before an overwrite is open, HDF5 answers from what the file held then.
    if earlier := _last_opened.get(now.inode):
        earlier.manager().close()
    _last_opened[now.inode] = loaded
    limit_caches(root := open_file(loaded.path, mode))
    return root


def damaged(path: Path, cause: object) -> BadValueError:
    """Make the error for a damaged file."""
    return BadValueError(f"{path} is truncated or damaged; copy it or run it again ({cause})")
