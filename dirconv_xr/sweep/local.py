"""Keep work in this process, without touching dask's configuration, which all threads share."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, TypeVar

import dask.base
import dask.multiprocessing
import dask.threaded
import xarray as xr

from .chunks import cores

Lazy = TypeVar("Lazy", xr.Dataset, xr.DataArray, xr.Variable, xr.DataTree)

# None stands for dask's active scheduler.
scheduler: ContextVar[Callable[..., Any] | None] = ContextVar("scheduler", default=None)


@contextlib.contextmanager
def locally(threads: int | None = None) -> Iterator[None]:
    """Make `computed` and `stream` use threads here. A cluster's workers may not see our files."""
    # dask would otherwise take a pool from the user's configuration, which may be of processes.
    pool = ThreadPoolExecutor(threads or dask.config.get("num_workers", None) or cores())
    token = scheduler.set(functools.partial(dask.threaded.get, pool=pool))
    try:
        yield
    finally:
        scheduler.reset(token)
        pool.shutdown(wait=False, cancel_futures=True)


def active_scheduler() -> Callable[..., Any]:
    """Return the function that computes a graph now."""
    if chosen := scheduler.get():
        return chosen
    pool = dask.config.get("scheduler", None) or dask.config.get("pool", None)
    if isinstance(pool, ProcessPoolExecutor):
        # Left to itself, dask would send tasks there with pickle, which cannot take closures.
        return functools.partial(dask.multiprocessing.get, pool=pool)
    return dask.base.get_scheduler() or dask.threaded.get


def computed(data: Lazy) -> Lazy:
    """Compute under the active scheduler, or within `locally` in this process."""
    return data.compute(scheduler=scheduler.get())
