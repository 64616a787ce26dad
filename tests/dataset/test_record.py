"""``record=``: the weights in any dimension, and users' functions of the parameters."""

import numpy as np
import oracles
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.engines import dispatch
from dirconv_xr.engines.general.engine import GENERAL

TARGET = np.array([2.0, -1.0, 2.0, 0.0]) / 3
START = [0.3, 0.9, -0.5, 1.0]
SAMPLE = dc.FiniteSample(dc.Gaussian(), 12)


def flat(params):
    return np.concatenate([array.ravel() for array in params])


def first(params):
    return params[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "method", "options"),
    [
        (dc.Linear([1, 3]), dc.Flow(5), {"seed": [1, 2]}),
        (dc.Linear([1, 2]), dc.GD(0.2, 50), {"initialization": START}),
        (dc.Linear(2), dc.GD(0.2, 50, optimizer=dc.Momentum()), {}),
        (dc.Linear(3), dc.GD(0.2, 50), {"distribution": SAMPLE}),
        (dc.Linear(2), dc.SGD(0.2, 4, 50), {}),
        (dc.TwoNeuron(), dc.GD(0.2, 50), {"initialization": dc.Pair(START, TARGET - START)}),
        (dc.MLP(3, 2, "identity"), dc.SGD(0.1, 4, 50), {}),
        (dc.Diagonal(), dc.Flow(5), {}),
    ],
)
def test_the_weights_and_the_parameters_are_in_the_users_axes(model, method, options):
    def predictor(params):
        if isinstance(model, dc.Diagonal):
            return params[0] ** 2 - params[1] ** 2
        return oracles.end_to_end(params).squeeze()

    runs = dc.simulate(model, method, target=TARGET, record=["weight", predictor], **options)
    runs = runs.compute()
    np.testing.assert_allclose(
        oracles.angle_between(runs.weight.values, TARGET)[..., 1:], runs.angle[..., 1:]
    )
    np.testing.assert_allclose(np.linalg.norm(runs.weight, axis=-1), runs.norm)
    weight = runs.weight.transpose(..., "time", *["neuron"] * (model.neurons - 1), "coordinate")
    np.testing.assert_allclose(runs.predictor, weight, atol=1e-12)
    if options.get("initialization") is START:
        np.testing.assert_allclose(runs.weight.isel(time=0), [START, START])


@pytest.mark.parametrize("distribution", [dc.Gaussian(), SAMPLE])
def test_the_fast_engines_give_the_parameters_of_the_general_one(monkeypatch, distribution):
    options = {"distribution": distribution, "target": TARGET, "record": flat}
    fast = dc.simulate(dc.Linear(3), dc.GD(0.3, 60, 0.01), **options).flat.compute()
    monkeypatch.setattr(dispatch, "ENGINES", (GENERAL,))
    general = dc.simulate(dc.Linear(3), dc.GD(0.3, 60, 0.01), **options).flat
    np.testing.assert_allclose(fast, general, rtol=1e-8)


@pytest.mark.parametrize(("method", "dimension"), [(dc.SGD(0.1, 4, 50), 2), (dc.GD(0.1, 50), 5)])
def test_recording_changes_no_other_number(method, dimension):
    plain = dc.simulate(dc.Linear(2), method, dimension=dimension).log_gap
    recorded = dc.simulate(dc.Linear(2), method, dimension=dimension, record=first).log_gap
    np.testing.assert_allclose(recorded, plain, rtol=1e-12)


def test_arrays_of_different_sizes_are_padded_and_runs_that_end_are_nan():
    method = dc.SGD([0.01, 50], 4, 200)
    options = {"dimension": [2, 3], "loss_function": "squared", "record": ["weight", first]}
    runs = dc.simulate(dc.MLP(2, [2, 3], "identity"), method, **options).compute()
    last = runs.isel(time=-1)
    assert last.first.count(["first_dim_0", "first_dim_1"]).values.tolist() == [
        [[4, 0], [6, 0]],
        [[6, 0], [9, 0]],
    ]
    assert last.weight.sel(width=2, learning_rate=0.01).count("coordinate").values.tolist() == [
        2,
        3,
    ]


@pytest.mark.slow
def test_recorded_runs_are_saved_summarised_stored_and_repeated(tmp_path, no_pixels):
    def sweep(function, **options):
        record = {"weight": "weight", "size": function}
        return dc.simulate(
            dc.MLP(2, 3), dc.SGD(0.1, 4, 20), dimension=3, seed=range(3), record=record, **options
        )

    runs = sweep(first).compute()
    dc.summarize(runs, tmp_path / "runs.nc")
    with dc.load(tmp_path / "runs.nc") as loaded:
        xr.testing.assert_equal(loaded.compute(), runs)
    # A file holds no code, so the function's variable is the one thing that is not repeated.
    xr.testing.assert_allclose(dc.read_study(tmp_path / "runs.nc"), runs.drop_vars("size"))
    for factor in (1, 2, 1):
        stored = sweep(lambda params, factor=factor: factor * params[0], store=tmp_path / "store")
        np.testing.assert_allclose(stored["size"], factor * runs["size"])
    shards = [sweep(first).sel(seed=seeds) for seeds in ([0], [1, 2])]
    xr.testing.assert_allclose(dc.merge(shards), runs)


def test_a_function_cannot_change_the_run():
    def zeroing(params):
        params[0][:] = 0
        return 0

    runs = dc.simulate(dc.MLP(), dc.SGD(0.1, 4, 20), record=[zeroing, first]).compute()
    assert (runs.first != 0).all()


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ("weights", '"weight", a function of the parameters'),
        (lambda params: 1, "must be named"),
        ({"angle": first}, "the name 'angle' is taken"),
        ({"seed": first}, "the name 'seed' is taken"),
        ([first, first], "repeats 'first'"),
        ({"text": lambda params: "a"}, "a real number or an array"),
        ({"nothing": lambda params: None}, "a real number or an array"),
    ],
)
def test_a_mistake_is_refused_at_the_call(record, message):
    with pytest.raises((ValueError, TypeError), match=message):
        dc.simulate(dc.MLP(), dc.SGD(0.1, 4, 20), record=record)
