"""Real processes for the tests: the command, and clusters on 127.0.0.1."""

import compileall
import contextlib
import json
import os
import subprocess
import sys
import time

from dirconv_xr.compiling.fingerprint import PACKAGE
from dirconv_xr.sweep.store_files import Section

# Under PYTHONDONTWRITEBYTECODE, as in many containers, each process would parse the package anew.
compileall.compile_dir(PACKAGE, quiet=2)

DIRCONV = [sys.executable, "-c", "from dirconv_xr.cli import main; main()"]
# For tests of what happens before the figures, which would take most of their time.
WITHOUT_FIGURES = (
    "import xarray; from dirconv_xr.summary import gallery\n"
    "gallery.figures = lambda *_: xarray.Dataset()\n"
)
BRIEF_DIRCONV = [*DIRCONV[:-1], WITHOUT_FIGURES + DIRCONV[-1]]
_LOCAL = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def study(folder, seeds=4, steps=50, batch=8, name="study.toml"):
    """Write a small study file."""
    path = folder / name
    path.write_text(
        f"seed = {seeds if isinstance(seeds, list) else list(range(seeds))}\n"
        f"initialization = [0.6, -0.8]\ntime = [0, 1, {steps // 2}, {steps}]\n"
        '[model]\nkind = "linear"\ndepth = [1, 3]\n'
        f'[method]\nkind = "sgd"\nlearning_rate = 1e-3\nbatch_size = {batch}\nsteps = {steps}\n'
    )
    return path


@contextlib.contextmanager
def started(command, cwd, env=None, quiet=False):
    """Start a process, and make sure that it is gone afterwards."""
    output = subprocess.DEVNULL if quiet else subprocess.PIPE
    options = {"stdout": output, "stderr": subprocess.STDOUT, "text": True, "encoding": "utf-8"}
    environment = os.environ | (env or {})
    with subprocess.Popen(list(map(str, command)), cwd=cwd, env=environment, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(command, cwd, env=None):
    """Return the exit status and the output of a command."""
    with started(command, cwd, env) as process:
        output, _ = process.communicate(timeout=300)
    return process.returncode, output


def stored_runs(store):
    """Count the simulated runs in a store."""
    sections = {file.parent for file in store.glob("*/*/*.arrays")}
    count = 0
    for folder in (folder for folder in sections if not folder.name.startswith("summary")):
        (section := Section(folder)).fetch([b"any"])
        count += len(section._entries)
    return count


def wait_until(condition, process=None):
    deadline = time.monotonic() + 300
    while not condition():
        assert process is None or process.poll() is None, process.communicate()[0]
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)  # Asking more often takes the processor from what is awaited.


@contextlib.contextmanager
def scheduler(folder, *options):
    """Start ``dask scheduler``; yield its address and its process."""
    file = folder / "scheduler.json"
    command = [sys.executable, "-m", "dask", "scheduler", "--port", "0", "--scheduler-file", file]
    with started([*command, *_LOCAL, *options], folder, quiet=True) as process:
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"), process)
        yield json.loads(file.read_text())["address"], process


def worker(address, folder, *options, env=None):
    """Start ``dask worker`` as one process, with one thread."""
    command = [sys.executable, "-m", "dask", "worker", address, "--no-nanny", "--nthreads", "1"]
    return started([*command, *_LOCAL, *options], folder, env, quiet=True)
