"""Each statement that is false as printed, with its counterexample's numbers."""

import math
from math import pi, radians

import numpy as np
import pytest
from scipy.optimize import brentq

import dirconv_xr as dc
from dirconv_xr.auditing.appendix import STATEMENTS as APPENDIX
from dirconv_xr.auditing.first_principles import Circles, PairPoint, Point, Weight
from dirconv_xr.auditing.shallow import STATEMENTS as SHALLOW

FIGURE2 = {"initialization": [0.6, -0.8], "target": [0, 1]}
POINTWISE = {statement.label: statement for statement in (*SHALLOW, *APPENDIX)}


def final(model, method, **arguments):
    return dc.simulate(model, method, **arguments).compute().isel(time=-1)


@pytest.mark.parametrize(
    ("claim", "model", "method", "start", "cosines"),
    [
        (
            "theorem5_lower",
            dc.Linear(4),
            dc.Flow(1),
            [-0.8, -0.6],
            (-0.6932678405, -0.6345000971, -0.7276725953),
        ),
        (
            "theorem5_lower",
            dc.Linear(4),
            dc.Flow(1),
            dc.Polar(0.3, 3),
            (0.9862929780, 0.9983298175, 0.9849477219),
        ),
        (
            "theorem5_upper",
            dc.Linear(4),
            dc.Flow(0.1),
            dc.Polar(pi / 3),
            (0.5235920404, 0.1748128407, 0.5241843214),
        ),
        (
            "theorem6",
            dc.TwoNeuron(),
            dc.Flow(1),
            dc.Pair([3, 4], [4, -3]),
            (0.6333698549, 0.8079348988, 0.6141689475),
        ),
        (
            "theorem6",
            dc.TwoNeuron(),
            dc.Flow(300),
            dc.Pair([10, 1], [0, -10]),
            (0.9871558187, 0.9931128713, math.nan),
        ),
        (
            "theorem9",
            dc.TwoNeuron(),
            dc.GD(0.1, 100),
            dc.Pair([-12, 5], [12, -5]),
            (-0.8995682019, -0.7703527112, -0.9167222403),
        ),
    ],
    ids=["5 before T", "5 after T", "5 upper", "6", "6 and Remark 8", "9"],
)
def test_true_printed_and_corrected_cosines(claim, model, method, start, cosines):
    runs = dc.simulate(model, method, initialization=start).compute()
    checks = dc.check(runs, claim).sel(claim=claim)
    log_gaps = [runs.log_gap.isel(time=-1).min(), *checks.bound.isel(time=-1)]
    assert 1 - np.exp(log_gaps) == pytest.approx(cosines, abs=1e-9, nan_ok=True)
    assert checks.verdict.values.tolist() == ["violated", "holds"]
    assert checks.covered.all()


def test_theorem6_stops_applying_at_the_crossing():
    start, crossing = dc.Pair([10, 1], [0, -10]), 10.28707856
    time = [crossing - 1e-5, crossing + 1e-5]
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(300), initialization=start, time=time).compute()
    assert runs.crossing_time.item() == pytest.approx(crossing, abs=1e-7)
    margin = dc.check(runs, "theorem6").margin.sel(claim="theorem6", form="corrected")
    assert margin.notnull().values.tolist() == [True, False]


def test_theorem8_meeting_time():
    meeting, latest = 2.7426666875, 4.3448004534
    start, time = dc.Pair(dc.Polar(2 * pi / 3), dc.Polar(pi / 3)), [0, 1, meeting, latest - 1e-3]
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(5), initialization=start, time=time).compute()
    first, second = runs.angle.sel(time=meeting).values
    assert first == pytest.approx(second, abs=1e-9)
    checks = dc.check(runs, "theorem8_time").sel(claim="theorem8_time")
    assert checks.verdict.values.tolist() == ["violated", "holds"]
    assert checks.first_violation.sel(form="printed") == 1
    # The corrected bound on u1 + u2 arrives at 0 at the latest meeting time.
    near = dc.simulate(
        dc.TwoNeuron(), dc.Flow(5), initialization=start, time=[latest - 1e-9, latest + 1e-9]
    )
    before, after = dc.check(near, "theorem8_time").bound.sel(form="corrected").values[0]
    assert before < after == 0


def test_theorem8_is_monotone_only_until_the_angles_meet():
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(300), initialization=dc.Pair([9, 7], [9, 1]))
    runs = runs.compute()
    checks = dc.check(runs, ["theorem8"]).sel(claim="theorem8")
    assert checks.verdict.values.tolist() == ["violated", "holds"]
    first, second = runs.angle.sel(time=checks.first_violation.sel(form="printed")).values
    assert first < second


def test_lemma2_4():
    point, statement = Point(Circles.of(5), Weight(pi / 3, 1 / pi)), POINTWISE["lemma2_4"]
    assert point.growth == pytest.approx(-0.0218507471, abs=1e-10)
    assert statement.printed.given(point)
    assert not statement.printed.then(point).held
    assert not statement.corrected.given(point)


def test_proposition8():
    pair = PairPoint(Circles.of(5), Weight(radians(30), 1), Weight(radians(165), 20))
    statement = POINTWISE["proposition8"]
    assert pair.turn == pytest.approx(-0.0196474873, abs=1e-10)
    assert statement.printed.given(pair)
    assert not statement.printed.then(pair).held
    assert not statement.corrected.given(pair)


def test_appendix_a1():
    rates = [7 * 30 + 4, (2 * pi + 2) * 30 + 4]
    step = final(
        dc.Linear(), dc.GD(rates, 1), distribution=dc.Gaussian(), initialization=[0.79, 0.1]
    )
    assert step.weight.sel(coordinate=0).values == pytest.approx(
        [49.09584052, 57.78537484], abs=1e-8
    )
    assert 30 * step.c0.values * (1 + 1 / pi) == pytest.approx([49.56769253] * 2, abs=1e-8)


def test_remark1():
    runs = final(dc.Linear(), dc.Flow(1), initialization=[0, 1], dimension=[2, 3])
    assert runs.c0.values == pytest.approx([1, pi / 4], abs=1e-12)


def test_remark6():
    runs = final(dc.Linear([3, 4, 6]), dc.Flow(5), **FIGURE2)
    assert np.cos(runs.angle.values) == pytest.approx([-0.0614, -0.3068, -0.5047], abs=5e-5)


def test_remark7():
    runs = dc.simulate(dc.Linear(4), dc.Flow(1e6), time=[1e4, 1e6], **FIGURE2)
    assert runs.norm.values == pytest.approx([994.48769473, 21450.048154], rel=1e-9)


def test_remark9():
    method, start = dc.GD(dc.PowerSchedule(0.1, -1), 20), dc.Pair([1, 0.01], [0, -1])
    runs = dc.simulate(dc.TwoNeuron(), method, initialization=start, time=range(21)).compute()
    across = runs.weight.sel(neuron=1, coordinate=1)
    assert across.time[across < 0][0] == 17
    assert runs.crossing_time == runs.flow_time.sel(time=17)


def test_lemma10_hypothesis_is_never_met():
    def widest(norm):
        angle = brentq(lambda a: Point(Circles.of(1), Weight(a, norm)).growth, 0, pi / 2)
        return norm * math.sin(angle)

    assert 1.92 < max(widest(norm) for norm in np.geomspace(0.1, 200, 30)) < 1.925


def test_figure2_turning_times():
    runs = final(dc.Linear([1, 4]), dc.Flow(1), **FIGURE2)
    assert runs.turning_time.values == pytest.approx([2.4486655356, 8.6632890895], abs=1e-9)
