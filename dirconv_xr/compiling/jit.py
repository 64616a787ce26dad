"""How the kernels are compiled and cached."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from .kernel_cache import KernelCache
from .numba_internals import InlineOnly, prefer_widest_vectors, use_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model has no division checks, which would stop loops from vectorising.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    # A call that is not inlined goes to whichever copy of its function was loaded first. Copies may
    # round differently, so a process that compiles would differ from one that reads the cache.
    "forceinline": True,
}


# For code that only other compiled code calls. Optimising each helper alone, and then again within
# each caller, would take half as long again.
INLINE_ONLY: dict[str, Any] = {"pipeline_class": InlineOnly, "no_cpython_wrapper": True}


def _cached(function: Any, **options: Any) -> Any:
    compiled = numba.njit(**OPTIONS | options)(function)
    use_cache(compiled, KernelCache(function, options))
    return compiled


class Kernel:
    """A compiled function.

    Called from Python, it releases the GIL and is cached on disk. Called from another kernel, it
    becomes part of that one.
    """

    def __init__(self, function: Any, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options

    @functools.cached_property
    def entry(self) -> Any:
        """The version that Python calls."""
        return _cached(self._function, nogil=True, **self._options)

    @functools.cached_property
    def _numba_type_(self) -> Any:
        self._inlined = numba.njit(**OPTIONS | INLINE_ONLY | self._options)(self._function)
        return numba.typeof(self._inlined)

    def __call__(self, *arguments: Any) -> Any:
        """Run it."""
        return self.entry(*arguments)


def allocating(function: Function) -> Function:
    """Compile a function that may allocate arrays."""
    return cast(Function, Kernel(function, _nrt=True))


def kernel(function: Function) -> Function:
    """Compile a function that allocates nothing, and so need not count references to its arrays.

    With small batches that counting would take most of each step.
    """
    return cast(Function, Kernel(function, _nrt=False))


def summing(function: Function) -> Function:
    """Compile a loop whose sums may be reordered into vector lanes, in an order that is fixed."""
    return cast(Function, Kernel(function, fastmath={"contract", "reassoc"}, _nrt=False))


def unfused(function: Function) -> Function:
    """Compile a function that rounds every product.

    In a·b + c·d a compiler may fuse one product in a vector loop and the other in its scalar tail.
    Where the loop is over runs, a run's bits would then depend on how many others there are.
    """
    return cast(Function, Kernel(function, fastmath=False, _nrt=False))


def by_address(function: Any, fused: bool) -> Any:
    """Compile a function that kernels call through a pointer."""
    options = {} if fused else {"fastmath": False}
    return _cached(function, _nrt=False, no_cpython_wrapper=True, **options)


@numba.extending.intrinsic
def widest_vectors(typing_context: Any) -> Any:
    """In a function that is not inlined, ask for the widest vectors in all of its loops."""
    return numba.void(), lambda context, builder, *_: prefer_widest_vectors(builder)


# Spare columns. Rows that lie a multiple of 4 KiB apart make loads wait on unrelated stores.
PADDING = 72


def aligned(rows: int, columns: int, dtype: type = np.float64) -> Any:
    """Allocate rows that begin on a cache line; vector stores that straddle two take twice as long.

    Only the first does, unless ``columns`` is a multiple of 8.
    """
    memory: Any = np.empty(rows * columns + 8, dtype)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + rows * columns].reshape(rows, columns)


def padded(rows: Any) -> Any:
    """Copy rows, with zeros after each so that the next begins on a cache line."""
    copy = aligned(len(rows), rows.shape[1] + -rows.shape[1] % 8)
    copy[:, : rows.shape[1]], copy[:, rows.shape[1] :] = rows, 0.0
    return copy
