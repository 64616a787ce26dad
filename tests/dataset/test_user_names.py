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
def test_every_name_in_a_summary_can_be_the_users(tmp_path):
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
