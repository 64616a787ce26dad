"""The flow and GD of linear networks on spherical inputs."""

import math

import numpy as np
import oracles
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

import dirconv_xr as dc

FIGURE2 = {"initialization": [0.6, -0.8], "target": [0, 1]}
METHODS = [dc.Flow(20), dc.GD(0.05, 400)]


def run(depth, method, start=None, **keywords):
    keywords = FIGURE2 | keywords if start is None else keywords | {"initialization": start}
    return dc.simulate(dc.Linear(depth), method, **keywords).compute()


def growth(norm):
    """E |x1| / (1 + exp(norm |x1|)) on the unit circle."""

    def integrand(angle):
        return math.sin(angle) * special.expit(-norm * math.sin(angle))

    return integrate.quad(integrand, 0, math.pi / 2, epsabs=1e-14)[0] * 2 / math.pi


def on_circle(target):
    return lambda step, weights: oracles.circle_rule([target, *weights])


@pytest.mark.parametrize(
    "case",
    oracles.reference_cases("linear"),
    ids="{0[method]}-{0[distribution]}-d{0[dimension]}-depth{0[depth]}".format,
)
def test_reference_trajectories(case):
    laws = {"sphere": dc.Sphere(), "gaussian": dc.Gaussian()}
    law = dc.StudentT(case["df"]) if "df" in case else laws[case["distribution"]]
    end = case["time"][-1]
    method = dc.GD(case["learning_rate"], end) if case["method"] == "gd" else dc.Flow(end)
    runs = run(
        case["depth"],
        method,
        case["start"],
        distribution=law,
        target=case["target"],
        time=case["time"],
    )
    for name in case.keys() & {"norm", "angle", "loss"}:
        assert_allclose(runs[name], case[name], rtol=1e-8, err_msg=name)


@pytest.mark.parametrize(
    ("law", "dimension", "c0"),
    [(dc.Sphere(), 2, 1), (dc.Sphere(), 3, math.pi / 4), (dc.Gaussian(), 50, (math.pi / 2) ** 0.5)],
)
def test_log_gap_at_depth_two_follows_the_closed_form_far_below_underflow(law, dimension, c0):
    time = np.array([0, 1, 100, 1e4, 1e6])
    runs = run(2, dc.Flow(1e6), dc.Polar(2.5), distribution=law, dimension=dimension, time=time)
    u = -math.log(math.tan(1.25)) + c0 * time / math.pi
    assert_allclose(runs.log_gap, math.log(2) - np.logaddexp(0, 2 * u), rtol=1e-10)


def test_late_norms():
    runs = run(4, dc.Flow(1e6), time=[1e4, 1e6])
    assert_allclose(runs.norm, [994.48769473, 21450.048154], rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "dimension", "lengths", "kinks"),
    [
        (dc.Ball(2), 2, stats.powerlaw(2, scale=2), ()),
        (dc.Ball(), 7, stats.powerlaw(7), ()),
        (dc.Gaussian(0.5), 3, stats.chi(3, scale=0.5), ()),
        # ‖x‖² / (df · scale²) is beta prime.
        (dc.StudentT(3, scale=2), 2, stats.burr12(2, 1.5, scale=2 * 3**0.5), ()),
        (dc.Radial(stats.expon()), 2, stats.expon(), ()),
        (dc.Radial(stats.uniform(1, 2)), 4, stats.uniform(1, 2), ()),
        (dc.Radial(stats.triang(0.3, scale=2)), 2, stats.triang(0.3, scale=2), (0.6,)),
        (dc.Radial(stats.trapezoid(0.2, 0.7)), 5, stats.trapezoid(0.2, 0.7), (0.2, 0.7)),
        (dc.Radial(stats.pareto(2.5)), 2, stats.pareto(2.5), ()),
        (dc.Radial(stats.lognorm(1)), 3, stats.lognorm(1), ()),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
@pytest.mark.parametrize("weight", [(-0.03, 0.04), (4.0, 1.5)])
def test_each_law_against_quadrature_of_the_definition(law, dimension, lengths, kinks, weight):
    c0, loss, gradient = oracles.linear_population(lengths, dimension, np.array(weight), kinks)
    runs = run(1, dc.GD(1.0, 1), weight, distribution=law, dimension=dimension, time=[0, 1])
    stepped = weight - gradient
    assert_allclose([runs.c0, runs.loss[0]], [c0, loss], rtol=1e-8)
    assert_allclose(runs.norm[1], np.hypot(*stepped), rtol=1e-9)
    assert_allclose(runs.angle[1], oracles.angle_between(stepped, [1, 0]), rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("decay", [0.0, 0.05])
@pytest.mark.parametrize("depth", [1, 2, 3, 5])
def test_gd_steps_the_real_layers(depth, decay):
    start, target = [1.2, -0.9], [-0.6, 0.8]
    runs = run(depth, dc.GD(0.4, 40, weight_decay=decay), start, target=target, time=range(41))
    layers = oracles.balanced_layers(start, depth)
    path = oracles.descend(layers, target, [0.4] * 40, on_circle(target), decay)
    assert_allclose(runs.weight, path, rtol=1e-9, atol=1e-12)
    assert_allclose(runs.angle, oracles.angle_between(path, target), rtol=1e-9)


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_gd_with_steps_that_overshoot_the_target_and_flip_the_layers(depth):
    rates = {0: 9.0, 1: 0.3}
    method = dc.GD(dc.PiecewiseSchedule(rates), 4)
    runs = run(depth, method, [-0.8, 0.6], time=range(5))
    layers = oracles.balanced_layers([-0.8, 0.6], depth)
    path = oracles.descend(layers, [1, 0], [9.0, 0.3, 0.3, 0.3], on_circle([1, 0]))
    assert_allclose(runs.weight, path, rtol=1e-8)


@pytest.mark.parametrize(
    ("schedule", "rate"),
    [
        (0.3, lambda n: 0.3),
        (dc.PowerSchedule(0.8, -0.5), lambda n: 0.8 / math.sqrt(n + 1)),
        (dc.GeometricSchedule(0.1, 1.05), lambda n: 0.1 * 1.05**n),
        (
            dc.PiecewiseSchedule({0: 0.5, 7: 0.1, 20: 1}),
            lambda n: [0.5, 0.1, 1][(n > 6) + (n > 19)],
        ),
    ],
)
def test_each_kind_of_learning_rate(schedule, rate):
    rates = [rate(n) for n in range(30)]
    runs = run(2, dc.GD(schedule, 30), time=range(31))
    layers = oracles.balanced_layers([0.6, -0.8], 2)
    path = oracles.descend(layers, [0, 1], rates, on_circle([0, 1]))
    assert_allclose(runs.weight, path, rtol=1e-9, atol=1e-12)
    assert_allclose(runs.flow_time, np.cumsum([0, *rates]), rtol=1e-13)


@pytest.mark.parametrize("decay", [0.0, 0.02])
def test_gd_tends_to_the_flow_at_first_order(decay):
    flow = run([1, 2, 4], dc.Flow(8, decay), time=[8]).weight.values
    errors = [
        np.linalg.norm(run([1, 2, 4], dc.GD(8 / n, n, decay), time=[n]).weight - flow, axis=-1)
        for n in (2000, 4000, 8000)
    ]
    assert_allclose(np.diff(np.log2(errors), axis=0), -1, atol=0.02)


@pytest.mark.slow
@given(st.integers(1, 6), st.floats(0.01, 3.13), st.floats(0.01, 20))
def test_the_flow_turns_toward_the_target_and_lowers_the_loss(depth, angle, norm):
    runs = run(depth, dc.Flow(30), dc.Polar(angle, norm), time=np.linspace(0, 30, 16))
    assert (np.diff(runs.log_gap) < 0).all()
    assert (np.diff(runs.loss) < 0).all()
    assert_allclose([runs.angle[0], runs.norm[0]], [angle, norm], rtol=1e-12)


def test_turning_points():
    runs = run([1, 4], dc.Flow(1))
    assert_allclose(runs.turning_time, [2.4486655356, 8.6632890895], rtol=1e-9)
    for depth in (1, 4):
        turn = runs.sel(depth=depth)
        near = run(depth, dc.Flow(20), time=turn.turning_time.item() + np.array([-1e-3, 0, 1e-3]))
        assert near.norm.argmin("time") == 1
        assert_allclose([turn.turning_angle, turn.turning_norm], [near.angle[1], near.norm[1]])
        assert_allclose(growth(turn.turning_norm.item()), (1 - np.cos(turn.turning_angle)) / np.pi)


def test_a_norm_that_grows_at_once_turns_at_the_start():
    runs = run([1, 3], dc.GD(0.1, 5), dc.Polar(0.3, 0.5))
    assert_array_equal(runs.turning_time, 0)
    assert_allclose(runs.turning_angle, 0.3)
    assert_allclose(runs.turning_norm, 0.5)


@pytest.mark.parametrize("method", METHODS)
def test_a_start_on_the_target_stays_there(method):
    runs = run([1, 2, 4], method, [0.3, 0.4], target=[3, 4])
    assert_array_equal(runs.angle, 0)
    assert_array_equal(runs.log_gap, -np.inf)
    assert (runs.norm.diff("time") > 0).all()
    assert (runs.status == "ok").all()


@pytest.mark.parametrize("method", METHODS)
def test_from_the_opposite_side_one_layer_passes_the_origin_and_more_sink_into_it(method):
    runs = run([1, 2, 4], method, dc.Polar(math.pi))
    shallow, deep = runs.sel(depth=1), runs.sel(depth=[2, 4])
    arrival = integrate.quad(lambda r: 1 / (2 / math.pi - growth(r)), 0, 1)[0]
    assert_allclose(shallow.turning_time, arrival, rtol=1e-9)
    assert_array_equal(shallow.angle[shallow.flow_time < arrival - 0.1], math.pi)
    assert_array_equal(shallow.angle[shallow.flow_time > arrival + 0.1], 0)
    assert_array_equal(deep.angle, math.pi)
    assert (deep.norm.diff("time") < 0).all()
    assert (deep.norm.isel(time=-1) < 0.01).all()
    assert_array_equal(deep.turning_time, np.inf)
    assert (runs.status == "ok").all()


def test_a_start_within_1e_8_of_the_opposite_side():
    time = np.array([0, 10, 60, 120])
    runs = run([1, 2, 4], dc.Flow(120), [-1, 1e-9], time=time)
    assert (runs.status == "ok").all()
    u = math.log(0.5e-9) + time / math.pi
    assert_allclose(runs.angle.sel(depth=2), 2 * np.arctan(np.exp(-u)), rtol=1e-9)
    assert runs.angle.sel(depth=4, time=120) < math.pi

    def velocity(t, state):
        along, log_across = state
        norm = math.hypot(along, math.exp(log_across))
        shrink = (growth(norm) - 1 / math.pi) / norm
        return [1 / math.pi + shrink * along, shrink]

    first = [-1, math.log(1e-9)]
    path = integrate.solve_ivp(velocity, (0, 120), first, "DOP853", time, rtol=1e-11, atol=1e-13).y
    assert_allclose(runs.angle.sel(depth=1), np.arctan2(np.exp(path[1]), path[0]), rtol=1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_one_layer_leaves_the_origin_along_the_target(method):
    runs = run(1, method, [0, 0], target=[1, 1])
    assert np.isnan(runs.angle[0])
    assert_array_equal(runs.angle[1:], 0)
    assert_allclose(runs.loss[0], math.log(2))
    needed = integrate.quad(lambda r: 1 / growth(r), 0, runs.norm[-1].item())[0]
    assert_allclose(needed, 20, rtol=1e-9 if isinstance(method, dc.Flow) else 0.01)
    assert runs.status == "ok"


def test_more_layers_cannot_leave_the_origin():
    with pytest.raises(ValueError, match="depth 2 the origin is a saddle"):
        run([1, 2], dc.Flow(1), [0, 0])


@pytest.mark.parametrize("method", [dc.GD, lambda rates, steps: dc.SGD(rates, 8, steps)])
def test_a_run_that_blows_up_harms_no_other(method):
    runs = run(4, method({"calm": 0.05, "wild": dc.GeometricSchedule(1, 50)}, 300))
    alone = run(4, method({"calm": 0.05}, 300))
    assert runs.status.values.tolist() == ["ok", "diverged"]
    xr.testing.assert_equal(runs.sel(learning_rate=["calm"]).angle.variable, alone.angle.variable)
    wild = runs.sel(learning_rate="wild")
    lost = np.isnan(wild.norm.values)
    assert not lost[0]
    for name in ("angle", "log_gap", "norm", "loss"):
        assert np.isnan(wild[name][lost.argmax() :]).all()


@pytest.mark.parametrize("depth", [1, 2, 3])
def test_weight_decay_stops_the_norm_and_sets_the_rate(depth):
    rest = optimize.brentq(lambda r: growth(r) - 0.01 * r ** (2 / depth - 1), 1, 100, xtol=1e-13)
    runs = run(depth, dc.Flow(5000, weight_decay=0.01), dc.Polar(1.0), time=[4000, 5000])
    assert_allclose(runs.norm, rest, rtol=1e-9)
    assert_allclose(-np.diff(runs.log_gap) / 1000, 2 / math.pi * rest ** (1 - 2 / depth), rtol=1e-8)


@pytest.mark.parametrize("method", [dc.Flow(3000, 0.5), dc.GD(0.1, 30_000, 0.5)])
def test_a_deep_network_collapses_under_weight_decay_without_diverging(method):
    runs = run(4, method, time=[method.end // 20, method.end // 10, method.end])
    assert runs.status == "ok"
    assert (runs.norm < 1e-100).all()
    assert_allclose(runs.loss, math.log(2))
    assert 2 < runs.angle[0] < runs.start_angle
    assert_allclose(runs.angle[1], runs.angle[0], rtol=1e-12)
