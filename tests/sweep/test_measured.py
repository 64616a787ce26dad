"""A block measures what is asked for, once, wherever it has travelled."""

import pickle

import cloudpickle
import numpy as np
import pytest
from dask.sizeof import sizeof
from numpy.testing import assert_array_equal

import dirconv_xr as dc
from dirconv_xr.engines import dispatch
from dirconv_xr.engines.gradients import populations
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


def test_a_block_does_not_carry_weights_of_many_dimensions():
    block = first_block(60)
    assert len(cloudpickle.dumps(block)) < 10 * block["angle"].nbytes
