"""The expected loss under any teacher, from its definition. It shares nothing with the package.

Gradients are taken by the complex step, so every function here accepts complex numbers.
"""

import numpy as np
import oracles
from scipy import optimize, special

LOSSES = {
    "logistic": lambda z: np.where(z.real < -600, -z, np.log1p(np.exp(-z * (z.real >= -600)))),
    "exponential": lambda z: np.exp(-z),
    "hinge": lambda z: (1 - z) * (z.real < 1),
    "squared": lambda z: (1 - z) ** 2 / 2,
}
ACTIVATIONS = {
    None: lambda z: z,
    "relu": lambda z: z * (z.real > 0),
    "tanh": np.tanh,
    "softplus": lambda z: LOSSES["logistic"](-z),
}


def output(weights, points, activation=None):
    return ACTIVATIONS[activation](points @ weights.T) @ np.array([1.0, -1.0])[: len(weights)]


def chance_of_one(teacher, along):
    if hasattr(teacher, "norm"):
        return special.expit(teacher.norm * along)
    return np.where(along >= 0, 1 - teacher.flip, teacher.flip)


def loss_and_force(weights, points, masses, chances, loss, activation=None):
    """Return the loss and minus its gradient, given each point's chance of the label 1."""
    function = LOSSES.get(loss, loss)

    def total(weights):
        z = output(weights, points, activation)
        return masses @ (chances * function(z) + (1 - chances) * function(-z))

    steps = 1e-30j * np.eye(weights.size).reshape(-1, *weights.shape)
    slopes = [total(weights + step).imag / 1e-30 for step in steps]
    return total(weights), -np.reshape(slopes, weights.shape)


def _rim_normals(size, radius):
    """Return normals to the directions in which the output's size is 1, at one radius."""

    def excess(angle):
        return size(radius * np.stack([np.cos(angle), np.sin(angle)], axis=-1)) - 1

    grid = np.linspace(0, 2 * np.pi, 2001)
    changes = np.flatnonzero(np.diff(np.sign(excess(grid))))
    angles = [optimize.brentq(excess, grid[i], grid[i + 1], xtol=1e-15) for i in changes]
    return [(-np.sin(angle), np.cos(angle)) for angle in angles]


def ray_rule(target, weights, lengths, activation=None, size=60, rims=()):
    """Integrate along rays in the plane, each split where the size of the output reaches 1.

    ``lengths`` is the radius of a circle, or the law of the inputs' length in the plane.
    """

    def magnitude(points):
        return np.abs(output(weights, points, activation))

    normals = [target, *weights, weights[0] - weights[-1] if len(weights) > 1 else target]
    for radius in [lengths] if np.isscalar(lengths) else rims:
        normals += _rim_normals(magnitude, radius)
    rays, masses = oracles.circle_rule(normals, size)
    if np.isscalar(lengths):
        return lengths * rays, masses
    low, high = np.zeros(len(rays)), np.full(len(rays), lengths.isf(1e-40))
    for _ in range(100):
        middle = (low + high) / 2
        beyond = magnitude(middle[:, None] * rays) > 1
        low, high = np.where(beyond, low, middle), np.where(beyond, middle, high)
    # The tanh-sinh rule, in the probability of a longer input.
    steps = np.arange(-4, 4, 4 / size)
    nodes = special.expit(np.pi * np.sinh(steps))
    shares = 4 / size * np.pi * np.cosh(steps) * nodes * special.expit(-np.pi * np.sinh(steps))
    cuts = [0, 1, lengths.sf(high), *(lengths.sf(radius) for radius in rims)]
    edges = np.sort(np.broadcast_arrays(*cuts), axis=0)[..., None]
    radii = lengths.isf((edges[:-1] + np.diff(edges, axis=0) * nodes).clip(1e-300, 1))
    points = radii[..., None] * rays[:, None]
    return points.reshape(-1, 2), (np.diff(edges, axis=0) * shares * masses[:, None]).ravel()


def in_plane(weights, target, lengths, teacher, loss, activation=None, **rule):
    """Return the population's loss and force, for a unit target."""
    points, masses = ray_rule(target, weights, lengths, activation, **rule)
    chances = chance_of_one(teacher, points @ target)
    return loss_and_force(weights, points, masses, chances, loss, activation)
