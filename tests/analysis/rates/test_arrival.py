"""First records and first passages, against closed forms and against every step."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import dirconv_xr as dc

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}


def test_times_follow_the_closed_form_and_are_censored():
    start = dc.Polar([1.0, 2.0, np.pi])
    runs = dc.simulate(dc.Linear(2), dc.Flow(20), initialization=start, time=[5, 15, 20])
    exact = np.pi * (np.arctanh(1 - np.array([0.1, 1e-3])) - np.arctanh(np.cos([[1.0], [2.0]])))
    found = dc.hitting_time(runs, [0.1, 1e-3]).compute()
    assert found.passage_time.dims == ("initialization", "gap")
    np.testing.assert_allclose(found.passage_time, [*exact, [np.inf] * 2])
    np.testing.assert_array_equal(found.hit_time, [[5, 15], [15, 15], [np.inf] * 2])
    np.testing.assert_array_equal(found.passage_low, [[0, 5], [5, 5], [20, 20]])
    xr.testing.assert_equal(found.sel(gap=0.1, drop=True), dc.hitting_time(runs, 0.1).compute())
    assert (dc.hitting_time(runs, 2).passage_time == 0).all()


@pytest.fixture(scope="module", params=[1, 2], ids=["linear", "two neurons"])
def every(request):
    """Runs with every step recorded."""
    model, start = [(dc.Linear(2), [0, 1]), (dc.TwoNeuron(), dc.Pair([0, 1], [0.3, -1]))][
        request.param - 1
    ]
    method = dc.SGD(dc.PiecewiseSchedule({0: 0.3, 150: 0.1}), 4, 400)
    runs = dc.simulate(model, method, initialization=start, seed=range(3), time=range(401))
    return runs[["log_gap", "best_log_gap", "start_angle"]].compute()


@pytest.mark.slow
@settings(max_examples=15)
@given(st.sets(st.integers(0, 399), max_size=6), st.floats(-12, -1))
def test_the_bracket_holds_the_passage_whatever_is_recorded(every, records, log_gap):
    truth = every.time.where(every.log_gap <= log_gap).min("time").fillna(np.inf)
    assert (dc.hitting_time(every, np.exp(log_gap)).passage_time == truth).all()
    found = dc.hitting_time(every.sel(time=[*sorted(records), 400]), np.exp(log_gap))
    for time in (truth, found.passage_time):
        assert ((found.passage_low <= time) & (time <= found.passage_high)).all()
    steps = found.passage_time
    flow_time = 0.3 * steps.clip(max=150) + 0.1 * (steps - 150).clip(0)
    np.testing.assert_allclose(found.passage_flow_time, flow_time)


def test_a_smooth_passage_is_not_rounded_to_a_record():
    time = dc.simulate(dc.Linear(), dc.GD(0.01, 30_000), **PAPER).time.sel(time=slice(1000)).values
    runs = dc.simulate(dc.Linear(), dc.SGD(0.01, 1000, 1000), seed=range(8), time=time, **PAPER)
    times = dc.hitting_time(runs, 1e-2).compute()
    found = dc.interval(times.passage_time, statistic="mean")
    assert [found.low, found.estimate, found.high] == pytest.approx([884.2, 886.8, 889.3], abs=1)
    assert (times.hit_time == 900).all()
    np.testing.assert_allclose(times.hit_flow_time, 9)


def test_a_dip_between_records_counts():
    options = {"distribution": dc.Gaussian(), "dimension": 4, "initialization": dc.Polar(1.5)}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 8, 20_000), seed=range(32), **options)
    times = dc.hitting_time(runs, 1e-5).compute()
    assert times.passage_time.median() == pytest.approx(581.5, rel=0.02)
    assert times.hit_time.median() > 1000
    assert (times.passage_note == "").all()


def test_a_passage_between_distant_records_is_called_a_guess():
    runs = dc.simulate(dc.Linear(), dc.GD(0.5, 300), initialization=dc.Polar(3, 0.3)).compute()
    assert (dc.hitting_time(runs, [2, 1.9, 0.1, 1e-6]).passage_note == "").all()
    found = dc.hitting_time(runs.sel(time=[0, 300]), [2, 0.1, 1e-300])
    assert ["far apart" in note for note in found.passage_note.values] == [False, True, False]


def test_runs_without_a_running_minimum_say_so():
    step = np.arange(0, 1000, 50)
    gaps = xr.DataArray([0.5 * np.exp(-0.01 * step)] * 2, dims=("seed", "step"))
    gaps[1, 3:5] = np.nan
    runs = dc.from_table(gaps.assign_coords(step=step).to_dataframe("gap").dropna().reset_index())
    found = dc.hitting_time(runs, 0.1)
    np.testing.assert_allclose(found.passage_time, 161, atol=0.1)
    assert found.passage_low.values.tolist() == [150, 100]
    assert all("only the records" in note for note in found.passage_note.values)


def test_a_gap_beneath_the_resolution_is_not_judged():
    runs = dc.from_table(pd.DataFrame({"step": [0, 1, 2], "cosine": [0, 0.5, 1.0]}))
    found = dc.hitting_time(runs, [1e-6, 1e-30])
    np.testing.assert_array_equal([found.hit_time, found.passage_time], [[2, np.nan]] * 2)
    assert "resolution" in found.passage_note.values[1]


@pytest.mark.parametrize("gap", [0, [0.1, 3], [0.1, 0.1], [], "small"])
def test_bad_gaps_are_refused(gap):
    with pytest.raises((ValueError, TypeError), match="gap"):
        dc.hitting_time(dc.simulate(dc.Linear(), dc.Flow(1), **PAPER), gap)


@pytest.fixture(scope="module")
def ragged():
    """Arrivals at 1 of 50/t, logged to step 20, and of 100/t and 1000/t, logged to step 200."""
    rows = [
        {"variant": name, "seed": seed, "step": step, "loss": (1 + seed / 100) * scale / step}
        for name, scale, end in [("fast", 50, 20), ("slow", 100, 200), ("slowest", 1000, 200)]
        for seed in range(8)
        for step in range(1, end + 1)
    ]
    runs = dc.from_table(pd.DataFrame(rows), dims=["variant", "seed"], missing="skip")
    return dc.hitting_time(dc.gap_of(runs, "loss"), 1)


@pytest.mark.parametrize("name", ["passage_time", "hit_time", "passage_flow_time"])
def test_each_run_is_censored_at_its_own_end(ragged, name):
    times = ragged[name]
    np.testing.assert_allclose(dc.interval(times).low, [20, 101, 200], atol=1)
    assert dc.compare(times[0], times[1]).probability.isnull()
    assert dc.compare(times[2], times[1]).low == pytest.approx(94, abs=1)
    for scaled in (times, np.log(times), times / 1000):
        assert dc.best(scaled, "variant").contender.values.tolist() == [True, True, False]


def test_an_end_is_not_read_in_other_units_than_its_own(ragged):
    assert (dc.interval(np.log(ragged.passage_time)).low < np.log([50, 105, 1000])).all()
    cost = xr.DataArray([1, 1, 0.01], dims="variant", name="cost")
    assert dc.best(ragged.passage_time * cost, "variant").contender.all()


def test_the_ends_of_simulated_runs_are_known_without_simulating(simulated):
    runs = dc.simulate(dc.Linear(), dc.SGD([0.001, 0.002], 4, 10), seed=range(3), **PAPER)
    times = dc.hitting_time(runs, 1e-9)
    np.testing.assert_allclose(times.watched_until_flow_time, [0.01, 0.02])
    assert times.watched_until == 10
    assert (times.passage_time[0] - times.passage_time[1]).chunks
    assert not simulated
