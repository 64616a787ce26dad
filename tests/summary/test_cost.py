"""The estimate counts the runs that a summary really makes."""

import itertools
import math

import pytest

import dirconv_xr as dc
from dirconv_xr.summary import cost
from dirconv_xr.summary.groups import Options
from dirconv_xr.sweep.simulate import describe_sweep
from dirconv_xr.values.errors import BadValueError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("start", "claims"), [(dc.NormalStart(), None), (dc.Polar([1, 2]), "theorem5")]
)
def test_the_estimate_counts_each_run_and_reference_once(
    no_figures, monkeypatch, simulated, start, claims
):
    monkeypatch.setattr(cost, "_simulating", lambda setting, records, count: 1e6 * count)
    method = dc.SGD(0.1, [2, 4], 10)
    sweep = describe_sweep(dc.Linear([1, 3]), method, initialization=start, seed=range(3))
    runs = sweep.runs()
    dc.summarize(runs, claims=claims)
    # The flows that are run far on are counted apart.
    made = sum(setting.schedule is not None for setting, _ in simulated)
    assert round(cost.estimate(sweep, Options(claims), runs).shared / 1e6) == made


@pytest.mark.parametrize(
    ("distribution", "sets"),
    [
        (dc.TrainingSet([[1, 0], [0, 1]], [1, -1]), 1),
        (dc.FiniteSample(dc.Gaussian(), 5), 3),
        (dc.Gaussian(), 0),
    ],
)
def test_the_estimate_counts_the_margins_of_each_set_once(monkeypatch, distribution, sets):
    monkeypatch.setattr(cost, "solving_seconds", lambda shape, outputs: 1e6)
    method = dc.GD([0.1, 0.2], 10)
    sweep = describe_sweep(dc.Linear(), method, distribution=distribution, seed=range(3))
    assert round(cost.estimate(sweep, Options(None), sweep.runs()).shared / 1e6) == sets


@pytest.mark.parametrize(
    "model", [dc.Linear([1, 3]), dc.TwoNeuron(), dc.MLP(), dc.MLP(activation="identity")], ids=repr
)
def test_whatever_can_be_run_has_an_estimate(model):
    methods = [dc.Flow(1)]
    for rule in (dc.Plain(), dc.Adam()):
        methods += [dc.GD(0.1, 10, optimizer=rule), dc.SGD(0.1, 4, 10, optimizer=rule)]
    inputs = dc.Sphere(), dc.StudentT(5), dc.FiniteSample(dc.Gaussian(), 20)
    seconds = []
    for method, distribution, dimension in itertools.product(methods, inputs, (2, 5)):
        try:
            sweep = describe_sweep(model, method, distribution=distribution, dimension=dimension)
        except BadValueError:
            continue
        seconds.append(cost.estimate(sweep, Options(), sweep.runs()).shared)
    assert len(seconds) >= 12  # SGD is never refused.
    assert all(0 < value < math.inf for value in seconds)


def test_options_are_checked_without_a_pass_over_the_steps(monkeypatch):
    runs, asked = dc.simulate(dc.Linear(), dc.GD(dc.PowerSchedule(1, -0.5), 1000)), [0]
    monkeypatch.setattr(dc.PowerSchedule, "rates", lambda _, n: asked.extend(n) or 1 / (n + 1))
    Options().require_suited(runs)
    assert max(asked) < 10
