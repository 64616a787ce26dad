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
    found = over_seeds([np.nan, *values], level=level)
    expected = stats.ttest_1samp(values, 0).confidence_interval(level)
    assert limits(found) == pytest.approx(tuple(expected), abs=1e-8)
    assert found.estimate.item() == pytest.approx(np.mean(values))
    assert (found.n_runs, found.n_censored) == (len(values), 0)
    assert "left out" in found.note.item()


@given(samples, levels, st.sampled_from([0.1, 0.25, 0.5, 0.9]))
def test_a_quantile_has_the_interval_of_order_statistics(values, level, quantile):
    found = over_seeds([*values, np.nan], level=level, quantile=quantile)
    low, high = stats.quantile_test(values, p=quantile).confidence_interval(level)
    assert limits(found) == (np.nan_to_num(low, nan=-np.inf), np.nan_to_num(high, nan=np.inf))
    assert found.estimate.item() == pytest.approx(np.quantile(values, quantile))
    assert ("too few" in found.note.item()) == np.isnan([low, high]).any()


def test_censored_runs_are_counted_and_never_dropped():
    values = [1, 2, 3, 4, 5, 6, np.inf, np.inf, np.inf]
    mean, median = over_seeds(values), over_seeds(values, quantile=0.5)
    assert np.isnan([mean.estimate, *limits(mean)]).all()
    assert "quantile" in mean.note.item()
    assert (median.estimate, *limits(median)) == (5, 2, np.inf)
    assert (median.n_runs, median.n_censored) == (9, 3)
    assert over_seeds(values, quantile=0.7).estimate == np.inf


@pytest.mark.parametrize("quantile", [None, 0.5])
def test_one_run_gives_no_interval_and_says_so(quantile):
    for values in (xr.DataArray(3.0), xr.DataArray([3.0, np.nan], dims="seed")):
        found = dc.interval(values, quantile=quantile)
        assert (found.estimate, found.n_runs) == (3, 1)
        assert np.isnan(limits(found)).all()
        assert "one run" in found.note.item()
    empty = over_seeds([np.nan, np.nan], quantile=quantile)
    assert empty.n_runs == 0
    assert np.isnan([empty.estimate, *limits(empty)]).all()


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
    found = dc.interval(first - second.isel(seed=slice(None, None, -1)))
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
    ],
)
def test_bad_arguments_are_refused(values, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dc.interval(values, **options)


def test_intervals_from_eight_seeds_cover_the_noise_free_fit():
    options = {"seed": range(8 * 1000), "time": np.arange(0, 301, 6), **PAPER}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.05, 256, 300), **options).compute()
    exact = dc.population(runs.isel(seed=[0]), "gd")
    # Some exponents are beneath the search, and have no mean. With 8 seeds a median covers 99.2%.
    for name, exponent, quantile, level in (
        ("exponent", None, 0.5, 0.992),
        ("rate", 0.5, None, 0.95),
    ):
        truth = dc.fit_rate(exact, exponent=exponent)[name].values[0]
        fitted = dc.fit_rate(runs, exponent=exponent)[name].values.reshape(1000, 8)
        found = dc.interval(xr.DataArray(fitted, dims=("experiment", "seed")), quantile=quantile)
        assert (found.n_runs == 8).all()
        assert abs(((found.low <= truth) & (truth <= found.high)).mean() - level) <= 0.02


def test_a_fixed_cell_minus_a_random_one_counts_every_seed():
    starts = {"fixed": [0.6, 0.8], "random": dc.NormalStart()}
    last = dc.simulate(dc.Linear(), dc.Flow(1), initialization=starts, seed=range(8)).angle[..., -1]
    difference = (last - last.sel(initialization="random", drop=True)).compute()
    found = dc.interval(difference).sel(initialization="fixed")
    assert found.n_runs == 8
    assert found.estimate == pytest.approx(difference.values[0].mean())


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
    assert limits(found) == pytest.approx(tuple(stats.binomtest(7, 8).proportion_ci()))
    assert found.note == "some runs diverged or have no value, and are left out"


def test_rounding_is_not_skew():
    assert "skewed" not in over_seeds([1.0] * 7 + [1 + 2e-16]).note.item()


def test_a_note_carries_every_warning_that_applies():
    assert over_seeds([10.1, 10.4, 9.7, 9.9, 10.2]).note == ""
    assert "tied" in over_seeds([900] * 8).note.item()
    assert "tied" in over_seeds([800, 900, 900, 900, 1000, 1000], quantile=0.5).note.item()
    # Whole steps may tie by chance.
    assert over_seeds([889, 890, 883, 887, 885, 891, 886, 886]).note == ""
    assert over_seeds([840, 852, 852, 871, 880, 903, 911, 935], quantile=0.5).note == ""
    skewed, missing, tied = over_seeds([0, 0, 0, 0, 90, np.nan]).note.item().split("; ")
    assert ("skewed" in skewed, "diverged" in missing, "tied" in tied) == (True, True, True)
    assert over_seeds([1, 2, 3, 4, 5, 6, 900], quantile=0.5).note == ""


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
    assert dc.interval(angle, dim="time").note.compute().str.contains("not independent").all()


@pytest.mark.parametrize("kind", ["mean", "median", "share"])
def test_simultaneous_limits_hold_over_all_cells_at_once(kind):
    noise = np.random.default_rng(0).standard_normal((1000, 4, 5, 30))
    values = xr.DataArray(noise, dims=("experiment", "depth", "time", "seed"))
    values, truth = (values > 0, 0.5) if kind == "share" else (values, 0)

    def coverage(**options):
        found = dc.interval(values, quantile=0.5 if kind == "median" else None, **options)
        return ((found.low <= truth) & (truth <= found.high)).all(["depth", "time"]).mean()

    assert coverage() < coverage(simultaneous="time") < 0.92
    assert 0.935 < coverage(simultaneous=["depth", "time"]) < 0.99


@pytest.mark.parametrize("name", ["seed", "tim", 3])
def test_simultaneous_names_other_dimensions(name):
    with pytest.raises(ValueError, match="choose from: time"):
        dc.interval(xr.DataArray(np.eye(2), dims=("time", "seed")), simultaneous=name)


def drawn_laws(rng):
    """Laws like those of exponents, norms, gaps, their logarithms, times and differences."""
    for _ in range(25):
        yield stats.norm(rng.uniform(0, 20))
        yield stats.t(rng.uniform(3, 10), rng.uniform(0, 2))
        yield stats.lognorm(np.exp(rng.uniform(np.log(0.02), np.log(2))))
        yield stats.gamma(np.exp(rng.uniform(np.log(0.5), np.log(50))))
        yield stats.loggamma(rng.uniform(0.5, 5), -rng.uniform(5, 20))
        yield stats.invgauss(np.exp(rng.uniform(np.log(0.01), 0)))


@pytest.mark.parametrize("seeds", [3, 8, 30])
def test_a_mean_without_a_warning_is_covered(seeds):
    rng = np.random.default_rng(0)
    laws = list(drawn_laws(rng))
    values = [law.rvs((400, seeds), random_state=rng) for law in laws]
    found = dc.interval(xr.DataArray(values, dims=("law", "experiment", "seed")))
    truth = xr.DataArray([law.mean() for law in laws], dims="law")
    missed, quiet = (truth < found.low) | (found.high < truth), found.note == ""
    worst, worst_quiet = (x.mean("experiment").max().item() for x in (missed, missed & quiet))
    coverage, warned = 1 - missed.where(quiet).mean().item(), 1 - quiet.mean().item()
    print(f"{seeds} seeds: {coverage=:.3f} {warned=:.3f} {worst_quiet=:.3f} {worst=:.3f}")
    assert coverage > 0.92
    assert warned < 0.4
    assert worst_quiet < 0.11 < 0.25 < worst
