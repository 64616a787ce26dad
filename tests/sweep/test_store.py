"""The store: each run is computed once, and never a stale or damaged one returned."""

import shutil

import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.sweep import blocks, graph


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


@pytest.mark.parametrize(("version", "computed"), [(None, 24), ("1", 12)])
def test_a_sampler_is_stored_only_with_a_version(tmp_path, simulated, version, computed):
    sampler = dc.Sampler(lambda rng, size, d: rng.laplace(size=(size, d)), "laplace", version)
    xr.testing.assert_identical(*(sweep(tmp_path, distribution=sampler) for _ in range(2)))
    assert len(simulated) == computed


def test_a_store_that_a_task_cannot_see_is_an_error(tmp_path):
    runs = dc.simulate(dc.Linear(), dc.Flow(1), store=tmp_path / "store")
    shutil.rmtree(tmp_path / "store")
    with pytest.raises(ValueError, match="cannot see the store"):
        runs.compute()
