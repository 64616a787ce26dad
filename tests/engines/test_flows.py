"""Flows against SciPy, and flows that are hard to finish."""

import math

import definitions
import numpy as np
import oracles
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special

import dirconv_xr as dc
from dirconv_xr.dataset import decoding
from dirconv_xr.engines import batches
from dirconv_xr.engines.ode import solver
from dirconv_xr.extend import LossFunction

TARGET = np.array([0.6, 0.8])
ELLIPSE = dc.Anisotropic([[1, 0], [0, 9]])
X1, MASSES = special.roots_sh_legendre(200)
X1 = np.sin(np.pi / 2 * X1)


def run(model, method, start, **keywords):
    return dc.simulate(model, method, initialization=start, **keywords).compute()


def by_scipy(velocity, first, times, rtol=1e-12, **options):
    return integrate.solve_ivp(
        velocity, (0, times[-1]), first, "LSODA", times, rtol=rtol, atol=rtol / 100, **options
    )


def end_to_end_velocity(weights, force, depth, decay):
    """Return the velocity of the product of balanced layers."""
    norm = np.linalg.norm(weights)
    radial = (depth - 1) * (weights @ force) * weights / norm**2
    return norm ** (2 - 2 / depth) * (force + radial) - depth * decay * weights


@settings(max_examples=12)
@given(
    st.integers(1, 5),
    st.floats(0.2, 2.9),
    st.floats(0.1, 5),
    st.sampled_from([0.0, 0.01]),
    st.sampled_from([0.0, 0.1]),
)
def test_linear_flows_against_scipy(depth, angle, norm, decay, flip):
    def velocity(t, y):
        growth = MASSES @ (X1 * special.expit(-math.exp(y[1]) * X1))
        pull, speed = (1 - 2 * flip) / math.pi, math.exp((1 - 2 / depth) * y[1])
        radial = pull * math.tanh(y[0]) + growth - 1 / math.pi
        return speed * pull, depth * (speed * radial - decay)

    times, teacher = [1, 10, 60], dc.SignTeacher(flip)
    u, log_norm = by_scipy(velocity, [-math.log(math.tan(angle / 2)), math.log(norm)], times).y
    runs = run(
        dc.Linear(depth), dc.Flow(60, decay), dc.Polar(angle, norm), teacher=teacher, time=times
    )
    assert_allclose(runs.norm, np.exp(log_norm), rtol=1e-9)
    assert_allclose(runs.log_gap, math.log(2) - np.logaddexp(0, 2 * u), rtol=1e-9, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(("depth", "loss"), [(1, "hinge"), (3, "exponential"), (2, "squared")])
def test_flows_and_their_turning_points_under_other_losses(depth, loss):
    teacher, start, times = dc.SignTeacher(0.1), np.array([0.9, -1.3]), [1, 5, 12]

    def force(w):
        return definitions.in_plane(w[None], TARGET, 1.0, teacher, loss, size=24)[1][0]

    found = by_scipy(
        lambda t, w: end_to_end_velocity(w, force(w), depth, 0),
        start,
        times,
        1e-9,
        events=lambda t, w: w @ force(w),
    )
    task = {"teacher": teacher, "loss_function": loss, "target": TARGET}
    runs = run(dc.Linear(depth), dc.Flow(12), start, time=times, **task)
    assert_allclose(runs.weight, found.y.T, atol=1e-7)
    assert_allclose(runs.turning_time, found.t_events[0][0], rtol=1e-6)


@pytest.mark.parametrize("depth", [1, 3])
def test_a_stiff_flow_on_a_sample_against_scipy(depth):
    sample, times = dc.FiniteSample(dc.Anisotropic(np.diag([1, 400, 0.01])), 40), [1, 1e3, 1e7]
    start = np.array([-0.5, 0.1, 2])
    runs = run(dc.Linear(depth), dc.Flow(1e7, 1e-4), start, distribution=sample, seed=0, time=times)
    points = batches.training_set(decoding.settings(runs).item(), 0).T

    def velocity(t, w):
        return end_to_end_velocity(w, oracles.linear_pull(w, points), depth, 1e-4)

    path = by_scipy(velocity, start, times).y.T
    assert_allclose(runs.norm, np.linalg.norm(path, axis=1), rtol=1e-8)
    assert_allclose(runs.angle, oracles.angle_between(path, [1, 0, 0]), rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("distribution", [dc.Gaussian(), dc.Anisotropic(np.eye(2))])
@pytest.mark.parametrize("flip", [0.2, 0.5])
def test_a_norm_that_falls_until_it_rests_never_turns(distribution, flip):
    task = {"distribution": distribution, "teacher": dc.SignTeacher(flip)}
    task["loss_function"] = ["logistic", "exponential"]
    runs = run(dc.Linear([1, 3]), dc.Flow(1), dc.Polar(0, 6), **task)
    assert_array_equal(runs.turning_time, math.inf)


def test_two_neurons_slide_along_the_kinks_of_a_sample_to_the_end():
    start, sample = dc.Pair(dc.Polar(1), dc.Polar(2)), dc.FiniteSample(dc.Gaussian(), 100)
    keywords = {"distribution": sample, "seed": range(6), "time": [1e4]}
    runs = run(dc.TwoNeuron(), dc.Flow(1e4), start, **keywords)
    assert (runs.status == "ok").all()
    steps = run(dc.TwoNeuron(), dc.GD(0.1, 100_000), start, **keywords | {"time": [100_000]})
    assert_allclose(runs.weight, steps.weight, atol=0.02)


def test_neurons_that_die_on_a_sample_take_little_work(monkeypatch):
    monkeypatch.setattr(solver, "_SECONDS_PER_RUN", 0.3)
    task = {"distribution": dc.FiniteSample(dc.Gaussian(), 5), "teacher": dc.SignTeacher(0.4)}
    runs = run(dc.TwoNeuron(), dc.Flow(1e4), dc.NormalStart(), dimension=5, seed=range(8), **task)
    assert (runs.status == "ok").all()


@pytest.mark.parametrize("norm", [1e-12, 1e-30, 1e-300])
def test_two_neurons_leave_a_tiny_start_as_they_leave_a_small_one(norm):
    starts = {str(r): dc.Pair(dc.Polar(1, r), dc.Polar(2, r)) for r in (norm, 1e-8)}
    runs = run(dc.TwoNeuron(), dc.Flow(10), starts, time=[10])
    assert (runs.status == "ok").all()
    assert_allclose(runs.weight[0], runs.weight[1], atol=1e-5)


@pytest.mark.parametrize("distribution", [dc.Gaussian(), dc.Anisotropic(np.eye(2))])
def test_one_layer_leaves_a_tiny_start_as_it_leaves_the_origin(distribution):
    runs = run(dc.Linear(), dc.Flow(10), dc.Polar(2, [1e-300, 0]), distribution=distribution)
    assert (runs.status == "ok").all()
    assert_allclose(runs.norm[0, 1:], runs.norm[1, 1:], rtol=1e-10)
    assert 0 < runs.turning_time[0] < 1e-299


def test_a_deep_network_sinks_into_the_origin_and_keeps_its_direction():
    method, task = dc.Flow(100, weight_decay=1), {"distribution": ELLIPSE, "target": [1, 1]}
    runs = run(dc.Linear(4), method, dc.Polar(2), **task)
    assert runs.status == "ok"
    assert 0 < runs.norm[-1] < 1e-170
    layers = dc.Layers(oracles.balanced_layers(runs.weight.values[0], 4))
    wide = run(dc.MLP(4, 3, "identity"), method, layers, **task)
    for name in ("angle", "norm"):
        assert_allclose(wide[name], runs[name], rtol=1e-8)


@pytest.mark.parametrize("model", [dc.Linear(), dc.TwoNeuron(), dc.MLP(2, 2, "identity")])
def test_a_solver_that_gives_up_says_unsolved(monkeypatch, model):
    monkeypatch.setattr(solver, "_SECONDS_PER_RUN", 0.0)
    monkeypatch.setattr(solver, "_FEWEST_EVALUATIONS", 150)
    runs = dc.simulate(model, dc.Flow(1e6), seed=0).compute()
    assert runs.status == "unsolved"
    assert runs.loss[0].notnull()
    assert runs[["angle", "norm", "loss"]].isel(time=-1).to_dataarray().isnull().all()


class Bottomless(LossFunction):
    def evaluate(self, z):
        return -z * z / 2, -z


AXES = dc.Sampler(lambda rng, size, dimension: np.resize(2**0.5 * np.eye(2), (size, 2)), "axes")


@pytest.mark.slow
@pytest.mark.parametrize("distribution", [dc.Sphere(2**0.5), dc.FiniteSample(AXES, 2)])
def test_a_flow_that_blows_up_has_diverged(distribution):
    task = {"distribution": distribution, "loss_function": Bottomless()}
    runs = run(dc.Linear([1, 2]), dc.Flow(400), dc.Polar(1), time=[0.25, 345, 346], **task)
    assert (runs.status == "diverged").all()
    # r' = N r^(3 - 2/N), and 1e150 is e^345.4.
    expected = [[math.exp(0.25), math.exp(345), math.nan], [2, math.nan, math.nan]]
    assert_allclose(runs.norm.squeeze(), expected, rtol=1e-6)


def test_the_best_direction_of_unbalanced_layers_is_found_between_the_records():
    model, layers = dc.MLP(2, 2, "identity"), dc.Layers([[[1, 0], [0, 1]], [[0.1, -0.5]]])
    task = {"distribution": ELLIPSE, "target": [1, 1]}
    dense = run(model, dc.Flow(30), layers, time=np.linspace(0, 3, 3001), **task)
    sparse = run(model, dc.Flow(30), layers, time=[0, 3], **task)
    assert dense.log_gap.min() < sparse.log_gap.min() - 3
    assert sparse.best_log_gap[-1] < sparse.log_gap.min() - 3


@pytest.mark.slow
@pytest.mark.parametrize("loss", ["logistic", "squared"])
@pytest.mark.parametrize("decay", [0.0, 0.5])
def test_flows_solved_at_once_are_the_flows_alone(monkeypatch, loss, decay):
    """There are more runs than lanes, of unequal work, and with decay they turn stiff."""
    starts = dc.Polar([*np.linspace(-3, 3, 22), math.pi], [1e-30, 0.3, 1.0, 40.0])

    def flows(**chunks):
        method = dc.Flow(1e4, weight_decay=decay)
        runs = dc.simulate(
            dc.Linear([1, 2, 3]), method, initialization=starts, loss_function=loss, chunks=chunks
        )
        return runs.compute()

    together = flows(initialization=-1)
    assert (together.status == "ok").all()
    monkeypatch.setattr(solver, "_SECONDS_PER_SLICE", 1e-3)
    for size in (1, 13):
        assert flows(initialization=size).equals(together)


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_a_huge_norm_turns_where_the_forces_balance(depth):
    """On the circle g(r) tends to π/(6r²), which meets (1 - cos θ)/π at θ·r = π/√3."""
    starts = dc.Polar(1.5, [1e6, 1e15, 1e30, 1e90])
    runs = dc.simulate(dc.Linear(depth), dc.Flow(1), initialization=starts)
    assert_allclose(runs.turning_angle * runs.turning_norm, math.pi / math.sqrt(3), rtol=1e-7)


def test_the_flow_of_too_wide_a_network_is_refused():
    with pytest.raises(ValueError, match=r"66,304 weights.*16,384.*or GD"):
        dc.simulate(dc.MLP(3, 256, "identity"), dc.Flow(1))
