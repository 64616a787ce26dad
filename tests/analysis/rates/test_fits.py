"""`fit_rate`: slopes, named laws, their windows, and pooling."""

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import dirconv_xr as dc
from dirconv_xr.analysis.rates.local_exponents import flattest_law

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}
TIME = np.geomspace(1, 1000, 121)


def table(log_gap, time=TIME):
    """Import curves, one per seed."""
    curves = xr.DataArray(np.atleast_2d(log_gap), dims=("seed", "time"), coords={"time": time})
    return dc.from_table(curves.to_dataframe("log_gap").reset_index())


def never(*args, **kwargs):
    raise AssertionError("something was computed")


@pytest.fixture(scope="module")
def long_flow():
    return dc.simulate(dc.Linear([1, 2, 3, 4, 5, 6]), dc.Flow(1e6), **PAPER).compute()


@pytest.fixture(scope="module")
def at_floor():
    method = dc.SGD(0.01, 64, 20_000)
    return dc.simulate(dc.Linear([1, 2, 4]), method, seed=range(6), **PAPER).compute()


@pytest.mark.slow
@given(st.floats(0.1, 3), st.floats(0.01, 10), st.floats(-5, 0))
def test_an_exact_stretched_law_is_recovered(exponent, rate, intercept):
    runs = table(intercept - rate * TIME**exponent).drop_vars("resolution")
    for fit in (dc.fit_rate(runs, "stretched"), dc.fit_rate(runs, exponent=exponent)):
        assert fit.exponent.item() == pytest.approx(exponent, rel=1e-6)
        assert fit.rate.item() == pytest.approx(rate, rel=1e-5)
        assert fit.intercept.item() == pytest.approx(intercept, abs=1e-5 * rate * 1000**exponent)
        assert "no other law was tried" in fit.fit_reason.item()
        assert 99 < fit.window_start.item() < 700 < fit.window_end.item() == 1000


def test_noisy_fits_are_those_of_curve_fit():
    def law(t, intercept, rate, exponent):
        return intercept - rate * t**exponent

    rng = np.random.default_rng(0)
    truths = np.column_stack([rng.uniform(-3, -2, 40), rng.uniform(1, 2, 40), rng.random(40) + 0.2])
    curves = law(TIME, *truths.T[..., None]) + 0.3 * rng.standard_normal((40, TIME.size))
    fits = dc.fit_rate(table(curves), "stretched", window=(1, 1000))
    found = np.column_stack([fits.intercept, fits.rate, fits.exponent])
    for curve, truth, ours in zip(curves, truths, found, strict=True):
        theirs = optimize.curve_fit(law, TIME, curve, truth, xtol=1e-13, ftol=1e-13)[0]
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "clock", "slope"),
    [
        ({"law": "power"}, np.log, "exponent"),
        ({"exponent": 0.5}, np.sqrt, "rate"),
    ],
)
def test_straight_laws_are_those_of_linregress(options, clock, slope):
    curve = -1 - np.log(TIME) + 0.1 * np.random.default_rng(1).standard_normal(TIME.size)
    fit = dc.fit_rate(table(curve), window=(2, 500), **options)
    inside = (TIME >= 2) & (TIME <= 500)
    line = stats.linregress(clock(TIME[inside]), curve[inside])
    assert fit[slope].item() == pytest.approx(-line.slope)
    assert fit.intercept.item() == pytest.approx(line.intercept)
    assert [fit.window_start.item(), fit.window_end.item()] == list(TIME[inside][[0, -1]])


def test_the_logarithmic_law_is_that_of_curve_fit():
    def law(t, intercept, exponent, rate):
        return intercept - exponent * np.log(np.log(rate * t))

    curve = law(TIME, -1, 2, 5) + 0.01 * np.random.default_rng(2).standard_normal(TIME.size)
    fit = dc.fit_rate(table(curve), "logarithmic", window=(1, 1000))
    theirs = optimize.curve_fit(law, TIME, curve, (-1, 2, 5), xtol=1e-13, ftol=1e-13)[0]
    np.testing.assert_allclose(
        [fit[n].item() for n in ("intercept", "exponent", "rate")], theirs, 1e-5
    )


@pytest.mark.parametrize("law", ["auto", "stretched"])
def test_long_flows_have_the_predicted_law(long_flow, law):
    fits, predicted = dc.fit_rate(long_flow, law, dim="seed"), dc.asymptote(long_flow)
    assert (fits.law == predicted.law).all()
    np.testing.assert_allclose(fits.exponent, 2 * fits.depth / (fits.depth + 2), atol=0.001)
    np.testing.assert_allclose(fits.rate, predicted.rate, rtol=0.02)
    assert (fits.fit_status == "identified").all()


@pytest.mark.slow
def test_figure_2_has_slopes_and_no_law(figure2):
    for fits in (dc.fit_rate(figure2.isel(seed=[0, 1])), dc.fit_rate(figure2, dim="seed")):
        assert (fits.law == "").all()
        assert fits.exponent.isnull().all()
        assert ((fits.slope > 3.5) & (fits.slope < 5.5)).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("curve", "options", "status", "reason"),
    [
        (-(TIME**0.5), {"window": (200, 1000)}, "ambiguous", "factor of 30"),
        (-(TIME**0.5), {"exponent": 0.5}, "identified", ""),
        (-(TIME**0.5), {"exponent": 0.6}, "rejected", "bends away"),
        (-np.log(TIME), {"law": "stretched"}, "rejected", "bends away"),
        (-np.log(TIME), {"law": "power"}, "identified", ""),
        (-(TIME**0.5), {"law": "power"}, "rejected", "bends away"),
        (-np.log(np.log(TIME + 1)), {"law": "power"}, "rejected", "bends away"),
        (np.log(0.01 + TIME**-2), {"law": "power"}, "rejected", "bends away"),
        (np.log(0.01 + 0.01 * TIME**-0.5), {"law": "logarithmic"}, "rejected", "bends away"),
        (np.log(TIME / 1e3), {"law": "power", "window": (1, 1000)}, "rejected", "does not fall"),
        (-np.log(TIME) + 0.3 * np.sin(3 * np.log(TIME)), {}, "rejected", "none of the laws"),
        (-0.1 * np.log(TIME) + 0.2 * np.sin(TIME**2), {}, "ambiguous", "power and logarithmic"),
        (-(TIME**0.5), {"window": (830, 1000)}, "no_fit", "five records"),
        (-1 + 0 * TIME, {}, "no_fit", "does not change"),
        (-10 / TIME, {}, "no_fit", "grows"),
    ],
)
def test_fit_status(curve, options, status, reason):
    fit = dc.fit_rate(table(curve).drop_vars("resolution"), dim="seed", **options)
    assert fit.fit_status.item() == status
    assert reason in fit.fit_reason.item()
    assert (fit.fit_reason.item() == "") == (status == "identified")
    assert np.isfinite(fit.slope.item())
    assert not np.isinf(fit.exponent.item())


@pytest.mark.slow
@pytest.mark.parametrize("law", ["auto", "stretched", "power"])
@pytest.mark.parametrize(
    ("values", "limit", "cause"),
    [
        (95 - 85 / TIME**0.5, 1, "100 for percent"),
        (np.where(TIME > 1, 95 - 85 / TIME**0.5, 0.1), 1, "100 for percent"),
        (TIME**-0.5 + (TIME / 300) ** 8, 0, "blows up"),
        (np.where(TIME < 200, TIME**-0.5, 1e6), 0, "blows up"),
        (np.where(TIME < 1000, TIME**-0.5, 1e30), 0, "blows up"),
    ],
)
def test_a_gap_that_does_not_converge_gets_its_cause(values, limit, cause, law):
    log = dc.from_table(pd.DataFrame({"step": TIME, "loss": values}))
    fit = dc.fit_rate(dc.gap_of(log, "loss", limit), law)
    assert fit.fit_status.item() == "no_fit"
    assert cause in fit.fit_reason.item()


def test_growth_is_fitted():
    flow = dc.simulate(dc.Linear(), dc.Flow(1e8), **PAPER)
    fit = dc.fit_rate(dc.gap_of(flow, "norm", limit=np.inf)).compute()
    assert (fit.law.item(), fit.gap_of.item()) == ("power", "1/norm")
    assert fit.exponent.item() == pytest.approx(1 / 3, abs=0.005)


def test_the_slope_and_its_limits_are_those_of_the_seeds():
    powers = np.random.default_rng(3).normal(0.7, 0.05, 8)
    runs = table(-powers[:, None] * np.log(TIME))
    each, pooled = dc.fit_rate(runs), dc.fit_rate(runs, "power", dim="seed", level=0.9)
    np.testing.assert_allclose(each.slope, powers)
    assert each.slope_low.isnull().all()
    limits = stats.ttest_1samp(powers, 0).confidence_interval(0.9)
    np.testing.assert_allclose([pooled.slope_low, pooled.slope_high], limits)
    np.testing.assert_allclose([pooled.low, pooled.high], limits)
    auto = dc.fit_rate(runs, dim="seed", level=0.9)
    assert auto.low < limits.low < limits.high < auto.high


def test_the_trend():
    curves = [-np.log(TIME), -(TIME**0.5), -2 * np.log(np.log(TIME + 2)), np.sin(TIME**2) - 1]
    assert dc.fit_rate(table(curves)).trend.values.tolist() == ["steady", "faster", "slower", ""]


def test_seeds_that_are_one_run_give_no_limits():
    runs = dc.population(dc.simulate(dc.Linear(), dc.SGD(0.1, 8, 100), seed=range(3), **PAPER))
    assert dc.fit_rate(runs, dim="seed").slope_low.isnull()


def test_seeds_are_pooled_over_the_times_that_all_span():
    curves = -np.log(TIME) - np.arange(4)[:, None]
    curves[0, 101:], curves[1, 1::2], curves[2, :10] = np.nan, np.nan, np.nan
    runs = table(np.zeros_like(curves)).drop_vars("resolution")
    fit = dc.fit_rate(runs.assign(log_gap=(("seed", "time"), curves)), dim="seed")
    assert (fit.law.item(), fit.window_end.item()) == ("power", TIME[100])
    assert [fit.exponent, fit.intercept] == pytest.approx([1, -1.5], abs=1e-4)


def test_seeds_with_clocks_of_their_own_are_pooled_in_flow_time():
    method = dc.GD(stats.uniform(0.05, 0.1), 2000)
    runs = dc.simulate(dc.Linear(2), method, seed=range(4), **PAPER)
    assert dc.fit_rate(runs, exponent=1, dim="seed").rate == pytest.approx(2 / np.pi, rel=0.03)


def test_a_diverged_seed_is_not_dropped():
    runs = table(np.tile(-np.log(TIME), (3, 1)))
    status = xr.DataArray(["ok", "ok", "diverged"], dims="seed")
    runs = runs.assign(
        status=status, log_gap=runs.log_gap.where((status == "ok") | (runs.time < 200))
    )
    assert "diverged" in dc.fit_rate(runs, dim="seed").fit_reason.item()
    assert "diverged" in dc.fit_rate(runs, dim="seed", window=(1, 500)).fit_reason.item()
    assert dc.fit_rate(runs, dim="seed", window=(1, 100)).law == "power"


def test_a_parameter_may_have_the_name_of_a_result():
    runs = table([-np.log(TIME)] * 2).rename(seed="slope").assign_coords(law="mine")
    assert {"slope_", "law_"} < set(dc.fit_rate(runs).coords)


def test_a_window_may_start_at_zero():
    time = np.arange(101.0)
    fit = dc.fit_rate(table(-2 * time**0.7, time), "stretched", window=(0, 100), dim="seed")
    assert (fit.rate.item(), fit.exponent.item()) == pytest.approx((2, 0.7))
    assert fit.fit_status.item() == "identified"


def test_a_named_stretched_law_ends_before_the_noise_floor(at_floor):
    runs = at_floor.sel(depth=2)
    for dim in (None, "seed"):
        fits = dc.fit_rate(runs, exponent=1, dim=dim)
        np.testing.assert_allclose(fits.rate.mean(), 2 / np.pi, rtol=0.03)
        flow = dc.population(runs.isel(seed=0)).log_gap
        height = (flow - dc.noise_floor(runs).log_gap).sel(time=fits.window_end.astype(int))
        assert ((np.log(3) < height) & (height < np.log(1000))).all()


@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_named_power_law_ends_before_a_floor_only_if_there_is_one(noise):
    time = np.geomspace(1, 1e5, 200)
    jitter = noise * np.random.default_rng(4).standard_normal((4, time.size))
    curves = np.log([time**-2 + 1e-6, time**-2 + 1e-8, time**-2, time**-0.3]) + jitter
    fits = dc.fit_rate(table(curves, time), "power")
    np.testing.assert_allclose(fits.exponent, [2, 2, 2, 0.3], atol=0.1)
    assert (fits.window_end < [1e3, 1e4, np.inf, np.inf]).all()
    assert (fits.window_end[2:] == 1e5).all()


def test_a_slow_law_is_not_taken_for_a_floor():
    time = np.geomspace(2, 1e100, 400)
    fit = dc.fit_rate(table(-np.log(np.log(time)), time), "logarithmic")
    assert fit.window_end.item() > 1e80


def test_two_neurons_are_fitted_each_before_its_floor():
    start, method = dc.Pair([0, 1], [0.3, -1]), dc.SGD(0.1, 64, 20_000)
    runs = dc.simulate(dc.TwoNeuron(), method, initialization=start, seed=range(4)).compute()
    fits = dc.fit_rate(runs, exponent=2 / 3)
    assert fits.rate.dims == ("seed", "neuron")
    flow = dc.population(runs.isel(seed=[0])).isel(seed=0, drop=True).compute()
    same = dc.fit_rate(flow, exponent=2 / 3, window=(100, int(fits.window_end.median()))).rate
    np.testing.assert_allclose(fits.rate.median("seed"), same, rtol=0.15)
    assert (dc.fit_rate(runs, exponent=2 / 3, window=(100, None)).rate < same / 2).all()


def test_the_window_ends_before_the_resolution():
    time = np.linspace(0, 40, 401)
    weights = np.column_stack([np.ones(401), 1 + np.exp(-time / 2)]).astype(np.float32)
    runs = dc.from_weights(weights, [1, 1], time=time)
    fit = dc.fit_rate(runs, exponent=1)
    assert 100 < runs.angle.sel(time=fit.window_end) / runs.resolution < 110
    assert fit.rate.item() == pytest.approx(1, rel=0.02)


def test_bad_values_affect_only_their_own_run():
    curves = np.tile(-(TIME**0.5) / 2, (5, 1))
    curves[1, 100], curves[2, 90:95], curves[3], curves[4] = -np.inf, np.nan, -np.inf, np.nan
    fits = dc.fit_rate(table(curves))
    np.testing.assert_allclose(fits.exponent, [0.5, 0.5, 0.5, np.nan, np.nan], atol=1e-3)
    assert list(fits.fit_status.values) == ["identified"] * 3 + ["no_fit"] * 2


def test_a_diverged_run_has_no_fit_and_never_arrives():
    method = dc.GD([0.1, 1e3], 2000)
    runs = dc.simulate(dc.Linear(4), method, **PAPER).compute()
    assert list(runs.status.values) == ["ok", "diverged"]
    fits = dc.fit_rate(runs)
    assert fits.fit_status.values[1] == "no_fit"
    assert fits.slope.values[0] == pytest.approx(dc.fit_rate(runs.isel(learning_rate=0)).slope)
    assert np.isinf(dc.hitting_time(runs, 1e-9).hit_time.values).tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    "analyse",
    [dc.fit_rate, dc.local_exponent, dc.noise_floor, lambda runs: dc.hitting_time(runs, 1e-5)],
)
def test_results_are_lazy_and_ignore_the_other_runs(at_floor, analyse):
    with dask.config.set(scheduler=never):
        lazy = analyse(at_floor.chunk(seed=4, depth=2, time=100))
    assert all(variable.chunks is not None for variable in lazy.data_vars.values())
    whole = analyse(at_floor)
    xr.testing.assert_allclose(lazy.compute(), whole)
    for chosen in ({"seed": 4, "depth": 2}, {"seed": [5, 1], "depth": [4, 1]}):
        xr.testing.assert_allclose(analyse(at_floor.sel(chosen)), whole.sel(chosen))


def test_pooled_fits_are_lazy(at_floor):
    with dask.config.set(scheduler=never):
        lazy = dc.fit_rate(at_floor.chunk(seed=4, depth=2, time=100), dim="seed")
    xr.testing.assert_allclose(lazy.compute(), dc.fit_rate(at_floor, dim="seed"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"law": "streched"}, "stretched"),
        ({"law": "power", "exponent": 1}, "exponent"),
        ({"exponent": -1}, "exponent"),
        ({"window": (5, 2)}, "window"),
        ({"window": (2000, 3000)}, "window"),
        ({"window": (np.nan, 30)}, "window"),
        ({"window": 5}, "window"),
        ({"dim": "time"}, "dim"),
        ({"level": 95}, "level"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dc.fit_rate(table(-TIME), **options)


def test_the_local_exponent_is_the_flows_own_slope(long_flow):
    runs = long_flow.sel(time=slice(20, None))
    u = (np.log(2 - np.exp(runs.log_gap)) - runs.log_gap) / 2
    exact = runs.time * runs.norm ** (1 - 2 / runs.depth) / (np.pi * u)
    found = dc.local_exponent(long_flow, "stretched").exponent
    late = {"time": slice(100, None)}
    np.testing.assert_allclose(found.sel(late), exact.transpose(*found.dims).sel(late), rtol=0.01)
    assert found.where(long_flow.angle > np.pi / 2).isnull().all()


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize(
    ("law", "curve"),
    [
        ("stretched", 1 - TIME**0.8),
        ("power", -0.8 * np.log(TIME)),
        ("logarithmic", -0.8 * np.log(np.log(5 * TIME))),
    ],
)
def test_only_the_true_laws_local_exponent_is_flat(law, curve, unit):
    runs = dc.gap_of(table(curve, unit * TIME).assign(x=lambda r: np.exp(r.log_gap)), "x")
    late = dc.local_exponent(runs).exponent.squeeze().isel(time=slice(-30, None))
    np.testing.assert_allclose(late.sel(law=law), 0.8, rtol=0.03)
    assert flattest_law(runs) == law
