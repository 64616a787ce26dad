"""Reference code that follows the definitions, and shares nothing with the package."""

import functools
import itertools
import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from scipy import integrate, special

jax.config.update("jax_enable_x64", True)

ACTIVATIONS = {
    "relu": jax.nn.relu,
    "leaky_relu": functools.partial(jax.nn.leaky_relu, negative_slope=0.01),
    "softplus": jax.nn.softplus,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
}


def reference_cases(model):
    cases = json.loads(Path(__file__).with_name("reference.json").read_text())["cases"]
    return [case for case in cases if case["model"] == model]


def angle_between(vectors, direction):
    unit = np.asarray(direction) / np.linalg.norm(direction)
    along = vectors @ unit
    return np.arctan2(np.linalg.norm(vectors - along[..., None] * unit, axis=-1), along)


def balanced_layers(start, depth, width=3):
    """Split a vector into matrices with W[i+1].T @ W[i+1] == W[i] @ W[i].T."""
    norm = np.linalg.norm(start)
    hidden = np.random.default_rng(0).standard_normal((depth - 1, width))
    units = [np.asarray(start) / norm, *(h / np.linalg.norm(h) for h in hidden), np.ones(1)]
    return [norm ** (1 / depth) * np.outer(after, u) for u, after in itertools.pairwise(units)]


def end_to_end(layers):
    return functools.reduce(lambda product, layer: layer @ product, layers)


def _loss(layers, points, masses, target, activation):
    hidden = points @ end_to_end(layers).T
    output = (
        ACTIVATIONS[activation](hidden) @ jnp.array([1.0, -1.0]) if activation else hidden[:, 0]
    )
    return masses @ jax.nn.softplus(-jnp.sign(points @ target) * output)


def _objective(layers, points, masses, target, decay, activation):
    penalty = decay / 2 * sum(jnp.sum(layer**2) for layer in layers)
    return _loss(layers, points, masses, target, activation) + penalty


loss = jax.jit(_loss, static_argnames="activation")
_gradient = jax.jit(jax.grad(_objective), static_argnames="activation")


def descend(layers, target, rates, inputs, decay=0.0, activation=None):
    """Step real layers by autodiff, and return their product at every step.

    ``inputs(step, weights)`` gives the step's points and their masses.
    """
    target, path = np.asarray(target, float), [end_to_end(layers)]
    for step, rate in enumerate(rates):
        slopes = _gradient(layers, *inputs(step, path[-1]), target, decay, activation)
        layers = [w - rate * np.asarray(slope) for w, slope in zip(layers, slopes, strict=True)]
        path.append(end_to_end(layers))
    return np.array(path) if activation else np.array(path)[:, 0]


def evenly(points):
    return points, np.full(len(points), 1 / len(points))


@functools.cache
def _unit_rule(size):
    """Gauss-Legendre on (0, 1), with the nodes drawn toward both ends."""
    nodes, masses = special.roots_sh_legendre(size)
    return special.betainc(3, 3, nodes), masses * 30 * (nodes * (1 - nodes)) ** 2


def circle_rule(normals, size=80):
    """Integrate over the unit circle, in arcs on which no normal's product changes sign."""
    kinks = np.array([np.arctan2(y, x) + np.pi / 2 for x, y in normals])
    edges = np.sort(np.concatenate([kinks, kinks + np.pi]) % (2 * np.pi))
    widths = np.diff(edges, append=edges[0] + 2 * np.pi)
    nodes, masses = _unit_rule(size)
    angles = (edges[:, None] + widths[:, None] * nodes).ravel()
    points = np.column_stack([np.cos(angles), np.sin(angles)])
    return points, np.outer(widths, masses).ravel() / (2 * np.pi)


def plane_rule(normals, radii, radial_masses, size=80):
    points, masses = circle_rule(normals, size)
    return np.kron(radii[:, None], points), np.kron(radial_masses, masses)


def gaussian_radii(size=80):
    """A rule for the length of a standard normal vector in the plane."""
    nodes, masses = _unit_rule(size)
    radii = 9 * nodes
    return radii, 9 * masses * radii * np.exp(-(radii**2) / 2)


def shadow_radii(dimension, size=24):
    """A rule for the length of the first two coordinates of a uniform unit vector."""
    if dimension == 2:
        return np.ones(1), np.ones(1)
    nodes, masses = special.roots_sh_legendre(size)
    sin, cos = np.sin(np.pi / 2 * nodes), np.cos(np.pi / 2 * nodes)
    return sin, np.pi / 2 * masses * (dimension - 2) * sin * cos ** (dimension - 3)


def linear_population(length_law, dimension, weight, kinks=()):
    """Return c0, the loss and its gradient, for the first axis as target and any law of ‖x‖."""
    points, masses = plane_rule([(1, 0), weight], *shadow_radii(dimension))
    signed = np.sign(points[:, :1]) * points
    margins, c0 = signed @ weight, masses @ np.hypot(*points.T)

    def integrand(length):
        value = masses @ np.logaddexp(0, -length * margins)
        slope = -length * (masses * special.expit(-length * margins)) @ signed
        return length_law.pdf(length) * np.array([length * c0, value, *slope])

    total, _ = integrate.quad_vec(integrand, *length_law.support(), epsrel=1e-10, points=kinks)
    return total[0], total[1], total[2:]


def unit_vectors(rng, shape):
    points = rng.standard_normal(shape)
    return points / np.linalg.norm(points, axis=-1, keepdims=True)


def linear_pull(weights, batches):
    """Return minus the mean gradient over batches of shape (..., batch, coordinate)."""
    signed = np.sign(batches[..., :1]) * batches
    margins = np.einsum("...bi,...i->...b", signed, weights)
    return np.einsum("...b,...bi->...i", special.expit(-margins), signed) / batches.shape[-2]
