"""Checks on a dask.distributed cluster, made before any work is sent to it."""

import os.path
from typing import Any

import dask.base

from ..dynamics.fingerprint import numerics
from .store import Store


def active_client() -> Any:
    """Return the distributed Client that dask would use now, or None."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "nthreads") else None


def require_same_numerics(client: Any) -> None:
    """Refuse a cluster on which any worker lacks this package or would give other numbers."""

    # A local function is pickled by value, so it runs even where the package is missing.
    def probe() -> str:
        try:
            from dirconv_xr.dynamics.fingerprint import numerics as installed
        except ImportError as error:
            return f"cannot import dirconv_xr ({error})"
        return f"has the numerics {installed()}"

    for worker, answer in client.run(probe).items():
        if answer != f"has the numerics {numerics()}":
            raise RuntimeError(
                f"the worker at {worker} {answer}, and this process has {numerics()}; install the "
                "same versions of dirconv_xr, NumPy, SciPy and numba on every worker"
            )


def workers_see(client: Any, store: Store) -> bool:
    """Tell whether every worker sees the store's folder."""
    return all(client.run(os.path.exists, str(store.folder / store.marker)).values())
