"""Timing and printing, shared by the sections."""

import contextlib
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

DIRCONV = [Path(sys.executable).with_name("dirconv")]
ROOT = Path(__file__).parents[1]


def use_one_core():
    """Keep idle threads of any library from spinning on other cores and being charged for it."""
    with contextlib.suppress(AttributeError):  # Not every system can pin a process.
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def best_times(*jobs, repeats=3, clock=time.process_time):
    """Time each job at its best, after one call to compile; they take turns, to share any drift."""
    times = [[] for _ in jobs]
    for _ in range(repeats + 1):
        for job, record in zip(jobs, times, strict=True):
            start = clock()
            job()
            record.append(clock() - start)
    return [min(record[1:]) for record in times]


def run_process(command, folder, **environment):
    """Return a command's wall time, and the peak of its resident memory in bytes."""
    start, peak = time.perf_counter(), 0
    options = {"cwd": folder, "env": os.environ | environment, "stdout": subprocess.DEVNULL}
    with psutil.Popen(command, **options) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.005)
    if process.returncode:
        raise RuntimeError(f"{command} failed with status {process.returncode}")
    return time.perf_counter() - start, peak


def show(name, value, detail="", *, unit="x", at_least=None, at_most=None):
    """Print a figure beside its target, if it has one."""
    verdict = ""
    if at_least is not None:
        verdict = f"target >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    print(f"{name:<46}{value:8.2f} {unit:<3}{verdict:<24}{detail}", flush=True)
