"""Assigning to one of `Matrices` does in a kernel what it does in NumPy."""

import numba
import numpy as np
import pytest

from dirconv_xr.compiling.matrices import Matrices

pytestmark = pytest.mark.slow


def test_an_assignment_broadcasts_may_overlap_and_refuses_another_shape():
    def assign(matrices, row):
        matrices[0] = matrices[0].T
        matrices[1] = row
        matrices[2] = 7

    def matrices():
        return Matrices(np.arange(12.0), np.array([[0, 2, 2], [4, 2, 3], [10, 1, 2]]))

    compiled, found, expected = numba.njit(assign), matrices(), matrices()
    compiled(found, -np.arange(3.0))
    assign(expected, -np.arange(3.0))
    assert found.flat.tolist() == expected.flat.tolist() == [0, 2, 1, 3, 0, -1, -2, 0, -1, -2, 7, 7]
    with pytest.raises(ValueError, match="broadcast"):
        compiled(found, np.ones(2))
