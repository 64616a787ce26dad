"""Optimizers, losses and MLPs against optax on explicit layers, with the target off the axes."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import oracles
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.dataset import decoding
from dirconv_xr.engines import dispatch
from dirconv_xr.engines.general import engine
from dirconv_xr.engines.general.data import Axes, Data

TARGET = np.array([2.0, -1.0, 2.0]) / 3
START = [0.3, 0.9, -0.5]
POOL = np.random.default_rng(0).standard_normal((2**14, 3)) * [1.0, 2.0, 0.5] + [0.2, 0.0, 0.1]
# Training and held-out samples are then both the pool's first rows.
FIXED = dc.Sampler(lambda rng, size, dimension: POOL[:size], "pool")
LOSSES = {
    "logistic": lambda z: jax.nn.softplus(-z),
    "exponential": lambda z: jnp.exp(-z),
    "hinge": lambda z: jax.nn.relu(1 - z),
    "squared": lambda z: (1 - z) ** 2 / 2,
}
ACTIVATIONS = oracles.ACTIVATIONS | {"identity": lambda z: z}
UNIT_LENGTH = optax.stateless(
    lambda g, _: jax.tree.map(lambda x: x / jnp.sqrt(sum(jnp.sum(w**2) for w in g)), g)
)


def random_layers(*widths):
    rng = np.random.default_rng(1)
    return [rng.standard_normal((b, a)) / a**0.5 for a, b in itertools.pairwise(widths)]


def output(layers, points, activation):
    for layer in layers[:-1]:
        points = ACTIVATIONS[activation](points @ layer.T)
    return (points @ layers[-1].T)[:, 0]


def train(layers, rule, points, masses, activation="identity", loss="logistic", fixed=()):
    """Return each layer at every step. ``points`` has the axes (step, sample, coordinate)."""

    def objective(layers, x):
        margins = jnp.sign(x @ TARGET) * output([*layers, *fixed], x, activation)
        return jnp.sum(masses * LOSSES[loss](margins))

    def step(carry, x):
        layers, state = carry
        updates, state = rule.update(jax.grad(objective)(layers, x), state, layers)
        return (optax.apply_updates(layers, updates), state), layers

    padded = np.concatenate([points, points[:1]])
    return [np.asarray(w) for w in jax.lax.scan(step, (layers, rule.init(layers)), padded)[1]]


def decayed(decay, rule):
    return optax.chain(optax.add_decayed_weights(decay), rule)


def assert_follows(runs, vectors):
    vectors = np.squeeze(np.moveaxis(vectors, 0, -2))
    np.testing.assert_allclose(runs.norm, np.linalg.norm(vectors, axis=-1), rtol=1e-10)
    np.testing.assert_allclose(runs.angle, oracles.angle_between(vectors, TARGET), atol=1e-10)


def on_pool(model, method, start, distribution=FIXED, **options):
    options = {"time": range(method.steps + 1), "target": TARGET} | options
    return dc.simulate(
        model, method, distribution=distribution, initialization=start, **options
    ).compute()


def batches(steps, size):
    return POOL[: steps * size].reshape(steps, size, 3), 1 / size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("optimizer", "rule"),
    [
        (dc.Plain(), decayed(0.02, optax.sgd(0.01))),
        (dc.Momentum(0.8), decayed(0.02, optax.sgd(0.01, 0.8))),
        (dc.Momentum(nesterov=True), decayed(0.02, optax.sgd(0.01, 0.9, nesterov=True))),
        (dc.Adam(0.8, 0.99, 1e-4), decayed(0.02, optax.adam(0.01, 0.8, 0.99, 1e-4))),
        (dc.Adam(decoupled=True), optax.adamw(0.01, weight_decay=0.02)),
        (dc.Sign(), decayed(0.02, optax.sign_sgd(0.01))),
        (dc.Normalized(), decayed(0.02, optax.chain(UNIT_LENGTH, optax.sgd(0.01)))),
    ],
)
def test_each_optimizer_trains_a_relu_network_as_optax_does(optimizer, rule):
    layers = random_layers(3, 6, 6, 1)
    method = dc.SGD(0.01, 8, 300, 0.02, optimizer=optimizer)
    runs = on_pool(dc.MLP(3, 6), method, dc.Layers(layers))
    path = train(layers, rule, *batches(300, 8), "relu")
    assert_follows(runs, oracles.end_to_end(path))
    last, held_out = [layer[-1] for layer in path], POOL[:1024]
    margins = np.sign(held_out @ TARGET) * output(last, held_out, "relu")
    gaps = [np.linalg.norm(b.T @ b - a @ a.T) for a, b in itertools.pairwise(last)]
    expected = [LOSSES["logistic"](margins).mean(), np.mean(np.array(margins) <= 0), max(gaps)]
    found = runs[["loss", "error", "imbalance"]].isel(time=-1).to_dataarray()
    np.testing.assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("activation", "loss"), [("tanh", "hinge"), ("softplus", "squared"), ("relu", "exponential")]
)
def test_gd_takes_any_activation_and_loss_on_a_sample_of_several_tiles(activation, loss):
    layers, schedule = random_layers(3, 9, 1), dc.PowerSchedule(0.05, -0.5)
    runs = on_pool(
        dc.MLP(2, 9, activation),
        dc.GD(schedule, 200),
        dc.Layers(layers),
        dc.FiniteSample(FIXED, 600),
        loss_function=loss,
    )
    rule = optax.sgd(lambda n: jnp.asarray(schedule.rates(np.arange(201)))[n])
    path = train(layers, rule, np.tile(POOL[:600], (200, 1, 1)), 1 / 600, activation, loss)
    assert_follows(runs, oracles.end_to_end(path))
    upper, lower = path[1], path[0]
    expected = np.linalg.norm(upper.mT @ upper - lower @ lower.mT, axis=(1, 2))
    np.testing.assert_allclose(runs.imbalance, expected, rtol=1e-9)


def test_two_neurons_under_adam():
    start = random_layers(3, 2)
    method = dc.SGD(0.02, 4, 300, optimizer=dc.Adam())
    runs = on_pool(dc.TwoNeuron(), method, dc.Pair(*start[0]))
    (path,) = train(start, optax.adam(0.02), *batches(300, 4), "relu", fixed=[np.array([[1, -1]])])
    assert_follows(runs, path)


def test_normalized_steps_of_linear_are_those_of_wide_balanced_layers():
    method = dc.SGD(0.01, 4, 300, 0.1, optimizer=dc.Normalized())
    rule = decayed(0.1, optax.chain(UNIT_LENGTH, optax.sgd(0.01)))
    path = train(oracles.balanced_layers(START, 3), rule, *batches(300, 4))
    assert_follows(on_pool(dc.Linear(3), method, START), oracles.end_to_end(path))


@pytest.mark.slow
def test_gd_under_adam_follows_the_population_gradient_in_the_users_axes():
    layers, normal = random_layers(3, 4, 1), stats.norm()
    nodes, masses = np.polynomial.legendre.leggauss(200)
    nodes, masses = 9 * nodes, 9 * masses * normal.pdf(9 * nodes)

    def loss(layers):
        # ln(1 + e^-z) = ln 2cosh(z/2) - z/2, and the first term does not depend on the label.
        w = oracles.end_to_end(layers)[0]
        half = jnp.linalg.norm(w) * nodes / 2
        return masses @ jnp.logaddexp(half, -half) - w @ TARGET / (2 * np.pi) ** 0.5

    rule, path, gradient = optax.adam(0.003), [layers], jax.jit(jax.grad(loss))
    state = rule.init(layers)
    for _ in range(100):
        updates, state = rule.update(gradient(path[-1]), state)
        path.append(optax.apply_updates(path[-1], updates))
    method = dc.GD(0.003, 100, optimizer=dc.Adam())
    runs = on_pool(dc.MLP(2, 4, "identity"), method, dc.Layers(layers), dc.Gaussian())
    assert_follows(runs, np.array([oracles.end_to_end(layers) for layers in path]))
    np.testing.assert_allclose(runs.loss[-1], loss(path[-1]), rtol=1e-9)
    np.testing.assert_allclose(runs.error, runs.angle / np.pi)


def test_sign_descent_leaves_a_coordinate_alone_where_the_inputs_are_zero():
    flat = dc.Sampler(lambda rng, size, dimension: POOL[:size] * [1, 1, 0], "flat")
    runs = on_pool(dc.Linear(), dc.SGD(0.01, 8, 200, optimizer=dc.Sign()), START, flat)
    points, mass = batches(200, 8)
    (path,) = train([np.array([START])], optax.sign_sgd(0.01), points * [1, 1, 0], mass)
    assert (path[:, 0, 2] == START[2]).all()
    assert_follows(runs, path)


@pytest.mark.parametrize("method", [dc.Flow(20, 0.01), dc.GD(0.1, 200, 0.01)])
@pytest.mark.parametrize("distribution", [dc.Ball(2), dc.Anisotropic(np.diag([1.0, 4.0, 0.5]))])
def test_balanced_layers_equal_linear(method, distribution):
    run = functools.partial(dc.simulate, method=method, distribution=distribution, target=TARGET)
    layers = dc.Layers(oracles.balanced_layers(START, 4))
    wide = run(dc.MLP(4, 3, "identity"), initialization=layers).compute()
    narrow = run(dc.Linear(4), initialization=START).compute()
    for name in ("angle", "norm", "loss", "turning_time"):
        np.testing.assert_allclose(wide[name], narrow[name], rtol=1e-7, atol=1e-9, err_msg=name)
    # As angles, since whole vectors are accurate to a fixed angle and not to a share of the gap.
    np.testing.assert_allclose(*(np.exp(r.best_log_gap / 2) for r in (wide, narrow)), atol=1e-9)
    assert method.end == 200 or wide.imbalance.max() < 1e-9


@settings(max_examples=8)
@given(st.integers(2, 4), st.integers(1, 6), st.floats(0.3, 2), st.integers(0, 99))
def test_the_linear_flow_keeps_its_imbalance(depth, width, scale, seed):
    model, start = dc.MLP(depth, width, "identity"), dc.LayerStart(scale)
    runs = dc.simulate(model, dc.Flow(50), initialization=start, target=TARGET, seed=seed).compute()
    assert runs.loss[-1] < runs.loss[0]
    np.testing.assert_allclose(runs.imbalance, runs.imbalance[0], rtol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method", "distribution", "dimension"),
    [
        (dc.Linear([1, 3]), dc.GD(0.2, 150, 0.01), dc.StudentT(5), 40),
        (dc.Linear([1, 3]), dc.Flow(10, 0.01), dc.Sphere(), 4),
        (dc.Linear([1, 3]), dc.SGD(0.1, 5, 150, 0.01), dc.Anisotropic(np.diag([1.0, 3, 2])), 3),
        (dc.Linear(2), dc.SGD(0.1, 5, 150), dc.FiniteSample(dc.Ball(), 30), 5),
        (dc.Linear(2), dc.GD(0.1, 150), dc.FiniteSample(dc.Ball(), 30), 5),
        (dc.Linear([1, 2]), dc.Flow(1e4), dc.FiniteSample(dc.Ball(), 30), 5),
        (dc.TwoNeuron(), dc.SGD(0.1, 300, 500, 0.01), dc.Gaussian(), 2),
        (dc.TwoNeuron(), dc.GD(0.1, 150), dc.Sphere(), 2),
    ],
)
def test_each_fast_engine_equals_the_general_one(
    monkeypatch, model, method, distribution, dimension
):
    options = {"distribution": distribution, "dimension": dimension, "seed": [3, 4]}
    run = functools.partial(dc.simulate, model, method, target=[0.6, -0.8], **options)
    fast = run().drop_vars("step_slack", errors="ignore").compute()
    monkeypatch.setattr(dispatch, "ENGINES", (engine.GENERAL,))
    names = [name for name in fast if name not in ("resolution", "status")]
    xr.testing.assert_allclose(run().compute()[names], fast[names], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("distribution", [dc.Gaussian(), dc.FiniteSample(dc.Ball(), 30)])
def test_whole_vectors_get_the_general_engines_labels(monkeypatch, distribution):
    task = {"distribution": distribution, "teacher": dc.SignTeacher(0.2), "target": [0.6, -0.8]}
    run = functools.partial(dc.simulate, dc.TwoNeuron(), dc.SGD(0.1, 7, 300), **task)
    fast = run().weight.compute()
    monkeypatch.setattr(dispatch, "ENGINES", (engine.GENERAL,))
    xr.testing.assert_allclose(run().weight.compute(), fast, rtol=1e-7, atol=1e-9)


def test_no_number_depends_on_the_records_or_the_rest_of_the_sweep(monkeypatch):
    def run(optimizer, **options):
        method = dc.SGD(0.01, 700, 40, optimizer=optimizer)
        return dc.simulate(dc.MLP(), method, dimension=9, target=[1, 1], seed=5, **options)

    alone = run(dc.Adam(), time=[7, 40]).compute()
    monkeypatch.setattr(engine, "_NUMBERS_IN_SNAPSHOTS", 500)
    swept = run([dc.Plain(), dc.Adam()]).sel(optimizer="adam", time=[7, 40]).compute()
    for name in ("angle", "best_log_gap", "loss", "error", "imbalance"):
        np.testing.assert_allclose(swept[name], alone[name], rtol=1e-12)


@pytest.mark.parametrize(
    ("distribution", "target", "as_momentum"),
    [
        (dc.Gaussian(), None, [False, True]),
        (dc.Gaussian(), TARGET, [False, False]),
        (dc.FiniteSample(dc.Gaussian(), 30), TARGET, [True, True]),
        (dc.Anisotropic(np.diag([1.0, 4.0, 9.0])), TARGET, [True, True]),
    ],
)
def test_which_optimizers_share_their_batches(distribution, target, as_momentum):
    def angle(optimizer, rate=0.1):
        method = dc.SGD(rate, 4, 30, optimizer=optimizer)
        return on_pool(dc.Linear(), method, START, distribution, target=target).angle

    # All three take plain steps: Adam divides by its huge epsilon alone.
    momentum, others = angle(dc.Momentum(0)), [angle(dc.Plain()), angle(dc.Adam(0, 0, 1e12), 1e11)]
    assert [np.allclose(other, momentum) for other in others] == as_momentum


def test_networks_that_are_measured_as_they_train_hold_one_held_out_sample():
    sizes = []

    def draw(rng, size, dimension):
        sizes.append(size)
        return POOL[:size]

    model, method = dc.MLP(2, [3, 4], ["relu", "identity"]), dc.SGD([0.1, 0.2], 4, 5)
    options = {"target": TARGET, "chunks": {"width": 2, "activation": 2, "learning_rate": 2}}
    options["record"] = {"first": lambda params: params[0][0, 0]}
    runs = dc.simulate(model, method, distribution=dc.Sampler(draw, "counted"), **options).compute()
    assert runs.error.notnull().all()
    assert sizes.count(1024) == 1


@pytest.mark.parametrize(
    ("distribution", "lengths"),
    [
        (dc.Gaussian(2), stats.chi(5, scale=2)),
        (dc.Ball(3), stats.powerlaw(5, scale=3)),
        (dc.Radial(stats.lognorm(1)), stats.lognorm(1)),
    ],
)
def test_spherical_batches_have_their_law(distribution, lengths):
    runs = dc.simulate(dc.MLP(), dc.SGD(0.1, 100, 200), distribution=distribution, dimension=5)
    setting = decoding.settings(runs).item()
    ((_, drawn),) = Data(setting, 0).batches(Axes.of(setting))
    radii = np.linalg.norm(drawn.rows, axis=1)
    assert stats.kstest(radii, lengths.cdf).pvalue > 0.01
    cosines = drawn.rows @ np.array([1, 2, 2, 0, -4]) / (5 * radii)
    assert stats.kstest(cosines, stats.beta(2, 2, loc=-1, scale=2).cdf).pvalue > 0.01


def test_layer_start_has_the_variance_of_its_fan_in():
    first, second, _ = dc.LayerStart(3).params([(200, 50), (200, 200), (1, 200)], 0)
    assert stats.kstest(first.ravel(), stats.norm(scale=3 / 50**0.5).cdf).pvalue > 0.01
    assert stats.kstest(second.ravel(), stats.norm(scale=3 / 200**0.5).cdf).pvalue > 0.01


def test_the_error_of_a_linear_network_on_other_inputs():
    covariance, layers = np.cov(POOL.T), random_layers(3, 2, 1)
    run = functools.partial(on_pool, dc.MLP(2, 2, "identity"), dc.SGD(0.1, 4, 1), dc.Layers(layers))
    weights = oracles.end_to_end(layers)[0]
    assert run().error[0] == np.mean((POOL @ weights) * (POOL @ TARGET) < 0)
    both = np.array([weights, -TARGET])
    orthant = stats.multivariate_normal(cov=both @ covariance @ both.T).cdf([0, 0])
    assert run(dc.Anisotropic(covariance)).error[0] == pytest.approx(2 * orthant, abs=1e-4)


def test_a_network_that_blows_up_says_so():
    method = dc.SGD([0.01, 50], 4, 300)
    runs = dc.simulate(dc.MLP(3, 4, "identity"), method, loss_function="squared").compute()
    assert runs.status.values.tolist() == ["ok", "diverged"]
    last = runs[["angle", "loss", "error", "imbalance"]].isel(time=-1).to_dataarray()
    assert last.isnull().values.tolist() == [[False, True]] * 4


def test_a_last_layer_of_zeros_can_be_trained():
    start = dc.Layers([random_layers(3, 6)[0], np.zeros((1, 6))])
    runs = on_pool(dc.MLP(2, 6), dc.SGD(0.1, 8, 200), start)
    assert runs.error[0] == 1
    assert runs.error[-1] < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["identity", "relu", "softplus"])
def test_layers_of_zeros_are_refused_exactly_where_they_have_no_gradient(activation):
    points, method = POOL[:64], dc.SGD(0.1, 8, 9)
    for kept in itertools.product([0, 1], repeat=3):
        layers = [keep * layer for keep, layer in zip(kept, random_layers(3, 6, 6, 1), strict=True)]
        gradient = jax.grad(lambda w: output(w, points, activation) @ points[:, 0])(layers)
        run = functools.partial(dc.simulate, dc.MLP(3, 6, activation), method)
        if any(part.any() for part in gradient):
            run(initialization=dc.Layers(layers))
        else:
            with pytest.raises(ValueError, match="let only the last layer be zero"):
                run(initialization=dc.Layers(layers))


@pytest.mark.parametrize(
    ("model", "method", "options", "way_out"),
    [
        (dc.Linear(2), dc.SGD(0.1, 1, 9, optimizer=dc.Adam()), {}, r"use MLP\(2, width"),
        (dc.TwoNeuron(), dc.GD(0.1, 9, optimizer=dc.Sign()), {"dimension": 3}, "use dimension 2"),
        (dc.MLP(), dc.Flow(1), {"distribution": dc.FiniteSample(dc.Ball(), 9)}, "GD on a Finite"),
        (dc.MLP(), dc.GD(0.1, 9), {}, "use SGD, or a FiniteSample"),
        (dc.MLP(), dc.SGD(0.1, 1, 9), {"initialization": [1, 0]}, r"LayerStart\(\) or Layers"),
        (dc.Linear(), dc.Flow(1), {"initialization": dc.LayerStart()}, "MLP takes whole layers"),
        (dc.MLP(), dc.SGD(0.1, 1, 9), {"initialization": dc.Layers([[[1, 2]]])}, "depth and width"),
        (dc.MLP(3, 10**6), dc.SGD(0.1, 1, 9), {}, "use a smaller width"),
    ],
)
def test_what_makes_no_sense_is_refused_with_the_way_out(model, method, options, way_out):
    with pytest.raises(ValueError, match=way_out):
        dc.simulate(model, method, **options)


def test_only_plain_has_a_flow_and_gd_keeps_the_optimizer():
    options = {"initialization": START, "target": TARGET}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 8, 50, optimizer=dc.Adam()), **options)
    with pytest.raises(ValueError, match=r'only Plain has a flow.*population\(runs, "gd"\)'):
        dc.population(runs)
    direct = dc.simulate(dc.Linear(), dc.GD(0.1, 50, optimizer=dc.Adam()), **options)
    np.testing.assert_allclose(dc.population(runs, "gd").angle, direct.angle)


def test_the_reason_for_no_prediction_names_each_departure():
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 9, optimizer=dc.Sign()), loss_function="hinge")
    wanted = "nothing is predicted for the optimizer sign or the loss function hinge"
    assert dc.asymptote(runs).reason.values == wanted


def test_layers_must_fit_together():
    start = dc.Layers([np.ones((3, 2)), np.ones((3, 1))])
    with pytest.raises(ValueError, match=r"have the shapes \[\(3, 2\), \(3, 1\)\]"):
        dc.simulate(dc.MLP(2, 3), dc.SGD(0.1, 1, 9), initialization=start)


def test_momentum_keeps_the_digits_of_tiny_angles():
    method = dc.GD(1.0, 3000, optimizer=[dc.Plain(), dc.Momentum(0.0)])
    runs = dc.simulate(dc.Linear([1, 2]), method, dimension=5, target=[3, 4]).compute()
    plain, momentum = (runs.isel(optimizer=index) for index in range(2))
    trusted = plain.angle > momentum.resolution
    assert plain.angle.where(trusted).min() < 1e-120
    np.testing.assert_allclose(*(r.log_gap.where(trusted) for r in (momentum, plain)), rtol=1e-9)


def test_a_learning_rate_in_place_of_adams_memory_gets_a_warning():
    with pytest.warns(UserWarning, match="beta1, and 0.001 looks like a learning rate"):
        dc.Adam(1e-3)


@pytest.mark.parametrize("batch_size", [None, 150])
def test_runs_that_step_together_have_the_bits_of_lone_runs(batch_size, monkeypatch):
    monkeypatch.setattr(dispatch, "ENGINES", (engine.GENERAL,))
    # Room for few snapshots, so that the loop is often left. One rate diverges.
    monkeypatch.setattr("dirconv_xr.engines.general.engine._NUMBERS_IN_SNAPSHOTS", 100)
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((300, 11))
    options = {"optimizer": [dc.Plain(), dc.Sign(), dc.Adam()], "weight_decay": 0.1}
    rates = [0.01, 0.1, 1e6]
    method = dc.SGD(rates, batch_size, 60, **options) if batch_size else dc.GD(rates, 60, **options)
    data = dc.TrainingSet(inputs, inputs[:, 0] + inputs[:, 1] > 0)

    def sweep(length):
        chunks = dict.fromkeys(["learning_rate", "optimizer", "seed"], length)
        runs = dc.simulate(dc.Linear(), method, distribution=data, seed=[0, 1], chunks=chunks)
        return runs.compute()

    together = sweep(-1)
    assert set(together.status.values.ravel()) == {"ok", "diverged"}
    xr.testing.assert_equal(together, sweep(1))


@pytest.mark.parametrize("room", [1, 2, 3])
@pytest.mark.parametrize("method", [dc.GD([0.1, 0.2], 12), dc.SGD([0.1, 0.2], 8, 12)])
def test_snapshots_stay_within_their_array_when_it_fills_as_a_slice_ends(method, room, monkeypatch):
    inputs = POOL[:20]
    data = dc.TrainingSet(inputs, inputs[:, 0] > 0)
    options = {"distribution": data, "time": range(13), "chunks": {"learning_rate": -1}}
    expected = dc.simulate(dc.Diagonal(), method, **options).compute()
    # Each slice is one step. A sole place is taken by the start, before any step.
    monkeypatch.setattr(engine, "_NUMBERS_IN_SNAPSHOTS", 6 * (room - 1))
    monkeypatch.setattr(engine, "_SECONDS_PER_SLICE", 0.0)
    monkeypatch.setattr("dirconv_xr.engines.batches._NUMBERS_PER_SLICE", 8 * 3)
    found = dc.simulate(dc.Diagonal(), method, **options).compute()
    xr.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize("model", [dc.Linear(), dc.MLP(2, 4)])
def test_no_result_depends_on_what_new_memory_held(model, monkeypatch):
    method = dc.GD([0.1, 0.2], 20, optimizer=dc.Adam())
    runs = dc.simulate(model, method, distribution=dc.FiniteSample(FIXED, 200), dimension=3)
    expected, empty = runs.compute(), np.empty  # The kernels are then compiled.

    def signalling(*arguments, **options):
        array = empty(*arguments, **options)
        if array.dtype == float:  # Any arithmetic on this NaN warns, which fails the test.
            array.view(np.int64)[...] = 0x7FF0000000000001
        return array

    monkeypatch.setattr(np, "empty", signalling)
    xr.testing.assert_equal(runs.compute(), expected)
