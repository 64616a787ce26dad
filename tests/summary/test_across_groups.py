"""What a summary says across the cells of a sweep."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats
from wordings import tables

import dirconv_xr as dc
from dirconv_xr.reporting.tables import as_text, flattened
from dirconv_xr.summary import across_groups as module
from dirconv_xr.summary.across_groups import SCALING, SHARES

END = 1000


def groups_of(times, log_gap=None):
    times = times.transpose(..., "seed", missing_dims="ignore")
    log_gap = -np.log(times.clip(max=END)) if log_gap is None else log_gap
    rates = xr.Dataset(
        {"passage_time": times, "passage_low": times.clip(max=END), "final_log_gap": log_gap}
    )
    return module.across_groups(
        xr.Dataset(coords=times.coords).assign_coords(time=[0, END]), rates, 0.95
    )


def along(dim, labels):
    return xr.DataArray(labels, {dim: labels})


def noise(seeds=12):
    return xr.DataArray(np.random.default_rng(0).lognormal(0, 0.1, seeds), {"seed": range(seeds)})


def shown(groups, name):
    return as_text(name, flattened(groups)[name], False, None, {})[0]


@pytest.mark.slow
def test_a_summary_finds_that_arrival_is_inverse_in_the_learning_rate(tmp_path):
    method = dc.SGD(stats.loguniform(0.02, 0.2), [64, 256], 1500)
    runs = dc.simulate(dc.Linear(), method, initialization=dc.Polar(1), seed=range(8))
    with dc.summarize(runs, tmp_path / "study.nc", gap=0.05, claims="theorem1") as tree:
        law = tree["rates/scaling"].dataset.sel(outcome="arrival time").compute()
        assert {"variance_shares", "scaling"} <= set(tree["figures"].figure.values)
        dc.save(tree, tmp_path / "copy.nc")
    np.testing.assert_allclose(
        law.exponent.loc[["learning_rate", "batch_size"]], [-1, 0], atol=0.05
    )
    assert {"variance_shares", "scaling"} <= tables(tmp_path / "copy.nc").keys()


def test_the_groups_are_the_public_answers():
    times = noise() * along("batch_size", [1, 2, 4]) ** 0.2 / along("learning_rate", [0.01, 0.1, 1])
    groups = groups_of(times)
    for outcome, sign in (("arrival time", 1), ("final gap", -1)):
        shares = groups[SHARES].share.sel(outcome=outcome, drop=True)
        xr.testing.assert_allclose(
            shares, dc.variance_shares(np.log(times)).share.loc[shares.factor]
        )
        exponents = groups[SCALING].exponent.sel(outcome=outcome)
        np.testing.assert_allclose(exponents, [-sign, 0.2 * sign])


def test_censored_runs_are_counted_and_said():
    times = noise() / along("learning_rate", [1e-4, 1e-2, 1e-1])
    groups = groups_of(times.where(times < END, np.inf))
    for group in groups.values():
        assert group.n_censored.sel(outcome="arrival time") == 12
    assert groups[SCALING].exponent[0].item() == pytest.approx(-1, abs=0.02)
    assert shown(groups, "scaling")["n censored"].tolist() == ["12", "0"]


def test_arrivals_that_mostly_never_happen_have_no_shares_and_a_short_range():
    times = noise() / along("learning_rate", [1e-5, 2e-5, 1e-4, 1e-2, 1e-1])
    groups = groups_of(times.where(times < END, np.inf), np.log(times))
    shares = groups[SHARES].sel(outcome="arrival time")
    assert shares.share.isnull().all()
    assert (shares.note == "most runs never arrive").all()
    assert shown(groups, "scaling")["range"].iloc[0] == "0.01 to 0.1"


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (noise(), set()),
        (along("run", [1, 2, 3]), set()),
        (along("learning_rate", [1, 2]), {SCALING}),
        (noise() * along("depth", [1, 2]), {SHARES}),
        (noise() * (1 + along("weight_decay", [0, 1])), {SHARES}),
        (noise() * along("temperature", [1, 2]), {SHARES, SCALING}),
        (noise() * along("width", np.arange(1, 20_000)), set()),
    ],
)
def test_a_group_is_there_only_where_the_sweep_allows(times, expected):
    assert set(groups_of(times)) == expected


def test_a_large_sweep_is_judged_on_its_first_seeds(monkeypatch):
    monkeypatch.setattr(module, "_MOST_RUNS", 21)
    groups = groups_of(noise() * along("width", [1, 2]))
    assert [group.n_runs.values.tolist() for group in groups.values()] == [[20, 20]] * 2
