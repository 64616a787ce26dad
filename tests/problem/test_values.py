"""Values, their labels and JSON, and the errors that bad arguments get."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.problem.frame import Frame


@pytest.mark.parametrize(
    ("value", "label"),
    [
        (dc.Sphere(1), "sphere"),
        (dc.StudentT(5), "student_t(df=5)"),
        (dc.StudentT(2.5, scale=2), "student_t(df=2.5, scale=2)"),
        (dc.PowerSchedule(0.1, -1), "power_schedule(initial=0.1, power=-1)"),
        (dc.FiniteSample(dc.Ball(), 10), "finite_sample(distribution=ball, size=10)"),
    ],
)
def test_a_label_is_the_kind_with_its_non_default_arguments(value, label):
    assert value.label == label


def test_equal_values_have_one_json_however_they_were_written():
    assert dc.Radial(stats.gamma(2, 0, 1)).to_json() == dc.Radial(stats.gamma(a=2.0)).to_json()
    assert dc.GD(np.float32(0.5), 3e4).to_json() == dc.GD(0.5, np.int16(30000)).to_json()
    assert dc.Polar(-0.0).to_json() == dc.Polar(0).to_json()


def flow(**keywords):
    return dc.simulate(dc.Linear(), dc.Flow(1), **keywords)


def two_neurons(method=None, **keywords):
    return dc.simulate(dc.TwoNeuron(), method or dc.Flow(1), **keywords)


class OwnLaw(stats.rv_continuous):
    def _pdf(self, x):
        return 2 * x


MISTAKES = [
    (lambda: dc.GD(-0.1, 10), r"learning_rate must be .* above 0; got -0.1"),
    (lambda: dc.SGD(math.nan, 1, 10), r"learning_rate .* got nan"),
    (lambda: dc.GD("0.1", 10), r"learning_rate .* got '0.1'"),
    (lambda: dc.GD(0.1, 2.5), r"steps must be a whole number .* got 2.5"),
    (lambda: dc.GD(0.1, 1e12), r"steps must be a whole number from 1 to 1,000,000,000"),
    (lambda: dc.Linear(0), r"depth must be a whole number, 1 or more; got 0"),
    (lambda: dc.Linear(True), r"depth .* got True"),
    (lambda: dc.Linear([]), r"depth is empty"),
    (lambda: dc.Linear([2, 2]), r"depth repeats 2"),
    (lambda: dc.TwoNeuron("relo"), r"unknown activation 'relo'; did you mean 'relu'"),
    (lambda: dc.Flow(math.inf), r"until .* got inf"),
    (lambda: dc.Flow(1, weight_decay=-1), r"weight_decay .* got -1"),
    (lambda: dc.StudentT(2), r"df must be .* above 2.* got 2"),
    (lambda: dc.Radial(stats.norm()), r"law .* never negative"),
    (lambda: dc.Radial(stats.halfcauchy()), r"law .* finite variance"),
    (lambda: dc.Radial(stats.gamma), r"law must be a frozen"),
    (lambda: dc.Radial(stats.gamma(-1)), r"law .* parameters that scipy.stats allows"),
    (lambda: dc.Radial(OwnLaw(a=0, b=1, name="gamma")()), r"not one of your own"),
    (lambda: dc.PiecewiseSchedule({5: 0.1}), r"begins at step 0"),
    (lambda: dc.Anisotropic([[1, 2], [2, 1]]), r"covariance .* positive definite"),
    (lambda: dc.FiniteSample(dc.FiniteSample(dc.Ball(), 5), 5), r"not another FiniteSample"),
    (lambda: dc.Polar(0, stats.bernoulli(0.9)), r"norm .* never gives 0"),
    (lambda: dc.Polar(0, -1), r"norm .* got -1"),
    (lambda: dc.simulate(dc.Linear, dc.Flow(1)), r"model must be a model"),
    (lambda: dc.simulate(dc.Linear(), "sgd"), r"method must be a method"),
    (lambda: flow(target=[0, 0]), r"target .* not the zero vector"),
    (lambda: flow(target=[0, math.nan]), r"target .* finite"),
    (lambda: flow(target=[0, 1, 0], initialization=[1, 2]), r"equal lengths.* has 2.* has 3"),
    (lambda: flow(initialization=[1, 2, 3], dimension=2), r"dimension must be at least 3"),
    (lambda: flow(dimension=1), r"dimension .* 2 or more; got 1"),
    (lambda: flow(distribution=dc.Anisotropic(np.eye(3)), dimension=4), r"dimension must be 3"),
    (lambda: flow(distribution=[]), r"distribution is empty"),
    (lambda: flow(distribution="sphere"), r"distribution must be .* Sphere\(\)"),
    (lambda: flow(distribution=[dc.Ball(), dc.Ball(1)]), r"distribution repeats"),
    (lambda: flow(initialization={}), r"initialization is empty"),
    (lambda: flow(initialization={"a\nb": [1, 0]}), r"label of initialization .* control"),
    (lambda: flow(initialization=[[1, 0], [0, 1]]), r"a list is never a sweep"),
    (lambda: flow(initialization=dc.Pair([1, 0], [0, 1])), r"for a linear model"),
    (lambda: flow(initialization=[1, 0], seed=0), r"seed would change nothing"),
    (lambda: flow(seed=[1, 1]), r"seed repeats 1"),
    (lambda: flow(seed=range(0)), r"seed is empty"),
    (lambda: flow(seed=-1), r"seed .* got -1"),
    (lambda: flow(seed=[2**63]), r"seed .* 2\*\*63 - 1"),
    (lambda: flow(seed=range(10**15)), r"the limit is 10,000,000"),
    (lambda: flow(time=[0, 2]), r"time .* from 0 to 1.0; got 2"),
    (lambda: flow(time=[0, math.nan]), r"time .* got nan"),
    (lambda: flow(time=[]), r"time must be"),
    (lambda: flow(time=[1, 1]), r"time .* distinct"),
    (lambda: dc.simulate(dc.Linear(), dc.GD(1, 5), time=[1.5]), r"whole steps .* got 1.5"),
    (lambda: flow(seed=[0], chunks={"seeds": 1}), r"did you mean 'seed'"),
    (lambda: flow(seed=[0], chunks={"seed": 0}), r"chunks\['seed'\] .* got 0"),
    (lambda: flow(chunks={"time": 10}), r"computed whole"),
    (lambda: flow(store=3), r"store must be the path"),
    (lambda: dc.simulate(dc.Linear(2), dc.Flow(1), initialization=[0, 0]), r"saddle"),
    (lambda: two_neurons(initialization=[1, 0]), r"Pair\(first, second\)"),
    (lambda: two_neurons(initialization=dc.Pair([0, 0], [1, 0])), r"no direction"),
    (lambda: two_neurons(dimension=3), r"one plane.* use SGD"),
    (lambda: two_neurons(distribution=dc.Anisotropic(np.eye(2))), r"no exact gradient.* use SGD"),
    (lambda: dc.population(flow(), "gd"), r"needs runs with learning rates"),
]


@pytest.mark.parametrize(("call", "message"), MISTAKES, ids=[m[:30] for _, m in MISTAKES])
def test_a_mistake_is_named_at_the_call(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize(
    ("schedule", "rate"),
    [
        (dc.PowerSchedule(0.1, -0.5), lambda n: 0.1 / math.sqrt(n + 1)),
        (dc.GeometricSchedule(0.1, 0.9999), lambda n: 0.1 * 0.9999**n),
        (dc.PiecewiseSchedule({0: 0.5, 65_536: 0.25}), lambda n: 0.5 if n < 65_536 else 0.25),
    ],
)
def test_flow_time_is_the_sum_of_the_rates_so_far(schedule, rate):
    steps = [0, 1, 65_536, 65_537, 70_000]
    runs = dc.simulate(dc.Linear(), dc.GD(schedule, 70_000), time=steps)
    expected = [math.fsum(map(rate, range(n))) for n in steps]
    np.testing.assert_allclose(runs.flow_time, expected, rtol=1e-12)


@given(st.lists(st.integers(-9, 9), min_size=2, max_size=5).filter(any), st.floats(0.1, 10))
def test_the_frame_is_a_rotation_that_puts_the_target_first(target, factor):
    frame, axes = Frame(tuple(map(float, target))), np.eye(len(target))
    rotation = frame.enter(axes)
    np.testing.assert_allclose(rotation @ rotation.T, axes, atol=1e-14)
    assert np.linalg.det(rotation) == pytest.approx(1)
    np.testing.assert_allclose(frame.leave(rotation), axes, atol=1e-14)
    opposite = frame.enter_start(-factor * np.array(target))
    assert opposite[0] == pytest.approx(-factor * np.linalg.norm(target))
    assert not opposite[1:].any()
