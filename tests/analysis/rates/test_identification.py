"""A law is named only where the data rule out the others."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

import dirconv_xr as dc
from dirconv_xr.analysis.rates import candidates
from dirconv_xr.analysis.rates.bins import binned

T = np.geomspace(2, 1e5, 300)


def fit(loss, time=T, **options):
    """Fit logged losses, pooled if there are several."""
    frames = [
        pd.DataFrame({"time": time, "loss": values, "seed": seed})
        for seed, values in enumerate(np.atleast_2d(loss))
    ]
    runs = dc.gap_of(dc.from_table(pd.concat(frames)), "loss")
    return dc.fit_rate(runs, dim="seed", **options)


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1, 1000, 0.01])
@pytest.mark.parametrize(
    ("loss", "law", "exponent", "floor"),
    [
        (T**-0.5, "power", 0.5, 0),
        ((T + 3000) ** -0.5, "power", 0.5, 0),
        (1.69 + 10 * T**-0.1, "power", 0.1, 1.69),
        (np.log(T) ** -2, "logarithmic", 2, 0),
        (np.exp(-0.1 * T**0.5), "stretched", 0.5, 0),
        (np.exp(-T / 1000) + 1e-6, "stretched", 1, 1e-6),
    ],
)
def test_a_law_is_found_in_any_unit_of_time(loss, law, exponent, floor, unit):
    found = fit(loss, unit * T)
    assert (found.law.item(), found.fit_status.item()) == (law, "identified")
    assert [found.exponent, found.floor] == pytest.approx([exponent, floor], rel=0.01)
    assert found.low < exponent < found.high
    assert found.window_start / unit == pytest.approx(fit(loss).window_start.item())


@pytest.mark.parametrize(
    ("law", "shape"),
    [
        ("stretched", lambda t, rate, exponent: rate * t**exponent),
        ("power", lambda t, rate, exponent: exponent * np.log(t)),
        ("logarithmic", lambda t, rate, exponent: exponent * np.log(np.log(rate * t))),
    ],
)
def test_the_parameters_give_the_curve_back(law, shape):
    power = 0.4 if law == "stretched" else 2.0
    found = fit(np.exp(0.3 - shape(T, 3.0, power)))
    assert found.law == law
    again = found.intercept.item() - shape(T, found.rate.item(), found.exponent.item())
    np.testing.assert_allclose(again, 0.3 - shape(T, 3.0, power), rtol=1e-3, atol=1e-3)


def test_noisy_seeds_show_a_power_law_and_its_floor():
    noise = 1 + 0.003 * np.random.default_rng(0).standard_normal((8, T.size))
    found = fit((1 + 3 * T**-0.5) * noise)
    assert found.law == "power"
    assert found.low < 0.5 < found.high < 0.6
    assert found.floor == pytest.approx(1, abs=0.002)


@pytest.mark.slow
@settings(max_examples=20)
@given(st.floats(0.1, 2), st.floats(0.001, 0.3), st.integers(0, 1000))
def test_a_noisy_power_law_gets_no_other_name(exponent, noise, seed):
    wobble = noise * np.random.default_rng(seed).standard_normal(T.size)
    assert fit(T**-exponent * np.exp(wobble)).law.item() in ("power", "")


def test_the_window_lies_past_a_crossover():
    found = fit(np.exp(-T / 30) + 0.01 / T)
    assert found.law == "power"
    assert found.window_start > 500


def test_the_margin_of_a_long_flow_is_logarithmic():
    options = {"distribution": dc.FiniteSample(dc.Gaussian(), 10), "dimension": 3, "seed": 27}
    runs = dc.simulate(dc.Linear(), dc.Flow(1e100), **options)
    found = dc.fit_rate(dc.gap_of(runs, "max_margin_angle")).compute()
    assert found.law == "logarithmic"
    assert found.low < 1 < found.high


def test_a_candidate_is_the_least_squares_fit_of_scipy():
    time = np.geomspace(1, 1000, 24)
    y = np.log((time + 3) ** -0.7 + 0.02) + 0.01 * np.random.default_rng(1).standard_normal(24)
    ours = candidates.fit_candidates(binned(np.log(time), y[None], 0, 23, 24).filled())

    def law(t, scale, exponent, shift, floor):
        return np.log(scale * (t + shift) ** -exponent + floor)

    theirs, covariance = optimize.curve_fit(law, time, y, (1, 0.7, 3, 0.02), absolute_sigma=True)
    shifted = np.flatnonzero((candidates.LAW == 1) & candidates.HAS_FLOOR)[0]
    assert ours.exponents[shifted] == pytest.approx(theirs[1], rel=1e-3)
    assert np.linalg.norm(ours.influence(shifted)) == pytest.approx(
        covariance[1, 1] ** 0.5, rel=0.01
    )


@pytest.mark.parametrize(
    ("loss", "law"),
    [
        ((T + 3000) ** -0.5, "stretched"),
        (1.69 + 10 * T**-0.1, "logarithmic"),
    ],
)
def test_a_wrong_law_that_fits_its_window_is_not_identified(loss, law):
    found = fit(loss, law=law)
    assert np.isfinite(found.exponent)
    assert found.fit_status == "rejected"
    assert "another law" in found.fit_reason.item()


def test_no_law_is_named_with_an_exponent_at_the_end_of_its_range():
    time = np.geomspace(1, 1600, 200)
    noise = np.random.default_rng(0).lognormal(0, 0.003, (8, time.size))
    assert fit(np.log(time + 2) ** 2 / time * noise, time).law != "stretched"
