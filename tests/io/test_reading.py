"""Result files from other people and other programs."""

import os
import shutil
import subprocess
import sys

import dask
import netCDF4
import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.io.netcdf import LOCK, FileVersion
from dirconv_xr.io.reading import groups


@pytest.fixture(scope="module")
def runs():
    return dc.simulate(
        dc.Linear([1, 4]),
        dc.SGD({"stetig": 0.1, "下降": dc.PowerSchedule(0.2, -0.2)}, 64, 100),
        initialization={"θ = 143°": [0.6, -0.8], "r": dc.NormalStart()},
        seed=[0, 1, 2**63 - 1],
        time=range(0, 101, 5),
        title="Größe",
    ).compute()


@pytest.fixture(scope="module")
def saved(runs, tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "runs.nc"
    dc.save(runs, path)
    return path


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copyfile(saved, tmp_path / "copy.nc")


def types(data):
    return {name: variable.dtype for name, variable in data.variables.items()}


def test_a_file_loads_lazily_and_exactly_with_text_of_fixed_width(runs, saved):
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("load computed")):
        loaded = dc.load(saved)
    with loaded:
        assert all(variable.chunks for variable in loaded.values())
        assert types(loaded) == types(loaded.compute()) == types(runs)
        assert np.dtype(object) not in types(loaded).values()
        xr.testing.assert_identical(loaded, runs)


@pytest.mark.slow
def test_plain_xarray_opens_it_without_this_package(runs, saved):
    script = (
        "import sys, xarray; runs = xarray.open_dataset(sys.argv[1]);"
        "assert 'dirconv_xr' not in sys.modules;"
        "run = runs.sel(learning_rate='\\u4e0b\\u964d', depth=4, initialization='r', seed=2**63-1);"
        "print(run.angle[-1].item(), run.status.item(), run.random.item(), run.angle.units)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, saved], text=True)
    assert output.split() == [str(runs.angle.values[1, 1, 1, 2, -1]), "ok", "True", "rad"]


@pytest.mark.skipif(not shutil.which("ncdump"), reason="ncdump is not installed")
def test_ncdump_reads_it(saved):
    output = subprocess.check_output(["ncdump", "-s", saved], encoding="utf-8")
    for line in (":dirconv_format_version = 3", 'angle:_Fletcher32 = "true"', str(2**63 - 1)):
        assert line in output


@pytest.mark.slow
@pytest.mark.parametrize(
    "selection",
    [
        {"depth": 4, "initialization": "θ = 143°"},
        {"learning_rate": ["下降"], "seed": 2**63 - 1, "time": slice(0, 50)},
    ],
)
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("opener", [dc.load, xr.open_dataset])
def test_a_subset_saved_by_plain_xarray_is_analysed_as_the_original(
    runs, saved, opener, selection, tmp_path
):
    with opener(saved) as opened:
        opened.sel(selection).drop_attrs().to_netcdf(tmp_path / "subset.nc")
    original = runs.sel(selection)
    with dc.load(tmp_path / "subset.nc") as subset:
        xr.testing.assert_equal(subset, original)
        assert np.dtype(object) not in types(subset.compute()).values()
        for analyse in (
            dc.fit_rate,
            dc.population,
            lambda data: dc.check(data, "theorem1").verdict,
        ):
            xr.testing.assert_equal(analyse(subset).compute(), analyse(original).compute())
    xr.testing.assert_equal(dc.read_study(tmp_path / "subset.nc").compute(), original)


@pytest.mark.parametrize("share", [0, 0.0001, 0.01, 0.5, 0.9999])
def test_a_truncated_file_is_named(copy, share):
    whole = copy.read_bytes()
    copy.write_bytes(whole[: int(share * len(whole))])
    with pytest.raises(ValueError, match=r"copy\.nc is .*truncated"):
        dc.load(copy)


@pytest.mark.parametrize("name", ["angle", "turning_time", "flow_time", "seed"])
def test_a_flipped_bit_is_never_read_as_a_number(runs, copy, name):
    content = bytearray(copy.read_bytes())
    content[content.index(runs[name].values.tobytes()) + 9] ^= 1
    copy.write_bytes(content)
    with (
        pytest.raises(ValueError, match=r"copy\.nc is truncated or damaged"),
        dc.load(copy) as data,
    ):
        data.compute()


@pytest.mark.parametrize(
    ("attribute", "value", "message"),
    [
        ("dirconv_format_version", 4, "newer format version 4.*reads up to 3; upgrade"),
        ("dirconv_format_version", "one", "not a study"),
        ("dirconv_unfinished", 1, "unfinished"),
    ],
)
def test_a_file_that_this_version_cannot_read_is_named(copy, attribute, value, message):
    with LOCK, netCDF4.Dataset(copy, "a") as file:
        file.setncattr(attribute, value)
    for read in (dc.load, dc.read_study, lambda path: dc.merge([path])):
        with pytest.raises(ValueError, match=message):
            read(copy)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_someone_elses_netcdf_is_named(kind, tmp_path):
    xr.Dataset({"rain": ("time", [1.0, 2.0])}).to_netcdf(tmp_path / "rain.nc", format=kind)
    with pytest.raises(ValueError, match="a netCDF file, but not a study"):
        dc.load(tmp_path / "rain.nc")


@pytest.mark.parametrize("kind", ["NETCDF3_CLASSIC", "NETCDF3_64BIT"])
def test_a_truncated_netcdf3_file_is_not_read_as_zeros(runs, kind, tmp_path):
    some, path = runs.isel(seed=[0, 1]), tmp_path / "plain.nc"
    some.to_netcdf(path, format=kind)
    with dc.load(path) as loaded:
        np.testing.assert_array_equal(loaded.angle, some.angle)
    (cut := tmp_path / "cut.nc").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match="truncated"):
        dc.load(cut)


def test_loading_in_a_notebook_imports_nothing_from_the_working_folder(runs, tmp_path, monkeypatch):
    runs.to_netcdf(tmp_path / "plain.nc")
    (tmp_path / "json.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", ["", *sys.path])
    with dc.load("plain.nc") as loaded:
        np.testing.assert_array_equal(loaded.angle, runs.angle)


def test_a_name_may_begin_with_a_tilde(runs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    dc.save(runs, "~old.nc")
    with dc.load("~old.nc") as loaded:
        np.testing.assert_array_equal(loaded.angle, runs.angle)


def test_what_is_no_netcdf_file_is_named(tmp_path):
    (tmp_path / "page.nc").write_text("<html>Not found</html>")
    for path in (tmp_path / "page.nc", tmp_path):
        with pytest.raises(ValueError, match="not a netCDF file"):
            dc.load(path)
    with pytest.raises(FileNotFoundError, match=r"no file .*absent\.nc"):
        dc.load(tmp_path / "absent.nc")
    with pytest.raises(TypeError, match="path must be"):
        dc.load(3)


def test_groups(runs, saved, tmp_path):
    fits, path = dc.fit_rate(runs), tmp_path / "tree.nc"
    dc.save(xr.DataTree.from_dict({"/": runs, "rates": fits}), path)
    assert groups(path) == ["rates"]
    with dc.load(path, "rates") as loaded:
        xr.testing.assert_equal(loaded.rate.variable, fits.rate.variable)
    with pytest.raises(ValueError, match="did you mean 'rates'"):
        dc.load(path, "rate")
    with pytest.raises(ValueError, match="no group 'rates'; summarize"):
        dc.load(saved, "rates")


def test_a_samplers_results_open_without_its_function(tmp_path):
    law = dc.Sampler(lambda rng, size, dimension: rng.laplace(size=(size, dimension)), "laplace")
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 8, 50), distribution=law).compute()
    dc.save(runs, tmp_path / "own.nc")
    with dc.load(tmp_path / "own.nc") as loaded:
        xr.testing.assert_equal(dc.check(loaded).compute(), dc.check(runs).compute())
    with pytest.raises(ValueError, match="laplace needs its function"):
        dc.read_study(tmp_path / "own.nc")


@pytest.fixture(params=[dc.save, xr.Dataset.to_netcdf], ids=["save", "to_netcdf"])
def versions(request, runs, tmp_path):
    """Two files whose angles differ by 1."""
    paths = tmp_path / "old.nc", tmp_path / "new.nc"
    for shift, path in enumerate(paths):
        request.param(runs[["angle", "log_gap"]].assign(angle=runs["angle"] + shift), path)
    return paths


def test_a_file_copied_over_a_loaded_one_is_read_afresh(runs, versions):
    old, new = versions
    earlier = dc.load(old)
    xr.testing.assert_equal(earlier["angle"], runs["angle"])
    shutil.copyfile(new, old)
    os.utime(old, (0, 0))  # Whatever the resolution of the disk's clock.
    with pytest.raises(ValueError, match="has changed since it was loaded"):
        earlier.compute()
    xr.testing.assert_equal(dc.load(old)["angle"], runs["angle"] + 1)


def test_a_replacement_of_the_same_size_and_time_is_read_afresh(runs, versions):
    old, new = versions
    assert old.stat().st_size == new.stat().st_size
    for path in versions:
        os.utime(path, (0, 0))
    earlier = dc.load(old)
    new.replace(old)
    xr.testing.assert_equal(dc.load(old)["angle"], runs["angle"] + 1)
    xr.testing.assert_equal(earlier["angle"], runs["angle"])


def test_a_renamed_file_keeps_its_one_handle(runs, versions):
    old, new = versions
    earlier, opened = dc.load(old), FileVersion.of(old).manager().acquire()
    old.replace(new)
    assert FileVersion.of(new).manager().acquire() is opened
    xr.testing.assert_equal(earlier["angle"], dc.load(new)["angle"])


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"_FillValue": 1}, [np.nan, 3]),
        ({"missing_value": 3}, [1, np.nan]),
        ({"scale_factor": 0.5}, [0.5, 1.5]),
    ],
)
def test_packed_whole_numbers_are_decoded_as_xarray_does(attributes, expected, tmp_path):
    dc.save(xr.Dataset({"count": ("x", [1, 3], attributes)}), path := tmp_path / "packed.nc")
    for opener in (dc.load, xr.open_dataset):
        with opener(path) as found:
            np.testing.assert_array_equal(found["count"], expected)


def test_a_lone_text_that_xarray_wrote_is_read_whole(tmp_path):
    runs = dc.from_weights([[0, 1], [1, 1]], target=[1, 0]).assign(remark="word " * 20)
    runs.to_netcdf(tmp_path / "runs.nc")
    with dc.load(tmp_path / "runs.nc") as loaded:
        assert loaded.remark.values == runs.remark.values
