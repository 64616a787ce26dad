"""Matrix products for kernels, written into ``out``.

Where one factor is a vector, a call of BLAS would cost more than its work, so loops do it.
"""

import numpy as np

from ...compiling.jit import allocating, kernel, summing
from ...values.rules import Array


@allocating
def _blas(left: Array, right: Array, out: Array) -> None:
    np.dot(left, right, out)


# These two take four rows at a time, so that the loop over a short row is set up less often.
@summing
def _dot_rows(rows: Array, vector: Array, out: Array) -> None:
    last = len(rows) - 1
    for i in range(0, len(rows), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        first = second = third = fourth = 0.0
        for axis in range(rows.shape[1]):
            weight = vector[0, axis]
            first += rows[i, axis] * weight
            second += rows[j, axis] * weight
            third += rows[k, axis] * weight
            fourth += rows[m, axis] * weight
        out[m, 0], out[k, 0], out[j, 0], out[i, 0] = fourth, third, second, first


@kernel
def _add_rows(factors: Array, rows: Array, out: Array) -> None:
    whole, weights = len(rows) - len(rows) % 4, factors.flat
    for axis in range(rows.shape[1]):
        out[0, axis] = 0.0
    for i in range(0, whole, 4):
        a, b, c, d = weights[i], weights[i + 1], weights[i + 2], weights[i + 3]
        for axis in range(rows.shape[1]):
            pair = a * rows[i, axis] + b * rows[i + 1, axis]
            out[0, axis] += pair + (c * rows[i + 2, axis] + d * rows[i + 3, axis])
    for i in range(whole, len(rows)):
        for axis in range(rows.shape[1]):
            out[0, axis] += weights[i] * rows[i, axis]


@kernel
def times_transpose(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right.T``."""
    if len(right) == 1:
        _dot_rows(left, right, out)
    else:
        _blas(left, right.T, out)


@kernel
def transpose_times(left: Array, right: Array, out: Array) -> None:
    """Write ``left.T @ right``."""
    if left.shape[1] == 1:
        _add_rows(left, right, out)
    else:
        _blas(left.T, right, out)


@kernel
def times(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right``."""
    if len(left) == 1:
        _add_rows(left, right, out)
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
