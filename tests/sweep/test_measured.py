"""A block measures what is asked for, once, wherever it has travelled."""

import pickle

import cloudpickle
import numpy as np
import pytest
from dask.sizeof import sizeof
from numpy.testing import assert_allclose, assert_array_equal

import dirconv_xr as dc
from dirconv_xr.engines import dispatch
from dirconv_xr.engines.general import data, snapshots
from dirconv_xr.engines.gradients import populations
from dirconv_xr.sweep import blocks
from dirconv_xr.sweep.simulate import describe_sweep


@pytest.mark.parametrize(
    ("wanted", "losses", "searches"),
    [
        (["angle"], 0, 0),
        (["loss"], 3, 0),
        (["turning_time", "turning_angle", "turning_norm"], 0, 3),
    ],
)
def test_only_what_is_asked_for_is_measured(monkeypatch, wanted, losses, searches):
    calls = []
    for module, name in ((populations, "population_loss"), (dispatch, "turning_points")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=real, n=name: calls.append(n) or f(*a))
    runs = dc.simulate(dc.Linear(2), dc.Flow(3), seed=range(6), chunks={"seed": 2})
    runs[wanted].compute(scheduler="threads", num_workers=4)
    assert (calls.count("population_loss"), calls.count("turning_points")) == (losses, searches)


@pytest.fixture
def work(monkeypatch):
    """The names of the costly steps that have been taken, once for each time."""
    calls = []

    def count(module, name, word):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a: calls.append(word(*a)) or real(*a))

    count(dispatch, "turning_points", lambda *_: "turn")
    count(data, "solve", lambda *arguments: arguments[3])
    count(snapshots, "_pass_through", lambda *_: "pass")
    return calls


def adam():
    return dc.simulate(dc.Linear(), dc.SGD(0.01, 8, 20, optimizer=dc.Adam()), dimension=10)


def finite():
    inputs = dc.FiniteSample(dc.Gaussian(), 20)
    method = dc.GD([0.1, 0.2], 20)
    return dc.simulate(dc.Linear(), method, distribution=inputs, dimension=3, chunks=TOGETHER)


def network():
    return dc.simulate(dc.MLP(2, 4), dc.SGD(0.1, 8, 20), dimension=3)


def own_set():
    return dc.simulate(
        dc.Linear(), dc.GD(0.1, 20), distribution=dc.TrainingSet(np.eye(3), [0, 1, 1])
    )


TOGETHER = {"learning_rate": -1}


@pytest.mark.parametrize(
    ("sweep", "wanted", "steps"),
    [
        (adam, "angle", ""),
        (finite, "max_margin_angle", "l2 l2"),
        (finite, "normalized_margin alignment", "pass pass"),
        (finite, "normalized_margin margin_gap", "pass pass l1 l2 linf"),
        (network, "imbalance status", ""),
        (network, "loss error", "pass"),
        (own_set, "angle", ""),
        (own_set, "loss train_error", "pass"),
    ],
)
def test_runs_of_any_dimension_take_only_the_steps_asked_for(work, sweep, wanted, steps):
    sweep()[wanted.split()].compute(scheduler="synchronous")
    assert work == steps.split()


@pytest.mark.parametrize("sweep", [finite, network, own_set])
def test_runs_too_large_to_wait_give_the_same_numbers(monkeypatch, sweep):
    later = sweep().compute()
    monkeypatch.setattr(blocks, "_WEIGHTS_PASSED_ON", 0)
    for name, now in sweep().compute().items():
        (assert_allclose if now.dtype == float else assert_array_equal)(now, later[name])


def first_block(dimension):
    inputs = dc.Sampler(lambda rng, size, dimension: rng.normal(size=(size, dimension)), "own")
    method = dc.SGD(0.1, 4, 400)
    sweep = describe_sweep(dc.Linear([1, 2]), method, distribution=inputs, dimension=dimension)
    plan = sweep.plan({"depth": -1})
    return plan(next(plan.block_ids()))


def test_a_block_that_is_moved_before_it_is_measured_gives_the_same_numbers():
    block = first_block(2)
    moved = pickle.loads(cloudpickle.dumps(block))
    for name in ("angle", "loss", "status"):
        assert_array_equal(moved[name], block[name])
    assert np.isfinite(moved["loss"]).all()
    assert sizeof(block) > block["weight"].nbytes


def test_a_block_does_not_carry_more_weights_than_its_limit(monkeypatch):
    monkeypatch.setattr(blocks, "_WEIGHTS_PASSED_ON", 10_000)
    block = first_block(60)
    assert len(cloudpickle.dumps(block)) < 10 * block["angle"].nbytes
