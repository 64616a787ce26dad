"""The predicted late laws, against quadrature and against measured runs."""

import dask
import numpy as np
import pytest
from scipy import stats

import dirconv_xr as dc

START = dc.Polar(np.pi / 3)


@pytest.mark.parametrize(
    ("law", "dimension", "c0", "density"),
    [
        (dc.Sphere(2), 2, 2, 1 / (2 * np.pi)),
        (dc.Sphere(), 3, np.pi / 4, 1 / 2),
        (dc.Ball(), 2, 2 / 3, 2 / np.pi),
        (dc.Gaussian(), 50, np.sqrt(np.pi / 2), stats.norm.pdf(0)),
        (dc.StudentT(5), 4, np.pi * stats.t(5).expect(lb=0), stats.t(5).pdf(0)),
        (dc.Radial(stats.uniform(1, 1)), 2, 1.5, np.log(2) / np.pi),
    ],
    ids=str,
)
def test_the_asymptote_is_the_closed_form_and_the_flows(law, dimension, c0, density):
    options = {"distribution": law, "dimension": dimension, "initialization": START}
    runs = dc.simulate(dc.Linear([1, 2, 5]), dc.Flow(1e8), time=[1e8], **options)
    found, depth = dc.asymptote(runs), runs.depth
    exponent, growth = 2 * depth / (depth + 2), (depth + 2) * density * np.pi**2 / 6
    rate = 2 * c0 / np.pi * growth ** ((depth - 2) / (depth + 2)) / exponent
    np.testing.assert_allclose(found.exponent, exponent)
    np.testing.assert_allclose(found.rate, rate, rtol=1e-6)
    np.testing.assert_allclose(-runs.log_gap[:, 0], found.rate * 1e8**found.exponent, rtol=2e-3)


@pytest.mark.parametrize("radius", [stats.expon(), stats.uniform()], ids=["expon", "uniform"])
@pytest.mark.parametrize("dimension", [2, 5])
def test_an_infinite_density_has_no_prediction_but_at_depth_2(radius, dimension):
    options = {"distribution": dc.Radial(radius), "dimension": dimension, "initialization": START}
    found = dc.asymptote(dc.simulate(dc.Linear([1, 2, 4]), dc.Flow(1), **options))
    np.testing.assert_array_equal(found.exponent, [np.nan, 1, np.nan])
    assert found.rate.isnull().values.tolist() == [True, False, True]


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (dc.TwoNeuron(), dc.Sphere()),
        (dc.Linear(2), dc.Anisotropic([[1, 0], [0, 9]])),
        (dc.Linear(), dc.FiniteSample(dc.Sphere(), 10)),
    ],
    ids=str,
)
def test_nothing_is_predicted_outside_the_theory(model, law):
    runs = dc.simulate(model, dc.SGD(0.1, 4, 3), distribution=law)
    for found, name in ((dc.asymptote(runs), "rate"), (dc.noise_floor(runs), "log_gap")):
        assert found[name].isnull().all()
        assert ("TwoNeuron" if model.neurons == 2 else "spherical") in found.reason.values.flat[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": dc.GD(0.1, 3, optimizer=dc.Adam())}, "optimizer adam"),
        ({"loss_function": "hinge"}, "loss function hinge"),
        ({"teacher": dc.SignTeacher(0.5)}, "pure noise"),
        ({"model": dc.MLP(2, 3, "identity")}, "MLP"),
    ],
)
def test_other_set_ups_are_not_taken_for_the_papers(options, cause):
    found = dc.asymptote(dc.simulate(**{"model": dc.Linear(), "method": dc.GD(0.1, 3)} | options))
    assert found.exponent.isnull().all()
    assert cause in found.reason.item()


@pytest.mark.parametrize(
    ("teacher", "norm", "rate"),
    [(dc.SignTeacher(0.1), 3.054361, 0.166744), (dc.LogisticTeacher(3), 3, 0.168479)],
    ids=str,
)
def test_a_noisy_teacher_stops_the_norm(teacher, norm, rate):
    runs = dc.simulate(dc.Linear([1, 2, 3]), dc.Flow(3000), teacher=teacher, initialization=START)
    runs, predicted = runs.compute(), dc.asymptote(runs)
    assert predicted.rate[0] == pytest.approx(rate, abs=1e-6)
    assert (predicted.exponent == 1).all()
    np.testing.assert_allclose(runs.norm.isel(time=-1), norm, rtol=1e-6)
    fits = dc.fit_rate(runs, exponent=1)
    np.testing.assert_allclose(fits.rate, predicted.rate, rtol=0.01)
    unnamed = dc.fit_rate(runs)
    assert (unnamed.law == "stretched").all()
    np.testing.assert_allclose(unnamed.exponent, 1, atol=0.02)


def test_weight_decay_gives_the_rate_that_the_flow_has():
    method = dc.Flow(5000, weight_decay=[0.01, 0.1])
    runs = dc.simulate(dc.Linear([1, 2, 4]), method, initialization=dc.Polar(1.0, [1, 30]))
    found = dc.asymptote(runs)
    assert (found.exponent == 1).all()
    assert found.rate.values[0, 0] == pytest.approx(0.160759, abs=1e-6)
    np.testing.assert_allclose(dc.fit_rate(runs, exponent=1).rate, found.rate, rtol=1e-4)


def test_a_decay_that_collapses_every_run_has_no_prediction():
    runs = dc.simulate(dc.Linear(4), dc.Flow(100, weight_decay=1), initialization=START)
    assert runs.norm.values[-1] < 1e-20
    assert dc.asymptote(runs).rate.isnull()


def test_the_asymptote_simulates_nothing():
    runs = dc.simulate(dc.Linear([1, 3]), dc.SGD(0.1, 4, 10), seed=range(3))
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("something was computed")):
        assert dc.asymptote(runs).rate.values.shape == (2, 3)
