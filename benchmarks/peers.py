"""SGD as a researcher would write it well, in JAX and in NumPy. The target is the first axis.

Both compute in float64, and share each batch between all starts. They return the final weights.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import expit

jax.config.update("jax_enable_x64", True)

RATE = 1e-3


def _jax_batch(key, law, size):
    if law == "gaussian":
        return jax.random.normal(key, (2, size))
    angle = jax.random.uniform(key, (size,), maxval=2 * jnp.pi)
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)])


def _linear_force(weights, x, y):
    return x @ (y * jax.nn.sigmoid(-y * (weights @ x)))


def _relu_force(weights, x, y):
    z = weights @ x
    k = y * jax.nn.sigmoid(-y * (jnp.maximum(z[0], 0) - jnp.maximum(z[1], 0)))
    return (jnp.stack([k, -k]) * (z > 0)) @ x.T


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _jax_sgd(starts, law, size, steps):
    force = jax.vmap(_relu_force if starts.ndim == 3 else _linear_force, (0, None, None))

    def step(weights, key):
        x = _jax_batch(key, law, size)
        return weights + RATE / size * force(weights, x, jnp.sign(x[0])), None

    return jax.lax.scan(step, starts, jax.random.split(jax.random.key(0), steps))[0]


def jax_sgd(starts, law, size, steps):
    """Run ``jit`` + ``scan`` + ``vmap``, with the gradient written out."""
    return np.asarray(_jax_sgd(jnp.asarray(starts), law, size, steps))


def numpy_sgd(starts, law, size, steps):
    """Loop over the steps, vectorised over the batch and the starts."""
    rng, weights = np.random.default_rng(0), np.array(starts)
    for _ in range(steps):
        if law == "gaussian":
            x = rng.standard_normal((2, size))
        else:
            angle = rng.uniform(0, 2 * np.pi, size)
            x = np.array([np.cos(angle), np.sin(angle)])
        y, z = np.sign(x[0]), weights @ x
        if weights.ndim == 2:
            k = y * expit(-y * z)
        else:
            active = np.maximum(z, 0)
            k = y * expit(-y * (active[:, :1] - active[:, 1:])) * (z > 0) * [[1], [-1]]
        weights += RATE / size * (k @ x.T)
    return weights
