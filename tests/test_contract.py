"""What every kind of value promises. A new kind fails here until one of the sweeps has it."""

import dataclasses
import inspect
import pickle

import numpy as np
import pytest
import tomlkit
import xarray as xr
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.dataset import decoding
from dirconv_xr.problem.activations import Activation
from dirconv_xr.problem.losses import LossFunction
from dirconv_xr.problem.record import Record
from dirconv_xr.problem.schedules import ConstantSchedule
from dirconv_xr.problem.starts import Vector
from dirconv_xr.problem.task import Task
from dirconv_xr.values.namespaces import is_built_in
from dirconv_xr.values.value import _CLASSES, Value, to_data

CUBE = dc.Sampler(lambda rng, size, dimension: rng.uniform(-1, 1, (size, dimension)), "cube", 1)
PAIR = dc.Pair(Vector((0.6, -0.8)), dc.Polar(1, 2))
USUAL = {"model": dc.Linear(2), "method": dc.SGD(0.1, 8, 5), "initialization": dc.Polar(2, 1.5)}


def each(family):
    return tuple(kind() for kind in family.kinds().values() if is_built_in(kind))


# The arguments of `simulate` that differ from the usual ones, under the parameter that they sweep.
SWEEPS = {
    "depth": {"model": dc.Linear([1, 3]), "method": dc.Flow(2, weight_decay=0.1)},
    "activation": {"model": dc.TwoNeuron(each(Activation)), "initialization": PAIR},
    "learning_rate": {
        "method": dc.GD(
            [
                0.1,
                dc.PowerSchedule(0.1, -0.5),
                dc.GeometricSchedule(0.1, 0.9),
                dc.PiecewiseSchedule({0: 0.1, 2: 0.01}),
                dc.CosineSchedule(0.1, 4, 1, 0.01),
            ],
            5,
        )
    },
    "optimizer": {
        "method": dc.SGD(
            0.1,
            8,
            5,
            optimizer=[
                dc.Plain(),
                dc.Momentum(0.5, True),
                dc.Adam(0.8),
                dc.Sign(),
                dc.Normalized(),
                dc.Spectral(0.5),
                dc.Averaged(dc.Momentum(), 2),
            ],
        ),
        "model": dc.Linear(),
    },
    "distribution": {
        "distribution": (
            dc.Sphere(2),
            dc.Ball(3),
            dc.Gaussian(0.5),
            dc.StudentT(5, 2),
            dc.Radial(stats.lognorm(0.5, scale=2)),
            dc.Anisotropic([[1, 0.5], [0.5, 9]]),
            dc.FiniteSample(dc.StudentT(3), 10),
        )
    },
    "teacher": {"teacher": (dc.SignTeacher(), dc.SignTeacher(0.4), dc.LogisticTeacher(2))},
    "loss_function": {"loss_function": each(LossFunction)},
    "width": {"model": dc.MLP(3, [4, 8]), "initialization": dc.LayerStart(0.5)},
    "bias": {"model": dc.MLP(2, 3, bias=[False, True]), "initialization": dc.LayerStart()},
    "weight_decay": {
        "model": dc.Diagonal(3),
        "method": dc.Flow(2, [0, 0.1]),
        "initialization": dc.EqualStart(0.5),
        "target": [0.6, 0.8],
    },
    "batch_size": {
        "model": dc.MLP(2, 2, "identity"),
        "method": dc.SGD(0.1, [1, 8], 5),
        "initialization": dc.Layers([[[1, 0.5], [0, -1]], [[0.3, 0.7]]]),
    },
    "initialization": {
        "initialization": {
            "vector": Vector((0.6, -0.8)),
            "polar": dc.Polar(stats.uniform(0, 3), 2),
            "normal": dc.NormalStart(0.5),
        }
    },
}
sweeps = pytest.mark.parametrize("swept", SWEEPS)


def within(item):
    """Yield every value in an argument, however deep."""
    if isinstance(item, Value):
        yield item
        item = item.arguments
    if isinstance(item, dict | tuple):
        for part in item.values() if isinstance(item, dict) else item:
            yield from within(part)


# A model keeps its activations as names, and a method its constant rates as numbers.
HIDDEN = (*each(Activation), ConstantSchedule(0.1))
NESTED = (
    dc.GD({"slow": 0.1, "fast": dc.GeometricSchedule(0.1, 1.1)}, 10, [0, 0.1]),
    dc.Polar([1, 2]),
)
EXAMPLES = list(dict.fromkeys(within((USUAL, SWEEPS, HIDDEN, NESTED))))


def arguments(swept):
    return USUAL | SWEEPS[swept]


def given(swept):
    """The values along the swept dimension, as they were passed."""
    passed = arguments(swept)
    found = (passed | passed["model"].arguments | passed["method"].arguments)[swept]
    return list(found.values() if isinstance(found, dict) else found)


def test_every_kind_has_an_example():
    concrete = {kind for kind in _CLASSES if is_built_in(kind) and not inspect.isabstract(kind)}
    # The first two only bundle arguments, and a training set is data, with tests of its own.
    assert {type(value) for value in (*EXAMPLES, CUBE)} == concrete - {Task, Record, dc.TrainingSet}


@pytest.mark.parametrize("value", EXAMPLES, ids=lambda value: value.kind)
def test_a_value_is_frozen_and_survives_json_and_pickle(value):
    for twin in (type(value).from_json(value.to_json()), pickle.loads(pickle.dumps(value))):
        assert (twin, hash(twin), twin.label) == (value, hash(value), value.label)
    for name in value.declared:
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(value, name, 1)


@pytest.mark.slow
@sweeps
def test_the_coordinates_give_the_values_back(swept):
    runs = dc.simulate(**arguments(swept))
    if swept == "initialization":
        assert list(decoding.starts(runs).values) == given(swept)
        return
    cells = [
        {k: v for part in s.parts for k, v in part.arguments.items()}
        for s in decoding.settings(runs).values
    ]
    names = [value.kind if swept == "loss_function" else value for value in given(swept)]
    assert [cell[swept] for cell in cells] == names


@pytest.mark.slow
@sweeps
def test_a_study_file_says_the_same(swept, tmp_path):
    def written(item):
        return {k: written(v) for k, v in item.items()} if isinstance(item, dict) else to_data(item)

    (tmp_path / "study.toml").write_text(tomlkit.dumps(written(arguments(swept))))
    found, expected = dc.read_study(tmp_path / "study.toml"), dc.simulate(**arguments(swept))
    xr.testing.assert_equal(found.coords.to_dataset(), expected.coords.to_dataset())


@pytest.mark.slow
@sweeps
def test_each_kind_runs_in_its_own_way_and_again_from_its_file(swept, tmp_path):
    runs = dc.simulate(**arguments(swept)).compute()
    assert (runs.status == "ok").all()
    assert np.isfinite(
        runs[["angle", "norm", "loss"]].isel(time=slice(1, None)).to_dataarray()
    ).all()
    # Had an engine ignored a kind, two runs would end alike.
    ends = runs.angle.isel(time=-1).transpose(swept, ...).values.reshape(runs.sizes[swept], -1)
    assert np.unique(ends.round(9), axis=0).shape == ends.shape
    dc.save(runs, tmp_path / "runs.nc")
    with dc.load(tmp_path / "runs.nc") as loaded:
        xr.testing.assert_identical(loaded.compute(), runs)
    xr.testing.assert_allclose(dc.read_study(tmp_path / "runs.nc").compute(), runs, rtol=1e-9)


@pytest.mark.parametrize("swept", ["teacher", "loss_function"])
def test_the_population_knows_each_teacher_and_loss(swept):
    runs = dc.simulate(**arguments(swept) | {"method": dc.GD(0.1, 5)}).compute()
    for values in (runs.loss.isel(time=0), runs.angle.isel(time=-1)):
        assert np.unique(values.round(9)).size == runs.sizes[swept]


def test_a_sampler_comes_back_from_a_file_without_its_function(tmp_path):
    runs = dc.simulate(**USUAL, distribution=CUBE).compute()
    dc.save(runs, tmp_path / "runs.nc")
    with dc.load(tmp_path / "runs.nc") as loaded:
        xr.testing.assert_identical(loaded.compute(), runs)
        assert decoding.settings(loaded).item().distribution.to_json() == CUBE.to_json()
    with pytest.raises(ValueError, match="cube needs its function"):
        dc.read_study(tmp_path / "runs.nc")
