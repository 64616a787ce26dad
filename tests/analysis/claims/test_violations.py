"""Violation probabilities, and the test of whether noise explains a violation."""

import runpy

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.io.shipped import shipped

STUDY = runpy.run_path(str(shipped()["coverage"]))
HARDER = {
    "near the opposite": (dc.Linear(), dc.SGD(0.02, 32, 500), {"initialization": dc.Polar(3.13)}),
    "large norm": (
        dc.Linear(4),
        dc.SGD(0.05, 8, 100),
        {"initialization": dc.Polar(2.0, 20), "distribution": dc.Gaussian(), "dimension": 30},
    ),
    "rate cut at the floor": (
        dc.Linear(2),
        dc.SGD(dc.PiecewiseSchedule({0: 0.05, 400: 1e-8}), 8, 500),
        {"initialization": dc.Polar(1.0)},
    ),
}
SETTINGS = STUDY["SETTINGS"] | HARDER


def made_up(margin, verdict="holds", allowance=0.0):
    """Return checks with these margins, whose axes are (seed, time)."""
    margin = xr.DataArray(margin, dims=("seed", "time"))
    verdict = ("seed", np.broadcast_to(verdict, len(margin)))
    parts = {
        "margin": margin,
        "verdict": verdict,
        "allowance": ("time", allowance + 0 * margin[0].data),
    }
    return xr.Dataset(parts | {"tolerance": 0.0, "covered": True}, {"time": range(margin.shape[1])})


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


@given(st.integers(0, 1000), st.integers(2, 12), st.floats(0, 1.5))
def test_beyond_noise_is_bonferronis_one_sided_t_test(seed, count, shift):
    margin = np.random.default_rng(seed).normal(-shift, size=(count, 8))
    found = dc.violations(made_up(margin, allowance=np.array([0, np.nan, *[0.2] * 5, np.nan])))
    least = stats.ttest_1samp(margin[:, 2:7], -0.2, alternative="less").pvalue.min()
    assert found.beyond_noise == (least < 0.05 / 5)
    assert (found.tested_from, found.tested_until) == (2, 6)


def test_figure_2_breaks_theorem_5_as_printed_and_not_theorem_1(figure2):
    checks = dc.check(figure2, ["theorem1", "theorem5_lower"])
    found = dc.violations(checks).squeeze().compute()
    shallow, deep = found.sel(depth=1, claim="theorem1"), found.sel(depth=4, claim="theorem5_lower")
    assert (shallow.probability > 0.5).all()
    assert not shallow.beyond_noise.any()
    assert (shallow.tested_until == 30_000).all()
    assert deep.beyond_noise.values.tolist() == [True, False]
    assert ((deep.tested_until > 25_000) & (deep.tested_until < 28_000)).all()
    unrelated = found.sel(depth=4, claim="theorem1", form="printed")
    assert (unrelated.n_runs, unrelated.beyond_noise) == (0, False)
    assert np.isnan([unrelated.probability, unrelated.tested_from]).all()


@pytest.mark.parametrize("name", SETTINGS)
def test_false_alarms_are_rare_and_true_ones_are_raised(name):
    model, method, arguments = SETTINGS[name]
    runs = STUDY["simulate"](model, method, arguments, 160 if "random" in name else 320).compute()
    checks = STUDY["against_the_flow"](runs, model)
    for seeds in (8, 80):
        experiments = STUDY["in_experiments"](checks, seeds)
        found = dc.violations(experiments)
        assert found.tested_until.notnull().all()
        assert (found.beyond_noise.mean("experiment") <= 0.05).all()
        too_strong = experiments.assign(margin=experiments.margin - (2 if name in HARDER else 0.25))
        assert dc.violations(too_strong).beyond_noise.mean() > 0.9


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


@pytest.mark.parametrize(
    "options", [{"seed": 0}, {"seed": range(4), "distribution": dc.Anisotropic([[1, 0], [0, 9]])}]
)
def test_no_test_is_claimed_where_none_is_possible(options):
    runs = dc.simulate(dc.Linear(), dc.SGD(0.01, 100, 50), initialization=[0, 1], **options)
    found = dc.violations(dc.check(runs, dc.Claim("false", lambda run: 5.0))).compute()
    assert (found.probability == 1).all()
    assert found.tested_from.isnull().all()
    assert not found.beyond_noise.any()


def test_bad_arguments_are_refused(figure2):
    with pytest.raises(TypeError, match="check"):
        dc.violations(figure2)
    with pytest.raises(ValueError, match="level"):
        dc.violations(made_up(np.zeros((2, 2))), level=5)
    with pytest.raises(ValueError, match="time"):
        dc.violations(made_up(np.zeros((2, 2))).isel(time=1))
