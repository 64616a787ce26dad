"""Send a task to a worker so that a missing module there is an error, and not a hang."""

import functools
import pickle
from collections.abc import Callable
from typing import Any

import cloudpickle

from ..values.caching import cached_property
from . import dask_internals  # noqa: F401  (lets lazy runs be computed in a forked process)


class Portable:
    """A task that travels as bytes and is unpacked as it runs.

    A worker that fails to unpickle a task dies, and the client waits for ever. This way a missing
    package, or a missing module behind a user's function, is an ordinary error of the task.
    """

    def __init__(self, task: Callable[..., Any]) -> None:
        self.task = task

    def __call__(self, *inputs: Any) -> Any:
        """Run the task."""
        return self.task(*inputs)

    def __reduce__(self) -> Any:
        return pickle.loads, (self._pickled,)  # Plain pickle, as in a process pool, can take this.

    @cached_property
    def _pickled(self) -> bytes:
        # A local function is pickled by value, so it needs nothing of this package.
        def unpack(payload: bytes, *inputs: Any, **position: Any) -> Any:
            try:
                task = pickle.loads(payload)
            except (ImportError, AttributeError) as error:
                try:
                    from dirconv_xr.values.errors import BadValueError as Refusal
                except ImportError:
                    Refusal = ValueError  # type: ignore[assignment, misc]
                raise Refusal(
                    f"a worker cannot load the simulation ({error!r}); install dirconv_xr, and "
                    "whatever your own functions import, on every worker"
                ) from None
            return task(*position.values(), *inputs)  # dask passes `block_id` by name.

        return cloudpickle.dumps(functools.partial(unpack, cloudpickle.dumps(self.task)))


class PortableAtPosition(Portable):
    """The same for a task whose first argument is its block's position, which dask passes."""

    def __call__(self, *inputs: Any, block_id: tuple[int, ...] = ()) -> Any:
        """Run the task."""
        return self.task(block_id, *inputs)
