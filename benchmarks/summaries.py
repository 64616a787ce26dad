"""What a further run costs in `summarize`, and what a second thread gains."""

import functools
import tempfile
import time
from pathlib import Path

import dask

import dirconv_xr as dc

from .measure import best_times, show

METHOD = dc.SGD(0.01, 32, 3000)


def linear(runs, method=METHOD):
    return dc.simulate(dc.Linear([1, 4]), method, seed=range(runs // 2))


def two_neurons(runs):
    return dc.simulate(dc.TwoNeuron(), METHOD, distribution=dc.Gaussian(), seed=range(runs))


def summarize(runs, folder, threads=1):
    with dask.config.set(num_workers=threads):
        dc.summarize(runs, folder / "summary.nc", progress=False).close()


def further_run(name, sweep, few, many, folder):
    """Take the difference between two sizes, which leaves out all fixed costs."""
    jobs = (functools.partial(summarize, sweep(runs), folder) for runs in (few, many))
    short, long = best_times(*jobs, repeats=1)
    show(f"a further run, {name}", 1e3 * (long - short) / (many - few), unit="ms")


def compare_threads(name, runs, folder):
    jobs = (functools.partial(summarize, runs, folder, threads) for threads in (1, 2))
    one, two = best_times(*jobs, repeats=1, clock=time.perf_counter)
    detail = f"{two:.0f} s and {one:.0f} s"
    show(f"two threads against one, {name}", one / two, detail, at_least=1.8)


def main(folder):
    further_run("linear", linear, 400, 6400, folder)
    further_run("two neurons", two_neurons, 8, 72, folder)
    compare_threads("batch 1000", linear(800, dc.SGD(1e-3, 1000, 30_000)), folder)
    compare_threads("batch 32", linear(30_000), folder)
    compare_threads("two neurons", two_neurons(500), folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
