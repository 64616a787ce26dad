"""What a summary says of rates and arrivals."""

import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.reporting import headlines, rate_tables
from dirconv_xr.summary.groups import Options, rates_of

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}


def summary(runs, **options):
    """Return the group, its sentences, and its table of fits."""
    rates = rates_of(runs, Options(**options)).compute()
    options = {"law": "stretched", "level": 0.95, "gap_name": "", "goal": "the gap"} | options
    fits, arrivals = rate_tables.fit_cells(rates, options["law"]), rate_tables.arrival_cells(rates)
    sentences = [
        *headlines.divergence(arrivals),
        *headlines.fits(fits, options),
        *headlines.arrivals(arrivals, options, "step"),
    ]
    assert len(set(sentences)) == len(sentences)
    return rates, " ".join(sentences), rate_tables.rates_table(fits, options)


def test_the_demo_sets_sgd_beside_the_flow_and_says_when_that_settles(figure2):
    runs = figure2.sel(depth=4).squeeze()
    rates, text, _ = summary(runs)
    flow = dc.population(runs.isel(seed=[0])).compute()
    windows = zip(rates.window_start.values, rates.window_end.values, strict=True)
    same = [dc.fit_rate(flow, window=window).exponent.item() for window in windows]
    assert rates.noise_free_exponent == pytest.approx(np.median(same))
    assert "the same fit to the flow gives 4.01" in text
    assert "settles on its limit, 1.333, by flow time" in text
    for share, status in ((0.7, "drifting"), (1.1, "settled")):
        flow = dc.simulate(dc.Linear(4), dc.Flow(share * rates.settling_time.item()), **PAPER)
        assert dc.fit_rate(flow).fit_status == status


@pytest.mark.parametrize(("steps", "relation"), [(1000, "follows"), (10, "departs from")])
def test_small_steps_follow_the_flow_and_large_ones_do_not(steps, relation):
    method = dc.SGD(10 / steps, 200_000 // steps, steps)
    runs = dc.simulate(dc.Linear(2), method, seed=range(8), **PAPER).compute()
    _, text, _ = summary(runs, exponent=1, window=(steps // 2, steps))
    assert text.startswith(f"SGD {relation} the flow: the rate is ")


def test_fits_beyond_the_search_are_not_averaged():
    runs = dc.simulate(dc.Linear(4), dc.SGD(0.05, 16, 1500), seed=range(16), **PAPER).compute()
    _, text, table = summary(runs)
    assert table.display["exponent"].item() == ">5"
    assert "rate" not in table.display
    assert "In 15 of 16 fits the exponent is beyond the search" in text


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
    assert "solver gave up" in rates.fit_reason.values[2]
    np.testing.assert_array_equal(rates.passage_time[2:], [np.nan, np.inf])
    assert table.display["exponent"].item() == "–"
    assert "in the 2 of 4 runs with a fit" in text


def test_a_table_says_why_nothing_is_predicted():
    method = dc.GD(0.1, 50, optimizer=[dc.Plain(), dc.Momentum()])
    _, _, table = summary(dc.simulate(dc.Linear(), method, **PAPER).compute())
    assert table.display["predicted"].tolist() == ["0.6667", "–"]
    assert table.note.endswith("Nothing is predicted for the optimizer momentum.")
