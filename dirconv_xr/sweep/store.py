"""A folder of finished runs, each keyed by what it is.

Files are NumPy archives, never unpickled. Each is written under a temporary name and then named by
the digest of its bytes, so processes can share a store without locks. None is ever deleted: a
damaged one is passed over, and its runs are computed again.
"""

import contextlib
import functools
import io
import math
import os
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..values.errors import BadTypeError, BadValueError
from ..values.rules import complaint
from ..values.value import digest

Measured = Mapping[str, Any]

_MARKER, _UNFINISHED = "dirconv-store-", "dirconv-unfinished-"
_WRITE_ATTEMPTS = 3
# A listing costs about a microsecond for each file, so this keeps it to a few percent of the time.
# At worst, a run that another process has only just stored is computed again.
_TRUSTED_SECONDS_PER_FILE = 5e-5


def _name(contents: bytes) -> str:
    return f"{digest(contents)}.npz"


def _read(path: Path) -> dict[str, Any] | None:
    """Read an archive, or return None if it is damaged or gone."""
    try:
        contents = path.read_bytes()
    except FileNotFoundError:
        return None
    if _name(contents) != path.name:
        return None
    return dict(np.load(io.BytesIO(contents), allow_pickle=False))


def _keys(path: Path) -> list[bytes] | None:
    """Read only the keys of an archive, which is quick."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            return archive["key"].tolist()
    except Exception:  # Damage can surface as almost any error; reading it whole tells.
        arrays = _read(path)
        return arrays["key"].tolist() if arrays else None


class _Shelf:
    """One subfolder, and this process's index of the files in it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.lock = folder, threading.Lock()
        self.files: set[str] = set()
        self.index: dict[bytes, tuple[str, ...]] = {}
        self.listed_at = -math.inf

    def _enter(self, name: str, keys: Iterable[bytes]) -> None:
        if name not in self.files:
            self.index |= {key: (*self.index.get(key, ()), name) for key in keys}
            self.files.add(name)

    def _list(self) -> None:
        present = set()
        with contextlib.suppress(FileNotFoundError):
            present = {name for name in os.listdir(self.folder) if name.endswith(".npz")}
        if not self.files <= present:
            self.files, self.index = set(), {}
        for name in present - self.files:
            if stored := _keys(self.folder / name):
                self._enter(name, stored)
        self.listed_at = time.monotonic()

    def add(self, name: str, keys: Iterable[bytes]) -> None:
        with self.lock:
            self._enter(name, keys)

    def locate(self, keys: Sequence[bytes]) -> dict[str, list[bytes]]:
        with self.lock:
            if time.monotonic() - self.listed_at >= _TRUSTED_SECONDS_PER_FILE * len(self.files):
                self._list()
            wanted = defaultdict(list)
            for key in keys:
                for name in self.index.get(key, ()):
                    wanted[name].append(key)
        return wanted


_shelf = functools.lru_cache(maxsize=64)(_Shelf)


@dataclass(frozen=True)
class Store:
    """A store's folder, and the name of a file in it that proves a worker sees the same one."""

    folder: Path
    marker: str

    @classmethod
    def open(cls, folder: Any) -> "Store":
        """Make the folder if it is missing, and clear away what killed jobs left."""
        if not isinstance(folder, str | os.PathLike):
            raise BadTypeError(complaint("store", "the path of a folder", folder))
        path = Path(folder).expanduser().absolute()
        try:
            path.mkdir(parents=True, exist_ok=True)
            marker = min(path.glob(f"{_MARKER}*"), default=path / f"{_MARKER}{uuid.uuid4().hex}")
            marker.touch()
        except OSError as error:
            raise BadValueError(f"store must be a folder that can be written; {error}") from None
        for partial in path.glob(f"{_UNFINISHED}*.partial"):
            with contextlib.suppress(OSError):
                partial.unlink()
        return cls(path, marker.name)

    def require_visible(self) -> None:
        """Refuse to go on in a process that cannot see the folder."""
        if not (self.folder / self.marker).exists():
            raise BadValueError(
                f"a worker cannot see the store {self.folder}; use a folder that every worker "
                "shares, or no store"
            )

    def fetch(self, shelf: str, keys: Sequence[bytes]) -> dict[bytes, Measured]:
        """Return those of the runs that are stored and whole."""
        found: dict[bytes, Measured] = {}
        for name, wanted in _shelf(self.folder / shelf).locate(keys).items():
            if wanted - found.keys() and (arrays := _read(self.folder / shelf / name)):
                rows = {key: row for row, key in enumerate(arrays.pop("key").tolist())}
                found |= {
                    key: {n: a[rows[key]].copy() for n, a in arrays.items()} for key in wanted
                }
        return found

    def keep(self, shelf: str, runs: Mapping[bytes, Measured]) -> None:
        """Write runs that have the same measurements, as one file."""
        names = next(iter(runs.values()))
        arrays = {name: np.array([run[name] for run in runs.values()]) for name in names}
        arrays["key"] = np.array(list(runs))
        archive = io.BytesIO()
        np.savez(archive, **arrays)  # type: ignore[arg-type]
        contents = archive.getvalue()
        name = _name(contents)
        for attempt in range(1, _WRITE_ATTEMPTS + 1):
            partial = self.folder / f"{_UNFINISHED}{uuid.uuid4().hex}.partial"
            try:
                (self.folder / shelf).mkdir(parents=True, exist_ok=True)
                partial.write_bytes(contents)
                partial.replace(self.folder / shelf / name)
                _shelf(self.folder / shelf).add(name, runs)
                return
            except OSError:  # A job that starts just now takes this file for a leftover.
                if attempt == _WRITE_ATTEMPTS:
                    raise
            finally:
                partial.unlink(missing_ok=True)
