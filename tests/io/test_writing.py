"""What xarray can do to runs can be saved, and what is saved suits other readers."""

import json
import sys

import netCDF4
import numpy as np
import pandas as pd
import processes
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import dirconv_xr as dc
from dirconv_xr.io.netcdf import LOCK
from dirconv_xr.io.writing import write_groups

OPERATIONS = {
    "where": lambda d: d.where(d.angle.isel(time=-1, drop=True) < 0.8),
    "nowhere": lambda d: d.where(d.time < 0),
    "reindex": lambda d: d.reindex(seed=[2, 0, 7]),
    "reindex text": lambda d: d.reindex(initialization=["θ", "a longer label"]),
    "concat": lambda d: xr.concat([d, d], pd.Index(["x", "yy"], name=f"Run Name {len(d.dims)}")),
    "select": lambda d: d.isel(depth=0, missing_dims="ignore"),
    "thin": lambda d: d.isel(time=slice(None, None, 2)),
    "transpose": lambda d: d.transpose(),
    "flag": lambda d: d.assign(near=d.angle < 0.5),
    "label": lambda d: d.assign_coords({"my note": "下降"}),
    "shift": lambda d: d.shift(seed=1),
    "half": lambda d: d.assign(log_gap=d.log_gap.astype("f2")),
    "chunk": lambda d: d.chunk(seed=2, time=2),
    "compute": lambda d: d.compute(),
}


@pytest.fixture(scope="module")
def runs():
    starts = {"θ": [0.6, -0.8], "random": dc.NormalStart()}
    method, time = dc.SGD(0.1, 4, 20), [0, 10, 20]
    runs = dc.simulate(dc.Linear([1, 4]), method, initialization=starts, seed=range(3), time=time)
    return runs[["angle", "log_gap", "status"]].compute()


@pytest.mark.slow
@settings(max_examples=25)
@given(st.lists(st.sampled_from(sorted(OPERATIONS)), min_size=1, max_size=4))
def test_any_sequence_of_operations_is_saved_and_loaded(runs, tmp_path_factory, names):
    path = tmp_path_factory.mktemp("operations") / "runs.nc"
    dc.save(runs, path)
    data, expected = dc.load(path), runs
    for name in names:
        data, expected = OPERATIONS[name](data), OPERATIONS[name](expected)
    dc.save(data, path)
    with dc.load(path) as loaded:
        assert (set(loaded.coords), set(loaded)) == (set(expected.coords), set(expected))
        for name, variable in expected.compute().variables.items():
            if loaded[name].dtype.kind == "U":
                variable = variable.copy(data=np.where(pd.isna(variable.data), "", variable.data))
            assert loaded[name].dims == variable.dims
            np.testing.assert_array_equal(loaded[name], variable.values.astype(loaded[name].dtype))


def test_lazy_text_with_gaps_is_simulated_once(tmp_path, simulated):
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 5), seed=range(2)).reindex(seed=[0, 1, 2])
    dc.save(runs, tmp_path / "out.nc")
    assert len(simulated) == 2
    assert dc.load(tmp_path / "out.nc").status.values.tolist() == ["ok", "ok", ""]


@pytest.mark.parametrize("name", ["(opt)", "#run", "a/b", "run ", "e\u0301", "長" * 90, 3])
def test_a_name_that_netcdf_cannot_hold_is_the_cause(runs, name, tmp_path):
    with pytest.raises(ValueError, match="netCDF cannot hold the name"):
        dc.save(runs.expand_dims([name]), tmp_path / "out.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["長" * 84 + ".nc", "a\\b.nc", "a\\b/[c].nc"])
def test_any_file_name_will_do(runs, name, tmp_path):
    (path := tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
    dc.save(runs, path)
    xr.testing.assert_identical(dc.load(path), runs)


@pytest.mark.filterwarnings("error::UserWarning")
def test_plain_xarray_chunks_it_and_saves_it_quietly(runs, tmp_path):
    dc.save(runs, tmp_path / "out.nc")
    with xr.open_dataset(tmp_path / "out.nc", chunks="auto") as plain:
        xr.testing.assert_equal(plain, runs)
        for part in ({}, {"initialization": ["θ"]}, {"initialization": "θ", "depth": 4}):
            plain.sel(part).to_netcdf(tmp_path / "part.nc")
            with dc.load(tmp_path / "part.nc") as again:
                xr.testing.assert_equal(again, runs.sel(part))


def test_it_follows_the_cf_conventions(runs, tmp_path):
    dc.save(runs, tmp_path / "out.nc")
    with LOCK, netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert file.Conventions.startswith("CF-")
        assert "written by dirconv_xr" in file.history
        for name, array in runs.items():
            assert set(file[name].coordinates.split()) == set(array.coords) - set(array.dims)


@pytest.mark.parametrize("opener", [dc.load, xr.open_dataset])
def test_dates_and_durations_are_kept(opener, tmp_path):
    days = np.array(["2024-02-29T12:00:01", "NaT"], "M8[us]")
    data = xr.Dataset(
        {"took": ("seed", days - days[0] + np.timedelta64(5, np.datetime_data(days.dtype)[0]))},
        {"day": ("seed", days)},
    )
    dc.save(data.chunk(), tmp_path / "out.nc")
    with opener(tmp_path / "out.nc") as loaded:
        xr.testing.assert_identical(loaded.took, data.took)


def test_attributes_that_netcdf_lacks_become_json_and_a_fill_value_is_honoured(tmp_path):
    odd = {"none": None, "flag": True, "ragged": [1, [2]], "matrix": np.eye(2), "words": ["a"]}
    x = xr.Variable("seed", [1.0, -1.0], {"_FillValue": -1.0})
    dc.save(xr.Dataset({"x": x}, attrs=odd | {"pair": [1, 2.5]}), tmp_path / "out.nc")
    with dc.load(tmp_path / "out.nc") as loaded:
        np.testing.assert_equal({key: json.loads(loaded.attrs[key]) for key in odd}, odd)
        np.testing.assert_equal([loaded.pair, loaded.x.values], [[1, 2.5], [1, np.nan]])


@pytest.mark.slow
def test_a_file_can_be_opened_many_times_over_by_us_and_by_plain_xarray(runs, tmp_path):
    runs.to_netcdf(tmp_path / "plain.nc")
    figures = xr.Dataset({"n_bytes": ("figure", [1, 2])}, {"figure": ["a", "b"]})
    dc.save(runs, tmp_path / "ours.nc")
    write_groups(tmp_path / "ours.nc", {"figures": figures})
    script = """
import dirconv_xr as dc, xarray as xr
kept = [dc.load("ours.nc"), dc.load("plain.nc")]
for round in range(4):
    for group in (None, "figures"):
        xr.load_dataset("ours.nc", group=group)
    with dc.load("plain.nc") as runs:
        assert runs.compute().identical(kept[-1].compute())
    kept.append(dc.load("./plain.nc"))
    assert dc.load("plain.nc").compute().identical(kept[1].compute())
"""
    status, output = processes.finished([sys.executable, "-c", script], tmp_path)
    assert status == 0, output


def test_lazy_text_is_never_cut_to_its_declared_width(tmp_path):
    words = (
        xr.Variable("seed", ["a", "b"]).chunk().data.map_blocks(np.strings.add, "xy", dtype="U1")
    )
    dc.save(xr.Dataset({"word": ("seed", words)}), tmp_path / "out.nc")
    assert dc.load(tmp_path / "out.nc").word.values.tolist() == ["axy", "bxy"]


def test_the_order_of_variables_is_kept(runs, tmp_path):
    dc.save(runs, tmp_path / "out.nc")
    with dc.load(tmp_path / "out.nc") as loaded:
        assert (list(loaded), list(loaded.coords)) == (list(runs), list(runs.coords))


@pytest.mark.parametrize(
    ("variables", "attributes", "cause"),
    [
        ({"x": ("seed", ["a\0b"])}, {}, "character .* in x"),
        ({"x": "a\udc80"}, {}, "character .* in x"),
        ({}, {"title": "a\0b"}, "character .* in title"),
        ({}, {"_NCProperties": "mine"}, "reserves the name of an attribute"),
        ({"x": ("k", [1]), "k": ("seed", ["a", "b"])}, {}, "k names both a dimension and"),
    ],
)
def test_what_netcdf_would_garble_is_the_cause(variables, attributes, cause, tmp_path):
    with pytest.raises(ValueError, match=cause):
        dc.save(xr.Dataset(variables, attrs=attributes).chunk(), tmp_path / "out.nc")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error::UserWarning")
def test_byte_order_and_names_like_our_own_do_no_harm(runs, tmp_path):
    odd = runs.assign(angle=runs.angle.astype(">f8")).expand_dims(string6=2)
    below = xr.Dataset({"a": ("k", [1, 2]), "string6_": ("k", ["u", "v"])})
    dc.save(xr.DataTree.from_dict({"/": odd, "below": below}), tmp_path / "out.nc")
    xr.testing.assert_identical(dc.load(tmp_path / "out.nc"), odd)
    xr.testing.assert_equal(dc.load(tmp_path / "out.nc", "below")[list(below)], below)
