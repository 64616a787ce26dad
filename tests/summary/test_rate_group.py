"""What a summary says of rates and arrivals."""

import numpy as np
import pytest
import xarray as xr
from wordings import said, tables

import dirconv_xr as dc
from dirconv_xr.reporting.findings import findings_of
from dirconv_xr.summary.groups import Options, rates_of

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}


def summary(runs, **options):
    """Return the group, its sentences, and its table of fits."""
    rates = rates_of(runs, Options(**options)).compute()
    found = findings_of({"rates": rates})
    return rates, said(found), tables(found)["rates"]


def test_the_demo_gives_the_three_answers(figure2):
    rates, text, table = summary(figure2)
    flow = dc.fit_rate(dc.population(figure2.isel(seed=0)))
    np.testing.assert_allclose(rates.noise_free_slope, flow.slope, rtol=1e-6)
    np.testing.assert_allclose(rates.flow_exponent.squeeze(), [2 / 3, 4 / 3], atol=1e-3)
    assert (rates.law == "").all()
    assert text.count("SGD follows the flow") == 2
    assert "exponent 1.333, from flow time 1e10 to 1e12; predicted: 1.333" in text
    assert table.text["flow's exponent"].tolist() == ["0.667", "1.33"]


@pytest.mark.parametrize(("steps", "relation"), [(1000, "follows"), (10, "departs from")])
def test_small_steps_follow_the_flow_and_large_ones_do_not(steps, relation):
    method = dc.SGD(10 / steps, 200_000 // steps, steps)
    runs = dc.simulate(dc.Linear(2), method, seed=range(8), **PAPER).compute()
    _, text, _ = summary(runs, exponent=1, window=(steps // 2, steps))
    assert f"SGD {relation} the flow" in text
    assert "the exponent 1 and the rate " in text


def test_a_law_is_given_with_its_window():
    runs = dc.simulate(dc.Linear([1, 2, 3, 4, 6]), dc.Flow(1e6), **PAPER).compute()
    _, text, table = summary(runs)
    assert "depth 2: It follows the stretched law" in text
    assert "Slope" not in text
    assert text.count("It follows the stretched law") == text.count("time 100 to 1000000") == 5
    assert (table.text["window"] == "100 to 1000000").all()


def test_parameters_may_have_the_names_of_results():
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 8, 50), seed=range(3), **PAPER).compute()
    rates, _, _ = summary(runs.expand_dims(slope=[1, 2]).assign_coords(floor=3, rate=4))
    assert rates.slope.dims == ("slope_",)


def test_the_limits_of_arrival_allow_for_sparse_records():
    runs = dc.simulate(
        dc.Linear(), dc.SGD(0.01, 1000, 1000), seed=range(8), time=range(1001), **PAPER
    )
    runs = runs.compute()
    truth = runs.time.where(runs.log_gap <= np.log(1e-2)).min("time").median()
    sparse = runs.sel(time=[0, 500, 1000])
    plain = dc.interval(dc.hitting_time(sparse, 1e-2).passage_time, quantile=0.5)
    rates, text, _ = summary(sparse, gap=1e-2)
    assert "far apart" not in text
    _, text, _ = summary(runs.isel(time=[0, -1], seed=[0]), gap=1e-2)
    assert "In 1 of 1 run the records around the passage lie far apart" in text
    assert not plain.low <= truth <= plain.high
    assert 500 <= rates.passage_time_low <= truth <= rates.passage_time_high <= 1000


def test_unsolved_runs_are_counted_apart_from_diverged_ones():
    runs = dc.simulate(dc.Linear(), dc.Flow(100), seed=range(4)).compute()
    status = xr.DataArray(["ok", "ok", "unsolved", "diverged"], dims="seed")
    lost = {name: runs[name].where(status == "ok") for name in ("log_gap", "best_log_gap")}
    rates, text, table = summary(runs.assign(lost | {"status": status}))
    assert "1 of 4 runs diverged" in text
    assert "The solver gave up on 1 of 4 runs" in text
    assert "solver gave up" in rates.fit_reason.item()
    np.testing.assert_array_equal(rates.passage_time[2:], [np.nan, np.inf])
    assert table.text["fit"].item() == "no_fit"


def test_the_report_says_why_nothing_is_predicted():
    method = dc.GD(0.1, 50, optimizer=[dc.Plain(), dc.Momentum()])
    _, _, table = summary(dc.simulate(dc.Linear(), method, **PAPER).compute())
    assert table.text["its exponent"].tolist() == ["0.667", "–"]
    assert "Nothing is predicted for the optimizer momentum." in table.note
