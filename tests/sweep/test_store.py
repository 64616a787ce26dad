"""The store: each run is computed once, and never a stale or damaged one returned."""

import errno
import os
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.sweep import blocks, graph
from dirconv_xr.sweep import store as stores
from dirconv_xr.sweep.store import Store


def sweep(store, depth=(1, 2), rate=0.1, batch=8, steps=20, decay=0.0, **changes):
    keywords = {"seed": range(6), "time": [0, 20], "chunks": {"seed": 3, "depth": -1}} | changes
    method = dc.SGD(rate, batch, steps, weight_decay=decay)
    return dc.simulate(dc.Linear(depth), method, store=store, **keywords).compute()


def test_asking_again_computes_nothing(tmp_path, simulated):
    first = sweep(tmp_path)
    assert len(simulated) == 12
    assert len(list(tmp_path.rglob("*.npz"))) == 2
    xr.testing.assert_identical(sweep(tmp_path), first)
    assert len(simulated) == 12


def test_a_larger_grid_in_another_order_computes_only_what_is_new(tmp_path, simulated):
    sweep(tmp_path)
    simulated.clear()
    larger = {
        "depth": [3, 2, 1],
        "seed": [7, 5, 4, 3, 2, 1, 0],
        "distribution": {"new": dc.Gaussian(), "renamed": dc.Sphere()},
        "chunks": {"seed": 2, "depth": 1},
    }
    extended = sweep(tmp_path, **larger)
    assert len(simulated) == 42 - 12
    xr.testing.assert_identical(extended, sweep(None, **larger))


@pytest.mark.parametrize(
    "change",
    [
        {"rate": 0.1 + 1e-16},
        {"batch": 9},
        {"steps": 21},
        {"decay": 0.01},
        {"time": [0, 19]},
        {"target": [0, 1]},
        {"dimension": 3},
        {"distribution": {"sphere": dc.Sphere(2)}},
        {"initialization": dc.NormalStart(2)},
    ],
    ids=lambda change: next(iter(change)),
)
def test_a_changed_parameter_never_gets_a_stale_run(tmp_path, simulated, change):
    sweep(tmp_path)
    changed = sweep(tmp_path, **change)
    assert len(simulated) == 24
    xr.testing.assert_identical(changed, sweep(None, **change))


def test_changed_numerics_never_get_a_stale_run(tmp_path, simulated, monkeypatch):
    sweep(tmp_path)
    for module in (blocks, graph):
        monkeypatch.setattr(module, "numerics", lambda: "other")
    sweep(tmp_path)
    assert len(simulated) == 24


def test_a_damaged_entry_is_computed_again(tmp_path, simulated):
    expected = sweep(tmp_path)
    entry = min(tmp_path.rglob("*.npz"))
    whole = entry.read_bytes()
    damages = [whole[: len(whole) // 2], b""]
    for at in np.linspace(0, len(whole) - 1, 40).astype(int):
        damages.append(whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :])
    for damaged in damages:
        entry.write_bytes(damaged)
        xr.testing.assert_identical(sweep(tmp_path), expected)
    assert len(simulated) > 12 + 6 * 20
    assert len(list(tmp_path.rglob("*.npz"))) == 2


def test_a_damaged_file_does_not_hide_a_good_copy_of_its_run(tmp_path):
    store, run = Store.open(tmp_path), {"angle": np.arange(3.0)}
    store.keep("shelf", {b"a": run})
    store.keep("shelf", {b"a": run, b"b": run})
    assert store.fetch("shelf", [b"a"])
    for file in list(tmp_path.rglob("*.npz")):
        whole = file.read_bytes()
        file.write_bytes(whole[:-1])
        assert store.fetch("shelf", [b"a"])[b"a"]["angle"].tolist() == [0, 1, 2]
        file.write_bytes(whole)


@pytest.mark.parametrize("indexed", [False, True])
def test_a_passing_read_error_is_raised_and_costs_no_file(tmp_path, monkeypatch, indexed):
    def exhausted(*arguments, **keywords):
        raise OSError(errno.EMFILE, "Too many open files")

    store = Store.open(tmp_path)
    store.keep("shelf", {b"a": {"angle": 1.5}})
    if indexed:
        store.fetch("shelf", [b"a"])
    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", exhausted)
        with pytest.raises(OSError, match="Too many"):
            store.fetch("shelf", [b"a"])
    assert store.fetch("shelf", [b"a"]) == {b"a": {"angle": 1.5}}


def test_a_new_job_clears_unfinished_files_and_a_living_writer_writes_again(tmp_path, monkeypatch):
    store, replace, cleared = Store.open(tmp_path), Path.replace, []
    (tmp_path / "mine.partial").touch()

    def after_another_job_starts(partial, target):
        if not cleared:
            Store.open(tmp_path)
            cleared.append(not partial.exists())
        return replace(partial, target)

    monkeypatch.setattr(Path, "replace", after_another_job_starts)
    store.keep("shelf", {b"a": {"angle": 1.5}})
    assert cleared == [True]
    assert store.fetch("shelf", [b"a"]) == {b"a": {"angle": 1.5}}
    assert [path.name for path in tmp_path.rglob("*.partial")] == ["mine.partial"]


def test_a_sampler_is_stored_under_its_code_and_keeps_its_draws(tmp_path, simulated):
    sampler = dc.Sampler(lambda rng, size, d: rng.laplace(0, scale, (size, d)), "laplace")
    found = []
    for scale in (1, 2, 1):  # noqa: B007
        found.append(sweep(tmp_path, distribution=sampler))
    assert len(simulated) == 24
    xr.testing.assert_identical(found[0], found[2])
    doubled = dc.Sampler(lambda rng, size, d: 2 * rng.laplace(size=(size, d)), "laplace")
    np.testing.assert_allclose(found[1].angle, sweep(None, distribution=doubled).angle)
    spec = found[0].distribution_spec.item()
    assert dc.Sampler.from_json(spec).to_json() == spec != found[1].distribution_spec.item()


def test_a_store_that_a_task_cannot_see_is_an_error(tmp_path):
    runs = dc.simulate(dc.Linear(), dc.Flow(1), store=tmp_path / "store")
    shutil.rmtree(tmp_path / "store")
    with pytest.raises(ValueError, match="cannot see the store"):
        runs.compute()


def test_a_growing_store_is_listed_ever_more_rarely_and_misses_nothing(tmp_path, monkeypatch):
    store, run, listed, listdir = Store.open(tmp_path), {"angle": 1.5}, [], os.listdir
    clock = types.SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(stores, "time", clock)
    monkeypatch.setattr(os, "listdir", lambda path: listed.append(now) or listdir(path))
    for block in range(400):
        now, key = block / 1000, str(block).encode()
        assert not store.fetch("shelf", [key])
        store.keep("shelf", {key: run})
        assert store.fetch("shelf", [key]) == {key: run}
    assert sum(at < 0.1 for at in listed) > 3 * sum(at >= 0.3 for at in listed) > 0

    store.keep("elsewhere", {b"theirs": run})
    shutil.copytree(tmp_path / "elsewhere", tmp_path / "shelf", dirs_exist_ok=True)
    now += 0.1
    assert store.fetch("shelf", [b"theirs"])
