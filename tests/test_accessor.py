import inspect
import subprocess
import sys

import matplotlib.pyplot as plt
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.accessor import PlotAccessor


@pytest.fixture(scope="module")
def runs():
    return dc.simulate(dc.Linear([1, 2]), dc.Flow(20), initialization=[0, 1]).compute()


def parameters(function):
    return list(inspect.signature(function).parameters.values())


def takes_runs(public):
    return inspect.isfunction(public) and parameters(public)[0].name in ("runs", "checks")


@pytest.mark.parametrize("name", [name for name in dc.__all__ if takes_runs(getattr(dc, name))])
def test_each_function_of_runs_is_a_method_with_its_signature_and_help(runs, name):
    method, function = getattr(runs.dirconv, name), getattr(dc, name)
    assert parameters(method) == parameters(function)[1:]
    assert method.__doc__ == function.__doc__


def test_every_figure_is_a_method(runs):
    assert {name for name in vars(PlotAccessor) if name[0] != "_"} == set(dc.plot.__all__)
    for name in dc.plot.__all__:
        method = getattr(runs.dirconv.plot, name)
        assert parameters(method) == parameters(getattr(dc.plot, name))[1:]
        assert {"hue", "col", "row"} <= set(inspect.signature(method).parameters)


def test_the_dataset_is_the_first_argument(runs):
    xr.testing.assert_identical(runs.dirconv.fit_rate(exponent=1), dc.fit_rate(runs, exponent=1))
    grid = runs.dirconv.plot.norm(col="depth")
    assert (grid.axes[0, 1].lines[0].get_ydata() == runs.norm.sel(depth=2).values).all()
    plt.close(grid.figure)


def test_other_datasets_get_a_clear_error():
    with pytest.raises(ValueError, match="log_gap is missing"):
        xr.Dataset({"a": 1}).dirconv.plot.convergence()


@pytest.mark.slow
def test_the_accessor_registers_late_and_nothing_imports_the_drawing_libraries():
    code = (
        "import sys, dirconv_xr as dc, xarray, dirconv_xr.reporting.findings;"
        "xarray.Dataset().dirconv.plot.convergence, dc.summarize, dc.report;"
        "print([name for name in ('seaborn', 'matplotlib') if name in sys.modules])"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "[]"
