"""Intervals over seeds, against SciPy and against their own promise of coverage."""

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}
samples = st.lists(st.integers(-1000, 1000), min_size=2, max_size=40, unique=True)
levels = st.sampled_from([0.6, 0.9, 0.95, 0.99])


def over_seeds(values, **options):
    return dc.interval(xr.DataArray(np.array(values, float), dims="seed"), **options)


def limits(found):
    return found.low.item(), found.high.item()


@given(samples.filter(lambda values: set(values) != {0, 1}), levels)
def test_the_mean_has_students_interval(values, level):
    found = over_seeds(values, level=level, statistic="mean")
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert limits(found) == pytest.approx(tuple(expected), abs=1e-8)
    assert found.estimate.item() == pytest.approx(np.mean(values))
    assert (found.n_runs, found.n_censored) == (len(values), 0)


def test_a_cell_that_is_not_random_is_one_run():
    starts = {"fixed": [0, 1], "random": dc.NormalStart()}
    runs = dc.simulate(dc.Linear(), dc.Flow(1), initialization=starts, seed=range(5))
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        found = dc.interval(runs.angle)
    found = found.isel(time=-1).compute()
    assert found.n_runs.values.tolist() == [1, 5]
    assert found.low.isnull().values.tolist() == [True, False]
    assert found.estimate.attrs["units"] == "rad"


def test_differences_are_paired_by_seed():
    method = dc.SGD(0.01, 16, 100)
    runs = dc.simulate(dc.Linear([2, 3]), method, seed=range(8), time=[100], **PAPER)
    first, second = runs.angle.isel(time=0).compute()
    found = dc.interval(first - second.isel(seed=slice(None, None, -1)), statistic="mean")
    assert limits(found) == pytest.approx(stats.ttest_rel(first, second).confidence_interval())
    assert np.ptp(limits(found)) < np.ptp(stats.ttest_ind(first, second).confidence_interval()) / 3


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (xr.Dataset(), {}, "DataArray"),
        (xr.DataArray(["a"], dims="seed"), {}, "numbers"),
        (xr.DataArray([], dims="seed"), {}, "empty"),
        (xr.DataArray([1.0], dims="seed"), {"dim": "seeds"}, "seed"),
        (xr.DataArray([1.0], dims="seed"), {"level": 95}, "level"),
        (xr.DataArray([1.0], dims="seed"), {"quantile": 1}, "quantile"),
        (xr.DataArray([1.0], dims="seed"), {"statistic": "mode"}, "median"),
        (xr.DataArray([1.0], dims="seed"), {"statistic": "mean", "quantile": 0.5}, "not both"),
        (xr.DataArray([1.0], dims="seed"), {"censored_at": "late"}, "censored_at"),
    ],
)
def test_bad_arguments_are_refused(values, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dc.interval(values, **options)


def test_a_fixed_cell_minus_a_random_one_counts_every_seed():
    starts = {"fixed": [0.6, 0.8], "random": dc.NormalStart()}
    last = dc.simulate(dc.Linear(), dc.Flow(1), initialization=starts, seed=range(8)).angle[..., -1]
    difference = (last - last.sel(initialization="random", drop=True)).compute()
    found = dc.interval(difference).sel(initialization="fixed")
    assert found.n_runs == 8
    assert found.estimate == pytest.approx(np.median(difference.values[0]))


def test_a_repeated_seed_is_not_taken_for_another_run():
    angle = dc.simulate(dc.Linear(), dc.Flow(1), seed=[3, 4]).start_angle
    assert dc.interval(angle).n_runs == 2
    with pytest.raises(ValueError, match="seed 4 is repeated"):
        dc.interval(angle.isel(seed=[0, 1, 1]))


@given(st.lists(st.booleans(), min_size=2, max_size=40), levels)
def test_booleans_have_exact_limits(flags, level):
    found = dc.interval(xr.DataArray(flags, dims="seed"), level=level)
    expected = stats.binomtest(sum(flags), len(flags)).proportion_ci(level, "exact")
    assert limits(found) == pytest.approx(tuple(expected), abs=1e-9)
    assert (found.estimate, found.note) == (np.mean(flags), "")


def test_masked_booleans_keep_their_exact_limits():
    flags = xr.DataArray([True] * 7 + [False] * 2, dims="seed")
    found = dc.interval(flags.where(np.arange(9) < 8))
    if_false, if_true = (stats.binomtest(hits, 9).proportion_ci() for hits in (7, 8))
    assert limits(found) == pytest.approx((if_false.low, if_true.high))


def test_runs_along_another_dimension_are_not_taken_for_one():
    angle = dc.simulate(dc.Linear([1, 2]), dc.Flow(1), seed=range(4), time=[0, 0.5, 1]).angle
    for moved in (angle.rename(seed="run"), angle.stack(run=["depth", "seed"])):
        with pytest.raises(ValueError, match="dim='run'"):
            dc.interval(moved)
    assert (dc.interval(angle.rename(seed="run"), dim="run").n_runs == 4).all()
    fixed = dc.simulate(dc.Linear([1, 2]), dc.Flow(1), **PAPER).start_angle
    for single in (angle.isel(seed=0), angle.isel(seed=0, drop=True), fixed):
        assert (dc.interval(single).n_runs == 1).all()
    for single in (angle.isel(seed=0), fixed):
        assert (dc.interval(single.rename(depth="layers")).n_runs == 1).all()
    serial = dc.interval(angle, dim="time").compute()
    assert (serial.low.isnull() & serial.note.str.contains("not independent")).all()


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["mean", "median", "share"])
def test_simultaneous_limits_hold_over_all_cells_at_once(kind):
    noise = np.random.default_rng(0).standard_normal((1000, 4, 5, 30))
    values = xr.DataArray(noise, dims=("experiment", "depth", "time", "seed"))
    values, truth = (values > 0, 0.5) if kind == "share" else (values, 0)

    def coverage(**options):
        found = dc.interval(values, statistic=kind.replace("share", "median"), **options)
        return ((found.low <= truth) & (truth <= found.high)).all(["depth", "time"]).mean()

    assert coverage() < coverage(simultaneous="time") < 0.94
    assert 0.935 < coverage(simultaneous=["depth", "time"]) < 0.99


@pytest.mark.parametrize("name", ["seed", "tim", 3])
def test_simultaneous_names_other_dimensions(name):
    with pytest.raises(ValueError, match="choose from: time"):
        dc.interval(xr.DataArray(np.eye(2), dims=("time", "seed")), simultaneous=name)


@given(samples.filter(lambda values: len(values) > 2), levels, st.sampled_from([0.1, 0.25, 0.5]))
def test_a_limit_lies_between_the_exact_order_statistic_and_the_next(values, level, quantile):
    found, ordered = over_seeds(values, level=level, quantile=quantile), np.sort(values)
    assert found.estimate.item() == pytest.approx(np.quantile(values, quantile))
    low, high = stats.quantile_test(values, p=quantile).confidence_interval(level)
    if np.isfinite([low, high]).all():
        assert low <= found.low <= ordered[ordered > low][0]
        assert high >= found.high >= ordered[ordered < high][-1]


def test_the_interpolation_is_hettmansperger_and_sheathers():
    outer, inner = 1 - 2 * stats.binom.cdf([0, 1], 8, 0.5)
    excess = (outer - 0.95) / (outer - inner)
    weight = 7 * excess / (1 + 6 * excess)
    assert limits(over_seeds(range(2, 10))) == pytest.approx((2 + weight, 9 - weight))


@pytest.mark.parametrize("seeds", [3, 4, 5])
def test_limits_beyond_the_runs_are_exact_for_a_uniform_law(seeds):
    values = np.random.default_rng(seeds).uniform(-1, 1, (40_000, seeds))
    found = dc.interval(xr.DataArray(values, dims=["experiment", "seed"]))
    assert ((found.low < 0) & (found.high > 0)).mean() == pytest.approx(0.95, abs=0.005)


@pytest.mark.parametrize("seeds", range(6, 16))
def test_even_two_distant_modes_are_covered_nine_times_in_ten(seeds):
    rng = np.random.default_rng(seeds)
    values = rng.uniform(-1, 1, (5000, seeds))
    found = dc.interval(xr.DataArray(values + 1e6 * np.sign(values), dims=["experiment", "seed"]))
    assert ((found.low < -1e6) & (found.high > 1e6)).mean() > 0.9


@given(
    st.lists(st.tuples(st.integers(2, 99), st.sampled_from("kkkcm")), min_size=3, max_size=20),
    st.sampled_from([0.25, 0.5]),
)
def test_limits_hold_wherever_the_unknown_runs_lie(runs, quantile):
    values, fates = map(np.array, zip(*runs, strict=True))
    seen = np.select([fates == "c", fates == "m"], [np.inf, np.nan], values)
    ends = xr.DataArray(np.where(fates == "c", values - 1, 100), dims="seed")
    whole = over_seeds(values, quantile=quantile)
    found = over_seeds(seen, quantile=quantile, censored_at=ends)
    assert found.low <= whole.low + 1e-9
    assert found.high >= whole.high - 1e-9
    assert (found.n_censored, found.n_missing) == ((fates == "c").sum(), (fates == "m").sum())


def test_survivors_do_not_stand_for_runs_that_diverged():
    found = over_seeds([*np.linspace(0.9, 1.1, 6), *[np.nan] * 10])
    assert limits(found) == (-np.inf, np.inf)
    assert found.estimate.isnull()
    assert "no value" in found.note.item()


@pytest.mark.parametrize("unknown", [np.nan, np.inf])
def test_a_mean_needs_every_run(unknown):
    found = over_seeds([2, 3, 4, unknown], statistic="mean")
    assert np.isnan([found.estimate, *limits(found)]).all()
    assert "a mean needs" in found.note.item()


@pytest.mark.parametrize("values", [[3], [2, 4]])
def test_under_three_runs_give_no_limits(values):
    found = over_seeds(values)
    assert found.estimate == 3
    assert np.isnan(limits(found)).all()
    assert "needs 3" in found.note.item()


def test_a_seed_that_one_part_never_ran_is_not_missing():
    parts = {str(n): dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 5), seed=range(n)) for n in (3, 8)}
    final = dc.side_by_side(parts).log_gap.isel(time=-1).compute()
    found = dc.interval(final)
    assert (found.n_runs.values.tolist(), found.n_missing.sum()) == ([3, 8], 0)
    assert np.isfinite(found.low).all()
    assert dc.compare(*final).low == 0
