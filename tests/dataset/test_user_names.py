"""A user's parameter may have the name of any result."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import dirconv_xr as dc
from dirconv_xr.dataset import schema
from dirconv_xr.dataset.measurements import MEASUREMENTS


def sweep(first, second):
    rows = [
        (a, b, seed, n, 0.5 * np.exp(-a * b * n * (1 + seed / 9)))
        for a in (0.1, 0.2, 0.4)
        for b in (1, 2)
        for seed in range(3)
        for n in range(80)
    ]
    frame = pd.DataFrame(rows, columns=[first, second, "seed", "step", "gap"])
    return dc.from_table(frame, dims=[first, second, "seed"])


def test_a_name_gets_an_underscore_only_where_a_result_has_it():
    claim = dc.Claim("rises", lambda run: run.u0)
    found, plain = (dc.check(sweep(name, "fold"), claim) for name in ("margin", "other"))
    xr.testing.assert_identical(found, plain.rename(other="margin_"))
    concluded = dc.violations(dc.check(sweep("conclusion", "low"), claim)).conclusion
    assert set(concluded.dims) == {"conclusion_", "low_", "claim", "form"}


def test_a_name_with_an_underscore_is_not_overwritten():
    found = dc.check(sweep("margin", "margin_"), dc.Claim("rises", lambda run: run.u0))
    assert (found.sizes["margin__"], found.sizes["margin_"]) == (3, 2)


@pytest.mark.slow
def test_every_name_in_a_summary_can_be_the_users(tmp_path, no_pixels):
    options = {"claims": dc.Claim("rises", lambda run: run.u0)}
    plain = dc.summarize(sweep("first", "second"), **options)
    names = {name for node in plain.subtree for name in (*node.variables, *node.dims, node.name)}
    names -= {None, "first", "second", "rate", "parameter", *schema.COORDINATES, *MEASUREMENTS}
    assert not [name for name in names if name.endswith("_")]

    runs = sweep("rate", "parameter").assign_coords(dict.fromkeys(names, 1.5))
    with dc.summarize(runs, tmp_path / "summary.nc", **options) as found:
        assert found.groups == plain.groups
        assert found["rates"]["final_log_gap"].dims == ("rate_", "parameter_", "seed")
        assert_allclose(found["rates"]["final_log_gap"], plain["rates"]["final_log_gap"])
    with dc.load(tmp_path / "summary.nc") as loaded:
        assert loaded.log_gap.dims == runs.log_gap.dims
    with pytest.warns(UserWarning, match="keeps no formulas"):
        dc.report(tmp_path / "summary.nc", tmp_path / "report", formats="svg")
    assert pd.read_csv(tmp_path / "report/rates.csv")["rate_"].unique().tolist() == [0.1, 0.2, 0.4]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("given", "name"),
    [("method", "method_"), ("resolution", "resolution_"), ("config/opt", "config_opt")],
)
def test_every_import_takes_a_name_that_runs_or_files_cannot(given, name, tmp_path):
    def train(seed, **cell):
        return {"loss": [cell[given], 0.5], "status": [3, 4]}

    weights = xr.DataArray(np.ones((2, 1, 2)), {given: [1, 2]}, [given, "time", "coordinate"])
    called = dc.from_function(train, {given: [1, 2]}, time=[0, 1], outputs=["loss", "status"])
    assert called.loss.sel({name: 2, "time": 0}) == 2
    assert (called.status_.sel(time=1) == 4).all()
    for runs in (called, dc.from_weights(weights, [1, 0]), sweep("other", given)):
        dc.save(runs, tmp_path / "runs.nc")
        with dc.load(tmp_path / "runs.nc") as loaded:
            assert loaded[name].values.tolist() == [1, 2]


def test_a_column_may_be_named_like_a_variable_of_the_stated_setting():
    frame = pd.DataFrame({"c0": [5, 5, 7, 7], "step": [0, 1] * 2, "angle": [1, 0.9, 1, 0.8]})
    stated = {"model": dc.Linear(), "method": dc.GD(0.1, 1), "distribution": dc.Sphere()}
    runs = dc.from_table(frame.assign(status=[1, 2, 3, 4]), dims="c0", metrics="status", **stated)
    assert_allclose(runs.c0, 1)
    assert runs.status_.sel(c0_=7).values.tolist() == [3, 4]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["estimate", "low", "censored_at", "note", "contender", "parameter", "factor"]
)
def test_statistics_over_seeds_take_a_dimension_of_any_name(name):
    def results(name):
        times = dc.hitting_time(sweep(name, "fold"), 0.01).passage_time
        ends = xr.full_like(times[name], 70.0)
        return [
            dc.interval(times),
            dc.compare(times, times / 2),
            dc.best(times, name, censored_at=ends),
            dc.best(times, "fold"),
            dc.scaling(times, name).drop_vars("parameter"),
            dc.variance_shares(times).drop_vars("factor"),
        ]

    for found, plain in zip(results(name), results("other"), strict=True):
        own = (set(found.dims) - set(plain.dims)) & {name, f"{name}_"}
        xr.testing.assert_equal(found.rename(dict.fromkeys(own, "other")), plain)
