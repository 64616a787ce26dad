"""Whatever fails, finished work is kept and an existing file stays whole. With real processes."""

import re
import signal
import sys

import dask
import processes
import pytest
import xarray as xr
from processes import BRIEF_DIRCONV

import dirconv_xr as dc

SAVE = """
import dirconv_xr as dc
dc.save(dc.simulate(dc.Linear(), dc.SGD(1e-3, {batch}, 10_000), initialization=[1, 1],
                    seed=range(200)), "out.nc")
"""


@pytest.fixture
def existing(tmp_path):
    dc.save(dc.simulate(dc.Linear(), dc.Flow(1), seed=[0, 1]), tmp_path / "out.nc")
    return (tmp_path / "out.nc").read_bytes()


@pytest.mark.slow
def test_the_same_command_carries_on_after_ctrl_c_and_after_a_kill(tmp_path, existing):
    study = processes.study(tmp_path, seeds=16, steps=10_000, batch=1000)
    command, kept = [*BRIEF_DIRCONV, "run", study, "-o", "out.nc", "--workers", "1"], 0

    def stored():
        return processes.stored_runs(tmp_path / "out.nc.store")

    for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
        with processes.started(command, tmp_path) as run:
            processes.wait_until(lambda before=kept: stored() > before, run)
            run.send_signal(number)
            output, _ = run.communicate(timeout=60)
        assert run.returncode == status
        assert "Traceback" not in output
        assert (tmp_path / "out.nc").read_bytes() == existing
        kept = stored()
    status, output = processes.finished(command, tmp_path)
    assert status == 0, output
    assert f"Reused {kept} of 32 runs" in output
    assert not re.search(r"[\r\x1b]", output), "a log file gets no progress bar"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.nc", "study.toml"]
    with dc.load(tmp_path / "out.nc") as saved:
        xr.testing.assert_equal(saved, dc.read_study(study).compute())


@pytest.mark.slow
def test_a_kill_while_saving_leaves_no_file_that_passes_as_complete(tmp_path, existing):
    with processes.started([sys.executable, "-c", SAVE.format(batch=1000)], tmp_path) as saving:
        processes.wait_until(
            lambda: any(p.stat().st_size > 40_000 for p in tmp_path.glob(".*partial")), saving
        )
    assert (tmp_path / "out.nc").read_bytes() == existing
    with pytest.raises(ValueError, match=r"unfinished|damaged"):
        dc.load(next(tmp_path.glob(".*partial")))


@pytest.mark.slow
def test_a_full_disk_is_named_and_the_existing_file_stays_whole(tmp_path, existing):
    dc.simulate(dc.Linear(), dc.SGD(0.1, 1, 1), initialization=[1, 1]).compute()  # Fill the cache.
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))"
    status, output = processes.finished(
        [sys.executable, "-c", limit + SAVE.format(batch=1)], tmp_path
    )
    assert status != 0
    assert "is the disk full?" in output
    assert [path.name for path in tmp_path.iterdir()] == ["out.nc"]
    assert (tmp_path / "out.nc").read_bytes() == existing


def test_saving_onto_the_file_being_read(tmp_path, existing):
    runs = dc.load(tmp_path / "out.nc")
    expected = runs.isel(seed=[1]).compute()
    dc.save(runs.isel(seed=[1]), tmp_path / "out.nc")
    xr.testing.assert_identical(dc.load(tmp_path / "out.nc").compute(), expected)


def test_a_failing_simulation_leaves_the_existing_file(tmp_path, existing):
    broken = dc.Sampler(lambda rng, size, dimension: 1 / 0, "broken")
    with pytest.raises(ZeroDivisionError):
        dc.save(dc.simulate(dc.Linear(), dc.SGD(1, 1, 1), distribution=broken), tmp_path / "out.nc")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [existing]


def test_saving_simulates_each_run_once_even_if_rechunked(tmp_path, simulated):
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 50), seed=range(6), chunks={"seed": 3})
    dc.save(runs.chunk(seed=2, time=20), tmp_path / "out.nc")
    assert len(simulated) == 6
    xr.testing.assert_identical(dc.load(tmp_path / "out.nc").compute(), runs.compute())


def test_a_missing_folder_is_found_before_the_run(tmp_path, simulated):
    with pytest.raises(ValueError, match=r"folder .*missing does not exist"):
        dc.save(dc.read_study("figure2"), tmp_path / "missing" / "out.nc")
    assert not simulated


@pytest.mark.slow
def test_two_processes_share_a_store(tmp_path, simulated):
    def runs(seeds, store):
        return dc.simulate(dc.Linear(), dc.SGD(1e-3, 1000, 2000), seed=seeds, store=store)

    script = (
        "import dirconv_xr as dc; dc.simulate(dc.Linear(), dc.SGD(1e-3, 1000, 2000), "
        "seed=range({}, {}), store='store').compute()"
    )
    with (
        processes.started([sys.executable, "-c", script.format(0, 24)], tmp_path) as one,
        processes.started([sys.executable, "-c", script.format(8, 32)], tmp_path) as other,
    ):
        assert (one.wait(timeout=300), other.wait(timeout=300)) == (0, 0)
    shared = runs(range(32), tmp_path / "store").compute()
    assert not simulated
    xr.testing.assert_identical(shared, runs(range(32), None).compute())


def test_a_scheduler_without_callbacks_still_saves_every_block(tmp_path):
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 50), seed=range(4))
    with dask.config.set(scheduler=lambda graph, keys, **_: dask.core.get(dict(graph), keys)):
        dc.save(runs, tmp_path / "out.nc")
    xr.testing.assert_identical(dc.load(tmp_path / "out.nc").compute(), runs.compute())


def test_loaded_runs_never_read_the_file_that_replaced_theirs(tmp_path, existing):
    runs = dc.load(tmp_path / "out.nc")
    expected = runs.compute()
    dc.save(dc.simulate(dc.Linear(2), dc.Flow(1), seed=[0, 1]), tmp_path / "out.nc")
    xr.testing.assert_identical(runs.compute(), expected)
    runs.close()
    with pytest.raises(ValueError, match="has changed since it was loaded"):
        runs.compute()


@pytest.mark.slow
def test_a_disk_that_fills_at_any_stage_is_named(tmp_path):
    script = """
import os, resource, dirconv_xr as dc, xarray as xr
data = xr.Dataset({f"text{i}": ("seed", ["a", "b"]) for i in range(9)}, {"seed": [0, 1]})
dc.save(data, "out.nc")
for cap in range(100, os.path.getsize("out.nc"), 1500):
    resource.setrlimit(resource.RLIMIT_FSIZE, (cap, 10**6))
    try:
        dc.save(data, "out.nc")
        print("saved")
    except OSError as error:
        print(error)
"""
    status, output = processes.finished([sys.executable, "-c", script], tmp_path)
    assert status == 0, output
    assert {"is the disk full?" in line for line in output.splitlines()} == {True}, output
    assert [path.name for path in tmp_path.iterdir()] == ["out.nc"]
