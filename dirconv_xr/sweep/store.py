"""The store: a folder of finished work, which processes share and a killed job resumes from.

It keeps simulated runs, the results of users' functions, and the blocks of summaries. Each kind of
work has a subfolder, its section, in the format of `store_files`.
"""

import contextlib
import errno
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import locket

from ..values.errors import BadTypeError, BadValueError
from ..values.rules import complaint
from . import store_files
from .store_files import Measured

_MARKER = "dirconv-store-"
# Only a folder with this file is ever removed. It is put only into folders that were empty.
_TEMPORARY = "temporary"
_MEMBERSHIP_LOCK = "jobs.lock"  # Held while a job starts or stops using a temporary store.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@dataclass(frozen=True)
class Store:
    """A store's folder, and the name of a file in it that proves a worker sees the same one."""

    folder: Path
    marker: str

    @classmethod
    def open(cls, folder: Any) -> "Store":
        """Open a store that lasts, and make its folder if that is missing."""
        store = cls._in_folder(folder)
        (store.folder / _TEMPORARY).unlink(missing_ok=True)
        return store

    @classmethod
    def _in_folder(cls, folder: Any) -> "Store":
        if not isinstance(folder, str | os.PathLike):
            raise BadTypeError(complaint("store", "the path of a folder", folder))
        path = Path(os.path.expanduser(folder)).absolute()
        try:
            path.mkdir(parents=True, exist_ok=True)
            marker = min(path.glob(f"{_MARKER}*"), default=path / f"{_MARKER}{uuid.uuid4().hex}")
            marker.touch()
        except OSError as error:
            raise BadValueError(f"store must be a folder that can be written; {error}") from None
        return cls(path, marker.name)

    @classmethod
    @contextlib.contextmanager
    def temporary(cls, folder: Path) -> Iterator["Store"]:
        """Lend a store, which the last of the jobs that share it removes, unless that one fails."""
        with _join(folder := folder.resolve()) as job:
            yield cls._in_folder(folder)
            with contextlib.suppress(OSError):  # No result depends on what is left here.
                _remove_if_last(folder, job)

    def require_visible(self) -> None:
        """Refuse to go on in a process that cannot see the folder."""
        if not (self.folder / self.marker).exists():
            raise BadValueError(
                f"a worker cannot see the store {self.folder}; use a folder that every worker "
                "shares, or no store"
            )

    def fetch(self, section: str, keys: Sequence[bytes]) -> dict[bytes, Measured]:
        """Return those of the runs that are stored and whole."""
        return store_files.section(self.folder / section).fetch(keys)

    def keep(self, section: str, runs: Mapping[bytes, Measured]) -> None:
        """Store runs that have the same variables."""
        store_files.section(self.folder / section).keep(runs)


@contextlib.contextmanager
def _locked(path: Path, timeout: float | None = None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locket.lock_file(path, timeout=timeout))
        except OSError as error:
            if error.errno not in _NO_LOCKS:  # Some clusters' disks have none; one job still runs.
                raise
        yield


def _contents(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != _MEMBERSHIP_LOCK]


def _join(folder: Path) -> contextlib.ExitStack:
    """Lock a file in the folder, to show that it is in use. The system unlocks it after a kill."""
    job = contextlib.ExitStack()
    while True:  # The last job may be removing the folder just now.
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
        with contextlib.suppress(FileNotFoundError), _locked(folder / _MEMBERSHIP_LOCK):
            if not _contents(folder):
                (folder / _TEMPORARY).touch()
            job.enter_context(_locked(folder / f"job-{uuid.uuid4().hex}.lock"))
            return job


def _in_use(folder: Path) -> bool:
    try:
        for path in folder.glob("job-*.lock"):
            with _locked(path, timeout=0):
                pass
    except locket.LockError:
        return True
    return False


def _remove_if_last(folder: Path, job: contextlib.ExitStack) -> None:
    with _locked(folder / _MEMBERSHIP_LOCK):
        job.close()
        if (folder / _TEMPORARY).exists() and not _in_use(folder):
            for path in _contents(folder):
                if path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
    if not _contents(folder):
        (folder / _MEMBERSHIP_LOCK).unlink(missing_ok=True)
        folder.rmdir()
