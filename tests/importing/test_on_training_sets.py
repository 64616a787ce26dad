"""Your own weights, measured on your own training set."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.special import logsumexp
from separable import X3, Y3, X, Y

import dirconv_xr as dc

DATA = dc.TrainingSet(X, Y)
WEIGHTS = np.array([[0.1, 0.2, 0.3], [1.0, 2.0, -1.0], [300.0, 800.0, -300.0]])


def test_the_variables_follow_their_definitions():
    runs, margins = dc.from_weights(WEIGHTS, distribution=DATA), WEIGHTS @ (X * Y[:, None]).T
    np.testing.assert_allclose(runs.loss, np.logaddexp(0, -margins).mean(axis=1))
    assert runs.log_train_loss[-1] == pytest.approx(logsumexp(-margins[-1]) - np.log(6))
    np.testing.assert_allclose(runs.train_error, (margins <= 0).mean(axis=1))
    expected = 1 - margins.min(axis=1) / np.abs(WEIGHTS).max(axis=1) / 1.6346153846153846
    np.testing.assert_allclose(runs.margin_gap.sel(margin_norm="linf"), expected)
    best = [0.3500452050373211, 0.8751130125933031, -0.3341340593538065]
    np.testing.assert_allclose(np.cos(runs.angle), WEIGHTS @ best / np.linalg.norm(WEIGHTS, axis=1))


@pytest.mark.parametrize("data", [DATA, dc.TrainingSet(X3, Y3), dc.TrainingSet(X3[:, :2], Y3)])
def test_simulated_weights_give_the_simulated_variables(data):
    stated = {"model": dc.Linear(), "method": dc.GD(0.5, 8), "distribution": data}
    runs = dc.simulate(**stated, seed=[0, 1], record="weight").compute()
    own = dc.from_weights(runs.weight, **stated)
    for name in ("angle", "loss", "normalized_margin", "margin_gap", "alignment"):
        xr.testing.assert_allclose(own[name].variable, runs[name].variable)
    assert own.margin_reason.values.tolist() == runs.margin_reason.values.tolist()
    one = dc.from_weights(runs.weight.values[0], distribution=data)
    np.testing.assert_allclose(one.margin_gap, runs.margin_gap[0])


def test_a_diagonal_networks_predictor_has_a_margin_but_no_parameters():
    runs = dc.from_weights(WEIGHTS, model=dc.Diagonal(), distribution=DATA)
    np.testing.assert_allclose(
        runs.margin_gap, dc.from_weights(WEIGHTS, distribution=DATA).margin_gap
    )
    assert "alignment" not in runs


def test_a_table_keeps_the_set_that_it_states():
    table = pd.DataFrame({"step": [0, 1, 2], "angle": [1, 0.5, 0.2]})
    runs = dc.from_table(table, distribution=DATA, dimension=3)
    np.testing.assert_array_equal(runs[f"training_inputs_{DATA.digest[:8]}"], X)


def test_stated_runs_repeat():
    stated = {"model": dc.Linear(), "method": dc.GD(0.5, 2), "distribution": DATA}
    exact = dc.population(dc.from_weights(WEIGHTS, **stated), "gd")
    np.testing.assert_allclose(exact.loss, dc.simulate(**stated, initialization=WEIGHTS[0]).loss)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "target is needed"),
        ({"distribution": dc.TrainingSet(X[:, :2], Y)}, "needs 1 by 2 weights"),
        ({"distribution": dc.TrainingSet(X3[:, :3], Y3)}, "must have the axes"),
        ({"distribution": DATA, "teacher": dc.SignTeacher(0.1)}, "takes no teacher"),
    ],
)
def test_a_mistake_is_named(keywords, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dc.from_weights(WEIGHTS, **keywords)
