"""The store beside an output, which the last of the jobs that share it removes.

Each job holds the lock of a file in it. The system releases that however the job ends.
"""

import contextlib
import errno
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path

import locket

# Only a folder that was made for this, and never named with --store, has the mark and may go.
_MARK = "temporary"
_DOOR = "door.lock"  # Held while a job joins or leaves.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextlib.contextmanager
def _locked(path: Path, timeout: float | None = None) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locket.lock_file(path, timeout=timeout))
        except OSError as error:
            if error.errno not in _NO_LOCKS:  # Some clusters' disks have none; one job still runs.
                raise
        yield


def _in_use(folder: Path) -> bool:
    try:
        for path in folder.glob("job-*.lock"):
            with _locked(path, timeout=0):
                pass
    except locket.LockError:
        return True
    return False


def _contents(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name != _DOOR]


def make_lasting(folder: Path) -> None:
    """See that a store is never removed."""
    (folder / _MARK).unlink(missing_ok=True)


@contextlib.contextmanager
def using(folder: Path) -> Iterator[None]:
    """Hold the folder, and remove it if the block ends well and no other job holds it."""
    folder = folder.resolve()
    with contextlib.ExitStack() as job:
        while True:  # The last job may be removing the folder just now.
            with contextlib.suppress(FileExistsError):
                folder.mkdir()
            with contextlib.suppress(FileNotFoundError), _locked(folder / _DOOR):
                if not _contents(folder):
                    (folder / _MARK).touch()
                job.enter_context(_locked(folder / f"job-{uuid.uuid4().hex}.lock"))
                break
        yield
        with contextlib.suppress(OSError):  # The result is safe, whatever is left here.
            with _locked(folder / _DOOR):
                job.close()
                if (folder / _MARK).exists() and not _in_use(folder):
                    for path in _contents(folder):
                        if path.is_dir():
                            shutil.rmtree(path)
                        else:
                            path.unlink()
            if not _contents(folder):
                (folder / _DOOR).unlink(missing_ok=True)
                folder.rmdir()
