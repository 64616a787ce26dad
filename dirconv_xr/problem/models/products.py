"""Matrix products for kernels, written into ``out``.

Where one factor is a vector, a call of BLAS would cost more than its work, so `register_blocks`
does it.
"""

import numpy as np

from ...compiling.jit import allocating, kernel
from ...compiling.matrices import view
from ...compiling.register_blocks import row_times, row_times_transpose
from ...values.rules import Array

_SMALL_LAYER = 2**13


@allocating
def _blas(left: Array, right: Array, out: Array) -> None:
    np.dot(left, right, out)


@kernel
def times_transpose(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right.T``."""
    if len(right) == 1:
        row_times_transpose(right, left, view(out, 0, 1, len(left)), 0)
    else:
        _blas(left, right.T, out)


@kernel
def apply_layer(inputs: Array, weights: Array, out: Array, spare: Array) -> None:
    """Write ``inputs @ weights.T``. BLAS is quicker with small weights transposed, in ``spare``."""
    if len(weights) == 1 or weights.size > min(out.size, spare.size, _SMALL_LAYER):
        times_transpose(inputs, weights, out)
        return
    transposed = view(spare, 0, weights.shape[1], len(weights))
    for column in range(weights.shape[1]):
        for row in range(len(weights)):
            transposed[column, row] = weights[row, column]
    _blas(inputs, transposed, out)


@kernel
def transpose_times(left: Array, right: Array, out: Array) -> None:
    """Write ``left.T @ right``."""
    if left.shape[1] == 1:
        row_times(view(left, 0, 1, len(left)), right, out, 0)
    else:
        _blas(left.T, right, out)


@kernel
def times(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right``."""
    if len(left) == 1:
        row_times(left, right, out, 0)
    elif len(right) == 1:
        for row in range(len(left)):
            factor = left[row, 0]
            for column in range(right.shape[1]):
                out[row, column] = factor * right[0, column]
    else:
        _blas(left, right, out)


@kernel
def scale(factor: float, matrix: Array, out: Array) -> None:
    """Write ``factor * matrix``."""
    for row in range(len(matrix)):
        for column in range(matrix.shape[1]):
            out[row, column] = factor * matrix[row, column]


@kernel
def power(base: float, exponent: int) -> float:
    """Raise to a whole power, 0 or more, without a call."""
    result = 1.0
    while exponent > 0:
        if exponent & 1:
            result *= base
        base *= base
        exponent >>= 1
    return result
