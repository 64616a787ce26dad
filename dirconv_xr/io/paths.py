"""Output paths: checked before a run, and replaced only by a finished file."""

import contextlib
import glob
import os
import platform
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from dask.utils import format_bytes

from ..core.errors import BadTypeError, BadValueError
from ..core.rules import complaint
from ..core.value import digest

PathLike = str | os.PathLike[str]


def as_path(name: str, value: Any) -> Path:
    """Accept a path."""
    if not isinstance(value, str | os.PathLike):
        raise BadTypeError(complaint(name, "the path of a file", value))
    return Path(value).expanduser()


def require_writable(path: PathLike, size: int = 0) -> Path:
    """Refuse an output file that could not be written, and return where it really lies."""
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


@contextlib.contextmanager
def scratch(target: Path) -> Iterator[Path]:
    """Lend a hidden name beside ``target``, and clear away those left by killed processes."""
    prefix = f".{target.name[:100]}.{digest(platform.node())[:8]}."
    for stale in target.parent.glob(f"{glob.escape(prefix)}*.partial"):
        owner = stale.name.removeprefix(prefix).partition(".")[0]
        if owner.isdecimal() and not psutil.pid_exists(int(owner)):
            stale.unlink(missing_ok=True)
    partial = target.with_name(f"{prefix}{os.getpid()}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def replacing(path: PathLike, size: int = 0) -> Iterator[Path]:
    """Lend a temporary file that takes the place of ``path`` only if all goes well."""
    target = require_writable(path, size)
    with scratch(target) as partial:
        yield partial
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(target)
