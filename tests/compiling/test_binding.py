"""Methods that kernels call by address."""

import gc
from typing import Any, NamedTuple

import numba
import numpy as np
import pytest

from dirconv_xr.compiling.binding import VECTOR, Bound

SIGNATURE = numba.float64(VECTOR)


class Dot(NamedTuple):
    negated: bool
    weights: Any

    def apply(self, x):
        if x.size != self.weights.size:
            raise ValueError("the sizes differ")
        total = 0.0
        for i in range(x.size):
            total += self.weights[i] * x[i]
        return -total if self.negated else total


class Twice(NamedTuple):
    inner: Bound

    def apply(self, x):
        return 2 * self.inner(x)


@numba.njit
def call(method, x):
    return method(x)


@pytest.mark.slow
def test_one_kernel_calls_the_methods_of_any_records_and_these_keep_their_arrays():
    methods = [Bound(Dot(i == 1, np.full(50_000, i + 1.0)).apply, SIGNATURE) for i in range(2)]
    methods.append(Bound(Twice(methods.pop(0)).apply, SIGNATURE))
    gc.collect()
    ones = [np.ones(50_000) for _ in range(4)]  # These would take the place of freed arrays.
    ones[1][:] = 7
    assert [call(method, ones[0]) for method in methods] == [-100_000, 100_000]
    assert len(call.signatures) == 1


def test_errors_come_through():
    method = Bound(Dot(False, np.ones(3)).apply, SIGNATURE)
    with pytest.raises(ValueError, match="the sizes differ"):
        call(method, np.ones(2))
    with pytest.raises(numba.TypingError):
        call(method, np.ones(6)[::2])
