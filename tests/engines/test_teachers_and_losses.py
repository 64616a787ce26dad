"""Exact gradients and losses, against quadrature of their definitions."""

import functools
import itertools
import math

import definitions
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.engines import dispatch
from dirconv_xr.engines.general.engine import GENERAL
from dirconv_xr.extend import LossFunction

TARGET = np.array([0.6, 0.8])
PAIR = np.array([[0.9, -1.1], [0.4, 0.7]])
TEACHERS = [dc.SignTeacher(), dc.SignTeacher(0.15), dc.LogisticTeacher(3)]
LOSSES = list(definitions.LOSSES)
# Each distribution and dimension, with the law of the length in a plane.
CIRCLE = dc.Sphere(2), 2, 2.0
GAUSSIAN = dc.Gaussian(0.8), 7, stats.chi(2, scale=0.8)
STUDENT = dc.StudentT(5), 4, stats.burr12(2, 2.5, scale=5**0.5)
DISC = dc.Sphere(2), 4, stats.powerlaw(2, scale=2)


def one_step(model, weights, distribution, dimension=2, **task):
    """Take a step of size 1, which adds the force."""
    rows, target = np.pad(weights, ((0, 0), (0, dimension - 2))), np.pad(TARGET, (0, dimension - 2))
    start = dc.Pair(*rows) if len(rows) == 2 else rows[0]
    task |= {"distribution": distribution, "initialization": start, "target": target}
    return dc.simulate(model, dc.GD(1.0, 1), time=[0, 1], **task).compute()


def assert_steps(runs, weights, loss, force, rtol):
    stepped, last = weights + force, runs.isel(time=1)
    assert_allclose(runs.loss[0], loss, rtol=rtol)
    assert_allclose(last.norm, np.linalg.norm(stepped, axis=1).squeeze(), rtol=rtol)
    assert_allclose(last.norm * np.cos(last.angle), (stepped @ TARGET).squeeze(), atol=rtol * 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    "inputs", [CIRCLE, GAUSSIAN, STUDENT, DISC], ids=lambda case: case[0].label
)
@pytest.mark.parametrize("weight", [(-1.1, 0.4), (2.0, 2.3)])
def test_linear_networks_on_spherical_inputs(inputs, weight):
    (distribution, dimension, lengths), weights = inputs, np.array([weight])
    losses = [loss for loss in LOSSES if inputs is not STUDENT or loss != "exponential"]
    task = {"teacher": TEACHERS, "loss_function": losses}
    runs = one_step(dc.Linear(), weights, distribution, dimension, **task)
    rims = [2.0] if inputs is DISC else []
    points, masses = definitions.ray_rule(TARGET, weights, lengths, size=72, rims=rims)
    for teacher, loss in itertools.product(TEACHERS, losses):
        chances = definitions.chance_of_one(teacher, points @ TARGET)
        expected = definitions.loss_and_force(weights, points, masses, chances, loss)
        assert_steps(runs.sel(teacher=teacher.label, loss_function=loss), weights, *expected, 1e-8)


def test_linear_networks_on_anisotropic_inputs():
    covariance, weights = np.array([[2.0, 0.9], [0.9, 0.7]]), np.array([[-0.9, 0.4]])
    task = {"teacher": TEACHERS[1:], "loss_function": LOSSES}
    runs, factor = (
        one_step(dc.Linear(), weights, dc.Anisotropic(covariance), **task),
        np.linalg.cholesky(covariance),
    )
    white, masses = definitions.ray_rule(TARGET @ factor, weights @ factor, stats.chi(2), size=72)
    for teacher, loss in itertools.product(TEACHERS[1:], LOSSES):
        chances = definitions.chance_of_one(teacher, white @ factor.T @ TARGET)
        expected = definitions.loss_and_force(weights, white @ factor.T, masses, chances, loss)
        assert_steps(runs.sel(teacher=teacher.label, loss_function=loss), weights, *expected, 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [CIRCLE, GAUSSIAN], ids=lambda case: case[0].label)
@pytest.mark.parametrize(
    ("activation", "teacher", "loss"),
    [
        ("relu", TEACHERS[2], "logistic"),
        ("relu", TEACHERS[1], "hinge"),
        ("softplus", TEACHERS[1], "exponential"),
        ("tanh", TEACHERS[2], "squared"),
    ],
    ids=str,
)
def test_two_neurons(inputs, activation, teacher, loss):
    task = {"teacher": teacher, "loss_function": loss}
    runs = one_step(dc.TwoNeuron(activation), PAIR, *inputs[:2], **task)
    expected = definitions.in_plane(PAIR, TARGET, inputs[2], teacher, loss, activation, size=48)
    assert_steps(runs, PAIR, *expected, 1e-8)


class Huber(LossFunction):
    kinks = (-0.5, 1.0)

    def evaluate(self, z):
        slope = min(max(z - 1.0, -1.5), 0.0)
        return slope * (z - 1.0 - slope / 2), slope


def test_a_users_loss_with_two_kinks():
    def huber(z):
        slope = np.where(z.real > 1, 0, np.where(z.real < -0.5, -1.5, z - 1))
        return slope * (z - 1 - slope / 2)

    weights, angles = np.array([[-1.1, 0.4]]), np.linspace(0, 2 * np.pi, 100_000, endpoint=False)
    points = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    chances = definitions.chance_of_one(TEACHERS[2], points @ TARGET)
    expected = definitions.loss_and_force(weights, points, 0 * angles + 1e-5, chances, huber)
    runs = one_step(dc.Linear(), weights, dc.Sphere(2), teacher=TEACHERS[2], loss_function=Huber())
    assert_steps(runs, weights, *expected, 1e-8)


def test_noisy_labels_stop_the_norm_and_make_the_rate_linear():
    teachers = [dc.SignTeacher(0.1), dc.LogisticTeacher(3)]
    runs = dc.simulate(dc.Linear(), dc.Flow(5000), teacher=teachers, time=[4000, 5000]).compute()
    assert_allclose(runs.norm.isel(time=-1).squeeze(), [3.054361, 3], rtol=1e-6)
    assert_allclose(runs.log_gap.diff("time").squeeze() / -1000, [0.166744, 0.168479], rtol=1e-5)


def test_the_exponential_loss_keeps_tiny_angles():
    # On standard normal inputs with flips, the loss is a sum of normal distribution functions.
    task = {"distribution": dc.Gaussian(), "loss_function": "exponential", "teacher": TEACHERS[1]}
    start = dc.Polar(1.0)
    runs = dc.simulate(dc.Linear(), dc.Flow(2000), initialization=start, time=[1000, 2000], **task)
    norm, loss = runs.norm.values[-1], runs.loss.values[-1]
    chances = 0.85 * stats.norm.cdf(-norm) + 0.15 * stats.norm.cdf(norm)
    assert_allclose(loss, 2 * math.exp(norm**2 / 2) * chances, rtol=1e-9)
    # Across the target the force is -L·w⊥, by Stein's lemma.
    assert_allclose(np.diff(runs.log_gap) / 1000, -2 * loss, rtol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method", "distribution"),
    [
        (dc.Linear([1, 3]), dc.GD(0.1, 40, 0.01), dc.Ball(2)),
        (dc.Linear([1, 3]), dc.Flow(4, 0.01), dc.Sphere(2)),
        (dc.Linear(2), dc.GD(0.1, 40), dc.FiniteSample(dc.Ball(), 30)),
        (dc.TwoNeuron(), dc.GD(0.1, 40), dc.FiniteSample(dc.Ball(), 30)),
    ],
)
@pytest.mark.parametrize(("teacher", "loss"), [(TEACHERS[1], "hinge"), (TEACHERS[2], "logistic")])
def test_each_fast_engine_equals_the_general_one(
    monkeypatch, model, method, distribution, teacher, loss
):
    task = {"distribution": distribution, "teacher": teacher, "loss_function": loss}
    run = functools.partial(dc.simulate, model, method, target=TARGET, seed=3, time=[2, 4], **task)
    fast = run()[["angle", "norm", "loss", "weight"]].compute()
    monkeypatch.setattr(dispatch, "ENGINES", (GENERAL,))
    xr.testing.assert_allclose(run()[list(fast)].compute(), fast, rtol=1e-7, atol=1e-9)


class Quartic(LossFunction):
    def evaluate(self, z):
        return z**4, 4 * z**3


@pytest.mark.parametrize(
    ("distribution", "loss", "reason"),
    [
        (dc.StudentT(30), "exponential", "no faster than exponentially"),
        (dc.Radial(stats.lognorm(0.5)), "exponential", "no faster than exponentially"),
        (dc.Radial(stats.gamma(3)), "exponential", "no faster than exponentially"),
        (dc.FiniteSample(dc.StudentT(5), 9), "exponential", "no faster than exponentially"),
        (dc.StudentT(4), Quartic(), "no moment of order 4"),
    ],
)
@pytest.mark.parametrize("method", [dc.Flow(1), dc.SGD(0.1, 1, 9)])
def test_an_infinite_loss_is_refused_at_the_call(distribution, loss, reason, method):
    with pytest.raises(ValueError, match=f"loss is infinite.*{reason}.*Gaussian"):
        dc.simulate(dc.Linear(), method, distribution=distribution, loss_function=loss)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("distribution", "loss", "expected"),
    [
        (
            dc.StudentT(2.5),
            "squared",
            0.5 - math.sqrt(2.5 / math.pi) * math.gamma(0.75) / math.gamma(1.25) + 2.5,
        ),
        (dc.StudentT(5), Quartic(), 25),
        (dc.Radial(stats.rayleigh()), "exponential", 2 * math.exp(0.5) * stats.norm.cdf(-1)),
    ],
)
def test_a_finite_loss_on_an_unbounded_law_is_not_refused(distribution, loss, expected):
    runs = one_step(dc.Linear(), TARGET[None], distribution, loss_function=loss)
    assert_allclose(runs.loss[0], expected, rtol=1e-7)
