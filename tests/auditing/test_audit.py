import math
import re
from math import pi

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import quad

import dirconv_xr as dc
from dirconv_xr.auditing import audit as audit_run
from dirconv_xr.auditing.first_principles import Circles, PairPoint, Point, Weight
from dirconv_xr.auditing.orders import Row, sums_grow
from dirconv_xr.auditing.shallow import keeps_growing
from dirconv_xr.auditing.statement import Trial, at_least, at_most, equal, judge, positive
from dirconv_xr.theory.linear import sum_minus, sum_plus

# Each with a number from its counterexample.
FALSE_AS_PRINTED = {
    "remark1": "0.7853981634",
    "lemma2_4": "-0.0218507471",
    "theorem5_lower": "-0.6932678405",
    "theorem5_late": "0.986292978",
    "theorem5_upper": "0.5235920404",
    "remark6": "-0.0614, -0.3068, -0.5047",
    "remark7": "power 0.6667",
    "theorem6": "0.6333698549",
    "remark8": "0.9871558187",
    "theorem8": "[9, 7]",
    "theorem8_time": "2.0943951",
    "theorem9": "-0.8995682019",
    "remark9": "n = 17",
    "appendix_a1_step": "49.09584052",
    "proposition8": "-0.0196474873",
}
STATEMENTS = {statement.label: statement for statement in audit_run.STATEMENTS}


@pytest.fixture(scope="module")
def calls():
    return []


@pytest.fixture(scope="module")
def result(calls):
    return dc.audit(cases=4, progress=lambda *call: calls.append(call))


def with_verdict(result, form, verdict):
    return result.statement[result.verdict.sel(form=form) == verdict].values.tolist()


def drawn(family):
    return list(family(np.random.default_rng(0), 8))


@pytest.mark.slow
def test_every_numbered_statement_has_a_row(result):
    counts = {"Proposition": 8, "Lemma": 10, "Theorem": 9, "Corollary": 2, "Remark": 9}
    wanted = {f"{kind} {n + 1}" for kind, count in counts.items() for n in range(count)}
    found = {re.split(r"[,(]", title)[0] for title in result.title.values}
    assert found == wanted | {"Appendix A.1"}
    assert result.indexes["statement"].is_unique


@pytest.mark.slow
def test_the_false_statements_are_found_and_no_others(result):
    assert with_verdict(result, "printed", "violated") == list(FALSE_AS_PRINTED)
    assert result.statement[result.correction != ""].values.tolist() == list(FALSE_AS_PRINTED)
    assert with_verdict(result, "corrected", "vacuous") == ["lemma10"]
    assert with_verdict(result, "corrected", "not_checkable") == ["theorem4_rate", "theorem7_rate"]
    assert len(with_verdict(result, "corrected", "holds")) == result.sizes["statement"] - 3


@pytest.mark.slow
@pytest.mark.parametrize("label", FALSE_AS_PRINTED)
def test_a_counterexample_comes_with_its_numbers(result, label):
    assert FALSE_AS_PRINTED[label] in result.detail.sel(statement=label, form="printed").item()


@pytest.mark.slow
def test_counts_agree_with_verdicts(result):
    assert ((result.n_held < result.n_cases) == (result.verdict == "violated")).all()
    assert ((result.n_cases > 0) == result.verdict.isin(["holds", "violated"])).all()
    assert (result.detail != "").where(result.verdict != "holds", True).all()


@pytest.mark.slow
def test_progress_counts_up_to_the_total(result, calls):
    total = result.sizes["statement"]
    assert [call[1:] for call in calls] == [(done, total) for done in range(total + 1)]
    assert [call[0] for call in calls[:-1]] == result.title.values.tolist()


@pytest.mark.slow
def test_the_result_survives_netcdf(result, tmp_path):
    result.to_netcdf(tmp_path / "audit.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "audit.nc"), result)


def test_cases_are_seeded(monkeypatch):
    monkeypatch.setattr(audit_run, "STATEMENTS", [STATEMENTS["lemma2_4"], STATEMENTS["lemma6"]])
    first = dc.audit(seed=1, cases=4)
    xr.testing.assert_identical(first, dc.audit(seed=1, cases=4))
    assert not first.n_cases.equals(dc.audit(seed=2, cases=4).n_cases)


@pytest.mark.parametrize("arguments", [{"seed": -1}, {"cases": 0}, {"progress": True}])
def test_bad_arguments_are_refused(arguments):
    with pytest.raises((TypeError, ValueError), match=next(iter(arguments))):
        dc.audit(**arguments)


def test_verdicts_follow_from_the_cases():
    def finding(cases, limit=False):
        trial = Trial(None, lambda x: at_most("x", x, 1), lambda x: x != 0)
        return judge(trial, lambda family: cases, limit)

    assert finding([0, 1, 0.5]) == ("holds", "", 2, 2)
    assert finding([1, 3, 2]) == ("violated", "3: x = 3, but should be ≤ 1", 3, 1)
    assert finding([1, 3], limit=True).verdict == "inconclusive"
    assert finding([0]).verdict == "vacuous"


def test_nan_never_holds():
    compared = [compare("x", math.nan, 0) for compare in (at_least, at_most, equal)]
    assert not any(c.held for c in (*compared, positive("x", math.nan)))


@pytest.mark.parametrize(
    "label",
    [
        *("proposition3", "lemma1", "lemma2_1", "lemma2_2", "lemma3", "remark3", "lemma4"),
        *("lemma8", "appendix_a1_general", "lemma9", "proposition6"),
    ],
)
def test_a_wrong_gradient_breaks_the_pointwise_statements(label, monkeypatch):
    trial = STATEMENTS[label].printed
    cases = drawn(trial.cases)
    monkeypatch.setattr(Point, "force", property(lambda p: -30 * p.inputs.c0 * np.ones(2)))
    assert judge(trial, lambda family: cases, False).verdict == "violated"


@pytest.mark.parametrize(
    ("total", "row"),
    [
        (sum_minus, Row(-1, lambda n: np.sqrt(np.log(n)))),
        (sum_minus, Row(-0.5, np.sqrt)),
        (sum_minus, Row(-1.5, np.log)),
        (sum_minus, Row(None, np.sqrt)),
        (lambda run: sum_plus(run, run.r0), Row(-1, np.log)),
        (lambda run: sum_plus(run, run.r0), Row(-0.25, np.sqrt)),
    ],
)
def test_a_wrong_order_of_growth_is_noticed(total, row):
    found = judge(sums_grow(total, [row]), drawn, False)
    assert (found.verdict, found.n_held) == ("violated", 0)


def test_a_bounded_norm_does_not_pass_for_a_growing_one():
    t = 10.0 ** np.arange(5)
    assert keeps_growing(t**0.1).held
    assert not keeps_growing(5 - t**-0.1).held
    assert not keeps_growing(1 / t).held


# The quadrature, against differences of a loss that SciPy integrates


def loss(output, radius):
    def integrand(phi):
        x = radius * np.array([math.cos(phi), math.sin(phi)])
        return np.logaddexp(0, -np.sign(x[0]) * output(x))

    halves = [(-pi / 2, pi / 2), (pi / 2, 3 * pi / 2)]
    return (
        sum(quad(integrand, *h, epsabs=1e-13, epsrel=1e-13, limit=200)[0] for h in halves) / 2 / pi
    )


def descent_direction(function, w, step=1e-4):
    return [(function(w - h) - function(w + h)) / (2 * step) for h in step * np.eye(2)]


@pytest.mark.parametrize(("angle", "norm"), [(0.4, 0.3), (-2.5, 20)])
def test_linear_force_and_curvature(angle, norm):
    point = Point(Circles.of(1, 10), Weight(angle, norm))

    def mixed(w):
        return (loss(lambda x: w @ x, 1) + loss(lambda x: w @ x, 10)) / 2

    w = point.w.vector
    assert point.force == pytest.approx(descent_direction(mixed, w), abs=1e-7)
    laplacian = sum(mixed(w + h) + mixed(w - h) - 2 * mixed(w) for h in 1e-3 * np.eye(2)) / 1e-6
    assert point.curvatures.sum() == pytest.approx(laplacian, rel=1e-4)


@pytest.mark.parametrize("neuron", [1, 2])
@pytest.mark.parametrize(("name", "sigma"), [("relu", lambda z: max(z, 0)), ("tanh", math.tanh)])
def test_two_neuron_force(name, sigma, neuron):
    pair = PairPoint(Circles.of(2), Weight(0.7, 3), Weight(-2, 0.5), neuron, name)

    def of_own(w):
        first, second = (w, pair.second.vector) if neuron == 1 else (pair.first.vector, w)
        return loss(lambda x: sigma(first @ x) - sigma(second @ x), 2)

    assert pair.force == pytest.approx(descent_direction(of_own, pair.own.vector), abs=1e-7)


def test_gaussian_constants():
    inputs = Circles.gaussian()
    assert [inputs.c0, inputs.c1, inputs.c2] == pytest.approx(
        [math.sqrt(pi / 2), math.sqrt(2 / pi), 1], abs=1e-13
    )
