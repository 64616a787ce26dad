"""Summaries are reduced in this process, and dask's configuration is left alone."""

import csv

import dask
import pytest
from distributed import Client

import dirconv_xr as dc
from dirconv_xr.summary import gallery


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


def test_a_task_on_the_only_thread_can_summarize_and_report(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "to_png", lambda _: b"png")

    def task():
        dc.summarize(dc.simulate(dc.Linear(), dc.GD(0.1, 20)), tmp_path / "out.nc").close()
        return dc.report(tmp_path / "out.nc", tmp_path)

    options = {"processes": False, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with Client(n_workers=1, threads_per_worker=1, protocol="tcp", **options) as client:
        assert client.submit(task).result(timeout=120).exists()


def test_odd_labels_stay_in_their_cells_and_missing_glyphs_warn_once(tmp_path):
    runs = dc.simulate(dc.Linear(), dc.GD({"a": 0.1, "b": 0.2}, 5), initialization=[1, 1])
    dc.save(runs.assign_coords(learning_rate=["\r=1+1", "下降"]), tmp_path / "runs.nc")
    with pytest.warns(UserWarning, match="font lacks '下' and '降'") as caught:
        dc.report(tmp_path / "runs.nc", tmp_path)
    assert sum("font" in str(warning.message) for warning in caught) == 1
    with (tmp_path / "rates.csv").open(newline="", encoding="utf-8") as file:
        assert [row["learning_rate"] for row in csv.DictReader(file)] == ["'\r=1+1", "下降"]
