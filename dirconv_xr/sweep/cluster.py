"""Checks on a dask.distributed cluster, made before any work is sent to it."""

import os.path
from typing import Any

import dask.base

from ..core.errors import BadValueError
from ..core.fingerprint import numerics
from .store import Store

CONNECT_SECONDS, WORKER_SECONDS = 5, 20


def active_client() -> Any:
    """Return the distributed Client that dask would use now, or None."""
    client = getattr(dask.base.get_scheduler(), "__self__", None)
    return client if hasattr(client, "nthreads") else None


def connect(address: str) -> Any:
    """Return a Client for a running scheduler, once it has a worker that can be used."""
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise ConnectionError(
            f"cannot reach a dask scheduler at {address}; check the address, and that "
            f"`dask scheduler` is running there ({error})"
        ) from None
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        client.close()
        raise ConnectionError(
            f"the scheduler at {address} got no worker within {WORKER_SECONDS} s; start one with "
            f"`dask worker {address}`"
        ) from None
    return client


def require_same_numerics(client: Any) -> None:
    """Refuse a cluster on which any worker lacks this package or would give other numbers."""

    # A local function is pickled by value, so it runs even where the package is missing.
    def probe() -> str:
        try:
            from dirconv_xr.core.fingerprint import numerics as installed

            return f"has the numerics {installed()}"
        except ImportError as error:
            return f"cannot import dirconv_xr ({error})"

    # A worker that has just died gives no answer, and gets no work either.
    for worker, answer in client.run(probe, on_error="ignore").items():
        if answer != f"has the numerics {numerics()}":
            raise BadValueError(
                f"the worker at {worker} {answer}, and this process has {numerics()}; install the "
                "same versions of dirconv_xr, NumPy, SciPy and numba on every worker"
            )


def workers_see(store: Store) -> bool:
    """Tell whether every worker of the active cluster, if there is one, sees the store."""
    client, marker = active_client(), str(store.folder / store.marker)
    return client is None or all(client.run(os.path.exists, marker, on_error="ignore").values())
