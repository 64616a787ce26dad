from math import pi

import numpy as np
import pytest

import dirconv_xr as dc


def slope(constant, side="lower"):
    return dc.Claim("slope", lambda run: run.u0 + constant * run.t, side=side)


def test_the_slope_at_depth_2_is_c0_over_pi_for_the_worst_law_on_either_side():
    options = {"distribution": {"small": dc.Sphere(1), "large": dc.Sphere(2)}, "max_starts": 32}
    lower = dc.sharpen(slope, (0, 1), dc.Linear(2), dc.Flow(10), **options)
    assert lower.refuted - 1e-4 <= lower.constant <= 1 / pi < lower.refuted
    assert lower.distribution == "small"
    upper = dc.sharpen(lambda c: slope(c, "upper"), (0, 1), dc.Linear(2), dc.Flow(10), **options)
    assert upper.refuted < 2 / pi <= upper.constant <= upper.refuted + 1e-4
    assert upper.distribution == "large"


@pytest.mark.slow
def test_the_worst_start_is_sought_and_refutes_the_constant_when_run_again():
    # At depth 2 the bound holds for c ≤ (1 + (θ0 - 1)² + ln²r0)/π, least at θ0 = r0 = 1.
    def make(constant):
        def bound(run):
            excess = (run["start_angle"] - 1) ** 2 + np.log(run.r0) ** 2
            return run.u0 + constant * run.t / (1 + excess)

        return dc.Claim("narrow", bound)

    options = {"max_starts": 320, "precision": 1e-3, "angle": (0.1, 3)}
    result = dc.sharpen(make, (0, 1), dc.Linear(2), dc.Flow(1), **options)
    assert result.constant == pytest.approx(1 / pi, abs=2e-3)
    assert [result.start_angle, result.start_norm] == pytest.approx([1, 1], abs=0.1)
    start = dc.Polar(result.start_angle.item(), result.start_norm.item())
    runs = dc.simulate(dc.Linear(2), dc.Flow(1), initialization=start).compute()
    for constant, verdict in ((result.refuted, "violated"), (result.constant, "holds")):
        assert (dc.check(runs, make(constant.item())).verdict == verdict).all()
    assert "not a proof" in result.conclusion.item()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"bounds": (0.5, 1)}, ValueError, "fails at both ends"),
        ({"bounds": (0, 0.2)}, ValueError, "no counterexample at either end"),
        ({"bounds": (1, 1)}, ValueError, "low < high"),
        ({"bounds": 1}, TypeError, "bounds must be a range"),
        ({"make_claim": slope(1)}, TypeError, "make_claim must be a function"),
        ({"make_claim": abs}, TypeError, "a Claim"),
        ({"precision": 0}, ValueError, "precision"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    good = {"make_claim": slope, "bounds": (0, 1), "model": dc.Linear(2), "method": dc.Flow(1)}
    with pytest.raises(error, match=message):
        dc.sharpen(**good | arguments, max_starts=32)


def test_a_search_that_judges_no_start_blames_the_hypothesis_and_not_the_bounds():
    def deep_only(constant):
        return dc.Claim("deep", lambda run: constant, hypotheses={"depth 9": lambda run: False})

    with pytest.raises(ValueError, match=r"judged on none of 32 starts.*it needs depth 9"):
        dc.sharpen(deep_only, (0, 1), dc.Linear(2), dc.Flow(1), max_starts=32)
