"""What a further run costs in `summarize`, against the first release; and what a thread gains."""

import sys
import tempfile
import time
from pathlib import Path

import dask

import dirconv_xr as dc

from .measure import FIRST_RELEASE, ROOT, best_times, run_process, show, unpack_first_release

LINEAR = "dc.simulate(dc.Linear([1, 4]), dc.SGD(0.01, 32, 3000), seed=range(runs // 2))"
TWO_NEURONS = (
    "dc.simulate(dc.TwoNeuron(), dc.SGD(0.01, 32, 3000), distribution=dc.Gaussian(), "
    "seed=range(runs))"
)
# The first call compiles. The difference between the other two leaves out all fixed costs.
FURTHER_RUN = """
import time, dask, dirconv_xr as dc
dask.config.set(num_workers=1)
seconds = []
for runs in ({few}, {few}, {many}):
    start = time.process_time()
    dc.summarize({sweep}, "summary.nc").close()
    seconds.append(time.process_time() - start)
open("seconds", "w").write(str((seconds[2] - seconds[1]) / ({many} - {few})))
"""


def further_run(source, folder, **sizes):
    run_process([sys.executable, "-c", FURTHER_RUN.format(**sizes)], folder, PYTHONPATH=str(source))
    return float((folder / "seconds").read_text())


def threads(name, runs, folder):
    def job(count):
        with dask.config.set(num_workers=count):
            dc.summarize(runs, folder / "summary.nc", progress=False).close()

    one, two = best_times(lambda: job(1), lambda: job(2), repeats=1, clock=time.perf_counter)
    show(
        f"two threads against one, {name}", one / two, f"{two:.0f} s and {one:.0f} s", at_least=1.7
    )


def main(folder):
    release = unpack_first_release(folder / "release")
    cases = {"linear": (LINEAR, 400, 6400, 4), "two neurons": (TWO_NEURONS, 8, 72, 5)}
    for name, (sweep, few, many, target) in cases.items():
        then, now = (
            further_run(source, folder, sweep=sweep, few=few, many=many)
            for source in (release, ROOT)
        )
        detail = f"{1e3 * now:.2f} ms and {1e3 * then:.2f} ms"
        show(f"a further run, {name}, against {FIRST_RELEASE}", then / now, detail, at_least=target)

    method, gaussian = dc.SGD(0.01, 32, 3000), dc.Gaussian()
    large = dc.SGD(1e-3, 1000, 30_000)
    threads("batch 1000", dc.simulate(dc.Linear([1, 4]), large, seed=range(400)), folder)
    threads("batch 32", dc.simulate(dc.Linear([1, 4]), method, seed=range(15_000)), folder)
    pairs = dc.simulate(dc.TwoNeuron(), method, distribution=gaussian, seed=range(500))
    threads("two neurons", pairs, folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
