"""Full-batch training on a fixed set, against JAX's `fori_loop`, which records nothing."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax

import dirconv_xr as dc

from .measure import best_times, show, use_one_core

jax.config.update("jax_enable_x64", True)

RULES = {"GD": (dc.Plain(), optax.sgd), "Adam": (dc.Adam(), optax.adam)}


def separable(points, dimension):
    rng = np.random.default_rng(0)
    inputs = rng.standard_normal((points, dimension))
    return inputs, np.sign(inputs @ rng.standard_normal(dimension))


def train(gradient, rule, params, steps):
    def step(_, carry):
        updates, state = rule.update(gradient(carry[0]), carry[1])
        return optax.apply_updates(carry[0], updates), state

    return jax.lax.fori_loop(0, steps, step, (params, rule.init(params)))[0]


def linear_gradients(signed):
    """Return the gradient in three forms, since XLA's speed depends on the wording."""
    scale, columns = -1 / len(signed), jnp.array(signed.T)
    return [
        lambda w: scale * (jax.nn.sigmoid(-(signed @ w)) @ signed),
        lambda w: scale * (columns @ jax.nn.sigmoid(-(w @ columns))),
        lambda w: scale * (columns * jax.nn.sigmoid(-(signed * w).sum(axis=1))).sum(axis=1),
    ]


def compare_linear(name, rates, steps, target=None, shape=(50, 50)):
    (inputs, labels), start = separable(*shape), np.zeros(shape[1])
    (optimizer, rule), data, found = RULES[name], dc.TrainingSet(inputs, labels), {}

    def ours():
        method = dc.GD(rates, steps, optimizer=optimizer)
        runs = dc.simulate(dc.Linear(), method, distribution=data, initialization=start)
        found["ours"] = runs.compute(scheduler="synchronous").norm.values[:, -1]

    def peer(gradient):
        def one(rate):
            return jnp.linalg.norm(train(gradient, rule(rate), jnp.array(start), steps))

        compiled = jax.jit(jax.vmap(one) if len(rates) > 1 else lambda rates: one(rates[0]))
        return lambda: found.update(theirs=np.asarray(compiled(jnp.array(rates))))

    peers = map(peer, linear_gradients(jnp.array(inputs * labels[:, None])))
    own, *others = 1e6 * np.array(best_times(ours, *peers, repeats=2)) / (steps * len(rates))
    np.testing.assert_allclose(found["ours"], found["theirs"], rtol=1e-6)
    detail = f"{own:.2f} µs a step; JAX {min(others):.2f} µs"
    label = f"{name}, {shape[0]} by {shape[1]}, {len(rates)} rates"
    show(label, min(others) / own, detail, at_least=target)


def compare_sharing(points, dimension, steps):
    """Time a run among 16 learning rates against a lone one. Both measure only at the end."""
    data = dc.TrainingSet(*separable(points, dimension))

    def sweep(count):
        method = dc.GD(np.geomspace(0.01, 0.1, count), steps)
        options = {"distribution": data, "target": np.ones(dimension), "time": [steps]}
        norm = dc.simulate(dc.Linear(), method, **options, chunks={"learning_rate": -1}).norm
        return lambda: norm.compute(scheduler="synchronous")

    alone, together = best_times(sweep(1), sweep(16), repeats=2)
    show(f"one of 16 rates over a lone run, {points} by {dimension}", together / 16 / alone)


def compare_network(steps=40):
    """Both measure only at the end: a record costs about two steps."""
    (inputs, labels), widths, found = separable(1024, 784), [784, 512, 512, 1], {}
    data, rng = dc.TrainingSet(inputs, labels), np.random.default_rng(1)
    layers = [rng.standard_normal((b, a)) / a**0.5 for a, b in itertools.pairwise(widths)]
    method = dc.GD(1e-4, steps, optimizer=dc.Adam())
    options = {"distribution": data, "initialization": dc.Layers(layers), "time": [steps]}
    runs = dc.simulate(dc.MLP(3, 512), method, **options)

    def loss(params, x):
        for layer in params[:-1]:
            x = jax.nn.relu(x @ layer.T)
        return jax.nn.softplus(-labels * (x @ params[-1][0])).mean()

    @jax.jit
    def trained_loss(params, x):
        gradient = functools.partial(jax.grad(loss), x=x)
        return loss(train(gradient, optax.adam(1e-4), params, steps), x)

    def ours():
        found["ours"] = runs.compute(scheduler="synchronous").loss.item()

    def theirs():
        found["theirs"] = float(trained_loss(layers, inputs))

    own, peer = 1e3 * np.array(best_times(ours, theirs, repeats=2)) / steps
    np.testing.assert_allclose(found["ours"], found["theirs"], rtol=1e-6)
    detail = f"{own:.0f} ms a step; JAX {peer:.0f} ms"
    show("Adam, 1,024 by 784, two layers of 512", peer / own, detail, at_least=1)


if __name__ == "__main__":
    use_one_core()
    for name in RULES:
        compare_linear(name, [0.01], 10**6, target=2)
    for name in RULES:
        compare_linear(name, np.geomspace(1e-3, 1e-1, 32), 10**5, target=1)
    for shape in (569, 30), (100, 1000):
        for name in RULES:
            compare_linear(name, [0.01], 10**5, shape=shape)
    compare_sharing(569, 30, 20_000)
    compare_sharing(10_000, 784, 50)
    compare_network()
