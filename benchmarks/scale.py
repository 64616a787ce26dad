"""Large sweeps: memory, growth with their size, laziness and workers. Needs 11 GB of disk."""

import sys
import tempfile
import time
from pathlib import Path

import dirconv_xr as dc

from .measure import DIRCONV, best_times, run_process, show

STUDY = """
seed = {{ count = {seeds} }}
model = {{ kind = "linear", depth = [1, 4] }}
method = {{ kind = "sgd", learning_rate = 0.01, batch_size = 32, steps = 3000 }}
"""
MILLION = """
import time, xarray, dirconv_xr as dc
start = time.perf_counter()
dc.simulate(dc.Linear([1, 4]), dc.SGD(1e-3, 1000, 30_000), seed=range(500_000))
open("seconds", "w").write(str(time.perf_counter() - start))
"""


def run_study(folder, seeds):
    (folder / "study.toml").write_text(STUDY.format(seeds=seeds))
    seconds, peak = run_process([*DIRCONV, "run", "study.toml"], folder)
    size = (folder / "study.nc").stat().st_size
    (folder / "study.nc").unlink()
    return seconds, peak, size


def main(folder):
    run_process([sys.executable, "-c", MILLION], folder)
    built = float((folder / "seconds").read_text())
    show("building a million runs, imports included", built, unit="s", at_most=1)

    runs = dc.simulate(dc.Linear([1, 4]), dc.SGD(1e-3, 1000, 30_000), seed=range(64))
    jobs = (lambda n=n: runs.compute(scheduler="threads", num_workers=n) for n in (1, 2))
    one, two = best_times(*jobs, repeats=2, clock=time.perf_counter)
    show("two workers, against one", one / two, f"{two:.1f} s and {one:.1f} s", at_least=1.8)

    run_study(folder, 2)  # Compiles, if need be.
    small, small_peak, _ = run_study(folder, 8_800)
    large, peak, size = run_study(folder, 88_000)
    detail = f"{size / 1e9:.2f} GB, with summaries, from random starts"
    show("peak memory of 176,000 runs", peak / 1e9, detail, unit="GB", at_most=1)
    show("memory at ten times the runs", peak / small_peak, f"from {small_peak / 1e9:.2f} GB")
    show(
        "time at ten times the runs", large / small, f"{small:.0f} s and {large:.0f} s", at_most=11
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
