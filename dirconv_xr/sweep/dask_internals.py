"""All that sweeps use of dask beyond its documented interface."""

import sys
from collections.abc import Callable
from typing import Any

import dask.base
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
