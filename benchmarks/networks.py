"""Adam and networks over 64 seeds, against JAX with optax, with the same records."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import dirconv_xr as dc
from dirconv_xr.dataset.decoding import settings
from dirconv_xr.engines.general.data import held_out_size

from .measure import best_times, show, use_one_core

jax.config.update("jax_enable_x64", True)

SEEDS, DIMENSION, BATCH, RATE = 64, 20, 32, 1e-3


def _inputs(key, size):
    x = jax.random.normal(key, (size, DIMENSION))
    return x, jnp.sign(x[:, 0])


def _output(layers, x):
    for layer in layers[:-1]:
        x = jax.nn.relu(x @ layer.T)
    return x @ layers[-1][0]


def _loss(layers, x, y):
    return jax.nn.softplus(-y * _output(layers, x)).mean()


def _product(layers):
    return functools.reduce(lambda above, layer: above @ layer, reversed(layers))[0]


def _train(key, widths, gaps, held_out):
    """Train one seed. Recording by a masked loop would waste steps, so the loops are nested."""
    start_key, held_out_key, key = jax.random.split(key, 3)
    shapes, optimizer = list(itertools.pairwise(widths)), optax.adam(RATE)
    layers = [
        jax.random.normal(k, (outputs, inputs)) / inputs**0.5
        for k, (inputs, outputs) in zip(
            jax.random.split(start_key, len(shapes)), shapes, strict=True
        )
    ]
    x, y = _inputs(held_out_key, held_out)

    def step(n, carry):
        layers, state, best = carry
        gradient = jax.grad(_loss)(layers, *_inputs(jax.random.fold_in(key, n), BATCH))
        updates, state = optimizer.update(gradient, state)
        layers = optax.apply_updates(layers, updates)
        w = _product(layers)
        return layers, state, jnp.maximum(best, w[0] / jnp.linalg.norm(w))

    def record(carry, span):
        carry = jax.lax.fori_loop(*span, step, carry)
        layers, w = carry[0], _product(carry[0])
        found = {"angle": jnp.arccos(w[0] / jnp.linalg.norm(w)), "best": carry[2]}
        if held_out:
            margins = y * _output(layers, x)
            found |= {"loss": jax.nn.softplus(-margins).mean(), "error": (margins <= 0).mean()}
        return carry, found

    return jax.lax.scan(record, (layers, optimizer.init(layers), -1.0), gaps)[1]


def compare(name, model, widths, steps, target=None):
    """Time both over all the seeds. JAX is spared the linear loss and the imbalance."""
    method = dc.SGD(RATE, BATCH, steps, optimizer=dc.Adam())
    start = dc.NormalStart(DIMENSION**-0.5) if len(widths) == 2 else dc.LayerStart()
    sweep = functools.partial(
        dc.simulate, model, method, distribution=dc.Gaussian(), dimension=DIMENSION,
        initialization=start, seed=range(SEEDS),
    )  # fmt: skip
    time = sweep().time.values
    held_out = held_out_size(settings(sweep()).item()) if len(widths) > 2 else 0
    gaps = np.append(0, time[:-1]), time
    train = jax.jit(jax.vmap(lambda key: _train(key, widths, gaps, held_out)))
    results = {}

    def ours():
        results["ours"] = sweep().compute(scheduler="synchronous").angle.values

    def theirs(generator):
        keys = jax.random.split(jax.random.key(0, impl=generator), SEEDS)
        results["theirs"] = np.asarray(train(keys)["angle"])

    forms = (functools.partial(theirs, generator) for generator in ("threefry2x32", "rbg"))
    own, *peers = 1e6 * np.array(best_times(ours, *forms, repeats=2)) / (SEEDS * steps)
    peer = min(peers)
    final = [angles[:, -1].mean() for angles in results.values()]
    np.testing.assert_allclose(*final, rtol=0.15, err_msg="not the same job")
    show(name, peer / own, f"{own:.2f} µs a step; JAX {peer:.1f} µs", at_least=target)


if __name__ == "__main__":
    use_one_core()
    compare("Adam, linear, d = 20, batch 32", dc.Linear(), [DIMENSION, 1], 10_000, target=3)
    compare("Adam, ReLU MLP of width 16", dc.MLP(2, 16), [DIMENSION, 16, 1], 10_000, target=4)
    compare("Adam, ReLU MLP of width 256", dc.MLP(2, 256), [DIMENSION, 256, 1], 1000, target=1.5)
