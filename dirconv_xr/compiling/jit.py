"""How the kernels are compiled and cached."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np

from .kernel_cache import KernelCache
from .numba_internals import use_cache

Function = TypeVar("Function", bound=Callable[..., Any])

# NumPy's error model has no division checks, which would stop loops from vectorising.
OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
    # A call that is left goes to whichever copy of its function was loaded first. Copies may
    # round differently, so a process that compiles would differ from one that reads the cache.
    "forceinline": True,
}


def _cached(function: Function, **options: Any) -> Function:
    compiled = numba.njit(**OPTIONS | options)(function)
    use_cache(compiled, KernelCache(function, options))
    return compiled


def kernel(function: Function) -> Function:
    """Compile a function that releases the GIL and is cached on disk."""
    return _cached(function, nogil=True, _nrt=True)


def lean(function: Function) -> Function:
    """Compile a kernel that allocates nothing, and so need not count references to its arrays.

    With small batches that counting would take most of each step.
    """
    return _cached(function, nogil=True, _nrt=False)


def summing(function: Function) -> Function:
    """Compile a loop whose sums may be reordered into vector lanes, in an order that is fixed."""
    return _cached(function, fastmath={"contract", "reassoc"}, _nrt=False)


def inline(function: Function) -> Function:
    """Compile a helper for the loops of other kernels."""
    return _cached(function, _nrt=False)


def unfused(function: Function) -> Function:
    """Inline a helper that rounds every product.

    In a·b + c·d a compiler may fuse one product in a vector loop and the other in its scalar tail.
    Where the loop is over runs, a run's bits would then depend on how many others there are.
    """
    return _cached(function, fastmath=False, _nrt=False)


def pasted(function: Function) -> Function:
    """Paste a helper into its callers, so that lean kernels can take a view that it returns."""
    return _cached(function, inline="always")


# Spare columns. Rows that lie a multiple of 4 KiB apart make loads wait on unrelated stores.
PADDING = 72


def aligned(rows: int, columns: int, dtype: type = np.float64) -> Any:
    """Allocate rows that begin on a cache line; vector stores that straddle two take twice as long.

    Only the first does, unless ``columns`` is a multiple of 8.
    """
    memory: Any = np.empty(rows * columns + 8, dtype)
    first = -memory.ctypes.data % 64 // 8
    return memory[first : first + rows * columns].reshape(rows, columns)
