"""Every model on a training set, with two classes or more, against autodiff and optax."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import oracles
import pytest
from jax.flatten_util import ravel_pytree
from scipy.integrate import solve_ivp
from separable import KNOWN, X3, Y3

import dirconv_xr as dc
from dirconv_xr import extend

RNG = np.random.default_rng(0)
X = RNG.standard_normal((300, 4))  # More than one tile.
LABELS = {2: (X @ [1, -2, 0.5, 0] > 0) * 1, 3: (X @ RNG.standard_normal((4, 3))).argmax(axis=1)}
SETS = {classes: dc.TrainingSet(X, y) for classes, y in LABELS.items()}
ACTIVATIONS = oracles.ACTIVATIONS | {"identity": lambda z: z}


def flat(params):
    return np.concatenate([np.ravel(array) for array in params])


def drawn(*shapes):
    rng = np.random.default_rng(1)
    return [rng.standard_normal(shape) / shape[-1] ** 0.5 for shape in shapes]


def perceptron(depth, activation):
    def output(params):
        hidden = X
        for layer in range(depth):
            hidden = hidden @ params[layer].T + (params[depth + layer] if params[depth:] else 0)
            hidden = ACTIVATIONS[activation](hidden) if layer < depth - 1 else hidden
        return hidden

    return output


def loss_of(output):
    def loss(params):
        found = output(params)
        if found.shape[1] == 1:
            return optax.sigmoid_binary_cross_entropy(found[:, 0], LABELS[2]).mean()
        return optax.softmax_cross_entropy_with_integer_labels(found, LABELS[3]).mean()

    return loss


def margins(outputs):
    if outputs.shape[1] == 1:
        return (2 * LABELS[2] - 1) * outputs[:, 0]
    own = np.arange(3) == LABELS[3][:, None]
    return outputs[own] - np.where(own, -np.inf, outputs).max(axis=1)


def descend(params, output, rule, steps):
    """Return the parameters before each step, and after the last."""

    def step(carry, _):
        params, state = carry
        updates, state = rule.update(jax.grad(loss_of(output))(params), state, params)
        return (optax.apply_updates(params, updates), state), ravel_pytree(params)[0]

    return np.asarray(jax.lax.scan(step, (params, rule.init(params)), length=steps + 1)[1])


def run(model, method, params, classes=2, **options):
    start = params if isinstance(params, dc.Pair) else dc.Layers(params)
    options = {"time": range(int(method.end) + 1), "record": flat} | options
    return dc.simulate(
        model, method, distribution=SETS[classes], initialization=start, **options
    ).compute()


def polar_factor(gradient):
    left, values, right = jnp.linalg.svd(jnp.atleast_2d(gradient), full_matrices=False)
    return ((left * (values > 1e-10 * values[0])) @ right).reshape(gradient.shape)


MUON = optax.chain(
    optax.ema(0.8, debias=False),
    optax.stateless_with_tree_map(lambda gradient, _: polar_factor(gradient)),
    optax.sgd(0.01),
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("depth", "activation", "bias", "classes", "optimizer", "rule"),
    [
        (3, "relu", True, 2, dc.Adam(), optax.adam(0.01)),
        (3, "leaky_relu", False, 3, dc.Adam(epsilon=0), optax.adam(0.01, eps=0)),
        (2, "tanh", True, 3, dc.Spectral(0.8), MUON),
        (1, "relu", False, 3, dc.Plain(), optax.sgd(0.01)),
        (3, "identity", False, 2, dc.Momentum(), optax.sgd(0.01, 0.9)),
    ],
)
def test_an_mlp_steps_and_is_measured_as_by_jax(depth, activation, bias, classes, optimizer, rule):
    widths = [4, *[5] * (depth - 1), classes if classes > 2 else 1]
    shapes = [(b, a) for a, b in itertools.pairwise(widths)] + [(b,) for b in widths[1:] if bias]
    params, output = drawn(*shapes), perceptron(depth, activation)
    model = dc.MLP(depth, 5, activation, bias)
    runs = run(model, dc.GD(0.01, 100, optimizer=optimizer), params, classes)
    path = descend(params, output, rule, 100)
    np.testing.assert_allclose(runs.flat, path, atol=1e-10)

    last, params = runs.isel(time=-1), ravel_pytree(params)[1](path[-1])
    loss, gradient = jax.value_and_grad(loss_of(output))(params)
    found, size = margins(np.asarray(output(params))), np.linalg.norm(path[-1])
    np.testing.assert_allclose([last.loss, np.exp(last.log_train_loss)], loss, rtol=1e-10)
    np.testing.assert_allclose([last.train_error, last.parameter_norm], [(found <= 0).mean(), size])
    cosine = -path[-1] @ flat(gradient) / size / np.linalg.norm(flat(gradient))
    np.testing.assert_allclose(last.alignment, cosine, atol=1e-9)
    if bias:
        assert last.normalized_margin.isnull().all()
        assert "not homogeneous" in last.margin_reason.item()
        return
    arrays, degree = ([oracles.end_to_end(params)], 1) if model.linear else (params, depth)
    norms = [np.linalg.norm(flat(arrays), order) for order in (1, 2, np.inf)]
    if last.sizes["margin_norm"] > 3:
        norms.append(max(np.linalg.norm(array, 2) for array in arrays))
    assert ("spectral" in last.margin_norm) == (classes > 2 or not model.linear)
    np.testing.assert_allclose(last.normalized_margin, found.min() / np.power(norms, degree))


def test_spectral_descent_with_three_classes_matches_the_known_values():
    known, start = KNOWN["many_classes"], {"initialization": [0, 0, 0, 0], "record": "weight"}
    method = dc.GD(dc.PowerSchedule(0.5, -0.5), 20_000, optimizer=dc.Spectral())
    data = dc.TrainingSet(X3, Y3)
    runs = dc.simulate(dc.Linear(), method, distribution=data, time=[20, 20_000], **start).compute()
    np.testing.assert_allclose(runs.weight[0], known["spectral_descent_20_steps"], atol=1e-10)
    for norm, gap in known["margin_gap_after_20000_steps"].items():
        assert runs.margin_gap.sel(margin_norm=norm)[-1] == pytest.approx(gap, abs=1e-4)


@pytest.mark.slow
def test_a_cosine_schedule_and_averaging_are_those_of_optax():
    params, output = drawn((1, 4)), perceptron(1, "identity")
    optimizer = dc.Averaged(dc.Adam(decoupled=True), since=30)
    runs = run(
        dc.MLP(1),
        dc.GD(dc.CosineSchedule(0.1, 80, 10, 0.01), 100, 0.1, optimizer=optimizer),
        params,
    )
    schedule = optax.warmup_cosine_decay_schedule(0, 0.1, 10, 80, 0.01)
    np.testing.assert_allclose(np.diff(runs.flow_time), schedule(np.arange(100)), atol=1e-7)
    rates = jnp.append(np.diff(runs.flow_time), 0)
    path = descend(params, output, optax.adamw(lambda n: rates[n], weight_decay=0.1), 100).copy()
    path[31:] = np.cumsum(path[31:], axis=0) / np.arange(1, 71)[:, None]
    np.testing.assert_allclose(runs.flat, path, atol=1e-10)
    np.testing.assert_allclose(runs.norm, np.linalg.norm(path, axis=1), rtol=1e-9)


class Quadratic(extend.Model):
    width: int = 3
    degree = 3

    def shapes(self, dimension, outputs):
        return [(self.width, dimension), (self.width,)]

    def forward(self, params, x, out):
        np.dot((x @ params[0].T) ** 2, params[1].T, out)

    def backward(self, params, x, slopes, gradient):
        hidden = x @ params[0].T
        gradient[0] = (2 * hidden * slopes * params[1]).T @ x
        gradient[1] = slopes.T @ hidden**2


def two_neurons(params):
    return jnp.tanh(X @ params[0].T) @ jnp.array([[1.0], [-1.0]])


FLOWS = {
    "mlp": (
        lambda: dc.MLP(2, 3, "tanh", True),
        [(3, 4), (3, 3), (3,), (3,)],
        perceptron(2, "tanh"),
    ),
    "two": (lambda: dc.TwoNeuron("tanh"), [(2, 4)], two_neurons),
    "diagonal": (
        lambda: dc.Diagonal(3),
        [(4,), (4,)],
        lambda p: X @ (p[0] ** 3 - p[1] ** 3)[:, None],
    ),
    "own": (Quadratic, [(3, 4), (3,)], lambda p: (X @ p[0].T) ** 2 @ p[1][:, None]),
}


@pytest.mark.slow
@pytest.mark.parametrize("decay", [0, 0.05])
@pytest.mark.parametrize("name", FLOWS)
def test_the_flow_of_a_smooth_network_is_scipys(name, decay):
    model, shapes, output = FLOWS[name]
    first, unravel = ravel_pytree(params := drawn(*shapes))
    gradient = jax.jit(jax.grad(lambda theta: loss_of(output)(unravel(theta))))
    options = {"t_eval": range(11), "method": "DOP853", "rtol": 1e-11, "atol": 1e-12}
    expected = solve_ivp(lambda t, y: -gradient(y) - decay * y, (0, 10), first, **options).y.T
    start = dc.Pair(*params[0]) if name == "two" else params
    runs = run(model(), dc.Flow(10, decay), start, 3 if name == "mlp" else 2)
    np.testing.assert_allclose(runs.flat, expected, atol=1e-8)


@pytest.mark.parametrize(("model", "loss"), [(dc.Linear(2), "hinge"), (dc.TwoNeuron(), "logistic")])
def test_a_flow_that_slides_along_kinks_is_the_limit_of_small_steps(model, loss):
    few = dc.TrainingSet(X[:12], LABELS[2][:12])
    simulate = functools.partial(
        dc.simulate, model, distribution=few, loss_function=loss, record=flat
    )
    flow, steps = simulate(dc.Flow(20)), simulate(dc.GD(1e-4, 200_000))
    np.testing.assert_allclose(flow.flat[-1], steps.flat[-1], atol=2e-3)


@pytest.mark.slow
def test_a_wide_network_passes_its_samples_a_few_at_a_time():
    runs = dc.simulate(dc.MLP(2, 2**20), dc.SGD(1e-3, 20, 1), time=[1]).angle
    assert np.isfinite(runs).all()


def test_a_set_that_leads_in_no_direction_has_no_angle():
    xor = dc.TrainingSet([[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, 0, 0])
    runs = dc.simulate(dc.MLP(), dc.GD(0.5, 500), distribution=xor).compute()
    assert runs.angle.isnull().all()
    assert runs.train_error[-1] == 0
    assert (runs.normalized_margin[-1] > 0).all()


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (dc.Linear(2), {}, r"Linear\(depth=2\) is defined only for two classes"),
        (dc.TwoNeuron(), {}, "TwoNeuron.* is defined only for two classes"),
        (dc.Diagonal(), {}, "Diagonal.* is defined only for two classes"),
        (dc.Linear(), {"initialization": [1, 0, 0, 0]}, "a start only for two classes"),
        (dc.Linear(), {"target": [1, 0, 0, 0]}, "target is defined only for two classes"),
        (dc.Linear(), {"loss_function": "hinge"}, "hinge loss is defined only for two classes"),
        (dc.MLP(), {"loss_function": "squared"}, "squared loss is defined only for two classes"),
    ],
)
def test_what_is_defined_for_two_classes_is_refused_by_name(model, options, message):
    with pytest.raises(ValueError, match=message):
        dc.simulate(model, dc.GD(0.1, 9), distribution=SETS[3], **options)


@pytest.mark.parametrize("model", [dc.MLP(10**7, 1), dc.MLP(10**12, 10**12)])
def test_a_network_past_the_limits_is_refused(model):
    with pytest.raises(ValueError, match="use a smaller depth"):
        dc.simulate(model, dc.SGD(0.1, 1, 9))
