"""The statements of Section 5, about two neurons."""

import math
from math import pi

import numpy as np

from ..problem.activations import PAPER_ACTIVATIONS
from ..problem.starts import Polar
from ..theory.catalogue import CLAIMS
from . import path_cases, point_cases
from .first_principles import TARGET, PairPoint
from .path_cases import Path, from_claim, trial_of
from .shallow import keeps_growing
from .statement import Comparison, Statement, Trial, at_least, at_most

# From these starts the printed C is weaker than the right one, so only a crossing can be to blame.
_ONE_CONVERGES = CLAIMS["theorem6"].narrowed(
    "remark8",
    "Theorem 6 guarantees the convergence of one neuron, for all time.",
    {"ψ1 + ψ2 ≤ π at the start": lambda run: run.u0.sum(axis=0) >= 0},
)


def _lemma6(p: PairPoint) -> Comparison:
    z = p.own.norm * p.own.sin
    (above, _), (below, _) = p.activate(z * p.inputs.radii), p.activate(-z * p.inputs.radii)
    nu = p.inputs.masses @ (above - below) / z
    return at_least("the turning force", p.turn, nu * p.own.sin**2 / (2 * pi))


def _other_is_on_the_side_of_the_goal(p: PairPoint) -> bool:
    return p.own.sin > 0 and float(p.own.across(p.sign * TARGET) @ p.other.vector) >= 0


def _second_turns_away(path: Path) -> Comparison:
    return at_most("the least cos θ2", np.cos(path["angle"][1]).min(), 0)


def _never_crosses(path: Path) -> Comparison:
    crossing = path["crossing_time"]
    step = np.interp(crossing, path["flow_time"], path["time"])
    return Comparison(bool(crossing == math.inf), f"a neuron has crossed at n = {step:.0f}")


STATEMENTS = (
    from_claim("proposition4", "Proposition 4", path_cases.pair_runs),
    Statement(
        "proposition4_unbounded",
        "Proposition 4, the norms",
        "‖w1‖ or ‖w2‖ is unbounded.",
        Trial(
            path_cases.long_pair_flows(list(PAPER_ACTIVATIONS)),
            lambda path: keeps_growing(np.hypot(*path["norm"])),
        ),
        limit=True,
    ),
    Statement(
        "lemma6",
        "Lemma 6",
        "A neuron turns to its goal, by ν sin²θ/(2π) or more, if the other lies on that side.",
        Trial(point_cases.pairs, _lemma6, _other_is_on_the_side_of_the_goal),
    ),
    Statement(
        "proposition5",
        "Proposition 5",
        "With ReLU, both norms are unbounded.",
        Trial(
            path_cases.long_pair_flows(["relu"]),
            lambda path: [keeps_growing(norms) for norms in path["norm"]],
        ),
        limit=True,
    ),
    from_claim("lemma7", "Lemma 7", path_cases.pair_flows),
    from_claim(
        "theorem6",
        "Theorem 6",
        path_cases.pair_flows,
        "C = -2 c0 r0/(0.6π) - 2 ln tan(min ψ_i(0)/2), and only until a crossing.",
    ),
    from_claim(
        _ONE_CONVERGES,
        "Remark 8",
        path_cases.pair_flows,
        "Only until a neuron crosses the line of v, which the flow can do.",
    ),
    Statement(
        "theorem7",
        "Theorem 7",
        "If θ1(0) = 0, then v·w2 ≤ 0 at some time.",
        Trial(
            path_cases.long_pair_flows(
                ["relu"], lambda rng: Polar(0, point_cases.log_uniform(rng, 0.5, 3))
            ),
            _second_turns_away,
        ),
        limit=True,
    ),
    Statement(
        "theorem7_rate",
        "Theorem 7, the rate",
        "After that, 1 + cos θ2 may converge at a rate between -Θ(ln t) and exp(-Θ(√t)).",
        "It asserts no bound: it says 'may', and 1 + cos θ2 is never negative, as -Θ(ln t) is.",
    ),
    from_claim("theorem8", "Theorem 8", path_cases.one_side_flows, "Only until the angles meet."),
    from_claim(
        "theorem8_time",
        "Theorem 8, the meeting time",
        path_cases.one_side_flows,
        "They meet by ((r0 + 0.3πΔ/(√2 c0))² - r0²)/0.6, with Δ = ln(tan(θ1/2)/tan(θ2/2)).",
    ),
    from_claim(
        "theorem9",
        "Theorem 9",
        path_cases.pair_descents,
        "min e_i(n) ≤ min e_i(0)·exp(-B S_n), with B = c0 (2 - min e_i(0))/(4π).",
    ),
    Statement(
        "remark9",
        "Remark 9",
        "Rates of order 1/n keep each neuron on its side of v.",
        Trial(path_cases.harmonic_descents, _never_crosses),
        trial_of(CLAIMS["theorem9"], "corrected", path_cases.harmonic_descents),
        "They can cross; the corrected Theorem 9 holds until they do.",
    ),
)
