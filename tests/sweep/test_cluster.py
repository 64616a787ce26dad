"""Real ``dask scheduler`` and ``dask worker`` processes."""

import contextlib
import shutil
import socket
import sys
import types
from pathlib import Path

import dask
import distributed
import processes
import pytest
import xarray as xr
from processes import DIRCONV

import dirconv_xr as dc


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler with one lasting worker, in a folder of its own."""
    folder = tmp_path_factory.mktemp("cluster")
    with processes.scheduler(folder) as (address, _), processes.worker(address, folder):
        yield address


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, timeout=60) as client:
        client.wait_for_workers(1, timeout=120)
        processes.wait_until(lambda: len(client.nthreads()) == 1)
        yield client


def test_threads_processes_and_the_cluster_give_identical_numbers(client, tmp_path):
    def skewed(rng, size, dimension):  # Not importable, as in a notebook.
        return rng.exponential(size=(size, dimension)) - 0.5

    laws = [dc.Sphere(), dc.StudentT(5), dc.Sampler(skewed, "skewed")]
    runs = dc.simulate(dc.Linear([1, 3]), dc.SGD(0.05, 37, 200), distribution=laws, seed=range(4))
    expected = runs.compute(scheduler="threads")
    with distributed.get_task_stream(client) as tasks:
        xr.testing.assert_identical(runs.compute(), expected)
    assert tasks.data
    dc.save(runs, tmp_path / "cluster.nc")
    with dc.load(tmp_path / "cluster.nc") as saved:
        xr.testing.assert_identical(saved.compute(scheduler="threads"), expected)
    with dask.config.set(scheduler="processes", num_workers=1):
        dc.save(runs, tmp_path / "processes.nc")
    with dc.load(tmp_path / "processes.nc") as saved:
        xr.testing.assert_identical(saved.compute(scheduler="threads"), expected)


def test_a_function_that_workers_cannot_import_is_a_plain_error(client, monkeypatch):
    module = types.ModuleType("only_on_the_client")
    exec("def draw(rng, size, d): return rng.normal(size=(size, d))", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 4), distribution=dc.Sampler(module.draw, "mine"))
    with pytest.raises(ValueError, match=r"cannot load the simulation.*only_on_the_client"):
        runs.compute()
    assert len(client.nthreads()) == 1


def test_a_killed_client_and_a_killed_worker_lose_nothing(cluster, client, tmp_path):
    study = processes.study(tmp_path, seeds=32, steps=20_000, batch=1000)
    command = [*DIRCONV, "run", study, "-o", "out.nc", "--scheduler", cluster]

    def stored():
        return len(list(tmp_path.glob("out.nc.store/*/*/*.npz")))

    with processes.worker(cluster, tmp_path) as doomed:
        client.wait_for_workers(2, timeout=120)
        with processes.started(command, tmp_path) as first:
            processes.wait_until(lambda: stored() >= 2, first)
        assert not (tmp_path / "out.nc").exists()
        with processes.started(command, tmp_path) as second:
            assert "64 runs" in second.stdout.readline()
            assert "Reused" in second.stdout.readline()
            processes.wait_until(lambda: all(client.processing().values()), second)
            doomed.kill()
            assert second.wait(timeout=300) == 0, second.stdout.read()
    with dc.load(tmp_path / "out.nc") as saved, dask.config.set(scheduler="threads"):
        xr.testing.assert_equal(saved, dc.read_study(study))


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs /proc")
def test_workers_need_not_see_the_store(cluster, client, tmp_path):
    # This path leads somewhere else in each process.
    options = ["--scheduler", cluster, "--store", "/proc/self/cwd/store"]
    status, output = processes.finished(
        [*DIRCONV, "run", processes.study(tmp_path), *options], tmp_path
    )
    assert status == 0, output
    assert "cannot resume" in output
    assert (tmp_path / "study.nc").exists()


@pytest.mark.parametrize("flaw", ["no package", "other numerics"])
def test_an_unfit_worker_is_named(cluster, client, tmp_path, flaw):
    package = tmp_path / "dirconv_xr"
    shutil.copytree(Path(dc.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    if flaw == "no package":
        (package / "__init__.py").write_text("raise ModuleNotFoundError('no dirconv_xr')")
    else:
        with (package / "engines" / "ode.py").open("a") as file:
            file.write("_MOST_STEPS = 10\n")
    runs = dc.simulate(dc.Linear(), dc.Flow(1))
    with processes.worker(cluster, tmp_path, "--name", "unfit"):
        client.wait_for_workers(2, timeout=120)
        with pytest.raises(ValueError, match=r"worker at .* (cannot import|has the numerics)"):
            dc.save(runs, tmp_path / "out.nc")
        with pytest.raises(ValueError, match=r"a worker (cannot load|has the numerics)"):
            client.compute(runs.angle.data, workers=["unfit"]).result(timeout=120)
    assert not list(tmp_path.glob("*out.nc*"))


def test_an_unreachable_scheduler_is_a_clear_error(tmp_path):
    with contextlib.closing(socket.socket()) as reserved:
        reserved.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        command = [*DIRCONV, "run", "figure2", "--scheduler", address]
        status, output = processes.finished(command, tmp_path)
    assert status == 2
    assert f"cannot reach a dask scheduler at {address}" in output
    assert "Traceback" not in output


def test_losing_the_scheduler_is_a_clear_error(tmp_path):
    study = processes.study(tmp_path, seeds=64, steps=100_000, batch=1000)
    with (
        processes.scheduler(tmp_path) as (address, scheduler),
        processes.worker(address, tmp_path),
        processes.started([*DIRCONV, "run", study, "--scheduler", address], tmp_path) as run,
    ):
        processes.wait_until(lambda: any(tmp_path.rglob("*.npz")), run)
        scheduler.kill()
        output, _ = run.communicate(timeout=120)
    assert run.returncode == 2
    assert "lost the connection to the scheduler" in output
