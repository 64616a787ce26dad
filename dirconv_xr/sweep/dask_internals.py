"""All that sweeps use of dask beyond its documented interface."""

import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import dask.base
import dask.threaded
from dask._task_spec import convert_legacy_graph


def active_client() -> Any:
    """Return the distributed Client that dask would use now, or None."""
    if "distributed" not in sys.modules:  # Asking dask would import it, which takes 0.3 s.
        return None
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "nthreads") else None


def after_each_task(callback: Callable[[Any, Any], None]) -> dict[str, Any]:
    """Return keywords that make a local scheduler call ``callback(key, result)``.

    The callbacks of a ``with`` block are global, and another thread can take them.
    """
    return {"callbacks": [(None, None, None, lambda key, result, *_: callback(key, result), None)]}


def as_tasks(graph: dict[Any, Any]) -> dict[Any, Any]:
    """Return a graph in which every entry, plain data included, knows its ``dependencies``."""
    return convert_legacy_graph(graph)


def _forget_thread_pools() -> None:
    dask.threaded.default_pool = None
    dask.threaded.pools.clear()


def _after_fork() -> None:
    """Drop the parent's pools and Client. Their threads are not forked, so tasks would wait."""
    _forget_thread_pools()
    dask.threaded.pools_lock = threading.Lock()
    dask.config.config.pop("pool", None)
    scheduler = dask.config.get("scheduler", None)
    if isinstance(scheduler, Executor) or scheduler in ("dask.distributed", "distributed"):
        dask.config.set(scheduler="threads")


_forget_thread_pools()  # This process may have been forked before it imported this module.
if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)
