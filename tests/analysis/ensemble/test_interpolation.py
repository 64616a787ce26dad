import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc


def sweep(time):
    method = dc.SGD([0.1, 0.3], [2, 8], 100)
    return dc.simulate(dc.Linear(), method, seed=range(2), time=time)


def test_a_budget_of_samples_is_each_batch_sizes_own_step(simulated):
    runs = sweep(range(0, 101, 5))
    lazy = runs.dirconv.interpolate("samples", [400, 40, 44])
    assert not simulated
    found, runs = lazy.compute(), runs.compute()
    assert found.log_gap.dims == ("learning_rate", "batch_size", "seed", "samples")
    small, large = (found.log_gap.sel(batch_size=size) for size in (2, 8))
    np.testing.assert_array_equal(large.sel(samples=400), runs.log_gap.sel(batch_size=8, time=50))
    between = runs.log_gap.sel(batch_size=2).interp(time=22)
    np.testing.assert_allclose(small.sel(samples=44), between)
    assert small.sel(samples=400).isnull().all()
    assert found.flow_time.sel(learning_rate=0.3, batch_size=8, samples=400) == pytest.approx(15)
    xr.testing.assert_identical(found.status, runs.status)


def test_flow_time_reaches_the_last_record_despite_rounding():
    runs = dc.simulate(dc.Linear(), dc.GD([0.3, 0.9], 3), initialization=[0, 1]).compute()
    assert runs.flow_time[0, -1] < 0.9
    found = dc.interpolate(runs, "flow_time", 0.9)
    np.testing.assert_allclose(found.time, [3, 1])
    np.testing.assert_allclose(found.angle, [runs.angle[0, 3], runs.angle[1, 1]])


def test_on_the_own_clock_the_result_is_runs_and_holes_are_bridged():
    runs = sweep(range(101)).compute()
    holed = runs.assign(log_gap=runs.log_gap.where((runs.time % 2 == 0) & (runs.time <= 90)))
    found = dc.interpolate(holed, "time", [10, 11, 90, 91])
    expected = runs.log_gap.sel(time=[10, 12]).mean("time")
    np.testing.assert_allclose(found.log_gap.sel(time=11), expected)
    assert found.log_gap.notnull().all(["learning_rate", "batch_size", "seed"]).values.tolist() == [
        1,
        1,
        1,
        0,
    ]
    assert (dc.hitting_time(found, 2).hit_time == 10).all()


def test_mistakes_are_named():
    flow = dc.simulate(dc.Linear(), dc.Flow(1))
    for clock, at, words in [
        ("samples", [1], "batch_size"),
        ("steps", 1, "choose from"),
        ("time", [1, 1], "repeats"),
    ]:
        with pytest.raises(ValueError, match=words):
            dc.interpolate(flow, clock, at)
