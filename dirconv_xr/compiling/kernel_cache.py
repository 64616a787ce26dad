"""Compiled kernels on disk, in a folder that any number of processes may fill at once.

There is no index. A file is named by all that decides its code, begins with a digest of that name
and the code, and appears whole or not at all. A file that cannot be used means compiling again.
Beyond `MOST_BYTES`, the files that were used longest ago are deleted.
"""

import contextlib
import inspect
import os
import sys
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
import platformdirs

from ..values.value import digest
from . import fingerprint

FOLDER = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("dirconv_xr"), "kernels")
MOST_BYTES = 2**27


def _is_record(part: Any) -> bool:
    return isinstance(part, type) and issubclass(part, tuple)


def _parts(whole: Any, found: dict[int, Any]) -> list[Any]:
    """List what is nested in numba's types: NamedTuple classes, their methods, and closures."""
    if id(whole) not in found:
        found[id(whole)] = whole
        inner: Any = ()
        if isinstance(whole, numba.types.Type):
            inner = [whole.key]
        elif isinstance(whole, tuple):
            inner = whole
        elif _is_record(whole):
            inner = [getattr(whole, name) for name in dir(whole) if not name.startswith("_")]
        elif inspect.isfunction(whole):
            inner = [cell.cell_contents for cell in whole.__closure__ or ()]
        elif numba.extending.is_jitted(whole):
            inner = [whole.py_func]
        for part in inner:
            _parts(part, found)
    return list(found.values())


def _is_ours(definition: Any) -> bool:
    """Tell whether a function or class is the package's own, so that its source says all of it."""
    if str(definition.__module__).partition(".")[0] != __name__.partition(".")[0]:
        return False
    if not _is_record(definition):
        return True
    # Compiled code finds its classes again by name.
    named = getattr(sys.modules[definition.__module__], definition.__qualname__, None)
    return named is definition and not getattr(definition, "from_user", False)


@dataclass(frozen=True)
class KernelCache:
    """The files of one function, compiled with one set of options."""

    function: Any
    options: dict[str, Any]

    def _path(self, signature: Any, target: str) -> Path | None:
        """Name the file, or return None if source files do not decide the code."""
        function, parts = self.function, _parts(signature, {})
        definitions = [function, *(p for p in parts if _is_record(p) or inspect.isfunction(p))]
        if (
            not all(map(_is_ours, definitions))
            or any(isinstance(part, numba.types.Dispatcher) for part in parts)
            # Closures and copies share a name. They are kept within the kernels that call them.
            or "<" in function.__qualname__
            or function.__globals__ is not vars(sys.modules[function.__module__])
        ):
            return None
        files = {Path(inspect.getfile(definition)) for definition in definitions}
        # No kernel reads anything from values/, so an edit there need not compile them all again.
        files = {path for path in fingerprint.with_imports(files) if path.parent.name != "values"}
        if any(map(fingerprint.edited, files)):
            return None
        key = (
            [(definition.__module__, definition.__qualname__) for definition in definitions],
            function.__code__.co_firstlineno,
            {name: sorted(v) if isinstance(v, set) else v for name, v in self.options.items()},
            signature,
            target,
            sys.implementation.cache_tag,
            fingerprint.libraries(),
            fingerprint.source_hash(files),
        )
        return FOLDER / f"{function.__name__}-{digest(repr(key))}"

    def read(self, signature: Any, target: str) -> bytes | None:
        """Return the code, if it is there and whole."""
        with contextlib.suppress(OSError):
            if path := self._path(signature, target):
                checksum, _, code = path.read_bytes().partition(b"\n")
                if checksum == _checksum(path, code):
                    with contextlib.suppress(OSError):  # The folder may be read-only.
                        os.utime(path)
                    return code
        return None

    def write(self, signature: Any, target: str, make_code: Callable[[], bytes]) -> None:
        """Keep the code, if the folder will take it."""
        with contextlib.suppress(OSError):
            if path := self._path(signature, target):
                code, partial = make_code(), FOLDER / f"{uuid.uuid4().hex}.partial"
                FOLDER.mkdir(parents=True, exist_ok=True)
                try:
                    partial.write_bytes(_checksum(path, code) + b"\n" + code)
                    partial.replace(path)
                finally:
                    partial.unlink(missing_ok=True)
                _evict()


def _checksum(path: Path, code: bytes) -> bytes:
    return digest(path.name.encode() + code).encode()


def _evict() -> None:
    """Delete the least recently used files, until the rest fit into `MOST_BYTES`."""
    files = []
    for entry in os.scandir(FOLDER):
        with contextlib.suppress(FileNotFoundError):  # Another process may be evicting too.
            files.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total = 0
    for _, size, path in sorted(files, reverse=True):
        if (total := total + size) > MOST_BYTES:
            Path(path).unlink(missing_ok=True)
