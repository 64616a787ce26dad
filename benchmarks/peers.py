"""SGD as a researcher would write it well, in JAX and in NumPy. The target is the first axis.

Both compute in float64, and share each batch between all starts. They return the final weights.
XLA's speed varies tenfold with the layout and wording of the step, so JAX gets several forms.
"""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)

RATE = 1e-3


def _draw(key, law, shape, labelled):
    """Draw y·x, which is all that a linear model needs; sin and cos are quicker there. Then y."""
    if law == "gaussian":
        x = jax.random.normal(key, (2, *shape))
        return jnp.abs(x[0]), x[1]
    if not labelled:
        angle = jax.random.uniform(key, shape, minval=-jnp.pi / 2, maxval=jnp.pi / 2)
        return jnp.cos(angle), jnp.sin(angle)
    turn = jax.random.uniform(key, shape, minval=-jnp.pi, maxval=jnp.pi)
    angle = jnp.abs(turn) - jnp.pi / 2
    return jnp.cos(angle), jnp.sin(angle), jnp.sign(turn)


def _coefficients(products, y=None):
    """Return each neuron's factor on y·x in the negative gradient."""
    if y is None:
        return [jax.nn.sigmoid(-products[0])]
    first, second = y * products[0], y * products[1]
    k = jax.nn.sigmoid(-y * (jnp.maximum(first, 0) - jnp.maximum(second, 0)))
    return [k * (first > 0), -k * (second > 0)]


def _step_matrix(weights, batch):
    x = jnp.stack(batch[:2]).reshape(2, -1)
    return weights + RATE / x.shape[1] * (x @ jnp.stack(_coefficients(weights @ x, *batch[2:])).T).T


def _step_numbers(weights, batch):
    along, across, *y = batch
    factors = _coefficients([p * along + q * across for p, q in weights], *y)
    return [
        [p + RATE * (k * along).mean(), q + RATE * (k * across).mean()]
        for (p, q), k in zip(weights, factors, strict=True)
    ]


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 4, 5, 6))
def _jax_sgd(step, generator, ahead, starts, law, size, steps):
    shape = (ahead, size) if size > 1 else (ahead,)

    def train(weights):
        def stretch(weights, key):
            batches = _draw(key, law, shape, labelled=len(weights) == 2)
            return jax.lax.scan(lambda w, batch: (step(w, batch), None), weights, batches)[0], None

        keys = jax.random.split(jax.random.key(0, impl=generator), steps // ahead)
        first = weights if step is _step_matrix else [list(row) for row in weights]
        return jnp.array(jax.lax.scan(stretch, first, keys)[0])

    rows = starts.reshape(len(starts), -1, 2)
    return (jax.vmap(train)(rows) if len(rows) > 1 else train(rows[0])).reshape(starts.shape)


def jax_forms(starts, law, size):
    """Return functions of the steps: ``jit`` + ``scan`` + ``vmap``, with the gradient written out.

    They differ in the layout, the generator, and how many steps' batches are drawn at once.
    """

    def run(form, steps):
        return np.asarray(_jax_sgd(*form, jnp.asarray(starts), law, size, steps))

    forms = itertools.product((_step_matrix, _step_numbers), ("threefry2x32", "rbg"), (1, 20, 400))
    return [functools.partial(run, form) for form in forms]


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
