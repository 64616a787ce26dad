"""The claims of the paper's Sections 3 and 4, about linear networks.

The paper writes its bounds as cos θ ≥ 1 - 2/(e^X + 1), which says u ≥ X/2.
"""

import functools
from math import pi

import numpy as np

from ..problem.angles import angle_to_u, u_to_log_gap
from ..problem.methods import GD, Flow
from ..values.rules import Array
from .claim import Claim
from .run import Run

PAPER = "Lin and Zhang (2021), arXiv:2105.03879"
STEPS = {"a method with steps": lambda run: not run.setting.continuous}

_SHALLOW = {"depth 1": lambda run: run.depth == 1}
_DEEP = {"depth 3 or more": lambda run: run.depth > 2}
_NONDEGENERATE = {
    "a start away from the origin": lambda run: run.r0 != 0,
    "a start that is not exactly opposite the target": lambda run: run.u0 != -np.inf,
}


def _restarted(run: Run, anchor: tuple[Array, Array, Array]) -> tuple[Array, ...]:
    """Replace a bound's initial (time, u, norm) by the run's state, from a later restart onward."""
    if run.restart is None:
        return anchor
    at = slice(run.restart, run.restart + 1)
    moved = (run.t >= run.t[at]) & (run.t[at] >= anchor[0])
    state = (run.t[at], run.u[:, at], run.norm[:, at])
    return tuple(np.where(moved, new, old) for new, old in zip(state, anchor, strict=True))


def _second_phase(run: Run) -> tuple[Array, ...]:
    turn = run["turning_time"], angle_to_u(run["turning_angle"]), run["turning_norm"]
    return _restarted(run, turn)


def _two_phases(run: Run, first: Array, second: Array) -> Array:
    return np.where(run.t <= run["turning_time"], first, second)


def _theorem1(run: Run) -> Array:
    since, u, r = _second_phase(run)
    # √(0.6 s + r²) - r, written so that nothing cancels.
    growth = 0.6 * (run.t - since) / (np.sqrt(0.6 * (run.t - since) + r**2) + r)
    first = run.u0 + run.c0 * run.t / (pi * run.r0)
    return _two_phases(run, first, u + 2 * run.c0 / (0.6 * pi) * growth)


def contract(u: Array, exponent: Array) -> Array:
    """Return the direction whose gap is that of ``u`` times e^-exponent."""
    # Update 1 + cos θ as well as 1 - cos θ: near θ = π only the former keeps its digits.
    log_gap = u_to_log_gap(u)
    kept, gained = u_to_log_gap(-u), log_gap + np.log(-np.expm1(-exponent))
    # This is logaddexp, which NumPy does not vectorise.
    apart = np.where(kept == gained, 0.0, np.abs(kept - gained))
    log_rest = np.maximum(kept, gained) + np.log1p(np.exp(-apart))
    return np.where(exponent == 0, u, (log_rest - log_gap + exponent) / 2)


def one_plus_cosine(u: Array) -> Array:
    """Return 1 + cos θ, accurately near θ = π."""
    return np.exp(u_to_log_gap(-u))


def sum_minus(run: Run) -> Array:
    """Return S_n^- of Theorem 2."""
    return run.step_sum((run.r0 / run.c0) ** 2, np.square)


def sum_plus(run: Run, norm: Array, since: Array | float = 0) -> Array:
    """Return S_n^+ of Theorem 3, for a descent that has this norm at step ``since``."""
    c0 = run.c0.flat[0]
    return run.step_sum((norm / c0) ** 2, lambda rate: rate * (rate + 0.6 / c0**2), since)


def _theorem2(run: Run) -> Array:
    bound = contract(run.u0, one_plus_cosine(run.u0) / pi * sum_minus(run))
    # v·w only rises under GD, so if it is negative at a record, it was at every earlier step.
    short = np.logical_and.accumulate(run.u < 0, axis=-1)
    just_arrived = (run.previous(short * 1.0) == 1) & (run.time - run.previous(run.time * 1.0) == 1)
    return np.where(short | just_arrived, bound, np.nan)


def _theorem3(run: Run) -> Array:
    share = 1 / (1 + 1 / run["step_slack"])
    return contract(run.u0, share * one_plus_cosine(run.u0) / pi * sum_plus(run, run.r0))


def _past_safe_radius(run: Run) -> Array:
    """Mark the records from which v·w has reached R1, for the largest rate up to the last one."""
    schedule = run.setting.schedule
    assert schedule is not None
    largest = max((rates.max() for _, rates in schedule.slices(0, int(run.time[-1]))), default=0)
    return np.logical_or.accumulate(run.projection >= largest * run.c0 * (1 + 1 / pi), axis=-1)


def _corollary1(run: Run) -> Array:
    """Apply Theorem 3 with δ = 1 from the first record with v·w ≥ R1, or from a later restart."""
    safe = _past_safe_radius(run)
    safe[:, : run.restart or 0] = False
    first = safe.argmax(axis=-1)[:, None]
    u, norm = (np.take_along_axis(values, first, axis=-1) for values in (run.u, run.norm))
    since = np.where(safe[:, -1:], run.time[first], np.nan)
    return contract(u, one_plus_cosine(u) / (2 * pi) * sum_plus(run, norm, since))


def _shrinking(run: Run) -> Array:
    """Return A1·t/B1 of Theorem 5."""
    return (run.depth - 2) * run.c0 * run.t * run.r0 ** (1 - 2 / run.depth)


def _theorem5_lower(run: Run, printed: bool) -> Array:
    since, u, r = _second_phase(run)
    alpha = 2 * run.c0 / pi if printed else 2 / ((run.depth - 2) * pi)
    a2 = 2 * run.c0 / pi * r ** ((2 if printed else 1) - 2 / run.depth)
    first = run.u0 + alpha / 2 * np.log1p(_shrinking(run))
    return _two_phases(run, first, u + a2 / 2 * (run.t - since))


def _theorem5_upper(run: Run, printed: bool) -> Array:
    since, u, r = _restarted(run, (np.zeros(1), run.u0, run.r0))
    if printed:  # E = -2 ln|tan(θ)/2|, and tan θ = 1/sinh u.
        u = np.log(2 * np.abs(np.sinh(u)))
    growth = r * np.expm1(run.depth / 2 * np.log1p(0.6 * (run.t - since) / r ** (2 / run.depth)))
    return u + 2 * run.c0 / (0.6 * run.depth * pi) * growth


CLAIMS = (
    Claim(
        "proposition2",
        lambda run: 0.0,
        statement="v·w only increases.",
        citation=f"{PAPER}, Proposition 2",
        quantity="projection_gain",
        hypotheses=_SHALLOW,
        methods=(Flow, GD),
        allows=("distribution",),
    ),
    Claim(
        "theorem1",
        _theorem1,
        statement="u grows at least linearly until the turning time T, then at least as √t.",
        citation=f"{PAPER}, Theorem 1",
        hypotheses=_SHALLOW | _NONDEGENERATE,
    ),
    Claim(
        "theorem2",
        _theorem2,
        statement="Until cos θ ≥ 0, GD shrinks the gap by at least exp(-B·S_n^-).",
        citation=f"{PAPER}, Theorem 2",
        hypotheses={
            **_SHALLOW,
            **STEPS,
            **_NONDEGENERATE,
            "a start with v·w < 0": lambda run: ~(run["start_angle"] <= pi / 2),
        },
        methods=(GD,),
    ),
    Claim(
        "theorem3",
        _theorem3,
        statement="While condition (1) holds, GD shrinks the gap by at least exp(-B·S_n^+).",
        citation=f"{PAPER}, Theorem 3",
        hypotheses={
            **_SHALLOW,
            **STEPS,
            **_NONDEGENERATE,
            "condition (1) at every step so far": lambda run: ~(run["step_slack"] <= 0),
        },
        methods=(GD,),
    ),
    Claim(
        "corollary1",
        _corollary1,
        statement="Once v·w ≥ R1 = (1 + 1/π)·c0·max η, Theorem 3's bound holds with δ = 1.",
        citation=f"{PAPER}, Corollary 1",
        hypotheses={**_SHALLOW, **STEPS, "v·w to have reached R1": _past_safe_radius},
        methods=(GD,),
    ),
    Claim(
        "lemma5_lower",
        lambda run: run.r0 * (1 + _shrinking(run)) ** (-run.depth / (run.depth - 2)),
        statement="The norm falls no faster than t^(-N/(N-2)).",
        citation=f"{PAPER}, Lemma 5",
        quantity="norm",
        hypotheses=_DEEP,
    ),
    Claim(
        "lemma5_upper",
        lambda run: (run.r0 ** (2 / run.depth) + 0.6 * run.t) ** (run.depth / 2),
        statement="The norm grows no faster than t^(N/2).",
        citation=f"{PAPER}, Lemma 5",
        quantity="norm",
        side="upper",
        hypotheses=_DEEP,
    ),
    Claim(
        "theorem5_lower",
        functools.partial(_theorem5_lower, printed=True),
        corrected=functools.partial(_theorem5_lower, printed=False),
        statement="u grows at least as ln t until the turning time T, then at least linearly.",
        citation=f"{PAPER}, Theorem 5",
        hypotheses=_DEEP | _NONDEGENERATE,
    ),
    Claim(
        "theorem5_upper",
        functools.partial(_theorem5_upper, printed=True),
        corrected=functools.partial(_theorem5_upper, printed=False),
        statement="u grows no faster than t^(N/2).",
        citation=f"{PAPER}, Theorem 5",
        side="upper",
        hypotheses=_DEEP | _NONDEGENERATE,
    ),
)
