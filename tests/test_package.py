"""The package as it is installed and imported."""

import inspect
import re
import sys
import zipfile
from pathlib import Path

import processes
import pytest

import dirconv_xr as dc

ROOT = Path(__file__).parents[1]


def python(code, folder, **environment):
    status, output = processes.finished([sys.executable, "-c", code], folder, environment)
    assert status == 0, output
    return output.strip()


@pytest.mark.slow
def test_importing_loads_nothing_heavy_and_the_accessor_comes_in_either_order(tmp_path):
    heavy = "{'xarray', 'numpy', 'numba', 'dask', 'scipy', 'seaborn'} & set(sys.modules)"
    code = (
        f"import sys, dirconv_xr.cli; print({heavy}); import xarray; print(xarray.Dataset.dirconv)"
    )
    assert python(code, tmp_path).splitlines() == [
        "set()",
        "<class 'dirconv_xr.accessor.Accessor'>",
    ]
    code = "import xarray, dirconv_xr; print(xarray.Dataset().dirconv.fit_rate.__name__)"
    assert python(code, tmp_path) == "fit_rate"
    code = "import dirconv_xr.accessor, xarray; print(xarray.Dataset.dirconv.__name__)"
    assert python(code, tmp_path) == "Accessor"


@pytest.mark.slow
def test_kernels_are_found_in_the_cache_by_a_second_process(tmp_path):
    dc.simulate(dc.TwoNeuron(), dc.SGD(0.1, 2, 2)).compute()
    code = (
        "import dirconv_xr as dc\n"
        "from dirconv_xr.engines.vector.descent import descend_on_samples as f\n"
        "dc.simulate(dc.TwoNeuron(), dc.SGD(0.1, 2, 2)).compute()\n"
        "print(len(f.entry.stats.cache_hits), len(f.entry.stats.cache_misses))"
    )
    assert python(code, tmp_path) == "1 0"


def test_the_wheel_has_the_studies_the_template_and_the_types(tmp_path):
    command = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    status, output = processes.finished(command, ROOT)
    assert status == 0, output
    with zipfile.ZipFile(next(tmp_path.glob(f"dirconv_xr-{dc.__version__}-*.whl"))) as wheel:
        names = set(wheel.namelist())
        wheel.extractall(tmp_path / "site")
    needed = [*ROOT.glob("studies/*.*"), *ROOT.glob("dirconv_xr/**/*.*")]
    for path in (path for path in needed if "__pycache__" not in path.parts):
        assert (
            f"dirconv_xr/{path.relative_to(ROOT).as_posix().removeprefix('dirconv_xr/')}" in names
        )
    code = "from dirconv_xr.io.shipped import shipped; print(shipped()['figure2'])"
    assert Path(python(code, tmp_path / "site")).is_relative_to(tmp_path / "site")


PUBLIC = [name for name in dc.__all__ if not inspect.ismodule(getattr(dc, name))]


@pytest.mark.parametrize("name", [name for name in PUBLIC if name != "Run"])  # No user builds one.
def test_a_docstring_has_an_entry_for_each_parameter_and_no_other(name):
    public = getattr(dc, name)
    section = re.search(
        r"^Parameters\n-+\n(.*?)(\n\w[\w ]*\n---|\Z)", inspect.getdoc(public), re.M | re.S
    )
    entries = re.findall(r"^(\w[\w, ]*?)(?: :|$)", section[1] if section else "", re.M)
    documented = [parameter for entry in entries for parameter in entry.split(", ")]
    assert sorted(documented) == sorted(inspect.signature(public).parameters)
