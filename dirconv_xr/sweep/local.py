"""Keep work in this process, without touching dask's configuration, which all threads share."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import dask.threaded
import xarray as xr

Lazy = TypeVar("Lazy", xr.Dataset, xr.DataArray, xr.Variable, xr.DataTree)

# None stands for dask's active scheduler.
scheduler: ContextVar[Callable[..., Any] | None] = ContextVar("scheduler", default=None)


@contextlib.contextmanager
def locally(threads: int | None = None) -> Iterator[None]:
    """Make `computed` and `stream` use threads here. A cluster's workers may not see our files."""
    token = scheduler.set(functools.partial(dask.threaded.get, num_workers=threads))
    try:
        yield
    finally:
        scheduler.reset(token)


def computed(data: Lazy) -> Lazy:
    """Compute under the active scheduler, or within `locally` in this process."""
    return data.compute(scheduler=scheduler.get())
