"""The quick loop of GD, against the general engine and plain NumPy."""

from unittest import mock

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import dirconv_xr as dc
from dirconv_xr.engines import dispatch
from dirconv_xr.engines.full_batch import engine
from dirconv_xr.engines.general.engine import GENERAL

OPTIMIZERS = [dc.Plain(), dc.Momentum(0.5), dc.Normalized(), dc.Adam(decoupled=True)]


def flat(params):
    return params[0].ravel()


def points(count, dimension, seed=0):
    inputs = np.random.default_rng(seed).standard_normal((count, dimension))
    return inputs, np.resize([1.0, -1.0], count)


def train(method, data, general=False, **options):
    """Run in the one engine, so that a run which another would have taken fails the test."""
    engines = (GENERAL if general else engine.FULL_BATCH,)
    with mock.patch.object(dispatch, "ENGINES", engines):
        data = dc.TrainingSet(*data)
        return dc.simulate(dc.Linear(), method, distribution=data, record=flat, **options).compute()


def descend(data, start, rate, steps, slope=lambda z: -1 / (1 + np.exp(z)), rule=lambda g: g):
    signed, path = data[0] * data[1][:, None], [np.asarray(start, float)]
    for _ in range(steps):
        path.append(path[-1] - rate * rule(slope(signed @ path[-1]) @ signed / len(signed)))
    return np.array(path)


@given(
    shape=st.tuples(st.integers(2, 80), st.integers(2, 80)),
    optimizer=st.sampled_from(OPTIMIZERS),
    loss=st.sampled_from(["logistic", "squared"]),
    decay=st.sampled_from([0.0, 0.05]),
)
def test_it_equals_the_general_engine(shape, optimizer, loss, decay):
    start, target = np.random.default_rng(shape).standard_normal((2, shape[1]))
    method = dc.GD(0.0005, 320, decay, optimizer=optimizer)
    options = {
        "loss_function": loss,
        "initialization": start,
        "target": target,
        "time": [0, 3, 320],
    }
    fast, general = (train(method, points(*shape), way, **options) for way in (False, True))
    xr.testing.assert_allclose(fast, general, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("shape", [(30, 5), (20, 20), (9, 300)])
def test_the_best_gap_is_that_of_any_step(shape):
    data, start = points(*shape), np.ones(shape[1])
    path = descend(data, start, 0.05, 200)
    target = path[40] + 0.01  # The run passes close by, between its records.
    cosines = path @ target / np.linalg.norm(path, axis=1) / np.linalg.norm(target)
    run = train(dc.GD(0.05, 200), data, initialization=start, target=target, time=[0, 10, 200])
    np.testing.assert_allclose(run.flat.squeeze(), path[[0, 10, 200]], atol=1e-12)
    best = np.log(1 - np.maximum.accumulate(cosines))[[0, 10, 200]]
    np.testing.assert_allclose(run.best_log_gap.squeeze(), best, rtol=1e-7)
    assert best[-1] < run.log_gap.min() - 1


@pytest.mark.parametrize("shape", [(70, 11), (37, 90)])
def test_no_number_depends_on_the_other_runs_or_the_records(shape, monkeypatch):
    method = dc.GD([0.01, 0.1, 1e6], 160, 0.1, optimizer=[dc.Plain(), dc.Momentum(), dc.Adam()])
    dims, options = ["learning_rate", "optimizer", "seed"], {"seed": [0, 1, 2]}
    together = train(method, points(*shape), chunks=dict.fromkeys(dims, -1), **options)
    assert set(together.status.values.ravel()) == {"ok", "diverged"}
    monkeypatch.setattr("dirconv_xr.engines.general.engine._STEPS_PER_SLICE", 7)
    monkeypatch.setattr(engine, "snapshots_at_once", lambda _: 2)
    times = [0, 1, 2, 90, 160]
    alone = train(method, points(*shape), chunks=dict.fromkeys(dims, 1), time=times, **options)
    names = ["flat", "angle", "norm", "status", "log_train_loss"]
    xr.testing.assert_equal(together[names].sel(time=times), alone[names])


def test_runs_end_where_they_do_in_the_general_engine():
    class Rooted(dc.extend.Optimizer):
        def transform(self, gradient, state, step):
            for i in range(gradient.size):
                gradient[i] = np.sign(gradient[i]) * abs(gradient[i]) ** 0.01

    method = dc.GD(50.0, 100, [0.0, 1.0], optimizer=[Rooted(), dc.Momentum()])
    data = np.array([[1.0, 0.5], [-1.0, 0.2]]), np.array([1.0, -1.0])
    fast, general = (train(method, data, way, initialization=[0.1, 0.2]) for way in (False, True))
    assert set(fast.status.values.ravel()) == {"ok", "diverged", "unsolved"}
    xr.testing.assert_allclose(fast, general, rtol=1e-9)


def test_the_span_goes_on_where_the_gradient_underflows():
    method, options = dc.GD(20.0, 3000, optimizer=dc.Normalized()), {"initialization": np.zeros(24)}
    data = np.eye(24)[:2] * [[3.0], [-3.0]], np.array([1.0, -1.0])
    run = train(method, data, **options).isel(time=-1)
    np.testing.assert_allclose(run.normalized_margin.sel(margin_norm="l2"), 3 / 2**0.5, rtol=1e-3)
    assert run.log_train_loss < -1e5


def test_the_span_keeps_the_digits_of_small_features():
    scales = np.random.default_rng(1).permutation(np.geomspace(1e-14, 1e-2, 24))
    inputs, labels = points(20, 24)
    data, start = (inputs * scales, labels), np.zeros(24)
    run = train(dc.GD(1e3, 80), data, initialization=start, target=np.ones(24), time=[80])
    np.testing.assert_allclose(run.flat.squeeze(), descend(data, start, 1e3, 80)[-1], rtol=1e-9)


@pytest.mark.parametrize("dimension", [16, 600])
def test_equal_samples_with_opposite_labels_cancel_exactly(dimension):
    inputs, labels = np.zeros((6, dimension)), np.resize([1.0, -1.0], 6)
    inputs[:2, :3], inputs[2:, 3:] = 1, np.random.default_rng(0).integers(0, 2, (4, dimension - 3))
    method, start = dc.GD(0.01, 1000, optimizer=dc.Normalized()), np.zeros(dimension)
    path = descend(
        (inputs[2:], labels[2:]), start, 0.01, 1000, rule=lambda g: g / np.linalg.norm(g)
    )
    run = train(method, (inputs, labels), initialization=start, time=[1000])
    np.testing.assert_allclose(run.flat.squeeze(), path[-1], rtol=1e-6)


def test_repeated_samples_and_a_start_that_dwarfs_the_end():
    inputs, labels = points(16, 16)
    data = np.linalg.qr(inputs).Q * 4, labels
    run = train(dc.GD(0.5, 200), data, loss_function="squared", initialization=1e15 * inputs[0])
    np.testing.assert_allclose(run.flat.squeeze()[-1], np.linalg.solve(*data), atol=1e-13)
    data = np.tile(points(4, 40)[0], (3, 1)), np.resize([1.0, -1.0], 12)
    run = train(dc.GD(0.1, 300), data, initialization=np.ones(40), target=np.ones(40), time=[300])
    np.testing.assert_allclose(run.flat.squeeze(), descend(data, np.ones(40), 0.1, 300)[-1], 1e-10)


def test_the_hinge_loss_stops_at_a_margin_of_exactly_one():
    data = np.random.default_rng(0).choice([-1.0, 1.0], (16, 32)), np.resize([1.0, -1.0], 16)
    path = descend(data, np.zeros(32), 0.5, 64, lambda z: -1.0 * (z < 1))
    assert (path @ data[0].T * data[1] == 1).any()
    run = train(dc.GD(0.5, 64), data, loss_function="hinge", initialization=np.zeros(32))
    np.testing.assert_allclose(run.flat.squeeze(), path, atol=1e-13)


def test_a_users_optimizer_sees_every_coordinate():
    class UnitRms(dc.extend.Optimizer):
        rotation_invariant = True

        def transform(self, gradient, state, step):
            gradient /= np.sqrt(np.mean(gradient**2))

    data, start = points(5, 40), np.ones(40)
    path = descend(data, start, 0.01, 24, rule=lambda g: g / np.sqrt(np.mean(g**2)))
    run = train(dc.GD(0.01, 24, optimizer=UnitRms()), data, initialization=start)
    np.testing.assert_allclose(run.flat.squeeze(), path, atol=1e-12)
