"""Damage is named, and an honest edit is not taken for it."""

import os
import re
import shutil
import sys
from pathlib import Path

import damage
import netCDF4
import numpy as np
import processes
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import dirconv_xr as dc
from dirconv_xr.cli.listings import info
from dirconv_xr.io.netcdf import LOCK


@pytest.fixture(scope="module")
def runs():
    method = dc.SGD(0.1, 4, 20)
    return dc.simulate(dc.Linear([1, 4]), method, seed=range(5), time=range(0, 21, 4)).compute()


@pytest.fixture(scope="module")
def saved(runs, tmp_path_factory):
    path = tmp_path_factory.mktemp("damage") / "runs.nc"
    few = runs[["angle", "log_gap", "status"]].chunk(seed=(2, 1, 2), time=4)
    dc.save(xr.DataTree.from_dict({"/": few, "rates": xr.Dataset({"rate": 0.123456})}), path)
    return path


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copyfile(saved, tmp_path / "copy.nc")


@pytest.mark.slow
def test_no_flipped_bit_or_zeroed_range_gives_a_wrong_number(copy):
    # In a process of its own, since a crash of the C library would end the tests.
    status, output = processes.finished([sys.executable, damage.__file__, copy, "300"], ".")
    assert status == 0, output
    assert set(output.split()[::2]) in ({"named"}, {"named", "right"}), output


@pytest.mark.parametrize("count", [1, 20, 50, 51, 5000])
def test_damage_to_the_checksum_itself_is_named(copy, count):
    whole = copy.read_bytes()
    copy.write_bytes(whole[:-count] + bytes(count))
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        dc.load(copy)


def test_damage_after_a_first_load_is_found_by_the_next(copy):
    dc.load(copy).close()
    before, whole = copy.stat(), copy.read_bytes()
    copy.write_bytes(whole.replace(np.float64(0.123456).tobytes(), bytes(8)))
    os.utime(copy, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        dc.load(copy)


@pytest.mark.slow
@pytest.mark.parametrize(("version", "name"), [(1, "angle"), (2, "angle"), (2, "status")])
def test_damage_to_a_file_of_an_earlier_format_is_named(version, name, tmp_path):
    source = Path(__file__).parents[1] / "formats" / f"format{version}.nc"
    values = dc.load(source)[name].values
    old = b"ok\0\0\0\0\0\0" if name == "status" else values.ravel()[1:3].tobytes()
    (tmp_path / "old.nc").write_bytes(source.read_bytes().replace(old, b"n" + old[1:]))
    with pytest.raises(ValueError, match="damaged"):
        dc.load(tmp_path / "old.nc").compute()


def test_damage_on_which_hdf5_crashes_is_named(tmp_path):
    path = tmp_path / "plain.nc"
    xr.Dataset({"x": ("n", [1.0, 2.0])}).to_netcdf(path, encoding={"x": {"fletcher32": True}})
    # With a length of 0 in the index, the chunk's checksum is sought out of bounds.
    path.write_bytes(re.sub(rb"(?s)(?<=TREE.{20}).{4}", bytes(4), path.read_bytes()))
    with pytest.raises(ValueError, match="damaged"):
        dc.load(path)


@pytest.mark.slow
@given(st.tuples(*(st.slices(n) | st.integers(-n, n - 1) for n in (2, 5, 6))))
def test_any_slice_reads_right(runs, saved, key):
    expected = runs.angle.values[key]
    if expected.size:  # dask misreads some empty slices with negative steps.
        np.testing.assert_array_equal(dc.load(saved).angle.data[key].compute(), expected)


@pytest.mark.slow
@pytest.mark.parametrize("opener", [xr.open_dataset, xr.open_datatree, dc.load])
def test_an_edit_saved_by_plain_xarray_is_not_damage(runs, saved, opener, tmp_path, capsys):
    with opener(saved) as opened:
        edited = opened.compute().isel(seed=[3, 1])
    edited["angle"] = edited["angle"] * 2
    edited.to_netcdf(tmp_path / "plain.nc")
    dc.save(edited, tmp_path / "ours.nc")
    for name, words in (("plain.nc", "no checksum"), ("ours.nc", "matches its checksum")):
        np.testing.assert_array_equal(dc.load(tmp_path / name).angle, 2 * runs.angle[:, [3, 1]])
        info(tmp_path / name)
        assert words in " ".join(capsys.readouterr().out.split())


def test_plain_xarray_can_append_a_variable_with_its_coordinates(runs, tmp_path, capsys):
    dc.save(runs, path := tmp_path / "runs.nc")
    twice = (runs.angle * 2).rename("twice")
    twice.to_netcdf(path, mode="a")
    with dc.load(path) as loaded:
        xr.testing.assert_identical(loaded, runs.assign(twice=twice))
    info(path)
    assert "no checksum" in " ".join(capsys.readouterr().out.split())


def test_text_that_was_made_longer_in_place_is_not_cut(copy):
    with LOCK, netCDF4.Dataset(copy, "a") as file:
        file["status"][1, 4] = "looked at, and found good"
    assert dc.load(copy).status.values[1, 4] == "looked at, and found good"


def test_an_edited_file_keeps_the_checksums_of_its_arrays(runs, tmp_path):
    dc.save(runs, path := tmp_path / "runs.nc")
    xr.Dataset(attrs={"title": "mine"}).to_netcdf(path, mode="a")
    old = runs.angle.values.tobytes()
    path.write_bytes(path.read_bytes().replace(old, old[::-1]))
    with pytest.raises(ValueError, match="damaged"):
        dc.load(path).angle.compute()
