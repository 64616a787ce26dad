import runpy

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.io.shipped import shipped

START = dc.Polar(1.5)
LEVELS = np.arange(1, 100) / 100


def lazy(depth=1, rate=0.1, batch_size=64, steps=200, **options):
    options = {"initialization": START, "time": [steps // 10, steps]} | options
    return dc.simulate(dc.Linear(depth), dc.SGD(rate, batch_size, steps), **options)


def distance(runs):
    """Return the largest Kolmogorov distance from the seeds; NaN if a record is not answered."""
    names = ["log_gap", "angle", "norm"]
    predicted = dc.predict(runs, LEVELS)[names].compute()
    beneath = (runs[names].compute() <= predicted).mean("seed").where(predicted.notnull())
    return abs(beneath - beneath["quantile"]).to_dataarray().max(skipna=False).item()


# The 5%, 50% and 95% quantiles of 20,000 simulated seeds, at the last two records.
@pytest.mark.parametrize(
    ("runs", "gap", "norm"),
    [
        (
            lambda: lazy(
                batch_size=8,
                steps=1000,
                distribution=dc.Gaussian(),
                teacher=dc.SignTeacher(0.1),
                dimension=1000,
                initialization=dc.Polar(2.5),
            ),
            [[0.58819, 0.62683, 0.66666], [0.21327, 0.23348, 0.25529]],
            [[4.8466, 4.9655, 5.0826], [9.0017, 9.2188, 9.4319]],
        ),
        (
            lambda: lazy(2, dc.PowerSchedule(0.3, -0.3), 16, 500, dimension=3, time=[100, 500]),
            [[0.0055594, 0.0093905, 0.014253], [3.2886e-06, 4.5414e-05, 0.00019291]],
            [[3.5646, 3.6788, 3.7889], [9.1517, 9.2342, 9.3164]],
        ),
    ],
)
def test_the_quantiles_are_those_of_20000_seeds(runs, gap, norm):
    found = dc.predict(runs()).compute()
    for ours, theirs in (
        (found.log_gap.values, np.log(gap).T),
        (found.norm.values, np.array(norm).T),
    ):
        assert (abs(ours - theirs) < 0.015 * (theirs[2] - theirs[0])).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"depth": 3, "rate": 0.01, "distribution": dc.Gaussian(3), "dimension": 5},
        {"distribution": dc.Ball(4), "teacher": dc.LogisticTeacher(0.7), "batch_size": 16},
        {"initialization": [0.0, 0.0], "dimension": 10**7, "rate": 300.0},
        {"initialization": [0.3, -0.5, 1.0], "target": [1, 1, 1]},
        {"initialization": dc.NormalStart(), "rate": 0.3},
        {"initialization": dc.NormalStart(0.1), "dimension": 200, "depth": 2, "rate": 0.5},
        {
            "initialization": dc.NormalStart(),
            "distribution": dc.Gaussian(),
            "dimension": 100,
            "depth": 2,
            "rate": 0.1,
        },
    ],
    ids=["deep", "ball", "origin", "target", "normal", "normal, whole", "normal, cut up later"],
)
def test_the_law_is_that_of_simulated_seeds(options):
    assert distance(lazy(**{"batch_size": 32, "steps": 150} | options, seed=range(1500))) < 0.06


def test_weight_decay_and_a_schedule_act_in_the_units_of_the_inputs():
    method = dc.SGD(dc.PiecewiseSchedule({0: 0.5, 70: 0.1}), 32, 150, weight_decay=0.02)
    options = {"distribution": dc.Gaussian(0.1), "initialization": dc.Polar(1, 10)}
    runs = dc.simulate(dc.Linear(3), method, seed=range(1500), time=[70, 71, 150], **options)
    assert distance(runs) < 0.06


def test_a_huge_batch_follows_gradient_descent():
    runs = lazy([1, 4], batch_size=10**7, dimension=5)
    found, exact = dc.predict(runs, 0.5), dc.population(runs, "gd")
    np.testing.assert_allclose(found.norm, exact.norm, rtol=1e-5)
    np.testing.assert_allclose(found.angle, exact.angle, atol=1e-4)


def test_it_is_lazy_and_reads_only_the_coordinates():
    runs = lazy([1, 2], [0.05, 0.1], seed=range(3))
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        found = runs.dirconv.predict()
    assert found.log_gap.dims == ("depth", "learning_rate", "quantile", "time")
    assert found.reason.dims == ("depth", "learning_rate", "time")
    broken = runs.map(
        lambda array: array.copy(data=array.data.map_blocks(pytest.fail, meta=array.data))
    )
    xr.testing.assert_equal(dc.predict(broken), found)


def test_a_cell_does_not_depend_on_the_sweep_or_the_records():
    """The records lie on both sides of step 65,536, where a schedule's rates come in pieces."""
    options = {"rate": dc.PowerSchedule(0.1, -0.2), "steps": 70_000}
    swept = dc.predict(lazy(dimension=[2, 3], time=[0, 5, 65_536, 70_000], **options))
    alone = dc.predict(lazy(dimension=3, time=[70_000], **options), 0.95)
    expected = swept.log_gap.sel(dimension=3, quantile=0.95, time=70_000).values
    np.testing.assert_allclose(alone.log_gap, [expected], rtol=1e-9, equal_nan=False)


def test_a_saved_file_gives_the_same_prediction(tmp_path):
    runs = lazy(teacher=dc.SignTeacher([0, 0.1]))
    dc.save(runs, tmp_path / "runs.nc")
    xr.testing.assert_allclose(
        dc.predict(dc.load(tmp_path / "runs.nc")).norm, dc.predict(runs).norm
    )


def test_each_draw_of_a_prior_gets_its_own_quantiles():
    runs = lazy(rate=stats.loguniform(0.01, 0.1), seed=range(3))
    found, drawn = dc.predict(runs), runs.learning_rate.values.tolist()
    assert found.norm.dims == ("seed", "quantile", "time")
    np.testing.assert_allclose(found.norm, dc.predict(lazy(rate=drawn)).norm, equal_nan=False)


def test_start_seed_fixes_any_random_start():
    start = dc.Polar(stats.uniform(0.5, 2))
    runs = lazy(initialization=start, start_seed=[0, 1], seed=range(1500), batch_size=16, steps=100)
    assert distance(runs) < 0.06


def test_the_start_is_exact_and_the_first_samples_are_refused():
    starts = {"polar": dc.Polar(1.5, 2), "origin": [0, 0]}
    found = dc.predict(lazy(batch_size=25, time=[0, 4, 5], initialization=starts)).compute()
    np.testing.assert_allclose(
        found[["angle", "norm"]].to_dataarray()[:, 0, :, 0].T, [[1.5, 2]] * 3
    )
    early = found.reason.str.contains("first 100 samples")
    assert early.values.tolist() == [[False, True, False]] * 2
    assert "no direction" in found.reason.values[1, 0]
    assert (found.log_gap.isnull() == (found.reason != "")).all()


@pytest.mark.parametrize(("depth", "dimension"), [(1, 2), (2, 3), (1, 30), (3, 100)])
def test_a_normal_start_has_its_known_law(depth, dimension):
    runs = lazy(depth, initialization=dc.NormalStart(2), dimension=dimension, time=[0])
    found, shape = dc.predict(runs, LEVELS).isel(time=0).compute(), (dimension - 1) / 2
    np.testing.assert_allclose(stats.chi.cdf(found.norm / 2, dimension), LEVELS, atol=0.02)
    gaps = stats.beta(shape, shape, scale=2)
    np.testing.assert_allclose(gaps.cdf(np.exp(found.log_gap)), LEVELS, atol=0.02)


@pytest.mark.parametrize(
    ("runs", "reason"),
    [
        (lambda: dc.simulate(dc.Linear(), dc.GD(0.1, 9)), "for GD"),
        (lambda: dc.simulate(dc.Linear(), dc.Flow(0.5)), "for the flow"),
        (lambda: dc.simulate(dc.TwoNeuron(), dc.SGD(0.1, 64, 9)), "TwoNeuron"),
        (lambda: dc.simulate(dc.Linear(), dc.SGD(0.1, 64, 9, optimizer=dc.Adam())), "optimizer"),
        (lambda: lazy(loss_function="hinge"), "loss"),
        (lambda: lazy(distribution=dc.StudentT(5)), "student_t"),
        (lambda: lazy(distribution=dc.FiniteSample(dc.Gaussian(), 50)), "inputs"),
        (lambda: lazy(initialization=dc.Polar(stats.uniform(0, 3))), "start_seed"),
        (lambda: lazy().drop_vars("initialization_spec"), "where they start"),
        (lambda: dc.gap_of(lazy(), "loss"), "before gap_of"),
        (lambda: dc.from_table(pd.DataFrame({"step": [0, 1], "gap": [0.5, 0.1]})), "do not say"),
        (lambda: lazy(4, 30.0), "blows up"),
        (lambda: lazy(2, initialization=dc.Polar(np.pi, 0.01), time=[200]), "too widely"),
    ],
)
def test_what_is_not_covered_is_nan_with_the_reason(runs, reason):
    found = dc.predict(runs()).compute()
    assert found[["log_gap", "angle", "norm"]].to_dataarray().isnull().all()
    assert found.reason.str.contains(reason).all(), found.reason.values


def test_covered_cells_are_answered_beside_others():
    found = dc.predict(lazy(distribution=[dc.StudentT(5), dc.Gaussian()]), 0.5)
    assert found.norm.notnull().values.tolist() == [[False, False], [True, True]]


@pytest.mark.parametrize("quantile", [0, 1e-6, 95, [], [0.5, 0.5], "median"])
def test_a_bad_quantile_is_refused(quantile):
    with pytest.raises((ValueError, TypeError), match="quantile"):
        dc.predict(lazy(), quantile)


def test_times_between_steps_are_refused():
    with pytest.raises(ValueError, match="whole steps"):
        dc.predict(lazy().assign_coords(time=[20.5, 200]))


@pytest.mark.slow
def test_the_calibration_study(tmp_path):
    runpy.run_path(str(shipped()["prediction"]))["main"](tmp_path, settings=3, most_samples=10_000)
    distances = pd.read_csv(tmp_path / "prediction.csv")["distance"]
    assert distances.count() > len(distances) / 2
    assert 0.01 < distances.max() < 0.06
    assert (tmp_path / "prediction.png").read_bytes().startswith(b"\x89PNG")
