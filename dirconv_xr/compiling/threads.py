"""Keep BLAS to one thread while runs are simulated: its last bits depend on their number."""

import contextlib
import functools
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

_controller = functools.cache(ThreadpoolController)
_lock, _limit, _users = threading.Lock(), contextlib.ExitStack(), 0


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Hold the limit, which is the whole process's, until the last thread has left this block."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()
