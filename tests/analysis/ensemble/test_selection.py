import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

import dirconv_xr as dc


def labelled(values):
    return xr.DataArray(
        np.array(values, float), dims=[*["trial"] * (np.ndim(values) - 2), "rate", "seed"]
    )


def test_a_label_stays_unless_another_beats_it_in_a_corrected_paired_test():
    rng = np.random.default_rng(0)
    values = (
        rng.normal(size=(30, 4, 8)) + 5 * rng.normal(size=(30, 1, 8)) + np.arange(4)[:, None] / 2
    )
    found = dc.best(labelled(values).chunk(trial=10, seed=3), "rate", 0.9, statistic="mean")
    assert found.contender.chunks
    p = stats.ttest_rel(values[:, :, None], values[:, None], axis=-1, alternative="less").pvalue
    np.testing.assert_array_equal(found.contender, ~(p < 0.1 / 3).any(axis=1))
    np.testing.assert_array_equal(found.is_best.values.argmax(1), values.mean(-1).argmin(1))
    highest = dc.best(labelled(-values), "rate", 0.9, maximize=True, statistic="mean")
    np.testing.assert_array_equal(highest.contender, found.contender)


def test_labels_that_are_equally_good_are_each_kept():
    values = np.random.default_rng(1).normal(size=(3000, 10, 8))
    assert 0.95 < dc.best(labelled(values), "rate").contender.mean() < 0.99


@pytest.mark.parametrize("sign", [1, -1])
def test_one_run_at_minus_infinity_does_not_make_its_label_best(sign):
    def winner(*rows):
        return dc.best(sign * labelled(rows), "rate", maximize=sign < 0).is_best.values.tolist()

    steady = [1.0, 1.2, 1.1, 1.3]
    assert winner([-np.inf, 5, 6, 7], steady) == [False, True]
    assert winner(steady, [-np.inf, -np.inf, -np.inf, 1.4]) == [False, True]
    assert winner([1.0] * 4, [-np.inf] * 4) == [False, True]


@pytest.mark.parametrize("random", [True, False])
def test_no_label_is_best_if_no_run_arrives(random):
    found = dc.best(labelled(np.full((2, 8), np.inf)).assign_coords(random=random), "rate")
    assert found.contender.all()
    assert not found.is_best.any()
    assert "no label is best" in found.note[0].item()


def test_flows_are_compared_exactly_and_one_random_run_is_not():
    values = labelled([[2.0] * 3, [1.0] * 3])
    exact = dc.best(values.assign_coords(random=False), "rate")
    assert exact.contender.values.tolist() == [False, True]
    assert (exact.n_runs == 1).all()
    single = dc.best(values.isel(seed=0), "rate")
    assert single.contender.all()
    assert "needs 3" in single.note[0].item()


@given(arrays(float, (3, 7), elements=st.sampled_from([0, 1, 2.5, np.inf, -np.inf, np.nan])))
def test_one_contender_is_best_if_anything_has_a_value(values):
    found = dc.best(labelled(values), "rate")
    assert found.is_best.sum() == (values < np.inf).any()
    assert found.contender[found.is_best].all()


@pytest.mark.parametrize(("dim", "words"), [("seed", "paired"), ("rates", "did you mean 'rate'")])
def test_the_dimension_is_checked(dim, words):
    with pytest.raises(ValueError, match=words):
        dc.best(labelled([[1, 2], [3, 4]]), dim)


@pytest.mark.parametrize(("lost", "in_the_race"), [(np.nan, True), (np.inf, False)])
def test_a_label_does_not_win_on_its_survivors(lost, in_the_race):
    steady = 5 + np.arange(10) / 10
    lucky = np.where(np.arange(10) < 4, steady - 4, lost)
    found = dc.best(labelled([lucky, steady, np.full(10, lost)]), "rate")
    assert found.is_best.values.tolist() == [False, True, False]
    assert found.contender.values.tolist() == [True, True, in_the_race]
    assert (found.n_missing + found.n_censored).values.tolist() == [6, 0, 10]


def test_three_seeds_can_rule_a_label_out():
    found = dc.best(labelled([[1, 1.2, 1.1], [5, 5.1, 5.3], [1.1, 1.1, 1.3]]), "rate")
    assert found.contender.values.tolist() == [True, False, True]


def test_the_best_of_booleans_has_the_greatest_share():
    draws = np.random.default_rng(0).random(100)
    found = dc.best(labelled([draws < 0.1, draws < 0.4]).astype(bool), "rate", maximize=True)
    assert found.contender.values.tolist() == [False, True]
