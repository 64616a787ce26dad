"""Sequences inside values."""

import itertools

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import dirconv_xr as dc
from dirconv_xr.dataset import decoding
from dirconv_xr.extend import Schedule

SGD = dc.SGD(0.1, 4, 10)


def run(method=SGD, model=None, **keywords):
    return dc.simulate(model or dc.Linear(), method, seed=[0, 1], time=[0, 10], **keywords)


# For each coordinate: its numbers, and the runs with one of them or a sequence of them.
CASES = {
    "distribution_df": ([3, 5], lambda x: run(distribution=dc.StudentT(x))),
    "distribution_size": ([5, 9], lambda x: run(distribution=dc.FiniteSample(dc.Ball(), x))),
    "distribution_radius": ([1, 2], lambda x: run(distribution=dc.FiniteSample(dc.Ball(x), 5))),
    "initialization_scale": ([0.1, 2], lambda x: run(initialization=dc.NormalStart(x))),
    "initialization_second_scale": (
        [0.1, 2],
        lambda x: run(model=dc.TwoNeuron(), initialization=dc.Pair([1, 1], dc.NormalStart(x))),
    ),
    "learning_rate_power": ([-1, 0], lambda x: run(dc.SGD(dc.PowerSchedule(1, x), 4, 10))),
    "optimizer_beta": ([0, 0.9], lambda x: run(dc.SGD(0.1, 4, 10, optimizer=dc.Momentum(x)))),
    "optimizer_nesterov": (
        [False, True],
        lambda x: run(dc.SGD(0.1, 4, 10, optimizer=dc.Momentum(nesterov=x))),
    ),
    "teacher_flip": ([0.1, 0.4], lambda x: run(teacher=dc.SignTeacher(x))),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_each_item_is_the_run_of_that_number(name):
    numbers, make = CASES[name]
    swept = make(numbers).compute()
    (dim,) = swept[name].dims
    assert name.startswith(dim)
    assert swept[name].values.tolist() == numbers
    for index, number in enumerate(numbers):
        alone = make(number).angle.values
        np.testing.assert_allclose(swept.angle.isel({dim: index}), alone, rtol=1e-9)
    assert not np.allclose(*swept.angle.transpose(dim, ...))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(*[st.lists(st.floats(2.1, 50), min_size=1, max_size=3, unique=True)] * 2)
def test_sequences_form_a_product_that_decodes(dfs, scales):
    runs = run(distribution=dc.FiniteSample(dc.StudentT(dfs, np.array(scales)), range(5, 7)))
    points = list(itertools.product(dfs, scales, [5, 6]))
    names = ["distribution_df", "distribution_scale", "sample_size"]
    assert list(zip(*(runs[name].values for name in names), strict=True)) == points
    found = [setting.distribution for setting in decoding.settings(runs).values]
    assert found == [dc.FiniteSample(dc.StudentT(df, scale), n) for df, scale, n in points]


def test_a_grid_beside_other_values_has_labels_and_nan():
    runs = run(distribution={"light": dc.Gaussian(), "heavy": dc.StudentT([3, 5])})
    labels = ["light", "heavy: student_t(df=3)", "heavy: student_t(df=5)"]
    assert runs.distribution.values.tolist() == labels
    np.testing.assert_array_equal(runs.distribution_df, [np.nan, 3, 5])


def test_a_class_of_your_own_takes_sequences():
    class Warmup(Schedule):
        length: int

        def formula(self, step):
            return np.minimum((step + 1) / self.length, 1.0)

    runs = run(dc.SGD(Warmup([1, 4]), 4, 10))
    assert runs.learning_rate_length.values.tolist() == [1, 4]
    assert runs.flow_time.sel(time=10).values.tolist() == [10, 8.5]


def test_shards_merge_into_the_whole_sweep():
    parts = [[dc.Gaussian()], dc.StudentT([3]), dc.StudentT([5, 8])]
    merged = dc.merge([run(distribution=part) for part in parts])
    whole = run(distribution=[dc.Gaussian(), dc.StudentT([3, 5, 8])])
    xr.testing.assert_allclose(merged.compute(), whole.compute())


def test_a_study_file_and_a_result_file_say_the_same(tmp_path):
    (tmp_path / "study.toml").write_text("""
        seed = [0, 1]
        time = [0, 10]
        model = "linear"
        distribution = {kind = "student_t", df = [3, 5]}
        initialization = {kind = "normal_start", scale = [1, 2]}
        [method]
        kind = "sgd"
        learning_rate = {kind = "power_schedule", initial = 1, power = [-1, 0]}
        batch_size = 4
        steps = 10
    """)
    method = dc.SGD(dc.PowerSchedule(1, [-1, 0]), 4, 10)
    runs = run(method, distribution=dc.StudentT([3, 5]), initialization=dc.NormalStart([1, 2]))
    dc.save(runs, tmp_path / "runs.nc")
    for name in ("study.toml", "runs.nc"):
        xr.testing.assert_allclose(dc.read_study(tmp_path / name).compute(), runs.compute())


@pytest.mark.slow
def test_each_field_of_a_grid_can_take_a_role_in_a_figure():
    runs = run(distribution=dc.StudentT([3, 5], [1, 2, 4]))
    picture = dc.plot.convergence(runs, row="distribution_df", col="distribution_scale", flow=True)
    expected = runs.log_gap.sel(distribution="student_t(df=5, scale=2)").median("seed")
    assert picture.axes.shape == (2, 3)
    np.testing.assert_allclose(picture.axes[1, 1].lines[0].get_ydata(), expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dc.StudentT([3, 2]), "df must be a finite number above 2.*got 2"),
        (lambda: dc.Momentum([]), "beta is empty"),
        (lambda: dc.NormalStart([1, 1.0]), "scale repeats 1.0"),
        (lambda: dc.GD(0.1, [10, 20]), "steps must be a whole number"),
        (lambda: run(distribution=[dc.Ball([1, 2]), dc.Ball(2)]), "distribution repeats"),
        (lambda: run(distribution=dc.StudentT(range(3, 2000), range(1, 2000))), "the limit is"),
        (lambda: dc.PowerSchedule(1, [-1, 0]).rates([0, 1]), "stands for several values"),
        (lambda: dc.Sphere([1, 2]).sample(np.random.default_rng(0), 2, 2), "several values"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
