import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import dirconv_xr as dc

# The Ishigami function's variances: of x1, of x2, and of x1 with x3.
V1, V2, V13 = (1 + 0.1 * np.pi**4 / 5) ** 2 / 2, 49 / 8, 0.01 * np.pi**8 * (1 / 18 - 1 / 50)
ALONE = np.array([V1, V2, 0]) / (V1 + V2 + V13)
TOTAL = np.array([V1 + V13, V2, V13]) / (V1 + V2 + V13)


def ishigami(x1, x2, x3):
    return np.sin(x1) + 7 * np.sin(x2) ** 2 + 0.1 * x3**4 * np.sin(x1)


def grid(dim, size):
    return xr.DataArray(np.pi * ((2 * np.arange(size) + 1) / size - 1), dims=dim)


def draws(dim, size):
    return xr.DataArray(np.random.default_rng(size).uniform(-np.pi, np.pi, size), dims=dim)


def test_the_ishigami_indices_on_a_grid():
    found = dc.variance_shares(ishigami(grid("x1", 8), grid("x2", 8), grid("x3", 400)))
    assert found.factor.values.tolist() == ["x1", "x2", "x3"]
    np.testing.assert_allclose([found.share, found.total_share], [ALONE, TOTAL], atol=1e-4)


def test_the_ishigami_indices_with_two_inputs_drawn():
    values = ishigami(grid("x1", 6), draws("start_seed", 60), draws("seed", 70))
    found = dc.variance_shares(values)
    assert found.factor.values.tolist() == ["x1", "start_seed", "seed"]
    np.testing.assert_allclose(found.share, ALONE, atol=0.1)
    np.testing.assert_allclose(found.total_share, TOTAL, atol=0.1)


def test_noise_is_credited_to_no_factor():
    """The variance of the cells' means would give the factor a fifth."""
    noise = np.random.default_rng(0).normal(size=(100, 40, 5))
    found = dc.variance_shares(xr.DataArray(noise, dims=["trial", "x", "seed"]), "x")
    assert found.share.dims == ("trial", "factor")
    assert found.share.sel(factor="x").mean() < 0.04
    assert found.total_share.sel(factor="seed").mean() > 0.96


@pytest.mark.slow
@given(st.integers(0, 99), st.sampled_from([-1e-9, 3.0, 1e9]))
def test_shares_have_no_units(seed, scale):
    rng = np.random.default_rng(seed)
    values = xr.DataArray(rng.normal(size=(3, 5)) + rng.normal(size=(3, 1)), dims=["x", "seed"])
    found, other = dc.variance_shares(values), dc.variance_shares((scale * (values + 7)).T.chunk(1))
    np.testing.assert_allclose(found.share, other.share, atol=1e-7)


def test_missing_runs_take_their_seed_along_and_are_counted():
    values = grid("x", 3) * draws("seed", 9) + grid("x", 3)
    found = dc.variance_shares(values.where((values.x > 0) | (values.seed > 0)))
    np.testing.assert_allclose(found.share, dc.variance_shares(values[:, 1:]).share)
    assert (found.n_runs, found.n_missing) == (24, 3)
    flows = dc.variance_shares((grid("x", 3) + 0 * values).assign_coords(random=False))
    np.testing.assert_allclose(flows.share, [1, 0], atol=1e-12)
    assert flows.n_runs == 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda v: v.where(v.x > 0), "every seed"),
        (lambda v: v.where(v < 1, np.inf), "cap them"),
        (lambda v: 0 * v, "do not vary"),
        (lambda v: v[:, :1], "one seed"),
    ],
)
def test_what_cannot_be_answered_has_a_note(change, words):
    found = dc.variance_shares(change(grid("x", 3) + draws("seed", 9)))
    assert found.share.isnull().all()
    assert words in found.note[0].item()
