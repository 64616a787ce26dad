"""The store: each run is computed once, and never a stale or damaged one returned."""

import errno
import shutil

import locket
import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.sweep import blocks, graph, store_files
from dirconv_xr.sweep.store import Store


def sweep(store, depth=(1, 2), rate=0.1, batch=8, steps=20, decay=0.0, **changes):
    keywords = {"seed": range(6), "time": [0, 20], "chunks": {"seed": 3, "depth": -1}} | changes
    method = dc.SGD(rate, batch, steps, weight_decay=decay)
    return dc.simulate(dc.Linear(depth), method, store=store, **keywords).compute()


def test_asking_again_computes_nothing(tmp_path, simulated):
    first = sweep(tmp_path)
    assert len(simulated) == 12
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


@pytest.mark.slow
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


def test_a_damaged_run_is_computed_again(tmp_path, simulated):
    expected = sweep(tmp_path)
    (file,) = tmp_path.rglob("*.arrays")
    file.write_bytes(file.read_bytes()[:-1])
    for _ in range(2):
        xr.testing.assert_identical(sweep(tmp_path), expected)
    assert len(simulated) == 12 + 6


@pytest.mark.parametrize("indexed", [False, True])
def test_no_damage_to_a_file_gives_a_wrong_row(tmp_path, indexed):
    writer = store_files.Section(tmp_path)
    rows = {b"a": {"angle": 1.5, "type": "float32"}, b"b": {"angle": 2.5, "type": ""}}
    for key, row in rows.items():
        writer.keep({key: row})
    (file,) = tmp_path.iterdir()
    whole = file.read_bytes()
    assert store_files.Section(tmp_path).fetch(list(rows)) == rows
    for at in range(len(whole)):
        flipped = whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]
        for damaged in (whole[:at], flipped, whole[:at].ljust(len(whole), b"\0")):
            file.write_bytes(damaged)
            found = (writer if indexed else store_files.Section(tmp_path)).fetch(list(rows))
            assert found == {key: rows[key] for key in found}
            assert b"a" in found or at < len(whole) / 2 + 8


def test_writers_see_each_others_rows_and_a_damaged_copy_hides_no_good_one(tmp_path):
    one, other = store_files.Section(tmp_path), store_files.Section(tmp_path)
    for writer, reader, key in [(one, other, b"a"), (other, one, b"b"), (one, other, b"c")]:
        assert not reader.fetch([key])
        writer.keep({key: {"angle": 1.5}, b"both": {"angle": 2.5}})
        assert reader.fetch([key]) == {key: {"angle": 1.5}}
    for file in list(tmp_path.iterdir()):
        whole = file.read_bytes()
        file.write_bytes(b"")
        assert one.fetch([b"both"]) == {b"both": {"angle": 2.5}}
        file.write_bytes(whole)


def test_rows_written_after_a_full_disk_are_found(tmp_path):
    (writer := store_files.Section(tmp_path)).keep({b"a": {"angle": 1.5}})
    with next(tmp_path.iterdir()).open("ab") as file:
        file.write(b"the start of an entry")
    writer.keep({b"b": {"angle": 2.5}})
    assert store_files.Section(tmp_path).fetch([b"a", b"b"]).keys() == {b"a", b"b"}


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


def test_a_temporary_store_outlasts_a_failure(tmp_path):
    with pytest.raises(KeyError), Store.temporary(tmp_path / "store"):
        raise KeyError
    assert (tmp_path / "store").exists()


def test_the_last_job_removes_a_temporary_store(tmp_path):
    with Store.temporary(tmp_path / "store") as store:
        with Store.temporary(tmp_path / "store") as other:
            other.keep("section", {b"a": {"angle": 1.5}})
        assert store.fetch("section", [b"a"])
    assert not list(tmp_path.iterdir())


def test_a_folder_that_holds_anything_else_or_was_named_as_a_store_is_kept(tmp_path):
    with Store.temporary(tmp_path / "named"):
        Store.open(tmp_path / "named")
    with Store.temporary(tmp_path):
        pass
    assert (tmp_path / "named").exists()


def test_a_disk_without_locks_still_serves_one_job(tmp_path, monkeypatch):
    def unsupported(*arguments, **keywords):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(locket, "lock_file", unsupported)
    with Store.temporary(tmp_path / "store") as store:
        store.keep("section", {b"a": {"angle": 1.5}})
    assert not list(tmp_path.iterdir())
