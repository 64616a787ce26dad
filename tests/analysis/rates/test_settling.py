"""A settled fit is the limit, and any other says why it is not."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}
STEPS = np.arange(1, 5001)


def imported(gap, step=STEPS):
    gaps = xr.DataArray(np.atleast_2d(gap), dims=("seed", "step"), coords={"step": step})
    return dc.from_table(gaps.to_dataframe("gap").reset_index())


def unstated(runs):
    return dc.from_table(pd.DataFrame({n: runs[n].values for n in ("time", "log_gap", "norm")}))


def test_a_norm_that_has_yet_to_move_is_a_transient():
    runs = dc.simulate(dc.Linear(1), dc.Flow(1000), initialization=dc.Polar(0.01, 30)).compute()
    for fit in (dc.fit_rate(runs), dc.fit_rate(runs, exponent=1), dc.fit_rate(unstated(runs))):
        assert fit.exponent.item() == pytest.approx(1, abs=0.01)
        assert fit.fit_status == "drifting"
        assert "the norm has yet to grow" in fit.fit_reason.item()


def test_a_norm_that_has_truly_stopped_is_settled():
    starts = dc.Polar(0.01, [1, 30])
    runs = dc.simulate(dc.Linear(1), dc.Flow(1e4, weight_decay=0.01), initialization=starts)
    assert (dc.fit_rate(runs).fit_status == "settled").all()
    stopped = unstated(runs.isel(initialization=0).compute()).drop_vars("resolution")
    assert dc.fit_rate(stopped).fit_status == "settled"
    creeping = dc.simulate(dc.Linear(1), dc.Flow(1e4, 1e-7), initialization=dc.Polar(0.01, 300))
    assert "the norm has yet" in dc.fit_rate(creeping).fit_reason.values.item()


def test_whatever_is_settled_is_the_limit():
    starts = dc.Polar([0.01, 1, 3], [0.1, 1, 30, 100])
    for until in (10, 1e3, 1e6):
        runs = dc.simulate(dc.Linear([1, 2, 4]), dc.Flow(until), initialization=starts).compute()
        fits = dc.fit_rate(runs)
        error = abs(fits.exponent - 2 * runs.depth / (runs.depth + 2))
        assert error.where(fits.fit_status == "settled", 0).max() < 0.02
    assert (fits.fit_status == "settled").sum() >= 30


@pytest.mark.parametrize(
    "inputs",
    [dc.Anisotropic([[1, 0], [0, 1.000001]]), dc.FiniteSample(dc.Sphere(), 20_000)],
    ids=["anisotropic", "finite"],
)
def test_a_law_that_must_end_is_not_settled(inputs):
    options = {"initialization": dc.Polar(1.0), "target": [1, 1], "time": np.geomspace(0.5, 5, 21)}
    runs = dc.simulate(dc.Linear(2), dc.Flow(5), distribution=inputs, **options)
    assert (dc.fit_rate(runs, window=(0.5, 5)).fit_status == "drifting").all()


def test_an_infinite_density_is_never_settled():
    inputs = dc.Radial(stats.expon())
    runs = dc.simulate(dc.Linear(1), dc.Flow(1e6), distribution=inputs, **PAPER)
    assert "without being the limit" in dc.fit_rate(runs).fit_reason.values.item()


def test_fits_beyond_the_search_are_censored():
    runs = dc.simulate(dc.Linear(4), dc.SGD(0.05, 16, 1500), seed=range(16), **PAPER)
    fits = dc.fit_rate(runs).compute()
    beyond = fits.where(fits.exponent == np.inf, drop=True)
    assert beyond.sizes["seed"] == 15
    assert all("search's limit" in reason for reason in beyond.fit_reason.values)
    assert beyond.rate.isnull().all()
    mean = dc.interval(fits.exponent, statistic="mean")
    assert (np.isnan(mean.estimate), mean.n_censored) == (True, 15)


@pytest.mark.parametrize("noise", [0.01, 0.02, 0.05, 0.2])
def test_jitter_is_not_a_floor(noise):
    jitter = 1 + noise * np.random.default_rng(0).standard_normal((10, STEPS.size))
    fits = dc.fit_rate(imported(STEPS**-0.5 * jitter.clip(0.1) / 2), "power")
    np.testing.assert_allclose(fits.exponent, 0.5, atol=noise / 10)
    assert (fits.window_end == 5000).all()
    assert (fits.window_start == 500).all()
    assert noise > 0.02 or (fits.fit_status == "settled").all()


def test_jitter_that_goes_nowhere_is_a_floor():
    jitter = 1 + 0.05 * np.random.default_rng(0).standard_normal((10, STEPS.size))
    fits = dc.fit_rate(imported((0.01 + STEPS**-2.0) * jitter), "power")
    assert not (fits.fit_status == "settled").any()
    fits = dc.fit_rate(imported((1e-8 + np.exp(-STEPS / 50)) * jitter), exponent=1)
    np.testing.assert_allclose(fits.rate, 0.02, rtol=0.02)


def test_halves_that_agree_by_chance_are_not_settled():
    step = np.unique(np.geomspace(1, 1000, 100).astype(int))
    noise = 0.05 * np.random.default_rng(0).standard_normal((400, step.size))
    fits = dc.fit_rate(imported(np.exp(noise) / step / 2, step), "power", window=(100, 1000))
    assert abs(fits.exponent - 1).max() > 0.03
    assert not (fits.fit_status == "settled").any()


@given(st.floats(0.2, 1.2), st.sampled_from([0, 1e-3]), st.integers(0, 1000))
def test_auto_names_the_law_of_each_run(exponent, noise, seed):
    clocks = [10 * (STEPS / 5000) ** exponent, exponent * np.log(STEPS)]
    clocks.append(exponent * np.log(np.log(STEPS + 1e-9)).clip(0))
    jitter = noise * np.random.default_rng(seed).standard_normal((3, STEPS.size))
    fits = dc.fit_rate(imported(np.exp(jitter - clocks)), "auto")
    assert fits.law.values.tolist() == ["stretched", "power", "logarithmic"]
    np.testing.assert_allclose(fits.exponent, exponent, atol=0.005)


def test_a_selection_gives_the_same_fit_or_is_refused(figure2):
    whole = dc.fit_rate(figure2)
    xr.testing.assert_equal(dc.fit_rate(figure2.reset_coords()), whole)
    xr.testing.assert_equal(dc.fit_rate(figure2[["log_gap", "norm", "turning_time"]]), whole)
    for lost, runs in (("depth", figure2.sel(depth=1, drop=True)), ("norm", figure2[["log_gap"]])):
        with pytest.raises(ValueError, match=f"depends on {lost}.*give a window"):
            dc.fit_rate(runs)
        one = whole.isel(depth=0, seed=0)
        same = dc.fit_rate(runs, window=(one.window_start.item(), one.window_end.item()))
        assert same.exponent.values.flat[0] == pytest.approx(one.exponent.item())
    with pytest.raises(ValueError, match="resolution"):
        dc.fit_rate(imported(1 / STEPS)[["log_gap"]])


def test_halves_that_agree_around_a_trough_are_not_settled():
    """From a large norm the exponent falls from 1 to below 2/3, and then rises slowly."""
    time = np.geomspace(0.01, 1e6, 241)
    runs = dc.simulate(dc.Linear(), dc.Flow(1e6), initialization=dc.Polar(0.5, 12), time=time)
    runs = unstated(runs.compute())
    fits = xr.concat([dc.fit_rate(runs.isel(time=slice(n))) for n in range(100, 242, 3)], "end")
    assert any("just before the window" in reason for reason in fits.fit_reason.values)
    settled = fits.exponent.where(fits.fit_status == "settled", drop=True)
    assert 0 < abs(settled - 2 / 3).max() < 0.03
