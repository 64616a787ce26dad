import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc


def seeds(values, labels=None):
    labels = range(len(values)) if labels is None else labels
    return xr.DataArray(np.array(values, float), {"seed": list(labels)})


def test_it_is_the_paired_t_interval_and_the_exact_binomial_one():
    a, b = np.random.default_rng(0).normal(size=(2, 12))
    found = dc.compare(seeds(a), seeds(b[::-1], range(11, -1, -1)), level=0.9, statistic="mean")
    np.testing.assert_allclose(
        [found.low, found.high], stats.ttest_rel(a, b).confidence_interval(0.9)
    )
    share = stats.binomtest(int((a < b).sum()), 12)
    np.testing.assert_allclose(
        [found.probability, found.probability_low, found.probability_high],
        [share.statistic, *share.proportion_ci(0.9)],
    )


# Cohen's sample sizes for 80% power in a two-sided one-sample t test at 5%.
@pytest.mark.parametrize(("effect", "needed"), [(0.2, 199), (0.5, 34), (0.8, 15), (0, np.inf)])
def test_seeds_needed_gives_the_power(effect, needed):
    differences = effect + np.array([-1.0, 0.0, 1.0])
    assert dc.compare(seeds(differences), seeds([0, 0, 0]), statistic="mean").seeds_needed == needed
    if effect:
        draws = np.random.default_rng(0).normal(effect, size=(4000, needed))
        assert (stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.05).mean() == pytest.approx(
            0.81, abs=0.03
        )


@given(
    st.lists(st.tuples(*[st.sampled_from([0, 1, 2.5, np.inf, np.nan])] * 2), min_size=1, max_size=9)
)
def test_swapping_the_sides_mirrors_the_answer(pairs):
    a, b = map(seeds, zip(*pairs, strict=True))
    one, other = dc.compare(a, b), dc.compare(b, a)
    np.testing.assert_allclose([one.low, one.seeds_needed], [-other.high, other.seeds_needed])
    assert not one.probability + other.probability > 1
    assert one.n_runs + one.n_missing == len(pairs)


def test_a_cell_without_randomness_counts_once_and_meets_every_seed(simulated):
    starts = {"given": [0.0, 1.0], "drawn": dc.NormalStart()}
    runs = dc.simulate(
        dc.Linear([1, 2]), dc.Flow(3), initialization=starts, seed=range(5), time=[3]
    )
    final = runs.log_gap.isel(time=-1)
    lazy = dc.compare(final.sel(depth=2), final.sel(depth=1))
    assert not simulated
    found, final = lazy.compute(), final.compute()
    assert "depth" not in found.coords
    assert found.n_runs.sel(initialization=list(starts)).values.tolist() == [1, 5]
    assert found.low.sel(initialization="given").isnull()
    given = final.sel(initialization="given", seed=[0])
    assert (dc.compare(final.sel(initialization="drawn"), given).n_runs == 5).all()


def test_mistakes_are_named():
    cells = xr.DataArray(np.ones((2, 3)), {"depth": [1, 2], "seed": [0, 1, 2]})
    with pytest.raises(ValueError, match=r"different labels along depth.*sel\(depth=1\)"):
        dc.compare(cells.sel(depth=[1]), cells.sel(depth=[2]))
    with pytest.raises(ValueError, match="seed 0 is repeated"):
        dc.compare(cells.sel(seed=[0, 0]), cells)
    with pytest.raises(TypeError, match="b must be a DataArray"):
        dc.compare(cells, cells.to_dataset(name="x"))


def test_rare_seeds_do_not_spoil_the_default():
    rng = np.random.default_rng(0)
    values = rng.normal(0, 0.1, (4000, 8)) + 5 * (rng.random((4000, 8)) < 0.03)
    a, truth = xr.DataArray(values, dims=["experiment", "seed"]), np.median(values)
    found = dc.compare(a, 0 * a)
    assert ((found.low < truth) & (truth < found.high)).mean() == pytest.approx(0.95, abs=0.012)


def test_a_censored_run_bounds_its_difference_on_one_side():
    found = dc.compare(seeds([np.inf] * 6), seeds([10, 20, 30, 40, 50, 60]), censored_at=100)
    assert (found.low, found.high) == pytest.approx((40, np.inf))
    assert (found.probability, found.n_censored) == (0, 6)


def test_the_probability_allows_for_either_order_of_an_undecided_pair():
    a, b = seeds([1, 2, np.inf, np.inf, np.nan, 3, 1]), seeds([2, np.inf, 4, np.inf, 1, 5])
    found = dc.compare(a, b)
    assert (found.n_runs, found.n_censored, found.n_missing) == (5, 3, 1)
    assert found.probability == 3 / 4
    assert found.probability_low == pytest.approx(stats.binomtest(3, 6).proportion_ci().low)
    assert found.probability_high == pytest.approx(stats.binomtest(5, 6).proportion_ci().high)
    apart = dc.compare(seeds([1, 2]), seeds([1, 2], [5, 6]))
    assert apart.probability.isnull()
    assert "no seed has" in apart.note.item()


def test_booleans_are_compared_by_their_shares():
    draws = xr.DataArray(np.random.default_rng(0).random((500, 40)), dims=["experiment", "seed"])
    found = dc.compare(draws < 0.6, draws < 0.3)
    assert found.difference.mean() == pytest.approx(0.3, abs=0.01)
    assert ((found.low < 0.3) & (found.high > 0.3)).mean() > 0.95
    assert (found.low > 0).mean() > 0.7
