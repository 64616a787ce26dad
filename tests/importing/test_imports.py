"""Users' own trajectories, from weights and from tables."""

import jax.numpy as jnp
import numpy as np
import oracles
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import dirconv_xr as dc

TARGET = [3.0, 4.0]
PATH = np.array([[-0.9, 0.1], [0.1, 0.7], [0.7, 1.1], [1.3, 1.8]])
LINEAR = {"model": dc.Linear([1, 4]), "method": dc.SGD(0.1, 200, 150), "distribution": dc.Sphere()}
TWO = {"model": dc.TwoNeuron(), "method": dc.GD(0.2, 150), "distribution": dc.Gaussian()}


class Tensor:
    """Behaves as a PyTorch tensor that needs gradients does."""

    def __init__(self, values, dtype="torch.float32", attached=True):
        self.values, self.dtype, self.attached = np.float32(values), dtype, attached

    def detach(self):
        return Tensor(self.values, self.dtype, attached=False)

    def cpu(self):
        return self

    def double(self):
        return Tensor(self.values, "torch.float64", self.attached)

    def numpy(self):
        if self.attached or self.dtype == "torch.bfloat16":
            raise RuntimeError("cannot convert this tensor")
        return self.values

    __array__ = numpy


@pytest.fixture(scope="module")
def linear():
    return dc.simulate(**LINEAR, target=TARGET, seed=range(3), time=range(151)).compute()


@pytest.fixture(scope="module")
def two():
    starts = {"crosses": dc.Pair([1, 0.1], [0, -3]), "stays": dc.Pair([0, 1], [0.1, -1])}
    return dc.simulate(**TWO, initialization=starts, time=range(151)).compute()


def table_of(runs, *names):
    return runs[list(names)].reset_coords(drop=True).to_dataframe().reset_index()


def assert_same_values(found, expected, names):
    for name in names:
        xr.testing.assert_allclose(found[name].variable, expected[name].variable, rtol=1e-7)


@pytest.mark.parametrize(
    ("convert", "epsilon"),
    [
        (np.asarray, 2**-52),
        (np.ndarray.tolist, 2**-52),
        (pd.DataFrame, 2**-52),
        (jnp.asarray, 2**-52),
        (np.float32, 2**-23),
        (lambda path: np.float32(path).tolist(), 2**-23),
        (lambda path: [jnp.asarray(row, "float32") for row in path], 2**-23),
        (lambda path: jnp.asarray(path, "bfloat16"), 2**-7),
        (Tensor, 2**-23),
        (lambda path: [Tensor(row, "torch.bfloat16") for row in path], 2**-7),
    ],
)
def test_arrays_of_any_framework_and_precision(convert, epsilon):
    runs = dc.from_weights(convert(PATH), TARGET)
    assert epsilon <= runs.resolution <= 8 * epsilon
    assert_allclose(runs.angle, oracles.angle_between(PATH, TARGET), atol=runs.resolution.item())
    assert_allclose(runs.norm, np.linalg.norm(PATH, axis=1), rtol=4 * epsilon)
    assert runs.angle.dtype == float


def test_the_gap_is_not_computed_through_the_cosine():
    runs = dc.from_weights([[1, 1e-100, 0]], [1, 0, 0])
    assert_allclose(runs.log_gap, np.log(0.5e-200))
    assert "weight" not in runs


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stated"), [("linear", LINEAR), ("two", TWO)])
def test_imported_weights_are_analysed_as_the_simulation_is(name, stated, request):
    original = request.getfixturevalue(name)
    target = TARGET if name == "linear" else [1, 0]
    runs = dc.from_weights(original.weight.transpose(..., "time"), target, **stated)
    original = original.drop_vars("best_log_gap")  # Nobody knows what lies between the records.
    assert list(runs) == list(original)
    assert_same_values(runs, original, {*original, "flow_time"} - {"resolution"})
    assert_same_values(dc.check(runs), dc.check(original), ["verdict", "first_violation"])
    assert_same_values(dc.population(runs), dc.population(original), ["angle", "norm"])
    assert_same_values(dc.hitting_time(runs, 0.01), dc.hitting_time(original, 0.01), ["hit_time"])
    fits = [dc.fit_rate(data, exponent=1, window=(50, 150)) for data in (runs, original)]
    assert_same_values(*fits, ["rate"])


def test_fits_intervals_and_hitting_times_need_nothing_stated():
    time, rates = np.arange(200), np.array([0.09, 0.1, 0.11])
    angles = 2 * np.arcsin(np.sqrt(np.exp(-rates[:, None] * time) / 2))
    weights = xr.DataArray([np.cos(angles), np.sin(angles)], dims=["coordinate", "seed", "time"])
    runs = dc.from_weights(weights, [1, 0])
    fits = dc.fit_rate(runs)
    assert_allclose(fits.rate, rates, rtol=1e-5)
    assert_allclose(
        dc.interval(fits.rate, statistic="mean").high, 0.1 + 4.302653 * 0.01 / 3**0.5, rtol=1e-5
    )
    assert_array_equal(dc.hitting_time(runs, 1e-3).hit_time, np.ceil(np.log(1e3) / rates))
    for analysis in (dc.check, dc.population):
        with pytest.raises(ValueError, match="State model, method and distribution"):
            analysis(runs)


def test_stated_labels_may_come_in_any_order(linear):
    runs = dc.from_weights(linear.weight.sel(depth=[4, 1]), TARGET, **LINEAR)
    assert_same_values(runs, linear, ["depth", "angle", "turning_time"])


def test_neurons_are_ordered_by_their_labels(two):
    runs = dc.from_weights(two.weight.sel(neuron=[2, 1]), [1, 0])
    assert_same_values(runs, two, ["log_gap"])


def test_what_binds_every_step_is_unknown_once_a_step_is_missing(linear, two):
    kept = [*range(20), 150]
    slack = dc.from_weights(linear.weight.sel(time=kept), TARGET, **LINEAR).step_slack
    assert_allclose(slack.sel(time=19), linear.step_slack.sel(time=19))
    assert slack.sel(time=150).isnull().all()
    crossing = dc.from_weights(two.weight.sel(time=kept), [1, 0], **TWO).crossing_time
    assert_array_equal(crossing, [two.crossing_time[0], np.nan])
    assert dc.from_weights(two.weight[..., ::10, :], [1, 0], **TWO).crossing_time.isnull().all()


def test_two_neurons_outside_one_plane_are_checked_but_have_no_flow():
    weights = np.random.default_rng(0).standard_normal((5, 2, 4))
    runs = dc.from_weights(weights, [1, 0, 0, 0], **TWO | {"method": dc.SGD(0.1, 8, 4)})
    assert_allclose(runs.angle.T, oracles.angle_between(weights, [1, 0, 0, 0]))
    assert np.isnan(runs.crossing_time)
    assert (dc.check(runs, "theorem9").compute().verdict == "not_applicable").all()
    with pytest.raises(ValueError, match="start"):
        dc.population(runs)


@pytest.mark.parametrize(
    "law",
    [
        dc.FiniteSample(dc.Gaussian(), 10),
        dc.Anisotropic(np.eye(2)),
        dc.Sampler(lambda rng, size, dimension: rng.standard_normal((size, dimension)), "own"),
    ],
    ids=lambda law: law.kind,
)
def test_other_inputs_can_be_stated_and_are_not_covered(law):
    stated = {"model": dc.Linear(), "method": dc.SGD(0.1, 8, 3)}
    runs = dc.from_weights(PATH, TARGET, distribution=law, **stated)
    gaussian = dc.from_weights(PATH, TARGET, distribution=dc.Gaussian(), **stated)
    assert_allclose(runs.loss, gaussian.loss, rtol=0.03)
    assert not dc.check(runs).compute().covered.any()


@pytest.mark.filterwarnings("ignore:the 4 records")
def test_weights_that_are_not_finite_end_their_own_run_only():
    weights = xr.DataArray([PATH, PATH], dims=["run", "time", "coordinate"])
    weights[1, 2, 0] = np.inf
    runs = dc.from_weights(weights, TARGET, time=range(4), **LINEAR | {"model": dc.Linear()})
    assert runs.status.values.tolist() == ["ok", "diverged"]
    assert runs.loss.isnull().values.tolist() == [[False] * 4, [False, False, True, True]]


def test_a_late_first_record_is_not_taken_for_the_start():
    runs = dc.from_weights(PATH, TARGET, time=[5, 6, 7, 8], **LINEAR | {"model": dc.Linear()})
    assert np.isnan([runs.start_angle, runs.start_norm, runs.turning_time]).all()
    assert "holds" not in dc.check(runs, "theorem1").verdict.values
    with pytest.raises(ValueError, match="from time 0"):
        dc.population(runs)


@pytest.mark.parametrize(
    ("weights", "keywords", "message"),
    [
        (PATH[0], {}, r"axes \('time', 'coordinate'\); got the shape \(2,\)"),
        (PATH[None], {}, "pass a DataArray"),
        (PATH[:0], {}, "must not be empty"),
        (PATH * 1j, {}, "real numbers"),
        ([["1", "2"]], {}, "real numbers"),
        ([np.ones(2), np.ones(3)], {}, "real numbers"),
        (np.ones((4, 3)), {}, "target must have 3 coordinates"),
        (PATH.T, {}, "transpose"),
        (PATH, {"time": [0, 1]}, "4 times"),
        (PATH, {"time": [0, 7, 7, 9]}, r"without repeats; got \[7, 7\]"),
        (PATH, {"method": dc.GD(0.1, 2), "time": range(4)}, "whole steps from 0 to 2; got 3"),
        (PATH, {"model": dc.Linear([1, 2])}, r"depth is stated as \[1, 2\]"),
        (PATH, {"distribution": dc.Anisotropic(np.eye(3))}, "dimension must be 3"),
        (xr.DataArray(PATH, dims=["step", "coordinate"]), {}, "dimensions time and coordinate"),
        (xr.DataArray([PATH] * 2, {"seed": [1, 1]}, ["seed", "time", "coordinate"]), {}, "repeats"),
        (xr.DataArray(PATH, dims=["time", "coordinate"]), {"model": dc.TwoNeuron()}, "neuron"),
    ],
)
@pytest.mark.filterwarnings("ignore:the 4 records")
def test_bad_weights_are_named(weights, keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dc.from_weights(weights, TARGET, **keywords)


@pytest.mark.slow
@pytest.mark.parametrize("column", ["angle", "cosine", "gap", "log_gap"])
@pytest.mark.parametrize("name", ["linear", "two"])
def test_each_column_gives_the_same_direction(name, column, request):
    original = request.getfixturevalue(name)
    extended = original.assign(cosine=np.cos(original.angle), gap=np.exp(original.log_gap))
    shuffled = table_of(extended, column, "loss").sample(frac=1, random_state=0)
    runs = dc.from_table(shuffled.sort_values("time"))
    assert_same_values(runs, original, ["angle", "log_gap", "loss", "start_angle", "status"])


def test_a_table_is_checked_as_the_simulation_is(linear):
    runs = dc.from_table(table_of(linear, "angle", "norm"), **LINEAR)
    assert_same_values(runs, linear, ["flow_time", "turning_time", "c0"])
    claims = ["theorem1", "theorem5_lower", "theorem5_upper"]
    assert_same_values(dc.check(runs, claims), dc.check(linear, claims), ["verdict", "margin"])
    assert_same_values(dc.population(runs), dc.population(linear), ["angle"])


def test_a_table_does_not_tell_the_neurons_sides(two):
    runs = dc.from_table(table_of(two, "angle", "norm"), **TWO)
    assert (dc.check(runs, "theorem9").verdict == "not_applicable").all()


def test_the_table_of_a_dataset_with_all_its_coordinates_comes_back(linear):
    runs = dc.from_table(linear.drop_dims("coordinate").to_dataframe(), **LINEAR)
    assert_same_values(runs.squeeze(), linear, ["log_gap", "norm"])


def test_without_norms_no_bound_is_said_to_hold(linear):
    runs = dc.from_table(table_of(linear, "angle"), **LINEAR)
    assert "holds" not in dc.check(runs, ["theorem1", "theorem5_lower"]).verdict.values


@pytest.mark.parametrize("dtype", [str, object, "category"])
def test_runs_of_unequal_length(dtype):
    rows = [
        {"optimizer": name, "step": step, "log_gap": -rate * step}
        for name, rate, steps in [("sgd", 0.1, range(100)), ("ädam", 0.3, range(0, 60, 2))]
        for step in steps
    ]
    runs = dc.from_table(pd.DataFrame(rows).astype({"optimizer": dtype}))
    assert runs.optimizer.dtype.kind == "U"
    assert runs.log_gap.count("time").values.tolist() == [100, 30]
    assert (runs.status == "ok").all()
    assert_allclose(dc.fit_rate(runs, "stretched").rate, [0.1, 0.3], rtol=1e-5)
    assert dc.hitting_time(runs, 1e-5).hit_time.values.tolist() == [np.inf, 40]


@pytest.mark.parametrize("column", ["cosine", "gap"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_rounding_of_a_cosine_is_kept_out_of_the_fit(column, dtype):
    step = np.arange(1000)
    cosine = dtype(1 - np.exp(-0.05 * step))
    values = {"cosine": cosine, "gap": 1 - cosine}[column].tolist()
    runs = dc.from_table(pd.DataFrame({"step": step, column: values}))
    assert_allclose(dc.fit_rate(runs, exponent=1).rate, 0.05, rtol=1e-4)


def test_a_gap_with_all_its_digits_is_trusted_further():
    frame = pd.DataFrame({"step": np.arange(500), "gap": np.exp(-0.1 * np.arange(500))})
    assert dc.fit_rate(dc.from_table(frame)).window_end == 499


@pytest.mark.parametrize(
    ("changes", "keywords", "message"),
    [
        ({"step": [0, 5, 5, 5]}, {}, "1 step.* repeated within a run: seed=1, step=5"),
        ({}, {"dims": []}, "2 step.* repeated within a run: step=0; step=5"),
        ({"stamp": list("abcd")}, {"dims": "stamp"}, "each row a run of its own"),
        ({"seed": [0, None, 1, 1]}, {}, "seed has missing values"),
        ({"angle": [90, 45, 90, 30]}, {}, "radians; got 90"),
        ({"angle": ["1,500"] * 4}, {}, "angle must hold numbers"),
        ({"norm": -1}, {}, "norm must be from 0"),
        ({"step": ["0", "end"] * 2}, {}, "step must hold numbers"),
        ({"neuron": 0}, {}, "1 or 2"),
        ({}, {"dims": "sead"}, "did you mean 'seed'"),
        ({}, {"time": "epoch"}, "a column 'epoch' of times"),
        ({"depth": 2}, {"model": dc.Linear(4)}, r"depth is stated as \[4\].*has \[2\]"),
    ],
)
def test_bad_tables_are_named(changes, keywords, message):
    columns = {"seed": [0, 0, 1, 1], "step": [0, 5, 0, 5], "angle": [1, 0.9, 0.8, 0.7]}
    frame = pd.DataFrame(columns | changes)
    with pytest.raises((ValueError, TypeError), match=message):
        dc.from_table(frame, **keywords)


@pytest.mark.slow
def test_imports_survive_a_file_and_a_merge(linear, tmp_path):
    frame = table_of(linear, "angle", "norm")
    for runs in dc.from_weights(linear.weight, TARGET, **LINEAR), dc.from_table(frame, **LINEAR):
        dc.save(runs, tmp_path / "own.nc")
        with dc.load(tmp_path / "own.nc") as loaded:
            xr.testing.assert_identical(loaded, runs)
            xr.testing.assert_identical(
                dc.merge([loaded.sel(seed=[2]), runs.sel(seed=[0, 1])]), runs
            )
    with pytest.raises(ValueError, match="imported runs, which cannot be simulated again"):
        dc.read_study(tmp_path / "own.nc")


def test_thinned_records_need_their_times():
    with pytest.raises(ValueError, match=r"31 records.*say in time"):
        dc.from_weights(np.arange(62).reshape(31, 2), [1, 0], method=dc.SGD(0.1, 64, 300))


def test_a_sampler_that_returns_labels_is_pointed_to_the_teacher():
    law = dc.Sampler(lambda rng, size, d: (rng.normal(size=(size, d)), np.ones(size)), "pairs")
    with pytest.raises(ValueError, match=r"inputs only, not \(x, y\).*teacher"):
        dc.simulate(dc.Linear(), dc.SGD(0.1, 2, 2), distribution=law).compute()
