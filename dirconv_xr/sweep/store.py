"""A folder of finished runs, each keyed by what it is.

Files are written once, under a temporary name, and named by their contents, so processes can
share a store without locks. They are NumPy archives: checksummed, and never unpickled.
"""

import contextlib
import functools
import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import BadTypeError, BadValueError
from ..core.rules import complaint
from ..core.value import digest

Run = Mapping[str, Any]

_MARKER = "dirconv-store-"


def _read(path: Path, only: str | None = None) -> dict[str, Any] | None:
    """Read an archive. One that is damaged is dropped, so that its runs are computed again."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            arrays = {name: archive[name] for name in ([only] if only else archive.files)}
        if only or _name(arrays) == path.name:
            return arrays
    except (MemoryError, PermissionError):
        raise
    except Exception:  # A flipped byte can surface as almost any error of zipfile's or NumPy's.
        pass
    with contextlib.suppress(OSError):
        path.unlink()
    return None


def _name(arrays: Mapping[str, Any]) -> str:
    parts = [f"{name}{a.shape}{digest(a.tobytes())}" for name, a in sorted(arrays.items())]
    return f"{digest(''.join(parts))}.npz"


class _Shelf:
    """One subfolder, and this process's index of the files in it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.Lock()
        self.files: set[str] = set()
        self.index: dict[bytes, str] = {}

    def locate(self, keys: Sequence[bytes]) -> dict[str, list[bytes]]:
        with self.lock:
            present = set()
            with contextlib.suppress(FileNotFoundError):
                present = {name for name in os.listdir(self.folder) if name.endswith(".npz")}
            if not self.files <= present:
                self.files, self.index = set(), {}
            for name in present - self.files:
                if arrays := _read(self.folder / name, "key"):
                    self.index |= dict.fromkeys(arrays["key"].tolist(), name)
                    self.files.add(name)
            wanted = defaultdict(list)
            for key in filter(self.index.__contains__, keys):
                wanted[self.index[key]].append(key)
        return wanted


_shelf = functools.lru_cache(maxsize=64)(_Shelf)


@dataclass(frozen=True)
class Store:
    """A store's folder, and the name of a file in it that proves a worker sees the same one."""

    folder: Path
    marker: str

    @classmethod
    def open(cls, folder: Any) -> "Store":
        """Make the folder if it is missing."""
        if not isinstance(folder, str | os.PathLike):
            raise BadTypeError(complaint("store", "the path of a folder", folder))
        path = Path(folder).expanduser().absolute()
        try:
            path.mkdir(parents=True, exist_ok=True)
            marker = min(path.glob(f"{_MARKER}*"), default=path / f"{_MARKER}{uuid.uuid4().hex}")
            marker.touch()
        except OSError as error:
            raise BadValueError(f"store must be a folder that can be written; {error}") from None
        return cls(path, marker.name)

    def require_visible(self) -> None:
        """Refuse to go on in a process that cannot see the folder."""
        if not (self.folder / self.marker).exists():
            raise BadValueError(
                f"a worker cannot see the store {self.folder}; use a folder that every worker "
                "shares, or no store"
            )

    def fetch(self, shelf: str, keys: Sequence[bytes]) -> dict[bytes, Run]:
        """Return those of the runs that are stored and whole."""
        found: dict[bytes, Run] = {}
        for name, wanted in _shelf(self.folder / shelf).locate(keys).items():
            if arrays := _read(self.folder / shelf / name):
                rows = {key: row for row, key in enumerate(arrays.pop("key").tolist())}
                found |= {
                    key: {n: a[rows[key]].copy() for n, a in arrays.items()} for key in wanted
                }
        return found

    def keep(self, shelf: str, runs: Mapping[bytes, Run]) -> None:
        """Write runs that have the same measurements, as one file."""
        names = next(iter(runs.values()))
        arrays = {name: np.array([run[name] for run in runs.values()]) for name in names}
        arrays["key"] = np.array(list(runs))
        folder = self.folder / shelf
        folder.mkdir(parents=True, exist_ok=True)
        partial = folder / f"{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
            partial.replace(folder / _name(arrays))
        finally:
            partial.unlink(missing_ok=True)
