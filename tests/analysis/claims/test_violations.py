"""Violation probabilities, and whether noise explains a violation."""

import dataclasses

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.analysis.claims.reference import NO_PATH
from dirconv_xr.theory.catalogue import CLAIMS

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}


def concluded(runs, claim, form="printed", **options):
    found = dc.violations(dc.check(runs, claim, **options)).sel(form=form)
    return found.compute(scheduler="synchronous").squeeze()


def made_up(margin, verdict="holds", allowance=0.0):
    """Return checks with these margins, whose axes are (seed, time)."""
    margin = xr.DataArray(margin, dims=("seed", "time"))
    verdict = ("seed", np.broadcast_to(verdict, len(margin)))
    parts = {
        "margin": margin,
        "verdict": verdict,
        "allowance": ("time", allowance + 0 * margin[0].data),
    }
    parts |= {"tolerance": 0.0, "covered": True, "uncovered_reason": "", "finished": True}
    parts |= {"basis": "test", "noisy": True, "misclassified": np.nan, "start_mark": 0.0}
    parts |= {"reference": "", "reference_covered": False, **NO_PATH}
    return xr.Dataset(parts, {"time": range(margin.shape[1])})


@given(st.integers(0, 30), st.integers(0, 30), st.sampled_from([0.8, 0.95, 0.99]))
def test_the_probability_has_the_exact_binomial_interval(broken, held, level):
    verdicts = ["violated"] * broken + ["holds"] * held + ["no_data", "not_applicable"]
    found = dc.violations(made_up(np.zeros((len(verdicts), 2)), verdicts), level)
    assert (found.n_runs, found.n_violations, found.n_undecided) == (broken + held, broken, 1)
    expected = [np.nan] * 3
    if broken + held:
        test = stats.binomtest(broken, broken + held)
        expected = [test.statistic, *test.proportion_ci(level)]
    np.testing.assert_allclose([found.probability, found.low, found.high], expected, atol=1e-9)


@settings(max_examples=25)
@given(st.integers(0, 1000), st.integers(2, 40), st.floats(0, 4))
def test_the_test_is_bonferronis_t_test_with_a_guard(seed, count, shift):
    margin = np.random.default_rng(seed).normal(-shift, size=(count, 8))
    allowance = np.array([0, np.nan, *[0.2] * 5, np.nan])
    found = dc.violations(made_up(margin, "violated", allowance))
    statistic = stats.ttest_1samp(margin[:, 2:7], -0.2).statistic
    broken = 2 + np.flatnonzero(statistic < (1 + 4 / count**0.5) * stats.t.ppf(0.01, count - 1))
    plain = stats.ttest_1samp((margin + np.nan_to_num(allowance))[:, 1:], 0, alternative="less")
    acquitted = count >= 5 and plain.pvalue.min() > 0.05 / 7
    expected = "violated" if broken.size else "noise" if acquitted else "not_tested"
    assert (found.conclusion, found.basis) == (expected, "test")
    assert found.beyond_noise == (expected == "violated")
    times = [found.tested_from, found.tested_until, found.violated_from, found.violated_until]
    tested = [np.nan] * 2 if expected == "not_tested" else [2, 6]
    np.testing.assert_array_equal(
        times, [*tested, *(broken[[0, -1]] if broken.size else [np.nan] * 2)]
    )


@pytest.mark.slow
def test_figure_2_breaks_theorem_5_as_printed_and_not_theorem_1(figure2):
    checks = dc.check(figure2, ["theorem1", "theorem5_lower"])
    found = dc.violations(checks).squeeze().compute()
    shallow, deep = found.sel(depth=1, claim="theorem1"), found.sel(depth=4, claim="theorem5_lower")
    assert (shallow.probability > 0.5).all()
    assert (shallow.conclusion == "noise").all()
    assert (shallow.tested_from == 1).all()
    assert (shallow.tested_until == 30_000).all()
    assert deep.conclusion.values.tolist() == ["violated", "noise"]
    assert deep.beyond_noise.values.tolist() == [True, False]
    unrelated = found.sel(depth=4, claim="theorem1", form="printed")
    assert (unrelated.n_runs, unrelated.conclusion) == (0, "not_tested")
    assert np.isnan([unrelated.probability, unrelated.tested_from]).all()


def test_runs_that_wait_for_a_rare_sample_raise_no_alarm():
    start = {"initialization": dc.Polar(0.1, 30), "seed": range(8)}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.01, 1, 200), **start).compute()
    found = concluded(runs, "theorem1")
    assert (found.conclusion, found.basis, found.n_violations) == ("noise", "reference", 8)
    about_sgd = dataclasses.replace(CLAIMS["theorem1"], methods=[dc.SGD])
    assert concluded(runs, about_sgd).conclusion == "not_tested"


@pytest.mark.slow
def test_heavy_tails_raise_no_alarm_against_the_exact_flow():
    law = dc.Radial(stats.lognorm(1.5))
    runs = dc.simulate(dc.Linear(2), dc.SGD(0.01, 1, 200), distribution=law, seed=range(8))
    for side in ("lower", "upper"):
        exact = dc.Claim("exact", lambda run: run.u0 + run.c0 * run.t / np.pi, side=side)
        assert concluded(runs, exact).conclusion == "noise"


@pytest.mark.parametrize("method", [dc.Flow(30), dc.SGD(0.1, 8, 300)], ids=lambda m: m.kind)
def test_starts_with_slack_do_not_cancel_those_that_break_the_bound(method):
    runs = dc.simulate(dc.Linear(4), method, seed=range(64))
    checks = dc.check(runs, "theorem5_upper").compute().squeeze()
    # The printed bound begins at ln|2 sinh u0|, which is under u0 unless 2 sinh|u0| exceeds e^u0.
    u0 = -np.log(np.tan(runs.start_angle.values / 2))
    breaks = np.log(2 * np.abs(np.sinh(u0))) < u0
    assert breaks.sum() == 39
    assert ((checks.noise_free_verdict.sel(form="printed") == "violated") == breaks).all()
    assert dc.violations(checks).beyond_noise.values.tolist() == [True, False]


def test_nor_do_they_when_a_test_decides():
    method, time = dc.SGD(0.01, 256, 20), [0, 10, 20]
    runs = dc.simulate(dc.Linear(2), method, seed=range(16), time=time).compute()
    # False by far from the few starts with u0 > 1, and true by far from most.
    claim = dc.Claim("odd", lambda run: 2 * run.u0 - 1, methods=[dc.SGD])
    found = concluded(runs, claim)
    assert 0 < found.n_violations < 8
    assert found.conclusion == "not_tested"
    assert "starts differ" in found.conclusion_reason.item()
    imported = concluded(runs.assign_coords(source="imported"), dc.Claim("odd", claim.printed))
    assert (imported.conclusion, imported.reference_verdict) == ("not_tested", "violated")


def test_a_claim_about_sgd_itself_is_tested_at_the_floor_too():
    runs = dc.simulate(dc.Linear(), dc.SGD(0.01, 32, 10_000), seed=range(8), **PAPER)
    found = concluded(runs, dc.Claim("steady", lambda r: r.u0 + 0.2 * r.t, methods=[dc.SGD]))
    assert (found.conclusion, found.basis, found.covered) == ("violated", "test", True)
    assert found.violated_until == found.tested_until == 10_000
    assert found.reference_verdict == ""


@pytest.mark.slow
@pytest.mark.parametrize("method", [dc.SGD(0.01, 100, 3000), dc.Flow(30)], ids=lambda m: m.kind)
def test_the_reference_is_judged_between_the_records(method):
    sparse, dense = (
        concluded(dc.simulate(dc.Linear(4), method, time=time, **PAPER), "theorem5_lower")
        for time in (np.arange(4) * method.end // 3, None)
    )
    assert (sparse.conclusion, sparse.reference_verdict) == ("violated", "violated")
    assert sparse.violated_from == dense.violated_from <= method.end / 3000
    assert sparse.violated_until == dense.violated_until < method.end / 3


@pytest.mark.slow
@pytest.mark.parametrize("rate", [50, dc.PowerSchedule(50, -1)], ids=str)
def test_the_flow_is_judged_within_a_long_step(rate):
    flow = concluded(dc.simulate(dc.Linear(4), dc.Flow(100), **PAPER), "theorem5_lower")
    assert flow.violated_until < 50
    found = concluded(dc.simulate(dc.Linear(4), dc.GD(rate, 2), **PAPER), "theorem5_lower")
    assert (found.reference_verdict, found.violated_from, found.violated_until) == (
        "violated",
        1,
        1,
    )


@pytest.mark.slow
def test_a_formula_of_the_steps_number_says_nothing_within_a_step():
    # The flow's u rises by 10/π in each step, so each of these holds at every whole step.
    runs = dc.simulate(dc.Linear(2), dc.GD(10, 9), time=[0, 9], **PAPER)
    rises = {
        "root": lambda run: 3 * np.sqrt(run.time),
        "table": lambda run: np.arange(0, 30, 3)[run.time],
        "root of flow time": lambda run: 3 * np.sqrt(run.t / 10),
    }
    claims = [dc.Claim(name, lambda run, f=f: run.u0 + f(run)) for name, f in rises.items()]
    found = concluded(runs, claims)
    assert found.reference_verdict.values.tolist() == ["holds", "holds", "violated"]
    assert (found.tested_from == 1).all()


@pytest.mark.slow
def test_a_claim_about_gd_is_decided_by_gd_and_one_about_the_flow_is_not():
    runs = dc.simulate(dc.Linear(), dc.GD(100, 5), initialization=dc.Polar(0.5, 5))

    def falls(*methods):
        bound = {"quantity": "loss", "side": "upper", "methods": methods}
        return concluded(runs, dc.Claim("falls", lambda run: run["loss"][:, :1], **bound))

    assert (falls(dc.Flow).conclusion, falls(dc.Flow).reference) == ("noise", "flow")
    both = falls(dc.Flow, dc.GD)
    assert (both.conclusion, both.reference) == ("violated", "gd")


def test_a_claim_that_is_tied_to_the_records_is_judged_at_those():
    runs = dc.simulate(dc.Linear(2), dc.Flow(3), time=range(4), **PAPER)
    # u rises by 1/π from each record to the next.
    table = dc.Claim("table", lambda run: run.u0 + np.array([0, 0.3, 0.6, 0.9]))
    at_least = dc.Claim("least", lambda run: 0.3, quantity="direction_gain")
    at_most = dc.Claim("most", lambda run: 0.3, quantity="direction_gain", side="upper")
    found = concluded(runs, [table, at_least, at_most])
    assert found.conclusion.values.tolist() == ["holds", "holds", "violated"]
    assert (found.tested_from == 1).all()


@pytest.mark.slow
def test_each_distinct_path_is_simulated_once(simulated):
    method = dc.SGD(0.1, [4, 8], 20)
    runs = dc.simulate(dc.Linear([1, 4]), method, seed=range(5), **PAPER).compute()
    flows = dc.simulate(dc.Linear(4), dc.Flow(1), **PAPER).compute()
    simulated.clear()
    found = dc.violations(dc.check(runs, ["theorem1", "theorem2", "theorem5"]))
    assert not simulated
    found.compute()
    # No claim about GD applies at depth 4.
    assert sorted((s.method.kind, s.depth) for s, _ in simulated) == [
        ("flow", 1),
        ("flow", 4),
        ("gd", 1),
    ]
    assert concluded(flows, "theorem5_lower").conclusion == "violated"
    assert len(simulated) == 3


@pytest.mark.slow
def test_diverged_runs_and_paths_are_no_pass():
    rates = {"calm": 0.1, "wild": dc.GeometricSchedule(1, 10)}
    runs = dc.simulate(dc.Linear(), dc.GD(rates, 400), initialization=[-1, 1])
    found = concluded(runs, "proposition2")
    assert found.conclusion.values.tolist() == ["holds", "not_tested"]
    assert found.reference_verdict.values.tolist() == ["holds", "no_data"]
    assert "diverged" in found.conclusion_reason[1].item()


@pytest.mark.slow
def test_a_noise_free_run_is_judged_alone_and_once():
    starts = {"paper": [0.6, -0.8], "random": dc.NormalStart()}
    options = {"initialization": starts, "target": [0, 1], "seed": range(3)}
    runs = dc.simulate(dc.Linear(4), dc.Flow(5), **options)
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        found = dc.violations(dc.check(runs, "theorem5_lower"))
    found = found.squeeze().compute()
    assert found.n_runs.sel(form="printed").values.tolist() == [1, 3]
    assert found.beyond_noise.sel(initialization="paper").values.tolist() == [True, False]
    assert not found.n_violations.sel(form="corrected").any()


@pytest.mark.slow
@pytest.mark.parametrize(("methods", "seeds"), [([dc.Flow], 8), ([dc.SGD], 1)])
def test_no_test_is_claimed_where_none_is_possible(methods, seeds):
    law = dc.Sampler(lambda rng, size, dimension: rng.normal(size=(size, dimension)), "normal")
    options = {"distribution": law, "seed": range(seeds), "time": [0, 25, 50]}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.01, 100, 50), initialization=[0, 1], **options)
    claims = [dc.Claim(str(u), lambda run, u=u: u, methods=methods) for u in (5.0, -5.0)]
    found = concluded(runs, claims)
    assert found.probability.values.tolist() == [1, 0]
    assert found.conclusion.values.tolist() == ["not_tested", "holds"]
    np.testing.assert_equal(found.tested_from.values, [np.nan, 25])
    assert not found.beyond_noise.any()


def test_bad_arguments_are_refused(figure2):
    with pytest.raises(TypeError, match="check"):
        dc.violations(figure2)
    with pytest.raises(ValueError, match="level"):
        dc.violations(made_up(np.zeros((2, 2))), level=5)
    with pytest.raises(ValueError, match="time"):
        dc.violations(made_up(np.zeros((2, 2))).isel(time=1))
