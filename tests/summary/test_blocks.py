"""Summaries are made block by block: each thing once, and none again after a kill."""

from collections import Counter

import dask
import pytest
import xarray as xr

import dirconv_xr as dc

pytestmark = pytest.mark.slow

TIME = range(0, 61, 3)


def sweep(**keywords):
    method = dc.SGD(0.1, [4, 16], 60)
    return dc.simulate(dc.Linear([1, 2]), method, seed=range(4), time=TIME, **keywords)


def references(simulated):
    """Count the noise-free runs from the seeds' starts; the flows run far on have no seed."""
    return Counter(
        (setting.method.kind, setting.depth, seed)
        for setting, seed in simulated
        if not setting.stochastic and seed is not None
    )


def test_each_reference_is_run_once_and_claims_are_those_of_check(simulated, no_pixels):
    runs = sweep(chunks={"seed": 1}).sel(batch_size=4)
    tree = dc.summarize(runs)
    # Depth 2 has no claim, so only the fits and the figure need its flow.
    paths = [("flow", 1), ("gd", 1), ("flow", 2)]
    assert references(simulated) == {(*path, seed): 1 for path in paths for seed in range(4)}
    assert sum(setting.stochastic for setting, _ in simulated) == 8

    checks = dc.check(runs).compute()
    for name, found in tree["claims"].data_vars.items():
        later = checks.margin.sel(time=slice(1, None))
        expected = later.min("time") if name == "least_margin" else checks[name]
        xr.testing.assert_equal(found.variable, expected.variable)
    for name, expected in dc.violations(checks).data_vars.items():
        xr.testing.assert_equal(tree["violations"][name].variable, expected.variable)


def test_a_summary_carries_on_from_the_store_and_owes_nothing_to_blocks(
    tmp_path, simulated, no_figures
):
    def killed(stage, done, total):
        if done > total / 2:
            raise KeyboardInterrupt

    def stored():
        return sweep(store=tmp_path, chunks={"seed": 1, "depth": 1})

    with dask.config.set(scheduler="synchronous"), pytest.raises(KeyboardInterrupt):
        dc.summarize(stored(), progress=killed)
    assert 0 < sum(setting.stochastic for setting, _ in simulated) < 16
    resumed = dc.summarize(stored())
    assert sum(setting.stochastic for setting, _ in simulated) == 16

    simulated.clear()
    xr.testing.assert_identical(dc.summarize(stored()), resumed)
    assert not simulated
    xr.testing.assert_equal(dc.summarize(sweep().compute()), resumed)


def test_other_options_claims_or_numbers_never_get_a_stored_summary(tmp_path, no_figures):
    runs = dc.simulate(dc.Linear(2), dc.Flow(30), initialization=[0, 1], store=tmp_path)

    def arrival(runs, gap):
        return dc.summarize(runs, gap=gap)["rates"].hit_time.item()

    def verdict(slope):
        claim = dc.Claim("slope", lambda run: run.u0 + slope * run.t)
        return dc.summarize(runs, claims=claim)["claims"].verdict.values.flat[0]

    first = arrival(runs, 0.1)
    assert arrival(runs.assign(log_gap=runs.log_gap - 1), 0.1) < first < arrival(runs, 0.01)
    assert [verdict(0.31), verdict(0.32)] == ["holds", "violated"]
