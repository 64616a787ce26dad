"""Censored normal (Tobit) regression, for several weightings of the same rows at once."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...values.rules import Array

_MOST_STEPS, _MOST_HALVINGS, _TOLERANCE = 100, 30, 1e-14
# A penalty that keeps the noise above a millionth of the first residuals, should the fit be exact.
_RIDGE = 1e-12


class Regression(NamedTuple):
    """The coefficients and the generalised residuals, with a row for each weighting."""

    coefficients: Array
    residuals: Array


def _hazard(z: Array) -> Array:
    """Return E[Z | Z > z] for a standard normal Z: the inverse Mills ratio."""
    ratio: Array = math.sqrt(2 / math.pi) / special.erfcx(z / math.sqrt(2))
    return ratio


def _gram(design: Array, weights: Any) -> Array:
    return (weights[:, None, :] * design.T) @ design


def identified(design: Array, weights: Any) -> Any:
    """Tell, for each row of ``weights``, whether the rows that it keeps fix every coefficient."""
    ranks = np.linalg.matrix_rank(_gram(design, weights), rtol=1e-10, hermitian=True)
    return ranks == design.shape[1]


def least_squares(design: Array, y: Array, weights: Any) -> Array:
    """Regression once for each row of ``weights``; ``y`` may have as many rows."""
    return np.linalg.solve(_gram(design, weights), ((weights * y) @ design)[..., None])[..., 0]


def _maximum_likelihood(rows: Array, censored: Any, weights: Any) -> Array:
    """Maximise by Newton's method in Olsen's parameters (β/σ, 1/σ), where it is concave.

    ``rows`` is (-x, y), so that its product with the parameters is the standardised residual.
    """
    observed = weights @ (~censored).astype(float)

    def log_likelihood(theta: Array) -> Any:
        z, precision = theta @ rows.T, theta[:, -1]
        terms = np.where(censored, special.log_ndtr(-z), -(z**2) / 2)
        return (weights * terms).sum(axis=1) + observed * (
            np.log(precision) - _RIDGE * precision**2 / 2
        )

    theta = np.zeros((len(weights), rows.shape[1]))
    theta[:, -1] = 1.0
    for _ in range(_MOST_STEPS):
        z, precision = theta @ rows.T, theta[:, -1]
        expected = np.where(censored, _hazard(z), z)
        gradient = -(weights * expected) @ rows
        gradient[:, -1] += observed * (1 / precision - _RIDGE * precision)
        information = _gram(rows, weights * np.where(censored, expected * (expected - z), 1.0))
        information[:, -1, -1] += observed * (1 / precision**2 + _RIDGE)
        step = np.linalg.solve(information, gradient[..., None])[..., 0]
        if ((gradient * step).sum(axis=1) < _TOLERANCE * observed).all():
            break
        floor = log_likelihood(theta) - _TOLERANCE * observed
        for _ in range(_MOST_HALVINGS):
            worse = ~(log_likelihood(theta + step) >= floor)
            if not worse.any():
                break
            step[worse] /= 2
        theta = theta + step
    return theta


def fit(design: Array, y: Array, censored: Any, weights: Any) -> Regression:
    """Regression once for each row of ``weights``.

    Where ``censored``, ``y`` is a lower bound, and the residual is its expected value beyond that.
    The uncensored rows must be `identified` in every weighting.
    """
    if not censored.any():
        coefficients = least_squares(design, y, weights)
        return Regression(coefficients, y - coefficients @ design.T)
    # Fitting what least squares leaves over keeps the information matrix well conditioned.
    first = least_squares(design, y, ~censored[None])[0]
    left = y - design @ first
    unit = max(math.sqrt(np.mean(np.where(censored, np.maximum(left, 0), left) ** 2)), 1e-9)
    rows = np.column_stack([-design, left / unit])
    with np.errstate(all="ignore"):
        theta = _maximum_likelihood(rows, censored, weights)
        z, noise = theta @ rows.T, unit / theta[:, -1:]
        residuals = noise * np.where(censored, _hazard(z), z)
    return Regression(first + noise * theta[:, :-1], residuals)
