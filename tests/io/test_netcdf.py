"""Our lock on the netCDF library is the one that xarray takes."""

import pickle
import threading

import xarray as xr

from dirconv_xr.io.netcdf import LOCK


def test_xarray_waits_until_the_lock_is_wholly_released(tmp_path):
    xr.Dataset({"x": ("n", [1.0])}).to_netcdf(tmp_path / "x.nc")
    with xr.open_dataset(tmp_path / "x.nc") as data:
        reader = threading.Thread(target=data.load)
        with LOCK:
            with pickle.loads(pickle.dumps(LOCK)):
                reader.start()
            reader.join(0.3)
            assert reader.is_alive()
        reader.join()
