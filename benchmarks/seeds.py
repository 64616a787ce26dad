"""Many seeds: small batches against JAX, and this checkout against the first release."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import dirconv_xr as dc

from .measure import ROOT, best_times, show, unpack_first_release, use_one_core

jax.config.update("jax_enable_x64", True)

SEEDS, STEPS, RECORDS, RATE = 256, 50_000, 500, 0.01
TIMER = """
import time, dirconv_xr as dc
def seconds():
    start = time.process_time()
    dc.simulate({}, initialization={}).compute(scheduler="synchronous")
    return time.process_time() - start
print(min(seconds() for _ in range(5)))
"""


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


def seconds(checkout, arguments, start="[-0.8, 0.6]"):
    """Time a sweep in the package of a given folder."""
    script = TIMER.format(arguments, start)
    return float(subprocess.check_output([sys.executable, "-c", script], cwd=checkout))


def against_release(release):
    short = "dc.Linear(), dc.SGD(0.01, 8, 100), seed=range(2000)"
    now, then = (seconds(checkout, short) / 2 for checkout in (ROOT, release))
    detail = f"{now:.3f} ms and {then:.3f} ms"
    show("a run of 100 steps, over the first release's", now / then, detail, at_most=0.25)
    flows, starts = "dc.Linear(4), dc.Flow(30)", "dc.Polar([0.5 + n / 1000 for n in range(2000)])"
    now, then = (seconds(checkout, flows, starts) / 2 for checkout in (ROOT, release))
    show("2,000 flows, against the first release", then / now, f"{now:.2f} ms and {then:.2f} ms")
    for size, steps in ((1, 5_000_000), (32, 2_000_000), (1000, 200_000)):
        one = f"dc.Linear(), dc.SGD(0.01, {size}, {steps})"
        now, then = (seconds(checkout, one) for checkout in (ROOT, release))
        show(f"one run at batch {size}, over the first release's", now / then)
    for task in (
        "teacher=dc.SignTeacher(0.1)",
        "teacher=dc.LogisticTeacher(3)",
        *(f"loss_function={name!r}" for name in ("exponential", "hinge", "squared")),
    ):
        other = seconds(ROOT, f"{one}, {task}")
        show(
            f"the same with {task}", other / then, f"{other / now:.2f}x this checkout's", at_most=2
        )


if __name__ == "__main__":
    use_one_core()
    against_jax(1, target=5)
    against_jax(8, target=10)
    with tempfile.TemporaryDirectory() as folder:
        against_release(unpack_first_release(Path(folder, "release")))
