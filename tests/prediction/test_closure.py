"""One step's moments against real steps on sampled batches, and the table against SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate, special

import dirconv_xr as dc
from dirconv_xr.dataset import decoding
from dirconv_xr.prediction import closure, moments


def table_for(inputs, dimension, teacher):
    task = {"distribution": inputs, "dimension": dimension, "teacher": teacher}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 1, 1), **task)
    return moments.empty_table(decoding.settings(runs).item())


def real_steps(inputs, dimension, teacher, training, rate, state, count=200_000):
    """Step b and α by the chain rule, on whole input vectors, and return the new (q, A, α)."""
    rng, (depth, size, decay), (q, along, alpha) = np.random.default_rng(0), training, state
    b = np.pad([along, np.sqrt(q)], (0, dimension - 2))
    x = inputs.sample(rng, count * int(size), dimension).reshape(count, -1, dimension)
    if isinstance(teacher, dc.LogisticTeacher):
        positive = special.expit(teacher.norm * x[..., 0])
    else:
        positive = np.where(x[..., 0] > 0, 1 - teacher.flip, teacher.flip)
    y = np.where(rng.random(positive.shape) < positive, 1, -1)
    force = ((y * special.expit(-y * alpha ** (depth - 1) * (x @ b)))[..., None] * x).mean(axis=1)
    new_b = b + rate * (alpha ** (depth - 1) * force - decay * b)
    new_alpha = alpha + rate * (alpha ** (depth - 2) * (force @ b) - decay * alpha) * (depth > 1)
    return np.array([(new_b[:, 1:] ** 2).sum(axis=1), new_b[:, 0], new_alpha])


# Large rates and small batches, so that every term counts. Each input coordinate has variance 1.
@pytest.mark.slow
@pytest.mark.parametrize(
    ("inputs", "dimension", "teacher", "training", "state"),
    [
        (dc.Gaussian(), 6, dc.SignTeacher(), (1, 1.0, 0.0), (0.5, -0.4, 1.0)),
        (dc.Gaussian(), 4, dc.LogisticTeacher(3), (3, 2.0, 0.1), (0.8, 0.6, 1.2)),
        (dc.Sphere(2**0.5), 2, dc.SignTeacher(0.2), (2, 3.0, 0.2), (2.0, 1.0, 1.5)),
        (dc.Sphere(3**0.5), 3, dc.SignTeacher(), (2, 2.0, 0.0), (1.0, 0.7, -1.3)),
        (dc.Ball(7**0.5), 5, dc.SignTeacher(0.1), (4, 2.0, 0.0), (0.01, 2.0, 1.1)),
        (dc.Ball(2), 2, dc.SignTeacher(), (1, 4.0, 0.0), (0.0, 0.0, 1.0)),
    ],
)
def test_one_step_has_the_moments_of_real_steps(inputs, dimension, teacher, training, state):
    table, training, rate = table_for(inputs, dimension, teacher), closure.Training(*training), 1.5
    assert table.unit == pytest.approx(1)
    sample, mean, covariance = np.zeros(moments.MOMENTS), np.zeros(3), np.zeros((3, 3))
    closure.step_moments(table, training, rate, np.array(state), sample, mean, covariance)

    stepped = real_steps(inputs, dimension, teacher, training, rate, state)
    centred = stepped - stepped.mean(axis=1, keepdims=True)
    for predicted, terms in ((mean, stepped), (covariance, centred[:, None] * centred)):
        error = terms.std(axis=-1) / np.sqrt(terms.shape[-1])
        assert (abs(predicted - terms.mean(axis=-1)) <= 4 * error + 1e-12).all()


@pytest.mark.parametrize(("norm", "angle"), [(0.3, 2.0), (7.0, 0.05), (400.0, 0.01), (90.0, 3.1)])
def test_the_table_has_the_noise_that_scipy_integrates(norm, angle):
    """On Gaussian inputs, P(v·x < 0) given the margin w·x is known, which leaves one integral."""

    def squared_coefficient(z):
        wrong, s = special.ndtr(-z / np.tan(angle)), special.expit(-norm * z)
        return ((1 - wrong) * s**2 + wrong * (1 - s) ** 2) * np.exp(-z * z / 2) / np.sqrt(np.pi / 2)

    expected = integrate.quad(squared_coefficient, 0, 12, points=np.geomspace(1e-3, 1, 7))[0]
    found = np.zeros(moments.MOMENTS)
    moments.interpolate(table_for(dc.Gaussian(), 1002, dc.SignTeacher()), norm, angle, found)
    assert found[moments.OUTSIDE] / 1000 == pytest.approx(expected, rel=moments.INTERPOLATION_ERROR)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(arrays(float, (3, 3), elements=st.integers(-3, 3)))
def test_the_cholesky_factor_restores_even_a_singular_covariance(root):
    covariance, factor = root @ root.T, np.zeros((3, 3))
    closure.cholesky(covariance, factor)
    np.testing.assert_allclose(factor @ factor.T, covariance, atol=1e-9)
