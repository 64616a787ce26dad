"""Whole commands, by the wall clock: start-up, and all of ``dirconv run figure2``."""

import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import xarray as xr

from .measure import DIRCONV, run_process, show

IMPORT = """
import time, xarray
start = time.perf_counter()
import dirconv_xr
print(time.perf_counter() - start)
"""


def quickest(command, folder, repeats=5):
    return min(run_process(command, folder)[0] for _ in range(repeats))


def time_to_stop(folder):
    command = [*DIRCONV, "run", "figure2", "-o", "stopped.nc"]
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as run:
        while run.poll() is None and not any(Path(folder).glob("stopped.nc.store/*/*/*.arrays")):
            time.sleep(0.01)
        start = time.perf_counter()
        run.send_signal(signal.SIGINT)
    return time.perf_counter() - start


def main(folder):
    added = float(subprocess.check_output([sys.executable, "-c", IMPORT], cwd=folder))
    show("import dirconv_xr, after xarray", added, unit="s", at_most=0.3)
    show("dirconv --help", quickest([*DIRCONV, "--help"], folder), unit="s")

    command, cache = [*DIRCONV, "run", "figure2"], {"NUMBA_CACHE_DIR": f"{folder}/cache"}
    first, later = (run_process(command, folder, **cache)[0] for _ in range(2))
    peer, _ = run_process([sys.executable, Path(__file__).with_name("xyzpy_figure2.py")], folder)
    ours, theirs = (xr.load_dataset(f"{folder}/{name}.nc").norm for name in ("figure2", "xyzpy"))
    assert abs(ours.mean("seed") / theirs.mean("seed") - 1).max() < 0.01, "not the same job"
    show("figure2, against xyzpy + NumPy", peer / later, f"{later:.1f} s and {peer:.1f} s")
    show("figure2 the first time, compiling", peer / first, f"{first:.1f} s")
    show("from Ctrl-C to exit", time_to_stop(folder), unit="s", at_most=2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
