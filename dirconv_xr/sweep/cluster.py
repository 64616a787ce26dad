"""Joining a dask.distributed cluster, and checks made before any work is sent to it."""

import contextlib
import json
import os.path
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..compiling.fingerprint import numerics
from ..values.errors import BadValueError
from .dask_internals import active_client
from .store import Store

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS, FILE_SECONDS = 5, 20
_TLS_SETTINGS = ("tls_ca_file", "tls_client_cert", "tls_client_key")


def _read_scheduler_file(path: Path) -> tuple[str, dict[str, str]]:
    """Return the address and any TLS settings. Wait for a scheduler that is starting."""
    deadline = time.monotonic() + FILE_SECONDS
    while not (path.exists() and path.stat().st_size):
        if time.monotonic() > deadline:
            raise BadValueError(
                f"no scheduler wrote {path} within {FILE_SECONDS} s; check the path, or start one "
                f"with `dask scheduler --scheduler-file {path}`"
            )
        time.sleep(0.1)
    try:
        found = json.loads(path.read_bytes())
    except ValueError:
        found = None
    if not isinstance(found, dict) or not isinstance(found.get("address"), str):
        raise BadValueError(f"{path} is not a scheduler file, which is JSON with an address")
    return found["address"], {name: str(found[name]) for name in _TLS_SETTINGS if found.get(name)}


def connect(scheduler: str | Path) -> "Client":
    """Return a Client for a running scheduler, given its address or the Path of its file."""
    from distributed import Client

    address, tls = (
        _read_scheduler_file(scheduler) if isinstance(scheduler, Path) else (scheduler, {})
    )
    try:
        # As the default, a Client that fails to connect would stay dask's scheduler for good.
        return Client(address, timeout=CONNECT_SECONDS, security=tls or None, set_as_default=False)
    except TypeError as error:
        if "ssl_context" not in str(error):
            raise
        raise BadValueError(
            f"{address} needs certificates; set distributed.comm.tls.ca-file, client.cert and "
            "client.key in dask's configuration"
        ) from None
    except (OSError, ValueError) as error:
        certificates = " the certificates," if address.startswith("tls://") else ""
        raise ConnectionError(
            f"cannot reach a dask scheduler at {address}; check the address,{certificates} and "
            f"that `dask scheduler` is running there ({error})"
        ) from None


@contextlib.contextmanager
def waiting_on(client: "Client") -> Iterator[None]:
    """Wrap a wait for futures: free the worker's thread if this is a task, and explain errors."""
    from distributed import KilledWorker, get_worker, worker_client
    from distributed.comm import CommClosedError

    try:
        get_worker()
    except ValueError:  # This is not a task.
        free_thread: contextlib.AbstractContextManager[Any] = contextlib.nullcontext()
    else:
        free_thread = worker_client()
    try:
        with free_thread:
            yield
    except KilledWorker as error:
        raise ChildProcessError(
            f"{error.allowed_failures + 1} worker(s) died while computing one block, the last at "
            f"{error.last_worker.address}; their logs say why. Most often they ran out of memory "
            "or of their job's time"
        ) from None
    except (CancelledError, OSError) as error:
        # A request can fail before the client itself has noticed.
        if client.status == "running" and not isinstance(error, CommClosedError):
            raise
        raise ConnectionError(f"lost the connection to the scheduler ({error})") from None


def require_same_numerics(client: "Client") -> None:
    """Refuse a cluster on which any worker lacks this package or would give other numbers."""

    # A local function is pickled by value, so it runs even where the package is missing.
    def probe() -> str:
        try:
            from dirconv_xr.compiling.fingerprint import numerics as installed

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
    if client is None:
        return True
    with waiting_on(client):
        # A task waits for the first worker, and makes an adaptive cluster start one.
        first = client.submit(os.path.exists, marker, pure=False).result()
        return first and all(client.run(os.path.exists, marker, on_error="ignore").values())
