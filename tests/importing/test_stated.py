"""A stated optimizer, teacher, loss or MLP decides the loss, the coverage and the floor."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import dirconv_xr as dc

PATH, TARGET = np.array([[-0.9, 0.1], [0.1, 0.7], [0.7, 1.1], [1.3, 1.8]]), np.array([0.6, 0.8])
PAPER = {"model": dc.Linear(), "method": dc.SGD(0.01, 64, 3), "distribution": dc.Sphere()}
# The midpoint rule on the unit circle, with the target's boundary between two nodes.
TURNS = np.arctan2(0.8, 0.6) + (np.arange(40_000) + 0.5) * 2 * np.pi / 40_000
CIRCLE = np.column_stack([np.cos(TURNS), np.sin(TURNS)])
CLEAN = (CIRCLE @ TARGET > 0).astype(float)


def logistic(margin):
    return np.logaddexp(0, -margin)


def population_loss(positive, loss):
    output = PATH @ CIRCLE.T
    return (positive * loss(output) + (1 - positive) * loss(-output)).mean(axis=1)


def from_table(**stated):
    norm = np.linalg.norm(PATH, axis=1)
    columns = {"step": range(4), "cosine": PATH @ TARGET / norm, "norm": norm}
    return dc.from_table(pd.DataFrame(columns), **stated)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*stray")
@pytest.mark.parametrize(
    ("stated", "word", "positive", "loss"),
    [
        ({"method": dc.SGD(0.01, 64, 3, optimizer=dc.Adam())}, "adam", CLEAN, logistic),
        ({"method": dc.SGD(0.01, 64, 3, optimizer=dc.Momentum())}, "momentum", CLEAN, logistic),
        ({"teacher": dc.SignTeacher(flip=0.1)}, "teacher", 0.1 + 0.8 * CLEAN, logistic),
        ({"teacher": dc.LogisticTeacher(3)}, "teacher", expit(3 * CIRCLE @ TARGET), logistic),
        ({"loss_function": "hinge"}, "hinge", CLEAN, lambda z: np.maximum(0, 1 - z)),
        ({"model": dc.MLP(2, 8, "identity")}, "mlp", CLEAN, logistic),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_departure_has_its_own_loss_and_neither_coverage_nor_floor(stated, word, positive, loss):
    runs = dc.from_weights(PATH, TARGET, **PAPER | stated)
    assert_allclose(runs.loss, population_loss(positive, loss), rtol=1e-6)
    for each in (runs, from_table(**PAPER | stated)):
        checks, floor = dc.check(each, "theorem1").compute(), dc.noise_floor(each)
        assert not checks.covered.any()
        assert word in checks.uncovered_reason.values.flat[0].lower()
        assert floor.log_gap.isnull().all()
        assert word in floor.reason.item().lower()


def test_the_papers_own_parts_change_nothing():
    named = {"teacher": dc.SignTeacher(), "loss_function": "logistic"}
    plain, runs = (dc.from_weights(PATH, TARGET, **PAPER | more) for more in ({}, named))
    assert_allclose(runs.loss, population_loss(CLEAN, logistic), rtol=1e-6)
    assert np.isfinite(dc.noise_floor(runs).log_gap[-1])
    assert_allclose(dc.noise_floor(runs).log_gap, dc.noise_floor(plain).log_gap)


def test_the_product_of_a_nonlinear_mlp_does_not_tell_its_loss():
    runs = dc.from_weights(PATH, TARGET, **PAPER | {"model": dc.MLP(2, 8)})
    assert not {"loss", "error", "imbalance", "initialization_spec"} & set(runs.variables)
    linear = dc.from_weights(PATH, TARGET, **PAPER | {"model": dc.MLP(2, 8, "identity")})
    assert_allclose(linear.error, ((PATH @ CIRCLE.T > 0) != CLEAN).mean(axis=1), atol=1e-4)


def test_a_stated_optimizer_is_kept_by_the_noise_free_run():
    method = dc.GD(0.1, 20, optimizer=dc.Adam())
    exact = dc.simulate(dc.Linear(), method, initialization=PATH[0], target=TARGET, time=range(21))
    runs = dc.from_weights(exact.weight.compute(), TARGET, **PAPER | {"method": method})
    assert_allclose(dc.population(runs, "gd").angle, exact.angle, atol=1e-10)
    with pytest.raises(ValueError, match="flow"):
        dc.population(runs)


def test_a_column_of_optimizers_can_be_given_their_meanings():
    frame = pd.DataFrame({"optimizer": ["sgd", "adam"] * 2, "step": [0, 0, 1, 1], "norm": 1.0})
    method = dc.SGD(0.01, 64, 1, optimizer={"adam": dc.Adam(), "sgd": dc.Plain()})
    runs = dc.from_table(frame.assign(angle=[1, 1, 0.1, 0.2]), **PAPER | {"method": method})
    assert_allclose(runs.angle.sel(optimizer="sgd"), [1, 0.1])
    floor = dc.noise_floor(runs).log_gap.sel(time=1)
    assert floor.notnull().to_series().to_dict() == {"adam": False, "sgd": True}
