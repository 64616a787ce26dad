"""Claims on runs from elsewhere, which may not be what they say, or say nothing."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.special import expit

import dirconv_xr as dc

TIME = np.linspace(0, 10, 41)
STATED = {"model": dc.Linear(3), "method": dc.Flow(10), "distribution": dc.Sphere()}
ANGLES = (np.arange(4000) + 0.5) * 2 * np.pi / 4000
SIGNED = np.c_[np.cos(ANGLES), np.sin(ANGLES)] * np.sign(np.cos(ANGLES))[:, None]


def flow_of_three_layers(outer, rtol=1e-5):
    """Follow w = a·b·c, for two numbers a = b = outer and a vector c, from w = (-0.8, -0.6)."""

    def field(_, layers):
        a, b, c = layers[0], layers[1], layers[2:]
        force = expit(-SIGNED @ (a * b * c)) @ SIGNED / len(SIGNED)
        return [b * c @ force, a * c @ force, *(a * b * force)]

    start = [outer, outer, -0.8 / outer**2, -0.6 / outer**2]
    layers = solve_ivp(field, (0, 10), start, t_eval=TIME, rtol=rtol).y
    return dc.from_weights((layers[0] * layers[1] * layers[2:]).T, [1, 0], time=TIME, **STATED)


def test_an_unbalanced_net_is_not_held_against_the_paper():
    with pytest.warns(UserWarning, match="1 of 1 imported runs stray"):
        checks = dc.check(flow_of_three_layers(0.4), "theorem5_lower")
    found = dc.violations(checks).sel(form="corrected").compute().squeeze()
    assert (found.n_violations, found.covered, found.reference_verdict) == (1, False, "")
    assert "stray" in found.uncovered_reason.item()


@pytest.mark.filterwarnings("error")
def test_a_balanced_net_is_covered_and_its_solver_is_forgiven():
    claims = ["theorem5_lower", dc.Claim("too_fast", lambda run: run.u0 + run.t)]
    found = dc.violations(dc.check(flow_of_three_layers(1.0, rtol=1e-3), claims))
    assert found.covered.all()
    assert (found.basis == "reference").all()
    assert found.beyond_noise.values.tolist() == [[False, False], [True, True]]


@pytest.fixture(scope="module")
def weights():
    method, time = dc.SGD(0.01, 256, 600), range(0, 601, 20)
    runs = dc.simulate(dc.Linear(4), method, initialization=[-0.8, -0.6], seed=range(8), time=time)
    return runs.weight.compute()


def imported(weights, rate):
    stated = STATED | {"model": dc.Linear(4), "method": dc.SGD(rate, 256, 600)}
    return dc.from_weights(weights, [1, 0], **stated)


@pytest.mark.filterwarnings("error")
def test_imported_sgd_is_tested(weights, simulated):
    found = dc.violations(dc.check(imported(weights, 0.01), "theorem5_lower")).squeeze().compute()
    assert (found.basis == "test").all()
    assert found.beyond_noise.values.tolist() == [True, False]
    assert found.reference_verdict.values.tolist() == ["violated", "holds"]
    assert sorted(setting.method.kind for setting, _ in simulated) == ["flow", "gd"]


@pytest.mark.slow
def test_sgd_with_a_wrongly_stated_rate_strays_and_stays_lazy(weights):
    with warnings.catch_warnings(action="error"):
        found = dc.violations(dc.check(imported(weights, 0.05).chunk(), "theorem5_lower"))
    with pytest.warns(UserWarning, match="8 of 8 imported runs stray"):
        found = found.compute()
    assert (found.conclusion == "not_tested").all()


@pytest.fixture(scope="module")
def table():
    """Eight runs whose u is 0.01·step ± 0.05, logged from step 100 on."""
    steps = xr.DataArray(np.arange(100, 400, 10), dims="step")
    u = 0.01 * steps + xr.DataArray(np.random.default_rng(0).normal(0, 0.05, 8), dims="seed")
    angle = (2 * np.arctan(np.exp(-u))).assign_coords(step=steps, seed=range(8))
    return dc.from_table(pd.DataFrame({"angle": angle.to_series()}).reset_index())


def test_ones_own_claim_needs_no_setting(table):
    claims = [dc.Claim(str(s), lambda run, s=s: s * run.time) for s in (0.005, 0.01, 0.02)]
    found = dc.violations(dc.check(table, claims)).sel(form="printed")
    assert found.conclusion.values.tolist() == ["holds", "noise", "violated"]
    assert not found.covered.any()
    assert "do not say their model" in found.uncovered_reason[0].item()


def test_a_bound_on_the_loss_needs_no_direction():
    rates = xr.DataArray(np.random.default_rng(0).normal(0.1, 0.005, 8), dims="seed")
    loss = np.exp(-rates * xr.DataArray(np.arange(30), dims="step"))
    runs = dc.from_table(loss.rename("loss").to_dataframe().reset_index())
    claims = [
        dc.Claim(str(r), lambda run, r=r: np.exp(-r * run.time), quantity="loss", side="upper")
        for r in (0.05, 0.1, 0.2)
    ]
    found = dc.violations(dc.check(runs, claims)).sel(form="printed")
    assert found.conclusion.values.tolist() == ["holds", "noise", "violated"]
    with pytest.raises(ValueError, match="quantity='loss'"):
        dc.check(runs, dc.Claim("turns", lambda run: 0.0))


def test_a_formula_may_read_the_runs_own_variables(table):
    runs = table.assign(planned=0.005 * table.time.astype(float))
    assert (dc.check(runs, dc.Claim("plan", lambda run: run["planned"])).verdict == "holds").all()


@pytest.mark.parametrize(
    ("claim", "message"),
    [
        (dc.Claim("deep", lambda run: run.depth * run.t), "do not say their setting"),
        (dc.Claim("wide", lambda run: run.c0 * run.t), "c0 depends on the inputs"),
        ("theorem1", "the paper's claims need"),
        (None, "a Claim of your own"),
    ],
)
def test_what_a_claim_reads_beyond_the_runs_is_named(table, claim, message):
    with pytest.raises(ValueError, match=message):
        dc.check(table.chunk(), claim)
