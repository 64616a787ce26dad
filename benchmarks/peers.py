"""SGD as a researcher would write it well, in JAX and in NumPy. The target is the first axis.

Both compute in float64, and share each batch between all starts. They return the final weights.
XLA's speed varies severalfold with the layout and wording of the step; these are the fastest found.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

RATE = 1e-3


def _folded_batch(key, law, size):
    """Draw y·x directly. A linear model needs nothing else, and sin and cos are quicker there."""
    if law == "gaussian":
        x = jax.random.normal(key, (2, size))
        return x.at[0].set(jnp.abs(x[0]))
    angle = jax.random.uniform(key, (size,), minval=-jnp.pi / 2, maxval=jnp.pi / 2)
    return jnp.stack([jnp.cos(angle), jnp.sin(angle)])


def _linear_force(weights, key, law, size):
    x = _folded_batch(key, law, size)
    return x @ jax.nn.sigmoid(-(weights @ x))


def _relu_force(weights, key, law, size):
    turn = jax.random.uniform(key, (size,), minval=-jnp.pi, maxval=jnp.pi)
    angle, y = jnp.abs(turn) - jnp.pi / 2, jnp.sign(turn)
    folded = jnp.stack([jnp.cos(angle), jnp.sin(angle)])
    z = y * (weights @ folded)
    k = jax.nn.sigmoid(-y * (jnp.maximum(z[0], 0) - jnp.maximum(z[1], 0)))
    return (folded @ (jnp.stack([k, -k]) * (z > 0)).T).T


@functools.partial(jax.jit, static_argnums=(1, 2, 3))
def _jax_sgd(starts, law, size, steps):
    force = _relu_force if starts.ndim == 3 else _linear_force

    def step(weights, key):
        return weights + RATE / size * jax.vmap(lambda w: force(w, key, law, size))(weights), None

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
            np.abs(x[0], out=x[0])
        else:
            angle = rng.uniform(-np.pi / 2, np.pi / 2, size)
            x = np.array([np.cos(angle), np.sin(angle)])
        z = weights @ x
        if weights.ndim == 2:
            k = 1 / (1 + np.exp(z))
        else:
            y = 2.0 * rng.integers(2, size=size) - 1
            active = np.maximum(y * z, 0)
            k = (active > 0) * [[1], [-1]] / (1 + np.exp(y * (active[:, :1] - active[:, 1:])))
        weights += RATE / size * (k @ x.T)
    return weights
