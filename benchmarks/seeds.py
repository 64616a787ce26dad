"""Many seeds: small batches against JAX; short runs; and tasks other than the paper's."""

import functools

import jax
import jax.numpy as jnp
import numpy as np

import dirconv_xr as dc

from .measure import best_times, show, use_one_core

jax.config.update("jax_enable_x64", True)

SEEDS, STEPS, RECORDS, RATE = 256, 50_000, 500, 0.01


@functools.partial(jax.jit, static_argnums=0)
def with_jax(size):
    """Draw all the batches between two records at once, which is twice as fast as step by step."""

    def step(weights, batch):
        pull = jax.nn.sigmoid(-(weights[0] * batch[0] + weights[1] * batch[1]))
        return tuple(
            w + RATE * (pull * x).mean(0) for w, x in zip(weights, batch, strict=True)
        ), None

    def record(weights, key):
        shape = (STEPS // RECORDS, size, SEEDS)
        angle = jax.random.uniform(key, shape, minval=-np.pi / 2, maxval=np.pi / 2)
        weights = jax.lax.scan(step, weights, (jnp.cos(angle), jnp.sin(angle)))[0]
        return weights, jnp.hypot(*weights)

    keys = jax.random.split(jax.random.key(0, impl="rbg"), RECORDS)
    return jax.lax.scan(record, (jnp.full(SEEDS, -0.8), jnp.full(SEEDS, 0.6)), keys)[1]


def ours(size):
    method = dc.SGD(RATE, size, STEPS)
    runs = dc.simulate(dc.Linear(), method, initialization=[-0.8, 0.6], seed=range(SEEDS))
    return runs.compute(scheduler="synchronous").norm.values.T


def against_jax(size, target):
    jobs = functools.partial(ours, size), lambda: np.asarray(with_jax(size))
    own, peer = 1e9 * np.array(best_times(*jobs)) / (SEEDS * STEPS)
    np.testing.assert_allclose(*(job()[-1].mean() for job in jobs), rtol=0.01)
    detail = f"{own:.1f} ns a step; JAX {peer:.0f} ns"
    show(f"batch {size} over {SEEDS} seeds, against JAX", peer / own, detail, at_least=target)


def job(method, **task):
    sweep = functools.partial(dc.simulate, dc.Linear(), method, initialization=[-0.8, 0.6], **task)
    return lambda: sweep().compute(scheduler="synchronous")


def short_runs(count=2000):
    (seconds,) = best_times(job(dc.SGD(RATE, 8, 100), seed=range(count)))
    show("a run of 100 steps", 1e3 * seconds / count, unit="ms")


def other_tasks():
    method = dc.SGD(RATE, 1000, 200_000)
    for task in (
        {"teacher": dc.SignTeacher(0.1)},
        {"teacher": dc.LogisticTeacher(3)},
        *({"loss_function": name} for name in ("exponential", "hinge", "squared")),
    ):
        other, papers = best_times(job(method, **task), job(method))
        show(f"{next(iter(task.values()))}, over the paper's", other / papers, at_most=2)


if __name__ == "__main__":
    use_one_core()
    against_jax(1, target=5)
    against_jax(8, target=10)
    short_runs()
    other_tasks()
