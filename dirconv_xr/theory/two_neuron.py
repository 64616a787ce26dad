"""The claims of the paper's Section 5, about two neurons.

Each function returns a bound over time on its claim's quantity, and NaN where the claim says
nothing. u = artanh cos θ grows as a neuron nears its goal, and the first axis is the neuron's.
"""

import math
from math import pi

import numpy as np

from ..problem.activations import Relu
from ..problem.angles import u_to_log_gap
from ..problem.methods import GD, Flow
from ..problem.models import TwoNeuron
from ..values.rules import Array
from .claim import Claim
from .linear import PAPER, STEPS, contract, one_plus_cosine
from .run import Run

_RELU = {"the ReLU activation": lambda run: run.setting.model.nonlinearity == Relu()}
_PLANAR = {"a run that stays in one plane with the target": lambda run: run.setting.planar}
_OPPOSITE_SIDES = {
    "neurons that start on opposite sides of the target": (
        lambda run: run["start_side"].prod(axis=0) < 0
    )
}
_SAME_SIDE_APPROACHING = {
    "neurons that start on the same side of the target": (
        lambda run: run["start_side"].prod(axis=0) > 0
    ),
    "a start with θ1 > θ2": lambda run: run.u0.sum(axis=0) < 0,
}


def _joint_norm(run: Run) -> Array:
    return np.hypot(*run.r0)


def _norm_growth(run: Run) -> Array:
    """Return √(r0² + 0.6 t) - r0, written so that nothing cancels."""
    r0 = _joint_norm(run)
    return 0.6 * run.t / (np.sqrt(r0**2 + 0.6 * run.t) + r0)


def _until_crossing(run: Run, bound: Array) -> Array:
    return np.where(run.t < run["crossing_time"], bound, np.nan)


def _theorem6(run: Run, anchor: Array) -> Array:
    return anchor + run.c0 / (0.6 * pi) * _norm_growth(run)


def _theorem8_corrected(run: Run) -> Array:
    """Bound the gain in u by 0 while θ1 > θ2. After meeting, only a crossing restores that."""
    return _until_crossing(run, np.where(run.u.sum(axis=0) < 0, 0.0, np.nan))


def _theorem8_time_printed(run: Run) -> Array:
    """Bound u1 + u2 by 0, so θ1 ≤ θ2, if δ = 1: only there does O(ln²δ) hide no constant."""
    delta = -np.tanh(run.u0).sum(axis=0)
    return np.where((np.abs(delta - 1) < 1e-12) & (run.t > 0), 0.0, np.nan)


def _theorem8_time(run: Run) -> Array:
    closing = math.sqrt(2) * run.c0 / (0.3 * pi) * _norm_growth(run)
    return _until_crossing(run, np.minimum(run.u0.sum(axis=0) + closing, 0.0))


def _theorem9(run: Run, factor: Array) -> Array:
    c0 = run.c0.flat[0]
    total = run.step_sum(_joint_norm(run) ** 2, lambda rate: rate * (2 * c0**2 * rate + 0.6))
    return c0 * factor / (4 * pi) * total


def _theorem9_printed(run: Run) -> Array:
    """Return the bound on the better neuron that fails exactly when both neurons miss their own."""
    own = contract(run.u0, _theorem9(run, np.exp(u_to_log_gap(run.u0.max(axis=0)))))
    behind = np.where(run.u == run.u.max(axis=0), 0.0, run.u.max(axis=0) - run.u)
    return _until_crossing(run, (own + behind).min(axis=0))


def _theorem9_corrected(run: Run) -> Array:
    best = run.u0.max(axis=0)
    return _until_crossing(run, contract(best, _theorem9(run, one_plus_cosine(best))))


CLAIMS = (
    Claim(
        "proposition4",
        lambda run: 0.0,
        statement="v·w1 only increases, and v·w2 only decreases.",
        citation=f"{PAPER}, Proposition 4",
        quantity="projection_gain",
        model=TwoNeuron,
        methods=(Flow, GD),
    ),
    Claim(
        "corollary2",
        lambda run: 0.0,
        statement="A neuron that is within a right angle of its goal stays so.",
        citation=f"{PAPER}, Corollary 2",
        quantity="kept_cosine",
        model=TwoNeuron,
        methods=(Flow, GD),
    ),
    Claim(
        "lemma7",
        lambda run: np.sqrt(_joint_norm(run) ** 2 + 0.6 * run.t),
        statement="‖w1‖² + ‖w2‖² grows by at most 0.6 per unit of time.",
        citation=f"{PAPER}, Lemma 7",
        quantity="norm",
        side="upper",
        model=TwoNeuron,
        hypotheses=_RELU,
        allows=("distribution",),
    ),
    Claim(
        "theorem6",
        lambda run: _theorem6(run, -run.u0.min(axis=0)),
        corrected=lambda run: _until_crossing(run, _theorem6(run, run.u0.max(axis=0))),
        statement="The better neuron's u grows at least as √t (corrected: until a crossing).",
        citation=f"{PAPER}, Theorem 6",
        model=TwoNeuron,
        hypotheses=_RELU | _PLANAR | _OPPOSITE_SIDES,
    ),
    Claim(
        "theorem8",
        lambda run: 0.0,
        corrected=_theorem8_corrected,
        statement="θ1 decreases and θ2 increases (corrected: until they meet).",
        citation=f"{PAPER}, Theorem 8",
        quantity="direction_gain",
        model=TwoNeuron,
        hypotheses=_RELU | _PLANAR | _SAME_SIDE_APPROACHING,
    ),
    Claim(
        "theorem8_time",
        _theorem8_time_printed,
        corrected=_theorem8_time,
        statement=(
            "θ1 ≤ θ2 after a time O(ln²δ), which can be judged only if δ = 1 "
            "(corrected: u1 + u2 rises to 0 at least as √t)."
        ),
        citation=f"{PAPER}, Theorem 8",
        quantity="separation",
        model=TwoNeuron,
        hypotheses=_RELU | _PLANAR | _SAME_SIDE_APPROACHING,
    ),
    Claim(
        "theorem9",
        _theorem9_printed,
        corrected=_theorem9_corrected,
        statement="Until a crossing, GD shrinks a neuron's gap by at least exp(-B·S_n).",
        citation=f"{PAPER}, Theorem 9",
        model=TwoNeuron,
        hypotheses={
            **_RELU,
            **STEPS,
            **_PLANAR,
            **_OPPOSITE_SIDES,
            "no crossing of the target's line so far": lambda run: ~(run.t >= run["crossing_time"]),
        },
        methods=(GD,),
    ),
)
