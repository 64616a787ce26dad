"""Processor time per sample through the public `simulate`, against JAX and NumPy."""

import functools

import numba
import numpy as np

import dirconv_xr as dc

from .measure import best_times, show, use_one_core

LAWS = {"sphere": dc.Sphere(), "gaussian": dc.Gaussian()}
ONE = np.array([[-0.8, 0.6]])
EIGHT = np.array([[np.cos(angle), np.sin(angle)] for angle in np.linspace(0.5, 2.5, 8)])
PAIR = np.array([[[3.0, 4.0], [4.0, -3.0]]])
# Multiplications, fused or not, as counted in the source: 16 for the sine and cosine, 2 for the
# margin, 8 for the logistic function and 2 for the sums.
MULTIPLICATIONS_PER_SAMPLE = 28


def ours(starts, distribution, size, steps, rate=1e-3, dimension=2):
    two = starts.ndim == 3
    named = {str(i): dc.Pair(*start) if two else start for i, start in enumerate(starts)}
    model, method = dc.TwoNeuron() if two else dc.Linear(), dc.SGD(rate, size, steps)
    runs = dc.simulate(
        model, method, distribution=distribution, initialization=named, dimension=dimension,
        chunks={"initialization": -1},
    )  # fmt: skip
    return runs.compute(scheduler="synchronous")


def against_peers(name, starts, law, size, steps, target=None):
    from . import peers

    forms = peers.jax_forms(starts, law, size)
    trials = best_times(*(functools.partial(form, max(steps // 50_000, 2) * 400) for form in forms))
    runners = [
        functools.partial(ours, starts, LAWS[law], size),
        forms[np.argmin(trials)],
        functools.partial(peers.numpy_sgd, starts, law, size),
    ]
    # The peers' cost per step does not depend on the number of steps, so fewer will do for them.
    lengths = np.array([steps, steps // 10, min(steps // 40, 20_000)])
    jobs = [functools.partial(run, int(n)) for run, n in zip(runners, lengths, strict=True)]
    own, jax, numpy = 1e9 * np.array(best_times(*jobs)) / (lengths * size * len(starts))
    mine, *theirs = (run(2000) for run in runners)
    for weights in theirs:  # The three must be running the same descent.
        np.testing.assert_allclose(mine.weight.isel(time=-1), weights, atol=0.15 / size**0.5)
    detail = f"{own:.2f} ns; JAX {jax:.1f} ns; NumPy {numpy:.1f} ns ({numpy / own:.1f}x)"
    show(f"{name}, against JAX", jax / own, detail, at_least=target)
    return own


def in_dimensions(law):
    steps = 10_000
    jobs = [functools.partial(ours, ONE, law, 1000, steps, dimension=d) for d in (10, 10**6)]
    low, high = 1e9 * np.array(best_times(*jobs)) / (1000 * steps)
    detail = f"{low:.1f} ns and {high:.1f} ns"
    show(f"{law.label}: d = 1,000,000 over d = 10", high / low, detail, at_most=1.5)


@numba.njit(fastmath=True)
def _multiply_add(values, rounds):
    """Keep the multiply-add units full: twelve independent chains on each vector of values."""
    for _ in range(rounds):
        for i in range(values.size):
            x = values[i]
            a, b, c, d, e, f = x + 1, x + 2, x + 3, x + 4, x + 5, x + 6
            g, h, j, k, m, n = x + 7, x + 8, x + 9, x + 10, x + 11, x + 12
            for _ in range(8):
                a, b, c, d, e, f = a * x + x, b * x + x, c * x + x, d * x + x, e * x + x, f * x + x
                g, h, j, k, m, n = g * x + x, h * x + x, j * x + x, k * x + x, m * x + x, n * x + x
            values[i] = min(a, b, c, d, e, f, g, h, j, k, m, n, 0.25)


def against_peak(nanoseconds):
    values, rounds = np.full(1024, 0.25), 20_000
    (seconds,) = best_times(lambda: _multiply_add(values, rounds))
    peak = 96 * values.size * rounds / seconds / 1e9
    reached = MULTIPLICATIONS_PER_SAMPLE / nanoseconds
    detail = f"{reached:.1f} against {peak:.1f} multiply-adds per ns"
    show("circle kernel, as a share of the vector peak", reached / peak, detail)


if __name__ == "__main__":
    use_one_core()
    circle = against_peers("circle, 1 start", ONE, "sphere", 1000, 300_000, target=20)
    against_peers("circle, 8 starts", EIGHT, "sphere", 1000, 100_000, target=6)
    against_peers("Gaussian, 1 start", ONE, "gaussian", 1000, 100_000, target=8)
    against_peers("two ReLU neurons on the circle", PAIR, "sphere", 1000, 100_000, target=10)
    against_peers("circle, batch 32", ONE, "sphere", 32, 2_000_000)
    against_peers("circle, batch 1", ONE, "sphere", 1, 5_000_000)
    against_peers("two ReLU neurons, batch 1", PAIR, "sphere", 1, 2_000_000)
    for law in (dc.Sphere(), dc.Ball(), dc.Gaussian(), dc.StudentT(5)):
        in_dimensions(law)
    against_peak(circle)
