"""All that sweeps use of dask beyond its documented interface."""

from collections.abc import Callable
from typing import Any

import dask.base


def active_client() -> Any:
    """Return the distributed Client that dask would use now, or None."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "nthreads") else None


def after_each_task(callback: Callable[[Any, Any], None]) -> dict[str, Any]:
    """Return keywords that make a local scheduler call ``callback(key, result)``.

    The callbacks of a ``with`` block are global, and another thread can take them.
    """
    return {"callbacks": [(None, None, None, lambda key, result, *_: callback(key, result), None)]}
