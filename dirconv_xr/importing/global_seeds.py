"""Notice runs that seed one generator for the whole process, while other runs draw from it too."""

import contextlib
import sys
import threading
import warnings
from collections.abc import Iterator

import numpy as np

_lock, _running, _overlaps = threading.Lock(), 0, 0


def _states() -> dict[str, object]:
    _, key, position, *_ = np.random.get_state()  # noqa: NPY002
    # PyTorch's layers draw from its generator even if their weights are then replaced.
    seed_of_torch = getattr(sys.modules.get("torch"), "initial_seed", lambda: None)
    return {"torch.manual_seed": seed_of_torch(), "numpy.random": (key[0], position)}


@contextlib.contextmanager
def watched() -> Iterator[None]:
    """Wrap one run, and warn if it shared the process with another while a global seed changed."""
    global _running, _overlaps
    with _lock:
        seen, before = _overlaps, _states()
        _overlaps += _running > 0
        _running += 1
    try:
        yield
    finally:
        with _lock:
            _running -= 1
    after = _states()
    if _overlaps != seen and (changed := [name for name in after if after[name] != before[name]]):
        warnings.warn(
            f"runs used {changed[0]} at the same time on several threads, so their numbers depend "
            "on the timing. Give each a generator of its own, such as "
            "torch.Generator().manual_seed(seed), or run them in processes of one thread each",
            stacklevel=1,
        )
