"""Where summaries are computed, and that dask's configuration is left alone."""

import copy
import csv
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import processes
import pytest
import xarray as xr
from distributed import Client
from matplotlib import pyplot

import dirconv_xr as dc
from dirconv_xr.summary import gallery

pytestmark = pytest.mark.slow


def test_a_report_neither_uses_nor_changes_the_active_scheduler(tmp_path, monkeypatch):
    starts = dc.Polar([0.5, 1], [1, 2])
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 20), initialization=starts, seed=range(2))
    dc.save(runs, tmp_path / "runs.nc")

    def refuse(*_, **__):
        pytest.fail("the active scheduler was used")

    seen = []
    monkeypatch.setattr(
        gallery, "to_png", lambda _: seen.append(dask.config.get("scheduler")) or b""
    )
    with dask.config.set(scheduler=refuse):
        dc.report(tmp_path / "runs.nc", tmp_path)
    assert set(seen) == {refuse}


def test_two_threads_in_summarize_leave_the_configuration_alone(no_figures):
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 20), initialization=[1, 1]).compute()
    before, seen, both = copy.deepcopy(dask.config.config), [], threading.Barrier(2)

    def progress(stage, done, total):
        if (stage, done) == ("fits", 0):
            both.wait(timeout=120)
            seen.append(copy.deepcopy(dask.config.config))

    with ThreadPoolExecutor(2) as pool:
        one, other = pool.map(lambda _: dc.summarize(runs, progress=progress), range(2))
    assert [*seen, dask.config.config] == [before] * 3
    xr.testing.assert_identical(one, other)


def test_a_task_on_the_only_thread_can_summarize_and_report(tmp_path, no_pixels):
    def task():
        dc.summarize(dc.simulate(dc.Linear(), dc.GD(0.1, 20)), tmp_path / "out.nc").close()
        return dc.report(tmp_path / "out.nc", tmp_path)

    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, protocol="tcp", **options) as client:
        assert client.submit(task).result(timeout=120).exists()


FORKS = """
import faulthandler, multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
import dask, dirconv_xr as dc

def summary():
    faulthandler.dump_traceback_later(200, exit=True)
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 20), seed=range(2))
    tree = dc.summarize(runs, claims="theorem3")
    return runs.angle.values.tolist(), tree["rates"].hit_time.values.tobytes()

def forks():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))

expected = summary()
for settings in ({}, {"pool": ThreadPoolExecutor(1)}, {"scheduler": ThreadPoolExecutor(1)}):
    with dask.config.set(settings), forks() as pool:
        dc.simulate(dc.Linear(), dc.GD(0.1, 20)).compute()
        faulthandler.cancel_dump_traceback_later()
        assert pool.submit(summary).result() == expected
for name in ("pool", "scheduler"):
    with forks() as pool, dask.config.set({name: pool}):
        pool.submit(int).result()
        assert summary() == expected
        faulthandler.cancel_dump_traceback_later()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_summarize_works_in_forked_processes_and_with_a_pool_of_them(tmp_path):
    status, output = processes.finished(
        [sys.executable, "-c", processes.WITHOUT_FIGURES + FORKS], tmp_path
    )
    assert status == 0, output


def test_odd_labels_stay_in_their_cells_and_missing_glyphs_warn_once(tmp_path):
    runs = dc.simulate(dc.Linear(), dc.GD({"a": 0.1, "b": 0.2}, 5), initialization=[1, 1])
    dc.save(runs.assign_coords(learning_rate=["\r=1+1", "下降"]), tmp_path / "runs.nc")
    with pytest.warns(UserWarning, match="font lacks '下' and '降'") as caught:
        dc.report(tmp_path / "runs.nc", tmp_path)
    assert sum("font" in str(warning.message) for warning in caught) == 1
    with (tmp_path / "rates.csv").open(newline="", encoding="utf-8") as file:
        assert [row["learning_rate"] for row in csv.DictReader(file)] == ["'\r=1+1", "下降"]


@pytest.mark.parametrize("role", ["hue", "col"])
def test_a_plot_warns_once_of_missing_glyphs(role):
    runs = dc.simulate(dc.Linear(), dc.GD({"下": 0.1, "降": 0.2}, 5), initialization=[1, 1])
    with pytest.warns(UserWarning, match="font lacks '下' and '降'") as caught:
        pyplot.close(dc.plot.convergence(runs, **{role: "learning_rate"}).figure)
    assert sum("font" in str(warning.message) for warning in caught) == 1
