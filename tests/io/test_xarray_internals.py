"""These fail when xarray changes the internals that we rely on."""

import pickle
import threading

import xarray as xr

from dirconv_xr.io.xarray_internals import LOCK, SharedFile


def test_xarray_reads_netcdf_under_the_same_lock(tmp_path):
    xr.Dataset({"x": ("n", [1.0])}).to_netcdf(tmp_path / "x.nc")
    with xr.open_dataset(tmp_path / "x.nc") as data:
        reader = threading.Thread(target=data.load)
        with LOCK:
            reader.start()
            reader.join(0.3)
            assert reader.is_alive()
        reader.join()


def test_a_file_is_shared_reopened_on_demand_and_closed_when_unused(tmp_path):
    one = SharedFile(open, tmp_path / "x", "w")
    other, copy = SharedFile(open, tmp_path / "x", "w"), pickle.loads(pickle.dumps(one))
    with LOCK:
        first = one.acquire()
        assert first is other.acquire() is copy.acquire()
    other.close()
    with LOCK:
        second = one.acquire()
    assert (first.closed, second.closed) == (True, False)
    del one, other, copy
    assert second.closed
