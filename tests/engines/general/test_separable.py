"""Training on separable data, far beyond where the gradient and the loss underflow."""

import mpmath
import numpy as np
import pytest
from scipy.special import softmax
from separable import KNOWN, X, Y

import dirconv_xr as dc
from dirconv_xr import extend

SIX = dc.TrainingSet(X, Y)
SIGNED = X * Y[:, None]
ZERO = {"initialization": [0, 0, 0], "distribution": SIX, "record": "weight"}
ROOT = -0.5
DESCENTS = {
    "gd": (0.5, dc.Plain()),
    "gd_large_step": (64, dc.Plain()),
    "normalized": (0.5, dc.Normalized()),
    "normalized_sqrt": (dc.PowerSchedule(1, ROOT), dc.Normalized()),
    "sign": (1 / 16, dc.Sign()),
    "sign_sqrt": (dc.PowerSchedule(0.25, ROOT), dc.Sign()),
    "adam_eps1e-8": (1 / 16, dc.Adam()),
    "adam_eps0_sqrt": (dc.PowerSchedule(0.25, ROOT), dc.Adam(epsilon=0)),
}


def assert_known(model, method, states, **options):
    times = [float(time) for time in states]
    runs = dc.simulate(model, method, time=times, **ZERO | options).compute()
    assert runs.status == "ok"
    for index, state in enumerate(states.values()):
        run = runs.isel(time=index)
        np.testing.assert_allclose(run.weight, state["w"], atol=1e-8 * np.abs(state["w"]).max())
        np.testing.assert_allclose(run.log_train_loss, state["log_loss"], rtol=1e-8)
        np.testing.assert_allclose(run.angle, state["angle"], atol=1e-8)
        for norm, gap in state["margin_gap"].items():
            found = run.margin_gap.sel(margin_norm=norm) * KNOWN["max_margin"][norm]
            np.testing.assert_allclose(found, gap, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("name", DESCENTS)
def test_descents_match_the_known_values(name):
    rate, optimizer = DESCENTS[name]
    assert_known(dc.Linear(), dc.GD(rate, 10**4, optimizer=optimizer), KNOWN["descents"][name])


@pytest.mark.parametrize("loss", KNOWN["flow"])
def test_the_flow_runs_to_the_end_of_the_floats(loss):
    assert_known(dc.Linear(), dc.Flow(1e300), KNOWN["flow"][loss], loss_function=loss)


@pytest.mark.parametrize("scale", ["0.01", "1", "10"])
def test_diagonal_networks_match_the_known_values(scale):
    start = {"initialization": dc.EqualStart(float(scale))}
    assert_known(dc.Diagonal(), dc.Flow(1e100), KNOWN["diagonal_flow"][scale], **start)
    if steps := KNOWN["descents"].get(f"diagonal_{scale}"):
        assert_known(dc.Diagonal(), dc.GD(1 / 16, 10**4), steps, **start)


def exact_adam(start, rate, steps, beta1, beta2, epsilon, slope):
    """Adam in floats whose exponent has no limit."""
    signed = np.vectorize(mpmath.mpf)(SIGNED)
    weights, mean, square = np.vectorize(mpmath.mpf)(start), 0, 0
    for n in range(1, steps + 1):
        gradient = np.vectorize(slope)(signed @ weights) @ signed / len(signed)
        mean, square = (
            beta1 * mean + (1 - beta1) * gradient,
            beta2 * square + (1 - beta2) * gradient**2,
        )
        size = np.vectorize(mpmath.sqrt)(square / (1 - beta2**n)) + epsilon
        weights = weights - rate * mean / (1 - beta1**n) / size
    return weights.astype(float)


@pytest.mark.parametrize(
    ("loss", "start", "beta2", "epsilon"),
    [
        ("logistic", [0.0, 0.0, 0.0], 0.5, 0),
        ("logistic", [0.0, 0.0, 0.0], 0.5, 1e-100),
        ("logistic", [300.0, 800.0, -300.0], 0.999, 0),
        ("exponential", [-300.0, -800.0, 300.0], 0.001, 1e-8),
    ],
)
def test_adam_rescales_its_moments_and_its_epsilon(loss, start, beta2, epsilon):
    slopes = {
        "logistic": lambda z: -1 / (1 + mpmath.exp(z)),
        "exponential": lambda z: -mpmath.exp(-z),
    }
    method = dc.GD(4, 60 if beta2 > 0.9 else 25, optimizer=dc.Adam(0.02, beta2, epsilon))
    options = ZERO | {"initialization": start, "loss_function": loss}
    found = dc.simulate(dc.Linear(), method, **options).weight[-1]
    expected = exact_adam(start, 4, method.steps, 0.02, beta2, epsilon, slopes[loss])
    np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_epsilon_stops_adam_where_the_gradient_is_beneath_it():
    optimizers = dc.Adam(0.5, 0.5, [0, 1e-100, 1e-300])
    runs = dc.simulate(dc.Linear(), dc.GD(1, 10**5, optimizer=optimizers), **ZERO).isel(time=-1)
    # Once ε rules, the steps are plain ones at the rate 1/ε, and the loss falls as ε/t.
    free, *held = runs.log_train_loss.values
    np.testing.assert_allclose(held, np.log([1e-100 / 1e5, 1e-300 / 1e5]), atol=1)
    assert free < -1e4


@pytest.mark.slow
@pytest.mark.parametrize("optimizer", [dc.Normalized(), dc.Sign(), dc.Spectral(0.5)])
@pytest.mark.parametrize("batch", [None, 1, 700])
def test_steps_that_ignore_the_scale_go_on_to_any_margin(optimizer, batch):
    arguments = (0.5, 4000) if batch is None else (0.5, batch, 4000)
    method = (dc.GD if batch is None else dc.SGD)(*arguments, optimizer=optimizer)
    sample = {
        "distribution": dc.FiniteSample(dc.Gaussian(), 10),
        "dimension": 3,
        "record": "weight",
    }
    start = {"initialization": [1e5, 0, 0], "time": [3999, 4000]}
    runs = dc.simulate(dc.Linear(), method, **sample, **start).compute()
    assert runs.status == "ok"
    assert runs.log_train_loss[-1] < -1000
    step = np.linalg.norm(runs.weight.diff("time"))
    assert step == pytest.approx(0.5 * 3**0.5 if optimizer == dc.Sign() else 0.5)


def test_a_tiny_loss_keeps_its_digits():
    pair = dc.Sampler(lambda rng, size, dimension: np.resize([[1, 1], [1, -1]], (size, 2)), "pair")
    options = {"initialization": [0, 0], "time": [1e15, 1e16, 1e20]}
    runs = dc.simulate(dc.Linear(), dc.Flow(1e20), distribution=dc.FiniteSample(pair, 2), **options)
    np.testing.assert_allclose(runs.loss * runs.time, 1, rtol=1e-9)
    np.testing.assert_allclose(runs.log_train_loss, -np.log(runs.time), rtol=1e-10)


class OwnSign(extend.Optimizer):
    def transform(self, gradient, state, step):
        for i in range(gradient.size):
            gradient[i] = np.sign(gradient[i])


class Rescaled(OwnSign):
    state_degrees = ()


class Steep(extend.LossFunction):
    def evaluate(self, z):
        return np.exp(-2 * z) / 2, -np.exp(-2 * z)


@pytest.mark.slow
def test_a_users_optimizer_goes_on_only_if_it_says_that_it_ignores_the_scale():
    method = dc.GD(1 / 16, 10**4, optimizer=[OwnSign(), Rescaled(), dc.Sign()])
    runs = dc.simulate(dc.Linear(), method, **ZERO).compute()
    assert runs.status.values.tolist() == ["unsolved", "ok", "ok"]
    stopped, own, ours = runs.norm.values
    np.testing.assert_allclose(own, ours)
    assert 100 < np.nanmax(stopped) < 700
    np.testing.assert_allclose(stopped, np.where(np.isnan(stopped), np.nan, ours))


@pytest.mark.slow
def test_a_users_exponential_tail_is_found():
    method = dc.GD([0.25, 0.5], 10**4, optimizer=dc.Normalized())
    runs = dc.simulate(dc.Linear(), method, loss_function=[Steep(), "exponential"], **ZERO)
    steep, plain = (runs.isel(time=-1, loss_function=i, learning_rate=i) for i in range(2))
    np.testing.assert_allclose(2 * steep.weight, plain.weight, rtol=1e-9)
    np.testing.assert_allclose(steep.log_train_loss + np.log(2), plain.log_train_loss, rtol=1e-9)


def test_a_flow_on_data_that_no_plane_separates_comes_to_rest_at_the_target():
    noisy = dc.TrainingSet([*X, *X[:4]], [*Y, -1, 1, -1, 1])
    runs = dc.simulate(dc.Linear(), dc.Flow(1e300), **ZERO | {"distribution": noisy}).compute()
    assert runs.status == "ok"
    assert runs.angle[-1] < 1e-7
    assert runs.margin_gap.isnull().all()
    assert "no plane" in runs.margin_reason.item()
    # At rest the gradient is a rounding error, and has no direction.
    assert runs.alignment.sel(time=slice(0.01, 1)).min() > 0.9
    assert runs.alignment.sel(time=slice(1e6, None)).isnull().all()


@pytest.mark.parametrize("points", [2, 6])
@pytest.mark.parametrize("method", [dc.Flow(1000), dc.GD(0.01, 10**5)])
def test_alignment_is_right_or_nan_as_least_squares_converges(method, points):
    """Two points are fitted exactly, and the gradients of six cancel."""
    inputs, start = np.random.default_rng(0).normal(size=(points, 3)), np.array([0.3, -0.2, 0.5])
    data, signed = dc.TrainingSet(inputs, Y[:points]), inputs * Y[:points, None]
    runs = dc.simulate(
        dc.Linear(), method, distribution=data, initialization=start, loss_function="squared"
    )
    left, values, right = np.linalg.svd(signed, full_matrices=False)
    residual, curvatures = left.T @ (1 - signed @ start), values**2 / points
    rates = curvatures if method.continuous else -np.log1p(-0.01 * curvatures)
    log_left = -np.outer(runs.time, rates)
    weights = start - (np.expm1(log_left) * residual / values) @ right
    pull = (softmax(log_left, axis=1) * residual * values) @ right
    cosine = (
        np.vecdot(weights, pull) / np.linalg.norm(weights, axis=1) / np.linalg.norm(pull, axis=1)
    )
    found = runs.alignment.values
    assert np.isfinite(found[log_left.max(axis=1) > -10]).all()
    assert np.isnan(found[-1])
    assert np.nanmax(np.abs(found - cosine)) < 1e-3


def test_a_diagonal_start_whose_powers_would_cancel_the_predictor_is_refused():
    start = {"distribution": SIX, "initialization": dc.EqualStart(1e3)}
    large = dc.simulate(dc.Diagonal(), dc.Flow(1 / 8e6), record="weight", **start)
    # From a large start the network is a linear model, on a clock that runs 8·scale² times as fast.
    linear = dc.simulate(dc.Linear(), dc.Flow(1), **ZERO)
    np.testing.assert_allclose(large.weight[-1], linear.weight[-1], atol=1e-7)
    with pytest.raises(ValueError, match="above 100 would lose"):
        dc.simulate(dc.Diagonal(3), dc.Flow(1), **start)


@pytest.mark.parametrize("method", [dc.Flow(200, 1), dc.GD(0.1, 2000, 1)])
@pytest.mark.parametrize("data", [dc.FiniteSample(dc.Gaussian(), 40), dc.TrainingSet(X / 20, Y)])
def test_weights_that_decay_until_they_underflow_keep_their_direction_or_have_none(method, data):
    """So near the origin, decay alone acts on a deep network, and it turns nothing."""
    time = np.arange(method.end // 4, method.end, 1 if method.end > 200 else 0.25)
    options = {"distribution": data, "initialization": [0.3, 0.5, -0.8], "time": time}
    runs = dc.simulate(dc.Linear(4), method, **options).compute()
    assert runs.norm[-1] == 0
    for name in ("angle", "best_log_gap", "alignment", "train_error", "normalized_margin"):
        assert abs(runs[name] - runs[name][0]).max() < 1e-7, name
