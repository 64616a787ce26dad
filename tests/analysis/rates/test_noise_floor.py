"""The predicted noise floor, against quadrature and against measured runs."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special

import dirconv_xr as dc

START = dc.Polar(np.pi / 3)


@pytest.mark.parametrize("dimension", [2, 100])
def test_the_floor_is_within_a_fifth_of_the_measured_mean(dimension):
    options = {"distribution": dc.Gaussian(), "dimension": dimension, "initialization": START}
    runs = dc.simulate(dc.Linear([1, 2]), dc.SGD(0.01, 32, 10_000), seed=range(64), **options)
    runs = runs.sel(time=slice(5000, None)).compute()
    floor = np.exp(dc.noise_floor(runs).log_gap).mean(["seed", "time"], skipna=False)
    np.testing.assert_allclose(np.exp(runs.log_gap).mean(["seed", "time"]), floor, rtol=0.2)


def test_the_floor_is_the_predicted_mean_gap_once_the_runs_have_arrived():
    method = dc.SGD([0.05, dc.PowerSchedule(0.5, -0.3)], 256, 3000)
    options = {"distribution": dc.Gaussian(), "dimension": 5, "initialization": START}
    runs = dc.simulate(dc.Linear(2), method, time=range(10, 3001, 10), **options)
    gaps = np.exp(dc.predict(runs, (np.arange(200) + 0.5) / 200).log_gap)
    ratio = np.exp(dc.noise_floor(runs).log_gap) / gaps.mean("quantile", skipna=False)
    np.testing.assert_allclose(ratio.sel(time=3000), 1, atol=0.1)
    assert (ratio.sel(time=10, learning_rate="0.05") < 0.01).all()


def test_the_floor_is_its_formula_under_a_constant_rate():
    method = dc.SGD(0.002, 16, 100)
    runs = dc.simulate(dc.Linear(3), method, initialization=dc.Polar(0.1, 2), time=[100]).compute()
    r = runs.norm.item()

    def squared(angle):
        return (np.sin(angle) * special.expit(-r * np.cos(angle))) ** 2

    variance = integrate.quad(squared, 0, np.pi / 2)[0] / (np.pi / 2)
    floor = np.pi * 0.002 * r ** (1 / 3) * variance / (4 * 16)
    assert dc.noise_floor(runs).log_gap.item() == pytest.approx(np.log(floor))


@pytest.mark.parametrize("time", [None, [2000]], ids=["dense", "last"])
def test_a_falling_rate_freezes_the_noise_in(time):
    rates = [
        dc.PiecewiseSchedule({0: 0.1, 1000: 0.01, 1500: 0.001}),
        dc.GeometricSchedule(0.3, 0.997),
    ]
    options = {"initialization": [0.6, -0.8], "target": [0, 1], "seed": range(400), "time": time}
    runs = dc.simulate(dc.Linear(), dc.SGD(rates, 16, 2000), **options)[
        ["log_gap", "norm"]
    ].compute()
    floor = np.exp(dc.noise_floor(runs).log_gap).sel(time=2000).mean("seed", skipna=False)
    assert floor[0] == pytest.approx(1.35e-5, rel=0.15 if time is None else 0.2)
    np.testing.assert_allclose(floor, np.exp(runs.log_gap).sel(time=2000).mean("seed"), rtol=0.25)


@pytest.mark.parametrize(("rate", "batch_size", "dimension"), [(0.9, 256, 2), (0.1, 8, 100)])
def test_no_floor_is_predicted_for_large_steps_or_angles(rate, batch_size, dimension):
    options = {"distribution": dc.Gaussian(), "dimension": dimension, "initialization": START}
    runs = dc.simulate(dc.Linear(2), dc.SGD(rate, batch_size, 500), time=[500], **options)
    floor = dc.noise_floor(runs).compute()
    assert floor.log_gap.isnull().all()
    assert "too large" in floor.reason.item()


def test_exact_gradients_have_no_floor():
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 5), initialization=START)
    assert (dc.noise_floor(runs).log_gap == -np.inf).all()


def test_an_imported_table_needs_its_setting_and_norm():
    frame = pd.DataFrame({"step": [0, 1], "gap": [0.5, 0.1]})
    with pytest.raises(ValueError, match="method"):
        dc.noise_floor(dc.from_table(frame))
    stated = {"model": dc.Linear(), "method": dc.SGD(0.1, 8, 1), "distribution": dc.Sphere()}
    assert dc.noise_floor(dc.from_table(frame, **stated)).log_gap.isnull().all()
    assert dc.noise_floor(dc.from_table(frame.assign(norm=1.0), **stated)).log_gap.notnull().all()
