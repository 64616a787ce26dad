"""Rate fits, their default windows, and local exponents."""

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, stats

import dirconv_xr as dc

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}
TIME = np.geomspace(1, 1000, 121)


def table(log_gap, time=TIME):
    """Import curves, one per seed."""
    curves = xr.DataArray(np.atleast_2d(log_gap), dims=("seed", "time"), coords={"time": time})
    return dc.from_table(curves.to_dataframe("log_gap").reset_index())


def unstated(runs):
    """Forget how runs were made, as if they had been imported."""
    frame = runs.log_gap.reset_coords(drop=True).assign_coords(time=runs.flow_time.values)
    return dc.from_table(frame.to_dataframe().reset_index())


def never(*args, **kwargs):
    raise AssertionError("something was computed")


@pytest.fixture(scope="module")
def long_flow():
    return dc.simulate(dc.Linear([1, 2, 3, 4, 5, 6]), dc.Flow(1e6), **PAPER).compute()


@pytest.fixture(scope="module")
def at_floor():
    method = dc.SGD(0.01, 64, 20_000)
    return dc.simulate(dc.Linear([1, 2, 4]), method, seed=range(6), **PAPER).compute()


@given(st.floats(0.1, 3), st.floats(0.01, 10), st.floats(-5, 0))
def test_an_exact_stretched_law_is_recovered(exponent, rate, intercept):
    runs = table(intercept - rate * TIME**exponent).drop_vars("resolution")
    for fit in (dc.fit_rate(runs), dc.fit_rate(runs, exponent=exponent)):
        assert fit.exponent.item() == pytest.approx(exponent, rel=1e-6)
        assert fit.rate.item() == pytest.approx(rate, rel=1e-5)
        assert fit.intercept.item() == pytest.approx(intercept, abs=1e-5 * rate * 1000**exponent)
        assert fit.fit_status.item() == "settled"
        assert (fit.window_start.item(), fit.window_end.item()) == pytest.approx((100, 1000))


def test_noisy_fits_are_those_of_curve_fit():
    def law(t, intercept, rate, exponent):
        return intercept - rate * t**exponent

    rng = np.random.default_rng(0)
    truths = np.column_stack([rng.uniform(-3, -2, 40), rng.uniform(1, 2, 40), rng.random(40) + 0.2])
    curves = law(TIME, *truths.T[..., None]) + 0.3 * rng.standard_normal((40, TIME.size))
    fits = dc.fit_rate(table(curves), window=(1, 1000))
    found = np.column_stack([fits.intercept, fits.rate, fits.exponent])
    for curve, truth, ours in zip(curves, truths, found, strict=True):
        theirs = optimize.curve_fit(law, TIME, curve, truth, xtol=1e-13, ftol=1e-13)[0]
        np.testing.assert_allclose(ours, theirs, rtol=1e-5)


@pytest.mark.parametrize(
    ("options", "clock", "slope"),
    [
        ({"law": "power"}, np.log, "exponent"),
        ({"law": "logarithmic"}, lambda t: np.log(np.log(t)), "exponent"),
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


def test_the_default_fit_finds_the_true_exponents(long_flow):
    fits, depth = dc.fit_rate(long_flow), long_flow.depth
    np.testing.assert_allclose(fits.exponent, 2 * depth / (depth + 2), atol=0.001)
    np.testing.assert_allclose(fits.rate, dc.asymptote(long_flow).rate, rtol=0.01)
    assert (fits.fit_status == "settled").all()


def test_a_short_horizon_is_drifting_and_starts_after_the_turn(figure2):
    for runs in (figure2, dc.population(figure2)):
        fits = dc.fit_rate(runs).compute()
        assert (fits.fit_status == "drifting").all()
        np.testing.assert_allclose(fits.window_start * 1e-3, 2 * runs.turning_time, atol=0.1)
        assert (fits.window_start * 1e-3 >= 2 * runs.turning_time).all()


@pytest.mark.parametrize(
    ("curve", "options", "status", "reason"),
    [
        (-(TIME**0.5), {"window": (200, 1000)}, "drifting", "under a decade"),
        (-(TIME**0.5) - 0.01 * TIME, {}, "drifting", "halves"),
        (-(TIME**0.5), {"exponent": 0.6}, "drifting", "halves"),
        (-np.log(TIME), {}, "drifting", "search's limit; law='power' suits better"),
        (-np.log(TIME), {"law": "power"}, "settled", ""),
        (-(TIME**0.5), {"law": "power"}, "drifting", "law='stretched' suits"),
        (-np.log(np.log(TIME + 1)), {"law": "power"}, "drifting", "law='logarithmic' suits"),
        (np.log(0.01 + TIME**-2), {"law": "power"}, "drifting", "plateau"),
        (np.log(0.01 + 0.01 * TIME**-0.5), {"law": "power"}, "drifting", "halves"),
        (np.log(TIME / 1e3), {"law": "power", "window": (1, 1000)}, "drifting", "does not fall"),
        (-(TIME**0.5), {"window": (830, 1000)}, "no_fit", "five records"),
        (-1 + 0 * TIME, {}, "no_fit", "does not change"),
        (-10 / TIME, {}, "no_fit", "five records"),
    ],
)
def test_fit_status(curve, options, status, reason):
    fit = dc.fit_rate(table(curve).drop_vars("resolution"), **options)
    assert fit.fit_status.item() == status
    assert np.isnan(fit.exponent.item()) == (status == "no_fit")
    assert reason in fit.fit_reason.item()
    assert (fit.fit_reason.item() == "") == (status == "settled")


def test_a_window_may_start_at_zero():
    time = np.arange(101.0)
    fit = dc.fit_rate(table(-2 * time**0.7, time), window=(0, 100))
    assert (fit.rate.item(), fit.exponent.item()) == pytest.approx((2, 0.7))
    assert fit.fit_status.item() == "settled"


def test_the_window_ends_before_the_predicted_floor(at_floor):
    fits = dc.fit_rate(at_floor)
    height = at_floor.log_gap - dc.noise_floor(at_floor).log_gap
    near = (height < np.log(100)) & (at_floor.time > fits.window_start)
    following = at_floor.time.where(at_floor.time > fits.window_end).min("time")
    np.testing.assert_array_equal(*xr.broadcast(at_floor.time.where(near).min("time"), following))
    rates = dc.fit_rate(at_floor.sel(depth=2), exponent=1).rate
    np.testing.assert_allclose(rates.mean(), 2 / np.pi, rtol=0.03)


@pytest.mark.parametrize(
    ("steps", "batch_size", "every_step"),
    [(2600, 64, False), (100_000, 16, False), (10_000, 64, True)],
)
def test_a_run_shows_its_own_floor(steps, batch_size, every_step):
    method, time = dc.SGD(0.01, batch_size, steps), np.arange(steps + 1) if every_step else None
    runs = dc.simulate(dc.Linear([1, 2]), method, seed=range(6), time=time, **PAPER).compute()
    end = (100 * dc.fit_rate(unstated(runs)).window_end).round().astype(int)
    flow = dc.population(runs.isel(seed=[0])).isel(seed=0, drop=True)
    height = (flow.log_gap - dc.noise_floor(runs).log_gap).sel(time=end)
    assert ((np.log(5) < height) & (height < np.log(1000))).all()


def test_two_neurons_are_fitted_each_before_its_floor():
    start, method = dc.Pair([0, 1], [0.3, -1]), dc.SGD(0.1, 64, 20_000)
    runs = dc.simulate(dc.TwoNeuron(), method, initialization=start, seed=range(4)).compute()
    fits = dc.fit_rate(runs, exponent=2 / 3)
    assert fits.rate.dims == ("seed", "neuron")
    flow = dc.population(runs.isel(seed=[0])).isel(seed=0, drop=True).compute()
    same = dc.fit_rate(flow, exponent=2 / 3, window=(100, int(fits.window_end.median()))).rate
    np.testing.assert_allclose(fits.rate.median("seed"), same, rtol=0.15)
    assert (dc.fit_rate(runs, exponent=2 / 3, window=(100, None)).rate < same / 2).all()


def test_anisotropic_sgd_is_fitted_before_its_floor():
    law, method = dc.Anisotropic([[1, 0], [0, 9]]), dc.SGD(0.1, 256, 100_000)
    options = {"target": [1, 1], "initialization": [0, 1], "seed": range(4)}
    runs = dc.simulate(dc.Linear(), method, distribution=law, **options).compute()
    fits = dc.fit_rate(runs, "power")
    flow = dc.population(runs.isel(seed=[0])).compute()
    for seed in runs.seed:
        fit = fits.sel(seed=seed)
        same = dc.fit_rate(flow, "power", window=(fit.window_start.item(), fit.window_end.item()))
        assert fit.exponent.item() == pytest.approx(same.exponent.item(), rel=0.1)
        assert 100 < fit.window_end < 20_000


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
    np.testing.assert_allclose(fits.exponent, [0.5, 0.5, 0.5, np.nan, np.nan])
    assert list(fits.fit_status.values) == ["settled"] * 3 + ["no_fit"] * 2


def test_a_diverged_run_has_no_fit_and_never_arrives():
    method = dc.GD([0.1, 1e3], 2000)
    runs = dc.simulate(dc.Linear(4), method, **PAPER).compute()
    assert list(runs.status.values) == ["ok", "diverged"]
    fits = dc.fit_rate(runs)
    assert fits.fit_status.values[1] == "no_fit"
    assert fits.exponent.values[0] == dc.fit_rate(runs.isel(learning_rate=0)).exponent.item()
    assert np.isinf(dc.hitting_time(runs, 1e-9).hit_time.values).tolist() == [False, True]


@pytest.mark.parametrize(
    "analyse",
    [dc.fit_rate, dc.local_exponent, dc.noise_floor, lambda runs: dc.hitting_time(runs, 1e-5)],
)
def test_results_are_lazy_and_ignore_the_other_runs(at_floor, analyse):
    with dask.config.set(scheduler=never):
        lazy = analyse(at_floor.chunk(seed=4, depth=2, time=100))
    assert all(variable.chunks is not None for variable in lazy.data_vars.values())
    whole = analyse(at_floor)
    xr.testing.assert_identical(lazy.compute(), whole)
    for chosen in ({"seed": 4, "depth": 2}, {"seed": [5, 1], "depth": [4, 1]}):
        xr.testing.assert_identical(analyse(at_floor.sel(chosen)), whole.sel(chosen))


def test_imported_fits_ignore_the_other_runs(at_floor):
    runs = unstated(at_floor)
    runs["log_gap"] = runs.log_gap.where((runs.seed != 2) | (runs.time < 60))
    alone = [dc.fit_rate(runs.sel(seed=[seed])) for seed in runs.seed.values]
    xr.testing.assert_equal(xr.concat(alone, "seed"), dc.fit_rate(runs))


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
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dc.fit_rate(table(-TIME), **options)


def test_the_local_exponent_is_the_flows_own_slope(long_flow):
    runs = long_flow.sel(time=slice(20, None))
    u = (np.log(2 - np.exp(runs.log_gap)) - runs.log_gap) / 2
    exact = runs.time * runs.norm ** (1 - 2 / runs.depth) / (np.pi * u)
    found = dc.local_exponent(long_flow).exponent
    late = {"time": slice(100, None)}
    np.testing.assert_allclose(found.sel(late), exact.transpose(*found.dims).sel(late), rtol=0.01)
    assert found.where(long_flow.angle > np.pi / 2).isnull().all()
