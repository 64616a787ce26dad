import math
from math import pi

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.theory.catalogue import CLAIMS

FIGURE2 = {"initialization": [0.6, -0.8], "target": [0, 1]}


def run(model, method, start, **arguments):
    runs = dc.simulate(model, method, initialization=start, **arguments)
    return runs.compute(scheduler="synchronous")


def judged(runs, claim, form="corrected", **arguments):
    label = getattr(claim, "label", claim)
    checks = dc.check(runs, claim, **arguments)
    checks = checks.drop_vars([name for name in checks if name.startswith("noise_free")])
    return checks.sel(claim=label, form=form).compute(scheduler="synchronous")


def u_of(runs):
    return -np.log(np.tan(runs.angle.values / 2))


# No corrected claim is ever violated


def powers_of_ten(low, high):
    return st.integers(10 * low, 10 * high).map(lambda tenths: 10 ** (tenths / 10))


SIZES = st.one_of(powers_of_ten(-1, 1), powers_of_ten(-6, 6))
ANGLES = st.one_of(
    st.floats(0, pi, allow_subnormal=False),
    st.sampled_from([0, pi / 2, pi]),
    powers_of_ten(-15, -1),
    powers_of_ten(-15, -1).map(lambda small: pi - small),
)
RATES = powers_of_ten(-3, 2)
SCHEDULES = st.one_of(
    RATES,
    st.builds(dc.PowerSchedule, RATES, st.floats(-2, 1)),
    st.builds(dc.GeometricSchedule, RATES, st.floats(0.8, 1.2)),
    st.builds(dc.PiecewiseSchedule, st.fixed_dictionaries({0: RATES, 5: RATES, 50: RATES})),
)
LAWS = st.sampled_from(
    [
        dc.Sphere(),
        dc.Sphere(30),
        dc.Ball(0.1),
        dc.Gaussian(),
        dc.StudentT(2.5),
        dc.Radial(stats.expon()),
    ]
)


def several(starts, count):
    lists = st.lists(starts, min_size=count, max_size=count)
    return lists.map(lambda found: {str(number): start for number, start in enumerate(found)})


def assert_no_corrected_claim_is_violated(runs, restart=None):
    checks = dc.check(runs, restart=restart)[["verdict", "covered"]].sel(form="corrected")
    broken = (checks.verdict == "violated") & checks.covered
    assert not broken.any(), broken.to_series().loc[lambda series: series]


@pytest.mark.slow
@settings(max_examples=15)
@given(
    starts=several(st.builds(dc.Polar, ANGLES, SIZES), 6),
    depth=st.sampled_from([1, 3, 4, 7, 30]),
    until=powers_of_ten(-2, 10),
    law=LAWS,
    dimension=st.sampled_from([2, 20]),
    restart=st.none() | st.integers(0, 400),
)
def test_linear_flows_keep_the_corrected_claims(starts, depth, until, law, dimension, restart):
    runs = run(dc.Linear(depth), dc.Flow(until), starts, distribution=law, dimension=dimension)
    assert_no_corrected_claim_is_violated(runs, restart and runs.time[restart].item())


@pytest.mark.slow
@settings(max_examples=15)
@given(
    starts=several(st.builds(dc.Polar, ANGLES, SIZES | st.just(0)), 6),
    schedule=SCHEDULES,
    law=LAWS,
    dimension=st.sampled_from([2, 20]),
)
@example({"near π": dc.Polar(pi - 1e-6, 2.28)}, 0.05, dc.Ball(0.1), 2)
def test_linear_descents_keep_the_corrected_claims(starts, schedule, law, dimension):
    method = dc.GD(schedule, 1000)
    assert_no_corrected_claim_is_violated(
        run(dc.Linear(), method, starts, distribution=law, dimension=dimension)
    )


NEURONS = st.builds(dc.Polar, ANGLES | ANGLES.map(lambda angle: -angle), SIZES)
ORDINARY = st.builds(dc.Polar, st.integers(-31, 31).map(lambda k: k / 10), powers_of_ten(-1, 1))


@pytest.mark.slow
@settings(max_examples=15)
@given(
    starts=several(st.builds(dc.Pair, NEURONS | ORDINARY, NEURONS | ORDINARY), 5),
    activation=st.sampled_from(["relu", "relu", "relu", "leaky_relu", "tanh"]),
    method=st.builds(dc.Flow, powers_of_ten(-1, 5)) | st.builds(dc.GD, SCHEDULES, st.just(200)),
    law=st.sampled_from([dc.Sphere(), dc.Sphere(0.2), dc.Sphere(5), dc.Gaussian()]),
)
def test_two_neurons_keep_the_corrected_claims(starts, activation, method, law):
    time = np.unique(np.rint(np.geomspace(1, 200, 40)) - 1) * method.end / 200
    runs = run(dc.TwoNeuron(activation), method, starts, distribution=law, time=time)
    assert_no_corrected_claim_is_violated(runs)


@pytest.mark.slow
@pytest.mark.parametrize("claim", CLAIMS.values(), ids=CLAIMS)
def test_every_claim_holds_on_its_own_run_and_fails_on_a_spoiled_one(claim):
    method = dc.Flow(20) if dc.Flow in claim.methods else dc.GD(0.1, 200)
    if claim.model is dc.Linear:
        model, start = dc.Linear(4 if "5" in claim.label else 1), dc.Polar(2, 0.5)
    else:
        second = 1.5 if "8" in claim.label else -2
        model, start = dc.TwoNeuron(), dc.Pair(dc.Polar(2.5, 2), dc.Polar(second, 2))
    runs = run(model, method, start)
    checks = judged(runs, claim)
    assert (checks.verdict.item(), checks.covered.item()) == ("holds", True)
    assert checks.first_violation == math.inf

    at = checks.time.values[checks.margin.notnull()][-2]
    wrong = 1e6 if claim.side == "upper" else 1e-6
    spoiled = {"norm": wrong}
    if claim.quantity != "norm":
        angle = xr.DataArray([3.1, 0.04], dims="neuron") if "neuron" in runs.dims else 3.1
        spoiled = {"angle": angle, "log_gap": -1e6 if wrong > 1 else math.log(1 - math.cos(3.1))}
    changed = runs.assign({k: runs[k].where(runs.time != at, v) for k, v in spoiled.items()})
    checks = judged(changed, claim)
    assert (checks.verdict.item(), checks.first_violation.item()) == ("violated", at)


# The bounds against the paper's own formulas


def test_theorem1_is_the_papers_formula():
    runs = run(dc.Linear(), dc.Flow(30), dc.Polar(2.5, 1.5), distribution=dc.Gaussian())
    t, c0, turn, r = runs.time.values, math.sqrt(pi / 2), runs.turning_time.item(), 1.5
    first = 2 * c0 / (pi * r) * t - 2 * math.log(math.tan(1.25))
    r, angle = runs.turning_norm.item(), runs.turning_angle.item()
    b2 = -2 * math.log(math.tan(angle / 2)) - 4 * c0 * r / (0.6 * pi)
    second = 4 * c0 / (math.sqrt(0.6) * pi) * np.sqrt(np.maximum(t - turn, 0) + r**2 / 0.6) + b2
    gap = 2 / (np.exp(np.where(t <= turn, first, second)) + 1)
    assert judged(runs, "theorem1").bound.values == pytest.approx(np.log(gap), rel=1e-10)


def test_lemma5_is_the_papers_formula():
    runs = run(dc.Linear(5), dc.Flow(30), dc.Polar(2.5, 1.5), distribution=dc.Sphere(2))
    t = runs.time.values
    lower, upper = (1.5**-0.6 + 3 * 2 * t) ** (-5 / 3), (1.5**0.4 + 0.6 * t) ** 2.5
    checks = dc.check(runs, "lemma5").sel(form="printed")
    assert checks.bound.values == pytest.approx(np.array([lower, upper]), rel=1e-12)
    ratios = np.array([runs.norm / lower, upper / runs.norm])
    assert checks.margin.values == pytest.approx(np.log(ratios), abs=1e-12)


def test_theorem2_is_judged_up_to_and_including_the_first_acute_step():
    schedule, n = dc.PowerSchedule(0.3, 0.2), np.arange(41)
    runs = run(dc.Linear(), dc.GD(schedule, 40), dc.Polar(2.8, 2), time=n)
    rates = 0.3 * (n[:-1] + 1) ** 0.2
    sums = np.append(0, np.cumsum(rates / np.sqrt(4 + np.cumsum(rates**2))))
    wanted = math.log(1 - math.cos(2.8)) - (1 + math.cos(2.8)) / pi * sums
    first = np.flatnonzero(runs.angle <= pi / 2)[0]
    assert 2 < first < 39
    wanted[first + 1 :] = np.nan
    assert judged(runs, "theorem2").bound.values == pytest.approx(wanted, nan_ok=True)


@pytest.mark.parametrize("last_rate", [6.0, 600.0])
def test_theorem3_takes_the_largest_delta_so_far(last_rate):
    schedule, n = dc.PiecewiseSchedule({0: 1.0, 8: 9.0, 12: 0.5, 20: last_rate}), np.arange(31)
    rates, start, c0 = schedule.rates(n[:-1]), dc.Polar(1.7, 6), 0.5
    runs = run(dc.Linear(), dc.GD(schedule, 30), start, distribution=dc.Sphere(c0), time=n)
    w, norm, cosine = runs.weight.values, runs.norm.values, np.cos(runs.angle.values)
    wanted, delta, total, square = [math.log(1 - cosine[0])], 1e300, 0.0, (6 / c0) ** 2
    for k, rate in enumerate(rates):
        left = norm[k + 1] + w[k] @ w[k + 1] / norm[k]
        if cosine[k] > 0:
            delta = min(delta, left * pi / (c0 * rate * cosine[k]) - 1)
        square += rate**2 + 0.6 / c0**2 * rate
        total += rate / math.sqrt(square)
        b = delta * (1 + cosine[0]) / (pi + delta * pi)
        wanted.append(wanted[0] - b * total if delta > 0 else math.nan)
    assert math.isnan(wanted[-1]) == (last_rate == 600)
    assert judged(runs, "theorem3").bound.values == pytest.approx(wanted, rel=1e-9, nan_ok=True)


def test_corollary1_begins_where_the_projection_reaches_r1():
    runs = run(dc.Linear(), dc.GD(0.5, 60), dc.Polar(2, 1), time=range(61))
    first = np.flatnonzero(runs.weight.sel(coordinate=0) >= 0.5 * (1 + 1 / pi))[0]
    state, k = runs.isel(time=first), np.arange(1, 61 - first)
    sums = np.append(0, np.cumsum(0.5 / np.sqrt(state.norm.item() ** 2 + 0.55 * k)))
    wanted = state.log_gap.item() - (1 + math.cos(state.angle)) / (2 * pi) * sums
    bound = judged(runs, "corollary1").bound.values
    assert np.isnan(bound[:first]).all()
    assert bound[first:] == pytest.approx(wanted)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "model", "start"),
    [
        ("theorem2", dc.Linear(), dc.Polar(3.1, 20)),
        ("theorem3", dc.Linear(), dc.Polar(0.5, 10)),
        ("theorem9", dc.TwoNeuron(), dc.Pair([10, 1], [0, -10])),
    ],
)
def test_bounds_do_not_depend_on_the_recorded_times(claim, model, start):
    # The one large step, which breaks condition (1) or crosses v, lies between sparse records.
    method, few = dc.GD(dc.PiecewiseSchedule({0: 0.05, 3: 0.1, 25: 400, 26: 0.1}), 60), [7, 20, 60]
    dense = judged(run(model, method, start, time=range(61)), claim).bound.sel(time=few)
    sparse = judged(run(model, method, start, time=few), claim).bound
    assert sparse.notnull().values.tolist() == [True, True, False]
    xr.testing.assert_allclose(sparse, dense, rtol=1e-13)


def test_sums_carry_on_across_slices_of_the_schedule():
    steps = 150_000
    runs = run(dc.Linear(), dc.GD(1e-3, steps), dc.Polar(3, 1e3), time=[steps])
    total = (1e-3 / np.sqrt(1e6 + 1e-6 * np.arange(1, steps + 1))).sum()
    fall = math.log(1 - math.cos(3)) - judged(runs, "theorem2").bound.item()
    assert fall == pytest.approx((1 + math.cos(3)) / pi * total, rel=1e-9)


# Restarts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "depth"), [("theorem1", 1), ("theorem5_lower", 4), ("theorem5_upper", 4)]
)
def test_a_restarted_bound_is_that_of_a_run_from_the_state_there(claim, depth):
    runs = run(dc.Linear(depth), dc.Flow(30), [-0.8, -0.6], time=np.arange(31.0))
    state = runs.sel(time=18)
    start = dc.Polar(state.angle.item(), state.norm.item())
    fresh = run(dc.Linear(depth), dc.Flow(12), start, time=np.arange(13.0))
    plain, restarted = (judged(runs, claim, restart=at) for at in (None, {claim: 18}))
    assert restarted.bound.values[18:] == pytest.approx(
        judged(fresh, claim).bound.values, rel=1e-10
    )
    assert (restarted.bound.values[:18] == plain.bound.values[:18]).all()
    assert restarted.verdict == "holds"


def test_a_lower_bound_ignores_a_restart_before_the_turn():
    runs = run(dc.Linear(), dc.Flow(10), [-0.8, -0.6], time=np.arange(11.0))
    xr.testing.assert_identical(judged(runs, "theorem1", restart=1), judged(runs, "theorem1"))


@pytest.mark.parametrize(
    ("restart", "message"),
    [(1.4, "recorded time, such as 1"), (-1, "restart"), ({"theorem2": 1}, "unknown claim")],
)
def test_a_bad_restart_is_refused(restart, message):
    runs = dc.simulate(dc.Linear(), dc.Flow(2), time=[0, 1, 2], **FIGURE2)
    with pytest.raises(ValueError, match=message):
        dc.check(runs, "theorem1", restart=restart)


# Verdicts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("claim", "model", "method", "start", "reason"),
    [
        ("theorem1", dc.Linear(2), dc.Flow(1), [0, 1], "depth 1"),
        ("theorem1", dc.Linear(), dc.Flow(1), [-1, 0], "not exactly opposite"),
        ("theorem1", dc.Linear(), dc.Flow(1), [0, 0], "away from the origin"),
        ("theorem1", dc.TwoNeuron(), dc.Flow(1), dc.Pair([0, 1], [1, 1]), "the model Linear"),
        ("theorem2", dc.Linear(), dc.Flow(1), [-1, 1], "steps"),
        ("theorem2", dc.Linear(), dc.GD(0.1, 5), [0, 1], "v·w < 0"),
        ("theorem3", dc.Linear(), dc.GD(100, 5), dc.Polar(0.5, 10), "condition (1)"),
        ("corollary1", dc.Linear(), dc.GD(0.1, 5), [-1, 1], "R1"),
        ("theorem5_lower", dc.Linear(2), dc.Flow(1), [0, 1], "depth 3"),
        ("theorem6", dc.Linear(), dc.Flow(1), [0, 1], "the model TwoNeuron"),
        ("theorem6", dc.TwoNeuron("tanh"), dc.Flow(1), dc.Pair([0, 1], [0, -1]), "ReLU"),
        ("theorem6", dc.TwoNeuron(), dc.Flow(1), dc.Pair([0, 1], [1, 1]), "opposite sides"),
        ("theorem8", dc.TwoNeuron(), dc.Flow(1), dc.Pair([0, 1], [1, -1]), "same side"),
        ("theorem8", dc.TwoNeuron(), dc.Flow(1), dc.Pair([1, 1], [0, 1]), "θ1 > θ2"),
        ("theorem9", dc.TwoNeuron(), dc.GD(50, 5), dc.Pair([1, 0.1], [0, -1]), "no crossing"),
    ],
)
def test_not_applicable_gives_the_reason(claim, model, method, start, reason):
    checks = judged(run(model, method, start), claim)
    assert checks.verdict == "not_applicable"
    assert reason in checks.reason.item()
    assert checks.margin.isnull().all()
    assert checks.first_violation == math.inf


def test_hypotheses_come_from_each_run_and_not_from_its_label():
    runs = run(dc.Linear(), dc.GD(0.1, 5), {"obtuse": dc.NormalStart()}, seed=range(16))
    applies = judged(runs, "theorem2").verdict != "not_applicable"
    assert 0 < applies.sum() < 16
    assert (applies == (runs.start_angle > pi / 2)).all()


@pytest.mark.slow
def test_covered_needs_the_method_symmetry_and_no_weight_decay():
    def covered(method):
        laws = [dc.Sphere(), dc.Anisotropic([[1, 0], [0, 9]]), dc.FiniteSample(dc.Sphere(), 9)]
        runs = dc.simulate(dc.Linear(), method, distribution=laws, **FIGURE2)
        found = dc.check(runs, ["theorem1", "proposition2"]).covered.sel(form="printed")
        return found.transpose("claim", ...).values.astype(int).tolist()

    assert covered(dc.Flow(1)) == [[1, 0, 0], [1, 1, 1]]
    assert covered(dc.GD(0.1, 5)) == [[0, 0, 0], [1, 1, 1]]
    assert covered(dc.SGD(0.1, 4, 5)) == covered(dc.Flow(1, weight_decay=0.1)) == [[0, 0, 0]] * 2


def test_a_diverged_run_never_holds():
    rates = {"calm": 0.1, "wild": dc.GeometricSchedule(1, 10)}
    runs = run(dc.Linear(), dc.GD(rates, 400), [-1, 1])
    assert runs.status.values.tolist() == ["ok", "diverged"]
    checks = dc.check(runs)
    assert (checks.verdict.sel(learning_rate="calm", claim="proposition2") == "holds").all()
    assert (checks.verdict.sel(learning_rate="wild") != "holds").all()
    wild = checks.sel(learning_rate="wild", claim="proposition2", form="printed")
    assert (wild.verdict.item(), wild.reason.item()) == ("no_data", "the run diverged")


def test_missing_numbers_are_no_data():
    runs = run(dc.Linear(), dc.Flow(5), [0, 1])
    for poor in (runs.isel(time=[0]), runs.assign(log_gap=runs.log_gap.where(runs.time == 0))):
        assert judged(poor, "theorem1").verdict == "no_data"


def test_nothing_beneath_the_resolution_is_judged():
    runs = run(dc.TwoNeuron(), dc.Flow(2000), dc.Pair(dc.Polar(0.5), dc.Polar(pi + 0.5)))
    beneath = runs.log_gap.min("neuron") < np.log(runs.resolution**2 / 2)
    assert beneath.any()
    # The noise there is in no order, and would break a monotone bound.
    monotone = dc.Claim("up", lambda run: 0, quantity="direction_gain", model=dc.TwoNeuron)
    absurd = dc.Claim("absurd", lambda run: np.where(run.u[0] > 20, 1e3, 0), model=dc.TwoNeuron)
    for claim in (monotone, absurd):
        checks = judged(runs, claim)
        assert checks.verdict == "holds"
        assert checks.margin[beneath].isnull().all()


@pytest.mark.parametrize(("excess", "verdict"), [(0, "holds"), (1e-6, "violated")])
def test_verdicts_are_sharp_far_below_the_range_of_the_gap(excess, verdict):
    exact = dc.Claim("exact", lambda run: (run.u0 + run.c0 * run.t / pi) * (1 + excess))
    runs = run(dc.Linear(2), dc.Flow(1e6), [0, 1], time=[1e6])
    assert runs.log_gap < -6e5
    assert judged(runs, exact).verdict == verdict


# A user's own claims


def test_a_conjecture_in_ten_lines():
    conjecture = dc.Claim(
        "as_fast_as_depth_2",
        lambda run: run.u0 + run.c0 * run.t / np.pi,
        statement="A deep net turns at least as fast as one of depth 2.",
        hypotheses={"a deep net": lambda run: run.depth > 2},
    )
    runs = run(dc.Linear([1, 4]), dc.Flow(10), dc.Polar(0.3, [0.1, 2]))
    checks = dc.check(runs, [conjecture, "theorem1"]).sel(claim=conjecture.label, form="printed")
    assert checks.verdict.values.tolist() == [["not_applicable"] * 2, ["violated", "holds"]]
    assert checks.statement == conjecture.statement
    u = u_of(runs.sel(depth=4))
    wanted = u - u[:, :1] - runs.time.values / pi
    assert checks.margin.sel(depth=4).values == pytest.approx(wanted, abs=1e-12)


def test_a_conjecture_on_the_loss():
    falls = dc.Claim("falls", lambda run: run["loss"][:, :1], quantity="loss", side="upper")
    runs = run(dc.Linear(), dc.GD([0.1, 100], 5), dc.Polar(0.5, 5))
    assert judged(runs, falls).verdict.values.tolist() == ["holds", "violated"]


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"label": ""}, ValueError, "label"),
        ({"printed": 1.0}, TypeError, "printed must be a function"),
        ({"corrected": 0.0}, TypeError, "corrected must be a function"),
        ({"statement": None}, TypeError, "statement"),
        ({"quantity": "directon"}, ValueError, "did you mean 'direction'"),
        ({"quantity": "separation"}, ValueError, "TwoNeuron"),
        ({"side": "above"}, ValueError, "side"),
        ({"model": dc.Linear(2)}, TypeError, "the class .*Linear"),
        ({"methods": dc.GD}, TypeError, "methods"),
        ({"hypotheses": [len]}, TypeError, "hypotheses"),
        ({"hypotheses": {"deep": True}}, TypeError, "deep must be a function"),
    ],
)
def test_a_bad_claim_is_refused(arguments, error, message):
    with pytest.raises(error, match=message):
        dc.Claim(**{"label": "mine", "printed": lambda run: 0} | arguments)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda run: run["los"], "did you mean 'loss'"),
        (lambda run: run.u0, "Reduce over the neurons"),
        (lambda run: run.step_sum(run.c0, np.square), "a Flow has none"),
        (lambda run: None, "returned None"),
    ],
)
def test_a_faulty_formula_is_an_error_and_not_a_verdict(formula, message):
    runs = run(dc.TwoNeuron(), dc.Flow(1), dc.Pair([0, 1], [1, 1]))
    with pytest.raises(ValueError, match=message):
        judged(runs, dc.Claim("mine", formula, model=dc.TwoNeuron))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (lambda run: run.learning_rate * run.t, "'learning_rate'.*choose from.* u0.*run.setting"),
        (lambda run: run.setting.momentum, "no attribute 'momentum'; it has.*batch_size"),
        (lambda run: run["los"], "did you mean 'loss'"),
    ],
)
def test_a_formula_that_reads_what_is_not_there_fails_at_the_call(formula, message, simulated):
    runs = dc.simulate(dc.Linear([1, 2]), dc.GD(0.1, 5), **FIGURE2)
    deep = {"deep": lambda run: run.depth == 2}
    for claim in (
        dc.Claim("bound", formula, hypotheses=deep),
        dc.Claim("hypothesis", lambda run: 0.0, hypotheses=deep | {"odd": formula}),
    ):
        with pytest.raises(ValueError, match=message):
            dc.check(runs, claim)
    assert not simulated


def test_any_other_mistake_in_a_formula_is_not_blamed_on_xarray():
    runs = dc.simulate(dc.Linear(), dc.Flow(1), **FIGURE2)
    with pytest.raises(ValueError, match="object has no attribute 'cummax'"):
        dc.check(runs, dc.Claim("mine", lambda run: run.u.cummax())).verdict.values  # noqa: B018


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stated", "words"),
    [
        ({"optimizer": dc.Momentum(0.5)}, "the optimizer momentum"),
        ({"teacher": dc.SignTeacher(0.1)}, "the teacher sign"),
        ({"loss_function": "hinge"}, "the loss function hinge"),
        ({"weight_decay": 0.1}, "weight decay"),
        ({"distribution": dc.Anisotropic([[1, 0], [0, 4]])}, "inputs that are not spherically"),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) else "",
)
def test_whatever_is_beyond_the_paper_is_uncovered_by_name(stated, words):
    of_method = {name: v for name, v in stated.items() if name in ("optimizer", "weight_decay")}
    of_task = {name: value for name, value in stated.items() if name not in of_method}
    sweep = dc.simulate(dc.Linear(), dc.GD(0.1, 5, **of_method), **of_task, **FIGURE2)
    mine = dc.Claim("mine", lambda run: run.u0, methods=[dc.GD])
    checks = dc.check(sweep, [mine, "theorem3", "theorem1"])
    assert not checks.covered.any()
    first, second, third = checks.uncovered_reason.values
    assert first == second
    assert first.startswith(words)
    assert third == f"GD; {first}"
    allowing = dc.Claim("mine", lambda run: run.u0, methods=[dc.GD], allows=list(stated))
    assert dc.check(sweep, allowing).covered.all()


def test_a_class_of_ones_own_is_uncovered_though_it_changes_nothing():
    class Faithful(dc.SignTeacher):
        pass

    sweep = dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 5), teacher=Faithful(), **FIGURE2)
    checks = dc.check(sweep, dc.Claim("mine", lambda run: run.u0, methods=[dc.SGD]))
    assert checks.uncovered_reason.values.tolist() == ["the teacher faithful"]


@pytest.mark.slow
def test_linears_claims_are_read_on_a_linear_mlp_and_not_covered():
    starts = {
        "balanced": dc.Layers([[[-0.8, -0.6]], [[1.0]], [[1.0]]]),
        "unbalanced": dc.Layers([[[-5.0, -3.75]], [[0.4]], [[0.4]]]),
    }
    checks = dc.check(dc.simulate(dc.MLP(3, 1, "identity"), dc.Flow(10), initialization=starts))
    linear = dc.check(run(dc.Linear(3), dc.Flow(10), [-0.8, -0.6]))
    balanced = checks.compute().sel(initialization="balanced")
    assert (balanced.verdict == linear.verdict).all()
    np.testing.assert_allclose(balanced.margin, linear.margin, atol=1e-7)
    found = dc.violations(checks).sel(claim="theorem5_lower", form="corrected").compute()
    assert found.conclusion.values.tolist() == ["holds", "violated"]
    assert (found.uncovered_reason == "the model MLP").all()
    assert (found.reference_verdict == "").all()


@pytest.mark.slow
def test_no_claim_applies_to_a_nonlinear_mlp_beside_a_linear_one():
    runs = dc.simulate(dc.MLP(3, 2, ["relu", "identity"]), dc.SGD(0.01, 4, 5))
    checks = dc.check(runs, "lemma5_upper").sel(form="printed").compute().squeeze()
    assert checks.reason.values.tolist() == ["needs the model Linear", ""]
    assert checks.reference.values.tolist() == ["", "flow"]


def test_unsolved_and_missing_runs_never_hold():
    runs = run(dc.Linear(), dc.Flow(5), dc.Polar([1, 2, 2.5]))
    status = runs.status.copy(data=["ok", "unsolved", "ok"])
    spoiled = runs.assign(status=status).where(runs.polar_angle != 2.5)
    checks = judged(spoiled, "theorem1")
    assert checks.verdict.values.tolist() == ["holds", "no_data", "no_data"]
    assert checks.reason.values.tolist() == ["", "the solver gave up", "the run is missing"]
    found = dc.violations(dc.check(spoiled, "theorem1")).conclusion.sel(form="printed")
    assert found.values.ravel().tolist() == ["holds", "not_tested", "not_tested"]


def test_choosing_claims():
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(1), initialization=dc.Pair([0, 1], [1, 1]))
    wanted = [
        "proposition4",
        "corollary2",
        "lemma7",
        "theorem6",
        "theorem8",
        "theorem8_time",
        "theorem9",
    ]
    assert dc.check(runs).claim.values.tolist() == wanted
    assert dc.check(runs, "theorem5").claim.values.tolist() == ["theorem5_lower", "theorem5_upper"]
    for claims, message in [
        ("theorem66", "'theorem6'"),
        ([], "empty"),
        (["lemma7"] * 2, "repeats"),
    ]:
        with pytest.raises(ValueError, match=message):
            dc.check(runs, claims)
    with pytest.raises(ValueError, match="neuron"):
        dc.check(runs.sel(neuron=1))


@pytest.mark.parametrize("name", ["turning_time", "step_slack", "norm"])
def test_runs_that_lack_a_variable_are_refused(name):
    runs = dc.simulate(dc.Linear(), dc.GD(0.1, 5), **FIGURE2)
    with pytest.raises(ValueError, match=name):
        dc.check(runs.drop_vars(name))


# As a citizen of xarray


@pytest.fixture(scope="module")
def sweep():
    method, grid = dc.SGD([0.05, 0.2], 8, 40), dc.Polar([1, 2.5], [0.5, 2])
    runs = dc.simulate(dc.Linear([1, 3]), method, initialization=grid, seed=range(2))
    return runs, dc.check(runs).compute()


def assert_same(found, wanted):
    xr.testing.assert_equal(found.compute().transpose(*wanted.margin.dims, ...), wanted)


@pytest.mark.slow
def test_check_is_lazy(sweep):
    def refuse(*arguments, **options):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        checks = dc.check(sweep[0])
    assert all(checks[name].chunks for name in ("margin", "verdict", "noise_free_verdict"))
    assert all(variable.dtype != object for variable in checks.variables.values())


@pytest.mark.slow
@pytest.mark.parametrize(
    "selection",
    [{"depth": 1, "seed": 1}, {"initialization": [3, 0], "learning_rate": 1}, {"time": [0, 9, 40]}],
    ids=str,
)
def test_check_commutes_with_selection(sweep, selection):
    runs, checks = sweep
    # Bounds that look back at other records are left out, since those may have been dropped.
    claims = ["theorem1", "theorem3", "theorem5_lower"]
    names = ["bound", "margin"] if "time" in selection else list(checks.data_vars)
    wanted = checks.sel(claim=claims).isel(selection)[names]
    assert_same(dc.check(runs.isel(selection), claims)[names], wanted)


@pytest.mark.slow
def test_check_after_concat(sweep):
    runs, checks = sweep
    parts = [runs.isel(depth=[index]) for index in range(2)]
    joined = xr.concat(parts, "depth", data_vars="all", coords="minimal", compat="override")
    assert_same(dc.check(joined), checks)


@pytest.mark.slow
def test_check_after_reset_coords(sweep):
    runs, checks = sweep
    assert_same(dc.check(runs.reset_coords()), checks)


@pytest.mark.slow
def test_check_after_unstack(sweep):
    runs, checks = sweep

    def unstack(data):
        return data.set_index(initialization=["polar_angle", "polar_norm"]).unstack()

    assert_same(dc.check(unstack(runs)), unstack(checks))


@pytest.mark.slow
def test_check_after_netcdf(sweep, tmp_path):
    runs, checks = sweep
    runs.compute().drop_attrs().to_netcdf(tmp_path / "runs.nc")
    assert_same(dc.check(xr.load_dataset(tmp_path / "runs.nc")), checks)
    checks.to_netcdf(tmp_path / "checks.nc")
    assert_same(xr.load_dataset(tmp_path / "checks.nc"), checks)


def test_an_inequality_is_not_taken_for_a_bound():
    runs = dc.simulate(dc.Linear(), dc.Flow(1), initialization=dc.Polar(2.5))
    with pytest.raises(ValueError, match="returned booleans"):
        dc.check(runs, dc.Claim("mine", lambda run: run.u >= run.u0)).compute()
