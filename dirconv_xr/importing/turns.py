"""Let the calls of users' functions take turns within a process.

The generators of `random`, NumPy and PyTorch belong to the whole process, so calls that overlap on
threads would draw each other's numbers.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

# A function may sweep another one, whose calls run on other threads while its own turn lasts. So
# each level of such nesting has a lock of its own.
_locks: dict[int, threading.Lock] = {}
_thread = threading.local()

if os.name == "posix":  # The thread that holds a lock does not exist in a forked process.
    os.register_at_fork(after_in_child=_locks.clear)


def level() -> int:
    """Count the users' functions that the caller is within."""
    return getattr(_thread, "level", 0)


@contextlib.contextmanager
def turn(at_level: int) -> Iterator[None]:
    """Wait until no other call of this level runs in this process, and keep others waiting."""
    with _locks.setdefault(at_level, threading.Lock()):
        before, _thread.level = level(), at_level + 1
        try:
            yield
        finally:
            _thread.level = before
