"""Predictions and claims on a training set."""

import numpy as np
import pytest
from separable import X3, Y3, X, Y

import dirconv_xr as dc
from dirconv_xr.analysis.rates.predictions import predictions

DATA = dc.TrainingSet(X, Y)


def flow(data=DATA, model=None, **keywords):
    keywords = {"initialization": [0, 0], "time": [0, 1, 1e150, 1e300]} | keywords
    return dc.simulate(model or dc.Linear(), dc.Flow(1e300), distribution=data, **keywords)


@pytest.mark.parametrize("data", [DATA, dc.TrainingSet(X3, Y3)], ids=["two", "three"])
@pytest.mark.parametrize("quantity", [None, "margin_gap", "loss"])
def test_the_flow_ends_on_the_predicted_law(data, quantity):
    runs = flow(data).sel(margin_norm="l2")
    runs = dc.gap_of(runs, quantity) if quantity else runs
    predicted = dc.asymptote(runs)
    step = {"power": 150 * np.log(10), "logarithmic": np.log(2)}[predicted.law.item()]
    fall = -np.diff(runs.log_gap.values[-2:]).item()
    assert fall / step == pytest.approx(predicted.exponent.item(), rel=0.02)


@pytest.mark.parametrize("quantity", ["margin_gap", "log_train_loss"])
def test_each_seeds_sample_ends_on_the_predicted_law(quantity):
    runs = flow(dc.FiniteSample(dc.Gaussian(), 8), dimension=3, seed=range(3))
    runs = dc.gap_of(runs.sel(margin_norm="l2"), quantity)
    predicted = dc.asymptote(runs)
    (law,) = set(predicted.law.values)
    step = {"power": 150 * np.log(10), "logarithmic": np.log(2)}[law]
    fall = -runs.log_gap.diff("time").isel(time=-1)
    np.testing.assert_allclose(fall / step, predicted.exponent, rtol=0.05)


def test_a_cell_has_no_law_if_some_seeds_sample_is_not_separable():
    sample, noisy = dc.FiniteSample(dc.Gaussian(), 8), dc.SignTeacher(0.2)
    runs = dc.simulate(
        dc.Linear(), dc.GD(0.1, 1), distribution=sample, teacher=noisy, dimension=3, seed=range(8)
    )
    separable = runs.margin_reason.values == ""
    runs = dc.gap_of(runs, "log_train_loss")
    assert (dc.asymptote(runs).law == "power").values.tolist() == separable.tolist()
    pooled = predictions(runs.isel(seed=[separable.argmax(), separable.argmin()]))
    assert pooled["predicted_law"] == ""
    assert "no plane" in pooled["unpredicted_reason"].item()


def test_only_the_l2_gap_is_predicted_to_close():
    predicted = dc.asymptote(dc.gap_of(flow(), "margin_gap"))
    assert predicted.law.values.tolist() == ["", "logarithmic", ""]
    assert "not the linf one" in predicted.reason.sel(margin_norm="linf").item()


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [
        ({"data": dc.TrainingSet(np.vstack([X, X[0]]), [*Y, -1])}, "no plane"),
        ({"data": dc.TrainingSet([[1, 1], [-1, 1]], [1, 0])}, "the same weight"),
        ({"data": dc.TrainingSet([[1, 0], [-1, 1]], [1, 0])}, "carries no weight"),
        ({"loss_function": "hinge"}, "exponential tail"),
        ({"target": [1, 0, 0], "initialization": None}, "not the target"),
        ({"model": dc.Linear(2), "initialization": None}, "deep network"),
        ({"model": dc.Diagonal(), "initialization": None}, "the model Diagonal"),
    ],
)
def test_elsewhere_there_is_a_reason(keywords, reason):
    predicted = dc.asymptote(flow(**keywords))
    assert np.isnan(predicted.exponent.item())
    assert reason in predicted.reason.item()


def test_a_sweep_has_each_cells_own_prediction():
    assert dc.asymptote(flow([dc.Sphere(), DATA])).law.values.tolist() == [
        "stretched",
        "logarithmic",
    ]


def test_the_loss_is_followed_beyond_underflow():
    method = dc.GD(1.0, 2000, optimizer=dc.Normalized())
    runs = dc.simulate(dc.Linear(), method, distribution=DATA, time=[2000]).compute()
    assert runs.loss.item() == 0
    assert dc.gap_of(runs, "loss").log_gap.item() == runs.log_train_loss.item() < -1000


def test_the_papers_claims_step_aside():
    checks = dc.check(flow())
    assert (checks.verdict == "not_applicable").all()
    assert set(checks.reason.values.flat) == {"needs labels from a teacher, and no TrainingSet"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("quantity", "side", "holding", "broken"),
    [
        # The greatest ℓ∞ margin is 1.635, and the flow ends at 1.313.
        ("linf_margin", "upper", lambda run: 1.32, lambda run: 1.31),
        # The flow has gap·ln t → 0.431, and loss·t → 0.757.
        (
            "l2_margin_gap",
            "upper",
            lambda run: 0.5 / np.log(run.t),
            lambda run: 0.4 / np.log(run.t),
        ),
        ("loss", "lower", lambda run: 0.75 / run.t, lambda run: 0.76 / run.t),
    ],
)
def test_a_claim_can_bound_a_margin_or_the_loss(quantity, side, holding, broken):
    late = {"late": lambda run: run.t > 1e10}
    options = {"quantity": quantity, "side": side, "hypotheses": late, "allows": ["distribution"]}
    claims = [dc.Claim("holding", holding, **options), dc.Claim("broken", broken, **options)]
    checks = dc.check(flow(), claims).sel(form="printed").compute()
    assert checks.verdict.values.tolist() == ["holds", "violated"]
    assert checks.noise_free_verdict.values.tolist() == ["holds", "violated"]
    assert checks.covered.all()
