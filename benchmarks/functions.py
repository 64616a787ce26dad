"""What `from_function` adds to each run, against xyzpy, for a function that costs nothing."""

import contextlib
import io
import tempfile

import numpy as np
import xyzpy

import dirconv_xr as dc

from .measure import best_times, show, use_one_core

TIME, RATES, SEEDS = np.arange(100), [0.1, 0.2, 0.3, 0.4], range(250)
RUNS = len(RATES) * len(SEEDS)


def train(seed, rate):
    return np.exp(-rate * TIME) + seed


def ours(**keywords):
    runs = dc.from_function(
        train, {"rate": RATES}, time=TIME, outputs="loss", seed=SEEDS, **keywords
    )
    return runs.compute(scheduler="synchronous").loss


def runner():
    return xyzpy.Runner(train, "loss", var_dims="time", var_coords={"time": TIME})


def theirs():
    return runner().run_combos({"rate": RATES, "seed": SEEDS}, verbosity=0).loss


def ours_stored():
    with tempfile.TemporaryDirectory() as folder:
        return ours(store=folder, version=1)


def theirs_stored():
    """Use a Crop, xyzpy's way to keep each run as it finishes, and so to resume."""
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        crop = runner().Crop("runs", parent_dir=folder, batchsize=1)
        crop.sow_combos({"rate": RATES, "seed": SEEDS}, verbosity=0)
        for batch in crop.missing_results():
            xyzpy.grow(batch, crop=crop, verbosity=0)
        return crop.reap().loss


def main():
    use_one_core()
    cases = {
        "a task for each run": (ours, theirs),
        "250 runs in a task": (lambda: ours(chunks={"seed": -1}), theirs),
        "each run stored as it finishes": (ours_stored, theirs_stored),
    }
    for name, jobs in cases.items():
        assert np.array_equal(jobs[0](), jobs[1]()), "not the same job"
        mine, peer = (1e6 * seconds / RUNS for seconds in best_times(*jobs, repeats=2))
        show(name, mine / peer, f"xyzpy's time: {mine:.0f} µs and {peer:.0f} µs a run")


if __name__ == "__main__":
    main()
