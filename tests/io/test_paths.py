"""Jobs that write the same file do not harm each other."""

import contextlib
import errno
import re
import sys
from pathlib import Path

import processes
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.io import netcdf, paths

DATA = xr.Dataset({"x": ("seed", [1.0, 2.0])})


def test_a_dead_jobs_partial_file_is_cleared_and_a_live_jobs_is_not(tmp_path):
    script = """
import time
from dirconv_xr.io import paths
with paths.replacing("out.nc") as partial:
    paths.scratch_folder(partial).mkdir()
    time.sleep(600)
"""
    with processes.started([sys.executable, "-c", script], tmp_path) as job:
        processes.wait_until(lambda: any(tmp_path.glob(".*.scratch")), job)
        dc.save(DATA, tmp_path / "out.nc")
        assert len(list(tmp_path.glob(".*.partial"))) == 1
        job.kill()
        job.wait()
    dc.save(DATA, tmp_path / "out.nc")
    assert [path.name for path in tmp_path.iterdir()] == ["out.nc"]


def test_a_job_that_starts_as_another_finishes_does_not_clear_its_file(tmp_path, monkeypatch):
    target, unlink = tmp_path / "out.nc", Path.unlink

    def after_another_job_looked(path, missing_ok):
        monkeypatch.undo()
        with contextlib.suppress(ZeroDivisionError), paths.replacing(target):
            unlink(path, missing_ok)
            raise ZeroDivisionError

    with paths.replacing(target) as partial:
        partial.write_text("finished")
        monkeypatch.setattr(Path, "unlink", after_another_job_looked)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["finished"]


def test_a_replaced_file_keeps_its_mode(tmp_path):
    (path := tmp_path / "out.nc").touch(0o400)
    dc.save(DATA, path)
    assert path.stat().st_mode & 0o777 == 0o400


def test_a_file_that_is_open_for_writing_says_so(tmp_path):
    dc.save(DATA, tmp_path / "out.nc")
    script = "import netCDF4, time; f = netCDF4.Dataset('out.nc', 'a'); open('ready', 'w')"
    with processes.started([sys.executable, "-c", f"{script}; time.sleep(600)"], tmp_path) as job:
        processes.wait_until((tmp_path / "ready").exists, job)
        with pytest.raises(ValueError, match="is open for writing"):
            dc.load(tmp_path / "out.nc")


def test_finished_work_is_kept_when_the_rename_fails(tmp_path, monkeypatch):
    def refuse(source, target):
        raise PermissionError(errno.EACCES, "Access is denied")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        with pytest.raises(OSError, match="Access is denied") as error:
            dc.save(DATA, tmp_path / "out.nc")
    dc.save(DATA * 2, tmp_path / "out.nc")
    kept = re.search(r"kept as (.*), so", str(error.value))[1]
    xr.testing.assert_equal(dc.load(kept), DATA)


def test_our_handles_are_closed_where_an_open_file_cannot_be_replaced(tmp_path, monkeypatch):
    dc.save(DATA, path := tmp_path / "out.nc")
    loaded, replace = dc.load(path), Path.replace
    handle = netcdf.FileVersion.of(path).manager().acquire()

    def as_on_windows(source, target):
        if handle.isopen():
            raise PermissionError(errno.EACCES, "Access is denied")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    dc.save(loaded * 2, path)
    xr.testing.assert_equal(dc.load(path), DATA * 2)


def test_an_unfinished_file_goes_whatever_happens(tmp_path):
    with contextlib.suppress(ZeroDivisionError), paths.replacing(tmp_path / "out.nc") as partial:
        paths.scratch_folder(partial).mkdir()
        raise ZeroDivisionError
    assert not list(tmp_path.iterdir())
