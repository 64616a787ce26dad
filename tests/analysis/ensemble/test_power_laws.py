import numpy as np
import pytest
import xarray as xr
from scipy import stats

import dirconv_xr as dc

GRID = {"rate": [0.01, 0.03, 0.1, 0.3], "batch": [1, 4, 16]}


def power_law(noise=0.5, seeds=12, trials=()):
    """Return 3/(rate·√batch), with log-normal noise of which half is shared within a seed."""
    rng, shape = np.random.default_rng(0), (*trials, 4, 3, seeds)
    errors = rng.normal(size=shape) + rng.normal(size=(*trials, 1, 1, seeds))
    dims = [*["trial"] * len(trials), *GRID, "seed"]
    values = xr.DataArray(np.exp(noise * errors), GRID, dims)
    return 3 * values / values.rate / values.batch**0.5


@pytest.mark.parametrize("limit", [None, 50])
def test_an_exact_law_without_randomness_counts_each_cell_once(limit):
    found = dc.scaling(power_law(noise=0).assign_coords(random=False), list(GRID), limit)
    np.testing.assert_allclose([*found.exponent, found.prefactor], [-1, -0.5, 3])
    assert found.n_runs == 12
    assert found.low.isnull().all()
    assert not found.curved.any()
    assert "nothing depends on the seed" in found.note[0].item()


def test_curvature_is_found_where_it_is():
    values = power_law(noise=0.1)
    assert dc.scaling(values * (1 + 30 * values.rate), list(GRID)).curved.values.tolist() == [
        True,
        False,
    ]
    assert dc.scaling(values * values.rate ** np.log(values.batch), list(GRID)).curved.all()
    assert "not tested" in dc.scaling(values.isel(rate=[0, 1], batch=0), "rate").note.item()


def test_it_is_lazy_and_takes_a_limit_for_each_cell():
    values = power_law()
    limits = 1 / values.rate
    lazy = dc.scaling(values.chunk(batch=1, seed=5), "rate", limits.isel(rate=[3, 1, 0, 2]))
    assert lazy.exponent.chunks
    assert lazy.exponent.dims == ("batch", "parameter")
    scaled = dc.scaling(values * values.rate, "rate", 1)
    np.testing.assert_allclose(lazy.high, scaled.high - 1, rtol=1e-6)
    assert lazy.compute().note.dtype == scaled.note.dtype


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (np.log, "pass its exp"),
        (lambda v: v.where(v.rate == 0.1, np.inf), "too few runs"),
        (lambda v: v * np.nan, "too few runs"),
        (lambda v: v.isel(seed=0), "needs 3"),
    ],
)
def test_what_cannot_be_answered_has_a_note(change, words):
    found = dc.scaling(change(power_law() / 100), list(GRID), 1e3)
    assert found.low.isnull().all()
    assert words in found.note[0].item()


def test_mistakes_are_named():
    values = power_law().assign_coords(
        twice=("batch", [2, 8, 32]), decay=("batch", [0, 1, 2]), law=("batch", list("abc")), d=3
    )
    for against, words in [
        (["batch", "twice"], "vary together"),
        ("decay", "without 0"),
        ("law", "not numbers"),
        ("d", "just one value"),
        ("rates", "did you mean 'rate'"),
        ([], "empty"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            dc.scaling(values, against)


@pytest.mark.parametrize("statistic", ["median", "mean"])
def test_it_is_the_interval_of_the_seeds_own_slopes(statistic):
    values = power_law().isel(batch=0)
    own = xr.DataArray(np.polyfit(np.log(values.rate), np.log(values), 1)[0], dims="seed")
    found = dc.scaling(values, "rate", statistic=statistic).squeeze()
    expected = dc.interval(own, statistic=statistic)
    np.testing.assert_allclose(
        [found.low, found.exponent, found.high], [expected.low, expected.estimate, expected.high]
    )


def test_a_bend_among_the_censored_runs_is_outside_the_range_that_is_named():
    noise = np.exp(np.random.default_rng(0).normal(0, 0.02, (4, 8)))
    times = xr.DataArray(
        np.c_[[20000, 333, 100, 33]] * noise, {"rate": GRID["rate"]}, ["rate", "seed"]
    )
    found = dc.scaling(times.where(times < 1000, np.inf), "rate", 1000).squeeze()
    assert (found.range_start, found.range_end) == (0.03, 0.3)
    assert -1.05 < found.low < -1 < found.high < -0.95
    assert dc.table(found)["range"].item() == "0.03 to 0.3"


def test_a_few_censored_runs_widen_the_limits_and_leave_the_range():
    values = power_law(seeds=30).isel(batch=0)
    whole = dc.scaling(values, "rate").squeeze()
    found = dc.scaling(values, "rate", np.sort(values[0])[-6]).squeeze()
    assert found.range_start == 0.01
    assert -np.inf < found.low < whole.low < whole.high <= found.high < np.inf


def with_priors(rng, seeds, noise):
    rate, decay = stats.loguniform(0.01, 1).rvs((2, seeds), rng)
    values = 3 / rate * decay**0.5 * np.exp(noise * (1 + rate) * rng.laplace(size=seeds))
    return xr.DataArray(values, {"rate": ("seed", rate), "decay": ("seed", decay)}, "seed")


def test_against_priors_it_is_the_median_regression():
    regressor = pytest.importorskip("sklearn.linear_model").QuantileRegressor(alpha=0)
    values = with_priors(np.random.default_rng(0), 41, 0.5)
    expected = regressor.fit(np.log(np.c_[values.rate, values.decay]), np.log(values.values)).coef_
    np.testing.assert_allclose(dc.scaling(values, ["rate", "decay"]).exponent, expected, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("seeds", [4, 8, 30])
def test_the_exponents_in_two_priors_are_covered(seeds):
    rng = np.random.default_rng(seeds)
    fits = [dc.scaling(with_priors(rng, seeds, 0.3), ["rate", "decay"]) for _ in range(150)]
    low, high = (np.array([fit[name].values for fit in fits]) for name in ("low", "high"))
    assert ((low < [-1, 0.5]) & (high > [-1, 0.5])).mean() > 0.9
    assert np.median(high - low) < 30 / seeds


def test_a_prior_is_cut_to_the_draws_at_which_runs_arrive():
    values = with_priors(np.random.default_rng(0), 100, 0.05)
    found = dc.scaling(values / values.decay**0.5, "rate", censored_at=60).squeeze()
    assert 0.04 < found.range_start < 0.15
    assert found.exponent == pytest.approx(-1, abs=0.05)
    assert found.high - found.low < 0.2


def test_cells_with_seeds_of_their_own_are_regressed_across_seeds():
    values = power_law(noise=0.05, seeds=24).isel(batch=0)
    own = values.seed % 4 == xr.DataArray(range(4), dims="rate")
    found = dc.scaling(values.where(own).assign_coords(has_run=own), "rate").squeeze()
    assert -1.1 < found.low < -1 < found.high < -0.9
