"""A user's optimizer may tell the layers apart."""

import numpy as np
import pytest
from scipy.special import expit

import dirconv_xr as dc
from dirconv_xr import extend

pytestmark = pytest.mark.slow

X = np.random.default_rng(0).standard_normal((9, 3))
Y = np.sign(X @ [1, -1, 0.5])


class SlowSecondLayer(extend.Optimizer):
    rotation_invariant = True

    def update(self, params, gradient, state, step):
        for i in range(gradient[1].size):
            gradient[1].flat[i] *= 0.1


def train(depth):
    method = dc.GD(0.2, 30, optimizer=SlowSecondLayer())
    options = {"distribution": dc.TrainingSet(X, Y), "initialization": [0.6, 0, 0.8]}
    return dc.simulate(dc.Linear(depth), method, record="weight", **options).compute()


def test_linear_follows_wide_layers_that_learn_at_different_rates():
    left, right = np.array([[0.6], [-0.8]]), np.array([[0.0], [0.28], [0.96]])
    first, second, third = left * [0.6, 0, 0.8], right @ left.T, right.T
    for _ in range(30):
        weight = (third @ second @ first)[0]
        descent = 0.2 * ((Y * expit(-Y * (X @ weight))) @ X / len(X))[None]
        first, second, third = (
            first + (third @ second).T @ descent,
            second + 0.1 * third.T @ descent @ first.T,
            third + descent @ (second @ first).T,
        )
    np.testing.assert_allclose(train(3).weight[-1], (third @ second @ first)[0], rtol=1e-10)


def test_a_layer_that_the_model_lacks_is_named():
    with pytest.raises(IndexError, match="fewer parameter arrays"):
        train(1)
