import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dirconv_xr.compiling.jit import padded
from dirconv_xr.compiling.register_blocks import (
    PackedProduct,
    rows_times,
    rows_times_transpose,
)

SHAPES = st.tuples(st.integers(1, 9), st.integers(1, 70), st.integers(1, 70))


def written(product, left, right, columns):
    """Multiply into the middle of a longer array, whose ends must stay as they are."""
    memory = np.full(len(left) * columns + 128, np.nan)
    out = memory[64:-64].reshape(len(left), columns)
    product(left, right, out)
    assert np.isnan(memory[:64]).all()
    assert np.isnan(memory[-64:]).all()
    return out


@given(SHAPES)
def test_products_match_numpy_and_no_row_depends_on_the_others(shape):
    rng = np.random.default_rng(shape)
    left, right = rng.standard_normal(shape[:2]), rng.standard_normal(shape[1:])
    for product, factor in ((rows_times, right), (rows_times_transpose, right.T.copy())):
        out = written(product, left, factor, shape[2])
        np.testing.assert_allclose(out, left @ right, atol=1e-12)
        for row in range(len(left)):
            alone = written(product, left[row : row + 1], factor, shape[2])
            np.testing.assert_array_equal(alone[0], out[row])


@given(SHAPES)
def test_padding_with_zeros_changes_no_product(shape):
    rng = np.random.default_rng(shape)
    left, right = rng.standard_normal(shape[:2]), rng.standard_normal((shape[2], shape[1]))
    plain = written(rows_times_transpose, left, right, shape[2])
    for factor in (right, padded(right)):
        np.testing.assert_array_equal(
            written(rows_times_transpose, padded(left), factor, shape[2]), plain
        )


call = numba.njit(lambda method: method())


def packed_times(left, right, out):
    call(PackedProduct.of(left, right, out).bind())


@given(SHAPES, st.integers(0, 140))
def test_a_packed_matrix_skips_only_zeros(shape, diagonal):
    rng = np.random.default_rng(shape)
    left, right = rng.standard_normal(shape[:2]), rng.standard_normal(shape[1:])
    right[(np.indices(right.shape).sum(axis=0) > diagonal) | (rng.random(right.shape) < 0.3)] = 0.0
    expected = padded(left @ right)
    out = written(packed_times, left, right, expected.shape[1])
    np.testing.assert_allclose(out, expected, atol=1e-12)
    for row in range(len(left)):
        alone = written(packed_times, left[row : row + 1], right, expected.shape[1])
        np.testing.assert_array_equal(alone[0], out[row])
