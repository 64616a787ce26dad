"""Flows to t = 1e300 on sets where the gradient's rounding errors would outgrow its true parts."""

import numpy as np
import pytest
from scipy import integrate, optimize, special
from sklearn import datasets

import dirconv_xr as dc
from dirconv_xr.engines.ode import solver

TURN = np.array([[1, 2, 2], [2, 1, -2], [2, -2, 1.0]])  # Orthogonal rows of length 3.
COLLINEAR = np.array([[1, 0, 0], [2, 1, 0], [-1, 1, 0], [1, -3, 0], [-1, -1, 0]]) @ TURN
PARTLY = np.array([[1, 0, 0], [2, 0, 0], [-1, 0, 0], [1, 1, 0], [-2, 1, 2], [0, 2, -1]]) @ TURN
# Only two far points tell the second coordinate, and they pull with a force of 1e-19.
FAINT = np.array([[1, 0, 0], [1, 0, 0], [-1, 0, 0], [60, 1, 0], [64, -2, 0]]) @ TURN
START = [2.0**-11, 0.2, -0.3]


def signed(rows):
    labels = np.resize([1, -1], len(rows))
    return dc.TrainingSet(rows * labels[:, None], labels)


def flow(model, data, time=(1e300,), **options):
    method = dc.Flow(1e300)
    runs = dc.simulate(
        model, method, distribution=data, time=list(time), record="weight", **options
    )
    return runs.compute()


def test_the_separable_part_grows_by_its_closed_form():
    rows = np.array([[1, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0]]) @ TURN
    time = np.array([1e3, 1e20, 1e100, 1e300])
    found = flow(dc.Linear(), signed(rows), time, initialization=START).weight.values @ TURN.T
    _, margin, unseen = TURN @ START
    # m' = 9/4 · 1/(1 + e^m), so m + e^m grows linearly.
    grown = np.log(special.wrightomega(margin + np.exp(margin) + 9 / 4 * time))
    np.testing.assert_allclose(found, [[np.log(2), m, unseen] for m in grown], rtol=1e-9)


# At t = 1e26, by Radau IIA in mpmath with 90 digits, on the end-to-end flow of the predictor.
@pytest.mark.parametrize(
    ("rows", "depth", "expected"),
    [
        (PARTLY, 1, [14.160422343, 5.9320373965, -12.634094762]),
        (PARTLY, 3, [16.515776970, 5.2990922523, -13.178826931]),
        (PARTLY * [2**10, 1, 2**-14], 1, [0.030199933449, -10.467638138, -75637.948106]),
        (PARTLY * [2**10, 1, 2**-14], 2, [1.0589150431, -535.81816508, -97782.713210]),
        (COLLINEAR, 2, [-0.16461470497, 0.21160334946, 0.12105132147]),
        (np.vstack([FAINT, [3, 1, 1] @ TURN]), 1, [13.008846550, -12.546748428, 6.3888987433]),
    ],
)
def test_linear_flows_match_high_precision(rows, depth, expected):
    runs = flow(dc.Linear(depth), signed(rows), [1e26], initialization=START)
    assert runs.status == "ok"
    np.testing.assert_allclose(runs.weight[0], expected, rtol=1e-8)


def test_three_classes_of_which_one_is_separable():
    X, y = datasets.load_iris(return_X_y=True)
    data = dc.TrainingSet(X, y)
    runs = flow(dc.Linear(), data, [0, 1e4, 1e200, 1e300])
    start, early, late, last = runs.weight.values.reshape(4, -1)

    def velocity(_, w):
        return ((np.eye(3)[y] - special.softmax(X @ w.reshape(3, 4).T, axis=1)).T @ X).ravel() / 150

    known = integrate.solve_ivp(velocity, (0, 1e4), start, "LSODA", rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(early, known.y[:, -1], atol=1e-7)
    growth = (last - late) / np.linalg.norm(last - late)
    np.testing.assert_allclose(growth, data.limit_direction, atol=1e-8)


@pytest.mark.slow
def test_raw_features_reach_the_loss_that_their_margin_gives():
    X, y = datasets.load_breast_cancer(return_X_y=True)
    runs = flow(dc.Linear(), dc.TrainingSet(X, y))
    # Soudry et al. (2018): the loss tends to 1/(margin²·t).
    expected = -2 * np.log(dc.max_margin(X, y).margin.item()) - np.log(1e300)
    assert runs.log_train_loss.item() == pytest.approx(expected, abs=1e-4)


def test_least_squares_rests_at_the_solution_nearest_to_its_start():
    runs = flow(dc.Linear(), signed(COLLINEAR), initialization=START, loss_function="squared")
    expected = START + np.linalg.pinv(COLLINEAR) @ (1 - COLLINEAR @ START)
    np.testing.assert_allclose(runs.weight[0], expected, rtol=1e-10)


def test_a_diagonal_network_rests_where_its_mirror_flow_does():
    # From u = v = 1 the predictor is 2·sinh(p), and p stays in the span of the points.
    def gradient(p):
        return TURN[:2] @ (special.expit(-COLLINEAR @ (2 * np.sinh(p @ TURN[:2]))) @ COLLINEAR)

    expected = 2 * np.sinh(optimize.fsolve(gradient, [0, 0], xtol=1e-13) @ TURN[:2])
    runs = flow(dc.Diagonal(), signed(COLLINEAR))
    assert runs.status == "ok"
    np.testing.assert_allclose(runs.weight[0], expected, rtol=1e-9)


def test_a_pull_too_faint_to_see_is_not_taken_for_rest(monkeypatch):
    monkeypatch.setattr(solver, "_SECONDS_PER_RUN", 0.0)
    assert flow(dc.Diagonal(), signed(FAINT)).status == "unsolved"


def test_a_decay_too_faint_to_see_is_not_taken_for_rest(monkeypatch):
    monkeypatch.setattr(solver, "_SECONDS_PER_RUN", 0.0)
    method = dc.Flow(1e300, weight_decay=[1e-4, 1e-18])
    runs = dc.simulate(
        dc.Linear(), method, distribution=signed(COLLINEAR), initialization=START, record="weight"
    ).compute()
    assert runs.status.values.tolist() == ["ok", "unsolved"]
    # The decay alone acts on the direction that no point spans, and leaves nothing there.
    assert abs(runs.weight.values[0, -1] @ TURN[2]) < 1e-9


def test_a_deep_flow_on_small_inputs_keeps_what_no_point_spans(monkeypatch):
    monkeypatch.setattr(solver, "_SECONDS_PER_RUN", 0.0)
    runs = flow(dc.Linear(4), signed(COLLINEAR * 2.0**-30), [0, 1e300], initialization=START)
    layers = runs.weight.values / runs["norm"].values[:, None] ** (3 / 4)
    assert runs.status == "ok"
    np.testing.assert_allclose(*(layers @ TURN[2]), rtol=1e-8)


def test_an_exponential_loss_may_start_beyond_the_range_of_floats():
    time, margins = np.array([1e-80, 1, 1e300]), np.array([-3000, -2000, 1])
    start = margins @ TURN / 9
    runs = flow(dc.Linear(), signed(TURN), time, initialization=start, loss_function="exponential")
    # On orthogonal points m' = 3·e^-m, so e^m grows linearly.
    expected = np.logaddexp(margins, np.log(3 * time)[:, None])
    np.testing.assert_allclose(runs.weight.values @ TURN.T, expected, rtol=1e-8)
