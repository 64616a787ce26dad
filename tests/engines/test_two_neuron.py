"""Two neurons on spherical inputs."""

import math

import numpy as np
import oracles
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, optimize, special, stats

import dirconv_xr as dc

ACTIVATIONS = list(oracles.ACTIVATIONS)
START, TARGET = np.array([[0.9, -1.1], [0.4, 0.7]]), np.array([0.6, 0.8])


def run(method, start, activation="relu", **keywords):
    start = start if isinstance(start, dc.Pair | dc.NormalStart) else dc.Pair(*start)
    return dc.simulate(dc.TwoNeuron(activation), method, initialization=start, **keywords).compute()


def path_of(runs):
    return runs.weight.transpose("time", ...).values


@pytest.mark.parametrize("case", oracles.reference_cases("two_neuron"), ids="{0[start]}".format)
def test_reference_trajectories(case):
    runs = run(dc.Flow(case["time"][-1]), case["start"], target=case["target"], time=case["time"])
    assert_allclose(path_of(runs), case["weight"], atol=1e-7, rtol=0)
    assert_allclose(runs.loss, case["loss"], rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "radii"),
    [(dc.Sphere(2), (np.array([2.0]), np.ones(1))), (dc.Gaussian(), oracles.gaussian_radii())],
    ids=["sphere", "gaussian"],
)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gd_against_autodiff(activation, law, radii):
    def inputs(step, weights):
        return oracles.plane_rule([TARGET, *weights], *radii)

    method = dc.GD(0.7, 8, weight_decay=0.03)
    runs = run(method, START, activation, distribution=law, target=TARGET, time=range(9))
    path = oracles.descend([START], TARGET, [0.7] * 8, inputs, 0.03, activation)
    losses = [oracles.loss([w], *inputs(0, w), TARGET, activation) for w in path]
    assert_allclose(path_of(runs), path, atol=1e-8, rtol=0)
    assert_allclose(runs.loss, losses, rtol=1e-8)
    cosines = path @ TARGET / np.linalg.norm(path, axis=-1)
    assert_allclose(runs.angle.T, np.arccos(cosines), atol=1e-7)
    assert_allclose(runs.log_gap.T, np.log1p(cosines * [-1, 1]), atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("law", "dimension", "lengths"),
    [
        (dc.Sphere(), 5, None),
        (dc.Ball(3), 2, stats.powerlaw(2, scale=3)),
        (dc.StudentT(5), 2, stats.burr12(2, 2.5, scale=5**0.5)),
        (dc.Radial(stats.gamma(3)), 2, stats.gamma(3)),
    ],
    ids=lambda value: getattr(value, "label", ""),
)
def test_a_step_on_each_other_law(law, dimension, lengths):
    radii = oracles.shadow_radii(dimension)
    if lengths:
        nodes, masses = special.roots_sh_legendre(80)
        radii = lengths.isf(special.betainc(5, 5, nodes)), masses * stats.beta(5, 5).pdf(nodes)

    def inputs(step, weights):
        return oracles.plane_rule([TARGET, *weights], *radii, size=400)

    keywords = {"distribution": law, "dimension": dimension, "target": TARGET, "time": [1]}
    runs = run(dc.GD(1.0, 1), START, ["relu", "tanh"], **keywords).isel(time=0)
    for activation in ("relu", "tanh"):
        weights = oracles.descend([START], TARGET, [1.0], inputs, 0.0, activation)[1]
        found = runs.sel(activation=activation)
        assert_allclose(found.norm, np.linalg.norm(weights, axis=1), rtol=1e-7)
        assert_allclose(found.angle, oracles.angle_between(weights, TARGET), rtol=1e-7)


def test_gd_tends_to_the_flow_at_first_order():
    flow = run(dc.Flow(4, 0.05), START, ACTIVATIONS, time=[4]).weight
    errors = [
        np.abs(run(dc.GD(4 / n, n, 0.05), START, ACTIVATIONS, time=[n]).weight - flow.values)
        for n in (100, 200)
    ]
    coarse, fine = (error.max(["neuron", "coordinate"]).values for error in errors)
    assert_allclose(coarse / fine, 2, rtol=0.02)


@pytest.mark.parametrize(
    ("start", "until", "expected"),
    [([[10, 1], [0, -10]], 300, 10.28707856), ([[3, 4], [4, -3]], 200, 87.29975681)],
)
def test_the_flows_crossing_times_whatever_is_recorded(start, until, expected):
    assert_allclose(run(dc.Flow(until), start, time=[until]).crossing_time, expected, rtol=1e-8)
    assert run(dc.Flow(0.99 * expected), start, time=[1]).crossing_time == math.inf


def test_a_descent_crosses_between_its_records():
    runs = run(dc.GD(dc.PowerSchedule(0.1, -1), 100), [[1, 0.01], [0, -1]], time=[0, 100])
    assert_allclose(runs.crossing_time, sum(0.1 / n for n in range(1, 18)), rtol=1e-12)


def test_sgd_crosses_at_the_first_step_that_changes_a_side():
    runs = run(dc.SGD(0.2, 4, 300), [[1, 0.5], [-1, -0.8]], seed=range(4), time=range(301))
    across = runs.weight.sel(coordinate=1)
    crossed = (across * across.isel(time=0) < 0).any("neuron")
    assert crossed.any("time").all()
    assert_allclose(runs.crossing_time, 0.2 * crossed.argmax("time"))


@pytest.mark.parametrize("method", [dc.Flow(1e5), dc.GD(1.0, 6000)])
def test_angles_beneath_the_resolution_are_no_crossing(method):
    # Opposite neurons stay so and act as one linear unit, which never reaches the target.
    runs = run(method, [[-0.2, 1.4], [0.2, -1.4]], target=TARGET, time=[method.end])
    assert runs.angle.sel(neuron=1) < runs.resolution <= 1e-7
    assert runs.crossing_time == math.inf


def test_the_solvers_noise_stays_well_beneath_the_resolution():
    # The angle of opposite neurons is stiff, and in truth below 1e-15 at all these times.
    vectors = np.random.default_rng(0).normal(size=(20, 2))
    starts = {str(w): dc.Pair(w, -w) for w in vectors}
    time = np.geomspace(3000, 1e5, 1000)
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(1e5), initialization=starts, time=time).compute()
    assert (runs.angle.sel(neuron=1) < runs.resolution / 10).all()
    assert (runs.crossing_time == math.inf).all()


def test_neurons_on_the_targets_line_never_cross_it():
    runs = run(dc.Flow(100), [[3, 4], [-0.6, -0.8]], ACTIVATIONS, target=TARGET, time=[100])
    assert_array_equal(runs.crossing_time, math.inf)
    assert (runs.angle.sel(neuron=1) < runs.resolution).all()


def test_opposite_relu_neurons_are_a_linear_unit():
    keywords = {"distribution": dc.StudentT(4), "time": [1, 10, 40]}
    runs = run(dc.Flow(40), [[-1, 2], [1, -2]], **keywords)
    # The output is w·x, and each neuron feels half of its gradient.
    keywords["time"] = [0.5, 5, 20]
    linear = dc.simulate(dc.Linear(), dc.Flow(20), initialization=[-1, 2], **keywords).compute()
    assert_allclose(runs.weight.sel(neuron=1), linear.weight, atol=1e-8)
    assert_allclose(runs.log_gap.sel(neuron=2), linear.log_gap, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("flip", [0, 0.2])
@pytest.mark.parametrize("norm", [1e-3, 2.0, 1e5])
def test_opposite_relu_neurons_have_the_loss_of_their_unit_at_any_norm(norm, flip):
    start, teacher = np.array([norm, 1e-3]), dc.SignTeacher(flip)
    runs = run(dc.GD(1.0, 1), [start, -start], distribution=dc.Gaussian(), teacher=teacher)

    def loss_on(side, x2):
        def integrand(x1):
            margin = start @ [x1, x2]
            return np.logaddexp(0, -side * margin) * math.exp(-x1 * x1 / 2)

        ends = [x for x in np.array([1, 10, 50]) / norm if x < 12]
        return integrate.quad(integrand, 0, 12, points=ends or None, epsabs=0, epsrel=1e-11)[0]

    nodes, masses = special.roots_hermitenorm(8)
    losses = [(1 - flip) * loss_on(1, x2) + flip * loss_on(-1, x2) for x2 in nodes]
    assert_allclose(runs.loss[0], masses @ losses / math.pi, rtol=1e-9)


def test_the_angles_of_unit_neurons_meet_when_expected():
    start = dc.Pair(dc.Polar(2 * math.pi / 3), dc.Polar(math.pi / 3))

    def difference(time):
        return run(dc.Flow(3), start, time=[time]).angle.diff("neuron").item()

    assert_allclose(optimize.brentq(difference, 2.7, 2.8, xtol=1e-9), 2.7426666875, rtol=1e-8)


def test_any_plane_through_the_target_gives_the_same_run():
    basis = np.linalg.qr(np.random.default_rng(0).standard_normal((6, 2))).Q.T
    keywords = {"distribution": dc.Gaussian(), "time": [5, 30]}
    flat = run(dc.Flow(30), START, target=TARGET, **keywords)
    tilted = run(dc.Flow(30), START @ basis, target=TARGET @ basis, **keywords)
    for name in ("angle", "norm", "loss", "crossing_time"):
        assert_allclose(tilted[name], flat[name], rtol=1e-8)


@pytest.mark.parametrize("method", [dc.Flow(1), dc.GD(0.1, 10)])
@pytest.mark.parametrize("start", [[[1, 1, 0], [1, 0, 1]], dc.NormalStart()])
def test_exact_methods_refuse_starts_outside_one_plane(method, start):
    with pytest.raises(ValueError, match=r"one plane.*use SGD"):
        run(method, start, dimension=3)


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [2, 3, 12])
@pytest.mark.parametrize(
    ("law", "draw"),
    [(dc.Sphere(), oracles.unit_vectors), (dc.Gaussian(), lambda rng, n: rng.standard_normal(n))],
    ids=["sphere", "gaussian"],
)
def test_sgd_in_any_dimension_has_the_law_of_brute_force(law, draw, dimension):
    rng, rivals = np.random.default_rng(dimension), 3000
    start, target = rng.standard_normal((2, dimension)), rng.standard_normal(dimension)
    keywords = {"distribution": law, "target": target, "seed": range(150), "time": [6]}
    runs = run(dc.SGD(0.5, 2, 6), start, **keywords).isel(time=0)
    weights, signs = np.tile(start, (rivals, 1, 1)), np.array([1, -1])
    for _ in range(6):
        points = draw(rng, (rivals, 2, dimension))
        labels, hidden = np.sign(points @ target), points @ weights.mT
        pull = labels * special.expit(-labels * (np.maximum(hidden, 0) @ signs))
        weights += 0.5 * (pull[..., None] * signs * (hidden > 0)).mT @ points / 2
    angles = oracles.angle_between(weights, target)
    assert (stats.ks_2samp(runs.angle, angles).pvalue > 1e-3).all()
    assert (stats.ks_2samp(runs.norm, np.linalg.norm(weights, axis=-1)).pvalue > 1e-3).all()
    halfway = oracles.angle_between((weights + start) / 2, target)
    assert stats.ks_2samp(runs.angle, halfway).pvalue.min() < 1e-3
    assert np.isnan(runs.crossing_time).all() == (dimension > 2)


@pytest.mark.parametrize("law", [dc.Sphere(), dc.Ball(2), dc.StudentT(5)], ids=lambda law: law.kind)
def test_large_batches_follow_gd(law):
    runs = run(dc.SGD(0.3, 40_000, 10, 0.05), START, ACTIVATIONS, distribution=law, time=[10])
    assert_allclose(runs.weight, dc.population(runs, "gd").weight, atol=0.01)


@pytest.mark.parametrize(
    "method", [dc.GD, lambda rates, steps, decay: dc.SGD(rates, 4, steps, decay)]
)
def test_a_run_that_blows_up_harms_no_other(method):
    runs = run(method([0.1, 1000.0], 200, 1.0), START, time=[0, 200])
    assert runs.status.values.tolist() == ["ok", "diverged"]
    assert np.isnan(runs.angle.sel(learning_rate=1000, time=200)).all()
    assert_array_equal(runs.weight[0], run(method(0.1, 200, 1.0), START, time=[0, 200]).weight)
