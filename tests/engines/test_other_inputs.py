"""Finite samples, anisotropic Gaussians and users' samplers."""

import math

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats
from sklearn.svm import LinearSVC

import dirconv_xr as dc

POINTS = np.random.default_rng(0).standard_normal((60, 3)) * [1, 2, 0.5] + [0.2, 0, 0.1]
TARGET = np.array([2.0, -1.0, 2.0]) / 3
STARTS = np.array([[-0.7, 0.5, 0.4], [0.3, 0.9, -0.6]])
COVARIANCE = np.array([[2.0, 0.9], [0.9, 0.7]])


def cycle(points):
    """A sampler that deals these points in turn, so that every batch is known."""
    return dc.Sampler(lambda rng, size, dimension: np.resize(points, (size, dimension)), "cycle")


def known_sample(points):
    return dc.FiniteSample(cycle(points), len(points))


def run(model, method, distribution, start, **keywords):
    start = dc.Pair(*start) if np.ndim(start) == 2 else start
    runs = dc.simulate(model, method, distribution=distribution, initialization=start, **keywords)
    return runs.compute()


def assert_follows(runs, path, target=TARGET, rtol=1e-10):
    assert_allclose(runs.norm.T, np.linalg.norm(path, axis=-1), rtol=rtol)
    assert_allclose(runs.angle.T, oracles.angle_between(path, target), rtol=rtol)


def ellipse_rule(target, weight):
    factor = np.linalg.cholesky(COVARIANCE)
    normals = np.array([target, weight]) @ factor
    points, masses = oracles.plane_rule(normals, *oracles.gaussian_radii())
    return points @ factor.T, masses


NETWORKS = [
    *((dc.Linear(n), STARTS[0], oracles.balanced_layers(STARTS[0], n), None) for n in (1, 2, 4)),
    *((dc.TwoNeuron(name), STARTS, [STARTS], name) for name in oracles.ACTIVATIONS),
]
each_network = pytest.mark.parametrize(
    ("model", "start", "layers", "activation"), NETWORKS, ids=[n[0].label for n in NETWORKS]
)


@pytest.mark.slow
@each_network
@pytest.mark.parametrize("decay", [0.0, 0.1])
def test_sgd_on_known_batches_against_autodiff(model, start, layers, activation, decay):
    method = dc.SGD(dc.PowerSchedule(0.4, -0.3), 5, 12, decay)
    runs = run(model, method, cycle(POINTS), start, target=TARGET, time=range(13))
    rates, batches = 0.4 * np.arange(1, 13) ** -0.3, POINTS.reshape(12, 5, 3)
    path = oracles.descend(
        layers, TARGET, rates, lambda step, _: oracles.evenly(batches[step]), decay, activation
    )
    assert_follows(runs, path)


@pytest.mark.slow
@each_network
@pytest.mark.parametrize("decay", [0.0, 0.1])
def test_gd_on_a_known_sample_against_autodiff(model, start, layers, activation, decay):
    sample = known_sample(POINTS[:5])
    runs = run(model, dc.GD(0.3, 25, decay), sample, start, target=TARGET, time=range(26))
    whole = oracles.evenly(POINTS[:5])
    assert_follows(
        runs, oracles.descend(layers, TARGET, [0.3] * 25, lambda *_: whole, decay, activation)
    )


def test_batches_too_large_to_draw_at_once():
    points, arguments = POINTS[:4, :2], {"start": [-1, 0.5], "time": [1, 2, 3]}
    large = run(dc.Linear(3), dc.SGD(0.3, 100_000, 3), cycle(points), **arguments)
    exact = run(dc.Linear(3), dc.GD(0.3, 3), known_sample(points), **arguments)
    assert_allclose(large.weight, exact.weight, rtol=1e-10)


def test_sgd_draws_from_its_training_set_evenly_and_with_replacement():
    points = np.array([[1.0, 0.0], [1.0, 1.0], [1.0, -1.0]])
    runs = run(dc.Linear(), dc.SGD(1e-6, 2, 2000), known_sample(points), [0, 0], time=range(2001))
    sums = np.rint(np.diff(runs.weight.sel(coordinate=1)) / 0.25e-6).astype(int)
    assert (
        stats.chisquare(np.bincount(sums + 2), np.array([1, 2, 3, 2, 1]) / 9 * 2000).pvalue > 0.01
    )


def test_a_seed_keeps_its_training_set_under_every_method():
    sample = dc.FiniteSample(dc.Gaussian(), 20)
    offsets = [
        run(dc.Linear(), method, sample, [0, 1], seed=[0, 1], time=[1]).max_margin_offset
        for method in (dc.Flow(1), dc.GD(0.1, 1), dc.SGD(0.1, 3, 1))
    ]
    assert_array_equal(offsets[0], offsets[1])
    assert_array_equal(offsets[0], offsets[2])
    assert offsets[0][0] != offsets[0][1]
    assert offsets[0].sample_size == 20


@pytest.mark.parametrize("size", [2, 7, 60])
def test_the_max_margin_direction_against_scikit_learn(size):
    points = POINTS[:size]
    signed = np.sign(points @ TARGET)[:, None] * points
    machine = LinearSVC(C=1e6, loss="hinge", fit_intercept=False, tol=1e-10, max_iter=10**7)
    machine.set_params(random_state=0).fit([*signed, *-signed], [1] * size + [-1] * size)
    best = machine.coef_[0]
    runs = run(dc.Linear(), dc.Flow(1e12), known_sample(points), STARTS[0], target=TARGET)
    assert_allclose(runs.max_margin_offset, oracles.angle_between(best, TARGET), rtol=1e-6)
    assert_allclose(runs.max_margin_angle[0], oracles.angle_between(STARTS[0], best), rtol=1e-6)
    assert runs.max_margin_angle[-1] < 0.05


@pytest.mark.slow
def test_the_mean_max_margin_offset_on_the_circle():
    samples = [dc.FiniteSample(dc.Sphere(), size) for size in (3, 30)]
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 1), distribution=samples, seed=range(300), time=[0])
    ratios = runs.max_margin_offset.compute() / (math.pi / (2 * (runs.sample_size + 1)))
    assert (stats.ttest_1samp(ratios, 1, axis=1).pvalue > 0.01).all()
    assert (stats.ttest_1samp(ratios, 1.3, axis=1).pvalue < 0.01).all()


@pytest.mark.parametrize("model", [dc.Linear(3), dc.TwoNeuron("relu"), dc.TwoNeuron("tanh")])
def test_the_flow_on_a_finite_sample_is_the_limit_of_small_steps(model):
    start = STARTS[:, :2] if model.neurons == 2 else STARTS[0, :2]
    arguments = {"distribution": dc.FiniteSample(dc.Sphere(), 12), "start": start, "seed": range(4)}
    flow = run(model, dc.Flow(20, 0.01), time=[5, 20], **arguments)
    descent = run(model, dc.GD(5e-4, 40_000, 0.01), time=[10_000, 40_000], **arguments)
    assert_allclose(flow.weight, descent.weight, atol=2e-3)


def test_a_finite_sample_reports_the_population_loss():
    sample = dc.FiniteSample(dc.Sphere(), 5)
    runs = run(dc.Linear(2), dc.GD(0.5, 30), sample, [0, 1], target=[3, 4], time=[0, 30])
    for weight, loss in zip(runs.weight.values, runs.loss.values, strict=True):
        rule = oracles.circle_rule([(3, 4), weight])
        assert_allclose(loss, oracles.loss([weight[None]], *rule, np.array([3.0, 4]), None))


@pytest.mark.parametrize("depth", [1, 3])
def test_the_anisotropic_gradient_and_loss_against_autodiff(depth):
    start, target = [-0.9, 0.4], np.array([0.6, 0.8])
    law, method = dc.Anisotropic(COVARIANCE), dc.GD(0.4, 10, 0.02)
    runs = run(dc.Linear(depth), method, law, start, target=target, time=range(11))
    layers = oracles.balanced_layers(start, depth)
    path = oracles.descend(
        layers, target, [0.4] * 10, lambda _, w: ellipse_rule(target, w[0]), 0.02
    )
    losses = [oracles.loss([w[None]], *ellipse_rule(target, w), target, None) for w in path]
    assert_allclose(runs.weight, path, atol=1e-9)
    assert_allclose(runs.loss, losses, rtol=1e-9)
    points, masses = ellipse_rule(target, start)
    assert_allclose(runs.c0, masses @ np.hypot(*points.T), rtol=1e-9)


def test_a_round_covariance_is_the_gaussian():
    laws = [dc.Anisotropic(4 * np.eye(3)), dc.Gaussian(2)]
    runs = run(dc.Linear([1, 3]), dc.Flow(10), laws, STARTS[0], target=TARGET, time=[1, 10])
    for name in ("angle", "norm", "loss", "turning_time", "turning_angle", "turning_norm", "c0"):
        assert_allclose(runs[name][0], runs[name][1], rtol=1e-7, atol=1e-11, err_msg=name)


def test_anisotropic_sgd_with_large_batches_follows_gd():
    law = dc.Anisotropic([[2, 0.9, 0], [0.9, 0.7, 0.2], [0, 0.2, 3]])
    runs = run(dc.Linear([1, 2]), dc.SGD(0.3, 40_000, 10), law, STARTS[0], target=TARGET)
    exact = dc.population(runs, "gd").compute()
    assert_allclose(runs.angle, exact.angle, atol=0.01)
    assert_allclose(runs.norm, exact.norm, atol=0.01)


@pytest.mark.parametrize("end", [1e7, 1e9])
def test_anisotropy_slows_the_gap_to_a_power_law(end):
    law = dc.Anisotropic(np.diag([1, 9]))
    runs = run(dc.Linear(), dc.Flow(end), law, [1, 0], target=[1, 1], time=[end / 100, end])
    assert_allclose(np.diff(runs.log_gap) / math.log(100), -4 / 3, rtol=0.01)


@pytest.mark.parametrize("method", [dc.Flow(1), dc.GD(0.1, 1)])
@pytest.mark.parametrize(
    ("model", "law"), [(dc.Linear(), cycle(POINTS)), (dc.TwoNeuron(), dc.Anisotropic(COVARIANCE))]
)
def test_exact_methods_refuse_laws_without_a_gradient(model, law, method):
    with pytest.raises(ValueError, match=r"no exact gradient.*use SGD"):
        dc.simulate(model, method, distribution=law)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda rng, size, dimension: np.ones((dimension, size)), "shape"),
        (lambda rng, size, dimension: np.ones(size), "shape"),
        (lambda rng, size, dimension: None, "real numbers"),
        (lambda rng, size, dimension: np.ones((size, dimension), complex), "real numbers"),
        (lambda rng, size, dimension: np.full((size, dimension), np.nan), "finite"),
        (lambda rng, size, dimension: np.full((size, dimension), np.inf), "finite"),
    ],
)
def test_a_sampler_that_returns_nonsense_is_named(function, message):
    with pytest.raises(ValueError, match=f"Sampler 'mine'.*{message}"):
        run(dc.Linear(), dc.SGD(0.1, 4, 5), dc.Sampler(function, "mine"), [1, 1])


def test_a_samplers_loss_is_estimated_on_one_held_out_sample_and_says_so():
    normal = dc.Sampler(lambda rng, size, dimension: rng.standard_normal((size, dimension)), "own")
    runs = run(dc.Linear(), dc.SGD(0.1, 4, 5), normal, [2, 0], seed=[0, 1], time=[0])
    exact = run(dc.Linear(), dc.SGD(0.1, 4, 5), dc.Gaussian(), [2, 0], time=[0])
    expected = integrate.quad(lambda x: -2 * special.log_expit(2 * x) * stats.norm.pdf(x), 0, 12)
    assert_allclose(exact.loss, expected[0], rtol=1e-9)
    assert_allclose(runs.loss, expected[0], rtol=0.03)
    assert runs.loss[0] == runs.loss[1]
    assert "held-out" in runs.loss.attrs["comment"]
    assert "comment" not in exact.loss.attrs


@pytest.mark.parametrize("law", [dc.Gaussian(), dc.Anisotropic(np.diag([1, 4, 0.25, 2]))])
def test_the_held_out_loss_of_two_neurons_outside_the_plane(law):
    rng = np.random.default_rng(3)
    start, target = rng.standard_normal((2, 4)), rng.standard_normal(4)
    runs = run(dc.TwoNeuron(), dc.SGD(0.1, 4, 1), law, start, target=target, time=[0])
    covariance = getattr(law, "covariance", np.eye(4))
    points = oracles.evenly(rng.multivariate_normal(np.zeros(4), covariance, 200_000))
    assert_allclose(runs.loss, oracles.loss([start], *points, target, "relu"), rtol=0.03)
    assert "held-out" in runs.loss.attrs["comment"]
