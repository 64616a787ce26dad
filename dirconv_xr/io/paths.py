"""Atomic writes: an output path is checked before a run, and replaced only by a finished file."""

import contextlib
import hashlib
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from dask.utils import format_bytes

from ..values.errors import BadTypeError, BadValueError
from ..values.rules import complaint
from .netcdf import FileVersion

PathLike = str | os.PathLike[str]


def as_path(name: str, value: Any) -> Path:
    """Accept a path."""
    if not isinstance(value, str | os.PathLike):
        raise BadTypeError(complaint(name, "the path of a file", value))
    return Path(os.path.expanduser(value))  # Path.expanduser fails on a name such as "~old.nc".


def require_writable(path: PathLike, size: int = 0) -> Path:
    """Refuse an output file that could not be written, and return it with links resolved."""
    target = as_path("path", path).resolve()
    if target.exists() and not target.is_file():
        raise BadValueError(
            f"the output {path} is a folder or a device; name a file, such as study.nc"
        )
    if not target.parent.is_dir():
        raise BadValueError(f"the output folder {target.parent} does not exist; create it first")
    if not os.access(target.parent, os.W_OK | os.X_OK):
        raise BadValueError(
            f"the output folder {target.parent} cannot be written to; choose another"
        )
    if size > (free := shutil.disk_usage(target.parent).free):
        raise BadValueError(
            f"the output needs {format_bytes(size)} of disk, and {target.parent} has "
            f"{format_bytes(free)} free; record fewer times or runs, or choose another folder"
        )
    return target


def _lock(file: IO[bytes], shared: bool = False) -> None:
    """Lock a file until it is closed, as HDF5 does, or raise BlockingIOError."""
    if sys.platform != "win32":  # There an open file cannot be deleted, which serves as well.
        import fcntl

        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)


def is_being_written(path: Path) -> bool:
    """Tell whether a process holds HDF5's write lock on a file."""
    with path.open("rb") as file:
        try:
            _lock(file, shared=True)
        except OSError as error:  # Some file systems have no locks.
            return isinstance(error, BlockingIOError)
    return False


def scratch_folder(partial: Path) -> Path:
    """Name a folder in which the writer of a temporary file may keep things. It goes with it."""
    return partial.with_suffix(".scratch")


def _delete_if_abandoned(partial: Path) -> None:
    """Delete a temporary file whose lock nobody holds, since its writer has died."""
    lock = partial.with_suffix(".lock")
    with contextlib.suppress(OSError):
        with lock.open("r+b") as file:
            _lock(file)
        shutil.rmtree(scratch_folder(partial), ignore_errors=True)
        lock.unlink()
        partial.unlink()


@contextlib.contextmanager
def _temporary_file(target: Path) -> Iterator[Path]:
    """Yield an empty hidden file beside ``target``, which is deleted if anything fails."""
    # The target's own name may be too long to extend.
    prefix = f".dirconv.{hashlib.sha256(os.fsencode(target.name)).hexdigest()[:12]}."
    for other in target.parent.glob(f"{prefix}*.partial"):
        _delete_if_abandoned(other)
    partial = target.with_name(f"{prefix}{uuid.uuid4().hex[:12]}.partial")
    lock = partial.with_suffix(".lock")
    try:
        with lock.open("xb") as file:
            with contextlib.suppress(OSError):  # Without locks, no job deletes such files.
                _lock(file)
            partial.touch()
            yield partial
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
    finally:
        shutil.rmtree(scratch_folder(partial), ignore_errors=True)
        lock.unlink(missing_ok=True)


def _rename(finished: Path, target: Path) -> None:
    with contextlib.suppress(OSError):  # There may be no earlier file, or no permissions.
        shutil.copymode(target, finished)
    try:
        finished.replace(target)
    except PermissionError:
        if target.exists():  # Windows cannot replace a file that is open.
            FileVersion.of(target).manager().close()
        finished.replace(target)


@contextlib.contextmanager
def replacing(path: PathLike, size: int = 0) -> Iterator[Path]:
    """Yield a temporary file that takes the place of ``path`` only if all goes well."""
    target = require_writable(path, size)
    with _temporary_file(target) as partial:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        try:
            return _rename(partial, target)  # Under the lock, or another job might delete it.
        except OSError as error:
            cause = error.strerror
    # Its lock file is gone now, so no other job will delete it.
    raise OSError(
        f"cannot replace {target} ({cause}); the finished result is kept as {partial}, "
        "so rename that"
    )
