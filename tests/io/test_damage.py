"""Damage is named, and an honest edit is not taken for it."""

import shutil
import sys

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
from dirconv_xr.io.xarray_internals import LOCK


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


def test_no_flipped_bit_or_zeroed_range_gives_a_wrong_number(copy):
    # In a process of its own, since a crash of the C library would end the tests.
    status, output = processes.finished([sys.executable, damage.__file__, copy, "60"], ".")
    assert status == 0, output
    assert output.split()[::2] == ["named", "right"], output


def test_a_heap_on_which_hdf5_would_hang_is_named(copy):
    content = bytearray(copy.read_bytes())
    first = content.index(b"GCOL") + 16
    content[first : first + 64] = bytes(64)
    copy.write_bytes(content)
    status, output = processes.finished([*processes.DIRCONV, "info", copy], ".")
    assert (status, "damaged" in output) == (2, True)


@pytest.mark.parametrize("old", [np.float64(0.123456).tobytes(), b"ok\0\0\0\0\0\0"])
def test_scalars_and_text_in_any_group_are_verified(copy, old):
    copy.write_bytes(copy.read_bytes().replace(old, b"n" + old[1:]))
    with pytest.raises(ValueError, match=r"damaged.*does not match its digest"):
        info(copy)


def test_reading_is_lazy_and_a_slice_verifies_its_whole_chunk(runs, copy):
    with LOCK, netCDF4.Dataset(copy, "a") as file:
        file["angle"][0, 4, 5] = 0
    with dc.load(copy) as loaded:
        xr.testing.assert_equal(loaded.log_gap, runs.log_gap)
        with pytest.raises(ValueError, match="angle does not match its digest"):
            loaded.angle[1, 4, 4].compute()


@given(st.tuples(*(st.slices(n) | st.integers(-n, n - 1) for n in (2, 5, 6))))
def test_any_slice_reads_right(runs, saved, key):
    expected = runs.angle.values[key]
    if expected.size:  # dask misreads some empty slices with negative steps.
        np.testing.assert_array_equal(dc.load(saved).angle.data[key].compute(), expected)


@pytest.mark.parametrize("opener", [xr.open_dataset, xr.open_datatree, dc.load])
def test_an_edit_saved_by_plain_xarray_is_not_damage(runs, saved, opener, tmp_path, capsys):
    with opener(saved) as opened:
        edited = opened.compute().isel(seed=[3, 1])
    edited["angle"] = edited["angle"] * 2
    edited.to_netcdf(tmp_path / "plain.nc")
    dc.save(edited, tmp_path / "ours.nc")
    for name, words in (("plain.nc", "has no digests"), ("ours.nc", "matches its digests")):
        np.testing.assert_array_equal(dc.load(tmp_path / name).angle, 2 * runs.angle[:, [3, 1]])
        info(tmp_path / name)
        assert words in " ".join(capsys.readouterr().out.split())


def test_a_variable_or_a_title_may_be_added_in_place(copy, capsys):
    xr.Dataset({"note": 1.5}, attrs={"title": "mine"}).to_netcdf(copy, mode="a")
    info(copy)
    assert "without digests: note." in " ".join(capsys.readouterr().out.split())


def test_a_chunk_shorter_than_its_checksum_is_named_but_a_tiny_plain_one_is_read(runs, copy):
    content = bytearray(copy.read_bytes())
    size = content.index(b"TREE") + 24
    content[size : size + 4] = (2).to_bytes(4, "little")
    copy.write_bytes(content)
    with pytest.raises(ValueError, match=r"damaged.*too short"):
        dc.load(copy)
    flagged = runs.assign(flag=runs.seed > 2)
    flagged.to_netcdf(plain := copy.with_name("plain.nc"), encoding={"flag": {"chunksizes": [1]}})
    xr.testing.assert_equal(dc.load(plain), flagged)
