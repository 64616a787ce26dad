"""Logistic regression without a penalty or a bias, for two classes or more."""

import numpy as np
from scipy import linalg, special
from scipy.sparse.linalg import LinearOperator, cg

from ..values.rules import Array

_ROWS_AT_ONCE = 8192
_EPSILON = np.finfo(float).eps


def _whitening(inputs: Array) -> Array:
    """Return a (dimension, rank) map from coordinates in which the inputs have unit covariance."""
    factor = inputs[:0]
    for first in range(0, len(inputs), _ROWS_AT_ONCE):  # In pieces, so as to copy no large set.
        rows = np.vstack([factor, inputs[first : first + _ROWS_AT_ONCE]])
        factor = linalg.qr(rows, mode="raw")[1]
    _, values, axes = linalg.svd(factor, full_matrices=False)
    kept = values > 16 * _EPSILON * np.sqrt(max(inputs.shape)) * values[0]
    return axes[kept].T / values[kept] * np.sqrt(len(inputs))


def minimiser(inputs: Array, classes: np.ndarray, count: int) -> Array:
    """Return the least (count, dimension) matrix that minimises cross-entropy, if one does.

    The method is Newton's, with conjugate gradients and backtracking. From zero, its steps stay in
    the span of the gradients, where the minimiser is unique.
    """
    whitening, size = _whitening(inputs), len(inputs)
    wanted = np.eye(count)[classes]
    # Moving all logits together changes nothing, so the weights are kept in contrasts of classes.
    contrasts = linalg.helmert(count)

    def logits(weight: Array) -> Array:
        return inputs @ (whitening @ weight.reshape(-1, count - 1)) @ contrasts

    def pull_back(errors: Array) -> Array:
        return (whitening.T @ ((contrasts @ errors.T) @ inputs).T).ravel() / size

    def loss(weight: Array) -> float:
        return float(-(wanted * special.log_softmax(logits(weight), axis=1)).sum() / size)

    def newton_step(weight: Array) -> Array:
        shares = special.softmax(logits(weight), axis=1)

        def curvature(step: Array) -> Array:
            change = logits(step)
            return pull_back(shares * (change - (shares * change).sum(axis=1, keepdims=True)))

        hessian = LinearOperator((weight.size, weight.size), curvature, dtype=float)
        return cg(hessian, pull_back(wanted - shares), rtol=1e-3, atol=4 * _EPSILON)[0]

    weight = np.zeros(whitening.shape[1] * (count - 1))
    for _ in range(200):
        step, ceiling = newton_step(weight), loss(weight) * (1 + 1e-12)
        while loss(weight + step) > ceiling:
            step /= 2
        weight += step
        if np.linalg.norm(step) <= 1e-10 * np.linalg.norm(weight):
            break
    return (whitening @ weight.reshape(-1, count - 1) @ contrasts).T
