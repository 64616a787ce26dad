"""The Dataset that `simulate` builds, its laziness, and what its numbers may not depend on."""

import math
import threading
import time
from concurrent.futures import CancelledError

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.engines.interrupt import interrupt

GRID = {
    "distribution": [dc.Sphere(), dc.StudentT(5), dc.FiniteSample(dc.Gaussian(), 20)],
    "initialization": {"paper": [0.6, -0.8], "random": dc.NormalStart()},
    "dimension": [2, 5],
    "seed": [3, 2**62, 7],
    "time": [0, 7, 40],
}


def sweep(depth=(1, 3), learning_rate=(0.1, 0.05), **changes):
    return dc.simulate(dc.Linear(depth), dc.SGD(learning_rate, 33, 40), **GRID | changes)


@pytest.fixture(scope="module")
def everything():
    return sweep().compute()


def test_a_sequence_is_a_dimension_and_a_single_value_a_scalar():
    runs = dc.simulate(dc.Linear([2]), dc.SGD(0.1, [8], 10), initialization=[1, 2], seed=4)
    assert runs.angle.dims == ("depth", "batch_size", "time")
    scalars = {name: runs[name].item() for name in ("distribution", "initialization", "seed")}
    assert scalars == {"distribution": "sphere", "initialization": "start", "seed": 4}
    assert runs.weight.dims[-1] == "coordinate"


def test_what_does_not_apply_is_absent():
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(1), initialization=dc.Pair([1, 1, 0], [1, -1, 0]))
    assert runs.angle.dims == ("neuron", "time")
    assert runs.neuron.values.tolist() == [1, 2]
    assert not {"depth", "seed", "batch_size", "learning_rate", "weight"} & set(runs.variables)


def test_every_variable_is_described_and_has_a_plain_type(everything):
    for name, variable in everything.variables.items():
        assert {"long_name", "units"} <= set(variable.attrs), name
        assert variable.dtype.kind in "bifU", name
        assert not hasattr(xr.Dataset, name)


def test_learning_rates_have_float_labels_only_if_all_are_constant():
    def labels(rates):
        return dc.simulate(dc.Linear(), dc.GD(rates, 5)).learning_rate.values.tolist()

    assert labels([0.1, 1]) == [0.1, 1.0]
    assert labels([0.1, dc.PowerSchedule(1, -1)]) == ["0.1", "power_schedule(initial=1, power=-1)"]
    assert labels({"slow": 0.1}) == ["slow"]


def test_a_polar_grid_unstacks_by_its_numeric_coordinates():
    grid = dc.Polar([-1.0, 0.5, math.pi], [1, 3])
    runs = dc.simulate(dc.Linear(), dc.Flow(1), initialization=grid, target=[0, 2], time=[0])
    table = runs.set_index(initialization=["polar_angle", "polar_norm"]).unstack().compute()
    first = table.weight.sel(polar_angle=0.5, polar_norm=3, time=0)
    np.testing.assert_allclose(first, [-3 * math.sin(0.5), 3 * math.cos(0.5)])
    assert (table.start_angle.sel(polar_angle=math.pi) == math.pi).all()
    assert (dc.population(table).angle == table.angle).all()


def test_random_starts_follow_their_laws():
    starts = {"normal": dc.NormalStart(2), "polar": dc.Polar(stats.uniform(0, 1), stats.expon())}
    method = dc.GD(0.1, 1)
    runs = dc.simulate(dc.Linear(), method, initialization=starts, dimension=5, seed=range(400))
    normal, polar = (runs[["start_angle", "start_norm"]].sel(initialization=k) for k in starts)
    normal, polar = dask.compute(normal, polar)
    pairs = [
        (normal.start_norm, stats.chi(5, scale=2), stats.chi(4, scale=2)),
        (np.cos(normal.start_angle) ** 2, stats.beta(0.5, 2), stats.beta(0.5, 0.5)),
        (polar.start_angle, stats.uniform(0, 1), stats.uniform(0, 1.2)),
        (polar.start_norm, stats.expon(), stats.expon(scale=1.5)),
    ]
    for values, right, wrong in pairs:
        assert (
            stats.kstest(values, right.cdf).pvalue > 0.01 > stats.kstest(values, wrong.cdf).pvalue
        )


def test_random_marks_the_cells_that_depend_on_the_seed():
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 40), **GRID).compute()
    varies = (runs.angle != runs.angle.isel(seed=0)).any(["seed", "time", "dimension"])
    assert (varies == runs.random).all()
    assert 0 < runs.random.sum() < runs.random.size


def test_the_default_times_are_fixed():
    steps = dc.simulate(dc.Linear(), dc.GD(0.1, 30_000)).time.values
    assert (steps.size, steps.sum(), steps.dtype) == (438, 4_696_541, np.int64)
    assert {0, 1, 2, 5000, 18_000, 30_000} <= set(steps)
    times = dc.simulate(dc.Linear(), dc.Flow(1e6)).time.values
    assert (times.size, times[0], times[1], times[-1]) == (497, 0, 0.01, 1e6)
    assert np.diff(times).max() <= 1e6 / 299
    assert (times[2:] / times[1:-1]).max() < 1.11


def test_building_computes_nothing(tmp_path):
    def refuse(*arguments, **keywords):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        runs = sweep(store=tmp_path)
        assert all(variable.chunks is not None for variable in runs.data_vars.values())
        assert dc.population(runs).angle.shape == runs.angle.shape


def test_selecting_runs_only_the_blocks_selected(simulated):
    runs = sweep(chunks={"seed": 1, "depth": 1, "learning_rate": -1, "initialization": -1})
    runs.sel(seed=7, depth=3, dimension=5, distribution="sphere").compute()
    assert {(seed, setting.depth, setting.dimension) for setting, seed in simulated} == {(7, 3, 5)}
    assert len(simulated) == 4


def test_default_chunks_feed_every_core_and_bound_memory():
    with dask.config.set(num_workers=16):
        few = dc.simulate(dc.Linear([1, 4]), dc.SGD(1e-3, 1000, 30_000), seed=range(8))
        assert few.angle.data.npartitions == 16
    with dask.config.set(num_workers=2):
        shared = dc.simulate(dc.Linear([1, 4]), dc.SGD(1e-3, 1000, 30_000), seed=range(8))
        assert shared.chunks["depth"] == (2,)
        many = dc.simulate(dc.Linear([1, 4]), dc.GD(0.1, 1000), seed=range(500_000))
    assert many.nbytes / many.angle.data.npartitions < 16e6


@pytest.mark.slow
@settings(max_examples=8)
@given(st.fixed_dictionaries({d: st.integers(1, 3) for d in ("seed", "depth", "distribution")}))
def test_no_number_depends_on_the_chunks(everything, chunks):
    xr.testing.assert_identical(sweep(chunks=chunks).compute(scheduler="sync"), everything)


def test_no_number_depends_on_the_rest_of_the_grid_or_the_times(everything):
    one = sweep(
        3, 0.05, distribution=dc.StudentT(5), initialization=dc.NormalStart(), dimension=5,
        seed=7, time=[1, 2, 40],
    ).compute()  # fmt: skip
    where = {"distribution": "student_t(df=5)", "initialization": "random", "dimension": 5}
    twin = everything.sel(depth=3, learning_rate=0.05, seed=7, time=40, **where)
    for name in ("log_gap", "norm", "loss", "turning_time"):
        assert one.sel(time=40)[name].item() == twin[name].item()


@pytest.mark.parametrize("model", [dc.Linear(3), dc.TwoNeuron()])
def test_the_flow_does_not_depend_on_the_times_recorded(model):
    dense, sparse = (dc.simulate(model, dc.Flow(300), time=t).compute() for t in (None, [7, 300]))
    xr.testing.assert_identical(dense.sel(time=[7, 300]), sparse)


def test_runs_with_one_seed_share_their_batches():
    near = {"a": [0.6, -0.8], "b": [0.6, -0.8 + 1e-9]}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 50), initialization=near, seed=[0, 1])
    last = runs.angle.isel(time=-1).values
    assert abs(last[0] - last[1]).max() < 1e-7 < 1e-3 < abs(last[:, 0] - last[:, 1]).min()


@pytest.mark.parametrize("method", ["flow", "gd"])
def test_population_lies_on_the_same_coordinates(method):
    starts = {"fixed": [0.6, -0.8], "random": dc.NormalStart()}
    rates = [0.01, dc.PowerSchedule(0.05, -0.3)]
    runs = dc.simulate(dc.Linear(2), dc.SGD(rates, [5000], 100), initialization=starts, seed=[4, 9])
    exact = dc.population(runs, method)
    difference = (runs.angle - exact.angle).compute()
    assert difference.sizes == runs.angle.sizes
    assert 0 < abs(difference).max() < 0.02
    assert exact.random.values.tolist() == [False, True]


def test_an_interruption_stops_a_long_run_between_slices():
    runs = dc.simulate(dc.Linear(), dc.SGD(1e-3, 10_000, 10**9))
    done = threading.Event()

    def keep_interrupting():
        while not done.is_set():
            interrupt()
            time.sleep(0.05)

    threading.Thread(target=keep_interrupting).start()
    try:
        with pytest.raises(CancelledError):
            runs.compute()
    finally:
        done.set()


@pytest.mark.parametrize("model", [dc.Linear(), dc.TwoNeuron()])
@pytest.mark.parametrize("law", [dc.StudentT(5), dc.Ball(), dc.FiniteSample(dc.Sphere(), 9)])
def test_early_steps_do_not_depend_on_how_many_follow(model, law):
    short, long = (
        dc.simulate(model, dc.SGD(0.1, 7, n), distribution=law, dimension=[2, 3], time=[50]).angle
        for n in (50, 201)
    )
    assert (short.values == long.values).all()


def test_the_default_times_have_no_near_repeats():
    times = dc.simulate(dc.Linear(), dc.Flow(0.3)).time.values
    assert (times[2:] / times[1:-1]).min() > 1 + 1e-6


@pytest.mark.parametrize("name", ["depth", "learning_rate", "batch_size", "weight_decay", "seed"])
def test_a_dropped_parameter_is_named_and_never_guessed(name):
    runs = dc.simulate(dc.Linear([4]), dc.SGD([0.1], [8], 10, weight_decay=[0.1]), seed=[5])
    with pytest.raises(ValueError, match=f"{name}.*without drop=True"):
        dc.population(runs.isel({name: 0}, drop=True))


def test_labels_that_lost_their_own_meaning_are_refused():
    parts = [dc.simulate(dc.Linear(), dc.Flow(1), distribution=d) for d in (dc.Sphere(), dc.Ball())]
    joined = xr.concat(parts, "distribution", data_vars="all", coords="minimal", compat="override")
    with pytest.raises(ValueError, match="one distribution_spec for them all"):
        dc.check(joined)


def test_an_edited_sampler_gets_a_new_held_out_sample():
    scale = 1
    law = dc.Sampler(lambda rng, size, d: scale * rng.normal(size=(size, d)), "scaled")
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 2, 2), distribution=law)
    before = runs.c0.values
    scale = 10
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 2, 2), distribution=law)
    assert runs.c0.values == pytest.approx(10 * before)


def test_population_keeps_a_selected_neuron():
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(1), initialization=dc.Pair([3, 4], [4, -3]))
    xr.testing.assert_equal(dc.population(runs.sel(neuron=2)), runs.sel(neuron=2))


def test_a_run_has_no_best_gap_until_it_has_a_direction():
    starts = {"origin": [0, 0], "opposite": [-1, 0]}
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 2), initialization=starts).compute()
    np.testing.assert_allclose(runs.best_log_gap.sel(time=0), [np.nan, np.log(2)])
