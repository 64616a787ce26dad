from math import pi

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import dirconv_xr as dc

FALSE_AS_PRINTED = [
    ("theorem5_lower", dc.Linear(4), dc.Flow(10)),
    ("theorem5_upper", dc.Linear(4), dc.Flow(1)),
    ("theorem6", dc.TwoNeuron(), dc.Flow(10)),
    ("theorem9", dc.TwoNeuron(), dc.GD(0.1, 100)),
]
each_false_claim = pytest.mark.parametrize(
    ("claim", "model", "method"), FALSE_AS_PRINTED, ids=[case[0] for case in FALSE_AS_PRINTED]
)


@pytest.mark.slow
@each_false_claim
def test_a_counterexample_is_found_and_can_be_run_again(claim, model, method):
    result = dc.falsify(claim, model, method, max_starts=64)
    assert result.found
    assert result.covered
    assert result.at_time > 0
    polars = map(dc.Polar, result.start_angle.values.flat, result.start_norm.values.flat)
    start = dc.Pair(*polars) if "neuron" in result.dims else next(polars)
    assert repr(start) in result.conclusion.item()
    runs = dc.simulate(model, method, initialization=start, time=[result.at_time.item()])
    checks = dc.check(runs.compute(), claim).sel(form="printed")
    assert checks.verdict == "violated"
    assert checks.margin.item() == pytest.approx(result.margin.item())


@pytest.mark.slow
@each_false_claim
def test_none_is_found_to_the_corrected_form_and_no_proof_is_claimed(claim, model, method):
    result = dc.falsify(claim, model, method, form="corrected", max_starts=128)
    assert not result.found
    assert result.n_starts == 128
    assert result.n_judged > 32
    for words in ("128 starts", "norms from 0.1 to 20", "not a proof"):
        assert words in result.conclusion.item()


@pytest.mark.slow
def test_the_search_homes_in_on_a_narrow_failure():
    # Exact at depth 2, but for a flaw in 1/50,000 of the region searched.
    def bound(run):
        distance = np.hypot(run["start_angle"] - 1, np.log(run.r0))
        return run.u0 + run.t / pi + 0.01 - distance

    result = dc.falsify(
        dc.Claim("mine", bound), dc.Linear(2), dc.Flow(1), angle=(0, pi), max_starts=480
    )
    assert result.found
    assert [result.start_angle, result.start_norm] == pytest.approx([1, 1], abs=0.01)


def test_the_search_is_seeded_and_keeps_to_the_ranges():
    def search(seed):
        ranges = {"angle": (1, 2), "norm": (2, 3)}
        method = dc.SGD(0.1, 4, 20)
        return dc.falsify("theorem1", dc.Linear(), method, seed=seed, max_starts=32, **ranges)

    first = search(1)
    xr.testing.assert_identical(first, search(1))
    assert first.start_angle != search(2).start_angle
    assert 1 <= first.start_angle <= 2 <= first.start_norm <= 3
    assert not first.covered
    assert "promises nothing" in first.conclusion.item()


@pytest.mark.parametrize(
    ("claim", "method"), [("theorem1", dc.Flow(10)), ("corollary1", dc.GD(0.5, 100))]
)
def test_anchors_are_left_out(claim, method):
    result = dc.falsify(claim, dc.Linear(), method, angle=(1, 3), norm=(0.5, 1), max_starts=96)
    assert result.margin > 1e-5


def test_early_failures_are_found_however_long_the_run():
    assert dc.falsify("theorem5_upper", dc.Linear(4), dc.Flow(1000), max_starts=32).found


def test_a_sweep_is_searched_and_the_setting_named():
    # Exactly (c0/π) t at depth 2; at depth 3 a norm over 1 gives more. c0 is the radius.
    claim = dc.Claim("quarter", lambda run: run.u0 + run.t / 4, methods=[dc.GD])
    laws = {"wide": dc.Sphere(2), "narrow": dc.Sphere(0.7)}
    ranges = {"angle": (0.5, 1), "norm": (3, 4), "max_starts": 32}
    method = dc.GD([0.01, 0.02], 50)
    result = dc.falsify(claim, dc.Linear([3, 2]), method, distribution=laws, **ranges)
    assert (result.found, result.n_refuted, result.n_settings, result.n_starts) == (True, 2, 8, 256)
    assert (result.depth, result.distribution, result.learning_rate) == (2, "narrow", 0.02)
    assert result.margin == pytest.approx(0.7 / pi - 1 / 4, rel=0.05)
    for words in ("depth 2", "distribution narrow", "learning_rate 0.02", "2 of 8 settings"):
        assert words in result.conclusion.item()


def test_a_counterexample_that_refutes_is_preferred_to_a_larger_one_that_does_not():
    method = dc.Flow(10, weight_decay=[0.5, 0])
    result = dc.falsify("theorem5_lower", dc.Linear(4), method, max_starts=32)
    assert (result.weight_decay, result.covered, result.n_refuted) == (0, True, 2)


@pytest.mark.parametrize(
    ("claim", "reason"),
    [("theorem1", "it needs depth 1"), (dc.Claim("mute", lambda run: np.nan), "its bound is NaN")],
)
def test_a_search_that_judges_no_start_is_an_error(claim, reason):
    with pytest.raises(ValueError, match=f"judged on none of 64 starts.*{reason}"):
        dc.falsify(claim, dc.Linear(2), dc.Flow(1), max_starts=64)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"claim": "theorem5"}, ValueError, "theorem5_lower or theorem5_upper"),
        ({"claim": "theorem6"}, ValueError, "model must be TwoNeuron"),
        ({"model": "linear"}, TypeError, "model"),
        ({"claim": dc.Claim("mine", lambda run: run.rate)}, ValueError, "attribute of a run"),
        ({"model": dc.MLP(2, 2, "identity")}, ValueError, "do not fix the layers"),
        ({"method": dc.GD(stats.uniform(0.1), 5)}, ValueError, "a sequence of values instead"),
        ({"form": "fixed"}, ValueError, "form"),
        ({"angle": 1}, TypeError, "angle must be a range"),
        ({"angle": (2, 1)}, ValueError, "low ≤ high"),
        ({"norm": (0, 1)}, ValueError, "norm"),
        ({"max_starts": 0}, ValueError, "max_starts"),
        ({"seed": -1}, ValueError, "seed"),
    ],
)
def test_bad_arguments_are_refused(arguments, error, message):
    good = {"claim": "theorem1", "model": dc.Linear(), "method": dc.Flow(1)}
    with pytest.raises(error, match=message):
        dc.falsify(**good | arguments)
